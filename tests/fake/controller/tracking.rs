//! Reads that become triggers.

use k8s_openapi::api::core::v1::Secret;
use kube::{Api, api::ListParams};
use kube_cache::{
    Index, Rule,
    client::Options,
    controller::{Handle, Predicate, Tracking},
    testing::Fault,
};

use super::*;

fn labelled(app: &str, value: &str) -> Value {
    json!({"metadata": {"labels": {"app": app}}, "data": {"value": value}})
}

impl Rig {
    /// Runs a controller that tracks what `read` reads.
    pub(super) fn tracking<F: Future<Output = ()> + Send + 'static>(
        &self,
        read: impl Fn(Arc<Deployment>, Reader<ConfigMap>, Api<ConfigMap>) -> F + Send + 'static,
    ) -> (Running, Handle<Deployment>) {
        let controller = self.controller().track_reads();
        let (handle, reader) = (controller.handle(), self.reader.clone());
        let api = Api::namespaced(self.cache.cached_client(), "a");
        let running = Running::with(controller, move |object| {
            let read = read(object, reader.clone(), api.clone());
            async {
                read.await;
                Ok(Action::await_change())
            }
        });
        (running, handle)
    }

    /// Writes a ConfigMap, and gives the reconciles that follow.
    pub(super) async fn put(&self, running: &Running, id: &str, patch: Value) -> Vec<String> {
        self.server.put(&config_map(id, patch));
        running.results().await
    }
}

fn reads_of(handle: &Handle<Deployment>, name: &str) -> Vec<String> {
    let reads = handle.dependencies(&ObjectRef::new(name).within("a"));
    reads.iter().map(ToString::to_string).collect()
}

