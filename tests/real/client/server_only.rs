//! What the in-process server cannot show: upgrades, and grace periods.

use std::time::Duration;

use http::{Request, StatusCode};
use hyper_util::rt::TokioIo;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api,
    api::{DeleteParams, ListParams},
    client::Body,
};
use kube_cache::http2;
use serde_json::json;
use tokio::io::AsyncReadExt;

use super::with_slow_watches;
use crate::support::{
    RealServer,
    caches::{builder, synced},
    objects::{config_map, object, write},
    within,
};

#[tokio::test]
async fn a_connection_is_upgraded_through_the_cached_client_over_either_protocol() {
    let server = RealServer::shared().await;
    let (namespace, user) = (server.namespace("upgrade").await, server.superuser());
    write(
        &server.admin(),
        &config_map(&format!("{namespace}/x"), "", "sought"),
    )
    .await;
    let config = format!("{{namespaces: [{namespace}], kinds: {{configmaps: {{}}}}}}");
    for client in [
        server.client(&user),
        http2::client(server.config(&user)).unwrap(),
    ] {
        let cache = synced(builder(&config), client).await;
        let path =
            format!("/api/v1/namespaces/{namespace}/configmaps?watch=true&resourceVersion=0");
        let request = Request::get(path)
            .header("connection", "Upgrade")
            .header("upgrade", "websocket")
            .header("origin", "https://localhost")
            .header("sec-websocket-version", "13")
            .header("sec-websocket-key", "AAAAAAAAAAAAAAAAAAAAAA==");
        let request = request.body(Body::empty()).unwrap();
        let response = cache.cached_client().send(request).await.unwrap();
        assert_eq!(response.status(), StatusCode::SWITCHING_PROTOCOLS);
        let mut socket = TokioIo::new(hyper::upgrade::on(response).await.unwrap());
        let mut received = Vec::new();
        while !String::from_utf8_lossy(&received).contains("sought") {
            let read = within("an event comes", socket.read_buf(&mut received)).await;
            assert!(read.unwrap() > 0);
        }
    }
}

#[tokio::test]
async fn a_forced_delete_of_pods_that_were_terminating_shows_in_the_next_list() {
    let server = RealServer::shared().await;
    let namespace = server.namespace("forced").await;
    let spec = json!({"spec": {"nodeName": "n", "containers": [{"name": "c", "image": "i"}]}});
    write(
        &server.admin(),
        &object::<Pod>(&format!("{namespace}/p"), "", spec),
    )
    .await;
    let config = format!("{{namespaces: [{namespace}], kinds: {{pods: {{}}}}}}");
    let client = with_slow_watches(server.admin(), Duration::from_millis(300));
    let cache = synced(builder(&config), client).await;
    let (pods, all) = (
        Api::<Pod>::namespaced(cache.cached_client(), &namespace),
        ListParams::default(),
    );
    pods.delete("p", &DeleteParams::default()).await.unwrap();
    assert!(
        pods.get("p")
            .await
            .unwrap()
            .metadata
            .deletion_timestamp
            .is_some()
    );

    let forced = DeleteParams::default().grace_period(0);
    pods.delete_collection(&forced, &all).await.unwrap();
    for _ in 0..2 {
        assert_eq!(pods.list(&all).await.unwrap().items, []);
    }
}
