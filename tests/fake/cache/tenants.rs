//! An error about one namespace names no other.

use std::time::Duration;

use http::{Request, Response};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Client, client::Body};
use kube_cache::{Error, Reader, Replicas, testing::ApiServer};
use serde_json::json;

use super::{ALL, pass, server_with};
use crate::support::caches::{assert_is, builder};

const OTHER: &str = "other-tenant";

/// Checks the error of each way to read the namespace `own`, and returns one.
async fn error_in_own(reader: &Reader<ConfigMap>) -> Error {
    let errors = [
        reader.get("own", "x").unwrap_err(),
        reader.check("own").unwrap_err(),
        reader.query().namespace("own").list().unwrap_err(),
        (reader.query().fields("metadata.namespace=own").count()).unwrap_err(),
        reader.refresh("own").await.unwrap_err(),
        (reader
            .wait_until_gone("own", "x", "uid", Duration::from_secs(1))
            .await)
            .unwrap_err(),
    ];
    for error in &errors {
        assert!(!format!("{error} {error:?}").contains(OTHER), "{error:?}");
    }
    errors[0].clone()
}

/// A client whose requests for a resource are answered with words about the other tenant.
fn failing(server: &ApiServer, resource: &'static str, code: u16) -> Client {
    let inner = server.client();
    let service = tower::service_fn(move |request: Request<Body>| {
        let inner = inner.clone();
        async move {
            if !request.uri().path().ends_with(resource) {
                return inner.send(request).await;
            }
            let status = json!({"code": code, "message": format!("{OTHER}/x is broken")});
            let body = Body::from(status.to_string().into_bytes());
            Ok(Response::builder().status(code).body(body).unwrap())
        }
    });
    Client::new(service, "default")
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_is_not_cached_does_not_learn_which_are() {
    let server = server_with(&["own/x"]);
    for scope in [
        format!("namespaces: [{OTHER}]"),
        format!("excludeNamespaces: [own, {OTHER}]"),
    ] {
        let cache = builder(&format!("{scope}\n{ALL}")).start(server.client());
        let cache = cache.await.unwrap();
        let error = error_in_own(&cache.reader().unwrap()).await;
        assert_is!(error, Error::NamespaceNotCached { .. });
    }
}

#[tokio::test(start_paused = true)]
async fn what_a_server_says_of_a_shared_watch_is_only_in_the_health() {
    let server = server_with(&["own/x"]);
    let single = "{namespaces: [own, b], kinds: {configmaps: {singleWatch: true}}}";
    let selected = format!("selectedNamespaces: [{{where: tenant}}]\n{ALL}");
    for code in [403, 500] {
        for (resource, builder) in [
            ("/configmaps", builder(ALL)),
            ("/configmaps", builder(single)),
            ("/namespaces", builder(&selected)),
            (
                "/leases",
                builder(ALL).replicas(Replicas::shard(OTHER, "group")),
            ),
        ] {
            let cache = builder
                .start(failing(&server, resource, code))
                .await
                .unwrap();
            pass(60).await;
            assert_is!(
                error_in_own(&cache.reader().unwrap()).await,
                Error::NotSynced { branches, .. }
                    if branches[0].failure.as_ref().unwrap().code() == Some(code)
            );
            assert!(format!("{:?}", cache.health()).contains("is broken"));
        }
    }
}
