//! A uid or a resource version in the desired object.

use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use serde_json::json;

use super::applier::outcome;
use super::ignored::path;
use super::objects::{ME, install_gadgets};
use super::rig::Rig;
use super::samples::{config_map, usual};
use crate::support::RealServer;

#[tokio::test]
async fn the_uid_of_a_replaced_object_is_refused_however_equal_the_rest() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let gadget = json!({"apiVersion": gadgets, "kind": "Gadget", "spec": {"size": "1"}});
    for object in [usual("Deployment"), gadget] {
        let mut rig = Rig::new(object).await;
        rig.object["status"] = json!({"replicas": 1});
        let first = rig.remote.apply(ME, &rig.object).await.unwrap();
        rig.remote.delete().await;
        let (cache, applier) = rig.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &rig.object).await, Created);
        applier.apply_status(&rig.object).await.unwrap();
        rig.settle(&cache).await;
        let second = rig.remote.get().await;

        let outdated = rig.with("/metadata/uid", first["metadata"]["uid"].clone());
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
        let current = rig.with("/metadata/uid", second["metadata"]["uid"].clone());
        assert_eq!(outcome(&applier, &current).await, Unchanged);
        assert_eq!(rig.remote.get().await, second);
    }
}

#[tokio::test]
async fn an_old_resource_version_is_refused_however_equal_the_rest() {
    let mut rig = Rig::new(config_map()).await;
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    // The cache stays behind the version that is asked for.
    rig.hold(true);
    let label = json!({"metadata": {"labels": {"theirs": "1"}}});
    let version = rig.remote.merge("other", label).await["metadata"]["resourceVersion"].take();
    let mut desired = rig.with("/metadata/resourceVersion", version);
    assert_eq!(outcome(&applier, &desired).await, Unchanged);
    assert_eq!(rig.requests(), ["get"]);
    rig.hold(false);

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
            let rig = Rig::new(config_map()).await;
            let live = rig.remote.apply(ME, &rig.object).await.unwrap();
            let (cache, applier) = rig.applier(rule).await;
            rig.hold(lags);
            rig.remote.delete().await;
            if !lags {
                rig.settle(&cache).await;
            }
            let mut desired = rig.with("/data/key", "next");
            desired["metadata"][precondition] = live["metadata"][precondition].clone();
            assert_eq!(applier.apply(&desired).await.unwrap_err().code(), Some(409));
            assert_eq!(rig.remote.find().await, None);
        }
    }
}
