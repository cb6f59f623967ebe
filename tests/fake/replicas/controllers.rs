//! Controllers, tracked reads and the cached client, as names pass between replicas.

use std::{collections::BTreeSet, convert::Infallible, sync::Arc};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Node, Secret};
use kube::{Api, Resource, ResourceExt, api::ListParams};
use kube_cache::{
    Reader, Replicas, Role,
    controller::{Action, Backoff, Controller, Error, ObjectRef},
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::time::sleep;

use super::{
    Cluster, seconds,
    sharding::{CATCH_ALL, TEAMS, group, group_of, settle, share, teams},
};
use crate::support::caches::{NOTHING, assert_is};

#[tokio::test(start_paused = true)]
async fn a_leader_that_wins_again_reconciles_everything() {
    let (cluster, election) = (Cluster::new(1), Replicas::elect("default", "lock"));
    let first = cluster.start(0, CATCH_ALL, election.clone()).await;
    first.becomes(Role::Leader).await;
    let second = cluster.start(1, CATCH_ALL, election).await;
    first.cut_off(true);
    second.becomes(Role::Leader).await;
    first.cut_off(false);
    sleep(seconds(10)).await;
    second.cache.leave().await.unwrap();
    cluster.started();
    sleep(seconds(60)).await;
    assert_eq!(cluster.started(), [(0, "team-0".to_owned())]);
}

#[tokio::test(start_paused = true)]
async fn what_stays_cached_is_reconciled_when_it_comes_back_and_nothing_else_is() {
    let cluster = Cluster::new(TEAMS);
    let yaml = "kinds: {configmaps: {everyReplica: true}, namespaces: {}}";
    let mut replicas = group_of(1, &cluster, yaml).await;
    cluster.control::<Namespace>(&replicas[0]);
    replicas.push(cluster.start(1, yaml, group()).await);
    settle(&replicas).await;
    let moved = share(&replicas[1]);
    cluster.started();
    replicas[1].cache.leave().await.unwrap();
    settle(&replicas[..1]).await;

    let mut started = cluster.started();
    started.retain(|(_, place)| place.starts_with("team-"));
    // Once for the ConfigMap, and once for the Namespace.
    let twice = moved
        .iter()
        .flat_map(|team| [(0, team.clone()), (0, team.clone())]);
    assert_eq!(started, twice.collect::<Vec<_>>());
}

/// Runs a controller that does nothing, and collects the kinds that it reports as shared out.
fn reports<K>(controller: Controller<K>) -> Arc<Mutex<Vec<String>>>
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    let reconcile = |_, _| async { Ok::<_, Infallible>(Action::await_change()) };
    let mut results =
        (controller.run_with_backoff(reconcile, Backoff::default(), Arc::new(()))).boxed();
    let kinds = Arc::<Mutex<Vec<_>>>::default();
    let reported = kinds.clone();
    tokio::spawn(async move {
        while let Some(result) = results.next().await {
            if let Err(Error::SharedOut { kind, .. }) = result {
                reported.lock().push(kind);
            }
        }
    });
    kinds
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_primary_is_told_once_of_each_kind_that_is_shared_out() {
    let cluster = Cluster::new(TEAMS);
    let yaml = "kinds: {configmaps: {}, secrets: {everyReplica: true}, nodes: {}, namespaces: {}}";
    let mut replicas = group_of(1, &cluster, yaml).await;
    let (cache, children) = (replicas[0].cache.clone(), replicas[0].config_maps.clone());
    let of_nodes = || {
        let controller = Controller::new(cache.reader::<Node>().unwrap());
        controller.owns(cache.reader::<Secret>().unwrap())
    };
    let of_namespaces = Controller::new(cache.reader::<Namespace>().unwrap());
    let of_namespaces = reports(of_namespaces.owns(children.clone()));
    let (early, late) = (reports(of_nodes().owns(children.clone())), of_nodes());
    let (handle, late) = (late.handle(), reports(late));
    replicas.push(cluster.start(1, yaml, group()).await);
    settle(&replicas).await;
    assert_eq!(*early.lock(), ["configmaps"]);
    assert_eq!(*of_namespaces.lock(), NOTHING);
    assert_eq!(*late.lock(), NOTHING);
    handle.owns(children);
    sleep(seconds(1)).await;
    assert_eq!(*late.lock(), ["configmaps"]);
}

#[tokio::test(start_paused = true)]
async fn the_cached_client_answers_only_within_the_share() {
    let cluster = Cluster::new(TEAMS);
    // With `everyReplica` on the catch-all, only the named namespaces are shared out.
    let named = format!(
        "namespaces: {:?}\notherNamespaces: {{everyReplica: true}}",
        teams()
    );
    for yaml in [CATCH_ALL.to_owned(), format!("{named}\n{CATCH_ALL}")] {
        let replicas = group_of(2, &cluster, &yaml).await;
        let client = replicas[0].cache.cached_client();
        let asked = || {
            let requests = cluster.server.take_requests().into_iter();
            let reads = requests.filter(|r| r.resource() == "configmaps" && r.verb() != "watch");
            reads.count()
        };
        asked();
        for (replica, requests) in replicas.iter().zip([0, 2]) {
            let team = share(replica).pop_first().unwrap();
            let api = Api::<ConfigMap>::namespaced(client.clone(), &team);
            assert_eq!(api.get("x").await.unwrap().namespace(), Some(team));
            assert_eq!(
                api.list(&ListParams::default()).await.unwrap().items.len(),
                1
            );
            assert_eq!(asked(), requests);
        }
        let all = Api::<ConfigMap>::all(client)
            .list(&ListParams::default())
            .await;
        assert_eq!((all.unwrap().items.len(), asked()), (TEAMS, 1));
        for replica in replicas {
            replica.cache.leave().await.unwrap();
        }
    }
}

#[tokio::test(start_paused = true)]
async fn tracked_reads_go_with_their_namespace_and_are_made_again_when_it_returns() {
    let cluster = Cluster::new(TEAMS);
    let yaml = "kinds: [configmaps, secrets]";
    let mut replicas = group_of(1, &cluster, yaml).await;
    let secrets = replicas[0].cache.reader::<Secret>().unwrap();
    let controller = Controller::new(replicas[0].config_maps.clone());
    let controller = controller.reads(&secrets).track_reads();
    let (handle, ran) = (
        controller.handle(),
        Arc::<Mutex<BTreeSet<String>>>::default(),
    );
    let reconcile = move |object: Arc<ConfigMap>, ran: Arc<Mutex<BTreeSet<String>>>| {
        let read = secrets.get(&object.namespace(), "s");
        ran.lock().extend(object.namespace());
        async { read.map(|_| Action::await_change()) }
    };
    let results = controller.run_with_backoff(reconcile, Backoff::default(), ran.clone());
    let errors = Arc::<Mutex<Vec<String>>>::default();
    let noted = errors.clone();
    tokio::spawn(results.for_each(move |result| {
        noted
            .lock()
            .extend(result.err().map(|error| error.to_string()));
        async {}
    }));
    let with_records = || -> BTreeSet<_> {
        let reads = |team: &String| handle.dependencies(&ObjectRef::new("x").within(team));
        teams()
            .into_iter()
            .filter(|team| reads(team).len() == 1)
            .collect()
    };
    let write_secrets = async |value: &str| {
        ran.lock().clear();
        for team in teams() {
            let metadata = json!({"namespace": team, "name": "s", "labels": {"value": value}});
            (cluster.server)
                .put(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}));
        }
        sleep(seconds(1)).await;
        std::mem::take(&mut *ran.lock())
    };
    sleep(seconds(1)).await;
    assert_eq!(with_records().len(), TEAMS);

    replicas.push(cluster.start(1, yaml, group()).await);
    settle(&replicas).await;
    let moved = share(&replicas[1]);
    assert_eq!(with_records(), share(&replicas[0]));
    assert_eq!(write_secrets("first").await, share(&replicas[0]));

    replicas[1].cache.leave().await.unwrap();
    settle(&replicas[..1]).await;
    assert_eq!(*ran.lock(), moved);
    assert_eq!(write_secrets("second").await.len(), TEAMS);
    assert_eq!(*errors.lock(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_reconcile_lists_across_namespaces_only_if_it_asks_for_the_share() {
    let cluster = Cluster::new(1);
    let replicas = group_of(1, &cluster, "{namespaces: [team-0], kinds: [configmaps]}").await;
    let results = async |list: fn(&Reader<ConfigMap>) -> kube_cache::Result<usize>| {
        let reader = replicas[0].config_maps.clone();
        let reconcile = move |_, all: Arc<Reader<ConfigMap>>| {
            std::future::ready(list(&all).map(|_| Action::await_change()))
        };
        let controller = Controller::new(reader.clone()).track_reads();
        let results = controller.run_with_backoff(reconcile, Backoff::default(), Arc::new(reader));
        let results = results.take_until(sleep(seconds(1) / 2));
        results.collect::<Vec<_>>().await
    };
    let of_share = results(|all| all.query().own_share().count()).await;
    assert_is!(&of_share[..], [Ok(_)]);
    let of_all = results(|all| all.query().count()).await;
    let is_refused = |result: &_| {
        matches!(
            result,
            Err(Error::ReconcilerFailed(
                kube_cache::Error::SharedOut { .. },
                _
            ))
        )
    };
    assert!(of_all.iter().any(is_refused), "{of_all:?}");
}

#[tokio::test(start_paused = true)]
async fn a_mapper_searches_the_share_of_its_primary_kind_and_of_no_other() {
    let cluster = Cluster::new(TEAMS);
    let yaml = "kinds: {configmaps: {labels: '!skip'}, secrets: {}, nodes: {}}";
    let replicas = group_of(2, &cluster, yaml).await;
    let (cache, primary) = (&replicas[0].cache, replicas[0].config_maps.clone());
    let secrets = cache.reader::<Secret>().unwrap();
    let controller = Controller::new(&primary);
    let controller = controller.try_watches(cache.reader::<Node>().unwrap(), move |_| {
        assert_is!(secrets.list(), Err(kube_cache::Error::SharedOut { .. }));
        assert_eq!(primary.query().labels("skip").count()?, 0);
        assert_eq!(primary.list()?.len(), primary.query().count()?);
        primary.query().at("/data/value", "first").refs()
    });
    let reconcile = async |_, _| Ok::<_, Infallible>(Action::await_change());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), Arc::new(()));
    let mut results = results.boxed();
    let mut reconciled = async || -> BTreeSet<_> {
        let results = results.by_ref().take_until(sleep(seconds(1)));
        let namespaces = results.map(|result| result.unwrap().0.namespace.unwrap());
        namespaces.collect().await
    };
    reconciled().await;
    (cluster.server).put(&json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": "n"}}));
    assert_eq!(reconciled().await, share(&replicas[0]));
}

#[tokio::test(start_paused = true)]
async fn a_tracked_get_outside_this_replicas_share_that_may_not_be_watched_names_the_way_out() {
    let cluster = Cluster::new(TEAMS);
    let replicas = group_of(2, &cluster, CATCH_ALL).await;
    let theirs = share(&replicas[1]).pop_first().unwrap();
    let api = kube::Api::<ConfigMap>::namespaced(replicas[0].cache.cached_client(), &theirs);
    cluster.server.intercept(|request| {
        let is_by_name = request.parameter("fieldSelector")? == "metadata.name=x";
        is_by_name.then(|| kube_cache::testing::Fault::status(403))
    });
    let get = async |_, api: Arc<kube::Api<ConfigMap>>| {
        api.get("x").await.map(|_| Action::await_change())
    };
    let controller = Controller::new(replicas[0].config_maps.clone()).track_reads();
    let results = controller.run_with_backoff(get, Backoff::default(), Arc::new(api));
    let results: Vec<_> = results.take_until(sleep(seconds(1))).collect().await;
    let errors: Vec<_> = results.into_iter().filter_map(Result::err).collect();
    assert_eq!(errors.len(), 1, "{errors:?}");
    assert!(
        errors[0].to_string().contains("every_replica()"),
        "{errors:?}"
    );
}
