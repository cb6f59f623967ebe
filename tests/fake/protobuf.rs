//! When a kind comes as protobuf, and how it goes back to JSON.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::WireFormat::{self, Json, Protobuf};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Builder, Cache, Kind, Limits, Rule, State};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::middlebox::changing_bodies;
use crate::support::caches::{NOTHING, branch, changes, synced, told};
use crate::support::objects::metadata;

fn server() -> ApiServer {
    let server = ApiServer::new();
    server.set_protobuf(true);
    server
}

fn put(server: &ApiServer, key: &str, labels: &str, mut body: Value) {
    (body["apiVersion"], body["kind"]) = ("v1".into(), "ConfigMap".into());
    body["metadata"] = metadata(key, labels);
    server.put(&body);
}

fn known() -> Value {
    json!({"data": {"text": "<known>"}})
}

fn from_a_newer_server() -> Value {
    json!({"data": {"text": "new"}, "addedLater": {"size": 1}})
}

fn config_maps() -> Builder {
    Cache::builder().kind(Kind::<ConfigMap>::new())
}

fn formats(cache: &Cache) -> Vec<WireFormat> {
    let kinds = cache.health().kinds.into_iter();
    kinds.map(|kind| kind.format.unwrap()).collect()
}

/// The verbs of the requests for ConfigMaps since the last call.
fn verbs(server: &ApiServer) -> Vec<String> {
    let mut requests = server.take_requests();
    requests.retain(|request| request.resource() == "configmaps");
    requests
        .iter()
        .map(|request| request.verb().into())
        .collect()
}

/// Too short for any back-off.
async fn a_moment() {
    sleep(Duration::from_millis(1)).await;
}

