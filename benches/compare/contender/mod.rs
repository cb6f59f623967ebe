//! A Rust contender's process: it carries out commands, and answers each with what it cost.

mod additions;
mod cached_client;
mod client;
mod every_kind;
mod holds;
mod in_use;
mod kinds;
mod lists;
mod live;
mod meter;
mod queue;
mod reads;

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret};
use kube::Client;
use tokio::runtime::{Builder, Runtime};

use crate::held::{Cached, Held, Object, Stores};
use crate::protocol::{Command, Contender, Figures, Job, Kind};
use crate::widget::Widget;
use every_kind::EveryKind;
use holds::Holds;
use kinds::Kinds;
use meter::Meter;

pub fn main(job: &Job) -> Result<()> {
    if let Some(queue) = &job.queue {
        return queue::main(job, queue);
    }
    if let Some(client) = job.client {
        return cached_client::main(job, client);
    }
    match job.kind {
        Kind::Pods => of_kind::<Pod>(job),
        Kind::ConfigMaps => of_kind::<ConfigMap>(job),
        Kind::Secrets => of_kind::<Secret>(job),
        Kind::Widgets => of_kind::<Widget>(job),
    }
}

fn of_kind<K: Object>(job: &Job) -> Result<()> {
    match job.contender {
        Contender::KubeCache | Contender::KubeCacheTuned | Contender::KubeCacheDecoded => {
            converse::<K, Cached<K>>(job)
        }
        Contender::KubeRuntime | Contender::KubeRuntimeTuned => converse::<K, Stores<K>>(job),
        other => bail!("{} is another program", other.title()),
    }
}

fn converse<K: Object, H: Held<K>>(job: &Job) -> Result<()> {
    if !job.uncounted {
        crate::heap::start_counting();
    }
    let runtime = if job.holds {
        Arc::new(Holds::runtime()?)
    } else if job.simulated_clock {
        in_use::runtime()?
    } else {
        Arc::new(Builder::new_multi_thread().enable_all().build()?)
    };
    let client = runtime.block_on(client::connect(job))?;
    let holds = job.holds.then(|| Holds::watch(&runtime));
    let mut session = Session::<K, H> {
        job,
        runtime: &runtime,
        client,
        held: None,
        widgets: None,
        kinds: None,
        every_kind: None,
    };
    let lines = std::io::stdin().lines();
    let mut meter = Meter::new(!job.uncounted);
    for line in lines {
        let command = serde_json::from_str(&line?)?;
        let is_busy = matches!(
            command,
            Command::TimeBusyGets(_) | Command::Count | Command::Rescan(_) | Command::Second(_)
        );
        let mut figures = meter.measure(!is_busy, || session.carry_out(command))?;
        figures.extend(holds.iter().flat_map(Holds::take));
        figures.insert("tasks".into(), runtime.metrics().num_alive_tasks() as f64);
        let requests = client::REQUESTS.swap(0, Ordering::Relaxed);
        figures.extend(
            job.counts_requests
                .then(|| ("requests".into(), requests as f64)),
        );
        figures.insert("pid".into(), std::process::id().into());
        println!("{}", serde_json::to_string(&figures)?);
    }
    // Freeing gigabytes object by object would only lengthen the run and blur a profile.
    std::process::exit(0)
}

struct Session<'a, K: Object, H: Held<K>> {
    job: &'a Job,
    runtime: &'a Runtime,
    client: Client,
    held: Option<H>,
    widgets: Option<H::Widgets>,
    kinds: Option<Kinds>,
    every_kind: Option<EveryKind>,
}

