//! Turns the events and the health of one kind into triggers for the objects that read it.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures::{StreamExt, channel::mpsc::UnboundedReceiver, stream};
use tokio::task::coop;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Dependencies,
    ledger::{Anchor, Candidate, Wait},
    record::KindId,
};
use crate::{
    controller::{
        intake::{Signal, Signals},
        key::Key,
        queue::{Cause, Priority},
    },
    informer::{Informer, InformerState},
    read::tracking::Until,
    store::{Delta, Entry, Extractor, Queue},
    syntax::selector::{FieldSelector, LabelSelector},
};

struct Follower {
    dependencies: Arc<Dependencies>,
    informer: Arc<Informer>,
    kind: KindId,
}

/// Turns a kind's changes into signals. It subscribes at once, so that it hears of every change
/// from here on. The stream ends with the cache.
pub(super) fn signals(
    dependencies: Arc<Dependencies>,
    informer: &Arc<Informer>,
    kind: KindId,
    rechecks: UnboundedReceiver<Wait>,
) -> Signals {
    let queue = informer.subscribe_to_changes();
    // A reconcile may have read a version that a merge skips, so each of them counts.
    queue.keep_skipped(Box::new(|version| {
        let seed = xxh3_64(version.resource_version().as_bytes());
        Some(xxh3_64_with_seed(
            version.name_bytes(),
            seed ^ version.uid(),
        ))
    }));
    let health = informer.context().health_changed.subscribe();
    let health = stream::unfold(health, async |mut health| {
        health.changed().await.ok()?;
        Some((None, health))
    });
    let mut rechecks = stream::select(health, rechecks.map(Some)).boxed();
    let follower = Follower {
        dependencies,
        informer: informer.clone(),
        kind,
    };
    let mut unseen = 0;
    let poll = move |context: &mut Context<'_>| {
        loop {
            // Events that concern nobody must not keep the task from yielding.
            let turn = ready!(coop::poll_proceed(context));
            let signal = match rechecks.poll_next_unpin(context) {
                Poll::Ready(Some(wait)) => follower.end_waits(wait),
                _ => match ready!(follower.poll_change(&queue, &mut unseen, context)) {
                    Some(signal) => signal,
                    None => return Poll::Ready(None),
                },
            };
            turn.made_progress();
            if signal.is_some() {
                return Poll::Ready(signal);
            }
        }
    };
    stream::poll_fn(poll).boxed()
}

/// One version of a changed object.
struct Version<'a> {
    entry: &'a Arc<Entry>,
    /// The object's values for each of the kind's extractors, by the extractor's position. An
    /// extractor that fails on the entry is left out.
    values: HashMap<usize, Vec<String>>,
}

impl Follower {
    /// The signal for the next change, if that concerns anybody. It ends when the cache does.
    fn poll_change(
        &self,
        queue: &Queue,
        unseen: &mut u64,
        context: &Context<'_>,
    ) -> Poll<Option<Option<Signal>>> {
        if let Some(skipped) = queue.take_skipped() {
            return Poll::Ready(Some(self.changed(&[&skipped], Priority::High)));
        }
        if let Some(version) = queue.take_passed_over() {
            return Poll::Ready(Some(self.passed_over(&version)));
        }
        // A version that merging skipped could not be kept, so it is unknown which objects it
        // concerned.
        if std::mem::replace(unseen, queue.unseen()) != *unseen {
            let objects = self
                .dependencies
                .ledger
                .lock()
                .dependents_of_kind(self.kind);
            return Poll::Ready(Some(self.signal(objects, None, Priority::Low)));
        }
        let delta = match queue.poll(context) {
            Poll::Ready(delta) => delta,
            // The poll itself may have merged two changes into none.
            Poll::Pending => match queue.take_skipped() {
                Some(skipped) => Some(Delta::Deleted(skipped)),
                None if queue.unseen() != *unseen || queue.has_passed_over() => {
                    return Poll::Ready(Some(None));
                }
                None => return Poll::Pending,
            },
        };
        Poll::Ready(delta.map(|delta| match &delta {
            Delta::Added(entry) | Delta::Deleted(entry) | Delta::Dropped(entry) => {
                self.changed(&[entry], Priority::High)
            }
            Delta::Listed(entry) => self.changed(&[entry], Priority::Low),
            Delta::Updated(old, new) => self.changed(&[old, new], Priority::High),
            Delta::Resync(_) | Delta::Synced => None,
        }))
    }

    /// The signal for the objects that have read what changed. `entries` has both versions of an
    /// update, or the one version of an object that was added or removed.
    fn changed(&self, entries: &[&Arc<Entry>], priority: Priority) -> Option<Signal> {
        let object = (entries[0].namespace(), entries[0].name());
        self.signal(self.readers_of(entries), Some(object), priority)
    }

    /// Takes a version that was kept out of the table. Only a read from the server can have seen it.
    fn passed_over(&self, version: &Arc<Entry>) -> Option<Signal> {
        let mut objects = self.readers_of(&[version]);
        let ledger = self.dependencies.ledger.lock();
        let anchors = [version.namespace(), ""]
            .map(|scope| ledger.anchor(self.kind, scope, Anchor::Wait(Until::Listed)));
        objects.retain(|key| anchors.iter().any(|anchor| ledger.has(key, *anchor)));
        drop(ledger);
        let object = (version.namespace(), version.name());
        self.signal(objects, Some(object), Priority::High)
    }

