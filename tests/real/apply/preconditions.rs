//! A uid or a resource version in the desired object.

use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use serde_json::json;

use super::applier::outcome;
use super::ignored::path;
use super::objects::{ME, install_gadgets};
use super::samples::{config_map, usual};
use super::trial::Trial;
use crate::support::RealServer;

#[tokio::test]
async fn the_uid_of_a_replaced_object_is_refused_however_equal_the_rest() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let gadget = json!({"apiVersion": gadgets, "kind": "Gadget", "spec": {"size": "1"}});
    for object in [usual("Deployment"), gadget] {
        let mut trial = Trial::new(object).await;
        trial.object["status"] = json!({"replicas": 1});
        let first = trial.remote.apply(ME, &trial.object).await.unwrap();
        trial.remote.delete().await;
        let (cache, applier) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &trial.object).await, Created);
        applier.apply_status(&trial.object).await.unwrap();
        trial.settle(&cache).await;
        let second = trial.remote.get().await;

        let outdated = trial.with("/metadata/uid", first["metadata"]["uid"].clone());
        for applier in [
            applier.clone(),
            applier.clone().ignore(path("/spec/replicas")),
        ] {
            for result in [
                applier.apply(&outdated).await,
                applier.apply_status(&outdated).await,
            ] {
                let error = result.unwrap_err();
                assert!(matches!(error.code(), Some(409 | 422)), "{error}");
            }
        }
        let current = trial.with("/metadata/uid", second["metadata"]["uid"].clone());
        assert_eq!(outcome(&applier, &current).await, Unchanged);
        assert_eq!(trial.remote.get().await, second);
    }
}

#[tokio::test]
async fn an_old_resource_version_is_refused_however_equal_the_rest() {
    let mut trial = Trial::new(config_map()).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    // The cache stays behind the version that is asked for.
    trial.hold(true);
    let label = json!({"metadata": {"labels": {"theirs": "1"}}});
    let version = trial.remote.merge("other", label).await["metadata"]["resourceVersion"].take();
    let mut desired = trial.with("/metadata/resourceVersion", version);
    assert_eq!(outcome(&applier, &desired).await, Unchanged);
    assert_eq!(trial.requests(), ["get"]);
    trial.hold(false);

    desired["data"]["key"] = "next".into();
    assert_eq!(outcome(&applier, &desired).await, Patched);
    assert_eq!(applier.apply(&desired).await.unwrap_err().code(), Some(409));
}

#[tokio::test]
async fn a_precondition_brings_no_deleted_object_back() {
    for precondition in ["resourceVersion", "uid"] {
        for (rule, lags) in [
            (Rule::new(), false),
            (Rule::new(), true),
            (Rule::new().labels("cached=yes"), false),
        ] {
            let trial = Trial::new(config_map()).await;
            let live = trial.remote.apply(ME, &trial.object).await.unwrap();
            let (cache, applier) = trial.applier(rule).await;
            trial.hold(lags);
            trial.remote.delete().await;
            if !lags {
                trial.settle(&cache).await;
            }
            let mut desired = trial.with("/data/key", "next");
            desired["metadata"][precondition] = live["metadata"][precondition].clone();
            assert_eq!(applier.apply(&desired).await.unwrap_err().code(), Some(409));
            assert_eq!(trial.remote.find().await, None);
        }
    }
}
