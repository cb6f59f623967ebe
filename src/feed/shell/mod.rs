//! Carries out the steps of a feed's [`Machine`] against an API server. It decides nothing.

mod list;
mod watch;

use std::{
    panic::AssertUnwindSafe,
    pin::{Pin, pin},
    sync::Arc,
};

use fastrand::Rng;
use futures::{
    FutureExt,
    future::{BoxFuture, OptionFuture},
};
use kube::Client;
use tokio::time::{Instant, Sleep, sleep_until, timeout};

use self::watch::{Heard, Watches};
use super::{
    Destination, Feed,
    catch_up::Lack,
    deletes::UnconfirmedDeletes,
    handle::Refresh,
    machine::{Demand, Machine, Notice, Outcome, PermitFor, Step},
    pace::Pace,
    permits::ListPermit,
};
use crate::{error::Failure, transport::Endpoint};

struct Shell<D> {
    feed: Arc<Feed>,
    destination: Arc<D>,
    client: Client,
    machine: Machine,
    demand: Demand,
    watches: Watches,
    deletes: UnconfirmedDeletes,
    /// The refreshes to answer next. Each was asked for before the current step began.
    refreshes: Vec<Refresh>,
    /// The refreshes whose list has been made. They are answered once no namespace has to be listed
    /// again.
    refreshed: Vec<Refresh>,
    /// The version of the routes' exclusions that the machine's were chosen from.
    exclusions_version: u64,
    permit: Option<ListPermit>,
    /// Kept from one wait to the next, so that an event does not cost the feed its place in line.
    awaited_permit: Option<(PermitFor, BoxFuture<'static, ListPermit>)>,
    timer: Pin<Box<Sleep>>,
    pace: Pace,
}

pub(super) async fn run<D: Destination>(feed: Arc<Feed>, destination: Arc<D>, client: Client) {
    let now = Instant::now();
    let mut shell = Shell {
        machine: Machine::new(&feed.group.context.limits, now, Rng::new()),
        feed,
        destination,
        client,
        demand: Demand::default(),
        watches: Watches::default(),
        deletes: UnconfirmedDeletes::default(),
        refreshes: Vec::new(),
        refreshed: Vec::new(),
        exclusions_version: 0,
        permit: None,
        awaited_permit: None,
        timer: Box::pin(sleep_until(now)),
        pace: Pace::default(),
    };
    let mut event = Outcome::Done;
    loop {
        let step = shell.decide(event);
        let ahead = (shell.machine.trouble_ahead()).map(|(at, trouble)| {
            let feed = shell.feed.clone();
            Box::pin(async move {
                sleep_until(at).await;
                feed.report(Some(&trouble));
            })
        });
        let mut work = pin!(AssertUnwindSafe(shell.carry_out(step)).catch_unwind());
        let outcome = tokio::select! {
            biased;
            outcome = &mut work => outcome,
            Some(()) = OptionFuture::from(ahead) => work.await,
        };
        // A panic's message may quote an object, so it is not passed on.
        event = outcome
            .unwrap_or(Err(Failure::Panicked))
            .unwrap_or_else(Outcome::Failed);
    }
}

impl<D: Destination> Shell<D> {
    /// Tells the machine what happened and gets the next step. The watches, the list permit and
    /// health are updated to match its state.
    fn decide(&mut self, event: Outcome) -> Step {
        let now = Instant::now();
        let is_line = matches!(event, Outcome::Heard { .. });
        let was_request = matches!(event, Outcome::Failed(_));
        if matches!(event, Outcome::Failed(Failure::Rewound)) {
            self.destination.note_rewound();
        }
        match self.machine.handle(event, &self.demand, now) {
            Some(Notice::Rediscover(rediscovery)) => self.feed.group.rediscover(rediscovery),
            Some(Notice::Streaming(verdict)) => {
                tracing::debug!(kind = %self.feed.kind, ?verdict, "whether the server streams lists");
                self.feed.group.findings.streaming.lock().note(verdict, now);
            }
            None => {}
        }
        if self.machine.has_just_failed().is_some() {
            self.feed.stop_waiting();
        }
        if let Some(failure) = self.machine.has_just_failed().filter(|_| was_request) {
            self.feed.report(self.machine.trouble().as_ref());
            let all = self.refreshes.drain(..).chain(self.refreshed.drain(..));
            Refresh::answer(all, &Err(failure.clone()));
        } else if !is_line {
            // A line from a watch is no reason to read the demand again, since any change to that
            // wakes the feed.
            self.read_demand(now);
        }
        self.demand.deletes_due_at = self.deletes.due_at(now);

        let step = self.machine.next(&self.demand, now);
        self.feed.report(self.machine.trouble().as_ref());
        if !self.machine.is_watching() {
            self.watches = Watches::default();
        }
        if !self.machine.holds_permit() {
            self.permit = None;
        }
        self.awaited_permit.take_if(|(awaited, _)| {
            !matches!(step, Step::Wait { permit: Some(needed), .. } if needed.is_list == awaited.is_list)
        });
        step
    }

