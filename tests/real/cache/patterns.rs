//! Patterns, on a server with a dead API.

use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use kube_cache::{Cache, Error, State};
use serde_json::json;

use crate::support::caches::{assert_is, builder, keys, synced};
use crate::support::owned::{create_owned, create_workload};
use crate::support::{Options, RealServer, crd, eventually, eventually_async, policy_rule};

fn unready(cache: &Cache) -> Vec<String> {
    let branches = cache.health().branches.into_iter();
    branches
        .filter(|branch| branch.state != State::Ready)
        .map(|branch| branch.kind)
        .collect()
}

#[tokio::test]
async fn every_kind_syncs_under_the_plans_rights_whatever_is_forbidden_or_dead() {
    let server = RealServer::start(Options::default()).await;
    let (admin, user, namespace) = (
        server.admin(),
        server.user(),
        &server.namespace("every").await,
    );
    create_workload(&admin, namespace, "web").await;
    create_workload(&admin, &server.namespace("other").await, "web").await;
    let services = GroupVersionKind::gvk("apiregistration.k8s.io", "v1", "APIService");
    let services = Api::<DynamicObject>::all_with(admin.clone(), &ApiResource::from_gvk(&services));
    let dead = json!({"metadata": {"name": "v1.dead.example.com"}, "spec": {
        "group": "dead.example.com", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 1,
        "insecureSkipTLSVerify": true, "service": {"namespace": "default", "name": "missing"},
    }});
    services
        .create(&Default::default(), &serde_json::from_value(dead).unwrap())
        .await
        .unwrap();

    // Each term is one that only some kinds have.
    let fields = format!(
        "spec.nodeName={namespace},metadata.namespace!=x,spec.unschedulable!=true,status.phase!=x,\
         source!=x,spec.signerName!=x,spec.driver!=x,type!=x"
    );
    let yaml =
        &format!("{{excludeNamespaces: [left-out], kinds: {{'*': {{fields: '{fields}'}}}}}}");
    let plan = async || builder(yaml).plan(&admin).await.unwrap();
    eventually_async("the plan names the dead API", async || {
        plan().await.warnings().concat().contains("dead")
    })
    .await;
    let rights = plan()
        .await
        .rights()
        .into_iter()
        .filter(|right| right.resource() != "secrets");
    let names = rights.map(|right| format!("{}.{}", right.resource(), right.group()));
    let names = names.chain(["*.late.example.com".to_owned()]);
    let rules: Vec<_> = names
        .map(|name| policy_rule(&name, &["list", "watch"]))
        .collect();
    server.grant(&user, None, &rules).await;

    let cache = synced(
        builder(yaml),
        kube_cache::http2::client(server.config(&user)).unwrap(),
    )
    .await;
    assert!(cache.health().is_ready());
    eventually("all else has synced", || {
        unready(&cache) == ["secrets", "*.dead.example.com"]
    })
    .await;
    assert_is!(
        cache.dynamic("secrets").unwrap().query().count(),
        Err(Error::NotSynced { .. })
    );
    assert_eq!(
        keys(cache.dynamic("pods").unwrap().query()),
        [format!("{namespace}/web-1-x")]
    );
    assert_eq!(cache.dynamic("deploy").unwrap().query().count().unwrap(), 2);
    let versions = |plural| {
        Vec::from_iter(
            cache
                .kinds()
                .into_iter()
                .filter(|kind| kind.plural == plural)
                .map(|kind| kind.api_version),
        )
    };
    assert_eq!(
        (versions("events"), versions("horizontalpodautoscalers")),
        (vec!["v1".to_owned()], vec!["autoscaling/v2".to_owned()])
    );
    assert!(versions("componentstatuses").is_empty());

    let widgets = server
        .install_crd(&crd("late.example.com", "Widget", true))
        .await;
    create_owned(
        &admin,
        (namespace, "new"),
        "late.example.com/v1 Widget",
        None,
    )
    .await;
    let count = || cache.dynamic(&widgets)?.query().count();
    eventually("the new kind is cached", || {
        count().is_ok_and(|count| count == 1)
    })
    .await;
    server.remove_crd(&widgets).await;
    services
        .delete("v1.dead.example.com", &Default::default())
        .await
        .unwrap();
    eventually("both have gone", || {
        versions("widgets").is_empty() && unready(&cache) == ["secrets"]
    })
    .await;
}
