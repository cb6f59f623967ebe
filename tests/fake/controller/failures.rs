//! What goes wrong with one object is reported, and stops nothing else.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kube_cache::controller::Predicate;

use super::*;

#[tokio::test(start_paused = true)]
async fn the_error_policy_decides_after_an_error() {
    let rig = Rig::with(&["a/web"]).await;
    let running = Running::with(rig.controller(), |_| async { Err(Broken) });
    let failed = ["failed Deployment.v1.apps/web.a"];
    assert_eq!(running.results_after(seconds(9)).await, failed);
    assert_eq!(running.results_after(seconds(2)).await, failed);
}

#[tokio::test(start_paused = true)]
async fn a_panic_anywhere_in_a_reconcile_is_retried_with_backoff() {
    let rig = Rig::with(&["a/call", "a/fine", "a/future", "a/policy"]).await;
    let reconcile = |object: Arc<Deployment>, _| {
        assert_ne!(object.name_any(), "call");
        async move {
            match &*object.name_any() {
                "future" => panic!("in the future"),
                "policy" => Err(Broken),
                _ => Ok(Action::await_change()),
            }
        }
    };
    let policy = |_, _: &Broken, _| panic!("in the policy");
    let running = Running::of(rig.controller().run(reconcile, policy, Arc::new(())));
    let all = [
        "a/fine",
        "panicked call",
        "panicked future",
        "panicked policy",
    ];
    assert_eq!(running.results().await, all);
    for pause in [1, 2, 4] {
        assert_eq!(running.results_after(seconds(pause)).await, all[1..]);
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_does_not_decode_is_reconciled_once_it_does() {
    let rig = Rig::with(&["a/fine"]).await;
    let with_status = |replicas| deployment("a/odd", json!({"status": {"replicas": replicas}}));
    rig.server.put(&with_status(json!("many")));
    let by_generation = rig.deployments().when(Predicate::generation());
    let running = Running::idle(Controller::new(by_generation));
    assert_eq!(
        running.results_after(seconds(60)).await,
        ["a/fine", "undecodable odd"]
    );
    rig.server.put(&with_status(json!(3)));
    assert_eq!(running.results().await, ["a/odd"]);
}

#[tokio::test(start_paused = true)]
async fn a_watched_object_that_stops_decoding_triggers_its_last_target() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    rig.server.put(&config_map("a/odd", aimed_at("one")));
    let running = Running::idle(rig.controller().watches(&rig.reader, targets));
    let running = running.settled().await;
    rig.server
        .put(&config_map("a/odd", json!({"immutable": "maybe"})));
    assert_eq!(
        running.results_after(seconds(60)).await,
        ["a/one", "undecodable odd"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_mapper_that_fails_is_called_again_until_it_succeeds() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let broken = Arc::new(AtomicBool::new(true));
    let is_broken = broken.clone();
    let mapper = move |config_map| match is_broken.load(SeqCst) {
        true => Err(Broken),
        false => Ok(targets(config_map)),
    };
    let running = Running::idle(rig.controller().try_watches(&rig.reader, mapper));
    let running = running.settled().await;

    rig.server.put(&config_map("a/settings", aimed_at("one")));
    assert_eq!(
        running.results_after(seconds(4)).await,
        ["mapper settings: broken"; 3]
    );
    broken.store(false, SeqCst);
    assert_eq!(running.results_after(seconds(600)).await, ["a/one"]);
}

#[tokio::test(start_paused = true)]
async fn all_are_reconciled_in_place_of_a_version_that_never_maps() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let mapper = |config_map| Some(targets(config_map).expect("a target"));
    let running = Running::idle(rig.controller().watches(&rig.reader, mapper));
    let (running, server) = (running.settled().await, &rig.server);
    let panicked = "mapper bad: it panicked";

    server.put(&config_map("a/bad", json!({})));
    assert_eq!(running.results().await, [panicked]);
    server.put(&config_map("a/bad", aimed_at("missing")));
    let mut results = running.results_after(seconds(600)).await;
    results.dedup();
    assert_eq!(results, ["a/one", "a/two", panicked]);

    server.put(&config_map("a/bad", json!({})));
    server.remove("configmaps", "a", "bad");
    let mut results = running.results_after(seconds(100)).await;
    results.dedup();
    assert_eq!(results, ["a/one", "a/two", panicked]);
    assert_eq!(running.results_after(seconds(600)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_outside_trigger_that_panics_is_reported_and_the_controller_goes_on() {
    let rig = Rig::with(&[]).await;
    let controller = rig
        .controller()
        .reconcile_on(futures::stream::poll_fn(|_| panic!("in one")))
        .reconcile_all_on(futures::stream::poll_fn(|_| panic!("in the other")));
    let running = Running::idle(controller);
    assert_eq!(running.results().await, ["trigger panicked"; 2]);
    rig.server.put(&deployment("a/web", json!({})));
    assert_eq!(running.results().await, ["a/web"]);
}
