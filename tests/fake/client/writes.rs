//! Reads after writes, while the watch is behind.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{autoscaling::v1::Scale, core::v1::ConfigMap};
use kube::{
    Api,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use kube_cache::{
    apply::{Applier, Outcome},
    client::Reason::*,
    controller::{Action, Backoff, Controller},
    testing::Fault,
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout};

use super::{Rig, some};
use crate::rig::{put, server_with};
use crate::support::{
    caches::{builder, config},
    eventually,
    objects::{config_map, value_of},
};

const LAG: Duration = Duration::from_millis(300);

impl Rig {
    async fn set(&self, name: &str, value: &str) -> kube::Result<ConfigMap> {
        let patch = Patch::Merge(json!({"data": {"value": value}}));
        self.api.patch(name, &Default::default(), &patch).await
    }

    /// Holds the watches back for [`LAG`] from now.
    fn lag(&self) {
        let server = self.server.clone();
        server.pause_watches(true);
        tokio::spawn(async move {
            sleep(LAG).await;
            server.pause_watches(false);
        });
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_waits_for_the_watch_but_only_for_what_it_asks_about() {
    let rig = Rig::whole().await;
    let began = Instant::now();
    rig.lag();
    rig.set("one", "1").await.unwrap();
    assert_eq!(rig.get("two").await, (some("0"), None));
    let elsewhere = Api::<ConfigMap>::namespaced(rig.cache.cached_client(), "b");
    elsewhere.list(&Default::default()).await.unwrap();
    assert_eq!(began.elapsed(), Duration::ZERO);
    assert_eq!(rig.get("one").await, (some("1"), None));
    assert_eq!(began.elapsed(), LAG);
}

#[tokio::test(start_paused = true)]
async fn creates_and_deletes_show_in_the_next_list() {
    let rig = Rig::whole().await;
    let (post, delete) = (Default::default(), DeleteParams::default());
    let mut held = config_map("a/held", "app=x", "0");
    held.metadata.finalizers = Some(vec!["example.com/hold".into()]);
    rig.lag();
    rig.api.create(&post, &held).await.unwrap();
    assert_eq!(rig.list("").await, ("held one two".into(), None));
    rig.lag();
    rig.api.delete("two", &delete).await.unwrap();
    assert_eq!(rig.list("").await, ("held one".into(), None));
    rig.lag();
    let labelled = ListParams::default().labels("app=x");
    rig.api.delete_collection(&delete, &labelled).await.unwrap();
    assert_eq!(rig.list("").await, ("held".into(), None));
    let held = rig.api.get("held").await.unwrap();
    assert!(held.metadata.deletion_timestamp.is_some());
}

#[tokio::test(start_paused = true)]
async fn a_delete_shows_though_the_cache_still_holds_a_predecessor() {
    let rig = Rig::whole().await;
    rig.server.pause_watches(true);
    rig.server.remove("configmaps", "a", "one");
    rig.server.put(&config_map("a/one", "", "1"));
    rig.api.delete("one", &Default::default()).await.unwrap();
    assert_eq!(rig.get("one").await, (None, Some(WriteInDoubt)));
    assert_eq!(rig.get("one").await, (None, Some(WriteNotSeen)));
}

#[tokio::test(start_paused = true)]
async fn the_server_answers_while_the_watch_does_not_bring_a_write() {
    let rig = Rig::whole().await;
    rig.server.pause_watches(true);
    let applier = Applier::new::<ConfigMap>(&rig.cache, "test").adopt(true);
    applier.apply(&config_map("a/two", "", "2")).await.unwrap();
    assert_eq!(rig.get("two").await, (some("2"), Some(WriteNotSeen)));
    rig.set("one", "1").await.unwrap();
    let written = Instant::now();
    for _ in 0..3 {
        assert_eq!(rig.get("one").await, (some("1"), Some(WriteNotSeen)));
    }
    assert_eq!(written.elapsed(), Duration::from_secs(1));
    rig.server.pause_watches(false);
    sleep(LAG).await;
    assert_eq!(rig.get("one").await, (some("1"), None));
}

#[tokio::test(start_paused = true)]
async fn after_a_conflict_the_next_read_asks_the_server_and_later_ones_do_not_go_back() {
    for is_list in [false, true] {
        let rig = Rig::whole().await;
        let outdated = rig.api.get("one").await.unwrap();
        rig.lag();
        rig.server.put(&config_map("a/one", "", "theirs"));
        let post = Default::default();
        rig.api.replace("one", &post, &outdated).await.unwrap_err();
        match is_list {
            true => assert_eq!(rig.list("").await.1, Some(WriteInDoubt)),
            false => assert_eq!(rig.get("one").await, (some("theirs"), Some(WriteInDoubt))),
        }
        assert_eq!(rig.get("one").await, (some("theirs"), None));
    }
}

#[tokio::test(start_paused = true)]
async fn a_write_that_was_given_up_may_have_landed() {
    let rig = Rig::whole().await;
    rig.server.pause_watches(true);
    (rig.server).intercept_next(1, Fault::lag(LAG * 9), |request| request.verb() == "patch");
    timeout(LAG, rig.set("one", "1")).await.unwrap_err();
    assert_eq!(rig.get("two").await, (some("0"), None));
    assert_eq!(rig.get("one").await, (some("1"), Some(WriteInDoubt)));
}

#[tokio::test(start_paused = true)]
async fn dry_runs_and_plain_refusals_hold_up_no_read() {
    let rig = Rig::whole().await;
    let dry_run = DeleteParams::default().dry_run();
    rig.api.delete("one", &dry_run).await.unwrap();
    let (dry_run, patch) = (
        PatchParams::default().dry_run(),
        json!({"data": {"a": "b"}}),
    );
    (rig.api.patch("one", &dry_run, &Patch::Merge(patch)).await).unwrap();
    rig.set("none", "1").await.unwrap_err();
    (rig.server).intercept_next(1, Fault::status(403), |request| request.verb() == "patch");
    rig.set("two", "1").await.unwrap_err();
    assert_eq!(rig.list("").await, ("one two".into(), None));
}

#[tokio::test(start_paused = true)]
async fn the_next_reconcile_sees_what_the_last_one_wrote() {
    let rig = Rig::whole().await;
    let (seen, api) = (Arc::new(Mutex::new(Vec::new())), rig.api.clone());
    let reconcile = move |object: Arc<ConfigMap>, seen: Arc<Mutex<Vec<String>>>| {
        let api = api.clone();
        async move {
            seen.lock().push(value_of(&object).to_owned());
            if value_of(&object) != "0" {
                return Ok::<_, kube::Error>(Action::await_change());
            }
            let patch = Patch::Merge(json!({"data": {"value": "1"}}));
            api.patch("one", &Default::default(), &patch).await?;
            Ok(Action::requeue(Duration::from_millis(1)))
        }
    };
    let labelled = rig.cache.reader::<ConfigMap>().unwrap().matching("app=x");
    let controller = Controller::new(labelled.unwrap());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), seen.clone());
    rig.server.pause_watches(true);
    tokio::spawn(results.count());
    sleep(Duration::from_secs(5)).await;
    assert_eq!(*seen.lock(), ["0"]);
    rig.server.pause_watches(false);
    sleep(LAG).await;
    assert!(seen.lock().len() > 1 && seen.lock()[1..].iter().all(|value| value == "1"));
}

#[tokio::test(start_paused = true)]
async fn a_write_where_nothing_is_cached_holds_up_no_reconcile() {
    let rig = Rig::of_config("{namespaces: [a], kinds: {configmaps: {labels: app}}}").await;
    let elsewhere = Api::<ConfigMap>::namespaced(rig.cache.cached_client(), "b");
    let reconcile = async |_, api: Arc<Api<ConfigMap>>| {
        api.delete_collection(&Default::default(), &Default::default())
            .await?;
        Ok::<_, kube::Error>(Action::requeue(LAG))
    };
    let controller = Controller::new(rig.cache.reader::<ConfigMap>().unwrap());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), Arc::new(elsewhere));
    let began = Instant::now();
    assert_eq!(results.take(2).map(Result::unwrap).count().await, 2);
    assert!(began.elapsed() < 2 * LAG);
}

