//! `ready()` waits for what will pass, and gives up on what will not.

use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Error, Kind};
use tokio::time::Instant;

use super::is_discovery;
use crate::support::caches::{assert_is, builder};

#[tokio::test(start_paused = true)]
async fn one_429_among_two_thousand_namespaces_does_not_fail_ready() {
    fastrand::seed(1);
    let server = ApiServer::new();
    server.intercept_next(1, Fault::status(429), |r| r.namespace() == "n1000");
    let builder = Cache::builder().namespaces((0..2000).map(|n| format!("n{n}")));
    let builder = builder.kind(Kind::named("configmaps"));
    let cache = builder.start(server.client()).await.unwrap();
    let began = Instant::now();
    cache.ready().await.unwrap();
    assert!(began.elapsed().as_secs() < 2, "{:?}", began.elapsed());
}

/// Starts a cache whose lists and watches all get `fault` for so many seconds.
async fn refused_for(seconds: u64, fault: Fault) -> Cache {
    let (server, began) = (ApiServer::new(), Instant::now());
    server.intercept(move |request| {
        (!is_discovery(request) && began.elapsed().as_secs() < seconds).then(|| fault.clone())
    });
    let started = builder("kinds: [configmaps]").start(server.client());
    started.await.unwrap()
}

#[tokio::test(start_paused = true)]
async fn ready_outwaits_a_watch_cache_that_initializes() {
    for fault in [
        Fault::status(429),
        Fault::status(429).retry_after(1),
        Fault::status(429).retry_after(30),
        Fault::status(503).retry_after(10),
    ] {
        let cache = refused_for(10, fault.clone()).await;
        assert!(cache.ready().await.is_ok(), "{fault:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn ready_gives_up_on_a_refusal_in_seconds_and_on_overload_in_a_minute() {
    for (code, seconds) in [(403, 4..10), (429, 60..95)] {
        let cache = refused_for(u64::MAX, Fault::status(code)).await;
        let began = Instant::now();
        assert_is!(
            cache.ready().await,
            Err(Error::NotSynced { branches, .. })
                if branches[0].failure.as_ref().unwrap().code() == Some(code)
        );
        let waited = began.elapsed();
        assert!(seconds.contains(&waited.as_secs()), "{code}: {waited:?}");
    }
}
