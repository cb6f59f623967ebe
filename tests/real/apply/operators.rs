//! What an operator asks of an apply: the resulting object, and values that are set once.

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Error, Ignore};
use kube_cache::{Rule, Transform};
use serde_json::json;

use super::applier::{NONE, outcome};
use super::objects::ME;
use super::rig::Rig;
use super::samples::{config_map, secret, usual};
use crate::support::caches::assert_is;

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
        // The Secret is older than the password.
        assert_eq!(outcome(&applier, &rig.object).await, Created);
        let applier = applier.ignore(Ignore::new().if_absent(place.parse().unwrap()));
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

#[tokio::test]
async fn an_if_absent_path_that_matches_nothing_writes_nothing() {
    for place in ["/data/pasword", "/password", "/data/password/0", "/Data/*"] {
        let mut rig = Rig::new(secret(json!({"password": "first"}))).await;
        let (cache, plain) = rig.applier(Rule::new()).await;
        let applier = (plain.clone()).ignore(Ignore::new().if_absent(place.parse().unwrap()));
        for _ in ["absent", "there"] {
            let error = applier
                .apply(&rig.with("/stringData/password", "second"))
                .await;
            assert_is!(error, Err(Error::Unmatched { path, .. }) if path.to_string() == place);
            assert_eq!(rig.requests(), NONE);
            plain.apply(&rig.object).await.unwrap();
            rig.settle(&cache).await;
            rig.requests();
        }
    }
}
