//! What a controller reconciles for the versions that its merged events have skipped.

use kube_cache::{Limits, controller::Predicate};

use super::*;

const OBJECTS: [&str; 4] = ["a/idle", "a/one", "a/three", "a/two"];

/// Data and an owner that both lead to one Deployment.
fn tied_to(name: &str) -> Value {
    let mut patch = of_deployment(name);
    json_patch::merge(&mut patch, &aimed_at(name));
    patch
}

/// What is reconciled for `writes` that come while the controller's events merge.
async fn reconciled_from_behind(
    rig: &Rig,
    controller: Controller<Deployment>,
    writes: impl FnOnce(&ApiServer),
) -> Vec<String> {
    let idle = |_, _| async { Ok(Action::await_change()) };
    let mut results =
        Box::pin(controller.run(idle, |_, _, _| Action::await_change(), Arc::new(())));
    assert_eq!(results.by_ref().take(4).count().await, 4);

    for index in 0..1100 {
        let filler = config_map(&format!("a/filler-{index}"), json!({}));
        rig.server.put(&filler);
    }
    writes(&rig.server);
    sleep(seconds(1)).await;
    let mut reconciled = Running::of(results).results().await;
    reconciled.dedup();
    reconciled
}

/// `before` is a ConfigMap that the controller has seen.
async fn check(before: Value, writes: impl Fn(&ApiServer), expected: &[&str]) {
    let relations: [fn(&Rig) -> _; 3] = [
        |rig| rig.controller().owns(&rig.reader),
        |rig| rig.controller().watches(&rig.reader, targets),
        |rig| {
            let children = rig.reader.when(Predicate::labels());
            rig.controller().owns(children)
        },
    ];
    for (index, relation) in relations.into_iter().enumerate() {
        let rig = Rig::with(&OBJECTS).await;
        rig.server.put(&config_map("a/child", before.clone()));
        sleep(seconds(1)).await;
        let reconciled = reconciled_from_behind(&rig, relation(&rig), &writes).await;
        assert_eq!(reconciled, expected, "relation {index}");
    }
}

fn churn(server: &ApiServer, times: usize) {
    for count in 0..times {
        let data = json!({"data": {"count": count.to_string()}});
        server.put(&config_map("a/child", data));
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_object_that_concerns_nobody_reconciles_nobody() {
    check(json!({}), |server| churn(server, 50), &[]).await;
}

#[tokio::test(start_paused = true)]
async fn an_object_that_came_and_went_reconciles_whom_it_concerned() {
    let writes = |server: &ApiServer| {
        server.put(&config_map("a/brief", tied_to("one")));
        server.put(&config_map("a/brief", tied_to("two")));
        server.remove("configmaps", "a", "brief");
    };
    check(json!({}), writes, &["a/one", "a/two"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_change_that_was_undone_reconciles_whom_it_concerned() {
    let writes = |server: &ApiServer| {
        for patch in [tied_to("one"), tied_to("two"), json!({})] {
            server.put(&config_map("a/child", patch));
        }
    };
    check(json!({}), writes, &["a/one", "a/two"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_delete_after_changes_reconciles_whom_each_version_concerned() {
    let writes = |server: &ApiServer| {
        server.put(&config_map("a/child", tied_to("two")));
        server.put(&config_map("a/child", tied_to("three")));
        server.remove("configmaps", "a", "child");
    };
    check(tied_to("one"), writes, &["a/one", "a/three", "a/two"]).await;
}

#[tokio::test(start_paused = true)]
async fn only_a_mapper_runs_out_of_room_for_a_busy_object_and_then_all_are_reconciled() {
    for (is_mapped, expected) in [(false, &OBJECTS[..0]), (true, &OBJECTS[..])] {
        let builder = both_kinds().limits(Limits::new().memory(800_000));
        let rig = Rig::start(server_with(&OBJECTS), builder).await;
        let controller = match is_mapped {
            true => rig.controller().watches(&rig.reader, targets),
            false => rig.controller().owns(&rig.reader),
        };
        let reconciled = reconciled_from_behind(&rig, controller, |s| churn(s, 1500)).await;
        assert_eq!(reconciled, expected);
    }
}
