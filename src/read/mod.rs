//! The read API: one kind, across all its branches, as one type.

mod events;
mod index;
mod live;
mod namespace;
mod object;
mod query;
mod reference;
mod store_view;
pub(crate) mod tracking;
mod triggers;
mod watcher_events;
mod writes;

use std::{fmt, sync::Arc};

use kube::core::ApiResource;
use serde::de::DeserializeOwned;

use self::tracking::{Read, track};
pub use self::{
    events::{Event, Events},
    index::Index,
    namespace::{AsNamespace, IntoNamespace},
    object::Object,
    query::{Partial, Query},
    reference::FromApiResource,
    store_view::StoreView,
};
use crate::{
    config::Transform,
    error::{BranchHealth, Error, Result},
    informer::{Extent, Hold, Informer, InformerState, branches, kind_ready, note_cost, refresh},
    store::{
        Entry, Unreadable,
        decoded::{View, ViewKey},
    },
    syntax::{
        key::Span,
        path::{IntoPath, Path},
    },
};

/// Reads one kind as the type `K`.
///
/// Reads are synchronous and never wait for the server. Where the cache cannot answer they give an
/// [`Error`] that says why, and never an empty or partial result. Clones are cheap.
///
/// Get one from [`Cache::reader`](crate::Cache::reader). The manual's page on
/// [reading](crate::guide::reading) says what each read costs.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let pods = cache.reader::<Pod>()?;
/// assert!(pods.get("team-a", "web")?.is_some());
/// assert_eq!(pods.query().labels("app=web").list()?.len(), 2);
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// Any read may fail for one of these reasons:
///
/// - [`Error::NotSynced`]: a branch that the read needs has not finished its first list, perhaps
///   for want of rights. [`Error::TooStale`]: it has been out of touch past the limit that you set.
/// - [`Error::NamespaceNotCached`], [`Error::KindNotCached`], [`Error::NotInstalled`]: the cache
///   does not cover what was asked for.
/// - [`Error::Decode`], [`Error::MetadataOnly`], [`Error::Unusable`]: an object is cached, but
///   cannot be given as `K`.
/// - [`Error::Unidentified`]: the server listed items without a name, so the answer may be
///   incomplete.
/// - [`Error::Closed`]: the cache was dropped.
#[doc(alias("Store", "Lister", "CacheReader"))]
pub struct Reader<K> {
    informer: Arc<Informer>,
    view: Arc<View<K>>,
    hold: Option<Hold>,
}

/// What the cache knows about the object with one name. [`Reader::lookup`] returns it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Lookup<K> {
    /// The object is cached.
    Found(Object<K>),
    /// The object does not exist, as far as the cache has heard from the server.
    Absent,
    /// The object is not cached, but may exist: a selector or a transform could have filtered it
    /// out.
    Unknown,
}

impl<K> Lookup<K> {
    /// The object, if it is cached.
    pub fn found(self) -> Option<Object<K>> {
        match self {
            Self::Found(object) => Some(object),
            Self::Absent | Self::Unknown => None,
        }
    }
}

impl<K> Clone for Reader<K> {
    fn clone(&self) -> Self {
        Self {
            informer: self.informer.clone(),
            view: self.view.clone(),
            hold: self.hold.clone(),
        }
    }
}

