//! Holds an object back while a branch that its reconciler reads has not synced, or is stale.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures::{StreamExt, stream};
use kube::core::ApiResource;
use tokio::time::Instant;

use super::{
    HeldBack, HoldReason,
    error::Problem,
    holder::Holder,
    signal::{Signal, Signals},
};
use crate::{
    BranchHealth, Error, Failure, State,
    cache::hooks::{self, Informer, Repeat},
    syntax::key::{Key, Span},
};

const LONG_WAIT: Duration = Duration::from_secs(5 * 60);

#[derive(Default)]
pub(super) struct Gate {
    informers: Vec<Arc<Informer>>,
    pub(super) primary_is_namespace: bool,
    pub(super) holder: Holder,
    /// By the namespace that they wait for.
    held: HashMap<Option<Box<str>>, Held>,
    /// The objects whose last reconcile read a branch that is now stale, by the address of its
    /// informer and the namespace that was read.
    readers: HashMap<(usize, Box<str>), (StaleRead, Held)>,
}

/// A kind that was read, with the namespace, which is empty for all.
pub(super) struct StaleRead(pub(super) Arc<Informer>, pub(super) Box<str>);

impl StaleRead {
    /// Once the branch is too stale, the read fails by itself.
    pub(super) fn obstacle(&self) -> Option<BranchHealth> {
        let stale = self.0.read(|state| state.stale_branch(Span::of(&self.1)));
        stale.filter(|branch| !branch.too_stale)
    }
}

#[derive(Default)]
struct Held {
    keys: HashSet<Key>,
    /// When an object was first found to have to wait.
    since: Option<Instant>,
    warned: bool,
}

impl Gate {
    pub(super) fn new(primary: &ApiResource, informers: Vec<Arc<Informer>>) -> Self {
        Self {
            informers,
            primary_is_namespace: primary.group.is_empty() && primary.kind == "Namespace",
            holder: Holder::default(),
            held: HashMap::new(),
            readers: HashMap::new(),
        }
    }

    pub(super) fn signals(&self) -> impl Iterator<Item = Signals> {
        let mut seen = HashSet::new();
        let of_each_cache = (self.informers.iter())
            .filter(move |informer| seen.insert(Arc::as_ptr(informer.context())));
        let mut seen = HashSet::new();
        let kinds =
            (self.informers.iter()).filter(move |informer| seen.insert(Arc::as_ptr(informer)));
        of_each_cache
            .map(|kind| health_changes(kind))
            .chain(kinds.map(failures))
    }

    pub(super) fn informers(&self) -> &[Arc<Informer>] {
        &self.informers
    }

    fn place(&self, key: &Key) -> Option<Box<str>> {
        if self.primary_is_namespace {
            Some(key.name().into())
        } else {
            key.namespace().map(Box::from)
        }
    }

    /// Whether the object may be reconciled now. If not, it is held.
    pub(super) fn admit(&mut self, key: &Key, read: Option<StaleRead>) -> bool {
        let place = self.place(key);
        let (obstacle, held) = if let Some(obstacle) = obstacle(&self.informers, place.as_deref()) {
            (obstacle, self.held.entry(place).or_default())
        } else if let Some((obstacle, read)) = read.and_then(|read| Some((read.obstacle()?, read)))
        {
            let readers = self
                .readers
                .entry((Arc::as_ptr(&read.0).addr(), read.1.clone()));
            (obstacle, &mut readers.or_insert((read, Held::default())).1)
        } else {
            return true;
        };
        held.keys.insert(key.clone());
        held.explain(&obstacle);
        false
    }

    /// Holds an object whose namespace became unreadable just after it was admitted.
    pub(super) fn hold(&mut self, key: &Key) {
        let held = self.held.entry(self.place(key)).or_default();
        held.keys.insert(key.clone());
    }

    /// Takes out the objects that need wait no longer.
    pub(super) fn release(&mut self) -> Vec<Key> {
        let free = self.held.extract_if(|place, held| {
            obstacle(&self.informers, place.as_deref())
                .inspect(|obstacle| held.explain(obstacle))
                .is_none()
        });
        let readers = (self.readers).extract_if(|_, (read, _)| read.obstacle().is_none());
        let free = free
            .map(|(_, held)| held)
            .chain(readers.map(|(_, (_, held))| held));
        let keys = free.flat_map(|held| held.keys);
        let keys = keys.chain(self.holder.release()).collect();
        if self.held.is_empty() {
            self.held.shrink_to_fit();
        }
        keys
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.holder.forget(key);
        (self.readers).retain(|_, (_, held)| !(held.keys.remove(key) && held.keys.is_empty()));
        let place = self.place(key);
        if let Some(held) = self.held.get_mut(&place) {
            held.keys.remove(key);
            if held.keys.is_empty() {
                self.held.remove(&place);
            }
        }
    }

    pub(super) fn held_back(&self) -> impl Iterator<Item = HeldBack> {
        let describe = |namespace: Option<&str>, objects, waits_for| HeldBack {
            namespace: namespace.map(str::to_owned),
            reason: HoldReason::NotSynced,
            objects,
            waits_for,
        };
        let readers = self.readers.values().flat_map(move |(read, held)| {
            let mut counts = HashMap::<_, usize>::new();
            held.keys
                .iter()
                .for_each(|key| *counts.entry(key.namespace()).or_default() += 1);
            counts
                .into_iter()
                .map(move |(namespace, count)| describe(namespace, count, read.obstacle()))
        });
        let held = self.held.iter().map(move |(place, held)| {
            let place = place.as_deref();
            describe(place, held.keys.len(), obstacle(&self.informers, place))
        });
        held.chain(readers)
    }
}

impl Held {
    /// A wait for a first list is normal, and ends by itself. Any other gets one warning, and so does
    /// one that is found to have lasted long, such as for a Namespace that does not exist.
    fn explain(&mut self, obstacle: &BranchHealth) {
        let is_long = self.since.get_or_insert_with(Instant::now).elapsed() >= LONG_WAIT;
        let is_odd = is_long || obstacle.state != State::Syncing;
        if is_odd && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!(%obstacle, "reconciles are held back until a branch is in touch with its server");
        }
    }
}

/// A branch that an object in this namespace must wait for.
fn obstacle(informers: &[Arc<Informer>], namespace: Option<&str>) -> Option<BranchHealth> {
    let span = namespace.map_or(Span::All, Span::Namespace);
    (informers.iter()).find_map(|informer| {
        informer.read(|state| state.obstacle(span).or_else(|| state.stale_branch(span)))
    })
}

/// A signal whenever [`Gate::release`] may have something to give, as far as this kind's cache goes.
pub(super) fn health_changes(kind: &Informer) -> Signals {
    let mut changes = kind.context().health_changed.subscribe();
    changes.mark_changed();
    let next = stream::unfold(changes, async |mut changes| {
        changes.changed().await.ok()?;
        Some((Signal::HealthChanged, changes))
    });
    next.boxed()
}

/// Reports that a kind cannot be followed, for as long as that lasts.
pub(super) fn failures(kind: &Arc<Informer>) -> Signals {
    let report = |error| match error {
        None | Some(Error::NotInstalled { .. } | Error::KindNotCached { .. }) => None,
        Some(Error::NotSynced { branches })
            if branches
                .iter()
                .all(|branch| branch.failure == Some(Failure::Left)) =>
        {
            None
        }
        Some(error) => Some(Signal::Report(Problem::Cache(error))),
    };
    let looks = hooks::failures(kind.clone(), Repeat::Always);
    looks
        .filter_map(move |error| std::future::ready(report(error)))
        .boxed()
}
