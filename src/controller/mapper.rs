//! Calls a user's mapper, and makes up for the calls that fail.

use std::{
    collections::{HashMap, VecDeque},
    panic::{AssertUnwindSafe, catch_unwind},
    pin::Pin,
    sync::Arc,
    task::Context,
    time::Duration,
};

use kube::Resource;
use serde::de::DeserializeOwned;
use tokio::time::{Instant, Sleep, sleep_until};

use super::{
    ObjectRef, Trigger,
    backoff::Delays,
    error::{BoxError, Problem},
    handle::Primary,
    intake::{Signal, Signals},
    key::Key,
    related::{News, RelatedChange, Relation, follow},
};
use crate::{
    error::Error,
    health::BranchHealth,
    informer::Informer,
    read::{Object, Reader},
    store::Entry,
};

/// When an object has gone unmapped for this long, all are reconciled instead. The calls after 1 s
/// and 3 s come before that, and the one after 7 s is the last.
const PATIENCE: Duration = Duration::from_secs(5);
/// Bounds the deleted objects that are kept while their namespace cannot be read.
const MOST_DELETED: usize = 1024;
/// Retries that fall due together are made together, so that the failures are seldom scanned.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

type Function<O> = dyn Fn(Arc<O>) -> Result<Vec<Key>, BoxError> + Send;

struct Mapper<O> {
    function: Box<Function<O>>,
    others: Reader<O>,
    primary: Primary,
    /// At most one version of each object.
    failed: HashMap<Key, Attempt<O>>,
    next_round: Option<Pin<Box<Sleep>>>,
}

struct Attempt<O> {
    object: Object<O>,
    news: News,
    /// An earlier version could not be mapped, so there is no telling whom that concerned.
    incomplete: bool,
    tries: u8,
    /// When the oldest change came that this stands for.
    since: Instant,
    due: Instant,
}

/// Why a version was not mapped.
enum Miss {
    /// It does not decode, and never will.
    Unreadable(Error),
    Failed(BoxError),
}

pub(super) fn signals<K, O, I, E>(
    others: Trigger<O>,
    primary: Primary,
    mapper: impl Fn(Arc<O>) -> Result<I, E> + Send + 'static,
) -> Signals
where
    K: Resource,
    O: DeserializeOwned + Send + Sync + 'static,
    I: IntoIterator<Item = ObjectRef<K>>,
    E: Into<BoxError>,
{
    let function = move |other| {
        let objects = mapper(other).map_err(Into::into)?;
        Ok(objects.into_iter().map(Key::from).collect())
    };
    let mapper = Mapper {
        function: Box::new(function),
        others: others.reader.clone(),
        primary,
        failed: HashMap::new(),
        next_round: None,
    };
    follow(others, mapper)
}

/// Why a kind cannot be read in the namespace of `object`, if it cannot.
fn obstacle<O>(kind: &Informer, object: &Object<O>) -> Option<Error> {
    kind.read(|state| match object.namespace() {
        Some(namespace) if state.is_namespaced() => state.check(namespace).err(),
        _ => state.check_presence().err(),
    })
}

