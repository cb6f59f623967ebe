//! The series that `Metrics` records.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::Duration,
};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Node};
use kube_cache::{
    Cache, Kind, Rule, State,
    controller::{Action, Backoff, Controller},
    metrics::{LabelError, Metrics},
    testing::ApiServer,
};
use metrics::{Counter, Gauge, Histogram, Key, KeyName, Metadata, Recorder, SharedString, Unit};
use parking_lot::Mutex;
use serde_json::json;
use tokio::time::sleep;

use crate::support::eventually;

#[derive(Default)]
struct Recording {
    /// By `name label=value…`, without the name's prefix.
    values: Mutex<BTreeMap<String, Arc<AtomicU64>>>,
    samples: Mutex<BTreeMap<String, Arc<Samples>>>,
    /// The type and unit of each name.
    described: Mutex<BTreeMap<String, (&'static str, Option<Unit>)>>,
}

#[derive(Default)]
struct Samples(Mutex<Vec<f64>>);

impl metrics::HistogramFn for Samples {
    fn record(&self, value: f64) {
        self.0.lock().push(value);
    }
}

impl Recording {
    fn cell(&self, key: &Key) -> Arc<AtomicU64> {
        let series = self.series(key);
        self.values.lock().entry(series).or_default().clone()
    }

    fn series(&self, key: &Key) -> String {
        assert!(self.described.lock().contains_key(key.name()), "{key}");
        let labels = key.labels().map(|l| format!(" {}={}", l.key(), l.value()));
        let name = key.name().strip_prefix("kube_cache_").unwrap();
        format!("{name}{}", labels.collect::<String>())
    }

    fn describe(&self, name: &KeyName, sort: &'static str, unit: Option<Unit>, help: &str) {
        assert!(!help.is_empty());
        self.described
            .lock()
            .insert(name.as_str().into(), (sort, unit));
    }

    fn record(&self, metrics: &mut Metrics) {
        assert!(metrics::with_local_recorder(self, || metrics.record()));
    }

    #[track_caller]
    fn counter(&self, series: &str) -> u64 {
        let values = self.values.lock();
        values.get(series).expect(series).load(SeqCst)
    }

    #[track_caller]
    fn gauge(&self, series: &str) -> f64 {
        f64::from_bits(self.counter(series))
    }
}

impl Recorder for Recording {
    fn describe_counter(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe(&name, "counter", unit, &help);
    }

    fn describe_gauge(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe(&name, "gauge", unit, &help);
    }

    fn describe_histogram(&self, name: KeyName, unit: Option<Unit>, help: SharedString) {
        self.describe(&name, "histogram", unit, &help);
    }

    fn register_counter(&self, key: &Key, _: &Metadata<'_>) -> Counter {
        Counter::from_arc(self.cell(key))
    }

    fn register_gauge(&self, key: &Key, _: &Metadata<'_>) -> Gauge {
        Gauge::from_arc(self.cell(key))
    }

    fn register_histogram(&self, key: &Key, _: &Metadata<'_>) -> Histogram {
        let series = self.series(key);
        Histogram::from_arc(self.samples.lock().entry(series).or_default().clone())
    }
}

async fn put(server: &ApiServer, namespace: &str, name: &str) {
    let metadata = json!({"namespace": namespace, "name": name});
    server.put(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}));
    sleep(Duration::from_secs(1)).await;
}

/// Caches `a` and `b`, with one ConfigMap in each.
async fn two_namespaces(kind: Kind<ConfigMap>) -> (ApiServer, Cache, Recording) {
    let server = ApiServer::new();
    put(&server, "a", "first").await;
    put(&server, "b", "first").await;
    let builder = Cache::builder().namespaces(["a", "b"]).kind(kind);
    let cache = builder.start(server.client()).await.unwrap();
    cache.ready().await.unwrap();
    (server, cache, Recording::default())
}

#[tokio::test(start_paused = true)]
async fn the_series_are_named_by_convention_and_documented() {
    let (_server, cache, recording) = two_namespaces(Kind::new()).await;
    recording.record(&mut Metrics::new(&cache));
    let (page, described) = (
        include_str!("../../docs/metrics.md"),
        recording.described.lock(),
    );
    for (name, (sort, unit)) in &*described {
        assert!(page.contains(&format!("| `{name}` | {sort} |")), "{name}");
        assert_eq!(name.ends_with("_total"), *sort == "counter", "{name}");
        assert_eq!(
            name.ends_with("_bytes"),
            *unit == Some(Unit::Bytes),
            "{name}"
        );
        assert_eq!(
            name.ends_with("_seconds"),
            *unit == Some(Unit::Seconds),
            "{name}"
        );
    }
    assert_eq!(
        page.matches("| gauge |").count() + page.matches("| counter |").count(),
        described.len()
    );
    assert!(
        !recording
            .values
            .lock()
            .keys()
            .any(|series| series.contains("namespace"))
    );
}

