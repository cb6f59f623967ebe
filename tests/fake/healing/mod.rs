//! The cache recovers whenever the server can answer, says how it is, and does no needless work.

mod answers;
mod definitions;
mod deletes;
mod discovery;
mod escalation;
mod growth;
mod liveness;
mod memory;
mod readiness;
mod rights;
mod window;

use kube::api::DynamicObject;
use kube_cache::testing::{ApiServer, Request};
use kube_cache::{Cache, Reader, State};
use serde_json::{Value, json};

use crate::rig::{is_list, is_probe, is_streaming_list, pass, put};
use crate::support::caches::{builder, synced};
use crate::support::crd;
use crate::support::objects::metadata;
use crate::support::replica::{cached, contents};

const WIDGETS: &str = "widgets.example.com";

fn remove(server: &ApiServer, kind: &str, key: &str) {
    let (namespace, name) = key.split_once('/').unwrap_or(("", key));
    assert!(server.remove(kind, namespace, name));
}

/// Installs or changes a kind of `example.com`, so that it serves only this version.
fn define(server: &ApiServer, kind: &str, version: &str, namespaced: bool) {
    let mut definition = crd("example.com", kind, namespaced);
    definition.spec.versions[0].name = version.to_owned();
    server.put(&definition);
}

fn put_widget(server: &ApiServer, version: &str, key: &str) -> Value {
    let api_version = format!("example.com/{version}");
    server.put(&json!({"apiVersion": api_version, "kind": "Widget", "metadata": metadata(key, "")}))
}

/// A cache that is ready and idle, with the server's log emptied, and a reader of `kind`.
async fn start(server: &ApiServer, yaml: &str, kind: &str) -> (Cache, Reader<DynamicObject>) {
    let cache = synced(builder(yaml), server.client()).await;
    pass(2).await;
    server.take_requests();
    let reader = cache.dynamic(kind).unwrap();
    (cache, reader)
}

/// Every branch is ready, and together they hold all that the server has of the kind.
#[track_caller]
fn assert_mirrors(server: &ApiServer, reader: &Reader<DynamicObject>) {
    for branch in reader.health() {
        assert_eq!(branch.state, State::Ready, "{branch}");
    }
    let held = cached(reader).unwrap();
    let truth = contents(server.objects(&reader.resource().unwrap()));
    assert_eq!(Vec::from_iter(held.keys()), Vec::from_iter(truth.keys()));
    for (key, object) in truth {
        assert!(held[&key] == object, "{key:?} differs from the server's");
    }
}

fn is_discovery(request: &Request) -> bool {
    request.resource().is_empty()
}
