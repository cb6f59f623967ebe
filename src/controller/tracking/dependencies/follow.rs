//! Turns the events and the health of one kind into triggers for the objects that read it.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    task::{Context, Poll, ready},
    time::Duration,
};

use futures::{StreamExt, channel::mpsc::UnboundedReceiver, stream};
use tokio::task::coop;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use crate::{
    FieldSelector, LabelSelector,
    cache::hooks::{
        Availability, Delta, Entry, Extent, Extractor, Informer, InformerState, Notice, Sweeps,
        bodies::Keeper, tracking::Until, writes::Change,
    },
    controller::{
        gate::health_changes,
        queue::{Cause, Priority},
        signal::{Signal, Signals, Triggers},
        tracking::{
            Dependencies,
            read_index::{Anchor, Candidate, Wait, coverage_stamp},
            record::KindId,
        },
    },
    syntax::key::{Key, Span},
};

/// Up to this many queries from other namespaces run at once when a change concerns them.
const FEW: usize = 16;
/// More of them are spread over this much time for each, within `PERIODS`.
const PACE: Duration = Duration::from_millis(60);
const PERIODS: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];

/// The objects that a change concerns.
#[derive(Default)]
struct Readers {
    near: Vec<Key>,
    /// Those whose query has reached into another namespace.
    far: Vec<Key>,
    /// How many queries like theirs are paced already.
    crowd: usize,
}

impl From<Vec<Key>> for Readers {
    fn from(near: Vec<Key>) -> Self {
        Self {
            near,
            ..Self::default()
        }
    }
}

struct Follower {
    dependencies: Arc<Dependencies>,
    informer: Arc<Informer>,
    kind: KindId,
    /// Of the namespaces that have been read.
    sweeps: Sweeps,
}

/// Turns a kind's changes into signals. It subscribes at once, so that it hears of every change
/// from here on. The stream ends with the informer, or once the kind is removed and in no record.
pub(in crate::controller::tracking) fn signals(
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
    let health = health_changes(informer).map(|_| None);
    let mut rechecks = stream::select(health, rechecks.map(Some)).boxed();
    let mut follower = Follower {
        dependencies,
        informer: informer.clone(),
        kind,
        sweeps: Sweeps::default(),
    };
    let mut has_left = false;
    let poll = move |context: &mut Context<'_>| {
        while !has_left {
            // Events that concern nobody must not keep the task from yielding.
            let budget = ready!(coop::poll_proceed(context));
            let signal = match rechecks.poll_next_unpin(context) {
                Poll::Ready(Some(wait)) => match follower.leave() {
                    Some(walkers) => {
                        has_left = true;
                        follower.signal(walkers.into(), None, Priority::Low, None)
                    }
                    None => follower.end_waits(wait),
                },
                _ => match ready!(queue.poll_notice(context)) {
                    Some(notice) => follower.signal_for(notice),
                    None => {
                        follower.end();
                        return Poll::Ready(None);
                    }
                },
            };
            budget.made_progress();
            if signal.is_some() {
                return Poll::Ready(signal);
            }
        }
        Poll::Ready(None)
    };
    stream::poll_fn(poll).boxed()
}

/// One version of a changed object.
struct Extracted<'a> {
    entry: &'a Arc<Entry>,
    /// The object's values for each of the kind's extractors, by the extractor's position. An
    /// extractor that fails on the entry is left out.
    values: HashMap<usize, Vec<String>>,
}

