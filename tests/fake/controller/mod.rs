//! Controllers of Deployments, mostly with ConfigMaps as the secondary kind.

mod backoff;
mod behind;
mod failures;
mod fairness;
mod gate;
mod live;
mod loops;
mod mappers;
mod reach;
mod read_watches;
mod rest;
mod running;
mod slices;
mod stats;
mod tracking;
mod transforms;
mod trees;
mod triggers;

use crate::rig::{Rig, seconds};
use std::{sync::Arc, time::Duration};

use futures::{Stream, StreamExt};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::ConfigMap};
use kube::{Resource, ResourceExt};
use kube_cache::{
    Builder, Cache, Kind, Reader,
    controller::{Action, Controller, Error, ObjectRef},
    testing::ApiServer,
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::{task::JoinHandle, time::sleep};

const NOTHING: [&str; 0] = [];

#[derive(Debug, thiserror::Error)]
#[error("broken")]
struct Broken;

/// `id` is `namespace/name`, or a name alone; `patch` is merged in.
fn object(api_version: &str, kind: &str, id: &str, patch: Value) -> Value {
    let metadata = match id.split_once('/') {
        Some((namespace, name)) => json!({"namespace": namespace, "name": name}),
        None => json!({"name": id}),
    };
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    json_patch::merge(&mut object, &patch);
    object
}

fn deployment(id: &str, patch: Value) -> Value {
    object("apps/v1", "Deployment", id, patch)
}

fn config_map(id: &str, patch: Value) -> Value {
    object("v1", "ConfigMap", id, patch)
}

fn owned_by(api_version: &str, kind: &str, name: &str) -> Value {
    let owner = json!({"apiVersion": api_version, "kind": kind, "name": name, "uid": "1"});
    json!({"metadata": {"ownerReferences": [owner]}})
}

fn of_deployment(name: &str) -> Value {
    owned_by("apps/v1", "Deployment", name)
}

/// Data that [`targets`] maps to a Deployment.
fn aimed_at(name: &str) -> Value {
    json!({"data": {"target": name}})
}

fn data(value: &str) -> Value {
    json!({"data": {"value": value}})
}

fn targets(config_map: Arc<ConfigMap>) -> Option<ObjectRef<Deployment>> {
    let name = config_map.data.as_ref()?.get("target")?;
    Some(ObjectRef::new(name).within(&config_map.namespace()?))
}

fn server_with(deployments: &[impl AsRef<str>]) -> ApiServer {
    let server = ApiServer::new();
    for id in deployments {
        server.put(&deployment(id.as_ref(), json!({})));
    }
    server
}

/// `namespace/web-0` and so on.
fn numbered(namespace: &str, count: usize) -> Vec<String> {
    let ids = (0..count).map(|index| format!("{namespace}/web-{index}"));
    ids.collect()
}

/// `t0/web` and so on.
fn one_in_each(namespaces: usize) -> Vec<String> {
    Vec::from_iter((0..namespaces).map(|number| format!("t{number}/web")))
}

fn both_kinds() -> Builder {
    Cache::builder()
        .kind(Kind::<Deployment>::new())
        .kind(Kind::<ConfigMap>::new())
}

impl Rig {
    async fn with(deployments: &[&str]) -> Self {
        Self::synced(server_with(deployments), both_kinds()).await
    }

    async fn of(deployments: &[String]) -> Self {
        Self::with(&deployments.iter().map(String::as_str).collect::<Vec<_>>()).await
    }

    fn deployments(&self) -> Reader<Deployment> {
        self.cache.reader().unwrap()
    }

    fn controller(&self) -> Controller<Deployment> {
        Controller::new(self.deployments())
    }
}

/// Reads a controller's results in the background.
struct Running {
    results: Arc<Mutex<Vec<String>>>,
    /// The reports of branches that fail, which are not among the results.
    failures: Arc<Mutex<Vec<String>>>,
    task: JoinHandle<()>,
}

impl Running {
    /// With a reconciler that does nothing.
    fn idle<K>(controller: Controller<K>) -> Self
    where
        K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
    {
        Self::with(controller, |_| async { Ok(Action::await_change()) })
    }

    /// With an error policy that retries after ten seconds.
    fn with<K, F>(
        controller: Controller<K>,
        reconcile: impl Fn(Arc<K>) -> F + Send + 'static,
    ) -> Self
    where
        K: Resource<DynamicType: Clone> + DeserializeOwned + Send + Sync + 'static,
        F: Future<Output = Result<Action, Broken>> + Send + 'static,
    {
        let retry = |_, _: &Broken, _| Action::requeue(Duration::from_secs(10));
        Self::of(controller.run(move |object, _| reconcile(object), retry, Arc::new(())))
    }

    fn of<K: Resource + 'static>(
        stream: impl Stream<Item = Result<(ObjectRef<K>, Action), Error<Broken>>> + Send + 'static,
    ) -> Self {
        let results = Arc::new(Mutex::new(Vec::new()));
        let failures = Arc::new(Mutex::new(Vec::new()));
        let (log, failed) = (results.clone(), failures.clone());
        let task = tokio::spawn(stream.for_each(move |result| {
            match result {
                Err(Error::Cache(
                    error @ (kube_cache::Error::NotSynced { .. }
                    | kube_cache::Error::Request { .. }),
                )) => failed.lock().push(error.to_string()),
                result => log.lock().push(describe(result)),
            }
            async {}
        }));
        Self {
            results,
            failures,
            task,
        }
    }

    /// The results since the last call, sorted, once all is quiet.
    async fn results(&self) -> Vec<String> {
        self.results_after(Duration::from_millis(100)).await
    }

    async fn results_after(&self, time: Duration) -> Vec<String> {
        sleep(time).await;
        let mut results = std::mem::take(&mut *self.results.lock());
        results.sort();
        results
    }

    /// Passes over the first reconciles.
    async fn settled(self) -> Self {
        assert_ne!(self.results().await, NOTHING);
        self
    }
}

fn describe<K: Resource>(result: Result<(ObjectRef<K>, Action), Error<Broken>>) -> String {
    match result {
        Ok((object, _)) => match object.namespace {
            Some(namespace) => format!("{namespace}/{}", object.name),
            None => object.name,
        },
        Err(Error::ReconcilerFailed(Broken, object)) => format!("failed {object}"),
        Err(Error::Panicked { object, .. }) => format!("panicked {}", object.name),
        Err(Error::TimedOut { object, .. }) => format!("timed out {}", object.name),
        Err(Error::NamespaceMissing { object, .. }) => format!("no namespace {}", object.name),
        Err(Error::TriggerPanicked { .. }) => "trigger panicked".to_owned(),
        Err(Error::MapperFailed { object, source, .. }) => {
            format!("mapper {}: {source}", object.name())
        }
        Err(Error::Cache(kube_cache::Error::Decode { object, .. })) => {
            format!("undecodable {}", object.name())
        }
        Err(Error::Cache(kube_cache::Error::Closed)) => "closed".to_owned(),
        Err(Error::Loop {
            changed, writer, ..
        }) => {
            format!(
                "loop {} by {:?}",
                changed.name(),
                writer.map(|writer| writer.name)
            )
        }
        Err(Error::LeftWithFinalizers {
            object, finalizers, ..
        }) => {
            format!("left {} with {finalizers:?}", object.name())
        }
        Err(error) => format!("unexpected: {error}"),
    }
}