#[tokio::test(start_paused = true)]
async fn a_list_under_a_new_wider_rule_has_what_was_written_during_the_handover() {
    let rig = Rig::of_config("kinds: {configmaps: {labels: app}}").await;
    rig.server.pause_watches(true);
    (rig.server).intercept_next(1, Fault::lag(LAG), |request| request.verb() == "list");
    let wider = "kinds: {configmaps: {labels: app, namespaces: {a: {labels: ''}}}}";
    rig.cache.reconfigure(config(wider)).await.unwrap();
    sleep(LAG / 2).await;
    rig.set("two", "1").await.unwrap();
    sleep(Duration::from_secs(10)).await;
    assert_eq!(rig.list("").await, ("one two".into(), Some(OutOfTouch)));
    assert_eq!(rig.get("two").await, (some("1"), Some(OutOfTouch)));
    // The table goes on lacking the object while a relist runs.
    (rig.server).intercept_next(1, Fault::delay(LAG), |request| request.verb() == "list");
    let cache = rig.cache.clone();
    tokio::spawn(async move { cache.refresh().await.unwrap() });
    sleep(LAG / 2).await;
    assert_eq!(rig.get("two").await, (some("1"), Some(OutOfTouch)));
    rig.server.pause_watches(false);
    sleep(LAG).await;
    assert_eq!(rig.list("").await, ("one two".into(), None));
}

