//! The cache, where a test needs control of time or of order.

mod churn;
mod connections;
mod decoded;
mod events;
mod handovers;
mod in_use;
mod indexes;
mod live_changes;
mod odd_servers;
mod queries;
mod rules_and_queries;
mod secrecy;
mod sources;
mod store_view;
mod tenants;
mod timing;
mod turns;
mod writes;

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::testing::{ApiServer, Request};
use kube_cache::{Builder, Cache, Limits, Reader};

use crate::support::caches::{builder, synced};
use crate::support::objects::{config_map, value_of};

const ALL: &str = "kinds: [configmaps]";

/// A server with an unlabelled ConfigMap for each key.
fn server_with(keys: &[impl AsRef<str>]) -> ApiServer {
    let server = ApiServer::new();
    for key in keys {
        put(&server, key.as_ref(), "", "first");
    }
    server
}

fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n:04}")).collect()
}

fn put(server: &ApiServer, key: &str, labels: &str, value: &str) -> ConfigMap {
    server.put(&config_map(key, labels, value))
}

fn remove(server: &ApiServer, key: &str) {
    let (namespace, name) = key.split_once('/').unwrap();
    assert!(server.remove("configmaps", namespace, name));
}

/// A cache that makes paged lists, which are easy to tell from its watches.
fn paging(yaml: &str) -> Builder {
    builder(yaml).limits(Limits::new().streaming_lists(false))
}

/// A cache of ConfigMaps that is ready and idle, with the server's log emptied.
async fn start(builder: Builder, server: &ApiServer) -> (Cache, Reader<ConfigMap>) {
    let cache = synced(builder, server.client()).await;
    settle().await;
    server.take_requests();
    let reader = cache.reader().unwrap();
    (cache, reader)
}

/// The paused clock moves only once every task is idle.
async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

#[track_caller]
fn value(reader: &Reader<ConfigMap>, key: &str) -> Option<String> {
    let (namespace, name) = key.split_once('/').unwrap();
    let found = reader.get(namespace, name).unwrap();
    found.map(|found| value_of(&found).to_owned())
}

/// Whether it asks only for the version that the server is at.
fn is_probe(request: &Request) -> bool {
    request.parameter("limit").as_deref() == Some("1")
}

/// Whether it asks for objects.
fn is_list(request: &Request) -> bool {
    request.verb() == "list" && !is_probe(request)
        || request.parameter("sendInitialEvents").is_some()
}

/// Empties the server's log, and gives the namespace of each list in it.
fn listed(server: &ApiServer) -> Vec<String> {
    let lists = server.take_requests().into_iter().filter(is_list);
    lists.map(|list| list.namespace().to_owned()).collect()
}
