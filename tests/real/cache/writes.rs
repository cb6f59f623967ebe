//! Reading your own writes.

use std::time::Duration;

use k8s_openapi::api::core::v1::{ConfigMap, Event, Node, Pod};
use kube::api::{Api, DeleteParams, Patch};
use kube::{Resource, ResourceExt};
use kube_cache::{Cache, Kind, Rule};
use serde_json::{Value, json};

use super::Site;
use crate::support::caches::{NOTHING, changes, keys, synced, told};
use crate::support::objects::{Writable, config_map, object, value_of, write};

const LONG: Duration = Duration::from_secs(60);

#[tokio::test]
async fn reads_reflect_a_create_update_patch_and_delete() {
    let site = Site::new().await;
    let a = &site.namespaces[0];
    let (_cache, reader) = site.config_maps("{namespaces: [$a], kinds: [cm]}").await;
    let api = Api::<ConfigMap>::namespaced(site.admin.clone(), a);
    let (read, parameters) = (|| reader.get(a, "x").unwrap(), Default::default());
    // The last of these changes nothing, so no event comes for it.
    for value in ["created", "updated", "updated"] {
        reader
            .wait_for_write(&site.put("$a/x", "", value).await, LONG)
            .await
            .unwrap();
        assert_eq!(value_of(&read().unwrap()), value);
    }
    let label = Patch::Merge(json!({"metadata": {"labels": {"seen": "yes"}}}));
    let patched = api.patch_metadata("x", &parameters, &label).await.unwrap();
    reader.wait_for_write(&patched, LONG).await.unwrap();
    assert_eq!(read().unwrap().meta(), patched.meta());

    let deleted = api.delete("x", &Default::default()).await.unwrap();
    reader.wait_for_delete(a, &deleted, LONG).await.unwrap();
    assert_eq!(read(), None);

    let again = site.put("$a/x", "", "another uid").await;
    reader.wait_for_write(&again, LONG).await.unwrap();
    reader
        .wait_for_delete(a, &deleted, Duration::ZERO)
        .await
        .unwrap();
    assert_eq!(*read().unwrap(), again);
}

#[tokio::test]
async fn a_delete_that_is_held_back_shows_as_terminating_and_its_release_as_gone() {
    let site = Site::new().await;
    let a = &site.namespaces[0];
    let cache = site.cache("{namespaces: [$a], kinds: [cm, pods]}").await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    let mut held = config_map(&format!("{a}/x"), "", "");
    held.finalizers_mut().push("example.com/hold".into());
    write(&site.admin, &held).await;
    let api = Api::<ConfigMap>::namespaced(site.admin.clone(), a);
    let deleted = api.delete("x", &Default::default()).await.unwrap();
    reader.wait_for_delete(a, &deleted, LONG).await.unwrap();
    assert!(
        reader.list().unwrap()[0]
            .meta()
            .deletion_timestamp
            .is_some()
    );
    let release = Patch::Merge(json!({"metadata": {"finalizers": null}}));
    let released = api.patch("x", &Default::default(), &release).await.unwrap();
    reader.wait_for_write(&released, LONG).await.unwrap();
    assert_eq!(keys(reader.query()), NOTHING);

    // A Pod on a node is held back by its grace period.
    let reader = cache.reader::<Pod>().unwrap();
    let spec = json!({"nodeName": "far", "containers": [{"name": "web", "image": "web:1"}]});
    write(
        &site.admin,
        &object::<Pod>(&format!("{a}/p"), "", json!({"spec": spec})),
    )
    .await;
    let api = Api::<Pod>::namespaced(site.admin.clone(), a);
    for (seconds, left) in [(30, 1), (0, 0)] {
        let deleted = api
            .delete("p", &DeleteParams::default().grace_period(seconds))
            .await;
        reader
            .wait_for_delete(a, &deleted.unwrap(), LONG)
            .await
            .unwrap();
        let pods = reader.list().unwrap();
        assert!(pods.len() == left && pods.iter().all(|p| p.meta().deletion_timestamp.is_some()));
    }
}

#[tokio::test]
async fn a_write_outside_the_selectors_returns_at_once_with_the_object_hidden() {
    let site = Site::new().await;
    let yaml = "{namespaces: [$a], kinds: {cm: {labels: tier=web, fields: metadata.name!=never}}}";
    let (_cache, reader) = site.config_maps(yaml).await;
    for (key, labels) in [
        ("$a/x", ""),
        ("$a/unlabelled", ""),
        ("$a/never", "tier=web"),
    ] {
        if key == "$a/x" {
            site.put(key, "tier=web", "on its way").await;
        }
        let outside = site.put(key, labels, "").await;
        reader
            .wait_for_write(&outside, Duration::ZERO)
            .await
            .unwrap();
        assert_eq!(keys(reader.query()), NOTHING);
    }
    let mut events = changes(&reader);
    reader
        .wait_for_write(&site.put("$a/x", "tier=web", "back").await, LONG)
        .await
        .unwrap();
    assert_eq!(told(&mut events), site.each(&["Added $a/x"]));
}

/// Writes an object that the server selects by `fields`, and reads it back.
async fn read_back<K>(site: &Site<'_>, fields: &str, key: &str, body: Value)
where
    K: Writable + Send + Sync + 'static,
{
    let rule = Rule::new().labels(&*site.own).fields(fields);
    let cache = synced(
        Cache::builder().kind(Kind::<K>::new().rule(rule)),
        site.client(),
    )
    .await;
    let reader = cache.reader::<K>().unwrap();
    let object: K = object(&site.fill(key), &site.fill("$own=1"), body);
    let written = write(&site.admin, &object).await;
    // What the cache takes to be outside the selector, it does not wait for.
    reader.wait_for_write(&written, LONG).await.unwrap();
    let read = reader
        .get(&written.namespace(), &written.name_any())
        .unwrap();
    assert!(read.is_some(), "{fields}");
}

#[tokio::test]
async fn a_write_is_judged_by_field_selectors_as_the_server_judges_it() {
    let site = Site::new().await;
    read_back::<Node>(&site, "spec.unschedulable=false", "$own", json!({})).await;
    let about = json!({"namespace": site.namespaces[0]});
    let sourced = json!({"involvedObject": about, "source": {"component": "one"}});
    read_back::<Event>(&site, "source=one", "$a/sourced", sourced).await;
    let reported = json!({"involvedObject": about, "reportingComponent": "two"});
    read_back::<Event>(&site, "source=two", "$a/reported", reported).await;
}
