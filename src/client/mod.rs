//! A [`kube::Client`] that answers gets and lists from the cache.
//!
//! Code that is written against [`kube::Api`] needs no change but the client. A read is answered
//! only where the cache can give what the server would, and it shows every write that was made
//! before it through a cached client or an applier of the same cache. All else goes to the server.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube::Api;
//! use kube_cache::{Cache, Kind};
//!
//! # async fn run(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
//! let cache = Cache::builder().kind(Kind::<ConfigMap>::new()).start(client).await?;
//! let config_maps = Api::<ConfigMap>::namespaced(cache.cached_client(), "team-a");
//! let settings = config_maps.get("settings").await?;
//! # Ok(())
//! # }
//! ```
//!
//! # What it answers
//!
//! [`Reason`] lists why a request goes to the server, which it does through the client of its
//! namespace. An answer from the cache needs no right of its own. A miss is the server's own 404 if
//! the branch has no selector, and is asked of the server if it has one.
//!
//! The cache judges the fields `metadata.name` and `metadata.namespace`, the terms of the branch's
//! own selector, and the fields that the server offers for Pods, Services, Secrets, Jobs,
//! ReplicationControllers and Events, except an Event's `source`.
//!
//! In a tracked reconcile, a read waits for a first list until two seconds after its kind was
//! started. A read that the config does not cover [gets a watch of its own](crate::guide::memory),
//! and is answered from that.
//!
//! Where a rule hides only metadata, as by stripping `managedFields`, the first read of an object
//! goes to the server. The cache keeps that answer as a [body](crate::guide::memory), and answers
//! later reads with it. `managedFields` cost little once packed, so it is still best to leave them
//! in. Where a rule hides more, each read of a changed object goes to the server, and the cache
//! logs a warning once. `get_metadata` and `list_metadata` are answered wherever the metadata is
//! unchanged.
//!
//! The resource version of an answered list is one that a watch can start from without missing a
//! change. Such a watch may repeat changes that the list already shows. Once the client has passed
//! on a watch of a kind, it passes on that kind's lists with a `limit` too, since kube's `watcher`
//! relists that way and must not get the same old version twice.
//!
//! # Writes that would wipe hidden fields
//!
//! The client refuses to send back an object from a `Reader` if that would remove what `strip`,
//! `keep`, a transform, `metadataOnly` or `without` hid of it.
//!
//! To judge a replace of a kind whose rule hides something, the client gets the stored object
//! first, which takes the right to `get`. A request does not say where its object came from. So if
//! a `Reader` has read the same version, a replace that removes a hidden value is sent only if you
//! got that version from this client, and it keeps another hidden value of the same field. A merge
//! patch replaces a whole list, so do not build one from a list whose elements are cut down.
//!
//! # Reading your own writes
//!
//! A read shows an earlier create, update, patch, write to a subresource, delete or delete of a
//! collection. The exception is an Event that is written in one of its two API groups and read in
//! the other. What a get of the object, or a list of its namespace, does depends on what became of
//! the write:
//!
//! - If the write is under way, or succeeded, the read waits until the watch has brought it. From
//!   one second after the write, it asks the server.
//! - If it was a create that got 422, or 409 for an object that is cached, the read is not
//!   affected.
//! - If it otherwise got 409 or 422, a server error, or 404 for an object that is cached, the read
//!   asks the server. So it does if the write timed out, its future was dropped, or it was an
//!   eviction or a binding, whose answer does not say what it changed. Later reads wait until the
//!   cache shows what that one found. A list with a selector first gets up to eight such objects.
//! - If it was a dry run, or got another refusal, such as 400, 403, 429, or a 500 that blames the
//!   request, the read is not affected.
//!
//! Sometimes the first read cannot tell what happened. A 404 after a write that timed out, for
//! example, does not show that the write will not land. Reads of that object, and lists of its
//! namespace, then go on asking the server until a minute after the write. A write is remembered
//! for at most ten minutes.
//!
//! # Compared with controller-runtime
//!
//! The cached client reads from the cache and writes to the server, as the manager's client does in
//! Go's controller-runtime 0.25. The main difference is that it asks the server whenever the cache
//! might give another answer than the server would.
//!
//! | situation | the cached client | controller-runtime's client |
//! | --- | --- | --- |
//! | The kind is not cached. | asks the server. With `cache_on_read(true)` it also starts a watch | by default starts a watch, and waits for it |
//! | The namespace is not cached. | asks the server | gives an error |
//! | The cache's selector filters the object out. | asks the server | says that it is not found |
//! | A transform has changed the object. | asks the server | gives the changed object |
//! | The watch has lost touch with the server. | asks the server | gives the last known state |
//! | A list has a `limit`. | answers if the result fits, and else asks the server | cuts the cached list short, and cannot continue it |
//! | You read what you have just written. | [shows the write](crate::guide::client) | may give the old state, unless you set the experimental `EnableReadYourWritesConsistency` |
//!
//! | controller-runtime | kube-cache |
//! | --- | --- |
//! | `CacheOptions.DisableFor` | `client::Options::bypass` |
//! | `CacheOptions.Unstructured` | not needed: a `DynamicObject` is read from the same cache as any other type |
//! | `controllerutil.CreateOrUpdate`, `CreateOrPatch` | an [`Applier`](crate::guide::writes), which is a server-side apply that is sent only if something would change |
//! | `controllerutil.AddFinalizer`, `RemoveFinalizer` | kube's `finalizer` |
//! | `mgr.GetEventRecorder` | kube's `Recorder` |

