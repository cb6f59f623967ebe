//! How far a feed may have fallen behind its watches, while it did other things than read them.

use std::time::Duration;

use tokio::time::Instant;

use super::ACCEPTED;
use crate::{error::Failure, transport::Trouble};

/// After this long, the watches are read before anything that can wait.
const LONG: Duration = Duration::from_secs(2);
/// After this long, the feed's branches are stale.
const TOLERATED: Duration = Duration::from_secs(10);
/// A watch that has brought nothing for this long has no backlog.
const QUIET: Duration = Duration::from_millis(20);
/// One that is never quiet is read for as long as it was left, up to this.
const LONGEST_READING: Duration = Duration::from_secs(5);

/// The default is no lag.
#[derive(Default)]
pub(super) struct Lag {
    since: Option<Instant>,
    /// When the feed went back to its watches, and when they last brought a line.
    reading: Option<(Instant, Instant)>,
    is_stale: bool,
}

impl Lag {
    pub(super) fn begin_step(&mut self, reads_watches: bool, now: Instant) {
        if !reads_watches {
            self.since.get_or_insert(now);
            self.reading = None;
        } else if self.since.is_some() {
            self.reading.get_or_insert((now, now));
        }
    }

    pub(super) fn end_step(&mut self, has_heard: bool, now: Instant) {
        self.is_stale |= self.stale_at().is_some_and(|at| at <= now);
        if let Some((_, last_line)) = self.reading.as_mut().filter(|_| has_heard) {
            *last_line = now;
        }
        if self.ends_at().is_some_and(|at| at <= now) {
            *self = Self::default();
        }
    }

    pub(super) fn is_long(&self, now: Instant) -> bool {
        self.since.is_some_and(|since| since + LONG <= now)
    }

    /// When the watches count as read, if the feed stays with them.
    pub(super) fn ends_at(&self) -> Option<Instant> {
        let (since, (began, last_line)) = self.since.zip(self.reading)?;
        let when_quiet = (began + ACCEPTED).max(last_line + QUIET);
        Some(when_quiet.min(began + (began - since).min(LONGEST_READING)))
    }

    /// When the branches become stale, if the current step goes on until then.
    pub(super) fn stale_at(&self) -> Option<Instant> {
        Some(
            self.since
                .filter(|_| self.reading.is_none() && !self.is_stale)?
                + TOLERATED,
        )
    }

    /// Since when the branches have been stale, if they are.
    pub(super) fn stale_since(&self) -> Option<Instant> {
        self.since.filter(|_| self.is_stale)
    }

    /// What health reports once they are stale.
    pub(super) fn as_trouble(&self) -> Option<Trouble> {
        Some(Trouble::after(None, Failure::UNWATCHED, self.since?))
    }
}
