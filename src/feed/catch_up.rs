//! Whether a feed has brought all that its server had at some moment.
//!
//! A replica asks this of every feed when it gains a name. A list that began later is proof. So is a
//! cursor that has reached the version which a later probe found. A watch need not bring that version,
//! even as a bookmark, so the third proof is a watch that is opened after the probe, and which the
//! server ends with nothing sent.

use crate::store::Version;

/// Counts the times that a kind has been asked to catch up.
pub(super) type Moment = u64;

/// What a feed that is behind needs next.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Lack {
    /// The version to reach.
    Goal,
    /// Proof that it has all up to this version, which goes with this moment.
    Proof(Version, Moment),
}

pub(super) struct CatchUp {
    /// The feed has brought all from before this moment. Until its first list, it has nothing older.
    reached: Moment,
    /// It has reached that moment once it has applied this version.
    goal: Option<(Version, Moment)>,
    /// Nobody waits for it to reach this moment any longer, so it must not be read until it has.
    overdue: Moment,
}

impl Default for CatchUp {
    fn default() -> Self {
        Self {
            reached: Moment::MAX,
            goal: None,
            overdue: 0,
        }
    }
}

impl CatchUp {
    pub(super) fn lack(&self, now: Moment) -> Option<Lack> {
        (self.reached < now).then_some(match self.goal {
            Some((version, moment)) => Lack::Proof(version, moment),
            None => Lack::Goal,
        })
    }

    pub(super) fn is_overdue(&self) -> bool {
        self.reached < self.overdue
    }

    pub(super) fn has_given_up_on(&self, moment: Moment) -> bool {
        self.overdue >= moment
    }

    pub(super) fn give_up_on(&mut self, moment: Moment) {
        self.overdue = moment;
    }

    pub(super) fn note_reached(&mut self, moment: Moment) {
        (self.reached, self.goal) = (moment, None);
    }

    pub(super) fn set_goal(&mut self, version: Version, moment: Moment) {
        self.goal = Some((version, moment));
    }

    /// Says whether that has reached the goal.
    pub(super) fn note_applied(&mut self, applied: Option<Version>) -> bool {
        let met = self.goal.take_if(|(version, _)| applied >= Some(*version));
        met.inspect(|(_, moment)| self.reached = *moment).is_some()
    }
}
