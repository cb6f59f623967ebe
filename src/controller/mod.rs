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
//! The manual's page on [controllers](crate::guide::controllers) says what differs from
//! kube-runtime.
//!
//! # Compared with controller-runtime
//!
//! These are the names in Go's controller-runtime 0.25:
//!
//! | controller-runtime | kube-cache |
//! | --- | --- |
//! | `For` | `Controller::new(reader)` |
//! | `Owns` | `owns(reader)`, which reconciles every owner of the controller's kind, as with `builder.MatchEveryOwner` |
//! | `Watches` with `EnqueueRequestsFromMapFunc` | `watches(reader, mapper)`; or `track_reads()`, which needs no mapper |
//! | `WatchesRawSource` with `source.Channel` | `reconcile_on(stream)` |
//! | `GenerationChangedPredicate`, `LabelChangedPredicate`, `AnnotationChangedPredicate` | `reader.when(..)` with `Predicate::generation()`, `labels()` or `annotations()` |
//! | `LabelSelectorPredicate` | `reader.matching(selector)` |
//! | `Result{}`, `Result{RequeueAfter: d}` | `Action::await_change()`, `Action::requeue(d)` |
//!
//! Both queues hold an object once, never reconcile it twice at the same time, and put changes
//! before first lists and resyncs. They differ in this:
//!
//! | | kube-cache | controller-runtime |
//! | --- | --- | --- |
//! | reconciles at once | [16 by default](crate::guide::controllers), or `concurrency(n)` | 1 by default, or `MaxConcurrentReconciles` |
//! | priorities | There are two, and the low one gets at least one start in eight. | Any number is a priority, and the highest always goes first. |
//! | within a priority | Namespaces take turns. | Objects go in the order in which they came. |
//! | after an error | Your error policy decides, or a `Backoff`, by default from 1 s to 5 minutes. | The `RateLimiter` decides, by default from 5 ms to 1,000 s. |
//! | an error that no retry mends | With `Backoff::final_when`, it is not retried, and resyncs skip the object. | A `TerminalError` is not retried, but a resync reconciles the object. |
//! | a time-out | `timeout` stops the reconcile at its current `await`. | `ReconciliationTimeout` cancels the reconcile's context. |
//! | reconciles that trigger each other | They are slowed down, and reported. | They run at full speed. |
//! | a panic | It is caught, and the object is retried. | The same, by default. |
//! | a kind that does not sync | The objects that need it wait, for as long as it takes, and the controller yields errors. | The controller fails after `CacheSyncTimeout`, 2 minutes by default, which stops the manager. |
//!
//! There is nothing like `NewQueue`, `Result.Priority` or `TypedReconciler`. A controller's
//! graceful shutdown has no `GracefulShutdownTimeout` of its own, so set a
//! [`timeout`](Controller::timeout) to bound it. Among replicas, `drain_timeout` does that.
//!
//! The manual [compares the two caches](crate::guide::controller_runtime). A test runs both on one
//! real server, and checks the three cases in which the same options cache other objects. It also
//! runs 100 seeded random configs of namespaces, catch-alls, selectors and transforms that avoid
//! those cases, over two namespaced kinds and a cluster-scoped one, and requires that both caches
//! hold the same objects. It needs Go: `cargo test --test real controller_runtime -- --ignored`.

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