mod across;
mod answer;
mod bypass;
mod on_read;
mod read;
mod reading;
mod request;
mod stats;
mod wipe;
mod write;

use std::{sync::Arc, time::Duration};

use http::{Method, Request, Response};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::APIResource;
use kube::{Client, client::Body, core::ApiResource};

pub use self::stats::{KindStats, Reason};
use self::{bypass::Bypassed, request::Address, stats::RequestCounts};
use crate::{
    Cache, KindName,
    cache::hooks::{Handout, without_plugin_output},
};

/// The settings of a cached client, for [`Cache::cached_client_with`].
///
/// ```
/// # use k8s_openapi::api::coordination::v1::Lease;
/// # use kube_cache::{Cache, KindName, client::Options};
/// # fn example(cache: &Cache) -> kube::Client {
/// let options = Options::new().cache_on_read(true).bypass(KindName::of::<Lease>());
/// cache.cached_client_with(options)
/// # }
/// ```
#[derive(Debug, Clone)]
#[must_use]
pub struct Options {
    bypassed: Vec<KindName>,
    caches_on_read: bool,
    write_wait: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            bypassed: Vec::new(),
            caches_on_read: false,
            write_wait: Duration::from_secs(1),
        }
    }
}

impl Options {
    /// The settings of [`Cache::cached_client`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Sends every read of this kind to the server. A controller still tracks those reads, if the
    /// kind is cached.
    ///
    /// While the server has no kind of this name, every get and list of the client fails with the
    /// reason `UnknownBypass`. Give a kind that is installed later by its Rust type, or make it an
    /// [optional](crate::Kind::optional) kind of the cache.
    ///
    /// No read adds a bypassed kind to the cache.
    pub fn bypass(mut self, kind: impl Into<KindName>) -> Self {
        self.bypassed.push(kind.into());
        self
    }

    /// Whether a get or a list of a kind that is not cached starts to cache it, under the default
    /// rules and [on demand](crate::Rule::on_demand). The server answers until it has synced. The kind
    /// goes again after ten minutes without a read, unless a tracked read names it. Default: `false`.
    ///
    /// That needs the rights to list and watch the kind wherever those rules reach. Without them the
    /// server goes on answering, and the cache stays ready.
    ///
    /// Only cached clients read such a kind. If the server lacks the kind, reads try again after a
    /// minute, and those until then are not tracked. So name a CRD that may be installed later in
    /// the config, as an [optional](crate::Kind::optional) kind. [`Cache::reader_or_add`] adds a
    /// kind for good and whole, waits until it has synced, and gives its reader. That needs no
    /// feature.
    pub fn cache_on_read(mut self, enabled: bool) -> Self {
        self.caches_on_read = enabled;
        self
    }

    /// For how long after a write a read waits for the watch to bring it, before it asks the server
    /// instead. Default: one second.
    pub fn write_wait(mut self, limit: Duration) -> Self {
        self.write_wait = limit;
        self
    }
}

impl Cache {
    /// A client that answers gets and lists from this cache where it can, and sends all else to the
    /// server through the branch's own client. [`client`](Self::client) is the plain one.
    ///
    /// It fails as the server's client does, and [refuses](crate::guide::client#what-it-refuses) a
    /// few requests, such as a replace that would wipe what the cache hid. It keeps the cache
    /// running, as a clone of the cache does. Clones of it are cheap, so make one at the start and
    /// share it.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # async fn example(cache: &kube_cache::Cache) -> kube::Result<()> {
    /// let secrets = kube::Api::<Secret>::namespaced(cache.cached_client(), "team-a");
    /// let tls = secrets.get_opt("tls").await?;
    /// # Ok(())
    /// # }
    /// ```
    pub fn cached_client(&self) -> Client {
        self.cached_client_with(Options::new())
    }

