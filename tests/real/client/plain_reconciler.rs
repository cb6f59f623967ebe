//! A reconciler that knows only kube-rs, with the client and `track_reads` as the only changes.

use std::{sync::Arc, time::Duration};

use futures::StreamExt;
use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret, Service},
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch},
    runtime::{
        controller::Action,
        events::{Event, EventType, Recorder},
        finalizer::{self, finalizer},
    },
};
use kube_cache::controller::Controller;
use serde_json::json;

use super::with_slow_watches;
use crate::support::{
    RealServer,
    caches::{builder, synced},
    eventually, eventually_async,
    objects::{config_map, delete, object, value_of, write},
};

/// Keeps a ConfigMap that says how long the named Secret's token is, and how many Services there are.
async fn report(source: &ConfigMap, client: Client) -> kube::Result<Action> {
    let namespace = source.namespace().unwrap();
    let secrets = Api::<Secret>::namespaced(client.clone(), &namespace);
    let secret = secrets.get_opt(value_of(source)).await?;
    let length = secret.map_or(0, |secret| secret.data.unwrap()["token"].0.len());
    let services = Api::<Service>::namespaced(client.clone(), &namespace);
    let services = services
        .list(&ListParams::default().labels("app=web"))
        .await?;
    let text = format!("{length} {}", services.items.len());

    let config_maps = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let mut entry = config_maps
        .entry("report")
        .await?
        .or_insert(Default::default);
    let data = Some([("value".to_owned(), text)].into());
    if entry.get().data != data {
        entry.get_mut().data = data;
        entry
            .commit(&Default::default())
            .await
            .expect("no read is behind our own writes");
        let event = Event {
            type_: EventType::Normal,
            reason: "Reported".into(),
            note: None,
            action: "Report".into(),
            secondary: None,
        };
        let recorder = Recorder::new(client, "reporter".into());
        recorder.publish(&event, &source.object_ref(&())).await?;
    }
    Ok(Action::await_change())
}

async fn reconcile(
    source: Arc<ConfigMap>,
    client: Arc<Client>,
) -> Result<Action, finalizer::Error<kube::Error>> {
    let api = Api::namespaced(Client::clone(&client), &source.namespace().unwrap());
    let handle = async |event| match event {
        finalizer::Event::Apply(source) => report(&source, Client::clone(&client)).await,
        finalizer::Event::<ConfigMap>::Cleanup(_) => {
            api.delete("report", &Default::default()).await?;
            Ok(Action::await_change())
        }
    };
    finalizer(&api, "example.com/report", source, handle).await
}

#[tokio::test]
async fn it_follows_a_secret_that_it_only_names_and_sends_no_get_or_list() {
    let server = RealServer::shared().await;
    let (admin, user) = (server.admin(), server.superuser());
    let namespace = server.namespace("reporter").await;
    let key = |name: &str| format!("{namespace}/{name}");
    let kinds = "{configmaps: {}, secrets: {}, services: {}}";
    let config = format!("{{namespaces: [{namespace}], kinds: {kinds}}}");
    let client = with_slow_watches(server.client(&user), Duration::from_millis(25));
    let cache = synced(builder(&config), client).await;
    let is_watching = || {
        server
            .audit(&user)
            .iter()
            .filter(|e| e.is_open_watch())
            .count()
            == 3
    };
    eventually("the watches are open", is_watching).await;
    let at_start = server.audit(&user).len();

    // On a busy machine the watch may take longer than the default second.
    let options = kube_cache::client::Options::new().write_wait(Duration::from_secs(60));
    let client = Arc::new(cache.cached_client_with(options));
    let sources = cache.reader::<ConfigMap>().unwrap().matching("role=source");
    let retry = |_, _: &_, _| Action::requeue(Duration::from_secs(1));
    let results = (Controller::new(sources.unwrap()).track_reads()).run(reconcile, retry, client);
    let running = tokio::spawn(results.for_each(async |result| drop(result.unwrap())));

    let reports = Api::<ConfigMap>::namespaced(admin.clone(), &namespace);
    let comes_to_say = async |text: Option<&str>| {
        eventually_async(&format!("the report says {text:?}"), async || {
            assert!(!running.is_finished(), "a reconcile failed");
            reports
                .get_opt("report")
                .await
                .unwrap()
                .as_ref()
                .map(value_of)
                == text
        })
        .await;
    };
    write(&admin, &config_map(&key("source"), "role=source", "login")).await;
    comes_to_say(Some("0 0")).await;
    for (token, text) in [("abc", "3 0"), ("abcde", "5 0")] {
        let body = json!({"stringData": {"token": token}});
        write(&admin, &object::<Secret>(&key("login"), "", body)).await;
        comes_to_say(Some(text)).await;
    }
    let spec = json!({"spec": {"clusterIP": "None"}});
    write(&admin, &object::<Service>(&key("web"), "app=web", spec)).await;
    comes_to_say(Some("5 1")).await;
    delete::<Secret>(&admin, &key("login")).await;
    comes_to_say(Some("0 1")).await;
    delete::<ConfigMap>(&admin, &key("source")).await;
    comes_to_say(None).await;
    running.abort();

    let requests = server.audit(&user).split_off(at_start);
    assert!(requests.iter().any(|request| request.resource == "events"));
    let reads = requests
        .iter()
        .filter(|r| r.verb == "get" || r.verb == "list");
    // After 90 s without news, the cache itself probes a kind with a list of one item.
    let reads: Vec<_> = reads.filter(|r| r.parameter("limit").is_none()).collect();
    assert!(reads.is_empty(), "{reads:#?}");
}

#[tokio::test]
async fn a_write_to_the_scale_shows_in_its_object() {
    let server = RealServer::shared().await;
    let namespace = server.namespace("scale").await;
    let config = format!("{{namespaces: [{namespace}], kinds: {{deployments.apps: {{}}}}}}");
    let client = with_slow_watches(server.admin(), Duration::from_millis(100));
    let cache = synced(builder(&config), client).await;
    let api = Api::<Deployment>::namespaced(cache.cached_client(), &namespace);
    let pod = json!({"metadata": {"labels": {"a": "b"}}, "spec": {"containers": [{"name": "c", "image": "i"}]}});
    let spec = json!({"spec": {"selector": {"matchLabels": {"a": "b"}}, "template": pod}});
    let web = object(&format!("{namespace}/web"), "", spec);
    api.create(&Default::default(), &web).await.unwrap();
    for replicas in [3, 5] {
        let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
        (api.patch_scale("web", &Default::default(), &patch).await).unwrap();
        let spec = crate::support::spec_of(&api.get("web").await.unwrap());
        assert_eq!(spec.replicas, Some(replicas));
    }
}
