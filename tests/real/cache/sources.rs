//! Branches that another client, a watcher or a source of the user's own feeds.

use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube::api::{Api, DynamicObject};
use kube::runtime::watcher;
use kube_cache::{Source, SourceEvent, SourceRequest, SourceStream, Target, WatcherSource};
use serde_json::json;

use super::Site;
use crate::support::caches::{changes, comes_to_hold, keys, synced, told};
use crate::support::objects::{delete, object, value_of, write};

#[tokio::test]
async fn each_branch_can_have_other_credentials() {
    let site = Site::without_rights().await;
    let ([a, b, _], server) = (&site.namespaces, site.server);
    let (tenant, auditor) = (server.user(), server.superuser());
    server
        .grant_watch(&site.user, Some(a), &["configmaps", "secrets"])
        .await;
    server.grant_watch(&tenant, Some(b), &["configmaps"]).await;
    site.put("$a/x", "", "").await;
    site.put("$b/x", "", "").await;
    site.put("$c/x", "$own=1", "").await;
    site.put("$c/unlabelled", "", "live").await;
    let yaml = "
        namespaces: [$a, $b]
        otherNamespaces: {labels: $own}
        kinds: [configmaps, secrets, nodes]";
    let builder = site
        .builder(yaml)
        .client_for(Target::namespace(b).kind("cm"), server.client(&tenant))
        .client_for(Target::namespace(b), server.client(&auditor))
        .client_for(Target::other_namespaces(), server.client(&auditor))
        .client_for(Target::cluster_scoped(), server.client(&auditor));
    let cache = synced(builder, site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_eq!(keys(reader.query()), site.each(&["$a/x", "$b/x", "$c/x"]));
    let live = reader.get_live(&site.namespaces[2], "unlabelled").await;
    assert_eq!(value_of(&live.unwrap().unwrap()), "live");
    let by_tenant = server.audit(&tenant);
    assert!(!by_tenant.is_empty());
    assert!(
        by_tenant
            .iter()
            .all(|r| r.resource == "configmaps" && r.namespace == *b)
    );
}

#[tokio::test]
async fn a_watcher_feeds_one_branch_or_all_that_a_factory_is_asked_for() {
    let site = Site::without_rights().await;
    let [a, b, _] = &site.namespaces;
    site.put("$a/x", "", "").await;
    site.put("$b/x", "tier=web", "").await;
    site.put("$b/unlabelled", "", "").await;
    let one = watcher(
        Api::<ConfigMap>::namespaced(site.admin.clone(), a),
        Default::default(),
    );
    let admin = site.admin.clone();
    let factory = WatcherSource::new(move |request| {
        let namespace = request.namespace().unwrap();
        let api =
            Api::<DynamicObject>::namespaced_with(admin.clone(), namespace, request.resource());
        watcher(api, Default::default())
    });
    let yaml = "
        namespaces: {$a: {strip: [/data]}, $b: {labels: tier=web}}
        kinds: {configmaps: {}, secrets: {namespaces: [$b]}}";
    let builder = site
        .builder(yaml)
        .source_for(
            Target::namespace(a).kind("configmaps"),
            WatcherSource::once(one),
        )
        .source_for(Target::namespace(b), factory);
    let cache = synced(builder, site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_eq!(keys(reader.query()), site.each(&["$a/x", "$b/x"]));
    assert_eq!(reader.get(a, "x").unwrap().unwrap().data, None);

    let mut events = changes(&reader);
    let written = site.put("$b/y", "tier=web", "").await;
    reader
        .wait_for_write(&written, std::time::Duration::from_secs(60))
        .await
        .unwrap();
    delete::<ConfigMap>(&site.admin, &format!("{a}/x")).await;
    comes_to_hold(&reader, &site.each(&["$b/x", "$b/y"])).await;
    assert_eq!(
        told(&mut events),
        site.each(&["Added $b/y", "Deleted $a/x"])
    );
    assert!(
        site.server
            .audit(&site.user)
            .iter()
            .all(|r| r.resource.is_empty())
    );
}

/// Lists once for each stream, and never watches.
struct Snapshots(kube::Client);

impl Source for Snapshots {
    fn open(&self, request: &SourceRequest) -> SourceStream {
        let api = Api::<DynamicObject>::all_with(self.0.clone(), request.resource());
        let list = async move {
            let objects = api.list(&Default::default()).await?.into_iter();
            let objects = objects.map(|o| SourceEvent::Apply(json!(o).to_string().into()));
            let events = [SourceEvent::Init].into_iter().chain(objects);
            Ok::<_, kube::Error>(stream::iter(events.chain([SourceEvent::InitDone])).map(Ok))
        };
        let events = futures::TryStreamExt::try_flatten(stream::once(list));
        let events = events.map(|event: kube::Result<_>| Ok(event?));
        events.chain(stream::pending()).boxed()
    }
}

#[tokio::test]
async fn a_source_of_ones_own_is_filtered_as_the_server_would_and_can_be_refreshed() {
    let site = Site::without_rights().await;
    let put = async |name: &str, unschedulable: bool| {
        let body = json!({"spec": {"unschedulable": unschedulable}});
        write(
            &site.admin,
            &object::<Node>(&site.fill(name), &site.fill("$own=1"), body),
        )
        .await
    };
    put("$own-open", false).await;
    put("$own-cordoned", true).await;
    let builder = site.builder("kinds: {nodes: {labels: $own, fields: spec.unschedulable=false}}");
    let builder = builder.source_for(Target::cluster_scoped(), Snapshots(site.admin.clone()));
    let cache = synced(builder, site.client()).await;
    let reader = cache.reader::<Node>().unwrap();
    assert_eq!(keys(reader.query()), site.each(&["$own-open"]));
    put("$own-cordoned", false).await;
    reader.refresh(None).await.unwrap();
    assert_eq!(
        keys(reader.query()),
        site.each(&["$own-cordoned", "$own-open"])
    );
}
