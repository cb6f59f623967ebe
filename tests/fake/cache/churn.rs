//! After any config changes and writes, a cache equals a fresh one.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use kube_cache::testing::Fault;

use super::server_with;
use crate::support::{churn::Churn, seeds};

/// Answers are slow at random, so that lists and watches overtake each other.
async fn run(seed: u64) {
    // For the cache's own jitter.
    fastrand::seed(seed);
    let server = server_with(&["a/x", "b/x", "c/y", "d/z"]);
    let mut rng = fastrand::Rng::with_seed(!seed);
    server.intercept(move |request| {
        let time = Duration::from_millis(rng.u64(..300));
        let faults = [Some(Fault::lag(time)), Some(Fault::delay(time)), None];
        let is_the_caches = matches!(request.verb(), "list" | "watch");
        rng.choice(faults)?.filter(|_| is_the_caches)
    });
    let churn = Churn {
        client: server.client(),
        resource: ApiResource::erase::<ConfigMap>(&()),
        namespaces: ["a", "b", "c", "d"].map(String::from).into(),
        label: "chosen".into(),
    };
    let disturb = async |rng: &mut fastrand::Rng| match rng.u8(..40) {
        0 => server.disconnect(),
        1 => {
            server.compact();
            server.close_watches();
        }
        2 => server.send_bookmarks(),
        3..20 => tokio::time::sleep(Duration::from_millis(rng.u64(..400))).await,
        _ => {}
    };
    churn.run(seed, 60, disturb).await;
}

#[test]
fn a_changed_cache_equals_a_fresh_one() {
    let fails = |seed: &u64| {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().start_paused(true).build().unwrap();
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            runtime.block_on(run(*seed))
        }))
        .is_err()
    };
    let failed: Vec<u64> = seeds(0..60).filter(fails).take(5).collect();
    assert!(
        failed.is_empty(),
        "replay with KUBE_CACHE_SEEDS= one of {failed:?}"
    );
}
