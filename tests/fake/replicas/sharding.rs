use std::collections::BTreeSet;

use futures::StreamExt;
use k8s_openapi::api::core::v1::Node;
use kube::{Client, client::Body};
use kube_cache::{Error, Failure, Index, Replicas, Role, Rule, testing::Fault};
use serde_json::json;
use tokio::time::{Instant, sleep};

use super::{Cluster, Replica, seconds};
use crate::support::{
    caches::{assert_is, builder, changes, keys, reconfigured, told},
    eventually,
    objects::config_map,
    within,
};

pub(super) const TEAMS: usize = 60;
pub(super) const CATCH_ALL: &str = "kinds: [configmaps]";

pub(super) fn group() -> Replicas {
    Replicas::shard("default", "group")
}

pub(super) fn teams() -> Vec<String> {
    (0..TEAMS).map(|number| format!("team-{number}")).collect()
}

pub(super) fn share(replica: &Replica) -> BTreeSet<String> {
    let held = teams().into_iter().filter(|team| replica.cache.holds(team));
    held.collect()
}

pub(super) fn cached(replica: &Replica) -> BTreeSet<String> {
    let keys = keys(replica.config_maps.query().own_share()).into_iter();
    keys.map(|key| key.replace("/x", "")).collect()
}

/// Waits until each namespace has one holder, and all know of each other.
pub(super) async fn settle(replicas: &[Replica]) {
    let is_settled = |replica: &Replica| {
        let health = replica.health();
        (health.role, health.holders.len()) == (Role::Member, replicas.len())
            && replica.cache.health().is_ready()
    };
    let held = || replicas.iter().map(|r| share(r).len()).sum::<usize>();
    let all = || replicas.iter().all(is_settled) && held() == TEAMS;
    eventually("the group settles", all).await;
    sleep(seconds(1)).await;
    let distinct: BTreeSet<_> = replicas.iter().flat_map(share).collect();
    assert_eq!(distinct.len(), TEAMS);
}

pub(super) async fn group_of(count: usize, cluster: &Cluster, config: &str) -> Vec<Replica> {
    let mut replicas = Vec::new();
    for number in 0..count {
        replicas.push(cluster.start(number, config, group()).await);
    }
    settle(&replicas).await;
    replicas
}

#[tokio::test(start_paused = true)]
async fn a_newcomer_moves_only_its_own_namespaces_whatever_covers_them() {
    let named = format!("namespaces: {:?}", teams());
    for config in [
        CATCH_ALL.to_owned(),
        format!("{named}\n{CATCH_ALL}"),
        format!("{named}\nkinds: {{configmaps: {{singleWatch: true}}}}"),
        format!("selectedNamespaces: [{{where: '!skip'}}]\n{CATCH_ALL}"),
    ] {
        let cluster = Cluster::new(TEAMS);
        let mut replicas = group_of(2, &cluster, &config).await;
        let before: Vec<_> = replicas.iter().map(share).collect();
        let mut events: Vec<_> = replicas.iter().map(|r| changes(&r.config_maps)).collect();
        cluster.started();
        replicas.push(cluster.start(2, &config, group()).await);
        settle(&replicas).await;

        let moved = share(&replicas[2]);
        for ((replica, before), events) in replicas.iter().zip(before).zip(&mut events) {
            assert_eq!(share(replica), &before - &moved);
            let dropped = (&before & &moved).into_iter();
            let dropped: Vec<_> = dropped.map(|team| format!("Dropped {team}/x")).collect();
            assert_eq!(told(events), dropped);
        }
        replicas
            .iter()
            .for_each(|r| assert_eq!(cached(r), share(r)));
        let expected: Vec<_> = moved.iter().map(|team| (2, team.clone())).collect();
        assert_eq!(cluster.started(), expected);
        let error = replicas[0].config_maps.get(moved.first().unwrap(), "x");
        assert_is!(
            &error,
            Err(Error::NamespaceNotCached {
                other_replica: true,
                ..
            })
        );
        assert!(error.unwrap_err().to_string().contains("another replica"));
    }
}

