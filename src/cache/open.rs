//! Starts to cache a kind when it is first needed.

use kube::Resource;
use serde::de::DeserializeOwned;

use super::{Cache, rust_type::typed_reader};
use crate::{
    config::{Config, Kind, Purpose},
    error::{ConfigError, Error, Problem, Result, State},
    read::Reader,
    syntax::kind::{KindName, ServedKind},
    transport::discover,
};

impl Cache {
    /// A reader of a kind under rules of its own, beside those of the config. So one kind can be
    /// cached under several selectors, each for as long as it is needed.
    ///
    /// Where the kind sets nothing, the cache's namespaces and defaults hold, as for
    /// [`add_kind`](Self::add_kind). Calls with equal rules share their watches, though not with a
    /// configured kind. The watches end within half a minute once no reader, object, subscription or
    /// tracked read of them is left.
    ///
    /// It returns when the branches have synced. They show in [`health`](Self::health), but do not
    /// count for readiness. They read from the server, and never from a [`Source`](crate::Source).
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let databases = cache.open(Kind::<Pod>::new().rule(Rule::new().labels("app=db"))).await?;
    /// assert_eq!(databases.list()?.len(), 1);
    /// assert_eq!(cache.reader::<Pod>()?.list()?.len(), 3);
    /// # Ok(()) });
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if the kind's rules have a mistake, or the server lacks the kind and it is not
    /// optional. [`Error::Request`] if the server cannot be asked. [`Error::NotSynced`] if every
    /// branch keeps failing. If only some do, you get the reader, and their reads fail.
    pub async fn open<K>(&self, kind: Kind<K>) -> Result<Reader<K>>
    where
        K: Resource + DeserializeOwned + Send + Sync + 'static,
    {
        let mut config = Config::new().kind(kind);
        config.check()?;
        let Some(kind) = config.kinds.pop() else {
            let problem = Problem::WrongValue {
                expected: "one kind to open",
                found: "a pattern".to_owned(),
            };
            return Err(ConfigError::from(config.patterns[0].mistake(problem)).into());
        };
        let served = self.find_kind(&kind.name, kind.optional).await?;
        let opened = self
            .supervisor()
            .open(kind, served, Purpose::Reader)
            .await?;
        let (informer, _hold) = opened.ok_or(Error::Closed)?;
        let reader = typed_reader(&informer).unwrap_or_else(|| Reader::new(informer, true, None));
        let has_synced = || {
            reader
                .health()
                .iter()
                .any(|branch| branch.state == State::Ready)
        };
        match reader.ready().await {
            Err(error) if !has_synced() => Err(error),
            _ => Ok(reader),
        }
    }

    /// The kind as the server has it. The server is not asked if the cache has a kind of this name.
    async fn find_kind(&self, name: &KindName, is_optional: bool) -> Result<Option<ServedKind>> {
        let known = {
            let planner = &self.supervisor().inputs.lock().planner;
            let same = planner.kinds().find(|(own, _)| *own == name);
            same.and_then(|(_, served)| served.cloned())
        };
        if known.is_some() {
            return Ok(known);
        }
        let sought = [(name.clone(), is_optional)];
        let mut found = discover(self.client(), self.limits(), &sought).await;
        found
            .pop()
            .unwrap_or(Ok(None))
            .map_err(|failure| Error::Request {
                action: format!("discover {name}"),
                failure,
            })
    }

    /// A [`reader`](Self::reader) that has synced. If the kind is not cached yet, it is
    /// [added](Self::add_kind) first, under the cache's default rules.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::Service;
    /// # async fn example(cache: kube_cache::Cache) -> kube_cache::Result<()> {
    /// let services = cache.reader_or_add::<Service>().await?;
    /// println!("{} Services", services.query().count()?);
    /// # Ok(())
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`] if the server lacks the kind, or the cache has
    /// another version of it. [`Error::NotSynced`] if a branch keeps
    /// failing, for want of rights, say; the kind then stays in the cache, and keeps trying.
    pub async fn reader_or_add<K>(&self) -> Result<Reader<K>>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        self.add_kind(Kind::<K>::new()).await?;
        let reader = self.reader()?;
        reader.ready().await?;
        Ok(reader)
    }
}
