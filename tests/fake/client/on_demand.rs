//! Stubs, and the bodies that are kept beside them.

use futures::future::join_all;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Api, ResourceExt,
    api::{ListParams, Patch},
    core::PartialObjectMeta,
};
use kube_cache::{
    Cache, Kind, Limits, Rule, Transform, apply::Applier, client::Options, testing::Fault,
};
use serde_json::json;

use super::*;
use crate::rig::{is_list, numbered, pass, put, settle};
use crate::support::caches::assert_is;
use crate::support::objects::{object, value_of};

const ON_DEMAND: &str = "kinds: {configmaps: {onDemand: true}}";
const FETCHED: Option<Reason> = Some(Reason::NotFetched);

impl Rig {
    fn bodies(&self) -> usize {
        self.cache.health().kinds[0].bodies
    }

    /// The gets and the lists of objects since the last call.
    fn reads(&self) -> (usize, usize) {
        let requests = self.server.take_requests();
        let gets = requests
            .iter()
            .filter(|r| r.verb() == "get" && !r.resource().is_empty());
        (gets.count(), requests.iter().filter(|r| is_list(r)).count())
    }
}

/// Text that does not compress.
fn noise(bytes: usize) -> String {
    std::iter::repeat_with(fastrand::alphanumeric)
        .take(bytes)
        .collect()
}

#[tokio::test(start_paused = true)]
async fn a_body_is_fetched_once_stays_current_and_goes_when_it_is_idle() {
    let rig = Rig::of_config(ON_DEMAND).await;
    assert!(
        rig.server
            .requests()
            .iter()
            .filter(|r| is_list(r))
            .all(|r| r.is_metadata_only())
    );
    assert_eq!(rig.get("missing").await, (None, None));
    assert_eq!(rig.get("one").await, (some("0"), FETCHED));
    assert_eq!(rig.get("one").await, (some("0"), None));
    for name in ["one", "missing"] {
        rig.server.remove("configmaps", "a", name);
        for value in ["made anew", "rotated"] {
            put(&rig.server, &format!("a/{name}"), "", value);
            settle().await;
            assert_eq!(rig.get(name).await, (some(value), None));
        }
    }
    put(&rig.server, "a/two", "", "nobody reads this");
    for _ in 0..4 {
        pass(540).await;
        assert_eq!(rig.get("one").await, (some("rotated"), None));
    }
    assert_eq!(rig.bodies(), 1);
    pass(630).await;
    assert_eq!(rig.bodies(), 0);
    assert_eq!(rig.get("one").await, (some("rotated"), FETCHED));
}

#[tokio::test(start_paused = true)]
async fn a_synchronous_read_gives_the_stub_whether_or_not_the_body_is_there() {
    let server = ApiServer::new();
    let owner = json!({"apiVersion": "v1", "kind": "Pod", "name": "p \"q\"", "uid": "7", "controller": true});
    let mut whole: ConfigMap = config_map("a/x", "app=x,tier=", "secret");
    whole.metadata.annotations = Some([("copy".to_owned(), "secret".to_owned())].into());
    whole.metadata.finalizers = Some(vec!["example.com/hold".to_owned()]);
    whole.metadata.owner_references = serde_json::from_value(json!([owner, owner])).unwrap();
    let whole = server.put(&whole);
    let rig = Rig::synced(server, builder(ON_DEMAND)).await;
    let stubs = rig.cache.reader::<PartialObjectMeta<ConfigMap>>().unwrap();
    let mut expected = whole.metadata.clone();
    (
        expected.annotations,
        expected.managed_fields,
        expected.creation_timestamp,
    ) = (None, None, None);
    for _ in 0..2 {
        assert_eq!(stubs.get("a", "x").unwrap().unwrap().metadata, expected);
        let error = rig.reader.get("a", "x").unwrap_err();
        assert!(error.to_string().contains("get_live"), "{error}");
        assert_is!(
            rig.reader.list(),
            Err(kube_cache::Error::MetadataOnly { .. })
        );
        let by_annotation = rig
            .reader
            .query()
            .at("/metadata/annotations/copy", "secret")
            .count();
        assert_is!(by_annotation, Err(kube_cache::Error::MetadataOnly { .. }));
        assert_eq!(
            rig.reader
                .query()
                .labels("app=x")
                .owned_by("7")
                .count()
                .unwrap(),
            1
        );
        assert_eq!(
            *rig.reader.get_live("a", "x").await.unwrap().unwrap(),
            whole
        );
        assert_eq!(
            rig.api.get_metadata("x").await.unwrap().metadata,
            whole.metadata
        );
    }
    assert_eq!(rig.reads().0, 1);
}

