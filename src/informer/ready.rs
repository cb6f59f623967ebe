//! Waits for branches to sync, but not for ever.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, timeout_at};

use super::{
    Availability, Extent, Informer,
    branches::{hopeless_from, unsettled},
};
use crate::{
    error::{Error, Result},
    feed::Context,
    syntax::key::Span,
};

/// While other branches are still listing, the report of a lasting failure waits this long for them.
const FOR_THE_REST: Duration = Duration::from_secs(3);
/// The pause between two looks at the branches. It keeps the work small while a thousand of them
/// sync.
const LOOK_AGAIN: Duration = Duration::from_millis(5);

pub(crate) async fn kind_ready(informer: &Arc<Informer>) -> Result<()> {
    informer.membership().inspect(|own| own.admit());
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

/// Waits while a first list is under way, if the informer has only just started. A tracked read that
/// the server answers meanwhile would be made again after that list.
pub(crate) async fn first_list(informer: &Informer, span: Span<'_>) {
    const PATIENCE: Duration = Duration::from_secs(2);
    let until = informer.started + PATIENCE;
    if Instant::now() >= until {
        return;
    }
    let mut changes = informer.context().health_changed.subscribe();
    while informer.read(|state| Extent::new(state, span).is_listing()) {
        if !matches!(timeout_at(until, changes.changed()).await, Ok(Ok(()))) {
            break;
        }
    }
}
