//! Two coarse clocks, so that a read can note when it happened without asking the system.

use std::{
    sync::atomic::{AtomicU16, AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

/// How often the cache looks for what is no longer used.
pub(crate) const TICK: Duration = Duration::from_secs(10);
/// What has not been used for more ticks than this is released.
pub(crate) const IDLE_TICKS: u16 = 6;

/// A reading of the clock; 0 stands for never. It wraps after a week, and the worst that this can
/// do is to keep an object for a minute that was read only once.
pub(super) type Tick = u16;

/// A clock that counts decoded bytes instead of time. It orders the reads within one tick, which
/// matters while objects compete for room. It wraps after a thousand times the budget.
pub(super) type Volume = u16;

pub(super) struct Clock {
    tick: AtomicU16,
    volume: AtomicU16,
    decoded_bytes: AtomicUsize,
}

impl Clock {
    pub(super) fn new() -> Self {
        Self {
            tick: AtomicU16::new(1),
            volume: AtomicU16::new(0),
            decoded_bytes: AtomicUsize::new(0),
        }
    }

    #[inline]
    pub(super) fn now(&self) -> Tick {
        self.tick.load(Relaxed)
    }

    #[inline]
    pub(super) fn volume(&self) -> Volume {
        self.volume.load(Relaxed)
    }

    pub(super) fn volume_since(&self, then: Volume) -> Volume {
        self.volume().wrapping_sub(then)
    }

    /// Moves the volume on by one for each 64th of the budget that is decoded.
    pub(super) fn note_decode(&self, bytes: usize, budget: usize) {
        let (step, before) = (
            (budget / 64).max(1),
            self.decoded_bytes.fetch_add(bytes, Relaxed),
        );
        let steps = (before % step + bytes) / step;
        if steps > 0 {
            self.volume.fetch_add(steps as Volume, Relaxed);
        }
    }

    /// Moves the clock on by one tick. Only one task calls this.
    pub(super) fn advance(&self) {
        self.tick.store(self.now().wrapping_add(1).max(1), Relaxed);
    }

    #[inline]
    pub(super) fn is_within(&self, ticks: u16, then: Tick) -> bool {
        then != 0 && self.now().wrapping_sub(then) <= ticks
    }

    #[inline]
    pub(super) fn is_recent(&self, then: Tick) -> bool {
        self.is_within(IDLE_TICKS, then)
    }

    /// Sets a stamp to now, and says whether its old value was recent.
    #[inline]
    pub(super) fn renew(&self, stamp: &AtomicU16) -> bool {
        let then = stamp.load(Relaxed);
        // A needless store is avoided, since threads can share a cache line only while they just
        // read it.
        if then != self.now() {
            stamp.store(self.now(), Relaxed);
        }
        self.is_recent(then)
    }
}
