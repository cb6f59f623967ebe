//! An API server in your own process, for tests.
//!
//! [`ApiServer`] hands out a [`kube::Client`] and opens no socket. It has no randomness and takes
//! its time from tokio, so a test on a paused clock runs hours in a moment, the same way each time.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::Api;
//! use kube_cache::testing::{ApiServer, Fault};
//! use serde_json::json;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), kube::Error> {
//! let server = ApiServer::new();
//! server.put(&json!({
//!     "apiVersion": "v1",
//!     "kind": "ConfigMap",
//!     "metadata": {"namespace": "team-a", "name": "settings"},
//! }));
//! server.intercept_next(1, Fault::status(500), |request| request.verb() == "get");
//!
//! let config_maps = Api::<ConfigMap>::namespaced(server.client(), "team-a");
//! assert!(config_maps.get("settings").await.is_err());
//! assert!(config_maps.get("settings").await.is_ok());
//! # Ok(())
//! # }
//! ```
//!
//! It has discovery, the common built-in kinds, custom resources with their schemas, selectors,
//! paging, watches, every type of patch, server-side apply with `managedFields`, finalizers, the
//! status subresource and Events. No controller runs, except
//! [the garbage collector](ApiServer::set_garbage_collection) on request.
//!
//! A test of code that only reads needs no server: see
//! [`Reader::from_objects`](crate::Reader::from_objects).
//!
//! This module needs the feature `testing`.
//!
//! # Faults
//!
//! These methods of [`ApiServer`] inject faults. A [`Fault`] says what happens to an intercepted
//! request.
//!
//! | to | call |
//! | --- | --- |
//! | withhold rights | `forbid_namespace`, `forbid_kind`; `allow_namespace`, `allow_kind` |
//! | make chosen requests fail | `intercept`, with a closure that gives a request its `Fault`, or `intercept_next` for a number of requests. `clear_interceptors` ends that |
//! | break every connection, or end the watches in good order | `disconnect`, `close_watches` |
//! | hold events back, so that a cache falls behind | `pause_watches` |
//! | forget old resource versions, so that a watch from one gets 410 | `compact` |
//! | imitate a restore of etcd from a backup | `snapshot`, `restore` |
//! | send any bytes on a watch, or a bookmark | `send_to_watches`, `send_bookmarks` |
//! | refuse streaming lists | `set_streaming_lists(false)` |
//! | answer lists and watches in protobuf. A JSON field that the kind does not have is sent as an unknown field | `set_protobuf(true)` |
//!
//! # What it has
//!
//! - **Kinds:** discovery (aggregated too), some thirty built-in kinds, custom resources, Events in
//!   both of their groups, `SelfSubjectAccessReview`.
//! - **Reads:** label and field selectors, paged and exact lists, metadata-only answers, watches
//!   with time-outs, bookmarks once the kind has changed or every ten minutes, streaming lists.
//! - **Writes:** server-side apply with conflicts, `managedFields` for every write, strategic
//!   merge, merge and JSON patches, preconditions, dry runs, finalizers, the status subresource,
//!   generations.
//! - **Schemas:** For built-in kinds, the fields, types and merge rules of Kubernetes 1.37. For a
//!   custom resource, the types, defaults, required fields, enums and list types of its definition.
//!   An apply with an unknown field is refused, and other writes drop the field.
//! - **Garbage collection:** After `set_garbage_collection(true)`, it carries out background,
//!   foreground and orphaning deletes. It has finished by the time that the write which caused it
//!   returns.
//!
//! # Where it differs from a real server
//!
//! Test what depends on these against a real server.
//!
//! - **Validation.** It checks the types of fields, owner references, the size of annotations,
//!   Events, and that a name fits into a URL. It does not check how names, labels, annotation keys
//!   or finalizers are spelt, so it accepts the name `Bad_Name`. No field of a built-in object is
//!   required or immutable. A custom resource's patterns, bounds and CEL rules are not checked.
//!   `fieldValidation` is ignored.
//! - **Defaults.** Deployments, Services, Secrets and the pod spec of any kind get their usual
//!   defaults. Other fields of built-in kinds get only those in their OpenAPI schemas. A Service
//!   gets no cluster IP, node port or settings for session affinity, and a Pod gets no phase.
//! - **Quantities.** They keep their spelling, so `1024Mi` does not become `1Gi`.
//! - **Versions.** The versions of a custom resource differ only in `apiVersion` and schema, with
//!   no conversion. Entries of `managedFields` are not converted between the two groups of Events.
//! - **`managedFields`.** It keeps an entry for every manager, where a real server merges the
//!   oldest once more than ten have made updates. It ignores kubectl's last-applied annotation.
//! - **Subresources.** It has only `status`, and `finalize` for Namespaces. A write to the status
//!   never changes or owns labels or annotations.
//! - **Formats.** It speaks JSON, and protobuf only for lists and watches after
//!   `set_protobuf(true)`. The body of an apply cannot be YAML, and an object may nest about 120
//!   deep. It publishes no OpenAPI documents, and the wording of its errors is its own.
//! - **Controllers.** Only the garbage collector runs, and while it is off `propagationPolicy` is
//!   ignored. A Deployment makes no Pods. A Namespace deleted by a client stays `Terminating` until
//!   it is finalized; `remove` deletes it with its contents.
//! - **Kubelets.** A Pod is deleted at once, with no grace period.
//! - **Users and webhooks.** All clients have the same rights, and a forbidden namespace does not
//!   forbid a cluster-wide request. No webhook is called.