#[tokio::test(start_paused = true)]
async fn an_object_does_not_come_back_after_a_delete_whose_answer_was_lost() {
    let rig = Rig::whole().await;
    (rig.server).intercept(|request| (request.verb() == "watch").then(|| Fault::lag(LAG * 9)));
    rig.server.close_watches();
    sleep(Duration::from_secs(5)).await;
    rig.server.put(&config_map("a/brief", "", "0"));
    (rig.server).intercept_next(1, Fault::lag(LAG * 9), |request| request.verb() == "delete");
    let params = Default::default();
    (timeout(LAG, rig.api.delete("brief", &params)).await).unwrap_err();
    assert_eq!(rig.get("brief").await, (None, Some(WriteInDoubt)));
    // The watch brings the creation, and not yet the deletion.
    let reader = rig.cache.reader::<ConfigMap>().unwrap();
    eventually("it is cached", || {
        reader.get("a", "brief").unwrap().is_some()
    })
    .await;
    assert_eq!(rig.get("brief").await, (None, Some(WriteInDoubt)));
    sleep(Duration::from_secs(60)).await;
    assert_eq!(rig.get("brief").await, (None, None));
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_is_not_handed_its_object_as_it_was_before_a_write_that_was_given_up() {
    let rig = Rig::whole().await;
    let (seen, api) = (Arc::new(Mutex::new(Vec::new())), rig.api.clone());
    let reconcile = move |object: Arc<ConfigMap>, seen: Arc<Mutex<Vec<String>>>| {
        let api = api.clone();
        async move {
            seen.lock().push(value_of(&object).to_owned());
            if value_of(&object) != "0" {
                return Ok::<_, kube::Error>(Action::await_change());
            }
            let patch = Patch::Merge(json!({"data": {"value": "1"}}));
            (timeout(LAG, api.patch("one", &Default::default(), &patch)).await).unwrap_err();
            Ok(Action::requeue(Duration::from_millis(1)))
        }
    };
    (rig.server).intercept_next(1, Fault::lag(LAG * 9), |request| request.verb() == "patch");
    let labelled = rig.cache.reader::<ConfigMap>().unwrap().matching("app=x");
    let controller = Controller::new(labelled.unwrap());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), seen.clone());
    rig.server.pause_watches(true);
    tokio::spawn(results.count());
    sleep(Duration::from_secs(5)).await;
    assert_eq!(*seen.lock(), ["0"]);
    rig.server.pause_watches(false);
    sleep(LAG).await;
    assert!(seen.lock().len() > 1 && seen.lock()[1..].iter().all(|value| value == "1"));
}

#[tokio::test(start_paused = true)]
async fn a_write_during_a_handover_shows_though_the_old_watch_has_passed_it() {
    let rig = Rig::of_config("kinds: {configmaps: {labels: app}}").await;
    rig.server.intercept(|request| match request.verb() {
        "list" | "patch" => Some(Fault::lag(LAG)),
        "watch" if request.namespace() == "a" => Some(Fault::lag(LAG * 100)),
        _ => None,
    });
    let wider = "kinds: {configmaps: {labels: app, namespaces: {a: {labels: ''}}}}";
    rig.cache.reconfigure(config(wider)).await.unwrap();
    sleep(LAG / 10).await;
    let pass_it = async {
        sleep(LAG / 10).await;
        rig.server.send_bookmarks();
    };
    tokio::join!(rig.set("two", "1"), pass_it).0.unwrap();
    sleep(Duration::from_secs(10)).await;
    assert_eq!(rig.get("two").await, (some("1"), Some(OutOfTouch)));
}

