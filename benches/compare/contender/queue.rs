//! A Rust contender in the section `queue`.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use futures::{StreamExt, stream};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::{self, ObjectRef, Store};
use kube::runtime::watcher;
use kube::{Api, Client};
use kube_cache::controller::Controller;
use kube_cache::{Cache, Kind};
use parking_lot::Mutex;
use tokio::runtime::Runtime;
use tokio::sync::Semaphore;

use super::meter::Meter;
use super::{client, wait_until};
use crate::protocol::{Contender, Figures, Job, QueueJob, Scenario};
use crate::queue::{Command, now};

/// What the reconciles share.
struct Work {
    job: QueueJob,
    /// Reconciles of [`Scenario::Keys`] wait until it is closed.
    barrier: Semaphore,
    started: AtomicUsize,
    /// Of the probes, in seconds.
    waits: Mutex<Vec<f64>>,
}

async fn reconcile(object: Arc<ConfigMap>, work: Arc<Work>) -> Result<Action, Infallible> {
    let written = object.data.as_ref().and_then(|data| data.get("written"));
    if let Some(written) = written.and_then(|written| written.parse().ok()) {
        let wait = Duration::from_micros(now().saturating_sub(written));
        work.waits.lock().push(wait.as_secs_f64());
    }
    work.started.fetch_add(1, Relaxed);
    match work.job.scenario {
        Scenario::Keys => drop(work.barrier.acquire().await),
        _ => tokio::time::sleep(Duration::from_millis(work.job.milliseconds)).await,
    }
    Ok(Action::await_change())
}

fn error_policy(_: Arc<ConfigMap>, error: &Infallible, _: Arc<Work>) -> Action {
    match *error {}
}

enum Synced {
    Ours(Cache),
    Theirs(Store<ConfigMap>),
}

struct Session {
    is_ours: bool,
    client: Client,
    work: Arc<Work>,
    synced: Option<Synced>,
}

pub fn main(job: &Job, queue: &QueueJob) -> Result<()> {
    if !job.uncounted {
        crate::heap::start_counting();
    }
    let runtime = Runtime::new()?;
    let mut session = Session {
        is_ours: job.contender == Contender::KubeCache,
        client: runtime.block_on(client::connect(job))?,
        work: Arc::new(Work {
            job: queue.clone(),
            barrier: Semaphore::new(0),
            started: AtomicUsize::new(0),
            waits: Mutex::default(),
        }),
        synced: None,
    };
    let mut meter = Meter::new(!job.uncounted);
    for line in std::io::stdin().lines() {
        let command = serde_json::from_str(&line?)?;
        let settles = queue.scenario == Scenario::Keys;
        let mut figures =
            meter.measure(settles, || runtime.block_on(session.carry_out(command)))?;
        figures.insert(
            "reconciled".into(),
            session.work.started.load(Relaxed) as f64,
        );
        figures.insert("pid".into(), std::process::id().into());
        println!("{}", serde_json::to_string(&figures)?);
    }
    std::process::exit(0)
}

impl Session {
    /// It may block, since the runtime's workers are other threads.
    async fn carry_out(&mut self, command: Command) -> Result<Figures> {
        let work = self.work.clone();
        let started = || work.started.load(Relaxed);
        match command {
            Command::Hello => {}
            Command::Work => {
                self.control().await?;
                wait_until(|| started() > 0);
            }
            Command::CatchUp => match self.synced.as_ref().context("nothing is cached yet")? {
                Synced::Ours(cache) => {
                    wait_until(|| cache.health().branches[0].objects > work.job.objects);
                }
                Synced::Theirs(store) => wait_until(|| store.len() > work.job.objects),
            },
            Command::Waits => {
                wait_until(|| work.waits.lock().len() >= work.job.probes);
                let mut waits = work.waits.lock();
                waits.sort_by(f64::total_cmp);
                let rank = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1];
                return Ok([("wait_p50".into(), rank(50)), ("wait_p99".into(), rank(99))].into());
            }
            Command::Sync => self.synced = Some(self.sync().await?),
            Command::Enqueue => self.enqueue()?,
            Command::Drain => {
                work.barrier.close();
                wait_until(|| started() >= work.job.objects);
            }
        }
        Ok(Figures::new())
    }

    async fn cache(&self) -> Result<Cache> {
        let builder = Cache::builder().kind(Kind::<ConfigMap>::new());
        Ok(builder.start(self.client.clone()).await?)
    }

    fn our_controller(&self, cache: &Cache) -> Result<Controller<ConfigMap>> {
        Ok(Controller::new(cache.reader()?).concurrency(self.work.job.concurrency))
    }

    fn their_config(&self) -> controller::Config {
        controller::Config::default().concurrency(self.work.job.concurrency)
    }

    async fn control(&mut self) -> Result<()> {
        let work = self.work.clone();
        if self.is_ours {
            let cache = self.cache().await?;
            let results = self
                .our_controller(&cache)?
                .run(reconcile, error_policy, work);
            tokio::spawn(results.count());
            self.synced = Some(Synced::Ours(cache));
        } else {
            let all = Api::all(self.client.clone());
            let controller = controller::Controller::new(all, watcher::Config::default());
            let controller = controller.with_config(self.their_config());
            self.synced = Some(Synced::Theirs(controller.store()));
            tokio::spawn(controller.run(reconcile, error_policy, work).count());
        }
        Ok(())
    }

    async fn sync(&self) -> Result<Synced> {
        if self.is_ours {
            let cache = self.cache().await?;
            cache.ready().await?;
            return Ok(Synced::Ours(cache));
        }
        let (store, writer) = reflector::store();
        let events = watcher(Api::all(self.client.clone()), watcher::Config::default());
        tokio::spawn(reflector::reflector(writer, events).count());
        store.wait_until_ready().await?;
        Ok(Synced::Theirs(store))
    }

    fn enqueue(&self) -> Result<()> {
        let (work, objects) = (self.work.clone(), self.work.job.objects);
        match self.synced.as_ref().context("nothing is cached yet")? {
            Synced::Ours(cache) => {
                let controller = self.our_controller(cache)?;
                let handle = controller.handle();
                tokio::spawn(controller.run(reconcile, error_policy, work).count());
                wait_until(|| {
                    let stats = handle.stats();
                    stats.queued_low + stats.running >= objects
                });
            }
            // kube-runtime's `Controller` is this over a watch of its own, whose cost would be mixed in.
            Synced::Theirs(store) => {
                let taken = Arc::new(AtomicUsize::new(0));
                let counter = taken.clone();
                let keys = stream::iter(store.state()).map(move |object| {
                    counter.fetch_add(1, Relaxed);
                    Ok::<_, Infallible>(ObjectRef::from_obj(&*object))
                });
                let spawned = |object, work| {
                    let task = tokio::spawn(reconcile(object, work));
                    Box::pin(async { task.await.expect("it does not panic") })
                };
                let (keys, config) = (keys.chain(stream::pending()), self.their_config());
                let results =
                    controller::applier(spawned, error_policy, work, store.clone(), keys, config);
                tokio::spawn(results.count());
                wait_until(|| taken.load(Relaxed) >= objects);
            }
        }
        Ok(())
    }
}
