//! Tells a loop from a busy input by the *depth* of a trigger, and says how long it waits.
//!
//! A change from outside has depth 0, and one that a reconcile made has that reconcile's depth plus
//! one. So has another process's answer to a write, for as long as that process falls silent while
//! the object waits.

use std::time::Duration;

use hashbrown::HashMap;

use super::{Time, trim};
use crate::{
    cache::hooks::{Delays, Sweeps},
    syntax::key::Key,
};

/// Up to this depth a trigger is so close to an outside change that it never waits.
pub(super) const FRESH: u8 = 2;
/// The depth of a reconcile that answers no change, such as a requeue. Its writes are not fresh, or
/// each requeue would set a loop going again.
pub(super) const ROUTINE: u8 = FRESH + 1;
/// Up to this depth a trigger waits only if its object is known to be in a loop.
const FREE: u8 = 8;
/// An object's depth grows by this much at most from one write to its next. So many objects that
/// each write once do not add up to a loop.
const STRIDE: u8 = 2;
/// From this pause on a loop is reported. A long chain ends before it. If another process takes part,
/// it must first have been silent through that pause.
pub(super) const CERTAIN: u8 = 4;
/// An object counts as in a loop for this long after its last deep trigger.
const MEMORY: Duration = Duration::from_secs(15 * 60);
/// A rival's changes within this time count as one answer.
const ANSWER: Duration = Duration::from_secs(1);
/// A rival that changes the same fields may be several replicas, and answer this often.
const MOST_ANSWERS: u8 = 3;

/// Where a trigger comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::controller) enum Origin {
    /// It tells of no change.
    Routine,
    Outside,
    /// Somebody outside seems to answer this object's writes, in the same fields if `is_contested`.
    Rival {
        is_contested: bool,
    },
    /// A reconcile of this depth has written. It was the object's own, if `is_own`.
    Reconcile {
        depth: u8,
        is_own: bool,
    },
}

pub(super) struct Verdict {
    /// The depth of the reconcile that answers the trigger.
    pub(super) depth: u8,
    pub(super) pause: Duration,
    /// The object is in a loop beyond reasonable doubt.
    pub(super) is_loop: bool,
}

/// An object that has had a deep trigger.
struct Looping {
    /// The greatest at which it has written.
    depth: u8,
    confirmed_at: Time,
    has_rival: bool,
    /// How often a rival has answered since the last reconcile started, and when it last did.
    answers: (u8, Time),
}

#[derive(Default)]
pub(super) struct Loops {
    looping: HashMap<Key, Looping>,
    sweeps: Sweeps,
}

impl Verdict {
    fn now(depth: u8) -> Self {
        Self {
            depth,
            pause: Duration::ZERO,
            is_loop: false,
        }
    }
}

/// The pauses count from 1. They double, and once a loop is certain, grow fourfold.
pub(super) fn pause(number: u8) -> Duration {
    let steps = number.saturating_add(number.saturating_sub(CERTAIN - 1));
    Delays::DEFAULT.after(steps, 0.0)
}

impl Looping {
    fn is_current(&self, now: Time) -> bool {
        now < self.confirmed_at + MEMORY
    }

    /// Notes a rival's change, and says whether they have come too often to be answers.
    fn is_busy(&mut self, is_contested: bool, now: Time) -> bool {
        let (count, last) = &mut self.answers;
        if *count == 0 || *last + ANSWER <= now {
            (*count, *last) = (count.saturating_add(1), now);
        }
        *count > if is_contested { MOST_ANSWERS } else { 1 }
    }
}

impl Loops {
    fn known(&mut self, key: &Key, now: Time) -> Option<&mut Looping> {
        self.looping.get_mut(key).filter(|own| own.is_current(now))
    }

    /// `last` is the depth of the object's last reconcile that wrote, or of the one that is running.
    pub(super) fn judge(&mut self, key: &Key, origin: Origin, last: u8, now: Time) -> Verdict {
        let depth = match origin {
            Origin::Routine => return Verdict::now(ROUTINE),
            Origin::Outside => 0,
            Origin::Rival { is_contested }
                if self
                    .known(key, now)
                    .is_some_and(|own| own.is_busy(is_contested, now)) =>
            {
                0
            }
            Origin::Rival { .. } => last.saturating_add(1),
            Origin::Reconcile { depth, .. } => depth.saturating_add(1),
        };
        if depth <= FRESH {
            return Verdict::now(depth);
        }
        let (known, reach) = (
            self.known(key, now).map(|own| own.depth),
            last.saturating_add(STRIDE),
        );
        let level = depth.max(known.map_or(0, |known| known.saturating_add(1)));
        // An object that only looks on waits as the loop does, but is no part of it.
        let takes_part = known.is_some() || reach > FREE;
        let is_rival = matches!(origin, Origin::Rival { .. });
        if takes_part && depth > FREE {
            self.confirm(key, is_rival, now);
        }
        let number = level.saturating_sub(FREE);
        let has_rival = self.known(key, now).is_some_and(|own| own.has_rival);
        Verdict {
            depth: if takes_part {
                level
            } else {
                depth.min(reach.max(ROUTINE))
            },
            pause: if number > 0 {
                pause(number)
            } else {
                Duration::ZERO
            },
            is_loop: takes_part && last > FREE && number >= CERTAIN + u8::from(has_rival),
        }
    }

    fn confirm(&mut self, key: &Key, is_rival: bool, now: Time) {
        if let Some(known) = self.known(key, now) {
            (known.confirmed_at, known.has_rival) = (now, known.has_rival || is_rival);
            return;
        }
        if self.sweeps.is_due(self.looping.len()) {
            self.looping.retain(|_, own| own.is_current(now));
            trim(&mut self.looping);
            self.sweeps.note_done(self.looping.len());
        }
        let looping = Looping {
            depth: FREE,
            confirmed_at: now,
            has_rival: is_rival,
            answers: (is_rival.into(), now),
        };
        self.looping.insert(key.clone(), looping);
    }

    /// Gives the depth of a reconcile that starts for triggers of this depth. An outside change may
    /// call for several steps, so the object starts afresh.
    pub(super) fn start(&mut self, key: &Key, depth: u8, now: Time) -> u8 {
        if depth <= FRESH {
            self.forget(key);
        }
        self.known(key, now).map_or(depth, |known| {
            known.answers.0 = 0;
            depth.max(known.depth)
        })
    }

    /// `written_at` is the reconcile's depth, if it wrote.
    pub(super) fn finish(&mut self, key: &Key, written_at: Option<u8>) {
        match (self.looping.get_mut(key), written_at) {
            (Some(known), Some(depth)) => known.depth = known.depth.max(depth),
            (Some(_), None) => self.forget(key),
            (None, _) => {}
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        if self.looping.remove(key).is_some() {
            trim(&mut self.looping);
        }
    }

    pub(super) fn count(&self, now: Time) -> usize {
        self.looping
            .values()
            .filter(|own| own.is_current(now))
            .count()
    }
}
