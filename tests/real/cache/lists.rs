//! Streaming lists, paged lists, relists and refreshes.

use std::sync::Arc;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::{ListParams, VersionMatch};
use kube_cache::{Error, Limits};

use super::Site;
use crate::support::caches::{
    NOTHING, assert_is, branch, changes, comes_to_hold, keys, synced, told,
};
use crate::support::objects::delete;
use crate::support::{AuditEvent, Options, RealServer, eventually, eventually_async};

const ONE: &str = "{namespaces: [$a], kinds: [configmaps]}";
const EVERYWHERE: &str = "kinds: {configmaps: {labels: site=$a}}";
const FIVE: [&str; 5] = ["$a/0", "$a/1", "$a/2", "$a/3", "$a/4"];

async fn uncached() -> Site<'static> {
    let server = RealServer::shared_uncached().await;
    Site::on(server, server.superuser()).await
}

fn sort(request: &AuditEvent) -> &str {
    match request.parameter("sendInitialEvents") {
        Some(_) => "stream",
        None => &request.verb,
    }
}

/// The requests that a sync of five objects in pages of two takes, up to its first event.
async fn requests_of_a_sync(site: &Site<'_>, config: &str, streaming: bool) -> Vec<String> {
    for key in FIVE {
        site.put(key, "site=$a", "").await;
    }
    let limits = Limits::new().page_size(2).streaming_lists(streaming);
    let cache = synced(site.builder(config).limits(limits), site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_eq!(keys(reader.query()), site.each(&FIVE));
    delete::<ConfigMap>(&site.admin, &site.fill(FIVE[4])).await;
    comes_to_hold(&reader, &site.each(&FIVE[..4])).await;
    let requests = site.requests("configmaps");
    requests
        .iter()
        .map(|request| sort(request).to_owned())
        .collect()
}

const FALL_BACK: [&str; 5] = ["stream", "list", "list", "list", "watch"];

#[tokio::test]
async fn a_streaming_list_goes_on_as_the_watch_where_the_server_has_them() {
    let site = uncached().await;
    let expected = if site.server.streams_lists() {
        &FALL_BACK[..1]
    } else {
        &FALL_BACK
    };
    assert_eq!(requests_of_a_sync(&site, EVERYWHERE, true).await, expected);
}

#[tokio::test]
async fn a_server_that_cannot_stream_a_list_is_paged() {
    let options = Options::default().flag("--feature-gates=WatchList=false");
    let server = RealServer::start(options).await;
    let site = Site::on(&server, server.superuser()).await;
    assert_eq!(requests_of_a_sync(&site, EVERYWHERE, true).await, FALL_BACK);
}

#[tokio::test]
async fn one_namespace_is_paged_even_where_the_server_can_stream() {
    let requests = requests_of_a_sync(&uncached().await, ONE, true).await;
    assert_eq!(requests, FALL_BACK[1..]);
}

#[tokio::test]
async fn streaming_lists_can_be_turned_off() {
    assert_eq!(
        requests_of_a_sync(&Site::new().await, EVERYWHERE, false).await,
        FALL_BACK[1..]
    );
}

#[tokio::test]
async fn a_watch_that_the_server_has_forgotten_is_followed_by_a_diff() {
    let site = uncached().await;
    for key in ["$a/changed", "$a/gone", "$a/same"] {
        site.put(key, "", "first").await;
    }
    // Holds back watches until the server has forgotten where the list ended.
    let gate = Arc::new(tokio::sync::RwLock::new(()));
    let closed = gate.clone().write_owned().await;
    let inner = site.client();
    let held = tower::service_fn(move |request: http::Request<kube::client::Body>| {
        let (gate, inner) = (gate.clone(), inner.clone());
        async move {
            if request.uri().to_string().contains("watch=true") {
                drop(gate.read().await);
            }
            inner.send(request).await
        }
    });
    let builder = site
        .builder(ONE)
        .limits(Limits::new().streaming_lists(false));
    let cache = synced(builder, kube::Client::new(held, "default")).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let mut events = changes(&reader);

    let changed = site.put("$a/changed", "", "second").await;
    let version = changed.metadata.resource_version.unwrap();
    delete::<ConfigMap>(&site.admin, &site.fill("$a/gone")).await;
    site.put("$a/new", "", "first").await;
    let api = Api::<ConfigMap>::namespaced(site.admin.clone(), &site.namespaces[0]);
    let then = ListParams::default()
        .at(&version)
        .matching(VersionMatch::Exact);
    eventually_async("the server forgets", async || {
        matches!(api.list(&then).await, Err(kube::Error::Api(status)) if status.code == 410)
    })
    .await;
    drop(closed);

    let relists = || branch(&cache, Some(&site.namespaces[0])).relists;
    eventually("it relists", || relists() > 0).await;
    let expected = ["Updated $a/changed", "Deleted $a/gone", "Added $a/new"];
    assert_eq!(told(&mut events), site.each(&expected));
}

#[tokio::test]
async fn a_refresh_relists_what_it_is_asked_to_and_returns_with_the_result() {
    let site = Site::new().await;
    let [a, b, c] = &site.namespaces;
    let yaml = "
        defaults: {labels: $own}
        namespaces: [$a]
        otherNamespaces: {}
        excludeNamespaces: [$c]
        kinds: [configmaps]";
    let builder = site
        .builder(yaml)
        .limits(Limits::new().streaming_lists(false));
    let cache = synced(builder, site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let (mut events, mut lists_so_far) = (changes(&reader), 2);
    for (namespace, key, expected) in [
        (Some(&**a), "$a/x", &["$a"][..]),
        (Some(b), "$b/x", &["$b"]),
        (None, "$b/y", &["", "$a"]),
    ] {
        site.put(key, "$own=1", "").await;
        reader.refresh(namespace).await.unwrap();
        assert_eq!(told(&mut events), [site.fill(&format!("Added {key}"))]);
        let lists = site
            .requests("configmaps")
            .into_iter()
            .filter(|r| r.verb == "list");
        let mut lists: Vec<_> = lists.skip(lists_so_far).map(|r| r.namespace).collect();
        lists.sort();
        assert_eq!(lists, site.each(expected));
        lists_so_far += lists.len();
    }
    cache.refresh().await.unwrap();
    assert_eq!(told(&mut events), NOTHING);
    assert_is!(
        reader.refresh(c).await,
        Err(Error::NamespaceNotCached { .. })
    );
}
