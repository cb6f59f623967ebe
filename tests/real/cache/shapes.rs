//! Transforms, and decoded storage.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::ResourceExt;
use kube_cache::{Cache, Kind, Lookup, Rule, Transform};
use serde_json::json;

use super::Site;
use crate::support::caches::{assert_is, changes, comes_to_hold, keys, synced, told};
use crate::support::eventually;
use crate::support::objects::{config_map, object, value_of, write};

#[tokio::test]
async fn paths_are_stripped_and_kept_by_scope_and_selectors_still_see_the_labels() {
    let site = Site::new().await;
    let [a, b, c] = &site.namespaces;
    let container = |name| json!({"name": name, "image": "web:1", "env": [{"name": "A"}]});
    let body = json!({"spec": {"containers": [container("web"), container("proxy")]}});
    let mut written = Vec::new();
    for namespace in [a, b, c] {
        let pod: Pod = object(&format!("{namespace}/p"), "tier=web", body.clone());
        written.push(write(&site.admin, &pod).await);
    }
    let yaml = "
        defaults: {strip: [/metadata/managedFields]}
        namespaces:
          $a: {strip: []}
          $b: {andStrip: ['/spec/containers/[name=proxy]/env', /metadata/labels]}
          $c: {keep: [/spec/containers/*/name]}
        kinds: [pods]";
    let cache = site.cache(yaml).await;
    let reader = cache.reader::<Pod>().unwrap();
    let held = reader.query().labels("tier=web").list().unwrap();

    assert!(written[0].metadata.managed_fields.is_some());
    assert_eq!(*held[0], written[0]);
    (
        written[1].metadata.managed_fields,
        written[1].metadata.labels,
    ) = (None, None);
    written[1].spec.as_mut().unwrap().containers[1].env = None;
    assert_eq!(*held[1], written[1]);
    let (uid, version) = (written[2].uid(), written[2].resource_version());
    let kept = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "p", "namespace": c, "uid": uid, "resourceVersion": version},
        "spec": {"containers": [{"name": "web"}, {"name": "proxy"}]},
    });
    assert_eq!(json!(held[2]), kept);
}

#[tokio::test]
async fn functions_chain_may_drop_an_object_and_cannot_change_its_identity() {
    let site = Site::new().await;
    let a = &site.namespaces[0];
    let mut applied = config_map(&format!("{a}/x"), "", "first");
    let last_applied = "kubectl.kubernetes.io/last-applied-configuration";
    let annotations = [last_applied, "kept"].map(|key| (key.to_owned(), "{}".to_owned()));
    applied.annotations_mut().extend(annotations);
    let written = write(&site.admin, &applied).await;
    let shout = |mut object: ConfigMap| {
        let loud = value_of(&object).to_uppercase();
        object.data = Some([("value".to_owned(), loud)].into());
        (object.metadata.name, object.metadata.uid) = (Some("renamed".into()), None);
        object
    };
    let transform = Transform::strip_managed_fields()
        .then(Transform::strip_last_applied())
        .then(Transform::map(shout))
        .then(Transform::filter_map(|o: ConfigMap| {
            (value_of(&o) != "DROP").then_some(o)
        }));
    let kind = Kind::<ConfigMap>::new().namespace(a, Rule::new().transform(transform));
    let cache = synced(Cache::builder().kind(kind), site.client()).await;
    let reader = cache.reader::<ConfigMap>().unwrap();

    let held = reader.get(a, "x").unwrap().unwrap();
    assert_eq!(
        (value_of(&held), held.name_any(), held.uid()),
        ("FIRST", "x".into(), written.uid())
    );
    assert!(held.managed_fields().is_empty() && held.annotations().keys().eq(["kept"]));

    let mut events = changes(&reader);
    site.put("$a/x", "", "drop").await;
    site.put("$a/y", "", "stay").await;
    comes_to_hold(&reader, &site.each(&["$a/y"])).await;
    assert_eq!(
        told(&mut events),
        site.each(&["Deleted $a/x", "Added $a/y"])
    );
    assert_is!(reader.lookup(a, "x"), Ok(Lookup::Unknown));
}

#[tokio::test]
async fn decoded_storage_decodes_on_arrival_and_stays_outside_the_budget() {
    let site = Site::new().await;
    let [a, b, _] = &site.namespaces;
    site.put("$a/x", "", "first").await;
    site.put("$b/x", "", "first").await;
    let scopes =
        "{decodedBudget: 0, namespaces: {$a: {storage: decoded}, $b: {}}, kinds: [secrets]}";
    let cache = synced(
        site.builder(scopes).kind(Kind::<ConfigMap>::new()),
        site.client(),
    )
    .await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let decodes = || cache.health().kinds[1].misses;
    site.put("$a/x", "", "second").await;
    eventually("both versions are decoded unasked", || decodes() == 2).await;

    let get = |namespace| reader.get(namespace, "x").unwrap().unwrap();
    assert!(Arc::ptr_eq(&get(a), &get(a)) && value_of(&get(a)) == "second");
    assert_eq!((decodes(), cache.health().decoded_bytes), (2, 0));
    assert!(!Arc::ptr_eq(&get(b), &get(b)));
    assert_eq!(
        keys(reader.query().at("/data/value", "second")),
        site.each(&["$a/x"])
    );
}
