//! Where an operator says which kinds it needs, and adds its controllers.

use std::{collections::HashMap, fmt, sync::Arc};

use futures::{Stream, TryFuture};
use kube::{
    Client, Resource,
    core::{DynamicObject, PartialObjectMeta},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{controllers::Controllers, patience::patiently, status::Status};
use crate::{
    Cache, Kind, KindName, Reader, Result, Rule, StoreView,
    cache::hooks::Extent,
    client::Options,
    controller::{Action, Backoff, Controller, ObjectRef},
    syntax::key::Span,
};

/// How much of each object of a kind is held. Each serves the needs of those before it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Need {
    Stub,
    Metadata,
    Whole,
}

/// Starts a controller that is to wait for these stores.
type Start = Box<dyn FnOnce(&mut Controllers, &Status, &[Reader<DynamicObject>]) + Send>;

/// Gives an operator its readers and its client, and takes its controllers.
///
/// A kind that the cache's [`Builder`](crate::Builder) names goes by its rules there. Any other is
/// added under the cache's defaults, and holds the most that any call here asks of it. Each call waits
/// for as long as the server lacks the kind, so name a kind that may never come, and make it
/// [optional](Kind::optional). No call waits for objects: use [`Reader::ready`] to read them here.
///
/// The methods take `&self`, so each controller can be set up by a function of its own.
pub struct Setup {
    cache: Cache,
    client: Client,
    /// The kinds that the builder did not name.
    added: tokio::sync::Mutex<HashMap<KindName, Need>>,
    stores: Mutex<Vec<Reader<DynamicObject>>>,
    controllers: Mutex<Vec<Start>>,
}

impl Setup {
    pub(super) fn new(cache: Cache) -> Self {
        Self {
            client: cache.cached_client_with(Options::new().cache_on_read(true)),
            cache,
            added: Default::default(),
            stores: Mutex::default(),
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
    /// mapper looks into. If `K` is a `PartialObjectMeta`, only metadata is cached.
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

    /// A reader for [`Controller::owns`], of a kind that is cached [on demand](Rule::on_demand). It has
    /// a stub of each object, and [`client`](Self::client) keeps the few that are read whole.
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

    /// What takes the place of a `Store` of kube-runtime. Its reads cannot fail, so the kind is never on
    /// demand, and every controller of the manager [waits](Controller::reads) for it.
    ///
    /// # Errors
    ///
    /// As for [`reader`](Self::reader).
    pub async fn store<K>(&self) -> Result<StoreView<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let reader = self.reader::<K>().await?;
        let kind = reader.informer();
        if kind.read(|state| Extent::new(state, Span::All).is_on_demand()) {
            (self.cache.supervisor().clone().make_whole(kind.clone())).await;
        }
        (self.stores.lock()).push(self.cache.dynamic(KindName::of::<K>())?);
        Ok(reader.as_store())
    }

    async fn need<K>(&self, need: Need) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let (name, mut added) = (KindName::of::<K>(), self.added.lock().await);
        // The readers of a kind outlast its removal.
        if added.get(&name).is_some_and(|has| *has < need) {
            self.cache.remove_kind(name.clone()).await?;
        }
        let rule = match need {
            Need::Stub => Rule::new().on_demand(),
            Need::Metadata => Rule::new().metadata_only(),
            Need::Whole => Rule::new(),
        };
        if patiently(|| self.cache.add_kind(Kind::<K>::new().rule(rule.clone()))).await? {
            added.insert(name, need);
        }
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
        (self.controllers.lock()).push(Box::new(|running, status, stores| {
            let name = running.name_for(&controller.primary_kind().plural);
            status.add_controller(&name, &controller.handle());
            let controller = stores.iter().fold(controller, Controller::reads);
            let controller = controller.graceful_shutdown_on(running.stopping());
            running.spawn(name, run(controller));
        }));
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
