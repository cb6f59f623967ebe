//! Starts caches, and puts what they hold and tell into short texts.

use futures::{FutureExt, StreamExt};
use kube::Client;
use kube_cache::{BranchHealth, Builder, Cache, Config, Event, Events, Query, Reader};

use super::{eventually, within};

#[track_caller]
pub fn config(yaml: &str) -> Config {
    yaml.parse().unwrap_or_else(|e| panic!("{e}\n{yaml}"))
}

#[track_caller]
pub fn builder(yaml: &str) -> Builder {
    config(yaml).into()
}

/// Starts a cache, and waits until it is ready.
pub async fn synced(builder: Builder, client: Client) -> Cache {
    let cache = builder.start(client).await.unwrap();
    within("the cache is ready", cache.ready()).await.unwrap();
    cache
}

/// Swaps in a config, and waits until it has taken effect.
pub async fn reconfigured(cache: &Cache, yaml: &str) {
    cache.reconfigure(config(yaml)).await.unwrap();
    within("the cache is ready", cache.ready()).await.unwrap();
}

fn key(namespace: Option<&str>, name: &str) -> String {
    namespace.map_or(name.to_owned(), |namespace| format!("{namespace}/{name}"))
}

fn try_keys<K>(query: Query<'_, K>) -> kube_cache::Result<Vec<String>> {
    let keys = query.keys()?.into_iter();
    Ok(keys.map(|(ns, name)| key(ns.as_deref(), &name)).collect())
}

/// The results of a query, as `namespace/name`.
#[track_caller]
pub fn keys<K>(query: Query<'_, K>) -> Vec<String> {
    try_keys(query).unwrap()
}

/// Waits until a kind has exactly these [`keys`], in any order.
pub async fn comes_to_hold<K>(reader: &Reader<K>, expected: &[impl AsRef<str>]) {
    let mut expected: Vec<_> = expected.iter().map(AsRef::as_ref).collect();
    expected.sort_unstable();
    eventually(&format!("the cache holds {expected:?}"), || {
        try_keys(reader.query().own_share()).is_ok_and(|mut held| {
            held.sort_unstable();
            held == expected
        })
    })
    .await;
}

/// As `Added namespace/name`, or `Synced`.
pub fn describe<K>(event: &Event<K>) -> String {
    let debug = format!("{event:?}");
    let sort = debug.split('(').next().unwrap();
    match event.object() {
        Some(object) => format!("{sort} {}", key(object.namespace(), object.name())),
        None => sort.to_owned(),
    }
}

/// The next event, if one is waiting.
pub fn waiting<K>(events: &mut Events<K>) -> Option<Event<K>> {
    tokio::task::unconstrained(events.next()).now_or_never()?
}

/// Takes the events that are waiting, and [describes](describe) them.
pub fn told<K>(events: &mut Events<K>) -> Vec<String> {
    let all = std::iter::from_fn(|| waiting(events));
    all.map(|event| describe(&event)).collect()
}

/// A subscriber that has seen all that is cached now.
pub fn changes<K>(reader: &Reader<K>) -> Events<K> {
    let mut events = reader.subscribe();
    told(&mut events);
    events
}

/// The health of the first branch that has this namespace, or has none.
#[track_caller]
pub fn branch(cache: &Cache, namespace: Option<&str>) -> BranchHealth {
    let mut branches = cache.health().branches.into_iter();
    let found = branches.find(|branch| branch.scope.namespace() == namespace);
    found.expect("there is such a branch")
}

/// Asserts that a value matches a pattern, and shows it if not.
macro_rules! assert_is {
    ($value:expr, $($pattern:tt)+) => {{
        let value = $value;
        assert!(matches!(&value, $($pattern)+), "{value:?}");
    }};
}
pub(crate) use assert_is;

/// What an empty [`told`] or [`keys`] equals.
pub const NOTHING: [&str; 0] = [];
