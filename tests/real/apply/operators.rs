//! What an operator asks of an apply: the resulting object, values that are set once, and a refusal
//! to adopt.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Error, Ignore};
use kube_cache::{Rule, Transform};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::objects::ME;
use super::rig::Rig;
use super::samples::{config_map, secret, usual};

#[tokio::test]
async fn the_resulting_object_is_whole_whatever_the_cache_holds() {
    for (rule, requests) in [
        (Rule::new(), &NONE[..]),
        (Rule::new().strip(["/data/theirs"]), &["get"; 2]),
        (
            Rule::new().transform(Transform::strip_managed_fields()),
            &["get"; 2],
        ),
        (Rule::new().metadata_only(), &["get"; 2]),
    ] {
        let mut rig = Rig::new(config_map()).await;
        rig.remote
            .apply("other", &rig.with("/data/theirs", "1"))
            .await
            .unwrap();
        let (cache, applier) = rig.applier(rule).await;
        for expected in [Patched, Unchanged, Unchanged] {
            let (applied, object) = applier
                .apply_and_get::<ConfigMap>(&rig.object)
                .await
                .unwrap();
            assert_eq!(applied.outcome(), expected);
            assert_eq!(json!(object), rig.remote.get().await);
            if expected == Patched {
                rig.settle(&cache).await;
                rig.requests();
            }
        }
        assert_eq!(rig.requests(), requests);
    }
}

#[tokio::test]
async fn the_resulting_object_is_never_older_than_our_write() {
    let rig = Rig::new(usual("Deployment")).await;
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    rig.hold(true);
    let desired = rig.with("/status/replicas", 3);
    for expected in [Patched, Unchanged] {
        let (applied, object): (_, Deployment) =
            applier.apply_status_and_get(&desired).await.unwrap();
        assert_eq!(
            (applied.outcome(), object.status.unwrap().replicas),
            (expected, Some(3))
        );
    }
}

#[tokio::test]
async fn a_result_that_does_not_fit_names_the_field_and_not_the_value() {
    #[derive(Debug, serde::Deserialize)]
    struct Numbers {
        #[serde(rename = "data")]
        _data: std::collections::BTreeMap<String, u32>,
    }
    let rig = Rig::new(secret(json!({"pin": "hunter2"}))).await;
    let (_, applier) = rig.applier(Rule::new()).await;
    let error = applier
        .apply_and_get::<Numbers>(&rig.object)
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Decode { field, .. } if field == "/data/pin"),
        "{error}"
    );
    let stored = rig.remote.get().await["data"]["pin"].take();
    assert!(!format!("{error} {error:?}").contains(stored.as_str().unwrap()));
}

/// Applies a Secret with this password, and gives the one that the Secret then has.
async fn password(rig: &Rig, applier: &Applier, generated: &str) -> String {
    let desired = rig.with("/stringData/password", generated);
    let (_, mut secret): (_, Secret) = applier.apply_and_get(&desired).await.unwrap();
    let stored = secret.data.take().unwrap().remove("password");
    String::from_utf8(stored.unwrap().0).unwrap()
}

#[tokio::test]
async fn a_generated_password_is_set_only_while_it_is_absent() {
    for place in ["/data/password", "/stringData/password", "/data/*"] {
        let mut rig = Rig::new(secret(json!({"user": "app"}))).await;
        let (cache, applier) = rig.applier(Rule::new()).await;
        let applier = applier.ignore(Ignore::new().if_absent(place.parse().unwrap()));
        // The Secret is older than the password.
        assert_eq!(outcome(&applier, &rig.object).await, Created);
        assert_eq!(password(&rig, &applier, "first").await, "first");
        rig.settle(&cache).await;
        rig.requests();
        assert_eq!(password(&rig, &applier, "second").await, "first");
        assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
        assert_eq!(rig.requests(), NONE);

        rig.object = rig.with("/metadata/labels/new", "yes");
        assert_eq!(password(&rig, &applier, "third").await, "first");
        assert_eq!(rig.requests(), ["patch"]);

        for (edit, expected) in [(json!("b3Vycw=="), "ours"), (json!(null), "fourth")] {
            rig.remote
                .merge("other", json!({"data": {"password": edit}}))
                .await;
            rig.settle(&cache).await;
            assert_eq!(password(&rig, &applier, "fourth").await, expected);
        }
    }
}

