//! What we stop sending goes, and then there is nothing more to write, not even after a restart.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Ignore, TakeOver};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::ignored::path;
use super::objects::{ME, Remote, install_gadgets, restarted};
use super::rig::Rig;
use super::samples::{config_map, secret, usual};
use crate::support::{RealServer, crd, policy_rule, unique};

/// Checks that a new applier on a new cache sends nothing for `desired`.
async fn has_settled(rig: &mut Rig, desired: &Value) {
    let (_, applier) = rig.applier(Rule::new()).await;
    rig.requests();
    let applied = applier.apply(desired).await.unwrap();
    assert_eq!(applied.outcome(), Unchanged, "{applied:?}");
    assert_eq!(rig.requests(), NONE);
}

#[tokio::test]
async fn fields_that_we_wrote_without_an_apply_are_taken_over() {
    for (was_applied, force) in [(false, true), (true, true), (false, false)] {
        let mut rig = Rig::new(config_map()).await;
        let first = rig.with("/data", json!({"key": "old", "created": "1"}));
        rig.remote.create(ME, &first).await.unwrap();
        if was_applied {
            rig.remote.apply(ME, &first).await.unwrap();
        }
        rig.remote
            .merge(ME, json!({"metadata": {"labels": {"patched": "1"}}}))
            .await;
        rig.remote
            .merge("other", json!({"data": {"theirs": "1"}}))
            .await;

        let (_, applier) = rig.applier(Rule::new()).await;
        let applier = match was_applied {
            true => applier.take_over(TakeOver::Always),
            false => applier.take_over(TakeOver::OnFirstApply).force(force),
        };
        assert_eq!(outcome(&applier, &rig.object).await, Patched);
        assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
        assert_eq!(rig.requests(), ["patch"; 2]);
        let live = rig.remote.get().await;
        assert_eq!(live["data"], json!({"key": "ours", "theirs": "1"}));
        assert_eq!(live["metadata"].get("labels"), None);
        let desired = rig.object.clone();
        has_settled(&mut rig, &desired).await;
    }
}

#[tokio::test]
async fn a_take_over_spares_finalizers_ignored_values_and_an_ignored_manager() {
    let mut rig = Rig::new(usual("Deployment")).await;
    let (applied, patched) = ("example.com/applied", "example.com/patched");
    let mut first = rig.with("/metadata/finalizers", json!([applied]));
    first["spec"]["replicas"] = 7.into();
    rig.remote.create(ME, &first).await.unwrap();
    let more = json!({"metadata": {"finalizers": [applied, patched], "annotations": {"a": "1"}}});
    rig.remote.merge(ME, more).await;
    let (_, applier) = rig.applier(Rule::new()).await;

    let applier = applier.take_over(TakeOver::Always);
    let apart = applier.clone().ignore(Ignore::new().manager(ME));
    apart.apply(&first).await.unwrap();
    assert_eq!(rig.remote.get().await["metadata"]["annotations"]["a"], "1");

    let applier = applier.ignore(path("/spec/replicas"));
    assert_eq!(outcome(&applier, &first).await, Patched);
    assert_eq!(outcome(&applier, &rig.object).await, Patched);
    let live = rig.remote.get().await;
    assert_eq!(live["metadata"]["finalizers"], json!([patched]));
    assert_eq!(live["metadata"].get("annotations"), None);
    assert_eq!(live["spec"]["replicas"], 7);
    let desired = rig.with("/spec/replicas", 7);
    has_settled(&mut rig, &desired).await;
}

#[tokio::test]
async fn a_take_over_from_a_lagging_cache_keeps_the_fields_of_others() {
    let mut rig = Rig::new(config_map()).await;
    rig.remote
        .create(ME, &rig.with("/data/shared", "ours"))
        .await
        .unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    let applier = applier.take_over(TakeOver::OnFirstApply);
    rig.hold(true);
    rig.remote
        .merge("other", json!({"data": {"shared": "theirs"}}))
        .await;
    assert_eq!(outcome(&applier, &rig.object).await, Patched);
    assert_eq!(rig.requests(), ["patch", "get", "patch", "patch"]);
    assert_eq!(rig.remote.get().await["data"]["shared"], "theirs");
}

