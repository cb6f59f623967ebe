//! An apply takes nobody else's object, and gives no orphan its owner back.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, DeleteParams};
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Error};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::objects::{ME, Remote, restarted};
use super::samples::{config_map, secret, usual};
use super::trial::Trial;
use crate::support::caches::assert_is;
use crate::support::{RealServer, eventually_async, policy_rule};

/// Each rule under which the applier comes by the live object in another way.
fn rules() -> [Rule; 4] {
    [
        Rule::new(),
        Rule::new().labels("cached=yes"),
        Rule::new().metadata_only(),
        Rule::new().strip(["/metadata/ownerReferences"]),
    ]
}

#[tokio::test]
async fn owner_references_decide_whose_an_object_is() {
    let mut trial = Trial::new(secret(json!({"password": "ours"}))).await;
    let (cache, by_default) = trial.applier(Rule::new()).await;
    for (manager, live, desired, is_ours) in [
        ("other", "", "db!", false),
        ("other", "", "db", false),
        ("other", "", "", false),
        ("other", "shop!", "db!", false),
        ("other", "shop! db", "db!", false),
        (ME, "shop!", "db!", false),
        (ME, "shop!", "", false),
        (ME, "shop", "db", false),
        (ME, "team shop", "team db!", false),
        ("other", "db!", "db!", true),
        ("other", "shop db", "db", true),
        (ME, "", "db!", true),
        (ME, "", "", true),
    ] {
        let case = format!("{manager}'s with {live:?}, wanted with {desired:?}");
        let mut existing = trial.owned_by(live).await;
        existing["stringData"]["password"] = "theirs".into();
        let before = trial.remote.create(manager, &existing).await.unwrap();
        trial.settle(&cache).await;
        trial.requests();

        let applier = match desired {
            "" => by_default.clone().adopt(false),
            _ => by_default.clone(),
        };
        match applier.apply(&trial.owned_by(desired).await).await {
            Err(Error::NotOurs { owner, .. }) if !is_ours => {
                assert_eq!(owner.is_some(), !live.is_empty(), "{case}");
                assert_eq!(trial.requests(), NONE, "{case}");
                assert_eq!(trial.remote.get().await, before, "{case}");
            }
            Ok(applied) if is_ours => assert_eq!(applied.outcome(), Patched, "{case}"),
            result => panic!("{case}: {result:?}"),
        }
        trial.remote.delete().await;
    }
}

#[tokio::test]
async fn a_users_object_is_not_overwritten_whatever_the_cache_knows_of_it() {
    for owners in ["", "db!"] {
        for (rule, lags) in rules()
            .map(|rule| (rule, false))
            .into_iter()
            .chain([(Rule::new(), true)])
        {
            let trial = Trial::new(secret(json!({"password": "ours"}))).await;
            let theirs = trial.with("/stringData/password", "theirs");
            let earlier = trial.applier(rule.clone()).await.1;
            trial.hold(lags);
            let before = trial.remote.create("kubectl", &theirs).await.unwrap();
            let applier = if lags {
                earlier
            } else {
                trial.applier(rule).await.1
            };
            let desired = trial.owned_by(owners).await;
            assert_is!(applier.apply(&desired).await, Err(Error::NotOurs { .. }));
            assert_eq!(trial.remote.get().await, before);
            assert_eq!(outcome(&applier.adopt(true), &desired).await, Patched);
        }
    }
}

#[tokio::test]
async fn a_users_object_that_took_the_place_of_ours_is_not_overwritten() {
    for owners in ["", "db!"] {
        let trial = Trial::new(config_map()).await;
        let (cache, applier) = trial.applier(Rule::new()).await;
        let mut desired = trial.owned_by(owners).await;
        applier.apply(&desired).await.unwrap();
        trial.settle(&cache).await;
        trial.hold(true);
        trial.remote.delete().await;
        let theirs = trial.with("/data/key", "theirs");
        let before = trial.remote.create("kubectl", &theirs).await.unwrap();
        desired["data"]["key"] = "next".into();
        assert_is!(applier.apply(&desired).await, Err(Error::NotOurs { .. }));
        assert_eq!(trial.remote.get().await, before);
    }
}

