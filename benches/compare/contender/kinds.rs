//! A cache of many small kinds.

use anyhow::Result;
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use kube_cache::{Cache, Config, Kind, Reader};

use crate::protocol::{Contender, Job, numbered_group};

pub enum Kinds {
    Cached(Cache, Vec<Reader<DynamicObject>>),
    Stores(Vec<Store<DynamicObject>>),
}

fn resources(count: usize) -> impl Iterator<Item = ApiResource> {
    let kind = |number| GroupVersionKind::gvk(&numbered_group(number), "v1", "Widget");
    (0..count).map(move |number| ApiResource::from_gvk(&kind(number)))
}

impl Kinds {
    pub async fn sync(client: Client, job: &Job, count: usize) -> Result<Self> {
        if !matches!(
            job.contender,
            Contender::KubeRuntime | Contender::KubeRuntimeTuned
        ) {
            let add = |config: Config, kind| config.kind(Kind::named(&kind));
            let config = resources(count).fold(Config::new(), add);
            let cache = kube_cache::Builder::from(config).start(client).await?;
            cache.ready().await?;
            let readers: Result<_, _> = resources(count).map(|kind| cache.dynamic(&kind)).collect();
            return Ok(Self::Cached(cache, readers?));
        }
        let (mut stores, is_tuned) = (Vec::new(), job.contender == Contender::KubeRuntimeTuned);
        for kind in resources(count) {
            let api = Api::<DynamicObject>::all_with(client.clone(), &kind);
            let writer = Writer::new(kind);
            stores.push(writer.as_reader());
            let events = watcher(api, watcher::Config::default()).default_backoff();
            let tuned = events
                .modify(move |object| drop(object.metadata.managed_fields.take_if(|_| is_tuned)));
            tokio::spawn(tuned.reflect(writer).map(drop).count());
        }
        for store in &stores {
            store.wait_until_ready().await?;
        }
        Ok(Self::Stores(stores))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Cached(_, readers) => readers.iter().map(|reader| reader.as_store().len()).sum(),
            Self::Stores(stores) => stores.iter().map(Store::len).sum(),
        }
    }

    pub fn cache(&self) -> Option<&Cache> {
        match self {
            Self::Cached(cache, _) => Some(cache),
            Self::Stores(_) => None,
        }
    }
}