#[tokio::test]
async fn two_replicas_agree_on_one_password() {
    for exists in [false, true] {
        let rig = Rig::new(secret(json!({"user": "app"}))).await;
        if exists {
            rig.remote.apply(ME, &rig.object).await.unwrap();
        }
        let once = Ignore::new().if_absent("/data/password".parse().unwrap());
        let one = rig.applier(Rule::new()).await.1.ignore(once.clone());
        let other = rig.applier(Rule::new()).await.1.ignore(once);
        rig.hold(true);
        assert_eq!(password(&rig, &one, "first").await, "first");
        assert_eq!(password(&rig, &other, "second").await, "first");
    }
}

/// Owner references from words such as `db!`, where `!` marks the controller.
fn owners(words: &str) -> Value {
    let owner = |word: &str| {
        let name = word.trim_end_matches('!');
        json!({"apiVersion": "example.com/v1", "kind": "Database", "name": name, "uid": name, "controller": word != name})
    };
    words.split_whitespace().map(owner).collect()
}

#[tokio::test]
async fn an_object_that_is_not_ours_is_not_adopted_on_request() {
    let mut rig = Rig::new(secret(json!({"password": "ours"}))).await;
    let (cache, adopting) = rig.applier(Rule::new()).await;
    let applier = adopting.clone().adopt(false);
    for (manager, live, desired, is_ours) in [
        ("other", "", "db!", false),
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
        let mut existing = rig.with("/metadata/ownerReferences", owners(live));
        existing["stringData"]["password"] = "theirs".into();
        let before = rig.remote.create(manager, &existing).await.unwrap();
        rig.settle(&cache).await;
        rig.requests();

        let desired = rig.with("/metadata/ownerReferences", owners(desired));
        match applier.apply(&desired).await {
            Err(Error::NotOurs { owner, .. }) if !is_ours => {
                assert_eq!(owner.is_some(), !live.is_empty(), "{case}");
                assert_eq!(rig.requests(), NONE, "{case}");
                assert_eq!(rig.remote.get().await, before, "{case}");
            }
            Ok(applied) if is_ours => assert_eq!(applied.outcome(), Patched, "{case}"),
            result => panic!("{case}: {result:?}"),
        }
        rig.remote.delete().await;
    }

    // The cache has not seen this one come.
    rig.settle(&cache).await;
    let (_, lagging) = rig.applier(Rule::new()).await;
    rig.hold(true);
    let before = rig.remote.create("other", &rig.object).await.unwrap();
    let error = lagging
        .clone()
        .adopt(false)
        .apply(&rig.object)
        .await
        .unwrap_err();
    assert!(
        matches!(error, Error::NotOurs { owner: None, .. }),
        "{error}"
    );
    assert_eq!(rig.remote.get().await, before);
    assert_eq!(outcome(&lagging, &rig.object).await, Patched);
}

#[tokio::test]
async fn only_an_owner_reference_outlasts_an_edit_of_all_that_we_sent() {
    for owner in ["", "db!"] {
        let rig = Rig::new(config_map()).await;
        let desired = rig.with("/metadata/ownerReferences", owners(owner));
        let (cache, applier) = rig.applier(Rule::new()).await;
        let applier = applier.adopt(false);
        assert_eq!(outcome(&applier, &desired).await, Created);
        rig.remote
            .merge("other", json!({"data": {"key": "theirs"}}))
            .await;
        rig.settle(&cache).await;
        match applier.apply(&desired).await {
            Ok(applied) => assert_eq!((owner, applied.outcome()), ("db!", Patched)),
            Err(error) => {
                assert_eq!(owner, "");
                assert!(
                    error.to_string().ends_with("owns none of its fields"),
                    "{error}"
                );
            }
        }
    }
}

#[tokio::test]
async fn an_object_that_we_made_stays_ours() {
    for object in [
        config_map(),
        json!({"apiVersion": "v1", "kind": "ServiceAccount"}),
    ] {
        let rig = Rig::new(object).await;
        for expected in [Created, Unchanged] {
            let (_, applier) = rig.applier(Rule::new()).await;
            assert_eq!(outcome(&applier.adopt(false), &rig.object).await, expected);
        }
    }
}