pub(crate) use self::shutdown::signals;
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
/// The readers may be of different caches, such as one with your labelled Secrets in full and one
/// with all Secrets as metadata. The controller keeps those caches running until it ends.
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
/// # What an object waits for
///
/// The kinds that count are those given to `new`, `owns`, `watches`, `try_watches` and `reads`. The
/// controller checks them before every reconcile. It can start at once, or later on a cache that
/// has synced, which takes no request.
///
/// - If one of those kinds is cluster-scoped, every object waits for it.
/// - An object also waits while a branch that it needs is stale, except that a cluster-scoped
///   object does not wait for a single namespace's branch. Its reads in a branch that has failed
///   give an error.
/// - Under tracked reads, an object also waits while a branch that its last reconcile read is
///   stale, until `Limits::staleness` has passed and the read fails.
/// - A wait for a failing branch is logged once for each namespace.
///
/// An object also waits until the cache shows the writes to it through a cached client, an applier
/// or a tracker, however late the watch is. After ten seconds one `get` checks that the server
/// still has the write, and if the watch is five minutes late, the controller has the branch listed
/// again. If a write met a conflict or got no clear answer, the controller sends one `get` to learn
/// which version to wait for. The object waits for up to ten seconds for the other objects that its
/// last reconcile wrote. Meanwhile it takes up no place among the running reconciles.
///
/// # Priorities
///
/// - High priority is for an object that appears or changes, a change of a secondary object, and
///   `reconcile_on`.
/// - Low priority is for the objects that already existed when the controller started, their branch
///   first synced or this replica took them over. It is also for resyncs, paced scans and
///   `reconcile_all_on`.
///
/// A requeue, a retry or the object's own write has high priority only if it is due within 30
/// seconds of the object's last reconcile for a change. So a short wait after a change passes a
/// backlog, and polling does not hold changes up. Within a namespace, the object that has waited
/// longest goes first.
///
/// When an object is deleted, the controller forgets its place in the queue, its requeue and its
/// back-off.
///
/// # Secondary objects and transforms
///
/// An object of a kind that the controller owns or watches also triggers when it is resynced, is
/// deleted, or stops being cached because the config changed.
///
/// `owns`, the built-in predicates and the check for a new deletion timestamp use the metadata that
/// the server sent, so a transform such as `keep: [/data]` turns none of them off. Mappers, your
/// own predicates and the reconciler see the object after its transform, which never takes its
/// finalizers or its deletion timestamp.
///
/// # Tracing
///
/// Each reconcile runs in the `tracing` span `reconciling object`. Its field `object.ref` names the
/// object. Its field `object.reason` gives the trigger: `first list`, `object added`,
/// `object updated`, `related object updated` with that object's name, `resync`, `outside trigger`,
/// `bulk reconcile requested`, `taken over by this replica`, `deferred trigger`,
/// `reconciler requested retry` or `error policy requested retry`. If there were several triggers,
/// it names the first of those with the highest priority.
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
    /// Those of them that a mapper looks into.
    pub(crate) mapped: Vec<Arc<Informer>>,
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
            mapped: Vec::new(),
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
    /// references that the server sent, whatever a transform did. An owner counts in any API version
    /// of the primary kind, and a change of a child's owners triggers whatever the predicate says.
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
    ///
    /// A mapper of whole objects has its kind cached whole, and not [on
    /// demand](crate::Rule::on_demand).
    ///
    /// A mapper is not called for a version that does not decode as its type, or whose rule is
    /// `metadataOnly`. The controller reports `Error::Cache` for that version, and still maps the
    /// versions before and after it. To map such objects too, watch the kind as
    /// `PartialObjectMeta`.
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
    /// A mapper's query of the primary kind is about the objects that the controller has. So it
    /// does not fail because the kind is shared out among replicas, or because it contradicts a
    /// rule's selector.
    ///
    /// # Errors
    ///
    /// Each error of the mapper is reported as [`Error::MapperFailed`].
    ///
    /// A mapper that fails is called again after 1, 3 and 7 seconds, for each version of the object
    /// that it failed on. If it still fails, the controller cannot tell which objects the change
    /// concerns, so it reconciles them all. If the mapper failed only on a resync, those reconciles
    /// count as a resync too, and skip the objects that have a final error.
    ///
    /// If the mapper keeps failing, the controller pauses between two such rounds over all objects,
    /// for 30 seconds at first and then twice as long each time, up to five minutes. Objects in the
    /// same namespace as the changed one are reconciled without that pause, and all others when it
    /// ends.
    ///
    /// So that one tenant cannot make work for all the others, two kinds of failure do not
    /// reconcile everything:
    ///
    /// - **One of the controller's kinds has not synced in the changed object's namespace.** The
    ///   mapper is then called again with back-off until it has, whatever the error was. So if the
    ///   mapper reads any other kind, name it with `reads`. Meanwhile the controller keeps up to 16
    ///   versions of each object, and 4 MiB of earlier versions in all. If that is not enough, it
    ///   reconciles everything once when the namespace syncs.
    /// - **The primary kind is not cached in that namespace.** The controller has no objects there,
    ///   so it takes the failure for an empty answer. It recognises this case by the mapper's last
    ///   failed read having given `NamespaceNotCached` for that namespace, or by the watched kind
    ///   having left the namespace too. If the primary kind is in fact still cached there, the
    ///   failure counts like any other.
    pub fn try_watches<O, I, E>(
        mut self,
        others: impl Into<Trigger<O>>,
        mapper: impl Fn(Arc<O>) -> Result<I, E> + Send + 'static,
    ) -> Self
    where
        O: DeserializeOwned + Send + Sync + 'static,
        I: IntoIterator<Item = ObjectRef<K>>,
        E: Into<BoxError>,
    {
        let (others, scope) = (others.into(), self.handle.kinds());
        self.mapped.push(others.reader.informer().clone());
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
    ///
    /// # Scans
    ///
    /// A reconcile that scans a whole store is triggered by every change of that kind. Query by
    /// namespace, label or index instead, or leave tracking off.
    ///
    /// A query that reaches into other namespaces must not make every change everyone's. If a
    /// change concerns more than 16 such queries, they are *paced*: they run at low priority,
    /// spread over 60 ms for each, and over between 5 s and 5 minutes in all. Gets are never paced,
    /// and neither are the objects in the namespace of the change.
    ///
    /// An event costs a look-up for each label of its object, and one for each path or index that
    /// tracked queries of its kind go by. It does not visit objects that are due already, or that
    /// it does not concern, with one exception: a query that asks for no particular value, such as
    /// `tier!=web` alone, is tested on every event of its kind in its namespace.
    ///
    /// # What else triggers
    ///
    /// - A read of a subresource, such as `get_status`, counts as a read of the object.
    /// - A read of a branch that was too stale triggers when the branch can be read.
    /// - A read of a namespace that has since left the cache, or got other selectors, triggers at
    ///   once.
    /// - A read of something that nothing watches triggers after three to four minutes.
    /// - A read that the server answered also triggers after the branch's next list, which may skip
    ///   the version that was read. So a reconcile that makes such a read, and then calls
    ///   `refresh()` on that kind, never rests.
    ///
    /// A change that comes between the read and the end of the reconcile counts. So may one that
    /// came just before the read, which costs one needless reconcile. Each reconcile replaces its
    /// object's record, also when it fails, and the record goes with the object.
    ///
    /// A change counts as the reconcile's own write only if the request accounts for all that
    /// differs, so a default that the server fills in may cost one more reconcile.
    ///
    /// # Reads that the cache does not cover
    ///
    /// A read that a cached client passes on to the server is still tracked, as long as the cache
    /// has what it read. If the kind or the namespace is not cached, or a rule may filter the
    /// object out, the read [gets a watch of its own](crate::guide::memory). If it cannot have one,
    /// or the branch reads a `Source`, no event may come, and the object is reconciled every few
    /// minutes instead, even during a back-off or after a final error. The same goes for a list of
    /// a built-in kind by a field that only the server can evaluate. The first such read of each
    /// kind is logged, and reported as `Error::Untracked` among the controller's results. A get
    /// that finds nothing under a selector is reported once too, apart from those. That one does no
    /// harm if the object is a child that you create with the right labels. Reads through a plain
    /// client are not seen at all.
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
    /// never reconciled twice at once. Each running reconcile holds its object decoded, and
    /// readers share that copy while the cache [keeps it](crate::Storage#what-stays-decoded).
    ///
    /// By default 16 run at once, with three exceptions that keep slow ones from blocking the
    /// others. Only eight of a namespace's reconciles count towards the 16. One that has run for a
    /// second does not count against a namespace that has none running, and one that has run for
    /// 30 seconds does not count at all.
    ///
    /// A hard limit has no exceptions, so reconciles that hang can use it up. Set a
    /// [`timeout`](Self::timeout) with it.
    ///
    /// # Reconciles that hang
    ///
    /// By default, a namespace that is alone runs 16, and leaves room for eight of others. A
    /// reconcile that has run for a second does not count against a cluster-scoped object either.
    /// When reconciles hang in many namespaces at once, every 16 such namespaces delay a quiet one
    /// by a second. Within a namespace, every 16 that hang delay its other objects by 30 seconds.
    /// Hung reconciles pile up meanwhile, each with its object.
    ///
    /// Under a hard limit:
    ///
    /// - A namespace that has half of the places goes after all others, whatever their priority. It
    ///   can still take the places that nobody else wants at that moment.
    /// - Without a time-out, a reconcile that has run for 30 seconds may never end. A namespace
    ///   that has only such reconciles therefore keeps its turn for one more, as long as it has
    ///   less than half of the places, or only one.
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

    pub(crate) fn primary_kind(&self) -> Arc<ApiResource> {
        self.handle.primary().resource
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
