//! A usual operator, written with kube and this crate, does the same on both servers.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{Secret, Service};
use k8s_openapi::api::events::v1::Event as StoredEvent;
use kube::api::{Api, Patch};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::runtime::finalizer::{Event as Phase, finalizer};
use kube::{Client, CustomResource, CustomResourceExt, Resource, ResourceExt};
use kube_cache::apply::{Applier, Outcome};
use kube_cache::controller::{Action, Controller};
use kube_cache::{Cache, Kind};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Server, Subject, on_both};
use crate::support::{eventually, eventually_async};

on_both!(shared: an_operator_makes_its_children_settles_and_cleans_up);

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
#[kube(
    group = "operator.example.com",
    version = "v1",
    kind = "Site",
    namespaced,
    status = "SiteStatus"
)]
struct SiteSpec {
    replicas: i32,
}

#[derive(Clone, Debug, Deserialize, Serialize, schemars::JsonSchema)]
struct SiteStatus {
    replicas: i32,
}

struct Operator {
    client: Client,
    /// For the Deployment, the Service and the Secret.
    children: [Applier; 3],
    sites: Applier,
    recorder: Recorder,
    /// What each reconcile's applies did, or why it failed.
    passes: Mutex<Vec<Result<Vec<Outcome>, String>>>,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:#}")]
struct Failed(#[from] anyhow::Error);

fn children(site: &Site) -> [Value; 3] {
    let labels = json!({"site": site.name_any()});
    let web = json!({"name": "web", "image": "web:1", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 1}}});
    let mut children = [
        json!({"spec": {
            "replicas": site.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": {"containers": [web]}},
        }}),
        json!({"spec": {"selector": labels, "ports": [{"port": 80}]}}),
        json!({"stringData": {"password": "one"}}),
    ];
    for child in &mut children {
        let owners = [site.controller_owner_ref(&())];
        child["metadata"] = json!({"name": site.name_any(), "namespace": site.namespace(), "ownerReferences": owners});
    }
    children
}

impl Operator {
    async fn apply(&self, site: &Site) -> anyhow::Result<()> {
        let mut outcomes = Vec::new();
        for (applier, child) in self.children.iter().zip(children(site)) {
            outcomes.push(applier.apply(&child).await?.outcome());
        }
        let metadata = json!({"name": site.name_any(), "namespace": site.namespace()});
        let status = json!({"metadata": metadata, "status": {"replicas": site.spec.replicas}});
        outcomes.push(self.sites.apply_status(&status).await?.outcome());
        if outcomes[0] != Outcome::Unchanged {
            self.publish(site, "Deployed").await?;
        }
        self.passes.lock().push(Ok(outcomes));
        Ok(())
    }

    async fn publish(&self, site: &Site, reason: &str) -> anyhow::Result<()> {
        let event = Event {
            type_: EventType::Normal,
            reason: reason.into(),
            note: None,
            action: "Reconcile".into(),
            secondary: None,
        };
        // With a resource version in it, each event would be about another object.
        let mut about = site.object_ref(&());
        about.resource_version = None;
        Ok(self.recorder.publish(&event, &about).await?)
    }

    async fn is_idle_after(&self, outcomes: [Outcome; 4]) {
        eventually(&format!("an idle pass follows {outcomes:?}"), || {
            let passes = self.passes.lock();
            assert!(passes.iter().all(Result::is_ok), "{passes:?}");
            passes.contains(&Ok(outcomes.into()))
                && passes.last() == Some(&Ok([Outcome::Unchanged; 4].into()))
        })
        .await;
        self.passes.lock().clear();
    }
}

async fn reconcile(site: Arc<Site>, operator: Arc<Operator>) -> Result<Action, Failed> {
    let sites = Api::namespaced(operator.client.clone(), &site.namespace().unwrap());
    let done = finalizer(&sites, "example.com/cleanup", site, |phase| async {
        match phase {
            Phase::Apply(site) => operator.apply(&site).await?,
            Phase::Cleanup(site) => operator.publish(&site, "Removed").await?,
        }
        Ok::<_, Failed>(Action::await_change())
    });
    Ok(done.await.map_err(anyhow::Error::from)?)
}

