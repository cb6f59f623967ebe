//! A program that caches every kind of a server with many.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use crate::load::{create_all, install, namespaces};
use crate::protocol::Contender::*;
use crate::protocol::{Command, TREE_PODS, TREE_TOP, numbered_group};
use crate::sections::{Case, Step, TUNED};
use crate::support::{RealServer, eventually_async};
use crate::workload::{self, namespace_of};

const KINDS: usize = 200;
/// They are as many at any size, so that each grows with the server.
pub const NAMESPACES: usize = 50;
/// It may read every API group but that of the first custom kind.
const RESTRICTED_USER: &str = "restricted";
const DEAD_API: &str = "v1.dead.example.org";

fn synced(name: &'static str, title: &'static str, objects: usize) -> Case {
    let steps = vec![("sync", Step::Ask(Command::SyncEveryKind))];
    Case {
        steps,
        ..Case::new(name, title, objects).only(TUNED)
    }
}

fn tree(name: &'static str, size: usize) -> Case {
    let case = synced(
        name,
        "custom resources, and the tree under a Deployment",
        size,
    );
    case.only(&[KubeCache])
        .then(("tree", Step::Ask(Command::TimeTree)))
}

pub fn cases(size: usize) -> Vec<Case> {
    let title = "of those, with a dead APIService and a forbidden kind";
    let mut broken = synced("every-kind-broken", title, size - size / KINDS)
        .only(&[KubeCache])
        .job(|job| job.user = Some(RESTRICTED_USER.into()))
        .then(("mended", Step::DeadApi(false)));
    broken.steps.insert(0, ("broken", Step::DeadApi(true)));
    vec![
        synced(
            "every-kind",
            "custom resources of 200 kinds, and every other kind",
            size,
        ),
        tree("tree-many", size),
        broken,
    ]
}

pub fn tree_cases(size: usize) -> Vec<Case> {
    vec![tree("tree-few", size)]
}

pub fn idle_cases(size: usize) -> Vec<Case> {
    let case = synced(
        "idle",
        "custom resources of 200 kinds, for an idle hour",
        size,
    )
    .job(|job| job.counts_requests = true)
    .then(("hour", Step::Wait(Duration::from_secs(3600))));
    vec![Case {
        is_side_by_side: true,
        ..case
    }]
}

pub async fn load(server: &RealServer, size: usize) -> Result<()> {
    let (client, names) = (server.admin(), &namespaces(NAMESPACES));
    let each = |kind: usize| async move {
        let widgets = workload::widgets(size / KINDS).enumerate().map(move |(index, mut widget)| {
            let place = index % NAMESPACES;
            widget["metadata"]["namespace"] = json!(names[place]);
            // In every other kind, those of a namespace have one owner.
            if kind % 2 == 1 {
                let uid = format!("{kind:08x}-0000-4000-8000-{place:012x}");
                let owner = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "release", "uid": uid});
                widget["metadata"]["ownerReferences"] = json!([owner]);
            }
            widget
        });
        install(server, &numbered_group(kind), widgets).await
    };
    (stream::iter(0..KINDS).map(Ok))
        .try_for_each_concurrent(8, each)
        .await?;
    load_tree(&client).await?;

    const RBAC: &str = "apis/rbac.authorization.k8s.io/v1";
    let groups = client
        .list_api_groups()
        .await?
        .groups
        .into_iter()
        .map(|group| group.name);
    let groups = Vec::from_iter(
        groups
            .chain([String::new()])
            .filter(|name| *name != numbered_group(0)),
    );
    let metadata = json!({"name": RESTRICTED_USER});
    let role = json!({"metadata": metadata, "rules": [
        {"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]},
    ]});
    let binding = json!({
        "metadata": metadata,
        "subjects": [{"kind": "User", "name": RESTRICTED_USER}],
        "roleRef": {"kind": "ClusterRole", "name": RESTRICTED_USER},
    });
    create_all(&client, RBAC, "clusterroles", [role].into_iter()).await?;
    create_all(&client, RBAC, "clusterrolebindings", [binding].into_iter()).await
}

fn api(client: &Client, namespace: Option<&str>, [group, kind]: [&str; 2]) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    match namespace {
        Some(namespace) => Api::namespaced_with(client.clone(), namespace, &resource),
        None => Api::all_with(client.clone(), &resource),
    }
}

/// A Deployment, its ReplicaSet and their Pods.
async fn load_tree(client: &Client) -> Result<()> {
    let (namespace, labels) = (namespace_of(0), json!({"app": TREE_TOP}));
    let pod = json!({"containers": [{"name": "app", "image": "app"}]});
    let workload = json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}});
    let create = async |kind: [&str; 2], name: &str, spec: &Value, owners: &[Value]| {
        let object = json!({"metadata": {"name": name, "ownerReferences": owners}, "spec": spec});
        let api = api(client, Some(&namespace), kind);
        let made = api
            .create(&Default::default(), &serde_json::from_value(object)?)
            .await?;
        let uid = made.uid().context("no uid")?;
        anyhow::Ok([json!({"apiVersion": "apps/v1", "kind": kind[1], "name": name, "uid": uid})])
    };
    let deployment = create(["apps", "Deployment"], TREE_TOP, &workload, &[]).await?;
    let set = create(["apps", "ReplicaSet"], TREE_TOP, &workload, &deployment).await?;
    for number in 0..TREE_PODS {
        create(["", "Pod"], &format!("{TREE_TOP}-{number}"), &pod, &set).await?;
    }
    Ok(())
}

/// Registers an API whose service does not exist, or takes it away, and waits until discovery shows that.
pub async fn set_dead_api(client: &Client, is_there: bool) -> Result<()> {
    let services = api(client, None, ["apiregistration.k8s.io", "APIService"]);
    let group = &DEAD_API["v1.".len()..];
    if is_there {
        let service = json!({"metadata": {"name": DEAD_API}, "spec": {
            "group": group, "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
            "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"},
        }});
        services
            .create(&Default::default(), &serde_json::from_value(service)?)
            .await?;
    } else {
        services.delete(DEAD_API, &Default::default()).await?;
    }
    eventually_async("discovery follows", async || {
        let listed = client.list_api_groups_aggregated().await;
        let has_it = |name: Option<String>| name.as_deref() == Some(group);
        listed.is_ok_and(|all| {
            all.items
                .into_iter()
                .any(|own| has_it(own.metadata.and_then(|meta| meta.name)))
                == is_there
        })
    })
    .await;
    Ok(())
}