/// The cache's own errors among a mapper's error and its causes.
fn cache_errors(error: &BoxError) -> impl Iterator<Item = &Error> {
    let error: &(dyn std::error::Error + 'static) = &**error;
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.filter_map(|error| error.downcast_ref())
}

impl<O: DeserializeOwned + Send + Sync + 'static> Mapper<O> {
    fn map(&self, object: &Object<O>, news: News) -> Result<Option<Signal>, Miss> {
        let decoded = object.decode().map_err(Miss::Unreadable)?;
        let mapped = catch_unwind(AssertUnwindSafe(|| (self.function)(decoded)));
        match mapped.unwrap_or_else(|_| Err("it panicked".into())) {
            Ok(objects) => Ok(Signal::related(objects, object, news)),
            Err(error) if self.means_nobody(object, &error) => Ok(None),
            Err(error) => Err(Miss::Failed(error)),
        }
    }

    fn primary_obstacle(&self, object: &Object<O>) -> Option<Error> {
        let informer = self.primary.informer.upgrade();
        informer.map_or(Some(Error::Closed), |primary| obstacle(&primary, object))
    }

    fn has_left_scope(&self, object: &Object<O>) -> bool {
        matches!(
            obstacle(self.others.informer(), object),
            Some(Error::NamespaceNotCached { .. } | Error::KindNotCached { .. })
        )
    }

    /// Whether the mapper failed where the controller has no objects. Any that come into scope later
    /// are reconciled then.
    fn means_nobody(&self, object: &Object<O>, error: &BoxError) -> bool {
        let is_about_its_namespace = |error: &Error| match error {
            Error::NamespaceNotCached { namespace, .. } => Some(&**namespace) == object.namespace(),
            _ => false,
        };
        match self.primary_obstacle(object) {
            Some(Error::KindNotCached { .. } | Error::NotInstalled { .. } | Error::Closed) => true,
            // An object in a namespace that has no primary objects may still concern those of others.
            // So the error must say that the mapper looked there, unless the namespace is gone for both.
            Some(Error::NamespaceNotCached { .. }) => {
                cache_errors(error).any(is_about_its_namespace) || self.has_left_scope(object)
            }
            _ => false,
        }
    }

    /// Kinds do not enter or leave a namespace at the same moment, so a mapper that reads the cache
    /// may fail once for no fault of anyone's.
    fn is_scope_changing(&self, object: &Object<O>) -> bool {
        self.has_left_scope(object)
            || matches!(self.primary_obstacle(object), Some(Error::NotSynced { .. }))
    }

    /// Whether the object's own namespace cannot be read. Its changes then wait for that to end, as
    /// its reconciles do, or one tenant that lacks rights would have all others reconciled for ever.
    fn waits_for_its_namespace(&self, object: &Object<O>, error: &BoxError) -> bool {
        let is_its_own = |branch: &BranchHealth| {
            object.namespace().is_some() && branch.scope.namespace() == object.namespace()
        };
        let is_about_it = |error: &Error| match error {
            Error::NotSynced { branches } | Error::TooStale { branches } => {
                branches.iter().all(is_its_own)
            }
            _ => false,
        };
        let informer = self.others.informer();
        let cached = informer.read(|state| state.table().objects().len());
        let primary = self.primary_obstacle(object);
        self.failed.len() < cached + MOST_DELETED
            && primary.iter().chain(cache_errors(error)).any(is_about_it)
    }

    fn attempt(&mut self, mut attempt: Attempt<O>, signals: &mut VecDeque<Signal>) {
        match self.map(&attempt.object, attempt.news) {
            Ok(signal) => signals.extend(signal),
            Err(Miss::Unreadable(error)) => {
                signals.push_back(Signal::Report(Problem::Cache(error)))
            }
            Err(Miss::Failed(source)) => {
                let may_wait = attempt.since.elapsed() < PATIENCE
                    || self.waits_for_its_namespace(&attempt.object, &source);
                if attempt.tries > 0 || !self.is_scope_changing(&attempt.object) {
                    signals.push_back(report(&attempt.object, source));
                }
                if may_wait {
                    attempt.tries = attempt.tries.saturating_add(1);
                    attempt.due = Instant::now() + Delays::DEFAULT.after(attempt.tries, 0.0);
                    self.wake_by(attempt.due);
                    self.failed.insert(Key::of(&attempt.object), attempt);
                    return;
                }
                attempt.incomplete = true;
            }
        }
        if attempt.incomplete {
            self.fall_back(signals);
        }
    }

    /// Reconciling all objects makes up for every call that has failed so far.
    fn fall_back(&mut self, signals: &mut VecDeque<Signal>) {
        (self.failed, self.next_round) = (HashMap::new(), None);
        signals.push_back(Signal::ReconcileAll);
    }

    /// Maps a version that is not kept for another try, and says whether that failed.
    fn try_once(&self, object: &Object<O>, signals: &mut VecDeque<Signal>) -> bool {
        match self.map(object, News::Changed) {
            Ok(signal) => signals.extend(signal),
            // No reconcile can have read it either.
            Err(Miss::Unreadable(_)) => {}
            Err(Miss::Failed(source)) => {
                signals.push_back(report(object, source));
                return true;
            }
        }
        false
    }

    fn wake_by(&mut self, due: Instant) {
        let round = self.next_round.as_ref();
        if round.is_none_or(|round| due < round.deadline()) {
            self.next_round = Some(Box::pin(sleep_until(due)));
        }
    }
}

fn report<O>(object: &Object<O>, source: BoxError) -> Signal {
    Signal::Report(Problem::MapperFailed {
        object: object.object_name(),
        source,
    })
}

impl<O: DeserializeOwned + Send + Sync + 'static> Relation<O> for Mapper<O> {
    /// Any two versions may differ in what the mapper reads. A version that is kept keeps its address.
    fn fingerprint(version: &Arc<Entry>) -> Option<u64> {
        Some(Arc::as_ptr(version).addr() as u64)
    }

    fn relate(&mut self, change: RelatedChange<O>, signals: &mut VecDeque<Signal>) {
        let now = Instant::now();
        let mut attempt = Attempt {
            object: change.latest,
            news: change.news,
            incomplete: false,
            tries: 0,
            since: now,
            due: now,
        };
        let mut earlier = Vec::from_iter(change.old);
        if let Some(failed) = self.failed.remove(&Key::of(&attempt.object)) {
            // An object that keeps changing must not put the fall-back off for ever.
            (attempt.incomplete, attempt.since) = (failed.incomplete, failed.since);
            attempt.news = attempt.news.max(failed.news);
            let version = failed.object.resource_version();
            let differs = |object: &Object<O>| object.resource_version() != version;
            if earlier.iter().all(differs) && differs(&attempt.object) {
                earlier.push(failed.object);
            }
        }
        for object in earlier {
            attempt.incomplete |= self.try_once(&object, signals);
        }
        self.attempt(attempt, signals);
    }

    fn relate_skipped(&mut self, version: Object<O>, signals: &mut VecDeque<Signal>) {
        if self.try_once(&version, signals) {
            self.fall_back(signals);
        }
    }

    fn poll_due(&mut self, context: &mut Context<'_>, signals: &mut VecDeque<Signal>) {
        while let Some(round) = &mut self.next_round
            && round.as_mut().poll(context).is_ready()
        {
            let now = Instant::now();
            let due = self.failed.iter().filter(|(_, attempt)| attempt.due <= now);
            for key in due.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                // A fall-back may have made up for it meanwhile.
                if let Some(attempt) = self.failed.remove(&key) {
                    self.attempt(attempt, signals);
                }
            }
            self.failed.shrink_to_fit();
            let next = self.failed.values().map(|attempt| attempt.due).min();
            let next = next.map(|due| due.max(Instant::now() + BETWEEN_ROUNDS));
            self.next_round = next.map(|due| Box::pin(sleep_until(due)));
        }
    }
}
