//! How branches notice that they are out of touch, and how they come back.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::testing::{ApiServer, Fault, Request};
use kube_cache::{Cache, Failure, Kind, Limits, Rule, State, WireFormat};
use serde_json::json;

use super::{
    assert_alive, branch, config_map, in_both_formats, pass, put, speaking, synced, text,
    two_branches,
};
use crate::support::crd;
use crate::support::replica::{Change, Replica};

in_both_formats! {
    a_thousand_branches_do_not_come_back_all_at_once
    relists_after_a_compaction_take_turns
    watches_that_never_deliver_make_a_branch_stale
    a_quiet_watch_without_bookmarks_is_not_stale
    a_restore_undoes_what_was_read_ahead_of_the_watches
}

/// The most branches whose first request falls into one second.
fn busiest_second(requests: &[Request]) -> usize {
    let mut first = BTreeMap::new();
    for request in requests {
        first.entry(request.namespace()).or_insert(request.at());
    }
    assert_eq!(first.len(), 1000, "every branch came back");
    let mut times: Vec<_> = first.into_values().collect();
    times.sort();
    let within_a_second = |(index, start): (usize, &_)| {
        times[index..].partition_point(|time| *time - *start < Duration::from_secs(1))
    };
    times.iter().enumerate().map(within_a_second).max().unwrap()
}

async fn a_thousand_branches_do_not_come_back_all_at_once(format: WireFormat) {
    fastrand::seed(1);
    let server = speaking(format);
    let namespaces = (0..1000).map(|n| format!("n{n}"));
    let builder = Cache::builder()
        .namespaces(namespaces)
        .kind(Kind::<ConfigMap>::new());
    let (cache, _) = synced(builder, &server).await;
    let assert_spread = async |what: &str, seconds| {
        server.take_requests();
        pass(seconds).await;
        let most = busiest_second(&server.requests());
        assert!(most <= 300, "{most} branches in one second after {what}");
        assert!(
            cache
                .health()
                .branches
                .iter()
                .all(|b| b.state == State::Ready)
        );
    };

    assert_spread("their watches have timed out", 300).await;
    server.disconnect();
    assert_spread("a disconnect", 15).await;
    server.close_watches();
    assert_spread("a graceful shutdown", 15).await;
    for (what, fault, seconds) in [
        ("an outage", Fault::unreachable(), 60),
        ("a long Retry-After", Fault::status(429).retry_after(120), 8),
    ] {
        server.intercept(move |_| Some(fault.clone()));
        server.disconnect();
        pass(seconds).await;
        server.clear_interceptors();
        assert_spread(what, 40).await;
    }
}

async fn relists_after_a_compaction_take_turns(format: WireFormat) {
    let server = speaking(format);
    let builder = Cache::builder()
        .namespaces((0..100).map(|n| format!("n{n}")))
        .kind(Kind::<ConfigMap>::new())
        .limits(Limits::new().lists_in_flight(4).streaming_lists(false));
    let (cache, _) = synced(builder, &server).await;
    server.disconnect();
    put(&server, "n0", "new", "");
    server.compact();
    server.take_requests();
    let slow = Duration::from_secs(1);
    server.intercept(move |r| (r.verb() == "list").then(|| Fault::delay(slow)));
    pass(100).await;

    let lists: Vec<_> = server
        .requests()
        .into_iter()
        .filter(crate::rig::is_list)
        .collect();
    assert!(
        lists
            .windows(5)
            .all(|five| five[4].at() - five[0].at() >= slow)
    );
    let branches = cache.health().branches;
    assert!(
        branches
            .iter()
            .all(|b| (b.state, b.relists) == (State::Ready, 1))
    );
}

async fn watches_that_never_deliver_make_a_branch_stale(format: WireFormat) {
    let server = speaking(format);
    let (cache, reader) = synced(two_branches(), &server).await;
    let is_broken = |r: &Request| r.verb() == "watch" && r.namespace() == "a";
    server.intercept(move |r| is_broken(r).then(|| Fault::stall_after(0)));
    server.close_watches();
    put(&server, "a", "unseen", "");
    pass(200).await;
    for _ in 0..600 {
        let health = branch(&cache, "a");
        assert_eq!(health.state, State::Stale);
        assert!(matches!(health.failure, Some(Failure::Timeout(_))));
        pass(1).await;
    }
    server.clear_interceptors();
    pass(130).await;
    assert_alive(&server, &reader, &["a", "b"]).await;
}

async fn a_quiet_watch_without_bookmarks_is_not_stale(format: WireFormat) {
    let server = speaking(format);
    // Each watch is given up, or ends, before the server's first bookmark is due.
    let limits = Limits::new().watch_silence(Duration::from_secs(40));
    let (cache, reader) = synced(two_branches().limits(limits), &server).await;
    for _ in 0..600 {
        assert_eq!(branch(&cache, "a").state, State::Ready);
        pass(1).await;
    }
    assert_alive(&server, &reader, &["a"]).await;
    assert_eq!(branch(&cache, "a").relists, 0);
}

/// To confirm a delete, the cache reads ahead of its watches. A restore to a version in between is
/// a step back all the same.
async fn a_restore_undoes_what_was_read_ahead_of_the_watches(format: WireFormat) {
    let server = speaking(format);
    let label = |tier: &str, text: &str| {
        let mut object = config_map("a", "moved", text);
        object["metadata"]["labels"] = json!({"tier": tier});
        server.put(&object);
    };
    label("x", "first");
    let builder = two_branches().defaults(Rule::new().labels_any_of(["tier=x", "tier=y"]));
    // The watch of `tier=y` stays behind.
    let is_behind = |r: &Request| r.verb() == "watch" && r.uri().to_string().contains("tier%3Dy");
    server.intercept(move |r| is_behind(r).then(|| Fault::stall_after(0)));
    let (_cache, reader) = synced(builder, &server).await;
    pass(1).await;

    label("y", "backed up");
    let backup = server.snapshot();
    label("y", "lost");
    pass(1).await;
    assert_eq!(text(&reader, "a", "moved").unwrap(), "lost");

    server.clear_interceptors();
    server.restore(&backup);
    pass(30).await;
    assert_eq!(text(&reader, "a", "moved").unwrap(), "backed up");
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_goes_amid_other_failures_still_has_its_objects_deleted() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let metadata = json!({"name": "w"});
    server.put(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}));
    let builder = Cache::builder().kind(Kind::named("widgets").optional());
    let cache = builder.start(server.client()).await.unwrap();
    cache.ready().await.unwrap();
    let mut replica = Replica::of(&cache.dynamic("widgets").unwrap());
    replica.catch_up();

    // The branch gets one 404, and then other failures while discovery takes its time.
    let mut had_404 = false;
    server.intercept(move |request| match request.resource() {
        "" => Some(Fault::delay(Duration::from_secs(5))),
        _ => std::mem::replace(&mut had_404, true).then(Fault::unreachable),
    });
    server.disconnect();
    server.remove("crd", "", "widgets.example.com");
    pass(120).await;
    assert!(matches!(replica.catch_up()[..], [Change::Deleted(_)]));
}
