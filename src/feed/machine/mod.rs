//! What a feed does next, as a function of its state and one event.
//!
//! The shell asks for the [`next`](Machine::next) step, carries it out, and gives the outcome to
//! [`handle`](Machine::handle). Time and chance come in as arguments.

mod costs;
mod fallback;
mod lag;
mod liveness;
mod recovery;
mod step;
#[cfg(test)]
mod tests;
mod transitions;

use std::time::Duration;

use fastrand::Rng;
use tokio::time::Instant;

use self::{
    costs::ListCosts,
    lag::Lag,
    liveness::Liveness,
    recovery::{Attempt, Recovery, Rung},
};
pub(super) use self::{
    fallback::{Exclusions, StreamVerdict, Streaming},
    step::{Demand, ListForm, Notice, Outcome, PermitFor, Step},
};
use crate::{
    config::Limits,
    error::Failure,
    feed::catch_up::Lack,
    transport::{Retries, SmallerPages, Trouble},
};

/// A watch that the server refuses in its first event does so well within this time.
const ACCEPTED: Duration = Duration::from_millis(250);
/// A catch-all that leaves out more namespaces than this takes in changes to them once a second.
const FEW_EXCLUSIONS: usize = 32;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);
/// The timeout of a watch that is opened to catch up. It is the shortest that may get a bookmark.
const CATCH_UP_SECONDS: u64 = 3;

struct OpenWatches {
    asked_at: Instant,
    opened_at: Instant,
    /// The timeout that they were asked for.
    timeout: Duration,
    /// What they were opened to make up for.
    lack: Option<Lack>,
    has_brought_news: bool,
}

pub(super) struct Machine {
    /// The step that [`next`](Self::next) last returned.
    step: Step,
    step_began: Instant,
    open: Option<OpenWatches>,
    permit: ListQueue,
    recovery: Recovery,
    liveness: Liveness,
    lag: Lag,
    costs: ListCosts,
    pub(super) exclusions: Exclusions,
    pub(super) pages: SmallerPages,
    /// Whether the last list had a version to watch from. It is `None` until the first list.
    has_version: Option<bool>,
    /// The streaming list has just failed, so a paged one is next.
    stream_failed: Option<StreamVerdict>,
    /// The latest failure of any step, which the next list makes allowance for.
    last_failure: Option<Failure>,
    trouble: Option<Trouble>,
    /// When the silence began, if a watch was given up for it without a failure being reported.
    silent_since: Option<Instant>,
    /// How many cuts have gone unreported since the last watch that lasted.
    mended: u8,
    /// The probe that is due need not be sent if another feed has asked for one after this.
    shares_probes_after: Option<Instant>,
    backoff: Retries,
    wait: Option<Duration>,
    has_just_failed: bool,
    response_timeout: Duration,
    watch_silence: Duration,
    rng: Rng,
}

/// A feed's place among the lists in flight.
#[derive(Clone, Copy, PartialEq)]
enum ListQueue {
    NotNeeded,
    AwaitedSince(Instant),
    Held { is_list: bool },
}

impl Machine {
    pub(super) fn new(limits: &Limits, now: Instant, mut rng: Rng) -> Self {
        Self {
            step: Step::BackOff(Duration::ZERO),
            step_began: now,
            open: None,
            permit: ListQueue::NotNeeded,
            recovery: Recovery::new(),
            liveness: Liveness::new(limits.watch_silence, now, &mut rng),
            lag: Lag::default(),
            costs: ListCosts::new(),
            exclusions: Exclusions::default(),
            pages: SmallerPages::default(),
            has_version: None,
            stream_failed: None,
            last_failure: None,
            trouble: None,
            silent_since: None,
            mended: 0,
            shares_probes_after: None,
            backoff: Retries::default(),
            wait: None,
            has_just_failed: false,
            response_timeout: limits.response_timeout,
            watch_silence: limits.watch_silence,
            rng,
        }
    }

    /// The failure that health is to report, if any. It may change with each step and each outcome.
    pub(super) fn trouble(&self) -> Option<Trouble> {
        let of_lag = || self.lag.stale_since().and_then(|_| self.lag.as_trouble());
        self.trouble.clone().or_else(of_lag)
    }

