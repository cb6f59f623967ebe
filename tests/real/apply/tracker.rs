//! Last-handled records.

use kube::api::Patch;
use kube::discovery::Scope;
use kube_cache::apply::Change::{self, Changed, Created, Unchanged};
use kube_cache::apply::{Error, RecordProblem, RecordStore, Records, StoreError, Tracker};
use kube_cache::{Rule, Transform};
use serde_json::{Value, json};

use super::objects::{ME, Remote, install_gadgets, resource_of};
use super::samples::{config_map, usual};
use super::trial::Trial;
use crate::support::RealServer;

const RECORD: &str = "example.com/last-handled";

async fn trial(object: Value) -> Trial {
    let trial = Trial::new(object).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    trial
}

/// A new tracker on a new cache, as after a restart.
async fn start(trial: &Trial, rule: Rule, records: Records<Value>) -> Tracker<Value> {
    let cache = trial.cache(rule).await;
    Tracker::dynamic(&cache, &resource_of(&trial.object), Scope::Namespaced).storage(records)
}

/// Checks the live object and marks it handled.
async fn handle(trial: &Trial, tracker: &Tracker<Value>) -> Change {
    let object = trial.remote.get().await;
    let check = tracker.check(&object).await.unwrap();
    let change = check.change();
    check.mark_handled().await.unwrap();
    change
}

async fn record(trial: &Trial) -> String {
    let live = trial.remote.get().await;
    live["metadata"]["annotations"][RECORD]
        .as_str()
        .unwrap()
        .to_owned()
}

/// Base64 of `bytes` random bytes.
fn noise(bytes: usize, seed: u64) -> String {
    use base64::Engine;
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    base64::prelude::BASE64_STANDARD.encode(noise)
}

#[tokio::test]
async fn a_large_secret_has_a_small_keyed_record() {
    let secret =
        json!({"apiVersion": "v1", "kind": "Secret", "data": {"release": noise(900_000, 1)}});
    let trial = trial(secret).await;
    let keyless = start(&trial, Rule::new(), Records::compressed(RECORD)).await;
    let object = trial.remote.get().await;
    for tracker in [keyless.clone(), keyless.clone().key("")] {
        assert!(matches!(
            tracker.check(&object).await,
            Err(Error::KeyRequired)
        ));
    }
    assert_eq!(handle(&trial, &keyless.key("a key")).await, Created);
    assert!(record(&trial).await.len() < 100);

    let restarted = start(&trial, Rule::new(), Records::compressed(RECORD))
        .await
        .key("a key");
    assert_eq!(handle(&trial, &restarted).await, Unchanged);
    // So small that a copy would fit.
    trial
        .remote
        .merge("other", json!({"data": {"release": noise(30, 2)}}))
        .await;
    assert_eq!(handle(&trial, &restarted).await, Changed);
    assert!(record(&trial).await.len() < 100);
    assert_eq!(handle(&trial, &restarted.key("another key")).await, Changed);
}

#[tokio::test]
async fn only_the_essence_counts() {
    let mut trial = trial(usual("Deployment")).await;
    let tracker = start(&trial, Rule::new(), Records::digest(RECORD)).await;
    let tracker = tracker.ignore("/spec/replicas");
    let second = tracker
        .clone()
        .storage(Records::compressed("example.com/second"));
    assert_eq!(handle(&trial, &tracker).await, Created);
    assert_eq!(handle(&trial, &second).await, Created);

    let status = json!({"status": {"replicas": 1}});
    trial
        .remote
        .patch("other", Some("status"), Patch::Merge(&status))
        .await
        .unwrap();
    let edit = json!({"metadata": {"finalizers": ["example.com/a"]}, "spec": {"replicas": 7}});
    trial.remote.merge("other", edit).await;
    assert_eq!(handle(&trial, &tracker).await, Unchanged);
    assert_eq!(handle(&trial, &second).await, Unchanged);
    assert_eq!(
        trial
            .requests()
            .iter()
            .filter(|verb| *verb == "patch")
            .count(),
        2
    );

    for edit in [
        json!({"metadata": {"labels": {"new": "1"}}}),
        json!({"metadata": {"annotations": {"new": "1"}}}),
        json!({"spec": {"paused": true}}),
    ] {
        trial.remote.merge("other", edit).await;
        assert_eq!(handle(&trial, &tracker).await, Changed);
        assert_eq!(handle(&trial, &tracker).await, Unchanged);
    }
}

#[tokio::test]
async fn an_object_that_is_being_deleted_counts_as_changed() {
    let trial = trial(config_map()).await;
    let tracker = start(&trial, Rule::new(), Records::digest(RECORD)).await;
    let held = json!({"metadata": {"finalizers": ["example.com/hold"]}});
    trial.remote.merge("other", held).await;
    assert_eq!(handle(&trial, &tracker).await, Created);
    assert_eq!(handle(&trial, &tracker).await, Unchanged);

    trial.remote.delete().await;
    assert_eq!(handle(&trial, &tracker).await, Changed);
    assert_eq!(handle(&trial, &tracker).await, Changed);
}

