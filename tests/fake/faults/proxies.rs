//! What proxies and aggregated servers do to watches and their bookmarks.

use kube_cache::State;
use kube_cache::testing::{ApiServer, Fault};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{pass, put, text};
use crate::middlebox::{buffering, cutting_after, editing};
use crate::rig::{is_streaming_list, seconds};
use crate::support::caches::{builder, synced};

const CONFIG: &str = "kinds: [configmaps]";

#[tokio::test(start_paused = true)]
async fn a_change_shows_at_once_that_a_streaming_list_has_lost_its_end() {
    lose_the_end(|_| "x".to_owned(), 3).await;
    lose_the_end(|round| format!("x{round}"), 5).await;
}

async fn lose_the_end(name: fn(u64) -> String, within: u64) {
    let server = ApiServer::new();
    server.set_protobuf(false);
    let busy = server.clone();
    tokio::spawn(async move {
        for round in 0_u64.. {
            put(&busy, "a", &name(round), &round.to_string());
            pass(1).await;
        }
    });
    let client = editing(server.client(), |event| {
        if event["type"] == "BOOKMARK" {
            *event = Value::Null;
        }
    });
    let began = Instant::now();
    let cache = synced(builder(CONFIG), client).await;
    assert!(began.elapsed() < seconds(within), "{:?}", began.elapsed());
    cache.refresh().await.unwrap();
    let requests = server.requests();
    assert_eq!(requests.iter().filter(|r| is_streaming_list(r)).count(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_bookmark_with_no_version_is_passed_over() {
    for version in [json!(""), Value::Null] {
        let server = ApiServer::new();
        server.set_protobuf(false);
        let client = editing(server.client(), move |event| {
            if event["type"] == "BOOKMARK" {
                event["object"]["metadata"]["resourceVersion"] = version.clone();
            }
        });
        let cache = synced(builder(CONFIG), client).await;
        let reader = cache.reader().unwrap();
        for round in 0..20 {
            server.send_bookmarks();
            put(&server, "a", "x", &round.to_string());
            for _ in 0..40 {
                pass(1).await;
                assert_eq!(reader.health()[0].state, State::Ready);
            }
            assert_eq!(text(&reader, "a", "x"), Some(round.to_string()));
        }
        assert_eq!(reader.health()[0].relists, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_proxy_that_ends_every_request_after_15_seconds_causes_no_outage() {
    for seconds_between_changes in [1, 20, 1000] {
        let server = ApiServer::new();
        let cache = synced(builder(CONFIG), cutting_after(server.client(), seconds(15))).await;
        let reader = cache.reader().unwrap();
        for tenth in 0..6000 {
            let changes = tenth % (10 * seconds_between_changes) == 0;
            if changes {
                put(&server, "a", "x", &tenth.to_string());
            }
            tokio::time::sleep(seconds(1) / 10).await;
            assert_eq!(reader.health()[0].state, State::Ready);
            assert!(!changes || text(&reader, "a", "x") == Some(tenth.to_string()));
        }
        assert_eq!(reader.health()[0].relists, 0);
    }
}

#[tokio::test(start_paused = true)]
async fn watches_that_are_cut_and_never_deliver_make_a_branch_stale() {
    for bytes in [0, 20] {
        let server = ApiServer::new();
        let cache = synced(builder(CONFIG), cutting_after(server.client(), seconds(15))).await;
        server.intercept(move |request| {
            (request.verb() == "watch").then(|| Fault::stall_after(bytes))
        });
        server.disconnect();
        for second in 0..400 {
            put(&server, "a", "x", &second.to_string());
            let is_stale = cache.health().branches[0].state == State::Stale;
            assert!(is_stale || second < 120, "{bytes} bytes, {second} s");
            pass(1).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn behind_a_proxy_that_fills_buffers_changes_are_only_seconds_late() {
    // The first kind is quiet. The changes of the second fill a buffer and a half.
    for size in [1, 6000] {
        let server = ApiServer::new();
        let cache = synced(
            builder("{namespaces: [a], kinds: [cm]}"),
            buffering(server.client()),
        )
        .await;
        let reader = cache.reader().unwrap();
        put(&server, "a", "x", &"x".repeat(size));
        pass(45).await;
        for round in 0..100 {
            let value = format!("{round}{}", "x".repeat(size));
            put(&server, "a", "x", &value);
            for _ in 0..14 {
                pass(1).await;
                assert_eq!(
                    reader.health()[0].state,
                    State::Ready,
                    "{size} bytes, round {round}"
                );
            }
            assert!(
                text(&reader, "a", "x") == Some(value),
                "{size} bytes, round {round}"
            );
        }
    }
}

#[tokio::test(start_paused = true)]
async fn watches_that_the_server_queues_are_not_taken_for_buffered_ones() {
    let server = ApiServer::new();
    let _cache = synced(builder("{namespaces: [a], kinds: [cm]}"), server.client()).await;
    let is_watch = |request: &kube_cache::testing::Request| request.verb() == "watch";
    server.intercept_next(1, Fault::hang(), is_watch);
    server.intercept(move |request| is_watch(request).then(|| Fault::delay(seconds(4))));
    server.disconnect();
    server.take_requests();
    pass(600).await;
    let watches = server.requests().into_iter().filter(is_watch).count();
    assert!(watches < 16, "{watches} watches in ten minutes");
}

#[tokio::test(start_paused = true)]
async fn watches_that_deliver_nothing_and_are_soon_cut_are_a_failure() {
    for tenths in [15, 25, 40] {
        let server = ApiServer::new();
        let client = cutting_after(server.client(), seconds(tenths) / 10);
        let cache = synced(builder("{namespaces: [a], kinds: [cm]}"), client).await;
        server.intercept(|request| (request.verb() == "watch").then(|| Fault::stall_after(0)));
        server.disconnect();
        let mut stale = 0;
        for _ in 0..300 {
            pass(1).await;
            stale += usize::from(cache.health().branches[0].state == State::Stale);
        }
        assert!(stale > 200, "{stale} s, if cut after {tenths} tenths");
    }
}

#[tokio::test(start_paused = true)]
async fn behind_such_a_proxy_a_quiet_watch_does_not_cut_a_busy_one_short() {
    let server = ApiServer::new();
    let yaml = "{namespaces: [a], kinds: {cm: {names: [quiet, x]}}}";
    let cache = synced(builder(yaml), buffering(server.client())).await;
    let reader = cache.reader().unwrap();
    for second in 0..200 {
        (0..2).for_each(|half| put(&server, "a", "x", &(2 * second + half).to_string()));
        pass(1).await;
        let seen = text(&reader, "a", "x").map_or(0, |seen| seen.parse().unwrap()) / 2;
        assert!(second < 75 || second - seen <= 5, "{seen} at {second}");
    }
}
