//! Keeps a replica that cannot read the cluster from leading while another could. It has no I/O and
//! reads no clock.
//!
//! Nothing tells a replica how the others are. So an unfit one lets them go first, and if it leads
//! all the same, offers them the Lease from time to time. If none takes it, it does what it can.

use std::time::Duration;

use tokio::time::Instant;

use crate::{BranchHealth, Health, State, cache::hooks::Delays};

/// How long an offer stands. A standby reads the Lease once a second.
const OFFER: Duration = Duration::from_secs(3);
/// The longest time between two offers, in durations of the Lease.
const LONGEST_TERM: u32 = 32;

/// From best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Fitness {
    Fit,
    Syncing,
    /// Some kind cannot be followed, other than in single namespaces, or has yet to be added.
    Broken,
}

impl Fitness {
    pub(super) fn of(health: &Health) -> Self {
        let is_any_kind = |test: &dyn Fn(&BranchHealth) -> bool| {
            let counts = |branch: &BranchHealth| !branch.stood_in_for && test(branch);
            let is_wide = |branch: &&BranchHealth| branch.scope.namespace().is_none();
            let mut kinds = health.named().chunk_by(|a, b| a.kind == b.kind);
            kinds.any(|kind| kind.iter().all(counts) || kind.iter().filter(is_wide).any(counts))
        };
        let fails = |branch: &BranchHealth| {
            branch.too_stale || matches!(branch.state, State::Failed | State::Stale)
        };
        if health.awaits_setup || is_any_kind(&fails) {
            Self::Broken
        } else if is_any_kind(&|branch| fails(branch) || branch.state == State::Syncing) {
            Self::Syncing
        } else {
            Self::Fit
        }
    }
}

/// What its fitness means for a replica in an election.
pub(super) struct Candidacy {
    fitness: Fitness,
    lease_duration: Duration,
    /// Since when it has led though it is broken.
    leads_since: Option<Instant>,
    /// Since when it could have had the Lease.
    free_since: Option<Instant>,
    /// How many offers it has made since it was last fit.
    offers: u8,
    /// It has released the Lease as an offer, and nobody has taken that.
    is_offering: bool,
    is_idle: bool,
    makes_way: bool,
}

impl Candidacy {
    pub(super) fn new(lease_duration: Duration) -> Self {
        Self {
            fitness: Fitness::Fit,
            lease_duration,
            leads_since: None,
            free_since: None,
            offers: 0,
            is_offering: false,
            is_idle: true,
            makes_way: false,
        }
    }

    /// `is_idle` says that no reconcile is running, which an offer would cut short.
    pub(super) fn set_fitness(&mut self, fitness: Fitness, is_idle: bool) {
        (self.fitness, self.is_idle) = (fitness, is_idle);
        if fitness == Fitness::Fit {
            self.offers = 0;
        }
    }

    /// Takes who has the Lease now: this replica, or else another.
    pub(super) fn observe(&mut self, leads: bool, is_taken: bool, now: Instant) {
        if !leads && self.makes_way {
            (self.offers, self.is_offering) = (self.offers.saturating_add(1), true);
        }
        self.is_offering &= !leads && !is_taken;
        let is_broken_leader = leads && self.fitness == Fitness::Broken;
        self.leads_since = is_broken_leader.then(|| self.leads_since.unwrap_or(now));
        // A replica that is never idle must not lead for ever.
        let grace = self.lease_duration * LONGEST_TERM * u32::from(!self.is_idle);
        let is_due = (self.leads_since).is_some_and(|since| since + self.term() + grace <= now);
        self.makes_way = leads && (self.makes_way || is_due);
        self.free_since = (!leads && !is_taken).then(|| self.free_since.unwrap_or(now));
    }

    pub(super) fn may_acquire(&self, now: Instant) -> bool {
        let wait = if self.is_offering {
            OFFER
        } else {
            self.lease_duration
        };
        self.fitness == Fitness::Fit || self.free_since.is_some_and(|since| since + wait <= now)
    }

    /// Whether it is to start no more work, and release the Lease.
    pub(super) fn makes_way(&self) -> bool {
        self.makes_way
    }

    fn term(&self) -> Duration {
        let terms = Delays {
            first: self.lease_duration,
            longest: self.lease_duration * LONGEST_TERM,
        };
        terms.after(self.offers.saturating_add(1), 0.0)
    }
}
