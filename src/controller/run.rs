//! Drives `applier`: decodes and spawns each reconcile, and reports how it went.

use std::{
    collections::VecDeque,
    convert::Infallible,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
    task::Poll,
    time::Duration,
};

use futures::{Stream, StreamExt, TryFuture, TryFutureExt, channel::mpsc, future, stream};
use kube::Resource;
use kube_runtime::{applier, controller::Error as ApplierError};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::task::JoinSet;
use tracing::Instrument;

use super::{
    Action, Controller, Error, ObjectRef,
    gate::Gate,
    queue::Queue,
    shutdown::first_of,
    stand_in::{StandIn, StandIns, version},
};
use crate::read::{Lookup, Reader};

/// From a second after the first failure, doubling up to five minutes.
pub(super) fn backoff(failures: u8) -> Duration {
    Duration::from_secs((1 << failures.saturating_sub(1).min(9)).min(300))
}

/// Why a request did not end in a successful reconcile.
#[derive(Debug, thiserror::Error)]
#[error("not reconciled")]
enum Miss<E> {
    /// The object is gone or held back, which is no news.
    Skipped,
    Unreadable(Box<crate::error::Error>),
    Failed(E, Action),
    Panicked,
}

impl<K> Controller<K>
where
    K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
{
    /// Starts the controller, and yields the result of each reconcile.
    ///
    /// Nothing starts unless the stream is polled, and dropping it aborts the running reconciles.
    /// Each is spawned on the current runtime, with the object as it is cached at that moment. A
    /// trigger or a requeue for an object that is not cached yields nothing.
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
        let (reader, mut used) = (self.primary.reader.clone(), self.used);
        used.push(reader.informer().clone());
        let gate = Gate::new(self.handle.primary(), used);
        let triggers = self.triggers.into_iter().map(|follow| follow());
        let signals = gate.signals().chain(triggers).collect();
        let gate = Arc::new(Mutex::new(gate));
        let stand_ins = StandIns::new(self.handle.primary().clone());
        let store = stand_ins.store.clone();
        let (problems, mut reported) = mpsc::unbounded();
        let queue = Queue {
            primary: self.primary,
            events: None,
            signals,
            added: self.added,
            shutdown: first_of(self.shutdown.graceful),
            stand_ins,
            gate: gate.clone(),
            problems,
            requests: VecDeque::new(),
            all_due: false,
            warned: false,
        };

        let error_policy = Arc::new(error_policy);
        let start = move |stand_in: Arc<StandIn>, context: Arc<Ctx>| {
            let started = read(&reader, &gate, &stand_in).and_then(|object| {
                let reconcile = unless_panic(|| reconciler(object.clone(), context.clone()))?;
                let reconcile = TryFutureExt::into_future(reconcile).in_current_span();
                // A set aborts its tasks when it is dropped.
                Ok((object, JoinSet::from_iter([reconcile])))
            });
            let error_policy = error_policy.clone();
            Box::pin(async move {
                let (object, mut task) = started?;
                let result = match task.join_next().await.ok_or(Miss::Skipped)? {
                    Ok(Ok(action)) => Ok(action),
                    Ok(Err(error)) => {
                        let action = unless_panic(|| error_policy(object, &error, context))?;
                        Err(Miss::Failed(error, action))
                    }
                    Err(error) if error.is_cancelled() => return Err(Miss::Skipped),
                    Err(_) => return Err(Miss::Panicked),
                };
                stand_in.notes.lock().panics = 0;
                result
            })
        };
        let next_action = |stand_in: Arc<StandIn>, miss: &Miss<F::Error>, _| match miss {
            Miss::Skipped | Miss::Unreadable(_) => Action::await_change(),
            Miss::Failed(_, action) => action.clone(),
            Miss::Panicked => {
                let panics = &mut stand_in.notes.lock().panics;
                *panics = panics.saturating_add(1);
                Action::requeue(backoff(*panics))
            }
        };
        // Problems go round `applier`, which can miss a wake-up when its queue mixes in errors.
        let queue = queue.map(Ok::<_, Infallible>);
        let results = applier(start, next_action, context, store, queue, self.config);
        let dynamic_type = self.dynamic_type;
        let results = results.filter_map(move |result| {
            future::ready(match result {
                Ok((object, action)) => Some(Ok((
                    object.into_kind_unchecked(dynamic_type.clone()),
                    action,
                ))),
                Err(error) => report(error).map(Err),
            })
        });

        let mut results = Some(Box::pin(
            results.take_until(first_of(self.shutdown.forceful)),
        ));
        stream::poll_fn(move |context| {
            loop {
                if let Poll::Ready(Some(problem)) = reported.poll_next_unpin(context) {
                    return Poll::Ready(Some(Err(problem.widen())));
                }
                let Some(running) = &mut results else {
                    return Poll::Ready(None);
                };
                match running.poll_next_unpin(context) {
                    Poll::Ready(None) => results = None,
                    next => return next,
                }
            }
        })
    }
}

/// The object as it is now, if it may be reconciled.
fn read<K: DeserializeOwned + Send + Sync + 'static, E>(
    reader: &Reader<K>,
    gate: &Mutex<Gate>,
    stand_in: &StandIn,
) -> Result<Arc<K>, Miss<E>> {
    use crate::error::Error::{Closed, NamespaceNotCached, NotInstalled, NotSynced, TooStale};
    let key = &stand_in.key;
    if !gate.lock().admit(key) {
        return Err(Miss::Skipped);
    }
    let object = match reader.lookup(key.namespace.as_deref(), &key.name) {
        Ok(Lookup::Found(object)) => object,
        Err(NotSynced { .. } | TooStale { .. }) => {
            gate.lock().hold(key);
            return Err(Miss::Skipped);
        }
        // The event that says so is on its way.
        Ok(_) | Err(NamespaceNotCached { .. } | NotInstalled { .. } | Closed) => {
            return Err(Miss::Skipped);
        }
        Err(_)
            if reader
                .informer()
                .read(|state| state.check_presence())
                .is_err() =>
        {
            return Err(Miss::Skipped);
        }
        Err(error) => return Err(Miss::Unreadable(Box::new(error))),
    };
    let decoded = object.decode();
    let mut notes = stand_in.notes.lock();
    notes.unreadable = decoded.is_err();
    notes.read_early = Some(version(&object)).filter(|read| *read != notes.announced);
    decoded.map_err(|error| Miss::Unreadable(Box::new(error)))
}

fn unless_panic<T, E>(call: impl FnOnce() -> T) -> Result<T, Miss<E>> {
    catch_unwind(AssertUnwindSafe(call)).map_err(|_| Miss::Panicked)
}

fn report<E>(error: ApplierError<Miss<E>, Infallible>) -> Option<Error<E>> {
    // Else the stand-in is gone with its object. The runner fails only if its store is never ready.
    let ApplierError::ReconcilerFailed(miss, object) = error else {
        return None;
    };
    match miss {
        Miss::Skipped => None,
        Miss::Unreadable(error) => Some(Error::Cache(*error)),
        Miss::Failed(error, _) => Some(Error::ReconcilerFailed(error, object)),
        Miss::Panicked => Some(Error::Panicked { object }),
    }
}
