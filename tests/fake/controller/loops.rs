//! Reconciles that trigger themselves and each other.

use std::{
    collections::BTreeMap,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
};

use futures::TryStreamExt;
use kube::{Api, api::Patch};
use kube_cache::{Rule, controller::Backoff, testing::Fault};

use super::*;

const HOUR: Duration = Duration::from_secs(3600);

/// A value that differs each time.
pub(super) fn stamp() -> String {
    static LAST: AtomicU64 = AtomicU64::new(0);
    LAST.fetch_add(1, Relaxed).to_string()
}

pub(super) async fn set(api: &Api<ConfigMap>, name: &str, key: &str, value: &str) {
    let patch = Patch::Merge(json!({"data": {key: value}}));
    api.patch(name, &Default::default(), &patch).await.unwrap();
}

async fn rig_with(deployments: &[String]) -> Rig {
    rig_under(deployments, Rule::new()).await
}

async fn rig_under(deployments: &[String], rule: Rule) -> Rig {
    let builder = Cache::builder().kind(Kind::<Deployment>::new());
    let builder = builder.kind(Kind::<ConfigMap>::new().rule(rule));
    let rig = Rig::synced(server_with(deployments), builder).await;
    for name in ["a/x", "a/y"] {
        rig.server.put(&config_map(name, data("first")));
    }
    sleep(seconds(10)).await;
    rig
}

impl Rig {
    /// Its writes are an outsider's.
    fn outside(&self) -> Api<ConfigMap> {
        Api::namespaced(self.server.client(), "a")
    }

    /// Starts a process that acts some time after each new value of ours under a key of `x`.
    async fn answer<F: Future<Output = ()> + Send>(
        &self,
        key: &'static str,
        lateness: Duration,
        act: impl Fn(Api<ConfigMap>) -> F + Send + 'static,
    ) {
        let (outside, mut last) = (self.outside(), None);
        let mut events = kube::runtime::watcher(outside.clone(), Default::default()).boxed();
        tokio::spawn(async move {
            while let Ok(Some(event)) = events.try_next().await {
                if let kube::runtime::watcher::Event::Apply(object) = event
                    && let Some(ours) = object.data.unwrap().remove(key)
                    && !ours.starts_with("theirs")
                    && last.replace(ours.clone()) != Some(ours)
                {
                    sleep(lateness).await;
                    act(outside.clone()).await;
                }
            }
        });
        sleep(seconds(1)).await;
    }

    /// Runs a controller that reads one ConfigMap, and stamps another or the same.
    fn stamping(
        &self,
        read: &'static str,
        written: &'static str,
    ) -> (Running, kube_cache::controller::Handle<Deployment>) {
        self.tracking(move |_, _, api| async move {
            api.get(read).await.unwrap();
            set(&api, written, "stamp", &stamp()).await;
        })
    }
}

/// The most reconciles of one object, and the other results.
fn tally(results: Vec<String>) -> (usize, Vec<String>) {
    let (runs, others): (Vec<_>, _) = results.into_iter().partition(|one| one.starts_with("a/"));
    let most = runs.chunk_by(|a, b| a == b).map(<[_]>::len).max();
    (most.unwrap_or(0), others)
}

/// Checks that a loop has slowed down to once in five minutes, and gives what was reported.
async fn slows_down(running: &Running) -> Vec<String> {
    let (first, reports) = tally(running.results_after(HOUR).await);
    let (second, later_reports) = tally(running.results_after(HOUR).await);
    assert!(
        first <= 30 && (3..=12).contains(&second),
        "{first} and {second} runs"
    );
    assert_eq!(later_reports, NOTHING);
    reports
}

