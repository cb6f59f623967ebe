//! Where an operator says which kinds it needs, and adds its controllers.

use std::{fmt, sync::Arc};

use futures::{Stream, TryFuture};
use kube::{
    Client, Resource,
    core::{DynamicObject, PartialObjectMeta},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{controllers::Controllers, patience::patiently, status::Status};
use crate::{
    Cache, KindName, Reader, Result, StoreView,
    cache::hooks::{Informer, Need},
    client::Options,
    controller::{Action, Backoff, Controller, ObjectRef},
};

/// Starts a controller that is to wait for these stores.
type Start = Box<dyn FnOnce(&mut Controllers, &Status, &[Reader<DynamicObject>]) + Send>;

/// Gives an operator its readers and its client, and takes its controllers.
///
/// A kind that the cache's [`Builder`](crate::Builder) names goes by its rules there. Any other is
/// added under the cache's defaults, or the rules of a pattern that matches it, and holds the most that
/// any call here asks of it. Each call waits for as long as the server lacks the kind, so name a kind
/// that may never come, and make it [optional](crate::Kind::optional).
///
/// No call waits for objects, so before you read here, await [`Reader::ready`], or
/// [`StoreView::wait_until_ready`], which also waits for missing rights. A replica joins its
/// sharded group at the first such wait, or else once the setup is done.
///
/// The methods take `&self`, so each controller can be set up by a function of its own.
pub struct Setup {
    cache: Cache,
    client: Client,
    stores: Mutex<Vec<Reader<DynamicObject>>>,
    /// The kinds that a mapper looks into.
    mapped: Mutex<Vec<Arc<Informer>>>,
    controllers: Mutex<Vec<Start>>,
}

impl Setup {
    pub(super) fn new(cache: Cache) -> Self {
        Self {
            client: cache.cached_client_with(Options::new().cache_on_read(true)),
            cache,

            stores: Mutex::default(),
            mapped: Mutex::default(),
            controllers: Mutex::default(),
        }
    }

    /// The cache, for appliers, for health, and for the client that goes straight to the server.
    pub fn cache(&self) -> &Cache {
        &self.cache
    }

    /// The [cached client](crate::client) for your reconcilers. A kind that it is the first to read is
    /// [cached on demand](Options::cache_on_read) from then on.
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// A reader of a kind that is cached whole: a controller's primary kind, or one whose objects a
    /// mapper looks into. If `K` is a `PartialObjectMeta`, only metadata is cached, and the
    /// client's reads of whole objects go to the server, even if the kind is also [owned](Self::owned).
    ///
    /// # Errors
    ///
    /// [`Error::Config`](crate::Error::Config) if the kind cannot be watched, or the cache has it in
    /// another version.
    pub async fn reader<K>(&self) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        self.need(if K::metadata_api() {
            Need::Metadata
        } else {
            Need::Whole
        })
        .await
    }

    /// A reader for [`Controller::owns`], of a kind that is cached [on demand](crate::Rule::on_demand). It has
    /// a stub of each object, and [`client`](Self::client) keeps the few that are read whole.
    ///
    /// A stub has no annotations. So if you give this reader to [`watches`](Controller::watches), the
    /// kind holds metadata, as for [`reader`](Self::reader).
    ///
    /// # Errors
    ///
    /// As for [`reader`](Self::reader).
    pub async fn owned<K>(&self) -> Result<Reader<PartialObjectMeta<K>>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        self.need::<K>(Need::Stub).await?;
        self.cache.reader()
    }

    /// What takes the place of a `Store` of kube-runtime. Its reads cannot fail, so no controller
    /// starts until each of its branches has synced, and whole objects are never on demand. Later, an
    /// object [waits](Controller::reads) while the branch of its own namespace is new or stale.
    ///
    /// In a sharded group it has only this replica's share, unless the kind's rule has
    /// [`every_replica`](crate::Rule::every_replica), and a failing namespace holds up only its own
    /// objects.
    ///
    /// # Errors
    ///
    /// As for [`reader`](Self::reader).
    pub async fn store<K>(&self) -> Result<StoreView<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let reader = self.reader::<K>().await?;
        if !K::metadata_api() {
            let (supervisor, kind) = (self.cache.supervisor().clone(), reader.informer().clone());
            drop(
                self.cache
                    .context()
                    .detach(supervisor.make_whole(kind))
                    .await,
            );
        }
        (self.stores.lock()).push(self.cache.dynamic(KindName::of::<K>())?);
        Ok(reader.as_store())
    }

    async fn need<K>(&self, need: Need) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        patiently(|| self.cache.need::<K>(need)).await?;
        self.cache.reader()
    }

    /// Has the manager run a controller, with the arguments of [`Controller::run`]. Its failures are
    /// logged as warnings, and its successes at the level `DEBUG`.
    pub fn add<K, F, Ctx>(
        &self,
        controller: Controller<K>,
        reconciler: impl FnMut(Arc<K>, Arc<Ctx>) -> F + Send + 'static,
        error_policy: impl Fn(Arc<K>, &F::Error, Arc<Ctx>) -> Action + Send + 'static,
        context: Arc<Ctx>,
    ) where
        K: Resource<DynamicType: Clone + Send + Sync> + DeserializeOwned + Send + Sync + 'static,
        F: TryFuture<Ok = Action> + Send + 'static,
        F::Error: std::error::Error + Send + 'static,
        Ctx: Send + Sync + 'static,
    {
        self.push(controller, |own| own.run(reconciler, error_policy, context));
    }

    /// As [`add`](Self::add), with the arguments of [`Controller::run_with_backoff`].
    pub fn add_with_backoff<K, F, Ctx>(
        &self,
        controller: Controller<K>,
        reconciler: impl FnMut(Arc<K>, Arc<Ctx>) -> F + Send + 'static,
        backoff: Backoff<F::Error>,
        context: Arc<Ctx>,
    ) where
        K: Resource<DynamicType: Clone + Send + Sync> + DeserializeOwned + Send + Sync + 'static,
        F: TryFuture<Ok = Action> + Send + 'static,
        F::Error: std::error::Error + Send + 'static,
        Ctx: Send + Sync + 'static,
    {
        self.push(controller, |own| {
            own.run_with_backoff(reconciler, backoff, context)
        });
    }

    fn push<K, S, E>(
        &self,
        controller: Controller<K>,
        run: impl FnOnce(Controller<K>) -> S + Send + 'static,
    ) where
        K: Resource<DynamicType: Send> + Send + Sync + 'static,
        S: Stream<Item = Result<(ObjectRef<K>, Action), E>> + Send + 'static,
        E: fmt::Display,
    {
        self.mapped.lock().extend_from_slice(&controller.mapped);
        (self.controllers.lock()).push(Box::new(|running, status, stores| {
            let name = running.name_for(&controller.primary_kind().plural);
            status.add_controller(&name, &controller.handle());
            let controller = stores.iter().fold(controller, Controller::reads);
            let controller = controller.graceful_shutdown_on(running.stopping());
            running.spawn(name, run(controller));
        }));
    }

    /// Sees to it that no mapper and no store lacks anything in silence.
    pub(super) async fn finish(&self) -> Result<()> {
        let (mapped, stores) = (self.mapped.lock().clone(), self.stores.lock().clone());
        for kind in &mapped {
            patiently(|| self.cache.need_metadata(kind)).await?;
        }
        // A member has only its share of a store anyway, and must not keep that from being reconciled.
        let is_sharded = self.cache.is_sharded();
        for store in stores.iter().filter(|_| !is_sharded) {
            patiently(|| store.ready()).await?;
        }
        Ok(())
    }

    pub(super) fn start(self, running: &mut Controllers, status: &Status) {
        let stores = self.stores.into_inner();
        for start in self.controllers.into_inner() {
            start(running, status, &stores);
        }
    }
}

impl fmt::Debug for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Setup")
            .field("cache", &self.cache)
            .finish_non_exhaustive()
    }
}
