//! What the server is asked for, and the rights that this takes.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::PolicyRule;
use kube::Api;
use kube_cache::{Error, Failure, Grantee, Plan, State};
use serde_json::json;

use super::Site;
use crate::support::caches::{assert_is, branch, comes_to_hold, keys};
use crate::support::objects::{label_namespace, object, write};
use crate::support::{eventually, eventually_async, policy_rule, within};

#[tokio::test]
async fn the_server_does_the_filtering() {
    let site = Site::new().await;
    site.put("$a/plain", "", "").await;
    site.put("$b/labelled", "managed-by=$own", "").await;
    site.put("$b/plain", "", "").await;
    let yaml = "
        defaults: {labels: managed-by=$own}
        namespaces: {$a: {labels: ''}}
        otherNamespaces: {}
        kinds: [configmaps]";
    let (cache, reader) = site.config_maps(yaml).await;
    assert_eq!(
        keys(reader.query()),
        site.each(&["$a/plain", "$b/labelled"])
    );

    site.open_watches("configmaps", 2).await;
    for request in site.requests("configmaps") {
        let selectors = ["labelSelector", "fieldSelector"].map(|name| request.parameter(name));
        let expected = match &*request.namespace {
            "" => ["managed-by=$own", "metadata.namespace!=$a"].map(|s| Some(site.fill(s))),
            _ => [None, None],
        };
        assert_eq!(selectors, expected, "{request:?}");
    }
    site.put("$c/plain", "", "").await;
    site.put("$c/labelled", "managed-by=$own", "").await;
    comes_to_hold(
        &reader,
        &site.each(&["$a/plain", "$b/labelled", "$c/labelled"]),
    )
    .await;
    assert_eq!(branch(&cache, None).events, 1);

    drop(cache);
    site.open_watches("configmaps", 0).await;
}

#[tokio::test]
async fn roles_in_three_namespaces_are_enough_by_name_or_by_narrowing() {
    let site = Site::without_rights().await;
    for namespace in &site.namespaces {
        site.server
            .grant_watch(&site.user, Some(namespace), &["configmaps"])
            .await;
        site.put(&format!("{namespace}/x"), "", "").await;
    }
    for yaml in [
        "{namespaces: [$a, $b, $c], kinds: [configmaps]}",
        "{narrowTo: [$a, $b, $c], kinds: {configmaps: {singleWatch: true}}}",
        "{narrowTo: [$b, $c, default], kinds: {cm: {namespaces: [$a], otherNamespaces: {}}},
          excludeNamespaces: [default]}",
    ] {
        let (_cache, reader) = site.config_maps(yaml).await;
        assert_eq!(keys(reader.query()), site.each(&["$a/x", "$b/x", "$c/x"]));
        assert_is!(
            reader.get("default", "x"),
            Err(Error::NamespaceNotCached { .. })
        );
        site.open_watches("configmaps", 3).await;
    }
    for request in site.requests("configmaps") {
        assert!(site.namespaces.contains(&request.namespace), "{request:?}");
        assert_ne!(request.code, Some(403));
    }
}

/// Each rule of the generated roles, with its namespace.
fn rules(plan: &Plan) -> Vec<(Option<String>, PolicyRule)> {
    let rbac = plan.rbac("unused", &Grantee::user("unused"));
    let wide = rbac.cluster_role().map(|(role, _)| (&None, &role.rules));
    let roles = rbac.roles().iter();
    let roles = roles.map(|(role, _)| (&role.metadata.namespace, &role.rules));
    let each = roles.chain(wide).flat_map(|(namespace, rules)| {
        rules
            .iter()
            .flatten()
            .map(|rule| (namespace.clone(), rule.clone()))
    });
    each.collect()
}

