//! The ladder of recovery: when one step fails twice, a stronger one is tried.

use crate::{error::Failure, feed::Rediscovery};

/// What must succeed before a watch may go on from where the last one ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Rung {
    Nothing,
    /// A probe must show that the server has reached the cursors, since it may be another server or
    /// a restored one. A watch from a version that it has not reached would be silent, not refused.
    Probe,
    /// A new list is needed, since the changes after the cursors cannot be fetched or cannot be
    /// applied.
    Relist,
}

/// The steps whose failures are counted apart, since another's success says nothing about them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Attempt {
    Watch,
    Probe,
    /// A list of one namespace, or one that checks deletes.
    PartialList,
    List,
}

pub(super) struct Recovery {
    pub(super) rung: Rung,
    /// For each [`Attempt`], its failures in a row.
    strikes: [u32; 4],
}

impl Recovery {
    pub(super) fn new() -> Self {
        Self {
            rung: Rung::Relist,
            strikes: [0; 4],
        }
    }

    pub(super) fn climb(&mut self, rung: Rung) {
        self.rung = self.rung.max(rung);
    }

    pub(super) fn has_failed(&self, attempt: Attempt) -> bool {
        self.strikes[attempt as usize] >= 1
    }

    pub(super) fn has_failed_twice(&self, attempt: Attempt) -> bool {
        self.strikes[attempt as usize] >= 2
    }

    /// Whether the next probe is sent as the first request of a real list. Every third is, so that
    /// a feed which could list is never held back by a probe. The others are not, since a page
    /// costs the server more.
    pub(super) fn probes_as_list(&self) -> bool {
        self.strikes[Attempt::Probe as usize] % 3 == 2
    }

    pub(super) fn succeed(&mut self, attempt: Attempt) {
        self.strikes[attempt as usize] = 0;
        match (attempt, self.rung) {
            (Attempt::List, _) => (self.rung, self.strikes) = (Rung::Nothing, [0; 4]),
            (Attempt::Probe, Rung::Probe) => self.rung = Rung::Nothing,
            _ => {}
        }
    }

    /// Notes a failure, and chooses the next rung. It may return a reason to ask discovery about
    /// the kind, which is the last resort after a list.
    pub(super) fn fail(&mut self, attempt: Attempt, failure: &Failure) -> Option<Rediscovery> {
        let is_general = failure.is_general();
        let strikes = &mut self.strikes[attempt as usize];
        *strikes = strikes.saturating_add(u32::from(!is_general || attempt == Attempt::Probe));
        let again = self.has_failed_twice(attempt) && !is_general;

        // These failures do not lead to a relist, which would not help. If a list could succeed
        // where probes fail, the probe that is sent as a list finds that out.
        let is_beyond_a_list = matches!(
            (attempt, failure),
            (Attempt::Probe, Failure::Connection(_))
                | (Attempt::Probe | Attempt::Watch, Failure::Forbidden { .. })
        );
        let relists =
            attempt == Attempt::List || failure.loses_cursor() || again && !is_beyond_a_list;
        self.climb(if relists { Rung::Relist } else { Rung::Probe });

        let is_refused = failure.is_refusal_of_form();
        match failure {
            _ if failure.code() == Some(404) => Some(Rediscovery::Gone),
            _ if *failure == Failure::WRONG_SCOPE => Some(Rediscovery::Changed),
            _ => (attempt == Attempt::List && again && is_refused).then_some(Rediscovery::Changed),
        }
    }
}