    /// The trouble that health is to report if the current step is still under way at that time.
    pub(super) fn trouble_ahead(&self) -> Option<(Instant, Trouble)> {
        let at = self.lag.stale_at().filter(|_| self.trouble.is_none())?;
        Some((at, self.lag.as_trouble()?))
    }

    /// Whether the feed's watches should be open. The shell closes them whenever this is `false`.
    pub(super) fn is_watching(&self) -> bool {
        self.open.is_some()
    }

    /// Whether the feed needs its list permit. The shell gives the permit back whenever this is
    /// `false`.
    pub(super) fn holds_permit(&self) -> bool {
        matches!(self.permit, ListQueue::Held { .. })
    }

    /// Whether the next request is given longer, because the answer to the last did not begin in
    /// time.
    pub(super) fn is_patient(&self) -> bool {
        self.last_failure == Some(Failure::NO_RESPONSE)
    }

    pub(super) fn next(&mut self, demand: &Demand, now: Instant) -> Step {
        (demand.probed_at.max(demand.confirmed_at)).inspect(|at| self.liveness.confirm(*at));
        self.liveness.is_matched = demand.is_matched;
        if (self
            .shares_probes_after
            .take_if(|after| demand.probed_at > Some(*after)))
        .is_some()
        {
            self.recovery.succeed(Attempt::Probe);
        }
        if self.recovers_at().is_some_and(|at| at <= now) && now < self.liveness.probe_at() {
            self.recover();
        }
        let is_lagging = self.lag.is_long(now);
        let demand = if is_lagging { &demand.urgent() } else { demand };
        let mut step = self.choose(demand, now);
        match (step.needs_permit(), self.permit) {
            (None, _) => self.permit = ListQueue::NotNeeded,
            (Some(needs_list), ListQueue::Held { is_list }) if is_list || !needs_list => {
                self.begin(&step, now)
            }
            (Some(is_list), _) => step = self.queue(is_list, demand, now),
        }
        match &mut step {
            // There is nothing to fall behind with, or the failure says so already.
            _ if self.has_version.is_none() || self.has_just_failed => self.lag = Lag::default(),
            Step::Wait { until, .. } if self.is_watching() => {
                self.lag.begin_step(true, now);
                let read_at = self.lag.ends_at().filter(|at| now < *at);
                *until = until.iter().copied().chain(read_at).min();
            }
            _ => self.lag.begin_step(false, now),
        }
        (self.step, self.step_began, self.has_just_failed) = (step.clone(), now, false);
        step
    }

    fn choose(&mut self, demand: &Demand, now: Instant) -> Step {
        if let Some(wait) = self.wait.take() {
            return Step::BackOff(wait);
        }
        if matches!(demand.lack, Some(Lack::Proof(..)))
            && self
                .open
                .as_ref()
                .is_some_and(|open| open.lack != demand.lack)
        {
            self.close(now);
        }
        let is_open = self.is_watching();
        // With no version to watch from, only a watch that is opened before the list leaves no gap.
        if self.has_version == Some(false) && !is_open {
            return Step::Watch(self.liveness.next_seconds(now, &mut self.rng));
        }
        if self.recovery.rung == Rung::Nothing && demand.deletes_due_at.is_some_and(|at| at <= now)
        {
            return Step::CheckDeletes;
        }
        let lists_all = match demand.can_list_apart {
            true => self.costs.prefers_all(demand.namespaces),
            false => demand.namespaces > 0,
        };
        if self.recovery.rung == Rung::Relist || demand.all || lists_all {
            return Step::List(self.list_form(demand, now));
        }
        if self.recovery.rung == Rung::Probe || is_open && self.liveness.probe_at() <= now {
            let as_list = self.recovery.probes_as_list();
            return Step::Probe { as_list };
        }
        let must_stay_open = is_open && self.liveness.needs_bookmark();
        match &demand.first {
            Some(namespace) if !(must_stay_open && self.exclusions.has(namespace)) => {
                return Step::ListNamespace(namespace.clone());
            }
            _ if demand.lack == Some(Lack::Goal) => return Step::FindGoal,
            _ if !is_open && demand.lack.is_some() => return Step::Watch(CATCH_UP_SECONDS),
            _ if !is_open => return Step::Watch(self.liveness.next_seconds(now, &mut self.rng)),
            _ => {}
        }
        let review_at = self
            .review_at()
            .filter(|_| demand.exclusions_changed && !must_stay_open);
        if review_at.is_some_and(|at| at <= now) {
            return Step::ReviewExclusions;
        }
        let deadlines = [
            Some(self.liveness.probe_at()),
            self.recovers_at(),
            review_at,
            demand.deletes_due_at,
        ];
        Step::Wait {
            until: deadlines.into_iter().flatten().min(),
            permit: None,
        }
    }

