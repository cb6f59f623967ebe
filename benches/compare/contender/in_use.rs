//! A contender's side of the cases in which objects change between reads.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use kube::ResourceExt;
use tokio::runtime::{Builder, Runtime};

use super::meter::process_cpu;
use crate::held::{Held, Object};
use crate::protocol::{Figures, Second, Written};
use crate::widget::Widget;

/// A runtime whose clock can be moved on, which only one with a single thread allows.
pub fn runtime() -> Result<Arc<Runtime>> {
    let runtime = Arc::new(Builder::new_current_thread().enable_all().build()?);
    let driven = runtime.clone();
    std::thread::spawn(move || driven.block_on(std::future::pending::<()>()));
    Ok(runtime)
}

fn skip_a_second(runtime: &Runtime) -> Result<()> {
    Ok(runtime.block_on(runtime.spawn(async {
        tokio::time::pause();
        tokio::time::advance(Duration::from_secs(1)).await;
        tokio::time::resume();
    }))?)
}

pub fn pass(runtime: &Runtime, seconds: u64) -> Result<()> {
    for _ in 0..seconds {
        skip_a_second(runtime)?;
        // A request that is under way must have the time to be answered, and work the time to end.
        let mut is_busy = true;
        while is_busy {
            let before = process_cpu();
            std::thread::sleep(Duration::from_millis(20));
            is_busy = process_cpu() - before > 0.005;
        }
    }
    Ok(())
}

fn wait_for<K: Object>(held: &impl Held<K>, written: &Written) {
    while !held.shows(written) {
        std::thread::sleep(Duration::from_millis(1));
    }
}

pub fn rescan<K: Object>(held: &impl Held<K>, written: &Written) -> Figures {
    wait_for(held, written);
    let began = Instant::now();
    drop(black_box(held.all()));
    [("list".into(), began.elapsed().as_secs_f64())].into()
}

pub fn second<K: Object>(
    runtime: &Runtime,
    pods: &impl Held<K>,
    widgets: &impl Held<Widget>,
    second: &Second,
) -> Result<()> {
    second.widgets.iter().for_each(|new| wait_for(widgets, new));
    for written in &second.pods {
        wait_for(pods, written);
        let pod = pods.get(&written.namespace, &written.name);
        let pod = pod.context("a Pod is missing")?;
        let app = pod.labels().get("app").context("a Pod has no app")?;
        let all = widgets.all();
        black_box(all.iter().filter(|widget| widget.spec.app == *app).count());
    }
    for (namespace, name) in &second.requeued {
        black_box(pods.get(namespace, name).context("a Pod is missing")?);
    }
    skip_a_second(runtime)
}
