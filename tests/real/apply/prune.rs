//! `Applier::prune`, with which an operator removes children.

use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::{DeleteParams, Patch, PostParams};
use kube::{Api, Client, Resource, ResourceExt};
use kube_cache::{
    Cache, Kind, ObjectName, Replicas, Rule,
    apply::{Applier, Error, Outcome},
    testing::{ApiServer, Fault},
};
use serde_json::{Value, json};

use crate::support::{
    RealServer,
    caches::synced,
    objects::{config_map, write},
};

fn child_of(owner: &impl Resource<DynamicType = ()>, key: &str, labels: &str) -> ConfigMap {
    let mut child = config_map(key, labels, "");
    child
        .owner_references_mut()
        .extend(owner.controller_owner_ref(&()));
    child
}

/// Makes a ConfigMap that controls others, which have these names.
async fn family(client: &Client, namespace: &str, children: &[&str]) -> ConfigMap {
    let owner = write(client, &config_map(&format!("{namespace}/owner"), "", "")).await;
    for name in children {
        let child = child_of(&owner, &format!("{namespace}/{name}"), "");
        create(client, "me", &child).await;
    }
    owner
}

async fn create(client: &Client, manager: &str, child: &ConfigMap) {
    let api = Api::namespaced(client.clone(), &child.namespace().unwrap());
    let params = PostParams {
        field_manager: Some(manager.into()),
        dry_run: false,
    };
    api.create(&params, child).await.unwrap();
}

async fn edit(client: &Client, namespace: &str, name: &str, metadata: Value) {
    let api = Api::<ConfigMap>::namespaced(client.clone(), namespace);
    let patch = Patch::Merge(json!({"metadata": metadata}));
    api.patch(name, &Default::default(), &patch).await.unwrap();
}

async fn applier(client: Client, namespace: &str, rule: Rule) -> (Cache, Applier) {
    let builder = Cache::builder()
        .namespace(namespace, rule)
        .kind(Kind::<ConfigMap>::new());
    let cache = synced(builder, client).await;
    let applier = Applier::new::<ConfigMap>(&cache, "me");
    (cache, applier)
}

fn names(deleted: &[ObjectName]) -> Vec<&str> {
    deleted.iter().map(ObjectName::name).collect()
}

#[tokio::test]
async fn only_controlled_objects_that_are_not_kept_go() {
    let server = RealServer::shared().await;
    for rule in [
        Rule::new(),
        Rule::new().metadata_only(),
        Rule::new().keep(["/data"]),
    ] {
        let (admin, namespace) = (server.admin(), server.namespace("prune").await);
        let owner = family(&admin, &namespace, &["held", "kept", "shared", "unwanted"]).await;
        edit(
            &admin,
            &namespace,
            "shared",
            json!({"ownerReferences": [owner.owner_ref(&())]}),
        )
        .await;
        edit(
            &admin,
            &namespace,
            "held",
            json!({"finalizers": ["example.com/hold"]}),
        )
        .await;
        let (cache, applier) = applier(admin, &namespace, rule).await;

        let deleted = applier.prune(&owner, &["kept"]).await.unwrap();
        assert_eq!(names(&deleted), ["held", "unwanted"]);
        assert!(applier.prune(&owner, &["kept"]).await.unwrap().is_empty());
        let api = Api::<ConfigMap>::namespaced(cache.cached_client(), &namespace);
        let left = api.list_metadata(&Default::default()).await.unwrap();
        let left: Vec<_> = left.iter().map(ResourceExt::name_any).collect();
        assert_eq!(left, ["held", "kept", "owner", "shared"]);
    }
}

#[tokio::test]
async fn all_our_children_go_whatever_the_cache_holds_and_another_operators_stay() {
    let server = RealServer::shared().await;
    for rule in [
        Rule::new(),
        Rule::new().labels("app=ours"),
        Rule::new().labels("app=ours,tier"),
        Rule::new().exclude_labels("!app"),
        Rule::new().names(["labelled"]),
        Rule::new().fields("metadata.name!=unlabelled"),
    ] {
        let (admin, namespace) = (server.admin(), server.namespace("prune").await);
        let owner = family(&admin, &namespace, &["unlabelled"]).await;
        let child = |name, labels| child_of(&owner, &format!("{namespace}/{name}"), labels);
        create(&admin, "me", &child("labelled", "app=ours")).await;
        create(&admin, "another", &child("theirs", "app=ours")).await;
        let (_cache, applier) = applier(admin, &namespace, rule).await;
        let label = json!({"metadata": {"namespace": namespace, "name": "theirs", "labels": {"seen": "1"}}});
        applier.apply(&label).await.unwrap();
        let deleted = applier.prune(&owner, &[]).await.unwrap();
        assert_eq!(names(&deleted), ["labelled", "unlabelled"]);
    }
}