#[tokio::test]
async fn exactly_the_generated_rights_sync_and_one_rule_fewer_does_not() {
    let yaml = "
        namespaces: [$a, $b]
        kinds:
          configmaps: {}
          secrets: {namespaces: {$a: {names: [tls, token]}}}
          nodes: {metadataOnly: true}
          deployments.apps: {selectedNamespaces: [{where: $own}]}";
    let site = Site::without_rights().await;
    let (server, client) = (site.server, site.client());
    label_namespace(&site.admin, &site.namespaces[2], &site.own, Some("")).await;
    let plan = site.builder(yaml).plan(&client).await.unwrap();
    assert_eq!(plan.missing_rights(&client).await.unwrap(), plan.rights());

    let rbac = plan.rbac(&site.own, &Grantee::user(&site.user.name));
    let (role, binding) = rbac.cluster_role().unwrap();
    write(&site.admin, role).await;
    write(&site.admin, binding).await;
    for (role, binding) in rbac.roles() {
        write(&site.admin, role).await;
        write(&site.admin, binding).await;
    }
    let granted = async || plan.missing_rights(&client).await.unwrap().is_empty();
    eventually_async("the preflight check passes", granted).await;
    let before = server.audit(&site.user).len();
    let _cache = site.cache(yaml).await;
    site.open_watches("secrets", 2).await;
    site.open_watches("deployments", 1).await;
    let since = server.audit(&site.user).split_off(before);
    assert!(since.iter().all(|r| r.code != Some(403)));

    let rules = rules(&plan);
    assert!(rules.len() >= 5, "{rules:?}");
    let without = async |left_out: usize| {
        let user = server.user();
        for (_, (namespace, rule)) in rules.iter().enumerate().filter(|(i, _)| *i != left_out) {
            server
                .grant(&user, namespace.as_deref(), std::slice::from_ref(rule))
                .await;
        }
        let (client, (namespace, rule)) = (server.client(&user), &rules[left_out]);
        let missing = plan.missing_rights(&client).await.unwrap();
        let resources: Vec<_> = missing.iter().map(|right| right.resource()).collect();
        assert_eq!(&resources, rule.resources.as_ref().unwrap());
        assert!(
            missing
                .iter()
                .all(|right| right.namespace() == namespace.as_deref())
        );

        let cache = site.builder(yaml).start(client).await.unwrap();
        let error = within("ready returns", cache.ready()).await.unwrap_err();
        let right = format!("list and watch {}", resources[0]);
        assert!(error.to_string().contains(&right), "{error}");
    };
    join_all((0..rules.len()).map(without)).await;
}

#[tokio::test]
async fn one_forbidden_namespace_among_50_is_named_and_syncs_once_granted() {
    let site = Site::without_rights().await;
    let grant = async |name: &str| {
        site.server
            .grant_watch(&site.user, Some(name), &["configmaps"])
            .await
    };
    let mut names = join_all((0..49).map(async |_| {
        let name = site.server.namespace("tenant").await;
        site.put(&format!("{name}/x"), "", "").await;
        grant(&name).await;
        name
    }))
    .await;
    let forbidden = &site.namespaces[0];
    site.put("$a/x", "", "").await;
    names.push(forbidden.clone());
    let builder = site.builder("kinds: [configmaps]").namespaces(&names);
    let cache = builder.start(site.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();

    let error = within("ready returns", cache.ready()).await.unwrap_err();
    let right = format!("list and watch configmaps in the namespace {forbidden}");
    assert!(error.to_string().contains(&right), "{error}");
    let served = || reader.query().list_partial().unwrap().items.len();
    eventually("the others serve", || served() == 49).await;
    assert!(
        names[..49]
            .iter()
            .all(|name| reader.get(name, "x").unwrap().is_some())
    );
    let health = branch(&cache, Some(forbidden));
    assert_eq!(health.state, State::Failed);
    assert_is!(health.failure, Some(Failure::Forbidden { .. }));

    grant(forbidden).await;
    eventually("it syncs by itself", || cache.health().is_ready()).await;
    assert_eq!(reader.list().unwrap().len(), 50);
}

#[tokio::test]
async fn names_need_rights_to_those_names_only() {
    let site = Site::without_rights().await;
    let a = &site.namespaces[0];
    let rule = PolicyRule {
        resource_names: Some(vec!["tls".into(), "token".into()]),
        ..policy_rule("secrets", &["list", "watch"])
    };
    site.server.grant(&site.user, Some(a), &[rule]).await;
    let put = async |name: &str, labels: &str| {
        let secret: Secret = object(&format!("{a}/{name}"), labels, json!({}));
        write(&site.admin, &secret).await
    };
    put("tls", "left=1").await;
    put("other", "left=1").await;
    let yaml = "{namespaces: [$a], kinds: {secrets: {names: [tls, token], labels: [left, right]}}}";
    let cache = site.cache(yaml).await;
    let reader = cache.reader::<Secret>().unwrap();
    assert_eq!(keys(reader.query()), site.each(&["$a/tls"]));

    let token = put("token", "right=1").await;
    reader
        .wait_for_write(&token, Duration::from_secs(60))
        .await
        .unwrap();
    // Confirming a delete takes no further right.
    let secrets = Api::<Secret>::namespaced(site.admin.clone(), a);
    secrets.delete("tls", &Default::default()).await.unwrap();
    comes_to_hold(&reader, &site.each(&["$a/token"])).await;
    assert!(site.requests("secrets").iter().all(|r| r.code != Some(403)));
}
