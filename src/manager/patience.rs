//! Waits for what a cluster may yet bring about.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::{Error, Problem, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const BETWEEN_WARNINGS: Duration = Duration::from_secs(30);

/// Repeats a step for as long as it fails for want of the server, of a kind or of a right.
pub(super) async fn patiently<T, F>(mut step: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<T>>,
{
    let (mut pause, mut warn_at) = (FIRST_PAUSE, Instant::now());
    loop {
        let error = match step().await {
            Err(error) if may_pass(&error) => error,
            outcome => return outcome,
        };
        if warn_at <= Instant::now() {
            tracing::warn!(%error, "waiting for the cluster");
            warn_at = Instant::now() + BETWEEN_WARNINGS;
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn may_pass(error: &Error) -> bool {
    match error {
        Error::Config(error) => {
            (error.mistakes().iter()).all(|mistake| *mistake.problem() == Problem::UnknownKind)
        }
        Error::Request { .. } | Error::NotSynced { .. } => true,
        _ => false,
    }
}
