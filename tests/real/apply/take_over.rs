//! What a take-over leaves alone, and that it never stands in the way of an apply.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Patched, Unchanged};
use kube_cache::apply::{Applier, TakeOver};
use serde_json::{Value, json};

use super::applier::outcome;
use super::objects::{ME, restarted};
use super::samples::{config_map, secret, usual};
use super::trial::{Fate, Trial};
use crate::support::Log;

async fn taking_over(trial: &Trial) -> Applier {
    let (_, applier) = trial.applier(Rule::new()).await;
    applier.take_over(TakeOver::OnFirstApply)
}

#[tokio::test]
async fn by_default_a_password_that_we_created_outlasts_our_applies_and_repairs() {
    let trial = Trial::new(secret(json!({"user": "app"}))).await;
    let first = trial.with("/stringData/password", "1");
    trial.remote.create(ME, &first).await.unwrap();
    for _ in ["the first apply", "a repair"] {
        assert_eq!(
            outcome(&restarted(trial.server, &first).await, &trial.object).await,
            Patched
        );
        assert_eq!(
            trial.remote.get().await["data"],
            json!({"user": "YXBw", "password": "MQ=="})
        );
        trial
            .remote
            .merge("other", json!({"data": {"user": "eA=="}}))
            .await;
    }
}

#[tokio::test]
async fn a_repair_is_no_first_apply() {
    for edit in [json!("eA=="), json!(null)] {
        for by_applier in [true, false] {
            let trial = Trial::new(secret(json!({"user": "app"}))).await;
            let applied = trial.with("/data/user", "YXBw");
            let mut plain = applied.clone();
            plain["stringData"].take();
            match by_applier {
                true => drop(taking_over(&trial).await.apply(&applied).await.unwrap()),
                false => drop(trial.remote.apply(ME, &plain).await.unwrap()),
            }
            trial
                .remote
                .merge(ME, json!({"data": {"password": "MQ=="}}))
                .await;
            trial
                .remote
                .merge("other", json!({"data": {"user": edit}}))
                .await;
            assert_eq!(
                outcome(&taking_over(&trial).await, &trial.object).await,
                Patched
            );
            assert_eq!(
                trial.remote.get().await["data"],
                json!({"user": "YXBw", "password": "MQ=="})
            );
        }
    }
}

#[tokio::test]
async fn without_a_take_over_our_changes_are_sent_and_the_rest_stays() {
    let mut trial = Trial::new(usual("Deployment")).await;
    let first = trial.with("/metadata/labels/created", "1");
    trial.remote.create(ME, &first).await.unwrap();
    let applier = trial.applier(Rule::new()).await.1;
    let image = "/spec/template/spec/containers/0/image";
    for expected in [Patched, Unchanged] {
        assert_eq!(
            outcome(&applier, &trial.with(image, "web:2")).await,
            expected
        );
    }
    assert_eq!(trial.requests(), ["patch"]);
    let live = trial.remote.get().await;
    assert_eq!(live.pointer(image).unwrap(), "web:2");
    assert_eq!(live["metadata"]["labels"]["created"], "1");
}

#[tokio::test]
async fn a_manager_that_has_applied_keeps_what_it_creates_and_patches() {
    let mut trial = Trial::new(usual("Deployment")).await;
    trial.object["metadata"]["annotations"] = json!({"applied": "1"});
    let first = trial.with("/metadata/labels/created", "1");
    trial.remote.create(ME, &first).await.unwrap();
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "1"}}}}});
    trial.remote.merge(ME, restart).await;
    let mut status = trial.with("/status/replicas", 2);
    // A plain apply of a Deployment's status would come to own the annotations too.
    let metadata = status["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| field.starts_with("name"));
    let patched = json!({"status": {"updatedReplicas": 1}});
    for patch in [Patch::Apply(&status), Patch::Merge(&patched)] {
        trial.remote.patch(ME, Some("status"), patch).await.unwrap();
    }

    let applier = taking_over(&trial).await;
    let applied = applier.apply(&trial.object).await.unwrap();
    assert_eq!(applied.outcome(), Unchanged, "{applied:?}");
    assert_eq!(
        applier.apply_status(&status).await.unwrap().outcome(),
        Unchanged
    );
    assert_eq!(
        outcome(&applier, &trial.with("/spec/replicas", 3)).await,
        Patched
    );
    let live = trial.remote.get().await;
    assert_eq!(live["metadata"]["labels"]["created"], "1");
    assert_eq!(
        live["spec"]["template"]["metadata"]["annotations"]["restartedAt"],
        "1"
    );
    assert_eq!(live["status"]["updatedReplicas"], 1);
}

