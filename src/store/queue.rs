//! The changes that one subscriber has yet to see.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use indexmap::{IndexMap, map::Entry as Slot};
use parking_lot::Mutex;

use super::{Entry, objects::ByKey};

/// A subscriber that is less than this far behind sees every change.
const BACKLOG: usize = 1024;

#[derive(Clone)]
pub(crate) enum Delta {
    Added(Arc<Entry>),
    Updated(Arc<Entry>, Arc<Entry>),
    Deleted(Arc<Entry>),
    Dropped(Arc<Entry>),
    Resync(Arc<Entry>),
    Synced,
}

/// All that happened to one name, in at most two changes.
#[derive(Default)]
struct Merged {
    /// How the object that the subscriber knew went away.
    left: Option<Delta>,
    /// The object that is there now.
    present: Option<Delta>,
}

#[derive(Default)]
pub(crate) struct Queue(Mutex<State>);

#[derive(Default)]
struct State {
    in_order: VecDeque<Delta>,
    /// Comes after `in_order`.
    merged: IndexMap<ByKey, Merged, foldhash::fast::RandomState>,
    unseen: u64,
    synced: bool,
    closed: bool,
    waker: Option<Waker>,
}

impl Queue {
    fn update(&self, update: impl FnOnce(&mut State)) {
        let mut state = self.0.lock();
        update(&mut state);
        let waker = state.waker.take();
        drop(state);
        if let Some(waker) = waker {
            waker.wake();
        }
    }

    /// Takes the changes of one commit, which has at most two for a name.
    pub(super) fn push(&self, changes: impl Iterator<Item = Delta>) {
        self.update(|state| {
            if state.closed {
                return;
            }
            if state.merged.is_empty() && state.in_order.len() < BACKLOG {
                state.in_order.extend(changes);
            } else {
                changes.for_each(|change| state.merge(change));
            }
        });
    }

    /// Adds the mark of the first complete state, unless it was added before.
    pub(super) fn mark_synced(&self) {
        self.update(|state| {
            if !std::mem::replace(&mut state.synced, true) {
                state.flush();
                state.in_order.push_back(Delta::Synced);
            }
        });
    }

    pub(super) fn close(&self) {
        self.update(|state| state.closed = true);
    }

    /// How many changes were lost in merges.
    pub(crate) fn unseen(&self) -> u64 {
        self.0.lock().unseen
    }

    pub(crate) fn poll(&self, context: &Context<'_>) -> Poll<Option<Delta>> {
        let mut state = self.0.lock();
        if state.in_order.is_empty() {
            state.in_order.shrink_to(16);
            state.flush();
        }
        match state.in_order.pop_front() {
            None if !state.closed => {
                state.waker = Some(context.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}

impl State {
    fn flush(&mut self) {
        if !self.merged.is_empty() {
            let merged = std::mem::take(&mut self.merged).into_values();
            self.in_order
                .extend(merged.flat_map(|both| [both.left, both.present]).flatten());
        }
    }

    fn merge(&mut self, change: Delta) {
        use Delta::{Added, Deleted, Dropped, Resync, Synced, Updated};
        let (Added(entry) | Updated(_, entry) | Deleted(entry) | Dropped(entry) | Resync(entry)) =
            &change
        else {
            return;
        };
        let mut slot = match self.merged.entry(ByKey(entry.clone())) {
            Slot::Occupied(slot) => slot,
            Slot::Vacant(slot) => slot.insert_entry(Merged::default()),
        };
        let merged = slot.get_mut();
        let hides_a_version =
            matches!(merged.present, Some(Added(_) | Updated(..))) && !matches!(change, Resync(_));
        self.unseen += u64::from(hides_a_version);
        match (merged.present.take(), change) {
            (Some(Added(_)), Deleted(_) | Dropped(_)) => {
                if merged.left.is_none() {
                    slot.swap_remove();
                }
            }
            (_, left @ (Deleted(_) | Dropped(_))) => merged.left = Some(left),
            (Some(earlier), Resync(_) | Synced) => merged.present = Some(earlier),
            (Some(Added(_)), Updated(_, new)) => merged.present = Some(Added(new)),
            (Some(Updated(old, _)), Updated(_, new)) => merged.present = Some(Updated(old, new)),
            (_, change) => merged.present = Some(change),
        }
    }
}
