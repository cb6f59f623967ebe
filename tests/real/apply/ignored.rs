//! Fields that are left to others.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Error, Ignore, IgnoreRule};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::objects::ME;
use super::samples::{config_map, usual};
use super::trial::Trial;

const SIZE: &str = "/spec/resources/requests/storage";

pub fn path(path: &str) -> Ignore {
    Ignore::new().path(path)
}

fn grow_only(path: &str) -> Ignore {
    Ignore::new().grow_only(path)
}

fn size(size: &str) -> Value {
    json!({"spec": {"resources": {"requests": {"storage": size}}}})
}

/// A claim of 10Gi that is bound, and so may grow.
async fn claim() -> Trial {
    let mut trial = Trial::new(usual("PersistentVolumeClaim")).await;
    let class = json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": trial.namespace},
        "provisioner": "example.com/none", "allowVolumeExpansion": true,
    });
    super::objects::Remote::new(trial.server, &class)
        .apply(ME, &class)
        .await
        .unwrap();
    trial.object = trial.with("/spec/storageClassName", &*trial.namespace);
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let bound = json!({"status": {"phase": "Bound", "capacity": {"storage": "10Gi"}}});
    trial
        .remote
        .patch("binder", Some("status"), Patch::Merge(&bound))
        .await
        .unwrap();
    trial
}

async fn grow(trial: &Trial, to: &str) {
    // Admission learns of the class from a watch of its own.
    crate::support::eventually_async("the claim grows", async || {
        trial
            .remote
            .patch("resizer", None, Patch::Merge(&size(to)))
            .await
            .is_ok()
    })
    .await;
}

#[tokio::test]
async fn a_grown_claim_stays_grown() {
    for ignore in [
        path(SIZE),
        grow_only(SIZE),
        Ignore::new().manager("resizer"),
        path("/spec/resources"),
    ] {
        let mut trial = claim().await;
        grow(&trial, "20Gi").await;
        let (_, applier) = trial.applier(Rule::new()).await;
        let applier = applier.ignore(ignore);
        assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        assert_eq!(trial.requests(), NONE);

        let labelled = trial.with("/metadata/labels/new", "yes");
        assert_eq!(outcome(&applier, &labelled).await, Patched);
        assert_eq!(outcome(&applier, &labelled).await, Unchanged);
        let live = trial.remote.get().await;
        assert_eq!(live["metadata"]["labels"]["new"], "yes");
        assert_eq!(live.pointer(SIZE).unwrap(), "20Gi");
        assert_eq!(trial.requests(), ["patch"]);

        let grower = applier.ignore(grow_only(SIZE));
        assert_eq!(outcome(&grower, &trial.with(SIZE, "50Gi")).await, Patched);
        assert_eq!(trial.remote.get().await.pointer(SIZE).unwrap(), "50Gi");
    }
}

#[tokio::test]
async fn a_write_from_a_lagging_cache_reads_again() {
    let mut trial = claim().await;
    let (_, applier) = trial.applier(Rule::new()).await;
    trial.hold(true);
    grow(&trial, "20Gi").await;
    let labelled = trial.with("/metadata/labels/new", "yes");
    assert_eq!(
        outcome(&applier.ignore(path(SIZE)), &labelled).await,
        Patched
    );
    assert_eq!(trial.remote.get().await.pointer(SIZE).unwrap(), "20Gi");
    assert_eq!(trial.requests(), ["patch", "get", "patch"]);
}

#[tokio::test]
async fn a_precondition_of_the_callers_does_not_revert_an_ignored_value() {
    for (is_cached, is_empty) in [(true, false), (false, false), (true, true), (false, true)] {
        let trial = Trial::new(config_map()).await;
        if is_cached {
            trial.remote.apply(ME, &trial.object).await.unwrap();
        }
        let (_, applier) = trial.applier(Rule::new()).await;
        let applier = applier.ignore(path("/data/key"));
        trial.hold(true);
        let theirs = trial.with("/data/key", "theirs");
        trial.remote.apply("other", &theirs).await.unwrap();
        let mut desired = trial.with("/metadata/labels/new", "yes");
        desired["metadata"]["resourceVersion"] = match is_empty {
            true => "".into(),
            false => trial.remote.get().await["metadata"]["resourceVersion"].take(),
        };
        assert_eq!(outcome(&applier, &desired).await, Patched);
        assert_eq!(trial.remote.get().await["data"]["key"], "theirs");

        desired["metadata"]["labels"]["new"] = "newer".into();
        let again = applier.apply(&desired).await;
        assert_eq!(
            matches!(again, Err(Error::Refused { status, .. }) if status.code == 409),
            !is_empty
        );
    }
}

#[test]
fn a_live_object_without_a_map_of_metadata_is_refused() {
    for live in [json!({"metadata": 5}), json!({"metadata": []}), json!(7)] {
        let compared = kube_cache::apply::compare(&config_map(), &live, ME, &path("/metadata"));
        assert!(matches!(compared, Err(Error::InvalidObject { .. })));
    }
}