#[tokio::test(start_paused = true)]
async fn gauges_follow_health() {
    let (server, cache, recording) = two_namespaces(Kind::new()).await;
    let (mut metrics, reader) = (Metrics::new(&cache), cache.reader::<ConfigMap>().unwrap());
    for _ in 0..3 {
        reader.get("a", "first").unwrap();
    }
    reader
        .as_store()
        .get(&kube::runtime::reflector::ObjectRef::new("first").within("c"));
    recording.record(&mut metrics);
    let health = cache.health();
    let [a, b] = &health.branches[..] else {
        panic!("{health:?}")
    };
    for (series, expected) in [
        ("ready", 1),
        ("decoded_bytes", health.decoded_bytes),
        ("objects kind=configmaps", 2),
        ("packed_bytes kind=configmaps", a.bytes + b.bytes),
        ("json_bytes kind=configmaps", a.json_bytes + b.json_bytes),
        ("branches kind=configmaps state=ready", 2),
        ("stale_seconds kind=configmaps", 0),
    ] {
        assert_eq!(recording.gauge(series), expected as f64, "{series}");
    }
    let counts = ["decoded_hits", "decoded_misses", "left_out"]
        .map(|name| recording.counter(&format!("{name}_total kind=configmaps")));
    assert_eq!(counts, [2, 1, 1]);

    server.forbid_namespace("b");
    server.forbid_namespace("c");
    server.close_watches();
    cache.add_namespace("c", Rule::new()).await.unwrap();
    let states = || {
        cache
            .health()
            .branches
            .into_iter()
            .map(|branch| branch.state)
    };
    let expected = [State::Ready, State::Stale, State::Failed];
    eventually("b and c are refused", || states().eq(expected)).await;
    recording.record(&mut metrics);
    for state in expected {
        assert_eq!(
            recording.gauge(&format!("branches kind=configmaps state={state}")),
            1.0
        );
    }
    assert_eq!(recording.gauge("ready"), 0.0);
    assert_eq!(recording.gauge("serving"), 1.0);
    assert!(recording.gauge("stale_seconds kind=configmaps") > 0.0);
}

#[tokio::test(start_paused = true)]
async fn a_shared_watch_counts_once() {
    let (server, cache, recording) = two_namespaces(Kind::new().single_watch()).await;
    put(&server, "a", "second").await;
    cache.refresh().await.unwrap();
    recording.record(&mut Metrics::new(&cache).per_namespace());
    assert_eq!(recording.counter("watch_events_total kind=configmaps"), 1);
    assert_eq!(recording.counter("relists_total kind=configmaps"), 1);
}

#[tokio::test(start_paused = true)]
async fn counters_carry_on_through_live_changes() {
    for keeps_a_reader in [false, true] {
        let (server, cache, recording) = two_namespaces(Kind::new()).await;
        let _reader = keeps_a_reader.then(|| cache.reader::<ConfigMap>().unwrap());
        let mut metrics = Metrics::new(&cache);
        let mut events = || {
            recording.record(&mut metrics);
            recording.counter("watch_events_total kind=configmaps")
        };
        put(&server, "a", "second").await;
        assert_eq!((events(), events()), (1, 1));
        put(&server, "b", "second").await;
        cache.remove_namespace("b").await.unwrap();
        assert_eq!(events(), 2);

        cache.add_kind(Kind::<Node>::new()).await.unwrap();
        cache.remove_kind("configmaps").await.unwrap();
        sleep(Duration::from_secs(1)).await;
        assert_eq!(events(), 2);
        assert_eq!(recording.gauge("objects kind=configmaps"), 0.0);
        cache.add_kind(Kind::<ConfigMap>::new()).await.unwrap();
        cache.ready().await.unwrap();
        put(&server, "a", "third").await;
        assert_eq!(events(), 3);
    }
}

#[tokio::test(start_paused = true)]
async fn a_removed_branch_and_a_dropped_cache_go_to_zero() {
    let (_server, cache, recording) =
        two_namespaces(Kind::new().namespaces(["a"]).other_namespaces(Rule::new())).await;
    let _guard = metrics::set_default_local_recorder(&recording);
    let task = tokio::spawn(Metrics::new(&cache).named("main").per_namespace().run());
    let objects = async |namespaces: [&str; 2]| {
        sleep(Duration::from_secs(6)).await;
        namespaces.map(|name| {
            recording.gauge(&format!(
                "objects cache=main kind=configmaps namespace={name}"
            ))
        })
    };
    assert_eq!(objects(["b", "*"]).await, [1.0, 0.0]);
    cache.remove_namespace("b").await.unwrap();
    assert_eq!(objects(["b", "*"]).await, [0.0, 1.0]);

    drop(cache);
    assert_eq!(objects(["a", "*"]).await, [0.0, 0.0]);
    assert!(task.is_finished());
}

