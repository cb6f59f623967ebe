//! Calls a user's mapper, which says which primary objects a related object concerns. A call that
//! fails is retried, and in the end all objects are reconciled instead.

mod fall_back;
mod kinds;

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

pub(super) use self::kinds::ControllerKinds;
use self::{fall_back::FallBack, kinds::FailedCall};
use super::{
    ObjectRef, Trigger,
    error::{BoxError, Problem},
    queue::Cause,
    related::{News, RelatedChange, Relation, follow},
    signal::{Signal, Signals},
    whole::WholeObjects,
};
use crate::{
    Error, Object, Reader,
    cache::hooks::{Delays, Entry},
    syntax::key::Key,
};

/// When an object has gone unmapped for this long, all are reconciled instead. The calls after 1 s
/// and 3 s come before that, and the one after 7 s is the last.
const PATIENCE: Duration = Duration::from_secs(5);
/// Bounds the deleted objects that are kept while their namespace cannot be read.
const MOST_DELETED: usize = 1024;
/// Bounds the versions of one object that are kept, since each is tried whenever it changes.
const MOST_VERSIONS: usize = 16;
/// Bounds the packed size of all versions that are kept beyond one for each object.
const MOST_EARLIER_BYTES: usize = 4 << 20;
/// Retries that fall due together are made together, so that the failures are seldom scanned.
const BETWEEN_ROUNDS: Duration = Duration::from_millis(250);

type Function<O> = dyn Fn(Arc<O>) -> Result<Vec<Key>, BoxError> + Send;

struct Mapper<O> {
    function: Box<Function<O>>,
    others: Reader<O>,
    kinds: ControllerKinds,
    failed: HashMap<Key, Attempt<O>>,
    /// The sum of [`Attempt::earlier_bytes`].
    earlier_bytes: usize,
    next_round: Option<Pin<Box<Sleep>>>,
    /// Changes and resyncs have a fall-back each, so that failing resyncs do not make a change
    /// wait.
    for_changes: FallBack,
    for_resyncs: FallBack,
    whole: WholeObjects,
}

/// The versions of one related object that are still to be mapped.
struct Attempt<O> {
    /// The newest version comes first.
    versions: Vec<Unmapped<O>>,
    /// Some versions were dropped for lack of room, so it is unknown which objects they concerned.
    incomplete: bool,
    tries: u8,
    /// When the mapper began to fail on it. It is `None` while it waits for its namespace to become
    /// readable.
    since: Option<Instant>,
    due: Instant,
}

struct Unmapped<O> {
    object: Object<O>,
    news: News,
    /// A newer version replaced this one before it was first mapped, so a failure to decode it is
    /// ignored.
    is_past: bool,
}

impl<O> Attempt<O> {
    fn earlier_bytes(&self) -> usize {
        let earlier = self.versions.iter().skip(1);
        earlier.map(|version| version.object.packed_size()).sum()
    }

    fn is_only_resync(&self) -> bool {
        !self.incomplete && self.versions.iter().all(|v| v.news == News::Resync)
    }
}

impl<O> Unmapped<O> {
    fn past(object: Object<O>) -> Self {
        Self {
            object,
            news: News::Changed,
            is_past: true,
        }
    }
}

pub(super) fn signals<K, O, I, E>(
    others: Trigger<O>,
    kinds: ControllerKinds,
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
        kinds,
        failed: HashMap::new(),
        earlier_bytes: 0,
        next_round: None,
        for_changes: FallBack::new(Cause::All),
        for_resyncs: FallBack::new(Cause::Resync),
        whole: WholeObjects::default(),
    };
    follow(others, mapper)
}

