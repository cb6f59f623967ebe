//! kube-runtime as a contender: one reflector and store for each scope.

use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Instant;

use anyhow::{Result, bail};
use futures::{Stream, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::core::Selector;
use kube::runtime::controller::trigger_self;
use kube::runtime::reflector::{ObjectRef, Store, store, store::Writer};
use kube::runtime::{WatchStreamExt, applier, watcher};
use kube::{Api, Client, ResourceExt};

use super::{Held, Object, error_policy, reconcile};
use crate::protocol::{Contender, Job, Written};
use crate::widget::Widget;

pub struct Stores<K: Object>(Vec<Store<K>>);

fn config(job: &Job) -> watcher::Config {
    let config = watcher::Config::default();
    if job.streaming {
        config.streaming_lists()
    } else {
        config
    }
}

fn reflect<K: Object>(
    api: Api<K>,
    config: watcher::Config,
    job: &Job,
    writer: Writer<K>,
) -> impl Stream<Item = watcher::Result<watcher::Event<K>>> + use<K> {
    let is_tuned = job.contender == Contender::KubeRuntimeTuned;
    let tune = move |object: &mut K| {
        if is_tuned {
            object.meta_mut().managed_fields = None;
        }
    };
    watcher(api, config)
        .default_backoff()
        .modify(tune)
        .reflect(writer)
}

impl<K: Object> Stores<K> {
    async fn start(client: &Client, job: &Job) -> Result<Self> {
        let named = job
            .namespaces
            .iter()
            .map(|name| (Api::namespaced(client.clone(), name), config(job)));
        let mut scopes: Vec<_> = named.collect();
        if let Some(labels) = &job.elsewhere {
            let others: Vec<_> = job
                .namespaces
                .iter()
                .map(|name| format!("metadata.namespace!={name}"))
                .collect();
            scopes.push((
                Api::all(client.clone()),
                config(job).labels(labels).fields(&others.join(",")),
            ));
        } else if scopes.is_empty() {
            scopes.push((Api::all(client.clone()), config(job)));
        }
        let mut stores = Vec::new();
        for (api, config) in scopes {
            let (reader, writer) = store();
            tokio::spawn(reflect(api, config, job, writer).map(drop).count());
            stores.push(reader);
        }
        for store in &stores {
            store.wait_until_ready().await?;
        }
        Ok(Self(stores))
    }

    fn gather(&self, from: impl Fn(&Store<K>) -> Vec<Arc<K>>) -> Vec<Arc<K>> {
        match &self.0[..] {
            [only] => from(only),
            stores => stores.iter().flat_map(from).collect(),
        }
    }
}

impl<K: Object> Held<K> for Stores<K> {
    type Key = ObjectRef<K>;
    type Selector = Selector;
    type Widgets = Stores<Widget>;

    async fn sync(client: Client, job: &Job) -> Result<(Self, Option<Self::Widgets>)> {
        let widgets = if job.widgets {
            Some(Stores::start(&client, job).await?)
        } else {
            None
        };
        Ok((Self::start(&client, job).await?, widgets))
    }

    async fn sync_showing_rows(client: Client, job: &Job) -> Result<(Self, Instant)> {
        let (store, writer) = store();
        let mut objects = reflect(Api::all(client), config(job), job, writer)
            .applied_objects()
            .boxed();
        objects.next().await.transpose()?;
        let shown = Instant::now();
        tokio::spawn(objects.count());
        store.wait_until_ready().await?;
        Ok((Self(vec![store]), shown))
    }

    async fn control(client: Client, job: &Job, reconciled: Arc<AtomicUsize>) -> Result<Self> {
        // These are the parts of a `Controller`, which takes a tuned stream only with unstable features.
        let (store, writer) = store();
        let events = reflect(Api::<K>::all(client), config(job), job, writer);
        let results = applier(
            |object, reconciled| Box::pin(reconcile(object, reconciled)),
            error_policy,
            reconciled,
            store.clone(),
            trigger_self(events.applied_objects(), ()),
            Default::default(),
        );
        tokio::spawn(results.count());
        Ok(Self(vec![store]))
    }

    async fn cover(&self, _: &Job) -> Result<()> {
        bail!("a reflector's scope is fixed")
    }

    fn key(namespace: &str, name: &str) -> ObjectRef<K> {
        ObjectRef::new(name).within(namespace)
    }

    fn selector(label: &str, value: &str) -> Selector {
        kube::core::Expression::Equal(label.into(), value.into()).into()
    }

    fn names(&self) -> Vec<(String, String)> {
        self.all()
            .iter()
            .map(|object| (object.namespace().unwrap_or_default(), object.name_any()))
            .collect()
    }

    fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.get_by_key(&Self::key(namespace, name))
    }

    fn get_by_key(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        self.0.iter().find_map(|store| store.get(key))
    }

    fn all(&self) -> Vec<Arc<K>> {
        self.gather(Store::state)
    }

    fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>> {
        self.gather(|store| {
            store.state_filter(|object| object.meta().namespace.as_deref() == Some(namespace))
        })
    }

    fn matching(&self, selector: &Selector) -> Vec<Arc<K>> {
        self.gather(|store| store.state_filter_selector(selector))
    }

    fn on_node(&self, node: &str) -> Vec<Arc<K>> {
        let is_there = |object: &K| {
            let spec = (object as &dyn Any)
                .downcast_ref::<Pod>()
                .and_then(|pod| pod.spec.as_ref());
            spec.is_some_and(|spec| spec.node_name.as_deref() == Some(node))
        };
        self.gather(|store| store.state_filter(is_there))
    }

    fn for_each(&self, visit: impl FnMut(Arc<K>)) {
        self.all().into_iter().for_each(visit);
    }

    fn shows(&self, written: &Written) -> bool {
        let found = self.get(&written.namespace, &written.name);
        found
            .is_some_and(|object| object.meta().resource_version.as_ref() == Some(&written.version))
    }
}
