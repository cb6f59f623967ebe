//! What we stop sending goes, and then there is nothing more to write, not even after a restart.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Ignore, TakeOver};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::ignored::path;
use super::objects::{ME, Remote, install_gadgets, restarted};
use super::samples::{config_map, secret, usual};
use super::trial::Trial;
use crate::support::{RealServer, crd, policy_rule, unique};

/// Checks that a new applier on a new cache sends nothing for `desired`.
async fn has_settled(trial: &mut Trial, desired: &Value) {
    let (_, applier) = trial.applier(Rule::new()).await;
    trial.requests();
    let applied = applier.apply(desired).await.unwrap();
    assert_eq!(applied.outcome(), Unchanged, "{applied:?}");
    assert_eq!(trial.requests(), NONE);
}

#[tokio::test]
async fn fields_that_we_wrote_without_an_apply_are_taken_over() {
    for (was_applied, force) in [(false, true), (true, true), (false, false)] {
        let mut trial = Trial::new(config_map()).await;
        let first = trial.with("/data", json!({"key": "old", "created": "1"}));
        trial.remote.create(ME, &first).await.unwrap();
        if was_applied {
            trial.remote.apply(ME, &first).await.unwrap();
        }
        trial
            .remote
            .merge(ME, json!({"metadata": {"labels": {"patched": "1"}}}))
            .await;
        trial
            .remote
            .merge("other", json!({"data": {"theirs": "1"}}))
            .await;

        let (_, applier) = trial.applier(Rule::new()).await;
        let applier = match was_applied {
            true => applier.take_over(TakeOver::Always),
            false => applier.take_over(TakeOver::OnFirstApply).force(force),
        };
        assert_eq!(outcome(&applier, &trial.object).await, Patched);
        assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        assert_eq!(trial.requests(), ["patch"; 2]);
        let live = trial.remote.get().await;
        assert_eq!(live["data"], json!({"key": "ours", "theirs": "1"}));
        assert_eq!(live["metadata"].get("labels"), None);
        let desired = trial.object.clone();
        has_settled(&mut trial, &desired).await;
    }
}

#[tokio::test]
async fn a_take_over_spares_finalizers_ignored_values_and_an_ignored_manager() {
    let mut trial = Trial::new(usual("Deployment")).await;
    let (applied, patched) = ("example.com/applied", "example.com/patched");
    let mut first = trial.with("/metadata/finalizers", json!([applied]));
    first["spec"]["replicas"] = 7.into();
    trial.remote.create(ME, &first).await.unwrap();
    let more = json!({"metadata": {"finalizers": [applied, patched], "annotations": {"a": "1"}}});
    trial.remote.merge(ME, more).await;
    let (_, applier) = trial.applier(Rule::new()).await;

    let applier = applier.take_over(TakeOver::Always);
    let apart = applier.clone().ignore(Ignore::new().manager(ME));
    apart.apply(&first).await.unwrap();
    assert_eq!(
        trial.remote.get().await["metadata"]["annotations"]["a"],
        "1"
    );

    let applier = applier.ignore(path("/spec/replicas"));
    assert_eq!(outcome(&applier, &first).await, Patched);
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    let live = trial.remote.get().await;
    assert_eq!(live["metadata"]["finalizers"], json!([patched]));
    assert_eq!(live["metadata"].get("annotations"), None);
    assert_eq!(live["spec"]["replicas"], 7);
    let desired = trial.with("/spec/replicas", 7);
    has_settled(&mut trial, &desired).await;
}

#[tokio::test]
async fn a_take_over_from_a_lagging_cache_keeps_the_fields_of_others() {
    let mut trial = Trial::new(config_map()).await;
    trial
        .remote
        .create(ME, &trial.with("/data/shared", "ours"))
        .await
        .unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier.take_over(TakeOver::OnFirstApply);
    trial.hold(true);
    trial
        .remote
        .merge("other", json!({"data": {"shared": "theirs"}}))
        .await;
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    assert_eq!(trial.requests(), ["patch", "get", "patch", "patch"]);
    assert_eq!(trial.remote.get().await["data"]["shared"], "theirs");
}

#[tokio::test]
async fn a_take_over_needs_no_right_to_get() {
    let mut trial = Trial::new(config_map()).await;
    trial
        .remote
        .create(ME, &trial.with("/data/created", "1"))
        .await
        .unwrap();
    trial.site.user = trial.server.user();
    let rights = [policy_rule("configmaps", &["list", "watch", "patch"])];
    trial
        .server
        .grant(&trial.user, Some(&trial.namespace), &rights)
        .await;
    let (_, applier) = trial.applier(Rule::new().labels("cached=yes")).await;
    let applier = applier.take_over(TakeOver::Always);
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    assert_eq!(trial.remote.get().await["data"], trial.object["data"]);
}

