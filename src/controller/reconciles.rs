//! Decodes and spawns each reconcile that the queue starts, and tells the queue how it ended.

use std::{
    collections::VecDeque,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use foldhash::HashMap;
use futures::{FutureExt, TryFuture, TryFutureExt};
use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;
use tokio::{
    task::{self, JoinSet},
    time::{Instant, timeout},
};
use tracing::Instrument;

use super::{
    Action, Error, HoldReason, ObjectRef, Stats, Trigger,
    action::requeue_after,
    catch_up::AwaitedWrites,
    error::Problem,
    holder::Ticket,
    queue::{LONG, Outcome, Start},
    state::{SharedState, State, VersionId},
    tracking::Run,
    whole::WholeObjects,
};
use crate::{
    Error as CacheError, LabelSelector, Lookup, Reader,
    cache::hooks::{Availability, Delays, InformerState, writes::Author},
    syntax::key::{Key, Span},
};

pub(super) type Reconciled<K, E> = Result<(ObjectRef<K>, Action), Error<E>>;

pub(super) struct Reconciles<K: Resource, E> {
    reader: Reader<K>,
    selector: LabelSelector,
    resource: Arc<ApiResource>,
    dynamic_type: K::DynamicType,
    timeout: Option<Duration>,
    /// The back-off after a reconcile that panicked or timed out.
    delays: Delays,
    state: SharedState,
    /// The running reconciles, which are aborted when this set is dropped. Each returns how it
    /// ended and how long it ran, or `None` if the replica had to give its object up.
    tasks: JoinSet<Option<(Ending<E>, Duration)>>,
    running: HashMap<task::Id, Running<K>>,
    catch_up: AwaitedWrites,
    whole: WholeObjects,
}

struct Running<K: Resource> {
    key: Key,
    object: Arc<K>,
    reference: ObjectRef<K>,
    span: tracing::Span,
    run: Arc<Run>,
}

enum Ending<E> {
    Returned(Result<Action, E>),
    TimedOut(Duration),
    Panicked,
}

/// Why a reconcile that was due does not start.
enum Miss {
    Held,
    Gone,
    Unreadable(CacheError),
}

impl<K, E> Reconciles<K, E>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    E: Send + 'static,
{
    pub(super) fn new(
        primary: &Trigger<K>,
        resource: Arc<ApiResource>,
        dynamic_type: K::DynamicType,
        timeout: Option<Duration>,
        delays: Delays,
        state: SharedState,
    ) -> Self {
        Self {
            reader: primary.reader.clone(),
            selector: primary.selector.clone(),
            resource,
            dynamic_type,
            timeout,
            delays,
            state,
            tasks: JoinSet::new(),
            running: HashMap::default(),
            catch_up: AwaitedWrites::default(),
            whole: WholeObjects::default(),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Tells the queue which objects' writes the cache has caught up with, and says whether any.
    pub(super) fn release_caught_up(&mut self, context: &mut Context<'_>) -> bool {
        let keys: Vec<_> = std::iter::from_fn(|| self.catch_up.next(context)).collect();
        let (has_released, mut state) = (!keys.is_empty(), self.state.lock());
        state.awaiting_writes = self.catch_up.waiting();
        if has_released {
            let now = state.now();
            let State {
                queue, caught_up, ..
            } = &mut *state;
            caught_up.extend(
                keys.iter()
                    .filter(|key| queue.notes(key).is_some())
                    .cloned(),
            );
            queue.release(keys, now);
        }
        has_released
    }

    /// Tells the queue the time.
    pub(super) fn advance(&mut self) {
        let long = {
            let mut state = self.state.lock();
            let now = state.now();
            state.queue.advance(now)
        };
        for key in long {
            tracing::warn!(
                kind = self.reader.informer().read(InformerState::label),
                namespace = key.namespace(),
                name = key.name(),
                seconds = LONG.as_secs(),
                "a reconcile is still running, and may be hung; Controller::timeout sets a limit"
            );
        }
    }

    /// Takes one object from the queue. `false` if none is due, or there is no room.
    pub(super) fn start_next<F: TryFuture<Ok = Action, Error = E> + Send + 'static>(
        &mut self,
        reconciler: &mut impl FnMut(Arc<K>) -> F,
        problems: &mut VecDeque<Problem>,
    ) -> bool {
        let start = {
            let mut state = self.state.lock();
            let now = state.now();
            state.queue.start(now)
        };
        let Some(start) = start else {
            return false;
        };
        let ticket = self.state.lock().gate.holder.admit(&start.key);
        let admitted = ticket.ok_or(Miss::Held);
        let outcome = match admitted.and_then(|ticket| Ok((self.read(&start.key)?, ticket))) {
            Ok((object, ticket)) => {
                self.spawn(start, object, ticket, reconciler);
                return true;
            }
            Err(Miss::Held) => Outcome::Hold,
            Err(Miss::Gone) => Outcome::Skipped,
            Err(Miss::Unreadable(error)) => {
                problems.push_back(Problem::Cache(error));
                Outcome::Park(HoldReason::Unreadable)
            }
        };
        self.finish(&start.key, outcome, |_| {});
        true
    }

    /// The object as it is now, if it may be reconciled.
    fn read(&mut self, key: &Key) -> Result<Arc<K>, Miss> {
        let informer = self.reader.informer();
        let (has_waited, dependencies) = {
            let mut state = self.state.lock();
            (state.caught_up.remove(key), state.dependencies.clone())
        };
        let stale_read = dependencies.and_then(|all| all.stale_read(key));
        if !self.state.lock().gate.admit(key, stale_read)
            || !has_waited && self.catch_up.holds_back(key, informer)
        {
            return Err(Miss::Held);
        }
        self.catch_up.stop_waiting(key);
        let object = match self.reader.lookup(key.namespace(), key.name()) {
            Ok(Lookup::Found(object)) => object,
            Ok(_) => return Err(Miss::Gone),
            Err(error) => {
                let span = Span::of(key.parts().0);
                let availability = informer.read(|state| state.availability(span));
                if availability.serves_objects() && self.reader.check(key.namespace()).is_err() {
                    return Err(Miss::Unreadable(error));
                }
                // The object is out of scope, and the event that says so is on its way.
                if availability > Availability::Unsynced {
                    return Err(Miss::Gone);
                }
                self.state.lock().gate.hold(key);
                return Err(Miss::Held);
            }
        };
        // The version is noted even if it does not match the controller's selector, since merged
        // events may never show it.
        if let Some(notes) = self.state.lock().queue.notes(key) {
            let read = Some(VersionId::of(&object));
            notes.read_early = read.filter(|_| read != notes.announced);
        }
        if !object.matches(&self.selector) {
            return Err(Miss::Gone);
        }
        if object.is_stub() {
            self.whole.ask_for(self.reader.informer());
            return Err(Miss::Gone);
        }
        object.decode().map_err(Miss::Unreadable)
    }

    fn spawn<F: TryFuture<Ok = Action, Error = E> + Send + 'static>(
        &mut self,
        start: Start,
        object: Arc<K>,
        ticket: Ticket,
        reconciler: &mut impl FnMut(Arc<K>) -> F,
    ) {
        let dependencies = {
            let mut state = self.state.lock();
            state.totals.waited.record(start.waited);
            state.totals.retries += u64::from(start.is_retry);
            state.dependencies.clone()
        };
        let author = Author {
            controller: self.resource.clone(),
            object: start.key.clone(),
            depth: start.depth,
        };
        let run = Run::begin(author, dependencies.as_ref());
        let mut reference = start.key.to_ref::<K>(self.dynamic_type.clone());
        let span = tracing::info_span!(
            "reconciling object",
            "object.ref" = %reference,
            object.reason = %start.cause,
        );
        let (limit, began) = (self.timeout, Instant::now());
        let reconcile = catch_unwind(AssertUnwindSafe(|| {
            // This calls the user's type, which may panic here too.
            reference.extra.uid = object.meta().uid.clone();
            reference.extra.resource_version = object.meta().resource_version.clone();
            let call = || span.in_scope(|| reconciler(object.clone()));
            let reconcile = TryFutureExt::into_future(run.tracking().sync_scope(call));
            run.tracking().scope(reconcile)
        }));
        let ending = async move {
            let Ok(reconcile) = reconcile else {
                return Ending::Panicked;
            };
            match limit {
                None => Ending::Returned(reconcile.await),
                Some(limit) => timeout(limit, reconcile)
                    .await
                    .map_or(Ending::TimedOut(limit), Ending::Returned),
            }
        };
        let task = AssertUnwindSafe(ending)
            .catch_unwind()
            .map(move |ending| (ending.unwrap_or(Ending::Panicked), began.elapsed()));
        let is_cut_short = |(ending, _): &_| matches!(ending, Ending::TimedOut(_));
        let id = self
            .tasks
            .spawn(ticket.guard(task, is_cut_short).instrument(span.clone()))
            .id();
        let running = Running {
            key: start.key,
            object,
            reference,
            span,
            run,
        };
        self.running.insert(id, running);
    }

    /// The result of a reconcile that has ended. If there is none, the task is woken when there is.
    pub(super) fn next_finished(
        &mut self,
        context: &mut Context<'_>,
        policy: &impl Fn(Arc<K>, &E) -> Outcome,
    ) -> Option<Reconciled<K, E>> {
        while let Poll::Ready(Some(joined)) = self.tasks.poll_join_next_with_id(context) {
            let (id, ended) = match joined {
                Ok((id, None)) => {
                    self.put_back(id);
                    continue;
                }
                Ok((id, ended)) => (id, ended),
                Err(error) if error.is_panic() => {
                    (error.id(), Some((Ending::Panicked, Duration::ZERO)))
                }
                // The task was cancelled, as happens when the runtime shuts down.
                Err(error) => (error.id(), None),
            };
            match (self.running.remove(&id), ended) {
                (Some(running), Some((ending, duration))) => {
                    return Some(self.conclude(running, ending, duration, policy));
                }
                (Some(running), None) => self.finish(&running.key, Outcome::Skipped, |_| {}),
                (None, _) => {}
            }
        }
        None
    }

    /// Makes an aborted reconcile due again, for when this replica holds its object.
    fn put_back(&mut self, id: task::Id) {
        if let Some(Running { key, run, .. }) = self.running.remove(&id) {
            self.end(&key, &run, false);
            let mut state = self.state.lock();
            let now = state.now();
            state.queue.finish(&key, Outcome::Hold, now);
            state.queue.release(vec![key], now);
        }
    }

    fn end(&mut self, key: &Key, run: &Run, has_succeeded: bool) {
        let written = run.end(has_succeeded);
        self.catch_up.note(key, written.objects);
        if written.has_effect {
            self.state.lock().queue.note_write(key);
        }
    }

    fn conclude(
        &mut self,
        running: Running<K>,
        ending: Ending<E>,
        duration: Duration,
        policy: &impl Fn(Arc<K>, &E) -> Outcome,
    ) -> Reconciled<K, E> {
        let Running {
            key,
            object,
            reference,
            span,
            run,
        } = running;
        self.end(&key, &run, matches!(ending, Ending::Returned(Ok(_))));
        let _entered = span.enter();
        let erased = |reference: ObjectRef<K>| Box::new(reference.erase());
        let back_off = Outcome::BackOff(self.delays, fastrand::f64());
        let panicked = |reference| Error::Panicked {
            object: erased(reference),
        };
        let (outcome, result) = match ending {
            Ending::Returned(Ok(action)) => (
                Outcome::Succeeded(requeue_after(&action)),
                Ok((reference, action)),
            ),
            Ending::Returned(Err(error)) => {
                match catch_unwind(AssertUnwindSafe(|| policy(object, &error))) {
                    Ok(next) => (next, Err(Error::ReconcilerFailed(error, erased(reference)))),
                    Err(_) => (back_off, Err(panicked(reference))),
                }
            }
            Ending::TimedOut(after) => {
                let object = erased(reference);
                (back_off, Err(Error::TimedOut { object, after }))
            }
            Ending::Panicked => (back_off, Err(panicked(reference))),
        };
        self.finish(&key, outcome, |totals| {
            totals.duration.record(duration);
            *match &result {
                Ok(_) => &mut totals.succeeded,
                Err(Error::TimedOut { .. }) => &mut totals.timed_out,
                Err(Error::Panicked { .. }) => &mut totals.panicked,
                Err(_) => &mut totals.failed,
            } += 1;
        });
        result
    }

    /// Tells the queue how a reconcile ended. `count` updates the stats under the same lock, so
    /// that they never show half of this.
    fn finish(&self, key: &Key, outcome: Outcome, count: impl FnOnce(&mut Stats)) {
        let mut state = self.state.lock();
        let now = state.now();
        state.queue.finish(key, outcome, now);
        count(&mut state.totals);
    }
}
