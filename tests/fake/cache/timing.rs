//! Deadlines, back-off, resuming, staleness and the end of a cache.

use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Error, Failure, Limits, Lookup, State};
use serde_json::json;
use tokio::time::Instant;

use super::{
    ALL, is_list, listed, numbered, paging, pass, put, remove, server_with, settle, start, value,
};
use crate::support::caches::{NOTHING, assert_is, branch, builder, changes, keys, told};
use crate::support::objects::object;

/// The seconds from each request for ConfigMaps to the next.
fn waits(server: &ApiServer) -> Vec<f64> {
    let mut requests = server.take_requests();
    requests.retain(|request| request.resource() == "configmaps");
    let waits = requests.windows(2).map(|two| two[1].at() - two[0].at());
    waits.map(|wait| wait.as_secs_f64()).collect()
}

#[tokio::test(start_paused = true)]
async fn starting_and_reading_never_wait_for_a_list() {
    let server = server_with(&["a/x"]);
    server.intercept_next(1, Fault::delay(Duration::from_secs(20)), is_list);
    let began = Instant::now();
    let cache = builder(ALL).start(server.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_is!(reader.get("a", "x"), Err(Error::NotSynced { .. }));
    assert_is!(reader.query().count(), Err(Error::NotSynced { .. }));
    assert_eq!(branch(&cache, None).state, State::Syncing);
    assert!(!cache.health().is_ready());
    assert_eq!(began.elapsed(), Duration::ZERO);

    cache.ready().await.unwrap();
    assert_eq!(began.elapsed().as_secs(), 20);
    assert!(cache.health().is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_list_that_hangs_stalls_or_drags_on_is_given_up_and_made_again() {
    let drag = Fault::lag(Duration::from_secs(9));
    for (fault, seconds, awaited) in [
        (Fault::hang(), 10, "a response"),
        (Fault::stall_after(200), 10, "the rest of a list"),
        (drag, 50, "a whole list"),
    ] {
        let server = server_with(&numbered("a/", 10));
        server.intercept_next(1, fault, is_list);
        let limits = Limits::new()
            .streaming_lists(false)
            .response_timeout(Duration::from_secs(10))
            .list_timeout(Duration::from_secs(50));
        let cache = builder(ALL).limits(limits).start(server.client()).await;
        let cache = cache.unwrap();
        pass(seconds - 1).await;
        assert_eq!(branch(&cache, None).state, State::Syncing);
        tokio::time::sleep(Duration::from_millis(1100)).await;
        let health = branch(&cache, None);
        assert_eq!(health.state, State::Failed);
        assert_is!(health.failure, Some(Failure::Timeout(what)) if what.to_string() == awaited);
        cache.ready().await.unwrap();
        assert_eq!(branch(&cache, None).objects, 10);
    }
}

#[tokio::test(start_paused = true)]
async fn a_silent_watch_is_replaced_without_a_relist() {
    let server = server_with(&["a/x"]);
    server.intercept_next(1, Fault::stall_after(0), |r| r.verb() == "watch");
    let (_cache, reader) = start(paging(ALL), &server).await;
    put(&server, "a/x", "", "second");
    pass(80).await;
    assert_eq!(value(&reader, "a/x").unwrap(), "first");
    pass(11).await;
    assert_eq!(value(&reader, "a/x").unwrap(), "second");
    assert_eq!(listed(&server), NOTHING);
    assert_eq!(server.open_watches(), 1);
}

#[tokio::test(start_paused = true)]
async fn back_off_grows_to_under_30_seconds_and_starts_over_after_a_steady_watch() {
    let server = server_with(&["a/x"]);
    server.forbid_kind("configmaps");
    let cache = paging(ALL).start(server.client()).await.unwrap();
    pass(300).await;
    let grown = waits(&server);
    assert!(grown[0] < 1.0, "{grown:?}");
    assert!(grown[..6].is_sorted(), "{grown:?}");
    assert!(grown[6..].iter().all(|wait| (15.0..30.0).contains(wait)));
    assert!(grown[6..].iter().any(|wait| *wait != grown[6]), "no jitter");

    server.allow_kind("configmaps");
    pass(40).await;
    server.intercept_next(2, Fault::unreachable(), |_| true);
    server.disconnect();
    settle().await;
    assert_eq!(branch(&cache, None).state, State::Stale);
    pass(2).await;
    assert_eq!(branch(&cache, None).state, State::Ready);
}

#[tokio::test(start_paused = true)]
async fn retry_after_is_honoured() {
    for fault in [Fault::status(429), Fault::plain_text(429)] {
        let server = server_with(&["a/x"]);
        server.intercept_next(2, fault.retry_after(7), is_list);
        let cache = builder(ALL).start(server.client()).await.unwrap();
        pass(20).await;
        assert_eq!(branch(&cache, None).state, State::Ready);
        let waits = waits(&server);
        assert_eq!(waits.len(), 2);
        assert!(waits.iter().all(|wait| (7.0..8.0).contains(wait)));
    }
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_namespace_among_50_costs_at_most_ten_requests_in_its_first_minute() {
    for streaming_lists in [true, false] {
        let (server, names) = (ApiServer::new(), numbered("n", 50));
        server.set_streaming_lists(streaming_lists);
        server.forbid_namespace("n0007");
        let began = Instant::now();
        let cache = builder(ALL).namespaces(&names).start(server.client()).await;
        let cache = cache.unwrap();
        assert_is!(cache.ready().await, Err(Error::NotSynced { branches, .. })
            if branches.len() == 1 && branches[0].scope.namespace() == Some("n0007"));
        assert!(began.elapsed() < Duration::from_secs(10));

        tokio::time::sleep_until(began + Duration::from_secs(60)).await;
        let requests = server.take_requests();
        let refused = requests.iter().filter(|r| r.namespace() == "n0007");
        assert_is!(refused.count(), 5..=10);

        server.allow_namespace("n0007");
        pass(30).await;
        assert!(cache.health().is_ready());
    }
}

#[tokio::test(start_paused = true)]
async fn only_so_many_lists_are_in_flight_across_kinds() {
    for streaming in [true, false] {
        let server = ApiServer::new();
        server.intercept(|r| is_list(r).then(|| Fault::delay(Duration::from_secs(2))));
        let limits = Limits::new().lists_in_flight(3).streaming_lists(streaming);
        let builder = builder("kinds: [configmaps, secrets]").namespaces(numbered("n", 6));
        let cache = builder.limits(limits).start(server.client()).await.unwrap();
        pass(1).await;
        for _ in 0..4 {
            assert_eq!(listed(&server).len(), 3);
            pass(2).await;
        }
        assert!(cache.health().is_ready());
        assert_eq!(server.open_watches(), 12);
    }
}

#[tokio::test(start_paused = true)]
async fn a_bookmark_lets_a_quiet_watch_resume_after_a_compaction() {
    let server = server_with(&["a/x"]);
    let (cache, reader) = start(builder(ALL), &server).await;
    let mut events = changes(&reader);
    server.put(&object::<Secret>("a/other", "", json!({})));
    server.send_bookmarks();
    settle().await;
    server.compact();
    server.disconnect();
    put(&server, "a/y", "", "meanwhile");
    pass(2).await;
    assert_eq!(told(&mut events), ["Added a/y"]);
    assert_eq!(listed(&server), NOTHING);
    assert_eq!(branch(&cache, None).relists, 0);
}

#[tokio::test(start_paused = true)]
async fn an_idle_cache_renews_its_watch_and_is_never_stale() {
    let server = server_with(&["a/x"]);
    let (cache, _) = start(builder(ALL), &server).await;
    let mut health = cache.health_changes().skip(1);
    let change = tokio::time::timeout(Duration::from_secs(3600), health.next()).await;
    assert!(change.is_err(), "{change:?}");
    // A quiet kind gets no bookmarks, so the ends of brief watches show that they get through.
    let (probes, watches): (Vec<_>, Vec<_>) =
        server.requests().into_iter().partition(super::is_probe);
    assert!(watches.iter().all(|r| r.verb() == "watch" && !is_list(r)));
    assert_is!((watches.len(), probes.len()), (50..=70, 35..=45));
}

#[tokio::test(start_paused = true)]
async fn readers_see_the_old_state_or_the_new_and_nothing_between() {
    // Enough objects that the commit moves to another thread.
    let (old, new) = (numbered("a/old", 200), numbered("a/new", 200));
    for streaming in [true, false] {
        let server = server_with(&old);
        let limits = Limits::new().page_size(50).streaming_lists(streaming);
        let (cache, reader) = start(builder(ALL).limits(limits), &server).await;
        server.disconnect();
        old.iter().for_each(|key| remove(&server, key));
        new.iter().for_each(|key| drop(put(&server, key, "", "")));
        server.compact();
        server.intercept(|r| is_list(r).then(|| Fault::lag(Duration::from_millis(20))));

        let mut looks_in_mid_list = 0;
        while keys(reader.query()) == old {
            if server.requests().iter().any(is_list) {
                assert!(!reader.is_fresh("a"));
                looks_in_mid_list += 1;
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
        assert_eq!(keys(reader.query()), new);
        assert!(looks_in_mid_list > 10);
        assert_eq!(branch(&cache, None).relists, 1);
    }
}

#[tokio::test(start_paused = true)]
async fn reads_fail_past_the_staleness_limit_and_only_in_that_branch() {
    let server = server_with(&["a/x", "b/x"]);
    let limits = Limits::new().staleness(Duration::from_secs(60));
    let builder = builder(ALL).namespaces(["a", "b"]).limits(limits);
    let (cache, reader) = start(builder, &server).await;
    server.forbid_namespace("a");
    server.disconnect();
    pass(59).await;
    // These also leave decoded copies, which must not be served later.
    assert_eq!(reader.list().unwrap().len(), 2);
    assert_eq!(value(&reader, "a/x").unwrap(), "first");
    assert_eq!(branch(&cache, Some("a")).state, State::Stale);
    assert!(cache.health().is_ready() && !reader.is_fresh("a") && reader.is_fresh("b"));

    pass(2).await;
    assert_is!(reader.get("a", "x"), Err(Error::TooStale { .. }));
    assert_is!(reader.lookup("a", "y"), Err(Error::TooStale { .. }));
    assert_is!(reader.list(), Err(Error::TooStale { .. }));
    assert_is!(reader.lookup("b", "x"), Ok(Lookup::Found(_)));
    let partial = reader.query().list_partial().unwrap();
    assert_eq!((partial.items.len(), partial.missing.len()), (1, 1));
    assert!(branch(&cache, Some("a")).too_stale && !cache.health().is_ready());

    server.allow_namespace("a");
    pass(30).await;
    assert_eq!(reader.list().unwrap().len(), 2);
}

#[tokio::test(start_paused = true)]
async fn dropping_the_last_clone_ends_every_task_and_connection() {
    let server = server_with(&["a/x", "b/x"]);
    let (client, metrics) = (server.client(), tokio::runtime::Handle::current().metrics());
    let tasks = metrics.num_alive_tasks();
    server.forbid_namespace("refused");
    server.intercept(|request| (request.namespace() == "hung").then(Fault::hang));
    let yaml = "
        defaults: {resync: 1m}
        namespaces: [a, refused, hung]
        selectedNamespaces: [{where: chosen}]
        otherNamespaces: {labels: [a, '!b']}
        kinds: {configmaps: {}, widgets.example.com: {optional: true}}";
    let cache = builder(yaml).start(client.clone()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    pass(1).await;
    let (events, health) = (changes(&reader), cache.health_changes());
    assert!(reader.get("a", "x").unwrap().is_some());
    let waiting = tokio::spawn({
        let reader = reader.clone();
        async move { (reader.refresh("hung").await, reader.ready().await) }
    });

    drop(cache.clone());
    settle().await;
    assert_eq!(server.open_watches(), 4);
    drop(cache);
    assert_is!(waiting.await, Ok((Err(Error::Closed), Err(Error::Closed))));
    settle().await;
    assert_eq!(
        (server.open_watches(), metrics.num_alive_tasks()),
        (0, tasks)
    );
    assert_is!(reader.get("a", "x"), Err(Error::Closed));
    assert_is!(reader.list(), Err(Error::Closed));
    assert_eq!((events.count().await, health.count().await), (0, 0));
    assert_eq!(reader.subscribe().count().await, 0);
}
