//! A cache of the metadata of every kind.

use std::hint::black_box;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
use kube::discovery::{Discovery, verbs};
use kube::runtime::reflector::{Store, store::Writer};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client};
use kube_cache::{Cache, Kind};

use crate::protocol::{Figures, Job, TREE_PODS, TREE_TOP};
use crate::workload::namespace_of;

/// Enough for the cache to have made its indexes.
const WARM_UP: usize = 1000;
const TIMED: usize = 1001;

type Metadata = PartialObjectMeta<DynamicObject>;

pub enum EveryKind {
    Cached(Cache),
    /// Each with whether it is of the workload.
    Stores(Vec<(bool, Store<Metadata>)>),
}

fn is_of_workload(kind: &ApiResource) -> bool {
    kind.group.ends_with(".example.com")
}

impl EveryKind {
    pub async fn sync(client: Client, job: &Job) -> Result<Self> {
        if job.contender.is_ours() {
            let cache = Cache::builder()
                .kind(Kind::named("*"))
                .start(client)
                .await?;
            cache.ready().await?;
            let branches = cache.health().branches.into_iter();
            let unready = branches.filter(|branch| branch.state != kube_cache::State::Ready);
            let (unready, broken) = (Vec::from_iter(unready), 2 * usize::from(job.user.is_some()));
            ensure!(unready.len() == broken, "not ready: {unready:?}");
            return Ok(Self::Cached(cache));
        }
        let discovery = Discovery::new(client.clone()).run_aggregated().await?;
        let mut stores = Vec::new();
        for (kind, able) in discovery
            .groups()
            .flat_map(|group| group.resources_by_stability())
        {
            if !able.supports_operation(verbs::WATCH) || kind.group == "events.k8s.io" {
                continue;
            }
            let api = Api::<Metadata>::all_with(client.clone(), &kind);
            let writer = Writer::new(kind.clone());
            stores.push((is_of_workload(&kind), writer.as_reader()));
            let events = watcher(api, watcher::Config::default()).default_backoff();
            let tuned = events.modify(|object| object.metadata.managed_fields = None);
            tokio::spawn(tuned.reflect(writer).map(drop).count());
        }
        for (_, store) in &stores {
            store.wait_until_ready().await?;
        }
        Ok(Self::Stores(stores))
    }

    pub fn count(&self) -> usize {
        match self {
            Self::Cached(cache) => {
                let kinds = cache.kinds().into_iter().filter(is_of_workload);
                kinds
                    .flat_map(|kind| cache.dynamic(&kind)?.query().count())
                    .sum()
            }
            Self::Stores(stores) => {
                let counted = stores.iter().filter(|(counts, _)| *counts);
                counted.map(|(_, store)| store.len()).sum()
            }
        }
    }

    /// The time of the `first` tree, and the median of those that are `repeated`.
    pub fn time_tree(&self) -> Result<Figures> {
        let Self::Cached(cache) = self else {
            anyhow::bail!("only kube-cache has trees");
        };
        let found = cache
            .dynamic("deployments.apps")?
            .lookup(namespace_of(0), TREE_TOP)?;
        let (top, mut times) = (found.found().context("no Deployment")?, Vec::new());
        for _ in 0..WARM_UP + TIMED {
            let began = Instant::now();
            let tree = black_box(top.tree()?);
            times.push(began.elapsed().as_secs_f64());
            ensure!(
                tree.items.len() == TREE_PODS + 2 && tree.missing.is_empty(),
                "{tree:?}"
            );
        }
        times[WARM_UP..].sort_by(f64::total_cmp);
        Ok([
            ("first".into(), times[0]),
            ("repeated".into(), times[WARM_UP + TIMED / 2]),
        ]
        .into())
    }
}
