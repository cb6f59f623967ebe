//! When one way to follow a kind keeps failing, the cache tries another.

use kube_cache::testing::{ApiServer, Fault, Request};
use kube_cache::{Limits, State};
use serde_json::{Value, json};

use super::{assert_mirrors, is_list, is_probe, is_streaming_list, pass, put, remove, start};
use crate::middlebox::editing;
use crate::support::caches::{builder, changes, keys, synced, told};

const ALL: &str = "kinds: [configmaps]";

#[tokio::test(start_paused = true)]
async fn an_event_that_the_server_cannot_send_is_passed_by_a_relist() {
    let server = ApiServer::new();
    let client = editing(server.client(), |event| {
        if event["object"]["data"]["value"] == "unconvertible" {
            let status = json!({"kind": "Status", "code": 500, "message": "conversion failed"});
            *event = json!({"type": "ERROR", "object": status});
        }
    });
    let cache = synced(builder(ALL), client).await;
    pass(10).await;
    put(&server, "a/one", "", "unconvertible");
    put(&server, "a/one", "", "mended");
    pass(15).await;
    let reader = cache.dynamic("cm").unwrap();
    assert_mirrors(&server, &reader);
    assert_eq!(reader.health()[0].relists, 1);
}

#[tokio::test(start_paused = true)]
async fn a_busy_or_absent_server_is_not_asked_for_a_relist() {
    for fault in [Fault::status(429), Fault::status(503), Fault::status(401)] {
        let server = ApiServer::new();
        let (_cache, reader) = start(&server, ALL, "cm").await;
        server.intercept_next(4, fault.clone(), |request| request.verb() == "watch");
        server.disconnect();
        put(&server, "a/new", "", "");
        pass(60).await;
        assert_mirrors(&server, &reader);
        assert_eq!(reader.health()[0].relists, 0, "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_alone_is_refused_does_not_keep_a_branch_stale() {
    let statuses = [400, 403, 500, 504, 429].map(Fault::status);
    for fault in [Fault::hang()].into_iter().chain(statuses) {
        let server = ApiServer::new();
        let (_cache, reader) = start(&server, ALL, "cm").await;
        server.intercept(move |request| is_probe(request).then(|| fault.clone()));
        server.disconnect();
        put(&server, "a/new", "", "");
        pass(120).await;
        assert!(server.requests().iter().any(is_probe));
        assert_mirrors(&server, &reader);
    }
}

#[tokio::test(start_paused = true)]
async fn exclusions_that_the_server_refuses_are_applied_by_the_cache() {
    for streaming in [true, false] {
        let server = ApiServer::new();
        server.intercept(|request| {
            let fields = request.parameter("fieldSelector")?;
            (fields.contains("metadata.namespace")).then(|| Fault::status(400))
        });
        put(&server, "a/listed", "", "");
        put(&server, "hidden/listed", "", "");
        let builder = builder("{excludeNamespaces: [hidden], kinds: [configmaps]}");
        let limits = Limits::new().streaming_lists(streaming);
        let cache = synced(builder.limits(limits), server.client()).await;
        server.disconnect();
        put(&server, "a/watched", "", "");
        put(&server, "hidden/watched", "", "");
        pass(2).await;
        let reader = cache.dynamic("cm").unwrap();
        assert_eq!(keys(reader.query()), ["a/listed", "a/watched"]);

        server.take_requests();
        reader.refresh(None).await.unwrap();
        assert_eq!(server.requests().iter().any(is_streaming_list), streaming);
    }
}

#[tokio::test(start_paused = true)]
async fn a_field_that_the_server_refuses_is_not_dropped_with_the_exclusions() {
    let server = ApiServer::new();
    put(&server, "a/one", "", "");
    let builder = builder("{excludeNamespaces: [hidden], kinds: {cm: {fields: spec.no=such}}}");
    let cache = builder.start(server.client()).await.unwrap();
    cache.ready().await.unwrap_err();
    let branch = cache.health().branches.remove(0);
    assert_eq!(branch.state, State::Failed);
    assert_eq!(branch.failure.unwrap().code(), Some(400));
}

/// OpenShift's `projects` is such a kind. It has no bookmarks and no streaming lists either.
#[tokio::test(start_paused = true)]
async fn a_kind_whose_lists_have_no_version_is_followed() {
    let server = ApiServer::new();
    server.set_streaming_lists(false);
    let client = editing(server.client(), |answer| {
        if answer["kind"] == "ConfigMapList" {
            answer["metadata"] = json!({});
        } else if answer["type"] == "BOOKMARK" {
            *answer = Value::Null;
        }
    });
    put(&server, "a/kept", "", "");
    put(&server, "a/missed", "", "");
    let cache = synced(builder(ALL), client).await;
    let reader = cache.dynamic("cm").unwrap();
    assert_mirrors(&server, &reader);
    let mut events = changes(&reader);

    put(&server, "a/watched", "", "");
    pass(1).await;
    assert_eq!(told(&mut events), ["Added a/watched"]);
    server.disconnect();
    remove(&server, "cm", "a/missed");
    pass(5).await;
    assert_eq!(told(&mut events), ["Deleted a/missed"]);

    server.take_requests();
    for _ in 0..900 {
        pass(1).await;
        assert_mirrors(&server, &reader);
    }
    assert_eq!(told(&mut events).len(), 0);
    let lists = server.requests().into_iter().filter(is_list).count();
    assert!(lists <= 30, "{lists} lists in 15 minutes");
}

fn lists_streamed(server: &ApiServer) -> Vec<bool> {
    let lists: Vec<Request> = server.take_requests().into_iter().filter(is_list).collect();
    lists.iter().map(is_streaming_list).collect()
}

#[tokio::test(start_paused = true)]
async fn one_passing_500_does_not_turn_streaming_lists_off() {
    let server = ApiServer::new();
    server.intercept_next(1, Fault::status(500), is_streaming_list);
    let (_cache, reader) = start(&server, ALL, "cm").await;
    reader.refresh(None).await.unwrap();
    assert_eq!(lists_streamed(&server), [true]);
}

#[tokio::test(start_paused = true)]
async fn streaming_lists_that_keep_failing_rest_and_are_tried_again() {
    let server = ApiServer::new();
    server.set_streaming_lists(false);
    let (_cache, reader) = start(&server, ALL, "cm").await;
    reader.refresh(None).await.unwrap();
    server.take_requests();
    reader.refresh(None).await.unwrap();
    assert_eq!(lists_streamed(&server), [false]);

    server.set_streaming_lists(true);
    pass(660).await;
    reader.refresh(None).await.unwrap();
    assert_eq!(lists_streamed(&server), [true]);
}