#[track_caller]
fn assert_whole_and_well(cache: &Cache, server: &ApiServer) {
    let reader = cache.dynamic("configmaps").unwrap().view::<Value>();
    let held: Vec<_> = reader
        .list()
        .unwrap()
        .iter()
        .map(|o| (**o).clone())
        .collect();
    assert_eq!(held, server.objects("configmaps"));
    for branch in cache.health().branches {
        assert_eq!((branch.state, branch.failure), (State::Ready, None));
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_on_unless_either_side_does_without_and_costs_no_request() {
    for (speaks, asks) in [(true, true), (true, false), (false, true)] {
        let server = ApiServer::new();
        server.set_protobuf(speaks);
        put(&server, "a/one", "a=b", known());
        let limits = if asks {
            Limits::new()
        } else {
            Limits::new().protobuf(false)
        };
        let cache = synced(
            config_maps().limits(limits.streaming_lists(false)),
            server.client(),
        )
        .await;
        a_moment().await;
        assert_eq!(
            formats(&cache),
            [if speaks && asks { Protobuf } else { Json }]
        );
        assert_whole_and_well(&cache, &server);
        assert_eq!(verbs(&server), ["list", "watch"]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_field_in_a_list_takes_only_its_kind_back_to_json_at_once() {
    for streaming in [false, true] {
        let server = server();
        (0..5).for_each(|n| put(&server, &format!("a/{n}"), "a=b", known()));
        put(&server, "a/last", "a=b", from_a_newer_server());
        let limits = Limits::new().streaming_lists(streaming).page_size(2);
        let builder = config_maps().kind(Kind::<Secret>::new()).limits(limits);
        let began = Instant::now();
        let cache = synced(builder, server.client()).await;
        assert_eq!(began.elapsed(), Duration::ZERO);
        assert_eq!(formats(&cache), [Json, Protobuf]);
        assert_whole_and_well(&cache, &server);
    }
}

#[tokio::test(start_paused = true)]
async fn an_unknown_field_in_a_watch_has_it_resume_in_json_with_each_event_once() {
    let server = server();
    put(&server, "a/old", "a=b", known());
    let cache = synced(config_maps(), server.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let mut events = changes(&reader);
    a_moment().await;
    verbs(&server);

    put(&server, "a/before", "a=b", known());
    let cursor = server.resource_version().to_string();
    put(&server, "a/new", "a=b", from_a_newer_server());
    put(&server, "a/after", "a=b", known());
    a_moment().await;
    assert_eq!(
        told(&mut events),
        ["Added a/before", "Added a/new", "Added a/after"]
    );
    assert_eq!(formats(&cache), [Json]);
    assert_whole_and_well(&cache, &server);
    assert_eq!(
        server.requests()[0].parameter("resourceVersion"),
        Some(cursor)
    );
    assert_eq!(verbs(&server), ["watch"]);

    cache.refresh().await.unwrap();
    assert_eq!(told(&mut events), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_unknown_field_fails_neither_a_refresh_nor_the_check_of_a_delete() {
    for by_refresh in [true, false] {
        let server = server();
        put(&server, "a/moved", "tier=x", known());
        let builder = config_maps().defaults(Rule::new().labels_any_of(["tier=x", "tier=y"]));
        server.intercept(|request| {
            let is_behind = request.verb() == "watch" && request.uri().to_string().contains("%3Dy");
            is_behind.then(|| Fault::stall_after(0))
        });
        let cache = synced(builder, server.client()).await;
        let reader = cache.reader::<ConfigMap>().unwrap();
        let mut events = changes(&reader);
        a_moment().await;

        server.pause_watches(by_refresh);
        put(&server, "a/moved", "tier=y", from_a_newer_server());
        if by_refresh {
            reader.refresh("a").await.unwrap();
        }
        a_moment().await;
        assert_eq!(told(&mut events), ["Updated a/moved"]);
        assert_eq!(formats(&cache), [Json]);
        assert_whole_and_well(&cache, &server);
    }
}

#[tokio::test(start_paused = true)]
async fn protobuf_is_tried_again_after_a_while() {
    let server = server();
    server.intercept_next(1, Fault::status(406), |r| r.resource() == "configmaps");
    let cache = synced(config_maps(), server.client()).await;
    sleep(Duration::from_secs(9 * 60)).await;
    assert_eq!(formats(&cache), [Json]);
    sleep(Duration::from_secs(12 * 60)).await;
    assert_eq!(formats(&cache), [Protobuf]);
    assert_eq!(branch(&cache, None).relists, 0);
}

#[tokio::test(start_paused = true)]
async fn errors_are_the_same_failures_in_both_formats() {
    let refusals = [403, 429, 500].map(|code| Some(Fault::status(code).retry_after(7)));
    for refusal in refusals
        .into_iter()
        .chain([Some(Fault::plain_text(502)), None])
    {
        let mut failures = Vec::new();
        for (protobuf, format) in [(false, Json), (true, Protobuf)] {
            let server = server();
            let builder = config_maps().limits(Limits::new().protobuf(protobuf));
            let cache = synced(builder, server.client()).await;
            a_moment().await;
            // Without a refusal, the next watch gets its 410 as an event.
            let refusal = refusal.clone();
            server.intercept(move |r| refusal.clone().filter(|_| r.verb() == "watch"));
            server.close_watches();
            put(&server, "a/missed", "a=b", known());
            server.compact();
            while branch(&cache, None)
                .failure
                .and_then(|f| f.code())
                .is_none()
            {
                a_moment().await;
            }
            failures.extend(branch(&cache, None).failure);
            assert_eq!(formats(&cache), [format]);
        }
        assert_eq!(failures[0], failures[1]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_servers_version_is_asked_for_once_and_only_if_the_json_depends_on_it() {
    let (old, new) = (json!({"creationTimestamp": null}), json!({}));
    let cases = [
        ("33+", &old, Protobuf),
        ("34", &new, Protobuf),
        ("", &old, Json),
    ];
    for (minor, expected, format) in cases {
        let server = server();
        for n in 0..5 {
            server.put(&json!({
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "metadata": metadata(&format!("a/{n}"), "a=b"),
                "spec": {"template": {"metadata": old}},
            }));
        }
        put(&server, "a/one", "a=b", known());
        let client = with_minor_version(&server, minor);
        let builder = config_maps().kind(Kind::<Deployment>::new());
        let limits = Limits::new().streaming_lists(false).page_size(2);
        let cache = synced(builder.limits(limits), client).await;

        let reader = cache.reader::<Deployment>().unwrap().view::<Value>();
        for deployment in reader.list().unwrap() {
            assert_eq!(deployment["spec"]["template"]["metadata"], *expected);
        }
        assert_eq!(formats(&cache), [Protobuf, format]);
        let requests = server.requests();
        assert_eq!(requests.iter().filter(|r| r.uri() == "/version").count(), 1);
    }
}

fn with_minor_version(server: &ApiServer, minor: &'static str) -> kube::Client {
    let version = json!({"major": "1", "minor": minor}).to_string();
    changing_bodies(server.client(), move |uri, pieces| match uri.path() {
        "/version" => stream::iter([Ok(version.clone().into())]).boxed(),
        _ => pieces,
    })
}
