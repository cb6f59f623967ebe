use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use kube_cache::{
    Error, Failure, Limits, Replicas, Role,
    controller::{Action, Backoff, Controller},
    testing::Fault,
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Cluster, Replica, seconds};
use crate::support::{
    caches::{assert_is, builder, keys},
    eventually,
    objects::config_map,
};

const CONFIG: &str = "kinds: [configmaps]";

fn election() -> Replicas {
    Replicas::elect("default", "lock")
}

fn by(replica: usize) -> [(usize, String); 1] {
    [(replica, "team-0".to_owned())]
}

/// A leader whose one reconcile takes so long, and a standby.
async fn pair(reconcile: Duration) -> (Cluster, Replica, Replica) {
    let cluster = Cluster::new(1);
    cluster.work.lock().duration = reconcile;
    let leader = cluster.start(0, CONFIG, election()).await;
    leader.becomes(Role::Leader).await;
    let standby = cluster.start(1, CONFIG, election()).await;
    sleep(seconds(2)).await;
    assert_eq!(cluster.started(), by(0));
    (cluster, leader, standby)
}

#[tokio::test(start_paused = true)]
async fn a_standby_is_warm_and_takes_over_with_no_list_once_the_leader_has_drained() {
    let (cluster, leader, standby) = pair(seconds(19)).await;
    assert_eq!(keys(standby.config_maps.query()), ["team-0/x"]);
    assert!(standby.cache.health().is_ready() && !standby.cache.holds("team-0"));
    assert_eq!(standby.health().holders, [leader.health().identity]);
    cluster.server.take_requests();

    // The drain outlasts the Lease's duration, so the leader has to renew meanwhile.
    leader.cache.leave().await.unwrap();
    assert_eq!(cluster.work.lock().finished, by(0));
    assert_eq!(leader.health().role, Role::Left);
    sleep(Duration::from_millis(1100)).await;
    assert_eq!(cluster.started(), by(1));
    let requests = cluster.server.take_requests();
    assert!(!requests.iter().any(crate::rig::is_list));
    let spec = &cluster.server.get("leases", "default", "lock").unwrap()["spec"];
    assert_eq!(spec["holderIdentity"], standby.health().identity);
    assert_eq!(spec["leaseTransitions"], 1);
}

#[tokio::test(start_paused = true)]
async fn a_leader_that_cannot_renew_aborts_first_and_leads_again_later() {
    let (cluster, leader, standby) = pair(seconds(3600)).await;
    let cut = Instant::now();
    leader.cut_off(true);
    eventually("the reconcile is aborted", || cluster.running() == 0).await;
    assert!(cut.elapsed() <= seconds(10));
    assert_eq!(leader.health().role, Role::Standby);
    assert_is!(leader.health().failure, Some(Failure::Timeout(_)));
    assert_eq!(standby.health().role, Role::Standby);
    standby.becomes(Role::Leader).await;
    assert!(cut.elapsed() <= seconds(17));

    leader.cut_off(false);
    sleep(seconds(60)).await;
    assert_eq!(cluster.started(), by(1));
    assert_eq!(leader.health().failure, None);
    let asked = Instant::now();
    assert_is!(
        standby.cache.leave().await,
        Err(Error::Request {
            failure: Failure::Aborted,
            ..
        })
    );
    assert_eq!(asked.elapsed().as_secs(), 20, "the drain time-out");
    sleep(seconds(11)).await;
    assert_eq!(cluster.started(), [], "the Lease is left to expire");
    sleep(seconds(6)).await;
    assert_eq!(cluster.started(), by(0), "the aborted reconcile is made up");
}

#[tokio::test(start_paused = true)]
async fn one_that_is_leaving_never_starts_even_if_its_write_wins() {
    let cluster = Cluster::new(1);
    let is_create = |request: &kube_cache::testing::Request| request.verb() == "create";
    (cluster.server).intercept_next(1, Fault::delay(seconds(2)), is_create);
    let replica = cluster.start(0, CONFIG, election()).await;
    sleep(seconds(1)).await;
    replica.cache.leave().await.unwrap();
    sleep(seconds(30)).await;
    assert_eq!(cluster.started(), []);
    let lease = cluster.server.get("leases", "default", "lock").unwrap();
    assert_eq!(lease["spec"]["holderIdentity"], "");
}

#[tokio::test(start_paused = true)]
async fn a_dropped_cache_releases_its_lease_once_its_controllers_have_ended() {
    let cluster = Cluster::new(1);
    let cache = builder(CONFIG)
        .replicas(election())
        .start(cluster.server.client());
    let cache = cache.await.unwrap();
    let controller = Controller::new(
        cache
            .reader::<k8s_openapi::api::core::v1::ConfigMap>()
            .unwrap(),
    );
    sleep(seconds(1)).await;
    let _standby = cluster.start(1, CONFIG, election()).await;
    drop(cache);
    sleep(seconds(60)).await;
    assert_eq!(cluster.started(), []);
    drop(controller);
    sleep(seconds(2)).await;
    assert_eq!(cluster.started(), by(1));
}

#[tokio::test(start_paused = true)]
async fn a_release_that_fails_is_reported_in_time() {
    let (_cluster, leader, _standby) = pair(Duration::ZERO).await;
    leader.cut_off(true);
    let asked = Instant::now();
    assert_is!(leader.cache.leave().await, Err(Error::Request { .. }));
    assert!(asked.elapsed() <= seconds(10));
}

