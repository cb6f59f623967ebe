//! Does what the `main` of every operator does.
//!
//! A [`Manager`] makes the client and the cache, runs controllers, and serves probes and metrics. The
//! manual shows how to [move a controller over](crate::guide::moving).
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
//! use kube::Client;
//! use kube_cache::{
//!     Cache,
//!     controller::{Action, Backoff, Controller},
//!     manager::{Error, Manager},
//! };
//!
//! async fn reconcile(_: Arc<Deployment>, _: Arc<Client>) -> kube::Result<Action> {
//!     Ok(Action::await_change())
//! }
//!
//! #[tokio::main]
//! async fn main() -> Result<(), Error> {
//!     let manager = Manager::new(Cache::builder()).listen("127.0.0.1:8080");
//!     manager.run(async |setup| {
//!         let controller = Controller::new(setup.reader::<Deployment>().await?)
//!             .owns(setup.owned::<ReplicaSet>().await?);
//!         setup.add_with_backoff(controller, reconcile, Backoff::default(), Arc::new(setup.client()));
//!         Ok(())
//!     }).await
//! }
//! ```

mod connect;
mod controllers;
mod error;
mod patience;
mod server;
mod setup;
mod status;

use std::{fmt, net::TcpListener, sync::Arc};

use futures::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{self, BoxStream},
};
use kube::Client;
use tokio::task::JoinSet;

use self::{
    controllers::Controllers,
    error::BoxError,
    patience::patiently,
    server::Address,
    status::{Exports, Phase, Status},
};
pub use self::{error::Error, setup::Setup};
use crate::{Builder, Cache, controller::signals};

/// Runs an operator: its client, its cache, its controllers, and a server for probes and metrics.
///
/// The cache's [`Builder`] needs to name only the kinds that have a rule or an index of their own.
/// The [`Setup`] adds the others as they are asked for.
#[doc(alias = "NewManager")]
#[must_use = "a manager does nothing until it is run"]
pub struct Manager {
    builder: Builder,
    client: Option<Client>,
    address: Option<Address>,
    shutdown: Option<BoxFuture<'static, ()>>,
    exports: Exports,
}

impl Manager {
    /// A manager for the cache that `builder` describes.
    pub fn new(builder: Builder) -> Self {
        Self {
            builder,
            client: None,
            address: None,
            shutdown: None,
            exports: Exports::default(),
        }
    }

    /// Connects through this client. By default the manager makes an [HTTP/2 client](crate::http2)
    /// from the kubeconfig or the Pod's service account, as `kube::Client::try_default` finds them.
    pub fn client(mut self, client: Client) -> Self {
        self.client = Some(client);
        self
    }

    /// Serves these paths over plain HTTP at `address`, such as `0.0.0.0:8080`, from the first moment
    /// of [`run`](Self::run). By default nothing is served.
    ///
    /// | path | answer |
    /// | --- | --- |
    /// | `/healthz` | Always 200. A restart would not mend a watch, so the cache's health does not count. |
    /// | `/readyz` | 200 while the controllers run and [`is_serving`](crate::Health::is_serving) is true, also on a standby. Otherwise 503. |
    /// | `/metrics` | The series of [`Metrics`](crate::metrics::Metrics) in Prometheus's text format, and the gauges `kube_cache_manager_ready` and `kube_cache_manager_leader`. |
    ///
    /// They ask for no credentials, and name no namespace or object. The label `controller` is the
    /// plural of the primary kind, with `-2` for a second controller of that name, and so on.
    ///
    /// # Limits
    ///
    /// A connection serves one request, whose head may have 8 KiB and take 5 s. It is closed after 10 s
    /// in any case. Of more than 64 connections the oldest is closed, so that idle ones cannot keep a
    /// probe out.
    pub fn listen(mut self, address: impl ToString) -> Self {
        self.address = Some(Address::Text(address.to_string()));
        self
    }

    /// As [`listen`](Self::listen), on a socket that is bound already, such as a test's.
    pub fn listen_on(mut self, listener: TcpListener) -> Self {
        self.address = Some(Address::Bound(listener));
        self
    }

    /// Splits the metrics [by namespace](crate::metrics::Metrics::per_namespace), which tells the names
    /// of your tenants to whoever can reach them.
    pub fn metrics_per_namespace(mut self) -> Self {
        self.exports.per_namespace = true;
        self
    }

