//! The real server that a case runs on, seen from outside.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use http::Request;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::config::Kubeconfig;
use kube::{Api, Client, Config};
use serde_json::json;

use crate::load::create_all;
use crate::workload::{namespace_of, secret_data};

/// The size of the Secret that passes through each watch.
const LARGE_SECRET: usize = 400_000;
/// The size of each Secret of a flood.
const FLOOD_SECRET: usize = 500_000;

/// What the server has counted since it started.
pub struct Requests {
    /// Gets and lists.
    pub of_secrets: f64,
    pub of_children: f64,
    pub watches_of_single_secrets: f64,
}

pub struct Server {
    pub client: Client,
    /// The folders of kube-apiserver and etcd under `/proc`.
    processes: [PathBuf; 2],
}

impl Server {
    pub async fn find(kubeconfig: &Path) -> Result<Self> {
        let kubeconfig = Kubeconfig::read_from(kubeconfig)?;
        let config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
        let port = config.cluster_url.port_u16().context("no port")?;
        let (api_server, flags) = process_with(&format!("--secure-port={port}"))?;
        let mut flags = flags.iter();
        let certs = flags.find_map(|flag| flag.strip_prefix("--cert-dir="));
        let etcd_data = Path::new(certs.context("no folder")?).with_file_name("etcd");
        let etcd_flag = format!("--data-dir={}", etcd_data.display());
        Ok(Self {
            client: config.try_into()?,
            processes: [api_server, process_with(&etcd_flag)?.0],
        })
    }

    /// A collection takes the server longer than most first syncs do. Without this, one would fall
    /// on whichever contender comes when the garbage of the others is due.
    pub async fn collect_garbage(&self) -> Result<()> {
        let request = Request::get("/debug/pprof/heap?gc=1").body(Vec::new().into())?;
        let response = self.client.send(request).await?;
        anyhow::ensure!(response.status().is_success(), "{}", response.status());
        response.into_body().collect_bytes().await?;
        Ok(())
    }

    /// The seconds that all threads of both programs have run.
    pub fn cpu(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for process in &self.processes {
            for thread in std::fs::read_dir(process.join("task"))? {
                let times = std::fs::read_to_string(thread?.path().join("schedstat"))?;
                nanoseconds += times.split(' ').next().context("no time")?.parse::<f64>()?;
            }
        }
        Ok(nanoseconds * 1e-9)
    }

    pub async fn requests(&self) -> Result<Requests> {
        let request = Request::get("/metrics").body(Vec::new())?;
        let metrics = self.client.request_text(request).await?;
        let sum = |parts: &[&str]| -> f64 {
            let lines = metrics.lines();
            lines
                .filter(|line| parts.iter().all(|part| line.contains(part)))
                .filter_map(|line| line.rsplit(' ').next()?.parse::<f64>().ok())
                .sum()
        };
        let reads = |resource| {
            let of = |verb| sum(&["apiserver_request_total{", resource, verb]);
            of(r#"verb="GET""#) + of(r#"verb="LIST""#)
        };
        let secrets = r#"resource="secrets""#;
        Ok(Requests {
            of_secrets: reads(secrets),
            of_children: reads(r#"resource="serviceaccounts""#),
            watches_of_single_secrets: sum(&[
                "apiserver_longrunning_requests{",
                secrets,
                r#"scope="resource""#,
            ]),
        })
    }

    /// Creates this many large Secrets.
    pub async fn flood(&self, count: usize) -> Result<()> {
        let data = secret_data(FLOOD_SECRET);
        let secrets = (0..count).map(|index| {
            let name = format!("release-{index}");
            json!({"metadata": {"namespace": namespace_of(index), "name": name}, "data": data})
        });
        create_all(&self.client, "api/v1", "secrets", secrets).await
    }

    /// Deletes the Secrets of a [`Self::flood`].
    pub async fn drain(&self, count: usize) -> Result<()> {
        for index in 0..count {
            let secrets = Api::<Secret>::namespaced(self.client.clone(), &namespace_of(index));
            let name = format!("release-{index}");
            secrets.delete(&name, &Default::default()).await?;
        }
        Ok(())
    }

    /// Creates a large Secret in each namespace in turn, and deletes it again.
    pub async fn pass_large_secrets(&self, namespaces: &[String]) -> Result<()> {
        let mut bytes = vec![0; LARGE_SECRET];
        fastrand::Rng::with_seed(1).fill(&mut bytes);
        let secret = Secret {
            metadata: ObjectMeta {
                name: Some("large".into()),
                ..ObjectMeta::default()
            },
            data: Some([("archive".into(), ByteString(bytes))].into()),
            ..Secret::default()
        };
        for namespace in namespaces {
            let secrets = Api::<Secret>::namespaced(self.client.clone(), namespace);
            secrets.create(&Default::default(), &secret).await?;
            secrets.delete("large", &Default::default()).await?;
        }
        Ok(())
    }
}

/// The program that was started with `flag`, and all its flags. The shell that watches over it has
/// the same among its own arguments.
fn process_with(flag: &str) -> Result<(PathBuf, Vec<String>)> {
    let mut processes = std::fs::read_dir("/proc")?.filter_map(|entry| {
        let folder = entry.ok()?.path();
        let line = std::fs::read_to_string(folder.join("cmdline")).ok()?;
        let words: Vec<_> = line.split('\0').map(str::to_owned).collect();
        Some((folder, words))
    });
    processes
        .find(|(_, words)| words[0] != "/bin/sh" && words.iter().any(|word| word == flag))
        .with_context(|| format!("no process has the flag {flag}"))
}
