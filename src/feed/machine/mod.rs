//! What a feed does next, as a function of its state and one event.
//!
//! The shell asks for the [`next`](Machine::next) step, carries it out, and gives the outcome to
//! [`handle`](Machine::handle). Time and chance come in as arguments.

mod fallback;
mod liveness;
mod recovery;
#[cfg(test)]
mod tests;

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use tokio::time::Instant;

pub(super) use self::fallback::{Exclusions, StreamVerdict, Streaming};
use self::{
    liveness::Liveness,
    recovery::{Attempt, Recovery, Rung},
};
use super::Suspicion;
use crate::{
    failure::Failure,
    transport::{Backoff, Limits, Trouble, Watch},
};

/// With more namespaces than this to list, one list of everything is the cheaper way.
const MAX_PARTIAL_LISTS: usize = 32;
/// A watch that has lasted this long ends the back-off.
const STEADY: Duration = Duration::from_secs(5);
/// A watch that the server refuses in its first event does so well within this time.
const ACCEPTED: Duration = Duration::from_millis(250);
/// A catch-all that leaves out more namespaces than this takes in changes to them once a second.
const FEW_EXCLUSIONS: usize = 32;
const REVIEW_INTERVAL: Duration = Duration::from_secs(1);

/// What the rest of the cache wants of a feed, and what it knows that the feed may use.
#[derive(Debug, Clone, Default)]
pub(super) struct Demand {
    /// A list of all is due, or a refresh of all.
    pub(super) all: bool,
    /// How many single namespaces are, and the first of them.
    pub(super) namespaces: usize,
    pub(super) first: Option<Arc<str>>,
    /// A namespace can be listed apart: the feed covers more than one, and its versions have an order.
    pub(super) can_list_apart: bool,
    /// The table has items with no readable name. Only a list can tell that they have gone.
    pub(super) has_unidentified: bool,
    /// The namespaces to leave out may have changed since the watches were opened.
    pub(super) exclusions_changed: bool,
    pub(super) deletes_due_at: Option<Instant>,
    pub(super) may_stream: bool,
    /// When another feed of the kind last probed the same server.
    pub(super) probed_at: Option<Instant>,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Step {
    /// Reads the open watches, if any, until something happens or `until` has come.
    Wait {
        until: Option<Instant>,
        turn: Option<TurnFor>,
    },
    BackOff(Duration),
    /// Asks the server which version it is at; see [`Endpoint::version`](crate::transport::Endpoint::version).
    Probe {
        as_list: bool,
    },
    List(ListForm),
    ListNamespace(Arc<str>),
    CheckDeletes,
    /// Opens the watches, for so many seconds.
    Watch(u64),
    /// Finds out whether the namespaces to leave out differ from those that were sent.
    ReviewExclusions,
}

/// Why a feed waits for a turn among the lists in flight.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum TurnFor {
    FirstTry,
    Retry,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum ListForm {
    /// It goes on as a watch, for so many seconds in all.
    Streamed(u64),
    Paged,
    /// The server forgot the last list before its last page, so this one has no pages.
    Whole,
}

#[derive(Debug, Clone, PartialEq)]
pub(super) enum Outcome {
    /// The step is over, and has nothing to tell.
    Done,
    TurnCame,
    Listed {
        has_version: bool,
        /// A streaming list has gone on as a watch.
        is_watching: bool,
    },
    Opened {
        watches: usize,
    },
    Heard {
        watch: usize,
        is_bookmark: bool,
        is_news: bool,
    },
    /// A watch has run its time.
    WatchEnded,
    WatchFailed {
        watch: usize,
        failure: Failure,
    },
    ExclusionsDiffer,
    Failed(Failure),
}

/// What the other feeds of the kind, or the supervisor, should know.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Notice {
    Suspect(Suspicion),
    Streaming(StreamVerdict),
}

struct OpenWatches {
    opened_at: Instant,
    has_brought_news: bool,
}

pub(super) struct Machine {
    /// The last that [`next`](Self::next) gave.
    step: Step,
    open: Option<OpenWatches>,
    turn: ListQueue,
    recovery: Recovery,
    liveness: Liveness,
    pub(super) exclusions: Exclusions,
    /// `None` until the first list, and then whether the last one had a version to watch from.
    has_version: Option<bool>,
    /// The streaming list has just failed, so a paged one is next.
    stream_failed: Option<StreamVerdict>,
    /// The latest failure of any step, which the next list makes allowance for.
    last_failure: Option<Failure>,
    trouble: Option<Trouble>,
    /// Since when a watch has been silent that was given up without a failure.
    silent_since: Option<Instant>,
    backoff: Backoff,
    wait: Option<Duration>,
    response_timeout: Duration,
    watch_silence: Duration,
    rng: Rng,
}