    /// Appends your own series, in Prometheus's text format, to each answer of `/metrics`. Calls add up.
    /// A line `# EOF`, with which OpenMetrics ends, is left out.
    pub fn with_metrics(mut self, render: impl Fn() -> String + Send + Sync + 'static) -> Self {
        self.exports.own.push(Box::new(render));
        self
    }

    /// Shuts down when `trigger` completes, and leaves the process's signals alone.
    pub fn shutdown_on(mut self, trigger: impl Future<Output = ()> + Send + 'static) -> Self {
        self.shutdown = Some(trigger.boxed());
        self
    }

    /// Starts the cache, calls `set_up`, and runs the controllers that it adds until SIGINT or SIGTERM.
    ///
    /// `set_up` is an async closure. It returns a boxed error, so call a function of yours as
    /// `async |setup| Ok(set_up(setup).await?)`.
    ///
    /// It waits for a server that cannot be reached, for kinds that it lacks, and for the right to
    /// list each kind somewhere, for however long that takes. Meanwhile it is not ready, and logs a
    /// warning every 30 s. It asks for a missing kind at least every 5 s. A replica in an election leads
    /// only if no other will. The controllers start together, once every branch has synced or keeps
    /// failing.
    ///
    /// On a signal it starts no more reconciles, waits for those that run, and then releases the
    /// Lease. A second signal ends the wait, and so does a replica's
    /// [`drain_timeout`](crate::Replicas::drain_timeout). After a reconcile was aborted, the Lease is
    /// left to expire, which is an error as for [`Cache::leave`].
    ///
    /// # Errors
    ///
    /// [`Error`] says which step failed. If a controller ends, the others drain as on a signal, and
    /// the result is [`Error::Ended`]. Return it from `main`, so that the Pod is restarted.
    pub async fn run(
        self,
        set_up: impl AsyncFnOnce(&Setup) -> Result<(), BoxError>,
    ) -> Result<(), Error> {
        // A container's first process ignores SIGTERM until it listens for it.
        let mut stops = stops(self.shutdown)?;
        let status = Arc::new(Status::new(self.exports));
        let mut server = JoinSet::new();
        if let Some(address) = self.address {
            server.spawn(server::serve(address.bind().await?, status.clone()));
        }
        let cache = tokio::select! {
            biased;
            _ = stops.next() => {
                tracing::info!("shutting down before the cache has started");
                return Ok(());
            }
            cache = start(self.builder, self.client) => cache?,
        };
        status.follow(&cache);

        let mut controllers = Controllers::default();
        let work = async {
            let setup = Setup::new(cache.clone());
            set_up(&setup).await.map_err(Error::Setup)?;
            setup.finish().await?;
            cache.supervisor().set_awaits_setup(false);
            until_serving(&cache).await?;
            setup.start(&mut controllers, &status);
            status.enter(Phase::Running);
            Err(controllers.first_to_end().await)
        };
        let outcome = tokio::select! {
            biased;
            _ = stops.next() => Ok(()),
            outcome = work => outcome,
        };

        status.enter(Phase::Stopping);
        tracing::info!("shutting down once the running reconciles have ended");
        tokio::select! {
            () = controllers.drain() => {}
            _ = stops.next() => controllers.abort().await,
        }
        let left = tokio::select! {
            left = cache.leave() => left.map_err(Error::Cache),
            _ = stops.next() => Ok(()),
        };
        outcome.and(left)
    }
}

/// Yields each request to shut down, and never ends.
fn stops(trigger: Option<BoxFuture<'static, ()>>) -> Result<BoxStream<'static, ()>, Error> {
    let stops = match trigger {
        Some(trigger) => stream::once(trigger).boxed(),
        None => signals().map_err(Error::Signals)?.boxed(),
    };
    Ok(stops.chain(stream::pending()).boxed())
}

async fn start(mut builder: Builder, client: Option<Client>) -> Result<Cache, Error> {
    builder.awaits_setup = true;
    let client = match client {
        Some(client) => client,
        None => connect::client().await?,
    };
    let resolved = patiently(|| builder.resolve(&client)).await?;
    Ok(builder.start_resolved(client, resolved).await?)
}

async fn until_serving(cache: &Cache) -> crate::Result<()> {
    patiently(|| async {
        match cache.ready().await {
            Err(error) if cache.health().is_serving() => {
                tracing::warn!(%error, "starting without some namespaces");
                Ok(())
            }
            outcome => outcome,
        }
    })
    .await
}

impl fmt::Debug for Manager {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Manager")
            .field("builder", &self.builder)
            .field("address", &self.address)
            .finish_non_exhaustive()
    }
}