#[tokio::test]
async fn the_children_of_an_owner_that_is_orphaning_them_stay() {
    let server = RealServer::shared().await;
    for (params, expected) in [(DeleteParams::orphan(), 0), (DeleteParams::foreground(), 1)] {
        let (admin, namespace) = (server.admin(), server.namespace("prune").await);
        let before = family(&admin, &namespace, &["child"]).await;
        let (_cache, applier) = applier(admin.clone(), &namespace, Rule::new()).await;
        let api = Api::<ConfigMap>::namespaced(admin, &namespace);
        let during = api.delete("owner", &params).await.unwrap().unwrap_left();
        let mut deleted = applier.prune(&before, &[]).await.unwrap();
        deleted.extend(applier.prune(&during, &[]).await.unwrap());
        assert_eq!(deleted.len(), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_cache_that_is_behind_causes_no_wrong_delete_and_hides_none() {
    let server = ApiServer::new();
    let client = server.client();
    server.put(&config_map("a/first", "", ""));
    let owner = family(&client, "a", &["changed", "gone", "released"]).await;
    let (_cache, applier) = applier(client.clone(), "a", Rule::new()).await;
    let applied = child_of(&owner, "a/applied", "");
    applier.apply(&applied).await.unwrap();

    server.pause_watches(true);
    edit(&client, "a", "changed", json!({"labels": {"new": "yes"}})).await;
    edit(&client, "a", "released", json!({"ownerReferences": null})).await;
    server.remove("configmaps", "a", "gone");
    let deleted = applier.prune(&owner, &[]).await.unwrap();
    assert_eq!(names(&deleted), ["applied", "changed"]);
    assert!(server.get("configmaps", "a", "released").is_some());
    assert_eq!(
        applier.apply(&applied).await.unwrap().outcome(),
        Outcome::Created
    );
}

#[tokio::test(start_paused = true)]
async fn it_says_why_it_fails_and_sends_nothing_needless() {
    let server = ApiServer::new();
    server.put(&config_map("a/first", "", ""));
    let owner = family(&server.client(), "a", &["one", "two"]).await;
    let (_cache, applier) = applier(server.client(), "a", Rule::new()).await;
    server.take_requests();

    assert!(
        applier
            .prune(&owner, &["one", "two"])
            .await
            .unwrap()
            .is_empty()
    );
    let no_uid = applier.prune(&config_map("a/owner", "", ""), &[]).await;
    assert!(matches!(no_uid, Err(Error::InvalidObject { .. })));
    let not_cached = applier
        .prune(&server.put(&config_map("b/owner", "", "")), &[])
        .await;
    assert!(matches!(not_cached, Err(Error::Cache { .. })));
    assert!(
        server
            .requests()
            .iter()
            .all(|request| request.verb() == "watch")
    );

    server.intercept_next(1, Fault::status(403), |request| request.verb() == "delete");
    assert_eq!(
        applier.prune(&owner, &[]).await.unwrap_err().code(),
        Some(403)
    );
    assert!(server.get("configmaps", "a", "one").is_some());
    assert!(server.get("configmaps", "a", "two").is_none());
}

#[tokio::test(start_paused = true)]
async fn a_child_that_was_just_applied_goes_before_the_cache_has_it() {
    let server = ApiServer::new();
    let owner = server.put(&config_map("a/owner", "", ""));
    let (_cache, applier) = applier(server.client(), "a", Rule::new()).await;
    server.pause_watches(true);
    for name in ["a/kept", "a/new"] {
        applier.apply(&child_of(&owner, name, "")).await.unwrap();
    }
    assert_eq!(
        names(&applier.prune(&owner, &["kept"]).await.unwrap()),
        ["new"]
    );
    server.take_requests();
    assert!(applier.prune(&owner, &["kept"]).await.unwrap().is_empty());
    assert!(server.requests().iter().map(|r| r.verb()).eq(["list"]));
    assert_eq!(names(&applier.prune(&owner, &[]).await.unwrap()), ["kept"]);
}

#[tokio::test(start_paused = true)]
async fn the_cache_answers_lists_again_after_a_delete_whether_or_not_it_was_refused() {
    let server = ApiServer::new();
    server.put(&config_map("a/first", "", ""));
    let owner = family(&server.client(), "a", &["gone", "there"]).await;
    let (cache, applier) = applier(server.client(), "a", Rule::new()).await;
    server.pause_watches(true);
    server.remove("configmaps", "a", "gone");
    assert_eq!(names(&applier.prune(&owner, &[]).await.unwrap()), ["there"]);
    server.pause_watches(false);

    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), "a");
    api.list(&Default::default()).await.unwrap();
    server.take_requests();
    assert_eq!(api.list(&Default::default()).await.unwrap().items.len(), 2);
    assert!(server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_owner_needs_its_children_on_this_replica() {
    for (rule, expected) in [(Rule::new(), None), (Rule::new().every_replica(), Some(2))] {
        let server = ApiServer::new();
        let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "one"}});
        let owner: Node = serde_json::from_value(server.put(&node)).unwrap();
        for namespace in ["a", "b"] {
            server.put(&config_map(&format!("{namespace}/first"), "", ""));
            create(
                &server.client(),
                "me",
                &child_of(&owner, &format!("{namespace}/child"), ""),
            )
            .await;
        }
        let builder = Cache::builder()
            .kind(Kind::<ConfigMap>::new().rule(rule))
            .replicas(Replicas::shard("a", "group"));
        let cache = synced(builder, server.client()).await;
        match Applier::new::<ConfigMap>(&cache, "me")
            .prune(&owner, &[])
            .await
        {
            Err(Error::InvalidObject { .. }) => assert_eq!(expected, None),
            deleted => assert_eq!(Some(deleted.unwrap().len()), expected),
        }
    }
}
