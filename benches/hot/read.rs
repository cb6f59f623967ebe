//! Gets and lists on a synced cache of 10,000 Pods and 1,000 custom resources.

use std::cell::LazyCell;
use std::hint::black_box;
use std::sync::Once;

use criterion::{BenchmarkId, Criterion, SamplingMode};
use k8s_openapi::api::core::v1::Pod;
use kube::core::PartialObjectMeta;
use kube_cache::Index;

use crate::held::{Cached, Held, Stores};
use crate::protocol::{Contender, Job};
use crate::replay::Replay;
use crate::workload::{self, PER_NAMESPACE, Pods};

const PODS: usize = 10_000;
const WIDGETS: usize = 1000;

pub fn benches(criterion: &mut Criterion) {
    let pods: Vec<_> = Pods::new(PODS).iter().collect();
    reads::<Cached<Pod>>(criterion, Contender::KubeCache, &pods);
    reads::<Cached<Pod>>(criterion, Contender::KubeCacheDecoded, &pods);
    reads::<Stores<Pod>>(criterion, Contender::KubeRuntime, &pods);
    without_a_counterpart(criterion, &pods);
}

/// The runtime comes along, since the cache's tasks live in it.
fn synced<H: Held<Pod>>(contender: Contender) -> (H, H::Widgets, tokio::runtime::Runtime) {
    let (runtime, job) = (
        crate::runtime(),
        Job {
            contender,
            widgets: true,
            ..Job::default()
        },
    );
    let replay = Replay::new(Pods::new(PODS), WIDGETS, false);
    let synced = runtime.block_on(async { H::sync(replay.client().0, &job).await });
    let (pods, widgets) = synced.expect("it syncs");
    (pods, widgets.expect("it has Widgets"), runtime)
}

fn reads<H: Held<Pod>>(criterion: &mut Criterion, contender: Contender, pods: &[workload::Pod]) {
    // A benchmark that is filtered out syncs nothing.
    let cache = LazyCell::new(|| synced::<H>(contender));
    let id = |name| BenchmarkId::new(name, contender.title());

    let mut get = criterion.benchmark_group("get");
    // In turn over all Pods, a get rarely finds a packed object in the decoded set.
    for (name, pods) in [("repeated", &pods[..PER_NAMESPACE]), ("all in turn", pods)] {
        let (warm, all, mut pods) = (Once::new(), pods, pods.iter().cycle());
        get.bench_function(id(name), |bencher| {
            let held = &cache.0;
            warm.call_once(|| {
                all.iter()
                    .for_each(|pod| drop(held.get(&pod.namespace, &pod.name)))
            });
            bencher.iter(|| {
                pods.next()
                    .and_then(|pod| held.get(&pod.namespace, &pod.name))
                    .expect("a Pod")
            });
        });
    }
    get.bench_function(id("repeated, prebuilt key"), |bencher| {
        let keys: Vec<_> = pods[..PER_NAMESPACE]
            .iter()
            .map(|pod| H::key(&pod.namespace, &pod.name))
            .collect();
        let (held, mut keys) = (&cache.0, keys.iter().cycle());
        bencher.iter(|| {
            keys.next()
                .and_then(|key| held.get_by_key(key))
                .expect("a Pod")
        });
    });
    get.bench_function(id("absent"), |bencher| {
        let held = &cache.0;
        bencher.iter(|| held.get(&pods[0].namespace, black_box("absent")));
    });
    get.finish();

    let selector = H::selector("app", &pods[0].app);
    let mut list = criterion.benchmark_group("list");
    list.sampling_mode(SamplingMode::Flat).sample_size(10);
    let mut bench = |name, read: &dyn Fn() -> usize| {
        list.bench_function(id(name), |bencher| {
            assert!(read() > 0, "{name} finds nothing");
            bencher.iter(read);
        });
    };
    bench("namespace", &|| {
        black_box(cache.0.in_namespace(&pods[0].namespace)).len()
    });
    bench("label", &|| black_box(cache.0.matching(&selector)).len());
    bench("custom resources", &|| black_box(cache.1.all()).len());
    bench("all", &|| black_box(cache.0.all()).len());
}

fn without_a_counterpart(criterion: &mut Criterion, pods: &[workload::Pod]) {
    let cache = LazyCell::new(|| synced::<Cached<Pod>>(Contender::KubeCache));
    criterion.bench_function("get/plain typed decode", |bencher| {
        let texts: Vec<_> = pods.iter().map(workload::Pod::json).collect();
        let mut texts = texts.iter().cycle();
        bencher.iter(|| {
            texts
                .next()
                .map(|text| serde_json::from_str::<Pod>(text).expect("a Pod"))
        });
    });
    criterion.bench_function("get/metadata, all in turn", |bencher| {
        let metadata = cache.0.reader.metadata_view::<PartialObjectMeta<Pod>>();
        let mut pods = pods.iter().cycle();
        bencher.iter(|| {
            pods.next()
                .and_then(|pod| metadata.get(&pod.namespace, &pod.name).ok()?)
                .expect("a Pod")
        });
    });
    criterion.bench_function("list/keys", |bencher| {
        let reader = &cache.0.reader;
        bencher.iter(|| reader.query().keys().expect("it has synced"));
    });
    criterion.bench_function("list/count by a negative selector", |bencher| {
        let reader = &cache.0.reader;
        bencher.iter(|| {
            reader
                .query()
                .labels("tier!=web")
                .count()
                .expect("it has synced")
        });
    });
    criterion.bench_function("list/by an index", |bencher| {
        let (reader, index) = (
            &cache.0.reader,
            Index::path("/spec/serviceAccountName").expect("a path"),
        );
        reader.add_index(&index);
        let read = || {
            reader
                .query()
                .by(&index, &pods[0].app)
                .list()
                .expect("it has synced")
        };
        assert!(!read().is_empty());
        bencher.iter(read);
    });
}
