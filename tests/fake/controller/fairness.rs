//! Who goes first, and what one namespace can do to the others.

use std::future::pending;

use kube_cache::{Rule, testing::Fault};
use tokio::time::Instant;

use super::*;
use crate::support::{Log, eventually};

/// When each object's reconciles started. Each takes a second, and those in `hung` never end.
#[derive(Clone, Default)]
struct Starts(Arc<Mutex<Vec<(String, Instant)>>>);

impl Starts {
    fn of(controller: Controller<Deployment>) -> (Self, Running) {
        let starts = Self::default();
        let log = starts.clone();
        let running = Running::with(controller, move |object| {
            let namespace = object.namespace().unwrap();
            let id = format!("{namespace}/{}", object.name_any());
            log.0.lock().push((id, Instant::now()));
            async move {
                if namespace.starts_with("hung") {
                    pending::<()>().await;
                }
                sleep(seconds(1)).await;
                Ok(Action::await_change())
            }
        });
        (starts, running)
    }

    fn count(&self, prefix: &str) -> usize {
        let starts = self.0.lock();
        starts.iter().filter(|s| s.0.starts_with(prefix)).count()
    }

    /// How long after `write` the next reconcile of `id` starts.
    async fn wait_of(&self, id: &str, write: impl FnOnce()) -> Duration {
        let written = Instant::now();
        write();
        let start = || {
            let starts = self.0.lock();
            let found = starts.iter().find(|s| s.0 == id && s.1 >= written);
            found.map(|start| start.1)
        };
        eventually("it starts", || start().is_some()).await;
        start().unwrap() - written
    }

    async fn wait_of_new(&self, server: &ApiServer, id: &str) -> Duration {
        let write = || drop(server.put(&deployment(id, json!({}))));
        self.wait_of(id, write).await
    }
}

const A_WHILE: Duration = Duration::from_millis(2500);

#[tokio::test(start_paused = true)]
async fn changes_go_before_the_first_list() {
    for is_warm in [false, true] {
        let rig = Rig::start(server_with(&numbered("a", 2000)), both_kinds()).await;
        if is_warm {
            rig.cache.ready().await.unwrap();
        }
        let (starts, _running) = Starts::of(rig.controller().owns(&rig.reader));
        sleep(A_WHILE).await;
        let server = &rig.server;
        assert!(starts.wait_of_new(server, "a/new").await <= seconds(1));
        let edit = || drop(server.put(&deployment("a/web-999", json!({"spec": {"replicas": 2}}))));
        assert!(starts.wait_of("a/web-999", edit).await <= seconds(1));
        let child = || drop(server.put(&config_map("a/child", of_deployment("web-998"))));
        assert!(starts.wait_of("a/web-998", child).await <= seconds(1));
        assert!(starts.count("a/") < 200);
    }
}

#[tokio::test(start_paused = true)]
async fn the_first_list_of_a_namespace_or_of_children_that_come_later_is_of_low_priority() {
    let server = server_with(&[numbered("a", 40), numbered("b", 40)].concat());
    for index in 0..40 {
        let owner = of_deployment(&format!("web-{index}"));
        server.put(&config_map(&format!("a/child-{index}"), owner));
    }
    let rig = Rig::start(server, both_kinds().namespaces(["a"])).await;
    let controller = rig.controller().concurrency(1);
    let handle = controller.handle();
    let (_starts, _running) = Starts::of(controller);
    let queued = async || {
        sleep(Duration::from_millis(500)).await;
        let stats = handle.stats();
        (stats.queued_high, stats.queued_low)
    };
    sleep(seconds(60)).await;
    rig.cache.add_namespace("b", Rule::new()).await.unwrap();
    assert_eq!(queued().await, (0, 39));
    sleep(seconds(60)).await;
    handle.owns(&rig.reader);
    assert_eq!(queued().await, (0, 39));

    // What a relist finds is a change like any other.
    sleep(seconds(60)).await;
    rig.server.pause_watches(true);
    for id in ["a/one", "a/two", "a/three"] {
        rig.server.put(&deployment(id, json!({})));
    }
    rig.deployments().refresh("a").await.unwrap();
    assert_eq!(queued().await, (2, 0));
}

#[tokio::test(start_paused = true)]
async fn a_new_object_is_a_change_while_another_namespace_never_syncs() {
    let server = server_with(&numbered("a", 200));
    server.intercept(|request| (request.namespace() == "b").then(|| Fault::status(403)));
    let rig = Rig::start(server, both_kinds().namespaces(["a", "b"])).await;
    let (starts, _running) = Starts::of(rig.controller());
    sleep(A_WHILE).await;
    assert!(starts.wait_of_new(&rig.server, "a/new").await <= seconds(1));
}

