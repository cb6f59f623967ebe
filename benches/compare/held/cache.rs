//! kube-cache as a contender.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::StreamExt;
use kube::{Client, ResourceExt};
use kube_cache::controller::Controller;
use kube_cache::{
    Builder, Cache, Config, Index, Kind, KindName, LabelSelector, Limits, Lookup, Reader, Rule,
    Storage,
};

use super::{Held, Object, error_policy, reconcile};
use crate::protocol::{Contender, Job, Written};
use crate::widget::Widget;

const MORE_KINDS: [&str; 9] = [
    "secrets",
    "pods",
    "services",
    "serviceaccounts",
    "persistentvolumeclaims",
    "deployments.apps",
    "statefulsets.apps",
    "jobs.batch",
    "ingresses.networking.k8s.io",
];

pub struct Cached<K: Object> {
    pub cache: Cache,
    pub reader: Reader<K>,
}

impl<K: Object> Cached<K> {
    pub fn config(job: &Job) -> Config {
        let mut config = Config::new();
        if job.contender == Contender::KubeCacheDecoded {
            config = config.defaults(Rule::new().storage(Storage::Decoded));
        }
        if job.on_demand {
            config = config.defaults(Rule::new().on_demand());
        }
        if !job.namespaces.is_empty() {
            config = config.namespaces(&job.namespaces);
        }
        if let Some(labels) = &job.elsewhere {
            config = config.other_namespaces(Rule::new().labels(labels.as_str()));
        }
        if let Some(labels) = &job.selected {
            config = config.selected_namespaces(labels.as_str(), Rule::new());
        }
        if job.widgets {
            config = config.kind(Kind::<Widget>::new());
        }
        for name in MORE_KINDS.iter().filter(|_| job.ten_kinds) {
            config = config.kind(Kind::named(*name));
        }
        let kind = Kind::<K>::new();
        config.kind(if job.single_watch {
            kind.single_watch()
        } else {
            kind
        })
    }

    fn new(cache: &Cache, job: &Job) -> Result<Self> {
        let reader = cache.reader()?;
        Ok(Self {
            reader: match job.contender {
                Contender::KubeCacheTuned => reader.without_managed_fields(),
                _ => reader,
            },
            cache: cache.clone(),
        })
    }

    /// Whether reads find the objects of a namespace that has some.
    pub fn serves(&self, namespace: &str) -> bool {
        let count = self.reader.query().namespace(namespace).count();
        count.is_ok_and(|count| count > 0)
    }
}

const SYNCED: &str = "the cache has synced";

impl<K: Object> Held<K> for Cached<K> {
    type Key = (String, String);
    type Selector = LabelSelector;
    type Widgets = Cached<Widget>;

    async fn sync(client: Client, job: &Job) -> Result<(Self, Option<Self::Widgets>)> {
        let limits = Limits::new().streaming_lists(!job.paged);
        let mut builder = Builder::from(Self::config(job)).limits(limits);
        if job.index {
            let by_app = Index::function(|object: &K| object.labels().get("app").cloned());
            builder = builder.index(KindName::of::<K>(), &by_app);
        }
        let cache = builder.start(client).await?;
        // Before the sync, since they give `storage: decoded` the types to decode as.
        let held = Self::new(&cache, job)?;
        let widgets = job.widgets.then(|| Cached::new(&cache, job)).transpose()?;
        cache.ready().await?;
        Ok((held, widgets))
    }

    async fn sync_showing_rows(client: Client, job: &Job) -> Result<(Self, Instant)> {
        let held = Self::new(&Builder::from(Self::config(job)).start(client).await?, job)?;
        while held
            .reader
            .query()
            .with_incomplete()
            .iter_partial()?
            .flatten()
            .next()
            .is_none()
        {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
        let shown = Instant::now();
        held.cache.ready().await?;
        Ok((held, shown))
    }

    async fn control(client: Client, job: &Job, reconciled: Arc<AtomicUsize>) -> Result<Self> {
        let held = Self::new(&Builder::from(Self::config(job)).start(client).await?, job)?;
        let controller = Controller::new(held.reader.clone());
        tokio::spawn(controller.run(reconcile, error_policy, reconciled).count());
        Ok(held)
    }

    async fn cover(&self, job: &Job) -> Result<()> {
        self.cache.reconfigure(Self::config(job)).await?;
        Ok(self.cache.ready().await?)
    }

    fn ours(&self) -> Result<&Self> {
        Ok(self)
    }

    fn key(namespace: &str, name: &str) -> Self::Key {
        (namespace.into(), name.into())
    }

    fn selector(label: &str, value: &str) -> LabelSelector {
        format!("{label}={value}").parse().expect("a selector")
    }

    fn names(&self) -> Vec<(String, String)> {
        let keys = self.reader.query().keys().expect(SYNCED);
        keys.into_iter()
            .map(|(namespace, name)| (namespace.unwrap_or_default(), name))
            .collect()
    }

    fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.reader.get(namespace, name).expect(SYNCED)
    }

    fn get_by_key(&self, (namespace, name): &Self::Key) -> Option<Arc<K>> {
        self.get(namespace, name)
    }

    fn all(&self) -> Vec<Arc<K>> {
        self.reader.list().expect(SYNCED)
    }

    fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        self.reader
            .query()
            .namespace(namespace)
            .list()
            .expect(SYNCED)
    }

    fn matching(&self, selector: &LabelSelector) -> Vec<Arc<K>> {
        self.reader.query().labels(selector).list().expect(SYNCED)
    }

    fn on_node(&self, node: &str) -> Vec<Arc<K>> {
        let query = self.reader.query().at("/spec/nodeName", node);
        query.list().expect(SYNCED)
    }

    fn for_each(&self, visit: impl FnMut(Arc<K>)) {
        let all = self.reader.query().iter().expect(SYNCED);
        all.map(|object| object.expect("it decodes"))
            .for_each(visit);
    }

    fn shows(&self, written: &Written) -> bool {
        let found = self.reader.lookup(&written.namespace, &written.name);
        matches!(found, Ok(Lookup::Found(object)) if object.resource_version() == written.version)
    }
}
