//! What an operator asks of an apply: the resulting object, and values that are set once.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Error, Ignore};
use kube_cache::{Rule, Transform};
use serde_json::json;

use super::applier::{NONE, outcome};
use super::objects::ME;
use super::samples::{config_map, secret, usual};
use super::trial::Trial;
use crate::support::caches::assert_is;

#[tokio::test]
async fn the_resulting_object_is_whole_whatever_the_cache_holds() {
    for (rule, requests) in [
        (Rule::new(), &NONE[..]),
        (Rule::new().strip(["/data/theirs"]), &["get"; 2]),
        (
            Rule::new().transform(Transform::strip_managed_fields()),
            &[],
        ),
        (Rule::new().metadata_only(), &["get"; 2]),
    ] {
        let mut trial = Trial::new(config_map()).await;
        trial
            .remote
            .apply("other", &trial.with("/data/theirs", "1"))
            .await
            .unwrap();
        let (cache, applier) = trial.applier(rule).await;
        for expected in [Patched, Unchanged, Unchanged] {
            let (applied, object) = applier
                .apply_and_get::<ConfigMap>(&trial.object)
                .await
                .unwrap();
            assert_eq!(applied.outcome(), expected);
            assert_eq!(json!(object), trial.remote.get().await);
            if expected == Patched {
                trial.settle(&cache).await;
                trial.requests();
            }
        }
        assert_eq!(trial.requests(), requests);
    }
}

#[tokio::test]
async fn the_resulting_object_is_never_older_than_our_write() {
    let trial = Trial::new(usual("Deployment")).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    trial.hold(true);
    let desired = trial.with("/status/replicas", 3);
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
    let trial = Trial::new(secret(json!({"pin": "hunter2"}))).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let error = applier
        .apply_and_get::<Numbers>(&trial.object)
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Decode { field, .. } if field == "/data/pin"),
        "{error}"
    );
    let stored = trial.remote.get().await["data"]["pin"].take();
    assert!(!format!("{error} {error:?}").contains(stored.as_str().unwrap()));
}

/// Applies a Secret with this password, and gives the one that the Secret then has.
async fn password(trial: &Trial, applier: &Applier, generated: &str) -> String {
    let desired = trial.with("/stringData/password", generated);
    let (_, mut secret): (_, Secret) = applier.apply_and_get(&desired).await.unwrap();
    let stored = secret.data.take().unwrap().remove("password");
    String::from_utf8(stored.unwrap().0).unwrap()
}

#[tokio::test]
async fn a_generated_password_is_set_only_while_it_is_absent() {
    for place in ["/data/password", "/stringData/password", "/data/*"] {
        let mut trial = Trial::new(secret(json!({"user": "app"}))).await;
        let (cache, applier) = trial.applier(Rule::new()).await;
        // The Secret is older than the password.
        assert_eq!(outcome(&applier, &trial.object).await, Created);
        let applier = applier.ignore(Ignore::new().if_absent(place));
        assert_eq!(password(&trial, &applier, "first").await, "first");
        trial.settle(&cache).await;
        trial.requests();
        assert_eq!(password(&trial, &applier, "second").await, "first");
        assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        assert_eq!(trial.requests(), NONE);

        trial.object = trial.with("/metadata/labels/new", "yes");
        assert_eq!(password(&trial, &applier, "third").await, "first");
        assert_eq!(trial.requests(), ["patch"]);

        for (edit, expected) in [(json!("b3Vycw=="), "ours"), (json!(null), "fourth")] {
            trial
                .remote
                .merge("other", json!({"data": {"password": edit}}))
                .await;
            trial.settle(&cache).await;
            assert_eq!(password(&trial, &applier, "fourth").await, expected);
        }
    }
}

#[tokio::test]
async fn two_replicas_agree_on_one_password() {
    for exists in [false, true] {
        let trial = Trial::new(secret(json!({"user": "app"}))).await;
        if exists {
            trial.remote.apply(ME, &trial.object).await.unwrap();
        }
        let once = Ignore::new().if_absent("/data/password");
        let one = trial.applier(Rule::new()).await.1.ignore(once.clone());
        let other = trial.applier(Rule::new()).await.1.ignore(once);
        trial.hold(true);
        assert_eq!(password(&trial, &one, "first").await, "first");
        assert_eq!(password(&trial, &other, "second").await, "first");
    }
}

#[tokio::test]
async fn an_if_absent_path_that_matches_nothing_writes_nothing() {
    for place in ["/data/pasword", "/password", "/data/password/0", "/Data/*"] {
        let mut trial = Trial::new(secret(json!({"password": "first"}))).await;
        let (cache, plain) = trial.applier(Rule::new()).await;
        let applier = (plain.clone()).ignore(Ignore::new().if_absent(place));
        for _ in ["absent", "there"] {
            let error = applier
                .apply(&trial.with("/stringData/password", "second"))
                .await;
            assert_is!(error, Err(Error::Unmatched { path, .. }) if path.to_string() == place);
            assert_eq!(trial.requests(), NONE);
            plain.apply(&trial.object).await.unwrap();
            trial.settle(&cache).await;
            trial.requests();
        }
    }
}
