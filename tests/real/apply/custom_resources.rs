//! What only a custom resource's schema tells: its defaults, and its keyed lists.

use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::objects::{ME, install_gadgets};
use super::trial::Trial;
use crate::support::{RealServer, eventually_async};

/// Waits until the kind's schema is published, which takes the server a moment.
async fn gadget(spec: Value) -> Trial {
    let server = RealServer::shared().await;
    let gadgets = install_gadgets(server).await;
    eventually_async("the schema is published", async || {
        let request = http::Request::get(format!("/openapi/v3/apis/{gadgets}"));
        let request = request.body(Vec::new()).unwrap();
        server.admin().request_text(request).await.is_ok()
    })
    .await;
    Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await
}

fn schemas_fetched(trial: &Trial) -> usize {
    let requests = trial.server.audit(&trial.user).into_iter();
    requests
        .filter(|request| request.uri.starts_with("/openapi"))
        .count()
}

#[tokio::test]
async fn a_change_of_order_is_written() {
    for (field, list) in [
        (
            "routes",
            json!([{"port": 80, "scheme": "http"}, {"port": 81, "scheme": "http"}]),
        ),
        ("tags", json!(["a", "b", "c"])),
    ] {
        let trial = gadget(json!({field: list})).await;
        let (cache, applier) = trial.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &trial.object).await, Created);
        let mut desired = trial.object.clone();
        desired["spec"][field].as_array_mut().unwrap().reverse();
        for _ in ["ours", "theirs"] {
            for expected in [Patched, Unchanged] {
                assert_eq!(outcome(&applier, &desired).await, expected);
            }
            assert_eq!(
                trial.remote.get().await["spec"][field],
                desired["spec"][field]
            );
            trial
                .remote
                .merge("other", json!({"spec": {field: list}}))
                .await;
            trial.settle(&cache).await;
        }
    }
}

#[tokio::test]
async fn a_default_in_an_atomic_list_costs_no_write_after_a_restart_and_hides_no_change() {
    let mut trial = gadget(json!({"steps": [{"run": "ls"}, {"run": "pwd", "shell": "zsh"}]})).await;
    let (_, applier) = trial.applier(Rule::new()).await;
    for expected in [Created, Unchanged] {
        assert_eq!(outcome(&applier, &trial.object).await, expected);
    }
    assert_eq!(schemas_fetched(&trial), 0);
    trial.requests();

    let (cache, applier) = trial.applier(Rule::new()).await;
    for pass in 0..3 {
        assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
        let note = json!({"metadata": {"labels": {"pass": pass.to_string()}}});
        trial.remote.merge("other", note).await;
        trial.settle(&cache).await;
    }
    assert_eq!((trial.requests(), schemas_fetched(&trial)), (Vec::new(), 1));

    // A value that we once sent looks like a default, and is none.
    trial
        .remote
        .apply(ME, &trial.with("/spec/steps/0/shell", "bash"))
        .await
        .unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &trial.object).await, Patched);
    assert_eq!(trial.remote.get().await["spec"]["steps"][0]["shell"], "sh");
}

#[tokio::test]
async fn no_schema_is_fetched_for_a_comparison_that_needs_none() {
    let mut trial = gadget(json!({"size": "1", "steps": [{"run": "ls", "shell": "sh"}]})).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    assert_eq!(trial.requests(), NONE);
    let changed = trial.with("/spec/steps", json!([{"run": "pwd"}]));
    assert_eq!(outcome(&applier, &changed).await, Patched);
    assert_eq!(schemas_fetched(&trial), 0);
}

#[tokio::test]
async fn an_empty_keyed_list_of_another_manager_costs_no_write() {
    let mut trial = gadget(json!({"size": "1", "routes": []})).await;
    trial.remote.create("other", &trial.object).await.unwrap();
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let (_, applier) = trial.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &trial.object).await, Unchanged);
    assert_eq!(trial.requests(), NONE);
}
