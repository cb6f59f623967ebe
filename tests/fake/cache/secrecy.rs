//! A Secret's data is in no error, log or `Debug` output.

use std::fmt::Write;
use std::time::Duration;

use k8s_openapi::api::core::v1::Secret;
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Cache, Index, Kind, Rule, Transform};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Log, is_list, pass};
use crate::support::caches::synced;
use crate::support::objects::object;

/// `hunter2!!`, as the server sends it.
const ENCODED: &str = "aHVudGVyMiEh";

/// serde's message for this misfit quotes the value.
#[derive(Debug, Clone, Deserialize, Serialize, kube::Resource)]
#[resource(inherit = Secret)]
struct Numeric {
    metadata: kube::api::ObjectMeta,
    data: std::collections::BTreeMap<String, u32>,
}
