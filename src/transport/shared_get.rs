//! Lets callers share a GET of one object, but never one that was sent before they asked.

use std::{sync::Arc, time::Duration};

use dashmap::DashMap;
use futures::{
    FutureExt,
    future::{BoxFuture, WeakShared},
};
use tokio::sync::watch;

use super::{Endpoint, Raw};
use crate::{error::Failure, syntax::key::Key};

/// A GET waits this long at most for the one before it, while callers gather.
const GATHER: Duration = Duration::from_millis(250);

type Answer = BoxFuture<'static, Result<Option<Raw>, Failure>>;

/// The GETs of one kind that are waiting or under way.
#[derive(Clone, Default)]
pub(crate) struct SharedGets(Arc<DashMap<Key, Latest>>);

/// The latest GET of one object.
struct Latest {
    /// The GET, for as long as callers may still join it. It is `None` once it is sent, since its
    /// answer may then be older than a later caller's own write.
    unsent: Option<WeakShared<Answer>>,
    /// This channel closes when the GET ends.
    ended: watch::Receiver<()>,
}

/// Takes a GET off the list when it ends, or when nobody waits for it any longer.
struct Registration {
    gets: SharedGets,
    key: Key,
    ended: watch::Receiver<()>,
    _ends: watch::Sender<()>,
}

impl Registration {
    fn is(&self, latest: &Latest) -> bool {
        latest.ended.same_channel(&self.ended)
    }

    fn note_sent(&self) {
        let latest = self.gets.0.get_mut(&self.key);
        if let Some(mut latest) = latest.filter(|latest| self.is(latest)) {
            latest.unsent = None;
        }
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        self.gets
            .0
            .remove_if(&self.key, |_, latest| self.is(latest));
    }
}

impl SharedGets {
    pub(crate) fn get(
        &self,
        key: Key,
        endpoint: Endpoint,
    ) -> impl Future<Output = Result<Option<Raw>, Failure>> + use<> {
        let entry = self.0.entry(key.clone());
        let latest = match &entry {
            dashmap::Entry::Occupied(latest) => Some(latest.get()),
            dashmap::Entry::Vacant(_) => None,
        };
        if let Some(answer) = latest.and_then(|latest| latest.unsent.as_ref()?.upgrade()) {
            return answer;
        }
        let earlier = latest.map(|latest| latest.ended.clone());
        let (ends, ended) = watch::channel(());
        let registration = Registration {
            gets: self.clone(),
            key,
            ended: ended.clone(),
            _ends: ends,
        };
        let answer = async move {
            let registration = registration;
            match earlier {
                Some(mut earlier) => drop(tokio::time::timeout(GATHER, earlier.changed()).await),
                // Gives the tasks that are ready a turn. `yield_now` would end when the next caller polls.
                None => drop(tokio::spawn(async {}).await),
            }
            registration.note_sent();
            endpoint.get(registration.key.name()).await
        };
        let answer = answer.boxed().shared();
        let unsent = answer.downgrade();
        entry.insert(Latest { unsent, ended });
        answer
    }
}
