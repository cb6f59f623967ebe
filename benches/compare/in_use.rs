//! Changes objects on a real server, while a contender reads them.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config, ResourceExt};
use serde_json::json;

use crate::process::Process;
use crate::protocol::{Command, Figures, Kind, Second, Written};
use crate::widget::Widget;
use crate::workload::{self, Pods};

/// There is one large Widget for this many Pods.
pub const PODS_PER_WIDGET: usize = 5;
const RESCANS: usize = 41;
const STEADY_SECONDS: usize = 600;
const POD_UPDATES_A_SECOND: usize = 2;
const SECONDS_BETWEEN_WIDGET_UPDATES: usize = 10;
const REQUEUE_SECONDS: usize = 300;

/// The objects of one kind on the server.
struct Objects {
    client: Client,
    resource: ApiResource,
    keys: Vec<(String, String)>,
    rng: fastrand::Rng,
}

impl Objects {
    async fn new(kubeconfig: &Path, kind: Kind, count: usize) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        let (resource, keys) = if kind == Kind::Pods {
            let keys = Pods::new(count).iter().map(|pod| (pod.namespace, pod.name));
            (
                ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&()),
                keys.collect(),
            )
        } else {
            let key = |widget| {
                let widget: DynamicObject = serde_json::from_value(widget)?;
                Ok((widget.namespace().unwrap_or_default(), widget.name_any()))
            };
            let keys = workload::large_widgets(count).map(key);
            (
                ApiResource::erase::<Widget>(&()),
                keys.collect::<Result<_>>()?,
            )
        };
        Ok(Self {
            client: config.try_into()?,
            resource,
            keys,
            rng: fastrand::Rng::with_seed(1),
        })
    }

    /// Changes an annotation of the next object in a seeded order.
    async fn update(&mut self) -> Result<Written> {
        let (namespace, name) = self.keys[self.rng.usize(..self.keys.len())].clone();
        let now = SystemTime::UNIX_EPOCH.elapsed()?.as_micros().to_string();
        let patch = Patch::Merge(json!({"metadata": {"annotations": {"changed": now}}}));
        let api =
            Api::<DynamicObject>::namespaced_with(self.client.clone(), &namespace, &self.resource);
        let written = api.patch(&name, &Default::default(), &patch).await?;
        Ok(Written {
            namespace,
            name,
            version: written.resource_version().context("no version")?,
        })
    }
}

/// Lists with one change between them. `list` is their median time, and `second` that of the second.
pub async fn rescans(
    process: &mut Process,
    kubeconfig: &Path,
    kind: Kind,
    count: usize,
) -> Result<Figures> {
    let (mut objects, mut times) = (Objects::new(kubeconfig, kind, count).await?, Vec::new());
    for _ in 0..RESCANS {
        times.push(
            process
                .ask(&Command::Rescan(objects.update().await?))
                .await?["list"],
        );
    }
    let mut figures = process.ask(&Command::Hello).await?;
    figures.insert("second".into(), times[1]);
    times.sort_by(f64::total_cmp);
    figures.insert("list".into(), times[RESCANS / 2]);
    Ok(figures)
}

/// Ten minutes of a controller's life, as quickly as the contender gets through them.
pub async fn steady(process: &mut Process, kubeconfig: &Path, count: usize) -> Result<Figures> {
    let mut pods = Objects::new(kubeconfig, Kind::Pods, count).await?;
    let mut widgets = Objects::new(kubeconfig, Kind::Widgets, count / PODS_PER_WIDGET).await?;
    let mut cpu = 0.0;
    for now in 0..STEADY_SECONDS {
        let due = pods.keys.iter().skip(now % REQUEUE_SECONDS);
        let mut second = Second {
            requeued: due.step_by(REQUEUE_SECONDS).cloned().collect(),
            pods: Vec::new(),
            widgets: Vec::new(),
        };
        for _ in 0..POD_UPDATES_A_SECOND {
            let written = pods.update().await?;
            // The contender would wait for ever for a version that another has replaced.
            second.pods.retain(|earlier| earlier.name != written.name);
            second.pods.push(written);
        }
        if now % SECONDS_BETWEEN_WIDGET_UPDATES == 0 {
            second.widgets.push(widgets.update().await?);
        }
        cpu += process.ask(&Command::Second(second)).await?["cpu"];
    }
    let mut figures = process.ask(&Command::Hello).await?;
    figures.insert("cpu".into(), cpu);
    Ok(figures)
}
