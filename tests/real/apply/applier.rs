//! Which requests an applier sends, by the server's audit log.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use k8s_openapi::api::rbac::v1::ClusterRole;
use kube_cache::apply::{Applier, Error, Outcome};
use kube_cache::{Rule, Transform};
use serde_json::{Value, json};

use super::objects::{ME, install_gadgets};
use super::samples::{config_map, families, usual};
use super::trial::Trial;
use crate::support::{RealServer, eventually, policy_rule, unique};

use Outcome::{Created, Patched, Unchanged};

pub const NONE: [&str; 0] = [];

pub async fn outcome(applier: &Applier, object: &Value) -> Outcome {
    applier.apply(object).await.unwrap().outcome()
}

#[tokio::test]
async fn a_hundred_passes_and_a_restart_make_one_write() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    for family in families(&gadgets) {
        let mut trial = Trial::new(family.object(&[])).await;
        let (cache, applier) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &trial.object).await, Created);
        trial.settle(&cache).await;
        for pass in 1..100 {
            if pass == 50 {
                trial
                    .remote
                    .merge("other", json!({"metadata": {"labels": {"theirs": "1"}}}))
                    .await;
                trial.settle(&cache).await;
            }
            assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        }
        let (_, restarted) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&restarted, &trial.object).await, Unchanged);
        assert_eq!(trial.requests(), ["patch"], "{}", trial.object["kind"]);
        assert_eq!(
            trial.remote.get().await["metadata"].get("annotations"),
            None
        );
    }
}

#[tokio::test]
async fn drift_a_dropped_field_and_a_deletion_are_written() {
    let mut trial = Trial::new(config_map()).await;
    let (cache, applier) = trial.applier(Rule::new()).await;
    applier.apply(&trial.with("/data/more", "1")).await.unwrap();
    trial
        .remote
        .merge("other", json!({"data": {"key": "theirs"}}))
        .await;
    trial.settle(&cache).await;

    let applied = applier.apply(&trial.object).await.unwrap();
    let paths: Vec<_> = applied
        .differences()
        .iter()
        .map(|d| d.path().to_string())
        .collect();
    assert_eq!(applied.outcome(), Patched);
    assert_eq!(paths, ["/data/key", "/data/more"]);
    assert_eq!(applied.written().unwrap()["data"], trial.object["data"]);
    assert_eq!(trial.requests(), ["patch"; 2]);

    trial.settle(&cache).await;
    trial.remote.delete().await;
    trial.settle(&cache).await;
    assert_eq!(outcome(&applier, &trial.object).await, Created);
}

#[tokio::test]
async fn what_the_cache_cannot_tell_is_asked() {
    let pretend = Transform::map(|mut map: ConfigMap| {
        map.data = Some([("key".to_owned(), "ours".to_owned())].into());
        map
    });
    for (rule, keeps_bodies) in [
        (Rule::new().strip(["/data"]), false),
        (Rule::new().keep(["/data"]), false),
        (
            Rule::new().transform(Transform::strip_managed_fields()),
            true,
        ),
        (Rule::new().on_demand(), true),
        (Rule::new().transform(pretend), false),
        (Rule::new().metadata_only(), false),
    ] {
        let mut trial = Trial::new(config_map()).await;
        trial.remote.apply(ME, &trial.object).await.unwrap();
        let (cache, applier) = trial.applier(rule).await;
        for _ in 0..3 {
            assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        }
        assert_eq!(
            trial.requests(),
            ["get"],
            "one for each version of the object"
        );

        // By our own name, so that the ownership stays as it is.
        trial
            .remote
            .apply(ME, &trial.with("/data/key", "old"))
            .await
            .unwrap();
        trial.settle(&cache).await;
        assert_eq!(outcome(&applier, &trial.object).await, Patched);
        assert_eq!(
            trial.requests(),
            ["get", "patch"][usize::from(keeps_bodies)..]
        );
    }
}

#[tokio::test]
async fn a_strip_elsewhere_costs_no_request() {
    let mut trial = Trial::new(config_map()).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let rule = Rule::new().strip(["/metadata/annotations", "/data/theirs"]);
    let (_, applier) = trial.applier(rule).await;
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    assert_eq!(trial.requests(), NONE);
}