#[tokio::test]
async fn a_change_made_while_handling_is_not_lost() {
    let trial = trial(config_map()).await;
    let tracker = start(&trial, Rule::new(), Records::compressed(RECORD)).await;
    let handled = trial.remote.get().await;
    let check = tracker.check(&handled).await.unwrap();
    trial
        .remote
        .merge("other", json!({"data": {"key": "meanwhile"}}))
        .await;
    check.mark_handled().await.unwrap();

    let object = trial.remote.get().await;
    let check = tracker.check(&object).await.unwrap();
    let [edit] = check.diff().unwrap() else {
        panic!("one edit was made");
    };
    assert_eq!(check.change(), Changed);
    assert_eq!(edit.path().to_string(), "/data/key");
    assert_eq!(
        (edit.before(), edit.after()),
        (Some(&json!("ours")), Some(&json!("meanwhile")))
    );
}

#[tokio::test]
async fn a_mark_counts_though_the_cache_does_not_show_it() {
    let hides = Rule::new().strip(["/metadata/annotations"]);
    let rewrites = Rule::new().transform(Transform::map(
        |map: k8s_openapi::api::core::v1::ConfigMap| map,
    ));
    for (rule, is_held, requests) in [
        (Rule::new(), true, &["get"][..]),
        (hides, false, &["get"]),
        // The check before the mark has fetched the body, and the watch has kept it current.
        (rewrites, false, &[]),
    ] {
        let mut trial = trial(config_map()).await;
        let tracker = start(&trial, rule, Records::digest(RECORD)).await;
        let unmarked = trial.remote.get().await;
        trial.hold(is_held);
        assert_eq!(handle(&trial, &tracker).await, Created);
        trial.requests();
        assert_eq!(tracker.check(&unmarked).await.unwrap().change(), Unchanged);
        assert_eq!(trial.requests(), requests);
    }
}

#[tokio::test]
async fn a_copy_that_does_not_fit_becomes_a_digest() {
    let trial = trial(config_map()).await;
    let tracker = start(&trial, Rule::new(), Records::compressed(RECORD)).await;
    for (bytes, has_copy) in [(20_000, true), (30_000, false)] {
        trial
            .remote
            .merge("other", json!({"data": {"key": noise(bytes, 1)}}))
            .await;
        assert_ne!(handle(&trial, &tracker).await, Unchanged);
        assert_eq!(record(&trial).await.len() > 100, has_copy);
        assert_eq!(handle(&trial, &tracker).await, Unchanged);
    }

    // The room is taken between the check and the mark.
    let object = trial
        .remote
        .merge("other", json!({"data": {"key": noise(20_000, 2)}}))
        .await;
    let check = tracker.check(&object).await.unwrap();
    trial
        .remote
        .merge(
            "other",
            json!({"metadata": {"annotations": {"big": "a".repeat(250_000)}}}),
        )
        .await;
    check.mark_handled().await.unwrap();
    assert!(record(&trial).await.len() < 100);
}

#[tokio::test]
async fn an_unusable_record_is_reported_and_replaced() {
    let trial = trial(config_map()).await;
    for (text, problem) in [
        ("{}", RecordProblem::Damaged),
        ("kube-cache/9:?", RecordProblem::Newer(9)),
    ] {
        let object = trial
            .remote
            .merge(
                "other",
                json!({"metadata": {"annotations": {RECORD: text}}}),
            )
            .await;
        let tracker = start(&trial, Rule::new(), Records::digest(RECORD)).await;
        let check = tracker.check(&object).await.unwrap();
        assert_eq!((check.change(), check.problem()), (Changed, Some(problem)));
        check.mark_handled().await.unwrap();
        assert_eq!(handle(&trial, &tracker).await, Unchanged);
    }
}

#[tokio::test]
async fn a_record_belongs_to_one_object() {
    let trial = trial(config_map()).await;
    let tracker = start(&trial, Rule::new(), Records::digest(RECORD)).await;
    let first = trial.remote.get().await;
    let (gone, replaced) = (tracker.check(&first).await, tracker.check(&first).await);
    handle(&trial, &tracker).await;
    let copied = trial.with(
        "/metadata/annotations",
        json!({RECORD: record(&trial).await}),
    );

    trial.remote.delete().await;
    gone.unwrap().mark_handled().await.unwrap();
    let second = trial.remote.apply(ME, &trial.object).await.unwrap();
    replaced.unwrap().mark_handled().await.unwrap();
    assert_eq!(trial.remote.get().await, second);

    trial.remote.apply(ME, &copied).await.unwrap();
    assert_eq!(handle(&trial, &tracker).await, Created);

    // Whatever made the copy may make it again.
    trial.remote.apply(ME, &copied).await.unwrap();
    let restarted = start(&trial, Rule::new(), Records::digest(RECORD)).await;
    assert_eq!(handle(&trial, &restarted).await, Unchanged);
}