#[tokio::test(start_paused = true)]
async fn no_form_of_its_own_write_runs_a_reconcile_again_whenever_the_answer_comes() {
    for (form, is_answer_late) in (0..7).flat_map(|form| [(form, false), (form, true)]) {
        let rig = rig_with(&numbered("a", 1)).await;
        let lag = Fault::lag(Duration::from_millis(50));
        let is_write = |verb: &str| !matches!(verb, "get" | "list" | "watch");
        (rig.server)
            .intercept(move |r| (is_answer_late && is_write(r.verb())).then(|| lag.clone()));
        let (running, _) = rig.tracking(move |_, _, api| async move {
            let mut all = api.list(&Default::default()).await.unwrap().items;
            let (params, post) = (
                kube::api::PatchParams::apply("me").force(),
                Default::default(),
            );
            let mut x = all.remove(0);
            let annotated = json!({"metadata": {"annotations": {"at": stamp()}}});
            match form {
                0 => set(&api, "x", "stamp", &stamp()).await,
                1 => {
                    x.data = Some([(stamp(), stamp())].into());
                    api.replace("x", &post, &x).await.unwrap();
                }
                2 => drop(
                    api.patch("x", &params, &Patch::Apply(config_map("a/x", annotated)))
                        .await
                        .unwrap(),
                ),
                3 => drop(
                    api.patch_metadata("x", &Default::default(), &Patch::Merge(annotated))
                        .await
                        .unwrap(),
                ),
                4 => {
                    let new = json!({"metadata": {"generateName": "z-"}});
                    api.create(&post, &serde_json::from_value(new).unwrap())
                        .await
                        .unwrap();
                }
                5 => drop(
                    api.delete(&x.name_any(), &Default::default())
                        .await
                        .unwrap(),
                ),
                _ => {
                    set(&api, "x", "one", &stamp()).await;
                    set(&api, "x", "other", &stamp()).await;
                }
            }
        });
        assert_eq!(
            running.results_after(HOUR).await,
            ["a/web-0"],
            "form {form}"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_stamp_is_its_own_under_a_transform_too() {
    let builder =
        both_kinds().defaults(Rule::new().strip(["/metadata/managedFields", "/data/value"]));
    let server = server_with(&["a/web"]);
    server.put(&config_map("a/x", data("hidden")));
    let rig = Rig::synced(server, builder).await;
    let (running, _) = rig.stamping("x", "x");
    assert_eq!(running.results_after(HOUR).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_is_not_taken_for_our_own_when_it_is_in_the_answer() {
    for (is_relisted, written) in [(false, "first"), (true, "first"), (true, "second")] {
        let rig = rig_with(&numbered("a", 1)).await;
        rig.server.pause_watches(true);
        set(&rig.outside(), "x", "password", "new").await;
        let seen = Arc::new(Mutex::new(Vec::new()));
        let log = seen.clone();
        let (running, _) = rig.tracking(move |_, reader, api| {
            let x = reader.get("a", "x").unwrap().unwrap();
            log.lock()
                .push(x.data.as_ref().unwrap().contains_key("password"));
            async move { set(&api, "x", "value", written).await }
        });
        running.results().await;
        if is_relisted {
            rig.cache.refresh().await.unwrap();
        }
        rig.server.pause_watches(false);
        running.results_after(seconds(1)).await;
        assert_eq!(*seen.lock(), [false, true]);
    }
}

#[tokio::test(start_paused = true)]
async fn its_own_write_does_not_cut_a_backoff_short_or_end_a_final_error() {
    for (is_final, has_recheck) in [(false, false), (true, false), (true, true)] {
        let rig = rig_with(&[]).await;
        let lag = Fault::lag(Duration::from_millis(10));
        (rig.server).intercept(move |request| (request.verb() == "watch").then(|| lag.clone()));
        rig.server.close_watches();
        sleep(seconds(5)).await;
        let reconcile = move |object: Arc<ConfigMap>, api: Arc<Api<ConfigMap>>| async move {
            api.get(&object.name_any()).await.unwrap();
            if has_recheck {
                let unknown = kube::core::GroupVersionKind::gvk("example.com", "v1", "Unknown");
                let unknown = kube::core::ApiResource::from_gvk(&unknown);
                let api = Api::<kube::api::DynamicObject>::all_with(
                    Api::clone(&api).into_client(),
                    &unknown,
                );
                api.get("x").await.unwrap_err();
            }
            set(&api, &object.name_any(), "failed", &stamp()).await;
            Err::<Action, _>(Broken)
        };
        let backoff = Backoff::default().final_when(move |_| is_final);
        let controller = Controller::new(&rig.reader).track_reads();
        let running =
            Running::of(controller.run_with_backoff(reconcile, backoff, Arc::new(rig.api.clone())));
        let results = running.results_after(seconds(20)).await;
        let runs = results
            .iter()
            .filter(|result| result.starts_with("failed"))
            .count();
        assert_eq!(runs, if is_final { 2 } else { 2 * 5 });
        set(&rig.outside(), "x", "value", "mended").await;
        assert_eq!(running.results().await.len(), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn objects_that_stamp_one_parent_slow_down_say_so_once_and_still_hear_of_outside_changes() {
    for objects in [2, 12, 60] {
        let rig = rig_with(&numbered("a", objects)).await;
        let (running, handle) = rig.stamping("x", "x");
        let reports = slows_down(&running).await;
        assert!(
            matches!(&reports[..], [one] if one.starts_with("loop x by Some(\"web-")),
            "{reports:?}"
        );
        assert_eq!(handle.stats().looping, objects);
        for key in ["value", "stamp"] {
            set(&rig.outside(), "x", key, "outside").await;
            let mut results = running.results().await;
            assert!(tally(results.clone()).0 <= 15, "{results:?}");
            results.dedup();
            assert_eq!(results.len(), objects);
            running.results_after(seconds(100)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn requeues_do_not_set_a_loop_going_again() {
    let rig = rig_with(&numbered("a", 5)).await;
    let api = rig.api.clone();
    let running = Running::with(rig.controller().track_reads(), move |_| {
        let api = api.clone();
        async move {
            api.get("x").await.unwrap();
            set(&api, "x", "stamp", &stamp()).await;
            Ok(Action::requeue(seconds(60)))
        }
    });
    running.results_after(HOUR).await;
    assert_eq!(tally(running.results_after(HOUR).await), (60, vec![]));
}

#[tokio::test(start_paused = true)]
async fn a_cycle_through_two_controllers_slows_down_and_passes_an_outside_change_on() {
    let rig = rig_with(&numbered("a", 1)).await;
    let ((one, _), (other, _)) = (rig.stamping("x", "y"), rig.stamping("y", "x"));
    let reports = tokio::join!(slows_down(&one), slows_down(&other));
    assert_eq!((reports.0.len(), reports.1.len()), (1, 1));
    set(&rig.outside(), "x", "value", "outside").await;
    assert_ne!(other.results().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_controller_that_stamps_its_own_objects_slows_down_without_tracked_reads() {
    let rig = rig_with(&[]).await;
    let api = rig.api.clone();
    let running = Running::with(Controller::new(&rig.reader), move |object| {
        let api = api.clone();
        async move {
            set(&api, &object.name_any(), "stamp", &stamp()).await;
            Ok(Action::await_change())
        }
    });
    assert_eq!(
        slows_down(&running).await,
        [r#"loop x by Some("x")"#, r#"loop y by Some("y")"#]
    );
}

#[tokio::test(start_paused = true)]
async fn a_fight_with_another_process_slows_down() {
    // The other process undoes our write, answers it in a field of its own, or both.
    let answers = [&["stamp"][..], &["theirs"], &["stamp", "theirs"]];
    for (keys, lateness) in answers
        .into_iter()
        .flat_map(|keys| [(keys, 20), (keys, 3000)])
    {
        let rig = rig_with(&numbered("a", 1)).await;
        rig.answer(
            "stamp",
            Duration::from_millis(lateness),
            move |outside| async move {
                let data = keys.iter().map(|key| (*key, format!("theirs-{}", stamp())));
                let patch = Patch::Merge(json!({"data": BTreeMap::from_iter(data)}));
                outside
                    .patch("x", &Default::default(), &patch)
                    .await
                    .unwrap();
            },
        )
        .await;
        let (running, handle) = rig.stamping("x", "x");
        assert_eq!(slows_down(&running).await, ["loop x by None"], "{keys:?}");
        assert_eq!(handle.stats().looping, 1);
        set(&rig.outside(), "x", "value", "outside").await;
        assert_ne!(running.results().await, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn loops_and_fights_slow_down_over_bodies_and_watches_of_their_own_too() {
    for rule in [Rule::new().on_demand(), Rule::new().labels("managed")] {
        for is_fight in [false, true] {
            let rig = rig_under(&numbered("a", if is_fight { 1 } else { 2 }), rule.clone()).await;
            if is_fight {
                let answer = |api| async move {
                    set(&api, "x", "stamp", &format!("theirs{}", stamp())).await
                };
                rig.answer("stamp", Duration::from_millis(100), answer)
                    .await;
            }
            let (running, _) = rig.stamping("x", "x");
            assert_eq!(slows_down(&running).await.len(), 1, "{rule:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_child_that_another_process_keeps_deleting_is_a_fight_too() {
    let rig = rig_with(&numbered("a", 1)).await;
    let server = rig.server.clone();
    tokio::spawn(async move {
        loop {
            server.remove("configmaps", "a", "child");
            sleep(seconds(1)).await;
        }
    });
    let (running, _) = rig.tracking(async |_, _, api| {
        if api.get_opt("child").await.unwrap().is_none() {
            let child = serde_json::from_value(config_map("a/child", data("1"))).unwrap();
            api.create(&Default::default(), &child).await.unwrap();
        }
    });
    assert_eq!(slows_down(&running).await, ["loop child by None"]);
}

#[tokio::test(start_paused = true)]
async fn stamps_through_a_plain_client_slow_down_too() {
    for objects in [1, 12, 40] {
        let rig = rig_with(&numbered("a", objects)).await;
        let outside = rig.outside();
        let (running, handle) = rig.tracking(move |_, reader, _| {
            reader.get("a", "x").unwrap();
            let outside = outside.clone();
            async move {
                sleep(Duration::from_millis(fastrand::u64(..20))).await;
                set(&outside, "x", "stamp", &stamp()).await;
            }
        });
        let (runs, reports) = tally(running.results_after(HOUR).await);
        assert!(
            runs < 300 && reports == ["loop x by None"],
            "{runs} {reports:?}"
        );
        assert!((11..=12).contains(&tally(running.results_after(HOUR).await).0));
        assert_eq!(handle.stats().looping, objects);
        set(&rig.outside(), "x", "value", "outside").await;
        assert_ne!(running.results().await, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn stamps_of_several_objects_through_a_plain_client_slow_down_together() {
    let rig = rig_with(&numbered("a", 4)).await;
    for number in 0..4 {
        rig.server
            .put(&config_map(&format!("a/web-{number}"), data("first")));
    }
    let outside = rig.outside();
    let (running, handle) = rig.tracking(move |object, reader, _| {
        let (outside, names) = (outside.clone(), [object.name_any(), "x".to_owned()]);
        async move {
            for name in names {
                reader.get("a", &name).unwrap();
                sleep(Duration::from_millis(fastrand::u64(..20))).await;
                set(&outside, &name, "stamp", &stamp()).await;
            }
        }
    });
    assert_ne!(tally(running.results_after(HOUR).await).1, NOTHING);
    assert!(tally(running.results_after(HOUR).await).0 <= 12);
    assert_eq!(handle.stats().looping, 4);
    for value in ["outside", "right after"] {
        set(&rig.outside(), "x", "value", value).await;
        assert_ne!(
            running.results_after(Duration::from_millis(1100)).await,
            NOTHING
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_periodic_input_is_no_loop_though_its_reader_is_always_running() {
    for period in [20, 60] {
        let rig = rig_with(&numbered("a", 1)).await;
        let (running, _) = rig.tracking(async |_, reader, _| {
            drop((reader.get("a", "x").unwrap(), reader.get("a", "y").unwrap()));
            sleep(seconds(5)).await;
        });
        for step in 0..270 * period / 4 {
            let name = if step % (period / 4) == 0 {
                "a/x"
            } else {
                "a/y"
            };
            rig.server.put(&config_map(name, data(&stamp())));
            sleep(seconds(4)).await;
        }
        assert_eq!(tally(running.results().await).1, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_object_is_not_taken_for_a_rival_by_the_second_of_its_readers_either() {
    let rig = rig_with(&numbered("a", 2)).await;
    let (running, _) = rig.tracking(async |object, _, api| {
        api.get("x").await.unwrap();
        if object.name_any() == "web-1" {
            set(&api, "x", "stamp", &stamp()).await;
        }
    });
    for round in 0..3 {
        for _ in 0..600 {
            set(&rig.outside(), "x", "value", &stamp()).await;
            sleep(Duration::from_millis(100)).await;
        }
        let results = running.results().await;
        let runs = results.iter().filter(|one| *one == "a/web-1").count();
        assert!(runs >= 15, "{runs} in round {round}");
        assert_eq!(tally(results).1, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_script_that_edits_and_waits_for_the_status_is_not_slowed() {
    let rig = Rig::with(&[]).await;
    rig.server
        .put(&deployment("a/web", json!({"spec": {"replicas": 0}})));
    let api = Api::<Deployment>::namespaced(rig.cache.cached_client(), "a");
    let running = Running::with(rig.controller().track_reads(), move |object| {
        let (api, replicas) = (api.clone(), crate::support::spec_of(&object).replicas);
        async move {
            if replicas == Some(0) {
                let default = Patch::Merge(json!({"spec": {"minReadySeconds": 5}}));
                api.patch("web", &Default::default(), &default)
                    .await
                    .unwrap();
            }
            let status = Patch::Merge(json!({"status": {"replicas": replicas}}));
            api.patch_status("web", &Default::default(), &status)
                .await
                .unwrap();
            Ok(Action::await_change())
        }
    });
    let outside = Api::<Deployment>::namespaced(rig.server.client(), "a");
    running.results().await;
    for replicas in 1..100 {
        let spec = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        outside
            .patch("web", &Default::default(), &spec)
            .await
            .unwrap();
        assert_eq!(tally(running.results().await).1, NOTHING);
        assert_eq!(
            rig.server.get("deployments", "a", "web").unwrap()["status"]["replicas"],
            replicas
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_rolling_restart_is_not_slowed() {
    let rig = Rig::with(&["a/web"]).await;
    let members = Vec::from_iter((0..30).map(|number| format!("m{number}")));
    for member in &members {
        rig.server
            .put(&config_map(&format!("a/{member}"), data("old")));
    }
    let (running, _) = rig.tracking(async |_, _, api| {
        let all = api.list(&Default::default()).await.unwrap().items;
        let old = all
            .iter()
            .find(|member| member.data.as_ref().unwrap()["value"] == "old");
        if let Some(old) = old.filter(|_| all.len() == 30) {
            api.delete(&old.name_any(), &Default::default())
                .await
                .unwrap();
        }
    });
    for _ in &members {
        assert_eq!(running.results().await, ["a/web"]);
        let gone = members
            .iter()
            .find(|name| rig.server.get("configmaps", "a", name).is_none());
        rig.server
            .put(&config_map(&format!("a/{}", gone.unwrap()), data("new")));
    }
}

#[tokio::test(start_paused = true)]
async fn an_outside_change_gives_an_object_in_a_loop_its_free_steps_back() {
    let rig = rig_with(&[]).await;
    let api = rig.api.clone();
    let running = Running::with(Controller::new(&rig.reader), move |object| {
        let (api, step) = (
            api.clone(),
            object.data.as_ref().unwrap()["value"].parse::<u8>(),
        );
        async move {
            let next = step.unwrap_or(0).saturating_sub(1).to_string();
            let patch = Patch::Merge(json!({"data": {"value": next, "at": stamp()}}));
            api.patch(&object.name_any(), &Default::default(), &patch)
                .await
                .unwrap();
            Ok(Action::await_change())
        }
    });
    running.results_after(seconds(1000)).await;
    set(&rig.outside(), "y", "value", "8").await;
    running.results().await;
    assert_eq!(crate::rig::value(&rig.reader, "a/y").unwrap(), "0");
}

#[tokio::test(start_paused = true)]
async fn a_write_that_the_next_reconcile_could_not_see_runs_it_again() {
    let rig = rig_with(&numbered("a", 1)).await;
    rig.server.pause_watches(true);
    let (api, reader, seen) = (
        rig.api.clone(),
        rig.reader.clone(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let log = seen.clone();
    let _running = Running::with(rig.controller().track_reads(), move |_| {
        log.lock().extend(crate::rig::value(&reader, "a/x"));
        let (api, is_first) = (api.clone(), log.lock().len() == 1);
        async move {
            if !is_first {
                return Ok(Action::await_change());
            }
            set(&api, "x", "value", "second").await;
            Ok(Action::requeue(seconds(1)))
        }
    });
    sleep(seconds(15)).await;
    rig.server.pause_watches(false);
    sleep(HOUR).await;
    assert_eq!(*seen.lock(), ["first", "first", "second"]);
}

#[tokio::test(start_paused = true)]
async fn a_busy_object_that_the_reconcile_writes_too_is_not_taken_for_a_rival() {
    for period in [100, 1000, 5000, 9000].map(Duration::from_millis) {
        let rig = rig_with(&numbered("a", 1)).await;
        let (running, _) = rig.stamping("x", "x");
        for _ in 0..30 {
            for _ in 0..seconds(3).div_duration_f32(period).max(3.0) as u32 {
                set(&rig.outside(), "x", "value", &stamp()).await;
                sleep(period).await;
            }
            let (runs, reports) = tally(running.results_after(Duration::ZERO).await);
            assert!(runs > 0 && reports.is_empty(), "{period:?}: {reports:?}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_busy_input_is_not_taken_for_a_loop_even_further_down() {
    for period in [10, 300, 1000, 1500, 1900, 5000].map(Duration::from_millis) {
        let rig = rig_with(&numbered("a", 1)).await;
        let (first, _) = rig.stamping("x", "y");
        let (second, _) = rig.stamping("y", "y");
        for round in 0..40 {
            for _ in 0..5 {
                set(&rig.outside(), "x", "value", &stamp()).await;
                sleep(period).await;
            }
            for running in [&first, &second] {
                let (runs, reports) = tally(running.results_after(Duration::ZERO).await);
                assert!(
                    (runs > 0 || period < seconds(1)) && reports.is_empty(),
                    "{period:?}, round {round}: {reports:?}"
                );
            }
        }
        sleep(seconds(4)).await;
        first.results().await;
        assert_eq!(
            first.results_after(HOUR).await,
            NOTHING,
            "the last change has waited"
        );
    }
}

#[tokio::test(start_paused = true)]
async fn many_objects_that_each_write_once_and_a_long_chain_are_no_loop() {
    let rig = rig_with(&numbered("a", 100)).await;
    let (running, handle) = rig.tracking(async |object, _, api| {
        api.get("x").await.unwrap();
        set(&api, "x", &object.name_any(), "registered").await;
    });
    assert_eq!(tally(running.results().await).1, NOTHING);
    assert_eq!(running.results_after(HOUR).await, NOTHING);
    assert_eq!(handle.stats().looping, 0);
    running.task.abort();

    let api = rig.api.clone();
    let steps = Running::with(Controller::new(&rig.reader), move |object| {
        let (api, step) = (
            api.clone(),
            object.data.as_ref().unwrap()["value"].parse::<u8>(),
        );
        async move {
            if let Ok(step @ 1..) = step {
                set(&api, "y", "value", &(step - 1).to_string()).await;
            }
            Ok(Action::await_change())
        }
    });
    for _ in 0..2 {
        steps.results_after(seconds(60)).await;
        set(&rig.outside(), "y", "value", "10").await;
        assert_eq!(steps.results_after(seconds(4)).await, ["a/y"; 11]);
    }
}
