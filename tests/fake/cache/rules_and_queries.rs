//! Queries for what a kind does not have, or a rule hides or leaves out.

use k8s_openapi::api::core::v1::Pod;
use kube_cache::testing::ApiServer;
use kube_cache::{Cache, Error, Index, Query, Reader, SelectorError};
use serde_json::json;

use super::{ALL, put, server_with, start};
use crate::support::caches::{assert_is, builder, keys, reconfigured, synced};
use crate::support::{crd, objects::object};

/// A cache under this rule, of a server with the Pod `a/x` on the node `n1`.
async fn pods(rule: &str) -> (Cache, Reader<Pod>) {
    let server = ApiServer::new();
    let spec = json!({"nodeName": "n1", "containers": [{"name": "web", "image": "web:1"}]});
    server.put(&object::<Pod>("a/x", "app=web,n=9", json!({"spec": spec})));
    let yaml = format!("kinds: {{pods: {rule}}}");
    let cache = synced(builder(&yaml), server.client()).await;
    let reader = cache.reader().unwrap();
    (cache, reader)
}

#[tokio::test(start_paused = true)]
async fn a_field_must_be_one_that_the_kind_can_have() {
    let (_cache, pods) = pods("{}").await;
    for selector in [
        "spec.host=n1",
        "spec.hostPID=false",
        "spec.priorityClassName=",
        "spec.containers.0.image=web:1",
        "spec.volumes.0.secret.secretName!=tls",
        "metadata.labels.app=web",
        "kind=Pod",
    ] {
        assert_eq!(keys(pods.query().fields(selector)), ["a/x"], "{selector}");
    }
    for field in [
        "status.phse",
        "status",
        "spec.nodeName.x",
        "spec.containers",
        "spec.containers.image",
        "metadata.labels.app.kubernetes",
        "Metadata.name",
    ] {
        assert_is!(
            pods.query().fields(format!("{field}!=x")).count_partial(),
            Err(Error::Selector(SelectorError::UnknownField { field: named, .. })) if named == field
        );
    }

    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let cache = synced(builder("kinds: [widgets.example.com]"), server.client()).await;
    let widgets = cache.dynamic("widgets.example.com").unwrap();
    let count = |selector| widgets.query().fields(selector).count();
    assert_is!(count("spec.colour!=red,metadata.uid=u"), Ok(0));
    assert_is!(count("metadata.nme!=x"), Err(Error::Selector(_)));
}

#[tokio::test(start_paused = true)]
async fn a_path_that_a_rule_hides_is_an_error_and_its_neighbours_are_not() {
    let (image, by_name) = (
        "/spec/containers/*/image",
        "/spec/containers/[name=web]/image",
    );
    for (rule, path, is_hidden) in [
        ("{strip: [/spec]}", image, true),
        ("{strip: [/spec/containers/*/image]}", by_name, true),
        ("{strip: [/spec/containers/*/name]}", by_name, true),
        ("{keep: [/status]}", image, true),
        ("{keep: [/spec/containers/*/image]}", by_name, true),
        ("{keep: [/spec/containers/*/image]}", image, false),
        ("{strip: [/spec/containers/*/env, /status]}", by_name, false),
    ] {
        let (_cache, pods) = pods(rule).await;
        let (index, pod) = (
            Index::path(path).unwrap(),
            &pods.query().objects().unwrap()[0],
        );
        let scanned = pods.query().at(path, "web:1").count();
        pods.add_index(&index);
        let indexed = pods.query().by(&index, "web:1").count();
        let read = pod.value_at::<String>(path).map(|value| value.iter().len());
        for found in [scanned, indexed, read] {
            match is_hidden {
                true => assert_is!(found, Err(Error::Unusable { .. })),
                false => assert_is!(found, Ok(1)),
            }
        }
        assert_is!(pod.value_at::<serde_json::Value>("/metadata"), Ok(Some(_)));
    }
    let (_cache, pods) = pods("{}").await;
    let lean = pods.without(["/spec"]).unwrap();
    assert_eq!(keys(lean.query().at(image, "web:1")), ["a/x"]);
}

#[tokio::test(start_paused = true)]
async fn a_query_that_contradicts_the_rule_is_an_error_that_names_the_setting() {
    type Filter = fn(Query<'_, Pod>) -> Query<'_, Pod>;
    let cases: &[(&str, &str, Filter)] = &[
        ("labels", "app=web", |q| q.labels("app=db")),
        ("labels", "app=web", |q| q.labels("!app")),
        ("labels", "app=web", |q| q.namespace("a").labels("app!=web")),
        ("labels", "app=web", |q| q.at("/metadata/labels/app", "db")),
        ("labels", "app=web", |q| {
            q.fields("metadata.labels.app!=web")
        }),
        ("labels", "[app=web, app=db]", |q| q.labels("app=api")),
        ("labels", "n>5", |q| q.labels("n<6")),
        ("excludeLabels", "'app=db,old'", |q| {
            q.labels("app=db,old=1")
        }),
        ("fields", "spec.nodeName=n1", |q| {
            q.fields("spec.nodeName=n2")
        }),
        ("fields", "spec.nodeName=n1", |q| q.fields("spec.host!=n1")),
        ("fields", "spec.nodeName!=n2", |q| {
            q.at("/spec/nodeName", "n2")
        }),
        ("fields", "metadata.namespace!=b", |q| q.namespace("b")),
        ("names", "[x, z]", |q| q.fields("metadata.name=w")),
        ("names", "[x]", |q| q.fields("metadata.name!=x")),
    ];
    for (key, value, filter) in cases {
        let (_cache, pods) = pods(&format!("{{{key}: {value}}}")).await;
        let counted = (value, filter(pods.query()).count());
        assert_is!(counted, (_, Err(Error::FilteredOut { setting, .. })) if setting == key);
        let fitting = pods.query().labels("app in (web, db), !canary");
        let fitting = fitting.fields("metadata.name=x,spec.nodeName!=n3");
        assert_eq!(keys(fitting.at("/spec/nodeName", "n1")), ["a/x"], "{value}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_query_fails_for_just_the_branches_that_it_contradicts() {
    let server = server_with(&["a/plain"]);
    put(&server, "own/x", "app=web,managed-by=other", "");
    put(&server, "a/ours", "app=web,managed-by=us", "");
    let yaml = |selector| {
        format!("namespaces: {{own: {{}}, a: {{labels: '{selector}'}}, b: {{}}}}\n{ALL}")
    };
    let (cache, reader) = start(builder(&yaml("")), &server).await;
    let theirs = || reader.query().labels("managed-by=other");
    assert_eq!(keys(theirs()), ["own/x"]);

    reconfigured(&cache, &yaml("managed-by=us")).await;
    assert_is!(theirs().list(), Err(Error::FilteredOut { scope, .. }) if scope.namespace() == Some("a"));
    let partial = theirs().keys_partial().unwrap();
    assert_is!(
        (&partial.items[..], &partial.missing[..]),
        ([_], [Error::FilteredOut { .. }])
    );
    assert_eq!(keys(theirs().namespace("own")), ["own/x"]);
    assert_eq!(keys(theirs().fields("metadata.namespace!=a")), ["own/x"]);
    assert_eq!(keys(reader.query().labels("app=web")), ["a/ours", "own/x"]);
    assert_eq!(keys(reader.query().labels("managed-by=us")), ["a/ours"]);
}