#[tokio::test(start_paused = true)]
async fn a_controller_is_exported_as_the_manual_says() {
    let (server, cache, recording) = two_namespaces(Kind::new()).await;
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap()).concurrency(1);
    let mut metrics = Metrics::new(&cache)
        .per_namespace_as("tenant")
        .and_then(|metrics| metrics.controller("copier", &controller.handle()))
        .unwrap();
    let reconcile = async |object: Arc<ConfigMap>, _| {
        sleep(Duration::from_secs(2)).await;
        match object.metadata.namespace.as_deref() {
            Some("a") => Ok(Action::requeue(Duration::from_secs(600))),
            _ => Err(std::fmt::Error),
        }
    };
    let backoff = Backoff::default().final_when(|_| true);
    let results = controller.run_with_backoff(reconcile, backoff, Arc::new(()));
    let _task = tokio::spawn(results.count());
    let series = |name: &str, labels: &str| format!("controller_{name} controller=copier{labels}");
    let gauge = |name, labels| recording.gauge(&series(name, labels));

    sleep(Duration::from_secs(1)).await;
    recording.record(&mut metrics);
    assert_eq!(gauge("queued", " priority=low"), 1.0);
    assert_eq!(gauge("queued", " priority=high"), 0.0);
    assert_eq!(gauge("running", ""), 1.0);
    assert_eq!(gauge("longest_running_seconds", ""), 1.0);

    // Each reconcile counts once, however often it is recorded.
    for _ in 0..3 {
        sleep(Duration::from_secs(2)).await;
        recording.record(&mut metrics);
    }
    assert_eq!((gauge("running", ""), gauge("delayed", "")), (0.0, 1.0));
    assert_eq!(gauge("held_back", " reason=final_error tenant=b"), 1.0);
    let counts = ["success", "error", "timeout", "panic"]
        .map(|result| recording.counter(&series("reconciles_total", &format!(" result={result}"))));
    assert_eq!(counts, [1, 1, 0, 0]);
    let samples = |name| recording.samples.lock()[&series(name, "")].0.lock().clone();
    assert_eq!(samples("wait_seconds"), [0.0, 2.0]);
    assert_eq!(samples("reconcile_seconds"), [2.0, 2.0]);
    assert_eq!(recording.gauge("objects kind=configmaps tenant=a"), 1.0);

    server.remove("configmaps", "b", "first");
    sleep(Duration::from_secs(1)).await;
    recording.record(&mut metrics);
    assert_eq!(gauge("held_back", " reason=final_error tenant=b"), 0.0);

    let page = include_str!("../../src/metrics/controllers.rs");
    let mut described = recording.described.lock();
    described.retain(|name, _| name.starts_with("kube_cache_controller_"));
    for (name, (sort, _)) in &*described {
        assert!(page.contains(&format!("| `{name}` | {sort} |")), "{name}");
    }
    assert_eq!(page.matches("| `kube_cache_").count(), described.len());
}

#[tokio::test(start_paused = true)]
async fn labels_that_are_invalid_or_taken_are_refused() {
    let (_server, cache, _) = two_namespaces(Kind::new()).await;
    let refusal = |name: &str| Metrics::new(&cache).per_namespace_as(name).err();
    for name in ["", "a b-é", "1st", "__name__"] {
        assert_eq!(refusal(name), Some(LabelError::Invalid(name.into())));
    }
    for name in ["cache", "controller", "kind", "reason", "state"] {
        assert_eq!(refusal(name), Some(LabelError::Taken(name.into())));
    }
    assert_eq!(refusal("_tenant_2"), None);

    let handle = Controller::new(cache.reader::<ConfigMap>().unwrap()).handle();
    let mut names = ["one", "two", "one"].into_iter();
    let added = names.try_fold(Metrics::new(&cache), |all, name| {
        all.controller(name, &handle)
    });
    assert_eq!(
        added.err(),
        Some(LabelError::DuplicateController("one".into()))
    );
}

#[tokio::test(start_paused = true)]
async fn the_requests_of_cached_clients_are_counted_once_by_kind_and_reason() {
    let (_server, cache, recording) = two_namespaces(Kind::new()).await;
    let mut metrics = Metrics::new(&cache);
    for round in 1..=2 {
        for namespace in ["a", "uncached"] {
            let api = kube::Api::<ConfigMap>::namespaced(cache.cached_client(), namespace);
            api.get_opt("first").await.unwrap();
        }
        recording.record(&mut metrics);
        let passed_on = "client_passed_on_total kind=configmaps reason=namespace_not_cached";
        assert_eq!(recording.counter(passed_on), round);
        assert_eq!(
            recording.counter("client_answered_total kind=configmaps"),
            round
        );
    }
}
