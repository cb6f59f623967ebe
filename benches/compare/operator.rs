//! The sections `operator` and `children`: a controller that reads a few of many Secrets, and owns
//! ServiceAccounts. A parent is a ConfigMap, with the namespace and the name of its Secret.

use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ListParams, Patch};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};

use crate::load::create_all;
use crate::protocol::Contender::*;
use crate::protocol::{BY_NAME_USER, Command, OperatorJob, PARENT_PREFIX};
use crate::sections::{Case, Step};
use crate::server::Server;
use crate::workload::{self, namespace_of};

/// In the section `operator`, one Secret in this many is read.
pub const READ_ONE_IN: usize = 15;
/// In the section `children`, each parent has this many.
const CHILDREN: usize = 5;
/// One parent in this many has its Secret rotated, and may read it by name alone.
const FEW_ONE_IN: usize = 4;
/// One Secret in this many is as large as a Helm release. Nobody reads those.
const RELEASE_ONE_IN: usize = 100;
const RELEASE_BYTES: usize = 200_000;

fn case(name: &'static str, title: &'static str, parents: usize, job: OperatorJob) -> Case {
    let mut case = Case::new(name, title, parents);
    case.steps = vec![("start", Step::Ask(Command::Control(parents)))];
    (case.job.operator, case.job.alone) = (Some(job), true);
    case
}

pub fn cases(secrets: usize) -> Vec<Case> {
    let parents = secrets.div_ceil(READ_ONE_IN);
    let few = parents.div_ceil(FEW_ONE_IN);
    let job = |by_name| OperatorJob {
        children: 1,
        by_name,
    };
    let title = "parents, each reading one of 15 times as many Secrets";
    vec![
        case("operator", title, parents, job(false))
            .only(&[
                KubeCache,
                KubeRuntime,
                KubeRuntimeTuned,
                ControllerRuntime,
                ControllerRuntimeTuned,
            ])
            .then(("rotated", Step::Rotate(parents + few))),
        case("by-name", "Secrets by `resourceNames`", few, job(true))
            .only(&[KubeCache])
            .then(("followed", Step::AwaitWatches(few)))
            .then(("rotated", Step::Rotate(2 * few)))
            .then(("", Step::Refer(false)))
            .then(("left", Step::AwaitWatches(0)))
            .then(("", Step::Refer(true))),
    ]
}

pub fn children_cases(children: usize) -> Vec<Case> {
    let job = OperatorJob {
        children: CHILDREN,
        by_name: false,
    };
    let parents = children.div_ceil(CHILDREN);
    vec![case("children", "parents of five children", parents, job).only(&[KubeCache])]
}

pub async fn load_children(client: &Client, children: usize) -> Result<()> {
    load(client, children.div_ceil(CHILDREN), 1, CHILDREN).await
}

pub async fn load(client: &Client, secrets: usize, one_in: usize, children: usize) -> Result<()> {
    let name = |index: usize| format!("{PARENT_PREFIX}{index}");
    let release = workload::secret_data(RELEASE_BYTES);
    let all = workload::secrets(secrets).enumerate();
    let all = all.map(|(index, mut secret)| {
        if index % one_in == 0 {
            secret["metadata"]["name"] = json!(name(index));
        } else if index % RELEASE_ONE_IN == 1 {
            secret["data"] = release.clone();
        }
        secret
    });
    create_all(client, "api/v1", "secrets", all).await?;

    let parents = (0..secrets).step_by(one_in).map(|index| {
        let few = index.is_multiple_of(one_in * FEW_ONE_IN).to_string();
        let metadata =
            json!({"namespace": namespace_of(index), "name": name(index), "labels": {"few": few}});
        json!({"metadata": metadata, "data": {"secret": name(index)}})
    });
    create_all(client, "api/v1", "configmaps", parents).await?;

    let parents = parents_with(client, "few").await?;
    let owned = parents.iter().flat_map(|parent| {
        (0..children).map(|number| {
            json!({"metadata": {
                "namespace": parent.namespace(),
                "name": format!("{}-{number}", parent.name_any()),
                "ownerReferences": [parent.controller_owner_ref(&())],
            }})
        })
    });
    create_all(client, "api/v1", "serviceaccounts", owned).await?;

    let few = parents_with(client, "few=true").await?;
    grant_by_name(client, few.iter().map(ResourceExt::name_any).collect()).await
}

async fn parents_with(client: &Client, labels: &str) -> Result<Vec<ConfigMap>> {
    let parents = Api::all(client.clone());
    let listed = parents.list(&ListParams::default().labels(labels)).await?;
    Ok(listed.items)
}

async fn grant_by_name(client: &Client, secrets: Vec<String>) -> Result<()> {
    const RBAC: &str = "apis/rbac.authorization.k8s.io/v1";
    let (metadata, verbs) = (json!({"name": BY_NAME_USER}), ["get", "list", "watch"]);
    let role = json!({"metadata": metadata, "rules": [
        {"apiGroups": [""], "resources": ["configmaps", "serviceaccounts"], "verbs": verbs},
        {"apiGroups": [""], "resources": ["secrets"], "resourceNames": secrets, "verbs": verbs},
    ]});
    let binding = json!({
        "metadata": metadata,
        "subjects": [{"kind": "User", "name": BY_NAME_USER}],
        "roleRef": {"kind": "ClusterRole", "name": BY_NAME_USER},
    });
    create_all(client, RBAC, "clusterroles", [role].into_iter()).await?;
    create_all(client, RBAC, "clusterrolebindings", [binding].into_iter()).await
}

/// Patches the object of this kind that is named as each of the few parents is.
async fn patch_few<K: crate::held::Object>(
    client: &Client,
    patch: impl Fn(&str) -> Value,
) -> Result<()> {
    let each = async |parent: ConfigMap| {
        let api = Api::<K>::namespaced(client.clone(), &parent.namespace().unwrap_or_default());
        let name = parent.name_any();
        let patch = Patch::Merge(patch(&name));
        api.patch(&name, &Default::default(), &patch).await?;
        Ok(())
    };
    let few = stream::iter(parents_with(client, "few=true").await?);
    few.map(Ok).try_for_each_concurrent(4, each).await
}

pub async fn rotate(server: &Server) -> Result<()> {
    let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros().to_string();
    let patch = |_: &str| json!({"stringData": {"rotated": now}});
    patch_few::<k8s_openapi::api::core::v1::Secret>(&server.client, patch).await
}

/// Gives the few parents their references to Secrets, or takes them away.
pub async fn refer(server: &Server, refers: bool) -> Result<()> {
    let patch = |name: &str| json!({"data": {"secret": refers.then_some(name)}});
    patch_few::<ConfigMap>(&server.client, patch).await
}

/// The seconds until the server has this many watches of single Secrets.
pub async fn await_watches(server: &Server, count: usize) -> Result<f64> {
    let began = Instant::now();
    loop {
        let open = server.requests().await?.watches_of_single_secrets;
        if open == count as f64 {
            return Ok(began.elapsed().as_secs_f64());
        }
        ensure!(began.elapsed().as_secs() < 120, "{open} watches are open");
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
