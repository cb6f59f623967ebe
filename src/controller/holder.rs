//! Keeps back the objects that another replica holds.

use std::{collections::HashSet, future::poll_fn, pin::pin, sync::Arc, task::Poll};

use super::{HeldBack, HoldReason};
use crate::{
    cache::hooks::{Informer, Permit, Permits},
    syntax::key::Key,
};

#[derive(Default)]
pub(super) struct Holder {
    /// `None` if the primary kind's cache is not one of several replicas.
    permits: Option<Arc<Permits>>,
    waiting: HashSet<Key>,
    /// That of the permits when `waiting` was last gone through.
    epoch: u64,
    /// How many of the replica's shares [`gained`](Self::gained) has looked at.
    shares_seen: u64,
}

/// A cluster-scoped object goes by its name, so a Namespace has the holder of its objects.
fn name_of(key: &Key) -> &str {
    key.namespace().unwrap_or(key.name())
}

/// A reconcile's permit, if it needs one.
pub(super) struct Ticket(Option<Permit>);

impl Ticket {
    /// `None` if the reconcile was aborted, because the object is passing to another replica.
    /// `is_cut_short` tells from its outcome whether it was aborted for another reason.
    pub(super) async fn guard<T>(
        mut self,
        reconcile: impl Future<Output = T>,
        is_cut_short: impl Fn(&T) -> bool,
    ) -> Option<T> {
        let mut reconcile = pin!(reconcile);
        let outcome = poll_fn(|context| {
            if (self.0.as_mut()).is_some_and(|permit| !permit.may_go_on(context.waker())) {
                return Poll::Ready(None);
            }
            reconcile.as_mut().poll(context).map(Some)
        });
        let outcome = outcome.await;
        if let Some(permit) = &mut self.0
            && outcome
                .as_ref()
                .is_some_and(|outcome| !is_cut_short(outcome))
        {
            permit.note_finished();
        }
        outcome
    }
}

impl Holder {
    pub(super) fn new(primary: &Informer) -> Self {
        let membership = primary.membership();
        let mut holder = Self {
            permits: membership.map(|membership| membership.permits.clone()),
            ..Self::default()
        };
        // The first list triggers all that is held already.
        drop(holder.gained());
        holder
    }

    /// `None` if the object is not this replica's now. It then waits.
    pub(super) fn admit(&mut self, key: &Key) -> Option<Ticket> {
        let Some(permits) = &self.permits else {
            return Some(Ticket(None));
        };
        let permit = permits.issue(name_of(key));
        if permit.is_none() {
            self.waiting.insert(key.clone());
        }
        Some(Ticket(Some(permit?)))
    }

    pub(super) fn holds(&self, key: &Key) -> bool {
        (self.permits.as_ref()).is_none_or(|permits| permits.holds(name_of(key)))
    }

    /// Takes out the objects that have come to be this replica's.
    pub(super) fn release(&mut self) -> Vec<Key> {
        let Some(permits) = &self.permits else {
            return Vec::new();
        };
        let epoch = permits.epoch();
        if std::mem::replace(&mut self.epoch, epoch) == epoch {
            return Vec::new();
        }
        let held = self.waiting.extract_if(|key| permits.holds(name_of(key)));
        let keys = held.collect();
        self.waiting.shrink_to_fit();
        keys
    }

    /// A test for the objects that have come to be this replica's since the last call. They are due
    /// even without a trigger, since their last holder's requeues and unfinished work went with it.
    pub(super) fn gained(&mut self) -> Option<impl Fn(&Key) -> bool + use<>> {
        let is_gained = self.permits.as_ref()?.gained_since(&mut self.shares_seen)?;
        Some(move |key: &Key| is_gained(name_of(key)))
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.waiting.remove(key);
    }

    pub(super) fn held_back(&self) -> Option<HeldBack> {
        (!self.waiting.is_empty()).then_some(HeldBack {
            namespace: None,
            reason: HoldReason::OtherReplica,
            objects: self.waiting.len(),
            waits_for: None,
        })
    }
}
