//! The queue's own forms of time, which are small since each key has some.

use std::{
    num::NonZeroU32,
    ops::{Add, Sub},
    time::Duration,
};

/// Nanoseconds since any fixed moment. It is half the size of an `Instant`, and each key has two.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::controller) struct Time(u64);

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, delay: Duration) -> Self {
        let nanos = u64::try_from(delay.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

impl Sub for Time {
    type Output = Duration;

    fn sub(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }
}

/// A [`Time`] to within 134 ms, rounded up.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct CoarseTime(NonZeroU32);

impl CoarseTime {
    const SHIFT: u32 = 27;

    pub(super) fn time(self) -> Time {
        Time(u64::from(self.0.get()) << Self::SHIFT)
    }
}

impl From<Time> for CoarseTime {
    fn from(time: Time) -> Self {
        let ticks = u32::try_from(time.0 >> Self::SHIFT).unwrap_or(u32::MAX);
        Self(NonZeroU32::MIN.saturating_add(ticks))
    }
}
