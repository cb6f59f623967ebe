//! What tracked reads open, and keep.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ListParams};
use kube_cache::{Limits, Rule, client::Options, testing::Fault};

use super::{
    loops::{set, stamp},
    *,
};
use crate::support::caches::builder;

const LABELLED: &str = "kinds: {deployments.apps: {}, configmaps: {labels: managed}}";
const ON_DEMAND: &str = "kinds: {deployments.apps: {}, configmaps: {onDemand: true}}";

fn secret(id: &str, value: &str) -> Value {
    object("v1", "Secret", id, json!({"stringData": {"value": value}}))
}

fn secrets(api: Api<ConfigMap>) -> Api<Secret> {
    Api::namespaced(api.into_client(), "a")
}

impl Rig {
    /// How many gets and lists of objects have come since the last call.
    fn requests_for_objects(&self) -> usize {
        let requests = self.server.take_requests().into_iter();
        let is_get =
            |r: &kube_cache::testing::Request| r.verb() == "get" && !r.resource().is_empty();
        requests
            .filter(|r| is_get(r) || crate::rig::is_list(r))
            .count()
    }
}

#[tokio::test(start_paused = true)]
async fn a_read_that_the_rules_leave_out_is_followed_and_answered_by_a_watch_of_its_own() {
    let elsewhere = "kinds: {deployments.apps: {}, configmaps: {namespaces: [b]}}";
    for (config, sort) in [LABELLED, elsewhere]
        .into_iter()
        .flat_map(|c| (0..3).map(move |s| (c, s)))
    {
        let rig = Rig::idle(server_with(&["a/web"]), builder(config)).await;
        let (seen, watches) = (Arc::new(Mutex::new(None)), rig.server.open_watches());
        let log = seen.clone();
        let (running, _) = rig.tracking(move |_, reader, api| {
            let log = log.clone();
            async move {
                let found = match sort {
                    0 => api.get_opt("x").await.unwrap(),
                    1 => api
                        .list(&ListParams::default().labels("!managed"))
                        .await
                        .unwrap()
                        .items
                        .pop(),
                    _ => reader
                        .get_live("a", "x")
                        .await
                        .unwrap()
                        .map(Arc::unwrap_or_clone),
                };
                *log.lock() = found.and_then(|found| found.data?.remove("value"));
            }
        });
        assert_eq!(running.results_after(seconds(5)).await, ["a/web"]);
        assert_eq!(rig.put(&running, "a/x", data("1")).await, ["a/web"]);
        rig.requests_for_objects();
        assert_eq!(running.results_after(seconds(3600)).await, NOTHING);
        assert_eq!(rig.put(&running, "a/x", data("2")).await, ["a/web"]);
        assert_eq!(seen.lock().as_deref(), Some("2"));
        assert_eq!(rig.requests_for_objects(), usize::from(sort == 2));
        assert_eq!(rig.put(&running, "b/x", data("2")).await, NOTHING);
        assert_eq!(rig.server.open_watches(), watches + 1);

        rig.server.remove("deployments.apps", "a", "web");
        sleep(seconds(31)).await;
        assert_eq!(rig.server.open_watches(), watches);
    }
}

#[tokio::test(start_paused = true)]
async fn a_watch_survives_reconciles_that_fail_early_and_goes_with_the_reference() {
    let rig = Rig::idle(server_with(&["a/web", "a/db"]), builder(LABELLED)).await;
    let (fails, name) = (Arc::new(AtomicBool::new(false)), Arc::new(Mutex::new("x")));
    let (api, flag, wanted) = (secrets(rig.api.clone()), fails.clone(), name.clone());
    let running = Running::with(rig.controller().track_reads(), move |_| {
        let (api, fails, name) = (api.clone(), flag.load(Relaxed), *wanted.lock());
        async move {
            if fails {
                return Err(Broken);
            }
            api.get_opt(name).await.unwrap();
            Ok(Action::await_change())
        }
    });
    let running = running.settled().await;
    assert_eq!(
        (rig.requests_for_objects(), rig.server.open_watches()),
        (1, 3)
    );
    fails.store(true, Relaxed);
    rig.server.put(&secret("a/x", "1"));
    assert!(running.results_after(seconds(600)).await.len() > 100);
    fails.store(false, Relaxed);
    running.results_after(seconds(60)).await;
    assert_eq!(
        (rig.requests_for_objects(), rig.server.open_watches()),
        (0, 3)
    );

    for next in ["y", "z", "x"] {
        let last = std::mem::replace(&mut *name.lock(), next);
        rig.server.put(&secret(&format!("a/{last}"), &stamp()));
        assert_eq!(running.results_after(seconds(31)).await, ["a/db", "a/web"]);
        assert_eq!(
            (rig.requests_for_objects(), rig.server.open_watches()),
            (1, 3)
        );
    }
}

