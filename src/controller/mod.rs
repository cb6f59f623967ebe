//! Runs a kube-rs reconciler on the cache.
//!
//! `reconcile` and `error_policy` are those of kube-runtime's `Controller`. What differs is that a
//! [`Controller`] takes [`Reader`]s and opens no watch, that an object stays packed until its
//! reconcile starts, and that the queue is fair: changes go first, and namespaces take turns.
//!
//! ```no_run
//! use std::{sync::Arc, time::Duration};
//!
//! use futures::StreamExt;
//! use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
//! use kube_cache::{
//!     Cache, Error,
//!     controller::{Action, Controller, Predicate},
//! };
//!
//! async fn reconcile(deployment: Arc<Deployment>, _: Arc<()>) -> Result<Action, Error> {
//!     println!("{:?}", deployment.metadata.name);
//!     Ok(Action::await_change())
//! }
//!
//! fn error_policy(_: Arc<Deployment>, _: &Error, _: Arc<()>) -> Action {
//!     Action::requeue(Duration::from_secs(5))
//! }
//!
//! async fn run(cache: &Cache) -> Result<(), Error> {
//!     Controller::new(cache.reader::<Deployment>()?.when(Predicate::generation()))
//!         .owns(cache.reader::<ReplicaSet>()?)
//!         .shutdown_on_signal()
//!         .run(reconcile, error_policy, Arc::new(()))
//!         .for_each(async |result| println!("{result:?}"))
//!         .await;
//!     Ok(())
//! }
//! ```
//!
//! The manual's page on [controllers](crate::guide::controllers) shows how to move over from
//! kube-runtime.

mod action;
mod backoff;
mod catch_up;
mod dispatch;
mod error;
mod finalizers;
mod gate;
mod handle;
mod holder;
mod intake;
mod mapper;
mod owners;
mod predicate;
mod queue;
mod reconciles;
mod related;
mod run;
mod shared_out;
mod shutdown;
mod signal;
mod state;
mod stats;
mod tracking;
mod trigger;
mod whole;

use std::{convert::Infallible, fmt, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, channel::mpsc};
use kube::{Resource, core::ApiResource};
use serde::de::DeserializeOwned;

use self::{
    error::BoxError,
    owners::Primary,
    queue::{Cause, Concurrency, Priority},
    shutdown::Shutdown,
    signal::{Signal, Signals, Triggers},
};
use crate::{Cache, Reader, cache::hooks::Informer};

#[doc(no_inline)]
pub use kube::runtime::{controller::Action, reflector::ObjectRef};

pub use self::{
    backoff::Backoff,
    error::Error,
    handle::Handle,
    predicate::Predicate,
    stats::{HeldBack, Histogram, HoldReason, Stats},
    tracking::{Dependency, Tracking},
    trigger::Trigger,
};

/// Runs a reconciler for the objects of one kind, which is called its *primary* kind.
///
/// An object is reconciled once every kind given to the controller has synced in the object's
/// namespace. The controller does not wait for a kind that is not cached there, or that is optional
/// and not installed.
///
/// A Namespace counts as being in itself. Any other cluster-scoped object waits for the
/// cluster-wide branches, and for each namespace's own branch until that has synced or failed.
///
/// Objects that have changed go before those of the first list and of resyncs, which still get at
/// least one start in eight. Namespaces take turns, and the one with the fewest reconciles running
/// goes first.
///
/// The readers may be of different caches. The controller keeps those running until it ends.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
/// async fn reconcile(pod: Arc<Pod>, _: Arc<()>) -> Result<Action> {
///     Ok(Action::await_change())
/// }
///
/// let results = Controller::new(pods.matching("app=db")?)
///     .run_with_backoff(reconcile, Backoff::default(), Arc::new(()));
/// let (pod, _action) = std::pin::pin!(results).next().await.unwrap()?;
/// assert_eq!(pod.name, "db");
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// Building a controller never fails. While it runs, each failure is an [`Error`] in its stream of
/// results, and the stream goes on. An object that waits for a branch yields nothing, and
/// [`Stats::held_back`] shows it. A branch that keeps failing yields an error every 30 s.
#[doc(alias("ControllerManagedBy", "Reconciler"))]
#[must_use = "a controller does nothing until it is run"]
pub struct Controller<K: Resource> {
    primary: Trigger<K>,
    dynamic_type: K::DynamicType,
    /// The other kinds that must have synced.
    used: Vec<Arc<Informer>>,
    caches: Vec<Cache>,
    /// Each of these subscribes to a trigger. They are called only when the controller starts,
    /// since a subscriber that is not read keeps old versions of objects alive.
    triggers: Vec<Box<dyn FnOnce() -> Signals + Send>>,
    handle: Handle<K>,
    /// Receives the triggers that the handle adds.
    added: mpsc::UnboundedReceiver<Signals>,
    shutdown: Shutdown,
    concurrency: Concurrency,
    debounce: Duration,
    timeout: Option<Duration>,
    tracks_reads: bool,
}

