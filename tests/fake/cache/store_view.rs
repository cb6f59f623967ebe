//! What the adapters for kube-runtime keep where a `Reader` gives an error.

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::core::{Expression, ObjectMeta};
use kube::runtime::{reflector::ObjectRef, watcher};
use kube_cache::{Error, Limits, testing::ApiServer};

use super::{ALL, pass, put, remove, server_with, start};
use crate::support::caches::{assert_is, builder};

/// A ConfigMap whose value is one character.
#[derive(Clone, Debug, serde::Deserialize, kube::Resource)]
#[resource(inherit = ConfigMap)]
struct Strict {
    metadata: ObjectMeta,
    data: Data,
}

#[derive(Clone, Debug, serde::Deserialize)]
struct Data {
    value: char,
}

#[tokio::test(start_paused = true)]
async fn a_store_view_keeps_the_last_version_that_fit_whether_or_not_it_was_read() {
    let server = ApiServer::new();
    put(&server, "a/x", "tier=web", "1");
    let (cache, reader) = start(builder(ALL), &server).await;
    let store = reader.view::<Strict>().as_store();
    let web = Expression::Equal("tier".into(), "web".into()).into();
    let has = async |expected: Option<char>| {
        pass(30).await;
        let all = [
            store.get(&ObjectRef::new("x").within("a")),
            store.state().pop(),
            store.find(|_| true),
            store.state_filter(|_| true).pop(),
            store.state_filter_selector(&web).pop(),
        ];
        assert_eq!(all.map(|found| Some(found?.data.value)), [expected; 5]);
    };
    put(&server, "a/x", "tier=web", "2");
    put(&server, "a/x", "", "too long");
    put(&server, "a/x", "", "longer still");
    has(Some('2')).await;
    assert_is!(reader.view::<Strict>().list(), Err(Error::Decode { .. }));
    assert_is!(
        &cache.health().kinds[0].last_left_out,
        Some(Error::Decode { .. })
    );

    put(&server, "a/x", "tier=web", "3");
    has(Some('3')).await;
    server.pause_watches(true);
    put(&server, "a/x", "tier=web", "too long");
    reader.refresh(None).await.unwrap();
    has(Some('3')).await;
    server.pause_watches(false);
    remove(&server, "a/x");
    put(&server, "a/x", "tier=web", "another object");
    has(None).await;
}

#[tokio::test(start_paused = true)]
async fn a_store_view_keeps_a_branch_that_is_too_stale_and_outlives_its_cache() {
    let server = server_with(&["a/x", "b/x"]);
    let limits = Limits::new().staleness(std::time::Duration::from_secs(10));
    let (cache, reader) = start(builder(ALL).namespaces(["a", "b"]).limits(limits), &server).await;
    let store = reader.as_store();
    let all = Expression::DoesNotExist("skip".into()).into();
    let has_both = || {
        assert!(store.get(&ObjectRef::new("x").within("b")).is_some());
        assert!(store.get(&ObjectRef::new("y").within("b")).is_none());
        let selected = store.state_filter_selector(&all).len();
        assert_eq!([store.len(), store.state().len(), selected], [2; 3]);
    };
    server.forbid_namespace("b");
    server.close_watches();
    pass(60).await;
    for _ in 0..3 {
        has_both();
        assert_is!(reader.list(), Err(Error::TooStale { .. }));
        assert_is!(reader.get("b", "x"), Err(Error::TooStale { .. }));
    }
    drop(cache);
    pass(1).await;
    has_both();
    assert_is!(reader.list(), Err(Error::Closed));
}

#[tokio::test(start_paused = true)]
async fn watcher_events_lose_neither_an_object_that_stops_fitting_nor_its_deletion() {
    let server = ApiServer::new();
    for key in ["a/x", "b/x", "b/y"] {
        put(&server, key, "", "1");
    }
    let (cache, reader) = start(builder(ALL).namespaces(["a", "b"]), &server).await;
    let mut events = reader.view::<Strict>().subscribe().into_watcher_events();
    let mut waiting = async || -> Vec<String> {
        pass(1).await;
        let waiting = std::iter::from_fn(|| events.next().now_or_never()?);
        let described = waiting.map(|event| match event {
            Ok(watcher::Event::InitApply(object)) => format!("InitApply {}", object.data.value),
            Ok(watcher::Event::Delete(object)) => format!("Delete {}", object.data.value),
            Err(Error::Decode { .. }) => "misfit".to_owned(),
            other => format!("{:?}", other.unwrap()),
        });
        described.collect()
    };
    assert_eq!(waiting().await.len(), 5);
    put(&server, "a/x", "", "too long");
    assert_eq!(waiting().await, ["misfit"]);
    cache.remove_namespace("b").await.unwrap();
    assert_eq!(
        waiting().await,
        ["Init", "misfit", "InitApply 1", "InitDone"]
    );
    remove(&server, "a/x");
    assert_eq!(waiting().await, ["misfit", "Delete 1"]);
}
