//! What kube-runtime's `applier` is given in place of the objects.
//!
//! Only `applier` can read the delay of an `Action`, and it runs only what it finds in a `Store`.

use std::{
    borrow::Cow,
    sync::{Arc, OnceLock},
};

use kube::{
    Resource,
    core::{ApiResource, DynamicResourceScope, ObjectMeta},
};
use kube_runtime::{
    reflector::{Store, store::Writer},
    watcher,
};
use parking_lot::Mutex;

use super::ObjectRef;
use crate::read::Object;

/// Names an object of a known kind.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Key {
    pub(super) namespace: Option<Box<str>>,
    pub(super) name: Box<str>,
}

impl Key {
    pub(super) fn new(namespace: Option<&str>, name: &str) -> Self {
        Self {
            namespace: namespace.map(Box::from),
            name: name.into(),
        }
    }

    pub(super) fn of<K>(object: &Object<K>) -> Self {
        Self::new(object.namespace(), object.name())
    }
}

impl<K: Resource> From<ObjectRef<K>> for Key {
    fn from(object: ObjectRef<K>) -> Self {
        Self::new(object.namespace.as_deref(), &object.name)
    }
}

pub(super) struct StandIn {
    pub(super) key: Key,
    pub(super) notes: Mutex<ReconcileState>,
    /// Several times the size of all the rest, and the `Writer` needs it only to make a key. So it
    /// is made on demand, and the clone that the `Store` keeps is without it.
    meta: OnceLock<Box<ObjectMeta>>,
}

/// What a controller remembers of an object. Versions are hashes of resource versions.
#[derive(Clone, Copy, Default)]
pub(super) struct ReconcileState {
    /// The version of the latest event.
    pub(super) announced: u64,
    /// The version that the latest reconcile read, if no event had announced it.
    pub(super) read_early: Option<u64>,
    /// The latest reconcile could not read it.
    pub(super) unreadable: bool,
    /// How many reconciles in a row have panicked.
    pub(super) panics: u8,
}

pub(super) fn version<K>(object: &Object<K>) -> u64 {
    xxhash_rust::xxh3::xxh3_64(object.resource_version().as_bytes())
}

impl StandIn {
    fn new(key: Key, notes: ReconcileState) -> Self {
        Self {
            key,
            notes: Mutex::new(notes),
            meta: OnceLock::new(),
        }
    }
}

impl Clone for StandIn {
    fn clone(&self) -> Self {
        Self::new(self.key.clone(), *self.notes.lock())
    }
}

/// It takes on the primary kind, so that `applier`'s spans name the real object.
impl Resource for StandIn {
    type DynamicType = Arc<ApiResource>;
    type Scope = DynamicResourceScope;

    fn kind(resource: &Self::DynamicType) -> Cow<'_, str> {
        (&resource.kind).into()
    }

    fn group(resource: &Self::DynamicType) -> Cow<'_, str> {
        (&resource.group).into()
    }

    fn version(resource: &Self::DynamicType) -> Cow<'_, str> {
        (&resource.version).into()
    }

    fn plural(resource: &Self::DynamicType) -> Cow<'_, str> {
        (&resource.plural).into()
    }

    fn meta(&self) -> &ObjectMeta {
        self.meta.get_or_init(|| {
            Box::new(ObjectMeta {
                namespace: self.key.namespace.as_deref().map(str::to_owned),
                name: Some(self.key.name.to_string()),
                ..ObjectMeta::default()
            })
        })
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        self.meta();
        self.meta.get_mut().expect("meta() has filled it")
    }
}

/// A stand-in for each object of the primary kind.
pub(super) struct StandIns {
    writer: Writer<StandIn>,
    pub(super) store: Store<StandIn>,
    resource: Arc<ApiResource>,
    /// The most that the store has held since its table was made.
    most: usize,
}

impl StandIns {
    pub(super) fn new(resource: Arc<ApiResource>) -> Self {
        let mut writer = Writer::new(resource.clone());
        // `applier` runs nothing until the store is ready. Waiting is the gate's job, by namespace.
        writer.apply_watcher_event(&watcher::Event::InitDone);
        Self {
            store: writer.as_reader(),
            writer,
            resource,
            most: 0,
        }
    }

    pub(super) fn reference(&self, key: &Key) -> ObjectRef<StandIn> {
        reference(key, self.resource.clone())
    }

    /// For a cluster-scoped kind it ignores the key's namespace.
    pub(super) fn get(&self, key: &Key) -> Option<Arc<StandIn>> {
        self.store.get(&self.reference(key))
    }

    pub(super) fn insert(&mut self, key: Key, notes: ReconcileState) {
        self.writer
            .apply_watcher_event(&watcher::Event::Apply(StandIn::new(key, notes)));
        self.most = self.most.max(self.store.len());
    }

    pub(super) fn remove(&mut self, key: Key) {
        let gone = StandIn::new(key, ReconcileState::default());
        self.writer
            .apply_watcher_event(&watcher::Event::Delete(gone));
        if self.most > 64 && self.store.len() < self.most / 4 {
            self.shrink();
        }
    }

    /// A store's table never shrinks, but a relist makes a new one.
    fn shrink(&mut self) {
        let kept = self.store.state().into_iter();
        let kept = kept.map(|stand_in| watcher::Event::InitApply(StandIn::clone(&stand_in)));
        let events = [watcher::Event::Init].into_iter().chain(kept);
        for event in events.chain([watcher::Event::InitDone]) {
            self.writer.apply_watcher_event(&event);
        }
        self.most = self.store.len();
    }
}

pub(super) fn reference<K: Resource>(key: &Key, dynamic_type: K::DynamicType) -> ObjectRef<K> {
    let mut reference = ObjectRef::new_with(&key.name, dynamic_type);
    reference.namespace = key.namespace.as_deref().map(str::to_owned);
    reference
}
