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
use crate::{Cache, KindName, cache::hooks::Handout};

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
            async move { service.handle(request).await }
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