impl<K: Object, H: Held<K>> Session<'_, K, H> {
    fn held(&self) -> Result<&H> {
        self.held.as_ref().context("nothing is cached yet")
    }

    fn carry_out(&mut self, command: Command) -> Result<Figures> {
        let (client, job) = (self.client.clone(), self.job);
        match command {
            Command::Hello => {}
            Command::Rest => std::thread::sleep(3 * client::BRIEF_IDLE),
            Command::Sync => {
                let _busy = job.busy.then(|| holds::keep_busy(self.runtime));
                let (held, widgets) = self.runtime.block_on(H::sync(client, job))?;
                (self.held, self.widgets) = (Some(held), widgets);
            }
            Command::Control(objects) => {
                let reconciled = Arc::new(AtomicUsize::new(0));
                self.held = Some(self.runtime.block_on(H::control(
                    client,
                    job,
                    reconciled.clone(),
                ))?);
                wait_until(|| reconciled.load(Ordering::Relaxed) >= objects);
            }
            Command::Count => {
                let of_all = self.every_kind.as_ref().map(EveryKind::count);
                if let Some(count) = self.kinds.as_ref().map(Kinds::count).or(of_all) {
                    return Ok([("objects".into(), count as f64)].into());
                }
                return Ok([("objects".into(), self.held()?.loaded() as f64)].into());
            }
            Command::Hold(objects) => {
                let held = self.held()?;
                wait_until(|| held.loaded() == objects);
            }
            Command::Lists { count, at_once } => {
                lists::list(&self.held()?.ours()?.reader, count, at_once)?;
            }
            Command::Read => {
                let held = self.held()?;
                for (namespace, name) in held.names() {
                    black_box(
                        held.get(&namespace, &name)
                            .context("a listed object is missing")?,
                    );
                }
            }
            Command::Scan => drop(black_box(self.held()?.all())),
            Command::Iterate => self.held()?.for_each(|object| drop(black_box(object))),
            Command::Rescan(written) => return Ok(in_use::rescan(self.held()?, &written)),
            Command::Second(second) => {
                let widgets = self.widgets.as_ref().context("no Widgets")?;
                in_use::second(self.runtime, self.held()?, widgets, &second)?;
            }
            Command::Pass(seconds) => in_use::pass(self.runtime, seconds)?,
            Command::Health => {
                let ours = self.held.as_ref().and_then(|held| held.ours().ok());
                let of_kinds = self.kinds.as_ref().and_then(Kinds::cache);
                let cache = ours.map(|ours| &ours.cache).or(of_kinds);
                let bytes = cache.map(|cache| ("bytes".into(), cache.health().bytes() as f64));
                return Ok(bytes.into_iter().collect());
            }
            Command::SyncKinds(count) => {
                self.kinds = Some(self.runtime.block_on(Kinds::sync(client, job, count))?);
            }
            Command::SyncEveryKind => {
                self.every_kind = Some(self.runtime.block_on(EveryKind::sync(client, job))?);
            }
            Command::TimeTree => return self.every_kind.as_ref().context("no cache")?.time_tree(),
            Command::SyncShowingRows => {
                let began = Instant::now();
                let (held, shown) = self.runtime.block_on(H::sync_showing_rows(client, job))?;
                self.held = Some(held);
                return Ok([("first_row".into(), (shown - began).as_secs_f64())].into());
            }
            Command::Drop => {
                let _runtime = self.runtime.enter();
                (self.held, self.widgets, self.kinds) = (None, None, None);
                // A runtime of one thread ends its tasks only while someone waits on it.
                self.runtime.block_on(async {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                });
            }
            Command::Follow {
                namespace,
                name,
                version,
            } => {
                let (held, version) = (self.held()?, Some(version));
                let is_shown = || {
                    held.get(&namespace, &name)
                        .is_some_and(|seen| seen.meta().resource_version == version)
                };
                if job.live_changes {
                    return live::during(self.runtime, held.ours()?, job, || wait_until(is_shown));
                }
                wait_until(is_shown);
            }
            Command::Await(namespace) => {
                let held = self.held()?.ours()?;
                wait_until(|| held.serves(&namespace));
            }
            Command::TimeAdditions => {
                return additions::time(self.runtime, self.held()?.ours()?, job.namespaces.len());
            }
            Command::Cover(namespaces) => {
                self.runtime.block_on(self.held()?.cover(&Job {
                    namespaces,
                    ..job.clone()
                }))?;
            }
            Command::TimeReads(pods) => {
                return reads::quiet(
                    self.held()?,
                    self.widgets.as_ref().context("no Widgets")?,
                    pods,
                );
            }
            Command::TimeBusyGets(pods) => return reads::busy(self.held()?, pods),
        }
        Ok(Figures::new())
    }
}

/// Polls, since a subscription would add work that is not the same for all contenders.
fn wait_until(done: impl Fn() -> bool) {
    while !done() {
        std::thread::sleep(Duration::from_millis(20));
    }
}