impl<K> fmt::Debug for Reader<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("kind", &self.informer.read(InformerState::label))
            .finish_non_exhaustive()
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> Reader<K> {
    pub(crate) fn new(
        informer: Arc<Informer>,
        needs_body: bool,
        api_version: Option<String>,
    ) -> Self {
        let key = ViewKey {
            needs_body,
            drops_body: !needs_body,
            api_version,
            left_out: Transform::default(),
        };
        Self::with_key(informer, key)
    }

    fn with_key(informer: Arc<Informer>, key: ViewKey) -> Self {
        informer.feeds.matched.note_reader();
        Self {
            view: informer.views.view(key),
            hold: informer.hold(),
            informer,
        }
    }

    /// Makes a reader, and makes `K` the type that objects are decoded as under `storage: decoded`,
    /// unless the kind has such a type already.
    pub(crate) fn primary(informer: Arc<Informer>, needs_body: bool, api_version: String) -> Self {
        let reader = Self::new(informer, needs_body, Some(api_version));
        if reader.informer.views.prefer(&reader.view) {
            reader.informer.warm_pinned();
        }
        reader
    }

    /// Returns a reader of the same objects, decoded without what these [`Path`]s lead to. That
    /// saves time and memory. The cache still has the whole objects for other readers, for the
    /// filters of queries and for appliers.
    ///
    /// What no [`Transform`](crate::Transform) can remove always stays. A cached client and an
    /// applier refuse to write such an object back if that would wipe what was left out; the plain
    /// client cannot know. Each different set of paths takes about 1 KB for as long as the cache
    /// lives.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Pod;
    /// # fn lean(cache: kube_cache::Cache) -> kube_cache::Result<()> {
    /// let pods = cache.reader::<Pod>()?.without_managed_fields();
    /// let specs = pods.without(["/status", "/spec/containers/*/env"])?;
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Path`] if a path does not parse.
    pub fn without(&self, paths: impl IntoIterator<Item = impl IntoPath>) -> Result<Self> {
        let paths = paths.into_iter().map(IntoPath::into_path);
        Ok(self.leaving_out(paths.collect::<Result<_, _>>()?))
    }

    /// As [`without`](Self::without), for `metadata.managedFields`. They are over half of a decoded
    /// Pod, and few controllers read them. The server keeps them when a `replace` has none.
    #[must_use]
    pub fn without_managed_fields(&self) -> Self {
        let keys = ["metadata", "managedFields"].into_iter();
        self.leaving_out(vec![Path::of_keys(keys)])
    }

    fn leaving_out(&self, paths: Vec<Path>) -> Self {
        let key = ViewKey {
            left_out: self.view.key.left_out.and_strip(paths),
            ..self.view.key.clone()
        };
        Self::with_key(self.informer.clone(), key)
    }

    /// Returns one object, or `None` if it does not exist or a rule has filtered it out.
    /// [`lookup`](Self::lookup) tells those two apart.
    ///
    /// For a cluster-scoped kind, pass `None` as the namespace. Any other value is ignored.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let web = pods.get("team-a", "web")?.unwrap();
    /// assert_eq!(web.labels()["app"], "web");
    /// assert!(pods.get(&web.namespace(), "missing")?.is_none());
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::NamespaceRequired`] if the kind has namespaces and none is given, and [the errors
    /// of any read](Reader#errors).
    #[inline]
    pub fn get(&self, namespace: impl AsNamespace, name: &str) -> Result<Option<Arc<K>>> {
        let namespace = namespace.as_namespace().unwrap_or_default();
        track(|tracker| tracker.read(&self.informer, namespace, Read::Get(name)));
        if self.informer.is_trusted()
            && let Some(object) = self.view.get(namespace, name)
        {
            return Ok(Some(object));
        }
        self.get_packed(namespace, name)
    }

    #[inline(never)]
    fn get_packed(&self, namespace: &str, name: &str) -> Result<Option<Arc<K>>> {
        let entry = self.with_entry(namespace, name, |state, namespace, entry| match entry {
            // An item whose name could not be read may be the one that is asked for.
            None if !self.informer.is_trusted() => {
                let errors = state.errors(Span::of(namespace)).into_iter();
                errors.map(Err).next().unwrap_or(Ok(None))
            }
            _ => Ok(entry.cloned()),
        });
        let entry = entry
            .flatten()
            .inspect_err(|error| self.track_failure(namespace, error))?;
        entry.map(|entry| self.decode(&entry)).transpose()
    }

    /// Tells whether an object is cached, absent, or possibly filtered out. It decodes nothing.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// assert!(matches!(pods.lookup("team-a", "web")?, Lookup::Found(_)));
    /// assert!(matches!(pods.lookup("team-a", "missing")?, Lookup::Absent));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails as [`get`](Self::get) does if the namespace cannot be read.
    pub fn lookup(&self, namespace: impl AsNamespace, name: &str) -> Result<Lookup<K>> {
        let namespace = namespace.as_namespace().unwrap_or_default();
        track(|tracker| tracker.read(&self.informer, namespace, Read::Get(name)));
        self.with_entry(namespace, name, |state, namespace, entry| match entry {
            Some(entry) => Lookup::Found(self.object(entry.clone())),
            None if Extent::new(state, Span::of(namespace)).is_exhaustive(name) => Lookup::Absent,
            None => Lookup::Unknown,
        })
        .inspect_err(|error| self.track_failure(namespace, error))
    }

    /// Returns all objects of the kind, in order of namespace and name. [`query`](Self::query)
    /// returns some of them.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// let names: Vec<_> = pods.list()?.iter().map(|pod| pod.name_any()).collect();
    /// assert_eq!(names, ["db", "web", "web"]);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// It fails if any branch or object of the kind [cannot be read](Reader#errors), and with
    /// [`Error::SharedOut`] if this replica caches only its share of the kind.
    /// [`Query::list_partial`] gives the rest instead.
    #[doc(alias = "state")]
    pub fn list(&self) -> Result<Vec<Arc<K>>> {
        self.query().list()
    }

    fn decode(&self, entry: &Arc<Entry>) -> Result<Arc<K>> {
        let read = self.view.read(entry);
        note_cost(&self.informer, &self.view);
        read.map_err(|why| self.unreadable(entry, why))
    }
}

