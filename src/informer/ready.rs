//! Waits for branches to sync, but not for ever.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use crate::{
    error::{Error, Result},
    feed::Context,
    informer::Informer,
};

/// A failure shorter than this is not reported. A server answers 403 for a moment after a restart,
/// and 429 to the first watch of a new custom resource.
const GRACE: Duration = Duration::from_secs(4);
/// While other branches are still listing, the report waits this much longer for them.
const FOR_THE_REST: Duration = Duration::from_secs(3);
/// Keeps the work small while a thousand branches sync.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub(crate) async fn ready(
    context: &Context,
    informers: impl Fn() -> Result<Vec<Arc<Informer>>>,
) -> Result<()> {
    let mut changes = context.health_changed.subscribe();
    loop {
        let unsettled: Vec<_> = informers()?
            .iter()
            .flat_map(|informer| informer.unsettled())
            .collect();
        if unsettled.is_empty() {
            return Ok(());
        }
        let failing = || unsettled.iter().filter_map(|(_, since)| *since);
        let all_failing = failing()
            .max()
            .filter(|_| failing().count() == unsettled.len());
        let deadline = failing().min().map(|first| {
            let latest = first + GRACE + FOR_THE_REST;
            all_failing.map_or(latest, |last| latest.min(last + GRACE))
        });
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            let branches = unsettled.into_iter().map(|(health, _)| health).collect();
            return Err(Error::NotSynced { branches });
        }
        if unsettled.len() > 16 {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        // The context holds the sender, so the channel is never closed.
        match deadline {
            Some(deadline) => drop(timeout_at(deadline, changes.changed()).await),
            None => drop(changes.changed().await),
        }
    }
}
