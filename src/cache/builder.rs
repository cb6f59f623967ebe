//! Describes a cache, and starts it.

use std::{fmt, sync::Arc};

use kube::{Client, Resource};
use serde::de::DeserializeOwned;

use super::{
    Cache, Running, kinds::planner_for, namespace_list::list_once, supervisor::Supervisor,
};
use crate::{
    config::{Config, Kind, Limits, Rule},
    error::Result,
    feed::Context,
    informer::membership::Membership,
    plan::{Plan, Planner},
    read::Index,
    syntax::{kind::KindName, period::Period, selector::IntoLabelSelector},
    transport::{ListFilter, Origin, Origins, Source, Target},
};

/// Makes a cache one of several replicas. The function starts competing for the Lease, and is called
/// once the cache has started.
type Join = (Arc<Membership>, Box<dyn FnOnce(&Cache) + Send + Sync>);

/// A config that has been checked against the server's kinds.
pub(crate) struct Resolved {
    planner: Planner,
    origins: Origins,
}

/// Describes a [`Cache`], and starts it.
///
/// Say which kinds to cache with [`kind`](Self::kind), in which namespaces, and under which
/// [`Rule`]s. If you say nothing about namespaces, all are cached. Once you name or select one,
/// only those are, unless [`other_namespaces`](Self::other_namespaces) takes in the rest. The
/// manual's page on [rules](crate::guide::rules) has the details.
///
/// `Builder::from(config)` starts from a [`Config`], such as one that was read from a file. The
/// builder adds what a config cannot hold: limits, indexes, clients and sources.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let cache = Cache::builder()
///     .defaults(Rule::new().labels("app=web"))
///     .namespace("team-a", Rule::new().all_labels())
///     .other_namespaces(Rule::new())
///     .kind(Kind::<Pod>::new())
///     .start(server.client())
///     .await?;
/// cache.ready().await?;
/// assert_eq!(cache.reader::<Pod>()?.query().count()?, 3);
/// # Ok(()) });
/// ```
///
/// # Errors
///
/// The methods that describe the cache never fail. [`start`](Self::start) and [`plan`](Self::plan)
/// report all mistakes together, such as a selector that does not parse, as
/// [`Error::Config`](crate::Error::Config).
#[doc(alias("Options", "NewCache"))]
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    pub(crate) join: Option<Join>,
    /// More kinds are to come, and the cache is not ready until it has been told that they have.
    pub(crate) awaits_setup: bool,
    pub(super) limits: Limits,
    pub(super) origins: Origins,
    indexes: Vec<(KindName, Index)>,
}

impl From<Config> for Builder {
    fn from(config: Config) -> Self {
        let (limits, origins, indexes) = Default::default();
        Self {
            config,
            join: None,
            awaits_setup: false,
            limits,
            origins,
            indexes,
        }
    }
}

