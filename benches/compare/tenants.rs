//! Thousands of namespaces whose labels change, in the crate's own test server.

use std::time::Duration;

use kube_cache::testing::ApiServer;
use serde_json::json;

use crate::loopback::{self, Responder};
use crate::workload::{PER_NAMESPACE, namespace_of};

/// The selector that the first namespaces match.
pub const SELECTED: &str = "tenant=active";
/// How many Namespace events one step has.
pub const NAMESPACE_EVENTS: usize = 400;
/// How many namespaces there are beyond those that a case starts with.
pub const SPARE: usize = NAMESPACE_EVENTS / 2;
/// The pause after each change of scope. A cache that got them all at once could share their cost.
pub const PACE: Duration = Duration::from_millis(10);

pub fn namespace(number: usize) -> String {
    namespace_of(number * PER_NAMESPACE)
}

/// Namespaces that hold one tiny ConfigMap each.
pub struct Tenants {
    server: ApiServer,
    selected: usize,
}

impl Tenants {
    pub fn new(selected: usize) -> Self {
        let server = ApiServer::new();
        let tenants = Self { server, selected };
        for number in 0..selected + SPARE {
            tenants.label(number, if number < selected { "active" } else { "idle" });
            tenants.server.put(&json!({
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"namespace": namespace(number), "name": "settings"},
                "data": {"tenant": namespace(number)},
            }));
        }
        tenants
    }

    fn label(&self, number: usize, tenant: &str) {
        self.server.put(&json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": namespace(number), "labels": {"tenant": tenant}},
        }));
    }

    /// Changes the labels of namespaces that are not selected before or after.
    pub async fn relabel_unselected(&self) {
        for event in 0..NAMESPACE_EVENTS {
            self.label(self.selected + event % SPARE, &format!("idle-{event}"));
            tokio::time::sleep(PACE).await;
        }
    }

    /// Takes one namespace out of the selection and another into it, in turns, so that it keeps its
    /// size. Returns the last one to enter.
    pub async fn shift_selection(&self) -> String {
        for first in 0..SPARE {
            for (number, tenant) in [(first, "idle"), (first + self.selected, "active")] {
                self.label(number, tenant);
                tokio::time::sleep(PACE).await;
            }
        }
        namespace(self.selected + SPARE - 1)
    }

    pub fn responder(&self) -> impl Responder + use<> {
        loopback::from_server(&self.server)
    }
}
