//! Kinds that a pattern matches.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use futures::{FutureExt, StreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube_cache::{
    Config, Error, Kind, Problem, Rule, State,
    testing::{Fault, Request},
};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::*;
use crate::middlebox::{as_http2, editing, without_aggregated_discovery};
use crate::rig::seconds;
use crate::support::caches::{assert_is, builder, changes, keys, reconfigured, synced, told};
use crate::support::crd;

const EVERY: &str = "kinds: ['*']";
const WIDGETS: &str = "widgets.example.com";

fn names(cache: &Cache) -> Vec<String> {
    let name = |kind| kube_cache::KindName::from(&kind).to_string();
    cache.kinds().into_iter().map(name).collect()
}

fn has(cache: &Cache, kind: &str) -> bool {
    names(cache).iter().any(|own| own == kind)
}

fn put_widget(server: &ApiServer, name: &str) {
    let metadata = json!({"namespace": "a", "name": name});
    server.put(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata}));
}

fn with_widgets() -> ApiServer {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    put_widget(&server, "first");
    server
}

/// Kinds named `k0s` and so on, all in one group.
fn define_many(server: &ApiServer, count: usize) {
    for number in 0..count {
        server.put(&crd("many.example.com", &format!("K{number}"), true));
    }
}

fn is_of_many(request: &Request) -> bool {
    request.uri().path().contains("/many.example.com/") && !request.resource().is_empty()
}

#[track_caller]
fn assert_all_ready(cache: &Cache) {
    let branches = cache.health().branches;
    let are_ready = branches.iter().all(|branch| branch.state == State::Ready);
    assert!(are_ready, "{branches:?}");
}