#[tokio::test]
async fn of_two_parents_that_want_one_child_the_first_keeps_it() {
    let mut trial = Trial::new(config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let (first, second) = (trial.owned_by("a!").await, trial.owned_by("b!").await);
    assert_eq!(outcome(&applier, &first).await, Created);
    for _ in 0..3 {
        assert_is!(
            applier.apply(&second).await,
            Err(Error::NotOurs { owner: Some(owner), .. }) if owner == "ConfigMap a"
        );
        assert_eq!(outcome(&applier, &first).await, Unchanged);
    }
    assert_eq!(
        trial
            .requests()
            .iter()
            .filter(|verb| *verb == "patch")
            .count(),
        1
    );
}

#[tokio::test]
async fn a_users_object_can_be_labelled_and_given_a_status() {
    let trial = Trial::new(usual("Deployment")).await;
    trial
        .remote
        .create("kubectl", &trial.owned_by("theirs!").await)
        .await
        .unwrap();
    let status = json!({"status": {"replicas": 1}});
    let patch = kube::api::Patch::Merge(&status);
    trial
        .remote
        .patch("other", Some("status"), patch)
        .await
        .unwrap();
    let (cache, applier) = trial.applier(Rule::new()).await;
    let name = &trial.object["metadata"]["name"];
    let mut ours = json!({"metadata": {"namespace": trial.namespace, "name": name}});

    ours["status"] = json!({"replicas": 2});
    assert_eq!(
        applier.apply_status(&ours).await.unwrap().outcome(),
        Patched
    );
    ours["metadata"]["labels"] = json!({"seen": "yes"});
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &ours).await, expected);
    }
    let edit = json!({"metadata": {"labels": {"seen": "no"}}});
    trial.remote.merge("kubectl", edit).await;
    trial.settle(&cache).await;
    assert_eq!(outcome(&applier, &ours).await, Patched);
    let live = trial.remote.get().await;
    assert_eq!(live["metadata"]["labels"]["seen"], "yes");
    assert_eq!(live["status"]["replicas"], 2);
}

#[tokio::test]
async fn our_object_is_repaired_after_a_restart_though_others_changed_all_that_we_sent() {
    for owners in ["", "db!"] {
        for edit in [json!({"key": "theirs"}), json!(null)] {
            let trial = Trial::new(config_map()).await;
            let desired = trial.owned_by(owners).await;
            let applier = restarted(trial.server, &desired).await;
            assert_eq!(outcome(&applier, &desired).await, Created);
            trial.remote.merge("other", json!({"data": edit})).await;
            let applier = restarted(trial.server, &desired).await.adopt(false);
            assert_eq!(outcome(&applier, &desired).await, Patched);

            // A replace by a program that keeps only what its type knows.
            let mut replaced = trial.remote.get().await;
            replaced["metadata"]["managedFields"].take();
            replaced["data"] = edit;
            let api = Api::<ConfigMap>::namespaced(trial.server.admin(), &trial.namespace);
            let replaced: ConfigMap = serde_json::from_value(replaced).unwrap();
            let name = replaced.metadata.name.as_ref().unwrap();
            api.replace(name, &Default::default(), &replaced)
                .await
                .unwrap();
            let applier = restarted(trial.server, &desired).await;
            assert_eq!(outcome(&applier, &desired).await, Patched);
            let live = trial.remote.get().await;
            assert_eq!(live["data"], desired["data"]);
            assert_eq!(live["metadata"].get("generateName"), None);
        }
    }
}

#[tokio::test]
async fn an_object_that_we_made_stays_ours() {
    for object in [
        config_map(),
        json!({"apiVersion": "v1", "kind": "ServiceAccount"}),
    ] {
        let trial = Trial::new(object).await;
        for expected in [Created, Unchanged] {
            let (_, applier) = trial.applier(Rule::new()).await;
            assert_eq!(
                outcome(&applier.adopt(false), &trial.object).await,
                expected
            );
        }
    }
}

/// Starts the deletion of the ConfigMap `db`, whose children are to stay.
async fn orphan(trial: &Trial) -> Api<ConfigMap> {
    let api = Api::<ConfigMap>::namespaced(trial.server.admin(), &trial.namespace);
    api.delete("db", &DeleteParams::orphan()).await.unwrap();
    api
}