    fn read_demand(&mut self, now: Instant) {
        let feed = &self.feed;
        let (group, spec) = (&feed.group, &feed.key.spec);
        self.refreshes.append(&mut feed.take_refreshes());
        let moment = group.moment();
        if let Some(goal) = group
            .goal(feed.key.origin, moment)
            .filter(|_| feed.lack() == Some(Lack::Goal))
        {
            feed.set_goal(goal, moment);
        }
        let (lack, is_versioned) = (feed.lack(), feed.progress(|p| p.is_versioned()));
        let due = self.destination.due(feed.id);
        if !due.all && due.namespaces == 0 {
            Refresh::answer(std::mem::take(&mut self.refreshed), &Ok(()));
        }
        let asked = || self.refreshes.iter().map(|refresh| &refresh.namespace);
        // Several watches must be listed at one version, which only paged lists can.
        let has_one_watch = spec.labels.len() == 1 && spec.names.iter().all(|all| all.len() == 1);
        // For a streaming list of one namespace, a server goes through the kind's objects in all
        // namespaces. It does not for a page, or for a watch of one name. And it takes twice the CPU to
        // stream metadata, which decides how soon a pattern's hundreds of kinds are ready.
        let has_many_stubs = group.matched.is_so() && (spec.metadata_only || spec.lists_metadata);
        let is_cheap_to_stream =
            feed.key.namespace.is_none() && !has_many_stubs || spec.names.is_some();
        self.demand = Demand {
            all: due.all || asked().any(Option::is_none) || lack.is_some() && !is_versioned,
            lack,
            namespaces: due.namespaces + self.refreshes.len(),
            first: due.first.or_else(|| asked().next()?.clone()),
            can_list_apart: feed.key.namespace.is_none() && is_versioned,
            has_unidentified: feed.status(|status| status.unidentified > 0),
            exclusions_changed: due.exclusions_version != self.exclusions_version,
            deletes_due_at: None,
            is_matched: group.matched.is_so(),
            confirmed_at: (group.matched.is_so())
                .then(|| {
                    (group.context.findings)
                        .confirmed_at(feed.key.origin, &feed.kind.resource.group)
                })
                .flatten(),
            may_stream: group.context.limits.streaming_lists
                && has_one_watch
                && is_cheap_to_stream
                && group.findings.streaming.lock().is_worth_trying(now),
            probed_at: (group.last_probe(feed.key.origin))
                .filter(|probe| {
                    probe.version.is_none() || probe.version >= feed.progress(|p| p.reached())
                })
                .map(|probe| probe.asked_at),
        };
    }

    async fn carry_out(&mut self, step: Step) -> Result<Outcome, Failure> {
        // Boxed, so that an idle feed does not hold the space that a request needs.
        let request = match step {
            Step::Wait { until, permit } => return self.wait(until, permit).await,
            Step::BackOff(_) if !self.refreshes.is_empty() => return Ok(Outcome::Done),
            Step::BackOff(wait) => {
                Box::pin(self.feed.back_off(wait)).await;
                return Ok(Outcome::Done);
            }
            Step::ReviewExclusions if self.choose_exclusions() => {
                return Ok(Outcome::ExclusionsDiffer);
            }
            Step::ReviewExclusions => return Ok(Outcome::Done),
            Step::Watch(seconds) => self.open(seconds).boxed(),
            Step::Probe { as_list } => self.probe(as_list).boxed(),
            Step::FindGoal => self.find_goal().boxed(),
            Step::List(form) => self.list_all(form).boxed(),
            Step::ListNamespace(namespace) => self.list_namespace(namespace).boxed(),
            Step::CheckDeletes => self.check_deletes().boxed(),
        };
        request.await
    }

