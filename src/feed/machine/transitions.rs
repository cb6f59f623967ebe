//! How the outcome of a step changes a feed's state.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Demand, ListForm, ListQueue, Machine, Notice, OpenWatches, Outcome, Step, StreamVerdict,
    lag::Lag,
    recovery::{Attempt, Rung},
};
use crate::{
    error::Failure,
    feed::catch_up::Lack,
    transport::{SmallerPages, Trouble},
};

/// A watch that has lasted this long ends the back-off.
const STEADY: Duration = Duration::from_secs(5);
/// A watch that is cut sooner than this has mended nothing, whatever it has brought.
const BRIEF: Duration = Duration::from_secs(1);
/// So many cuts in a row are no failure. The first retry may take a connection that is about to be cut too.
const MOST_MENDED: u8 = 2;

impl Machine {
    /// Takes the outcome of the current step. `demand` is the one that the step was chosen for.
    pub(in crate::feed) fn handle(
        &mut self,
        event: Outcome,
        demand: &Demand,
        now: Instant,
    ) -> Option<Notice> {
        let was_watching = self.is_watching();
        let mut notice = None;
        let is_behind = match event {
            Outcome::Heard { is_behind, .. } => Some(is_behind),
            _ => None,
        };
        self.lag.end_step(is_behind, now);
        match event {
            Outcome::Done => self.finish(now),
            Outcome::Permitted => {
                let is_list = matches!(self.step, Step::Wait { permit: Some(purpose), .. } if purpose.is_list);
                self.permit = ListQueue::Held { is_list };
            }
            Outcome::Listed {
                has_version,
                is_watching,
            } => {
                return self.listed(has_version, is_watching, now);
            }
            Outcome::Opened { watches } => self.opened(watches, demand.lack, now),
            Outcome::Heard {
                watch,
                is_bookmark,
                is_news,
                ..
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
                if let Some(open) = self.open.as_ref().filter(|open| open.timeout <= STEADY) {
                    let (waited, took) = (open.opened_at - open.asked_at, now - open.asked_at);
                    self.liveness
                        .ended(waited, took.saturating_sub(open.timeout), now);
                }
                self.close(now);
                self.liveness.got_through();
                self.liveness.cursors_renewed();
                self.recovery.succeed(Attempt::Watch);
                (self.trouble, self.lag, self.mended) = (None, Lag::default(), 0);
            }
            // Nothing is wrong with the server or the cursors, so the same step is taken again.
            Outcome::Failed(failure) if failure == Failure::NEEDS_JSON => {}
            Outcome::Failed(failure) if failure == Failure::GAVE_WAY => {
                self.permit = ListQueue::NotNeeded
            }
            Outcome::WatchFailed { failure, .. } if failure == Failure::NEEDS_JSON => {
                self.close(now)
            }
            Outcome::WatchFailed { watch, failure } => {
                notice = self.watch_failed(watch, failure, now)
            }
            Outcome::ExclusionsDiffer | Outcome::WatchBloated => self.close(now),
            Outcome::Failed(failure) => notice = self.step_failed(failure, now),
        }
        if was_watching && !self.is_watching() && demand.has_unidentified {
            self.recovery.climb(Rung::Relist);
        }
        notice
    }

    fn attempt(&self) -> Attempt {
        match self.step {
            Step::Probe { .. } | Step::FindGoal => Attempt::Probe,
            Step::List(_) => Attempt::List,
            Step::ListNamespace(_) | Step::CheckDeletes => Attempt::PartialList,
            _ => Attempt::Watch,
        }
    }

    fn finish(&mut self, now: Instant) {
        match self.step {
            Step::List(_) => self.costs.note_all(now - self.step_began),
            Step::ListNamespace(_) => self.costs.note_one(now - self.step_began),
            _ => {}
        }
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
        (self.last_failure, self.pages) = (None, SmallerPages::default());
        if is_watching {
            self.opened(1, None, now);
        }
        if was_streamed {
            self.liveness.got_bookmark();
        }
        // A paged relist does not end the trouble, since it does not show whether a watch will be
        // allowed.
        if is_first || was_streamed {
            self.recover();
        }
        let verdict = self.stream_failed.take();
        verdict
            .or(was_streamed.then_some(StreamVerdict::Works))
            .map(Notice::Streaming)
    }

    fn opened(&mut self, watches: usize, lack: Option<Lack>, now: Instant) {
        let timeout = match self.step {
            Step::Watch(seconds) | Step::List(ListForm::Streamed(seconds)) => {
                Duration::from_secs(seconds)
            }
            _ => Duration::MAX,
        };
        self.open = Some(OpenWatches {
            asked_at: self.step_began,
            timeout,
            opened_at: now,
            lack,
            has_brought_news: false,
        });
        // A proxy's limit on idle time runs from the request, however late it passes the answer on.
        let is_plain = matches!(self.step, Step::Watch(_));
        self.liveness
            .opened(watches, if is_plain { self.step_began } else { now });
        self.silent_since = None;
        if self.has_version == Some(false) {
            self.recovery.climb(Rung::Relist);
        }
    }

    pub(super) fn close(&mut self, now: Instant) {
        if let Some(open) = self.open.take() {
            self.liveness.closed(now);
            if now - open.opened_at >= STEADY {
                self.mended = 0;
                self.backoff.reset();
            }
        }
    }