#[tokio::test]
async fn orphans_stay_orphans_under_a_reconciler_that_only_applies() {
    let trial = Trial::on(RealServer::shared_with_collector().await, config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let mut children = vec![trial.owned_by("db!").await; 10];
    for (number, child) in children.iter_mut().enumerate() {
        child["metadata"]["name"] = format!("child-{number}").into();
        applier.apply(child).await.unwrap();
    }
    let api = orphan(&trial).await;
    let reconcile = async |applier: &Applier| {
        for child in &children {
            assert_is!(
                applier.apply(child).await,
                Ok(_) | Err(Error::OwnerDeleted { .. })
            );
        }
    };
    eventually_async("the owner is gone", async || {
        reconcile(&applier).await;
        api.get_opt("db").await.unwrap().is_none()
    })
    .await;
    reconcile(&applier).await;
    reconcile(&restarted(trial.server, &trial.object).await.adopt(true)).await;
    for child in &children {
        let live = Remote::new(trial.server, child).get().await;
        assert_eq!(live["metadata"]["ownerReferences"], Value::Null);
    }
}

#[tokio::test]
async fn an_owner_is_confirmed_with_the_right_to_list_it() {
    for state in ["living", "being deleted", "gone", "replaced"] {
        let mut trial = Trial::new(secret(json!({"key": "ours"}))).await;
        trial.remote.apply(ME, &trial.object).await.unwrap();
        let desired = trial.owned_by("db!").await;
        let owners = Api::<ConfigMap>::namespaced(trial.server.admin(), &trial.namespace);
        match state {
            "living" => {}
            "being deleted" => drop(orphan(&trial).await),
            _ => drop(owners.delete("db", &Default::default()).await.unwrap()),
        }
        if state == "replaced" {
            trial.owned_by("db!").await;
        }
        trial.site.user = trial.server.user();
        let rights = [
            policy_rule("configmaps", &["list"]),
            policy_rule("secrets", &["*"]),
        ];
        trial
            .server
            .grant(&trial.user, Some(&trial.namespace), &rights)
            .await;
        match trial.applier(Rule::new()).await.1.apply(&desired).await {
            Ok(applied) => assert_eq!((state, applied.outcome()), ("living", Patched)),
            Err(Error::OwnerDeleted { .. }) if state != "living" => {}
            Err(error) => panic!("{state}: {error}"),
        }
    }
}

fn only_label(trial: &Trial, key: &str) -> Value {
    let mut object = trial.with(&format!("/metadata/labels/{key}"), "yes");
    object
        .as_object_mut()
        .unwrap()
        .retain(|name, _| ["apiVersion", "kind", "metadata"].contains(&&**name));
    object
}

#[tokio::test]
async fn a_label_of_ours_gives_no_right_to_the_rest_of_an_object() {
    let trial = Trial::new(config_map()).await;
    trial
        .remote
        .create("user", &trial.with("/data/key", "theirs"))
        .await
        .unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_eq!(
        outcome(&applier, &only_label(&trial, "seen")).await,
        Patched
    );
    for owners in ["", "db!"] {
        assert_is!(
            applier.apply(&trial.owned_by(owners).await).await,
            Err(Error::NotOurs { .. })
        );
    }
    assert_eq!(trial.remote.get().await["data"]["key"], "theirs");
}

#[tokio::test]
async fn two_managers_add_to_one_object() {
    let trial = Trial::new(config_map()).await;
    let (cache, first) = trial.applier(Rule::new()).await;
    let second = Applier::new::<ConfigMap>(&cache, "second");
    assert_eq!(outcome(&first, &trial.object).await, Created);
    assert_eq!(outcome(&second, &only_label(&trial, "seen")).await, Patched);
    for value in ["1", "2"] {
        let mut more = only_label(&trial, "seen");
        more["data"] = json!({"more": value});
        assert_eq!(outcome(&second, &more).await, Patched);
    }
    trial
        .remote
        .merge("user", json!({"data": {"key": "edited"}}))
        .await;
    trial.settle(&cache).await;
    assert_eq!(outcome(&first, &trial.object).await, Patched);
}

#[tokio::test]
async fn a_secret_that_a_user_applied_as_string_data_is_not_overwritten() {
    let trial = Trial::new(secret(json!({"password": "ours"}))).await;
    let theirs = trial.with("/stringData/password", "theirs");
    let before = trial.remote.apply("user", &theirs).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_is!(
        applier.apply(&trial.object).await,
        Err(Error::NotOurs { .. })
    );
    assert_eq!(trial.remote.get().await, before);
}

#[tokio::test]
async fn a_child_that_lost_its_owner_and_all_our_fields_is_repaired() {
    let trial = Trial::new(config_map()).await;
    let ((cache, applier), child) = (
        trial.applier(Rule::new()).await,
        trial.owned_by("db!").await,
    );
    assert_eq!(outcome(&applier, &child).await, Created);
    let edit = json!({"metadata": {"ownerReferences": null}, "data": {"key": "edited"}});
    trial.remote.merge("user", edit).await;
    trial.settle(&cache).await;
    assert_eq!(outcome(&applier, &child).await, Patched);
}
