//! The section `queue`: how long a change waits behind other work, and what a queued key costs.

use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use kube_cache::testing::ApiServer;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::loopback::{self, Loopback};
use crate::process::Process;
use crate::protocol::Contender::*;
use crate::protocol::{Figures, Job, QueueJob, Scenario};
use crate::sections::Case;
use crate::workload::namespace_of;

/// Every contender has this as a hard limit.
const CONCURRENCY: u16 = 16;
/// How long a reconcile takes where waits are measured.
pub const RECONCILE: Duration = Duration::from_millis(30);
/// Takes 3.75 s to reconcile, which is longer than the probes take to come.
const BACKLOG: usize = 2000;
/// A probe is a new object that says when it was written.
const PROBES: usize = 200;
const BETWEEN_PROBES: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Command {
    Hello,
    /// Starts a controller with its cache, and waits for its first reconcile.
    Work,
    /// Waits until the flood is cached.
    CatchUp,
    /// Waits until all probes have been reconciled, and says how long they waited.
    Waits,
    /// Starts the cache alone, and waits until it is ready.
    Sync,
    /// Starts a controller whose reconciles block, and waits until it has taken in every key.
    Enqueue,
    /// Lets the reconciles go on, and waits until every object has had one.
    Drain,
}

pub fn cases(size: usize) -> Vec<Case> {
    let case = |name, title, scenario, objects| {
        let queue = QueueJob {
            scenario,
            objects,
            probes: PROBES,
            concurrency: CONCURRENCY,
            milliseconds: RECONCILE.as_millis() as u64,
        };
        Case::new(name, title, objects)
            .only(&[KubeCache, KubeRuntime, ControllerRuntime])
            .job(|job| job.queue = Some(queue))
    };
    let flood = "changes in one namespace, and new objects in another";
    let restart = "objects at a restart, and new ones beside them";
    vec![
        case("queue-flood", flood, Scenario::Flood, BACKLOG),
        case("queue-restart", restart, Scenario::Restart, BACKLOG),
        case("queue-few", "keys in a queue", Scenario::Keys, size / 10),
        case("queue-many", "keys in a queue", Scenario::Keys, size),
    ]
}

fn config_map(namespace: &str, name: String, data: Value) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

/// Microseconds by the wall clock, which is the one that two processes share.
pub fn now() -> u64 {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed();
    since_epoch.map_or(0, |time| time.as_micros() as u64)
}

/// Runs one case with one contender, on a server of its own.
pub async fn run(
    job: &Job,
    queue: &QueueJob,
    start: impl AsyncFnOnce(&Job) -> Result<Process>,
) -> Result<Figures> {
    let server = ApiServer::new();
    let fill = |namespace: &dyn Fn(usize) -> String| {
        for index in 0..queue.objects {
            // As long as the name of a Deployment's Pod.
            let name = format!("storefront-7d9c6b5f48-{index:06}");
            server.put(&config_map(&namespace(index), name, json!({})));
        }
    };
    match queue.scenario {
        Scenario::Flood => drop(server.put(&config_map("quiet", "first".into(), json!({})))),
        Scenario::Restart => fill(&|_| "quiet".into()),
        Scenario::Keys => fill(&namespace_of),
    }
    let loopback = Loopback::start(loopback::from_server(&server)).await?;
    let job = Job {
        kubeconfig: loopback.kubeconfig.path().into(),
        ..job.clone()
    };
    let mut process = start(&job).await?;
    let figures = if queue.scenario == Scenario::Keys {
        cost_of_keys(&mut process, queue).await?
    } else {
        process.ask(&Command::Work).await?;
        if queue.scenario == Scenario::Flood {
            fill(&|_| "noisy".into());
            // So that the probes wait for the queue, and not behind the flood in the watch.
            process.ask(&Command::CatchUp).await?;
        }
        let mut ticks = tokio::time::interval(BETWEEN_PROBES);
        for index in 0..queue.probes {
            ticks.tick().await;
            let data = json!({"written": now().to_string()});
            server.put(&config_map("quiet", format!("probe-{index}"), data));
        }
        // Unoptimised, a flood takes so long to arrive that most of it is reconciled by then.
        let reconciled = process.ask(&Command::Hello).await?["reconciled"];
        ensure!(
            reconciled < queue.objects as f64 || cfg!(debug_assertions),
            "the backlog did not outlast the probes"
        );
        process.ask(&Command::Waits).await?
    };
    process.finish().await?;
    Ok(figures)
}

async fn cost_of_keys(process: &mut Process, queue: &QueueJob) -> Result<Figures> {
    let synced = process.ask(&Command::Sync).await?;
    let queued = process.ask(&Command::Enqueue).await?;
    let drained = process.ask(&Command::Drain).await?;
    let reconciled = drained["reconciled"];
    ensure!(
        reconciled == queue.objects as f64,
        "it made {reconciled} reconciles of {} objects",
        queue.objects
    );
    let mut figures = Figures::from([("keys_cpu".into(), queued["cpu"] + drained["cpu"])]);
    if let Some((before, after)) = synced.get("heap").zip(queued.get("heap")) {
        figures.insert("keys_heap".into(), after - before);
    }
    Ok(figures)
}
