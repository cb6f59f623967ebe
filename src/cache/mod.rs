//! The cache as a whole: building it, changing it, and asking how it is.

mod builder;
#[cfg(any(feature = "apply", feature = "client"))]
mod clients;
mod departure;
mod install;
mod kinds;
mod namespace_watch;
mod offline;
mod on_demand;
#[cfg(feature = "client")]
mod requests;
mod search;
mod supervisor;
mod upkeep;
#[cfg(feature = "client")]
mod write;

use std::{fmt, sync::Arc};

use futures::{Stream, StreamExt};
use kube::{
    Client, Resource,
    core::{ApiResource, DynamicObject},
};
use serde::de::DeserializeOwned;

pub use self::builder::Builder;
#[cfg(feature = "client")]
pub use self::requests::{KindStats, Reason};
pub(crate) use self::supervisor::Supervisor;
use crate::{
    error::{Error, Result},
    health::Health,
    informer::{InformerState, ready},
    kind::KindName,
    plan::{Config, Kind, Plan, Rule},
    read::Reader,
};

/// A running cache.
///
/// Clones are cheap and share it. When the last one is dropped, every task and connection ends, and
/// reads fail with [`Error::Closed`](crate::Error::Closed).
#[derive(Clone)]
pub struct Cache(Arc<Running>);

struct Running(Arc<Supervisor>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Cache {
    /// Describes a cache. `Builder::from(config)` starts from a [`Config`] instead.
    pub fn builder() -> Builder {
        Config::new().into()
    }

    pub(crate) fn supervisor(&self) -> &Arc<Supervisor> {
        &self.0.0
    }

    /// The client that it was started with.
    pub fn client(&self) -> &Client {
        &self.supervisor().context.client
    }

    /// The branches as they are now.
    pub fn plan(&self) -> Arc<Plan> {
        self.supervisor().plan()
    }

    /// Reads a kind as `K`, which may also be `PartialObjectMeta<K>` or `DeserializeGuard<K>`.
    pub fn reader<K>(&self) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        self.reader_with(&())
    }

    /// [`reader`](Self::reader) for a type whose kind is given at run time.
    pub fn reader_with<K>(&self, dynamic_type: &K::DynamicType) -> Result<Reader<K>>
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ApiResource::erase::<K>(dynamic_type);
        let informer = self.supervisor().informer(&(&resource).into())?;
        Ok(Reader::primary(
            informer,
            !K::metadata_api(),
            resource.api_version,
        ))
    }

    /// Reads a kind that is named as kubectl names it. [`Reader::view`] gives it any other type.
    pub fn dynamic(&self, kind: impl Into<KindName>) -> Result<Reader<DynamicObject>> {
        Ok(Reader::new(
            self.supervisor().informer(&kind.into())?,
            true,
            None,
        ))
    }

    /// Waits until every branch has synced, except those of optional kinds that are not installed.
    ///
    /// If some keep failing, it returns [`Error::NotSynced`](crate::Error::NotSynced) within seconds,
    /// with each branch and its cause. A server that asks for patience, with a 429 or a
    /// `Retry-After`, is given a minute. The cache runs on: the other branches serve, and the failing
    /// ones keep trying.
    pub async fn ready(&self) -> Result<()> {
        let supervisor = self.supervisor();
        ready(&supervisor.context, || Ok(supervisor.informers())).await
    }

    /// The state and size of every branch.
    pub fn health(&self) -> Health {
        self.supervisor().health()
    }

    /// Asks for the health without keeping the cache running.
    #[cfg(feature = "metrics")]
    pub(crate) fn health_while_running(&self) -> impl Fn() -> Option<Health> + use<> {
        let running = Arc::downgrade(&self.0);
        move || Some(running.upgrade()?.0.health())
    }

    /// The health now, and again after each change of a branch's state and each failed try. Changes
    /// that come faster than the stream is read are seen together. It ends when the cache is dropped.
    pub fn health_changes(&self) -> impl Stream<Item = Health> + Send + Unpin + use<> {
        let mut changes = self.supervisor().context.health_changed.subscribe();
        changes.mark_changed();
        let state = (Arc::downgrade(&self.0), changes);
        let next = futures::stream::unfold(state, |(running, mut changes)| async {
            changes.changed().await.ok()?;
            let health = running.upgrade()?.0.health();
            Some((health, (running, changes)))
        });
        next.boxed()
    }

    /// Relists every kind now; see [`Reader::refresh`].
    pub async fn refresh(&self) -> Result<()> {
        let informers = self.supervisor().informers();
        let installed = informers.iter().filter(|informer| {
            !matches!(
                informer.read(InformerState::check_presence),
                Err(Error::NotInstalled { .. })
            )
        });
        let all = futures::future::join_all(installed.map(|informer| informer.refresh(None))).await;
        all.into_iter().collect()
    }

    /// Swaps in a new config. Readers, indexes, subscribers and controllers carry on, and branches
    /// that are the same are not relisted.
    ///
    /// It returns once the new branches have started; [`ready`](Self::ready) waits for them. Until
    /// a new branch has synced, the one that covered its namespaces before serves them. On an
    /// error nothing has changed. A config that hands a cached namespace over to a selection is
    /// taken only once the Namespaces have synced.
    pub async fn reconfigure(&self, config: Config) -> Result<()> {
        let config = if self.supervisor().uses_env {
            config.with_env()
        } else {
            config
        };
        self.supervisor().change(|_| Some(config)).await.map(drop)
    }

    /// Names a namespace for the whole cache, or gives a named one a new rule. All that was covered
    /// stays covered.
    pub async fn add_namespace(&self, name: &str, rule: Rule) -> Result<()> {
        self.supervisor()
            .set_namespace(name, Some(rule))
            .await
            .map(drop)
    }

    /// Stops naming a namespace for the whole cache; `false` if it was not named. A selection, a
    /// catch-all or a kind's own list may still cover it.
    pub async fn remove_namespace(&self, name: &str) -> Result<bool> {
        self.supervisor().set_namespace(name, None).await
    }

    /// Starts to cache a kind. If it is cached already, by whatever name, this changes nothing and
    /// returns `false`, so a reconciler may call it on every pass. [`Reader::ready`] waits for it.
    pub async fn add_kind<K>(&self, kind: Kind<K>) -> Result<bool> {
        let (supervisor, name) = (self.supervisor(), kind.0.name.clone());
        let is_new = || supervisor.position(&name).is_none();
        Ok(is_new()
            && supervisor
                .change(|config| is_new().then(|| config.kind(kind)))
                .await?)
    }

    /// Stops caching a kind; `false` if it was not cached. Its readers fail until it is added again.
    pub async fn remove_kind(&self, kind: impl Into<KindName>) -> Result<bool> {
        let (supervisor, name) = (self.supervisor(), kind.into());
        let edit = |mut config: Config| {
            config.remove_kind(supervisor.position(&name)?);
            Some(config)
        };
        supervisor.change(edit).await
    }
}

impl fmt::Debug for Cache {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache")
            .field("kinds", &self.supervisor().kind_labels())
            .finish_non_exhaustive()
    }
}