    fn list_form(&mut self, demand: &Demand, now: Instant) -> ListForm {
        let has_expired = self.last_failure.as_ref().and_then(Failure::code) == Some(410);
        if has_expired && self.recovery.has_failed(Attempt::List) {
            ListForm::Whole
        } else if demand.may_stream
            && !self.liveness.is_buffered(now)
            && self.stream_failed.is_none()
            && self.has_version != Some(false)
        {
            ListForm::Streamed(self.liveness.full_seconds(&mut self.rng))
        } else {
            ListForm::Paged
        }
    }

    /// Waits for a permit. The open watches go on meanwhile, so waiting alone makes nothing stale.
    fn queue(&mut self, is_list: bool, demand: &Demand, now: Instant) -> Step {
        let since = match self.permit {
            ListQueue::AwaitedSince(since) => since,
            _ => now,
        };
        self.permit = ListQueue::AwaitedSince(since);
        let is_unconfirmed =
            self.has_version.is_some() && (!self.is_watching() || self.liveness.probe_at() <= now);
        let stale_at = since.checked_add(self.response_timeout);
        let mut stale_at = stale_at.filter(|_| is_unconfirmed && self.trouble.is_none());
        if stale_at.take_if(|at| *at <= now).is_some() {
            let failure = Failure::timeout("a permit among the lists in flight");
            self.trouble = Some(Trouble::after(None, failure, since));
        }
        let may_act = self.recovery.rung == Rung::Nothing;
        let deadlines = [
            stale_at,
            demand.deletes_due_at.filter(|_| may_act),
            self.recovers_at().filter(|at| now < *at),
            Some(self.liveness.probe_at()).filter(|at| now < *at),
        ];
        let is_retry = self.trouble.is_some() || is_unconfirmed;
        Step::Wait {
            until: deadlines.into_iter().flatten().min(),
            permit: Some(PermitFor { is_list, is_retry }),
        }
    }

    fn begin(&mut self, step: &Step, now: Instant) {
        match step {
            Step::List(_) => {
                // A full list forgets the cursors as it begins.
                self.recovery.climb(Rung::Relist);
                if self.has_version != Some(false) {
                    self.close(now);
                }
            }
            // A watch that leaves this namespace out must be opened anew. Any other stays open,
            // unread, and goes on after the list.
            Step::ListNamespace(namespace) if self.exclusions.has(namespace) => self.close(now),
            _ => {}
        }
    }

    fn recover(&mut self) {
        if self.trouble.take().is_some() {
            self.lag = Lag::default();
        }
    }

    /// When a failing feed counts as recovered, if nothing fails before then.
    fn recovers_at(&self) -> Option<Instant> {
        let may_recover = self.trouble.is_some()
            && self.recovery.rung == Rung::Nothing
            && self.liveness.trusts_an_open_watch();
        Some(self.open.as_ref().filter(|_| may_recover)?.opened_at + ACCEPTED)
    }

    fn review_at(&self) -> Option<Instant> {
        let are_many = self.exclusions.count() > FEW_EXCLUSIONS;
        Some(self.open.as_ref()?.opened_at + REVIEW_INTERVAL * u32::from(are_many))
    }

    /// Whether the last outcome was a failure that is reported, and not one that is worked around.
    pub(super) fn has_just_failed(&self) -> Option<&Failure> {
        self.last_failure.as_ref().filter(|_| self.has_just_failed)
    }
}