#[tokio::test]
async fn a_replica_set_keeps_its_record_beside_that_of_its_deployment() {
    let parent = trial(usual("Deployment")).await;
    let mut replica_set = usual("Deployment");
    replica_set["kind"] = "ReplicaSet".into();
    let spec = replica_set["spec"].as_object_mut().unwrap();
    spec.retain(|name, _| ["selector", "template"].contains(&&**name));
    let child = trial(replica_set).await;
    let track = async |trial| {
        handle(
            trial,
            &start(trial, Rule::new(), Records::compressed(RECORD)).await,
        )
        .await
    };

    assert_eq!(track(&child).await, Created);
    for replicas in [3, 4] {
        let scaled = json!({"spec": {"replicas": replicas}});
        parent.remote.merge("other", scaled).await;
        assert_ne!(track(&parent).await, Unchanged);
        // As the Deployment controller does on each of its passes.
        let annotations = parent.remote.get().await["metadata"]["annotations"].take();
        let copy = json!({"metadata": {"annotations": annotations}});
        let copied = child.remote.merge("deployment-controller", copy).await;
        assert_eq!(track(&child).await, Unchanged);
        assert_eq!(child.remote.get().await, copied);
    }
    child
        .remote
        .merge("other", json!({"spec": {"replicas": 9}}))
        .await;
    assert_eq!(track(&child).await, Changed);
    assert_eq!(record(&child).await, record(&parent).await);

    // A record under the plain key is still read, and moves with the next mark.
    let own_key = format!("{RECORD}.replicaset");
    let own = child.remote.get().await["metadata"]["annotations"][&own_key].take();
    let plain = json!({"metadata": {"annotations": {RECORD: own, &own_key: null}}});
    child.remote.merge("other", plain).await;
    assert_eq!(track(&child).await, Unchanged);
    child
        .remote
        .merge("other", json!({"spec": {"replicas": 8}}))
        .await;
    assert_eq!(track(&child).await, Changed);
    let live = child.remote.get().await;
    assert!(
        live["metadata"]["annotations"]
            .as_object()
            .unwrap()
            .keys()
            .eq([&own_key])
    );
}

#[tokio::test]
async fn a_record_leaves_room_for_the_annotation_of_kubectl_apply() {
    let trial = Trial::new(config_map()).await;
    for (bytes, grown) in [(120_000, 145_000), (20_000, 230_000)] {
        // It keeps the whole object in an annotation.
        let kubectl_apply = async |bytes: usize| {
            let object = trial.with("/data/key", noise(bytes * 3 / 4, 1));
            let mut applied = object.clone();
            applied["metadata"]["annotations"] =
                json!({"kubectl.kubernetes.io/last-applied-configuration": object.to_string()});
            trial
                .remote
                .apply("kubectl-client-side-apply", &applied)
                .await
                .unwrap();
        };
        kubectl_apply(bytes).await;
        let tracker = start(&trial, Rule::new(), Records::compressed(RECORD)).await;
        assert_ne!(handle(&trial, &tracker).await, Unchanged);
        kubectl_apply(grown).await;
        assert_eq!(handle(&trial, &tracker).await, Changed);
    }
}

#[tokio::test]
async fn with_storage_off_everything_is_changed() {
    let mut trial = trial(config_map()).await;
    let tracker = start(&trial, Rule::new(), Records::default()).await;
    assert_eq!(
        [
            handle(&trial, &tracker).await,
            handle(&trial, &tracker).await
        ],
        [Changed; 2]
    );
    assert_eq!(trial.requests(), super::applier::NONE);
}

struct InStatus(Remote);

impl RecordStore<Value> for InStatus {
    async fn fetch(&self, object: &Value) -> Result<Option<String>, StoreError> {
        Ok(object["status"]["handled"].as_str().map(str::to_owned))
    }

    async fn store(&self, _: &Value, record: &str) -> Result<(), StoreError> {
        let patch = json!({"status": {"handled": record}});
        self.0
            .patch(ME, Some("status"), Patch::Merge(&patch))
            .await?;
        Ok(())
    }

    fn room_for_copy(&self) -> usize {
        4096
    }
}

#[tokio::test]
async fn records_can_be_kept_in_a_status_field() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let trial =
        trial(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": {"size": "1"}})).await;
    for change in [Created, Unchanged] {
        let records = Records::custom(InStatus(Remote::new(trial.server, &trial.object)));
        assert_eq!(
            handle(&trial, &start(&trial, Rule::new(), records).await).await,
            change
        );
    }

    let records = Records::custom(InStatus(Remote::new(trial.server, &trial.object)));
    let tracker = start(&trial, Rule::new(), records).await;
    let object = trial
        .remote
        .merge("other", json!({"spec": {"size": "2"}}))
        .await;
    assert_eq!(object["metadata"].get("annotations"), None);
    trial.remote.delete().await;
    let marked = tokio::spawn(async move {
        let check = tracker.check(&object).await.unwrap();
        assert_eq!(check.diff().unwrap()[0].path().to_string(), "/spec/size");
        check.mark_handled().await
    });
    assert!(matches!(marked.await.unwrap(), Err(Error::Store { .. })));
}
