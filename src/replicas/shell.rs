//! Carries out the steps of a [`Machine`], and tells the cache and its controllers what is held.
//!
//! The requests have a task of their own, which takes no list turn and waits for no commit.

use std::{panic::AssertUnwindSafe, pin::pin, sync::Arc, time::Duration};

use futures::{FutureExt, future::OptionFuture};
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{
    Client, ResourceExt,
    api::{DeleteParams, ListParams, ObjectList, PostParams, Preconditions},
};
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::{
    sync::watch,
    time::{Instant, sleep_until, timeout},
};

use super::{
    fitness::Fitness,
    machine::{Machine, POLL, Request, Step, Timing},
    record::{self, GROUP_LABEL, says_the_same},
};
use crate::{
    Failure, Role,
    cache::hooks::{Goal, Group, ListPermits, Membership, NoRetries, Share, Status, Trouble},
};

/// The Leases of one group on the server.
pub(super) struct Leases {
    pub(super) client: Client,
    pub(super) urls: kube::core::Request,
    pub(super) group: Group,
    /// The name of this replica's.
    pub(super) own: String,
    pub(super) timing: Timing,
    /// The cache's, which give way to these requests.
    pub(super) lists: Arc<ListPermits>,
}

impl Leases {
    async fn send(&self, request: &Request, dry_run: bool) -> Result<Vec<Lease>, Failure> {
        let verb = match request {
            Request::Read if self.group.is_sharded => "get and list",
            Request::Read => "get",
            Request::Write(lease) if lease.resource_version().is_none() => "create",
            Request::Write(_) => "update",
            Request::Delete(_) => "delete",
        };
        let namespace = &self.group.namespace;
        let right = || format!("{verb} leases.coordination.k8s.io in the namespace {namespace}");
        let answer = AssertUnwindSafe(self.exchange(request, dry_run)).catch_unwind();
        let answer = self.ahead_of_lists(answer);
        let leases = match timeout(self.timing.request(), answer).await {
            Ok(Ok(answer)) => answer.map_err(|error| Failure::from_kube(&error, &right())),
            Ok(Err(_)) => Err(Failure::Panicked),
            Err(_) => Err(Failure::NO_RESPONSE),
        }?;
        match request {
            // An admission webhook may have changed it. As a success, that would be written again at once.
            Request::Write(sent) if !leases.iter().all(|stored| says_the_same(sent, stored)) => {
                Err(Failure::malformed("a Lease was not stored as it was sent"))
            }
            _ => Ok(leases),
        }
    }

    /// Has the cache run fewer lists for as long as the answer is late, and more again if it is not.
    async fn ahead_of_lists<T, P>(
        &self,
        answer: impl Future<Output = Result<kube::Result<T>, P>>,
    ) -> Result<kube::Result<T>, P> {
        let (mut answer, mut is_late) = (pin!(answer), false);
        loop {
            let Ok(answer) = timeout(self.timing.prompt(), &mut answer).await else {
                is_late = true;
                self.lists.give_way();
                continue;
            };
            match &answer {
                Ok(Err(kube::Error::Api(status))) if status.code == 429 => self.lists.give_way(),
                _ => self.lists.widen((!is_late).into()),
            }
            return answer;
        }
    }

    async fn exchange(&self, request: &Request, dry_run: bool) -> kube::Result<Vec<Lease>> {
        let (urls, name) = (&self.urls, &self.group.name);
        let (post, json) = (
            PostParams {
                dry_run,
                field_manager: None,
            },
            |lease| serde_json::to_vec(lease).map_err(kube::Error::SerdeError),
        );
        Ok(match request {
            Request::Read if self.group.is_sharded => {
                let of_group = ListParams::default().labels(&format!("{GROUP_LABEL}={name}"));
                let mut leases = self
                    .call::<ObjectList<Lease>>(urls.list(&of_group))
                    .await?
                    .items;
                if !leases.iter().any(|lease| lease.name_any() == self.own) {
                    // One that has the label was created after the list, and must wait for the next.
                    let own = self.get(&self.own).await?;
                    leases.extend(own.filter(|own| record::group(own) != Some(name)));
                }
                leases
            }
            Request::Read => Vec::from_iter(self.get(name).await?),
            Request::Write(lease) if lease.resource_version().is_none() => {
                vec![self.call(urls.create(&post, json(lease)?)).await?]
            }
            Request::Write(lease) => vec![
                self.call(urls.replace(&lease.name_any(), &post, json(lease)?))
                    .await?,
            ],
            Request::Delete(lease) => {
                let unchanged = DeleteParams::default().preconditions(Preconditions {
                    resource_version: lease.resource_version(),
                    uid: lease.uid(),
                });
                self.call::<IgnoredAny>(urls.delete(&lease.name_any(), &unchanged))
                    .await?;
                Vec::new()
            }
        })
    }

