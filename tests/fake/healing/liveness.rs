//! A branch is ready exactly while something follows the server for it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Failure, State};
use tokio::runtime::Runtime;

use super::window::Window;
use super::{assert_mirrors, is_list, pass, put, start};
use crate::middlebox::{changing_bodies, cutting_idle};
use crate::support::caches::{builder, keys, synced};
use crate::support::within;

const ALL: &str = "kinds: [configmaps]";

/// How often the first branch is found out of touch, if it is looked at five times a second.
async fn times_unready(cache: &Cache, seconds: u64) -> usize {
    let mut times = 0;
    for _ in 0..seconds * 5 {
        tokio::time::sleep(Duration::from_millis(200)).await;
        times += usize::from(cache.health().branches[0].state != State::Ready);
    }
    times
}

#[tokio::test(start_paused = true)]
async fn a_quiet_branch_stays_ready_behind_a_balancer_that_cuts_idle_connections() {
    for idle in [5, 20, 50] {
        let server = ApiServer::new();
        let window = Window::slide(&server);
        let client = cutting_idle(server.client(), Duration::from_secs(idle));
        let cache = synced(builder("{namespaces: [a], kinds: [cm]}"), client).await;

        assert_eq!(times_unready(&cache, 900).await, 0, "cut after {idle} s");
        assert_eq!(window.refused(), 0, "cut after {idle} s");

        put(&server, "a/new", "", "");
        pass(1).await;
        let reader = cache.dynamic("cm").unwrap();
        assert_mirrors(&server, &reader);
        assert_eq!(reader.health()[0].relists, 0);
    }
}

