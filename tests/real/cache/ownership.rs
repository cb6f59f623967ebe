//! Trees, against the garbage collector.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use kube::{Api, api::DeleteParams, api::DynamicObject};

use crate::support::caches::{builder, synced};
use crate::support::owned::{create_owned, create_workload};
use crate::support::{RealServer, crd, eventually, eventually_async, unique};

#[tokio::test]
async fn the_tree_under_a_deployment_is_what_the_garbage_collector_deletes() {
    let server = RealServer::shared_with_collector().await;
    let (admin, namespace) = (server.admin(), &server.namespace("tree").await);
    let widgets = server
        .install_crd(&crd(
            &format!("{}.example.com", unique("tree")),
            "Widget",
            true,
        ))
        .await;
    let widget = &format!("{} Widget", widgets.api_version);
    for name in ["web", "db"] {
        let [deployment, set, pod] = create_workload(&admin, namespace, name).await;
        create_owned(
            &admin,
            (namespace, &format!("{name}-1-y")),
            "v1 Pod",
            Some(&set),
        )
        .await;
        create_owned(&admin, (namespace, name), "v1 Secret", Some(&deployment)).await;
        let custom = create_owned(&admin, (namespace, name), widget, Some(&pod)).await;
        create_owned(&admin, (namespace, name), "v1 ConfigMap", Some(&custom)).await;
    }
    let yaml = format!("{{kinds: ['*'], namespaces: [{namespace}], excludeKinds: [events]}}");
    let cache = synced(builder(&yaml), admin.clone()).await;
    let kinds = cache.kinds().into_iter();
    let kinds: Vec<_> = kinds
        .filter(|kind| cache.dynamic(kind).unwrap().is_namespaced())
        .collect();
    let on_server = async || {
        let mut all = BTreeSet::new();
        for kind in &kinds {
            let api = Api::<DynamicObject>::namespaced_with(admin.clone(), namespace, kind);
            // Other tests remove their own kinds meanwhile.
            let listed = api
                .list_metadata(&Default::default())
                .await
                .into_iter()
                .flatten();
            all.extend(listed.map(|own| (kind.kind.clone(), own.metadata.name.unwrap())));
        }
        all
    };
    let top = cache
        .dynamic("deploy")
        .unwrap()
        .lookup(namespace, "web")
        .unwrap()
        .found()
        .unwrap();
    cache.dynamic(&widgets).unwrap().ready().await.unwrap();
    let items = top.tree().unwrap().items.into_iter();
    let tree =
        BTreeSet::from_iter(items.map(|own| (own.object.kind(), own.object.name().to_owned())));
    assert_eq!(tree.len(), 7);

    let rest = &on_server().await - &tree;
    let deployments = Api::<Deployment>::namespaced(admin.clone(), namespace);
    deployments
        .delete("web", &DeleteParams::background())
        .await
        .unwrap();
    // No kubelet confirms that a Pod has ended.
    let pods = Api::<k8s_openapi::api::core::v1::Pod>::namespaced(admin.clone(), namespace);
    eventually_async("the collector has deleted just the tree", async || {
        for pod in pods.list(&Default::default()).await.unwrap() {
            if pod.metadata.deletion_timestamp.is_some() {
                drop(
                    pods.delete(
                        &pod.metadata.name.unwrap(),
                        &DeleteParams::default().grace_period(0),
                    )
                    .await,
                );
            }
        }
        on_server().await == rest
    })
    .await;
    eventually("the tree is empty", || top.tree().unwrap().items.len() == 1).await;
    assert!(top.is_deleted() && rest.len() >= 7);
}
