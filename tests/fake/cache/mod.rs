//! The cache, where a test needs control of time or of order.

mod churn;
mod connections;
mod decoded;
mod deleted;
mod events;
mod handovers;
mod in_use;
mod incomplete;
mod indexes;
mod live_changes;
mod odd_servers;
mod opened;
mod ownership;
mod partial;
mod patterns;
mod queries;
mod rules_and_queries;
mod secrecy;
mod sources;
mod store_view;
mod tenants;
mod timing;
mod turns;
mod writes;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::testing::ApiServer;
use kube_cache::{Builder, Cache, Reader};

use crate::rig::{Rig, is_list, is_probe, numbered, paging, pass, put, server_with, settle, value};

const ALL: &str = "kinds: [configmaps]";

fn remove(server: &ApiServer, key: &str) {
    let (namespace, name) = key.split_once('/').unwrap();
    assert!(server.remove("configmaps", namespace, name));
}

/// For the tests that keep the server to themselves.
async fn start(builder: Builder, server: &ApiServer) -> (Cache, Reader<ConfigMap>) {
    let Rig { cache, reader, .. } = Rig::idle(server.clone(), builder).await;
    (cache, reader)
}

/// Empties the server's log, and gives the namespace of each list in it.
fn listed(server: &ApiServer) -> Vec<String> {
    let lists = server.take_requests().into_iter().filter(is_list);
    lists.map(|list| list.namespace().to_owned()).collect()
}
