//! Every sort of kind, read as every sort of type from one watch.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};
use kube::api::{ApiResource, PartialObjectMeta};
use kube::core::DeserializeGuard;
use kube::{CustomResource, CustomResourceExt, ResourceExt};
use kube_cache::{Cache, Kind, KindName, Limits, Rule};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Site;
use crate::support::caches::{NOTHING, keys, synced};
use crate::support::objects::{Writable, object, write};

#[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
#[kube(
    group = "views.example.com",
    version = "v1",
    kind = "Gadget",
    namespaced
)]
struct GadgetSpec {
    size: u32,
}

/// It is neither `Serialize` nor a `Resource`.
#[derive(Deserialize)]
struct Slim {
    kind: String,
    metadata: SlimMetadata,
}

#[derive(Deserialize)]
struct SlimMetadata {
    uid: String,
}

/// One object comes by the list and one by the watch, which have different forms on the wire.
async fn read_in_every_way<K>(site: &Site<'_>, place: &str, body: Value)
where
    K: Writable + Send + Sync + 'static,
{
    let put = async |name: &str| {
        let key = site.fill(&format!("{place}$own-{name}"));
        write(
            &site.admin,
            &object::<K>(&key, &site.fill("$own=1"), body.clone()),
        )
        .await
    };
    let listed = put("listed").await;
    let builder = Cache::builder()
        .defaults(Rule::new().labels(&*site.own))
        .limits(Limits::new().streaming_lists(false))
        .kind(Kind::<K>::new());
    let cache = synced(builder, site.client()).await;
    let typed = cache.reader::<K>().unwrap();
    let watched = put("watched").await;
    crate::support::eventually("the watch brings it", || typed.list().unwrap().len() == 2).await;

    let resource = ApiResource::erase::<K>(&());
    let metadata = cache.reader::<PartialObjectMeta<K>>().unwrap();
    let guarded = cache.reader::<DeserializeGuard<K>>().unwrap();
    let by_name = cache
        .dynamic(KindName::from(&resource).to_string())
        .unwrap();
    let by_resource = cache.dynamic(&resource).unwrap();
    assert_eq!(json!(typed.list().unwrap()), json!([listed, watched]));
    for written in [listed, watched] {
        let (namespace, name) = (&written.namespace(), &written.name_any());
        let whole = json!(written);
        assert_eq!(json!(typed.get(namespace, name).unwrap()), whole);
        assert_eq!(json!(by_name.get(namespace, name).unwrap()), whole);
        assert_eq!(json!(by_resource.get(namespace, name).unwrap()), whole);
        let guard = guarded.get(namespace, name).unwrap().unwrap();
        assert_eq!(json!(guard.0.as_ref().unwrap()), whole);
        assert_eq!(
            &metadata.get(namespace, name).unwrap().unwrap().metadata,
            written.meta()
        );
        let slim = typed.view::<Slim>().get(namespace, name).unwrap().unwrap();
        assert_eq!(
            (&slim.kind, &slim.metadata.uid),
            (&resource.kind, &written.uid().unwrap())
        );
    }
    let requests = site.requests(&resource.plural);
    assert!(
        requests
            .iter()
            .map(|request| &request.verb)
            .eq(["list", "watch"])
    );
}

#[tokio::test]
async fn built_in_and_custom_kinds_read_the_same_through_every_view() {
    let site = Site::new().await;
    site.server.install_crd(&Gadget::crd()).await;
    let pod = json!({"spec": {"containers": [{"name": "web", "image": "web:1"}]}});
    let awkward = "quote \" slash \\ line \n tag <é> 😀";
    tokio::join!(
        read_in_every_way::<ConfigMap>(&site, "$a/", json!({"data": {"text": awkward}})),
        read_in_every_way::<Secret>(&site, "$a/", json!({"data": {"key": "AAEC/w=="}})),
        read_in_every_way::<Pod>(&site, "$a/", pod),
        read_in_every_way::<Node>(&site, "", json!({"spec": {"unschedulable": true}})),
        read_in_every_way::<Gadget>(&site, "$a/", json!({"spec": {"size": 3}})),
    );
}

#[tokio::test]
async fn queries_span_branches_in_order_of_namespace_and_name() {
    let site = Site::new().await;
    site.put("$c/x", "$own=1,tier=web", "blue").await;
    site.put("$b/y", "$own=1,tier=db", "blue").await;
    site.put("$b/x", "$own=1,tier=web", "red").await;
    site.put("$a/x", "$own=1", "blue").await;
    let yaml = "{defaults: {labels: $own}, namespaces: [$b], otherNamespaces: {}, kinds: [cm]}";
    let (_cache, reader) = site.config_maps(yaml).await;
    let [_, b, c] = &site.namespaces;
    for (query, expected) in [
        (reader.query(), &["$a/x", "$b/x", "$b/y", "$c/x"][..]),
        (reader.query().namespace(b), &["$b/x", "$b/y"]),
        (reader.query().namespace(c), &["$c/x"]),
        (reader.query().namespace("default"), &NOTHING),
        (reader.query().labels("tier=web"), &["$b/x", "$c/x"]),
        (
            reader.query().labels("tier").at("/data/value", "blue"),
            &["$b/y", "$c/x"],
        ),
    ] {
        let listed = query.list().unwrap().into_iter();
        let listed = listed.map(|o| format!("{}/{}", o.namespace().unwrap(), o.name_any()));
        assert_eq!(listed.collect::<Vec<_>>(), site.each(expected));
        assert_eq!(query.count().unwrap(), expected.len());
        assert_eq!(keys(query), site.each(expected));
    }
}

#[tokio::test]
async fn a_reader_leaves_out_what_it_is_told_to_and_the_cache_keeps_it() {
    let site = Site::new().await;
    let [a, b, _] = &site.namespaces;
    let mut written = site.put("$a/x", "tier=web", "first").await;
    site.put("$b/x", "", "first").await;
    let (_cache, whole) = site.config_maps("{namespaces: [$a], kinds: [cm]}").await;
    let lean = whole.without_managed_fields();
    assert_eq!(*whole.get(a, "x").unwrap().unwrap(), written);
    assert!(written.metadata.managed_fields.take().is_some());
    assert_eq!(*lean.get(a, "x").unwrap().unwrap(), written);
    let live = lean.get_live(b, "x").await.unwrap().unwrap();
    assert_eq!(live.metadata.managed_fields, None);

    let leaner = lean.without(["/data", "/metadata/name"]).unwrap();
    written.data = None;
    let found = leaner.query().at("/data/value", "first").list().unwrap();
    assert_eq!(found, [written.into()]);
    let same = whole.without(["/metadata/name", "/data", "/metadata/managedFields"]);
    assert!(std::sync::Arc::ptr_eq(
        &same.unwrap().list().unwrap()[0],
        &found[0]
    ));
    let as_json = leaner.view::<serde_json::Value>().list().unwrap();
    assert_eq!(as_json[0].get("data"), None);
    assert!(matches!(
        whole.without(["data"]),
        Err(kube_cache::Error::Path(_))
    ));
}

#[tokio::test]
async fn a_list_that_repeats_decodes_only_what_the_server_changed() {
    let site = Site::new().await;
    let long = "x".repeat(200_000);
    for key in ["$a/x", "$a/y", "$a/z"] {
        site.put(key, "", &long).await;
    }
    let (cache, reader) = site.config_maps("{namespaces: [$a], kinds: [cm]}").await;
    let list = || (reader.list().unwrap().len(), cache.health().kinds[0].misses);
    assert_eq!((list(), cache.health().decoded_bytes), ((3, 3), 0));
    assert_eq!([list(), list()], [(3, 6), (3, 6)]);
    let changed = site.put("$a/x", "", "second").await;
    let shown = reader.wait_for_write(&changed, std::time::Duration::from_secs(60));
    shown.await.unwrap();
    assert_eq!([list(), list()], [(3, 7), (3, 7)]);
    assert_eq!(*reader.list().unwrap()[0], changed);
}
