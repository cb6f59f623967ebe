//! The custom resource.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// A program that the operator keeps running.
#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "App", namespaced)]
#[kube(
    status = "AppStatus",
    doc = "A program that the operator keeps running."
)]
#[kube(printcolumn = r#"{"name": "Ready", "type": "boolean", "jsonPath": ".status.ready"}"#)]
#[kube(printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#)]
#[serde(rename_all = "camelCase")]
pub struct AppSpec {
    /// The container image.
    pub image: String,
    /// How many Pods to run.
    #[serde(default = "one")]
    #[schemars(range(min = 0, max = 1000))]
    pub replicas: i32,
    /// The port that the program listens on. The App has a Service only while this is set.
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// A ConfigMap in the same namespace. Its keys become environment variables, and the Pods are
    /// replaced when they change.
    #[schemars(regex(pattern = r"^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub config_map: Option<String>,
}

fn one() -> i32 {
    1
}

/// What the operator last found.
#[derive(Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AppStatus {
    /// The generation of the App that this status is about.
    pub observed_generation: Option<i64>,
    /// Whether all Pods are up to date and available.
    pub ready: bool,
    /// How far the App has got, or what holds it up.
    pub message: String,
}
