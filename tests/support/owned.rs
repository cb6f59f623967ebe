//! Objects that own each other, as controllers would make them.

use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

/// Creates an object of `api_version_and_kind`, such as `apps/v1 Deployment`, that has a valid spec.
pub async fn create_owned(
    client: &Client,
    (namespace, name): (&str, &str),
    api_version_and_kind: &str,
    owner: Option<&DynamicObject>,
) -> DynamicObject {
    let (api_version, kind) = api_version_and_kind.split_once(' ').unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    let pod = json!({"nodeName": namespace, "containers": [{"name": "app", "image": "app"}]});
    let labels = json!({"app": "web"});
    let spec = match kind {
        "Pod" => pod,
        "Deployment" | "ReplicaSet" => {
            json!({"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}})
        }
        _ => Value::Null,
    };
    let owners = Vec::from_iter(owner.map(|owner| {
        let types = owner.types.as_ref().unwrap();
        json!({"apiVersion": types.api_version, "kind": types.kind, "name": owner.name_any(),
            "uid": owner.uid(), "controller": true})
    }));
    let object = json!({"apiVersion": api_version, "kind": kind, "spec": spec,
        "metadata": {"name": name, "ownerReferences": owners}});
    let api = Api::namespaced_with(client.clone(), namespace, &resource);
    api.create(
        &Default::default(),
        &serde_json::from_value(object).unwrap(),
    )
    .await
    .unwrap()
}

/// The Deployment `name`, the ReplicaSet `name-1` and the Pod `name-1-x`, whose node is named as the
/// namespace is.
pub async fn create_workload(client: &Client, namespace: &str, name: &str) -> [DynamicObject; 3] {
    let deployment = create_owned(client, (namespace, name), "apps/v1 Deployment", None).await;
    let name = format!("{name}-1");
    let set = create_owned(
        client,
        (namespace, &name),
        "apps/v1 ReplicaSet",
        Some(&deployment),
    )
    .await;
    let pod = create_owned(
        client,
        (namespace, &format!("{name}-x")),
        "v1 Pod",
        Some(&set),
    )
    .await;
    [deployment, set, pod]
}
