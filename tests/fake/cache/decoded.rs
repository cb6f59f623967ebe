//! The bounded set of decoded objects.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::{Cache, Reader};
use serde_json::json;

use super::{ALL, numbered, put, remove, server_with, settle, start, value};
use crate::support::Log;
use crate::support::caches::builder;
use crate::support::objects::{object, value_of};

const BUDGET: usize = 64 << 10;

fn misses(cache: &Cache, kind: usize) -> u64 {
    cache.health().kinds[kind].misses
}

fn get_each(reader: &Reader<ConfigMap>, keys: &[String]) {
    assert!(keys.iter().all(|key| value(reader, key).is_some()));
}

#[tokio::test(start_paused = true)]
async fn a_repeated_read_shares_one_copy_until_the_object_changes() {
    let server = server_with(&["a/x", "a/y"]);
    let (cache, reader) = start(builder(ALL), &server).await;
    let first = reader.get("a", "x").unwrap().unwrap();
    let other_reader = cache.reader::<ConfigMap>().unwrap();
    assert!(Arc::ptr_eq(&first, &other_reader.list().unwrap()[0]));
    assert!(Arc::ptr_eq(&first, &reader.list().unwrap()[0]));
    assert_eq!((misses(&cache, 0), cache.health().kinds[0].hits), (2, 3));

    put(&server, "a/x", "", "second");
    put(&server, "a/z", "", "third");
    remove(&server, "a/y");
    settle().await;
    let listed = reader.list().unwrap();
    assert!(listed.iter().map(|o| value_of(o)).eq(["second", "third"]));
    assert_eq!((value_of(&first), value(&reader, "a/y")), ("first", None));
}

#[tokio::test(start_paused = true)]
async fn the_budget_holds_and_can_be_changed_in_place() {
    let keys = numbered("a/", 300);
    let server = server_with(&keys);
    let (cache, reader) = start(builder(ALL).decoded_budget(BUDGET), &server).await;
    get_each(&reader, &keys);
    assert_eq!(reader.list().unwrap().len(), 300);
    assert!((BUDGET / 2..=BUDGET).contains(&cache.health().decoded_bytes));

    let none = crate::support::caches::config(ALL).decoded_budget(0);
    cache.reconfigure(none).await.unwrap();
    get_each(&reader, &keys);
    assert_eq!(cache.health().decoded_bytes, 0);
}

#[tokio::test(start_paused = true)]
async fn scans_of_a_large_kind_do_not_flush_a_small_one() {
    let server = server_with(&numbered("a/", 300));
    for key in numbered("a/", 5) {
        server.put(&object::<Secret>(&key, "", json!({})));
    }
    let builder = builder("kinds: [configmaps, secrets]").decoded_budget(BUDGET);
    let (cache, large) = start(builder, &server).await;
    let small = cache.reader::<Secret>().unwrap();
    // The large kind comes first, so the small one must also be able to get in.
    for _ in 0..4 {
        assert_eq!(large.list().unwrap().len(), 300);
        assert_eq!(small.list().unwrap().len(), 5);
    }
    assert_eq!(misses(&cache, 1), 5);
}

#[tokio::test(start_paused = true)]
async fn sustained_decoding_is_warned_of_once_however_the_objects_are_read() {
    let keys = numbered("a/", 300);
    let ways: [&dyn Fn(&Reader<_>); 3] = [
        &|reader| drop(reader.list().unwrap()),
        &|reader| get_each(reader, &keys),
        &|reader| {
            let objects = reader.query().objects().unwrap();
            assert!(objects.iter().all(|object| object.decode().is_ok()));
        },
    ];
    let server = server_with(&keys);
    for read_all in ways {
        let (_cache, reader) = start(builder(ALL).decoded_budget(4 << 10), &server).await;
        let (log, _capturing) = Log::capture();
        (0..3).for_each(|_| read_all(&reader));
        assert_eq!(log.text(), "");
        (0..35).for_each(|_| read_all(&reader));
        let text = log.text();
        assert_eq!(text.lines().count(), 1, "{text}");
        for word in [
            "WARN",
            "configmaps",
            "index",
            "slim",
            "decodedBudget",
            "storage: decoded",
        ] {
            assert!(text.contains(word), "{text}");
        }
    }
}