#[tokio::test]
async fn a_take_over_needs_no_right_to_get() {
    let mut rig = Rig::new(config_map()).await;
    rig.remote
        .create(ME, &rig.with("/data/created", "1"))
        .await
        .unwrap();
    rig.user = rig.server.user();
    let rights = [policy_rule("configmaps", &["list", "watch", "patch"])];
    rig.server
        .grant(&rig.user, Some(&rig.namespace), &rights)
        .await;
    let (_, applier) = rig.applier(Rule::new().labels("cached=yes")).await;
    let applier = applier.take_over(TakeOver::Always);
    assert_eq!(outcome(&applier, &rig.object).await, Patched);
    assert_eq!(rig.remote.get().await["data"], rig.object["data"]);
}

#[tokio::test]
async fn a_status_is_taken_over_where_the_rights_allow_it() {
    for may_patch in [true, false] {
        let mut rig = Rig::new(usual("Deployment")).await;
        rig.remote.apply(ME, &rig.object).await.unwrap();
        let old = json!({"status": {"replicas": 2, "updatedReplicas": 1}});
        rig.remote
            .patch(ME, Some("status"), Patch::Merge(&old))
            .await
            .unwrap();
        if !may_patch {
            rig.user = rig.server.user();
            let mut rights = [
                policy_rule("deployments", &["list", "watch", "get"]),
                policy_rule("deployments/status", &["patch"]),
            ];
            for right in &mut rights {
                right.api_groups = Some(vec!["apps".into()]);
            }
            rig.server
                .grant(&rig.user, Some(&rig.namespace), &rights)
                .await;
        }
        let (cache, applier) = rig.applier(Rule::new()).await;
        let applier = applier.take_over(TakeOver::OnFirstApply);
        let desired = rig.with("/status", json!({"replicas": 2}));
        for expected in [Patched, Unchanged] {
            assert_eq!(
                applier.apply_status(&desired).await.unwrap().outcome(),
                expected
            );
            rig.remote
                .merge(
                    "other",
                    json!({"metadata": {"labels": {"a": expected.to_string()}}}),
                )
                .await;
            rig.settle(&cache).await;
        }
        let status = rig.remote.get().await["status"].take();
        assert_eq!(status["replicas"], 2);
        assert_eq!(status.get("updatedReplicas").is_none(), may_patch);
    }
}

#[tokio::test]
async fn a_key_that_is_dropped_from_string_data_goes() {
    for first_by in ["an applier", "a plain apply", "a create"] {
        let mut rig = Rig::new(secret(json!({"kept": "1"}))).await;
        let (cache, mut applier) = rig.applier(Rule::new()).await;
        let both = rig.with("/stringData/dropped", "2");
        match first_by {
            "an applier" => drop(applier.apply(&both).await.unwrap()),
            "a plain apply" => drop(rig.remote.apply(ME, &both).await.unwrap()),
            _ => drop(rig.remote.create(ME, &both).await.unwrap()),
        }
        match first_by {
            "a create" => applier = applier.take_over(TakeOver::OnFirstApply),
            _ => has_settled(&mut rig, &both).await,
        }
        let theirs = rig.with("/stringData", json!({"theirs": "3"}));
        rig.remote.apply("other", &theirs).await.unwrap();
        rig.settle(&cache).await;

        for (desired, data) in [
            (
                rig.object.clone(),
                json!({"kept": "MQ==", "theirs": "Mw=="}),
            ),
            (
                rig.with("/stringData", json!({})),
                json!({"theirs": "Mw=="}),
            ),
        ] {
            assert_eq!(outcome(&applier, &desired).await, Patched, "{first_by}");
            assert_eq!(rig.remote.get().await["data"], data, "{first_by}");
            has_settled(&mut rig, &desired).await;
        }
    }
}

#[tokio::test]
async fn the_rules_of_an_aggregated_role_are_left_to_their_controller() {
    let server = RealServer::shared().await;
    let rules = |verb| json!([{"apiGroups": [""], "resources": ["pods"], "verbs": [verb]}]);
    for (ours, is_withheld) in [
        (json!([]), false),
        (json!(null), false),
        (rules("list"), true),
    ] {
        let mut theirs = json!({
            "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole",
            "metadata": {"name": unique("aggregated")}, "rules": rules("get"),
        });
        let mut role = theirs.clone();
        role["rules"] = ours;
        role["aggregationRule"] = json!({"clusterRoleSelectors": [{"matchLabels": {"a": "b"}}]});
        let (remote, applier) = (Remote::new(server, &role), restarted(server, &role).await);
        assert_eq!(outcome(&applier, &role).await, Created);
        remote
            .apply("clusterrole-aggregation-controller", &theirs)
            .await
            .unwrap();

        for applier in [applier.clone(), restarted(server, &role).await] {
            let applied = applier.apply(&role).await.unwrap();
            assert_eq!(applied.outcome(), Unchanged);
            assert_eq!(applied.withheld().len(), usize::from(is_withheld));
        }
        role["metadata"]["labels"] = json!({"new": "1"});
        assert_eq!(outcome(&applier, &role).await, Patched);
        assert_eq!(remote.get().await["rules"], rules("get"));

        // Without the aggregation, the rules are ours again.
        theirs["rules"] = rules("watch");
        assert_eq!(outcome(&applier, &theirs).await, Patched);
        assert_eq!(remote.get().await["rules"], rules("watch"));
    }
}

