//! Whether a quiet branch is in touch with the server, where its connection alone cannot tell.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use kube_cache::{Limits, State};

use super::{Scene, comes_to_be};
use crate::faults::proxy::{Action, is_watch};
use crate::support::caches::{builder, comes_to_hold, keys};
use crate::support::{Options, RealServer, eventually};

const YAML: &str = "{namespaces: [$a], kinds: [configmaps]}";

#[tokio::test]
async fn a_quiet_branch_stays_ready_behind_a_balancer_that_cuts_idle_connections() {
    let scene = Scene::new().await;
    let idle = Duration::from_secs(3);
    scene.proxy.set_rule(move |_| Action::CutWhenIdle(idle));
    let cache = scene.cache(YAML).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    eventually("the balancer cuts", || scene.proxy.harmed() > 0).await;

    let watches = || {
        let log = scene.proxy.log();
        log.iter().filter(|e| e.uri.contains("watch=true")).count()
    };
    let mut when_last_stale = watches();
    eventually("three watches in a row begin with the branch ready", || {
        if reader.health()[0].state != State::Ready {
            when_last_stale = watches();
        }
        watches() >= when_last_stale + 3
    })
    .await;

    let config_maps = ApiResource::erase::<ConfigMap>(&());
    scene.put(&config_maps, "$a/x", "").await;
    comes_to_hold(&reader, &scene.each(&["$a/x"])).await;
    assert_eq!(reader.health()[0].relists, 0);
}

#[tokio::test]
async fn a_branch_is_stale_while_the_server_has_lost_etcd_and_repeats_its_bookmarks() {
    let server = RealServer::start(Options::default()).await;
    let scene = Scene::on(&server).await;
    // Bookmarks must come more often than `watch_silence`, as they do under the default limits.
    scene.proxy.set_rule(|request| match is_watch(request) {
        true => Action::RepeatBookmarks(Duration::from_secs(1)),
        false => Action::Pass,
    });
    let patience = Duration::from_secs(4);
    let limits = Limits::new()
        .watch_silence(patience)
        .response_timeout(patience);
    let builder = builder(&scene.fill(YAML)).limits(limits);
    let cache = builder.start(scene.client()).await.unwrap();
    let reader = cache.reader::<ConfigMap>().unwrap();
    comes_to_be(&reader, State::Ready).await;
    // This event shows that the watch is open before etcd goes.
    let config_maps = ApiResource::erase::<ConfigMap>(&());
    scene.put(&config_maps, "$a/before", "").await;
    comes_to_hold(&reader, &scene.each(&["$a/before"])).await;

    server.freeze_etcd();
    comes_to_be(&reader, State::Stale).await;
    assert!(!reader.is_fresh(scene.namespace()));
    assert_eq!(keys(reader.query()), scene.each(&["$a/before"]));

    server.thaw_etcd();
    comes_to_be(&reader, State::Ready).await;
    scene.put(&config_maps, "$a/after", "").await;
    comes_to_hold(&reader, &scene.each(&["$a/before", "$a/after"])).await;
}
