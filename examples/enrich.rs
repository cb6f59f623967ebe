//! A node's agent, which turns a Pod's IP or uid into its namespace, name and top workload. It also
//! knows a Pod that has just ended, whose last log lines are still on their way.
//!
//! It answers each line of its input with a line of JSON, and connects as kubectl does.
//!
//! ```sh
//! echo 10.0.0.7 | cargo run --example enrich -- node-1
//! ```

use std::{net::IpAddr, time::Duration};

use anyhow::Context;
use k8s_openapi::api::core::v1::Pod;
use kube_cache::{Cache, Error, Kind, Object, Reader, Rule};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

const ADDRESSES: &str = "/status/podIPs/*/ip";

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let node = std::env::args().nth(1).context("usage: enrich NODE")?;
    let on_this_node = Rule::new().fields(format!("spec.nodeName={node}")).keep([
        ADDRESSES,
        "/status/phase",
        "/spec/hostNetwork",
    ]);
    // The server sends only the metadata of workloads, of which the cache keeps the owners.
    let workloads = Rule::new()
        .metadata_only()
        .keep(["/metadata/ownerReferences"]);
    let cache = Cache::builder()
        .defaults(Rule::new().keep_deleted(Duration::from_secs(60)))
        .kind(Kind::<Pod>::new().rule(on_this_node))
        .kind(Kind::named("*.apps").rule(workloads.clone()))
        .kind(Kind::named("*.batch").rule(workloads))
        .exclude_kinds(["controllerrevisions.apps"])
        .start(kube_cache::http2::client(kube::Config::infer().await?)?)
        .await?;
    cache.ready().await?;

    let pods = cache.reader::<Pod>()?;
    let mut lines = BufReader::new(tokio::io::stdin()).lines();
    while let Some(line) = lines.next_line().await? {
        let answer =
            find(&pods, line.trim()).and_then(|pod| pod.as_ref().map(describe).transpose());
        match answer {
            Ok(answer) => println!("{}", json!(answer)),
            Err(error) => println!("{}", json!({"error": error.to_string()})),
        }
    }
    Ok(())
}

fn find(pods: &Reader<Pod>, key: &str) -> kube_cache::Result<Option<Object<Pod>>> {
    let query = pods.query().with_deleted();
    let Ok(address) = key.parse::<IpAddr>() else {
        return Ok(query.uid(key).objects()?.into_iter().next());
    };
    // A Pod on the host's network has the node's address.
    let query = query
        .at(ADDRESSES, address.to_string())
        .fields("spec.hostNetwork=false");
    let mut found = query.objects()?;
    // The living come first. A finished one still shows its address, which another may have by now.
    found.sort_by_cached_key(|pod| {
        let phase = pod.value_at::<String>("/status/phase").ok().flatten();
        matches!(phase.as_deref(), Some("Succeeded" | "Failed")) || pod.is_deleted()
    });
    Ok(found.into_iter().next())
}

fn describe(pod: &Object<Pod>) -> kube_cache::Result<Value> {
    let workload = match pod.root() {
        Ok(root) => json!({"kind": root.kind(), "name": root.name()}),
        // An owner that is gone or not cached is still known by name, but may have owners of its own.
        Err(Error::MissingOwner { owner, .. }) => {
            json!({"kind": owner.kind, "name": owner.name, "mayHaveOwners": true})
        }
        Err(error) => return Err(error),
    };
    Ok(json!({
        "namespace": pod.namespace(),
        "name": pod.name(),
        "deleted": pod.is_deleted(),
        "workload": workload,
    }))
}
