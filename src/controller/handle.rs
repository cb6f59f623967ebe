//! Adds triggers to a controller that is running, and reports on it.

use std::{any::TypeId, convert::Infallible, fmt, marker::PhantomData, sync::Arc};

use futures::{StreamExt, channel::mpsc, stream};
use kube::Resource;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{
    Dependency, ObjectRef, Stats, Trigger,
    error::BoxError,
    gate::failures,
    mapper::{self, ControllerKinds},
    owners::{self, Primary},
    shared_out::FollowedKinds,
    signal::Signals,
    state::{SharedState, State},
};
use crate::{Cache, syntax::key::Key};

/// A handle on a running [`Controller`](super::Controller). It gives the controller's [`Stats`],
/// and adds triggers for kinds that a reconciler learns of only at run time.
///
/// Adding the same trigger again changes nothing, so a reconciler may do so on every pass. The
/// controller does not wait for a kind that is added this way: use
/// [`Reader::ready`](crate::Reader::ready) for that. Every object of the kind that is already
/// cached triggers at once, so no change is missed.
///
/// Each method that adds a trigger returns whether it did. Once the controller has ended, none
/// does.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
/// let handle = Controller::new(pods).handle();
/// assert_eq!(handle.stats().running, 0);
/// # Ok(()) });
/// ```
///
/// To watch a kind that is not cached yet, call [`Cache::add_kind`](crate::Cache::add_kind) first.
/// A second `add_kind` of a kind changes nothing, even with other rules. For a selector that comes
/// from an object's spec, use [`Cache::open`](crate::Cache::open).
pub struct Handle<K>(Arc<Shared>, PhantomData<fn() -> K>);

struct Shared {
    primary: Primary,
    state: SharedState,
    added: mpsc::UnboundedSender<Signals>,
    /// The triggers that were added. Each holds a `Weak`, which keeps a later informer from getting
    /// the same address.
    known: FollowedKinds,
}

impl<K: Resource> Handle<K> {
    pub(super) fn new(primary: Primary) -> (Self, mpsc::UnboundedReceiver<Signals>) {
        let (added, receiver) = mpsc::unbounded();
        let shared = Shared {
            primary,
            state: Arc::new(Mutex::new(State::idle())),
            added,
            known: Arc::default(),
        };
        (Self(Arc::new(shared), PhantomData), receiver)
    }

    /// How the controller is doing. Before it runs, all is zero, and after it has ended only the
    /// counts remain.
    ///
    /// ```
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # fn example(handle: &kube_cache::controller::Handle<Deployment>) {
    /// let stats = handle.stats();
    /// println!("{} waiting, {} running", stats.queued_high + stats.queued_low, stats.running);
    /// for held in &stats.held_back {
    ///     println!("{} in {:?}: {}", held.objects, held.namespace, held.reason);
    /// }
    /// # }
    /// ```
    pub fn stats(&self) -> Stats {
        self.0.state.lock().stats()
    }

    /// What an object's last reconcile read, or the one that is running has read so far. It is empty
    /// unless the controller [tracks reads](super::Controller::track_reads) and has the object.
    ///
    /// ```
    /// # use k8s_openapi::api::apps::v1::Deployment;
    /// # use kube_cache::controller::{Handle, ObjectRef};
    /// # fn example(handle: &Handle<Deployment>) {
    /// for read in handle.dependencies(&ObjectRef::new("web").within("team-a")) {
    ///     println!("{read}");
    /// }
    /// # }
    /// ```
    pub fn dependencies(&self, object: &ObjectRef<K>) -> Vec<Dependency> {
        let key = Key::new(
            object.namespace.as_deref().unwrap_or_default(),
            &object.name,
        );
        let dependencies = self.0.state.lock().dependencies.clone();
        dependencies.map(|all| all.of(&key)).unwrap_or_default()
    }

    /// As [`Controller::owns`](super::Controller::owns), unless the controller owns the kind already.
    pub fn owns<C: Send + Sync + 'static>(&self, children: impl Into<Trigger<C>>) -> bool {
        let children = children.into();
        self.note_owned(&children)
            && self.follow(children, |kind| owners::signals(kind, self.primary()))
    }

    /// As [`Controller::watches`](super::Controller::watches), unless a handle has added this mapper
    /// for the kind already.
    ///
    /// Mappers are told apart by type: a closure is the same mapper whatever it captures. So it
    /// must find its objects from its argument, and not capture the one being reconciled.
    pub fn watches<O, I>(
        &self,
        others: impl Into<Trigger<O>>,
        mapper: impl Fn(Arc<O>) -> I + Send + 'static,
    ) -> bool
    where
        O: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        let (others, id) = (others.into(), type_of(&mapper));
        let mapper = move |other| Ok::<_, Infallible>(mapper(other));
        self.note(&others, Some(id))
            && self.follow(others, |kind| mapper::signals(kind, self.kinds(), mapper))
    }

    /// [`watches`](Self::watches) with a mapper that can fail; see
    /// [`Controller::try_watches`](super::Controller::try_watches).
    pub fn try_watches<O, I, E>(
        &self,
        others: impl Into<Trigger<O>>,
        mapper: impl Fn(Arc<O>) -> Result<I, E> + Send + 'static,
    ) -> bool
    where
        O: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
        E: Into<BoxError>,
    {
        let others = others.into();
        self.note(&others, Some(type_of(&mapper)))
            && self.follow(others, |kind| mapper::signals(kind, self.kinds(), mapper))
    }

    pub(super) fn primary(&self) -> Primary {
        self.0.primary.clone()
    }

    pub(super) fn kinds(&self) -> ControllerKinds {
        ControllerKinds::new(self.0.primary.informer.clone(), self.0.state.clone())
    }

    /// Returns a channel for adding streams of signals to the running controller.
    pub(super) fn intake(&self) -> mpsc::UnboundedSender<Signals> {
        self.0.added.clone()
    }

    pub(super) fn followed(&self) -> FollowedKinds {
        self.0.known.clone()
    }

    pub(super) fn state(&self) -> &SharedState {
        &self.0.state
    }

    pub(super) fn note_owned<C>(&self, children: &Trigger<C>) -> bool {
        self.note(children, None)
    }

    /// Records a trigger, and returns whether it is new.
    fn note<O>(&self, trigger: &Trigger<O>, mapper: Option<TypeId>) -> bool {
        let informer = Arc::downgrade(trigger.reader.informer());
        let mut known = self.0.known.lock();
        let followed = (informer.as_ptr().addr(), trigger.selector.clone(), mapper);
        let is_new = known.insert(followed, informer).is_none();
        if is_new {
            known.retain(|_, informer| informer.strong_count() > 0);
        }
        is_new
    }

    fn follow<O>(&self, kind: Trigger<O>, signals: impl FnOnce(Trigger<O>) -> Signals) -> bool {
        let informer = kind.reader.informer();
        let (cache, failures) = (Cache::of(informer), failures(informer));
        let signals = stream::select(signals(kind), failures).inspect(move |_| {
            let _keeps_running = &cache;
        });
        self.0.added.unbounded_send(signals.boxed()).is_ok()
    }
}

fn type_of<T: 'static>(_: &T) -> TypeId {
    TypeId::of::<T>()
}

impl<K> Clone for Handle<K> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<K> fmt::Debug for Handle<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Handle")
            .field("primary", &self.0.primary.resource.kind)
            .finish_non_exhaustive()
    }
}
