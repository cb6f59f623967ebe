//! What happens while a commit is under way on the same thread. One that calls an index function
//! yields after each call, so other tasks run in the middle of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::FutureExt;
use k8s_openapi::api::core::v1::{ConfigMap, Namespace, Secret};
use kube_cache::testing::ApiServer;
use kube_cache::{Error, Index, Kind, Rule};
use serde_json::json;
use tokio::task::yield_now;

use super::{numbered, paging, pass, put, server_with, value};
use crate::rig::Rig;
use crate::support::caches::{assert_is, changes, told};
use crate::support::objects::object;

const OBJECTS: usize = 120;

struct Indexed {
    rig: Rig,
    /// How often its index function has been called.
    calls: Arc<AtomicUsize>,
}

impl Indexed {
    async fn start(yaml: &str, prepare: impl FnOnce(&ApiServer)) -> Self {
        let (server, calls) = (server_with(&numbered("a/", OBJECTS)), Arc::default());
        prepare(&server);
        let counter: Arc<AtomicUsize> = Arc::clone(&calls);
        let index = Index::function(move |_: &ConfigMap| {
            counter.fetch_add(1, Relaxed);
            None::<String>
        });
        let rig = Rig::idle(server, paging(yaml).index("cm", &index)).await;
        Self { rig, calls }
    }

    async fn until_a_commit_has_begun(&self) {
        let before = self.calls.load(Relaxed);
        while self.calls.load(Relaxed) == before {
            yield_now().await;
        }
    }

    /// A new transform changes every object of `a`.
    async fn begin_a_long_commit(&self) {
        let rule = Rule::new().strip(["/metadata/creationTimestamp"]);
        self.rig.cache.add_namespace("a", rule).await.unwrap();
        self.until_a_commit_has_begun().await;
    }

    async fn assert_alive(&self) {
        put(&self.rig.server, "a/alive", "", "yes");
        pass(1).await;
        assert_eq!(value(&self.rig.reader, "a/alive").unwrap(), "yes");
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_is_no_longer_polled_holds_up_no_feed() {
    for call in 0..3 {
        let indexed = Indexed::start("{namespaces: [a], kinds: [cm]}", |_| {}).await;
        let (cache, reader) = (&indexed.rig.cache, &indexed.rig.reader);
        indexed.begin_a_long_commit().await;
        let mut parked = match call {
            0 => cache.add_namespace("b", Rule::new()).boxed(),
            1 => cache
                .reconfigure("{namespaces: [a, b], kinds: [cm]}".parse().unwrap())
                .boxed(),
            _ => reader
                .wait_until_gone("a", "x", "uid", Duration::from_secs(60))
                .boxed(),
        };
        assert!(futures::poll!(&mut parked).is_pending());
        indexed.assert_alive().await;
        parked.await.unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_change_whose_caller_has_gone_is_made_whole() {
    let indexed = Indexed::start("{namespaces: [a], kinds: [cm, secrets]}", |_| {}).await;
    indexed.begin_a_long_commit().await;
    assert!(
        indexed
            .rig
            .cache
            .add_namespace("b", Rule::new())
            .now_or_never()
            .is_none()
    );
    indexed
        .rig
        .cache
        .add_namespace("c", Rule::new())
        .await
        .unwrap();
    indexed.rig.cache.ready().await.unwrap();
    assert_eq!(indexed.rig.cache.health().branches.len(), 6);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_departs_amid_a_commit_and_other_news_holds_up_nothing() {
    let label = |server: &ApiServer, name: &str| {
        drop(server.put(&object::<Namespace>(name, "tenant=yes", json!({}))))
    };
    let yaml = "{namespaces: [a], selectedNamespaces: [{where: tenant}], kinds: [cm]}";
    let indexed = Indexed::start(yaml, |server| {
        label(server, "gone");
        put(server, "gone/one", "", "");
    })
    .await;
    // The branch of `gone` loses its watch and its rights, so it never hears of the delete.
    indexed.rig.server.forbid_namespace("gone");
    indexed.rig.server.disconnect();
    pass(5).await;
    indexed.begin_a_long_commit().await;
    let mut events = changes(&indexed.rig.reader);
    indexed.rig.server.remove("ns", "", "gone");
    for _ in 0..OBJECTS / 2 {
        yield_now().await;
    }
    label(&indexed.rig.server, "new");
    indexed.assert_alive().await;
    assert!(told(&mut events).contains(&"Deleted gone/one".to_owned()));
    assert!(indexed.rig.reader.is_fresh("new"));
}

#[tokio::test(start_paused = true)]
async fn a_write_does_not_count_as_shown_while_its_commit_is_under_way() {
    let indexed = Indexed::start("kinds: {cm: {labels: [x, y]}}", |_| {}).await;
    let written = put(&indexed.rig.server, "a/new", "x=1", "written");
    indexed.until_a_commit_has_begun().await;
    let timeout = Duration::from_secs(1);
    indexed
        .rig
        .reader
        .wait_for_write(&written, timeout)
        .await
        .unwrap();
    assert_eq!(value(&indexed.rig.reader, "a/new").unwrap(), "written");
}

#[tokio::test(start_paused = true)]
async fn a_kind_that_another_task_is_adding_is_not_synced_and_is_waited_for() {
    // With this many namespaces the new kind is planned on another thread.
    let yaml = format!(
        "{{namespaces: [a, {}], kinds: [cm]}}",
        numbered("n", 300).join(",")
    );
    let indexed = Indexed::start(&yaml, |_| {}).await;
    let cache = indexed.rig.cache.clone();
    let first = tokio::spawn(async move { cache.add_kind(Kind::<Secret>::new()).await });
    while indexed.rig.cache.reader::<Secret>().is_err() {
        yield_now().await;
    }
    assert!(
        !indexed
            .rig
            .cache
            .add_kind(Kind::<Secret>::new())
            .await
            .unwrap()
    );
    let secrets = indexed.rig.cache.reader::<Secret>().unwrap();
    assert_is!(secrets.list(), Err(Error::NotSynced { .. }));
    indexed.rig.cache.ready().await.unwrap();
    assert!(secrets.list().unwrap().is_empty() && first.await.unwrap().unwrap());
}
