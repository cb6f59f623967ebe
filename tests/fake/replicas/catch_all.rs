//! A sharded catch-all, which depends on a watch of Namespaces.

use std::{convert::Infallible, sync::Arc};

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::runtime::watcher;
use kube_cache::{
    Error, Limits, Rule, Scope, State, Target, WatcherSource,
    controller::{Action, Backoff, Controller},
    testing::Fault,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use super::{
    Cluster, seconds,
    sharding::{CATCH_ALL, group},
};
use crate::support::{
    caches::{assert_is, builder, comes_to_hold, config, synced},
    eventually,
    objects::config_map,
};

impl Cluster {
    fn break_namespaces(&self) {
        (self.server).intercept(|r| (r.resource() == "namespaces").then(|| Fault::status(500)));
        self.server.close_watches();
    }
}

#[tokio::test(start_paused = true)]
async fn it_is_as_stale_as_its_namespaces() {
    let cluster = Cluster::new(1);
    let builder = builder(CATCH_ALL).limits(Limits::new().staleness(seconds(120)));
    let cache = synced(builder.replicas(group()), cluster.server.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_is!(
        reader.get("new", "x"),
        Err(Error::NamespaceNotCached { .. })
    );
    let stale = || {
        let mut branches = cache.health().branches.into_iter();
        branches.find(|b| b.kind == "configmaps" && b.scope == Scope::OtherNamespaces)
    };
    cluster.break_namespaces();
    eventually("the catch-all is stale", || stale().is_some()).await;
    cluster.server.put(&config_map("new/x", "", ""));
    assert_is!(stale(), Some(b) if b.state == State::Stale && b.failure.is_some());
    assert_is!(reader.get("new", "x"), Err(Error::NotSynced { .. }));

    // A list that repeats is kept ready-made, and must expire all the same.
    while !stale().unwrap().too_stale {
        assert_eq!(reader.query().own_share().list().unwrap().len(), 1);
        sleep(seconds(1)).await;
    }
    assert_is!(
        reader.query().own_share().list(),
        Err(Error::TooStale { .. })
    );
    assert!(reader.get("team-0", "x").unwrap().is_some());

    cluster.server.clear_interceptors();
    comes_to_hold(&reader, &["team-0/x", "new/x"]).await;
    eventually("the catch-all is fresh", || stale().is_none()).await;
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_waits_until_it_has_seen_the_namespace_unless_that_is_excluded() {
    let cluster = Cluster::new(0);
    let yaml = "kinds: {configmaps: {everyReplica: true}, \
                secrets: {otherNamespaces: {}, excludeNamespaces: [excluded]}}";
    let cache = synced(builder(yaml).replicas(group()), cluster.server.client()).await;
    let (secrets, seen) = (
        cache.reader::<Secret>().unwrap(),
        Arc::new(Mutex::new(vec![])),
    );
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap()).reads(&secrets);
    let handle = controller.handle();
    let reconcile = move |object: Arc<ConfigMap>, seen: Arc<Mutex<Vec<String>>>| {
        let namespace = object.metadata.namespace.as_deref().unwrap();
        let found = secrets.get(namespace, "s").map(|found| found.is_some());
        seen.lock().push(format!("{namespace} {:?}", found.ok()));
        async { Ok::<_, Infallible>(Action::await_change()) }
    };
    let results = controller.run_with_backoff(reconcile, Backoff::default(), seen.clone());
    tokio::spawn(results.for_each(async |_| {}));

    cluster.break_namespaces();
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "new", "name": "s"}});
    cluster.server.put(&secret);
    cluster.server.put(&config_map("new/x", "", ""));
    cluster.server.put(&config_map("excluded/x", "", ""));
    sleep(seconds(20)).await;
    assert_eq!(*seen.lock(), ["excluded None"]);
    assert_is!(&handle.stats().held_back[..], [held] if held.namespace.as_deref() == Some("new"));

    cluster.server.clear_interceptors();
    eventually("the other is reconciled", || seen.lock().len() == 2).await;
    assert_eq!(seen.lock()[1], "new Some(true)");
}

/// One full state, with the ConfigMap `x` in `team-0` and in `new`.
fn full_state() -> impl futures::Stream<Item = Result<watcher::Event<ConfigMap>, Infallible>> {
    use watcher::Event::{Init, InitApply, InitDone};
    let [old, new] = ["team-0/x", "new/x"].map(|key| InitApply(config_map(key, "", "")));
    stream::iter([Init, old, new, InitDone].map(Ok)).chain(stream::pending())
}

#[tokio::test(start_paused = true)]
async fn a_source_is_opened_again_for_a_namespace_that_arrives() {
    let (cluster, source) = (Cluster::new(1), WatcherSource::new(|_| full_state()));
    let builder = builder(CATCH_ALL).source_for(Target::other_namespaces(), source);
    let cache = synced(builder.replicas(group()), cluster.server.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    comes_to_hold(&reader, &["team-0/x"]).await;
    cluster.server.put(&config_map("new/other", "", ""));
    comes_to_hold(&reader, &["team-0/x", "new/x"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_one_shot_source_is_refused_for_what_is_shared_out() {
    let cluster = Cluster::new(1);
    let start = |yaml: &str, target| {
        let builder = builder(yaml).source_for(target, WatcherSource::once(full_state()));
        builder.replicas(group()).start(cluster.server.client())
    };
    let is_refused = |error: Error| {
        assert_is!(&error, Error::Config(e) if e.mistakes()[0].place() == "kinds.configmaps");
        assert!(error.to_string().contains("everyReplica"));
    };
    is_refused(
        start(CATCH_ALL, Target::other_namespaces())
            .await
            .unwrap_err(),
    );
    let named = format!("namespaces: [team-0]\n{CATCH_ALL}");
    is_refused(
        start(&named, Target::namespace("team-0"))
            .await
            .unwrap_err(),
    );
    let cache = start(&named, Target::namespace("new")).await.unwrap();
    is_refused(cache.add_namespace("new", Rule::new()).await.unwrap_err());

    let everywhere = "kinds: {configmaps: {everyReplica: true}}";
    let cache = start(everywhere, Target::other_namespaces()).await.unwrap();
    comes_to_hold(
        &cache.reader::<ConfigMap>().unwrap(),
        &["team-0/x", "new/x"],
    )
    .await;
    is_refused(cache.reconfigure(config(CATCH_ALL)).await.unwrap_err());
}