/// A feed's place among the lists in flight.
#[derive(Clone, Copy, PartialEq)]
enum ListQueue {
    NotNeeded,
    AwaitedSince(Instant),
    Held,
}

impl Machine {
    pub(super) fn new(limits: &Limits, now: Instant, mut rng: Rng) -> Self {
        Self {
            step: Step::BackOff(Duration::ZERO),
            open: None,
            turn: ListQueue::NotNeeded,
            recovery: Recovery::new(),
            liveness: Liveness::new(limits.watch_silence, now, &mut rng),
            exclusions: Exclusions::default(),
            has_version: None,
            stream_failed: None,
            last_failure: None,
            trouble: None,
            silent_since: None,
            backoff: Backoff::default(),
            wait: None,
            response_timeout: limits.response_timeout,
            watch_silence: limits.watch_silence,
            rng,
        }
    }

    /// What health is to say. It may change with each call of the two methods below.
    pub(super) fn trouble(&self) -> Option<&Trouble> {
        self.trouble.as_ref()
    }

    /// The shell closes its watches whenever this is `false`.
    pub(super) fn is_watching(&self) -> bool {
        self.open.is_some()
    }

    /// The shell gives its turn back whenever this is `false`.
    pub(super) fn holds_turn(&self) -> bool {
        self.turn == ListQueue::Held
    }

    /// The last request did not begin in time, so the next is given longer.
    pub(super) fn is_patient(&self) -> bool {
        self.last_failure == Some(Failure::NO_RESPONSE)
    }

    pub(super) fn next(&mut self, demand: &Demand, now: Instant) -> Step {
        demand.probed_at.inspect(|at| self.liveness.confirm(*at));
        if self.recovers_at().is_some_and(|at| at <= now) && now < self.liveness.doubt_at() {
            self.trouble = None;
        }
        let mut step = self.choose(demand, now);
        match step {
            Step::Probe { .. } | Step::List(_) | Step::ListNamespace(_) if self.holds_turn() => {
                self.begin(&step, now);
            }
            Step::Probe { .. } | Step::List(_) | Step::ListNamespace(_) => {
                step = self.queue(demand, now)
            }
            _ => self.turn = ListQueue::NotNeeded,
        }
        self.step = step.clone();
        step
    }

    fn choose(&mut self, demand: &Demand, now: Instant) -> Step {
        if let Some(wait) = self.wait.take() {
            return Step::BackOff(wait);
        }
        let is_open = self.is_watching();
        // With no version to watch from, only a watch that is opened before the list leaves no gap.
        if self.has_version == Some(false) && !is_open {
            return Step::Watch(Liveness::full_seconds(&mut self.rng));
        }
        if self.recovery.rung == Rung::Nothing && demand.deletes_due_at.is_some_and(|at| at <= now)
        {
            return Step::CheckDeletes;
        }
        let most_apart = if demand.can_list_apart {
            MAX_PARTIAL_LISTS
        } else {
            0
        };
        if self.recovery.rung == Rung::Relist || demand.all || demand.namespaces > most_apart {
            return Step::List(self.list_form(demand));
        }
        if self.recovery.rung == Rung::Probe || is_open && self.liveness.doubt_at() <= now {
            let as_list = self.recovery.probes_as_list();
            return Step::Probe { as_list };
        }
        let must_stay_open = is_open && self.liveness.needs_bookmark();
        match &demand.first {
            Some(namespace) if !(must_stay_open && self.exclusions.has(namespace)) => {
                return Step::ListNamespace(namespace.clone());
            }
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
            Some(self.liveness.doubt_at()),
            self.recovers_at(),
            review_at,
            demand.deletes_due_at,
        ];
        Step::Wait {
            until: deadlines.into_iter().flatten().min(),
            turn: None,
        }
    }

    fn list_form(&mut self, demand: &Demand) -> ListForm {
        let has_expired = self.last_failure.as_ref().and_then(Failure::code) == Some(410);
        if has_expired && self.recovery.has_failed(Attempt::List) {
            ListForm::Whole
        } else if demand.may_stream
            && self.stream_failed.is_none()
            && self.has_version != Some(false)
        {
            ListForm::Streamed(Liveness::full_seconds(&mut self.rng))
        } else {
            ListForm::Paged
        }
    }