#[tokio::test(start_paused = true)]
async fn a_record_is_replaced_by_each_reconcile_and_goes_with_its_object() {
    let rig = Rig::with(&["a/web"]).await;
    let (running, handle) = rig.tracking(async |_, reader, api| {
        if let Some(pointer) = api.get_opt("pointer").await.unwrap() {
            reader
                .get("b", &pointer.data.as_ref().unwrap()["value"])
                .unwrap();
        }
    });
    let running = running.settled().await;
    assert_eq!(rig.put(&running, "a/pointer", data("x")).await, ["a/web"]);
    assert_eq!(rig.put(&running, "b/x", data("1")).await, ["a/web"]);
    assert_eq!(rig.put(&running, "a/x", data("1")).await, NOTHING);
    assert_eq!(rig.put(&running, "a/pointer", data("y")).await, ["a/web"]);
    assert_eq!(rig.put(&running, "b/x", data("2")).await, NOTHING);
    assert_eq!(
        reads_of(&handle, "web"),
        ["configmaps a/pointer", "configmaps b/y"]
    );
    rig.server.remove("deployments.apps", "a", "web");
    assert_eq!(running.results().await, NOTHING);
    assert_eq!(reads_of(&handle, "web"), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_read_can_opt_out_take_a_predicate_or_be_made_by_a_task() {
    let rig = Rig::with(&["a/web"]).await;
    let (running, _) = rig.tracking(async |_, reader, api| {
        Tracking::off().scope(api.get_opt("off")).await.unwrap();
        let by_labels = Tracking::current().when(&reader, Predicate::labels());
        by_labels.scope(api.get_opt("picky")).await.unwrap();
        tokio::spawn(Tracking::current().scope(async move {
            sleep(Duration::from_millis(10)).await;
            reader.get("a", "later").unwrap();
        }));
    });
    let running = running.settled().await;
    assert_eq!(rig.put(&running, "a/off", data("1")).await, NOTHING);
    assert_eq!(
        rig.put(&running, "a/picky", labelled("x", "1")).await,
        ["a/web"]
    );
    assert_eq!(
        rig.put(&running, "a/picky", labelled("x", "2")).await,
        NOTHING
    );
    assert_eq!(
        rig.put(&running, "a/picky", labelled("y", "2")).await,
        ["a/web"]
    );
    assert_eq!(rig.put(&running, "a/later", data("1")).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn queries_by_owner_and_by_index_count_beside_owns() {
    let rig = Rig::with(&["a/web", "a/db"]).await;
    let index = Index::path("/data/target").unwrap();
    let (running, handle) = rig.tracking(move |object, reader, _| {
        (reader.query().by(&index, object.name_any()).count()).unwrap();
        reader.query().owned_by(object.name_any()).keys().unwrap();
        async {}
    });
    handle.owns(&rig.reader);
    let running = running.settled().await;
    assert_eq!(rig.put(&running, "b/x", aimed_at("web")).await, ["a/web"]);
    assert_eq!(
        rig.put(&running, "b/x", aimed_at("db")).await,
        ["a/db", "a/web"]
    );
    assert_eq!(
        rig.put(&running, "a/y", of_deployment("db")).await,
        ["a/db"]
    );
    let mut owned = owned_by("v1", "Pod", "p");
    owned["metadata"]["ownerReferences"][0]["uid"] = "web".into();
    assert_eq!(rig.put(&running, "a/z", owned).await, ["a/web"]);
    assert_eq!(reads_of(&handle, "db"), ["configmaps * (filtered)"]);
}

#[tokio::test(start_paused = true)]
async fn a_read_of_a_branch_that_has_not_synced_is_repeated_once_it_has() {
    let server = server_with(&["a/get", "a/list", "a/client", "a/none"]);
    server.intercept(|request| {
        (request.resource() == "configmaps" && request.verb() != "get").then(|| Fault::status(403))
    });
    let rig = Rig::start(server, both_kinds()).await;
    let (running, _) = rig.tracking(async |object, reader, api| match &*object.name_any() {
        "get" => drop(reader.get("a", "x")),
        "list" => drop(reader.list()),
        "client" => drop(api.get_opt("x").await.unwrap()),
        _ => {}
    });
    assert_eq!(running.results_after(seconds(60)).await.len(), 4);
    // The kind is empty, so no event says that it can be read now.
    rig.server.clear_interceptors();
    let again = running.results_after(seconds(120)).await;
    assert_eq!(again, ["a/client", "a/get", "a/list"]);
}

#[tokio::test(start_paused = true)]
async fn what_cannot_be_tracked_is_reported_once_for_each_kind() {
    let builder = Cache::builder().kind(Kind::<Deployment>::new());
    let builder = builder.kind(Kind::<ConfigMap>::new().rule(Rule::new().labels("app")));
    let builder = builder.limits(kube_cache::Limits::new().read_watches(0));
    let rig = Rig::start(server_with(&["a/web", "a/db"]), builder).await;
    rig.cache.ready().await.unwrap();
    let (running, _) = rig.tracking(async |_, _, api| {
        api.list(&ListParams::default()).await.unwrap();
        let secrets = Api::<Secret>::namespaced(api.into_client(), "a");
        secrets.get_opt("tls").await.unwrap();
    });
    let results = running.results().await;
    assert_eq!(results.len(), 4, "{results:?}");
    assert!(results[2].contains("configmaps cannot be tracked: the cache's rules may filter"));
    assert!(results[3].contains("secrets cannot be tracked: the kind is not cached"));
}

#[tokio::test(start_paused = true)]
async fn a_version_that_a_busy_controller_never_hears_of_still_counts() {
    let rig = Rig::with(&["a/web"]).await;
    let seen = Arc::new(Mutex::new(Vec::new()));
    let (reader, log) = (rig.reader.clone(), seen.clone());
    let reconcile = move |_, _| {
        let (reader, log) = (reader.clone(), log.clone());
        async move {
            reader.get("a", "first").unwrap();
            sleep(seconds(10)).await;
            log.lock().push(reader.get("a", "brief").unwrap().is_some());
            Ok::<_, Broken>(Action::await_change())
        }
    };
    let controller = rig.controller().track_reads();
    let mut results = (controller.run(reconcile, |_, _, _| unreachable!(), Arc::new(()))).boxed();
    tokio::time::timeout(seconds(1), results.next())
        .await
        .unwrap_err();
    // While the stream is not polled, the events of `brief` merge into none.
    for index in 0..1100 {
        (rig.server).put(&config_map("a/noise", data(&index.to_string())));
        tokio::task::yield_now().await;
    }
    rig.server.put(&config_map("a/brief", data("1")));
    sleep(seconds(20)).await;
    rig.server.remove("configmaps", "a", "brief");
    sleep(seconds(1)).await;
    Running::of(results).results_after(seconds(60)).await;
    assert_eq!(*seen.lock(), [true, false]);
}

impl Rig {
    /// Runs a controller whose one read, of `a/brief`, the server answers. It gives what each found.
    fn asking_the_server(&self) -> (Running, Arc<Mutex<Vec<bool>>>) {
        let seen = Arc::new(Mutex::new(Vec::new()));
        let (log, options) = (seen.clone(), Options::new().bypass("configmaps"));
        let api = Api::<ConfigMap>::namespaced(self.cache.cached_client_with(options), "a");
        let (running, _) = self.tracking(move |_, _, _| {
            let (api, log) = (api.clone(), log.clone());
            async move {
                let found = api.get_opt("brief").await.unwrap();
                log.lock().push(found.is_some());
            }
        });
        (running, seen)
    }
}

#[tokio::test(start_paused = true)]
async fn a_version_that_the_server_gave_counts_though_the_cache_never_holds_it() {
    for is_relisted in [false, true] {
        let rig = Rig::with(&["a/web"]).await;
        rig.server.pause_watches(true);
        rig.server.put(&config_map("a/brief", data("1")));
        let (running, seen) = rig.asking_the_server();
        let running = running.settled().await;
        if is_relisted {
            rig.server.remove("configmaps", "a", "brief");
            rig.cache.refresh().await.unwrap();
        } else {
            let api = Api::<ConfigMap>::namespaced(rig.cache.cached_client(), "a");
            api.delete("brief", &Default::default()).await.unwrap();
        }
        rig.server.pause_watches(false);
        assert_eq!(running.results_after(seconds(1)).await, ["a/web"]);
        assert_eq!(*seen.lock(), [true, false]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_by_a_field_that_only_the_server_knows_is_reported() {
    let rig = Rig::with(&["a/web"]).await;
    let (running, _) = rig.tracking(async |_, _, api| {
        (api.list(&ListParams::default().fields("colour=red")).await).unwrap_err();
    });
    let results = running.results().await;
    assert!(results[1].contains("field selector colour=red matches (read for a/web)"));
    assert_eq!(rig.put(&running, "a/x", data("1")).await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_miss_under_a_selector_does_not_hide_the_report_of_an_object_that_is_filtered_out() {
    let server = server_with(&["a/web"]);
    server.put(&config_map("a/theirs", data("1")));
    let builder = Cache::builder().kind(Kind::<Deployment>::new());
    let builder = builder.kind(Kind::<ConfigMap>::new().rule(Rule::new().labels("app")));
    let builder = builder.limits(kube_cache::Limits::new().read_watches(0));
    let rig = Rig::start(server, builder).await;
    rig.cache.ready().await.unwrap();
    let (running, _) = rig.tracking(async |_, _, api| {
        for name in ["child", "other-child", "theirs"] {
            api.get_opt(name).await.unwrap();
        }
    });
    let results = running.results().await;
    assert_eq!(results.len(), 3, "{results:?}");
    assert!(results[1].contains("a/child is missing"), "{results:?}");
    assert!(
        results[2].contains("filter out configmaps a/theirs"),
        "{results:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_failed_read_is_repeated_once_the_branch_can_be_read_though_it_is_stale() {
    let server = server_with(&["a/web"]);
    server.set_streaming_lists(false);
    server.forbid_kind("configmaps");
    let rig = Rig::start(server, both_kinds()).await;
    let (running, _) = rig.tracking(async |_, reader, _| drop(reader.get("a", "x")));
    assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    rig.server.intercept(|request| {
        (request.resource() == "configmaps" && request.verb() == "watch").then(Fault::unreachable)
    });
    rig.server.allow_kind("configmaps");
    assert_eq!(running.results_after(seconds(120)).await, ["a/web"]);
    assert!(!rig.reader.is_fresh("a"));
}

#[tokio::test(start_paused = true)]
async fn a_read_that_failed_in_an_outage_is_repeated_when_the_watch_is_back() {
    let rig = Rig::with(&["a/web"]).await;
    (rig.server).intercept(|request| (request.resource() == "configmaps").then(Fault::unreachable));
    rig.server.disconnect();
    sleep(seconds(30)).await;
    let (running, _) = rig.tracking(async |_, _, api| drop(api.get_opt("x").await));
    let running = running.settled().await;
    rig.server.clear_interceptors();
    assert_eq!(running.results_after(seconds(120)).await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_was_kept_out_does_not_concern_a_read_that_the_cache_answered() {
    let rig = Rig::with(&["a/web"]).await;
    let (running, _) = rig.tracking(async |_, _, api| drop(api.get_opt("brief").await.unwrap()));
    let running = running.settled().await;
    rig.server.pause_watches(true);
    rig.server.put(&config_map("a/brief", data("1")));
    let api = Api::<ConfigMap>::namespaced(rig.cache.cached_client(), "a");
    api.delete("brief", &Default::default()).await.unwrap();
    rig.server.pause_watches(false);
    assert_eq!(running.results().await, NOTHING);
}

/// One read, and what it found as `name@version`.
#[derive(Debug, Clone, PartialEq)]
enum Read {
    Get(&'static str, String),
    Labels(Option<&'static str>, &'static str),
    Value(String),
}

const NAMESPACES: [&str; 2] = ["a", "b"];

impl Read {
    fn random(rng: &mut fastrand::Rng) -> Self {
        let namespace = NAMESPACES[rng.usize(..2)];
        let selectors = ["app=0", "app in (1,2)", "app!=0", "!app", "app=2,app"];
        match rng.u8(..4) {
            0 => Self::Labels(rng.bool().then_some(namespace), selectors[rng.usize(..5)]),
            1 => Self::Value(rng.u8(..6).to_string()),
            _ => Self::Get(namespace, format!("c{}", rng.u8(..8))),
        }
    }

    async fn make(&self, reader: &Reader<ConfigMap>, client: Option<kube::Client>) -> Vec<String> {
        let api = |namespace: Option<&str>| {
            Some(match namespace {
                Some(namespace) => Api::<ConfigMap>::namespaced(client.clone()?, namespace),
                None => Api::all(client.clone()?),
            })
        };
        let found: Vec<Arc<ConfigMap>> = match self {
            Self::Get(namespace, name) => Vec::from_iter(match api(Some(namespace)) {
                Some(api) => api.get_opt(name).await.unwrap().map(Arc::new),
                None => reader.get(*namespace, name).unwrap(),
            }),
            Self::Labels(namespace, labels) => match (api(*namespace), namespace) {
                (Some(api), _) => {
                    let list = api.list(&ListParams::default().labels(labels)).await;
                    list.unwrap().into_iter().map(Arc::new).collect()
                }
                (None, Some(only)) => {
                    (reader.query().namespace(*only).labels(*labels).list()).unwrap()
                }
                (None, None) => reader.query().labels(*labels).list().unwrap(),
            },
            Self::Value(value) => reader.query().at("/data/value", value).list().unwrap(),
        };
        let version = |o: &Arc<ConfigMap>| format!("{}@{:?}", o.name_any(), o.resource_version());
        found.iter().map(version).collect()
    }
}

/// What each object's latest reconcile read and found.
type Log = Arc<Mutex<std::collections::BTreeMap<String, Vec<(Read, Vec<String>)>>>>;

#[tokio::test(start_paused = true)]
async fn the_last_reconcile_saw_the_current_state_and_only_readers_of_a_change_run() {
    let (mut ran, mut spared) = (0, 0);
    for seed in crate::support::seeds(0..24) {
        let mut rng = fastrand::Rng::with_seed(seed);
        // Where the cache has less than all, the client makes up for it, and an opened reader has all.
        let rule = [
            "{}",
            "{onDemand: true}",
            "{labels: app=0}",
            "{namespaces: [b]}",
        ][seed as usize % 4];
        let config = format!("kinds: {{deployments.apps: {{}}, configmaps: {rule}}}");
        let builder = crate::support::caches::builder(&config);
        let (rig, log) = (
            Rig::synced(server_with(&numbered("a", 8)), builder).await,
            Log::default(),
        );
        let truth = Rig::synced(rig.server.clone(), both_kinds()).await;
        let (written, cache) = (log.clone(), rig.cache.clone());
        let (running, _) = rig.tracking(move |object, mut reader, api| {
            let (log, cache) = (written.clone(), cache.clone());
            async move {
                if rule != "{}" {
                    reader = cache.open(Kind::new()).await.unwrap();
                }
                let (id, mut reads) = (format!("a/{}", object.name_any()), Vec::new());
                for _ in 0..3 {
                    // What it reads next depends on what it has found so far.
                    let so_far = format!("{id} {reads:?}");
                    let hash = xxhash_rust::xxh3::xxh3_64_with_seed(so_far.as_bytes(), seed);
                    let mut rng = fastrand::Rng::with_seed(hash);
                    let read = Read::random(&mut rng);
                    let client = rng.bool().then(|| api.clone().into_client());
                    let found = read.make(&reader, client).await;
                    reads.push((read, found));
                    sleep(Duration::from_millis(rng.u64(..20))).await;
                }
                log.lock().insert(id, reads);
            }
        });
        let outdated = async |log: &Log| {
            let (mut outdated, all) = (Vec::new(), log.lock().clone());
            for (id, reads) in all {
                for (read, found) in reads {
                    if read.make(&truth.reader, None).await != found {
                        outdated.push(id);
                        break;
                    }
                }
            }
            outdated
        };
        running.results_after(seconds(5)).await;
        for round in 0..20 {
            let before = Arc::new(Mutex::new(log.lock().clone()));
            // A burst lands in the middle of the reconciles that it causes.
            let changes = if rng.bool() { 1 } else { 12 };
            for _ in 0..changes {
                let (namespace, name) = (NAMESPACES[rng.usize(..2)], format!("c{}", rng.u8(..8)));
                let (id, value) = (format!("{namespace}/{name}"), rng.u8(..6).to_string());
                match rng.u8(..5) {
                    0 => drop(rig.server.remove("configmaps", namespace, &name)),
                    1 => drop(rig.server.put(&config_map(&id, data(&value)))),
                    app => {
                        let patch = labelled(&(app - 2).to_string(), &value);
                        rig.server.put(&config_map(&id, patch));
                    }
                }
                sleep(Duration::from_millis(rng.u64(..15))).await;
            }
            let mut results = running.results_after(seconds(5)).await;
            // A change that comes through two watches may run its reader twice.
            if rule != "{}" {
                results.dedup();
            }
            if round % 7 == 6 {
                assert_eq!(
                    running.results_after(seconds(700)).await,
                    NOTHING,
                    "seed {seed}"
                );
            }
            assert_eq!(outdated(&log).await, NOTHING, "seed {seed}, round {round}");
            if changes == 1 {
                assert_eq!(
                    results,
                    outdated(&before).await,
                    "seed {seed}, round {round}"
                );
                (ran, spared) = (ran + results.len(), spared + 8 - results.len());
            }
        }
    }
    assert!(ran > 0 && spared > 0);
}
