//! A cache config in a custom resource, held the way that the manual shows.

use kube::{Api, CustomResource, CustomResourceExt};
use kube_cache::{Config, Kind, Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::support::RealServer;

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(group = "nested.example.com", version = "v1", kind = "Operator")]
struct OperatorSpec {
    #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    cache: serde_json::Value,
}

#[tokio::test]
async fn a_config_comes_back_whole_from_a_custom_resource() {
    let server = RealServer::shared().await;
    server.install_crd(&Operator::crd()).await;
    let cache = json!({"namespaces": {"a": {}}, "kinds": {"cm": {"labels": ["", {"v": "1.10"}]}}});
    let operator = Operator::new("main", OperatorSpec { cache });
    let stored = Api::all(server.admin())
        .create(&Default::default(), &operator)
        .await
        .unwrap();

    let kind = Kind::named("cm").rule(Rule::new().labels_any_of(["", "v=1.10"]));
    assert_eq!(
        Config::try_from(&stored.spec.cache),
        Ok(Config::new().namespaces(["a"]).kind(kind))
    );
}