#[tokio::test]
async fn a_status_is_taken_over_where_the_rights_allow_it() {
    for may_patch in [true, false] {
        let mut trial = Trial::new(usual("Deployment")).await;
        trial.remote.apply(ME, &trial.object).await.unwrap();
        let old = json!({"status": {"replicas": 2, "updatedReplicas": 1}});
        trial
            .remote
            .patch(ME, Some("status"), Patch::Merge(&old))
            .await
            .unwrap();
        if !may_patch {
            trial.site.user = trial.server.user();
            let mut rights = [
                policy_rule("deployments", &["list", "watch", "get"]),
                policy_rule("deployments/status", &["patch"]),
            ];
            for right in &mut rights {
                right.api_groups = Some(vec!["apps".into()]);
            }
            trial
                .server
                .grant(&trial.user, Some(&trial.namespace), &rights)
                .await;
        }
        let (cache, applier) = trial.applier(Rule::new()).await;
        let applier = applier.take_over(TakeOver::OnFirstApply);
        let desired = trial.with("/status", json!({"replicas": 2}));
        for expected in [Patched, Unchanged] {
            assert_eq!(
                applier.apply_status(&desired).await.unwrap().outcome(),
                expected
            );
            trial
                .remote
                .merge(
                    "other",
                    json!({"metadata": {"labels": {"a": expected.to_string()}}}),
                )
                .await;
            trial.settle(&cache).await;
        }
        let status = trial.remote.get().await["status"].take();
        assert_eq!(status["replicas"], 2);
        assert_eq!(status.get("updatedReplicas").is_none(), may_patch);
    }
}

#[tokio::test]
async fn a_key_that_is_dropped_from_string_data_goes() {
    for first_by in ["an applier", "a plain apply", "a create"] {
        let mut trial = Trial::new(secret(json!({"kept": "1"}))).await;
        let (cache, mut applier) = trial.applier(Rule::new()).await;
        let both = trial.with("/stringData/dropped", "2");
        match first_by {
            "an applier" => drop(applier.apply(&both).await.unwrap()),
            "a plain apply" => drop(trial.remote.apply(ME, &both).await.unwrap()),
            _ => drop(trial.remote.create(ME, &both).await.unwrap()),
        }
        match first_by {
            "a create" => applier = applier.take_over(TakeOver::OnFirstApply),
            _ => has_settled(&mut trial, &both).await,
        }
        let theirs = trial.with("/stringData", json!({"theirs": "3"}));
        trial.remote.apply("other", &theirs).await.unwrap();
        trial.settle(&cache).await;

        for (desired, data) in [
            (
                trial.object.clone(),
                json!({"kept": "MQ==", "theirs": "Mw=="}),
            ),
            (
                trial.with("/stringData", json!({})),
                json!({"theirs": "Mw=="}),
            ),
        ] {
            assert_eq!(outcome(&applier, &desired).await, Patched, "{first_by}");
            assert_eq!(trial.remote.get().await["data"], data, "{first_by}");
            has_settled(&mut trial, &desired).await;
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
        let mut trial = Trial::new(gadget).await;
        let desired = trial.object.clone();
        assert_eq!(
            outcome(&trial.applier(Rule::new()).await.1, &desired).await,
            Created
        );
        has_settled(&mut trial, &desired).await;
    }
}

#[tokio::test]
async fn a_list_that_we_empty_is_there_and_empty() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let spec = json!({"tags": ["a"], "routes": [{"port": 80}]});
    let mut trial =
        Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let desired = trial.with("/spec", json!({"tags": [], "routes": [], "replicas": 1}));
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &desired).await, Patched);
    assert_eq!(trial.remote.get().await["spec"], desired["spec"]);
    has_settled(&mut trial, &desired).await;
}

#[tokio::test]
async fn a_default_that_no_longer_fits_takes_a_merge_patch() {
    let trial = Trial::new(usual("Deployment")).await;
    let (cache, applier) = trial.applier(Rule::new()).await;
    applier.apply(&trial.object).await.unwrap();
    let desired = trial.with("/spec/strategy/type", "Recreate");
    assert_eq!(applier.apply(&desired).await.unwrap_err().code(), Some(422));
    let strategy = json!({"type": "Recreate", "rollingUpdate": null});
    trial
        .remote
        .merge(ME, json!({"spec": {"strategy": strategy}}))
        .await;
    trial.settle(&cache).await;
    for expected in [Patched, Unchanged] {
        assert_eq!(outcome(&applier, &desired).await, expected);
    }
}

#[tokio::test]
async fn a_status_that_we_empty_is_there_and_empty() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let spec = json!({"options": {"a": "1"}});
    let trial = Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    applier.apply(&trial.object).await.unwrap();
    for (status, expected) in [
        (json!({"phase": "New"}), Patched),
        (json!({}), Patched),
        (json!({}), Unchanged),
    ] {
        let applied = applier
            .apply_status(&trial.with("/status", status.clone()))
            .await;
        assert_eq!(applied.unwrap().outcome(), expected);
        assert_eq!(trial.remote.get().await["status"], status);
    }

    // Any other map is emptied by leaving it out, and can be sent as `{}` after that.
    let mut without = trial.object.clone();
    without.as_object_mut().unwrap().remove("spec");
    for desired in [without, trial.with("/spec", json!({}))] {
        assert_eq!(outcome(&applier, &desired).await, Patched);
    }
    assert_eq!(trial.remote.get().await["spec"], json!({"replicas": 1}));
}

#[tokio::test]
async fn a_status_is_written_with_the_object_if_the_kind_has_no_subresource() {
    let server = RealServer::shared().await;
    let mut definition = crd(&format!("{}.example.com", unique("apply")), "Thing", true);
    definition.spec.versions[0].subresources = None;
    let things = server.install_crd(&definition).await.api_version;
    let mut trial =
        Trial::new(json!({"apiVersion": things, "kind": "Thing", "spec": {"a": 1}})).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let desired = trial.with("/status/phase", "New");
    assert_eq!(
        outcome(&trial.applier(Rule::new()).await.1, &desired).await,
        Patched
    );
    assert_eq!(trial.remote.get().await["status"], desired["status"]);
    has_settled(&mut trial, &desired).await;
}