#[tokio::test(start_paused = true)]
async fn past_the_limit_or_without_the_right_a_read_is_made_again_every_few_minutes() {
    for is_forbidden in [false, true] {
        let limits = Limits::new().read_watches(if is_forbidden { 512 } else { 10 });
        let rig = Rig::idle(
            server_with(&numbered("a", 100)),
            builder(LABELLED).limits(limits),
        )
        .await;
        let is_refused = move |r: &kube_cache::testing::Request| {
            is_forbidden && r.resource() == "secrets" && r.verb() != "get"
        };
        rig.server
            .intercept(move |r| is_refused(r).then(|| Fault::status(403)));
        let (running, _) = rig.tracking(async |object, _, api| {
            secrets(api).get_opt(&object.name_any()).await.unwrap();
        });
        let first = running.results_after(seconds(60)).await;
        assert!(
            first.len() == 101 && first[100].contains("cannot be tracked"),
            "{first:?}"
        );
        let watches = if is_forbidden { 0 } else { 10 };
        assert_eq!(rig.server.open_watches(), 2 + watches);
        assert!(
            rig.server
                .requests()
                .iter()
                .filter(|r| is_refused(r))
                .count()
                <= 32
        );
        assert!(
            rig.cache
                .health()
                .branches
                .iter()
                .all(|branch| branch.failure.is_none())
        );
        assert_eq!(
            running.results_after(seconds(185)).await.len(),
            100 - watches
        );
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_may_be_watched_only_by_name_is_followed_however_it_was_to_be_cached() {
    for (config, on_read) in [
        (LABELLED, true),
        ("kinds: [deployments.apps, configmaps, secrets]", false),
    ] {
        let server = server_with(&["a/web"]);
        server.intercept(|r| {
            let is_by_name = r.verb() == "get" || r.parameter("fieldSelector").is_some();
            (r.resource() == "secrets" && !is_by_name).then(|| Fault::status(403))
        });
        let rig = Rig::start(server, builder(config)).await;
        let client = rig
            .cache
            .cached_client_with(Options::new().cache_on_read(on_read));
        let (running, _) = rig.tracking(move |_, _, _| {
            let api = Api::<Secret>::namespaced(client.clone(), "a");
            async move { drop(api.get_opt("x").await.unwrap()) }
        });
        running.results_after(seconds(5)).await;
        rig.server.put(&secret("a/x", "1"));
        assert_eq!(running.results().await, ["a/web"]);
        assert_eq!(running.results_after(seconds(3600)).await, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn no_watch_spans_namespaces_under_narrow_to() {
    let config = "{narrowTo: [a], kinds: [deployments.apps, configmaps]}";
    let rig = Rig::idle(server_with(&["a/web"]), builder(config)).await;
    let (running, _) = rig.tracking(async |_, _, api| {
        Api::<Secret>::all(api.into_client())
            .list(&Default::default())
            .await
            .unwrap();
    });
    assert!(running.results().await[1].contains("cannot be tracked"));
    assert_eq!(rig.server.open_watches(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_stamp_is_the_reconciles_own_and_is_read_back_on_a_body_and_on_a_watch_of_its_own() {
    for config in [LABELLED, ON_DEMAND] {
        let rig = Rig::idle(server_with(&["a/web"]), builder(config)).await;
        rig.server.put(&config_map("a/x", data("first")));
        let lag = Fault::lag(Duration::from_millis(50));
        rig.server
            .intercept(move |r| (r.verb() == "watch").then(|| lag.clone()));
        rig.server.close_watches();
        sleep(seconds(5)).await;
        let (running, _) = rig.tracking(async |_, _, api| {
            let value = stamp();
            api.get("x").await.unwrap();
            set(&api, "x", "stamp", &value).await;
            assert_eq!(api.get("x").await.unwrap().data.unwrap()["stamp"], value);
        });
        assert_eq!(running.results_after(seconds(3600)).await, ["a/web"]);
        rig.requests_for_objects();
        set(
            &Api::namespaced(rig.server.client(), "a"),
            "x",
            "value",
            "outside",
        )
        .await;
        assert_eq!(running.results_after(seconds(3600)).await, ["a/web"]);
        assert_eq!(rig.requests_for_objects(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_tracked_read_keeps_its_bodies_and_its_opened_reader() {
    let rig = Rig::idle(server_with(&["a/web"]), builder(ON_DEMAND)).await;
    let labelled = json!({"metadata": {"labels": {"app": "web"}}});
    for (id, patch) in [
        ("a/x", data("")),
        ("a/listed", labelled),
        ("a/untracked", data("")),
    ] {
        rig.server.put(&config_map(id, patch));
    }
    sleep(seconds(1)).await;
    rig.api.get("untracked").await.unwrap();
    let cache = rig.cache.clone();
    let (running, _) = rig.tracking(move |_, _, api| {
        let cache = cache.clone();
        async move {
            api.get("x").await.unwrap();
            api.get_opt("missing").await.unwrap();
            api.list(&ListParams::default().labels("app=web"))
                .await
                .unwrap();
            let kind = Kind::<Secret>::new().rule(Rule::new().names(["tls"]));
            cache.open(kind).await.unwrap().get("a", "tls").unwrap();
        }
    });
    assert_eq!(running.results_after(seconds(3600)).await, ["a/web"]);
    assert_eq!(rig.cache.health().kinds[1].bodies, 2);
    rig.requests_for_objects();
    assert_eq!(rig.put(&running, "a/missing", data("")).await, ["a/web"]);
    rig.server.put(&secret("a/tls", "1"));
    assert_eq!(running.results().await, ["a/web"]);
    assert_eq!(rig.requests_for_objects(), 0);

    rig.server.remove("deployments.apps", "a", "web");
    sleep(seconds(630)).await;
    assert_eq!(
        (
            rig.cache.health().kinds[1].bodies,
            rig.server.open_watches()
        ),
        (0, 2)
    );
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_is_reconciled_is_cached_whole_and_owns_works_from_stubs() {
    let config = "{defaults: {onDemand: true}, kinds: [deployments.apps, configmaps]}";
    let rig = Rig::idle(server_with(&["a/web", "b/web"]), builder(config)).await;
    let running = Running::idle(rig.controller().owns(&rig.reader));
    assert_eq!(running.results_after(seconds(5)).await, ["a/web", "b/web"]);
    assert_eq!(rig.requests_for_objects(), 1);
    assert_eq!(
        rig.put(&running, "a/child", of_deployment("web")).await,
        ["a/web"]
    );
    crate::support::caches::reconfigured(&rig.cache, config).await;
    assert_eq!(running.results_after(seconds(60)).await, NOTHING);
    assert_eq!(
        (
            rig.requests_for_objects(),
            rig.cache.health().kinds[1].bodies
        ),
        (0, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_right_to_list_but_not_to_watch_a_read_is_made_again_every_few_minutes() {
    for caches_on_read in [false, true] {
        let rig = Rig::idle(server_with(&["a/web"]), builder(LABELLED)).await;
        rig.server.intercept(|r| {
            (r.resource() == "secrets" && r.verb() == "watch").then(|| Fault::status(403))
        });
        let client = (rig.cache).cached_client_with(Options::new().cache_on_read(caches_on_read));
        let seen = Arc::new(AtomicBool::new(false));
        let log = seen.clone();
        let (running, _) = rig.tracking(move |_, _, _| {
            let (api, log) = (Api::<Secret>::namespaced(client.clone(), "a"), log.clone());
            async move { log.store(api.get_opt("x").await.unwrap().is_some(), Relaxed) }
        });
        running.results_after(seconds(30)).await;
        rig.server.put(&secret("a/x", "1"));
        running.results_after(seconds(240)).await;
        assert!(seen.load(Relaxed));
        assert!(running.results_after(seconds(3600)).await.len() < 40);
    }
}

#[tokio::test(start_paused = true)]
async fn one_refusal_that_many_wait_for_stops_no_other_watch() {
    let rig = Rig::idle(server_with(&numbered("a", 16)), builder(LABELLED)).await;
    rig.server.intercept(|r| {
        (r.parameter("fieldSelector")? == "metadata.name=locked").then(|| Fault::status(403))
    });
    let (running, _) = rig.tracking(async |_, _, api| {
        for name in ["locked", "open"] {
            secrets(api.clone()).get_opt(name).await.unwrap();
        }
    });
    running.results_after(seconds(5)).await;
    assert_eq!(rig.server.open_watches(), 3);
}

#[tokio::test(start_paused = true)]
async fn a_write_to_a_kind_that_may_not_be_listed_holds_no_reconcile_back() {
    let rig = Rig::idle(
        server_with(&["a/web"]),
        builder("kinds: [deployments.apps, configmaps]"),
    )
    .await;
    rig.server.put(&secret("a/x", ""));
    rig.server.intercept(|r| {
        (r.resource() == "secrets" && matches!(r.verb(), "list" | "watch"))
            .then(|| Fault::status(403))
    });
    let client = (rig.cache).cached_client_with(Options::new().cache_on_read(true));
    let running = Running::with(rig.controller(), move |_| {
        let api = Api::<Secret>::namespaced(client.clone(), "a");
        async move {
            api.get("x").await.unwrap();
            let patch = kube::api::Patch::Merge(json!({"stringData": {"value": stamp()}}));
            api.patch("x", &Default::default(), &patch).await.unwrap();
            Ok(Action::requeue(seconds(1)))
        }
    });
    assert!(running.results_after(seconds(30)).await.len() > 25);
}

#[tokio::test(start_paused = true)]
async fn a_controller_of_metadata_gets_annotations_though_its_kind_is_on_demand() {
    let server = ApiServer::new();
    server.put(&config_map(
        "a/x",
        json!({"metadata": {"annotations": {"wish": "yes"}}}),
    ));
    let rig = Rig::idle(server, builder(ON_DEMAND)).await;
    let reader = rig
        .cache
        .reader::<kube::core::PartialObjectMeta<ConfigMap>>()
        .unwrap();
    let reconcile = async |object: Arc<kube::core::PartialObjectMeta<ConfigMap>>, _| {
        assert_eq!(object.annotations()["wish"], "yes");
        Ok::<_, Broken>(Action::await_change())
    };
    let results = Controller::new(reader).run(reconcile, |_, _, _| unreachable!(), Arc::new(()));
    results.boxed().next().await.unwrap().unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_tracked_read_waits_a_little_for_a_first_list_and_is_made_once() {
    let server = server_with(&["a/web"]);
    server.put(&config_map("a/x", data("1")));
    server.intercept(|r| {
        (r.resource() == "configmaps" && r.verb() != "get").then(|| Fault::delay(seconds(1) / 2))
    });
    let rig = Rig::start(server, builder(ON_DEMAND)).await;
    let (running, _) = rig.tracking(async |_, _, api| drop(api.get("x").await.unwrap()));
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn gets_of_what_was_listed_share_the_lists_watch() {
    let rig = Rig::idle(server_with(&["a/web"]), builder(LABELLED)).await;
    for id in numbered("a", 30) {
        rig.server.put(&secret(&id, ""));
    }
    let (running, _) = rig.tracking(async |_, _, api| {
        let api = secrets(api);
        for listed in api.list(&Default::default()).await.unwrap() {
            assert_eq!(api.get(&listed.name_any()).await.unwrap(), listed);
        }
    });
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    assert_eq!(
        (rig.requests_for_objects(), rig.server.open_watches()),
        (2, 3)
    );
}

#[tokio::test(start_paused = true)]
async fn a_list_by_a_field_that_stubs_lack_is_answered_and_hears_only_of_its_matches() {
    let config = "kinds: {deployments.apps: {}, configmaps: {}, secrets: {onDemand: true}}";
    let rig = Rig::idle(server_with(&["a/web"]), builder(config)).await;
    let of_type = |id, name| object("v1", "Secret", id, json!({"type": name}));
    let (running, _) = rig.tracking(async |_, _, api| {
        let params = ListParams::default().fields("type=mine");
        secrets(api).list(&params).await.unwrap();
    });
    assert_eq!(running.results_after(seconds(5)).await, ["a/web"]);
    rig.server.put(&of_type("a/other", "Opaque"));
    assert_eq!(running.results().await, NOTHING);
    rig.server.put(&of_type("a/x", "mine"));
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_mapper_of_whole_objects_has_its_kind_cached_whole() {
    for is_there_at_first in [true, false] {
        let server = server_with(&["a/web", "a/db"]);
        if is_there_at_first {
            server.put(&config_map("a/x", data("nobody")));
        }
        let rig = Rig::idle(server, builder(ON_DEMAND)).await;
        let mapper =
            |map: Arc<ConfigMap>| Some(ObjectRef::new(&map.data.as_ref()?["value"]).within("a"));
        let running = Running::idle(rig.controller().watches(&rig.reader, mapper));
        assert_eq!(running.results_after(seconds(60)).await, ["a/db", "a/web"]);
        assert!(
            rig.put(&running, "a/x", data("web"))
                .await
                .contains(&"a/web".to_owned())
        );
        running.results_after(seconds(60)).await;
        assert_eq!(rig.put(&running, "a/y", data("db")).await, ["a/db"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_reads_add_is_reported_if_it_may_not_be_listed() {
    let rig = Rig::idle(server_with(&["a/web"]), builder(LABELLED)).await;
    (rig.server).intercept(|r| {
        (r.resource() == "secrets" && r.verb() != "get").then(|| Fault::status(403))
    });
    let client = (rig.cache).cached_client_with(Options::new().cache_on_read(true));
    let (running, _) = rig.tracking(move |_, _, _| {
        let api = Api::<Secret>::namespaced(client.clone(), "a");
        async move { drop(api.get_opt("x").await.unwrap()) }
    });
    let results = running.results_after(seconds(60)).await;
    assert!(
        results
            .iter()
            .any(|result| result.contains("may not be listed")),
        "{results:?}"
    );
}