    async fn get(&self, name: &str) -> kube::Result<Option<Lease>> {
        match self.call(self.urls.get(name, &Default::default())).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(None),
            lease => lease.map(Some),
        }
    }

    async fn call<T: DeserializeOwned>(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> kube::Result<T> {
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.extensions_mut().insert(NoRetries);
        self.client.request(request).await
    }
}

impl Drop for Leases {
    fn drop(&mut self) {
        self.lists.widen(usize::MAX);
    }
}

pub(super) struct Shell {
    pub(super) machine: Machine,
    pub(super) membership: Arc<Membership>,
    pub(super) health_changed: watch::Sender<()>,
    pub(super) fitness: watch::Receiver<Fitness>,
    /// With each sort of request, since one may fail while the others work.
    pub(super) troubles: [Option<Trouble>; 4],
    /// When a standby next tries whether it may write the Lease. It is `None` once it is known to.
    pub(super) next_dry_run: Option<Instant>,
    /// What [`Cache::leave`](crate::Cache::leave) gives once this is dropped.
    pub(super) outcome: Result<(), Failure>,
}

const READS: usize = 0;
const WRITES: usize = 1;
const DRY_RUNS: usize = 2;
const DELETES: usize = 3;

impl Shell {
    pub(super) async fn run(mut self, leases: Leases) {
        let permits = self.membership.permits.clone();
        let mut changes = permits.changed.subscribe();
        loop {
            let now = Instant::now();
            (self.machine.candidacy)
                .set_fitness(*self.fitness.borrow_and_update(), permits.is_idle());
            self.publish(now);
            // An abort stops neither blocking code nor spawned tasks. So the names stay taken for as
            // long as they would if the process had died.
            let (has_aborted, is_drained) =
                (permits.has_aborted(leases.timing.0), permits.is_settled());
            if has_aborted
                && is_drained
                && self.machine.is_leaving()
                && self.machine.valid_until().is_some()
            {
                tracing::warn!("{}", Failure::Aborted);
                self.outcome = Err(Failure::Aborted);
                return;
            }
            let is_valid = self.machine.valid_until().is_some_and(|until| now < until);
            let is_settled = is_drained && !(has_aborted && is_valid);
            let until = match self.machine.next(now, Timestamp::now(), is_settled) {
                Step::Send(request) => {
                    let answer = self.during(leases.send(&request, false)).await;
                    if let (Request::Write(_), Ok(_)) = (&request, &answer) {
                        (self.next_dry_run, self.troubles[DRY_RUNS]) = (None, None);
                    }
                    self.note_trouble(&request, answer.as_ref().err(), now);
                    (self.machine).handle(&request, answer.ok(), now, Instant::now());
                    // The last write may only have met a conflict, which is no trouble.
                    if self.machine.is_resting(Instant::now()) {
                        let unanswered = || Trouble::after(None, Failure::NO_RESPONSE, now);
                        self.troubles[WRITES].get_or_insert_with(unanswered);
                    }
                    continue;
                }
                Step::BackOff(until) => until,
                Step::Wait(_)
                    if self.next_dry_run.is_some_and(|at| at <= now)
                        && !self.machine.is_leaving() =>
                {
                    self.dry_run(&leases, now).await;
                    continue;
                }
                Step::Wait(until) => {
                    // Whatever write has failed is no longer needed.
                    self.troubles[WRITES] = None;
                    until
                }
                Step::End { is_released } => {
                    let failure = self.trouble().map_or(Failure::NO_RESPONSE, |t| t.failure);
                    self.outcome = is_released.then_some(()).ok_or(failure);
                    return;
                }
            };
            let mut goals = self.membership.goal.subscribe();
            let is_staying = !self.machine.is_leaving();
            let mut fitness = self.fitness.clone();
            let news = async {
                tokio::select! {
                    () = sleep_until(until) => {}
                    _ = changes.changed() => {}
                    Ok(()) = fitness.changed() => {}
                    _ = goals.wait_for(|goal| *goal != Goal::Stay), if is_staying => {}
                }
            };
            self.during(news).await;
        }
    }