mod collector;
mod commit;
mod delete;
mod discovery;
mod events;
mod fault;
mod filter;
mod kinds;
mod list;
mod managed_fields;
mod patch;
mod protobuf;
mod reader;
mod request;
mod response;
mod route;
mod schema;
mod storage;
mod strategic_merge;
mod strategy;
mod value;
mod watch;
mod write;

use std::{collections::BTreeSet, fmt, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tokio::{sync::Notify, time::Instant};

use self::{
    collector::Collector,
    kinds::{Kinds, Served},
    storage::Storage,
    watch::{Item, Watchers},
};
pub use self::{fault::Fault, request::Request};
use crate::syntax::kind::KindName;

/// An API server inside the test's own process. Clones share it.
///
/// Methods that name a kind take it as kubectl does, or as a [`KindName`]. They panic on a kind
/// that the server lacks, since that is a mistake in the test. A cluster-scoped object has the
/// namespace `""`.
///
/// Arrange objects with [`put`](Self::put), give a [`client`](Self::client) to the code under test,
/// and look at the outcome with [`get`](Self::get) and [`requests`](Self::requests).
///
/// ```
/// # use k8s_openapi::api::core::v1::ConfigMap;
/// # use kube_cache::testing::ApiServer;
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> kube::Result<()> {
/// let server = ApiServer::new();
/// let mut settings = ConfigMap::default();
/// settings.metadata.name = Some("settings".into());
///
/// let api = kube::Api::<ConfigMap>::default_namespaced(server.client());
/// api.create(&Default::default(), &settings).await?;
///
/// assert!(server.get("configmaps", "default", "settings").is_some());
/// assert_eq!(server.requests()[0].verb(), "create");
/// # Ok(())
/// # }
/// ```
#[doc(alias("fake", "mock", "NewClientBuilder"))]
#[derive(Clone)]
pub struct ApiServer(Arc<Shared>);

/// The objects and history of an [`ApiServer`] at one moment.
#[derive(Clone)]
pub struct Snapshot(Storage);

type Interceptor = Box<dyn FnMut(&Request) -> Option<Fault> + Send>;

struct Shared {
    state: Mutex<State>,
    /// These have a lock of their own, so that an interceptor may write to the server.
    interceptors: Mutex<Vec<Interceptor>>,
    // Unlike a `watch` channel, these wake their waiters in an order that is not random.
    disconnected: Arc<Notify>,
    resumed: Notify,
}

struct State {
    kinds: Kinds,
    storage: Storage,
    watchers: Watchers,
    requests: Vec<Request>,
    forbidden_namespaces: BTreeSet<String>,
    forbidden_kinds: BTreeSet<String>,
    /// Custom resources that no request has touched yet.
    cold: BTreeSet<String>,
    /// The garbage collector, while it is turned on.
    collector: Option<Collector>,
    streaming_lists: bool,
    protobuf: bool,
    watches_paused: bool,
    /// A counter for uids. It is outside the storage, so that no uid is used again after a restore.
    serial: u64,
    started: Instant,
    /// When etcd last reported its progress, and the version that it was at.
    progress: (Instant, u64),
}

impl ApiServer {
    /// A server with the namespace `default` and nothing else.
    pub fn new() -> Self {
        let state = State {
            kinds: Kinds::built_in(),
            storage: Storage::default(),
            watchers: Watchers::default(),
            requests: Vec::new(),
            forbidden_namespaces: BTreeSet::new(),
            forbidden_kinds: BTreeSet::new(),
            cold: BTreeSet::new(),
            collector: None,
            streaming_lists: true,
            protobuf: false,
            watches_paused: false,
            serial: 0,
            started: Instant::now(),
            progress: (Instant::now(), 0),
        };
        let server = Self(Arc::new(Shared {
            state: Mutex::new(state),
            interceptors: Mutex::default(),
            disconnected: Arc::default(),
            resumed: Notify::new(),
        }));
        server.put(&json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": "default"},
        }));
        server
    }

    /// Returns a client whose requests go to this server, with `default` as its namespace.
    ///
    /// # Panics
    ///
    /// If it is called outside a tokio runtime.
    pub fn client(&self) -> kube::Client {
        let server = self.clone();
        let service = tower::service_fn(move |request| server.clone().serve(request));
        kube::Client::new(service, "default")
    }

    /// Creates or replaces an object as it is given, status included, and returns what is stored.
    ///
    /// The resource version that it carries is ignored, and another uid makes it a new object. A
    /// missing namespace is created. Putting a `CustomResourceDefinition` installs its kind.
    /// Unlike a client's write, this fills in no defaults and records no `managedFields`.
    ///
    /// A client's updates and patches then change only what they name. The first server-side apply
    /// to such an object fills in its defaults, and gives its fields to the field manager
    /// `before-first-apply`, as a real server does.
    ///
    /// # Panics
    ///
    /// If the object lacks `apiVersion`, `kind` or a name, or its kind is not installed.
    #[track_caller]
    pub fn put<K: Serialize + DeserializeOwned>(&self, object: &K) -> K {
        let object = serde_json::to_value(object).expect("the object serializes");
        let stored = self.change(|state| state.put(object));
        match stored {
            Ok(stored) => serde_json::from_str(&stored).expect("the stored object fits its type"),
            Err(refusal) => panic!("cannot put the object: {}", refusal.message),
        }
    }

    /// Deletes an object at once, whatever its finalizers, and tells whether it was there.
    ///
    /// A Namespace or a `CustomResourceDefinition` takes its objects with it.
    #[track_caller]
    pub fn remove(&self, kind: impl Into<KindName>, namespace: &str, name: &str) -> bool {
        let kind = self.kind(kind);
        self.change(|state| state.remove(&kind, namespace, name))
    }

    /// An object as it is now.
    #[track_caller]
    pub fn get(&self, kind: impl Into<KindName>, namespace: &str, name: &str) -> Option<Value> {
        let kind = self.kind(kind);
        let object = self.0.state.lock().storage.get(&kind, namespace, name)?;
        Some(object.to_value(&kind))
    }

    /// All objects of a kind as they are now, by namespace and name.
    #[track_caller]
    pub fn objects(&self, kind: impl Into<KindName>) -> Vec<Value> {
        let kind = self.kind(kind);
        let mut objects = self.0.state.lock().storage.all(&kind);
        objects.sort_by(|a, b| (&a.namespace, &a.name).cmp(&(&b.namespace, &b.name)));
        objects.iter().map(|o| o.to_value(&kind)).collect()
    }

    /// The version of the latest write, to any kind.
    pub fn resource_version(&self) -> u64 {
        self.0.state.lock().storage.version()
    }

    /// Returns the requests that clients have made, oldest first. Calls such as [`put`](Self::put)
    /// are not requests.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let pods = cache.reader::<Pod>()?;
    /// server.take_requests();
    /// pods.list()?;
    /// assert!(server.requests().is_empty()); // the cache answered
    /// # Ok(()) });
    /// ```
    pub fn requests(&self) -> Vec<Request> {
        self.0.state.lock().requests.clone()
    }

    /// Like [`requests`](Self::requests), and empties the log.
    pub fn take_requests(&self) -> Vec<Request> {
        std::mem::take(&mut self.0.state.lock().requests)
    }

    /// How many watches are open.
    pub fn open_watches(&self) -> usize {
        self.0.state.lock().watchers.len()
    }

    /// Whether `sendInitialEvents` works, as it does by default. If not, such a watch gets an
    /// `ERROR` event with code 500, as on a server whose etcd is too old for it.
    pub fn set_streaming_lists(&self, enabled: bool) {
        self.0.state.lock().streaming_lists = enabled;
    }

    /// Whether lists and watches come as protobuf if they ask for it, as a cache's do. Default: `false`,
    /// so that a test can read and change all that the server sends.
    ///
    /// An object that is [`put`](Self::put) with a member that its kind lacks then has an unknown
    /// field, as it would from a newer server. Empty members may come and go as they do on a real one.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # use kube_cache::{Cache, Kind, WireFormat, testing::ApiServer};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> kube_cache::Result<()> {
    /// let server = ApiServer::new();
    /// server.set_protobuf(true);
    /// let cache = Cache::builder().kind(Kind::<ConfigMap>::new()).start(server.client()).await?;
    /// cache.ready().await?;
    /// assert_eq!(cache.health().kinds[0].format, Some(WireFormat::Protobuf));
    /// # Ok(())
    /// # }
    /// ```
    pub fn set_protobuf(&self, enabled: bool) {
        self.0.state.lock().protobuf = enabled;
    }

    /// Whether an object is deleted once its owners are gone, as in a cluster. Default: `false`.
    ///
    /// The collector has done its work by the time that the call or request which caused it
    /// returns, so put an owner before the objects that name it. It follows the `propagationPolicy`
    /// of a delete, which is otherwise ignored.
    ///
    /// ```
    /// # use kube_cache::testing::ApiServer;
    /// # use serde_json::json;
    /// let server = ApiServer::new();
    /// server.set_garbage_collection(true);
    /// let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "db", "uid": "1"});
    /// server.put(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "db", "uid": "1"}}));
    /// server.put(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "db", "ownerReferences": [owner]}}));
    /// assert_eq!(server.objects("secrets").len(), 1);
    ///
    /// server.remove("configmaps", "default", "db");
    /// assert!(server.objects("secrets").is_empty());
    /// ```
    pub fn set_garbage_collection(&self, enabled: bool) {
        self.change(|state| state.set_collector(enabled));
    }

    /// Does something that may write, and then collects the garbage that it leaves.
    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.state.lock();
        let outcome = change(&mut state);
        state.collect_garbage();
        outcome
    }

    #[track_caller]
    fn kind(&self, name: impl Into<KindName>) -> Arc<Served> {
        let name = name.into();
        let found = self.0.state.lock().kinds.named(&name);
        let Some(kind) = found else {
            panic!("the test server has no kind {name}")
        };
        kind
    }
}

