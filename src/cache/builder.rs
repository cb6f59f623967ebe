//! Describes a cache, and starts it.

use std::{fmt, sync::Arc};

use kube::{Client, Resource};
use serde::de::DeserializeOwned;

use super::{Cache, Running, kinds::planner_for, namespace_watch, supervisor::Supervisor};
use crate::{
    error::Result,
    feed::Context,
    informer::Informer,
    kind::KindName,
    period::Period,
    plan::{Config, Kind, Plan, Rule},
    read::{Index, Reader},
    selector::IntoLabelSelector,
    transport::{Limits, ListFilter, Origin, Origins, Source, Target},
};

/// Something to do to a kind before it has any objects.
type Preparation = Box<dyn FnOnce(Arc<Informer>) + Send + Sync>;

/// Makes a new cache one of several replicas, and gives what to call once it has started.
type Join = Box<dyn FnOnce(&Cache) -> Box<dyn FnOnce() + Send> + Send + Sync>;

/// A [`Config`], and what a config cannot hold: limits, indexes, clients and sources.
#[must_use]
pub struct Builder {
    pub(crate) config: Config,
    pub(crate) join: Option<Join>,
    uses_env: bool,
    limits: Limits,
    origins: Origins,
    preparations: Vec<(KindName, Preparation)>,
}

impl From<Config> for Builder {
    fn from(config: Config) -> Self {
        let (limits, origins, preparations) = Default::default();
        Self {
            config,
            join: None,
            uses_env: false,
            limits,
            origins,
            preparations,
        }
    }
}

macro_rules! as_config {
    ($($method:ident($($arg:ident: $type:ty),*);)*) => {$(
        #[doc = concat!("As [`Config::", stringify!($method), "`].")]
        pub fn $method(mut self, $($arg: $type),*) -> Self {
            self.config = self.config.$method($($arg),*);
            self
        }
    )*};
}

impl Builder {
    as_config! {
        defaults(rule: Rule);
        cluster_scoped(rule: Rule);
        namespace(name: impl AsRef<str>, rule: Rule);
        namespaces(names: impl IntoIterator<Item = impl AsRef<str>>);
        selected_namespaces(selector: impl IntoLabelSelector, rule: Rule);
        other_namespaces(rule: Rule);
        exclude_namespaces(names: impl IntoIterator<Item = impl AsRef<str>>);
        narrow_to(names: impl IntoIterator<Item = impl AsRef<str>>);
        decoded_budget(bytes: usize);
        default_resync(period: impl Into<Period>);
    }

    /// Caches a kind. Under [`Storage::Decoded`](crate::Storage::Decoded) its objects are decoded as
    /// `K` when they arrive.
    pub fn kind<K>(mut self, kind: Kind<K>) -> Self
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        if let Some(version) = kind
            .0
            .name
            .api_version()
            .filter(|_| size_of::<K::DynamicType>() == 0)
        {
            let version = version.to_owned();
            let prefer =
                |informer| drop(Reader::<K>::primary(informer, !K::metadata_api(), version));
            self.preparations
                .push((kind.0.name.clone(), Box::new(prefer)));
        }
        self.config = self.config.kind(kind);
        self
    }

    /// As [`Config::with_env`], and also for every config given to [`Cache::reconfigure`].
    pub fn with_env(mut self) -> Self {
        (self.config, self.uses_env) = (self.config.with_env(), true);
        self
    }

    /// Bounds on time and size. Default: [`Limits::default`].
    pub fn limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// Keeps an index of a kind from the start; see [`Reader::add_index`].
    pub fn index(mut self, kind: impl Into<KindName>, index: &Index) -> Self {
        let index = index.clone();
        self.preparations.push((
            kind.into(),
            Box::new(move |informer| informer.add_index(&index.0)),
        ));
        self
    }

    /// Lists and watches some branches with another client, such as one with other credentials.
    /// Appliers and trackers write the objects of those branches with it too.
    pub fn client_for(mut self, target: Target, client: Client) -> Self {
        self.origins.add(target, Origin::Client(client));
        self
    }

    /// Feeds some branches from a source of your own.
    pub fn source_for(mut self, target: Target, source: impl Source) -> Self {
        self.origins.add(target, Origin::Custom(Arc::new(source)));
        self
    }

    /// The plan that [`start`](Self::start) would follow, without any watch. It needs discovery,
    /// and shows which namespaces are selected if the client may list them.
    pub async fn plan(&self, client: &Client) -> Result<Plan> {
        let planner = planner_for(
            client,
            &self.limits,
            &self.origins,
            self.config.clone(),
            None,
        )
        .await?;
        if !planner.watches_namespaces() {
            return Ok(planner.plan(None));
        }
        let labels = namespace_watch::list_once(client, &self.limits, &ListFilter::default())
            .await
            .ok();
        Ok(planner.plan(labels.as_ref()))
    }

    /// Checks the config against the server's kinds, and starts the branches on the current tokio
    /// runtime. It waits for discovery, and never for a list: see [`Cache::ready`].
    pub async fn start(self, client: Client) -> Result<Cache> {
        let planner = planner_for(&client, &self.limits, &self.origins, self.config, None).await?;
        let context = Arc::new(Context::new(client, self.origins, self.limits));
        let cache = Cache(Arc::new(Running(Supervisor::new(
            context,
            planner,
            self.uses_env,
        ))));
        for (kind, prepare) in self.preparations {
            prepare(cache.supervisor().informer(&kind)?);
        }
        let contend = self.join.map(|join| join(&cache));
        cache.supervisor().start().await?;
        contend.into_iter().for_each(|contend| contend());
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
