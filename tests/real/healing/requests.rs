//! How many requests a change costs the server. A slow machine only lowers these rates.

use std::time::{Duration, Instant};

use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::api::{Api, ListParams};
use kube_cache::{Failure, State};
use serde_json::json;

use super::{Scene, comes_to_be, sorted_events};
use crate::support::caches::{builder, changes, comes_to_hold, synced};
use crate::support::eventually;
use crate::support::objects::object;

/// The objects are Leases, so that tests which list ConfigMaps across namespaces do not meet them.
#[tokio::test]
async fn deletes_under_two_label_selectors_are_checked_together() {
    const DELETES: usize = 1500;
    let scene = Scene::new().await;
    let leases = Api::<Lease>::namespaced(scene.admin.clone(), scene.namespace());
    let create = async |name: &str, labels: &str| {
        let lease = object(name, labels, json!({}));
        leases.create(&Default::default(), &lease).await.unwrap();
    };
    let doomed = async |number: usize| {
        let labels = ["left=1", "right=1", "left=1,right=1"][number % 3];
        create(&format!("doomed-{number}"), labels).await;
    };
    stream::iter(0..DELETES)
        .for_each_concurrent(8, doomed)
        .await;
    create("kept", "left=1").await;
    let yaml = "{namespaces: [$a], kinds: {leases.coordination.k8s.io: {labels: [left, right]}}}";
    let cache = scene.cache(yaml).await;
    let reader = cache.reader::<Lease>().unwrap();
    let mut events = changes(&reader);

    let before = scene.proxy.log().len();
    let others = ListParams::default().fields("metadata.name!=kept");
    leases
        .delete_collection(&Default::default(), &others)
        .await
        .unwrap();
    comes_to_hold(&reader, &scene.each(&["$a/kept"])).await;
    let requests = scene.proxy.log().len() - before;
    assert!(requests <= DELETES / 10, "{requests} requests");
    let seen = sorted_events(&mut events, DELETES).await;
    assert_eq!(seen.len(), DELETES);
    assert!(seen.iter().all(|event| event.starts_with("Deleted")));
}

/// By the audit log, the scene's user goes on with discovery during `work` and for a while after,
/// at under one request in 2 s.
async fn assert_discovery_is_rare(scene: &Scene<'_>, work: impl Future<Output = ()>) {
    // The window is long enough that one request at each of its ends does not decide.
    const WINDOW: Duration = Duration::from_secs(12);
    let discoveries = || {
        let requests = scene.server.audit(&scene.user).into_iter();
        requests
            .filter(|request| request.resource.is_empty())
            .count()
    };
    let (began, before) = (Instant::now(), discoveries());
    tokio::join!(work, tokio::time::sleep(WINDOW));
    eventually("the kind is looked for", || discoveries() > before).await;
    let (count, elapsed) = (discoveries() - before, began.elapsed());
    assert!(
        Duration::from_secs(2) * (count as u32) < elapsed,
        "{count} discovery requests in {elapsed:?}"
    );
}

#[tokio::test]
async fn discovery_is_rare_after_a_kind_that_is_cached_in_100_namespaces_is_removed() {
    let scene = Scene::new().await;
    let widgets = scene.install("Widget", true).await;
    // A namespace need not exist to be listed and watched.
    let namespaces = (0..100).map(|number| format!("{}-{number}", scene.namespace()));
    let builder = builder(&scene.fill("kinds: [widgets.$own.example.com]")).namespaces(namespaces);
    let cache = synced(builder, scene.server.client(&scene.user)).await;
    let reader = cache.dynamic(&widgets).unwrap();

    assert_discovery_is_rare(&scene, async {
        scene.server.remove_crd(&widgets).await;
        eventually("the cache finds the kind gone", || {
            let mut failures = reader.health().into_iter().map(|branch| branch.failure);
            failures.any(|failure| failure.as_ref().and_then(Failure::code) == Some(404))
        })
        .await;
    })
    .await;
}

#[tokio::test]
async fn discovery_is_rare_while_an_optional_kind_with_no_group_is_missing() {
    let scene = Scene::new().await;
    let cache = scene.cache("kinds: {latecomers: {optional: true}}").await;
    let reader = cache.dynamic("latecomers").unwrap();
    assert_discovery_is_rare(&scene, comes_to_be(&reader, State::Waiting)).await;

    scene.install("Latecomer", true).await;
    comes_to_be(&reader, State::Ready).await;
}
