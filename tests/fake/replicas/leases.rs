//! Leases that cannot be deleted, are edited, or are written with no answer.

use kube_cache::{
    Failure, Replicas, Role,
    testing::{Fault, Request},
};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{
    Cluster, Replica, seconds,
    sharding::{CATCH_ALL, TEAMS, group, group_of, settle, share},
};
use crate::support::{caches::assert_is, eventually};

fn lease_name(replica: &Replica) -> String {
    let identity = replica.health().identity;
    format!("group-{}", identity.split_once('_').unwrap().1)
}

/// A Lease of the group. Its name sorts before those of real members.
fn put_lease(cluster: &Cluster, name: &str, holder: &str) {
    cluster.server.put(&json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"namespace": "default", "name": name, "labels": {"kube-cache/shard-group": "group"}},
        "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15},
    }));
}

#[tokio::test(start_paused = true)]
async fn a_lease_that_cannot_be_deleted_holds_up_neither_a_takeover_nor_other_deletes() {
    for fault in [Fault::status(403), Fault::hang()] {
        let cluster = Cluster::new(TEAMS);
        put_lease(&cluster, "a-released", "");
        let is_delete = |r: &Request| (r.verb(), r.name()) == ("delete", "a-released");
        (cluster.server).intercept(move |r| is_delete(r).then(|| fault.clone()));
        let replicas = group_of(2, &cluster, CATCH_ALL).await;
        sleep(seconds(30)).await;
        let cut = Instant::now();
        replicas[1].cut_off(true);
        settle(&replicas[..1]).await;
        assert!(cut.elapsed() <= seconds(15 + 5 + 5));

        cluster.server.take_requests();
        cluster.started();
        sleep(seconds(60)).await;
        assert_eq!(cluster.server.objects("leases").len(), 2);
        let deletes = cluster.server.requests().into_iter().filter(is_delete);
        assert!((1..=5).contains(&deletes.count()));
        assert_eq!(cluster.started(), [], "its own Lease has never lapsed");
    }
}

#[tokio::test(start_paused = true)]
async fn a_dead_member_that_cannot_be_put_out_does_not_shield_another() {
    let cluster = Cluster::new(1);
    put_lease(&cluster, "a-first", "dead");
    put_lease(&cluster, "a-second", "also-dead");
    (cluster.server).intercept(|r| (r.name() == "a-first").then(|| Fault::status(403)));
    let replica = cluster.start(0, CATCH_ALL, group()).await;
    sleep(seconds(20)).await;
    let health = replica.health();
    assert_eq!(health.holders, ["dead", &*health.identity]);
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_lease_loses_its_label_puts_it_back() {
    let cluster = Cluster::new(TEAMS);
    cluster.work.lock().duration = seconds(3600);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    let (name, before) = (lease_name(&replicas[1]), share(&replicas[1]));
    let mut lease = cluster.server.get("leases", "default", &name).unwrap();
    lease["metadata"]["labels"] = json!({});
    cluster.server.put(&lease);
    cluster.server.take_requests();
    sleep(seconds(5)).await;
    let lease = cluster.server.get("leases", "default", &name).unwrap();
    assert_eq!(
        lease["metadata"]["labels"]["kube-cache/shard-group"],
        "group"
    );

    settle(&replicas).await;
    assert_eq!(share(&replicas[1]), before);
    assert!(
        cluster
            .server
            .requests()
            .iter()
            .all(|r| r.verb() != "create")
    );
    cluster.started();
    assert_eq!(cluster.running(), TEAMS);
}

#[tokio::test(start_paused = true)]
async fn a_leader_whose_writes_are_stored_but_not_answered_makes_way() {
    let (cluster, election) = (Cluster::new(1), Replicas::elect("default", "lock"));
    let leader = cluster.start(0, CATCH_ALL, election.clone()).await;
    leader.becomes(Role::Leader).await;
    let standby = cluster.start(1, CATCH_ALL, election).await;
    let began = Instant::now();
    leader.lose_answers(true);
    standby.becomes(Role::Leader).await;
    assert!(began.elapsed() <= seconds(15 + 3));
    assert_eq!(leader.health().role, Role::Standby);
    assert_is!(leader.health().failure, Some(Failure::Timeout(_)));

    leader.lose_answers(false);
    standby.cache.leave().await.unwrap();
    leader.becomes(Role::Leader).await;
    assert_eq!(leader.health().failure, None);
}

#[tokio::test(start_paused = true)]
async fn a_member_whose_writes_are_stored_but_not_answered_leaves_its_share_to_the_others() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    replicas[1].lose_answers(true);
    let has_all = || share(&replicas[0]).len() == TEAMS;
    eventually("the other member holds everything", has_all).await;
    let mut without_holder = 0;
    for _ in 0..300 {
        sleep(seconds(1)).await;
        without_holder += usize::from(!has_all());
    }
    assert!(without_holder <= 40, "{without_holder} s");

    replicas[1].lose_answers(false);
    settle(&replicas).await;
    cluster.started();
}

#[tokio::test(start_paused = true)]
async fn a_short_stall_of_all_writes_moves_no_namespace() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(3, &cluster, CATCH_ALL).await;
    let before: Vec<_> = replicas.iter().map(share).collect();
    let held: Vec<_> = replicas.iter().map(|r| r.health().namespaces).collect();
    for second in 0..60 {
        (replicas.iter()).for_each(|replica| replica.lose_answers(second < 20));
        sleep(seconds(1)).await;
        for (replica, held) in replicas.iter().zip(&held) {
            let health = replica.health();
            assert_eq!(health.holders.len(), 3, "after {second} s");
            assert!(health.namespaces <= *held, "after {second} s");
        }
    }
    assert_eq!(Vec::from_iter(replicas.iter().map(share)), before);
}

#[tokio::test(start_paused = true)]
async fn after_a_long_stall_of_all_writes_every_member_is_back_within_a_lease_duration() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(3, &cluster, CATCH_ALL).await;
    replicas.iter().for_each(|r| r.lose_answers(true));
    sleep(seconds(100)).await;
    assert!(replicas.iter().all(|r| r.health().failure.is_some()));
    replicas.iter().for_each(|r| r.lose_answers(false));
    sleep(seconds(15)).await;
    assert!(replicas.iter().all(|r| r.health().role == Role::Member));
    cluster.started();
}

#[tokio::test(start_paused = true)]
async fn a_member_that_leaves_releases_a_lease_that_has_lost_its_label() {
    let cluster = Cluster::new(1);
    let replicas = group_of(1, &cluster, CATCH_ALL).await;
    let name = lease_name(&replicas[0]);
    let mut lease = cluster.server.get("leases", "default", &name).unwrap();
    lease["metadata"]["labels"] = json!({});
    cluster.server.put(&lease);
    replicas[0].cache.leave().await.unwrap();
    let lease = cluster.server.get("leases", "default", &name).unwrap();
    assert_eq!(lease["metadata"]["labels"].as_object().unwrap().len(), 1);
    let holder = lease["spec"]["holderIdentity"].as_str();
    assert_eq!(holder.unwrap_or_default(), "");
}
