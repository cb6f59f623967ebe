//! The cached client, on ConfigMaps.

mod answers;
mod on_demand;
mod writes;

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::{client::Reason, testing::ApiServer};

use crate::rig::Rig;
use crate::support::{caches::builder, objects::config_map};

impl Rig {
    /// The server has `a/one` with the label `app=x`, and `a/two` and `b/three` without.
    async fn of_config(config: &str) -> Self {
        let server = ApiServer::new();
        for (key, labels) in [("a/one", "app=x"), ("a/two", ""), ("b/three", "")] {
            server.put(&config_map(key, labels, "0"));
        }
        Self::synced(server, builder(config)).await
    }

    async fn whole() -> Self {
        Self::of_config("kinds: {configmaps: {}}").await
    }

    /// The result of one request, and why it went to the server if it did.
    async fn route<T>(&self, request: impl Future<Output = T>) -> (T, Option<Reason>) {
        let counts = || {
            let stats = self.cache.client_stats().into_iter();
            let passed = stats.flat_map(|(kind, stats)| {
                (stats.passed_on.into_iter()).map(move |count| (kind.clone(), count))
            });
            passed.collect::<Vec<_>>()
        };
        let before = counts();
        self.server.take_requests();
        let result = request.await;
        let grown = counts().into_iter().find(|count| !before.contains(count));
        let reason = grown.map(|(_, (reason, _))| reason);
        let mut requests = self.server.requests();
        requests.retain(|request| request.verb() != "watch");
        assert_eq!(requests.is_empty(), reason.is_none(), "{requests:?}");
        (result, reason)
    }

    async fn get(&self, name: &str) -> (Option<String>, Option<Reason>) {
        let (found, reason) = self.route(self.api.get_opt(name)).await;
        let value = |found: ConfigMap| found.data.unwrap()["value"].clone();
        (found.unwrap().map(value), reason)
    }

    async fn list(&self, labels: &str) -> (String, Option<Reason>) {
        let params = kube::api::ListParams::default().labels(labels);
        let (list, reason) = self.route(self.api.list(&params)).await;
        let names = list.unwrap().into_iter().flat_map(|o| o.metadata.name);
        (names.collect::<Vec<_>>().join(" "), reason)
    }
}

fn some(value: &str) -> Option<String> {
    Some(value.to_owned())
}