impl<O: DeserializeOwned + Send + Sync + 'static> Mapper<O> {
    fn map(&self, version: &Unmapped<O>) -> Result<Option<Signal>, (BoxError, Option<Error>)> {
        let decoded = match version.object.decode() {
            Ok(decoded) => decoded,
            // This version will never decode, so no reconcile can have read it either.
            Err(_) if version.is_past => return Ok(None),
            Err(error @ Error::MetadataOnly { .. }) if version.object.is_stub() => {
                self.whole.ask_for(self.others.informer());
                // The list may skip this version, or have an event that a predicate drops.
                return match version.news {
                    News::Changed => Err((error.into(), None)),
                    News::Listed | News::Resync => Ok(None),
                };
            }
            Err(error) => return Ok(Some(Signal::Report(Problem::Cache(error)))),
        };
        let call = || self.kinds.call(|| (self.function)(decoded));
        let mapped = catch_unwind(AssertUnwindSafe(call));
        let (mapped, read) = mapped.unwrap_or_else(|_| (Err("it panicked".into()), None));
        let objects = mapped.map_err(|error| (error, read))?;
        Ok(Signal::related(objects, &version.object, version.news))
    }

    /// Maps new versions of an object, with those that have failed before.
    fn add(&mut self, key: Key, mut versions: Vec<Unmapped<O>>, signals: &mut VecDeque<Signal>) {
        let (mut incomplete, mut since) = (false, None);
        if let Some(failed) = self.take(&key) {
            // An object that keeps changing must not put the fall-back off for ever.
            (incomplete, since) = (failed.incomplete, failed.since);
            for kept in failed.versions {
                let number = kept.object.resource_version();
                let mut others = versions.iter_mut();
                match others.find(|other| other.object.resource_version() == number) {
                    Some(same) => same.news = same.news.max(kept.news),
                    None => versions.push(kept),
                }
            }
        }
        let attempt = Attempt {
            versions,
            incomplete,
            tries: 0,
            since,
            due: Instant::now(),
        };
        self.attempt(key, attempt, signals);
    }

    fn attempt(&mut self, key: Key, mut attempt: Attempt<O>, signals: &mut VecDeque<Signal>) {
        let kind = self.others.informer();
        let (mut is_reported, mut all_wait, mut means_nobody) = (false, true, false);
        attempt.versions.retain(|version| {
            let (error, read) = match self.map(version) {
                Ok(signal) => {
                    signals.extend(signal);
                    return false;
                }
                Err(error) => error,
            };
            let failure = FailedCall {
                kind,
                namespace: key.namespace(),
                read,
            };
            if self.kinds.means_nobody(&failure) {
                means_nobody = true;
                return false;
            }
            all_wait = all_wait && self.kinds.waits_for_its_namespace(&failure);
            if !is_reported && (attempt.tries > 0 || !self.kinds.is_changing(&failure)) {
                signals.push_back(report(&version.object, error));
                is_reported = true;
            }
            true
        });
        if attempt.versions.is_empty() {
            if attempt.incomplete && !means_nobody {
                self.give_up(&key, &attempt, signals);
            }
            return;
        }
        let cached = kind.read(|state| state.table().objects().len());
        if all_wait && self.failed.len() < cached + MOST_DELETED {
            attempt.since = None;
        } else if let Some(since) = attempt.since {
            if since.elapsed() >= PATIENCE {
                return self.give_up(&key, &attempt, signals);
            }
        } else {
            (attempt.since, attempt.tries) = (Some(Instant::now()), 0);
        }
        self.keep(key, attempt);
    }

    fn keep(&mut self, key: Key, mut attempt: Attempt<O>) {
        attempt.incomplete |= attempt.versions.len() > MOST_VERSIONS
            || self.earlier_bytes + attempt.earlier_bytes() > MOST_EARLIER_BYTES;
        if attempt.incomplete {
            // One version is enough to find out when the wait is over, and whether the change
            // concerned any object.
            attempt.versions.truncate(1);
        }
        attempt.versions.shrink_to_fit();
        attempt.tries = attempt.tries.saturating_add(1);
        attempt.due = Instant::now() + Delays::DEFAULT.after(attempt.tries, 0.0);
        self.wake_by(attempt.due);
        self.earlier_bytes += attempt.earlier_bytes();
        self.failed.insert(key, attempt);
    }

    fn take(&mut self, key: &Key) -> Option<Attempt<O>> {
        let attempt = self.failed.remove(key)?;
        self.earlier_bytes -= attempt.earlier_bytes();
        Some(attempt)
    }

    /// Falls back to reconciling all objects, which makes up for every call that has failed so far.
    /// A fall-back for a resync counts only as a resync, so it does not make up for a change.
    fn give_up(&mut self, key: &Key, attempt: &Attempt<O>, signals: &mut VecDeque<Signal>) {
        let is_resync = attempt.is_only_resync();
        let covered = (self.failed).extract_if(|_, other| !is_resync || other.is_only_resync());
        let keys = covered.map(|(key, _)| key).chain([key.clone()]);
        let namespaces = keys
            .filter_map(|key| key.namespace().map(str::to_owned))
            .collect();
        self.earlier_bytes = self.failed.values().map(Attempt::earlier_bytes).sum();
        match is_resync {
            true => self.for_resyncs.request(namespaces, signals),
            false => self.for_changes.request(namespaces, signals),
        }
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
    /// Any two versions may differ in what the mapper reads, so each needs its own fingerprint. The
    /// entry's address serves, since it is unique for as long as the entry is kept.
    fn fingerprint(version: &Arc<Entry>) -> Option<u64> {
        Some(Arc::as_ptr(version).addr() as u64)
    }

    fn relate(&mut self, change: RelatedChange<O>, signals: &mut VecDeque<Signal>) {
        let key = change.latest.key();
        let mut versions = vec![Unmapped {
            object: change.latest,
            news: change.news,
            is_past: false,
        }];
        versions.extend(change.old.map(Unmapped::past));
        self.add(key, versions, signals);
    }

    fn relate_skipped(&mut self, version: Object<O>, signals: &mut VecDeque<Signal>) {
        self.add(version.key(), vec![Unmapped::past(version)], signals);
    }

    fn poll_due(&mut self, context: &mut Context<'_>, signals: &mut VecDeque<Signal>) {
        while let Some(round) = &mut self.next_round
            && round.as_mut().poll(context).is_ready()
        {
            let now = Instant::now();
            let due = self.failed.iter().filter(|(_, attempt)| attempt.due <= now);
            for key in due.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
                // A fall-back may have made up for it meanwhile.
                if let Some(attempt) = self.take(&key) {
                    self.attempt(key, attempt, signals);
                }
            }
            self.failed.shrink_to_fit();
            let next = self.failed.values().map(|attempt| attempt.due).min();
            let next = next.map(|due| due.max(Instant::now() + BETWEEN_ROUNDS));
            self.next_round = next.map(|due| Box::pin(sleep_until(due)));
        }
        self.for_changes.poll_due(context, signals);
        self.for_resyncs.poll_due(context, signals);
    }
}
