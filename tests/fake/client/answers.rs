//! Which reads the cache answers, and why the others go to the server.

use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, Service};
use kube::{
    Api, ResourceExt,
    api::{GetParams, ListParams},
    runtime::{WatchStreamExt, watcher},
};
use kube_cache::{
    Target, WatcherSource,
    client::{Options, Reason::*},
    testing::{ApiServer, Fault},
};
use serde_json::json;

use super::{Rig, some};
use crate::support::{
    caches::{assert_is, builder, synced},
    eventually,
    objects::config_map,
    within,
};

#[tokio::test(start_paused = true)]
async fn gets_misses_and_lists_cost_no_request() {
    let rig = Rig::whole().await;
    assert_eq!(rig.get("one").await, (some("0"), None));
    assert_eq!(rig.get("none").await, (None, None));
    assert_eq!(rig.list("").await, ("one two".into(), None));
    assert_eq!(rig.list("!app").await, ("two".into(), None));
    let all = Api::<ConfigMap>::all(rig.cache.cached_client());
    let (list, reason) = rig.route(all.list_metadata(&Default::default())).await;
    assert_eq!((list.unwrap().items.len(), reason), (3, None));
    assert_eq!(rig.cache.client_stats()["configmaps"].answered, 5);
}

#[tokio::test(start_paused = true)]
async fn what_a_selector_may_hide_is_asked_of_the_server() {
    let rig =
        Rig::of_config("kinds: {configmaps: {labels: 'app in (x,y)', excludeLabels: old}}").await;
    assert_eq!(rig.get("one").await, (some("0"), None));
    assert_eq!(rig.get("two").await, (some("0"), Some(Filtered)));
    assert_eq!(rig.get("none").await, (None, Some(Filtered)));
    assert_eq!(rig.list("app=x,!old").await, ("one".into(), None));
    for wider in ["app=x", "app,!old", "app in (x,z),!old", "app=x,old!=1"] {
        assert_eq!(rig.list(wider).await, ("one".into(), Some(Filtered)));
    }
}

#[tokio::test(start_paused = true)]
async fn only_objects_that_a_transform_has_changed_are_asked_of_the_server() {
    let rig = Rig::of_config("kinds: {configmaps: {strip: [/metadata/labels/app]}}").await;
    assert_eq!(rig.get("one").await, (some("0"), Some(Transformed)));
    assert_eq!(rig.get("two").await, (some("0"), None));
    assert_eq!(rig.get("one").await, (some("0"), None));

    for (rule, reason) in [
        ("strip: [/data]", Transformed),
        ("metadataOnly: true", MetadataOnly),
    ] {
        let rig = Rig::of_config(&format!("kinds: {{configmaps: {{{rule}}}}}")).await;
        assert_eq!(rig.get("one").await, (some("0"), Some(reason)));
        assert_eq!(rig.get("none").await, (None, None));
        let (metadata, reason) = rig.route(rig.api.get_metadata("one")).await;
        assert_eq!((metadata.unwrap().labels().len(), reason), (1, None));
    }
}

