//! Finds the loops whose writes look like outside changes, as those through a plain client do.
//!
//! An object that is part of one changes only while its readers run, or just after. So after very
//! many such changes all its readers wait for a second. If it falls silent meanwhile, they wait
//! longer. If not, it is busy, and they go on running once a second.

use std::time::Duration;

use hashbrown::HashMap;

use super::{
    Time,
    loops::{CERTAIN, pause},
    trim,
};
use crate::cache::hooks::Sweeps;

/// A change that comes this soon after a reconcile may be its doing.
pub(super) const PROMPT: Duration = Duration::from_secs(2);
/// A script that edits an object and waits for the result is in lockstep too, so this is generous.
const FREE_CHANGES: u16 = 256;

#[derive(Default)]
struct Streak {
    changes: u16,
    changed_at: Time,
    /// How many pauses there have been, and when the last one ends.
    pauses: u8,
    paused_until: Time,
    readers: usize,
}

/// By a hash of the object that changes.
#[derive(Default)]
pub(super) struct Lockstep {
    streaks: HashMap<u64, Streak>,
    sweeps: Sweeps,
}

impl Lockstep {
    /// Takes an outside change that concerns so many readers. `is_prompt` says that one of them is
    /// running or has just run. It gives how long they wait, and whether that is for a certain loop.
    pub(super) fn judge(
        &mut self,
        object: u64,
        (readers, is_prompt): (usize, bool),
        now: Time,
    ) -> (Duration, bool) {
        let mut streak = self.streaks.remove(&object).unwrap_or_default();
        let is_pausing = now < streak.paused_until;
        if !is_prompt && !is_pausing {
            return (Duration::ZERO, false);
        }
        if !is_pausing {
            if streak.changed_at + pause(streak.pauses) / 2 > streak.paused_until {
                streak.pauses = 0;
            }
            streak.changes = streak.changes.saturating_add(1);
            if streak.changes > FREE_CHANGES {
                streak.pauses = streak.pauses.saturating_add(1);
                streak.paused_until = now + pause(streak.pauses);
            }
        }
        (streak.changed_at, streak.readers) = (now, streak.readers.max(readers));
        let wait = if is_prompt {
            streak.paused_until - now
        } else {
            Duration::ZERO
        };
        let verdict = (wait, streak.pauses > CERTAIN);
        if self.sweeps.is_due(self.streaks.len()) {
            (self.streaks)
                .retain(|_, own| now < own.changed_at.max(own.paused_until) + super::LONG);
            trim(&mut self.streaks);
            self.sweeps.note_done(self.streaks.len());
        }
        self.streaks.insert(object, streak);
        verdict
    }

    /// How many readers wait for an object that has been silent through their last pauses.
    pub(super) fn count(&self, now: Time) -> usize {
        let paused = self
            .streaks
            .values()
            .filter(|own| own.pauses > 2 && now < own.paused_until + PROMPT);
        paused.map(|own| own.readers).sum()
    }
}