    async fn wait(
        &mut self,
        until: Option<Instant>,
        permit: Option<PermitFor>,
    ) -> Result<Outcome, Failure> {
        if let Some(purpose) = permit.filter(|_| self.awaited_permit.is_none()) {
            self.awaited_permit = Some((purpose, self.feed.group.permit(purpose).boxed()));
        }
        if let Some(until) = until.filter(|until| *until != self.timer.deadline()) {
            self.timer.as_mut().reset(until);
        }
        // The machine is asked again after each line, so a stream of them hides no deadline.
        let (watch, line) = tokio::select! {
            biased;
            () = self.feed.wake.notified() => return Ok(Outcome::Done),
            Some(permit) = OptionFuture::from(self.awaited_permit.as_mut().map(|(_, permit)| permit)) => {
                (self.permit, self.awaited_permit) = (Some(permit), None);
                return Ok(Outcome::Permitted);
            }
            line = self.pace.read(self.watches.next()) => line,
            () = &mut self.timer, if until.is_some() => return Ok(Outcome::Done),
        };
        let applied = match line {
            Ok(Heard::Line(line)) => self.apply(watch, line).await,
            Ok(Heard::End) => Ok(self.note_end()),
            Ok(Heard::Bloat) => Ok(Outcome::WatchBloated),
            Err(failure) => Err(failure),
        };
        Ok(applied.unwrap_or_else(|failure| Outcome::WatchFailed { watch, failure }))
    }

    /// Chooses the exclusions to send, and says whether they differ from those that were last sent.
    fn choose_exclusions(&mut self) -> bool {
        let (id, exclusions) = (self.feed.id, &mut self.machine.exclusions);
        self.exclusions_version = self.destination.due(id).exclusions_version;
        self.destination
            .exclusions(id, |all| exclusions.choose(all, Instant::now()))
            | exclusions.narrow_to(&self.destination.share(id))
    }

    /// `namespace` narrows a feed that covers more than one.
    fn endpoint(&self, namespace: Option<&str>) -> Endpoint {
        self.endpoint_of(namespace, self.feed.key.spec.metadata_only)
    }

    /// As [`endpoint`](Self::endpoint), for a list that is to replace what the table has.
    fn list_endpoint(&self, namespace: Option<&str>) -> Endpoint {
        self.endpoint_of(namespace, self.feed.key.spec.lists_metadata)
    }

    fn endpoint_of(&self, namespace: Option<&str>, metadata_only: bool) -> Endpoint {
        let endpoint = (self.feed.endpoint(&self.client, namespace, metadata_only))
            .with_pages(self.machine.pages);
        if self.machine.is_patient() {
            endpoint.patient()
        } else {
            endpoint
        }
    }
}

/// Puts [`Limits::list_timeout`](crate::config::Limits::list_timeout) on the requests of a list, and
/// ends them if their permit is taken back.
async fn in_time<T>(
    feed: &Feed,
    permit: Option<&ListPermit>,
    list: impl Future<Output = Result<T, Failure>>,
) -> Result<T, Failure> {
    let list = pin!(async {
        let listed = timeout(feed.group.context.limits.list_timeout, list).await;
        listed.unwrap_or(Err(Failure::timeout("a whole list")))
    });
    let Some(permit) = permit else {
        return list.await;
    };
    let (group, listed) = (&feed.group, || feed.status(|status| status.listed));
    tokio::select! {
        biased;
        outcome = permit.run(list) => outcome,
        () = group.matched.watch_pace(&group.context, permit, listed), if group.matched.is_so() => {
            unreachable!("it never ends")
        }
    }
}
