//! How the outcome of a step changes a feed's state.

use std::time::Duration;

use tokio::time::Instant;

use super::{
    Demand, ListForm, ListQueue, Machine, Notice, OpenWatches, Outcome, Step, StreamVerdict,
    recovery::{Attempt, Rung},
};
use crate::{error::Failure, feed::catch_up::Lack, transport::Trouble};

/// A watch that has lasted this long ends the back-off.
const STEADY: Duration = Duration::from_secs(5);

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
        match event {
            Outcome::Done => self.finish(now),
            Outcome::Permitted => self.permit = ListQueue::Held,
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
            // Nothing is wrong with the server or the cursors, so the same step is taken again.
            Outcome::Failed(failure) if failure == Failure::NEEDS_JSON => {}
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
            self.opened(1, None, now);
        }
        if was_streamed {
            self.liveness.got_bookmark();
        }
        // A paged relist does not end the trouble, since it does not show whether a watch will be
        // allowed.
        if is_first || was_streamed {
            self.trouble = None;
        }
        let verdict = self.stream_failed.take();
        verdict
            .or(was_streamed.then_some(StreamVerdict::Works))
            .map(Notice::Streaming)
    }

    fn opened(&mut self, watches: usize, lack: Option<Lack>, now: Instant) {
        self.open = Some(OpenWatches {
            opened_at: now,
            lack,
            has_brought_news: false,
        });
        self.liveness.opened(watches, now);
        self.silent_since = None;
        if self.has_version == Some(false) {
            self.recovery.climb(Rung::Relist);
        }
    }

    pub(super) fn close(&mut self, now: Instant) {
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
            _ if failure == Failure::SILENT_WATCH => {
                self.silent_since = now.checked_sub(self.watch_silence);
                self.liveness.was_silent()
            }
            Failure::Connection(_) => {
                if has_brought_news || was_steady {
                    self.backoff.reset();
                    self.recovery.succeed(Attempt::Watch);
                }
                // A server ends a watch that has fallen behind in a burst. Waiting would make that worse.
                let fell_behind = has_brought_news && failure == Failure::ENDED_EARLY;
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
        self.stream_failed = None;
        self.wait = Some(self.backoff.next(&failure, &mut self.rng));
        self.last_failure = Some(failure.clone());
        let since = self.silent_since.take().unwrap_or(now);
        self.trouble = Some(Trouble::after(self.trouble.take(), failure, since));
        rediscovery.map(Notice::Rediscover)
    }
}