/// `entries` has both versions of an update, or the one version of an object that was added or
/// removed.
fn readers_of(dependencies: &Dependencies, kind: KindId, entries: &[&Arc<Entry>]) -> Readers {
    let read_index = &dependencies.read_index;
    let (namespace, name) = (entries[0].namespace(), entries[0].name());
    // Extractors and predicates may be a user's functions, so they run outside the lock. A query
    // that brings a new extractor meanwhile has seen this change.
    let (extractors, has_walks) = {
        let read_index = read_index.lock();
        let has_walks = read_index.dependents_of_kind_list().next().is_some();
        (read_index.kinds[kind].extractors.clone(), has_walks)
    };
    let walked = entries.iter().filter(|_| has_walks);
    let owners = Vec::from_iter(walked.flat_map(|entry| entry.owner_uids().unwrap_or_default()));
    let versions = Vec::from_iter(
        entries
            .iter()
            .map(|entry| Extracted::of(entry, &extractors)),
    );

    let read_index = read_index.lock();
    let mut anchors = HashSet::new();
    let mut add = |anchor: Anchor<'_>| {
        anchors.extend([namespace, ""].map(|scope| read_index.anchor(kind, scope, anchor)));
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
    let candidates = read_index.candidates(&anchors, namespace);
    let crowd = read_index.crowd(&anchors);
    let got = read_index.anchor(kind, namespace, Anchor::Get(name));
    let mut near: Vec<_> = read_index.dependents(got).collect();
    let owners = owners.iter().filter(|uid| !uid.is_empty());
    near.extend(owners.flat_map(|uid| read_index.dependents_of_owner(uid)));
    drop(read_index);
    let mut far = Vec::new();
    for candidate in candidates.into_iter().filter(|c| c.is_concerned(&versions)) {
        match candidate.name.is_empty() && candidate.key.namespace() != Some(namespace) {
            true => far.push(candidate.key),
            false => near.push(candidate.key),
        }
    }
    // An object hears of one change once, however often it has read the same thing.
    for keys in [&mut near, &mut far] {
        keys.sort_unstable();
        keys.dedup();
    }
    far.retain(|key| near.binary_search(key).is_err());
    Readers { near, far, crowd }
}

/// Tells the informer which of its bodies are named by a record.
pub(super) fn keeper(dependencies: Weak<Dependencies>, kind: KindId) -> Arc<Keeper> {
    Arc::new(move |key, entry| {
        dependencies
            .upgrade()
            .is_some_and(|dependencies| match entry {
                Some(entry) => {
                    let readers = readers_of(&dependencies, kind, &[entry]);
                    !(readers.near.is_empty() && readers.far.is_empty())
                }
                None => {
                    let read_index = dependencies.read_index.lock();
                    let got = read_index.anchor(kind, key.parts().0, Anchor::Get(key.name()));
                    read_index.dependents(got).next().is_some()
                }
            })
    })
}

impl Follower {
    /// A kind that was closed for want of users is in no record, so its place is free.
    fn end(&self) {
        if (self.informer.users.as_ref()).is_some_and(|users| users.has_expired()) {
            self.dependencies.read_index.lock().remove_kind(self.kind);
        }
    }

    /// Frees the place of a removed kind that is in no record. It gives the objects that have walked along
    /// owners, which must run again in case the kind is back at once.
    fn leave(&self) -> Option<Vec<Key>> {
        let is_removed = || {
            self.informer.read(InformerState::availability_of_kind) == Availability::KindNotCached
        };
        let mut read_index = is_removed().then(|| self.dependencies.read_index.lock())?;
        (is_removed() && !read_index.has_note_on(self.kind)).then(|| {
            read_index.remove_kind(self.kind);
            read_index.dependents_of_kind_list().collect()
        })
    }

    /// The signal for a change, if that concerns anybody.
    fn signal_for(&self, notice: Notice) -> Option<Signal> {
        let (entries, change) = match &notice {
            Notice::Change(Delta::Resync(_) | Delta::Synced) => return None,
            Notice::Lost => {
                let read_index = self.dependencies.read_index.lock();
                let mut objects = read_index.dependents_in(self.kind, |_| true);
                objects.extend(read_index.dependents_of_kind_list());
                drop(read_index);
                return self.signal(objects.into(), None, Priority::Low, None);
            }
            Notice::Change(delta @ Delta::Updated(old, new)) => {
                (vec![old, new], Change::of(&self.informer, delta))
            }
            Notice::Change(
                delta @ (Delta::Added(entry)
                | Delta::Listed(entry)
                | Delta::Deleted(entry)
                | Delta::Dropped(entry)),
            ) => (vec![entry], Change::of(&self.informer, delta)),
            Notice::Skipped(entry) | Notice::PassedOver(entry) => {
                (vec![entry], Change::to(&self.informer, entry))
            }
        };
        let mut readers = readers_of(&self.dependencies, self.kind, &entries);
        let priority = match &notice {
            Notice::Change(Delta::Listed(_)) => Priority::Low,
            _ => Priority::High,
        };
        // Only a read from the server can have seen a version that was kept out of the table.
        if let Notice::PassedOver(version) = &notice {
            let read_index = self.dependencies.read_index.lock();
            let anchors = [version.namespace(), ""]
                .map(|scope| read_index.anchor(self.kind, scope, Anchor::Wait(Until::Listed)));
            for keys in [&mut readers.near, &mut readers.far] {
                keys.retain(|key| anchors.iter().any(|anchor| read_index.has(key, *anchor)));
            }
        }
        self.signal(readers, Some(entries[0]), priority, change)
    }

