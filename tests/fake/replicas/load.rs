//! Replicas on a server that is overloaded, or away for a while.

use std::sync::Arc;

use futures::StreamExt;
use http_body_util::{BodyExt, StreamBody};
use kube::{Client, client::Body};
use kube_cache::{Cache, Replicas, Role, State, testing::ApiServer, testing::Fault};
use tokio::{sync::Semaphore, time::sleep};

use super::Cluster;
use crate::rig::{is_list, numbered, seconds};
use crate::support::caches::{builder, changes, synced, told};

/// Queues all requests but watches for the seats, which a list of ConfigMaps keeps for 20 s.
fn with_seats(server: &ApiServer, seats: &Arc<Semaphore>) -> Client {
    let (upstream, seats) = (server.client(), seats.clone());
    let relay = move |request: http::Request<Body>| {
        let (upstream, seats) = (upstream.clone(), seats.clone());
        async move {
            let uri = request.uri().to_string();
            let seat = seats.acquire_owned().await;
            let is_slow = uri.contains("configmaps?limit=500");
            let response = upstream.send(request).await?;
            Ok::<_, kube::Error>(response.map(|body| {
                let rest = async move {
                    sleep(seconds(if is_slow { 20 } else { 0 })).await;
                    drop(seat);
                    body.into_data_stream()
                        .map(|data| data.map(http_body::Frame::data))
                };
                StreamBody::new(futures::stream::once(rest).flatten())
            }))
        }
    };
    Client::new(tower::service_fn(relay), "default")
}

#[tokio::test(start_paused = true)]
async fn the_lists_of_replicas_that_start_do_not_depose_the_leader() {
    let (server, seats) = (ApiServer::new(), Arc::new(Semaphore::new(10)));
    let start = async |yaml: &str| {
        let builder = builder(yaml).replicas(Replicas::elect("default", "lock"));
        builder.start(with_seats(&server, &seats)).await.unwrap()
    };
    let role = |cache: &Cache| cache.health().replica.unwrap().role;
    let leader = start("kinds: [secrets]").await;
    sleep(seconds(5)).await;
    let yaml = format!(
        "{{namespaces: {:?}, kinds: [configmaps]}}",
        numbered("n", 40)
    );
    let others = futures::future::join_all([(); 3].map(|()| start(&yaml))).await;
    for _ in 0..10_000 {
        assert_eq!(role(&leader), Role::Leader);
        sleep(seconds(1) / 10).await;
    }
    assert!(others.iter().all(|cache| cache.health().is_ready()));
}

#[tokio::test(start_paused = true)]
async fn lists_run_side_by_side_again_once_leases_are_answered_in_time() {
    let server = ApiServer::new();
    server.intercept(|request| match request.resource() {
        "leases" => Some(Fault::delay(seconds(3))),
        _ => is_list(request).then(|| Fault::delay(seconds(5))),
    });
    let yaml = format!(
        "{{namespaces: {:?}, kinds: [configmaps]}}",
        numbered("n", 16)
    );
    let builder = builder(&yaml).replicas(Replicas::elect("default", "lock"));
    let began = tokio::time::Instant::now();
    let cache = synced(builder, server.client()).await;
    assert!(began.elapsed() > seconds(60), "they have run one by one");

    server.clear_interceptors();
    server.intercept(|request| {
        (request.resource() != "leases" && is_list(request)).then(|| Fault::delay(seconds(5)))
    });
    sleep(seconds(60)).await;
    let began = tokio::time::Instant::now();
    cache.refresh().await.unwrap();
    assert!(began.elapsed() < seconds(6));
}

#[tokio::test(start_paused = true)]
async fn an_outage_stops_a_groups_work_and_costs_no_list() {
    for (outage, is_silent) in [
        (12, true),
        (20, true),
        (12, false),
        (16, false),
        (120, false),
    ] {
        let cluster = Cluster::new(12);
        let mut replicas = Vec::<super::Replica>::new();
        for number in 0..3 {
            let group = Replicas::shard("default", "group");
            replicas.push(cluster.start(number, "kinds: [configmaps]", group).await);
        }
        sleep(seconds(30)).await;
        let counts = || {
            let count =
                |replica: &super::Replica| replica.config_maps.query().own_share().count().unwrap();
            Vec::from_iter(replicas.iter().map(count))
        };
        let relists = || Vec::from_iter(replicas.iter().map(|r| r.cache.health().kinds[0].relists));
        let (before, relists_before) = (counts(), relists());
        assert_eq!(before.iter().sum::<usize>(), 12);

        let mut events = Vec::from_iter(replicas.iter().map(|r| changes(&r.config_maps)));
        if is_silent {
            // The watches stay open, so only the Leases show that something is wrong.
            cluster.server.intercept(|_| Some(Fault::hang()));
        } else {
            cluster.server.intercept(|_| Some(Fault::unreachable()));
            cluster.server.disconnect();
        }
        sleep(seconds(outage)).await;
        assert_eq!(counts(), before);
        for replica in &replicas {
            assert!(!(0..12).any(|n| replica.cache.holds(&format!("team-{n}"))));
            let branches = replica.config_maps.health();
            assert!(
                branches.iter().all(|branch| branch.state == State::Stale),
                "{branches:?}"
            );
        }

        cluster.server.clear_interceptors();
        cluster.started();
        sleep(seconds(60)).await;
        assert_eq!(counts(), before);
        assert_eq!(cluster.started().len(), 12);
        assert!(events.iter_mut().all(|events| told(events).is_empty()));
        assert_eq!(relists(), relists_before, "{outage} s");
        for replica in &replicas {
            assert!(
                replica
                    .config_maps
                    .health()
                    .iter()
                    .all(|branch| branch.state == State::Ready)
            );
        }
    }
}