#[tokio::test]
async fn an_apply_of_metadata_takes_over_nothing_else() {
    let trial = Trial::new(json!({"apiVersion": "v1", "kind": "Secret"})).await;
    let mut first = trial.with("/stringData/password", "1");
    first["metadata"]["labels"] = json!({"old": "1"});
    trial.remote.create(ME, &first).await.unwrap();
    let applier = taking_over(&trial).await;
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    for expected in [Patched, Unchanged] {
        assert_eq!(
            outcome(&applier, &trial.with("/metadata/labels/new", "1")).await,
            expected
        );
    }
    let live = trial.remote.get().await;
    assert_eq!(live["metadata"]["labels"], json!({"new": "1"}));
    assert_eq!(live["data"], json!({"password": "MQ=="}));
}

#[tokio::test]
async fn owner_references_that_were_never_applied_stay() {
    let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": uid, "uid": uid});
    for when in [TakeOver::OnFirstApply, TakeOver::Always] {
        let trial = Trial::new(config_map()).await;
        let owned_by = |owners| trial.with("/metadata/ownerReferences", owners);
        let first = owned_by(json!([owner("created"), owner("applied")]));
        trial.remote.create(ME, &first).await.unwrap();
        let applier = trial.applier(Rule::new()).await.1.take_over(when);
        assert_eq!(
            outcome(&applier, &owned_by(json!([owner("applied")]))).await,
            Patched
        );
        for expected in [Patched, Unchanged] {
            assert_eq!(outcome(&applier, &trial.object).await, expected);
        }
        let live = trial.remote.get().await;
        assert_eq!(
            live["metadata"]["ownerReferences"],
            json!([owner("created")])
        );
    }
}

#[tokio::test]
async fn a_partial_apply_does_not_remove_a_required_field() {
    let trial = Trial::new(usual("Deployment")).await;
    let before = trial.remote.create(ME, &trial.object).await.unwrap();
    let applier = taking_over(&trial).await;
    let part = trial.with("/spec", json!({"replicas": 5}));
    assert_eq!(outcome(&applier, &part).await, Patched);
    let live = trial.remote.get().await;
    assert_eq!(live["spec"]["replicas"], 5);
    assert_eq!(live["spec"]["template"], before["spec"]["template"]);
}

/// A StatefulSet that was created with an immutable field, which its `object` lacks.
async fn parallel() -> Trial {
    let trial = Trial::new(usual("StatefulSet")).await;
    let first = trial.with("/spec/podManagementPolicy", "Parallel");
    trial.remote.create(ME, &first).await.unwrap();
    trial
}

fn has_undo(live: &Value) -> bool {
    live["metadata"]["managedFields"]
        .to_string()
        .contains("take-over")
}

#[tokio::test]
async fn a_take_over_that_would_remove_an_immutable_field_is_undone() {
    for when in [TakeOver::OnFirstApply, TakeOver::Always] {
        let trial = parallel().await;
        let applier = trial.applier(Rule::new()).await.1.take_over(when);
        let (log, _guard) = Log::capture();
        for (replicas, expected) in [(2, Patched), (2, Unchanged), (3, Patched)] {
            let desired = trial.with("/spec/replicas", replicas);
            assert_eq!(outcome(&applier, &desired).await, expected, "{when:?}");
            let live = trial.remote.get().await;
            assert_eq!(live["spec"]["replicas"], replicas);
            assert_eq!(live["spec"]["podManagementPolicy"], "Parallel");
            assert!(!has_undo(&live));
        }
        assert!(log.text().contains("were left in place"));
    }
}