    /// As [`cached_client`](Self::cached_client), with other [`Options`].
    pub fn cached_client_with(&self, options: Options) -> Client {
        let service = Arc::new(Service {
            cache: self.clone(),
            options,
            bypassed: Bypassed::default(),
            counts: self.extension(),
        });
        // kube calls a service in a task of its own, but the caller's task polls the future. So all
        // the work is in the future, where it can see which reconcile it is for.
        let service = tower::service_fn(move |request| {
            let service = service.clone();
            let hide = |error| without_plugin_output(&error).map_or(error, kube::Error::Auth);
            async move { service.handle(request).await.map_err(hide) }
        });
        let _runtime = self.runtime().enter();
        Client::new(service, self.client().default_namespace())
            .with_valid_until(*self.client().valid_until())
    }
}

struct Service {
    cache: Cache,
    options: Options,
    bypassed: Bypassed,
    counts: Arc<RequestCounts>,
}

type Answer = kube::Result<Response<Body>>;

impl Service {
    async fn handle(&self, request: Request<Body>) -> Answer {
        let uri = request.uri().clone();
        let Some(address) = Address::parse(&uri) else {
            return Box::pin(self.cache.client().send(request)).await;
        };
        let reason = match *request.method() {
            _ if address.is_odd => Reason::Parameters,
            _ if address.is_apart_from_object() => Reason::Subresource,
            Method::GET if address.is_watch() => Reason::Watch,
            Method::GET => {
                let response = self.read(&address, request).await?;
                return self
                    .note_read_whole(&address, response, Handout::Read)
                    .await;
            }
            Method::POST | Method::PUT | Method::PATCH | Method::DELETE => {
                return Box::pin(self.write(&address, request)).await;
            }
            _ => Reason::Parameters,
        };
        Box::pin(self.pass_on(&address, request, reason)).await
    }

    /// The kind of an address, in the version that is cached if there is one.
    fn resource(&self, address: &Address<'_>) -> ApiResource {
        let informer = self.cache.informer_at(address.kind());
        let served = informer.and_then(|kind| kind.read(|state| state.served().cloned()));
        served.map_or_else(|| address.resource(), |served| served.resource)
    }

    /// The origin that requests for this address go to, which is the number of a client.
    fn origin(&self, address: &Address<'_>) -> usize {
        let namespace = Some(&*address.namespace).filter(|namespace| !namespace.is_empty());
        self.cache.origin_for(&self.resource(address), namespace)
    }

    async fn pass_on(&self, address: &Address<'_>, request: Request<Body>, why: Reason) -> Answer {
        self.send(address, self.origin(address), request, why).await
    }

    async fn send(
        &self,
        address: &Address<'_>,
        origin: usize,
        request: Request<Body>,
        reason: Reason,
    ) -> Answer {
        let (kind, namespace) = (address.label(), &*address.namespace);
        tracing::trace!(kind, namespace, %reason, "a request goes to the server");
        self.counts.count(kind, Some(reason));
        let is_across = address.key() == ("", None)
            && matches!(*request.method(), Method::GET | Method::DELETE);
        if is_across && self.cache.has_targets() {
            return Box::pin(self.send_across(address, request)).await;
        }
        self.cache.client_of(origin).send(request).await
    }

    /// Asks discovery for a resource in the group and version of the address, such as `pods` or
    /// `pods/status`.
    async fn discover_resource(
        &self,
        address: &Address<'_>,
        name: &str,
    ) -> kube::Result<Option<APIResource>> {
        let (client, version) = (self.cache.client(), address.resource().api_version);
        let list = match address.group {
            "" => client.list_core_api_resources(&version).await?,
            _ => client.list_api_group_resources(&version).await?,
        };
        Ok((list.resources.into_iter()).find(|resource| resource.name == name))
    }
}

/// Reads the whole body of a response, and leaves a copy in it.
async fn buffer(response: Response<Body>) -> kube::Result<(Response<Body>, bytes::Bytes)> {
    let (parts, body) = response.into_parts();
    let body = body.collect_bytes().await?;
    Ok((Response::from_parts(parts, body.clone().into()), body))
}
