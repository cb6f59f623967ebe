//! A connection whose buffer has grown under a long answer does not end up under an idle watch.

use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http::Version;
use kube::client::Body;
use kube_cache::Limits;
use kube_cache::testing::ApiServer;
use parking_lot::Mutex;

use super::{ALL, numbered, put, server_with, settle, value};
use crate::support::caches::{builder, synced};

/// Whether each request for ConfigMaps in a first sync lets its connection be used again.
async fn kept(config: &str) -> Vec<bool> {
    let server = server_with(&numbered("a/x", 7));
    let kept = Arc::new(Mutex::new(Vec::new()));
    let (inner, log) = (server.client(), kept.clone());
    let service = tower::service_fn(move |request: http::Request<Body>| {
        if request.uri().path().ends_with("/configmaps") {
            let connection = request.headers().get("connection");
            log.lock().push(connection.is_none_or(|v| v != "close"));
        }
        let inner = inner.clone();
        async move { inner.send(request).await }
    });
    let limits = Limits::new().page_size(2).lists_in_flight(1);
    let limits = limits.streaming_lists(config.contains("namespaces"));
    let client = kube::Client::new(service, "default");
    let _cache = synced(builder(config).limits(limits), client).await;
    settle().await;
    kept.lock().clone()
}

#[tokio::test(start_paused = true)]
async fn a_connection_is_kept_only_for_one_object_or_for_a_page_that_must_follow() {
    assert_eq!(kept(ALL).await, [false, true, true, false, false]);
    assert_eq!(kept("kinds: {cm: {labels: '!a'}}").await, [false; 5]);
    assert_eq!(kept("kinds: {cm: {names: [x0001]}}").await, [true, false]);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_listed_in_pages_and_once_lists_prove_short_its_watch_gets_the_connection() {
    let first_is_closed = [false, false, true, false];
    assert_eq!(
        kept("{namespaces: [b, c], kinds: {cm: {}}}").await,
        first_is_closed
    );
}

#[tokio::test(start_paused = true)]
async fn an_http1_watch_that_has_carried_much_is_opened_anew_once_it_is_quiet() {
    for (version, bytes, watches) in [
        (Version::HTTP_11, 100, 1),
        (Version::HTTP_11, 400_000, 2),
        (Version::HTTP_2, 400_000, 1),
    ] {
        let server = ApiServer::new();
        let inner = server.client();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let inner = inner.clone();
            async move {
                let mut response = inner.send(request).await?;
                *response.version_mut() = version;
                Ok::<_, kube::Error>(response)
            }
        });
        let cache = synced(builder(ALL), kube::Client::new(service, "default")).await;
        let mut health = cache.health_changes();
        health.next().await;
        put(&server, "a/x", "", &"x".repeat(bytes));
        tokio::time::sleep(Duration::from_secs(50)).await;
        put(&server, "a/x", "", "second");
        settle().await;

        assert_eq!(value(&cache.reader().unwrap(), "a/x").unwrap(), "second");
        let mut asked = server.requests();
        asked.retain(|request| request.resource() == "configmaps");
        assert!(asked.iter().all(|request| request.verb() == "watch"));
        assert_eq!(asked.len(), watches);
        assert!(health.next().now_or_never().is_none(), "it was never stale");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_short_streaming_list_goes_on_as_the_watch() {
    for (bytes, requests) in [(100, 1), (100_000, 2)] {
        let server = ApiServer::new();
        put(&server, "a/x", "", &"x".repeat(bytes));
        let cache = synced(builder(ALL), server.client()).await;
        put(&server, "a/x", "", "second");
        settle().await;

        assert_eq!(value(&cache.reader().unwrap(), "a/x").unwrap(), "second");
        let mut asked = server.requests();
        asked.retain(|request| request.resource() == "configmaps");
        assert!(asked.iter().all(|request| request.verb() == "watch"));
        assert_eq!(asked.len(), requests);
        assert_eq!(server.open_watches(), 1);
    }
}