impl<K: Resource + 'static> Controller<K> {
    /// Reconciles each object of `primary` when it appears, changes or is resynced.
    ///
    /// It logs a warning if the kind has no label selector of its own and inherits the default
    /// one, since the objects that people create do not carry a controller's labels.
    #[doc(alias("For", "for_stream", "for_shared_stream"))]
    pub fn new(primary: impl Into<Trigger<K>>) -> Self
    where
        K::DynamicType: Default,
    {
        Self::new_with(primary, Default::default())
    }

    /// [`new`](Self::new) for a type whose kind is given at run time.
    pub fn new_with(primary: impl Into<Trigger<K>>, dynamic_type: K::DynamicType) -> Self {
        let primary = primary.into();
        let (handle, added) = Handle::new(Primary {
            resource: Arc::new(ApiResource::erase::<K>(&dynamic_type)),
            informer: Arc::downgrade(primary.reader.informer()),
        });
        Self {
            caches: Vec::from_iter(Cache::of(primary.reader.informer())),
            primary,
            dynamic_type,
            used: Vec::new(),
            triggers: Vec::new(),
            handle,
            added,
            shutdown: Shutdown::default(),
            concurrency: Concurrency::Shared,
            debounce: Duration::ZERO,
            timeout: None,
            tracks_reads: false,
        }
    }

    /// Reconciles the owners of each object of `children` that appears, changes or goes. That
    /// includes the owners that it had before a change. It decodes nothing, and goes by the owner
    /// references that the server sent, whatever a transform did.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
    /// let controller = Controller::new(pods).owns(cache.reader::<ConfigMap>()?);
    /// # Ok(()) });
    /// ```
    #[doc(alias("owns_stream", "owns_shared_stream", "EnqueueRequestForOwner"))]
    pub fn owns<C: Send + Sync + 'static>(self, children: impl Into<Trigger<C>>) -> Self {
        let children = children.into();
        let this = self.reads(&children.reader);
        this.handle.note_owned(&children);
        let primary = this.handle.primary();
        this.follow(|| owners::signals(children, primary))
    }

    /// Follows another kind. For each object of `others` that appears, changes or goes, `mapper`
    /// names the primary objects to reconcile. On a change it is called for the old version and for
    /// the new.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
    /// // A ConfigMap concerns the Pod of the same name.
    /// let controller = Controller::new(pods).watches(cache.reader::<ConfigMap>()?, |map| {
    ///     Some(ObjectRef::new(&map.name_any()).within(&map.namespace()?))
    /// });
    /// # Ok(()) });
    /// ```
    #[doc(alias(
        "watches_stream",
        "watches_shared_stream",
        "EnqueueRequestsFromMapFunc"
    ))]
    pub fn watches<O, I>(
        self,
        others: impl Into<Trigger<O>>,
        mapper: impl Fn(Arc<O>) -> I + Send + 'static,
    ) -> Self
    where
        O: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
    {
        self.try_watches(others, move |other| Ok::<_, Infallible>(mapper(other)))
    }

    /// [`watches`](Self::watches) with a mapper that can fail, as one that reads the cache can.
    ///
    /// Name any other kind that the mapper reads with [`reads`](Self::reads).
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// # use kube_cache::controller::{Action, Backoff, Controller, ObjectRef, Predicate};
    /// // A ConfigMap concerns the Pods that mount it.
    /// let controller = Controller::new(&pods).try_watches(cache.reader::<ConfigMap>()?, move |map| {
    ///     let nearby = pods.query().namespace(map.namespace());
    ///     nearby.at("/spec/volumes/*/configMap/name", map.name_any()).refs()
    /// });
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// Each error of the mapper is reported as [`Error::MapperFailed`], and the call is made again
    /// with back-off. If a change is still unmapped after about seven seconds, all objects are
    /// reconciled instead, unless one of the controller's kinds has yet to sync in the changed
    /// object's own namespace. If that keeps happening, the other namespaces are reconciled ever
    /// less often, down to every five minutes.
    ///
    /// If the mapper fails because the primary kind is not cached in that namespace, that counts as
    /// naming no objects.
    pub fn try_watches<O, I, E>(
        self,
        others: impl Into<Trigger<O>>,
        mapper: impl Fn(Arc<O>) -> Result<I, E> + Send + 'static,
    ) -> Self
    where
        O: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
        E: Into<BoxError>,
    {
        let (others, scope) = (others.into(), self.handle.kinds());
        self.reads(&others.reader)
            .follow(|| mapper::signals(others, scope, mapper))
    }

    /// Reconciles an object again when something changes that its last reconcile read, through a
    /// [`Reader`] or a cached client. It needs no mapper, and can be combined with
    /// [`owns`](Self::owns) and [`watches`](Self::watches).
    ///
    /// A get counts even if it found nothing. A query counts for the objects that enter, change in
    /// or leave its result. A read of a branch that has not synced counts when it does. [`Tracking`]
    /// leaves reads out, and [`Handle::dependencies`] shows what was recorded.
    ///
    /// A reconcile's own write through a cached client or an applier does not run it again. A read of
    /// what the cache does not cover is repeated every few minutes, and the first one of each kind
    /// is reported as [`Error::Untracked`].
    ///
    /// ```no_run
    /// # use std::sync::Arc;
    /// # use futures::StreamExt;
    /// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
    /// # use kube::ResourceExt;
    /// # use kube_cache::{Cache, Reader, Result, controller::{Action, Backoff, Controller}};
    /// async fn reconcile(web: Arc<Deployment>, secrets: Arc<Reader<Secret>>) -> Result<Action> {
    ///     // It runs again when this Secret is created, changed or deleted.
    ///     let tls = secrets.get(&web.namespace(), "tls")?;
    ///     Ok(Action::await_change())
    /// }
    ///
    /// # async fn example(cache: Cache) -> Result<()> {
    /// Controller::new(cache.reader::<Deployment>()?)
    ///     .track_reads()
    ///     .run_with_backoff(reconcile, Backoff::default(), Arc::new(cache.reader()?))
    ///     .for_each(async |result| println!("{result:?}"))
    ///     .await;
    /// # Ok(())
    /// # }
    /// ```
    pub fn track_reads(mut self) -> Self {
        self.tracks_reads = true;
        self
    }

    /// Declares a kind that the reconciler reads. An object is not reconciled unless that kind has
    /// synced in its namespace, and is not stale. Changes of the kind trigger nothing.
    pub fn reads<O>(mut self, reader: &Reader<O>) -> Self {
        self.used.push(reader.informer().clone());
        self.caches.extend(Cache::of(reader.informer()));
        self
    }

    /// Reconciles each object that `trigger` names, if it is cached.
    #[doc(alias = "WatchesRawSource")]
    pub fn reconcile_on(self, trigger: impl Stream<Item = ObjectRef<K>> + Send + 'static) -> Self {
        let signal = |object: ObjectRef<K>| {
            Signal::Reconcile(Triggers::new(
                vec![object.into()],
                Cause::Outside,
                Priority::High,
            ))
        };
        self.follow_outside(trigger.map(signal))
    }

    /// Reconciles all objects each time that `trigger` yields, with the low priority of a resync.
    pub fn reconcile_all_on(self, trigger: impl Stream<Item = ()> + Send + 'static) -> Self {
        self.follow_outside(trigger.map(|()| Signal::ReconcileAll))
    }

    fn follow_outside(self, signals: impl Stream<Item = Signal> + Send + 'static) -> Self {
        let signals = AssertUnwindSafe(signals).catch_unwind();
        let panicked = |_| Signal::Report(Error::TriggerPanicked {});
        self.follow(move || {
            signals
                .map(move |next| next.unwrap_or_else(panicked))
                .boxed()
        })
    }

    fn follow(mut self, signals: impl FnOnce() -> Signals + Send + 'static) -> Self {
        self.triggers.push(Box::new(signals));
        self
    }

    /// Sets a hard limit on the reconciles that run at once, or no limit with 0. One object is
    /// never reconciled twice at once. Each running reconcile holds its object decoded.
    ///
    /// By default 16 run at once, with three exceptions that keep slow ones from blocking the
    /// others. Only eight of a namespace's reconciles count towards the 16. One that has run for a
    /// second does not count against a namespace that has none running, and one that has run for
    /// 30 seconds does not count at all.
    ///
    /// A hard limit has no exceptions, so reconciles that hang can use it up. Set a
    /// [`timeout`](Self::timeout) with it. A namespace that has half of the limit goes after all others.
    #[doc(alias("MaxConcurrentReconciles", "with_config"))]
    pub fn concurrency(mut self, limit: u16) -> Self {
        self.concurrency = Concurrency::AtMost(match limit {
            0 => usize::MAX,
            limit => limit.into(),
        });
        self
    }

    /// Stops a reconcile that has run for this long, at the `await` where it is. That is reported as
    /// [`Error::TimedOut`], and the object is tried again with back-off.
    ///
    /// Zero is no limit, which is the default. A reconcile that has run for 30 seconds is logged as
    /// a warning.
    #[doc(alias = "ReconciliationTimeout")]
    pub fn timeout(mut self, limit: Duration) -> Self {
        self.timeout = Some(limit).filter(|limit| !limit.is_zero());
        self
    }

    /// Waits until an object has had no trigger for this long, but at most four times as long. The
    /// default is zero. No requeue comes sooner than this.
    pub fn debounce(mut self, quiet: Duration) -> Self {
        self.debounce = quiet;
        self
    }

    /// Once `trigger` completes, starts no more reconciles, and ends the stream when the running
    /// ones have finished. Of several triggers the first counts.
    ///
    /// If the cache is one of several replicas, the stream ends after its drain time-out at the
    /// latest. Reconciles that still run then are aborted, with a warning in the log.
    pub fn graceful_shutdown_on(
        mut self,
        trigger: impl Future<Output = ()> + Send + 'static,
    ) -> Self {
        self.shutdown.graceful.push(trigger.boxed());
        self
    }

    /// Shuts down gracefully on SIGINT or SIGTERM (on Windows, Ctrl+C). A second signal aborts the
    /// running reconciles.
    pub fn shutdown_on_signal(mut self) -> Self {
        self.shutdown.on_signal();
        self
    }

    /// Returns a [`Handle`], with which you can read the controller's [`Stats`] and add triggers
    /// while it runs.
    pub fn handle(&self) -> Handle<K> {
        self.handle.clone()
    }
}

impl<K: Resource> fmt::Debug for Controller<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Controller")
            .field("primary", &self.primary)
            .field("concurrency", &self.concurrency)
            .field("debounce", &self.debounce)
            .field("timeout", &self.timeout)
            .finish_non_exhaustive()
    }
}
