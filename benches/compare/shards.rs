//! The section `shards`: how evenly replicas share Pods out, and how much one more moves.
//!
//! The replicas are caches in this process. Their Leases and Namespaces are in the crate's test
//! server, and their Pods come from the generator, which ignores `shardSelector`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::Client;
use kube::client::Body;
use kube_cache::testing::ApiServer;
use kube_cache::{Cache, Kind, Replicas, Role};
use serde_json::json;

use crate::feed::Feed;
use crate::load::namespaces;
use crate::loopback;
use crate::protocol::{Contender, Figures};
use crate::sections::Case;
use crate::workload::{PER_NAMESPACE, Pods};

pub const CASE: &str = "shards";
const PATIENCE: Duration = Duration::from_secs(300);

pub fn cases(size: usize) -> Vec<Case> {
    vec![Case::new(CASE, "Pods, shared out among replicas", size).only(&[Contender::KubeCache])]
}

fn client(server: &ApiServer, feed: &Feed) -> Client {
    let (others, pods) = (server.client(), loopback::from_feed(feed.clone()));
    let pods = tower::service_fn(move |request: http::Request<Body>| pods(request.map(drop)));
    let pods = Client::new(pods, "default");
    let route = move |request: http::Request<Body>| {
        let is_of_pods = request.uri().path().ends_with("/pods");
        let client = if is_of_pods { &pods } else { &others }.clone();
        async move { client.send(request).await }
    };
    Client::new(tower::service_fn(route), "default")
}

/// The namespaces in which each replica has Pods, once all have their whole shares.
async fn settled(replicas: &[Cache], pods: usize) -> Result<Vec<BTreeSet<String>>> {
    let is_settled = |cache: &Cache| {
        let health = cache.health();
        let replica = health.replica.as_ref();
        health.is_ready()
            && replica.is_some_and(|r| r.role == Role::Member && r.holders.len() == replicas.len())
    };
    let wait = async {
        while !replicas.iter().all(is_settled) {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    (tokio::time::timeout(PATIENCE, wait).await).context("the replicas do not settle")?;
    let (mut shares, mut held) = (Vec::new(), 0);
    for cache in replicas {
        let keys = cache.reader::<Pod>()?.query().own_share().keys()?;
        held += keys.len();
        let of_pods = keys.into_iter().filter_map(|(namespace, _)| namespace);
        shares.push(
            of_pods
                .map(|name| name.to_string())
                .collect::<BTreeSet<_>>(),
        );
    }
    let distinct = shares.iter().flatten().collect::<BTreeSet<_>>().len();
    ensure!(
        held == pods && distinct == pods.div_ceil(PER_NAMESPACE),
        "the replicas hold {held} Pods in {distinct} namespaces"
    );
    Ok(shares)
}

pub async fn run(pods: usize) -> Result<Figures> {
    let (server, feed) = (ApiServer::new(), Feed::new(Pods::new(pods), 0, true));
    let names = namespaces(pods.div_ceil(PER_NAMESPACE));
    for name in &names {
        server.put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}));
    }
    let (mut replicas, mut figures, mut before) = (Vec::new(), Figures::new(), Vec::new());
    for count in [1, 2, 4, 5] {
        while replicas.len() < count {
            let builder = Cache::builder().kind(Kind::<Pod>::new());
            let builder = builder.replicas(Replicas::shard("default", "bench"));
            replicas.push(builder.start(client(&server, &feed)).await?);
        }
        let shares = settled(&replicas, pods).await?;
        let (mut most_pods, mut most_bytes) = (0, 0);
        for cache in &replicas {
            most_pods = most_pods.max(cache.reader::<Pod>()?.query().own_share().count()?);
            most_bytes = most_bytes.max(cache.health().bytes());
        }
        let stayed = shares.iter().zip(&before);
        let stayed: usize = stayed.map(|(now, was)| now.intersection(was).count()).sum();
        let mut note = |figure, value| figures.insert(format!("{count}.{figure}"), value);
        note("largest", (most_pods * count) as f64 / pods as f64);
        note("bytes", most_bytes as f64);
        note("moved", 1.0 - stayed as f64 / names.len() as f64);
        before = shares;
    }
    Ok(figures)
}
