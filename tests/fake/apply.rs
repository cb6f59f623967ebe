//! The deadlines and retries of appliers and trackers, on a paused clock.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::apply::{Applier, Error, Records, Tracker};
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Failure, Limits};
use tokio::time::Instant;

use crate::support::objects::config_map;

const TIMEOUT: Duration = Duration::from_secs(7);

async fn cache(server: &ApiServer) -> Cache {
    let builder = Cache::builder().limits(Limits::new().response_timeout(TIMEOUT));
    builder.start(server.client()).await.unwrap()
}

fn patches(server: &ApiServer) -> usize {
    let requests = server.requests();
    requests.iter().filter(|r| r.verb() == "patch").count()
}

/// Applies while every patch meets `fault`. Gives the error, how long it took, and the patches.
async fn apply_under(fault: Fault) -> (Error, Duration, usize) {
    let server = ApiServer::new();
    server.put(&config_map("a/settings", "", "old"));
    let applier = Applier::new::<ConfigMap>(&cache(&server).await, "me");
    server.intercept_next(1000, fault, |request| request.verb() == "patch");
    let start = Instant::now();
    let error = applier.apply(&config_map("a/settings", "", "new")).await;
    (error.unwrap_err(), start.elapsed(), patches(&server))
}

#[tokio::test(start_paused = true)]
async fn a_write_on_a_dead_connection_ends_at_the_response_timeout() {
    for fault in [Fault::hang(), Fault::stall_after(1)] {
        let (error, took, patches) = apply_under(fault).await;
        assert!(
            matches!(
                error,
                Error::Request {
                    failure: Failure::Timeout(_),
                    ..
                }
            ),
            "{error}"
        );
        assert_eq!((took, patches, error.code()), (TIMEOUT, 1, None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_is_sent_again_only_while_its_failure_may_pass() {
    for (fault, code, seconds) in [
        (Fault::plain_text(429), Some(429), 60),
        (Fault::status(503), Some(503), 4),
        (Fault::unreachable(), None, 4),
        (Fault::status(403), Some(403), 0),
        (Fault::status(410), Some(410), 0),
        (Fault::status(422), Some(422), 0),
    ] {
        let (error, took, patches) = apply_under(fault).await;
        assert_eq!((error.code(), took.as_secs()), (code, seconds), "{error}");
        assert_eq!(patches > 1, seconds > 0, "{error}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_keeps_meeting_conflicts_is_given_up() {
    let (error, took, patches) = apply_under(Fault::status(409)).await;
    assert_eq!((error.code(), took.as_secs(), patches), (Some(409), 0, 8));
}

#[tokio::test(start_paused = true)]
async fn a_mark_waits_as_long_as_a_busy_server_asks() {
    let server = ApiServer::new();
    let settings: ConfigMap = server.put(&config_map("a/settings", "", "old"));
    let tracker = Tracker::new(&cache(&server).await).storage(Records::digest("handled"));
    for verb in ["get", "patch"] {
        let busy = Fault::status(429).retry_after(9);
        server.intercept_next(1, busy, move |request| request.verb() == verb);
    }
    let start = Instant::now();
    let check = tracker.check(&settings).await.unwrap();
    check.mark_handled().await.unwrap();
    assert_eq!((start.elapsed().as_secs(), patches(&server)), (18, 2));
    let stored = server.get("configmaps", "a", "settings").unwrap();
    assert!(stored["metadata"]["annotations"]["handled"].is_string());
}
