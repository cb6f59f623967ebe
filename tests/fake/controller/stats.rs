//! What a controller tells of its work: its stats, its spans and the references in its results.

use kube_cache::{
    Rule,
    controller::{Backoff, HoldReason},
    testing::Fault,
};

use super::*;
use crate::support::Log;

/// Does what the object's name says.
async fn as_named(object: Arc<Deployment>, _: Arc<()>) -> Result<Action, Broken> {
    sleep(seconds(2)).await;
    match &*object.name_any() {
        "fails" => Err(Broken),
        "hangs" => std::future::pending().await,
        "panics" => panic!("as it was told to"),
        _ => Ok(Action::await_change()),
    }
}

const ONE_OF_EACH: [&str; 4] = ["a/fails", "a/fine", "a/hangs", "a/panics"];

#[tokio::test(start_paused = true)]
async fn the_stats_follow_the_queue_and_count_each_result() {
    let rig = Rig::with(&ONE_OF_EACH).await;
    let controller = rig.controller().concurrency(1).timeout(seconds(20));
    let handle = controller.handle();
    let backoff = Backoff::new(seconds(100), seconds(100));
    let running = Running::of(controller.run_with_backoff(as_named, backoff, Arc::new(())));

    sleep(seconds(9)).await;
    rig.server.put(&deployment("a/new", json!({})));
    sleep(seconds(1)).await;
    let stats = handle.stats();
    assert_eq!((stats.queued_high, stats.queued_low), (1, 1));
    assert_eq!((stats.delayed, stats.running), (1, 1));
    assert_eq!(stats.longest_running, seconds(6));

    sleep(seconds(50)).await;
    let stats = handle.stats();
    let results = [
        stats.succeeded,
        stats.failed,
        stats.timed_out,
        stats.panicked,
    ];
    assert_eq!(
        (results, stats.retries, stats.delayed),
        ([2, 1, 1, 1], 0, 3)
    );
    assert_eq!(stats.waited.sum(), seconds(2 + 4 + 15 + 26));
    assert_eq!(
        (stats.duration.count(), stats.duration.sum()),
        (5, seconds(28))
    );
    let filled = stats.duration.buckets().filter(|bucket| bucket.1 > 0);
    assert!(filled.eq([(2.5, 4), (30.0, 1)]));

    sleep(seconds(90)).await;
    assert_eq!(handle.stats().retries, 3);
    running.task.abort();
    sleep(seconds(1)).await;
    let stats = handle.stats();
    assert_eq!((stats.delayed, stats.running, stats.retries), (0, 0, 3));
}

#[tokio::test(start_paused = true)]
async fn objects_that_are_held_back_are_counted_with_the_reason() {
    let server = server_with(&["a/fails", "a/fine", "b/one", "b/two"]);
    let with_status = |replicas| deployment("a/odd", json!({"status": {"replicas": replicas}}));
    server.put(&with_status(json!("many")));
    server.intercept(|request| {
        let is_refused = request.resource() == "configmaps" && request.namespace() == "b";
        is_refused.then(|| Fault::status(403))
    });
    let rig = Rig::start(server, both_kinds().namespaces(["a", "b"])).await;
    let controller = rig.controller().reads(&rig.reader);
    let (handle, backoff) = (controller.handle(), Backoff::default().final_when(|_| true));
    let _running = Running::of(controller.run_with_backoff(as_named, backoff, Arc::new(())));

    sleep(seconds(60)).await;
    let held = handle.stats().held_back;
    let groups = held
        .iter()
        .map(|h| (h.namespace.as_deref(), h.reason, h.objects));
    assert_eq!(
        groups.collect::<Vec<_>>(),
        [
            (Some("a"), HoldReason::Unreadable, 1),
            (Some("a"), HoldReason::FinalError, 1),
            (Some("b"), HoldReason::NotSynced, 2),
        ]
    );
    let branch = held[2].waits_for.as_ref().unwrap();
    let code = branch.failure.as_ref().unwrap().code();
    assert_eq!((&*branch.kind, code), ("configmaps", Some(403)));

    rig.server.clear_interceptors();
    rig.server.put(&with_status(json!(1)));
    rig.server.remove("deployments", "a", "fails");
    sleep(seconds(60)).await;
    assert_eq!(handle.stats().held_back, []);
}

#[tokio::test(start_paused = true)]
async fn each_span_names_its_cause() {
    let (log, _capturing) = Log::capture();
    let builder = both_kinds().defaults(Rule::new().resync(seconds(1000)));
    let rig = Rig::start(server_with(&["a/web"]), builder).await;
    let mut script = [Err(Broken), Ok(Action::requeue(seconds(1)))].into_iter();
    let controller = rig.controller().owns(&rig.reader);
    let handle = controller.handle();
    let reconcile = move |_, _| {
        // A reconciler may ask for the stats at any point.
        let (running, result) = (handle.stats().running, script.next());
        async move {
            tracing::info!(target: "kube_cache", running, "at work");
            result.unwrap_or(Ok(Action::await_change()))
        }
    };
    let _running =
        Running::of(controller.run_with_backoff(reconcile, Backoff::default(), ().into()));
    for write in [
        deployment("a/web", json!({"spec": {"replicas": 2}})),
        config_map("a/child", of_deployment("web")),
        deployment("a/db", json!({})),
    ] {
        sleep(seconds(10)).await;
        rig.server.put(&write);
    }
    sleep(seconds(1100)).await;

    let log = log.text();
    let spans = log.lines().filter(|line| line.contains("at work running="));
    let spans: Vec<_> = spans
        .filter_map(|line| line.split(['{', '}']).nth(1))
        .collect();
    let expected = [
        ("web", "first list"),
        ("web", "error policy requested retry"),
        ("web", "reconciler requested retry"),
        ("web", "object updated"),
        ("web", "related object updated: configmaps a/child"),
        ("db", "object added"),
    ];
    let span =
        |(name, cause)| format!("object.ref=Deployment.v1.apps/{name}.a object.reason={cause}");
    assert_eq!(spans[..6], expected.map(span));
    assert!(spans[6..].contains(&&*span(("db", "resync"))));
}

#[tokio::test(start_paused = true)]
async fn every_result_has_the_uid_and_the_version() {
    let rig = Rig::with(&ONE_OF_EACH).await;
    let controller = rig.controller().timeout(seconds(5));
    let backoff = Backoff::new(seconds(100), seconds(100));
    let results = controller.run_with_backoff(as_named, backoff, Arc::new(()));
    for result in results.take(4).collect::<Vec<_>>().await {
        let reference = match result {
            Ok((reference, _)) => reference.erase(),
            Err(
                Error::ReconcilerFailed(_, object)
                | Error::Panicked { object, .. }
                | Error::TimedOut { object, .. },
            ) => *object,
            Err(error) => panic!("{error}"),
        };
        let object = rig.deployments().get("a", &reference.name);
        let object = object.unwrap().unwrap();
        assert!(object.uid().is_some());
        assert_eq!(reference.extra.uid, object.uid());
        assert_eq!(reference.extra.resource_version, object.resource_version());
    }
}
