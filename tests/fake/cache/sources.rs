//! A source of the user's own, fed by hand.

use std::sync::Arc;

use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::watcher;
use kube_cache::testing::ApiServer;
use kube_cache::{
    Cache, Error, Index, Source, SourceEvent, SourceRequest, SourceStream, State, Target,
    WatcherSource,
};
use parking_lot::Mutex;

use super::{ALL, pass, settle, value};
use crate::support::caches::{assert_is, branch, builder, changes, config, keys, synced, told};
use crate::support::objects::config_map;

type Item = Result<SourceEvent, &'static str>;
type Opened = (SourceRequest, UnboundedSender<Item>);

/// Remembers each stream that was opened, and sends to the last.
#[derive(Clone, Default)]
struct ByHand(Arc<Mutex<Vec<Opened>>>);

impl Source for ByHand {
    fn open(&self, request: &SourceRequest) -> SourceStream {
        let (sender, items) = unbounded();
        self.0.lock().push((request.clone(), sender));
        items.map(|item| Ok(item?)).boxed()
    }
}

impl ByHand {
    async fn start(yaml: &str) -> (Self, Cache) {
        let source = Self::default();
        let builder = builder(yaml).source_for(Target::other_namespaces(), source.clone());
        (
            source,
            builder.start(ApiServer::new().client()).await.unwrap(),
        )
    }

    async fn send(&self, items: impl IntoIterator<Item = Item>) {
        settle().await;
        let sender = self.0.lock().last().unwrap().1.clone();
        items
            .into_iter()
            .for_each(|item| sender.unbounded_send(item).unwrap());
        settle().await;
    }
}

const INIT: Item = Ok(SourceEvent::Init);
const DONE: Item = Ok(SourceEvent::InitDone);

fn json(key: &str, labels: &str, value: &str) -> Vec<u8> {
    serde_json::to_vec(&config_map(key, labels, value)).unwrap()
}

fn apply(key: &str, labels: &str, value: &str) -> Item {
    Ok(SourceEvent::Apply(json(key, labels, value)))
}

#[tokio::test(start_paused = true)]
async fn selectors_transforms_indexes_and_events_work_on_a_source() {
    let yaml = "
        excludeNamespaces: [b]
        kinds: {cm: {labels: tier=web, fields: metadata.name!=no, strip: [/metadata/labels]}}";
    let (source, cache) = ByHand::start(yaml).await;
    let (reader, index) = (
        cache.reader::<ConfigMap>().unwrap(),
        Index::path("/data/value").unwrap(),
    );
    reader.add_index(&index);
    let mut events = reader.subscribe();
    let web = |key| apply(key, "tier=web", "first");
    source
        .send([
            INIT,
            web("a/x"),
            web("a/y"),
            web("a/no"),
            web("b/x"),
            apply("a/z", "", ""),
        ])
        .await;
    assert_is!(reader.list(), Err(Error::NotSynced { .. }));
    source.send([DONE]).await;
    assert_eq!(told(&mut events), ["Added a/x", "Added a/y", "Synced"]);
    assert_eq!(reader.get("a", "x").unwrap().unwrap().metadata.labels, None);
    let object = &reader.query().objects().unwrap()[0];
    assert!(!object.is_intact("/data"));
    let request = source.0.lock()[0].0.clone();
    assert_eq!(request.labels().to_string(), "tier=web");
    assert_eq!(
        (&*request.resource().plural, request.namespace()),
        ("configmaps", None)
    );

    let delete = Ok(SourceEvent::Delete(json("a/y", "tier=web", "first")));
    source
        .send([apply("a/x", "tier=web", "second"), delete, web("a/z")])
        .await;
    assert_eq!(
        told(&mut events),
        ["Updated a/x", "Deleted a/y", "Added a/z"]
    );
    assert_eq!(keys(reader.query().by(&index, "first")), ["a/z"]);

    source.send([INIT, web("a/z")]).await;
    assert_eq!(keys(reader.query()), ["a/x", "a/z"]);
    source.send([DONE]).await;
    assert_eq!(told(&mut events), ["Deleted a/x"]);
}

