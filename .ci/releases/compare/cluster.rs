//! The cluster on which configs show what they mean.

use kube_cache::testing::ApiServer;
use serde_json::json;

/// A namespaced and a cluster-scoped kind that no config names. They are added to every config, so
/// that its rules for the whole cache show even if it has no kinds.
pub const WITNESSES: [&str; 2] = ["tenants.witness.example", "regions.witness.example"];

/// Objects with the names and labels that the configs in the docs and the tests speak of.
pub fn populated() -> ApiServer {
    let server = ApiServer::new();
    for (group, kind, scope) in [
        ("example.com", "Widget", "Namespaced"),
        ("witness.example", "Tenant", "Namespaced"),
        ("witness.example", "Region", "Cluster"),
    ] {
        let plural = kind.to_lowercase() + "s";
        server.put(&json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {
                "group": group,
                "names": {"kind": kind, "plural": plural},
                "scope": scope,
                "versions": [{"name": "v1", "served": true, "storage": true}],
            },
        }));
    }
    for namespace in [
        "a",
        "b",
        "no",
        "system",
        "my-system",
        "kube-system",
        "team-a",
        "team-b",
    ] {
        let env = if namespace == "team-a" { "prod" } else { "dev" };
        server.put(&json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": namespace, "labels": {"env": env}},
        }));
        for (api_version, kind) in [
            ("v1", "ConfigMap"),
            ("v1", "Secret"),
            ("apps/v1", "Deployment"),
            ("witness.example/v1", "Tenant"),
        ] {
            put_objects(&server, api_version, kind, Some(namespace));
        }
    }
    put_objects(&server, "v1", "Node", None);
    put_objects(&server, "witness.example/v1", "Region", None);
    server
}

fn put_objects(server: &ApiServer, api_version: &str, kind: &str, namespace: Option<&str>) {
    for (name, labels) in [
        ("bare", json!({})),
        (
            "tls",
            json!({"a": "b", "c": "1", "d": "", "left": "", "managed-by": "me"}),
        ),
        (
            "webhook-tls",
            json!({"managed-by": "my-controller", "tier": "web", "version": "1"}),
        ),
        (
            "canary",
            json!({"tier": "api", "canary": "", "skip": "", "right": ""}),
        ),
    ] {
        let mut object = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"name": name, "labels": labels, "annotations": {"note": "kept"}},
            "data": {"key": "dGV4dA=="},
            "spec": {"replicas": 1},
            "status": {"replicas": 1},
        });
        if let Some(namespace) = namespace {
            object["metadata"]["namespace"] = json!(namespace);
        }
        server.put(&object);
    }
}
