//! The ready-made error policy.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use kube_cache::{Rule, controller::Backoff};
use tokio::time::Instant;

use super::*;
use crate::support::eventually;

/// A controller whose reconciles fail at once, until they are mended.
struct Failing {
    starts: Arc<Mutex<Vec<Instant>>>,
    mended: Arc<AtomicBool>,
    running: Running,
}

impl Failing {
    fn start(controller: Controller<Deployment>, backoff: Backoff<Broken>) -> Self {
        let (starts, mended) = <(Arc<Mutex<Vec<_>>>, Arc<AtomicBool>)>::default();
        let (log, is_mended) = (starts.clone(), mended.clone());
        let reconcile = move |_, _| {
            log.lock().push(Instant::now());
            std::future::ready(
                is_mended
                    .load(SeqCst)
                    .then(Action::await_change)
                    .ok_or(Broken),
            )
        };
        let running = Running::of(controller.run_with_backoff(reconcile, backoff, Arc::new(())));
        Self {
            starts,
            mended,
            running,
        }
    }

    /// Waits for the next reconcile, which must come a jittered `delay` after the last.
    async fn retries_after(&self, delay: u64) {
        let before = self.starts.lock().len();
        eventually("a retry", || self.starts.lock().len() > before).await;
        let starts = self.starts.lock();
        let (gap, delay) = (starts[before] - starts[before - 1], seconds(delay));
        let allowed = delay * 3 / 4..=delay + Duration::from_millis(1);
        assert!(allowed.contains(&gap), "{gap:?} for {delay:?}");
    }
}

async fn change(rig: &Rig, replicas: u32) {
    let web = deployment("a/web", json!({"spec": {"replicas": replicas}}));
    rig.server.put(&web);
    sleep(Duration::from_millis(10)).await;
}

#[tokio::test(start_paused = true)]
async fn it_grows_with_retries_alone_and_starts_afresh_after_a_success_or_a_delete() {
    let rig = Rig::with(&[]).await;
    let failing = Failing::start(rig.controller(), Backoff::new(seconds(2), seconds(20)));
    change(&rig, 0).await;
    failing.retries_after(2).await;
    for replicas in 1..=20 {
        change(&rig, replicas).await;
    }
    assert_eq!(failing.starts.lock().len(), 22);
    for delay in [4, 8, 16, 20, 20] {
        failing.retries_after(delay).await;
    }

    failing.mended.store(true, SeqCst);
    failing.retries_after(20).await;
    failing.mended.store(false, SeqCst);
    change(&rig, 0).await;
    for delay in [2, 4, 8] {
        failing.retries_after(delay).await;
    }

    rig.server.remove("deployments", "a", "web");
    change(&rig, 0).await;
    failing.retries_after(2).await;
}

#[tokio::test(start_paused = true)]
async fn objects_that_failed_together_come_back_apart() {
    let rig = Rig::of(&numbered("a", 50)).await;
    let failing = Failing::start(rig.controller(), Backoff::new(seconds(100), seconds(100)));
    sleep(seconds(101)).await;
    let mut retries = failing.starts.lock().split_off(50);
    assert_eq!(retries.len(), 50);
    retries.dedup();
    assert!(retries.len() > 25, "{}", retries.len());
}

#[tokio::test(start_paused = true)]
async fn a_final_error_stands_through_resyncs_until_something_changes() {
    let builder = both_kinds().defaults(Rule::new().resync(seconds(100)));
    let rig = Rig::start(server_with(&["a/web"]), builder).await;
    let controller = rig.controller().owns(&rig.reader);
    let failing = Failing::start(controller, Backoff::default().final_when(|Broken| true));
    let fails_once = async || {
        let results = failing.running.results_after(seconds(1000)).await;
        assert_eq!(results, ["failed Deployment.v1.apps/web.a"]);
    };
    fails_once().await;
    change(&rig, 1).await;
    fails_once().await;
    let child = config_map("a/child", of_deployment("web"));
    rig.server.put(&child);
    fails_once().await;
}

#[tokio::test(start_paused = true)]
async fn a_final_error_stands_through_resyncs_that_a_mapper_fails_on() {
    let server = server_with(&["a/web"]);
    server.put(&config_map("a/settings", json!({})));
    let builder = both_kinds().defaults(Rule::new().resync(seconds(100)));
    let rig = Rig::start(server, builder).await;
    let mapper = |_| Err::<Option<_>, _>(Broken);
    let controller = rig.controller().try_watches(&rig.reader, mapper);
    let failing = Failing::start(controller, Backoff::default().final_when(|Broken| true));
    sleep(seconds(50)).await;
    let before = failing.starts.lock().len();
    sleep(seconds(1000)).await;
    assert_eq!(failing.starts.lock().len(), before);
    rig.server.put(&config_map("a/settings", aimed_at("web")));
    sleep(seconds(1000)).await;
    assert_eq!(failing.starts.lock().len(), before + 1);
}