#[tokio::test(start_paused = true)]
async fn an_object_that_a_write_found_gone_is_not_reconciled_again() {
    let rig = Rig::whole().await;
    let reconcile = async |_, api: Arc<Api<ConfigMap>>| {
        let patch = Patch::Merge(json!({"data": {"value": "1"}}));
        (api.patch("one", &Default::default(), &patch).await).unwrap_err();
        Ok::<_, kube::Error>(Action::requeue(Duration::from_millis(1)))
    };
    let labelled = rig.cache.reader::<ConfigMap>().unwrap().matching("app=x");
    let controller = Controller::new(labelled.unwrap());
    let results =
        controller.run_with_backoff(reconcile, Backoff::default(), rig.api.clone().into());
    rig.lag();
    rig.server.remove("configmaps", "a", "one");
    let results = results.take_until(sleep(Duration::from_secs(20)));
    assert_eq!(results.count().await, 1);
}

#[tokio::test(start_paused = true)]
async fn an_applier_heeds_the_writes_of_a_cached_client_while_the_watch_is_late() {
    let rig = Rig::whole().await;
    let (applier, desired) = (
        Applier::new::<ConfigMap>(&rig.cache, "test"),
        config_map("a/new", "", "ours"),
    );
    for is_delete in [false, true] {
        applier.apply(&desired).await.unwrap();
        sleep(LAG).await;
        rig.server.pause_watches(true);
        let expected = match is_delete {
            true => rig
                .api
                .delete("new", &Default::default())
                .await
                .map(|_| Outcome::Created),
            false => rig.set("new", "edited").await.map(|_| Outcome::Patched),
        };
        assert_eq!(
            applier.apply(&desired).await.unwrap().outcome(),
            expected.unwrap()
        );
        assert_eq!(rig.get("new").await.0, some("ours"));
        rig.server.pause_watches(false);
    }
}

/// The bytes that health counts once all that is idle has been freed, and `seconds` have passed.
async fn bytes_after(rig: &Rig, seconds: u64) -> usize {
    sleep(Duration::from_secs(seconds)).await;
    rig.cache.health().bytes()
}

#[tokio::test(start_paused = true)]
async fn the_notes_of_conflicts_are_counted_and_go_from_an_idle_cache() {
    let rig = Rig::whole().await;
    let before = bytes_after(&rig, 120).await;
    (rig.server).intercept(|request| (request.verb() == "patch").then(|| Fault::status(409)));
    for number in 0..500 {
        rig.set(&number.to_string(), "1").await.unwrap_err();
    }
    assert!(bytes_after(&rig, 1).await > before + 500 * 100);
    assert_eq!(bytes_after(&rig, 11 * 60).await, before);
}

#[tokio::test(start_paused = true)]
async fn an_event_wakes_only_those_who_wait_for_its_object() {
    const WRITES: usize = 200;
    let (rig, polls) = (Rig::whole().await, Arc::new(Mutex::new(0)));
    let reader = rig.cache.reader::<ConfigMap>().unwrap();
    rig.server.pause_watches(true);
    let mut waits = tokio::task::JoinSet::new();
    for number in 0..WRITES {
        let written: ConfigMap = rig.server.put(&config_map(&format!("a/{number}"), "", ""));
        let (reader, polls) = (reader.clone(), polls.clone());
        let mut wait = Box::pin(async move { reader.wait_for_write(&written, LAG * 100).await });
        waits.spawn(std::future::poll_fn(move |context| {
            *polls.lock() += 1;
            wait.as_mut().poll(context)
        }));
    }
    sleep(LAG).await;
    // The watch lets a few events through, and then others run.
    rig.server.pause_watches(false);
    assert!(waits.join_all().await.iter().all(Result::is_ok));
    assert!(*polls.lock() <= 2 * WRITES, "{polls:?}");
}