#[tokio::test(start_paused = true)]
async fn named_namespaces_have_one_watch_in_all_and_each_member_renews_one_lease() {
    let cluster = Cluster::new(TEAMS);
    let config = format!("namespaces: {:?}\n{CATCH_ALL}", teams());
    let replicas = group_of(3, &cluster, &config).await;
    assert_eq!(cluster.server.open_watches(), TEAMS);
    for replica in &replicas {
        assert_eq!(replica.health().namespaces, Some(share(replica).len()));
    }
    cluster.server.take_requests();
    sleep(seconds(30)).await;
    let mut writes = cluster.server.take_requests();
    writes.retain(|request| (request.verb(), request.resource()) != ("list", "leases"));
    assert!(writes.iter().all(|request| request.verb() == "update"));
    let leases: BTreeSet<_> = writes.iter().map(|request| request.name()).collect();
    assert!(leases.len() == 3 && writes.len() <= 3 * 11);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_moves_only_after_its_reconciles_have_ended_or_had_their_time() {
    for (reconcile, finished) in [(10, TEAMS), (3600, 0)] {
        let cluster = Cluster::new(TEAMS);
        cluster.work.lock().duration = seconds(reconcile);
        let mut replicas = group_of(1, &cluster, CATCH_ALL).await;
        replicas.push(cluster.start(1, CATCH_ALL, group()).await);
        sleep(seconds(5)).await;
        assert_eq!(
            cached(&replicas[0]).len(),
            TEAMS,
            "reconciles can still read"
        );
        assert_eq!(replicas[1].health().role, Role::Joining);
        assert_is!(
            replicas[1].config_maps.query().own_share().list(),
            Err(Error::NotSynced { .. })
        );

        settle(&replicas).await;
        assert_eq!(cluster.started().len(), TEAMS + share(&replicas[1]).len());
        assert_eq!(cluster.work.lock().finished.len(), finished);
        assert!(finished > 0 || cluster.running() == TEAMS);
    }
}

#[tokio::test(start_paused = true)]
async fn a_member_that_is_cut_off_stops_before_the_others_start_and_then_rejoins() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(3, &cluster, CATCH_ALL).await;
    cluster.work.lock().duration = seconds(3600);
    for team in teams() {
        cluster
            .server
            .put(&config_map(&format!("{team}/x"), "", "second"));
    }
    let (cut, before) = (Instant::now(), share(&replicas[2]));
    let mut events = changes(&replicas[2].config_maps);
    replicas[2].cut_off(true);
    settle(&replicas[..2]).await;
    assert!(cut.elapsed() <= seconds(15 + 3 + 1));
    assert_eq!(cached(&replicas[2]), before);
    let is_fresh = |team: &String| replicas[2].config_maps.is_fresh(team.as_str());
    assert!(!before.iter().any(is_fresh));

    // It lets its objects go once it sees that they have other holders.
    replicas[2].cut_off(false);
    settle(&replicas).await;
    let told = told(&mut events);
    let dropped = told.iter().filter(|event| event.starts_with("Dropped"));
    assert_eq!(dropped.count(), before.len());
    assert_eq!(cached(&replicas[2]), before);
    cluster.started();
    assert_eq!(cluster.running(), TEAMS);
}

#[tokio::test(start_paused = true)]
async fn a_member_that_leaves_is_replaced_at_once_and_its_lease_is_removed() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(3, &cluster, CATCH_ALL).await;
    replicas[2].cache.leave().await.unwrap();
    sleep(seconds(2)).await;
    assert_eq!(
        cached(&replicas[0]).len() + cached(&replicas[1]).len(),
        TEAMS
    );
    sleep(seconds(20)).await;
    assert_eq!(cluster.server.objects("leases").len(), 2);
}

#[tokio::test(start_paused = true)]
async fn nobody_waits_for_the_share_of_a_member_that_has_left() {
    let cluster = Cluster::new(TEAMS);
    let replica = group_of(1, &cluster, CATCH_ALL).await.remove(0);
    replica.cache.leave().await.unwrap();
    assert_is!(
        within("the wait ends", replica.cache.ready()).await,
        Err(Error::NotSynced { branches, .. }) if branches[0].failure == Some(Failure::Left)
    );
    assert_eq!(replica.health().failure, None);
}

