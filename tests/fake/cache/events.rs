//! What subscribers are told.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use kube::runtime::{reflector, watcher};
use kube_cache::Event;
use kube_cache::testing::Fault;

use super::{ALL, is_list, numbered, pass, put, remove, server_with, settle, start, value};
use crate::support::caches::{NOTHING, builder, changes, reconfigured, told};
use crate::support::objects::value_of;
use crate::support::replica::{Replica, contents};

#[tokio::test(start_paused = true)]
async fn every_subscriber_gets_old_new_and_last_states_from_the_same_watches() {
    let server = server_with(&["a/x"]);
    let (_cache, reader) = start(builder(ALL).namespaces(["a", "b"]), &server).await;
    let subscribers = [changes(&reader), changes(&reader)];
    put(&server, "a/x", "", "second");
    settle().await;
    put(&server, "b/y", "", "last");
    remove(&server, "b/y");
    settle().await;

    let text = |object: &kube_cache::Object<_>| value_of(&object.decode().unwrap()).to_owned();
    for mut events in subscribers {
        let seen: Vec<_> =
            std::iter::from_fn(|| crate::support::caches::waiting(&mut events)).collect();
        let [
            Event::Updated { old, new },
            Event::Added(added),
            Event::Deleted(last),
        ] = &seen[..]
        else {
            panic!("{seen:?}");
        };
        assert_eq!(
            [old, new, added, last].map(text),
            ["first", "second", "last", "last"]
        );
    }
    assert!(server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn synced_comes_once_and_after_the_slowest_branch() {
    let server = server_with(&["a/x", "b/x", "c/x"]);
    let slow = Fault::delay(Duration::from_secs(5));
    server.intercept_next(1, slow, |r| r.namespace() == "a");
    let cache = builder(ALL).namespaces(["a", "b"]).start(server.client());
    let cache = cache.await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    let mut early = reader.subscribe();
    pass(1).await;
    assert_eq!(told(&mut early), ["Added b/x"]);
    pass(5).await;
    assert_eq!(told(&mut early), ["Added a/x", "Synced"]);
    let late = told(&mut reader.subscribe());
    assert_eq!(late, ["Added a/x", "Added b/x", "Synced"]);
    reconfigured(&cache, ALL).await;
    assert_eq!(told(&mut early), ["Added c/x"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn subscribers_that_join_amid_writes_have_no_gap_and_reads_are_as_new_as_events() {
    let server = server_with(&["a/x"]);
    let (_cache, reader) = start(builder(ALL), &server).await;
    let mut subscribers = Vec::new();
    for number in 0..400 {
        put(&server, "a/count", "", &number.to_string());
        if number % 20 > 0 {
            continue;
        }
        let (mut events, reader) = (reader.subscribe(), reader.clone());
        subscribers.push(tokio::spawn(async move {
            let mut last = None::<u32>;
            while last != Some(399) {
                let event = events.next().await.unwrap();
                let Some(object) = event.object().filter(|o| o.name() == "count") else {
                    continue;
                };
                let seen: u32 = value_of(&object.decode().unwrap()).parse().unwrap();
                assert_eq!(matches!(event, Event::Added(_)), last.is_none());
                assert!(last.replace(seen).is_none_or(|last| last + 1 == seen));
                assert!(value(&reader, "a/count").unwrap().parse::<u32>().unwrap() >= seen);
            }
        }));
    }
    let all = futures::future::try_join_all(subscribers);
    crate::support::within("all subscribers finish", all)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_slow_or_stopped_subscriber_holds_back_nobody_and_ends_at_the_true_state() {
    let server = server_with(&["a/x"]);
    let (cache, reader) = start(builder(ALL), &server).await;
    let dynamic = cache.dynamic("cm").unwrap();
    let (mut slow, mut stopped) = (Replica::of(&dynamic), Replica::of(&dynamic));
    let (mut quick, mut idle) = (changes(&reader), changes(&reader));
    drop(reader.subscribe());

    for round in 0..100 {
        for key in numbered("a/", 20) {
            put(&server, &key, "", &round.to_string());
        }
        remove(&server, &format!("a/{:04}", round % 20));
        let passing = format!("a/passing-{round}");
        put(&server, &passing, "", "");
        remove(&server, &passing);
        settle().await;
        assert_eq!(told(&mut quick).len(), 23);
        slow.advance(5);
    }

    // The backlog that is kept in order, and at most two events for each name.
    assert!(stopped.catch_up().len() <= 1024 + 2 * 21);
    slow.catch_up();
    let truth = contents(server.objects("configmaps"));
    assert_eq!((&stopped.contents, &slow.contents), (&truth, &truth));
    assert!(told(&mut idle).len() <= 1024 + 2 * 21);
}

#[tokio::test(start_paused = true)]
async fn a_relist_tells_only_what_changed_and_a_reused_name_is_a_new_object() {
    let server = server_with(&["a/changed", "a/gone", "a/reused", "a/same"]);
    let (_cache, reader) = start(builder(ALL), &server).await;
    let mut events = changes(&reader);
    server.disconnect();
    put(&server, "a/changed", "", "second");
    put(&server, "a/new", "", "first");
    remove(&server, "a/gone");
    remove(&server, "a/reused");
    put(&server, "a/reused", "", "first");
    server.compact();
    pass(5).await;
    let expected = [
        "Updated a/changed",
        "Deleted a/gone",
        "Added a/new",
        "Deleted a/reused",
        "Added a/reused",
    ];
    assert_eq!(told(&mut events), expected);
}

#[tokio::test(start_paused = true)]
async fn following_keys_decodes_nothing() {
    let server = server_with(&["a/x", "a/y"]);
    let (cache, reader) = start(builder(ALL), &server).await;
    let mut events = reader.subscribe();
    put(&server, "a/x", "tier=web", "second");
    remove(&server, "a/y");
    settle().await;
    let seen: Vec<_> =
        std::iter::from_fn(|| crate::support::caches::waiting(&mut events)).collect();
    let objects: Vec<_> = seen.iter().filter_map(Event::object).collect();
    let names: Vec<_> = objects.iter().map(|o| o.to_ref().name).collect();
    assert_eq!(names, ["x", "y", "x", "y"]);
    assert!(objects[2].labels().eq([("tier", "web")]));
    assert_eq!(reader.query().labels("tier=web").count().unwrap(), 1);
    assert_eq!(cache.health().kinds[0].misses, 0);
    objects[2].decode().unwrap();
    assert_eq!(cache.health().kinds[0].misses, 1);
}

#[tokio::test(start_paused = true)]
async fn the_watcher_adapter_fills_a_reflector() {
    let server = server_with(&["a/brief", "a/x", "b/x"]);
    let slow = Fault::delay(Duration::from_secs(5));
    server.intercept_next(1, slow, |r| is_list(r) && r.namespace() == "b");
    let cache = builder(ALL).namespaces(["a", "b"]).start(server.client());
    let cache = cache.await.unwrap();
    let (store, writer) = reflector::store::<ConfigMap>();
    let events = cache.reader().unwrap().subscribe().into_watcher_events();
    let events = events.map(|event| Ok(event.unwrap()));
    let mut events = reflector(writer, events).boxed();
    let mut waiting = || -> Vec<String> {
        let key = |o: ConfigMap| format!("{}/{}", o.namespace().unwrap(), o.name_any());
        let waiting = std::iter::from_fn(|| events.next().now_or_never()?);
        let described = waiting.map(|event| match event.unwrap() {
            watcher::Event::InitApply(object) => format!("InitApply {}", key(object)),
            watcher::Event::Apply(object) => format!("Apply {}", key(object)),
            watcher::Event::Delete(object) => format!("Delete {}", key(object)),
            other => format!("{other:?}"),
        });
        described.collect()
    };

    pass(1).await;
    remove(&server, "a/brief");
    settle().await;
    assert_eq!(waiting(), ["Init"]);
    pass(5).await;
    assert_eq!(waiting(), ["InitApply a/x", "InitApply b/x", "InitDone"]);
    put(&server, "a/x", "", "second");
    settle().await;
    cache.remove_namespace("b").await.unwrap();
    assert_eq!(
        waiting(),
        ["Apply a/x", "Init", "InitApply a/x", "InitDone"]
    );
    assert_eq!(store.state(), cache.reader().unwrap().list().unwrap());
}

#[tokio::test(start_paused = true)]
async fn a_resync_replays_each_branch_at_its_own_period_and_asks_the_server_for_no_object() {
    let server = server_with(&["a/x", "b/x", "c/x"]);
    let yaml = |period| {
        format!(
            "
            defaults: {{resync: {period}}}
            namespaces: {{a: {{resync: 10s}}, b: {{resync: 0}}, c: {{}}}}
            {ALL}"
        )
    };
    let (cache, reader) = start(builder(&yaml("25s")), &server).await;
    let mut events = changes(&reader);
    pass(9).await;
    assert_eq!(told(&mut events), NOTHING);
    pass(19).await;
    assert_eq!(
        told(&mut events),
        ["Resync a/x", "Resync a/x", "Resync c/x"]
    );

    reconfigured(&cache, &yaml("0")).await;
    let mut times = Vec::new();
    for _ in 0..10 {
        assert_eq!(
            events.next().await.unwrap().object().unwrap().namespace(),
            Some("a")
        );
        times.push(tokio::time::Instant::now());
    }
    let periods: Vec<_> = times
        .windows(2)
        .map(|two| (two[1] - two[0]).as_millis())
        .collect();
    assert!(
        periods
            .iter()
            .all(|period| (10_000..=11_001).contains(period))
    );
    assert!(
        periods.iter().any(|period| *period != periods[0]),
        "no jitter"
    );
    assert!(!server.requests().iter().any(super::is_list));
}
