//! What a take-over leaves alone, and that it never stands in the way of an apply.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Patched, Unchanged};
use kube_cache::apply::{Applier, TakeOver};
use serde_json::{Value, json};

use super::applier::outcome;
use super::objects::{ME, restarted};
use super::rig::{Fate, Rig};
use super::samples::{config_map, secret, usual};
use crate::support::Log;

async fn taking_over(rig: &Rig) -> Applier {
    let (_, applier) = rig.applier(Rule::new()).await;
    applier.take_over(TakeOver::OnFirstApply)
}

#[tokio::test]
async fn by_default_a_password_that_we_created_outlasts_our_applies_and_repairs() {
    let rig = Rig::new(secret(json!({"user": "app"}))).await;
    let first = rig.with("/stringData/password", "1");
    rig.remote.create(ME, &first).await.unwrap();
    for _ in ["the first apply", "a repair"] {
        assert_eq!(
            outcome(&restarted(rig.server, &first).await, &rig.object).await,
            Patched
        );
        assert_eq!(
            rig.remote.get().await["data"],
            json!({"user": "YXBw", "password": "MQ=="})
        );
        rig.remote
            .merge("other", json!({"data": {"user": "eA=="}}))
            .await;
    }
}

#[tokio::test]
async fn a_repair_is_no_first_apply() {
    for edit in [json!("eA=="), json!(null)] {
        for by_applier in [true, false] {
            let rig = Rig::new(secret(json!({"user": "app"}))).await;
            let applied = rig.with("/data/user", "YXBw");
            let mut plain = applied.clone();
            plain["stringData"].take();
            match by_applier {
                true => drop(taking_over(&rig).await.apply(&applied).await.unwrap()),
                false => drop(rig.remote.apply(ME, &plain).await.unwrap()),
            }
            rig.remote
                .merge(ME, json!({"data": {"password": "MQ=="}}))
                .await;
            rig.remote
                .merge("other", json!({"data": {"user": edit}}))
                .await;
            assert_eq!(
                outcome(&taking_over(&rig).await, &rig.object).await,
                Patched
            );
            assert_eq!(
                rig.remote.get().await["data"],
                json!({"user": "YXBw", "password": "MQ=="})
            );
        }
    }
}

#[tokio::test]
async fn without_a_take_over_our_changes_are_sent_and_the_rest_stays() {
    let mut rig = Rig::new(usual("Deployment")).await;
    let first = rig.with("/metadata/labels/created", "1");
    rig.remote.create(ME, &first).await.unwrap();
    let applier = rig.applier(Rule::new()).await.1;
    let image = "/spec/template/spec/containers/0/image";
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &rig.with(image, "web:2")).await, expected);
    }
    assert_eq!(rig.requests(), ["patch"]);
    let live = rig.remote.get().await;
    assert_eq!(live.pointer(image).unwrap(), "web:2");
    assert_eq!(live["metadata"]["labels"]["created"], "1");
}

#[tokio::test]
async fn a_manager_that_has_applied_keeps_what_it_creates_and_patches() {
    let mut rig = Rig::new(usual("Deployment")).await;
    rig.object["metadata"]["annotations"] = json!({"applied": "1"});
    let first = rig.with("/metadata/labels/created", "1");
    rig.remote.create(ME, &first).await.unwrap();
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let restart =
        json!({"spec": {"template": {"metadata": {"annotations": {"restartedAt": "1"}}}}});
    rig.remote.merge(ME, restart).await;
    let mut status = rig.with("/status/replicas", 2);
    // A plain apply of a Deployment's status would come to own the annotations too.
    let metadata = status["metadata"].as_object_mut().unwrap();
    metadata.retain(|field, _| field.starts_with("name"));
    let patched = json!({"status": {"updatedReplicas": 1}});
    for patch in [Patch::Apply(&status), Patch::Merge(&patched)] {
        rig.remote.patch(ME, Some("status"), patch).await.unwrap();
    }

    let applier = taking_over(&rig).await;
    let applied = applier.apply(&rig.object).await.unwrap();
    assert_eq!(applied.outcome(), Unchanged, "{applied:?}");
    assert_eq!(
        applier.apply_status(&status).await.unwrap().outcome(),
        Unchanged
    );
    assert_eq!(
        outcome(&applier, &rig.with("/spec/replicas", 3)).await,
        Patched
    );
    let live = rig.remote.get().await;
    assert_eq!(live["metadata"]["labels"]["created"], "1");
    assert_eq!(
        live["spec"]["template"]["metadata"]["annotations"]["restartedAt"],
        "1"
    );
    assert_eq!(live["status"]["updatedReplicas"], 1);
}

#[tokio::test]
async fn an_apply_of_metadata_takes_over_nothing_else() {
    let rig = Rig::new(json!({"apiVersion": "v1", "kind": "Secret"})).await;
    let mut first = rig.with("/stringData/password", "1");
    first["metadata"]["labels"] = json!({"old": "1"});
    rig.remote.create(ME, &first).await.unwrap();
    let applier = taking_over(&rig).await;
    assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
    for expected in [Patched, Unchanged] {
        assert_eq!(
            outcome(&applier, &rig.with("/metadata/labels/new", "1")).await,
            expected
        );
    }
    let live = rig.remote.get().await;
    assert_eq!(live["metadata"]["labels"], json!({"new": "1"}));
    assert_eq!(live["data"], json!({"password": "MQ=="}));
}

