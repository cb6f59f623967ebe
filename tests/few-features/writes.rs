//! In a build without the cached client, our own writes are heeded all the same.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::{
    Cache, Kind,
    apply::{Applier, Error, Outcome},
    controller::{Action, Backoff, Controller},
    testing::ApiServer,
};
use serde_json::json;
use tokio::time::sleep;

fn settings(value: &str) -> ConfigMap {
    let metadata = json!({"namespace": "a", "name": "settings"});
    serde_json::from_value(json!({"metadata": metadata, "data": {"key": value}})).unwrap()
}

/// A cache that has the value `first`, and whose watch is then held up.
async fn late_cache(server: &ApiServer) -> (Cache, Applier) {
    server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}));
    let builder = Cache::builder().kind(Kind::<ConfigMap>::new());
    let cache = builder.start(server.client()).await.unwrap();
    cache.ready().await.unwrap();
    let applier = Applier::new::<ConfigMap>(&cache, "test");
    applier.apply(&settings("first")).await.unwrap();
    sleep(Duration::from_secs(1)).await;
    server.pause_watches(true);
    (cache, applier)
}

#[tokio::test(start_paused = true)]
async fn a_controller_waits_for_what_its_applier_wrote() {
    let server = ApiServer::new();
    let (cache, applier) = late_cache(&server).await;
    let context = Arc::new((applier, Mutex::new(Vec::new())));
    let reconcile = async |object: Arc<ConfigMap>, context: Arc<(Applier, Mutex<Vec<_>>)>| {
        let value = object.data.as_ref().unwrap()["key"].clone();
        context.1.lock().unwrap().push(value.clone());
        context.0.apply(&settings("second")).await?;
        Ok::<_, Error>(match &*value {
            "first" => Action::requeue(Duration::ZERO),
            _ => Action::await_change(),
        })
    };
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), context.clone());
    tokio::spawn(results.for_each(async |result| drop(result.unwrap())));

    sleep(Duration::from_secs(5)).await;
    assert_eq!(*context.1.lock().unwrap(), ["first"]);
    server.pause_watches(false);
    sleep(Duration::from_secs(5)).await;
    assert_eq!(*context.1.lock().unwrap(), ["first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn an_applier_heeds_what_another_wrote() {
    let server = ApiServer::new();
    let (cache, applier) = late_cache(&server).await;
    applier.apply(&settings("second")).await.unwrap();
    let other = Applier::new::<ConfigMap>(&cache, "test");
    let applied = other.apply(&settings("first")).await.unwrap();
    assert_eq!(applied.outcome(), Outcome::Patched);
}
