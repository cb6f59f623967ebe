//! Tells a loop from a busy input, and says how long a trigger that may be part of one waits.
//!
//! Within one process a loop shows in the *depth* of a trigger: a change from outside has depth 0,
//! and one that a reconcile made has that reconcile's depth plus one. A loop through another process
//! shows in its *lockstep*: an outside change follows each reconcile at once, and none comes while
//! the object waits.

use std::time::Duration;

use hashbrown::HashMap;

use super::{Time, trim};
use crate::{cache::hooks::Delays, syntax::key::Key};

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
/// From this pause on, which is the fourth, a loop is reported. A long chain ends before it.
const CERTAIN: u8 = FREE + 4;
/// An object counts as in a loop for this long after its last deep trigger.
const MEMORY: Duration = Duration::from_secs(15 * 60);

/// An outside change that comes this soon after a reconcile may be an answer to it.
const PROMPT: Duration = Duration::from_secs(2);
/// How many reconciles in a row may be answered before there is a pause. One that is known to have
/// written counts as `WRITE` of them; the others may have written through another client.
const FREE_ROUNDS: u8 = 64;
const WRITE: u8 = 8;
/// More outside changes than this after one reconcile are no answer, but a busy input.
const MOST_ANSWERS: u8 = 4;

/// Where a trigger comes from.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(in crate::controller) enum Origin {
    /// It tells of no change.
    Routine,
    /// The user has asked for it, or it is not known what has changed.
    Unknown,
    Outside,
    /// Somebody outside has changed a field again that this object's reconciles write.
    Rival {
        rounds: u8,
    },
    /// A reconcile of this depth has written. It was the object's own, if `is_own`.
    Reconcile {
        depth: u8,
        is_own: bool,
    },
}

/// What the queue remembers of every object's reconciles.
#[derive(Clone, Copy)]
pub(super) struct Past {
    /// The depth of the last one that wrote.
    pub(super) depth: u8,
    /// Whether the last one wrote.
    pub(super) has_written: bool,
    /// When the last one ended, if that is known. It is now if one is running.
    pub(super) ended: Option<Time>,
}

pub(super) struct Verdict {
    /// The depth of the reconcile that answers the trigger.
    pub(super) depth: u8,
    pub(super) pause: Duration,
    /// The object is in a loop beyond reasonable doubt.
    pub(super) is_loop: bool,
}

#[derive(Default)]
struct Suspect {
    /// Its greatest depth, and when it last had a deep trigger.
    deep: Option<(u8, Time)>,
    lockstep: Option<Lockstep>,
}

#[derive(Default)]
struct Lockstep {
    rounds: u8,
    /// The outside changes since the last reconcile started, and the most that there have been.
    answers: u8,
    most_answers: u8,
    /// How many pauses have passed in silence.
    pauses: u8,
    is_pausing: bool,
    /// When the last reconcile ended.
    ended: Time,
}

#[derive(Default)]
pub(super) struct Loops {
    suspects: HashMap<Key, Suspect>,
    len_after_sweep: usize,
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

fn pause_at(depth: u8) -> Duration {
    // They double, and once the loop is certain, grow fourfold.
    let steps = (depth - FREE).saturating_add(depth.saturating_sub(CERTAIN - 1));
    Delays::DEFAULT.after(steps, 0.0)
}

impl Suspect {
    fn depth(&self, now: Time) -> Option<u8> {
        let (depth, since) = self.deep?;
        (now < since + MEMORY).then_some(depth)
    }
}

impl Loops {
    pub(super) fn judge(&mut self, key: &Key, origin: Origin, past: Past, now: Time) -> Verdict {
        let reach = past.depth.saturating_add(STRIDE);
        let depth = match origin {
            Origin::Routine => return Verdict::now(ROUTINE),
            Origin::Unknown => return Verdict::now(0),
            Origin::Outside => return self.judge_outside(key, past, now),
            Origin::Rival { rounds } => rounds.saturating_sub(1).saturating_mul(STRIDE).min(reach),
            Origin::Reconcile { depth, .. } => depth.saturating_add(1),
        };
        if depth <= FRESH {
            return Verdict::now(depth);
        }
        let known = self.suspects.get(key).and_then(|own| own.depth(now));
        let level = depth.max(known.map_or(0, |known| known.saturating_add(1)));
        // An object that only looks on waits as the loop does, but is no part of it.
        let takes_part = known.is_some() || reach > FREE;
        if takes_part && depth > FREE {
            self.suspect(key, now).deep = Some((known.unwrap_or(FREE), now));
        }
        Verdict {
            depth: if takes_part {
                level
            } else {
                depth.min(reach.max(ROUTINE))
            },
            pause: if level > FREE {
                pause_at(level)
            } else {
                Duration::ZERO
            },
            is_loop: takes_part && level >= CERTAIN && past.depth > FREE,
        }
    }

