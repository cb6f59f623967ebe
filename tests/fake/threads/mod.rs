//! The cache on real threads, with commits that are large enough for the blocking pool.
//!
//! Nothing here is timed. A gate holds a commit open for as long as a test likes, so what waits
//! for that commit never ends, and [`PATIENCE`] only turns such a hang into a failure.

mod gate;
mod held_commit;
mod races;

use std::sync::mpsc;
use std::time::{Duration, Instant};

use k8s_openapi::api::core::v1::ConfigMap;
use kube_cache::testing::ApiServer;
use kube_cache::{Builder, Cache, Index, Reader};
use tokio::runtime::Runtime;

use crate::rig::paging;
use crate::support::caches::synced;
use crate::support::objects::{config_map, value_of};

/// A commit of over 256 objects runs on the blocking pool.
const LARGE: usize = 300;
const PATIENCE: Duration = Duration::from_secs(30);

/// A runtime and a server. The test's own thread is no worker, so it outlives a blocked one.
struct Workers {
    runtime: Option<Runtime>,
    workers: usize,
    server: ApiServer,
}

/// Work that has begun on a worker.
struct Pending<T>(mpsc::Receiver<T>, String);

impl<T> Pending<T> {
    #[track_caller]
    fn finish(self) -> T {
        match self.0.recv_timeout(PATIENCE) {
            Ok(result) => result,
            Err(error) => panic!("{}: {error}", self.1),
        }
    }
}

/// Runs `test` with one worker and with several. The namespace `big` holds [`LARGE`] objects.
fn on_each_runtime(test: impl Fn(&Workers)) {
    for workers in [1, 3] {
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(workers).enable_time().build();
        let workers = Workers {
            runtime: Some(runtime.unwrap()),
            workers,
            server: ApiServer::new(),
        };
        workers.fill("first");
        test(&workers);
    }
}

impl Workers {
    fn begin<T: Send + 'static>(
        &self,
        what: &str,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Pending<T> {
        let (done, result) = mpsc::channel();
        let runtime = self.runtime.as_ref().unwrap();
        runtime.spawn(async move { drop(done.send(work.await)) });
        Pending(result, format!("{what}, on {} workers", self.workers))
    }

    #[track_caller]
    fn run<T: Send + 'static>(
        &self,
        what: &str,
        work: impl Future<Output = T> + Send + 'static,
    ) -> T {
        self.begin(what, work).finish()
    }

    fn start(&self, builder: Builder) -> (Cache, Reader<ConfigMap>) {
        let server = self.server.clone();
        let start = async move { synced(builder, server.client()).await };
        let cache = self.run("the start", start);
        let reader = cache.reader().unwrap();
        (cache, reader)
    }

    fn put(&self, key: &str, value: &str) {
        self.server.put(&config_map(key, "", value));
    }

    /// Gives every object of `big` this value.
    fn fill(&self, value: &str) {
        (0..LARGE).for_each(|n| self.put(&format!("big/o{n}"), value));
    }

    /// Starts one commit that gives every object of `big` this value. The watches stay paused.
    fn relist(&self, reader: &Reader<ConfigMap>, value: &str) -> Pending<()> {
        self.server.pause_watches(true);
        self.fill(value);
        let reader = reader.clone();
        let refresh = async move { reader.refresh("big").await.unwrap() };
        self.begin("a relist", refresh)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        // A plain drop would wait for a thread that a failed test has left blocked.
        self.runtime.take().unwrap().shutdown_background();
    }
}

fn by_value() -> Index {
    Index::function(|object: &ConfigMap| [value_of(object).to_owned()])
}

#[track_caller]
fn until(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "waited in vain until {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}