impl<K> Reader<K> {
    /// Starts a [`Query`], which lists or counts the objects that pass some filters.
    pub fn query(&self) -> Query<'_, K> {
        Query::new(self)
    }

    /// Returns a reader of the same objects as another type, such as a struct with only the fields
    /// that you read. It costs no watch and no second packed copy. An object that does not fit `V`
    /// fails its reads with [`Error::Decode`].
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// #[derive(serde::Deserialize)]
    /// struct Settings {
    ///     data: std::collections::BTreeMap<String, String>,
    /// }
    ///
    /// let settings = cache.reader::<ConfigMap>()?.view::<Settings>();
    /// assert_eq!(settings.get("team-a", "settings")?.unwrap().data["mode"], "fast");
    /// # Ok(()) });
    /// ```
    pub fn view<V: DeserializeOwned + Send + Sync + 'static>(&self) -> Reader<V> {
        self.view_that(true)
    }

    /// As [`view`](Self::view), for a type that can do with `apiVersion`, `kind` and `metadata`
    /// alone. It also reads metadata-only branches.
    pub fn metadata_view<V: DeserializeOwned + Send + Sync + 'static>(&self) -> Reader<V> {
        self.view_that(false)
    }

    fn view_that<V: DeserializeOwned + Send + Sync + 'static>(
        &self,
        needs_body: bool,
    ) -> Reader<V> {
        let key = ViewKey {
            needs_body,
            drops_body: false,
            ..self.view.key.clone()
        };
        Reader::with_key(self.informer.clone(), key)
    }

    /// Adds an [`Index`] to the kind, for [`Query::by`] and for all its readers. Adding it again
    /// changes nothing.
    ///
    /// It indexes what is cached before it returns. Meanwhile reads and changes go on.
    #[doc(alias("IndexField", "AddIndexers"))]
    pub fn add_index(&self, index: &Index) {
        self.informer.add_index(&index.0);
    }

    /// Returns the kind's group, version and names as the server has them, or `None` for an
    /// optional kind that was never installed.
    pub fn resource(&self) -> Option<ApiResource> {
        self.informer
            .read(|state| Some(state.served()?.resource.clone()))
    }

    /// Whether the kind's objects have namespaces. Until an optional kind is installed, `true`.
    pub fn is_namespaced(&self) -> bool {
        self.informer.read(InformerState::is_namespaced)
    }

    /// Waits until every branch of this kind has synced. An optional kind that is not installed is
    /// not waited for.
    ///
    /// Like [`Cache::ready`](crate::Cache::ready), it gives up once a branch has tried twice and
    /// has been failing for 4 s. It waits for a minute if the server answers 429 or sends
    /// `Retry-After`, as a server that has just started does.
    /// [`Builder::start`](crate::Builder::start) is as patient when it asks the server which kinds
    /// it has.
    ///
    /// # Errors
    ///
    /// [`Error::NotSynced`] if a branch keeps failing, as for
    /// [`Cache::ready`](crate::Cache::ready). [`Error::KindNotCached`] if the kind was removed, and
    /// [`Error::Closed`] if the cache was dropped.
    #[doc(alias = "HasSynced")]
    pub async fn ready(&self) -> Result<()> {
        kind_ready(&self.informer).await
    }

    /// The state and size of each of the kind's branches.
    pub fn health(&self) -> Vec<BranchHealth> {
        branches(&self.informer)
    }

    /// Checks that a namespace can be read, without reading any object.
    ///
    /// # Errors
    ///
    /// It gives the error that a [`get`](Self::get) in this namespace would, such as
    /// [`Error::NotSynced`].
    pub fn check(&self, namespace: impl AsNamespace) -> Result<()> {
        let checked = self.with_entry(
            namespace.as_namespace().unwrap_or_default(),
            "",
            |_, _, _| (),
        );
        checked.inspect_err(tracking::note_for_mapper)
    }

    /// Whether the namespace has synced and is not stale.
    pub fn is_fresh(&self, namespace: impl AsNamespace) -> bool {
        let namespace = namespace.as_namespace().unwrap_or_default();
        self.with_entry(namespace, "", |state, namespace, _| {
            state.is_fresh(Span::of(namespace))
        })
        .unwrap_or(false)
    }

    /// Lists one namespace from the server again, or with `None` the whole kind, and returns when
    /// reads show the result. Subscribers get events only for what differs.
    ///
    /// # Errors
    ///
    /// [`Error::Request`] if the list fails, and [`Error::NamespaceNotCached`] if the kind is not
    /// cached in the namespace.
    pub async fn refresh(&self, namespace: impl AsNamespace) -> Result<()> {
        refresh(&self.informer, namespace.as_namespace()).await
    }

    pub(crate) fn informer(&self) -> &Arc<Informer> {
        &self.informer
    }

    /// The kind as the server has it, or why the kind cannot be read.
    fn served(&self) -> Result<ApiResource> {
        self.informer.read(|state| {
            self.check_kind(state)?;
            let served = state.served().map(|served| served.resource.clone());
            served.ok_or_else(|| Error::NotInstalled {
                kind: state.label(),
            })
        })
    }

    /// Fails unless the kind is cached, in the version that `K` is for.
    fn check_kind(&self, state: &InformerState) -> Result<()> {
        state.check_kind()?;
        match (&self.view.key.api_version, state.served()) {
            (Some(wanted), Some(kind)) if *wanted != kind.resource.api_version => {
                let describe = |version: &str| format!("{} ({version})", state.label());
                let cached = vec![describe(&kind.resource.api_version)];
                Err(Error::KindNotCached {
                    kind: describe(wanted),
                    cached,
                })
            }
            _ => Ok(()),
        }
    }

    /// Returns the namespace that an object is stored under, which is empty for a cluster-scoped
    /// kind.
    fn stored_namespace<'a>(&self, state: &InformerState, namespace: &'a str) -> Result<&'a str> {
        self.check_kind(state)?;
        match (state.is_namespaced(), namespace) {
            (true, "") => Err(Error::NamespaceRequired {
                kind: state.label(),
            }),
            (true, namespace) => Ok(namespace),
            (false, _) => Ok(""),
        }
    }

    fn with_entry<T>(
        &self,
        namespace: &str,
        name: &str,
        read: impl FnOnce(&InformerState, &str, Option<&Arc<Entry>>) -> T,
    ) -> Result<T> {
        self.informer.read(|state| {
            let namespace = self.stored_namespace(state, namespace)?;
            state.check(Span::of(namespace))?;
            Ok(read(
                state,
                namespace,
                state.table().objects().get(namespace, name),
            ))
        })
    }

    fn track_failure(&self, namespace: &str, error: &Error) {
        tracking::note_for_mapper(error);
        track(|tracker| tracker.failed(&self.informer, namespace, error));
    }

    pub(crate) fn object(&self, entry: Arc<Entry>) -> Object<K> {
        Object {
            reader: self.clone(),
            entry,
            sees_deleted: false,
        }
    }

    fn unreadable(&self, entry: &Entry, why: Unreadable) -> Error {
        why.about(self.informer.object_name(entry.namespace(), entry.name()))
    }
}

impl Unreadable {
    pub(crate) fn about(self, object: crate::error::ObjectName) -> Error {
        match self {
            Self::MetadataOnly => Error::MetadataOnly { object },
            Self::Misfit(misfit) => Error::Decode {
                object,
                field: misfit.field,
                reason: misfit.reason,
            },
            Self::Broken(reason) => Error::Unusable { object, reason },
        }
    }
}
