//! Deleted objects that are kept for a while.

use kube::ResourceExt;
use kube_cache::{Error, Event, Index, Limits, Query};

use super::*;
use crate::support::caches::{assert_is, builder, changes, keys, reconfigured, told, waiting};

const KEEPS: &str = "kinds: {configmaps: {keepDeleted: 1m}}";

/// Each result's name, with a mark if it is deleted.
fn found(query: Query<'_, ConfigMap>) -> Vec<String> {
    let objects = query.with_deleted().objects().unwrap().into_iter();
    let mark = |is_deleted| if is_deleted { " deleted" } else { "" };
    objects
        .map(|own| format!("{}{}", own.name(), mark(own.is_deleted())))
        .collect()
}

#[tokio::test(start_paused = true)]
async fn only_a_query_that_asks_finds_them_and_only_for_the_period() {
    let server = ApiServer::new();
    let uid = put(&server, "a/old", "app=web", "10.0.0.7").uid().unwrap();
    let Rig {
        cache, reader, api, ..
    } = Rig::idle(server.clone(), builder(KEEPS)).await;
    let by_value = || Index::function(|map: &ConfigMap| map.data.clone().unwrap().into_values());
    let (early, late) = (by_value(), by_value());
    reader.add_index(&early);
    for _ in 0..3 {
        reader.list().unwrap();
    }
    let mut events = changes(&reader);
    remove(&server, "a/old");
    pass(59).await;
    reader.add_index(&late);

    let queries = || {
        [
            reader.query(),
            reader.query().namespace("a"),
            reader.query().namespace("a").name("old"),
            reader.query().uid(&uid),
            reader.query().labels("app=web"),
            reader.query().at("/data/value", "10.0.0.7"),
            reader.query().by(&early, "10.0.0.7"),
            reader.query().by(&late, "10.0.0.7"),
        ]
    };
    for (query, plain) in queries().into_iter().zip(queries()) {
        assert_eq!(
            (found(query), plain.count().unwrap()),
            (vec!["old deleted".to_owned()], 0)
        );
    }
    assert_eq!(found(reader.query().namespace("b")), [] as [&str; 0]);
    assert_eq!(
        reader.query().with_deleted().list().unwrap()[0].name_any(),
        "old"
    );
    assert_eq!(reader.query().with_deleted().count().unwrap(), 1);
    assert!(reader.get("a", "old").unwrap().is_none() && reader.list().unwrap().is_empty());
    assert!(api.get_opt("old").await.unwrap().is_none());
    assert_is!(waiting(&mut events), Some(Event::Deleted(object)) if object.is_deleted());
    assert_eq!(told(&mut reader.subscribe()), ["Synced"]);
    assert_eq!(
        (
            cache.health().kinds[0].deleted,
            cache.health().branches[0].objects
        ),
        (1, 0)
    );

    pass(2).await;
    assert!(queries().into_iter().all(|query| found(query).is_empty()));
    pass(10).await;
    assert_eq!(
        (cache.health().kinds[0].deleted, told(&mut events).len()),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn the_living_come_first_and_then_the_one_that_was_deleted_last() {
    let server = ApiServer::new();
    let (_cache, reader) = start(builder(KEEPS), &server).await;
    for key in ["a/a", "a/z", "a/b"] {
        put(&server, key, "", "10.0.0.7");
        remove(&server, key);
        pass(1).await;
    }
    put(&server, "a/z", "", "10.0.0.7");
    settle().await;
    let by_address = || found(reader.query().at("/data/value", "10.0.0.7"));
    assert_eq!(by_address(), ["z", "b deleted", "z deleted", "a deleted"]);
    reader.add_index(&Index::path("/data/value").unwrap());
    assert_eq!(by_address(), ["z", "b deleted", "z deleted", "a deleted"]);
    assert_eq!(
        found(reader.query().namespace("a").name("z")),
        ["z", "z deleted"]
    );
}

#[tokio::test(start_paused = true)]
async fn what_a_relist_finds_deleted_or_replaced_is_kept_too() {
    let names = numbered("a/", 600);
    let server = server_with(&names);
    let (_cache, reader) = start(builder(KEEPS), &server).await;
    reader.add_index(&Index::path("/data/value").unwrap());
    server.pause_watches(true);
    names.iter().for_each(|key| remove(&server, key));
    put(&server, &names[0], "", "second");
    reader.refresh(None::<&str>).await.unwrap();
    let first = || reader.query().at("/data/value", "first");
    assert_eq!(
        (
            first().count().unwrap(),
            first().with_deleted().count().unwrap()
        ),
        (0, 600)
    );
    assert_eq!(found(reader.query().name("0000")), ["0000", "0000 deleted"]);
}

#[tokio::test(start_paused = true)]
async fn one_that_comes_back_into_the_selection_is_found_once() {
    let server = ApiServer::new();
    let yaml = "kinds: {configmaps: {keepDeleted: 1m, labels: app=web}}";
    let (_cache, reader) = start(builder(yaml), &server).await;
    for (labels, expected) in [
        ("app=web", "x"),
        ("", "x deleted"),
        ("app=web", "x"),
        ("", "x deleted"),
    ] {
        put(&server, "a/x", labels, "");
        settle().await;
        assert_eq!(found(reader.query()), [expected]);
    }
}

#[tokio::test(start_paused = true)]
async fn they_follow_the_config_which_lists_nothing_for_a_new_period() {
    let server = server_with(&["a/x", "a/y", "b/x", "c/x"]);
    let (cache, reader) = start(builder(ALL), &server).await;
    remove(&server, "a/y");
    settle().await;
    reconfigured(&cache, KEEPS).await;
    assert_eq!(listed(&server), [] as [&str; 0]);
    for key in ["a/x", "b/x", "c/x"] {
        remove(&server, key);
    }
    settle().await;
    assert_eq!(keys(reader.query().with_deleted()), ["a/x", "b/x", "c/x"]);

    let narrower = "{kinds: {cm: {keepDeleted: 1m}}, namespaces: {a: , b: {strip: [/data]}}}";
    reconfigured(&cache, narrower).await;
    assert_eq!(keys(reader.query().with_deleted()), ["a/x"]);
    assert_is!(
        reader.query().with_deleted().namespace("c").count(),
        Err(Error::NamespaceNotCached { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn they_count_as_memory_and_the_oldest_give_way_under_a_limit() {
    const LIMIT: usize = 400_000;
    let (server, mut rng) = (ApiServer::new(), fastrand::Rng::with_seed(1));
    let (cache, reader) = start(builder(KEEPS).limits(Limits::new().memory(LIMIT)), &server).await;
    for key in numbered("a/", 200) {
        let text: String = std::iter::repeat_with(|| rng.alphanumeric())
            .take(10_000)
            .collect();
        put(&server, &key, "", &text);
        remove(&server, &key);
        tokio::time::sleep(std::time::Duration::from_millis(150)).await;
    }
    let (kept, health) = (keys(reader.query().with_deleted()), cache.health());
    assert!((10..60).contains(&kept.len()), "{}", kept.len());
    assert_eq!(
        Vec::from_iter(kept.iter().rev().cloned()),
        numbered("a/", 200)[200 - kept.len()..]
    );
    assert!(
        (kept.len() * 7000..LIMIT + 50_000).contains(&health.bytes()),
        "{}",
        health.bytes()
    );
    assert_eq!(
        (health.branches[0].relists, &health.branches[0].failure),
        (0, &None)
    );
}
