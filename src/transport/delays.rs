//! How long to wait before something is tried again. Nothing here reads a clock.

use std::time::Duration;

use tokio::time::Instant;

#[derive(Debug, Clone, Copy)]
pub(crate) struct Delays {
    pub(crate) first: Duration,
    pub(crate) longest: Duration,
}

impl Delays {
    pub(crate) const DEFAULT: Self = Self {
        first: Duration::from_secs(1),
        longest: Duration::from_secs(300),
    };

    /// Returns the delay after this many failures in a row. `jitter`, from 0 to 1, takes up to a
    /// quarter off it.
    pub(crate) fn after(self, failures: u8, jitter: f64) -> Duration {
        let factor = 2_u32.saturating_pow(failures.saturating_sub(1).into());
        let delay = self.first.saturating_mul(factor).min(self.longest);
        delay - (delay / 4).mul_f64(jitter)
    }
}

/// A time during which something that has failed is not tried.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Cooldown(Option<Instant>);

impl Cooldown {
    pub(crate) fn until(end: Instant) -> Self {
        Self(Some(end))
    }

    pub(crate) fn is_on(self, now: Instant) -> bool {
        Some(now) < self.0
    }
}