    /// Waits for a turn. The open watches go on meanwhile, so waiting alone makes nothing stale.
    fn queue(&mut self, demand: &Demand, now: Instant) -> Step {
        let since = match self.turn {
            ListQueue::AwaitedSince(since) => since,
            _ => now,
        };
        self.turn = ListQueue::AwaitedSince(since);
        let is_in_doubt =
            self.has_version.is_some() && (!self.is_watching() || self.liveness.doubt_at() <= now);
        let stale_at = since.checked_add(self.response_timeout);
        let mut stale_at = stale_at.filter(|_| is_in_doubt && self.trouble.is_none());
        if stale_at.take_if(|at| *at <= now).is_some() {
            let failure = Failure::Timeout("a turn among the lists in flight");
            self.trouble = Some(Trouble::after(None, failure, since));
        }
        let may_act = self.recovery.rung == Rung::Nothing;
        let deadlines = [
            stale_at,
            demand.deletes_due_at.filter(|_| may_act),
            self.recovers_at().filter(|at| now < *at),
            Some(self.liveness.doubt_at()).filter(|at| now < *at),
        ];
        let is_retry = self.trouble.is_some() || is_in_doubt;
        Step::Wait {
            until: deadlines.into_iter().flatten().min(),
            turn: Some(if is_retry {
                TurnFor::Retry
            } else {
                TurnFor::FirstTry
            }),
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
            // A watch that has the namespace stays open, unread, and goes on after the list.
            Step::ListNamespace(namespace) if self.exclusions.has(namespace) => self.close(now),
            _ => {}
        }
    }

    /// When a feed in trouble may call itself well, if nothing fails before.
    fn recovers_at(&self) -> Option<Instant> {
        let may_recover = self.trouble.is_some()
            && self.recovery.rung == Rung::Nothing
            && self.liveness.trusts_an_open_watch();
        Some(self.open.as_ref().filter(|_| may_recover)?.opened_at + ACCEPTED)
    }

    fn review_at(&self) -> Option<Instant> {
        let are_many = self.exclusions.sent().len() > FEW_EXCLUSIONS;
        Some(self.open.as_ref()?.opened_at + REVIEW_INTERVAL * u32::from(are_many))
    }

    /// `demand` is the one that the step was chosen for.
    pub(super) fn handle(
        &mut self,
        event: Outcome,
        demand: &Demand,
        now: Instant,
    ) -> Option<Notice> {
        let was_watching = self.is_watching();
        let mut notice = None;
        match event {
            Outcome::Done => self.finish(now),
            Outcome::TurnCame => self.turn = ListQueue::Held,
            Outcome::Listed {
                has_version,
                is_watching,
            } => {
                return self.listed(has_version, is_watching, now);
            }
            Outcome::Opened { watches } => self.opened(watches, now),
            Outcome::Heard {
                watch,
                is_bookmark,
                is_news,
            } => {
                self.liveness.heard(watch, is_bookmark, now);
                if is_news {
                    self.liveness.confirm(now);
                    self.recovery.succeed(Attempt::Watch);
                    self.open
                        .iter_mut()
                        .for_each(|open| open.has_brought_news = true);
                }
            }
            Outcome::WatchEnded => {
                self.close(now);
                self.liveness.got_through();
                self.liveness.cursors_renewed();
                self.recovery.succeed(Attempt::Watch);
                self.trouble = None;
            }
            Outcome::WatchFailed { watch, failure } => {
                notice = self.watch_failed(watch, failure, now)
            }
            Outcome::ExclusionsDiffer => self.close(now),
            Outcome::Failed(failure) => notice = self.step_failed(failure, now),
        }
        if was_watching && !self.is_watching() && demand.has_unidentified {
            self.recovery.climb(Rung::Relist);
        }
        notice
    }

    fn attempt(&self) -> Attempt {
        match self.step {
            Step::Probe { .. } => Attempt::Probe,
            Step::List(_) => Attempt::List,
            Step::ListNamespace(_) | Step::CheckDeletes => Attempt::PartialList,
            _ => Attempt::Watch,
        }
    }

    fn finish(&mut self, now: Instant) {
        let attempt = self.attempt();
        if attempt != Attempt::Watch {
            self.recovery.succeed(attempt);
            self.liveness.confirm(now);
        }
    }

