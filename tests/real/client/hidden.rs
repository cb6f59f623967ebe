//! A write through the cached client does not wipe what the cache hid.

use std::fmt::Debug;

use k8s_openapi::api::core::v1::{ConfigMap, Pod};
use kube::api::{DynamicObject, PartialObjectMeta, Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use kube_cache::apply::{self, Applier};
use kube_cache::{Cache, Kind, Reader, Rule, Transform};
use serde_json::json;

use crate::rig::Site;
use crate::support::caches::{assert_is, builder, reconfigured, synced};
use crate::support::objects::{object, write, write_as};
use crate::support::{RealServer, crd, unique};

/// A cache of one namespace, whose ConfigMap `x` has the keys `a` and `b`.
struct Hiding {
    site: Site<'static>,
    namespace: String,
    cache: Cache,
    reader: Reader<ConfigMap>,
    api: Api<ConfigMap>,
}

impl Hiding {
    async fn under(rule: Rule) -> Self {
        let site = Site::new().await;
        let namespace = site.namespace().to_owned();
        let data = json!({"data": {"a": "1", "b": "2"}});
        let stored: ConfigMap = object(&format!("{namespace}/x"), "", data);
        write(&site.admin, &stored).await;
        let builder = Cache::builder().namespace(&namespace, rule);
        let cache = synced(builder.kind(Kind::<ConfigMap>::new()), site.client()).await;
        Self {
            reader: cache.reader().unwrap(),
            api: Api::namespaced(cache.cached_client(), &namespace),
            site,
            namespace,
            cache,
        }
    }

    fn labelled(&self, reader: &Reader<ConfigMap>) -> ConfigMap {
        let mut object = ConfigMap::clone(&reader.get(&self.namespace, "x").unwrap().unwrap());
        object.labels_mut().insert("seen".into(), "yes".into());
        object
    }

    async fn replace(&self, object: &ConfigMap) -> kube::Result<ConfigMap> {
        self.api.replace("x", &PostParams::default(), object).await
    }

    fn sent(&self, verb: &str) -> usize {
        let requests = self.site.requests("configmaps").into_iter();
        requests.filter(|r| r.verb == verb && r.name == "x").count()
    }
}

#[track_caller]
fn assert_refused(result: kube::Result<impl Debug>) {
    assert_is!(result, Err(kube::Error::Api(status))
        if status.reason == "WouldWipeHiddenFields" && status.message.contains("patch"));
}

fn redacted(mut object: ConfigMap) -> ConfigMap {
    let values = object.data.iter_mut().flat_map(|data| data.values_mut());
    values.for_each(|value| *value = "***".into());
    object
}

#[tokio::test]
async fn an_object_that_a_rule_has_cut_down_is_not_replaced_and_a_whole_one_is() {
    for rule in [
        Rule::new().strip(["/data"]),
        Rule::new().strip(["/data/*"]),
        Rule::new().keep(["/metadata"]),
        Rule::new().transform(Transform::map(redacted)),
    ] {
        let rig = Hiding::under(rule).await;
        let mut cut = rig.labelled(&rig.reader);
        assert_refused(rig.replace(&cut).await);
        let mut with_key = cut.clone();
        (with_key.data.get_or_insert_default()).insert("a".into(), "1".into());
        assert_refused(rig.replace(&with_key).await);

        let mut whole = rig.api.get("x").await.unwrap();
        assert_refused(rig.replace(&cut).await);
        let mut with_new_key = cut.clone();
        with_new_key.data = Some([("a".into(), "new".into()), ("c".into(), "3".into())].into());
        assert_refused(rig.replace(&with_new_key).await);
        cut.metadata.resource_version = None;
        assert_refused(rig.replace(&cut).await);
        assert_eq!(rig.sent("update"), 0);

        whole.data.as_mut().unwrap().remove("a");
        let replaced = rig.replace(&whole).await.unwrap();
        assert_eq!(json!(replaced.data), json!({"b": "2"}));
        assert_is!(rig.replace(&with_key).await, Err(kube::Error::Api(s)) if s.code == 409);
    }
}

#[tokio::test]
async fn an_object_that_a_reader_has_cut_down_is_not_replaced() {
    let rig = Hiding::under(Rule::new()).await;
    let mut cut = rig.labelled(&rig.reader.without(["/data"]).unwrap());
    assert_refused(rig.replace(&cut).await);
    cut.data = Some([("a".into(), "1".into())].into());
    assert_refused(rig.replace(&cut).await);

    let mut whole = rig.labelled(&rig.reader);
    whole.data.as_mut().unwrap().remove("a");
    rig.replace(&whole).await.unwrap();
    assert_eq!((rig.sent("get"), rig.sent("update")), (0, 1));
}

#[tokio::test]
async fn metadata_alone_replaces_nothing() {
    for rule in [Rule::new().metadata_only(), Rule::new()] {
        let rig = Hiding::under(rule).await;
        let reader = rig.cache.reader::<PartialObjectMeta<ConfigMap>>().unwrap();
        let metadata = reader
            .get(&rig.namespace, "x")
            .unwrap()
            .unwrap()
            .metadata
            .clone();
        assert_refused(
            rig.replace(&ConfigMap {
                metadata,
                ..Default::default()
            })
            .await,
        );
    }
}

#[tokio::test]
async fn an_object_of_an_earlier_rule_is_not_replaced() {
    let rig = Hiding::under(Rule::new().strip(["/data"])).await;
    let cut = rig.labelled(&rig.reader);
    let whole = format!("{{namespaces: [{}], kinds: [cm]}}", rig.namespace);
    reconfigured(&rig.cache, &whole).await;
    assert_refused(rig.replace(&cut).await);
}

#[tokio::test]
async fn a_replace_that_loses_nothing_is_sent() {
    let rig = Hiding::under(Rule::new().transform(Transform::strip_managed_fields())).await;
    rig.replace(&rig.labelled(&rig.reader)).await.unwrap();
    assert_eq!(rig.sent("get"), 0);

    let rig = Hiding::under(Rule::new().strip(["/binaryData"])).await;
    let mut object = rig.labelled(&rig.reader);
    object.data = None;
    rig.replace(&object).await.unwrap();

    let rig = Hiding::under(Rule::new().strip(["/data"])).await;
    let mut whole = rig.api.get("x").await.unwrap();
    whole.data = None;
    assert_eq!(rig.replace(&whole).await.unwrap().data, None);
}

#[tokio::test]
async fn a_cut_down_object_is_not_sent_as_a_patch_that_wipes() {
    let rig = Hiding::under(Rule::new().transform(Transform::map(redacted))).await;
    let (cut, plain) = (rig.labelled(&rig.reader), PatchParams::default());
    assert_refused(rig.api.patch("x", &plain, &Patch::Merge(&cut)).await);
    assert_refused(rig.api.patch("x", &plain, &Patch::Strategic(&cut)).await);

    let rig = Hiding::under(Rule::new().strip(["/data", "/metadata/managedFields"])).await;
    let cut = rig.labelled(&rig.reader);
    let patched = rig.api.patch("x", &plain, &Patch::Merge(&cut)).await;
    assert_eq!(patched.unwrap().data.unwrap().len(), 2);
    let own = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"c": "3"}});
    let apply = PatchParams::apply("me");
    let applied = rig
        .api
        .patch("x", &apply, &Patch::Apply(own))
        .await
        .unwrap();
    let patience = std::time::Duration::from_secs(90);
    rig.reader.wait_for_write(&applied, patience).await.unwrap();
    let cut = rig.labelled(&rig.reader);
    assert_refused(rig.api.patch("x", &apply, &Patch::Apply(&cut)).await);
}