/// These methods inject faults. They affect clients only: [`put`](Self::put), [`get`](Self::get)
/// and the other methods above keep working.
impl ApiServer {
    /// Answers 403 to requests in this namespace. Open watches and cluster-wide requests go on.
    pub fn forbid_namespace(&self, namespace: &str) {
        let mut state = self.0.state.lock();
        state.forbidden_namespaces.insert(namespace.to_owned());
    }

    /// Undoes [`forbid_namespace`](Self::forbid_namespace).
    pub fn allow_namespace(&self, namespace: &str) {
        self.0.state.lock().forbidden_namespaces.remove(namespace);
    }

    /// Answers 403 to requests for this kind. Open watches go on.
    #[track_caller]
    pub fn forbid_kind(&self, kind: impl Into<KindName>) {
        let id = self.kind(kind).id.clone();
        self.0.state.lock().forbidden_kinds.insert(id);
    }

    /// Undoes [`forbid_kind`](Self::forbid_kind).
    #[track_caller]
    pub fn allow_kind(&self, kind: impl Into<KindName>) {
        let kind = self.kind(kind);
        self.0.state.lock().forbidden_kinds.remove(&kind.id);
    }

    /// Shows each later request to `choose` before it is answered, and applies the fault that it
    /// returns. Of several interceptors, the oldest that returns one wins.
    ///
    /// `choose` may call the server, say to write between two pages of a list, but must not add or
    /// clear interceptors.
    pub fn intercept(&self, choose: impl FnMut(&Request) -> Option<Fault> + Send + 'static) {
        self.0.interceptors.lock().push(Box::new(choose));
    }