#[tokio::test(start_paused = true)]
async fn expiry_goes_by_the_holders_duration_and_not_by_the_times_in_the_lease() {
    for renewed in ["2001-01-01T00:00:00.000000Z", "9999-01-01T00:00:00.000000Z"] {
        let cluster = Cluster::new(1);
        cluster.server.put(&json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"namespace": "default", "name": "lock", "labels": {"kept": "yes"}},
            "spec": {"holderIdentity": "other", "leaseDurationSeconds": 40, "renewTime": renewed},
        }));
        let (began, replica) = (Instant::now(), cluster.start(0, CONFIG, election()).await);
        replica.becomes(Role::Leader).await;
        assert_eq!(began.elapsed().as_secs(), 40);
        let lease = cluster.server.get("leases", "default", "lock").unwrap();
        assert_eq!(lease["metadata"]["labels"]["kept"], "yes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_is_deleted_under_its_holder_is_not_free_at_once() {
    let (cluster, leader, standby) = pair(seconds(3600)).await;
    leader.cut_off(true);
    cluster.server.remove("leases", "default", "lock");
    standby.becomes(Role::Leader).await;
    sleep(seconds(1)).await;
    assert_eq!(cluster.started(), by(1));
}

#[tokio::test(start_paused = true)]
async fn a_conflict_or_a_lost_answer_does_not_end_the_term() {
    let (cluster, leader, _standby) = pair(seconds(3600)).await;
    let mut lease = cluster.server.get("leases", "default", "lock").unwrap();
    lease["metadata"]["labels"] = json!({"edited": "yes"});
    cluster.server.put(&lease);
    sleep(seconds(10)).await;
    (cluster.server).intercept_next(1, Fault::stall_after(0), |r| r.verb() == "update");
    sleep(seconds(60)).await;
    assert_eq!((cluster.started(), cluster.running()), (vec![], 1));
    assert_eq!(leader.health().role, Role::Leader);
}

#[tokio::test(start_paused = true)]
async fn renewals_go_on_while_every_list_turn_is_taken() {
    let cluster = Cluster::new(0);
    cluster.server.put(&config_map("a/x", "", ""));
    // The hung list keeps its permit for all of the test.
    let limits = Limits::new()
        .lists_in_flight(1)
        .response_timeout(seconds(120));
    let builder = builder(CONFIG).limits(limits);
    let cache = builder
        .replicas(election())
        .start(cluster.server.client())
        .await
        .unwrap();
    cache.ready().await.unwrap();
    (cluster.server).intercept(|r| (r.resource() == "secrets").then(Fault::hang));
    cache
        .add_kind(kube_cache::Kind::named("secrets"))
        .await
        .unwrap();
    sleep(Duration::from_millis(100)).await;
    cluster.server.take_requests();
    sleep(seconds(61)).await;
    let requests = cluster.server.take_requests();
    let of_leases = requests.iter().filter(|r| r.resource() == "leases");
    let verbs: Vec<_> = of_leases.map(|r| r.verb()).collect();
    assert_eq!(verbs, ["update"; 20]);
}

#[tokio::test(start_paused = true)]
async fn bad_names_and_durations_are_refused_before_any_request_for_a_lease() {
    let cluster = Cluster::new(0);
    let lasting = |duration| election().lease_duration(duration);
    for (replicas, place) in [
        (Replicas::elect("No", "lock"), "replicas.namespace"),
        (Replicas::elect("default", "a/b"), "replicas.name"),
        (Replicas::shard("default", ""), "replicas.name"),
        (Replicas::shard("default", "a,b"), "replicas.name"),
        (
            Replicas::shard("default", "a.".repeat(32) + "a"),
            "replicas.name",
        ),
        (lasting(seconds(2)), "replicas.leaseDuration"),
        (
            lasting(Duration::from_millis(3500)),
            "replicas.leaseDuration",
        ),
        (lasting(Duration::MAX), "replicas.leaseDuration"),
    ] {
        let started = builder(CONFIG)
            .replicas(replicas)
            .start(cluster.server.client());
        assert_is!(started.await, Err(Error::Config(e)) if e.mistakes()[0].place() == place);
    }
    assert!(
        cluster
            .server
            .requests()
            .iter()
            .all(|r| r.resource().is_empty())
    );
}

#[tokio::test(start_paused = true)]
async fn a_lease_may_have_any_name_that_the_server_takes() {
    let (cluster, name) = (Cluster::new(0), "a".repeat(200) + ".example.com");
    let replicas = Replicas::elect("default", &name);
    let leader = cluster.start(0, CONFIG, replicas).await;
    leader.becomes(Role::Leader).await;
    assert!(cluster.server.get("leases", "default", &name).is_some());
}

#[tokio::test(start_paused = true)]
async fn a_hung_reconcile_holds_a_graceful_shutdown_up_only_for_the_drain_time_out() {
    let cluster = Cluster::new(1);
    let replicas = election().drain_timeout(seconds(7));
    let leader = cluster.start(0, CONFIG, replicas).await;
    leader.becomes(Role::Leader).await;
    let began = Instant::now();
    let hang = |_, _| std::future::pending::<kube::Result<Action>>();
    let results = Controller::new(leader.config_maps.clone())
        .graceful_shutdown_on(sleep(seconds(100)))
        .run_with_backoff(hang, Backoff::default(), Arc::new(()));
    let ended = tokio::time::timeout(seconds(1000), results.count()).await;
    assert_eq!((ended, began.elapsed()), (Ok(0), seconds(107)));
    assert_is!(
        leader.cache.leave().await,
        Err(Error::Request {
            failure: Failure::Aborted,
            ..
        })
    );
    assert_eq!(began.elapsed(), seconds(107));
}