#[tokio::test]
async fn only_what_the_subresource_writes_counts() {
    let server = RealServer::shared().await;
    let (namespace, post) = (server.namespace("status").await, PostParams::default());
    let key = format!("{namespace}/x");
    // What is stripped, whether the status is a subresource, and whether the status is written.
    for (strip, has_subresource, of_status, is_refused) in [
        ("/status/old", true, true, true),
        ("/status", true, false, false),
        ("/status", false, false, true),
        ("/spec", true, true, false),
    ] {
        let mut definition = crd(&format!("{}.example.com", unique("hidden")), "Widget", true);
        if !has_subresource {
            definition.spec.versions[0].subresources = None;
        }
        let widgets = server.install_crd(&definition).await;
        let body = json!({"spec": {"size": 1}, "status": {"old": "kept"}});
        write_as(&server.admin(), &widgets, object(&key, "", body.clone())).await;
        let plain = Api::<DynamicObject>::namespaced_with(server.admin(), &namespace, &widgets);
        if has_subresource {
            let patch = Patch::Merge(&body);
            plain
                .patch_status("x", &Default::default(), &patch)
                .await
                .unwrap();
        }
        let kind = Kind::named(&widgets).rule(Rule::new().strip([strip]));
        let cache = synced(Cache::builder().kind(kind), server.admin()).await;
        let cut = cache
            .dynamic(&widgets)
            .unwrap()
            .get(&namespace, "x")
            .unwrap()
            .unwrap();
        let api =
            Api::<DynamicObject>::namespaced_with(cache.cached_client(), &namespace, &widgets);
        let result = match of_status {
            true => api.replace_status("x", &post, &cut).await,
            false => api.replace("x", &post, &cut).await,
        };
        match is_refused {
            true => assert_refused(result),
            false => drop(result.unwrap()),
        }
        assert_eq!(plain.get("x").await.unwrap().data, body);
    }

    // A built-in kind takes annotations along with its status.
    let spec = json!({"spec": {"containers": [{"name": "c", "image": "i"}]}});
    let mut pod: Pod = object(&key, "", spec);
    pod.annotations_mut().insert("note".into(), "kept".into());
    write(&server.admin(), &pod).await;
    let config = format!(
        "{{namespaces: [{namespace}], kinds: {{pods: {{strip: [/metadata/annotations]}}}}}}"
    );
    let cache = synced(builder(&config), server.admin()).await;
    let cut = cache
        .reader::<Pod>()
        .unwrap()
        .get(&namespace, "x")
        .unwrap()
        .unwrap();
    let api = Api::<Pod>::namespaced(cache.cached_client(), &namespace);
    assert_refused(api.replace_status("x", &post, &cut).await);
}

