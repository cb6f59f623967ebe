//! How far a feed may have fallen behind its watches, while it did other things than read them.

use std::time::Duration;

use tokio::time::Instant;

use crate::{error::Failure, transport::Trouble};

/// After this long, the watches are read before anything that can wait.
const LONG: Duration = Duration::from_secs(2);
/// After this long, the feed's branches are stale.
const TOLERATED: Duration = Duration::from_secs(10);
/// A watch that has brought nothing for this long has no backlog.
const QUIET: Duration = Duration::from_millis(250);
/// If it is never quiet, and no version shows its backlog, it is read for as long as it was left, up
/// to this.
const LONGEST_READING: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Reading {
    began: Instant,
    last_line: Instant,
    /// The last line was older than a version that the server is known to have had.
    is_behind: bool,
}

/// The default is no lag.
#[derive(Default)]
pub(super) struct Lag {
    since: Option<Instant>,
    /// It is set while the feed is back at its watches.
    reading: Option<Reading>,
    is_stale: bool,
}

impl Lag {
    pub(super) fn begin_step(&mut self, reads_watches: bool, now: Instant) {
        if !reads_watches {
            self.since.get_or_insert(now);
            self.reading = None;
        } else if self.since.is_some() {
            self.reading.get_or_insert(Reading {
                began: now,
                last_line: now,
                is_behind: false,
            });
        }
    }

    /// If the step has brought a line, `is_behind` says whether that was of a backlog.
    pub(super) fn end_step(&mut self, is_behind: Option<bool>, now: Instant) {
        self.is_stale |= self.stale_at().is_some_and(|at| at <= now);
        if let Some((reading, is_behind)) = self.reading.as_mut().zip(is_behind) {
            (reading.last_line, reading.is_behind) = (now, is_behind);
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
        let (since, reading) = self.since.zip(self.reading)?;
        let when_quiet = reading.last_line + QUIET;
        Some(match reading.is_behind {
            true => when_quiet,
            false => when_quiet.min(reading.began + (reading.began - since).min(LONGEST_READING)),
        })
    }

    /// When the branches become stale, if the current step goes on until then.
    pub(super) fn stale_at(&self) -> Option<Instant> {
        let is_behind = self.reading.is_none_or(|reading| reading.is_behind);
        Some(self.since.filter(|_| is_behind && !self.is_stale)? + TOLERATED)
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
