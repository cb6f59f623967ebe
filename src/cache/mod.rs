//! The cache as a whole: building it, changing it, and asking how it is.

mod builder;
pub(crate) mod hooks;
mod kind_list;
mod kinds;
mod namespace_list;
mod needs;
mod offline;
mod open;
mod ownership;
mod read_watches;
mod rust_type;
mod supervisor;
mod targets;

use std::{fmt, sync::Arc};

use futures::{FutureExt, Stream, StreamExt};
use kube::{
    Client, Resource,
    core::{ApiResource, DynamicObject},
};
use serde::de::DeserializeOwned;

pub(crate) use self::supervisor::Supervisor;
pub use self::{builder::Builder, ownership::Owned};
use crate::{
    config::{Config, Kind, Rule},
    error::{Error, Result},
    health::Health,
    informer::{Availability, InformerState, ready, refresh},
    plan::{Plan, Planner},
    read::Reader,
    syntax::kind::KindName,
};

/// A running cache, which lists and watches the kinds that it was given.
///
/// Clones are cheap and share it. When the last one is dropped, every task and connection ends, and
/// reads fail with [`Error::Closed`].
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let cache = Cache::builder().kind(Kind::<Pod>::new()).start(server.client()).await?;
/// cache.ready().await?;
///
/// let pods = cache.reader::<Pod>()?;
/// assert!(pods.get("team-a", "web")?.is_some());
///
/// // A reader does not keep its cache running.
/// drop(cache);
/// assert!(matches!(pods.list(), Err(Error::Closed)));
/// # Ok(()) });
/// ```
#[doc(alias("reflector", "Informer", "SharedInformerFactory", "Manager"))]
#[derive(Clone)]
pub struct Cache(Arc<Running>);

struct Running(Arc<Supervisor>);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Cache {
    /// Returns a [`Builder`], with which you describe a cache and start it. `Builder::from(config)`
    /// starts from a [`Config`] instead.
    pub fn builder() -> Builder {
        Config::new().into()
    }

    pub(crate) fn supervisor(&self) -> &Arc<Supervisor> {
        &self.0.0
    }

    /// Returns the client that the cache was started with. Its requests go to the server.
    #[doc(alias = "GetAPIReader")]
    pub fn client(&self) -> &Client {
        &self.supervisor().context.client
    }

    /// Returns the [`Plan`] that the cache follows now: its branches, their settings, and the
    /// rights that they need.
    pub fn plan(&self) -> Arc<Plan> {
        self.supervisor().plan()
    }

