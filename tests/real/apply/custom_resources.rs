//! What only a custom resource's schema tells: its defaults, and its keyed lists.

use kube_cache::Rule;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use serde_json::{Value, json};

use super::applier::{NONE, outcome};
use super::objects::{ME, install_gadgets};
use super::rig::Rig;
use crate::support::{RealServer, eventually_async};

/// Waits until the kind's schema is published, which takes the server a moment.
async fn gadget(spec: Value) -> Rig {
    let server = RealServer::shared().await;
    let gadgets = install_gadgets(server).await;
    eventually_async("the schema is published", async || {
        let request = http::Request::get(format!("/openapi/v3/apis/{gadgets}"));
        let request = request.body(Vec::new()).unwrap();
        server.admin().request_text(request).await.is_ok()
    })
    .await;
    Rig::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await
}

fn schemas_fetched(rig: &Rig) -> usize {
    let requests = rig.server.audit(&rig.user).into_iter();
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
        let rig = gadget(json!({field: list})).await;
        let (cache, applier) = rig.applier(Rule::new()).await;
        assert_eq!(outcome(&applier, &rig.object).await, Created);
        let mut desired = rig.object.clone();
        desired["spec"][field].as_array_mut().unwrap().reverse();
        for _ in ["ours", "theirs"] {
            for expected in [Patched, Unchanged] {
                assert_eq!(outcome(&applier, &desired).await, expected);
            }
            assert_eq!(
                rig.remote.get().await["spec"][field],
                desired["spec"][field]
            );
            rig.remote
                .merge("other", json!({"spec": {field: list}}))
                .await;
            rig.settle(&cache).await;
        }
    }
}

#[tokio::test]
async fn a_default_in_an_atomic_list_costs_no_write_after_a_restart_and_hides_no_change() {
    let mut rig = gadget(json!({"steps": [{"run": "ls"}, {"run": "pwd", "shell": "zsh"}]})).await;
    let (_, applier) = rig.applier(Rule::new()).await;
    for expected in [Created, Unchanged] {
        assert_eq!(outcome(&applier, &rig.object).await, expected);
    }
    assert_eq!(schemas_fetched(&rig), 0);
    rig.requests();

    let (cache, applier) = rig.applier(Rule::new()).await;
    for pass in 0..3 {
        assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
        let note = json!({"metadata": {"labels": {"pass": pass.to_string()}}});
        rig.remote.merge("other", note).await;
        rig.settle(&cache).await;
    }
    assert_eq!((rig.requests(), schemas_fetched(&rig)), (Vec::new(), 1));

    // A value that we once sent looks like a default, and is none.
    rig.remote
        .apply(ME, &rig.with("/spec/steps/0/shell", "bash"))
        .await
        .unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &rig.object).await, Patched);
    assert_eq!(rig.remote.get().await["spec"]["steps"][0]["shell"], "sh");
}

#[tokio::test]
async fn no_schema_is_fetched_for_a_comparison_that_needs_none() {
    let mut rig = gadget(json!({"size": "1", "steps": [{"run": "ls", "shell": "sh"}]})).await;
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
    assert_eq!(rig.requests(), NONE);
    let changed = rig.with("/spec/steps", json!([{"run": "pwd"}]));
    assert_eq!(outcome(&applier, &changed).await, Patched);
    assert_eq!(schemas_fetched(&rig), 0);
}

#[tokio::test]
async fn an_empty_keyed_list_of_another_manager_costs_no_write() {
    let mut rig = gadget(json!({"size": "1", "routes": []})).await;
    rig.remote.create("other", &rig.object).await.unwrap();
    rig.remote.apply(ME, &rig.object).await.unwrap();
    let (_, applier) = rig.applier(Rule::new()).await;
    assert_eq!(outcome(&applier, &rig.object).await, Unchanged);
    assert_eq!(rig.requests(), NONE);
}