    fn listed(&mut self, has_version: bool, is_watching: bool, now: Instant) -> Option<Notice> {
        let was_streamed = matches!(self.step, Step::List(ListForm::Streamed(_)));
        let is_first = self.has_version.replace(has_version).is_none();
        if has_version {
            self.close(now);
        }
        self.finish(now);
        self.liveness.cursors_renewed();
        self.last_failure = None;
        if is_watching {
            self.opened(1, now);
        }
        if was_streamed {
            self.liveness.got_bookmark();
        }
        // After a paged list it is not known yet whether a watch will be allowed.
        if is_first || was_streamed {
            self.trouble = None;
        }
        let verdict = self.stream_failed.take();
        verdict
            .or(was_streamed.then_some(StreamVerdict::Works))
            .map(Notice::Streaming)
    }

    fn opened(&mut self, watches: usize, now: Instant) {
        self.open = Some(OpenWatches {
            opened_at: now,
            has_brought_news: false,
        });
        self.liveness.opened(watches, now);
        self.silent_since = None;
        if self.has_version == Some(false) {
            self.recovery.climb(Rung::Relist);
        }
    }

    fn close(&mut self, now: Instant) {
        if let Some(open) = self.open.take() {
            self.liveness.closed(now);
            if now - open.opened_at >= STEADY {
                self.backoff.reset();
            }
        }
    }

    fn watch_failed(&mut self, watch: usize, failure: Failure, now: Instant) -> Option<Notice> {
        let open = self.open.as_ref()?;
        let (has_brought_news, was_steady) =
            (open.has_brought_news, now - open.opened_at >= STEADY);
        self.close(now);
        let is_failure = match &failure {
            Failure::Timeout(Watch::AWAITED) => {
                self.silent_since = now.checked_sub(self.watch_silence);
                self.liveness.was_silent()
            }
            Failure::Connection(how) => {
                if has_brought_news || was_steady {
                    self.backoff.reset();
                    self.recovery.succeed(Attempt::Watch);
                }
                // A server ends a watch that has fallen behind in a burst. Waiting would make that worse.
                let fell_behind = has_brought_news && how == Watch::ENDED_EARLY;
                !(self.liveness.was_cut(watch, now) || fell_behind)
            }
            _ => true,
        };
        if is_failure {
            return self.fail(Attempt::Watch, failure, now);
        }
        self.recovery.climb(Rung::Probe);
        None
    }

    fn step_failed(&mut self, failure: Failure, now: Instant) -> Option<Notice> {
        match self.step {
            Step::List(ListForm::Streamed(_))
                if let Some(verdict) = StreamVerdict::of(&failure) =>
            {
                self.stream_failed = Some(verdict);
                return None;
            }
            Step::List(_) | Step::Watch(_) if self.exclusions.give_way(&failure, now) => {
                // They may be what the streaming list was refused for, too.
                self.stream_failed = None;
                return None;
            }
            // Beside a watch that goes on, such an answer shows only that the server is there.
            Step::Probe { .. }
                if self.is_watching() && matches!(failure.code(), Some(401 | 403 | 429)) =>
            {
                self.liveness.confirm(now);
                return None;
            }
            Step::Probe { .. } if self.is_watching() => {
                self.silent_since = Some(self.liveness.confirmed_at())
            }
            _ => {}
        }
        self.fail(self.attempt(), failure, now)
    }

    fn fail(&mut self, attempt: Attempt, failure: Failure, now: Instant) -> Option<Notice> {
        self.close(now);
        let suspicion = self.recovery.fail(attempt, &failure);
        // A list that waits for a watch must not wait for one that never opens.
        if self.has_version == Some(false) && self.recovery.has_failed_twice(Attempt::Watch) {
            self.has_version = Some(true);
            self.recovery.climb(Rung::Relist);
        }
        self.stream_failed = None;
        self.wait = Some(self.backoff.next(&failure, &mut self.rng));
        self.last_failure = Some(failure.clone());
        let since = self.silent_since.take().unwrap_or(now);
        self.trouble = Some(Trouble::after(self.trouble.take(), failure, since));
        suspicion.map(Notice::Suspect)
    }

    /// Whether the last event was a failure that is reported, and not one that is worked around.
    pub(super) fn has_just_failed(&self) -> Option<&Failure> {
        self.wait.and(self.last_failure.as_ref())
    }
}
