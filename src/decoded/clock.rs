//! A coarse clock, so that a read can note its time without asking the system.

use std::{
    sync::atomic::{AtomicU16, Ordering::Relaxed},
    time::Duration,
};

/// How often the cache looks for what is no longer used.
pub(crate) const TICK: Duration = Duration::from_secs(10);
/// What has not been used for more ticks than this is released.
pub(crate) const IDLE_TICKS: u16 = 6;

/// A reading of the clock; 0 stands for never. It wraps after a week, and the worst that this can
/// do is to keep an object for a minute that was read only once.
pub(super) type Tick = u16;

pub(super) struct Clock(AtomicU16);

impl Clock {
    pub(super) fn new() -> Self {
        Self(AtomicU16::new(1))
    }

    #[inline]
    pub(super) fn now(&self) -> Tick {
        self.0.load(Relaxed)
    }

    /// Only one task calls this.
    pub(super) fn advance(&self) {
        self.0.store(self.now().wrapping_add(1).max(1), Relaxed);
    }

    #[inline]
    pub(super) fn is_within(&self, ticks: u16, then: Tick) -> bool {
        then != 0 && self.now().wrapping_sub(then) <= ticks
    }

    #[inline]
    pub(super) fn is_recent(&self, then: Tick) -> bool {
        self.is_within(IDLE_TICKS, then)
    }

    /// Sets a stamp to now, and says whether it was recent.
    #[inline]
    pub(super) fn renew(&self, stamp: &AtomicU16) -> bool {
        let then = stamp.load(Relaxed);
        // Threads that only read a cache line can share it.
        if then != self.now() {
            stamp.store(self.now(), Relaxed);
        }
        self.is_recent(then)
    }
}
