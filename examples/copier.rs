//! A controller that copies ConfigMaps from its own namespace into others.
//!
//! A ConfigMap is copied to the namespaces that match the label selector in its annotation
//! `copier.example.com/to`. A copy of `settings` is called `copy-of-settings`, and someone else's
//! ConfigMap of that name is left alone. Copies are repaired when someone edits or deletes them, and
//! removed when they are no longer wanted.
//!
//! It connects as kubectl does. It needs `list` and `watch` on Namespaces and ConfigMaps, and
//! `get`, `create`, `patch` and `delete` on ConfigMaps.
//!
//! ```sh
//! cargo run --example copier -- --namespace copier-system
//! kubectl -n copier-system create configmap settings --from-literal colour=blue
//! kubectl -n copier-system annotate configmap settings copier.example.com/to=env=prod
//! ```

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use clap::Parser;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, PartialObjectMeta, Preconditions},
};
use kube_cache::{
    Cache, Kind, LabelSelector, Reader, Rule,
    apply::{Applier, Outcome},
    controller::{Action, Backoff, Controller, ObjectRef, Predicate},
};
use serde_json::json;
use tracing::{debug, info, warn};

const MANAGER: &str = "copier";
const TO: &str = "copier.example.com/to";
/// On each copy. Its value is the controller's namespace, so that several installations get along.
const FROM: &str = "copier.example.com/from";
const DEADLINE: Duration = Duration::from_secs(30);

/// What is reconciled is a Namespace: it is to have the copies that it should, and no others. That
/// needs no finalizer, and also clears up after a source that went while the controller was down.
type Target = PartialObjectMeta<Namespace>;

/// Copies annotated ConfigMaps from one namespace into others.
#[derive(Parser)]
struct Arguments {
    /// The namespace that has the ConfigMaps to copy.
    #[arg(long, env = "POD_NAMESPACE")]
    namespace: String,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Cache(#[from] kube_cache::Error),
    #[error(transparent)]
    Apply(#[from] kube_cache::apply::Error),
    #[error(transparent)]
    Kube(#[from] kube::Error),
}

struct Copier {
    own: String,
    client: Client,
    config_maps: Reader<ConfigMap>,
    applier: Applier,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let own = Arguments::parse().namespace;
    tracing_subscriber::fmt()
        .with_writer(std::io::stderr)
        .init();
    let client = kube_cache::http2::client(kube::Config::infer().await?)?;

    // All ConfigMaps in the controller's own namespace, and elsewhere only the copies.
    let cache = Cache::builder()
        .defaults(Rule::new().labels(format!("{FROM}={own}")))
        .namespace(&own, Rule::new().all_labels())
        .other_namespaces(Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .kind(Kind::<Namespace>::new().rule(Rule::new().all_labels().metadata_only()))
        .start(client.clone())
        .await?;
    cache.ready().await?;

    let namespaces = cache.reader::<Target>()?;
    let copier = Arc::new(Copier {
        own,
        client,
        config_maps: cache.reader()?,
        applier: Applier::new::<ConfigMap>(&cache, MANAGER).adopt(false),
    });
    let own = copier.own.clone();
    Controller::new(namespaces.when(Predicate::labels()))
        .try_watches(&copier.config_maps, move |config_map| {
            concerned(&config_map, &own, &namespaces)
        })
        .shutdown_on_signal()
        .run_with_backoff(reconcile, Backoff::default(), copier)
        .for_each(async |result| match result {
            Ok((namespace, _)) => debug!(namespace = namespace.name, "reconciled"),
            Err(error) => warn!(%error),
        })
        .await;
    Ok(())
}

/// Where a source is to be copied to; nowhere if it lacks the annotation.
fn selector(source: &ConfigMap) -> Result<Option<LabelSelector>, kube_cache::SelectorError> {
    source
        .annotations()
        .get(TO)
        .map(|to| to.parse())
        .transpose()
}

/// The namespaces that a version of a ConfigMap has a bearing on. The controller asks this of the
/// old version too, which covers those that a source no longer selects.
fn concerned(
    config_map: &ConfigMap,
    own: &str,
    namespaces: &Reader<Target>,
) -> kube_cache::Result<Vec<ObjectRef<Target>>> {
    let namespace = config_map.namespace().unwrap_or_default();
    if namespace != own {
        return Ok(vec![ObjectRef::new(&namespace)]);
    }
    let selected = match selector(config_map) {
        Ok(None) => return Ok(Vec::new()),
        Ok(Some(selector)) => namespaces.query().labels(selector),
        // Its copies stay meanwhile, and may be anywhere.
        Err(error) => {
            warn!(source = config_map.name_any(), %error, "leaving its copies as they are");
            namespaces.query()
        }
    };
    Ok(selected
        .objects()?
        .iter()
        .map(|found| found.to_ref())
        .collect())
}

async fn reconcile(target: Arc<Target>, copier: Arc<Copier>) -> Result<Action, Error> {
    let namespace = target.name_any();
    if namespace == copier.own || target.metadata.deletion_timestamp.is_some() {
        return Ok(Action::await_change());
    }
    let list = |namespace: &str| copier.config_maps.query().namespace(namespace).list();
    // One copy that the server refuses must not keep the others from being made or removed.
    let mut outcome = Ok(Action::await_change());
    let mut wanted = BTreeSet::new();
    for source in list(&copier.own)? {
        let name = format!("copy-of-{}", source.name_any());
        match selector(&source) {
            Ok(Some(selector)) if selector.matches(target.labels()) => {
                outcome = copier.copy(&source, &namespace, &name).await.and(outcome);
            }
            Ok(_) => continue,
            // A typo is no reason to delete anything.
            Err(_) => {}
        }
        wanted.insert(name);
    }
    for copy in list(&namespace)? {
        if !wanted.contains(&copy.name_any()) {
            outcome = copier.remove(&copy, &namespace).await.and(outcome);
        }
    }
    outcome
}

impl Copier {
    fn api(&self, namespace: &str) -> Api<ConfigMap> {
        Api::namespaced(self.client.clone(), namespace)
    }

    async fn copy(&self, source: &ConfigMap, namespace: &str, name: &str) -> Result<(), Error> {
        let copy = json!({
            "apiVersion": "v1",
            "kind": "ConfigMap",
            "metadata": {"namespace": namespace, "name": name, "labels": {FROM: self.own}},
            "data": source.data.clone().unwrap_or_default(),
            "binaryData": source.binary_data.clone().unwrap_or_default(),
        });
        match self.applier.apply(&copy).await?.outcome() {
            Outcome::Unchanged => {}
            Outcome::Created => info!(name, "made a copy"),
            _ => info!(name, "updated a copy"),
        }
        Ok(())
    }

    async fn remove(&self, copy: &ConfigMap, namespace: &str) -> Result<(), Error> {
        if copy.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let as_cached = DeleteParams::default().preconditions(Preconditions {
            uid: copy.uid(),
            resource_version: copy.resource_version(),
        });
        let deleted = self
            .api(namespace)
            .delete(&copy.name_any(), &as_cached)
            .await?;
        info!(name = copy.name_any(), "removed a copy");
        Ok(self
            .config_maps
            .wait_for_delete(namespace, &deleted, DEADLINE)
            .await?)
    }
}
