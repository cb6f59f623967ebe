//! A controller carries on while the cache's scope changes.

use kube_cache::Rule;

use super::*;
use crate::support::crd;

const WIDGETS: &str = "widgets.example.com";

fn widget(id: &str, patch: Value) -> Value {
    object("example.com/v1", "Widget", id, patch)
}

#[tokio::test(start_paused = true)]
async fn namespaces_come_and_go() {
    let server = server_with(&["a/web", "b/web"]);
    let rig = Rig::start(server, both_kinds().namespaces(["a"])).await;
    let controller = rig.controller().owns(&rig.reader);
    let running = Running::with(controller, |_| async { Ok(Action::requeue(seconds(60))) });
    assert_eq!(running.results().await, ["a/web"]);

    rig.cache.add_namespace("b", Rule::new()).await.unwrap();
    assert_eq!(running.results().await, ["b/web"]);
    rig.cache.remove_namespace("a").await.unwrap();
    assert_eq!(running.results_after(seconds(90)).await, ["b/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_move_to_another_branch_is_no_trigger() {
    let rig = Rig::with(&["a/web"]).await;
    let running = Running::idle(rig.controller().owns(&rig.reader))
        .settled()
        .await;
    rig.cache.add_namespace("a", Rule::new()).await.unwrap();
    assert_eq!(running.results_after(seconds(10)).await, NOTHING);
    rig.server.put(&config_map("a/child", of_deployment("web")));
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn the_primary_kind_is_removed_and_added_again() {
    let rig = Rig::with(&["a/web"]).await;
    let running = Running::idle(rig.controller()).settled().await;
    rig.cache.remove_kind("deployments").await.unwrap();
    assert_eq!(running.results().await, NOTHING);
    rig.cache.add_kind(Kind::<Deployment>::new()).await.unwrap();
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn an_optional_kind_holds_nothing_back_and_triggers_once_installed() {
    let builder = both_kinds().kind(Kind::named(WIDGETS).optional());
    let rig = Rig::start(server_with(&["a/web"]), builder).await;
    let widgets = rig.cache.dynamic(WIDGETS).unwrap();
    let (running, server) = (Running::idle(rig.controller().owns(widgets)), &rig.server);
    assert_eq!(running.results().await, ["a/web"]);

    server.put(&crd("example.com", "Widget", true));
    server.put(&widget("a/child", of_deployment("web")));
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    server.remove("crd", "", WIDGETS);
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    server.put(&deployment("a/db", json!({})));
    assert_eq!(running.results().await, ["a/db"]);
}

#[tokio::test(start_paused = true)]
async fn a_reconciler_asks_for_a_new_kind_on_every_pass() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    rig.server.put(&crd("example.com", "Widget", true));
    let (controller, cache) = (rig.controller(), rig.cache.clone());
    let (handle, added) = (controller.handle(), Arc::new(Mutex::new(0)));
    let count = added.clone();
    let running = Running::with(controller, move |_| {
        let (cache, handle, count) = (cache.clone(), handle.clone(), count.clone());
        async move {
            cache.add_kind(Kind::named(WIDGETS)).await.unwrap();
            let widgets = cache.dynamic(WIDGETS).unwrap();
            widgets.ready().await.unwrap();
            let same_name = |widget: Arc<kube::core::DynamicObject>| {
                [ObjectRef::new(&widget.name_any()).within("a")]
            };
            let new = [handle.owns(&widgets), handle.watches(&widgets, same_name)];
            *count.lock() += new.into_iter().filter(|new| *new).count();
            Ok(Action::await_change())
        }
    });
    assert_eq!(running.results_after(seconds(10)).await, ["a/one", "a/two"]);

    rig.server.put(&widget("a/child", of_deployment("one")));
    assert_eq!(running.results().await, ["a/one"]);
    rig.server.put(&widget("a/two", json!({})));
    assert_eq!(running.results().await, ["a/two"]);
    assert_eq!((*added.lock(), rig.server.open_watches()), (2, 3));
}

#[tokio::test(start_paused = true)]
async fn a_kind_added_by_a_handle_holds_nothing_back() {
    let server = server_with(&["a/web"]);
    server.forbid_kind("configmaps");
    let rig = Rig::start(server, both_kinds()).await;
    let controller = rig.controller().owns(rig.deployments());
    assert!(!controller.handle().owns(rig.deployments()));
    assert!(controller.handle().owns(&rig.reader));
    assert_eq!(Running::idle(controller).results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_handle_misses_no_delete_after_it_returns() {
    let rig = Rig::with(&["a/web"]).await;
    rig.server.put(&config_map("a/child", aimed_at("web")));
    sleep(seconds(1)).await;
    let (controller, mapped) = (rig.controller(), Arc::new(Mutex::new(0)));
    let count = mapped.clone();
    controller.handle().watches(&rig.reader, move |child| {
        *count.lock() += 1;
        targets(child)
    });
    rig.server.remove("cm", "a", "child");
    sleep(seconds(1)).await;
    Running::idle(controller).settled().await;
    assert_eq!(*mapped.lock(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_handle_takes_each_new_cache_for_a_new_one() {
    let rig = Rig::with(&["a/web"]).await;
    let controller = rig.controller();
    let (handle, running) = (controller.handle(), Running::idle(controller));
    for _ in 0..20 {
        let other = Rig::with(&[]).await;
        let reader = other.reader.clone();
        drop(other);
        sleep(seconds(1)).await;
        assert!(handle.owns(reader));
        assert!(running.results().await.contains(&"closed".to_owned()));
    }
}