#[tokio::test(start_paused = true)]
async fn changes_go_before_a_resync() {
    let builder = both_kinds().defaults(Rule::new().resync(seconds(100)));
    let rig = Rig::start(server_with(&numbered("a", 300)), builder).await;
    let (starts, _running) = Starts::of(rig.controller());
    sleep(seconds(90)).await;
    eventually("the resync begins", || starts.count("a/") > 300).await;
    assert!(starts.wait_of_new(&rig.server, "a/new").await <= seconds(1));
    assert!(starts.count("a/") < 400);
}

#[tokio::test(start_paused = true)]
async fn a_quiet_namespace_does_not_wait_behind_a_flood() {
    for limit in [None, Some(4)] {
        let rig = Rig::with(&[]).await;
        let controller = limit
            .into_iter()
            .fold(rig.controller(), Controller::concurrency);
        let (starts, _running) = Starts::of(controller);
        sleep(seconds(1)).await;
        for id in numbered("noisy", 300) {
            rig.server.put(&deployment(&id, json!({})));
        }
        sleep(A_WHILE).await;
        assert!(starts.wait_of_new(&rig.server, "quiet/new").await <= seconds(1));
        assert!(starts.count("noisy/") < 100);
    }
}

#[tokio::test(start_paused = true)]
async fn hung_namespaces_stop_no_other_and_are_logged() {
    let (log, _capturing) = Log::capture();
    let rig = Rig::of(&numbered("hung-1", 40)).await;
    let (starts, _running) = Starts::of(rig.controller());
    sleep(A_WHILE).await;
    assert_eq!(starts.count("hung-1/"), 16);
    assert!(starts.wait_of_new(&rig.server, "a/new").await < seconds(1));
    assert!(!log.text().contains("may be hung"));

    for id in [numbered("hung-2", 40), numbered("hung-3", 40)].concat() {
        rig.server.put(&deployment(&id, json!({})));
    }
    sleep(seconds(600)).await;
    assert!(starts.wait_of_new(&rig.server, "a/later").await < seconds(1));
    assert_eq!(starts.count("hung-"), 120);
    let log = log.text();
    assert_eq!(log.matches("may be hung").count(), 120);
    assert!(log.contains(r#"namespace="hung-1" name="web-0""#), "{log}");
}

#[tokio::test(start_paused = true)]
async fn a_concurrency_that_was_set_is_a_hard_limit() {
    let rig = Rig::of(&numbered("hung", 40)).await;
    let (starts, _running) = Starts::of(rig.controller().concurrency(16));
    sleep(A_WHILE).await;
    rig.server.put(&deployment("a/new", json!({})));
    sleep(seconds(600)).await;
    assert_eq!((starts.count("hung/"), starts.count("a/")), (16, 0));
}

#[tokio::test(start_paused = true)]
async fn a_time_out_frees_the_room_is_reported_and_is_retried() {
    let rig = Rig::with(&["hung/web", "quick/web"]).await;
    let (starts, running) = Starts::of(rig.controller().concurrency(1).timeout(seconds(10)));
    assert_eq!(running.results_after(seconds(9)).await, NOTHING);
    let results = running.results_after(seconds(3)).await;
    assert_eq!(results, ["quick/web", "timed out web"]);
    assert_eq!(starts.count("hung/"), 2);
}

#[tokio::test(start_paused = true)]
async fn a_hung_namespace_leaves_half_of_a_hard_limit_to_a_busy_one() {
    for limit in [2, 4] {
        let rig = Rig::of(&[numbered("hung", 40), numbered("busy", 400)].concat()).await;
        let controller = rig.controller().concurrency(limit);
        let (starts, _running) = Starts::of(controller.timeout(seconds(120)));
        sleep(seconds(110)).await;
        assert_eq!(starts.count("hung/"), usize::from(limit / 2));
        assert!(starts.count("busy/") > 100);
    }
}

#[tokio::test(start_paused = true)]
async fn a_time_out_of_zero_is_none() {
    let rig = Rig::with(&["a/web"]).await;
    let (_starts, running) = Starts::of(rig.controller().timeout(Duration::ZERO));
    assert_eq!(running.results_after(A_WHILE).await, ["a/web"]);
}