    /// Applies `fault` to the next `count` requests for which `when` holds.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// use kube_cache::testing::Fault;
    ///
    /// server.intercept_next(1, Fault::status(503), |request| request.verb() == "get");
    /// let api = Api::<Pod>::namespaced(server.client(), "team-a");
    /// assert!(api.get("web").await.is_err());
    /// assert!(api.get("web").await.is_ok());
    /// # Ok(()) });
    /// ```
    pub fn intercept_next(
        &self,
        mut count: usize,
        fault: Fault,
        when: impl Fn(&Request) -> bool + Send + 'static,
    ) {
        self.intercept(move |request| {
            (count > 0 && when(request)).then(|| {
                count -= 1;
                fault.clone()
            })
        });
    }

    /// Removes all interceptors. What hangs already goes on hanging.
    pub fn clear_interceptors(&self) {
        self.0.interceptors.lock().clear();
    }

    /// Breaks every open connection. What a client has not read yet is lost.
    pub fn disconnect(&self) {
        self.0.disconnected.notify_waiters();
        self.close_watches();
    }

    /// Ends every watch in good order, as its time-out would.
    pub fn close_watches(&self) {
        self.0.state.lock().watchers.close_all();
    }

    /// Holds back the events of all watches while `paused`, so that clients fall behind. A watch that
    /// has events to send does not end meanwhile.
    pub fn pause_watches(&self, paused: bool) {
        self.0.state.lock().watches_paused = paused;
        self.0.resumed.notify_waiters();
    }

