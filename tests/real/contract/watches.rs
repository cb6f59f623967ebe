//! Watches and streaming lists.

use std::time::Duration;

use k8s_openapi::api::rbac::v1::RoleBinding;
use kube::Api;
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{METADATA, METADATA_LIST, Server, Subject, on_both, version};
use crate::support::eventually_async;

const STREAMING: &str =
    "watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&allowWatchBookmarks=true";

on_both!(shared:
    a_watch_resumes_after_its_version,
    leaving_a_selector_looks_like_a_deletion,
    a_watch_from_the_future_is_silent_until_its_timeout,
    a_watch_gets_a_bookmark_shortly_before_its_timeout,
    a_quiet_kind_gets_no_bookmark,
    the_watch_cache_tells_its_version_but_sends_no_bookmark_for_what_a_watch_has_skipped,
    a_metadata_watch_needs_the_single_form,
    removing_a_definition_deletes_and_ends,
    changing_a_definition_ends_its_watches,
    an_open_watch_outlives_its_rights,
);
on_both!(shared_uncached:
    a_watch_without_a_version_starts_with_what_is_there,
    a_streaming_list_ends_in_a_bookmark,
    a_watch_from_too_long_ago_gets_an_error_event,
);

async fn a_watch_resumes_after_its_version(s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    let changed = s
        .merge(&s.path("configmaps/a"), json!({"data": {"k": "new"}}))
        .await
        .ok();
    let mut watch = s
        .watch(&s.path(&format!("configmaps?watch=true&resourceVersion={from}")))
        .await;
    assert_eq!(watch.expect("MODIFIED").await, changed);

    let added = s.config_map("b", json!({})).await;
    assert_eq!(watch.expect("ADDED").await, added);
    s.delete(&s.path("configmaps/a")).await.ok();
    let deleted = watch.expect("DELETED").await;
    assert_eq!(deleted["data"]["k"], "new");
    assert!(version(&deleted) > version(&added));
}

async fn a_watch_without_a_version_starts_with_what_is_there(s: Subject) {
    s.config_map("a", json!({})).await;
    let changed = s
        .merge(&s.path("configmaps/a"), json!({"data": {"k": "new"}}))
        .await
        .ok();
    let mut watch = s.watch(&s.path("configmaps?watch=true")).await;
    assert_eq!(watch.expect("ADDED").await, changed);
}

async fn leaving_a_selector_looks_like_a_deletion(s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    let query = format!("configmaps?watch=true&labelSelector=app&resourceVersion={from}");
    let mut watch = s.watch(&s.path(&query)).await;
    let label = async |app: Value| {
        let patch = json!({"metadata": {"labels": {"app": app}}});
        s.merge(&s.path("configmaps/a"), patch).await.ok()
    };
    let entered = label("web".into()).await;
    assert_eq!(watch.expect("ADDED").await, entered);
    let left = label(Value::Null).await;
    let deleted = watch.expect("DELETED").await;
    assert_eq!(deleted["metadata"]["labels"]["app"], "web");
    assert_eq!(version(&deleted), version(&left));
}

async fn a_watch_from_the_future_is_silent_until_its_timeout(s: Subject) {
    let query = "configmaps?watch=true&resourceVersion=99999999999&timeoutSeconds=2";
    let mut watch = s.watch(&s.path(query)).await;
    s.config_map("a", json!({})).await;
    assert_eq!(watch.next().await, None);
}

async fn a_watch_gets_a_bookmark_shortly_before_its_timeout(s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    let query = "watch=true&allowWatchBookmarks=true&timeoutSeconds=6&labelSelector=none";
    let start = Instant::now();
    let mut watch = s
        .watch(&s.path(&format!("configmaps?{query}&resourceVersion={from}")))
        .await;
    // A real server sends no bookmark unless the kind has moved on since the watch was opened.
    let elsewhere = version(&s.config_map("b", json!({})).await);
    assert!(version(&watch.expect("BOOKMARK").await) >= elsewhere);
    // A real server sends bookmarks on a tick of about a second, so one may come that much early.
    assert!(start.elapsed() >= Duration::from_millis(2500));
    while let Some(event) = watch.next().await {
        assert_eq!(event["type"], "BOOKMARK");
    }
    assert!(start.elapsed() >= Duration::from_secs(6));
}

async fn a_quiet_kind_gets_no_bookmark(s: Subject) {
    let (_, path) = s.widgets(&["a"]).await;
    let from = version(&s.get(&path).await.ok());
    let query =
        format!("watch=true&allowWatchBookmarks=true&timeoutSeconds=4&resourceVersion={from}");
    let mut watch = s.watch(&format!("{path}?{query}")).await;
    s.config_map("of-another-kind", json!({})).await;
    assert_eq!(watch.next().await, None);
}

async fn the_watch_cache_tells_its_version_but_sends_no_bookmark_for_what_a_watch_has_skipped(
    s: Subject,
) {
    let (_, path) = s.widgets(&["a"]).await;
    let from = version(&s.get(&format!("{path}/a")).await.ok());
    let labelled = json!({"metadata": {"labels": {"any": "thing"}}});
    let written = version(&s.merge(&format!("{path}/a"), labelled).await.ok());
    s.config_map("of-another-kind", json!({})).await;
    let nothing = format!("{path}?resourceVersion=0&limit=1&fieldSelector=metadata.name%3D-");
    eventually_async("the watch cache has the write", async || {
        version(&s.get(&nothing).await.ok()) >= written
    })
    .await;
    let query = "watch=true&allowWatchBookmarks=true&timeoutSeconds=3&labelSelector=none";
    let mut watch = s
        .watch(&format!("{path}?{query}&resourceVersion={from}"))
        .await;
    // It may have one for a report of etcd's progress.
    while let Some(bookmark) = watch.next().await {
        assert!(version(&bookmark["object"]) > written);
    }
}

