//! Controllers that take only the objects that match a selector.

use kube_cache::controller::Predicate;

use super::*;

fn in_tier(tier: &str, mut patch: Value) -> Value {
    patch["metadata"]["labels"] = json!({"tier": tier});
    patch
}

#[tokio::test(start_paused = true)]
async fn two_controllers_share_a_watch_and_hand_an_object_over() {
    let rig = Rig::with(&["a/neither"]).await;
    let put = |tier| {
        let web = deployment("a/web", in_tier(tier, json!({})));
        rig.server.put(&web);
    };
    put("front");
    let [front, back] = ["tier=front", "tier=back"].map(|selector| {
        let slice = rig.deployments().matching(selector).unwrap();
        // Entering is no update, so the predicate has no say in it.
        let controller = Controller::new(slice.when(Predicate::function(|_, _| false)));
        Running::with(controller, |_| async { Ok(Action::requeue(seconds(60))) })
    });
    assert_eq!(front.results().await, ["a/web"]);
    assert_eq!(back.results().await, NOTHING);

    put("back");
    assert_eq!(back.results_after(seconds(90)).await, ["a/web", "a/web"]);
    assert_eq!(front.results().await, NOTHING);
    assert_eq!(rig.server.open_watches(), 2);
}

#[tokio::test(start_paused = true)]
async fn an_object_that_left_the_slice_and_went_while_events_merged_is_forgotten() {
    let rig = Rig::with(&[]).await;
    let put = |id: &str, tier| rig.server.put(&deployment(id, in_tier(tier, json!({}))));
    put("a/web", "front");
    let controller = Controller::new(rig.deployments().matching("tier=front").unwrap());
    let handle = controller.handle();
    let hourly = |_, _| async { Ok(Action::requeue(seconds(3600))) };
    let mut results = Box::pin(controller.run(hourly, |_, _, _| Action::await_change(), ().into()));
    results.next().await.unwrap().unwrap();
    assert_eq!(handle.stats().delayed, 1);

    for id in numbered("a", 1100)
        .iter()
        .map(String::as_str)
        .chain(["a/web"])
    {
        put(id, "back");
    }
    rig.server.remove("deployments", "a", "web");
    sleep(seconds(1)).await;
    let running = Running::of(results);
    assert_eq!(running.results().await, NOTHING);
    assert_eq!(handle.stats().delayed, 0);
}

#[tokio::test(start_paused = true)]
async fn no_trigger_reaches_an_object_outside_the_slice() {
    let rig = Rig::with(&["a/web"]).await;
    let controller = Controller::new(rig.deployments().matching("tier=front").unwrap())
        .owns(&rig.reader)
        .reconcile_all_on(futures::stream::iter([()]));
    let running = Running::idle(controller);
    let child = config_map("a/child", of_deployment("web"));
    rig.server.put(&child);
    assert_eq!(running.results().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_trigger_fires_for_what_enters_changes_in_and_leaves_its_slice() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let slice = rig.reader.matching("tier=front").unwrap();
    let running = Running::idle(rig.controller().watches(slice, targets));
    let running = running.settled().await;
    for (tier, target, expected) in [
        ("back", "one", &[][..]),
        ("front", "two", &["a/two"]),
        ("front", "one", &["a/one", "a/two"]),
        ("back", "two", &["a/one"]),
        ("back", "one", &[]),
    ] {
        let settings = config_map("a/settings", in_tier(tier, aimed_at(target)));
        rig.server.put(&settings);
        assert_eq!(running.results().await, expected, "{tier} {target}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_handle_tells_slices_apart_and_a_bad_selector_is_an_error() {
    let rig = Rig::with(&[]).await;
    let controller = rig.controller();
    let owns = |selector| {
        let slice = rig.reader.matching(selector).unwrap();
        controller.handle().owns(slice)
    };
    assert_eq!(["a=1", "a=2", "a=1"].map(owns), [true, true, false]);
    let bad = rig.reader.matching("a in (");
    assert!(matches!(bad, Err(kube_cache::Error::Selector(_))));
}