    fn readers_of(&self, entries: &[&Arc<Entry>]) -> Vec<Key> {
        let (kind, ledger) = (self.kind, &self.dependencies.ledger);
        let (namespace, name) = (entries[0].namespace(), entries[0].name());
        // Extractors and predicates may be a user's functions, so they run outside the lock. A query
        // that brings a new extractor meanwhile has seen this change.
        let extractors = ledger.lock().kinds[kind].extractors.clone();
        let versions = Vec::from_iter(entries.iter().map(|entry| Version::of(entry, &extractors)));

        let ledger = ledger.lock();
        let mut anchors = HashSet::new();
        let mut add = |anchor: Anchor<'_>| {
            anchors.extend([namespace, ""].map(|scope| ledger.anchor(kind, scope, anchor)));
        };
        add(Anchor::Any);
        add(Anchor::Name(name));
        for version in &versions {
            (version.entry.labels()).for_each(|(key, value)| add(Anchor::Label(key, value)));
            for (place, _) in extractors
                .iter()
                .enumerate()
                .filter(|slot| slot.1.is_some())
            {
                match version.values.get(&place) {
                    Some(values) => values.iter().for_each(|v| add(Anchor::Value(place, v))),
                    None => add(Anchor::Unknown(place)),
                }
            }
        }
        let candidates = ledger.candidates(&anchors);
        let got = ledger.anchor(kind, namespace, Anchor::Get(name));
        let mut objects: Vec<_> = ledger.dependents(got).collect();
        drop(ledger);

        let concerned = candidates.into_iter().filter(|c| c.is_concerned(&versions));
        objects.extend(concerned.map(|candidate| candidate.key));
        objects
    }

    /// Triggers the objects whose wait is over. It checks `only` that wait, or else all of them.
    fn end_waits(&self, only: Option<Wait>) -> Option<Signal> {
        let (kind, ledger) = (self.kind, &self.dependencies.ledger);
        let mut waits: Vec<_> = {
            let all = &ledger.lock().kinds[kind].waits;
            match only {
                Some(wait) => Vec::from_iter(all.get(&wait).map(|stamp| (wait, *stamp))),
                None => all.clone().into_iter().collect(),
            }
        };
        waits.retain(|((until, namespace), stamp)| {
            self.informer.read(|state| match until {
                Until::Readable => state.is_readable(namespace),
                Until::InTouch => state.is_in_touch(namespace),
                // Waiting for the sync to end avoids a trigger for each of a thousand branches that
                // sync one after the other.
                Until::Listed => {
                    state.list_stamp(namespace) != *stamp && !state.is_syncing(namespace)
                }
            })
        });
        let mut objects = Vec::new();
        for (wait, _) in waits {
            let mut ledger = ledger.lock();
            if ledger.kinds[kind].waits.remove(&wait).is_some() {
                let anchor = ledger.anchor(kind, &wait.1, Anchor::Wait(wait.0));
                objects.extend(ledger.dependents(anchor));
            }
        }
        self.signal(objects, None, Priority::Low)
    }

    fn signal(
        &self,
        objects: Vec<Key>,
        changed: Option<(&str, &str)>,
        priority: Priority,
    ) -> Option<Signal> {
        let what = || match changed {
            Some((namespace, name)) => self.informer.object_name(namespace, name).to_string(),
            None => self.informer.read(InformerState::label),
        };
        (!objects.is_empty()).then(|| Signal::Reconcile {
            objects,
            cause: Cause::Related(what().into()),
            priority,
        })
    }
}

impl<'a> Version<'a> {
    fn of(entry: &'a Arc<Entry>, extractors: &[Option<(Extractor, usize)>]) -> Self {
        let values = extractors
            .iter()
            .enumerate()
            .filter_map(|(place, slot)| Some((place, slot.as_ref()?.0.values(entry).ok()?)));
        let values = values.collect();
        Self { entry, values }
    }
}

impl Candidate {
    fn is_concerned(&self, versions: &[Version<'_>]) -> bool {
        let labels: LabelSelector = self.labels.parse().unwrap_or_default();
        let fields: FieldSelector = self.fields.parse().unwrap_or_default();
        let matches = |Version { entry, values }: &&Version<'_>| {
            let has_field = |(field, is_wanted, value): (&str, bool, &str)| match field {
                "metadata.name" => (entry.name() == value) == is_wanted,
                "metadata.namespace" => (entry.namespace() == value) == is_wanted,
                _ => true,
            };
            // If the extractor fails on the object, so would the query. That counts as a match,
            // since the result changes.
            let has_value = |(place, is_wanted, value): &(usize, bool, String)| {
                (values.get(place)).is_none_or(|values| values.contains(value) == *is_wanted)
            };
            (self.name.is_empty() || self.name == entry.name())
                && labels.matches_with(|key| entry.label(key))
                && fields.terms().all(has_field)
                && self.terms.iter().all(has_value)
        };
        let matching: Vec<_> = versions.iter().filter(matches).collect();
        match (&matching[..], &self.test) {
            ([old, new], Some(passes)) => passes(old.entry, new.entry),
            (matching, _) => !matching.is_empty(),
        }
    }
}
