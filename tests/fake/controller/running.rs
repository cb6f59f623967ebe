//! Requeues, concurrency, debounce and shutdown.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use futures::{FutureExt, channel::oneshot};

use super::*;

async fn slow(_: Arc<Deployment>) -> Result<Action, Broken> {
    sleep(seconds(10)).await;
    Ok(Action::await_change())
}

async fn many(count: usize) -> Rig {
    Rig::of(&numbered("a", count)).await
}

#[tokio::test(start_paused = true)]
async fn a_requeue_is_honoured_until_the_object_goes() {
    let rig = Rig::with(&["a/web"]).await;
    let running = Running::with(rig.controller(), |_| async {
        Ok(Action::requeue(seconds(60)))
    });
    assert_eq!(running.results_after(seconds(59)).await, ["a/web"]);
    assert_eq!(running.results_after(seconds(2)).await, ["a/web"]);
    rig.server.remove("deployments", "a", "web");
    assert_eq!(running.results_after(seconds(120)).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn sixteen_run_at_once_unless_told_otherwise() {
    let rig = many(40).await;
    for (limit, expected) in [(None, 16), (Some(3), 3), (Some(0), 40)] {
        let controller = limit
            .into_iter()
            .fold(rig.controller(), Controller::concurrency);
        let running = Running::with(controller, slow);
        assert_eq!(running.results_after(seconds(15)).await.len(), expected);
        assert_eq!(
            running.results_after(seconds(150)).await.len(),
            40 - expected
        );
    }
}

#[tokio::test(start_paused = true)]
async fn only_running_reconciles_hold_a_decoded_object() {
    let ids: Vec<_> = (0..40).map(|index| format!("a/web-{index}")).collect();
    let server = server_with(&ids.iter().map(String::as_str).collect::<Vec<_>>());
    let rig = Rig::start(server, both_kinds().decoded_budget(0)).await;
    let copies = Arc::new(Mutex::new(Vec::new()));
    let seen = copies.clone();
    let _running = Running::with(rig.controller(), move |object| {
        seen.lock().push(Arc::downgrade(&object));
        slow(object)
    });
    let alive = || {
        copies
            .lock()
            .iter()
            .filter(|copy| copy.strong_count() > 0)
            .count()
    };
    let decodes = || rig.cache.health().kinds[0].misses;

    sleep(seconds(15)).await;
    assert_eq!((decodes(), alive()), (32, 16));
    sleep(seconds(60)).await;
    assert_eq!((decodes(), alive()), (40, 0));
}

#[tokio::test(start_paused = true)]
async fn changes_during_a_reconcile_give_one_more_with_the_latest() {
    let rig = Rig::with(&["a/web"]).await;
    let replicas = Arc::new(Mutex::new(Vec::new()));
    let seen = replicas.clone();
    let running = Running::with(rig.controller(), move |object| {
        seen.lock().push(crate::support::spec_of(&object).replicas);
        slow(object)
    });
    for replicas in 1..=3 {
        sleep(seconds(1)).await;
        rig.server.put(&deployment(
            "a/web",
            json!({"spec": {"replicas": replicas}}),
        ));
    }
    assert_eq!(running.results_after(seconds(15)).await, ["a/web"]);
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    assert_eq!(*replicas.lock(), [None, Some(3)]);
}

#[tokio::test(start_paused = true)]
async fn debounce_waits_for_quiet() {
    let rig = Rig::with(&["a/web"]).await;
    let running = Running::idle(rig.controller().debounce(seconds(5)));
    for replicas in 1..=3 {
        assert_eq!(running.results_after(seconds(4)).await, NOTHING);
        rig.server.put(&deployment(
            "a/web",
            json!({"spec": {"replicas": replicas}}),
        ));
    }
    assert_eq!(running.results_after(seconds(6)).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_graceful_shutdown_finishes_what_runs_and_starts_no_more() {
    let rig = many(5).await;
    let (stop, stopped) = oneshot::channel::<()>();
    let controller = rig
        .controller()
        .concurrency(2)
        .graceful_shutdown_on(stopped.map(drop));
    let handle = controller.handle();
    let running = Running::with(controller, slow);
    sleep(seconds(1)).await;
    drop(stop);
    assert_eq!(running.results_after(seconds(60)).await.len(), 2);
    assert!(running.task.is_finished());
    assert!(!handle.owns(&rig.reader));
}

#[tokio::test(start_paused = true)]
async fn dropping_the_stream_aborts_the_reconciles() {
    let rig = many(3).await;
    let steps = Arc::new(AtomicUsize::new(0));
    let counted = steps.clone();
    let running = Running::with(rig.controller(), move |object| {
        let steps = counted.clone();
        async move {
            steps.fetch_add(1, SeqCst);
            let action = slow(object).await;
            steps.fetch_add(100, SeqCst);
            action
        }
    });
    sleep(seconds(1)).await;
    running.task.abort();
    sleep(seconds(60)).await;
    assert_eq!((steps.load(SeqCst), Arc::strong_count(&steps)), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn a_controller_keeps_its_cache_running_until_it_ends() {
    let rig = Rig::with(&["a/web"]).await;
    let controller = rig.controller().owns(&rig.reader);
    let _handle = controller.handle();
    drop((rig.cache, rig.api));
    let running = Running::idle(controller).settled().await;
    rig.server.put(&deployment("a/db", json!({})));
    assert_eq!(running.results().await, ["a/db"]);

    running.task.abort();
    sleep(seconds(1)).await;
    assert_eq!(rig.server.open_watches(), 0);
    let late = Running::idle(Controller::new(rig.reader));
    assert_eq!(late.results().await, ["closed"]);
    assert!(late.task.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_graceful_shutdown_does_not_spin_while_objects_wait_for_slow_reconciles() {
    let ids = one_in_each(40);
    let rig = Rig::of(&ids).await;
    let slow = async |_, _| {
        sleep(seconds(20)).await;
        Ok::<_, Broken>(Action::await_change())
    };
    let controller = rig
        .controller()
        .graceful_shutdown_on(sleep(Duration::from_millis(500)));
    let mut results = controller
        .run(slow, |_, _, _| unreachable!(), Arc::new(()))
        .boxed();
    let mut polls = 0;
    let counted = futures::stream::poll_fn(|context| {
        polls += 1;
        assert!(polls < 200);
        results.poll_next_unpin(context)
    });
    assert_eq!(counted.count().await, 16);
}
