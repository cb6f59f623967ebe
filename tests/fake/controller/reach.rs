//! Which readers a change reaches, and when.

use kube::Api;
use kube_cache::{Rule, apply::Applier};

use super::{loops::stamp, *};

#[tokio::test(start_paused = true)]
async fn a_crowd_of_scans_is_paced_except_in_the_namespace_of_the_change() {
    let rig = Rig::of(&one_in_each(500)).await;
    let (running, _) = rig.tracking(async |_, reader, _| drop(reader.list().unwrap()));
    assert_eq!(running.results().await.len(), 500);
    for id in ["t7/x", "t8/x", "t7/x"] {
        assert_eq!(
            rig.put(&running, id, data(&stamp())).await,
            [id.replace('x', "web")]
        );
    }
    let mut results = running.results_after(seconds(30)).await;
    results.dedup();
    assert_eq!(
        results.len(),
        499,
        "all but the one that has seen the last change"
    );

    for _ in 0..60 {
        rig.server.put(&config_map("elsewhere/x", data(&stamp())));
        sleep(seconds(1)).await;
    }
    let runs = running.results().await.len();
    assert!((500..=2000).contains(&runs), "{runs}");
}

#[tokio::test(start_paused = true)]
async fn a_few_scans_and_any_number_of_gets_run_at_once() {
    let rig = Rig::of(&one_in_each(100)).await;
    let (running, _) =
        rig.tracking(
            async |object, reader, _| match object.namespace().unwrap().len() {
                2 => drop(reader.list().unwrap()),
                _ => drop(reader.get("system", "settings").unwrap()),
            },
        );
    let running = running.settled().await;
    assert_eq!(rig.put(&running, "system/other", data("1")).await.len(), 10);
    assert_eq!(
        rig.put(&running, "system/settings", data("1")).await.len(),
        100
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_does_not_visit_the_readers_that_are_due_already() {
    let rig = Rig::of(&numbered("a", 200)).await;
    let visits = Arc::new(Mutex::new(0));
    let counter = visits.clone();
    let (running, _) = rig.tracking(move |_, reader, _| {
        let counter = counter.clone();
        let counting = kube_cache::controller::Predicate::function(move |_, _| {
            *counter.lock() += 1;
            true
        });
        let tracking = kube_cache::controller::Tracking::current().when(&reader, counting);
        tracking.sync_scope(|| reader.get("a", "hot")).unwrap();
        sleep(seconds(1))
    });
    running.results_after(seconds(60)).await;
    for _ in 0..1500 {
        rig.server.put(&config_map("a/hot", data(&stamp())));
        sleep(Duration::from_millis(5)).await;
    }
    let runs = running.results_after(seconds(60)).await.len();
    assert!(
        (1..=runs + 1500).contains(&*visits.lock()) && runs < 500,
        "{visits:?} {runs}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_child_that_was_applied_comes_back_with_no_owns_even_if_it_is_not_cached() {
    for (labels, wait) in [("", 1), ("unselected", 240)] {
        let builder = Cache::builder().kind(Kind::<Deployment>::new());
        let builder = builder.kind(Kind::<ConfigMap>::new().rule(Rule::new().labels(labels)));
        let rig = Rig::synced(server_with(&["a/web"]), builder).await;
        let applier = Arc::new(Applier::new::<ConfigMap>(&rig.cache, "me"));
        let (running, _) = rig.tracking(move |_, _, _| {
            let applier = applier.clone();
            async move {
                drop(
                    applier
                        .apply(&config_map("a/child", data("1")))
                        .await
                        .unwrap(),
                )
            }
        });
        assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
        assert!(rig.server.remove("configmaps", "a", "child"));
        assert_eq!(running.results_after(seconds(wait)).await, ["a/web"]);
        assert!(rig.server.get("configmaps", "a", "child").is_some());
    }
}

#[tokio::test(start_paused = true)]
async fn a_miss_is_repeated_when_its_namespace_leaves_and_then_every_few_minutes() {
    let builder = both_kinds().limits(kube_cache::Limits::new().read_watches(0));
    let rig = Rig::synced(server_with(&["a/web"]), builder.namespaces(["a", "b"])).await;
    let seen = Arc::new(Mutex::new(false));
    let log = seen.clone();
    let (running, _) = rig.tracking(move |_, _, api| {
        let (api, log) = (
            Api::<ConfigMap>::namespaced(api.into_client(), "b"),
            log.clone(),
        );
        async move { *log.lock() = api.get_opt("x").await.unwrap().is_some() }
    });
    assert_eq!(running.results_after(seconds(3600)).await, ["a/web"]);
    rig.cache.remove_namespace("b").await.unwrap();
    let results = running.results().await;
    assert!(
        results[0] == "a/web" && results[1].contains("cannot be tracked"),
        "{results:?}"
    );
    rig.server.put(&config_map("b/x", data("1")));
    assert_eq!(running.results_after(seconds(240)).await, ["a/web"]);
    assert!(*seen.lock());
    assert!((15..=20).contains(&running.results_after(seconds(3600)).await.len()));
}

#[tokio::test(start_paused = true)]
async fn a_new_object_passes_the_requeues_of_objects_that_were_once_new() {
    let rig = Rig::with(&[]).await;
    let running = Running::with(rig.controller(), async |_| {
        sleep(seconds(2)).await;
        Ok(Action::requeue(seconds(60)))
    });
    for id in numbered("a", 1000) {
        rig.server.put(&deployment(&id, json!({})));
        tokio::task::yield_now().await;
    }
    running.results_after(seconds(600)).await;
    rig.server.put(&deployment("a/new", json!({})));
    let results = running.results_after(Duration::from_millis(4100)).await;
    assert!(results.contains(&"a/new".to_owned()));
}
