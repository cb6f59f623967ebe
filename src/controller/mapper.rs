//! Calls a user's mapper, and calls it again where it failed.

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
    error::{BoxError, Problem},
    queue::{Signal, Signals},
    related::{RelatedChange, Relation, follow},
    run::backoff,
    stand_in::Key,
};
use crate::read::Object;

/// An object that is gone must not be kept for ever. This many calls take about a minute.
const TRIES_ONCE_GONE: u8 = 7;
/// Retries that fall due together are made together, so that the failures are seldom scanned.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

type Function<O> = dyn Fn(Arc<O>) -> Result<Vec<Key>, BoxError> + Send;

struct Mapper<O> {
    function: Box<Function<O>>,
    /// At most one version of each object.
    failed: HashMap<Key, Attempt<O>>,
    next_round: Option<Pin<Box<Sleep>>>,
}

struct Attempt<O> {
    object: Object<O>,
    gone: bool,
    /// An earlier version could not be mapped, so there is no telling whom that concerned.
    incomplete: bool,
    tries: u8,
    due: Instant,
}

pub(super) fn signals<K, O, I, E>(
    others: Trigger<O>,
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
        failed: HashMap::new(),
        next_round: None,
    };
    follow(others, mapper)
}

impl<O: DeserializeOwned + Send + Sync + 'static> Mapper<O> {
    fn map(&self, object: &Object<O>) -> Result<Option<Signal>, Problem> {
        let decoded = object.decode().map_err(Problem::Cache)?;
        let objects = catch_unwind(AssertUnwindSafe(|| (self.function)(decoded)))
            .unwrap_or_else(|_| Err("it panicked".into()))
            .map_err(|source| Problem::MapperFailed {
                object: object.object_name(),
                source,
            })?;
        Ok(Signal::related(objects, object))
    }

    fn attempt(&mut self, mut attempt: Attempt<O>, signals: &mut VecDeque<Signal>) {
        match self.map(&attempt.object) {
            Ok(signal) => signals.extend(signal),
            // A version that does not decode now never will.
            Err(problem @ Problem::Cache(_)) => signals.push_back(Signal::Report(problem)),
            Err(problem) => {
                signals.push_back(Signal::Report(problem));
                attempt.tries = attempt.tries.saturating_add(1);
                if !attempt.gone || attempt.tries < TRIES_ONCE_GONE {
                    attempt.due = Instant::now() + backoff(attempt.tries);
                    self.wake_by(attempt.due);
                    self.failed.insert(Key::of(&attempt.object), attempt);
                    return;
                }
                attempt.incomplete = true;
            }
        }
        signals.extend(attempt.incomplete.then_some(Signal::ReconcileAll));
    }

    fn wake_by(&mut self, due: Instant) {
        let round = self.next_round.as_ref();
        if round.is_none_or(|round| due < round.deadline()) {
            self.next_round = Some(Box::pin(sleep_until(due)));
        }
    }
}

impl<O: DeserializeOwned + Send + Sync + 'static> Relation<O> for Mapper<O> {
    fn relate(&mut self, change: RelatedChange<O>, signals: &mut VecDeque<Signal>) {
        let mut incomplete = false;
        let mut earlier = Vec::from_iter(change.old);
        if let Some(failed) = self.failed.remove(&Key::of(&change.latest)) {
            incomplete = failed.incomplete;
            let version = failed.object.resource_version();
            let differs = |object: &Object<O>| object.resource_version() != version;
            if earlier.iter().all(differs) && differs(&change.latest) {
                earlier.push(failed.object);
            }
        }
        for object in earlier {
            match self.map(&object) {
                Ok(signal) => signals.extend(signal),
                // No reconcile can have read it either, and it was reported when it was new.
                Err(Problem::Cache(_)) => {}
                Err(problem) => {
                    signals.push_back(Signal::Report(problem));
                    incomplete = true;
                }
            }
        }
        let attempt = Attempt {
            object: change.latest,
            gone: change.gone,
            incomplete,
            tries: 0,
            due: Instant::now(),
        };
        self.attempt(attempt, signals);
    }

    fn poll_due(&mut self, context: &mut Context<'_>, signals: &mut VecDeque<Signal>) {
        while let Some(round) = &mut self.next_round
            && round.as_mut().poll(context).is_ready()
        {
            let now = Instant::now();
            let due = self.failed.extract_if(|_, attempt| attempt.due <= now);
            for (_, attempt) in due.collect::<Vec<_>>() {
                self.attempt(attempt, signals);
            }
            self.failed.shrink_to_fit();
            let next = self.failed.values().map(|attempt| attempt.due).min();
            let next = next.map(|due| due.max(Instant::now() + BETWEEN_ROUNDS));
            self.next_round = next.map(|due| Box::pin(sleep_until(due)));
        }
    }
}
