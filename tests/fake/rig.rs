//! An in-process server with a cache on it, and what the tests do to both.

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube_cache::testing::{ApiServer, Request};
use kube_cache::{Builder, Cache, Limits, Reader};

use crate::support::caches::builder;
use crate::support::objects::{config_map, value_of};
use crate::support::within;

pub struct Rig {
    pub server: ApiServer,
    pub cache: Cache,
    pub reader: Reader<ConfigMap>,
    /// Of the namespace `a`, over a cached client.
    pub api: Api<ConfigMap>,
}

impl Rig {
    /// The cache must have ConfigMaps.
    pub async fn start(server: ApiServer, builder: Builder) -> Self {
        let cache = builder.start(server.client()).await.unwrap();
        Self {
            reader: cache.reader().unwrap(),
            api: Api::namespaced(cache.cached_client(), "a"),
            server,
            cache,
        }
    }

    pub async fn synced(server: ApiServer, builder: Builder) -> Self {
        let rig = Self::start(server, builder).await;
        within("the cache is ready", rig.cache.ready())
            .await
            .unwrap();
        rig
    }

    /// The cache is ready and idle, and the server's log is empty.
    pub async fn idle(server: ApiServer, builder: Builder) -> Self {
        let rig = Self::synced(server, builder).await;
        settle().await;
        rig.server.take_requests();
        rig
    }
}

/// A server with an unlabelled ConfigMap for each key.
pub fn server_with(keys: &[impl AsRef<str>]) -> ApiServer {
    let server = ApiServer::new();
    for key in keys {
        put(&server, key.as_ref(), "", "first");
    }
    server
}

pub fn numbered(prefix: &str, count: usize) -> Vec<String> {
    (0..count).map(|n| format!("{prefix}{n:04}")).collect()
}

pub fn put(server: &ApiServer, key: &str, labels: &str, value: &str) -> ConfigMap {
    server.put(&config_map(key, labels, value))
}

/// A cache that makes paged lists, which are easy to tell from its watches.
pub fn paging(yaml: &str) -> Builder {
    builder(yaml).limits(Limits::new().streaming_lists(false))
}

/// The paused clock moves only once every task is idle.
pub async fn settle() {
    tokio::time::sleep(Duration::from_millis(1)).await;
}

pub async fn pass(seconds: u64) {
    tokio::time::sleep(Duration::from_secs(seconds)).await;
}

#[track_caller]
pub fn value(reader: &Reader<ConfigMap>, key: &str) -> Option<String> {
    let (namespace, name) = key.split_once('/').unwrap();
    let found = reader.get(namespace, name).unwrap();
    found.map(|found| value_of(&found).to_owned())
}

/// Whether it asks only for the version that the server is at.
pub fn is_probe(request: &Request) -> bool {
    request.verb() == "list" && request.parameter("limit").as_deref() == Some("1")
}

pub fn is_streaming_list(request: &Request) -> bool {
    request.parameter("sendInitialEvents").is_some()
}

/// Whether it asks for objects, in pages or as a stream.
pub fn is_list(request: &Request) -> bool {
    request.verb() == "list" && !is_probe(request) || is_streaming_list(request)
}

pub fn seconds(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

/// Sends a bookmark each minute though nothing changes, as a server does whose etcd often reports
/// its progress.
pub fn repeat_bookmarks(server: &ApiServer) {
    let server = server.clone();
    tokio::spawn(async move {
        loop {
            pass(60).await;
            server.send_bookmarks();
        }
    });
}