/// Declares methods that pass their arguments to the `Config` method of the same name.
macro_rules! as_config {
    ($($(#[$doc:meta])* $method:ident($($arg:ident: $type:ty),*);)*) => {$(
        $(#[$doc])*
        pub fn $method(mut self, $($arg: $type),*) -> Self {
            self.config = self.config.$method($($arg),*);
            self
        }
    )*};
}

impl Builder {
    as_config! {
        /// Sets the rule that gives each setting which no more specific rule gives. It applies to
        /// every kind, cluster-scoped ones included. A second call replaces the first.
        ///
        /// ```
        /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
        /// # use example::*; run(async |server, cache| {
        /// let builder = Cache::builder().defaults(Rule::new().labels("app=db"));
        /// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
        /// cache.ready().await?;
        /// assert_eq!(cache.reader::<Pod>()?.query().count()?, 1);
        /// # Ok(()) });

        /// ```
        #[doc(alias = "DefaultLabelSelector")]
        defaults(rule: Rule);

        /// Sets the rule for kinds that have no namespaces, such as Nodes. It beats the
        /// [`defaults`](Self::defaults), and a kind's own rule beats it.
        ///
        /// ```
        /// # use kube_cache::{Cache, Rule};
        /// // Nodes do not carry the controller's label, so they opt out of the selector.
        /// let builder = Cache::builder()
        ///     .defaults(Rule::new().labels("managed-by=my-controller"))
        ///     .cluster_scoped(Rule::new().all_labels());
        /// ```
        cluster_scoped(rule: Rule);

        /// Caches objects in this namespace under `rule`, with watches that need rights only there.
        /// A second rule for the same namespace replaces the first.
        ///
        /// Once a namespace is named, the others are cached only if you name or select them too, or
        /// call [`other_namespaces`](Self::other_namespaces).
        ///
        /// ```
        /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
        /// # use example::*; run(async |server, cache| {
        /// let builder = Cache::builder().namespace("team-a", Rule::new());
        /// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
        /// cache.ready().await?;
        ///
        /// let pods = cache.reader::<Pod>()?;
        /// assert!(pods.get("team-a", "web")?.is_some());
        /// assert!(matches!(pods.get("team-b", "web"), Err(Error::NamespaceNotCached { .. })));

        /// # Ok(()) });
        /// ```
        #[doc(alias = "DefaultNamespaces")]
        namespace(name: impl AsRef<str>, rule: Rule);

        /// Caches objects in each of these namespaces, as [`namespace`](Self::namespace) does with
        /// an empty rule. A namespace that has a rule already keeps it. An empty list is a mistake,
        /// since it could mean all or none.
        ///
        /// ```
        /// let builder = kube_cache::Cache::builder().namespaces(["team-a", "team-b"]);
        /// ```
        namespaces(names: impl IntoIterator<Item = impl AsRef<str>>);

        /// Caches objects in each namespace whose own labels match `selector`, for as long as they
        /// do. A namespace gets the rule of the first selection that matches, unless it is also
        /// named.
        ///
        /// The cache watches Namespaces to follow their labels, which needs the cluster-wide right
        /// to list and watch them.
        ///
        /// ```
        /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
        /// # use example::*; run(async |server, cache| {
        /// let builder = Cache::builder().selected_namespaces("env=prod", Rule::new());
        /// let cache = builder.kind(Kind::<Pod>::new()).start(server.client()).await?;
        /// cache.ready().await?;
        /// assert_eq!(cache.reader::<Pod>()?.query().count()?, 2); // those of team-a
        /// # Ok(()) });
        /// ```
        selected_namespaces(selector: impl IntoLabelSelector, rule: Rule);

        /// Caches objects under `rule` in every namespace that is neither named, selected nor
        /// excluded. This is the *catch-all*. It watches the whole cluster, and so needs
        /// cluster-wide rights.
        ///
        /// ```
        /// # use kube_cache::{Cache, Rule};
        /// // Whole objects in our own namespace, and only their metadata elsewhere.
        /// let builder = Cache::builder()
        ///     .namespace("my-system", Rule::new())
        ///     .other_namespaces(Rule::new().metadata_only());
        /// ```
        #[doc(alias = "AllNamespaces")]
        other_namespaces(rule: Rule);

        /// Leaves these namespaces out, except for a kind that names them with
        /// [`Kind::namespace`](crate::Kind::namespace). Calls add up. It is a mistake to give an
        /// empty list, or to exclude a namespace that the builder also names.
        ///
        /// ```
        /// let builder = kube_cache::Cache::builder().exclude_namespaces(["kube-system"]);
        /// ```
        exclude_namespaces(names: impl IntoIterator<Item = impl AsRef<str>>);

        /// Takes these kinds out of what a [pattern](Kind#patterns) matches. Each may be a pattern
        /// itself. A kind that is given by name stays. Calls add up.
        ///
        /// ```
        /// # use kube_cache::{Cache, Kind};
        /// let builder = Cache::builder().kind(Kind::named("*")).exclude_kinds(["events", "*.batch"]);
        /// ```
        exclude_kinds(names: impl IntoIterator<Item = impl Into<KindName>>);

        /// Limits the cache to these namespaces wherever it would otherwise watch all namespaces, a
        /// catch-all or a selection. No namespaced kind is then watched cluster-wide, so one
        /// program can be installed with or without cluster-wide rights to its kinds.
        ///
        /// Namespaces that are cached by name stay, and no namespace is added that was not covered
        /// before. A second call replaces the first, and an empty list is a mistake.
        /// [`with_env`](Self::with_env) calls this with `WATCH_NAMESPACE`.
        ///
        /// ```
        /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
        /// # use example::*; run(async |server, cache| {
        /// let builder = Cache::builder().kind(Kind::<Pod>::new()).narrow_to(["team-b"]);
        /// let rights = builder.plan(&server.client()).await?.rights();

        /// assert_eq!(rights[0].to_string(), "list and watch pods in the namespace team-b");
        /// # Ok(()) });

        /// ```
        narrow_to(names: impl IntoIterator<Item = impl AsRef<str>>);

        /// Sets the most bytes of decoded objects that the whole cache keeps, so that repeated
        /// reads need not decode them again.
        ///
        /// By default it keeps up to 16 MiB for gets and small queries, and beside that the objects
        /// of long lists that repeat. A budget that you set bounds both together.
        ///
        /// ```
        /// let builder = kube_cache::Cache::builder().decoded_budget(64 << 20);
        /// ```
        decoded_budget(bytes: usize);

        /// Announces every cached object again after each `period`, so that controllers reconcile
        /// it. This sends no request. It replaces the [`Rule::resync`](crate::Rule::resync) of the
        /// [`defaults`](Self::defaults), whichever of the two is called first, and leaves their
        /// other settings. Default: off.
        ///
        /// ```
        /// # use std::time::Duration;
        /// let builder = kube_cache::Cache::builder().default_resync(Duration::from_secs(3600));
        /// ```
        #[doc(alias = "SyncPeriod")]
        default_resync(period: impl Into<Period>);
    }

    /// Adds a kind to the cache. Give each kind once: that one entry serves every Rust type that
    /// you read it as. Under [`Storage::Decoded`](crate::Storage::Decoded), its objects are decoded
    /// as `K` when they arrive.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::{Pod, Secret};
    /// # use kube_cache::{Cache, Kind, Rule};
    /// let builder = Cache::builder()
    ///     .kind(Kind::<Pod>::new())
    ///     .kind(Kind::<Secret>::new().rule(Rule::new().metadata_only()));
    /// ```
    pub fn kind<K>(mut self, kind: Kind<K>) -> Self
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        self.config = self.config.kind(kind);
        self
    }

    /// Passes the environment variable `WATCH_NAMESPACE` to [`narrow_to`](Self::narrow_to), and
    /// `KUBE_CACHE_RESYNC` to [`default_resync`](Self::default_resync). They also apply to every
    /// config that is later given to [`Cache::reconfigure`].
    ///
    /// A variable that is unset or empty changes nothing. One that does not parse is a mistake,
    /// which [`start`](Self::start) reports.
    pub fn with_env(mut self) -> Self {
        self.config = self.config.with_env();
        self
    }

    /// Sets how long the cache waits for the server, and how much it may hold. Default:
    /// [`Limits::default`].
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Keeps an [`Index`] of a kind from the start. [`add_index`](crate::Reader::add_index) adds one
    /// later. If the kind is not in the config, [`start`](Self::start) fails with
    /// [`Error::KindNotCached`](crate::Error::KindNotCached).
    pub fn index(mut self, kind: impl Into<KindName>, index: &Index) -> Self {
        self.indexes.push((kind.into(), index.clone()));
        self
    }

    /// Sends every request for the objects that `target` names through another client, such as one
    /// with a tenant's credentials. That holds for lists and watches, `get_live`, cached clients,
    /// appliers and trackers, whether or not the objects are cached.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// # let tenant_client = server.client();
    /// let builder = Cache::builder()
    ///     .namespaces(["team-a", "team-b"])
    ///     .client_for(Target::namespace("team-b"), tenant_client);
    /// # Ok(()) });
    /// ```
    pub fn client_for(mut self, target: Target, client: Client) -> Self {
        self.origins.add(target, Origin::Client(client));
        self
    }

    /// Feeds the branches that `target` names from a [`Source`] of your own, and not from the
    /// server.
    pub fn source_for(mut self, target: Target, source: impl Source) -> Self {
        self.origins.add(target, Origin::Custom(Arc::new(source)));
        self
    }

    /// Works out the [`Plan`] that [`start`](Self::start) would follow, and opens no watch. It asks
    /// the server which kinds it has. If the client may list Namespaces, the plan also shows which
    /// of them are selected. A sharded cache has no share yet, so its plan shows only the branches
    /// that it may get.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let plan = Cache::builder().kind(Kind::<Pod>::new()).plan(&server.client()).await?;
    /// assert_eq!(plan.rights()[0].to_string(), "list and watch pods cluster-wide");
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`](crate::Error::Config) with every mistake in the config, or
    /// [`Error::Request`](crate::Error::Request) if the server cannot be asked for its kinds.
    pub async fn plan(&self, client: &Client) -> Result<Plan> {
        let Resolved { planner, origins } = self.resolve(client).await?;
        if !planner.watches_namespaces() {
            return Ok(planner.plan(None));
        }
        let labels = list_once(client, &origins, &self.limits, &ListFilter::default())
            .await
            .ok();
        Ok(planner.plan(labels.as_ref()))
    }

    /// Checks the config against the server's kinds, and starts the branches on the current tokio
    /// runtime. It does not wait for any objects, so call [`Cache::ready`] before you read.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let misspelt = Cache::builder().kind(Kind::named("pots"));
    /// assert!(matches!(misspelt.start(server.client()).await, Err(Error::Config(_))));
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`](crate::Error::Config) with every mistake in the config or a [`Target`],
    /// such as a kind that the server lacks. [`Error::Request`](crate::Error::Request) if the server cannot be
    /// asked for its kinds. [`Error::KindNotCached`](crate::Error::KindNotCached) if an
    /// [`index`](Self::index) names a kind that is not in the config.
    ///
    /// A missing right to list or watch is not an error here. [`Cache::ready`] reports it.
    pub async fn start(self, client: Client) -> Result<Cache> {
        let resolved = self.resolve(&client).await?;
        self.start_resolved(client, resolved).await
    }

    /// The part of a start that asks the server, and can be tried again.
    pub(crate) async fn resolve(&self, client: &Client) -> Result<Resolved> {
        let (config, origins) = self.resolve_targets(client).await?;
        let planner = planner_for(client, &self.limits, &origins, config, None).await?;
        Ok(Resolved { planner, origins })
    }

    pub(crate) async fn start_resolved(self, client: Client, resolved: Resolved) -> Result<Cache> {
        let Resolved { planner, origins } = resolved;
        let context = Arc::new(Context::new(client, origins, self.limits));
        let (membership, contend) = self.join.unzip();
        // A member with no controller yet would take namespaces from those that have one.
        if self.awaits_setup && planner.config().is_sharded() {
            membership.iter().for_each(|own| own.postpone());
        }
        let cache = Cache(Arc::new(Running(Supervisor::new(
            context, membership, planner,
        ))));
        cache.supervisor().set_awaits_setup(self.awaits_setup);
        let owner = Arc::downgrade(&cache.0);
        cache.supervisor().context.owner.get_or_init(|| owner);
        for (kind, index) in self.indexes {
            cache.supervisor().informer(&kind)?.add_index(&index.0);
        }
        cache.supervisor().start().await?;
        contend.into_iter().for_each(|contend| contend(&cache));
        Ok(cache)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut debug = f.debug_struct("Builder");
        debug
            .field("config", &self.config)
            .field("limits", &self.limits)
            .finish_non_exhaustive()
    }
}