    fn judge_outside(&mut self, key: &Key, past: Past, now: Time) -> Verdict {
        let known = self
            .suspects
            .get_mut(key)
            .and_then(|own| own.lockstep.take());
        let ended = past.ended.max(known.as_ref().map(|known| known.ended));
        let mut lockstep = known.unwrap_or_default();
        lockstep.answers += 1;
        if ended.is_none_or(|ended| ended + PROMPT < now) || lockstep.answers > MOST_ANSWERS {
            return Verdict::now(0);
        }
        if lockstep.answers == 1 {
            let weight = if past.has_written { WRITE } else { 1 };
            lockstep.rounds = lockstep.rounds.saturating_add(weight);
        }
        // One change more than ever before may well be somebody else's.
        lockstep.is_pausing =
            lockstep.rounds > FREE_ROUNDS && lockstep.answers <= lockstep.most_answers;
        lockstep.most_answers = lockstep.most_answers.max(lockstep.answers);
        lockstep.ended = ended.unwrap_or(now);
        let level = (FREE + 1).saturating_add(lockstep.pauses);
        let verdict = match lockstep.is_pausing {
            true => Verdict {
                depth: if level >= CERTAIN { level } else { 0 },
                pause: pause_at(level),
                is_loop: level >= CERTAIN,
            },
            false => Verdict::now(0),
        };
        self.suspect(key, now).lockstep = Some(lockstep);
        verdict
    }

    fn suspect(&mut self, key: &Key, now: Time) -> &mut Suspect {
        if self.suspects.len() > 2 * self.len_after_sweep + 16 {
            self.suspects.retain(|_, own| {
                let is_in_step = |own: &Lockstep| own.is_pausing || now < own.ended + super::LONG;
                own.depth(now).is_some() || own.lockstep.as_ref().is_some_and(is_in_step)
            });
            trim(&mut self.suspects);
            self.len_after_sweep = self.suspects.len();
        }
        self.suspects.entry(key.clone()).or_default()
    }

    /// Notes that a trigger has waited for as long as it had to.
    pub(super) fn note_pause(&mut self, key: &Key) {
        if let Some(lockstep) = self
            .suspects
            .get_mut(key)
            .and_then(|own| own.lockstep.as_mut())
        {
            lockstep.pauses = lockstep.pauses.saturating_add(lockstep.is_pausing.into());
        }
    }

    /// Gives the depth of a reconcile that starts for triggers of this depth.
    pub(super) fn start(&mut self, key: &Key, depth: u8, now: Time) -> u8 {
        let Some(suspect) = self.suspects.get_mut(key) else {
            return depth;
        };
        if let Some(lockstep) = &mut suspect.lockstep {
            (lockstep.answers, lockstep.is_pausing) = (0, false);
        }
        let known = suspect.depth(now).filter(|_| depth > FRESH);
        depth.max(known.unwrap_or(0))
    }

    /// `written_at` is the reconcile's depth, if it wrote.
    pub(super) fn finish(&mut self, key: &Key, written_at: Option<u8>, now: Time) {
        if let Some(suspect) = self.suspects.get_mut(key) {
            let deep = suspect.deep.zip(written_at);
            suspect.deep = deep.map(|((known, since), depth)| (known.max(depth), since));
            suspect.lockstep.iter_mut().for_each(|own| own.ended = now);
        }
    }

    pub(super) fn forget(&mut self, key: &Key) {
        if self.suspects.remove(key).is_some() {
            trim(&mut self.suspects);
        }
    }

    /// How many objects are slowed down because they seem to be in a loop.
    pub(super) fn count(&self, now: Time) -> usize {
        let is_slowed = |own: &&Suspect| {
            own.depth(now).is_some() || own.lockstep.as_ref().is_some_and(|own| own.is_pausing)
        };
        self.suspects.values().filter(is_slowed).count()
    }
}
