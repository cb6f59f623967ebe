//! Situations from real clusters in which a cache could stay stale, misreport its health, give a
//! false answer or flood the server. Each test sets up one of them.

mod conversion;
mod definitions;
mod events;
mod liveness;
mod node_agent;
mod odd_kinds;
mod requests;
mod true_events;
mod webhook;

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::Client;
use kube::api::{ApiResource, DynamicObject};
use kube_cache::{Cache, Events, Reader, State};
use serde_json::json;

use crate::faults::proxy::Proxy;
use crate::rig::Site;
use crate::support::caches::{builder, synced, told};
use crate::support::objects::{object, write_as};
use crate::support::{RealServer, crd, eventually};

/// A site whose user is behind a proxy. Its admin goes past that.
struct Scene<'a> {
    site: Site<'a>,
    proxy: Proxy,
}

impl<'a> std::ops::Deref for Scene<'a> {
    type Target = Site<'a>;

    fn deref(&self) -> &Self::Target {
        &self.site
    }
}

impl<'a> Scene<'a> {
    async fn new() -> Self {
        Self::on(RealServer::shared().await).await
    }

    async fn on(server: &'a RealServer) -> Self {
        Self {
            site: Site::on(server, server.superuser()).await,
            proxy: Proxy::start(server).await,
        }
    }

    fn group(&self) -> String {
        self.fill("$own.example.com")
    }

    fn client(&self) -> Client {
        Client::try_from(self.proxy.config(&self.user)).unwrap()
    }

    async fn cache(&self, yaml: &str) -> Cache {
        synced(builder(&self.fill(yaml)), self.client()).await
    }

    async fn install(&self, kind: &str, namespaced: bool) -> ApiResource {
        let definition = crd(&self.group(), kind, namespaced);
        self.server.install_crd(&definition).await
    }

    /// Namespaced Widgets that are stored as `v1`, and that discovery prefers as `v2`.
    fn two_versions(&self) -> CustomResourceDefinition {
        let mut definition = crd(&self.group(), "Widget", true);
        let mut second = definition.spec.versions[0].clone();
        (second.name, second.storage) = ("v2".into(), false);
        definition.spec.versions.push(second);
        definition
    }

    async fn put(&self, resource: &ApiResource, key: &str, labels: &str) -> DynamicObject {
        let object = object(&self.fill(key), &self.fill(labels), json!({}));
        write_as(&self.admin, resource, object).await
    }

    /// Begins an outage, and waits until the cache has noticed it.
    async fn cut_off(&self, cache: &Cache) {
        self.proxy.cut_off();
        eventually("every branch is stale", || {
            // A watch that was not open yet is held, and would wait out its response timeout.
            self.proxy.cut_all();
            let branches = cache.health().branches;
            branches.iter().all(|branch| branch.state == State::Stale)
        })
        .await;
    }
}

async fn comes_to_be<K>(reader: &Reader<K>, state: State) {
    eventually(&format!("every branch is {state}"), || {
        let branches = reader.health();
        !branches.is_empty() && branches.iter().all(|branch| branch.state == state)
    })
    .await;
}

/// Waits for at least `count` events, and sorts them. A read may show a change before its event.
async fn sorted_events<K>(events: &mut Events<K>, count: usize) -> Vec<String> {
    let mut seen = Vec::new();
    eventually(&format!("{count} events arrive"), || {
        seen.extend(told(events));
        seen.len() >= count
    })
    .await;
    seen.sort();
    seen
}