#[tokio::test]
async fn what_a_custom_resource_does_not_record_costs_no_write() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    for (spec, status) in [
        (json!({"size": "1"}), json!({"phase": "New"})),
        (json!({"size": "1"}), json!({})),
        (json!({"size": "1"}), json!(null)),
        (json!({"size": "1", "tags": [], "routes": []}), json!({})),
        (json!({"tags": []}), json!({})),
    ] {
        let gadget =
            json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec, "status": status});
        let mut rig = Rig::new(gadget).await;
        let desired = rig.object.clone();
        assert_eq!(
            outcome(&rig.applier(Rule::new()).await.1, &desired).await,
            Created
        );
        has_settled(&mut rig, &desired).await;
    }
}

#[tokio::test]
async fn a_list_that_we_empty_is_there_and_empty() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let spec = json!({"tags": ["a"], "routes": [{"port": 80}]});
    let mut rig = Rig::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await;
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let desired = rig.with("/spec", json!({"tags": [], "routes": [], "replicas": 1}));
    let (_, applier) = rig.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &desired).await, Patched);
    assert_eq!(rig.remote.get().await["spec"], desired["spec"]);
    has_settled(&mut rig, &desired).await;
}

#[tokio::test]
async fn a_default_that_no_longer_fits_takes_a_merge_patch() {
    let rig = Rig::new(usual("Deployment")).await;
    let (cache, applier) = rig.applier(Rule::new()).await;
    applier.apply(&rig.object).await.unwrap();
    let desired = rig.with("/spec/strategy/type", "Recreate");
    assert_eq!(applier.apply(&desired).await.unwrap_err().code(), Some(422));
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    rig.remote
        .merge(ME, json!({"spec": {"strategy": strategy}}))
        .await;
    rig.settle(&cache).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &desired).await, expected);
    }
}

#[tokio::test]
async fn a_status_that_we_empty_is_there_and_empty() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let spec = json!({"options": {"a": "1"}});
    let rig = Rig::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await;
    let (_, applier) = rig.applier(Rule::new()).await;
    applier.apply(&rig.object).await.unwrap();
    for (status, expected) in [
        (json!({"phase": "New"}), Patched),
        (json!({}), Patched),
        (json!({}), Unchanged),
    ] {
        let applied = applier
            .apply_status(&rig.with("/status", status.clone()))
            .await;
        assert_eq!(applied.unwrap().outcome(), expected);
        assert_eq!(rig.remote.get().await["status"], status);
    }

    // Any other map is emptied by leaving it out, and can be sent as `{}` after that.
    let mut without = rig.object.clone();
    without.as_object_mut().unwrap().remove("spec");
    for desired in [without, rig.with("/spec", json!({}))] {
        assert_eq!(outcome(&applier, &desired).await, Patched);
    }
    assert_eq!(rig.remote.get().await["spec"], json!({"replicas": 1}));
}

#[tokio::test]
async fn a_status_is_written_with_the_object_if_the_kind_has_no_subresource() {
    let server = RealServer::shared().await;
    let mut definition = crd(&format!("{}.example.com", unique("apply")), "Thing", true);
    definition.spec.versions[0].subresources = None;
    let things = server.install_crd(&definition).await.api_version;
    let mut rig = Rig::new(json!({"apiVersion": things, "kind": "Thing", "spec": {"a": 1}})).await;
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let desired = rig.with("/status/phase", "New");
    assert_eq!(
        outcome(&rig.applier(Rule::new()).await.1, &desired).await,
        Patched
    );
    assert_eq!(rig.remote.get().await["status"], desired["status"]);
    has_settled(&mut rig, &desired).await;
}