#[tokio::test(start_paused = true)]
async fn a_short_outage_drops_nothing() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    let mut events = changes(&replicas[0].config_maps);
    (cluster.server).intercept(|_| Some(Fault::unreachable()));
    sleep(seconds(9)).await;
    cluster.server.clear_interceptors();
    sleep(seconds(30)).await;
    settle(&replicas).await;
    assert_eq!(told(&mut events), [""; 0]);
}

#[tokio::test(start_paused = true)]
async fn settings_are_cached_by_all_and_they_and_cluster_scoped_objects_have_one_holder() {
    let cluster = Cluster::new(TEAMS);
    cluster.server.put(&config_map("system/x", "", ""));
    let config = "namespaces: {system: {everyReplica: true}}\notherNamespaces: {}\n\
                  kinds: [configmaps, nodes]";
    let replicas = group_of(3, &cluster, config).await;
    replicas.iter().for_each(|r| cluster.control::<Node>(r));
    cluster.started();
    cluster.server.put(&config_map("system/x", "", "changed"));
    let mut expected: Vec<_> = (0..40).map(|number| format!("node-{number:02}")).collect();
    for name in &expected {
        (cluster.server)
            .put(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}));
    }
    sleep(seconds(1)).await;
    for replica in &replicas {
        assert!(replica.config_maps.get("system", "x").unwrap().is_some());
        assert_eq!(
            keys(replica.cache.reader::<Node>().unwrap().query()),
            expected
        );
    }
    let (workers, mut places): (BTreeSet<_>, Vec<_>) = cluster.started().into_iter().unzip();
    places.sort();
    expected.push("system".into());
    assert!(places == expected && workers.len() > 1);

    // What stood by for a cluster-scoped object reconciles it when it comes to hold it.
    for replica in &replicas[1..] {
        replica.cache.leave().await.unwrap();
    }
    settle(&replicas[..1]).await;
    let all = cluster.work.lock().finished.clone();
    assert!(expected.into_iter().all(|place| all.contains(&(0, place))));
}

#[tokio::test(start_paused = true)]
async fn the_share_outlasts_changes_of_config_and_takes_in_new_namespaces() {
    let cluster = Cluster::new(TEAMS - 10);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    for team in &teams()[TEAMS - 10..] {
        cluster
            .server
            .put(&config_map(&format!("{team}/x"), "", ""));
    }
    sleep(seconds(5)).await;
    for replica in &replicas {
        assert_eq!(cached(replica), share(replica));
        let everywhere = "kinds: {configmaps: {everyReplica: true}}";
        reconfigured(&replica.cache, everywhere).await;
        assert_eq!(cached(replica).len(), TEAMS);
        for team in teams() {
            let own = Rule::new().one_replica();
            replica.cache.add_namespace(&team, own).await.unwrap();
        }
        replica.cache.ready().await.unwrap();
        assert_eq!(cached(replica).len(), TEAMS, "the kind's rule wins");
        let defaults =
            format!("defaults: {{everyReplica: true}}\notherNamespaces: {{}}\n{CATCH_ALL}");
        reconfigured(&replica.cache, &defaults).await;
        for team in teams() {
            let own = Rule::new().one_replica();
            replica.cache.add_namespace(&team, own).await.unwrap();
        }
        replica.cache.ready().await.unwrap();
        assert_eq!(cached(replica), share(replica));
        reconfigured(&replica.cache, CATCH_ALL).await;
        assert_eq!(cached(replica), share(replica));
    }
}

