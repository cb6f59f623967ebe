//! What the probes and the metrics say.

use std::sync::OnceLock;

use kube::Resource;
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle, PrometheusRecorder};
use parking_lot::Mutex;

use crate::{Cache, Role, controller::Handle, metrics::Metrics};

/// The upper ends of a histogram's buckets, in seconds.
const BUCKETS: [f64; 10] = [0.005, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0, 30.0, 60.0, 300.0];

#[derive(Default)]
pub(super) struct Exports {
    pub(super) per_namespace: bool,
    pub(super) own: Vec<Box<dyn Fn() -> String + Send + Sync>>,
}

#[derive(Clone, Copy)]
pub(super) enum Phase {
    Starting,
    Running,
    Stopping,
}

pub(super) struct Status {
    exports: Exports,
    phase: Mutex<Phase>,
    cache: OnceLock<Cache>,
    metrics: Mutex<Option<Metrics>>,
    /// It is not the process's recorder, which stays the user's.
    recorder: OnceLock<PrometheusRecorder>,
}

impl Status {
    pub(super) fn new(exports: Exports) -> Self {
        Self {
            exports,
            phase: Mutex::new(Phase::Starting),
            cache: OnceLock::new(),
            metrics: Mutex::default(),
            recorder: OnceLock::new(),
        }
    }

    pub(super) fn enter(&self, phase: Phase) {
        *self.phase.lock() = phase;
    }

    pub(super) fn follow(&self, cache: &Cache) {
        self.cache.get_or_init(|| cache.clone());
        *self.metrics.lock() = Some(match self.exports.per_namespace {
            true => Metrics::new(cache).per_namespace(),
            false => Metrics::new(cache),
        });
    }

    /// No other controller may have this name.
    pub(super) fn add_controller<K: Resource + 'static>(&self, name: &str, handle: &Handle<K>) {
        let mut metrics = self.metrics.lock();
        *metrics = (metrics.take()).and_then(|all| all.controller(name, handle).ok());
    }

    /// The error says why not, in words that name nothing of the cluster's.
    pub(super) fn readiness(&self) -> Result<(), &'static str> {
        let phase = *self.phase.lock();
        match (phase, self.cache.get()) {
            (Phase::Running, Some(cache)) if cache.health().is_serving() => Ok(()),
            (Phase::Running, _) => Err("the cache is not serving"),
            (Phase::Starting, _) => Err("starting"),
            (Phase::Stopping, _) => Err("stopping"),
        }
    }

    /// Brings the series up to date. The recorder holds each duration until then.
    pub(super) fn record(&self) -> PrometheusHandle {
        let recorder = self.recorder.get_or_init(|| {
            // It refuses only an empty list.
            let builder = PrometheusBuilder::new().set_buckets(&BUCKETS);
            builder.unwrap_or_default().build_recorder()
        });
        let replica = self.cache.get().and_then(|cache| cache.health().replica);
        let gauges = [
            (
                "ready",
                "1 if /readyz answers 200, else 0.",
                self.readiness().is_ok(),
            ),
            (
                "leader",
                "1 if this replica leads an election, else 0.",
                replica.is_some_and(|own| own.role == Role::Leader),
            ),
        ];
        metrics::with_local_recorder(recorder, || {
            for (name, help, is_so) in gauges {
                let name = format!("kube_cache_manager_{name}");
                metrics::describe_gauge!(name.clone(), help);
                metrics::gauge!(name).set(u8::from(is_so));
            }
            self.metrics.lock().as_mut().map(Metrics::record);
        });
        recorder.handle().run_upkeep();
        recorder.handle()
    }

    pub(super) fn render(&self) -> String {
        let mut text = self.record().render();
        for own in &self.exports.own {
            for line in own().lines().filter(|line| *line != "# EOF") {
                text.extend([line, "\n"]);
            }
        }
        text
    }
}
