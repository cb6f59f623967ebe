//! The two ways to run a controller, and the loop that carries the queue's decisions out.

use std::{
    collections::VecDeque,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{FutureExt, Stream, TryFuture, future::BoxFuture, stream};
use kube::Resource;
use serde::de::DeserializeOwned;
use tokio::time::{Sleep, sleep};

use super::{
    Action, Backoff, Controller, Error, ObjectRef,
    action::requeue_after,
    error::Problem,
    gate::Gate,
    holder::Holder,
    intake::Intake,
    queue::{Outcome, Queue, Time},
    reconciles::{Reconciled, Reconciles},
    shared_out::SharedOutKinds,
    shutdown::{at_the_latest, first_of},
    state::{SharedState, State},
    stats::HoldReason,
    tracking::Dependencies,
};
use crate::{Cache, cache::hooks::Delays};

/// How many reconciles start before the task yields.
const BATCH: usize = 256;
/// A requeue may be further away than an `Instant` can be.
const LONGEST_SLEEP: Duration = Duration::from_secs(24 * 3600);

impl<K> Controller<K>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
{
    /// Starts the controller, and yields the result of each reconcile.
    ///
    /// Nothing starts unless the stream is polled, and dropping it aborts the running reconciles.
    /// Each is spawned on the current runtime, with the object as it is cached at that moment. A
    /// trigger or a requeue for an object that is not cached yields nothing.
    ///
    /// After a failure, `error_policy` says when to try again. A change that the object's own
    /// reconcile made waits for that delay too.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
    /// async fn reconcile(_: Arc<Pod>, _: Arc<()>) -> std::io::Result<Action> {
    ///     Err(std::io::Error::other("the database is down"))
    /// }
    ///
    /// let retry = |_, _: &std::io::Error, _| Action::requeue(Duration::from_secs(5));
    /// let results = Controller::new(pods).run(reconcile, retry, Arc::new(()));
    /// let first = std::pin::pin!(results).next().await.unwrap();
    /// assert!(matches!(first, Err(kube_cache::controller::Error::ReconcilerFailed(..))));
    /// # Ok(()) });
    /// ```
    ///
    /// # Falling behind
    ///
    /// A controller falls behind if you do not poll its stream. Past a thousand events, or fewer
    /// large ones, the events that wait for one object are [merged into
    /// one](crate::guide::reading). No trigger is lost by that, because `owns` and the mappers are
    /// still given the versions in between. If those versions take more than 16 MiB compressed (or
    /// an eighth of `Limits::memory`, if that is less), the controller reconciles every object
    /// instead.
    ///
    /// # Errors
    ///
    /// An `Err` item does not end the stream. [`Error`] lists what it can be, and what the
    /// controller does next.
    pub fn run<F, Ctx>(
        self,
        mut reconciler: impl FnMut(Arc<K>, Arc<Ctx>) -> F,
        error_policy: impl Fn(Arc<K>, &F::Error, Arc<Ctx>) -> Action,
        context: Arc<Ctx>,
    ) -> impl Stream<Item = Result<(ObjectRef<K>, Action), Error<F::Error>>>
    where
        F: TryFuture<Ok = Action> + Send + 'static,
        F::Error: std::error::Error + Send + 'static,
    {
        let for_policy = context.clone();
        let policy = move |object, error: &F::Error| {
            let action = error_policy(object, error, for_policy.clone());
            Outcome::Failed(requeue_after(&action))
        };
        let reconciler = move |object| reconciler(object, context.clone());
        self.start(reconciler, policy, Delays::DEFAULT)
    }

    /// As [`run`](Self::run), with a [`Backoff`] as the error policy. Its delays also apply after a
    /// panic or a time-out.
    ///
    /// ```no_run
    /// # use std::sync::Arc;
    /// # use futures::StreamExt;
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # use kube_cache::{Reader, controller::{Action, Backoff, Controller}};
    /// async fn reconcile(_: Arc<Deployment>, _: Arc<()>) -> kube::Result<Action> {
    ///     Ok(Action::await_change())
    /// }
    ///
    /// # async fn example(deployments: Reader<Deployment>) {
    /// Controller::new(deployments)
    ///     .run_with_backoff(reconcile, Backoff::default(), Arc::new(()))
    ///     .for_each(async |result| println!("{result:?}"))
    ///     .await;
    /// # }
    /// ```
    pub fn run_with_backoff<F, Ctx>(
        self,
        mut reconciler: impl FnMut(Arc<K>, Arc<Ctx>) -> F,
        backoff: Backoff<F::Error>,
        context: Arc<Ctx>,
    ) -> impl Stream<Item = Result<(ObjectRef<K>, Action), Error<F::Error>>>
    where
        F: TryFuture<Ok = Action> + Send + 'static,
        F::Error: std::error::Error + Send + 'static,
    {
        let delays = backoff.delays;
        let policy = move |_, error: &F::Error| match backoff.is_final(error) {
            true => Outcome::Park(HoldReason::FinalError),
            false => Outcome::BackOff(delays, fastrand::f64()),
        };
        let reconciler = move |object| reconciler(object, context.clone());
        self.start(reconciler, policy, delays)
    }

    fn start<F>(
        self,
        mut reconciler: impl FnMut(Arc<K>) -> F,
        policy: impl Fn(Arc<K>, &F::Error) -> Outcome,
        delays: Delays,
    ) -> impl Stream<Item = Reconciled<K, F::Error>>
    where
        F: TryFuture<Ok = Action> + Send + 'static,
        F::Error: Send + 'static,
    {
        let (resource, state) = (self.handle.primary().resource, self.handle.state().clone());
        let mut used = self.used;
        used.push(self.primary.reader.informer().clone());
        let mut gate = Gate::new(&resource, used);
        gate.holder = Holder::new(self.primary.reader.informer());
        let membership = self.primary.reader.informer().membership();
        let drain_timeout = membership.map(|membership| membership.drain_timeout);
        let triggers = self.triggers.into_iter().map(|follow| follow());
        let signals = gate.signals().chain(triggers).collect();
        let queue = Queue::new(self.concurrency, self.debounce);
        *state.lock() = State::new(queue.with_timeout(self.timeout.is_some()), gate);
        state.lock().dependencies = self
            .tracks_reads
            .then(|| Dependencies::new(self.handle.intake()));

        let reconciles = Reconciles::new(
            &self.primary,
            resource.clone(),
            self.dynamic_type,
            self.timeout,
            delays,
            state.clone(),
        );
        let shared_out = SharedOutKinds::new(self.handle.followed());
        let intake = Intake::new(
            self.primary,
            resource,
            signals,
            self.added,
            state.clone(),
            shared_out,
        );
        let mut runner = Some(Runner {
            intake: Some(intake),
            reconciles,
            problems: VecDeque::new(),
            graceful: first_of(self.shutdown.graceful),
            forceful: first_of(self.shutdown.forceful),
            drain_timeout,
            timer: None,
            _caches: self.caches,
            state,
        });
        stream::poll_fn(move |context| {
            let Some(running) = &mut runner else {
                return Poll::Ready(None);
            };
            let next = running.poll(context, &mut reconciler, &policy);
            if let Poll::Ready(None) = next {
                runner = None;
            }
            next
        })
    }
}

struct Runner<K: Resource, E> {
    /// `None` from the start of a graceful shutdown.
    intake: Option<Intake<K>>,
    reconciles: Reconciles<K, E>,
    /// Errors that are not a reconcile's result, and have yet to be yielded.
    problems: VecDeque<Problem>,
    graceful: BoxFuture<'static, ()>,
    forceful: BoxFuture<'static, ()>,
    /// The limit on a graceful shutdown, if other replicas wait for this one's work.
    drain_timeout: Option<Duration>,
    /// The timer, with the queue's deadline at the time when it was set.
    timer: Option<(Time, Pin<Box<Sleep>>)>,
    state: SharedState,
    _caches: Vec<Cache>,
}

impl<K, E> Runner<K, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    fn poll<F: TryFuture<Ok = Action, Error = E> + Send + 'static>(
        &mut self,
        context: &mut Context<'_>,
        reconciler: &mut impl FnMut(Arc<K>) -> F,
        policy: &impl Fn(Arc<K>, &E) -> Outcome,
    ) -> Poll<Option<Reconciled<K, E>>> {
        if self.forceful.poll_unpin(context).is_ready() {
            return Poll::Ready(None);
        }
        // Results go out before more work is taken on, so a consumer that is slow slows the controller.
        if let Some(result) = self.next_result(context, policy) {
            return Poll::Ready(Some(result));
        }
        if let Some(intake) = &mut self.intake
            && (self.graceful.poll_unpin(context).is_ready()
                || intake.poll(context, &mut self.problems).is_ready())
        {
            self.intake = None;
            if let Some(limit) = self.drain_timeout {
                let forceful = std::mem::replace(&mut self.forceful, first_of(Vec::new()));
                self.forceful = at_the_latest(forceful, limit);
                // The new timer has yet to be polled.
                context.waker().wake_by_ref();
            }
        }
        self.reconciles.advance();
        if self.intake.is_some() {
            let starts = (0..BATCH)
                .take_while(|_| self.reconciles.start_next(reconciler, &mut self.problems));
            let is_full = starts.count() == BATCH;
            if self.reconciles.release_caught_up(context) || is_full {
                context.waker().wake_by_ref();
            }
        }
        // Poll again so that the reconciles which have just started can wake this task. The set of
        // tasks keeps no waker from a poll that found it empty.
        if let Some(result) = self.next_result(context, policy) {
            return Poll::Ready(Some(result));
        }
        if self.intake.is_none() && self.reconciles.is_empty() {
            return Poll::Ready(None);
        }
        self.wake_at_deadline(context);
        Poll::Pending
    }

    fn next_result(
        &mut self,
        context: &mut Context<'_>,
        policy: &impl Fn(Arc<K>, &E) -> Outcome,
    ) -> Option<Reconciled<K, E>> {
        match self.problems.pop_front() {
            Some(problem) => Some(Err(problem.widen())),
            None => {
                self.problems.shrink_to(16);
                self.reconciles.next_finished(context, policy)
            }
        }
    }

    fn wake_at_deadline(&mut self, context: &mut Context<'_>) {
        let state = self.state.lock();
        let room = state.queue.next_room().filter(|_| self.intake.is_some());
        let Some(deadline) = state.queue.deadline().into_iter().chain(room).min() else {
            return;
        };
        // The deadline moves on with nearly every reconcile, and waking too early does no harm.
        self.timer.take_if(|(set_for, _)| *set_for > deadline);
        let (_, timer) = self.timer.get_or_insert_with(|| {
            let wait = (deadline - state.now()).min(LONGEST_SLEEP);
            (deadline, Box::pin(sleep(wait)))
        });
        if timer.poll_unpin(context).is_ready() {
            self.timer = None;
            context.waker().wake_by_ref();
        }
    }
}

/// A handle may outlive the controller. It keeps the counts, but no keys and no informers.
impl<K: Resource, E> Drop for Runner<K, E> {
    fn drop(&mut self) {
        let mut state = self.state.lock();
        let totals = std::mem::take(&mut state.totals);
        let ended = std::mem::replace(&mut *state, State::idle());
        state.totals = totals;
        // The records of reads may hold a user's predicates, which are not dropped under the lock.
        drop(state);
        drop(ended);
    }
}
