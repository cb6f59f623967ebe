//! Changes a running cache from a task on its runtime, as a controller would.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use kube_cache::Rule;
use tokio::runtime::Runtime;
use tokio::time::sleep;

use crate::held::{Cached, Object};
use crate::protocol::{Figures, Job};
use crate::tenants::{self, PACE};

/// Changes that never ended could keep a relist from ending.
const AT_MOST: Duration = Duration::from_secs(10);
/// How many namespaces take turns in leaving the catch-all.
const MOVED: usize = 8;

/// Subscribes, names a namespace and goes back to the job's config, over and over, while `work` runs.
pub fn during<K: Object>(
    runtime: &Runtime,
    held: &Cached<K>,
    job: &Job,
    work: impl FnOnce(),
) -> Result<Figures> {
    let (cache, reader, config) = (
        held.cache.clone(),
        held.reader.clone(),
        Cached::<K>::config(job),
    );
    let (first_unnamed, is_done) = (job.namespaces.len(), Arc::new(AtomicBool::new(false)));
    let stop = is_done.clone();
    let changes = runtime.spawn(async move {
        let (began, mut rounds) = (Instant::now(), 0);
        while !is_done.load(Ordering::Relaxed) && began.elapsed() < AT_MOST {
            let events = reader.subscribe();
            sleep(PACE).await;
            let moved = tenants::namespace(first_unnamed + rounds % MOVED);
            cache.add_namespace(&moved, Rule::new()).await?;
            sleep(PACE).await;
            drop(events);
            sleep(PACE).await;
            cache.reconfigure(config.clone()).await?;
            sleep(PACE).await;
            rounds += 1;
        }
        cache.ready().await?;
        anyhow::Ok(rounds)
    });
    work();
    stop.store(true, Ordering::Relaxed);
    let rounds = runtime.block_on(changes)??;
    ensure!(rounds > 0, "the work was over before the first live change");
    Ok([("live_changes".into(), rounds as f64)].into())
}