#[tokio::test]
async fn an_ignored_value_is_sent_only_to_a_new_object() {
    let trial = Trial::new(config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let labelled = trial.with("/metadata/labels/new", "yes");

    // The cache has not seen it come.
    trial.hold(true);
    trial
        .remote
        .apply("other", &trial.with("/data/key", "theirs"))
        .await
        .unwrap();
    assert_eq!(
        outcome(&applier.ignore(path("/data/key")), &labelled).await,
        Patched
    );
    assert_eq!(trial.remote.get().await["data"]["key"], "theirs");

    // Nor has this one seen it go.
    let (_, applier) = trial.applier(Rule::new()).await;
    trial.remote.delete().await;
    assert_eq!(
        outcome(&applier.ignore(path("/data/key")), &trial.object).await,
        Created
    );
    assert_eq!(trial.remote.get().await["data"]["key"], "ours");
}

/// Applies `object`, lets another manager make `edit`, and checks that this causes no write, and
/// that a write for another reason changes nothing but the metadata.
async fn survives(object: Value, ignore: Ignore, edit: Value) {
    let mut trial = Trial::new(object).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let patch = Patch::<&Value>::Json(serde_json::from_value(edit).unwrap());
    let mut edited = trial.remote.patch("other", None, patch).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier.ignore(ignore);
    let applied = applier.apply(&trial.object).await.unwrap();
    assert_eq!(
        (applied.outcome(), applied.unmatched()),
        (Unchanged, &[][..]),
        "{applier:?} {applied:?}"
    );

    let labelled = trial.with("/metadata/labels/new", "yes");
    assert_eq!(outcome(&applier, &labelled).await, Patched);
    assert_eq!(outcome(&applier, &labelled).await, Unchanged);
    let live = trial.remote.get().await;
    edited["metadata"] = live["metadata"].clone();
    assert_eq!(live, edited, "{applier:?}");
    assert_eq!(trial.requests(), ["patch"]);
}

#[tokio::test]
async fn rules_reach_into_lists_and_atomic_values() {
    const POD: &str = "/spec/template/spec";
    let set = |at: &str, value: Value| json!([{"op": "add", "path": format!("{POD}{at}"), "value": value}]);
    let remove = |at: &str| json!([{"op": "remove", "path": format!("{POD}{at}")}]);
    let rule = |at: &str| path(&format!("{POD}{at}"));
    let toleration = json!({"key": "spot", "operator": "Exists"});
    for (ignore, edit) in [
        (
            rule("/containers/*/image"),
            set("/containers/0/image", json!("web:9")),
        ),
        (
            rule("/containers/[name=web]/resources"),
            set("/containers/0/resources/limits/cpu", json!("3")),
        ),
        (
            rule("/containers/*/env/[name=EMPTY]"),
            remove("/containers/0/env/0"),
        ),
        (
            rule("/containers/*/env"),
            set("/containers/0/env/0", json!({"name": "NEW"})),
        ),
        (
            rule("/containers/*/readinessProbe"),
            remove("/containers/0/readinessProbe"),
        ),
        (
            rule("/tolerations/[key=spot]"),
            set("/tolerations/0", toleration.clone()),
        ),
        (
            rule("/tolerations/*/effect"),
            set("/tolerations/0/effect", json!("NoSchedule")),
        ),
        (
            rule("/nodeSelector/zone"),
            set("/nodeSelector", json!({"zone": "a"})),
        ),
        (
            Ignore::new().manager("other"),
            set("/containers/0/image", json!("web:9")),
        ),
        (
            Ignore::new().manager("other"),
            set("/tolerations/0", toleration),
        ),
        (
            grow_only(&format!("{POD}/containers/*/resources/limits/*")),
            set("/containers/0/resources/limits/cpu", json!("3")),
        ),
    ] {
        survives(usual("Deployment"), ignore, edit).await;
    }
}

#[tokio::test]
async fn string_data_and_data_are_one_to_a_rule() {
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "stringData": {"password": "first"}});
    for ignore in [
        path("/data/password"),
        path("/stringData"),
        Ignore::new().manager("other"),
    ] {
        let rotate = json!([{"op": "add", "path": "/data/password", "value": "/w=="}]);
        survives(secret.clone(), ignore, rotate).await;
    }
}

#[tokio::test]
async fn an_element_comes_and_goes_with_its_ignored_fields() {
    let trial = Trial::new(usual("Deployment")).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier.ignore(path("/spec/template/spec/containers/*/image"));
    let mut two = trial.object.clone();
    let containers = two["spec"]["template"]["spec"]["containers"]
        .as_array_mut()
        .unwrap();
    containers.insert(0, json!({"name": "side", "image": "side:1"}));
    for (object, images) in [
        (&trial.object, &["web:1"][..]),
        (&two, &["side:1", "web:1"]),
        (&trial.object, &["web:1"]),
    ] {
        applier.apply(object).await.unwrap();
        let live = trial.remote.get().await;
        let containers = live["spec"]["template"]["spec"]["containers"]
            .as_array()
            .unwrap();
        assert_eq!(
            containers.iter().map(|c| &c["image"]).collect::<Vec<_>>(),
            images.iter().collect::<Vec<_>>()
        );
    }
}

#[tokio::test]
async fn mistaken_rules_are_reported() {
    let mut trial = Trial::new(config_map()).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    let error = applier
        .clone()
        .ignore(grow_only("/data/key"))
        .apply(&trial.object)
        .await;
    assert!(
        matches!(error, Err(Error::NotAQuantity { path, .. }) if path.to_string() == "/data/key")
    );
    assert_eq!(trial.requests(), NONE);

    let applier = applier
        .ignore(path("/data/key"))
        .ignore(path("/data/kye").manager("nobody"));
    let expected = [
        IgnoreRule::Path("/data/kye".parse().unwrap()),
        IgnoreRule::Manager("nobody".into()),
    ];
    for _ in 0..2 {
        assert_eq!(
            applier.apply(&trial.object).await.unwrap().unmatched(),
            expected
        );
    }
}