#[tokio::test(start_paused = true)]
async fn a_catch_all_asks_for_its_share_and_does_without_if_that_is_refused() {
    let cluster = Cluster::new(TEAMS);
    crate::rig::repeat_bookmarks(&cluster.server);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    sleep(seconds(60)).await;
    cluster.server.take_requests();
    cluster.server.close_watches();
    sleep(seconds(10)).await;
    let mut watches = cluster.server.take_requests();
    watches.retain(|request| (request.verb(), request.resource()) == ("watch", "configmaps"));
    let selectors = watches
        .iter()
        .map(|r| r.parameter("shardSelector").unwrap());
    let ranges: usize = selectors
        .map(|text| text.matches("shardRange").count())
        .sum();
    assert_eq!((watches.len(), ranges), (2, TEAMS + 1));

    (cluster.server).intercept(|r| r.parameter("shardSelector").map(|_| Fault::plain_text(414)));
    replicas[1].cache.leave().await.unwrap();
    settle(&replicas[..1]).await;
    assert_eq!(cached(&replicas[0]).len(), TEAMS);
}

#[tokio::test(start_paused = true)]
async fn a_missing_right_to_leases_is_named_and_no_list_is_empty_meanwhile() {
    let cluster = Cluster::new(TEAMS);
    cluster.server.forbid_kind("leases");
    let (began, replica) = (Instant::now(), cluster.start(0, CATCH_ALL, group()).await);
    let error = replica.cache.ready().await.unwrap_err().to_string();
    assert!(error.contains("list leases.coordination.k8s.io in the namespace default"));
    assert!(began.elapsed() < seconds(10) && !replica.cache.health().is_serving());
    assert_is!(replica.health().failure, Some(Failure::Forbidden { .. }));
    assert_is!(
        replica.config_maps.query().own_share().list(),
        Err(Error::NotSynced { .. })
    );
    cluster.server.allow_kind("leases");
    settle(&[replica]).await;
}

#[tokio::test(start_paused = true)]
async fn a_claim_that_is_not_stored_is_reported_and_not_written_in_a_loop() {
    let cluster = Cluster::new(1);
    let inner = cluster.server.client();
    let webhook = tower::service_fn(move |request: http::Request<Body>| {
        let (inner, (head, body)) = (inner.clone(), request.into_parts());
        async move {
            let text = String::from_utf8(body.collect_bytes().await?.into()).unwrap();
            let body = text.replace("kube-cache/members", "other").into_bytes();
            inner
                .send(http::Request::from_parts(head, body.into()))
                .await
        }
    });
    let replicas = group().client(Client::new(webhook, "default"));
    let started = builder(CATCH_ALL)
        .replicas(replicas)
        .start(cluster.server.client());
    let cache = started.await.unwrap();
    sleep(seconds(20)).await;
    let replica = cache.health().replica.unwrap();
    assert_is!(replica.failure, Some(Failure::Malformed(_)));
    assert!(!cache.holds("team-0") && cluster.server.requests().len() < 60);
}

#[tokio::test(start_paused = true)]
async fn no_read_gives_a_share_as_if_it_were_all() {
    fn refused<T>(read: kube_cache::Result<T>) {
        assert_is!(read.map(drop), Err(Error::SharedOut { .. }));
    }
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    let (reader, own) = (&replicas[0].config_maps, share(&replicas[0]));
    let by_value = Index::path("/data/value").unwrap();
    reader.add_index(&by_value);
    // A list that repeats is kept ready-made.
    for _ in 0..3 {
        assert_eq!(reader.query().own_share().list().unwrap().len(), own.len());
    }
    for query in [
        reader.query(),
        reader.query().labels("!skip"),
        reader.query().fields("metadata.name=x"),
        reader.query().by(&by_value, "first"),
    ] {
        refused(query.list());
        refused(query.iter());
        refused(query.find(|_| true));
        refused(query.keys());
        refused(query.objects());
        refused(query.refs());
        refused(query.count());
        let partial = query.list_partial().unwrap();
        assert_eq!(partial.items.len(), own.len());
        assert_is!(&partial.missing[..], [Error::SharedOut { .. }]);
        assert_eq!(query.own_share().count().unwrap(), own.len());
    }
    assert_eq!(reader.query().namespace(own.first()).count().unwrap(), 1);

    assert_eq!(reader.as_store().state().len(), own.len());
    let left_out = replicas[0].cache.health().kinds.remove(0).last_left_out;
    assert_is!(left_out, Some(Error::SharedOut { .. }));
    let mut events = reader.subscribe().into_watcher_events();
    refused(events.by_ref().skip(1).next().await.unwrap());
}