#[tokio::test]
async fn filtered_and_uncached_objects_are_read_each_time() {
    let mut trial = Trial::new(config_map()).await;
    let (cache, filtered) = trial.applier(Rule::new().labels("cached=yes")).await;
    assert_eq!(outcome(&filtered, &trial.object).await, Created);
    assert_eq!(outcome(&filtered, &trial.object).await, Unchanged);
    trial
        .remote
        .merge("other", json!({"data": {"key": "theirs"}}))
        .await;
    assert_eq!(outcome(&filtered, &trial.object).await, Patched);
    assert_eq!(trial.requests(), ["get", "patch", "get", "get", "patch"]);

    let uncached = Applier::new::<ClusterRole>(&cache, ME);
    let role = json!({"metadata": {"name": unique("apply:a role?"), "namespace": "not used"}});
    assert_eq!(outcome(&uncached, &role).await, Created);
    assert_eq!(outcome(&uncached, &role).await, Unchanged);
    assert_eq!(trial.requests(), ["get", "patch", "get"]);
}

#[tokio::test]
async fn a_stale_cache_is_not_believed() {
    let trial = Trial::new(config_map()).await;
    let (_, earlier) = trial.applier(Rule::new()).await;
    assert_eq!(outcome(&earlier, &trial.object).await, Created);
    let (cache, applier) = trial.applier(Rule::new()).await;
    trial.cut_watches();
    let reader = cache.reader::<ConfigMap>().unwrap();
    eventually("the cache is stale", || !reader.is_fresh(&trial.namespace)).await;
    trial
        .remote
        .merge("other", json!({"data": {"key": "theirs"}}))
        .await;
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
}

#[tokio::test]
async fn the_right_to_patch_is_enough() {
    let mut trial = Trial::new(config_map()).await;
    trial.site.user = trial.server.user();
    let rights = [policy_rule(
        "configmaps",
        &["list", "watch", "patch", "create"],
    )];
    trial
        .server
        .grant(&trial.user, Some(&trial.namespace), &rights)
        .await;
    let (_, applier) = trial.applier(Rule::new().labels("cached=yes")).await;
    assert_eq!(outcome(&applier, &trial.object).await, Created);
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    assert_eq!(
        outcome(&applier, &trial.with("/data/key", "new")).await,
        Patched
    );
}

#[tokio::test]
async fn a_lagging_cache_neither_repeats_nor_loses_a_write() {
    let mut trial = Trial::new(config_map()).await;
    let (cache, applier) = trial.applier(Rule::new()).await;
    trial.hold(true);
    assert_eq!(outcome(&applier, &trial.object).await, Created);
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    assert_eq!(trial.requests(), ["patch", "get"]);
    trial.hold(false);
    trial.settle(&cache).await;

    trial.hold(true);
    let next = trial.with("/data/key", "next");
    assert_eq!(outcome(&applier, &next).await, Patched);
    assert_eq!(outcome(&applier, &next).await, Unchanged);
    assert_eq!(trial.requests(), ["patch"]);
    // This is what the cache still shows.
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    assert_eq!(trial.remote.get().await["data"], trial.object["data"]);
}

#[tokio::test]
async fn what_the_server_rewrites_costs_one_write_a_start() {
    let mut rewritten = usual("Deployment");
    rewritten["spec"]["template"]["spec"]["dnsPolicy"] = "".into();
    let mut trial = Trial::new(rewritten).await;
    for first in [Created, Patched] {
        let (cache, applier) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &trial.object).await, first);
        for pass in 0..3 {
            let note = json!({"metadata": {"labels": {"pass": pass.to_string()}}});
            trial.remote.merge("other", note).await;
            trial.settle(&cache).await;
            let applied = applier.apply(&trial.object).await.unwrap();
            assert_eq!(
                applied.outcome(),
                Unchanged,
                "{first}, pass {pass}: {applied:?}"
            );
        }
        assert_eq!(trial.requests(), ["patch"]);

        // What was learned does not cover another value at the same place.
        let other = trial.with("/spec/template/spec/dnsPolicy", "Default");
        trial.remote.apply(ME, &other).await.unwrap();
        trial.settle(&cache).await;
        assert_eq!(outcome(&applier, &trial.object).await, Patched);
        assert_eq!(trial.requests(), ["patch"]);
    }
}

