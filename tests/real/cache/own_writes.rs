//! Every writer of a cache and every reader go by the same record of writes.

use std::time::Duration;

use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::api::{Api, ListParams, Patch};
use kube_cache::apply::{Applier, Outcome};
use kube_cache::{Cache, Kind, Lookup, Rule, State, Transform};
use serde_json::json;

use super::Site;
use crate::support::caches::synced;
use crate::support::eventually;
use crate::support::objects::{config_map, object, write};

#[tokio::test]
async fn an_apply_undoes_what_a_cached_client_has_just_done() {
    let site = Site::new().await;
    let cache = site.cache("{namespaces: [$a], kinds: [cm]}").await;
    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), &site.namespaces[0]);
    let applier = Applier::new::<ConfigMap>(&cache, "me");
    let desired = config_map(&site.fill("$a/x"), "", "ours");
    let edit = Patch::Merge(json!({"data": {"value": "edited"}}));
    for _ in 0..20 {
        assert_eq!(
            applier.apply(&desired).await.unwrap().outcome(),
            Outcome::Created
        );
        api.patch("x", &Default::default(), &edit).await.unwrap();
        assert_eq!(
            applier.apply(&desired).await.unwrap().outcome(),
            Outcome::Patched
        );
        api.delete("x", &Default::default()).await.unwrap();
    }
}

#[tokio::test]
async fn lists_are_answered_after_a_create_has_met_a_conflict() {
    let site = Site::new().await;
    site.put("$a/cached", "app=x", "").await;
    site.put("$a/unlabelled", "", "").await;
    let cache = site
        .cache("{namespaces: [$a], kinds: {cm: {labels: app}}}")
        .await;
    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), &site.namespaces[0]);
    for key in ["$a/cached", "$a/unlabelled"] {
        let taken = config_map(&site.fill(key), "app=y", "");
        api.create(&Default::default(), &taken).await.unwrap_err();
        for _ in 0..3 {
            let listed = api.list(&ListParams::default().labels("app=y")).await;
            assert!(listed.unwrap().items.is_empty());
        }
    }
    assert_eq!(cache.client_stats()["configmaps"].answered, 6);
    let requests = site.requests("configmaps");
    assert_eq!(requests.iter().filter(|r| r.verb == "get").count(), 1);
}

#[tokio::test]
async fn the_scale_of_an_object_that_is_not_selected_needs_no_bookmark() {
    let site = Site::new().await;
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pod}});
    write(
        &site.admin,
        &object::<Deployment>(&site.fill("$a/x"), "", spec),
    )
    .await;
    let cache = site
        .cache("{namespaces: [$a], kinds: {deploy: {labels: app}}}")
        .await;
    let api = Api::<Deployment>::namespaced(site.admin.clone(), &site.namespaces[0]);
    let patch = Patch::Merge(json!({"spec": {"replicas": 3}}));
    let scale = api.patch_scale("x", &Default::default(), &patch).await;
    let reader = cache.reader::<Deployment>().unwrap();
    (reader
        .wait_for_write(&scale.unwrap(), Duration::from_secs(30))
        .await)
        .unwrap();
    let requests = site.requests("deployments");
    assert!(requests.iter().any(|request| request.verb == "get"));
}

#[tokio::test]
async fn a_cache_whose_only_namespace_is_forbidden_is_not_serving() {
    let site = Site::without_rights().await;
    let builder = site.builder("{namespaces: [$a], kinds: [cm]}");
    let cache = builder.start(site.client()).await.unwrap();
    eventually("the branch has failed", || {
        cache.health().branches[0].state == State::Failed
    })
    .await;
    assert!(!cache.health().is_serving());
}

#[tokio::test]
async fn a_map_filters_nothing_out() {
    let site = Site::new().await;
    let (namespace, rule) = (
        &site.namespaces[0],
        Rule::new().transform(Transform::map(|same: ConfigMap| same)),
    );
    let builder = Cache::builder().namespace(namespace, rule);
    let cache = synced(builder.kind(Kind::<ConfigMap>::new()), site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert!(matches!(
        reader.lookup(namespace, "x").unwrap(),
        Lookup::Absent
    ));
    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), namespace);
    assert_eq!(api.get_opt("x").await.unwrap(), None);
    assert_eq!(cache.client_stats()["configmaps"].answered, 1);
}