    /// A standby writes nothing while another leads, so it would learn too late that it may not.
    async fn dry_run(&mut self, leases: &Leases, now: Instant) {
        let request = Request::Write(Box::new(self.machine.acquisition(Timestamp::now())));
        let failure = self.during(leases.send(&request, true)).await.err();
        // These come only after the rights have been checked.
        let failure = failure.filter(|failure| !matches!(failure.code(), Some(400 | 409 | 422)));
        self.next_dry_run = failure.as_ref().map(|_| Instant::now() + POLL);
        note(&mut self.troubles[DRY_RUNS], failure.as_ref(), now);
    }

    /// A Lease that cannot be deleted keeps nobody from working, so that is only logged.
    fn trouble(&self) -> Option<Trouble> {
        self.troubles[..DELETES].iter().flatten().next().cloned()
    }

    fn note_trouble(&mut self, request: &Request, failure: Option<&Failure>, sent: Instant) {
        // These say only that another replica was quicker.
        let is_race = |failure: &Failure| match failure.code() {
            Some(404) => is_about_known_lease(request),
            // Nobody else creates a member's Lease.
            Some(409) => is_about_known_lease(request) || !self.machine.is_sharded(),
            _ => false,
        };
        let trouble = match request {
            Request::Read => &mut self.troubles[READS],
            // Health goes on showing why the replica rests.
            Request::Write(_) if self.machine.is_resting(sent) => return,
            Request::Write(_) => &mut self.troubles[WRITES],
            Request::Delete(_) => &mut self.troubles[DELETES],
        };
        note(trouble, failure.filter(|failure| !is_race(failure)), sent);
    }

    /// Waits for `work`, and meanwhile stops what must stop.
    async fn during<T>(&mut self, work: impl Future<Output = T>) -> T {
        let (mut work, mut goals) = (pin!(work), self.membership.goal.subscribe());
        loop {
            let deadline = self.publish(Instant::now());
            tokio::select! {
                biased;
                outcome = &mut work => return outcome,
                _ = goals.changed() => {}
                Some(()) = OptionFuture::from(deadline.map(sleep_until)) => {}
            }
        }
    }

    /// Brings permits and health in line with the machine. Returns when that is next needed.
    fn publish(&mut self, now: Instant) -> Option<Instant> {
        let goal = *self.membership.goal.borrow();
        if goal != Goal::Stay {
            self.machine.leave();
        }
        let drain = match goal {
            Goal::LeaveNow => Duration::ZERO,
            _ => self.membership.drain_timeout,
        };
        let (permits, share) = (&self.membership.permits, self.machine.share());
        let (epoch, valid_until) = (permits.epoch(), self.machine.valid_until());
        let deadline = permits.update(&share, valid_until, drain);
        let role = match valid_until.is_some_and(|until| now < until) {
            _ if goal != Goal::Stay => Role::Leaving,
            false => Role::Standby,
            true if !self.machine.is_sharded() => Role::Leader,
            true if share.is_whole() => Role::Member,
            true => Role::Joining,
        };
        let status = Status {
            role,
            holders: self.machine.holders().map(str::to_owned).collect(),
            trouble: self.trouble(),
            is_allowed: self.next_dry_run.is_none(),
        };
        if self.membership.report(status) || permits.epoch() != epoch {
            self.health_changed.send_replace(());
        }
        deadline
    }
}

/// Takes the outcome of a request into the trouble with its sort.
fn note(trouble: &mut Option<Trouble>, failure: Option<&Failure>, sent: Instant) {
    let earlier = trouble.take();
    if let Some(failure) = failure {
        if earlier
            .as_ref()
            .is_none_or(|earlier| earlier.failure != *failure)
        {
            tracing::warn!(%failure, "a request for a Lease has failed; will try again");
        }
        *trouble = Some(Trouble::after(earlier, failure.clone(), sent));
    }
}

/// Whether it changes a Lease that was seen on the server.
fn is_about_known_lease(request: &Request) -> bool {
    matches!(request, Request::Write(lease) | Request::Delete(lease) if lease.uid().is_some())
}

/// A runtime that shuts down drops its tasks, while reconciles may run on another.
impl Drop for Shell {
    fn drop(&mut self) {
        let nothing = Arc::<Share>::default();
        self.membership
            .permits
            .update(&nothing, None, Duration::ZERO);
        self.membership.end(self.outcome.clone());
        self.health_changed.send_replace(());
    }
}
