//! The hot paths under criterion, beside kube-runtime's `Store` where it has a counterpart.

// These are shared with the other benchmark, which uses more of them.
#[allow(dead_code)]
#[path = "../compare/feed.rs"]
mod feed;
#[allow(dead_code)]
#[path = "../compare/held/mod.rs"]
mod held;
#[allow(dead_code)]
#[path = "../compare/protocol.rs"]
mod protocol;
#[path = "../compare/widget.rs"]
mod widget;
#[allow(dead_code)]
#[path = "../workload/mod.rs"]
mod workload;

mod ingest;
mod plan;
mod read;
mod replay;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(20)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2));
    targets = read::benches, ingest::benches, plan::benches
}
criterion_main!(benches);

fn runtime() -> tokio::runtime::Runtime {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .expect("a runtime")
}
