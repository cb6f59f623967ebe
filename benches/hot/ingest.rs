//! From the server's bytes to a store that answers.

use std::time::{Duration, Instant};

use criterion::{Criterion, SamplingMode, Throughput};
use k8s_openapi::api::core::v1::Pod;

use crate::held::{Cached, Held, Stores};
use crate::protocol::{Contender, Job};
use crate::replay::Replay;
use crate::workload::Pods;

const PODS: usize = 2000;

#[derive(Clone, Copy, PartialEq)]
enum Input {
    PagedList,
    StreamingList,
    Events,
}

pub fn benches(criterion: &mut Criterion) {
    for (name, input) in [
        ("paged list", Input::PagedList),
        ("streaming list", Input::StreamingList),
        ("events", Input::Events),
    ] {
        let streaming = input == Input::StreamingList;
        let replay = Replay::new(Pods::new(PODS), 0, streaming);
        let mut group = criterion.benchmark_group(format!("ingest/{name}"));
        group
            .throughput(Throughput::Elements(PODS as u64))
            .sampling_mode(SamplingMode::Flat)
            .sample_size(10);
        let mut bench = |contender: Contender, time: fn(&Replay, &Job, Input) -> Duration| {
            let job = Job {
                contender,
                streaming,
                ..Job::default()
            };
            group.bench_function(contender.title(), |bencher| {
                bencher.iter_custom(|times| (0..times).map(|_| time(&replay, &job, input)).sum());
            });
        };
        bench(Contender::KubeCache, time::<Cached<Pod>>);
        bench(Contender::KubeCacheDecoded, time::<Cached<Pod>>);
        bench(Contender::KubeRuntime, time::<Stores<Pod>>);
    }
}

/// Each go has its own runtime, whose end stops the watch and frees the store.
fn time<H: Held<Pod>>(replay: &Replay, job: &Job, input: Input) -> Duration {
    crate::runtime().block_on(async {
        let (client, release) = replay.client();
        let began = Instant::now();
        let (held, _) = H::sync(client, job).await.expect("it syncs");
        if input != Input::Events {
            return began.elapsed();
        }
        let (last, version) = replay.last_update();
        let version = Some(version.to_string());
        let began = Instant::now();
        release.notify_one();
        while held
            .get(&last.namespace, &last.name)
            .is_none_or(|pod| pod.metadata.resource_version != version)
        {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        began.elapsed()
    })
}
