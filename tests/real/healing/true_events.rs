//! `Deleted` is for what the server deleted, and `Dropped` for what the cache let go.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch};
use kube_cache::{Error, State};
use serde_json::json;

use super::{Scene, sorted_events};
use crate::support::caches::{assert_is, changes, comes_to_hold, keys};
use crate::support::eventually;
use crate::support::objects::{config_map, delete, label_namespace, object, write};

const BRIEFLY: Duration = Duration::from_millis(100);

/// Neither a `Scale` nor the ConfigMap has the label that the cache selects Deployments by.
#[tokio::test]
async fn waiting_for_a_write_of_another_kind_removes_nothing() {
    let scene = Scene::new().await;
    let (key, labels) = (scene.fill("$a/web"), json!({"app": "web"}));
    let pod = json!({"containers": [{"name": "c", "image": "i"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": labels}, "template": template});
    let deployment: Deployment = object(&key, "app=web", json!({"spec": spec}));
    write(&scene.admin, &deployment).await;
    let yaml = "{namespaces: [$a], kinds: {deployments.apps: {labels: app=web}}}";
    let cache = scene.cache(yaml).await;
    let reader = cache.reader::<Deployment>().unwrap();
    let mut events = changes(&reader);

    // The outage keeps the watch from bringing the write before the wait begins.
    scene.cut_off(&cache).await;
    let deployments = Api::<Deployment>::namespaced(scene.admin.clone(), scene.namespace());
    let patch = Patch::Merge(json!({"spec": {"replicas": 3}}));
    let scale = deployments
        .patch_scale("web", &Default::default(), &patch)
        .await
        .unwrap();
    let early = reader.wait_for_write(&scale, BRIEFLY).await;
    assert_eq!(keys(reader.query()), [&*key]);
    assert_is!(early, Err(Error::Timeout { .. }));

    let namesake = write(&scene.admin, &config_map(&key, "", "")).await;
    let unrelated = reader.wait_for_write(&namesake, BRIEFLY).await;
    assert_eq!(keys(reader.query()), [&*key]);
    assert_is!(unrelated, Err(Error::WrongKind { .. }));

    scene.proxy.heal();
    let patience = Duration::from_secs(60);
    reader.wait_for_write(&scale, patience).await.unwrap();
    let scaled = reader.get(scene.namespace(), "web").unwrap().unwrap();
    assert_eq!(crate::support::spec_of(&scaled).replicas, Some(3));
    let expected = scene.each(&["Updated $a/web"]);
    assert_eq!(sorted_events(&mut events, 1).await, expected);
}

#[tokio::test]
async fn objects_of_selected_namespaces_that_are_deleted_in_an_outage_are_deleted() {
    let scene = Scene::new().await;
    let (server, admin, label) = (scene.server, &scene.admin, scene.namespace());
    let first = server.namespace("deleted-a").await;
    let second = server.namespace("deleted-b").await;
    let unselected = server.namespace("unselected").await;
    for namespace in [&first, &second, &unselected, scene.namespace()] {
        label_namespace(admin, namespace, label, Some("")).await;
        write(admin, &config_map(&format!("{namespace}/x"), "", "")).await;
    }
    let yaml = "{selectedNamespaces: [{where: $a}], kinds: [configmaps]}";
    let cache = scene.cache(yaml).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let mut events = changes(&reader);

    scene.cut_off(&cache).await;
    for namespace in [&first, &second] {
        delete::<ConfigMap>(admin, &format!("{namespace}/x")).await;
        server.remove_namespace(namespace).await;
    }
    label_namespace(admin, &unselected, label, None).await;
    // The cache hears of the Namespaces before it can hear of their objects.
    scene.proxy.hold(|uri| uri.contains("/configmaps"));
    eventually("the cache has caught up with the Namespaces", || {
        let branches = cache.health().branches;
        let is_back = |kind: &str, state| kind == "namespaces" && state == State::Ready;
        branches.iter().any(|b| is_back(&b.kind, b.state)) && reader.check(&unselected).is_err()
    })
    .await;
    scene.proxy.heal();

    comes_to_hold(&reader, &scene.each(&["$a/x"])).await;
    let expected = [
        format!("Deleted {first}/x"),
        format!("Deleted {second}/x"),
        format!("Dropped {unselected}/x"),
    ];
    assert_eq!(sorted_events(&mut events, 3).await, expected);
    let has_left = || matches!(reader.check(&first), Err(Error::NamespaceNotCached { .. }));
    eventually("a deleted namespace leaves the scope", has_left).await;
}
