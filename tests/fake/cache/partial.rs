//! What a cache still offers while one tenant's namespace cannot be read.

use std::time::Duration;

use futures::{FutureExt, Stream, StreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::{ResourceExt, runtime::watcher};
use kube_cache::{
    Cache, Error, Kind, Rule,
    testing::{ApiServer, Fault},
};
use serde_json::json;

use crate::rig::pass;
use crate::support::{caches::assert_is, objects::config_map, within};

fn add_tenant(server: &ApiServer, name: &str) {
    let metadata = json!({"name": name, "labels": {"tenant": "yes"}});
    server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    server.put(&config_map(&format!("{name}/x"), "", ""));
}

fn delay(server: &ApiServer, namespace: &'static str) {
    let slow = Fault::delay(Duration::from_secs(3));
    server.intercept_next(1, slow, move |request| request.namespace() == namespace);
}

/// The tenants are `a` and `b`.
async fn start(prepare: impl FnOnce(&ApiServer)) -> (ApiServer, Cache) {
    let server = ApiServer::new();
    add_tenant(&server, "a");
    add_tenant(&server, "b");
    prepare(&server);
    let builder = Cache::builder()
        .selected_namespaces("tenant=yes", Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .kind(Kind::<Node>::new());
    let cache = builder.start(server.client()).await.unwrap();
    (server, cache)
}

fn ready_and_serving(cache: &Cache) -> (bool, bool) {
    let health = cache.health();
    (health.is_ready(), health.is_serving())
}

#[tokio::test(start_paused = true)]
async fn it_serves_once_each_tenant_has_synced_or_failed_and_new_tenants_do_not_change_that() {
    let (server, cache) = start(|server| {
        server.forbid_namespace("b");
        delay(server, "a");
    })
    .await;
    pass(1).await;
    assert_eq!(ready_and_serving(&cache), (false, false));
    pass(10).await;
    assert_eq!(ready_and_serving(&cache), (false, true));
    server.allow_namespace("b");
    pass(60).await;
    assert_eq!(ready_and_serving(&cache), (true, true));

    delay(&server, "c");
    add_tenant(&server, "c");
    pass(1).await;
    assert_eq!(ready_and_serving(&cache), (false, true));
}

#[tokio::test(start_paused = true)]
async fn it_does_not_serve_when_more_than_a_tenant_is_at_fault() {
    for kind in ["configmaps", "nodes", "namespaces"] {
        let (server, cache) = start(|server| server.forbid_kind(kind)).await;
        pass(60).await;
        assert_eq!(ready_and_serving(&cache), (false, false), "{kind}");
        server.allow_kind(kind);
        pass(60).await;
        assert_eq!(ready_and_serving(&cache), (true, true), "{kind}");
    }
}

/// The events of the next minute.
async fn next_minute(
    events: &mut (impl Stream<Item = kube_cache::Result<watcher::Event<ConfigMap>>> + Unpin),
) -> Vec<String> {
    let describe = |event: kube_cache::Result<watcher::Event<ConfigMap>>| match event {
        Ok(watcher::Event::InitApply(o)) => format!("InitApply {}", o.namespace().unwrap()),
        Ok(watcher::Event::Apply(o)) => format!("Apply {}", o.namespace().unwrap()),
        Err(Error::NotSynced { branches, .. }) => format!("without {}", branches[0].scope),
        other => format!("{:?}", other.unwrap()),
    };
    let events = events.take_until(pass(60).boxed());
    events.map(describe).collect().await
}

#[tokio::test(start_paused = true)]
async fn partial_watcher_events_give_what_can_be_read_and_name_the_rest() {
    let (server, cache) = start(|server| server.forbid_namespace("b")).await;
    let subscribe = || cache.reader::<ConfigMap>().unwrap().subscribe();
    let mut whole = subscribe().into_watcher_events();
    let mut partial = subscribe().into_partial_watcher_events();
    assert_eq!(
        next_minute(&mut partial).await,
        ["Init", "without namespace b", "InitApply a", "InitDone"]
    );
    assert_eq!(
        next_minute(&mut whole).await[..3],
        ["Init", "without namespace b", "without namespace b"]
    );
    server.allow_namespace("b");
    assert_eq!(next_minute(&mut partial).await, ["Apply b"]);

    let mut late = subscribe().into_partial_watcher_events();
    assert_eq!(
        next_minute(&mut late).await,
        ["Init", "InitApply a", "InitApply b", "InitDone"]
    );
}

#[tokio::test(start_paused = true)]
async fn watcher_events_report_a_namespace_that_fails_after_the_first_list() {
    let (server, cache) = start(|_| {}).await;
    let subscribe = || cache.reader::<ConfigMap>().unwrap().subscribe();
    for (mut events, tenant) in [
        (subscribe().into_watcher_events().boxed(), "c"),
        (subscribe().into_partial_watcher_events().boxed(), "d"),
    ] {
        assert!(next_minute(&mut events).await.contains(&"InitDone".into()));
        server.forbid_namespace(tenant);
        add_tenant(&server, tenant);
        let report = format!("without namespace {tenant}");
        assert_eq!(next_minute(&mut events).await[0], report);
        server.allow_namespace(tenant);
        pass(60).await;
        assert_eq!(next_minute(&mut events).await, [format!("Apply {tenant}")]);

        server.forbid_namespace("a");
        server.close_watches();
        let error = within("an error", events.next()).await.unwrap();
        assert_is!(error, Err(Error::Request { failure, .. }) if failure.code() == Some(403));
        server.allow_namespace("a");
        pass(60).await;
    }
}

#[tokio::test(start_paused = true)]
async fn partial_watcher_events_end_with_no_list_if_the_cache_is_dropped_before_it_syncs() {
    let (_server, cache) = start(|server| delay(server, "b")).await;
    let events = cache.reader::<ConfigMap>().unwrap().subscribe();
    let events = tokio::spawn(events.into_partial_watcher_events().collect::<Vec<_>>());
    pass(1).await;
    drop(cache);
    pass(60).await;
    assert!(events.is_finished());
    let events: Vec<_> = events.await.unwrap().into_iter().flatten().collect();
    assert!(matches!(events[..], [watcher::Event::Init]), "{events:?}");
}

#[tokio::test(start_paused = true)]
async fn once_it_serves_no_number_of_failing_tenants_changes_that() {
    let (server, cache) = start(|server| server.forbid_namespace("b")).await;
    pass(60).await;
    assert_eq!(ready_and_serving(&cache), (false, true));
    server.remove("namespaces", "", "a");
    server.forbid_namespace("c");
    add_tenant(&server, "c");
    pass(60).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert!(
        ["a", "b", "c"]
            .iter()
            .all(|name| reader.check(*name).is_err())
    );
    assert_eq!(ready_and_serving(&cache), (false, true));
}

#[tokio::test(start_paused = true)]
async fn it_has_served_whether_or_not_anyone_asked() {
    let (server, cache) = start(|_| {}).await;
    pass(1).await;
    delay(&server, "c");
    add_tenant(&server, "c");
    pass(1).await;
    assert_eq!(ready_and_serving(&cache), (false, true));
}

#[tokio::test(start_paused = true)]
async fn it_goes_on_serving_when_a_tenant_is_added_at_once() {
    let (server, cache) = start(|server| {
        (0..20).for_each(|number| add_tenant(server, &format!("n{number}")));
        let soon = Fault::delay(Duration::from_millis(30));
        server.intercept_next(1, soon, |request| request.namespace() == "a");
    })
    .await;
    cache.ready().await.unwrap();
    assert_eq!(ready_and_serving(&cache), (true, true));
    delay(&server, "c");
    add_tenant(&server, "c");
    pass(1).await;
    assert_eq!(ready_and_serving(&cache), (false, true));
}
