//! Servers that are slow, partly down, or change their kinds.

use std::time::Duration;

use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Error, Kind, State};
use serde_json::{Value, json};

use super::{ALL, listed, numbered, paging, pass, put, server_with, settle, start, value};
use crate::support::caches::{builder, synced};
use crate::support::{crd, eventually};

fn widgets(group: &str, kind: &str, version: &str) -> Value {
    let mut crd = serde_json::to_value(crd(group, kind, true)).unwrap();
    crd["spec"]["versions"][0]["name"] = json!(version);
    crd
}

#[tokio::test(start_paused = true)]
async fn a_404_for_the_kind_does_not_say_that_the_object_is_absent() {
    let server = server_with(&["a/one"]);
    let (_cache, reader) = start(builder("kinds: {cm: {labels: a=b}}"), &server).await;
    assert_eq!(reader.get_live("a", "two").await.unwrap(), None);
    for fault in [Fault::plain_text(404), Fault::status(404)] {
        server.intercept_next(1, fault, |request| request.verb() == "get");
        let error = reader.get_live("a", "one").await.unwrap_err();
        assert!(matches!(error, Error::Request { .. }), "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_hangs_leaves_lists_for_the_others() {
    let server = server_with(&["n0000/one"]);
    server.intercept(|request| (request.resource() == "secrets").then(Fault::hang));
    let namespaces = numbered("n", 100).join(",");
    let config = format!("kinds: {{secrets: {{namespaces: [{namespaces}]}}, cm: }}");
    let cache = builder(&config).start(server.client()).await.unwrap();
    pass(600).await;
    let (reader, began) = (cache.dynamic("cm").unwrap(), tokio::time::Instant::now());
    reader.refresh(None).await.unwrap();
    assert_eq!(began.elapsed(), Duration::ZERO);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_takes_a_minute_to_begin_gets_through() {
    let server = server_with(&["a/one"]);
    let slow = Fault::delay(Duration::from_secs(60));
    server.intercept(move |request| (request.verb() == "list").then(|| slow.clone()));
    let cache = paging(ALL).start(server.client()).await.unwrap();
    pass(95).await;
    assert_eq!(
        value(&cache.reader().unwrap(), "a/one").as_deref(),
        Some("first")
    );
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_is_ended_in_a_burst_resumes_at_once() {
    let server = server_with(&["a/one"]);
    let config = "kinds: {cm: {labels: '!skip'}}";
    let (_cache, reader) = start(builder(config), &server).await;
    for round in 0..10 {
        put(&server, "a/one", "", &round.to_string());
        settle().await;
        assert_eq!(value(&reader, "a/one"), Some(round.to_string()));
        server.close_watches();
        settle().await;
        assert_eq!(reader.health()[0].state, State::Ready);
    }
    let mut probes = server
        .requests()
        .into_iter()
        .filter(|request| request.verb() == "list");
    assert_eq!(
        probes.next().unwrap().parameter("labelSelector").unwrap(),
        "!skip"
    );
    assert!(listed(&server).is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_api_that_is_down_does_not_stop_an_optional_kind() {
    let server = ApiServer::new();
    server.intercept(|request| {
        request
            .uri()
            .to_string()
            .starts_with("/apis/apps")
            .then(|| Fault::status(503))
    });
    let cache = synced(
        builder("kinds: {widgets: {optional: true}}"),
        server.client(),
    )
    .await;
    assert_eq!(cache.health().branches[0].state, State::Waiting);
    let required = cache.add_kind(Kind::named("gadgets")).await.unwrap_err();
    assert!(matches!(required, Error::Request { .. }), "{required}");
    server.put(&widgets("example.com", "Widget", "v1"));
    eventually("the kind starts", || {
        cache.health().branches[0].state == State::Ready
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_kind_named_by_text_follows_its_new_version() {
    let server = ApiServer::new();
    server.put(&widgets("example.com", "Widget", "v1beta1"));
    let cache = synced(builder("kinds: [widgets.example.com]"), server.client()).await;
    server.put(&widgets("example.com", "Widget", "v1"));
    server.close_watches();
    let reader = cache.dynamic("widgets").unwrap();
    eventually("v1 is cached", || {
        reader.resource().unwrap().version == "v1" && reader.list().is_ok()
    })
    .await;
}

#[tokio::test(start_paused = true)]
async fn a_short_name_does_not_hide_another_groups_kind() {
    let server = ApiServer::new();
    server.put(&widgets("zz.example.com", "Deploy", "v1"));
    let cache = synced(builder("kinds: [deploy, sts]"), server.client()).await;
    let group = |name| cache.dynamic(name).unwrap().resource().unwrap().group;
    assert_eq!(
        (group("deploy"), group("sts")),
        ("zz.example.com".into(), "apps".into())
    );
}
