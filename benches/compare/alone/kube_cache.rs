//! kube-cache as a program of its own, which links no peer.
#![allow(
    dead_code,
    unused_imports,
    reason = "the modules also serve the other contenders"
)]

#[path = "../heap.rs"]
mod heap;
#[path = "../held/mod.rs"]
mod held;
#[path = "../contender/meter.rs"]
mod meter;
#[path = "../protocol.rs"]
mod protocol;
mod session;
#[path = "../widget.rs"]
mod widget;

use std::sync::Arc;

use anyhow::Result;
use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube_cache::controller::Controller;
use kube_cache::{Cache, Kind, Rule};

use protocol::Job;
use session::{CONCURRENCY, Work, error_policy, reconcile};

fn main() -> Result<()> {
    let connect = |config| Ok(kube_cache::http2::Builder::new(config).build()?);
    session::converse::<held::Cached<ConfigMap>>(connect, operate)
}

async fn operate(_: &Job, mut work: Work) -> Result<()> {
    let mut builder = Cache::builder()
        .kind(Kind::<ConfigMap>::new().rule(Rule::new().labels(work.parents())))
        .kind(Kind::<ServiceAccount>::new().rule(Rule::new().on_demand()));
    if !work.job.by_name {
        builder = builder.kind(Kind::<Secret>::new().rule(Rule::new().on_demand()));
    }
    let cache = builder.start(work.client).await?;
    work.client = cache.cached_client();
    let controller = Controller::new(cache.reader::<ConfigMap>()?)
        .owns(cache.reader::<ServiceAccount>()?)
        .track_reads()
        .concurrency(CONCURRENCY);
    let results = controller.run(reconcile, error_policy, Arc::new(work));
    tokio::spawn(results.count());
    Ok(())
}
