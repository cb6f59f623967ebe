//! Holds an object back until the kinds that its reconciler reads have synced.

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
    holder::Holder,
    signal::{Signal, Signals},
};
use crate::{
    BranchHealth, State,
    cache::hooks::Informer,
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
        }
    }

    /// For each cache, a signal whenever [`release`](Self::release) may have something to give.
    pub(super) fn signals(&self) -> impl Iterator<Item = Signals> {
        let mut seen = HashSet::new();
        let caches = self.informers.iter().map(|informer| informer.context());
        let caches = caches.filter(move |cache| seen.insert(Arc::as_ptr(cache)));
        caches.map(|cache| {
            let mut changes = cache.health_changed.subscribe();
            changes.mark_changed();
            let next = stream::unfold(changes, async |mut changes| {
                changes.changed().await.ok()?;
                Some((Signal::HealthChanged, changes))
            });
            next.boxed()
        })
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
    pub(super) fn admit(&mut self, key: &Key) -> bool {
        let place = self.place(key);
        let Some(obstacle) = obstacle(&self.informers, place.as_deref()) else {
            return true;
        };
        let held = self.held.entry(place).or_default();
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
        let keys = free.flat_map(|(_, held)| held.keys);
        let keys = keys.chain(self.holder.release()).collect();
        if self.held.is_empty() {
            self.held.shrink_to_fit();
        }
        keys
    }

    pub(super) fn forget(&mut self, key: &Key) {
        self.holder.forget(key);
        let place = self.place(key);
        if let Some(held) = self.held.get_mut(&place) {
            held.keys.remove(key);
            if held.keys.is_empty() {
                self.held.remove(&place);
            }
        }
    }

    pub(super) fn held_back(&self) -> impl Iterator<Item = HeldBack> {
        self.held.iter().map(|(place, held)| HeldBack {
            namespace: place.as_deref().map(str::to_owned),
            reason: HoldReason::NotSynced,
            objects: held.keys.len(),
            waits_for: obstacle(&self.informers, place.as_deref()),
        })
    }
}

impl Held {
    /// A wait for a first list is normal, and ends by itself. Any other gets one warning, and so does
    /// one that is found to have lasted long, such as for a Namespace that does not exist.
    fn explain(&mut self, obstacle: &BranchHealth) {
        let is_long = self.since.get_or_insert_with(Instant::now).elapsed() >= LONG_WAIT;
        let is_odd = is_long || obstacle.state != State::Syncing;
        if is_odd && !std::mem::replace(&mut self.warned, true) {
            tracing::warn!(%obstacle, "reconciles are held back until a branch has synced");
        }
    }
}

/// A branch that an object in this namespace must wait for.
fn obstacle(informers: &[Arc<Informer>], namespace: Option<&str>) -> Option<BranchHealth> {
    let span = namespace.map_or(Span::All, Span::Namespace);
    (informers.iter()).find_map(|informer| informer.read(|state| state.obstacle(span)))
}
