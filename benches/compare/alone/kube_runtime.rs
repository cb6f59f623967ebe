//! kube-runtime as a program of its own, which links nothing of kube-cache.
#![allow(
    dead_code,
    unused_imports,
    reason = "the modules also serve the other contenders"
)]

#[path = "../heap.rs"]
mod heap;
#[path = "../held/mod.rs"]
mod held;
#[path = "../contender/meter.rs"]
mod meter;
#[path = "../protocol.rs"]
mod protocol;
mod session;
#[path = "../widget.rs"]
mod widget;

use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::core::PartialObjectMeta;
use kube::runtime::controller::{self, Controller, trigger_owners, trigger_self, trigger_with};
use kube::runtime::reflector::{ObjectRef, Store, store};
use kube::runtime::{WatchStreamExt, applier, watcher};
use kube::{Api, Client, ResourceExt};

use protocol::{Contender, Job, PARENT_PREFIX};
use session::{CONCURRENCY, Work, error_policy, reconcile};

fn main() -> Result<()> {
    let connect = |config| Ok(Client::try_from(config)?);
    session::converse::<held::Stores<ConfigMap>>(connect, async |job: &Job, work| {
        match job.contender {
            Contender::KubeRuntimeTuned => with_live_gets(work),
            _ => with_stores(work),
        }
        Ok(())
    })
}

fn parent_of(secret: impl ResourceExt) -> Option<ObjectRef<ConfigMap>> {
    let name = Some(secret.name_any()).filter(|name| name.starts_with(PARENT_PREFIX))?;
    Some(ObjectRef::new(&name).within(&secret.namespace()?))
}

fn parents(work: &Work) -> (Api<ConfigMap>, watcher::Config) {
    let config = watcher::Config::default().labels(work.parents());
    (Api::all(work.client.clone()), config)
}

/// Watches only the metadata of Secrets and children, and stores none of it.
fn with_live_gets(work: Work) {
    let (api, config) = parents(&work);
    let children = Api::<PartialObjectMeta<ServiceAccount>>::all(work.client.clone());
    let secrets = Api::<PartialObjectMeta<Secret>>::all(work.client.clone());
    let controller = Controller::new(api, config)
        .owns(children, Default::default())
        .watches(secrets, Default::default(), parent_of)
        .with_config(controller::Config::default().concurrency(CONCURRENCY));
    let results = controller.run(reconcile, error_policy, Arc::new(work));
    tokio::spawn(results.count());
}

/// These are the parts of a `Controller`, which takes a reflector only with unstable features.
fn with_stores(work: Work) {
    let ((parent_store, parents_in), (api, config)) = (store(), parents(&work));
    let ((secret_store, secrets_in), (child_store, children_in)) = (store(), store());
    let secrets = watcher(Api::<Secret>::all(work.client.clone()), Default::default());
    let children = Api::<ServiceAccount>::all(work.client.clone());
    let children = watcher(children, Default::default()).reflect(children_in);
    let triggers = futures::stream::select_all([
        trigger_self(
            watcher(api, config).reflect(parents_in).applied_objects(),
            (),
        )
        .boxed(),
        trigger_with(secrets.reflect(secrets_in).touched_objects(), parent_of).boxed(),
        trigger_owners(children.touched_objects(), (), ()).boxed(),
    ]);
    let reconcile = move |parent: Arc<ConfigMap>, work: Arc<Work>| {
        let (secrets, children) = (secret_store.clone(), child_store.clone());
        Box::pin(async move {
            let name = parent.name_any();
            let secret = stored(&secrets, &parent, &name).await;
            for number in 0..work.job.children {
                stored(&children, &parent, &format!("{name}-{number}")).await;
            }
            Ok(work.progress.note(&parent, Some(&secret)))
        })
    };
    let config = controller::Config::default().concurrency(CONCURRENCY);
    let work = Arc::new(work);
    let results = applier(
        reconcile,
        error_policy,
        work,
        parent_store,
        triggers,
        config,
    );
    tokio::spawn(results.count());
}

async fn stored<K: held::Object>(store: &Store<K>, beside: &ConfigMap, name: &str) -> Arc<K> {
    // A store wakes only the last task that waits for it.
    while futures::poll!(Box::pin(store.wait_until_ready())).is_pending() {
        tokio::time::sleep(std::time::Duration::from_millis(10)).await;
    }
    let key = ObjectRef::new(name).within(&beside.namespace().unwrap_or_default());
    store.get(&key).expect("the workload has it")
}
