//! The cache's health and the controller's stats, as Prometheus metrics.

use std::{fmt, sync::atomic::AtomicU64};

use kube_cache::{Health, Role, controller::Stats};
use prometheus_client::{
    encoding::text::encode,
    metrics::{counter::Counter, family::Family, gauge::ConstGauge, gauge::Gauge},
    registry::Registry,
};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

pub fn render(health: &Health, stats: &Stats) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("app_operator");

    let is_leader = health.replica.iter().any(|own| own.role == Role::Leader);
    let queued = stats.queued_high + stats.queued_low;
    for (name, help, value) in [
        ("leader", "1 if this replica leads", usize::from(is_leader)),
        ("queued", "Apps that wait for their turn", queued),
        ("running", "Reconciles under way", stats.running),
        ("cache_bytes", "Size of the cache", health.bytes()),
    ] {
        registry.register(name, help, ConstGauge::new(value));
    }

    let reconciles = Family::<_, Counter>::default();
    for (result, count) in [
        ("success", stats.succeeded),
        ("error", stats.failed + stats.timed_out + stats.panicked),
    ] {
        reconciles
            .get_or_create(&[("result", result)])
            .inc_by(count);
    }
    registry.register("reconciles", "Reconciles that have ended", reconciles);

    let branches = Family::<_, Gauge<u64, AtomicU64>>::default();
    for branch in &health.branches {
        let labels = [
            ("kind", branch.kind.clone()),
            ("state", branch.state.to_string()),
        ];
        branches.get_or_create(&labels).inc();
    }
    registry.register(
        "branches",
        "Tenants in which a kind is in a state",
        branches,
    );

    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text)
}