#[tokio::test]
async fn owner_references_that_were_never_applied_stay() {
    let owner = |uid| json!({"apiVersion": "v1", "kind": "Pod", "name": uid, "uid": uid});
    for when in [TakeOver::OnFirstApply, TakeOver::Always] {
        let rig = Rig::new(config_map()).await;
        let owned_by = |owners| rig.with("/metadata/ownerReferences", owners);
        let first = owned_by(json!([owner("created"), owner("applied")]));
        rig.remote.create(ME, &first).await.unwrap();
        let applier = rig.applier(Rule::new()).await.1.take_over(when);
        assert_eq!(
            outcome(&applier, &owned_by(json!([owner("applied")]))).await,
            Patched
        );
        for expected in [Patched, Unchanged] {
            assert_eq!(outcome(&applier, &rig.object).await, expected);
        }
        let live = rig.remote.get().await;
        assert_eq!(
            live["metadata"]["ownerReferences"],
            json!([owner("created")])
        );
    }
}

#[tokio::test]
async fn a_partial_apply_does_not_remove_a_required_field() {
    let rig = Rig::new(usual("Deployment")).await;
    let before = rig.remote.create(ME, &rig.object).await.unwrap();
    let applier = taking_over(&rig).await;
    let part = rig.with("/spec", json!({"replicas": 5}));
    assert_eq!(outcome(&applier, &part).await, Patched);
    let live = rig.remote.get().await;
    assert_eq!(live["spec"]["replicas"], 5);
    assert_eq!(live["spec"]["template"], before["spec"]["template"]);
}

/// A StatefulSet that was created with an immutable field, which its `object` lacks.
async fn parallel() -> Rig {
    let rig = Rig::new(usual("StatefulSet")).await;
    let first = rig.with("/spec/podManagementPolicy", "Parallel");
    rig.remote.create(ME, &first).await.unwrap();
    rig
}

fn has_undo(live: &Value) -> bool {
    live["metadata"]["managedFields"]
        .to_string()
        .contains("take-over")
}

#[tokio::test]
async fn a_take_over_that_would_remove_an_immutable_field_is_undone() {
    for when in [TakeOver::OnFirstApply, TakeOver::Always] {
        let rig = parallel().await;
        let applier = rig.applier(Rule::new()).await.1.take_over(when);
        let (log, _guard) = Log::capture();
        for (replicas, expected) in [(2, Patched), (2, Unchanged), (3, Patched)] {
            let desired = rig.with("/spec/replicas", replicas);
            assert_eq!(outcome(&applier, &desired).await, expected, "{when:?}");
            let live = rig.remote.get().await;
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
        let rig = parallel().await;
        let dying = rig.faulty(|n| {
            if n == 0 {
                Fate::Answered
            } else {
                Fate::Refused(408)
            }
        });
        let dying = dying.await.take_over(TakeOver::OnFirstApply);
        dying.apply(&rig.object).await.unwrap_err();
        assert!(has_undo(&rig.remote.get().await));

        let applier = restarted(rig.server, &rig.object).await.take_over(when);
        for expected in [Patched, Unchanged] {
            assert_eq!(outcome(&applier, &rig.object).await, expected);
        }
        let live = rig.remote.apply(ME, &rig.object).await.unwrap();
        assert_eq!(live["spec"]["podManagementPolicy"], "Parallel");
    }
}

#[tokio::test]
async fn a_take_over_that_was_cut_short_is_not_finished_by_default() {
    let rig = Rig::new(config_map()).await;
    rig.remote
        .create(ME, &rig.with("/data/created", "1"))
        .await
        .unwrap();
    let dying = rig.faulty(|n| {
        if n == 0 {
            Fate::Answered
        } else {
            Fate::Refused(408)
        }
    });
    let dying = dying.await.take_over(TakeOver::OnFirstApply);
    dying.apply(&rig.object).await.unwrap_err();
    assert!(has_undo(&rig.remote.get().await));

    let applier = restarted(rig.server, &rig.object).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &rig.object).await, expected);
    }
    let live = rig.remote.get().await;
    assert!(live["data"]["created"] == "1" && !has_undo(&live));
}

#[tokio::test]
async fn a_key_of_an_immutable_secret_stays() {
    let mut rig = Rig::new(secret(json!({"kept": "1"}))).await;
    rig.object["immutable"] = true.into();
    let both = rig.with("/stringData/dropped", "2");
    rig.remote.apply(ME, &both).await.unwrap();
    let applier = taking_over(&rig).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &rig.object).await, expected);
    }
    assert_eq!(rig.remote.get().await["data"]["dropped"], "Mg==");
}

#[tokio::test]
async fn an_invalid_object_neither_loops_nor_uses_up_the_take_over() {
    let rig = Rig::new(config_map()).await;
    let first = rig.with("/data/created", "1");
    rig.remote.create(ME, &first).await.unwrap();
    let applier = taking_over(&rig).await;
    let mut states = Vec::new();
    for _ in 0..2 {
        let error = applier.apply(&rig.with("/data/not a key", "1")).await;
        assert_eq!(error.unwrap_err().code(), Some(422));
        states.push(rig.remote.get().await);
    }
    assert_eq!(states[0], states[1]);
    assert_eq!(outcome(&applier, &rig.object).await, Patched);
    let live = rig.remote.get().await;
    assert_eq!(live["data"], rig.object["data"]);
    assert!(!has_undo(&live));
}
