//! No read and no event says something false.

use std::time::Duration;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::autoscaling::v1::Scale;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube_cache::testing::{ApiServer, Fault};
use serde_json::json;

use super::{assert_mirrors, pass, put, remove, start};
use crate::support::caches::{NOTHING, changes, keys, told};
use crate::support::objects::{object, value_of};

const PATIENCE: Duration = Duration::from_secs(10);

#[tokio::test(start_paused = true)]
async fn waiting_for_a_scale_waits_for_its_version_and_hides_nothing() {
    let server = ApiServer::new();
    let deploy = |replicas: u8| {
        let spec = json!({"replicas": replicas, "selector": {}, "template": {}});
        server.put(&object::<Deployment>(
            "a/web",
            "app=web",
            json!({"spec": spec}),
        ))
    };
    deploy(1);
    let (_cache, reader) = start(&server, "kinds: {deploy: {labels: app=web}}", "deploy").await;
    let mut events = changes(&reader);
    server.pause_watches(true);
    // A Scale has the name, uid and version of its object, and none of its labels.
    let mut metadata = deploy(2).metadata;
    metadata.labels = None;
    let scale = Scale {
        metadata,
        ..Scale::default()
    };

    let resume = async {
        pass(1).await;
        assert_eq!(keys(reader.query()), ["a/web"]);
        server.pause_watches(false);
    };
    let wait = async {
        reader.wait_for_write(&scale, PATIENCE).await.unwrap();
        assert_mirrors(&server, &reader);
    };
    tokio::join!(resume, wait);
    assert_eq!(told(&mut events), ["Updated a/web"]);
}

#[tokio::test(start_paused = true)]
async fn waiting_for_an_object_of_another_kind_is_an_error_and_hides_nothing() {
    let server = ApiServer::new();
    put(&server, "a/same", "app=web", "");
    let (_cache, reader) = start(&server, "kinds: {cm: {labels: app=web}}", "cm").await;
    let mut events = changes(&reader);
    let secret = server.put(&object::<Secret>("a/same", "", json!({})));
    let untyped: kube::api::DynamicObject = serde_json::from_value(json!(secret)).unwrap();
    for waited in [
        reader.wait_for_write(&secret, PATIENCE).await,
        reader.wait_for_write(&untyped, PATIENCE).await,
    ] {
        assert_mirrors(&server, &reader);
        waited.unwrap_err();
    }
    assert_eq!(told(&mut events), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn namespaces_that_went_in_an_outage_give_deleted_and_unselected_ones_dropped() {
    for (single_watch, compacts) in [(false, false), (false, true), (true, false), (true, true)] {
        let server = ApiServer::new();
        let label = |name: &str, labels| server.put(&object::<Namespace>(name, labels, json!({})));
        for name in ["gone-0", "gone-1", "kept", "unselected"] {
            label(name, "tenant=yes");
            put(&server, &format!("{name}/one"), "", "");
        }
        let yaml = format!(
            "{{selectedNamespaces: [{{where: tenant}}], kinds: {{cm: {{singleWatch: {single_watch}}}}}}}"
        );
        let (_cache, reader) = start(&server, &yaml, "cm").await;
        let mut events = changes(&reader);

        server.intercept(|_| Some(Fault::unreachable()));
        server.disconnect();
        remove(&server, "ns", "gone-0");
        remove(&server, "ns", "gone-1");
        label("unselected", "");
        if compacts {
            server.compact();
        }
        pass(20).await;
        // The cache hears of the Namespaces before it hears of what was in them.
        server.clear_interceptors();
        let slow = Fault::delay(Duration::from_secs(25));
        server.intercept(move |r| (r.resource() == "configmaps").then(|| slow.clone()));
        pass(200).await;

        let mut told = told(&mut events);
        told.sort();
        let expected = [
            "Deleted gone-0/one",
            "Deleted gone-1/one",
            "Dropped unselected/one",
        ];
        assert_eq!(told, expected, "{yaml}, {compacts}");
        assert_eq!(keys(reader.query()), ["kept/one"]);
        assert_eq!(reader.health().len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_deleted_namespace_leaves_the_scope_though_the_rights_in_it_went_with_it() {
    let server = ApiServer::new();
    server.put(&object::<Namespace>("gone", "tenant=yes", json!({})));
    put(&server, "gone/one", "", "");
    let yaml = "{selectedNamespaces: [{where: tenant}], kinds: [cm]}";
    let (cache, reader) = start(&server, yaml, "cm").await;
    let mut events = changes(&reader);
    server.disconnect();
    server.forbid_namespace("gone");
    remove(&server, "ns", "gone");
    pass(60).await;
    assert_eq!(told(&mut events), ["Deleted gone/one"]);
    assert!(reader.health().is_empty() && cache.health().is_ready());
}

#[tokio::test(start_paused = true)]
async fn get_live_after_a_write_does_not_join_an_earlier_get() {
    let server = ApiServer::new();
    put(&server, "a/one", "", "before");
    let (cache, _) = start(&server, "kinds: {cm: {labels: app=web}}", "cm").await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    server.intercept(|_| Some(Fault::lag(Duration::from_secs(2))));
    let get = async || value_of(&reader.get_live("a", "one").await.unwrap().unwrap()).to_owned();
    let write_and_get = async {
        pass(1).await;
        put(&server, "a/one", "", "after");
        get().await
    };
    let (early, late) = tokio::join!(get(), write_and_get);
    assert_eq!((&*early, &*late), ("before", "after"));
}
