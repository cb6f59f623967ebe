//! Finds the loops whose writes look like outside changes, as those through a plain client do.
//!
//! An object that is part of one changes only while its readers run, or just after. So after very
//! many such changes all its readers wait for a second. If it falls silent meanwhile, they wait
//! longer. If not, it is busy, and they go on running once a second.
//!
//! Such objects pause together if they have a reader in common, which may write them all.

use std::time::Duration;

use hashbrown::HashMap;

use super::{
    LONG, Time,
    loops::{CERTAIN, pause},
    trim,
};
use crate::{cache::hooks::Sweeps, syntax::key::Key};

/// A change that comes this soon after a reconcile may be its doing.
pub(super) const PROMPT: Duration = Duration::from_secs(2);
/// A script that edits an object and waits for the result is in lockstep too, so this is generous.
const FREE_CHANGES: u16 = 256;
/// A break of this length ends a streak that has had no pause, whatever its readers were doing.
const BREAK: Duration = Duration::from_secs(10);

struct Streak {
    changes: u16,
    changed_at: Time,
    /// The group that it pauses with, which is known by the hash of one of its objects.
    group: u64,
}

#[derive(Default)]
struct Group {
    changed_at: Time,
    /// How many pauses there have been, and when the last one ends.
    pauses: u8,
    paused_until: Time,
}

#[derive(Default)]
pub(super) struct Lockstep {
    /// By a hash of the object that changes.
    streaks: HashMap<u64, Streak>,
    groups: HashMap<u64, Group>,
    /// The group of each reader that has been made to pause.
    readers: HashMap<Key, u64>,
    sweeps: Sweeps,
}

impl Group {
    fn is_over(&self, now: Time) -> bool {
        self.changed_at.max(self.paused_until) + LONG <= now
    }

    fn judge(&mut self, is_prompt: bool, now: Time) -> (Duration, bool) {
        if !is_prompt {
            // It is somebody else's doing, and more of that may follow while the readers answer it.
            self.paused_until = self.paused_until.min(now + pause(1));
        } else if self.paused_until <= now {
            if self.changed_at + pause(self.pauses) / 2 > self.paused_until || self.is_over(now) {
                self.pauses = 0;
            }
            self.pauses = self.pauses.saturating_add(1);
            self.paused_until = now + pause(self.pauses);
        }
        self.changed_at = now;
        match is_prompt {
            true => (self.paused_until - now, self.pauses > CERTAIN),
            false => (Duration::ZERO, false),
        }
    }
}

impl Streak {
    fn is_over(&self, groups: &HashMap<u64, Group>, now: Time) -> bool {
        let group = groups
            .get(&self.group)
            .filter(|_| self.changes > FREE_CHANGES);
        group.map_or(self.changed_at + BREAK <= now, |group| group.is_over(now))
    }
}

impl Lockstep {
    /// Takes an outside change that concerns these readers. `is_prompt` says that one of them is
    /// answering a change or just has. It gives how long they wait, and whether that is for a certain loop.
    pub(super) fn judge(
        &mut self,
        object: u64,
        (readers, is_prompt): (&[Key], bool),
        now: Time,
    ) -> (Duration, bool) {
        self.sweep(now);
        let streak = self
            .streaks
            .remove(&object)
            .filter(|own| !own.is_over(&self.groups, now));
        let group = streak.as_ref().and_then(|own| self.groups.get(&own.group));
        if !is_prompt && group.is_none_or(|group| group.paused_until <= now) {
            return (Duration::ZERO, false);
        }
        let (changes, mut group) = streak.map_or((0, object), |own| (own.changes, own.group));
        let (changes, mut verdict) = (changes.saturating_add(1), (Duration::ZERO, false));
        if changes > FREE_CHANGES {
            let theirs = readers.iter().filter_map(|reader| self.readers.get(reader));
            group = theirs.fold(group, |least, group| least.min(*group));
            (self.readers).extend(readers.iter().map(|reader| (reader.clone(), group)));
            verdict = self.groups.entry(group).or_default().judge(is_prompt, now);
        }
        self.streaks.insert(
            object,
            Streak {
                changes,
                changed_at: now,
                group,
            },
        );
        verdict
    }

    fn sweep(&mut self, now: Time) {
        if self.sweeps.is_due(self.streaks.len() + self.readers.len()) {
            self.streaks
                .retain(|_, own| !own.is_over(&self.groups, now));
            self.groups.retain(|_, own| !own.is_over(now));
            self.readers
                .retain(|_, group| self.groups.contains_key(group));
            trim(&mut self.streaks);
            trim(&mut self.groups);
            trim(&mut self.readers);
            self.sweeps
                .note_done(self.streaks.len() + self.readers.len());
        }
    }

    pub(super) fn forget(&mut self, reader: &Key) {
        self.readers.remove(reader);
    }

    /// How many readers wait for an object that has been silent through their last pauses.
    pub(super) fn count(&self, now: Time) -> usize {
        let groups = self
            .readers
            .values()
            .filter_map(|group| self.groups.get(group));
        groups
            .filter(|own| own.pauses > 2 && now < own.paused_until + PROMPT)
            .count()
    }
}
