//! The section `client`: what a get through the cached client costs, and what tracked reads do.
//!
//! No peer has either, so only kube-cache runs. Its process has the API server in it, which is idle
//! while anything is measured.

use anyhow::Result;

use crate::process::Process;
use crate::protocol::{ClientJob, Contender, Figures};
use crate::sections::Case;

/// How many objects the gets go round.
pub const GOTTEN: usize = 1000;

pub fn cases(size: usize) -> Vec<Case> {
    let case = |name, title, objects, client| {
        Case::new(name, title, objects)
            .only(&[Contender::KubeCache])
            .job(|job| job.client = Some(client))
    };
    let tracking = |name, objects| {
        let title = "objects with three tracked reads each";
        case(name, title, objects, ClientJob::Tracking(objects))
    };
    vec![
        case(
            "client-pods",
            "Pods, by the cached client",
            GOTTEN,
            ClientJob::PodGets,
        ),
        case(
            "client-configmaps",
            "ConfigMaps, by the cached client",
            GOTTEN,
            ClientJob::ConfigMapGets,
        ),
        tracking("client-few", size / 10),
        tracking("client-many", size),
    ]
}

pub async fn run(mut process: Process) -> Result<Figures> {
    let figures = process.ask(&"measure").await?;
    process.finish().await?;
    Ok(figures)
}
