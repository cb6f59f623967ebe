//! What the contenders that are programs of their own have in common.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::core::v1::{ConfigMap, Secret, ServiceAccount};
use kube::config::Kubeconfig;
use kube::runtime::controller::Action;
use kube::{Api, Client, Config, ResourceExt};
use parking_lot::Mutex;

use crate::held::Held;
use crate::meter::Meter;
use crate::protocol::{BY_NAME_USER, Command, Figures, Job, OperatorJob};

pub const CONCURRENCY: u16 = 16;

/// What the reconciles have read.
#[derive(Default)]
pub struct Progress {
    hasher: RandomState,
    /// The hash of each parent's name with that of its Secret's version, and how often one was new.
    seen: Mutex<(HashMap<u64, u64>, usize)>,
}

impl Progress {
    pub fn note(&self, parent: &ConfigMap, secret: Option<&Secret>) -> Action {
        let version = secret.map(|secret| &secret.metadata.resource_version);
        let version = self.hasher.hash_one(version);
        let (seen, news) = &mut *self.seen.lock();
        let before = seen.insert(self.hasher.hash_one(&parent.metadata.name), version);
        *news += usize::from(before != Some(version));
        Action::await_change()
    }
}

pub struct Work {
    pub client: Client,
    pub job: OperatorJob,
    pub progress: Arc<Progress>,
}

impl Work {
    /// The label selector of the parents.
    pub fn parents(&self) -> &'static str {
        if self.job.by_name { "few=true" } else { "few" }
    }
}

/// A reconciler as people write it, which knows of no cache.
pub async fn reconcile(parent: Arc<ConfigMap>, work: Arc<Work>) -> kube::Result<Action> {
    let namespace = parent.namespace().unwrap_or_default();
    let secrets = Api::<Secret>::namespaced(work.client.clone(), &namespace);
    let secret = match parent.data.as_ref().and_then(|data| data.get("secret")) {
        Some(name) => Some(secrets.get(name).await?),
        None => None,
    };
    let children = Api::<ServiceAccount>::namespaced(work.client.clone(), &namespace);
    for number in 0..work.job.children {
        let name = format!("{}-{number}", parent.name_any());
        children.get(&name).await?;
    }
    Ok(work.progress.note(&parent, secret.as_ref()))
}

pub fn error_policy<C>(_: Arc<ConfigMap>, error: &kube::Error, _: Arc<C>) -> Action {
    eprintln!("a reconcile failed: {error}");
    std::process::exit(1)
}

/// Carries out the benchmark's commands. `operate` starts the controller, and returns.
pub fn converse<H: Held<ConfigMap>>(
    connect: fn(Config) -> Result<Client>,
    operate: impl AsyncFn(&Job, Work) -> Result<()>,
) -> Result<()> {
    let job = std::env::args().nth(2);
    let job: Job = serde_json::from_str(&job.context("the benchmark `compare` runs this")?)?;
    if !job.uncounted {
        crate::heap::start_counting();
    }
    let runtime = tokio::runtime::Runtime::new()?;
    let client = runtime.block_on(async {
        let kubeconfig = Kubeconfig::read_from(&job.kubeconfig)?;
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        if job.operator.is_some_and(|operator| operator.by_name) {
            config.auth_info.impersonate = Some(BY_NAME_USER.into());
        }
        connect(config)
    })?;
    let progress = Arc::new(Progress::default());
    let (mut operator, mut held) = (job.operator, None);
    let mut carry_out = |command| {
        match command {
            Command::Hello => {}
            Command::Sync => held = Some(runtime.block_on(H::sync(client.clone(), &job))?.0),
            Command::Control(news) => {
                if let Some(operator) = operator.take() {
                    let work = Work {
                        client: client.clone(),
                        job: operator,
                        progress: progress.clone(),
                    };
                    runtime.block_on(operate(&job, work))?;
                }
                while progress.seen.lock().1 < news {
                    std::thread::sleep(Duration::from_millis(20));
                }
            }
            Command::Count => {
                let objects = held.as_ref().map_or(0, H::loaded) + progress.seen.lock().0.len();
                return Ok([("objects".into(), objects as f64)].into());
            }
            other => bail!("{other:?} is not for this program"),
        }
        Ok(Figures::new())
    };
    let lines = std::io::stdin().lines();
    let mut meter = Meter::new(!job.uncounted);
    for line in lines {
        let command = serde_json::from_str(&line?)?;
        let mut figures = meter.measure(true, || carry_out(command))?;
        figures.insert("pid".into(), std::process::id().into());
        println!("{}", serde_json::to_string(&figures)?);
    }
    std::process::exit(0)
}