#[tokio::test]
async fn a_status_is_applied_only_if_changed() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let gadget = json!({"apiVersion": gadgets, "kind": "Gadget", "spec": {"size": "1"}});
    for object in [usual("Deployment"), gadget] {
        let mut trial = Trial::new(object).await;
        let status = |count| json!({"replicas": count, "conditions": [{"type": "Seen", "status": "True", "message": ""}]});
        let (none, one) = (
            trial.with("/status", status(0)),
            trial.with("/status", status(1)),
        );
        let (cache, applier) = trial.applier(Rule::new()).await;
        let error = applier.apply_status(&none).await.unwrap_err();
        assert!(matches!(error, Error::Refused { status, .. } if status.code == 404));
        applier.apply(&trial.object).await.unwrap();
        trial.settle(&cache).await;
        trial.requests();

        assert_eq!(
            applier.apply_status(&none).await.unwrap().outcome(),
            Patched
        );
        let (_, restarted) = trial.applier(Rule::new()).await;
        assert_eq!(
            restarted.apply_status(&none).await.unwrap().outcome(),
            Unchanged
        );
        assert_eq!(
            outcome(&restarted, &one).await,
            Unchanged,
            "this endpoint takes no status"
        );
        assert_eq!(
            restarted.apply_status(&one).await.unwrap().outcome(),
            Patched
        );
        assert_eq!(trial.requests(), ["patch"; 2]);
        assert_eq!(trial.remote.get().await["status"]["replicas"], 1);
    }
}

#[tokio::test]
async fn without_force_a_conflict_is_an_error_at_once() {
    let mut trial = Trial::new(config_map()).await;
    trial
        .remote
        .apply("other", &trial.with("/data/key", "theirs"))
        .await
        .unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier
        .force(false)
        .ignore(super::ignored::path("/metadata/labels"));
    let error = applier.apply(&trial.object).await.unwrap_err();
    assert!(matches!(error, Error::Refused { status, .. } if status.code == 409));
    assert_eq!(trial.requests(), ["patch"]);
}

#[tokio::test]
async fn bad_objects_are_refused_before_any_request() {
    let mut trial = Trial::new(config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    for (object, cause) in [
        (json!([]), "map"),
        (
            trial.with("/kind", "Secret"),
            "its kind is \"Secret\", not ConfigMap",
        ),
        (trial.with("/metadata", "text"), "metadata.name"),
        (
            trial.with("/metadata/name", "../secrets/a"),
            "not a valid name",
        ),
        (
            trial.with("/metadata/namespace", ".."),
            "not a valid namespace",
        ),
        (
            trial.with("/metadata/namespace", Value::Null),
            "metadata.namespace",
        ),
    ] {
        let error = applier.apply(&object).await.unwrap_err();
        assert!(
            matches!(&error, Error::InvalidObject { reason: why, .. } if why.contains(cause)),
            "{error}"
        );
    }
    assert_eq!(trial.requests(), NONE);
}

#[tokio::test]
async fn text_arrives_as_it_is() {
    let trial = Trial::new(config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let odd = ('\0'..'\u{100}').chain("\u{2028}\u{2029}\u{feff}\u{fffe}\u{ffff}😀".chars());
    let text: String = odd.flat_map(|c| [c, ' ']).collect();
    applier
        .apply(&trial.with("/data/key", &*text))
        .await
        .unwrap();
    assert_eq!(trial.remote.get().await["data"]["key"], text);
}

#[tokio::test]
async fn a_secret_is_quoted_nowhere() {
    let trial = Trial::new(json!({"apiVersion": "v1", "kind": "Secret"})).await;
    let secrets = Applier::new::<Secret>(&trial.cache(Rule::new()).await, ME);
    let mistyped = trial.with("/stringData/pin", 918_273_645);
    let servers_words = trial.remote.apply(ME, &mistyped).await.unwrap_err();
    assert!(servers_words.to_string().contains("918273645"));
    let error = secrets.apply(&mistyped).await.unwrap_err();
    assert!(
        error
            .to_string()
            .contains(".stringData.pin: expected string"),
        "{error}"
    );
    let invalid = secrets
        .apply(&trial.with("/stringData/a b", ""))
        .await
        .unwrap_err();
    assert!(
        invalid
            .to_string()
            .contains("data[a b]: FieldValueInvalid; its message is withheld")
    );
    // It can be spawned, too.
    let secret = trial.with("/stringData/pin", "918273645");
    let applied = tokio::spawn(async move { secrets.apply(&secret).await }).await;
    let shown = format!("{error} {error:?} {:?}", applied.unwrap().unwrap());
    assert!(
        !shown.contains("918273645") && !shown.contains("OTE4MjczNjQ1"),
        "{shown}"
    );
}