#[tokio::test(start_paused = true)]
async fn what_the_cache_lacks_or_cannot_judge_is_asked_of_the_server() {
    let rig = Rig::of_config("{namespaces: [a], kinds: {configmaps: {}}}").await;
    let (client, all) = (rig.cache.cached_client(), ListParams::default());
    let elsewhere = Api::<ConfigMap>::namespaced(client.clone(), "b");
    assert_eq!(
        rig.route(elsewhere.get("three")).await.1,
        Some(NamespaceNotCached)
    );
    let everywhere = Api::<ConfigMap>::all(client.clone());
    assert_eq!(
        rig.route(everywhere.list(&all)).await.1,
        Some(NamespaceNotCached)
    );
    let secrets = Api::<Secret>::namespaced(client.clone(), "a");
    assert_eq!(rig.route(secrets.list(&all)).await.1, Some(KindNotCached));
    assert_eq!(
        rig.route(rig.api.get_status("one")).await.1,
        Some(Subresource)
    );
    let any_version = GetParams::any();
    assert_eq!(
        rig.route(rig.api.get_with("one", &any_version)).await.1,
        Some(Parameters)
    );
    for params in [
        all.clone().limit(1),
        all.clone().match_any(),
        all.clone().labels("a=("),
        all.clone().fields("data.value=0"),
    ] {
        assert_eq!(rig.route(rig.api.list(&params)).await.1, Some(Parameters));
    }
    for (path, user, reason) in [
        (
            "/api/v1/namespaces/a/configmaps/one",
            Some("someone"),
            Parameters,
        ),
        ("/api/v1/configmaps/one", None, Parameters),
        ("/api/v2/namespaces/a/configmaps/one", None, OtherVersion),
    ] {
        let mut request = http::Request::get(path).body(Vec::new()).unwrap();
        if let Some(user) = user {
            (request.headers_mut()).insert("impersonate-user", user.parse().unwrap());
        }
        assert_eq!(
            rig.route(client.request_text(request)).await.1,
            Some(reason)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stale_branch_answers_nothing() {
    let rig = Rig::whole().await;
    let reader = rig.cache.reader::<ConfigMap>().unwrap();
    (rig.server).intercept(|request| (request.verb() != "get").then(Fault::unreachable));
    rig.server.disconnect();
    eventually("the branch is stale", || !reader.is_fresh("a")).await;
    rig.server.put(&config_map("a/one", "", "1"));
    assert_eq!(rig.get("one").await, (some("1"), Some(OutOfTouch)));
}

#[tokio::test(start_paused = true)]
async fn requests_go_through_the_client_of_their_branch() {
    let (home, other) = (ApiServer::new(), ApiServer::new());
    other.put(&config_map("b/far", "", "0"));
    let builder = builder("{namespaces: [b], otherNamespaces: {}, kinds: {configmaps: {}}}");
    let builder = builder.client_for(Target::namespace("b"), other.client());
    let cache = synced(builder, home.client()).await;
    let api = Api::<ConfigMap>::namespaced(cache.cached_client(), "b");
    api.delete("far", &Default::default()).await.unwrap();
    assert!(other.get("configmaps", "b", "far").is_none());
    assert!(api.get_opt("far").await.unwrap().is_none());
}

#[tokio::test(start_paused = true)]
async fn a_kind_can_opt_out_and_others_start_being_cached_when_read() {
    let rig = Rig::whole().await;
    let options = Options::new()
        .cache_on_read(true)
        .bypass("Secret")
        .bypass("cm");
    let (client, all) = (rig.cache.cached_client_with(options), ListParams::default());
    let config_maps = Api::<ConfigMap>::all(client.clone());
    assert_eq!(rig.route(config_maps.list(&all)).await.1, Some(Bypassed));
    Api::<Secret>::all(client.clone()).list(&all).await.unwrap();
    assert_eq!(rig.cache.health().kinds.len(), 1);

    let services = Api::<Service>::all(client);
    services.list(&all).await.unwrap();
    crate::rig::settle().await;
    assert_eq!(rig.route(services.list(&all)).await.1, None);

    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "s"}});
    rig.server.put(&secret);
    let secrets = rig.cache.reader_or_add::<Secret>().await.unwrap();
    assert_eq!(secrets.query().count().unwrap(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_watcher_that_starts_from_a_cached_list_misses_nothing() {
    let rig = Rig::whole().await;
    // The cache has not seen this when it answers the watcher's list.
    rig.server.pause_watches(true);
    rig.server.put(&config_map("a/late", "", "0"));
    let unpaged = watcher::Config {
        page_size: None,
        ..Default::default()
    };
    let objects = watcher(rig.api.clone(), unpaged).applied_objects();
    let mut names = objects.map_ok(|object| object.name_any()).boxed();
    for expected in ["one", "two", "late"] {
        let name = within("an event comes", names.next()).await;
        assert_eq!(name.unwrap().unwrap(), expected);
        rig.server.pause_watches(false);
    }
    assert_eq!(rig.cache.client_stats()["configmaps"].answered, 1);
}

#[tokio::test(start_paused = true)]
async fn a_branch_that_reads_a_source_answers_not_even_a_miss() {
    let server = ApiServer::new();
    server.put(&config_map("a/one", "", "0"));
    let nothing = [watcher::Event::<ConfigMap>::Init, watcher::Event::InitDone];
    let events = futures::stream::iter(nothing.map(Ok::<_, watcher::Error>));
    let source = WatcherSource::once(events.chain(futures::stream::pending()));
    let builder = builder("kinds: {configmaps: {}}").source_for(Target::other_namespaces(), source);
    let cache = synced(builder, server.client()).await;
    let api = Api::namespaced(cache.cached_client(), "a");
    let reader = cache.reader().unwrap();
    let rig = Rig {
        server,
        cache,
        reader,
        api,
    };
    assert_eq!(rig.get("one").await, (some("0"), Some(Transformed)));
    assert_eq!(rig.list("").await, ("one".into(), Some(Transformed)));
}

#[tokio::test(start_paused = true)]
async fn a_kind_is_cached_by_a_later_read_if_discovery_failed_for_the_first() {
    let rig = Rig::whole().await;
    let client = (rig.cache).cached_client_with(Options::new().cache_on_read(true));
    let (services, all) = (Api::<Service>::all(client), ListParams::default());
    (rig.server).intercept(|request| (request.resource() == "").then(|| Fault::status(403)));
    services.list(&all).await.unwrap();
    assert_eq!(rig.cache.health().kinds.len(), 1);
    rig.server.clear_interceptors();
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    services.list(&all).await.unwrap();
    assert_eq!(rig.cache.health().kinds.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_bypass_fails_reads_and_a_kind_that_comes_later_does_not() {
    let rig =
        Rig::of_config("kinds: {configmaps: {}, widgets.example.com: {optional: true}}").await;
    let api = |name: &str| {
        let client = rig.cache.cached_client_with(Options::new().bypass(name));
        Api::<ConfigMap>::namespaced(client, "a")
    };
    let misspelt = api("confgmaps");
    for _ in 0..2 {
        assert_is!(misspelt.get("one").await, Err(kube::Error::Api(status))
            if status.reason == "UnknownBypass" && status.message.contains("confgmaps"));
    }
    assert_eq!(
        rig.route(api("widgets.example.com").get("one")).await.1,
        None
    );

    // While the name cannot be checked, it may be that of any kind.
    let unchecked = api("secrets");
    (rig.server).intercept(|request| (request.resource() == "").then(|| Fault::status(403)));
    assert_eq!(rig.route(unchecked.get("one")).await.1, Some(Bypassed));
    rig.server.clear_interceptors();
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    unchecked.get("one").await.unwrap();
    assert_eq!(rig.route(unchecked.get("one")).await.1, None);
}
