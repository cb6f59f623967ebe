//! Which client a write goes through, and how it gets past a busy server.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::client::Body;
use kube::{Api, Client};
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use kube_cache::apply::{Applier, Records, Tracker};
use kube_cache::{Cache, Kind, Rule, Target};
use serde_json::json;

use super::applier::outcome;
use super::objects::ME;
use super::samples::config_map;
use super::trial::Trial;
use crate::support::{RealServer, User};

/// The verb, kind and namespace of each of the user's requests for an object named `a`.
fn requests(server: &RealServer, user: &User) -> Vec<String> {
    let events = server.audit(user).into_iter().filter(|e| e.name == "a");
    events
        .map(|e| format!("{} {} {}", e.verb, e.resource, e.namespace))
        .collect()
}

#[tokio::test]
async fn an_object_is_written_with_the_client_that_reads_it() {
    let server = RealServer::shared().await;
    let [own, tenant, rest] = [(); 3].map(|()| server.superuser());
    let mut namespaces = Vec::new();
    for prefix in ["own", "tenant", "rest"] {
        namespaces.push(server.namespace(prefix).await);
    }
    let cache = Cache::builder()
        .namespaces(&namespaces[..2])
        .other_namespaces(Rule::new().labels("cached=no"))
        .kind(Kind::<ConfigMap>::new().rule(Rule::new().metadata_only()))
        .client_for(Target::namespace(&namespaces[1]), server.client(&tenant))
        .client_for(Target::other_namespaces(), server.client(&rest));
    let cache = cache.start(server.client(&own)).await.unwrap();
    cache.ready().await.unwrap();
    let tracker = Tracker::<ConfigMap>::new(&cache).storage(Records::digest("handled"));

    for (user, namespace) in [&own, &tenant, &rest].into_iter().zip(&namespaces) {
        let object =
            json!({"metadata": {"namespace": namespace, "name": "a"}, "data": {"key": ""}});
        let config_maps = Applier::new::<ConfigMap>(&cache, ME);
        let (_, stored) = config_maps.apply_and_get(&object).await.unwrap();
        let restarted = Applier::new::<ConfigMap>(&cache, ME);
        assert_eq!(outcome(&restarted, &object).await, Unchanged);
        let check = tracker.check(&stored).await.unwrap();
        check.mark_handled().await.unwrap();
        // This kind is not cached.
        let secrets = Applier::new::<Secret>(&cache, ME);
        assert_eq!(outcome(&secrets, &object).await, Created);

        let mut seen = requests(server, user);
        seen.sort();
        let count = |request: &str| {
            let request = format!("{request} {namespace}");
            seen.iter().filter(|seen| **seen == request).count()
        };
        assert!(
            seen.iter().all(|request| request.ends_with(&**namespace)),
            "{seen:?}"
        );
        assert_eq!((count("patch configmaps"), count("patch secrets")), (2, 1));
        assert!(
            count("get configmaps") > 0 && count("get secrets") == 1,
            "{seen:?}"
        );
    }
}

#[tokio::test]
async fn an_object_is_written_to_the_cluster_that_it_is_read_from() {
    let (home, away) = (
        RealServer::shared().await,
        RealServer::shared_uncached().await,
    );
    let namespace = away.namespace("away").await;
    let cache = Cache::builder()
        .namespace(&namespace, Rule::new())
        .kind(Kind::<ConfigMap>::new())
        .client_for(Target::namespace(&namespace), away.admin());
    let cache = cache.start(home.admin()).await.unwrap();
    let applier = Applier::new::<ConfigMap>(&cache, ME);
    for (value, expected) in [("1", Created), ("1", Unchanged), ("2", Patched)] {
        let object =
            json!({"metadata": {"namespace": namespace, "name": "a"}, "data": {"key": value}});
        assert_eq!(outcome(&applier, &object).await, expected);
    }
    let stored = Api::<ConfigMap>::namespaced(away.admin(), &namespace)
        .get("a")
        .await;
    assert_eq!(stored.unwrap().data.unwrap()["key"], "2");
}

#[tokio::test]
async fn a_write_gets_past_a_429_and_a_broken_connection() {
    let trial = Trial::new(config_map()).await;
    let (server, patches) = (trial.server.admin(), Arc::new(AtomicUsize::new(0)));
    let counted = patches.clone();
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let is_patch = request.method() == http::Method::PATCH;
        let number = is_patch.then(|| counted.fetch_add(1, Ordering::Relaxed));
        let server = server.clone();
        async move {
            match number {
                Some(0) => Err(kube::Error::Service("reset".into())),
                Some(1) => Ok(http::Response::builder()
                    .status(429)
                    .body(Body::empty())
                    .unwrap()),
                _ => server.send(request).await,
            }
        }
    });
    let cache = Cache::builder()
        .start(Client::new(service, "default"))
        .await;
    let applier = Applier::new::<ConfigMap>(&cache.unwrap(), ME);
    assert_eq!(outcome(&applier, &trial.object).await, Created);
    assert_eq!(trial.remote.get().await["data"], trial.object["data"]);

    // The server answers this with 500, although it is the request that is wrong.
    let error = applier
        .apply(&trial.with("/data/key", 1))
        .await
        .unwrap_err();
    assert_eq!(
        (error.code(), patches.load(Ordering::Relaxed)),
        (Some(500), 4)
    );
}
