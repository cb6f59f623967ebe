//! What a replica sees when it takes work over.

use std::sync::Arc;

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, ResourceExt};
use kube_cache::{
    Cache, Error, Failure, Replicas,
    controller::{Action, Backoff, Controller},
};
use parking_lot::Mutex;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    faults::proxy::{self, Proxy, is_watch},
    rig::Site,
    support::{
        Options, RealServer,
        caches::{assert_is, synced},
        eventually,
        objects::{delete, value_of},
    },
};

const CONFIG: &str = "namespaces: [$a, $b]\nkinds: [configmaps, secrets]";

async fn replica(site: &Site<'_>, client: Client) -> Cache {
    let election = Replicas::elect(site.namespace(), "lock").client(site.admin.clone());
    synced(site.builder(CONFIG).replicas(election), client).await
}

/// Logs each object that is reconciled, with its value.
fn record(cache: &Cache) -> (Arc<Mutex<Vec<String>>>, JoinSet<usize>) {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let reconcile = async |object: Arc<ConfigMap>, seen: Arc<Mutex<Vec<String>>>| {
        seen.lock()
            .push(format!("{} {}", object.name_any(), value_of(&object)));
        Ok::<_, Error>(Action::await_change())
    };
    let controller = Controller::new(cache.reader::<ConfigMap>().unwrap());
    let results = controller.run_with_backoff(reconcile, Backoff::default(), seen.clone());
    (seen, JoinSet::from_iter([results.count()]))
}

#[tokio::test]
async fn a_standby_catches_up_with_probes_and_no_list() {
    // The shared server of this sort forgets history so soon that a list may be needed.
    let uncached = RealServer::start(Options::default().without_watch_cache()).await;
    for server in [RealServer::shared().await, &uncached] {
        let site = Site::on(server, server.superuser()).await;
        site.put("$a/x", "", "first").await;
        let leader = replica(&site, site.admin.clone()).await;
        eventually("it leads", || leader.holds("any")).await;
        let standby = replica(&site, site.client()).await;
        let (seen, _task) = record(&standby);
        site.put("$c/elsewhere", "", "first").await;
        leader.leave().await.unwrap();
        eventually("it has started", || *seen.lock() == ["x first"]).await;
        let health = standby.health();
        assert!(
            health.is_ready() && health.kinds.iter().all(|kind| kind.relists == 0),
            "{health:?}"
        );
    }
}

#[tokio::test]
async fn a_standby_whose_watches_are_down_starts_on_the_last_leaders_state() {
    for server in [
        RealServer::shared().await,
        RealServer::shared_uncached().await,
    ] {
        let (site, proxy) = (
            Site::on(server, server.superuser()).await,
            Proxy::start(server).await,
        );
        site.put("$a/password", "", "old").await;
        site.put("$b/deleted", "", "old").await;
        let leader = replica(&site, site.admin.clone()).await;
        eventually("it leads", || leader.holds("any")).await;
        let standby = replica(&site, Client::try_from(proxy.config(&site.user)).unwrap()).await;
        let (seen, _task) = record(&standby);

        proxy.set_rule(|request| match is_watch(request) {
            true => proxy::Action::Status(503),
            false => proxy::Action::Pass,
        });
        proxy.cut_all();
        site.put("$a/password", "", "new").await;
        delete::<ConfigMap>(&site.admin, &site.fill("$b/deleted")).await;
        leader.leave().await.unwrap();
        eventually("it leads, for want of a better", || standby.holds("any")).await;
        let read = standby
            .reader::<ConfigMap>()
            .unwrap()
            .get(site.namespace(), "password");
        assert_is!(read, Err(Error::TooStale { .. }));
        proxy.heal();
        eventually("it has started", || !seen.lock().is_empty()).await;
        eventually("all is well", || standby.health().is_ready()).await;
        assert_eq!(*seen.lock(), ["password new"]);
    }
}

#[tokio::test]
async fn a_standby_that_may_read_the_lease_but_not_write_it_is_not_ready() {
    let site = Site::without_rights().await;
    let leader = replica(&site, site.admin.clone()).await;
    eventually("it leads", || leader.holds("any")).await;
    let rules = json!([
        {"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["list", "watch"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get"]},
    ]);
    let rules: Vec<_> = serde_json::from_value(rules).unwrap();
    site.server.grant(&site.user, None, &rules).await;
    let builder = site
        .builder(CONFIG)
        .replicas(Replicas::elect(site.namespace(), "lock"));
    let standby = builder.start(site.client()).await.unwrap();
    assert_is!(
        standby.ready().await,
        Err(Error::Request { failure: Failure::Forbidden { right, .. }, .. }) if right.starts_with("update leases")
    );
    assert!(!standby.health().is_serving());
}
