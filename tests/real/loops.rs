//! Whose write a change is, as a real server's answers and events show it.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams},
};
use kube_cache::controller::{Action, Backoff, Controller, Error};
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    rig::Site,
    support::{
        eventually,
        objects::{object, write},
        within,
    },
};

const CONFIG: &str = "namespaces: [$a]\nkinds: [configmaps, secrets, deployments.apps]";

/// Reads a Secret and a Deployment, and stamps both in several ways.
async fn stamp(
    object: Arc<ConfigMap>,
    context: Arc<(Client, AtomicUsize)>,
) -> kube::Result<Action> {
    let (namespace, (client, count)) = (object.namespace().unwrap(), &*context);
    let (now, merge) = (count.fetch_add(1, Relaxed), PatchParams::default());
    let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
    let deployments = Api::<Deployment>::namespaced(client.clone(), &namespace);
    secrets.get("shared").await?;
    deployments.get("shared").await?;
    let text = json!({"stringData": {"at": format!("<{now}>")}});
    secrets.patch("shared", &merge, &Patch::Merge(text)).await?;
    let steps =
        json!([{"op": "add", "path": "/metadata/labels", "value": {"at": now.to_string()}}]);
    let steps = Patch::<()>::Json(serde_json::from_value(steps).unwrap());
    secrets.patch("shared", &merge, &steps).await?;
    let condition = json!({"type": "Seen", "status": "True", "message": now.to_string()});
    let status = json!({"apiVersion": "apps/v1", "kind": "Deployment", "status": {"conditions": [condition]}});
    let apply = PatchParams::apply("stamper").force();
    deployments
        .patch_status("shared", &apply, &Patch::Apply(status))
        .await?;
    Ok(Action::await_change())
}

async fn site() -> Site<'static> {
    let (site, labels) = (Site::new().await, json!({"app": "web"}));
    let pod = json!({"containers": [{"name": "web", "image": "web"}]});
    let template = json!({"metadata": {"labels": labels}, "spec": pod});
    let spec = json!({"spec": {"selector": {"matchLabels": labels}, "template": template}});
    let key = site.fill("$a/shared");
    write(&site.admin, &object::<Deployment>(&key, "", spec)).await;
    write(&site.admin, &object::<Secret>(&key, "", json!({}))).await;
    site.put("$a/one", "", "first").await;
    site
}

#[tokio::test]
async fn a_reconcile_runs_once_for_each_outside_change_whatever_it_stamps() {
    let site = site().await;
    let cache = site.cache(CONFIG).await;
    let context = Arc::new((cache.cached_client(), AtomicUsize::new(0)));
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap()).track_reads();
    let handle = controller.handle();
    let _task = JoinSet::from_iter([controller
        .run_with_backoff(stamp, Backoff::default(), context.clone())
        .count()]);
    for round in 1..=4 {
        eventually("it is at rest", || {
            let stats = handle.stats();
            stats.succeeded >= round && stats.running + stats.queued_high + stats.delayed == 0
        })
        .await;
        assert_eq!(context.1.load(Relaxed) as u64, round);
        let outside = Patch::Merge(json!({"stringData": {"password": round.to_string()}}));
        let secrets = Api::<Secret>::namespaced(site.admin.clone(), site.namespace());
        secrets
            .patch("shared", &Default::default(), &outside)
            .await
            .unwrap();
    }
}

#[tokio::test]
async fn two_objects_that_stamp_one_parent_are_reported_after_a_few_rounds() {
    let site = site().await;
    site.put("$a/other", "", "first").await;
    let cache = site.cache(CONFIG).await;
    let context = Arc::new((cache.cached_client(), AtomicUsize::new(0)));
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap()).track_reads();
    let results = controller.run_with_backoff(stamp, Backoff::default(), context.clone());
    let mut errors = results.filter_map(async |result| result.err()).boxed();
    let Some(Error::Loop {
        object,
        changed,
        writer,
        ..
    }) = within("a report", errors.next()).await
    else {
        panic!("it is no report of a loop");
    };
    assert_eq!(changed.name(), "shared");
    assert_ne!(object.name, writer.unwrap().name);
    assert!(context.1.load(Relaxed) <= 30);
}
