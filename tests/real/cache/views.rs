//! Every sort of kind, read as every sort of type from one watch.

use k8s_openapi::api::core::v1::{ConfigMap, Node, Pod, Secret};
use kube::api::{ApiResource, DynamicObject, PartialObjectMeta};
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
    let by_resource = cache.reader_with::<DynamicObject>(&resource).unwrap();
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
