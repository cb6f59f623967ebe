//! The failures of a kind's branches, as a stream.

use std::{sync::Arc, time::Duration};

use futures::{Stream, stream};
use tokio::{sync::watch, time::sleep};

use super::{Informer, InformerState, branches, ready::kind_ready};
use crate::error::{Error, Scope, State};

/// A change of health is looked at after this long, by when a watch that merely broke is back.
const SETTLE: Duration = Duration::from_secs(5);
/// The pause after a look that found a failure.
const BETWEEN_REPORTS: Duration = Duration::from_secs(30);

/// When a failure that lasts is reported again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Repeat {
    Always,
    /// When other branches fail than before.
    OnChange,
}

struct Looks {
    informer: Arc<Informer>,
    changes: watch::Receiver<()>,
    has_looked: bool,
    /// The branches that the last look found failing, if it found a failure.
    failing: Option<Vec<Scope>>,
}

/// Gives the outcome of each look at the branches. The first comes when [`kind_ready`] returns, and
/// the stream ends with the cache.
pub(crate) fn failures(
    informer: Arc<Informer>,
    repeat: Repeat,
) -> impl Stream<Item = Option<Error>> + Send {
    let looks = Looks {
        changes: informer.context().health_changed.subscribe(),
        informer,
        has_looked: false,
        failing: None,
    };
    stream::unfold(looks, move |mut looks| async move {
        if looks.failing.is_some() {
            sleep(BETWEEN_REPORTS).await;
        } else if std::mem::replace(&mut looks.has_looked, true) {
            looks.changes.changed().await.ok()?;
            sleep(SETTLE).await;
        }
        looks.changes.mark_unchanged();
        let (error, failing) = failure(&looks.informer).await.unzip();
        if matches!(error, Some(Error::Closed)) {
            return None;
        }
        let is_due = repeat == Repeat::Always || failing != looks.failing;
        looks.failing = failing;
        Some((error.filter(|_| is_due), looks))
    })
}

/// Why the kind is not being kept up to date, and in which branches.
async fn failure(informer: &Arc<Informer>) -> Option<(Error, Vec<Scope>)> {
    let ready = kind_ready(informer).await;
    let unready = ready.and_then(|()| informer.read(InformerState::check_kind));
    if let Err(error) = unready {
        let scopes = match &error {
            Error::NotSynced { branches } => branches.iter().map(|b| b.scope.clone()).collect(),
            _ => Vec::new(),
        };
        return Some((error, scopes));
    }
    let mut stale = branches(informer);
    stale.retain(|branch| branch.state == State::Stale);
    let first = stale.first()?;
    let error = Error::Request {
        action: format!("watch {} ({})", first.kind, first.scope),
        failure: first.failure.clone()?,
    };
    Some((error, stale.into_iter().map(|b| b.scope).collect()))
}
