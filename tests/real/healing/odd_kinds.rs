//! Kinds that lack something which most kinds have.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ApiResource;
use kube_cache::{Error, Failure, Problem, State};

use super::{Scene, comes_to_be, sorted_events};
use crate::faults::proxy::{Action, is_watch, parameter};
use crate::support::RealServer;
use crate::support::caches::{assert_is, builder, changes, comes_to_hold, keys};
use crate::support::objects::delete;

#[tokio::test]
async fn namespaces_are_excluded_on_our_side_if_the_server_refuses_to() {
    let scene = Scene::new().await;
    scene
        .proxy
        .set_rule(|request| match parameter(request, "fieldSelector") {
            Some(fields) if fields.contains("metadata.namespace") => Action::Status(400),
            _ => Action::Pass,
        });
    let excluded = scene.server.namespace("excluded").await;
    let put_in_both = async |name: &str| {
        for namespace in [&excluded, scene.namespace()] {
            let (kind, key) = (
                ApiResource::erase::<ConfigMap>(&()),
                format!("{namespace}/{name}"),
            );
            scene.put(&kind, &key, "$a=1").await;
        }
    };
    put_in_both("listed").await;
    let yaml = format!("{{excludeNamespaces: [{excluded}], kinds: {{cm: {{labels: $a}}}}}}");
    let cache = scene.cache(&yaml).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert!(scene.proxy.harmed() > 0);
    assert_eq!(keys(reader.query()), scene.each(&["$a/listed"]));

    put_in_both("watched").await;
    comes_to_hold(&reader, &scene.each(&["$a/listed", "$a/watched"])).await;
    assert_is!(
        reader.get(&excluded, "listed"),
        Err(Error::NamespaceNotCached { .. })
    );
}

/// They are namespaced and refuse `metadata.namespace`. Servers have them by default from 1.37.
#[tokio::test]
async fn pod_certificate_requests_sync_with_exclusions_where_the_server_has_them() {
    let scene = Scene::new().await;
    let yaml = "
        excludeNamespaces: [$a]
        kinds: {podcertificaterequests.certificates.k8s.io: {optional: true}}";
    let cache = scene.cache(yaml).await;
    let was_refused = scene.proxy.log().iter().any(|e| e.code == Some(400));
    let expected = match scene.server.minor_version() {
        37.. => (State::Ready, true),
        _ => (State::Waiting, false),
    };
    assert_eq!((cache.health().branches[0].state, was_refused), expected);
}

/// The proxy makes ConfigMaps look like OpenShift's `projects`.
#[tokio::test]
async fn a_kind_whose_lists_have_no_version_syncs_follows_and_recovers() {
    // With etcd 3.4, the watch cache of 1.34 fails a watch that has no version.
    let scene = Scene::on(RealServer::shared_uncached().await).await;
    let like_projects = |request: &http::Request<()>| {
        if parameter(request, "sendInitialEvents").is_some() {
            Action::Status(422)
        } else if request.uri().path().ends_with("/configmaps") && !is_watch(request) {
            Action::Unversioned
        } else {
            Action::Pass
        }
    };
    scene.proxy.set_rule(like_projects);
    let config_maps = ApiResource::erase::<ConfigMap>(&());
    scene.put(&config_maps, "$a/listed", "").await;
    let cache = scene.cache("{namespaces: [$a], kinds: [cm]}").await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    assert_eq!(keys(reader.query()), scene.each(&["$a/listed"]));
    let mut events = changes(&reader);

    scene.put(&config_maps, "$a/watched", "").await;
    let expected = scene.each(&["Added $a/watched"]);
    assert_eq!(sorted_events(&mut events, 1).await, expected);

    // A watch from no version never tells of this delete.
    scene.cut_off(&cache).await;
    delete::<ConfigMap>(&scene.admin, &scene.fill("$a/listed")).await;
    scene.put(&config_maps, "$a/missed", "").await;
    scene.proxy.hold(|_| false);
    comes_to_hold(&reader, &scene.each(&["$a/missed", "$a/watched"])).await;
    comes_to_be(&reader, State::Ready).await;
    let expected = scene.each(&["Added $a/missed", "Deleted $a/listed"]);
    assert_eq!(sorted_events(&mut events, 2).await, expected);
}

#[tokio::test]
async fn a_kind_that_cannot_be_watched_is_not_called_missing() {
    let scene = Scene::new().await;
    let start = async |yaml| builder(yaml).start(scene.client()).await;
    let error = start("kinds: [componentstatuses]").await.unwrap_err();
    assert_is!(error, Error::Config(e) if *e.mistakes()[0].problem() == Problem::NotWatchable);

    let optional = start("kinds: {componentstatuses: {optional: true}}").await;
    let cache = optional.unwrap();
    comes_to_be(&cache.dynamic("componentstatuses").unwrap(), State::Failed).await;
    let health = cache.health().branches.remove(0);
    assert!(health.to_string().contains("watch"), "{health}");
    assert_is!(health.failure, Some(Failure::Misconfigured(_)));
}