#[tokio::test]
async fn the_answer_to_a_write_does_not_make_a_readers_copy_whole() {
    let rig = Hiding::under(Rule::new().strip(["/data"])).await;
    let patch = Patch::Merge(json!({"data": {"a": "ours"}}));
    let patched = rig
        .api
        .patch("x", &Default::default(), &patch)
        .await
        .unwrap();
    let patience = std::time::Duration::from_secs(90);
    rig.reader.wait_for_write(&patched, patience).await.unwrap();
    let mut cut = rig.labelled(&rig.reader);
    cut.data = Some([("a".into(), "ours".into())].into());
    assert_refused(rig.replace(&cut).await);
}

#[tokio::test]
async fn an_applier_does_not_send_back_a_cut_down_object() {
    for (rule, left_out) in [
        (Rule::new().strip(["/data"]), &[][..]),
        (Rule::new(), &["/data"]),
    ] {
        let rig = Hiding::under(rule).await;
        let applier = Applier::new::<ConfigMap>(&rig.cache, "me");
        let own =
            json!({"metadata": {"namespace": rig.namespace, "name": "x"}, "data": {"c": "3"}});
        let (_, applied): (_, ConfigMap) = applier.apply_and_get(&own).await.unwrap();
        let patience = std::time::Duration::from_secs(90);
        rig.reader.wait_for_write(&applied, patience).await.unwrap();

        let mut cut = rig.labelled(&rig.reader.without(left_out).unwrap());
        assert_is!(applier.apply(&cut).await, Err(apply::Error::WouldWipe { field, .. }) if field == "/data");
        (cut.metadata.uid, cut.metadata.resource_version) = (None, None);
        assert_is!(
            applier.apply(&cut).await,
            Err(apply::Error::WouldWipe { .. })
        );
        assert_eq!(rig.api.get("x").await.unwrap().data, applied.data);
    }
}
