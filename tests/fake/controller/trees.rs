//! Walks along owners that become triggers.

use kube_cache::Object;

use super::*;
use crate::support::{caches::builder, crd};

fn child_of(owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    let reference =
        json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
    json!({"metadata": {"ownerReferences": [reference]}})
}

/// Its reconciles walk from their own Deployment.
async fn walking(walk: fn(Object<Deployment>)) -> (Rig, Running, Value) {
    let rig = Rig::synced(server_with(&["a/web", "a/db"]), builder("kinds: ['*']")).await;
    rig.server.set_garbage_collection(false);
    let (reader, web) = (
        rig.deployments(),
        rig.server.get("deploy", "a", "web").unwrap(),
    );
    let running = Running::with(rig.controller().track_reads(), move |own| {
        walk(
            reader
                .lookup(&own.namespace(), &own.name_any())
                .unwrap()
                .found()
                .unwrap(),
        );
        async { Ok(Action::await_change()) }
    });
    (rig, running.settled().await, web)
}

#[tokio::test(start_paused = true)]
async fn a_change_anywhere_in_a_tree_triggers_its_reader_and_no_other_does() {
    let (rig, running, web) = walking(|own| drop(own.tree().unwrap())).await;
    let secret = rig
        .server
        .put(&object("v1", "Secret", "a/key", child_of(&web)));
    assert_eq!(running.results().await, ["a/web"]);
    assert_eq!(
        rig.put(&running, "a/grandchild", child_of(&secret)).await,
        ["a/web"]
    );
    assert_eq!(rig.put(&running, "a/stranger", data("x")).await, NOTHING);
    assert_eq!(
        rig.put(&running, "a/grandchild", data("disowned")).await,
        ["a/web"]
    );
    assert_eq!(
        rig.put(&running, "a/grandchild", data("again")).await,
        NOTHING
    );

    rig.server.put(&crd("example.com", "Widget", true));
    assert!(
        running
            .results_after(seconds(10))
            .await
            .contains(&"a/web".to_owned())
    );
    rig.server.put(&object(
        "example.com/v1",
        "Widget",
        "a/late",
        child_of(&web),
    ));
    assert_eq!(running.results().await, ["a/web"]);
    rig.server.remove("secrets", "a", "key");
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_of_an_owner_triggers_the_reader_of_a_root() {
    let (rig, running, _) = walking(|own| drop(own.root())).await;
    let top = rig.server.put(&object("v1", "Secret", "a/top", json!({})));
    let middle = rig.server.put(&config_map("a/middle", child_of(&top)));
    rig.server.put(&deployment("a/web", child_of(&middle)));
    assert_eq!(running.results().await, ["a/web"]);
    rig.server.remove("secrets", "a", "top");
    assert_eq!(running.results().await, ["a/web"]);
    assert_eq!(rig.put(&running, "a/stranger", data("x")).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_could_not_be_read_triggers_once_it_can() {
    let server = server_with(&["a/web"]);
    server.forbid_kind("secrets");
    let rig = Rig::synced(server, builder("kinds: ['*', deploy]")).await;
    let reader = rig.deployments();
    let running = Running::with(rig.controller().track_reads(), move |_| {
        reader
            .lookup("a", "web")
            .unwrap()
            .found()
            .unwrap()
            .tree()
            .unwrap();
        async { Ok(Action::await_change()) }
    });
    assert_eq!(running.results_after(seconds(600)).await, ["a/web"]);
    rig.server.allow_kind("secrets");
    assert_eq!(running.results_after(seconds(330)).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_kind_holds_back_only_the_trees_that_it_has_a_part_in() {
    let (rig, running, web) = walking(|own| drop(own.tree().unwrap())).await;
    rig.server
        .put(&object("v1", "Secret", "a/key", child_of(&web)));
    assert_eq!(running.results().await, ["a/web"]);
    let refuses = Arc::new(std::sync::atomic::AtomicBool::new(true));
    let is_on = refuses.clone();
    rig.server.intercept(move |request| {
        let fails =
            request.resource() == "secrets" && is_on.load(std::sync::atomic::Ordering::Relaxed);
        fails.then(|| kube_cache::testing::Fault::status(500))
    });
    rig.server.disconnect();
    running.results_after(seconds(20)).await;
    for name in ["a/web", "a/db"] {
        rig.server
            .put(&deployment(name, json!({"spec": {"replicas": 7}})));
    }
    assert_eq!(running.results().await, ["a/db"]);
    refuses.store(false, std::sync::atomic::Ordering::Relaxed);
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn another_selector_for_a_kind_without_children_triggers_the_readers_of_trees() {
    let (rig, running, _) = walking(|own| drop(own.tree().unwrap())).await;
    crate::support::caches::reconfigured(&rig.cache, "kinds: {'*': , secrets: {labels: a=b}}")
        .await;
    let mut ran = running.results().await;
    ran.sort();
    ran.dedup();
    assert_eq!(ran, ["a/db", "a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_left_is_followed_again_when_it_is_back() {
    let (rig, running, web) = walking(|own| drop(own.tree().unwrap())).await;
    for round in 0..2 {
        rig.server.put(&crd("example.com", "Widget", true));
        running.results_after(seconds(10)).await;
        rig.server.put(&object(
            "example.com/v1",
            "Widget",
            "a/child",
            child_of(&web),
        ));
        assert_eq!(running.results().await, ["a/web"], "{round}");
        rig.server.remove("crd", "", "widgets.example.com");
        running.results_after(seconds(20)).await;
        rig.server
            .put(&crd("example.com", &format!("Other{round}"), true));
        running.results_after(seconds(10)).await;
    }
}
