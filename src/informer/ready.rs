//! Waits for branches to sync, but not for ever.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Availability, Informer,
    branches::{hopeless_from, unsettled},
};
use crate::{
    error::{Error, Result},
    feed::Context,
};

/// While other branches are still listing, the report of a lasting failure waits this long for them.
const FOR_THE_REST: Duration = Duration::from_secs(3);
/// The pause between two looks at the branches. It keeps the work small while a thousand of them
/// sync.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub(crate) async fn kind_ready(informer: &Arc<Informer>) -> Result<()> {
    let informers = || {
        informer.read(|state| match state.availability_of_kind() {
            Availability::KindNotCached | Availability::Closed => state.check_kind(),
            _ => Ok(()),
        })?;
        Ok(vec![informer.clone()])
    };
    ready(informer.context(), informers).await
}

pub(crate) async fn ready(
    context: &Context,
    informers: impl Fn() -> Result<Vec<Arc<Informer>>>,
) -> Result<()> {
    let mut changes = context.health_changed.subscribe();
    loop {
        let informers = informers()?;
        let hopeless: Vec<_> = informers
            .iter()
            .flat_map(|informer| informer.read(hopeless_from))
            .collect();
        if hopeless.is_empty() {
            return Ok(());
        }
        let first = hopeless
            .iter()
            .flatten()
            .min()
            .map(|first| *first + FOR_THE_REST);
        let last = hopeless.iter().copied().collect::<Option<Vec<_>>>();
        let deadline = first
            .into_iter()
            .chain(last.and_then(|all| all.into_iter().max()))
            .min();
        if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
            let branches: Vec<_> = informers
                .iter()
                .flat_map(|informer| informer.read(unsettled))
                .collect();
            if !branches.is_empty() {
                return Err(Error::NotSynced { branches });
            }
            continue;
        }
        if hopeless.len() > 16 {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
        // The context holds the sender, so the channel is never closed.
        match deadline {
            Some(deadline) => drop(timeout_at(deadline, changes.changed()).await),
            None => drop(changes.changed().await),
        }
    }
}
