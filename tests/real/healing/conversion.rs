//! An event that the server can never deliver.

use kube::api::ApiResource;
use kube_cache::{Cache, Kind, State};

use super::webhook::Webhook;
use super::{Scene, comes_to_be, sorted_events};
use crate::support::caches::{changes, comes_to_hold, synced};
use crate::support::{Options, RealServer, eventually};

#[tokio::test]
async fn a_list_gets_past_an_event_that_a_webhook_refuses_to_convert() {
    // The shared server with no watch cache soon forgets the event, and its 410 would hide the fault.
    let server = RealServer::start(Options::default().without_watch_cache()).await;
    let (scene, webhook) = (Scene::on(&server).await, Webhook::start(&server).await);
    let mut definition = scene.two_versions();
    definition.spec.conversion = Some(webhook.conversion.clone());
    // Writes in the stored version need no conversion, so only the cache meets the webhook.
    let stored = server.install_crd(&definition).await;
    let converted = ApiResource {
        version: "v2".into(),
        api_version: scene.fill("$own.example.com/v2"),
        ..stored.clone()
    };
    scene.put(&stored, "$a/x", "").await;
    let builder = Cache::builder().kind(Kind::named(&converted));
    let cache = synced(builder, scene.client()).await;
    let reader = cache.dynamic(&converted).unwrap();
    let mut events = changes(&reader);

    scene.put(&stored, "$a/x", "unconvertible=1").await;
    eventually("the webhook refuses", || webhook.refusals() > 0).await;
    comes_to_be(&reader, State::Stale).await;
    scene.put(&stored, "$a/x", "mended=1").await;
    scene.put(&stored, "$a/y", "").await;

    comes_to_hold(&reader, &scene.each(&["$a/x", "$a/y"])).await;
    comes_to_be(&reader, State::Ready).await;
    let expected = scene.each(&["Added $a/y", "Updated $a/x"]);
    assert_eq!(sorted_events(&mut events, 2).await, expected);
}
