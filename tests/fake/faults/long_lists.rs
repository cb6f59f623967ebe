//! Lists that take long: they go on from a page that failed, and do not keep a feed from its watch.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use kube_cache::testing::{ApiServer, Fault, Request};
use kube_cache::{Failure, Replicas, State};
use serde_json::json;

use super::{pass, put, text};
use crate::middlebox::{changing_bodies, cutting_after};
use crate::rig::{Rig, is_list, numbered, paging, seconds, server_with};
use crate::support::caches::{builder, keys, synced};

const ALL: &str = "kinds: [configmaps]";

fn is_later_page(request: &Request) -> bool {
    request.parameter("continue").is_some()
}

#[tokio::test(start_paused = true)]
async fn a_list_goes_on_from_the_page_that_failed() {
    let all = numbered("a/x", 1800);
    for fault in [
        Fault::cut_after(9000),
        Fault::stall_after(9000),
        Fault::hang(),
        Fault::unreachable(),
        Fault::status(504),
        Fault::status(429).retry_after(5),
    ] {
        for is_protobuf in [false, true] {
            let server = server_with(&all);
            server.set_protobuf(is_protobuf);
            server.intercept_next(2, fault.clone(), is_later_page);
            let rig = Rig::synced(server, paging(ALL)).await;
            assert_eq!(keys(rig.reader.query()), all);
            let requests = rig.server.requests();
            let first_pages = requests.iter().filter(|r| is_list(r) && !is_later_page(r));
            assert_eq!(first_pages.count(), 1, "{fault:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn pages_shrink_until_they_arrive_within_a_proxys_limit() {
    let all = numbered("a/x", 600);
    let server = server_with(&all);
    server.intercept(|request| is_list(request).then(|| Fault::split_every(256)));
    // An object takes a little over a tenth of a second.
    let slow = changing_bodies(server.client(), |_, pieces| {
        let late = async |piece: bytes::Bytes| {
            tokio::time::sleep(Duration::from_micros(700) * piece.len() as u32).await;
            Ok(piece)
        };
        pieces.and_then(late).boxed()
    });
    let cache = builder(ALL)
        .start(cutting_after(slow, seconds(15)))
        .await
        .unwrap();
    pass(600).await;
    assert_eq!(keys(cache.dynamic("cm").unwrap().query()), all);
}

fn slow_down_lists_of_all(server: &ApiServer) {
    server.intercept(|request| {
        let of_one = !request.namespace().is_empty();
        let delay = if of_one { seconds(1) / 5 } else { seconds(40) };
        (request.resource() == "configmaps" && is_list(request)).then(|| Fault::delay(delay))
    });
}

#[tokio::test(start_paused = true)]
async fn a_namespace_each_second_does_not_keep_a_slow_kind_from_its_watch() {
    let single_watch =
        builder("{selectedNamespaces: [{where: tenant}], kinds: {cm: {singleWatch: true}}}");
    let sharded = builder(ALL).replicas(Replicas::shard("default", "group"));
    for builder in [single_watch, sharded] {
        let server = ApiServer::new();
        let add = |name: &str| {
            let metadata = json!({"name": name, "labels": {"tenant": ""}});
            server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
            put(&server, name, "x", "first");
        };
        add("old");
        slow_down_lists_of_all(&server);
        let limits = kube_cache::Limits::new().response_timeout(seconds(60));
        let cache = builder.limits(limits).start(server.client()).await.unwrap();
        let reader = cache.reader().unwrap();
        for second in 0..200 {
            add(&format!("new-{second}"));
            put(&server, "old", "x", &second.to_string());
            pass(1).await;
            if second > 45 {
                let seen: i32 = text(&reader, "old", "x").unwrap().parse().unwrap();
                assert!(
                    second - seen <= 4 && reader.is_fresh("old"),
                    "{seen} at {second}"
                );
            }
        }
        pass(2).await;
        assert_eq!(text(&reader, "new-199", "x").unwrap(), "first");
        assert!(reader.health().iter().all(|branch| branch.relists == 0));
    }
}

#[tokio::test(start_paused = true)]
async fn a_branch_is_stale_while_a_long_list_keeps_it_from_its_watch() {
    let server = ApiServer::new();
    put(&server, "a", "x", "first");
    let limits = kube_cache::Limits::new().response_timeout(seconds(60));
    let cache = synced(builder(ALL).limits(limits), server.client()).await;
    let reader = cache.reader().unwrap();
    slow_down_lists_of_all(&server);
    let refreshed = async { cache.refresh().await.unwrap() };
    let observed = async {
        pass(9).await;
        assert!(reader.is_fresh("a"));
        put(&server, "a", "x", "second");
        pass(2).await;
        let branch = reader.health().remove(0);
        assert!(!reader.is_fresh("a") && branch.state == State::Stale);
        assert!(matches!(branch.failure, Some(Failure::Timeout(_))));
    };
    tokio::join!(refreshed, observed);
    pass(1).await;
    assert!(reader.is_fresh("a"));
    assert_eq!(text(&reader, "a", "x").unwrap(), "second");
}

#[tokio::test(start_paused = true)]
async fn a_namespace_whose_first_list_is_slow_is_still_waited_for() {
    let yaml = "{namespaces: [a], kinds: {cm: {singleWatch: true}}}";
    let rig = Rig::idle(server_with(&["a/x", "b/x"]), builder(yaml)).await;
    rig.server
        .intercept(|request| is_list(request).then(|| Fault::delay(seconds(25))));
    rig.cache
        .add_namespace("b", kube_cache::Rule::new())
        .await
        .unwrap();
    pass(20).await;
    let states = Vec::from_iter(rig.reader.health().iter().map(|branch| branch.state));
    assert_eq!(states, [State::Stale, State::Syncing]);
    rig.cache.ready().await.unwrap();
}
