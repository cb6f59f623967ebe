//! What a controller says about itself.

use std::{fmt, time::Duration};

use crate::BranchHealth;

/// The state of a controller at one moment, and its counts since it started. It comes from
/// [`Handle::stats`](super::Handle::stats).
///
/// These are plain values, so that any metrics library can export them.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Stats {
    /// Objects that wait for their turn because of a change, or a requeue within 30 s of one.
    pub queued_high: usize,
    /// Objects that wait for their turn because of routine work, such as a first list, a resync or
    /// a periodic requeue.
    pub queued_low: usize,
    /// Objects with a requeue, a retry, a debounce or a deferred trigger that is not due yet.
    pub delayed: usize,
    /// Objects whose triggers are slowed down, because they seem to be in a [loop](super::Error::Loop).
    pub looping: usize,
    /// Reconciles under way.
    pub running: usize,
    /// For how long the oldest of them has run; zero if there is none.
    pub longest_running: Duration,
    /// The objects that are not being reconciled, by namespace and then by reason.
    ///
    /// It counts only objects that are cached. So it does not show a namespace in which the primary
    /// kind itself is forbidden, but the cache's [`Health`](crate::Health) does.
    pub held_back: Vec<HeldBack>,
    /// Reconciles that returned `Ok`.
    pub succeeded: u64,
    /// Reconciles that returned an error.
    pub failed: u64,
    /// Reconciles that the [time-out](super::Controller::timeout) stopped.
    pub timed_out: u64,
    /// Reconciles that panicked, or whose error policy did.
    pub panicked: u64,
    /// Reconciles that started because the delay after a failure had passed.
    pub retries: u64,
    /// How long each reconcile waited for its turn once it was due.
    pub waited: Histogram,
    /// How long each reconcile ran.
    pub duration: Histogram,
}

/// The objects of one namespace that are not being reconciled for one reason.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct HeldBack {
    /// `None` for cluster-scoped objects. A Namespace that waits for a sync counts as being in itself.
    pub namespace: Option<String>,
    /// Why they are held back.
    pub reason: HoldReason,
    /// How many they are.
    pub objects: usize,
    /// With [`HoldReason::NotSynced`], a branch that they wait for.
    pub waits_for: Option<BranchHealth>,
}

/// Why an object is not being reconciled.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
#[non_exhaustive]
pub enum HoldReason {
    /// A branch that it needs has not synced, or is stale.
    NotSynced,
    /// It does not decode or cannot be read.
    Unreadable,
    /// Its last reconcile ended in a [final](super::Backoff::final_when) error.
    FinalError,
    /// Another replica is responsible for it, as is the case for every object on a standby. These
    /// objects are counted together, with no namespace.
    OtherReplica,
    /// The cache has yet to show a write. These objects are counted together, with no namespace.
    WriteNotSeen,
}

/// As the value of a metric's label: `not_synced`, `unreadable`, `final_error`, `other_replica` or
/// `write_not_seen`.
impl fmt::Display for HoldReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::NotSynced => "not_synced",
            Self::Unreadable => "unreadable",
            Self::FinalError => "final_error",
            Self::OtherReplica => "other_replica",
            Self::WriteNotSeen => "write_not_seen",
        })
    }
}

/// The upper bound of each bucket, in seconds.
#[rustfmt::skip]
const BOUNDS: [f64; 18] = [
    0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5,
    1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 1800.0, f64::INFINITY,
];

/// Durations, counted in buckets from a millisecond to half an hour.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram([(u64, Duration); BOUNDS.len()]);

impl Histogram {
    /// How many durations it has.
    pub fn count(&self) -> u64 {
        self.0.iter().map(|(count, _)| count).sum()
    }

    /// Their sum.
    pub fn sum(&self) -> Duration {
        let sums = self.0.iter().map(|(_, sum)| *sum);
        sums.fold(Duration::ZERO, Duration::saturating_add)
    }

    /// Returns each bucket's upper bound in seconds, and how many durations lie between the bound
    /// before and this one. The counts are not cumulative. The bounds rise, and the last is
    /// infinite.
    pub fn buckets(&self) -> impl Iterator<Item = (f64, u64)> {
        BOUNDS.into_iter().zip(self.0.map(|(count, _)| count))
    }

    pub(super) fn record(&mut self, duration: Duration) {
        let bucket = BOUNDS.partition_point(|bound| *bound < duration.as_secs_f64());
        let (count, sum) = &mut self.0[bucket];
        (*count, *sum) = (*count + 1, sum.saturating_add(duration));
    }

    /// For each bucket that has grown, the mean of its new durations in seconds, and their number.
    pub(crate) fn since(&self, earlier: &Self) -> impl Iterator<Item = (f64, u64)> {
        let pairs = self.0.into_iter().zip(earlier.0);
        pairs
            .filter(|(now, then)| now.0 > then.0)
            .map(|(now, then)| {
                let count = now.0 - then.0;
                ((now.1 - then.1).as_secs_f64() / count as f64, count)
            })
    }
}