    /// Sends a bookmark, an event that has only the current resource version, to each watch that
    /// asked for them. They also come once a minute, and 2 s before a watch times out.
    pub fn send_bookmarks(&self) {
        let state = self.0.state.lock();
        let version = state.storage.version();
        state.watchers.all().for_each(|w| w.bookmark(version));
    }

    /// Sends these bytes, with no line end added, to each open watch of a kind.
    #[track_caller]
    pub fn send_to_watches(&self, kind: impl Into<KindName>, bytes: impl Into<Bytes>) {
        let (kind, bytes) = (self.kind(kind), bytes.into());
        for watcher in self.0.state.lock().watchers.of(&kind) {
            watcher.send(Item::Raw(bytes.clone()));
        }
    }

    /// Forgets all history. A watch or a `continue` token from an older version then gets 410.
    ///
    /// Until then the server keeps every version of every object.
    pub fn compact(&self) {
        self.0.state.lock().storage.compact();
    }

    /// A backup for [`restore`](Self::restore).
    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.0.state.lock().storage.clone())
    }

    /// Goes back to a backup, resource versions included, and breaks every connection.
    ///
    /// As after a restore of etcd, a watch that resumes from a later version gets no error. It is
    /// silent until the server has passed that version.
    pub fn restore(&self, snapshot: &Snapshot) {
        let mut state = self.0.state.lock();
        state.storage = snapshot.0.clone();
        state.reinstall_kinds();
        self.0.disconnected.notify_waiters();
        state.watchers.close_all();
        let collects = state.collector.is_some();
        state.set_collector(collects);
        state.collect_garbage();
    }
}

impl Default for ApiServer {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for ApiServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ApiServer").finish_non_exhaustive()
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Snapshot(at version {})", self.0.version())
    }
}
