//! What a running controller shares with its handles, so that they can report on it.

use std::{collections::HashSet, num::NonZeroU64, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    HeldBack, HoldReason, Stats,
    gate::Gate,
    queue::{Concurrency, Queue, Time},
    tracking::Dependencies,
};
use crate::{Object, syntax::key::Key};

/// No function of the user's is called under this lock, since it might ask for the stats.
pub(super) type SharedState = Arc<Mutex<State>>;

pub(super) struct State {
    pub(super) queue: Queue<ReconcileState>,
    pub(super) gate: Gate,
    /// What each object has read, if reads are tracked.
    pub(super) dependencies: Option<Arc<Dependencies>>,
    /// How many objects wait for the cache to show writes.
    pub(super) awaiting_writes: usize,
    /// These have done so, and do not wait for the writes that came meanwhile.
    pub(super) caught_up: HashSet<Key>,
    /// Only the counts and the histograms are kept up to date here.
    pub(super) totals: Stats,
    origin: Instant,
}

/// What a controller remembers of an object.
#[derive(Default)]
pub(super) struct ReconcileState {
    /// The version that the object's latest event brought.
    pub(super) announced: Option<VersionId>,
    /// The version that the latest reconcile read, if its event had not arrived yet.
    pub(super) read_early: Option<VersionId>,
}

/// A hash of a resource version.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct VersionId(NonZeroU64);

impl VersionId {
    pub(super) fn of<K>(object: &Object<K>) -> Self {
        let hash = xxhash_rust::xxh3::xxh3_64(object.resource_version().as_bytes());
        Self(NonZeroU64::MIN | hash)
    }
}

impl State {
    pub(super) fn new(queue: Queue<ReconcileState>, gate: Gate) -> Self {
        Self {
            queue,
            gate,
            dependencies: None,
            awaiting_writes: 0,
            caught_up: HashSet::new(),
            totals: Stats::default(),
            origin: Instant::now(),
        }
    }

    /// The state of a controller that is not running.
    pub(super) fn idle() -> Self {
        let queue = Queue::new(Concurrency::Shared, Duration::ZERO);
        Self::new(queue, Gate::default())
    }

    pub(super) fn now(&self) -> Time {
        Time::default() + self.origin.elapsed()
    }

    pub(super) fn stats(&self) -> Stats {
        let mut stats = self.totals.clone();
        self.queue.describe(&mut stats, self.now());
        stats.held_back.extend(self.gate.held_back());
        stats.held_back.extend(self.gate.holder.held_back());
        stats
            .held_back
            .extend((self.awaiting_writes > 0).then_some(HeldBack {
                namespace: None,
                reason: HoldReason::WriteNotSeen,
                objects: self.awaiting_writes,
                waits_for: None,
            }));
        let held_back = &mut stats.held_back;
        held_back.sort_by(|a, b| (&a.namespace, a.reason).cmp(&(&b.namespace, b.reason)));
        stats
    }
}
