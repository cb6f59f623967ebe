// The imports and the small cluster that the examples in rustdoc share. Each example includes this
// file in a hidden line. The crate's front page describes the cluster, so keep the two in step.

pub use std::{sync::Arc, time::Duration};

pub use futures::StreamExt;
pub use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};
pub use kube::{Api, ResourceExt};
pub use kube_cache::{testing::ApiServer, *};
pub use serde_json::json;

/// Runs an example on a paused clock, with a server and a synced cache of Pods and ConfigMaps.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn run(example: impl AsyncFnOnce(ApiServer, Cache) -> anyhow::Result<()>) {
    let server = server();
    let builder = Cache::builder()
        .kind(Kind::<Pod>::new())
        .kind(Kind::<ConfigMap>::new());
    let cache = builder.start(server.client()).await.unwrap();
    cache.ready().await.unwrap();
    let outcome = tokio::time::timeout(Duration::from_secs(600), example(server, cache)).await;
    outcome.expect("the example ends").unwrap();
}

fn server() -> ApiServer {
    let server = ApiServer::new();
    server.put(&json!({
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": "team-a", "labels": {"env": "prod"}},
    }));
    for (namespace, app, node) in [
        ("team-a", "db", "node-1"),
        ("team-a", "web", "node-2"),
        ("team-b", "web", "node-2"),
    ] {
        server.put(&json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {"namespace": namespace, "name": app, "labels": {"app": app}},
            "spec": {"nodeName": node, "containers": [{"name": app}]},
        }));
    }
    server.put(&json!({
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"namespace": "team-a", "name": "settings"},
        "data": {"mode": "fast"},
    }));
    server
}
