//! The objects that an App should have. Each holds only the fields that the operator is in charge of.

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Resource, ResourceExt};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::{NAME, app::App};

/// The label by which the cache selects children.
pub const MANAGED_BY: &str = "app.kubernetes.io/managed-by";
/// The label by which a Deployment and a Service select an App's Pods.
const APP: &str = "example.com/app";
/// The annotation that makes a Deployment replace its Pods when their settings change.
pub const SETTINGS_DIGEST: &str = "example.com/settings-digest";

/// Every child has its App's name.
fn metadata(app: &App) -> Value {
    json!({
        "namespace": app.namespace(),
        "name": app.name_any(),
        "labels": {MANAGED_BY: NAME},
        "ownerReferences": [app.controller_owner_ref(&())],
    })
}

/// It has a new password each time. The applier sends that only if the Secret has none.
pub fn secret(app: &App) -> Result<Value, getrandom::Error> {
    let mut random = [0; 24];
    getrandom::fill(&mut random)?;
    let password = BASE64_URL_SAFE_NO_PAD.encode(random);
    Ok(json!({"metadata": metadata(app), "stringData": {"PASSWORD": password}}))
}

pub fn service(app: &App, port: i32) -> Value {
    json!({
        "metadata": metadata(app),
        "spec": {"selector": {APP: app.name_any()}, "ports": [{"port": port, "protocol": "TCP"}]},
    })
}

pub fn deployment(app: &App, settings: Option<&ConfigMap>) -> Value {
    let labels = json!({APP: app.name_any()});
    let mut pod_metadata = json!({"labels": labels});
    let mut environment = vec![json!({"secretRef": {"name": app.name_any()}})];
    if let Some(settings) = settings {
        let digest = Sha256::digest(json!(settings.data).to_string());
        pod_metadata["annotations"] =
            json!({SETTINGS_DIGEST: BASE64_URL_SAFE_NO_PAD.encode(digest)});
        environment.insert(0, json!({"configMapRef": {"name": settings.name_any()}}));
    }
    let container = json!({"name": "app", "image": app.spec.image, "envFrom": environment});
    json!({
        "metadata": metadata(app),
        "spec": {
            "replicas": app.spec.replicas,
            "selector": {"matchLabels": labels},
            "template": {"metadata": pod_metadata, "spec": {"containers": [container]}},
        },
    })
}