async fn a_watch_from_too_long_ago_gets_an_error_event(s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    s.outlive(version(&s.config_map("b", json!({})).await))
        .await;
    let mut watch = s
        .watch(&s.path(&format!("configmaps?watch=true&resourceVersion={from}")))
        .await;
    let status = watch.expect("ERROR").await;
    assert_eq!(
        (&status["code"], &status["reason"]),
        (&json!(410), &json!("Expired"))
    );
    assert_eq!(watch.next().await, None);
}

async fn a_metadata_watch_needs_the_single_form(s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    s.config_map("b", json!({})).await;
    let path = s.path(&format!("configmaps?watch=true&resourceVersion={from}"));
    let object = s.watch_as(&path, METADATA).await.expect("ADDED").await;
    assert_eq!(object["kind"], "PartialObjectMetadata");
    assert_eq!(
        (&object["metadata"]["name"], &object["data"]),
        (&json!("b"), &Value::Null)
    );

    let answer = s.get_as(&path, METADATA_LIST).await;
    assert_eq!((answer.code, &*answer.text), (200, ""));
}

async fn a_streaming_list_ends_in_a_bookmark(s: Subject) {
    let there = s.config_map("a", json!({})).await;
    let path = s.path(&format!("configmaps?{STREAMING}"));
    if matches!(s.server, Server::Real(real) if !real.streams_lists()) {
        assert_eq!(s.get(&path).await.refusal(), (422, "Invalid"));
        return;
    }
    let mut watch = s.watch(&path).await;
    assert_eq!(watch.expect("ADDED").await, there);
    let end = watch.expect("BOOKMARK").await;
    assert_eq!(
        end["metadata"]["annotations"]["k8s.io/initial-events-end"],
        "true"
    );
    assert!(version(&end) >= version(&there));
    let later = s.config_map("b", json!({})).await;
    assert_eq!(watch.expect("ADDED").await, later);
}

async fn removing_a_definition_deletes_and_ends(s: Subject) {
    let (group, path) = s.widgets(&["a"]).await;
    let from = version(&s.get(&path).await.ok());
    let mut watch = s
        .watch(&format!("{path}?watch=true&resourceVersion={from}"))
        .await;
    let definitions = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    s.delete(&format!("{definitions}/widgets.{group}"))
        .await
        .ok();
    assert_eq!(watch.expect("DELETED").await["metadata"]["name"], "a");
    assert_eq!(watch.next().await, None);
    assert_eq!(s.get(&path).await.code, 404);
}

async fn changing_a_definition_ends_its_watches(s: Subject) {
    let (group, path) = s.widgets(&["a"]).await;
    let from = version(&s.get(&path).await.ok());
    let mut watch = s
        .watch(&format!("{path}?watch=true&resourceVersion={from}"))
        .await;
    let definition =
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}");
    let old = s.get(&definition).await.ok()["spec"]["versions"][0].take();
    let (mut retired, mut new) = (old.clone(), old);
    retired["served"] = false.into();
    (new["name"], new["storage"]) = ("v2".into(), false.into());
    let patch = json!({"spec": {"versions": [retired, new]}});
    s.merge(&definition, patch).await.ok();

    assert_eq!(watch.next().await, None);
    assert_eq!(s.get(&path).await.code, 404);
    // A list with a limit is answered while the new watch cache initializes.
    let new_path = path.replace("/v1/", "/v2/") + "?limit=5";
    let list = s.get(&new_path).await.ok();
    assert_eq!(list["items"][0]["apiVersion"], format!("{group}/v2"));
}

async fn an_open_watch_outlives_its_rights(mut s: Subject) {
    let from = version(&s.config_map("a", json!({})).await);
    let admin = s.client.clone();
    if let Server::Real(server) = &s.server {
        let user = server.user();
        server
            .grant_watch(&user, Some(&s.namespace), &["configmaps"])
            .await;
        s.client = server.client(&user);
    }
    let query = format!("configmaps?watch=true&resourceVersion={from}");
    let mut watch = s.watch(&s.path(&query)).await;
    match &s.server {
        Server::Real(_) => {
            let bindings = Api::<RoleBinding>::namespaced(admin.clone(), &s.namespace);
            let (how, all) = Default::default();
            bindings.delete_collection(&how, &all).await.unwrap();
        }
        Server::InProcess(server) => server.forbid_namespace(&s.namespace),
    }
    let is_refused = async || s.get(&s.path("configmaps")).await.code == 403;
    eventually_async("the rights are gone", is_refused).await;

    s.client = admin;
    match &s.server {
        Server::Real(_) => drop(s.delete(&s.path("configmaps/a")).await.ok()),
        Server::InProcess(server) => assert!(server.remove("configmaps", &s.namespace, "a")),
    }
    watch.expect("DELETED").await;
}