    /// Triggers the objects whose wait is over. It checks `only` that wait, or else all of them.
    fn end_waits(&mut self, only: Option<Wait>) -> Option<Signal> {
        let mut objects = if only.is_none() {
            self.rescoped()
        } else {
            Vec::new()
        };
        let (kind, read_index) = (self.kind, &self.dependencies.read_index);
        let mut waits: Vec<_> = {
            let all = &read_index.lock().kinds[kind].waits;
            match only {
                Some(wait) => Vec::from_iter(all.get(&wait).map(|stamp| (wait, *stamp))),
                None => all.clone().into_iter().collect(),
            }
        };
        waits.retain(|((until, namespace), stamp)| {
            self.informer.read(|state| {
                let span = Span::of(namespace);
                let extent = Extent::new(state, span);
                match until {
                    Until::Readable => state.availability(span).is_readable(),
                    Until::InTouch => extent.is_in_touch() || extent.is_forbidden(),
                    // Waiting for the sync to end avoids a trigger for each of a thousand branches
                    // that sync one after the other.
                    Until::Listed => extent.list_stamp() != *stamp && !extent.is_listing(),
                }
            })
        });
        for (wait, _) in waits {
            let mut read_index = read_index.lock();
            if read_index.kinds[kind].waits.remove(&wait).is_some() {
                let anchor = read_index.anchor(kind, &wait.1, Anchor::Wait(wait.0));
                objects.extend(read_index.dependents(anchor));
            }
        }
        self.signal(objects.into(), None, Priority::Low, None)
    }

    /// The objects that have read a namespace which has since left the scope, or got other
    /// selectors. No event tells of that if they found nothing.
    fn rescoped(&mut self) -> Vec<Key> {
        let mut read_index = self.dependencies.read_index.lock();
        let coverage = &mut read_index.kinds[self.kind].coverage;
        let changed = coverage
            .extract_if(|namespace, stamp| *stamp != coverage_stamp(&self.informer, namespace));
        let changed: HashSet<_> = changed.map(|(namespace, _)| namespace).collect();
        if changed.is_empty() && !self.sweeps.is_due(coverage.len()) {
            return Vec::new();
        }
        let mut in_use = HashSet::<Box<str>>::new();
        let objects = read_index.dependents_in(self.kind, |namespace| {
            in_use.extend((!in_use.contains(namespace)).then(|| namespace.into()));
            changed.contains(namespace)
        });
        let coverage = &mut read_index.kinds[self.kind].coverage;
        coverage.retain(|namespace, _| in_use.contains(namespace));
        coverage.shrink_to_fit();
        self.sweeps.note_done(coverage.len());
        objects
    }

    fn signal(
        &self,
        Readers {
            mut near,
            mut far,
            crowd,
        }: Readers,
        changed: Option<&Arc<Entry>>,
        priority: Priority,
        change: Option<Change>,
    ) -> Option<Signal> {
        if near.is_empty() && far.is_empty() {
            return None;
        }
        let what = match changed {
            Some(entry) => self
                .informer
                .object_name(entry.namespace(), entry.name())
                .to_string(),
            None => self.informer.read(InformerState::label),
        };
        let crowd = crowd + far.len();
        if crowd <= FEW {
            near.append(&mut far);
        }
        let period = PACE.saturating_mul(crowd.try_into().unwrap_or(u32::MAX));
        Some(Signal::Reconcile(Triggers {
            change,
            is_read: true,
            paced: (far, period.clamp(PERIODS[0], PERIODS[1])),
            ..Triggers::new(near, Cause::Related(what.into()), priority)
        }))
    }
}

impl<'a> Extracted<'a> {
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
    fn is_concerned(&self, versions: &[Extracted<'_>]) -> bool {
        let labels: LabelSelector = self.labels.parse().unwrap_or_default();
        let fields: FieldSelector = self.fields.parse().unwrap_or_default();
        let matches = |Extracted { entry, values }: &&Extracted<'_>| {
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
