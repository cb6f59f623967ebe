//! What discovery costs, and what the cache makes of odd answers to it.

use kube::Client;
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Error, Failure, Problem, State};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{WIDGETS, assert_mirrors, define, is_discovery, pass, put_widget, remove, start};
use crate::middlebox::{editing, without_aggregated_discovery};
use crate::support::caches::{assert_is, builder, synced};

async fn assert_under_one_request_in_two_seconds(server: &ApiServer) {
    pass(60).await;
    let requests = server
        .take_requests()
        .into_iter()
        .filter(is_discovery)
        .count();
    assert!((1..30).contains(&requests), "{requests} in a minute");
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_goes_from_a_hundred_namespaces_is_looked_for_slowly() {
    for optional in [false, true] {
        let server = ApiServer::new();
        define(&server, "Widget", "v1", true);
        let names: Vec<_> = (0..100).map(|n| format!("n{n}")).collect();
        let yaml = format!("kinds: {{widgets: {{optional: {optional}, namespaces: {names:?}}}}}");
        let (_cache, reader) = start(&server, &yaml, WIDGETS).await;
        remove(&server, "crd", WIDGETS);
        assert_under_one_request_in_two_seconds(&server).await;

        define(&server, "Widget", "v1", true);
        put_widget(&server, "v1", "n7/back");
        pass(70).await;
        assert_mirrors(&server, &reader);
    }
}

#[tokio::test(start_paused = true)]
async fn missing_kinds_without_a_group_are_looked_for_slowly() {
    let server = ApiServer::new();
    let yaml = "kinds: {widgets: {optional: true}, gadgets: {optional: true}}";
    let (_cache, reader) = start(&server, yaml, "widgets").await;
    assert_under_one_request_in_two_seconds(&server).await;

    define(&server, "Widget", "v1", true);
    put_widget(&server, "v1", "a/new");
    pass(10).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn kinds_are_found_on_a_server_without_aggregated_discovery() {
    let server = ApiServer::new();
    let client = without_aggregated_discovery(server.client());
    let yaml = "kinds: {cm: , deploy: , widgets: {optional: true}}";
    let cache = synced(builder(yaml), client).await;
    define(&server, "Widget", "v1", true);
    put_widget(&server, "v1", "a/new");
    pass(60).await;
    assert_mirrors(&server, &cache.dynamic("widgets").unwrap());
}

#[tokio::test(start_paused = true)]
async fn discovery_waits_as_long_as_the_server_asks() {
    let (server, began) = (ApiServer::new(), Instant::now());
    server.intercept(move |_| {
        (began.elapsed().as_secs() < 10).then(|| Fault::plain_text(429).retry_after(5))
    });
    synced(builder("kinds: [configmaps]"), server.client()).await;
    let requests = server.requests();
    let first = requests.iter().filter(|r| r.uri() == requests[0].uri());
    let times: Vec<_> = first.map(|request| request.at()).collect();
    assert!(times.len() > 1);
    assert!(times.windows(2).all(|two| (two[1] - two[0]).as_secs() >= 5));
}

#[tokio::test(start_paused = true)]
async fn the_search_for_an_optional_kind_waits_as_long_as_the_server_asks() {
    let server = ApiServer::new();
    let _running = start(&server, "kinds: {widgets: {optional: true}}", "widgets").await;
    server.intercept(|_| Some(Fault::plain_text(429).retry_after(20)));
    pass(100).await;
    let times: Vec<_> = server.requests().iter().map(|r| r.at()).collect();
    assert!(times.len() > 1);
    assert!(
        times
            .windows(2)
            .all(|two| (two[1] - two[0]).as_secs() >= 20)
    );
}

/// Has discovery, in either form, say that no kind of `example.com` can be watched.
fn unwatchable(server: &ApiServer) -> Client {
    fn edit(part: &mut Value) {
        match part {
            Value::Object(entry) if entry.values().any(|value| value == "widgets") => {
                entry.insert("verbs".into(), json!(["get", "list"]));
            }
            Value::Object(members) => members.values_mut().for_each(edit),
            Value::Array(items) => items.iter_mut().for_each(edit),
            _ => {}
        }
    }
    define(server, "Widget", "v1", true);
    editing(server.client(), edit)
}

#[tokio::test(start_paused = true)]
async fn a_required_kind_that_cannot_be_watched_is_not_called_missing() {
    let client = unwatchable(&ApiServer::new());
    let error = builder("kinds: [widgets]").start(client).await.unwrap_err();
    let Error::Config(error) = error else {
        panic!("{error}")
    };
    assert_is!(error.mistakes()[0].problem(), Problem::NotWatchable);
    assert!(error.to_string().contains("watch"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn an_optional_kind_that_cannot_be_watched_is_not_called_missing() {
    let client = unwatchable(&ApiServer::new());
    let builder = builder("kinds: {widgets: {optional: true}, cm: }");
    let cache = builder.start(client).await.unwrap();
    pass(10).await;
    let branches = cache.health().branches;
    assert_eq!(branches[0].state, State::Failed);
    assert_is!(&branches[0].failure, Some(Failure::Misconfigured(why)) if why.to_string().contains("watch"));
    assert_eq!(branches[1].state, State::Ready);
    assert_is!(cache.ready().await, Err(Error::NotSynced { .. }));
}

#[tokio::test(start_paused = true)]
async fn the_start_outwaits_a_short_refusal_and_an_overload_only_once() {
    for (code, lasts, given_up_after) in [(403, 3, None), (429, 1000, Some(60))] {
        let (server, began) = (ApiServer::new(), tokio::time::Instant::now());
        server.intercept(move |_| (began.elapsed().as_secs() < lasts).then(|| Fault::status(code)));
        let builder = builder("kinds: [cm, deployments.apps, jobs.batch]");
        let started = builder.start(server.client()).await;
        assert_eq!(
            started.err().map(|_| began.elapsed().as_secs()),
            given_up_after
        );
    }
}

#[tokio::test(start_paused = true)]
async fn kinds_are_discovered_side_by_side_and_no_document_is_read_twice() {
    let (server, began) = (ApiServer::new(), Instant::now());
    let delay = std::time::Duration::from_secs(1);
    server.intercept(move |request| is_discovery(request).then(|| Fault::delay(delay)));
    let yaml = "kinds: [cm, secrets, deployments.apps, statefulsets.apps, jobs.batch]";
    builder(yaml).plan(&server.client()).await.unwrap();
    // The list of groups, and then the groups.
    assert_eq!(began.elapsed(), 2 * delay);
    assert_eq!(server.requests().len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_group_that_cannot_be_reached_does_not_hand_its_name_to_a_later_one() {
    let server = ApiServer::new();
    let rival = crate::support::crd("zeta.example.com", "Job", true);
    server.put(&rival);
    let client = server.client();
    let plan = builder("kinds: [jobs]").plan(&client).await.unwrap();
    assert!(plan.to_string().contains("batch/v1 Job"), "{plan}");

    let is_batch =
        |request: &kube_cache::testing::Request| request.uri().path() == "/apis/batch/v1";
    server.intercept(move |request| is_batch(request).then(|| Fault::plain_text(429)));
    let error = builder("kinds: [jobs]").plan(&client).await.unwrap_err();
    assert!(error.to_string().contains("429"), "{error}");
}