    /// Returns a [`Reader`] of the kind of `K`, which may also be `PartialObjectMeta<K>` or
    /// `DeserializeGuard<K>`. It starts no watch, and does not wait for a sync.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let pods = cache.reader::<Pod>()?;
    /// assert_eq!(pods.list()?.len(), 3);
    /// assert!(matches!(cache.reader::<Secret>(), Err(Error::KindNotCached { .. })));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::KindNotCached`] if the config lacks the kind, or has
    /// another version of it. [`reader_or_add`](Self::reader_or_add) adds a missing kind instead.
    #[doc(alias("store", "GetCache"))]
    pub fn reader<K>(&self) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let resource = ApiResource::erase::<K>(&());
        let informer = self.supervisor().informer(&(&resource).into())?;
        Ok(Reader::primary(
            informer,
            !K::metadata_api(),
            resource.api_version,
        ))
    }

    /// Returns a reader of `DynamicObject`s, for a kind that is named as kubectl names it.
    /// [`Reader::view`] reads the same objects as any other type.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let settings = cache.dynamic("configmaps")?.get("team-a", "settings")?.unwrap();
    /// assert_eq!(settings.data["data"]["mode"], "fast");
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::KindNotCached`] if the config lacks the kind.
    pub fn dynamic(&self, kind: impl Into<KindName>) -> Result<Reader<DynamicObject>> {
        Ok(Reader::new(
            self.supervisor().informer(&kind.into())?,
            true,
            None,
        ))
    }

    /// Waits until every branch has synced, except those of optional kinds that are not installed,
    /// and those that were [opened](Self::open). A kind that a [pattern](Kind#patterns) has matched is
    /// waited for only until it fails or turns out to be slow, and is no error.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// server.forbid_namespace("team-b");
    /// let builder = Cache::builder().namespaces(["team-a", "team-b"]);
    /// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
    ///
    /// let Err(Error::NotSynced { branches, .. }) = cache.ready().await else { panic!() };
    /// assert_eq!(branches[0].scope.namespace(), Some("team-b"));
    /// assert!(cache.reader::<Pod>()?.get("team-a", "web")?.is_some());
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// If some branches keep failing, it returns [`Error::NotSynced`]
    /// within seconds, with each branch and its cause. A server that asks for patience, with a 429
    /// or a `Retry-After`, is given a minute. You may carry on after the error: the other branches
    /// can be read, and the failing ones keep trying.
    ///
    /// A replica that may not use its Lease gives [`Error::Request`].
    #[doc(alias("WaitForCacheSync", "wait_until_ready"))]
    pub async fn ready(&self) -> Result<()> {
        let supervisor = self.supervisor();
        supervisor.membership.iter().for_each(|own| own.admit());
        ready(&supervisor.context, || Ok(supervisor.named())).await?;
        let mut changes = supervisor.context.health_changed.subscribe();
        while supervisor.awaits_matched() {
            // The context holds the sender, so the channel is never closed.
            drop(changes.changed().await);
        }
        let Some(membership) = &supervisor.membership else {
            return Ok(());
        };
        let usable = membership.ready(supervisor.context.health_changed.subscribe());
        usable.await.map_err(|failure| Error::Request {
            action: "use the Lease".to_owned(),
            failure,
        })
    }

    /// Reports the state and size of every branch. It sends no request, so a probe may call it
    /// often.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let health = cache.health();
    /// assert!(health.is_ready());
    /// assert_eq!(health.branches[0].to_string(), "pods (across namespaces): ready");
    /// # Ok(()) });
    /// ```
    pub fn health(&self) -> Health {
        self.supervisor().health()
    }

    /// Yields the health now, and again whenever a branch changes its state or fails another try.
    /// Changes that come faster than the stream is read are seen together. The stream ends when the
    /// cache is dropped.
    #[doc(alias = "WatchErrorHandler")]
    pub fn health_changes(&self) -> impl Stream<Item = Health> + Send + Unpin + use<> {
        let mut changes = self.supervisor().context.health_changed.subscribe();
        changes.mark_changed();
        let state = (self.downgrade(), changes);
        let next = futures::stream::unfold(state, |(running, mut changes)| async {
            changes.changed().await.ok()?;
            let health = running.upgrade()?.health();
            Some((health, (running, changes)))
        });
        next.boxed()
    }

    /// Lists every kind from the server again, and returns when reads show the result. Optional
    /// kinds that are not installed are passed over, and so are a pattern's kinds that have not synced.
    /// With a pattern, it first asks the server which kinds there are.
    ///
    /// # Errors
    ///
    /// [`Error::Request`] if that fails or a list does, as for [`Reader::refresh`].
    pub async fn refresh(&self) -> Result<()> {
        self.supervisor().look_for_kinds().await?;
        let informers = self.supervisor().informers();
        let installed = (informers.iter()).filter(|kind| {
            kind.read(InformerState::availability_of_kind) != Availability::NotInstalled
                && (!kind.feeds.matched.is_so() || kind.read(InformerState::has_synced))
        });
        let each = installed.map(|kind| {
            refresh(kind, None).map(move |outcome| match outcome {
                // It may lack the rights, or have been closed meanwhile.
                Err(_) if kind.users.is_some() && !kind.read(InformerState::has_synced) => Ok(()),
                outcome => outcome,
            })
        });
        futures::future::join_all(each).await.into_iter().collect()
    }

    /// Replaces the config of the running cache. Readers, indexes, subscribers and controllers
    /// carry on, and a branch that stays the same is not listed again.
    ///
    /// It returns once the new branches have started, and [`ready`](Self::ready) waits for them.
    /// Until a new branch has synced, its namespaces are read from the branch that covered them
    /// before. If the new config selects namespaces by label, the call may first have to wait for
    /// the list of Namespaces.
    ///
    /// If an earlier config was made [`with_env`](Config::with_env), the variables apply to this one
    /// too. The kinds that a manager has added stay, under the new config's rules.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let config = Config::new().namespaces(["team-b"]).kind(Kind::<Pod>::new());
    /// cache.reconfigure(config).await?;
    /// cache.ready().await?;
    /// assert_eq!(cache.reader::<Pod>()?.query().count()?, 1);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if the config has mistakes,
    /// [`Error::Request`] if the server cannot be asked for a new kind, and
    /// [`Error::NotSynced`] if Namespaces are needed and cannot be listed.
    /// The cache then keeps its old config.
    pub async fn reconfigure(&self, config: Config) -> Result<()> {
        let edit = |running: &Planner| Some(needs::carried_over(config, running));
        self.supervisor().change(edit).await.map(drop)
    }

    /// Starts to cache a namespace under `rule`, or gives a namespace that is already named a new
    /// rule. All that was covered stays covered. It does not wait for the namespace to sync.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let builder = Cache::builder().namespaces(["team-a"]).kind(Kind::<Pod>::new());
    /// let cache = builder.start(server.client()).await?;
    ///
    /// cache.add_namespace("team-b", Rule::new()).await?;
    /// cache.ready().await?;
    /// assert!(cache.reader::<Pod>()?.get("team-b", "web")?.is_some());
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if the name or the rule has a mistake. Nothing has
    /// changed then.
    pub async fn add_namespace(&self, name: &str, rule: Rule) -> Result<()> {
        self.supervisor()
            .set_namespace(name, Some(rule))
            .await
            .map(drop)
    }

    /// Takes a namespace out of those that the cache names, and returns `false` if it was not among
    /// them. A selection, a catch-all or a kind's own list may still cover it. If none does,
    /// subscribers get [`Event::Dropped`](crate::Event::Dropped) for its objects.
    ///
    /// # Errors
    ///
    /// It fails as [`reconfigure`](Self::reconfigure) does.
    pub async fn remove_namespace(&self, name: &str) -> Result<bool> {
        self.supervisor().set_namespace(name, None).await
    }

    /// Starts to cache a kind or a pattern. If it was given already, by whatever name, this changes nothing and
    /// returns `false`, so a reconciler may call it on every pass. [`Reader::ready`] waits for it.
    /// [`open`](Self::open) caches a kind once more, under other rules.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// assert!(cache.add_kind(Kind::<Secret>::new()).await?);
    /// assert!(!cache.add_kind(Kind::<Secret>::new()).await?);
    /// cache.reader::<Secret>()?.ready().await?;
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if the kind's rules have a mistake, or the server
    /// lacks the kind and it is not optional. [`Error::Request`] if the
    /// server cannot be asked.
    #[doc(alias = "GetInformer")]
    pub async fn add_kind<K>(&self, kind: Kind<K>) -> Result<bool>
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        let (supervisor, name) = (self.supervisor(), kind.0.name.clone());
        let is_new = || !supervisor.names(&name);
        Ok(is_new()
            && supervisor
                .change(|planner| is_new().then(|| planner.config().clone().kind(kind)))
                .await?)
    }

    /// Stops caching a kind or a pattern, and returns `false` if it was not cached. Its readers fail with
    /// [`Error::KindNotCached`] until it is added again. No pattern brings a removed kind back.
    ///
    /// # Errors
    ///
    /// It fails as [`reconfigure`](Self::reconfigure) does.
    #[doc(alias = "RemoveInformer")]
    pub async fn remove_kind(&self, kind: impl Into<KindName>) -> Result<bool> {
        let (supervisor, name) = (self.supervisor(), kind.into());
        let edit = |planner: &Planner| {
            let mut config = planner.config().clone();
            if let Some(at) = config.patterns.iter().position(|own| own.name == name) {
                config.patterns.remove(at);
            } else {
                let at = kinds::position(planner, &name)?;
                config.remove_kind(at, planner.kinds().nth(at)?.1);
            }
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
