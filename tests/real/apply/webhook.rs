//! Applies that pass through a real mutating webhook.

use std::sync::atomic::{AtomicUsize, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::apps::v1::Deployment;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Ignore, TakeOver};
use serde_json::{Value, json};

use super::applier::outcome;
use super::ignored::path;
use super::objects::{ME, Remote, placed};
use super::samples::{config_map, secret, usual};
use super::trial::Trial;
use crate::support::eventually_async;
use crate::webhook::Listener;

/// Puts `mutate` before the writes of the trial's namespace. Its error is a refusal with code 400.
async fn install(
    trial: &Trial,
    mutate: impl Fn(&mut Value) -> Result<(), String> + Send + Sync + 'static,
) -> Listener {
    let reviews = AtomicUsize::new(0);
    let review = move |request: Value| {
        let mut object = request["object"].clone();
        // Like a timestamp, it is another on each write.
        let stamp = reviews.fetch_add(1, Ordering::Relaxed);
        object["metadata"]["annotations"]["reviewed"] = stamp.to_string().into();
        if let Err(message) = mutate(&mut object) {
            let status = json!({"code": 400, "message": message});
            return json!({"uid": request["uid"], "allowed": false, "status": status});
        }
        let patch = json!(json_patch::diff(&request["object"], &object));
        let patch = BASE64_STANDARD.encode(patch.to_string());
        json!({"uid": request["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch})
    };
    let listener = Listener::start(trial.server, review).await;
    let configuration = json!({
        "apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": trial.namespace},
        "webhooks": [{
            "name": "mutate.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"],
            "clientConfig": listener.client_config, "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": trial.namespace}},
            "rules": [{
                "apiGroups": ["", "apps"], "apiVersions": ["v1"], "operations": ["CREATE", "UPDATE"],
                "resources": ["configmaps", "deployments", "secrets"],
            }],
        }],
    });
    let remote = Remote::new(trial.server, &configuration);
    remote.apply(ME, &configuration).await.unwrap();
    eventually_async("the server calls the webhook", async || {
        let probe = placed(config_map(), &trial.namespace);
        let stored = Remote::new(trial.server, &probe).apply(ME, &probe).await;
        stored.unwrap()["metadata"]["annotations"]["reviewed"].is_string()
    })
    .await;
    listener
}

/// Rewrites a value of ours, and adds to a keyed list and to an atomic one.
fn inject(object: &mut Value) -> Result<(), String> {
    let Some(pod) = object.pointer_mut("/spec/template/spec") else {
        return Ok(());
    };
    for (list, element) in [
        ("containers", json!({"name": "proxy", "image": "proxy:1"})),
        ("tolerations", json!({"key": "spot", "operator": "Exists"})),
    ] {
        let list = pod[list].as_array_mut().unwrap();
        if !list
            .iter()
            .any(|old| old["name"] == "proxy" || old["key"] == "spot")
        {
            list.push(element);
        }
    }
    let image = pod["containers"][0]["image"].as_str().unwrap();
    pod["containers"][0]["image"] =
        format!("mirror/{}", image.trim_start_matches("mirror/")).into();
    Ok(())
}

async fn images(applier: &Applier, desired: &Value) -> Vec<String> {
    let (_, deployment): (_, Deployment) = applier.apply_and_get(desired).await.unwrap();
    let containers = crate::support::spec_of(&deployment)
        .template
        .spec
        .unwrap()
        .containers;
    containers.into_iter().filter_map(|c| c.image).collect()
}

#[tokio::test]
async fn a_mutating_webhook_costs_one_write_a_start_and_hides_no_change() {
    const IMAGE: &str = "/spec/template/spec/containers/0/image";
    let mut trial = Trial::new(usual("Deployment")).await;
    let _webhook = install(&trial, inject).await;
    for first in [Created, Patched] {
        let (cache, applier) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &trial.object).await, first);
        for pass in 0..3 {
            let label = json!({"metadata": {"labels": {"pass": pass.to_string()}}});
            trial.remote.merge("other", label).await;
            trial.settle(&cache).await;
            assert_eq!(
                images(&applier, &trial.object).await,
                ["mirror/web:1", "proxy:1"]
            );
        }
        assert_eq!(trial.requests(), ["patch"]);

        let next = trial.with(IMAGE, "web:2");
        assert_eq!(images(&applier, &next).await, ["mirror/web:2", "proxy:1"]);
        trial
            .remote
            .apply("other", &trial.with(IMAGE, "web:3"))
            .await
            .unwrap();
        trial.settle(&cache).await;
        assert_eq!(images(&applier, &next).await, ["mirror/web:2", "proxy:1"]);
        assert_eq!(
            images(&applier, &trial.object).await,
            ["mirror/web:1", "proxy:1"]
        );
        assert_eq!(trial.requests(), ["patch"; 3]);
    }

    // With the webhook's places ignored, a start costs nothing.
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier
        .ignore(path("/spec/template/spec/containers/*/image"))
        .ignore(path("/spec/template/spec/tolerations/[key=spot]"));
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
}

#[tokio::test]
async fn a_secret_is_taken_over_through_a_webhook_and_its_refusal_quotes_nothing() {
    let trial = Trial::new(secret(json!({"password": "first"}))).await;
    let _webhook = install(&trial, |object| match object["data"].get("refused") {
        Some(value) => Err(format!("it cannot be {value}")),
        None => Ok(()),
    })
    .await;
    trial
        .remote
        .create(ME, &trial.with("/stringData/old", "1"))
        .await
        .unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    let applier = applier
        .take_over(TakeOver::OnFirstApply)
        .ignore(Ignore::new().if_absent("/data/password"));
    for expected in [Patched, Unchanged] {
        let desired = trial.with("/stringData/password", expected.to_string());
        assert_eq!(outcome(&applier, &desired).await, expected);
    }
    assert_eq!(
        trial.remote.get().await["data"],
        json!({"password": "Zmlyc3Q="})
    );

    let error = applier
        .apply(&trial.with("/stringData/refused", "hunter2"))
        .await
        .unwrap_err();
    assert_eq!(error.code(), Some(400));
    assert!(!format!("{error} {error:?}").contains(&BASE64_STANDARD.encode("hunter2")));
}
