//! Planning without a server, and adding rights to a plan's, as an operator does to print its roles.

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{Node, Secret},
};
use kube::core::PartialObjectMeta;
use kube_cache::{Cache, Error, Grantee, Kind, Replicas, Right, Rule};
use serde_json::json;

use crate::support::RealServer;

#[tokio::test]
async fn an_offline_plan_has_the_rights_that_discovery_gives() {
    let builder = Cache::builder()
        .namespaces(["a", "b"])
        .kind(Kind::<Node>::new())
        .kind(Kind::<PartialObjectMeta<Secret>>::new())
        .kind(Kind::<Deployment>::new().selected_namespaces("env=prod", Rule::new()))
        .replicas(Replicas::shard("home", "group"));
    let online = builder.plan(&RealServer::shared().await.admin()).await;
    let rights = builder.plan_offline().unwrap().rights();
    assert_eq!(rights, online.unwrap().rights());
    assert_eq!(rights.len(), 6, "{rights:?}");
}

#[test]
fn an_offline_plan_refuses_mistakes_and_kinds_without_a_type() {
    for (builder, words) in [
        (Cache::builder().kind(Kind::named("nodes")), "kinds.nodes"),
        (
            Cache::builder()
                .namespaces(["No"])
                .kind(Kind::<Secret>::new()),
            "not a namespace name",
        ),
    ] {
        let error = builder.plan_offline().unwrap_err();
        assert!(matches!(error, Error::Config(_)), "{error}");
        assert!(error.to_string().contains(words), "{error}");
    }
}

#[test]
fn added_rights_join_the_role_of_their_namespace() {
    let builder = Cache::builder()
        .namespaces(["a", "b"])
        .kind(Kind::<Secret>::new());
    let more = [
        Right::new::<Secret>(&["patch"]).within("a"),
        Right::new::<Deployment>(&["patch"]).subresource("status"),
    ];
    let plan = builder.plan_offline().unwrap();
    let manifests = plan.rbac_with("me", &Grantee::user("me"), more).manifests();
    let kinds: Vec<_> = manifests
        .iter()
        .map(|object| object["kind"].as_str().unwrap())
        .collect();
    assert_eq!(
        kinds,
        [
            "ClusterRole",
            "ClusterRoleBinding",
            "Role",
            "RoleBinding",
            "Role",
            "RoleBinding"
        ]
    );
    let status =
        json!({"apiGroups": ["apps"], "resources": ["deployments/status"], "verbs": ["patch"]});
    assert_eq!(manifests[0]["rules"], json!([status]));
    assert_eq!(manifests[2]["metadata"]["namespace"], "a");
    assert_eq!(manifests[2]["rules"][1]["verbs"], json!(["patch"]));
}