#[tokio::test]
async fn a_take_over_that_was_cut_short_is_undone_after_a_restart() {
    for when in [TakeOver::OnFirstApply, TakeOver::Never] {
        let trial = parallel().await;
        let dying = trial.faulty(|n| {
            if n == 0 {
                Fate::Answered
            } else {
                Fate::Refused(408)
            }
        });
        let dying = dying.await.take_over(TakeOver::OnFirstApply);
        dying.apply(&trial.object).await.unwrap_err();
        assert!(has_undo(&trial.remote.get().await));

        let applier = restarted(trial.server, &trial.object).await.take_over(when);
        for expected in [Patched, Unchanged] {
            assert_eq!(outcome(&applier, &trial.object).await, expected);
        }
        let live = trial.remote.apply(ME, &trial.object).await.unwrap();
        assert_eq!(live["spec"]["podManagementPolicy"], "Parallel");
    }
}

#[tokio::test]
async fn a_take_over_that_was_cut_short_is_not_finished_by_default() {
    let trial = Trial::new(config_map()).await;
    trial
        .remote
        .create(ME, &trial.with("/data/created", "1"))
        .await
        .unwrap();
    let dying = trial.faulty(|n| {
        if n == 0 {
            Fate::Answered
        } else {
            Fate::Refused(408)
        }
    });
    let dying = dying.await.take_over(TakeOver::OnFirstApply);
    dying.apply(&trial.object).await.unwrap_err();
    assert!(has_undo(&trial.remote.get().await));

    let applier = restarted(trial.server, &trial.object).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &trial.object).await, expected);
    }
    let live = trial.remote.get().await;
    assert!(live["data"]["created"] == "1" && !has_undo(&live));
}

#[tokio::test]
async fn a_key_of_an_immutable_secret_stays() {
    let mut trial = Trial::new(secret(json!({"kept": "1"}))).await;
    trial.object["immutable"] = true.into();
    let both = trial.with("/stringData/dropped", "2");
    trial.remote.apply(ME, &both).await.unwrap();
    let applier = taking_over(&trial).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &trial.object).await, expected);
    }
    assert_eq!(trial.remote.get().await["data"]["dropped"], "Mg==");
}

#[tokio::test]
async fn an_invalid_object_neither_loops_nor_uses_up_the_take_over() {
    let trial = Trial::new(config_map()).await;
    let first = trial.with("/data/created", "1");
    trial.remote.create(ME, &first).await.unwrap();
    let applier = taking_over(&trial).await;
    let mut states = Vec::new();
    for _ in 0..2 {
        let error = applier.apply(&trial.with("/data/not a key", "1")).await;
        assert_eq!(error.unwrap_err().code(), Some(422));
        states.push(trial.remote.get().await);
    }
    assert_eq!(states[0], states[1]);
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    let live = trial.remote.get().await;
    assert_eq!(live["data"], trial.object["data"]);
    assert!(!has_undo(&live));
}

#[tokio::test]
async fn a_take_over_that_a_release_left_unfinished_is_undone_or_finished() {
    let stored: Value = serde_json::from_str(include_str!("../../stored/take-over.json")).unwrap();
    let desired = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"applied": "1"}});
    for (when, expected) in [
        (TakeOver::Never, &stored["data"]),
        (TakeOver::OnFirstApply, &desired["data"]),
    ] {
        let trial = Trial::new(desired.clone()).await;
        let first = trial.with("/data", stored["data"].clone());
        trial.remote.create(ME, &first).await.unwrap();
        let mark = json!({"metadata": {"managedFields": stored["metadata"]["managedFields"]}});
        assert!(has_undo(&trial.remote.merge(ME, mark).await));

        let applier = trial.applier(Rule::new()).await.1.take_over(when);
        for outcome_now in [Patched, Unchanged] {
            assert_eq!(outcome(&applier, &trial.object).await, outcome_now);
        }
        let live = trial.remote.get().await;
        assert_eq!((&live["data"], has_undo(&live)), (expected, false));
    }
}
