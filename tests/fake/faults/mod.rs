//! Faults that need exact timing, great numbers, or bytes that no real server sends.

mod limits;
mod long_lists;
mod panics;
mod proxies;
mod recovery;

use crate::rig::{Rig, pass};

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::testing::ApiServer;
use kube_cache::{BranchHealth, Builder, Cache, Kind, Reader, WireFormat};
use serde_json::{Value, json};

/// Makes two tests on a paused clock of each function that takes a [`WireFormat`].
macro_rules! in_both_formats {
    ($($test:ident)*) => {$(
        mod $test {
            #[tokio::test(start_paused = true)]
            async fn json() {
                super::$test(kube_cache::WireFormat::Json).await;
            }

            #[tokio::test(start_paused = true)]
            async fn protobuf() {
                super::$test(kube_cache::WireFormat::Protobuf).await;
            }
        }
    )*};
}
use in_both_formats;

fn speaking(format: WireFormat) -> ApiServer {
    let server = ApiServer::new();
    server.set_protobuf(format == WireFormat::Protobuf);
    server
}

/// Caches ConfigMaps in `a` and in `b`, which shows that a fault in `a` stays there.
fn two_branches() -> Builder {
    Cache::builder()
        .namespaces(["a", "b"])
        .kind(Kind::<ConfigMap>::new())
}

async fn synced(builder: Builder, server: &ApiServer) -> (Cache, Reader<ConfigMap>) {
    let Rig { cache, reader, .. } = Rig::synced(server.clone(), builder).await;
    (cache, reader)
}

fn config_map(namespace: &str, name: &str, text: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"text": text}})
}

fn put(server: &ApiServer, namespace: &str, name: &str, text: &str) {
    server.put(&config_map(namespace, name, text));
}

fn text(reader: &Reader<ConfigMap>, namespace: &str, name: &str) -> Option<String> {
    let object = reader.get(namespace, name).unwrap()?;
    Some(object.data.as_ref()?["text"].clone())
}

fn branch(cache: &Cache, namespace: &str) -> BranchHealth {
    let mut branches = cache.health().branches.into_iter();
    branches
        .find(|branch| branch.scope.namespace() == Some(namespace))
        .unwrap()
}

/// The branches of these namespaces still follow the server.
async fn assert_alive(server: &ApiServer, reader: &Reader<ConfigMap>, namespaces: &[&str]) {
    let mark = server.resource_version().to_string();
    namespaces
        .iter()
        .for_each(|namespace| put(server, namespace, "alive", &mark));
    pass(1).await;
    for namespace in namespaces {
        assert_eq!(
            text(reader, namespace, "alive").as_ref(),
            Some(&mark),
            "{namespace}"
        );
        assert!(reader.is_fresh(*namespace));
    }
}