/// A server that has lost etcd goes on with watches from its cache, at the version that it had.
#[tokio::test(start_paused = true)]
async fn bookmarks_that_repeat_while_lists_hang_do_not_keep_a_branch_ready() {
    let server = ApiServer::new();
    let yaml = "{namespaces: [a, b, c], kinds: [configmaps]}";
    let (_cache, reader) = start(&server, yaml, "cm").await;
    crate::rig::repeat_bookmarks(&server);
    server.intercept(|request| (request.verb() == "list" || is_list(request)).then(Fault::hang));
    // That is `watch_silence` and `response_timeout`, and some leeway.
    pass(140).await;
    for _ in 0..600 {
        for branch in reader.health() {
            assert_eq!(branch.state, State::Stale, "{branch}");
        }
        pass(1).await;
    }
    server.clear_interceptors();
    put(&server, "a/new", "", "");
    pass(120).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn bookmarks_that_repeat_in_an_idle_cluster_cost_a_kind_few_probes() {
    let server = ApiServer::new();
    let names: Vec<_> = (0..20).map(|n| format!("n{n}")).collect();
    let yaml = format!("{{namespaces: {names:?}, kinds: [configmaps]}}");
    let (cache, _) = start(&server, &yaml, "cm").await;
    crate::rig::repeat_bookmarks(&server);
    assert_eq!(times_unready(&cache, 900).await, 0);
    let requests = server.requests();
    assert!(!requests.iter().any(is_list));
    let probes = requests.iter().filter(|r| r.verb() == "list").count();
    assert!(probes <= 12, "{probes} probes in 15 minutes");
}

fn paused_runtime() -> Runtime {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap()
}

#[test]
fn a_cache_whose_runtime_has_ended_is_not_ready() {
    let server = ApiServer::new();
    put(&server, "a/one", "", "");
    let (cache, reader) = paused_runtime().block_on(start(&server, ALL, "cm"));

    let health = cache.health();
    assert_eq!(health.branches[0].state, State::Stale);
    assert_eq!(health.branches[0].failure, Some(Failure::Stopped));
    assert!(!health.is_ready() && !reader.is_fresh("a"));
    assert_eq!(keys(reader.query()), ["a/one"]);
    paused_runtime().block_on(async {
        within("ready fails", cache.ready()).await.unwrap_err();
        within("refresh fails", cache.refresh()).await.unwrap_err();
    });
}

#[test]
fn a_cache_whose_runtime_ended_before_it_synced_has_failed() {
    let server = ApiServer::new();
    let started = async { builder(ALL).start(server.client()).await };
    server.intercept(|request| is_list(request).then(Fault::hang));
    let cache = paused_runtime().block_on(started).unwrap();

    let branch = cache.health().branches.remove(0);
    assert_eq!(branch.state, State::Failed);
    assert_eq!(branch.failure, Some(Failure::Stopped));
    let ready = async { within("ready fails", cache.ready()).await };
    paused_runtime().block_on(ready).unwrap_err();
}

#[tokio::test(start_paused = true)]
async fn a_feed_whose_task_panics_is_stale_and_then_recovers() {
    static ARMED: AtomicBool = AtomicBool::new(false);
    let server = ApiServer::new();
    let client = changing_bodies(server.client(), |_, pieces| {
        let explode = |_: &_| assert!(!ARMED.swap(false, Ordering::Relaxed), "a planned panic");
        pieces.inspect_ok(explode).boxed()
    });
    let cache = synced(builder("{namespaces: [a, b], kinds: [configmaps]}"), client).await;
    let reader = cache.dynamic("cm").unwrap();
    pass(1).await;
    ARMED.store(true, Ordering::Relaxed);
    put(&server, "a/lost", "", "");
    tokio::time::sleep(Duration::from_millis(1)).await;

    let branches = reader.health();
    assert_eq!(
        (branches[0].state, branches[1].state),
        (State::Stale, State::Ready)
    );
    assert_eq!(branches[0].failure, Some(Failure::Panicked));
    pass(5).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn a_client_that_panics_once_does_not_end_the_search_for_a_kind() {
    static ARMED: AtomicBool = AtomicBool::new(false);
    let server = ApiServer::new();
    let client = changing_bodies(server.client(), |_, pieces| {
        let explode = |_: &_| assert!(!ARMED.swap(false, Ordering::Relaxed), "a planned panic");
        pieces.inspect_ok(explode).boxed()
    });
    let cache = synced(builder("kinds: {widgets: {optional: true}}"), client).await;
    ARMED.store(true, Ordering::Relaxed);
    super::define(&server, "Widget", "v1", true);
    pass(30).await;
    assert!(!ARMED.load(Ordering::Relaxed));
    assert_mirrors(&server, &cache.dynamic("widgets").unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_watch_that_trickles_on_past_its_timeout_is_replaced() {
    let server = ApiServer::new();
    let (_cache, reader) = start(&server, ALL, "cm").await;
    let is_first = AtomicBool::new(true);
    server.intercept(move |request| {
        let lags = request.verb() == "watch" && is_first.swap(false, Ordering::Relaxed);
        lags.then(|| Fault::lag(Duration::from_secs(5)))
    });
    server.close_watches();
    pass(10).await;
    // A watch that has been held back sends all its events before it ends.
    server.pause_watches(true);
    for value in 0..1000 {
        put(&server, "a/busy", "", &value.to_string());
    }
    pass(1).await;
    server.pause_watches(false);
    pass(340).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn namespaces_that_get_no_bookmarks_share_their_probes() {
    let server = ApiServer::new();
    let yaml = format!(
        "{{namespaces: {:?}, kinds: [cm]}}",
        crate::rig::numbered("n", 100)
    );
    let (cache, _) = start(&server, &yaml, "cm").await;
    let probes = || {
        server
            .take_requests()
            .into_iter()
            .filter(super::is_probe)
            .count()
    };
    assert_eq!(times_unready(&cache, 400).await, 0);
    assert!((4..=5).contains(&probes()));
    // etcd's reports of progress bring a few bookmarks, and then the watches are silent again.
    pass(3600).await;
    let in_an_hour = probes();
    assert!(in_an_hour <= 60, "{in_an_hour} probes");
}

#[tokio::test(start_paused = true)]
async fn a_probe_that_finds_an_older_server_is_not_shared() {
    let server = ApiServer::new();
    let yaml = format!(
        "{{namespaces: {:?}, kinds: [cm]}}",
        crate::rig::numbered("n", 100)
    );
    let (_cache, reader) = start(&server, &yaml, "cm").await;
    let snapshot = server.snapshot();
    put(&server, "n0098/undone", "", "");
    put(&server, "n0099/undone", "", "");
    pass(1).await;
    server.restore(&snapshot);
    pass(5).await;
    assert_mirrors(&server, &reader);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_branch_whose_cursor_has_expired_relists_and_stays_ready() {
    let server = ApiServer::new();
    server.set_protobuf(false);
    // Events get no bookmarks.
    let without_bookmarks = crate::middlebox::editing(server.client(), |event| {
        if event["type"] == "BOOKMARK" {
            *event = serde_json::Value::Null;
        }
    });
    let cache = synced(builder("{namespaces: [a], kinds: [cm]}"), without_bookmarks).await;
    for round in 0..4 {
        put(&server, "b/elsewhere", "", &round.to_string());
        server.compact();
        assert_eq!(times_unready(&cache, 300).await, 0);
    }
    assert_eq!(cache.health().branches[0].relists, 4);
}
