//! What the in-process server has beyond the contract suite: its helpers, faults and clock.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, Patch, PatchParams};
use kube::client::Body;
use kube_cache::testing::{ApiServer, Fault};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::support::crd;

const ALL: &str = "/api/v1/configmaps";
const WATCH: &str = "/api/v1/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=9000";

fn put(server: &ApiServer, namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    server.put(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
}

async fn get(server: &ApiServer, uri: &str) -> kube::Result<http::Response<Body>> {
    let request = http::Request::get(uri).body(Body::empty()).unwrap();
    server.client().send(request).await
}

async fn open(server: &ApiServer, uri: &str) -> Body {
    get(server, uri).await.unwrap().into_body()
}

/// What a body gives within a second, and whether it then has `ended`, is `broken` or is `open`.
async fn drain(body: &mut Body) -> (String, &'static str) {
    let mut text = String::new();
    loop {
        match timeout(Duration::from_secs(1), body.frame()).await {
            Ok(Some(Ok(frame))) => text += str::from_utf8(frame.data_ref().unwrap()).unwrap(),
            Ok(Some(Err(_))) => return (text, "broken"),
            Ok(None) => return (text, "ended"),
            Err(_) => return (text, "open"),
        }
    }
}

#[test]
fn put_keeps_an_identity_unless_the_uid_differs() {
    let server = ApiServer::new();
    let first = put(&server, "team", "a");
    assert_eq!(put(&server, "team", "a"), first);
    let mut other = first.clone();
    other["metadata"]["uid"] = "other".into();
    let before = server.resource_version();
    assert_eq!(server.put(&other)["metadata"]["uid"], "other");
    assert_eq!(
        server.resource_version(),
        before + 2,
        "a delete and a create"
    );

    put(&server, "team-b", "a");
    assert!(server.remove("ns", "", "team"));
    assert_eq!(server.get("cm", "team", "a"), None);
    assert_eq!(server.objects("configmaps").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn bookmarks_and_timeouts_follow_the_clock() {
    let (server, start) = (ApiServer::new(), Instant::now());
    let uri = "/api/v1/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=150";
    let lines = open(&server, uri).await.into_data_stream();
    assert_eq!(server.open_watches(), 1);
    let seconds: Vec<_> = lines.map(|_| start.elapsed().as_secs()).collect().await;
    assert_eq!(
        (seconds, start.elapsed().as_secs()),
        (vec![60, 120, 148], 150)
    );
    assert_eq!(server.open_watches(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_fault_hits_only_the_chosen_requests() {
    let server = ApiServer::new();
    let fault = Fault::plain_text(429).retry_after(7);
    server.intercept_next(1, fault, |request| request.namespace() == "team");
    let team = "/api/v1/namespaces/team/configmaps";
    assert_eq!(get(&server, ALL).await.unwrap().status(), 200);
    let mut refused = get(&server, team).await.unwrap();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "7");
    assert!(!drain(refused.body_mut()).await.0.starts_with('{'));
    assert_eq!(get(&server, team).await.unwrap().status(), 200);

    server.forbid_namespace("team");
    assert_eq!(get(&server, team).await.unwrap().status(), 403);
    server.allow_namespace("team");
    assert_eq!(get(&server, team).await.unwrap().status(), 200);
    assert_eq!(server.take_requests().len(), 5);
    assert!(server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn bodies_are_cut_stalled_split_and_added_to() {
    let server = ApiServer::new();
    put(&server, "team", "a");
    let (whole, _) = drain(&mut open(&server, ALL).await).await;
    let with = async |fault| {
        server.intercept_next(1, fault, |_| true);
        drain(&mut open(&server, ALL).await).await
    };
    for at in 0..whole.len() {
        assert_eq!(
            with(Fault::cut_after(at)).await,
            (whole[..at].into(), "broken")
        );
        assert_eq!(
            with(Fault::stall_after(at)).await,
            (whole[..at].into(), "open")
        );
    }
    assert_eq!(with(Fault::split_every(3)).await, (whole.clone(), "ended"));
    assert_eq!(
        with(Fault::extra_item("7")).await.0,
        whole.replace('[', "[7,")
    );
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_breaks_watches_and_hanging_requests() {
    let server = ApiServer::new();
    let mut watch = open(&server, WATCH).await;
    server.intercept_next(1, Fault::hang(), |_| true);
    let mut hanging = get(&server, ALL).boxed();
    assert!(timeout(Duration::from_secs(5), &mut hanging).await.is_err());
    put(&server, "team", "unread");
    server.disconnect();
    assert!(hanging.await.is_err());
    assert_eq!(drain(&mut watch).await, (String::new(), "broken"));
}

#[tokio::test(start_paused = true)]
async fn watches_pause_take_raw_bytes_and_close() {
    let server = ApiServer::new();
    let mut watch = open(&server, WATCH).await;
    server.pause_watches(true);
    server.send_to_watches("secrets", "not this");
    server.send_to_watches("configmaps", "raw");
    assert_eq!(drain(&mut watch).await, (String::new(), "open"));
    server.pause_watches(false);
    server.close_watches();
    assert_eq!(drain(&mut watch).await, ("raw".into(), "ended"));
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_a_resumed_watch_misses_writes() {
    let server = ApiServer::new();
    let backup = server.snapshot();
    put(&server, "default", "phantom");
    let resume = format!("{WATCH}&resourceVersion={}", server.resource_version());
    server.restore(&backup);
    let mut watch = open(&server, &resume).await;
    server.send_bookmarks();
    put(&server, "default", "missed");
    assert_eq!(drain(&mut watch).await, (String::new(), "open"));
    put(&server, "default", "seen");
    assert!(drain(&mut watch).await.0.contains("seen"));
}

#[tokio::test(start_paused = true)]
async fn a_new_kind_refuses_its_first_watch_and_streaming_can_be_off() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let uri = "/apis/example.com/v1/widgets?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
    assert_eq!(get(&server, uri).await.unwrap().status(), 429);
    server.set_streaming_lists(false);
    let (text, end) = drain(&mut open(&server, uri).await).await;
    let event: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&event["object"]["code"], end), (&json!(500), "ended"));
}

#[tokio::test]
async fn server_side_apply_is_refused_with_a_way_out() {
    let server = ApiServer::new();
    let patch = Patch::Apply(put(&server, "default", "a"));
    let api = Api::<ConfigMap>::default_namespaced(server.client());
    match api.patch("a", &PatchParams::apply("me"), &patch).await {
        Err(kube::Error::Api(status)) => {
            assert_eq!(status.code, 415);
            assert!(status.message.contains("use a merge patch"));
        }
        other => panic!("{other:?}"),
    }
}
