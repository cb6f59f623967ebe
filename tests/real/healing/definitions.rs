//! Custom resources whose scope or version changes under a running cache.

use kube_cache::{Failure, Scope, State};

use super::{Scene, comes_to_be, sorted_events};
use crate::support::caches::{assert_is, changes, comes_to_hold};
use crate::support::objects::delete_as;
use crate::support::{eventually_async, within};

/// How the cache first meets an object of the new scope.
#[derive(Clone, Copy, PartialEq)]
enum Met {
    InAList,
    InAWatch,
}

/// The cache's requests are held meanwhile, so none of them finds the kind missing.
async fn change_scope(was_namespaced: bool, met: Met) {
    let scene = Scene::new().await;
    let (old, new) = match was_namespaced {
        true => ("$a/old", "new"),
        false => ("old", "$a/new"),
    };
    let widgets = scene.install("Widget", was_namespaced).await;
    scene.put(&widgets, old, "").await;
    let cache = scene.cache("kinds: [widgets.$own.example.com]").await;
    let reader = cache.dynamic(&widgets).unwrap();
    let mut events = changes(&reader);

    scene.cut_off(&cache).await;
    scene.server.remove_crd(&widgets).await;
    scene.install("Widget", !was_namespaced).await;
    if met == Met::InAWatch {
        scene.proxy.heal();
        comes_to_hold(&reader, &scene.each(&[])).await;
        comes_to_be(&reader, State::Ready).await;
    }
    scene.put(&widgets, new, "").await;
    scene.proxy.heal();

    comes_to_hold(&reader, &scene.each(&[new])).await;
    comes_to_be(&reader, State::Ready).await;
    assert_eq!(reader.is_namespaced(), !was_namespaced);
    let namespace = (!was_namespaced).then_some(scene.namespace());
    assert!(reader.get(namespace, "new").unwrap().is_some());
    within("a refresh", cache.refresh()).await.unwrap();
    let expected = scene.each(&[&format!("Added {new}"), &format!("Deleted {old}")]);
    assert_eq!(sorted_events(&mut events, 2).await, expected);
}

#[tokio::test]
async fn a_namespaced_kind_is_made_again_cluster_scoped() {
    tokio::join!(
        change_scope(true, Met::InAList),
        change_scope(true, Met::InAWatch)
    );
}

#[tokio::test]
async fn a_cluster_scoped_kind_is_made_again_namespaced() {
    tokio::join!(
        change_scope(false, Met::InAList),
        change_scope(false, Met::InAWatch)
    );
}

#[tokio::test]
async fn an_optional_kind_with_the_wrong_scope_fails_alone_until_it_is_mended() {
    let scene = Scene::new().await;
    let yaml = "
        kinds:
          widgets.$own.example.com: {optional: true, namespaces: [$a]}
          gadgets.$own.example.com: {optional: true}";
    let cache = scene.cache(yaml).await;
    let [misfit, later] = ["widgets.$own.example.com", "gadgets.$own.example.com"]
        .map(|name| cache.dynamic(scene.fill(name)).unwrap());

    let widgets = scene.install("Widget", false).await;
    let gadgets = scene.install("Gadget", true).await;
    scene.put(&gadgets, "$a/gadget", "").await;
    comes_to_hold(&later, &scene.each(&["$a/gadget"])).await;
    comes_to_be(&misfit, State::Failed).await;
    let health = misfit.health().remove(0);
    assert_eq!(health.scope, Scope::Undecided);
    assert!(health.to_string().contains("cluster-scoped"), "{health}");
    assert_is!(health.failure, Some(Failure::Misconfigured(_)));
    assert!(misfit.list().is_err());
    assert!(!cache.health().is_ready());

    scene.server.remove_crd(&widgets).await;
    scene.install("Widget", true).await;
    scene.put(&widgets, "$a/widget", "").await;
    comes_to_hold(&misfit, &scene.each(&["$a/widget"])).await;
    within("it is ready", cache.ready()).await.unwrap();
}

#[tokio::test]
async fn a_delete_while_the_cached_version_stops_being_served_is_a_delete() {
    let scene = Scene::new().await;
    let mut definition = scene.two_versions();
    let widgets = scene.server.install_crd(&definition).await;
    for key in ["$a/deleted", "$a/kept"] {
        scene.put(&widgets, key, "").await;
    }
    let cache = scene.cache("kinds: [widgets.$own.example.com]").await;
    let reader = cache
        .dynamic(scene.fill("widgets.$own.example.com"))
        .unwrap();
    assert_eq!(reader.resource().unwrap().version, "v2");
    let mut events = changes(&reader);

    scene.cut_off(&cache).await;
    definition.spec.versions[1].served = false;
    scene.server.install_crd(&definition).await;
    let (admin, second) = (&scene.admin, scene.fill("$own.example.com/v2"));
    let is_gone = async || admin.list_api_group_resources(&second).await.is_err();
    eventually_async("v2 is no longer served", is_gone).await;
    delete_as(admin, &widgets, &scene.fill("$a/deleted")).await;
    scene.proxy.heal();

    comes_to_hold(&reader, &scene.each(&["$a/kept"])).await;
    let expected = scene.each(&["Deleted $a/deleted", "Updated $a/kept"]);
    assert_eq!(sorted_events(&mut events, 2).await, expected);
    let kept = reader.get(scene.namespace(), "kept").unwrap().unwrap();
    assert_eq!(
        kept.types.as_ref().unwrap().api_version,
        widgets.api_version
    );
}
