//! What the test binaries and the benchmarks share.
// Each binary that includes this module uses only a part of it.
#![allow(dead_code, unused_imports, unused_macros)]

pub mod binaries;
pub mod caches;
pub mod churn;
mod cluster;
mod example;
pub mod inspect;
mod log;
pub mod managers;
pub mod objects;
pub mod owned;
mod process;
mod real_server;
pub mod replica;
mod seeds;
mod wait;

use k8s_openapi::api::apps::v1::{Deployment, DeploymentSpec};

pub use cluster::{crd, policy_rule, unique};
pub use example::example;
pub use kube_cache::real_server::{AuditEvent, Snapshot as EtcdSnapshot};
pub use log::Log;
pub use process::{Process, pass_with_variables};
pub use real_server::{Options, RealServer, User};
pub use seeds::seeds;
pub use wait::{eventually, eventually_async, within};

/// The field is an `Option` in k8s-openapi 0.28, and not in 0.29.
pub fn spec_of(deployment: &Deployment) -> DeploymentSpec {
    Option::from(deployment.spec.clone()).unwrap_or_default()
}