#[tokio::test(start_paused = true)]
async fn the_most_specific_entry_decides_and_exclusions_take_kinds_out() {
    let server = with_widgets();
    put(&server, "a/settings", "", "first");
    let yaml = "{kinds: {'*': , '*.example.com': {onDemand: false}, cm: , jobs: }, \
        excludeKinds: [secrets, '*.batch', cm]}";
    for client in [
        server.client(),
        without_aggregated_discovery(server.client()),
    ] {
        let cache = synced(builder(yaml), client).await;
        let mut all = names(&cache);
        assert!(
            has(&cache, "deployments.apps") && has(&cache, "jobs.batch"),
            "{all:?}"
        );
        assert!(
            !has(&cache, "secrets") && !has(&cache, "cronjobs.batch"),
            "{all:?}"
        );
        assert_eq!(
            all.iter().filter(|name| name.starts_with("events")).count(),
            1
        );
        let count = all.len();
        all.sort();
        all.dedup();
        assert_eq!(all.len(), count);

        assert_eq!(
            value(&cache.reader().unwrap(), "a/settings").unwrap(),
            "first"
        );
        assert!(
            cache
                .dynamic(WIDGETS)
                .unwrap()
                .get("a", "first")
                .unwrap()
                .is_some()
        );
        let definitions = cache.dynamic("crd").unwrap();
        assert_is!(
            definitions.get(None::<&str>, WIDGETS),
            Err(Error::MetadataOnly { .. })
        );
        assert_eq!(cache.plan().warnings(), [] as [&str; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn fields_and_namespaces_apply_only_where_they_can() {
    let server = ApiServer::new();
    put(&server, "a/settings", "", "first");
    put(&server, "b/settings", "", "first");
    server.put(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n1"}}));
    for (name, node) in [("here", "n1"), ("there", "n2")] {
        let metadata = json!({"namespace": "a", "name": name});
        server.put(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {"nodeName": node}}));
    }
    let yaml = "kinds: {'*': {fields: 'spec.nodeName=n1,metadata.namespace!=c', namespaces: [a]}}";
    let cache = synced(builder(yaml), server.client()).await;
    let held = |kind| keys(cache.dynamic(kind).unwrap().query());
    assert_eq!(
        (held("pods"), held("cm")),
        (vec!["a/here".to_owned()], vec!["a/settings".to_owned()])
    );
    assert_eq!(held("nodes").len(), 1);
    assert_all_ready(&cache);

    let rights = Vec::from_iter(cache.plan().rights().iter().map(ToString::to_string));
    assert!(rights.contains(&"list and watch nodes cluster-wide".to_owned()));
    assert!(rights.contains(&"list and watch deployments.apps in the namespace a".to_owned()));
    assert_eq!(rights.len(), cache.kinds().len());
    assert!(
        cache
            .plan()
            .to_string()
            .contains("pods (v1 Pod, matched by *)")
    );
}

#[tokio::test(start_paused = true)]
async fn mistakes_in_patterns_are_refused_and_misspellings_are_warned_of() {
    for name in ["deploy*", "*.*.io", "**", "*apps"] {
        for config in [
            Config::new().kind(Kind::named(name)),
            Config::new().exclude_kinds([name]),
        ] {
            let error = config.check().unwrap_err();
            assert_is!(error.mistakes()[0].problem(), Problem::WrongValue { .. });
            assert!(error.to_string().contains(name), "{error}");
        }
    }
    let twice = Config::new().kind(Kind::named("*")).kind(Kind::named("*"));
    let error = twice.check().unwrap_err();
    assert_is!(error.mistakes()[0].problem(), Problem::KindTwice(_));
    assert_is!(builder(EVERY).plan_offline(), Err(Error::Config(_)));

    let cache = synced(
        builder("{kinds: ['*.aps'], excludeKinds: [secrest]}"),
        ApiServer::new().client(),
    )
    .await;
    let warnings = cache.plan().warnings().join("\n");
    assert!(
        warnings.contains("*.aps") && warnings.contains("secrest"),
        "{warnings}"
    );
    assert_is!(cache.open(Kind::named("*")).await, Err(Error::Config(_)));
    assert_is!(cache.dynamic("*"), Err(Error::KindNotCached { .. }));
}

#[tokio::test(start_paused = true)]
async fn kinds_come_and_go_with_their_definitions() {
    for (yaml, most) in [(EVERY, 7), ("kinds: ['*.example.com']", 30)] {
        let server = ApiServer::new();
        let cache = synced(builder(yaml), server.client()).await;
        let mut kinds = cache.kind_changes();
        let before = kinds.next().await.unwrap();
        pass(100).await;
        assert!(kinds.next().now_or_never().is_none());

        let began = Instant::now();
        server.put(&crd("example.com", "Widget", true));
        put_widget(&server, "first");
        assert_eq!(kinds.next().await.unwrap().len(), before.len() + 1);
        assert!(began.elapsed() <= seconds(most) && cache.health().is_ready());
        let widgets = cache.dynamic(WIDGETS).unwrap();
        widgets.ready().await.unwrap();
        let mut events = changes(&widgets);

        let began = Instant::now();
        server.remove("crd", "", WIDGETS);
        assert_eq!(kinds.next().await.unwrap(), before);
        assert!(began.elapsed() <= seconds(10));
        settle().await;
        assert_eq!(told(&mut events), ["Deleted a/first"]);
        assert_is!(widgets.query().count(), Err(Error::KindNotCached { .. }));

        let mut definition = crd("example.com", "Widget", true);
        server.put(&definition);
        put_widget(&server, "second");
        pass(30).await;
        assert_eq!(keys(widgets.query()), ["a/second"]);

        let mut newer = definition.spec.versions[0].clone();
        (newer.name, newer.storage) = ("v2".into(), false);
        definition.spec.versions.push(newer);
        server.put(&definition);
        pass(30).await;
        assert_eq!(widgets.resource().unwrap().version, "v2");
        assert_eq!(keys(widgets.query()), ["a/second"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_discovery_forgets_for_a_moment_stays_and_no_delete_is_invented() {
    let (server, forgets) = (with_widgets(), Arc::new(AtomicBool::new(false)));
    let is_on = forgets.clone();
    let client = editing(
        without_aggregated_discovery(server.client()),
        move |document| {
            if let Some(groups) = document.get_mut("groups").and_then(Value::as_array_mut) {
                groups.retain(|group| group["name"] != "example.com" || !is_on.load(Relaxed));
            }
        },
    );
    let cache = synced(builder("kinds: ['*.example.com']"), client).await;
    let mut events = changes(&cache.dynamic(WIDGETS).unwrap());
    for (lasts, expected) in [(19, &[][..]), (60, &["Dropped a/first"])] {
        pass(35).await;
        forgets.store(true, Relaxed);
        pass(lasts).await;
        forgets.store(false, Relaxed);
        assert_eq!(told(&mut events), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn one_that_is_forbidden_or_broken_is_named_in_health_and_holds_up_nothing() {
    let server = with_widgets();
    server.forbid_kind("secrets");
    server.intercept(|request| (request.resource() == "widgets").then(|| Fault::status(500)));
    let client = editing(server.client(), |document| {
        let groups = document.get_mut("items").and_then(Value::as_array_mut);
        for group in groups
            .into_iter()
            .flatten()
            .filter(|own| own["metadata"]["name"] == "batch")
        {
            group["versions"][0]["freshness"] = json!("Stale");
        }
    });
    let began = Instant::now();
    let cache = synced(builder(EVERY), client).await;
    assert_eq!(began.elapsed(), seconds(0));
    let health = cache.health();
    assert!(health.is_ready() && health.is_serving());
    let failed = health
        .branches
        .iter()
        .filter(|branch| branch.state != State::Ready);
    let failed = failed.map(|branch| {
        (
            &*branch.kind,
            branch.failure.as_ref().unwrap().code().unwrap(),
        )
    });
    assert_eq!(
        Vec::from_iter(failed),
        [("secrets", 403), (WIDGETS, 500), ("*.batch", 503)]
    );
    assert_is!(
        cache.dynamic("secrets").unwrap().query().count(),
        Err(Error::NotSynced { .. })
    );
    assert_is!(
        cache.dynamic("jobs").map(drop),
        Err(Error::KindNotCached { .. })
    );
    cache.refresh().await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn many_that_hang_hold_up_no_other_and_readiness_only_briefly() {
    let server = ApiServer::new();
    define_many(&server, 20);
    server.put(&crd("zeta.example.com", "Last", true));
    server.intercept(|request| is_of_many(request).then(Fault::hang));
    let began = Instant::now();
    let cache = builder(EVERY).start(server.client()).await.unwrap();
    assert!(!cache.health().is_ready());
    cache.dynamic("lasts").unwrap().ready().await.unwrap();
    assert!(began.elapsed() <= seconds(1), "{:?}", began.elapsed());
    cache.ready().await.unwrap();
    assert!(began.elapsed() <= seconds(6) && cache.health().is_ready());
    assert_is!(
        cache.dynamic("k0s").unwrap().list(),
        Err(Error::NotSynced { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn readiness_waits_for_a_watch_cache_that_is_being_filled() {
    let (server, began) = (with_widgets(), Instant::now());
    server.intercept(move |request| {
        let is_cold = request.resource() == "widgets" && began.elapsed() < seconds(1);
        is_cold.then(|| Fault::status(429).retry_after(1))
    });
    let cache = synced(builder(EVERY), server.client()).await;
    assert_eq!(keys(cache.dynamic(WIDGETS).unwrap().query()), ["a/first"]);
}

#[tokio::test(start_paused = true)]
async fn forbidden_kinds_are_tried_seldom_until_somebody_reads_them() {
    let (server, refuses) = (ApiServer::new(), Arc::new(AtomicBool::new(true)));
    define_many(&server, 50);
    let is_on = refuses.clone();
    server.intercept(move |request| {
        (is_of_many(request) && is_on.load(Relaxed)).then(|| Fault::status(403))
    });
    let cache = synced(builder("kinds: ['*.many.example.com']"), server.client()).await;
    let read = cache.dynamic("k0s").unwrap();
    pass(600).await;
    server.take_requests();
    pass(3600).await;
    let tries = server
        .take_requests()
        .into_iter()
        .filter(is_of_many)
        .count();
    assert!(tries < 50 * 20, "{tries}");

    refuses.store(false, Relaxed);
    let late = cache.dynamic("k1s").unwrap();
    pass(30).await;
    assert_eq!(
        (read.query().count().unwrap(), late.query().count().unwrap()),
        (0, 0)
    );
    pass(300).await;
    assert_all_ready(&cache);
}

#[tokio::test(start_paused = true)]
async fn idle_kinds_cost_few_requests_and_still_notice_a_server_without_storage() {
    let server = ApiServer::new();
    define_many(&server, 100);
    let cache = synced(builder(EVERY), as_http2(server.client())).await;
    server.take_requests();
    pass(3600).await;
    let (requests, kinds) = (server.take_requests().len(), cache.kinds().len());
    assert!(requests < 8 * kinds, "{requests} for {kinds} kinds");
    assert_all_ready(&cache);

    server.intercept(|request| (request.verb() == "list").then(|| Fault::status(500)));
    pass(105).await;
    let mut fresh = cache.health().branches;
    fresh.retain(|branch| branch.state != State::Stale);
    assert!(fresh.is_empty(), "{} {:?}", fresh.len(), fresh.first());
}

#[tokio::test(start_paused = true)]
async fn without_pings_a_silent_watch_is_noticed_as_soon_as_that_of_a_named_kind() {
    let server = with_widgets();
    let cache = synced(builder("kinds: ['*.example.com']"), server.client()).await;
    server.pause_watches(true);
    put_widget(&server, "second");
    pass(200).await;
    assert_eq!(cache.health().branches[0].state, State::Stale);
}

#[tokio::test(start_paused = true)]
async fn patterns_and_their_kinds_can_be_added_and_removed_in_place() {
    let server = ApiServer::new();
    put(&server, "a/settings", "", "first");
    let cache = synced(builder("kinds: [pods]"), server.client()).await;
    let pods = cache.reader::<Pod>().unwrap();
    assert!(cache.add_kind(Kind::named("*")).await.unwrap());
    assert!(
        !cache
            .add_kind(Kind::named("*").rule(Rule::new().metadata_only()))
            .await
            .unwrap()
    );
    cache.ready().await.unwrap();
    let maps = cache.reader::<ConfigMap>().unwrap();
    assert_is!(maps.get("a", "settings"), Err(Error::MetadataOnly { .. }));

    assert!(cache.add_kind(Kind::<ConfigMap>::new()).await.unwrap());
    cache.ready().await.unwrap();
    assert_eq!(value(&maps, "a/settings").unwrap(), "first");
    for kind in ["pods", "secrets"] {
        assert!(cache.remove_kind(kind).await.unwrap());
    }
    pass(60).await;
    assert!(!has(&cache, "pods") && !has(&cache, "secrets") && has(&cache, "services"));
    assert_is!(pods.list(), Err(Error::KindNotCached { .. }));

    server.take_requests();
    reconfigured(&cache, "kinds: ['*', cm]").await;
    let listed = server.take_requests().into_iter().filter(is_list);
    assert_eq!(
        Vec::from_iter(listed.map(|list| list.resource().to_owned())).len(),
        2
    );
    assert!(cache.remove_kind("*").await.unwrap());
    settle().await;
    assert_eq!(
        (names(&cache), server.open_watches()),
        (vec!["configmaps".to_owned()], 1)
    );
    server.take_requests();
    pass(60).await;
    let sent = Vec::from_iter(
        server
            .requests()
            .into_iter()
            .map(|request| request.uri().to_string()),
    );
    assert!(
        sent.iter().all(|uri| uri.contains("/configmaps")),
        "{sent:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_server_that_is_slow_altogether_is_not_sent_every_list_at_once() {
    let server = ApiServer::new();
    define_many(&server, 200);
    server.intercept(|request| is_of_many(request).then(Fault::hang));
    let _cache = builder("kinds: ['*.many.example.com']")
        .start(server.client())
        .await
        .unwrap();
    pass(20).await;
    assert_eq!(server.requests().into_iter().filter(is_of_many).count(), 64);
}

#[tokio::test(start_paused = true)]
async fn a_kind_stays_slow_when_another_of_its_namespaces_gets_on() {
    let (server, began) = (with_widgets(), Instant::now());
    server.intercept(move |request| {
        match (request.resource(), request.uri().path().contains("/a/")) {
            ("widgets", true) => Some(Fault::hang()),
            ("widgets", false) if began.elapsed() < seconds(6) => {
                Some(Fault::status(429).retry_after(7))
            }
            _ => None,
        }
    });
    let yaml = "kinds: {'*.example.com': {namespaces: [a, b]}}";
    let cache = builder(yaml).start(server.client()).await.unwrap();
    pass(20).await;
    assert_eq!(
        cache
            .dynamic(WIDGETS)
            .unwrap()
            .query()
            .namespace("b")
            .count()
            .unwrap(),
        0
    );
    assert!(cache.health().is_ready());
}

#[tokio::test(start_paused = true)]
async fn a_tree_names_the_kinds_that_are_left_out_and_no_others() {
    let server = with_widgets();
    put(&server, "a/settings", "", "first");
    let left_out = |cache: &Cache| {
        let top = cache
            .dynamic("cm")
            .unwrap()
            .lookup("a", "settings")
            .unwrap()
            .found()
            .unwrap();
        let name = |error| match error {
            Error::KindNotCached { kind, .. } => kind,
            other => panic!("{other}"),
        };
        Vec::from_iter(top.tree().unwrap().missing.into_iter().map(name))
    };
    let yaml = "{kinds: ['*', cm], excludeKinds: [cm, secrets, absent.example.org]}";
    let cache = synced(builder(yaml), server.client()).await;
    assert_eq!(left_out(&cache), ["secrets"]);
    cache.add_kind(Kind::named("secrets")).await.unwrap();
    cache.ready().await.unwrap();
    assert_eq!(left_out(&cache), [] as [&str; 0]);

    let yaml = "kinds: {'*': , widgets.v9.example.com: {optional: true}}";
    let cache = synced(builder(yaml), server.client()).await;
    assert_eq!(left_out(&cache), ["widgets.v9.example.com"]);
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_a_controller_made_whole_is_not_taken_for_its_namesake() {
    let (server, theirs) = (ApiServer::new(), "services.example.com");
    server.put(&crd("example.com", "Service", true));
    for api_version in ["v1", "example.com/v1"] {
        let metadata = json!({"namespace": "a", "name": "web"});
        server.put(&json!({"apiVersion": api_version, "kind": "Service", "metadata": metadata}));
    }
    let cache = synced(builder(EVERY), server.client()).await;
    let reconcile = async |_, _| Ok::<_, Error>(kube_cache::controller::Action::await_change());
    let reader = cache.dynamic(theirs).unwrap();
    let controller =
        kube_cache::controller::Controller::new_with(reader.clone(), reader.resource().unwrap());
    let mut results = controller
        .run_with_backoff(reconcile, Default::default(), Arc::new(()))
        .boxed();
    results.next().await.unwrap().unwrap();
    reconfigured(&cache, "kinds: ['*', cm]").await;
    assert!(
        cache
            .dynamic(theirs)
            .unwrap()
            .get("a", "web")
            .unwrap()
            .is_some()
    );
    assert_is!(
        cache.dynamic("services").unwrap().get("a", "web"),
        Err(Error::MetadataOnly { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn the_deleted_objects_of_a_kind_that_left_take_no_room_from_others() {
    let (server, mut rng) = (with_widgets(), fastrand::Rng::with_seed(1));
    let mut text = || String::from_iter(std::iter::repeat_with(|| rng.alphanumeric()).take(10_000));
    let yaml = "{defaults: {keepDeleted: 1h}, kinds: {cm: , '*.example.com': {onDemand: false}}}";
    let limits = kube_cache::Limits::new().memory(1_000_000);
    let cache = synced(builder(yaml).limits(limits), server.client()).await;
    let widgets = cache.dynamic(WIDGETS).unwrap();
    for number in 0..80 {
        let metadata = json!({"namespace": "a", "name": format!("w{number}")});
        server.put(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": metadata, "spec": {"text": text()}}));
    }
    pass(20).await;
    server.remove("crd", "", WIDGETS);
    pass(60).await;
    for number in 0..80 {
        put(&server, &format!("a/{number}"), "", &text());
        server.remove("cm", "a", &number.to_string());
        pass(1).await;
    }
    assert_is!(widgets.query().count(), Err(Error::KindNotCached { .. }));
    assert_eq!(
        cache
            .dynamic("cm")
            .unwrap()
            .query()
            .with_deleted()
            .count()
            .unwrap(),
        80
    );
}

#[tokio::test(start_paused = true)]
async fn a_refresh_finds_a_new_kind_at_once_or_says_why_not() {
    let server = ApiServer::new();
    let cache = synced(builder("kinds: ['*.example.com']"), server.client()).await;
    server.put(&crd("example.com", "Widget", true));
    cache.refresh().await.unwrap();
    assert_eq!(names(&cache), [WIDGETS]);
    server.intercept(|request| request.resource().is_empty().then(|| Fault::status(500)));
    assert_is!(cache.refresh().await, Err(Error::Request { .. }));
}

#[tokio::test(start_paused = true)]
async fn a_pattern_that_is_excluded_altogether_is_warned_of() {
    let yaml = "{kinds: ['*.apps'], excludeKinds: ['*']}";
    let cache = synced(builder(yaml), ApiServer::new().client()).await;
    assert_eq!(
        cache.plan().warnings(),
        ["excludeKinds leaves nothing of *.apps"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_hangs_in_a_hundred_namespaces_holds_up_no_other() {
    let server = with_widgets();
    server.intercept(|request| (request.resource() == "widgets").then(Fault::hang));
    let namespaces = (0..100).map(|number| format!("n{number}"));
    let builder = Cache::builder().kind(Kind::named("*.example.com").namespaces(namespaces));
    let cache = builder.start(server.client()).await.unwrap();
    pass(10).await;
    let began = Instant::now();
    cache.reader_or_add::<Pod>().await.unwrap();
    cache.ready().await.unwrap();
    assert!(began.elapsed() < seconds(1));
}

#[tokio::test(start_paused = true)]
async fn a_throttled_api_hides_no_other_group_from_a_pattern() {
    let server = ApiServer::new();
    for number in 0..40 {
        server.put(&crd(&format!("g{number:02}.example.com"), "Widget", true));
    }
    server.intercept(|request| {
        request
            .uri()
            .path()
            .contains("/g00.")
            .then(|| Fault::status(429))
    });
    let cache = synced(
        builder(EVERY),
        without_aggregated_discovery(server.client()),
    )
    .await;
    let widgets = names(&cache)
        .into_iter()
        .filter(|name| name.starts_with("widgets."));
    assert_eq!(widgets.count(), 39);
}