fn error_policy(_: Arc<Site>, error: &Failed, operator: Arc<Operator>) -> Action {
    operator.passes.lock().push(Err(error.to_string()));
    Action::requeue(Duration::from_secs(1))
}

async fn an_operator_makes_its_children_settles_and_cleans_up(s: Subject) {
    use Outcome::{Created, Patched, Unchanged};
    match &s.server {
        Server::Real(server) => drop(server.install_crd(&Site::crd()).await),
        Server::InProcess(server) => drop(server.put(&Site::crd())),
    }
    let cache = Cache::builder()
        .namespaces([&s.namespace])
        .kind(Kind::<Site>::new())
        .kind(Kind::<Deployment>::new())
        .kind(Kind::<Service>::new())
        .kind(Kind::<Secret>::new());
    let cache = cache.start(s.client.clone()).await.unwrap();
    cache.ready().await.unwrap();
    let operator = Arc::new(Operator {
        client: s.client.clone(),
        children: [
            Applier::new::<Deployment>(&cache, "operator"),
            Applier::new::<Service>(&cache, "operator"),
            Applier::new::<Secret>(&cache, "operator"),
        ],
        sites: Applier::new::<Site>(&cache, "operator"),
        recorder: Recorder::new(s.client.clone(), "example.com/operator".into()),
        passes: Mutex::default(),
    });
    let controller = Controller::new(cache.reader::<Site>().unwrap())
        .owns(cache.reader::<Deployment>().unwrap())
        .owns(cache.reader::<Service>().unwrap())
        .owns(cache.reader::<Secret>().unwrap())
        .run(reconcile, error_policy, operator.clone());

    let sites = Api::<Site>::namespaced(s.client.clone(), &s.namespace);
    let deployments = Api::<Deployment>::namespaced(s.client.clone(), &s.namespace);
    let scale = |replicas: i32| json!({"spec": {"replicas": replicas}});
    let story = async {
        sites
            .create(
                &Default::default(),
                &Site::new("shop", SiteSpec { replicas: 2 }),
            )
            .await
            .unwrap();
        operator
            .is_idle_after([Created, Created, Created, Patched])
            .await;

        sites
            .patch("shop", &Default::default(), &Patch::Merge(scale(3)))
            .await
            .unwrap();
        operator
            .is_idle_after([Patched, Unchanged, Unchanged, Patched])
            .await;
        assert_eq!(sites.get("shop").await.unwrap().status.unwrap().replicas, 3);

        deployments
            .patch("shop", &Default::default(), &Patch::Strategic(scale(9)))
            .await
            .unwrap();
        operator
            .is_idle_after([Patched, Unchanged, Unchanged, Unchanged])
            .await;
        assert_eq!(
            crate::support::spec_of(&deployments.get("shop").await.unwrap()).replicas,
            Some(3)
        );

        assert!(
            sites
                .delete("shop", &Default::default())
                .await
                .unwrap()
                .is_left()
        );
        eventually_async("the site is gone", async || {
            sites.get_opt("shop").await.unwrap().is_none()
        })
        .await;
    };
    tokio::select! {
        () = story => {}
        _ = controller.count() => panic!("the controller ended"),
    }

    let events = Api::<StoredEvent>::namespaced(s.client.clone(), &s.namespace);
    let events = events
        .list(&Default::default())
        .await
        .unwrap()
        .items
        .into_iter();
    let events: Vec<_> = events
        .map(|event| {
            (
                event.reason.unwrap(),
                event.series.map(|series| series.count),
            )
        })
        .collect();
    assert_eq!(
        events,
        [("Deployed".into(), Some(3)), ("Removed".into(), None)]
    );
}
