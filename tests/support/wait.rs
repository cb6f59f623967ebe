//! Waiting on conditions. Under a paused clock the time limits are virtual.

use std::time::Duration;

/// Generous, since tests share their cores with API servers and with each other.
const PATIENCE: Duration = Duration::from_secs(90);

/// Waits until `condition` holds, and panics with `what` if it never does.
pub async fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    eventually_async(what, async || condition()).await;
}

/// [`eventually`], for a condition that must await something.
pub async fn eventually_async(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    within(what, async {
        let mut pause = Duration::from_millis(2);
        while !condition().await {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(100));
        }
    })
    .await;
}

/// Awaits `future`, and panics with `what` instead of hanging.
pub async fn within<T>(what: &str, future: impl Future<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future)
        .await
        .unwrap_or_else(|_| panic!("waited {PATIENCE:?} in vain for: {what}"))
}