#[tokio::test(start_paused = true)]
async fn a_burst_of_conflicts_costs_a_get_each_and_then_lists_are_answered() {
    let rig = Rig::whole().await;
    (rig.server).intercept(|request| (request.verb() == "patch").then(|| Fault::status(409)));
    for number in 0..20 {
        rig.set(&number.to_string(), "1").await.unwrap_err();
    }
    rig.server.take_requests();
    let selective = ListParams::default().labels("app=x");
    for _ in 0..3 {
        rig.api.list(&selective).await.unwrap();
    }
    let requests = rig.server.take_requests();
    assert_eq!(requests.iter().filter(|r| r.verb() == "get").count(), 20);
    assert_eq!(rig.list("app=x").await.1, None);
}

#[tokio::test(start_paused = true)]
async fn a_conflict_costs_prunes_one_get() {
    let rig = Rig::whole().await;
    let owner = rig.api.get("one").await.unwrap();
    (rig.server).intercept_next(1, Fault::status(409), |r| r.verb() == "patch");
    rig.set("two", "1").await.unwrap_err();
    rig.server.take_requests();
    let applier = Applier::new::<ConfigMap>(&rig.cache, "test");
    for _ in 0..3 {
        assert!(applier.prune(&owner, &[]).await.unwrap().is_empty());
    }
    assert!(rig.server.requests().iter().map(|r| r.verb()).eq(["get"]));
}

#[tokio::test(start_paused = true)]
async fn a_wait_for_an_object_that_lingers_holds_up_no_read() {
    let rig = Rig::whole().await;
    let mut held = config_map("a/held", "", "0");
    held.metadata.finalizers = Some(vec!["example.com/hold".into()]);
    let uid = rig.server.put(&held).metadata.uid.unwrap();
    rig.api.delete("held", &Default::default()).await.unwrap();
    let waited = rig.reader.wait_until_gone("a", "held", &uid, LAG).await;
    assert!(matches!(waited, Err(kube_cache::Error::Timeout { .. })));
    rig.server.take_requests();
    assert_eq!(rig.list("").await, ("held one two".into(), None));
}

#[tokio::test(start_paused = true)]
async fn the_wait_for_a_scale_ends_though_gets_fail() {
    for (code, gets) in [(500, 1), (403, usize::MAX)] {
        let server = server_with(&["a/unselected"]);
        let rig = Rig::idle(server, builder("kinds: {configmaps: {labels: app}}")).await;
        (rig.server).intercept_next(gets, Fault::status(code), |r| r.verb() == "get");
        let scale = Scale {
            metadata: put(&rig.server, "a/unselected", "", "1").metadata,
            ..Scale::default()
        };
        let (waited, ()) = tokio::join!(rig.reader.wait_for_write(&scale, LAG * 50), async {
            // Without the right to get, an event shows that the watch is past the write.
            sleep(LAG * 10).await;
            if code == 403 {
                put(&rig.server, "a/other", "app=x", "0");
            }
        });
        waited.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn an_apply_of_a_misspelt_field_leaves_no_doubt() {
    let rig = Rig::whole().await;
    let misspelt = json!({"apiVersion": "v1", "kind": "ConfigMap", "dta": {},
        "metadata": {"namespace": "a", "name": "new"}});
    let applier = Applier::new::<ConfigMap>(&rig.cache, "test");
    assert_eq!(
        applier.apply(&misspelt).await.unwrap_err().code(),
        Some(500)
    );
    let (params, patch) = (PatchParams::apply("test"), Patch::Apply(&misspelt));
    let refused = rig.api.patch("new", &params, &patch).await;
    assert!(matches!(refused, Err(kube::Error::Api(status)) if status.code == 500));
    rig.server.take_requests();
    assert_eq!(rig.list("app=x").await.1, None);
}

#[tokio::test(start_paused = true)]
async fn a_get_that_cannot_settle_a_doubt_is_sent_once() {
    let rig = Rig::whole().await;
    (rig.server).intercept_next(1, Fault::hang(), |r| r.verb() == "patch");
    timeout(LAG, rig.set("missing", "1")).await.unwrap_err();
    rig.server.take_requests();
    let selective = ListParams::default().labels("app=x");
    for _ in 0..3 {
        rig.api.list(&selective).await.unwrap();
    }
    let requests = rig.server.take_requests();
    assert_eq!(requests.iter().filter(|r| r.verb() == "get").count(), 1);
}
