//! The failures of a kind's branches, as a stream.

use std::time::Duration;

use futures::{Stream, stream};
use tokio::{sync::watch, time::sleep};

use super::Reader;
use crate::{
    error::{Error, Scope, State},
    informer::InformerState,
};

/// A change of health is looked at after this long, by when a watch that merely broke is back.
const SETTLE: Duration = Duration::from_secs(5);
/// The pause after a look that found a failure.
const BETWEEN_REPORTS: Duration = Duration::from_secs(30);

/// When a failure that lasts is reported again.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Repeat {
    Always,
    /// When other branches fail than before.
    OnChange,
}

struct Looks<K> {
    reader: Reader<K>,
    changes: watch::Receiver<()>,
    has_looked: bool,
    /// The branches that the last look found failing, if it found a failure.
    failing: Option<Vec<Scope>>,
}

impl<K: Send + Sync + 'static> Reader<K> {
    /// Gives the outcome of each look at the branches. The first comes when [`ready`](Self::ready)
    /// returns, and the stream ends with the cache.
    pub(super) fn failures(
        &self,
        repeat: Repeat,
    ) -> impl Stream<Item = Option<Error>> + Send + use<K> {
        let looks = Looks {
            reader: self.clone(),
            changes: self.informer.context().health_changed.subscribe(),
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
            let (error, failing) = looks.reader.failure().await.unzip();
            if matches!(error, Some(Error::Closed)) {
                return None;
            }
            let is_due = repeat == Repeat::Always || failing != looks.failing;
            looks.failing = failing;
            Some((error.filter(|_| is_due), looks))
        })
    }

    /// Why the kind is not being kept up to date, and in which branches.
    async fn failure(&self) -> Option<(Error, Vec<Scope>)> {
        let ready = self.ready().await;
        let unready = ready.and_then(|()| self.informer.read(InformerState::check_kind));
        if let Err(error) = unready {
            let scopes = match &error {
                Error::NotSynced { branches } => branches.iter().map(|b| b.scope.clone()).collect(),
                _ => Vec::new(),
            };
            return Some((error, scopes));
        }
        let mut stale = self.health();
        stale.retain(|branch| branch.state == State::Stale);
        let first = stale.first()?;
        let error = Error::Request {
            action: format!("watch {} ({})", first.kind, first.scope),
            failure: first.failure.clone()?,
        };
        Some((error, stale.into_iter().map(|b| b.scope).collect()))
    }
}