#[tokio::test(start_paused = true)]
async fn readers_share_one_request_and_a_change_during_it_is_not_missed() {
    let rig = Rig::of_config(ON_DEMAND).await;
    (rig.server)
        .intercept(|r| (r.verb() == "get").then(|| Fault::lag(std::time::Duration::from_secs(2))));
    rig.reads();
    let early = join_all((0..50).map(async |number| {
        tokio::time::sleep(std::time::Duration::from_millis(number * 10)).await;
        rig.api.get("one").await.unwrap()
    }));
    let late = async {
        pass(1).await;
        put(&rig.server, "a/one", "", "1");
        settle().await;
        rig.api.get("one").await.unwrap()
    };
    let (early, late) = tokio::join!(early, late);
    assert!(early.iter().all(|found| value_of(found) == "0") && value_of(&late) == "1");
    assert_eq!(rig.reads(), (1, 0));
    assert_eq!(rig.get("one").await, (some("1"), None));
}

#[tokio::test(start_paused = true)]
async fn a_list_is_answered_once_its_bodies_are_there_and_a_new_member_costs_one_get() {
    let rig = Rig::of_config(ON_DEMAND).await;
    assert_eq!(rig.list("none").await, (String::new(), None));
    assert_eq!(rig.list("").await, ("one two".to_owned(), FETCHED));
    assert_eq!(rig.list("").await, ("one two".to_owned(), None));
    assert_eq!(rig.get("two").await, (some("0"), None));
    put(&rig.server, "a/three", "", "");
    settle().await;
    assert_eq!(rig.list("").await, ("one three two".to_owned(), FETCHED));
    assert_eq!(rig.reads(), (1, 0));

    let all = Api::<ConfigMap>::all(rig.cache.cached_client());
    assert_eq!(
        all.list_metadata(&Default::default())
            .await
            .unwrap()
            .items
            .len(),
        4
    );
    assert_eq!(rig.bodies(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_relist_keeps_the_bodies_that_have_not_changed_and_a_restore_keeps_none() {
    let rig = Rig::of_config(ON_DEMAND).await;
    let snapshot = rig.server.snapshot();
    rig.list("").await;
    rig.server.intercept(|_| Some(Fault::unreachable()));
    rig.server.disconnect();
    put(&rig.server, "a/one", "", "unseen");
    rig.server.compact();
    rig.server.clear_interceptors();
    pass(30).await;
    assert_eq!((rig.reader.health()[0].relists, rig.bodies()), (1, 1));
    assert_eq!(rig.get("two").await, (some("0"), None));
    assert_eq!(rig.get("one").await, (some("unseen"), FETCHED));

    rig.server.restore(&snapshot);
    put(&rig.server, "a/one", "", "same version");
    rig.cache.refresh().await.unwrap();
    pass(30).await;
    assert_eq!(rig.get("one").await.0, some("same version"));
}

#[tokio::test(start_paused = true)]
async fn the_rights_to_list_and_watch_are_enough() {
    let rig = Rig::of_config(ON_DEMAND).await;
    (rig.server).intercept(|r| (r.verb() == "get").then(|| Fault::status(403)));
    for (name, requests) in [("one", (1, 1)), ("two", (0, 1))] {
        assert_eq!(rig.get(name).await, (some("0"), FETCHED));
        assert_eq!(rig.reads(), requests);
    }
}

#[tokio::test(start_paused = true)]
async fn large_objects_that_nobody_reads_take_a_stub_each() {
    let rig = Rig::of_config("kinds: {configmaps: {}, secrets: {onDemand: true}}").await;
    let (before, text) = (rig.cache.health().bytes(), noise(20_000));
    for key in numbered("a/release-", 500) {
        let mut secret: Secret =
            object(&key, "owner=helm", json!({"stringData": {"release": text}}));
        secret
            .annotations_mut()
            .insert("copy".to_owned(), text.clone());
        rig.server.put(&secret);
    }
    pass(15).await;
    assert_eq!(
        rig.cache
            .reader::<Secret>()
            .unwrap()
            .query()
            .count()
            .unwrap(),
        500
    );
    let each = (rig.cache.health().bytes().saturating_sub(before)) / 500;
    assert!((100..=200).contains(&each), "{each} bytes");
}

#[tokio::test(start_paused = true)]
async fn bodies_give_way_under_a_memory_limit_and_stop_no_branch() {
    let (server, keys) = (ApiServer::new(), numbered("a/", 60));
    let values = Vec::from_iter(
        keys.iter()
            .map(|key| value_of(&put(&server, key, "", &noise(40_000))).to_owned()),
    );
    let rig = Rig::synced(
        server,
        builder(ON_DEMAND).limits(Limits::new().memory(1 << 20)),
    )
    .await;
    for (key, value) in keys.iter().zip(values) {
        assert_eq!(rig.get(&key[2..]).await, (Some(value), FETCHED));
        assert_eq!(rig.reads(), (1, 0));
        put(&rig.server, &format!("{key}-new"), "", "");
        pass(1).await;
        assert!(rig.cache.health().bytes() < (1 << 20) + 30_000);
    }
    assert!((10..35).contains(&rig.bodies()), "{}", rig.bodies());
    for _ in 0..2 {
        rig.get("0000").await;
        pass(1).await;
    }
    assert_eq!(rig.get("0000").await.1, None);
    assert_eq!(rig.reader.query().count().unwrap(), 120);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_read_nearly_whole_is_listed_and_what_nobody_reads_soon_goes() {
    for (reads, most_requests) in [(3000, 280), (200, 200), (400, 280)] {
        let (server, mut keys) = (ApiServer::new(), numbered("a/", 3000));
        keys.iter()
            .for_each(|key| drop(put(&server, key, "app=child", key)));
        numbered("a/other-", 500)
            .iter()
            .for_each(|key| drop(put(&server, key, "", "")));
        put(&server, "a/large", "app=child", &noise(100_000));
        let rig = Rig::idle(server, builder(ON_DEMAND)).await;
        fastrand::Rng::with_seed(1).shuffle(&mut keys);
        for key in &keys[..reads] {
            assert_eq!(value_of(&rig.api.get(&key[2..]).await.unwrap()), key);
        }
        let (gets, lists) = rig.reads();
        assert!(
            gets + lists <= most_requests,
            "{gets} and {lists} for {reads}"
        );
        assert!(rig.bodies() <= 3000);
        pass(45).await;
        assert_eq!(rig.bodies(), reads);
    }
}

#[tokio::test(start_paused = true)]
async fn an_applier_judges_and_prunes_with_one_get_for_each_child() {
    let rig = Rig::of_config(ON_DEMAND).await;
    let owner = rig.api.get("one").await.unwrap();
    let child = |name: &str, value: &str| {
        let mut child = config_map(&format!("a/{name}"), "app=child", value);
        child
            .owner_references_mut()
            .extend(kube::Resource::controller_owner_ref(&owner, &()));
        child
    };
    Applier::new::<ConfigMap>(
        &Rig::synced(rig.server.clone(), builder(ON_DEMAND))
            .await
            .cache,
        "me",
    )
    .apply(&child("old", "1"))
    .await
    .unwrap();
    let applier = Applier::new::<ConfigMap>(&rig.cache, "me");
    applier.apply(&child("new", "1")).await.unwrap();
    settle().await;
    rig.reads();
    for round in 0..3 {
        for name in ["old", "new"] {
            let label = Patch::Merge(json!({"metadata": {"labels": {"round": round.to_string()}}}));
            rig.api
                .patch(name, &Default::default(), &label)
                .await
                .unwrap();
            settle().await;
            let applied = applier.apply(&child(name, "1")).await.unwrap();
            assert_eq!(applied.outcome(), kube_cache::apply::Outcome::Unchanged);
        }
    }
    assert_eq!(rig.reads(), (1, 0));
    assert_eq!(applier.prune(&owner, &["new"]).await.unwrap().len(), 1);
    assert_eq!(rig.get("old").await, (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_stub_cannot_be_written_back_over_its_object_and_a_body_can() {
    let rig = Rig::of_config(ON_DEMAND).await;
    let stubs = rig.cache.reader::<PartialObjectMeta<ConfigMap>>().unwrap();
    let metadata = stubs.get("a", "one").unwrap().unwrap().metadata.clone();
    let bare = ConfigMap {
        metadata,
        ..Default::default()
    };
    let refused = rig.api.replace("one", &Default::default(), &bare).await;
    assert_is!(refused, Err(kube::Error::Api(status)) if status.reason == "WouldWipeHiddenFields");

    let mut whole = rig.api.get("two").await.unwrap();
    whole.data = None;
    rig.api
        .replace("two", &Default::default(), &whole)
        .await
        .unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_transform_applies_to_what_get_live_gives_and_may_drop_by_content() {
    let server = ApiServer::new();
    for (key, value) in [("a/kept", "yes"), ("a/dropped", "no")] {
        put(&server, key, "", value);
    }
    let transform = Transform::filter_map(|mut object: ConfigMap| {
        let value = object.data.as_mut()?.get_mut("value")?;
        value.push('!');
        (value == "yes!").then_some(object)
    });
    let kind = Kind::<ConfigMap>::new().rule(Rule::new().on_demand().transform(transform));
    let rig = Rig::synced(server, Cache::builder().kind(kind)).await;
    assert_eq!(crate::support::caches::keys(rig.reader.query()), ["a/kept"]);
    assert_eq!(
        value_of(&rig.reader.get_live("a", "kept").await.unwrap().unwrap()),
        "yes!"
    );
    assert_eq!(rig.get("kept").await, (some("yes"), None));

    // The server's answer is newer than the stub.
    put(&rig.server, "a/late", "", "yes");
    settle().await;
    rig.server.pause_watches(true);
    put(&rig.server, "a/late", "changed=yes", "yes");
    rig.reads();
    let late = rig.reader.get_live("a", "late").await.unwrap().unwrap();
    assert_eq!((value_of(&late), rig.reads()), ("yes!", (1, 0)));
}

#[tokio::test(start_paused = true)]
async fn a_rule_that_hides_only_metadata_costs_one_get_and_one_that_hides_content_keeps_no_body() {
    let clearing = |clears_data: bool| {
        Transform::map(move |mut object: ConfigMap| {
            object.managed_fields_mut().clear();
            object.data.take_if(|_| clears_data);
            object
        })
    };
    for (transform, is_kept) in [
        (Transform::strip_managed_fields(), true),
        (clearing(false), true),
        (clearing(true), false),
        (
            Transform::strip(["/metadata/managedFields", "/data"]),
            false,
        ),
    ] {
        let kind = Kind::<ConfigMap>::new().rule(Rule::new().transform(transform));
        let rig = Rig::synced(ApiServer::new(), Cache::builder().kind(kind)).await;
        let plain = Api::<ConfigMap>::namespaced(rig.server.client(), "a");
        put(&rig.server, "a/x", "", "0");
        for round in 0..3 {
            let object = Patch::Apply(config_map("a/x", "", &round.to_string()));
            let written = plain
                .patch("x", &kube::api::PatchParams::apply("me").force(), &object)
                .await
                .unwrap();
            settle().await;
            let (found, reason) = rig.route(rig.api.get("x")).await;
            assert_eq!(found.unwrap(), written);
            assert_eq!(
                reason,
                (round == 0 || !is_kept).then_some(Reason::Transformed)
            );
            assert_eq!(rig.reads().0, usize::from(reason.is_some()));
            let (listed, reason) = rig.route(rig.api.list(&Default::default())).await;
            assert_eq!(
                (listed.unwrap().items, reason.is_none()),
                (vec![written], is_kept)
            );
            assert!(
                rig.reader
                    .get("a", "x")
                    .unwrap()
                    .unwrap()
                    .managed_fields()
                    .is_empty()
            );
        }
        assert_eq!(rig.bodies(), usize::from(is_kept));
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_that_fits_its_limit_is_answered_unless_a_watcher_makes_it() {
    let rig = Rig::whole().await;
    let list = async |limit| {
        let (list, reason) = rig
            .route(rig.api.list(&ListParams::default().limit(limit)))
            .await;
        let list = list.unwrap();
        (
            list.items.len(),
            list.metadata
                .continue_
                .is_some_and(|token| !token.is_empty()),
            reason,
        )
    };
    assert_eq!(list(2).await, (2, false, None));
    assert_eq!(list(0).await, (2, false, None));
    assert_eq!(list(1).await, (1, true, Some(Reason::Parameters)));
    drop(rig.api.watch(&Default::default(), "0").await.unwrap());
    assert_eq!(list(2).await, (2, false, Some(Reason::Parameters)));
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_reads_add_is_on_demand_and_goes_when_it_is_unused() {
    let rig = Rig::whole().await;
    for key in ["a/x", "a/y"] {
        rig.server.put(&object::<Secret>(key, "", json!({})));
    }
    let client = rig
        .cache
        .cached_client_with(Options::new().cache_on_read(true));
    let secrets = Api::<Secret>::namespaced(client, "a");
    for _ in 0..2 {
        assert_eq!(
            rig.route(secrets.get("x")).await.1,
            Some(Reason::OutOfTouch)
        );
        settle().await;
        assert_eq!(rig.route(secrets.get("x")).await.1, FETCHED);
        pass(500).await;
        assert_eq!(rig.route(secrets.get("x")).await.1, None);
        let added = rig.cache.health().kinds.remove(1);
        assert_eq!(
            (&*added.kind, added.opened, added.bodies),
            ("secrets", true, 1)
        );
        pass(630).await;
        assert_eq!(
            (rig.cache.health().kinds.len(), rig.server.open_watches()),
            (1, 1)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_reads_add_and_that_may_not_be_listed_leaves_the_cache_ready() {
    let rig = Rig::whole().await;
    rig.server.put(&object::<Secret>("a/x", "", json!({})));
    (rig.server).intercept(|r| {
        (r.resource() == "secrets" && r.verb() != "get").then(|| Fault::status(403))
    });
    let client = rig
        .cache
        .cached_client_with(Options::new().cache_on_read(true));
    for _ in 0..3 {
        Api::<Secret>::namespaced(client.clone(), "a")
            .get("x")
            .await
            .unwrap();
        assert!(rig.cache.health().is_ready() && rig.cache.health().is_serving());
        rig.cache.ready().await.unwrap();
        rig.cache.refresh().await.unwrap();
        pass(20).await;
    }
}

#[tokio::test(start_paused = true)]
async fn a_get_of_metadata_keeps_the_body_unless_it_is_a_secrets() {
    let rig = Rig::of_config("defaults: {onDemand: true}\nkinds: [configmaps, secrets]").await;
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": "a", "name": "key"}});
    rig.server.put(&secret);
    settle().await;
    rig.reads();
    let secrets = Api::<Secret>::namespaced(rig.cache.cached_client(), "a");
    for _ in 0..3 {
        rig.api.get_metadata("one").await.unwrap();
        secrets.get_metadata("key").await.unwrap();
    }
    assert_eq!(rig.reads().0, 1 + 3);
    assert_eq!((rig.bodies(), rig.cache.health().kinds[1].bodies), (1, 0));
}