#[tokio::test(start_paused = true)]
async fn health_follows_a_source_through_errors_its_end_and_a_refresh() {
    let (source, cache) = ByHand::start(ALL).await;
    let reader = cache.reader::<ConfigMap>().unwrap();
    source
        .send([
            INIT,
            apply("a/x", "", "first"),
            DONE,
            Err("the line is down"),
        ])
        .await;
    let health = branch(&cache, None);
    assert_eq!(health.state, State::Stale);
    assert_eq!(
        health.failure.unwrap().to_string(),
        "the source failed: the line is down"
    );
    source.send([apply("a/x", "", "second")]).await;
    pass(1).await;
    assert_eq!(branch(&cache, None).state, State::Ready);

    source.0.lock()[0].1.close_channel();
    pass(1).await;
    assert_eq!(branch(&cache, None).state, State::Stale);
    assert_eq!(value(&reader, "a/x").unwrap(), "second");
    source.send([INIT, DONE]).await;
    assert_eq!(
        (branch(&cache, None).state, value(&reader, "a/x")),
        (State::Ready, None)
    );

    let state = source.send([INIT, apply("a/x", "", "third"), DONE]);
    tokio::join!(cache.refresh(), state).0.unwrap();
    assert_eq!(value(&reader, "a/x").unwrap(), "third");
    assert_eq!(source.0.lock().len(), 3);
}

#[tokio::test(start_paused = true)]
async fn an_object_without_its_namespace_fails_lists_also_when_it_comes_as_a_change() {
    let lost = || apply("no-namespace", "", "");
    for items in [[INIT, lost(), DONE], [INIT, DONE, lost()]] {
        let (source, cache) = ByHand::start(ALL).await;
        source.send(items).await;
        let reader = cache.reader::<ConfigMap>().unwrap();
        assert_is!(reader.list(), Err(Error::Unidentified { .. }));
    }
}

#[tokio::test(start_paused = true)]
async fn a_single_stream_refuses_a_refresh_and_a_new_rule_instead_of_hanging() {
    let (sender, stream) = unbounded::<Result<_, watcher::Error>>();
    let send_state = || {
        let object = watcher::Event::InitApply(config_map("a/x", "", "first"));
        for event in [watcher::Event::Init, object, watcher::Event::InitDone] {
            sender.unbounded_send(Ok(event)).unwrap();
        }
    };
    send_state();
    let builder = builder(ALL).source_for(Target::other_namespaces(), WatcherSource::once(stream));
    let cache = synced(builder, ApiServer::new().client()).await;
    let mut events = changes(&cache.reader::<ConfigMap>().unwrap());
    assert_is!(cache.refresh().await, Err(Error::Request { .. }));

    cache
        .reconfigure(config("kinds: {cm: {strip: [/data]}}"))
        .await
        .unwrap();
    let ready = crate::support::within("ready returns", cache.ready()).await;
    assert_is!(ready, Err(Error::NotSynced { .. }));
    send_state();
    settle().await;
    cache.ready().await.unwrap();
    assert_eq!(told(&mut events), ["Updated a/x"]);
}

#[tokio::test(start_paused = true)]
async fn ready_does_not_wait_for_a_source_that_fails_once_in_mid_list_and_falls_silent() {
    let forbidden = kube::core::Status::failure("no", "Forbidden").with_code(403);
    let events = [
        Ok(watcher::Event::Init),
        Ok(watcher::Event::InitApply(config_map("a/x", "", ""))),
        Err(kube::Error::Api(Box::new(forbidden))),
    ];
    let source =
        WatcherSource::once(futures::stream::iter(events).chain(futures::stream::pending()));
    let builder = builder(ALL).source_for(Target::other_namespaces(), source);
    let cache = builder.start(ApiServer::new().client()).await.unwrap();
    let ready = crate::support::within("ready returns", cache.ready()).await;
    assert_is!(ready, Err(Error::NotSynced { .. }));
}
