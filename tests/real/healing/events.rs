//! Events, which have no watch cache and no bookmarks.

use std::time::Duration;

use k8s_openapi::api::core::v1::Event;
use kube::Api;
use kube_cache::{Limits, State};
use serde_json::json;

use crate::rig::Site;
use crate::support::caches::{builder, synced};
use crate::support::{Options, RealServer, eventually, eventually_async};

async fn report(site: &Site<'_>) {
    let (namespace, api) = (
        site.namespace(),
        Api::<Event>::namespaced(site.admin.clone(), site.namespace()),
    );
    let event = json!({"metadata": {"generateName": "event-"}, "type": "Normal", "involvedObject": {"namespace": namespace}});
    api.create(&Default::default(), &serde_json::from_value(event).unwrap())
        .await
        .unwrap();
}

async fn events_read_from_etcd(server: &RealServer) -> f64 {
    let request = http::Request::get("/metrics").body(Vec::new()).unwrap();
    let metrics = server.admin().request_text(request).await.unwrap();
    let lines = metrics
        .lines()
        .filter(|line| line.starts_with("apiserver_storage_list_fetched_objects_total"));
    let counts = lines.filter(|line| line.contains("events"));
    counts
        .map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap())
        .sum()
}

fn warnings(site: &Site<'_>, scope: &str) -> kube_cache::Builder {
    let yaml = format!("{{{scope} kinds: {{events: {{fields: type=Warning}}}}}}");
    builder(&site.fill(&yaml))
}

#[tokio::test]
async fn a_probe_under_a_selector_reads_no_event_from_etcd() {
    let server = RealServer::start(Options::default()).await;
    for scope in ["", "namespaces: [$a],"] {
        let site = Site::on(&server, server.superuser()).await;
        for _ in 0..20 {
            report(&site).await;
        }
        let cache = synced(
            warnings(&site, scope).limits(
                Limits::new()
                    .watch_silence(Duration::from_secs(2))
                    .streaming_lists(false),
            ),
            site.client(),
        )
        .await;
        let before = events_read_from_etcd(&server).await;
        assert!(before >= 20.0);
        let probes = || {
            let requests = server.audit(&site.user);
            requests
                .iter()
                .filter(|request| request.uri.ends_with("limit=1"))
                .count()
        };
        eventually("it has probed twice", || probes() >= 2).await;
        assert_eq!(events_read_from_etcd(&server).await, before);
        drop(cache);
    }
}

#[tokio::test]
async fn a_quiet_branch_stays_ready_through_compactions() {
    let server = RealServer::shared_uncached().await;
    let site = Site::on(server, server.superuser()).await;
    let cache = synced(
        warnings(&site, "namespaces: [$a],")
            .limits(Limits::new().watch_silence(Duration::from_secs(8))),
        site.client(),
    )
    .await;
    eventually_async("its cursor has expired twice", async || {
        report(&site).await;
        let branch = cache.health().branches.remove(0);
        assert_eq!(branch.state, State::Ready, "{branch}");
        branch.relists >= 2
    })
    .await;
}