    fn watch_failed(&mut self, watch: usize, mut failure: Failure, now: Instant) -> Option<Notice> {
        let open = self.open.as_ref()?;
        let (has_brought_news, lasted) = (open.has_brought_news, now - open.opened_at);
        // A proxy that gives up on a quiet answer lets out what it has held back, the head included.
        let came_at_its_end = open.opened_at - open.asked_at >= STEADY && lasted < BRIEF;
        if failure == Failure::HELD_EVENT
            || came_at_its_end && matches!(failure, Failure::Connection(_))
        {
            self.liveness.was_buffered(now);
        }
        // It should have ended by itself, so nothing shows that anything gets through.
        if failure.may_be_time_limit()
            && !has_brought_news
            && lasted > open.timeout.saturating_add(BRIEF)
        {
            failure = Failure::SILENT_WATCH;
        }
        self.close(now);
        if failure == Failure::SILENT_WATCH {
            self.silent_since = now.checked_sub(self.watch_silence.min(lasted));
            if self.liveness.was_silent() {
                return self.fail(Attempt::Watch, failure, now);
            }
            // The quiet watches of a kind are given up within a tenth of that time.
            self.shares_probes_after = now.checked_sub(self.watch_silence / 8);
            self.recovery.climb(Rung::Probe);
        } else if matches!(failure, Failure::Connection(_)) || failure == Failure::HELD_EVENT {
            if has_brought_news || lasted >= STEADY {
                self.backoff.reset();
                self.recovery.succeed(Attempt::Watch);
            }
            let has_learnt = self.liveness.was_cut(watch, now);
            // A server ends a watch that has fallen behind in a burst. Waiting would make that worse.
            let was_of_use =
                has_brought_news && (lasted >= BRIEF || failure == Failure::ENDED_EARLY);
            if was_of_use || has_learnt {
                self.mended = 0;
            }
            if !self.mends(Rung::Probe, now) {
                return self.fail(Attempt::Watch, failure, now);
            }
        } else if has_brought_news || !self.mends_expiry(&failure, now) {
            return self.fail(Attempt::Watch, failure, now);
        }
        None
    }

    /// Goes on from `rung` at once, and reports no failure, unless that has not helped.
    fn mends(&mut self, rung: Rung, now: Instant) -> bool {
        if self.mended >= MOST_MENDED {
            return false;
        }
        self.mended += 1;
        (self.wait, self.shares_probes_after) = (Some(Duration::ZERO), Some(now));
        self.recovery.climb(rung);
        true
    }

    /// The cursor of a quiet kind that gets no bookmarks expires at each compaction, though nothing
    /// has been missed.
    fn mends_expiry(&mut self, failure: &Failure, now: Instant) -> bool {
        failure.code() == Some(410) && self.mended == 0 && self.mends(Rung::Relist, now)
    }

    fn step_failed(&mut self, failure: Failure, now: Instant) -> Option<Notice> {
        let met_time_limit = failure.may_be_time_limit() && now - self.step_began >= STEADY;
        let is_cut = matches!(failure, Failure::Connection(_));
        if matches!(self.step, Step::List(ListForm::Streamed(_)))
            && let Some(verdict) = StreamVerdict::of(&failure)
        {
            self.stream_failed = Some(verdict);
            return None;
        }
        match self.step.clone() {
            Step::List(_) | Step::Watch(_) if self.exclusions.give_way(&failure, now) => {
                // The exclusions may also be why the streaming list was refused, so that failure is
                // forgotten.
                self.stream_failed = None;
                return None;
            }
            // While the watch goes on, a refused probe is no failure. It still shows that the
            // server is there.
            Step::Probe { .. } if self.is_watching() && failure.is_turned_away() => {
                self.liveness.confirm(now);
                return None;
            }
            Step::Probe { .. } if self.is_watching() => {
                self.silent_since = Some(self.liveness.confirmed_at())
            }
            Step::Probe { .. } if self.mended > 0 && is_cut && self.mends(Rung::Probe, now) => {
                return None;
            }
            Step::Watch(_) => {
                if met_time_limit {
                    self.liveness.was_unanswered();
                }
                if is_cut && self.mends(Rung::Probe, now) || self.mends_expiry(&failure, now) {
                    return None;
                }
            }
            Step::List(_) | Step::ListNamespace(_) if met_time_limit => drop(self.pages.shrink()),
            _ => {}
        }
        self.fail(self.attempt(), failure, now)
    }

    fn fail(&mut self, attempt: Attempt, failure: Failure, now: Instant) -> Option<Notice> {
        self.close(now);
        let rediscovery = self.recovery.fail(attempt, &failure);
        // A list that waits for a watch must not wait for one that never opens.
        if self.has_version == Some(false) && self.recovery.has_failed_twice(Attempt::Watch) {
            self.has_version = Some(true);
            self.recovery.climb(Rung::Relist);
        }
        (self.stream_failed, self.shares_probes_after) = (None, None);
        (self.has_just_failed, self.mended) = (true, MOST_MENDED);
        // The server is back, and a restart has only made it forget the cursor.
        if attempt == Attempt::Watch && failure.code() == Some(410) && self.last_failure.is_some() {
            self.backoff.reset();
        }
        self.wait = Some(self.backoff.next(&failure, &mut self.rng));
        self.last_failure = Some(failure.clone());
        let since = (self.silent_since.take().or(self.lag.stale_since())).unwrap_or(now);
        self.trouble = Some(Trouble::after(self.trouble.take(), failure, since));
        rediscovery.map(Notice::Rediscover)
    }
}
