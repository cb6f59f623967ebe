//! Random config changes and writes, after which a cache must equal a fresh one.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use kube::api::{ApiResource, DynamicObject};
use kube::{Client, ResourceExt};
use kube_cache::{BranchHealth, Cache, Error, Index, KindName, Limits, Reader, State};
use serde_json::{Value, json};

use super::caches::{builder, config, synced};
use super::eventually;
use super::objects::{delete_as, label_namespace, object, write_as};
use super::replica::{Change, Key, Replica, cached, key_of};

const NAMES: [&str; 3] = ["x", "y", "z"];
const LABELS: [&str; 5] = ["", "a=1", "b=1", "a=1,b=1", "a=2,b=1"];
const VALUES: [&str; 3] = ["0", "1", "2"];
const RULES: [&str; 13] = [
    "{}",
    "{}",
    "{labels: ''}",
    "{labels: a=1}",
    "{labels: [a=1, b=1]}",
    "{andLabels: b}",
    "{excludeLabels: 'a=1,b=1'}",
    "{fields: metadata.name!=y}",
    "{names: [x, y]}",
    "{names: [x, z], labels: [a=2, '!b']}",
    "{metadataOnly: true}",
    "{strip: [/data]}",
    "{storage: decoded}",
];

/// One namespaced kind that nobody else writes.
pub struct Churn {
    pub client: Client,
    pub resource: ApiResource,
    pub namespaces: Vec<String>,
    /// A label of Namespaces that nobody else sets.
    pub label: String,
}

/// A subscriber that also checks that time never runs backwards.
struct Witness {
    replica: Replica,
    newest: BTreeMap<Key, u64>,
}

impl Witness {
    fn of(reader: &Reader<DynamicObject>) -> Self {
        Self {
            replica: Replica::of(reader),
            newest: BTreeMap::new(),
        }
    }

    fn advance(&mut self, most: usize) {
        for change in self.replica.advance(most) {
            let (Change::Put(object) | Change::Deleted(object) | Change::Dropped(object)) = change;
            let version = version_of(&object);
            let newest = self.newest.insert(key_of(&object), version);
            assert!(newest <= Some(version), "{object} came after {newest:?}");
        }
    }
}

fn version_of(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

fn pick<'a>(rng: &mut Rng, choices: &'a [impl AsRef<str>]) -> &'a str {
    choices[rng.usize(..choices.len())].as_ref()
}

impl Churn {
    /// The keys of a config but `kinds`.
    fn scope(&self, rng: &mut Rng) -> String {
        let (mut named, mut excluded, mut narrowed) = (Vec::new(), Vec::new(), Vec::new());
        for namespace in &self.namespaces {
            match rng.u8(..6) {
                0 | 1 => named.push(format!("{namespace}: {}", pick(rng, &RULES))),
                2 => excluded.push(namespace.clone()),
                _ => {}
            }
            narrowed.extend((rng.u8(..16) == 0).then(|| namespace.clone()));
        }
        // Mostly the same defaults, so that the catch-all outlives a change.
        let defaults = if rng.u8(..4) == 0 {
            pick(rng, &RULES)
        } else {
            "{}"
        };
        let mut lines = vec![format!("defaults: {defaults}")];
        if !named.is_empty() {
            lines.push(format!("namespaces: {{{}}}", named.join(", ")));
        }
        for (key, names) in [("excludeNamespaces", excluded), ("narrowTo", narrowed)] {
            lines.extend((!names.is_empty()).then(|| format!("{key}: {names:?}")));
        }
        if rng.bool() {
            let rule = &pick(rng, &RULES)[1..];
            let label = &self.label;
            lines.push(format!("selectedNamespaces: [{{where: {label}, {rule}]"));
        }
        if rng.u8(..4) > 0 {
            lines.push("otherNamespaces: {}".into());
        }
        lines.join("\n")
    }

    fn yaml(&self, scope: &str, single_watch: bool) -> String {
        let kind = KindName::from(&self.resource);
        format!("{scope}\nkinds: {{{kind}: {{singleWatch: {single_watch}}}}}")
    }

    fn key(&self, rng: &mut Rng) -> String {
        format!("{}/{}", pick(rng, &self.namespaces), pick(rng, &NAMES))
    }

    async fn write(&self, rng: &mut Rng) -> DynamicObject {
        let body = json!({"data": {"value": pick(rng, &VALUES)}});
        let object = object(&self.key(rng), pick(rng, &LABELS), body);
        write_as(&self.client, &self.resource, object).await
    }

    async fn write_and_read(&self, rng: &mut Rng, cache: &Cache, reader: &Reader<DynamicObject>) {
        let written = self.write(rng).await;
        let waited = reader
            .wait_for_write(&written, Duration::from_secs(80))
            .await;
        if let Err(error) = waited {
            assert!(
                matches!(error, Error::NamespaceNotCached { .. }),
                "{error}: {written:?}\n{:#?}",
                cache.health()
            );
        } else if let Ok(kube_cache::Lookup::Found(read)) =
            reader.lookup(&written.metadata.namespace, &written.name_any())
        {
            assert_eq!(read.resource_version(), written.resource_version().unwrap());
        }
    }

    /// `disturb` is called after each step.
    pub async fn run(&self, seed: u64, steps: usize, mut disturb: impl AsyncFnMut(&mut Rng)) {
        let rng = &mut Rng::with_seed(seed);
        // Separate watches, a single watch, and a change between the two.
        let single_watch = |rng: &mut Rng| seed % 3 == 1 || seed % 3 == 2 && rng.bool();
        let mut scope = self.scope(rng);
        let limits = Limits::new().page_size(2).streaming_lists(rng.bool());
        let start = builder(&self.yaml(&scope, single_watch(rng))).limits(limits);
        let cache = start.start(self.client.clone()).await.unwrap();
        let reader = cache.dynamic(&self.resource).unwrap();
        let index = Index::path("/metadata/labels/a").unwrap();
        reader.add_index(&index);
        let mut witnesses = vec![Witness::of(&reader)];

        for _ in 0..steps {
            match rng.u8(..24) {
                0..10 => drop(self.write(rng).await),
                10..12 => self.write_and_read(rng, &cache, &reader).await,
                12..15 => delete_as(&self.client, &self.resource, &self.key(rng)).await,
                15..18 => {
                    let (name, value) = (pick(rng, &self.namespaces), rng.bool().then_some("on"));
                    label_namespace(&self.client, name, &self.label, value).await;
                }
                18..23 => {
                    scope = self.scope(rng);
                    let config = config(&self.yaml(&scope, single_watch(rng)));
                    cache.reconfigure(config).await.unwrap();
                }
                _ => witnesses.push(Witness::of(&reader)),
            }
            disturb(rng).await;
            witnesses.iter_mut().for_each(|w| w.advance(rng.usize(..4)));
        }

        // The fresh one always has separate watches, so this also compares the two modes.
        let fresh = synced(builder(&self.yaml(&scope, false)), self.client.clone()).await;
        let expected = cached(&fresh.dynamic(&self.resource).unwrap()).unwrap();
        let what = format!("seed {seed} ends as a fresh cache does with\n{scope}");
        let settled = || {
            let is_fresh = |name: &String| {
                let uncached = |error| matches!(error, Error::NamespaceNotCached { .. });
                reader.is_fresh(name) || reader.check(name).is_err_and(uncached)
            };
            let follows = |b: &BranchHealth| matches!(b.state, State::Ready | State::Waiting);
            cache.health().branches.iter().all(follows) && self.namespaces.iter().all(is_fresh)
        };
        eventually(&what, || {
            settled() && cached(&reader).is_ok_and(|held| held == expected)
        })
        .await;
        for mut witness in witnesses {
            witness.advance(usize::MAX);
            assert_eq!(witness.replica.contents, expected, "seed {seed}");
        }
        for value in ["1", "2"] {
            let scan = expected
                .iter()
                .filter(|(_, o)| o["metadata"]["labels"]["a"] == value);
            let scan: Vec<_> = scan.map(|((ns, name), _)| format!("{ns}/{name}")).collect();
            // A branch whose rule has another value of the label cannot answer, and holds none.
            let found = reader.query().by(&index, value).keys_partial().unwrap();
            let is_ruled_out = |error| matches!(error, &Error::FilteredOut { .. });
            assert!(found.missing.iter().all(is_ruled_out), "seed {seed}");
            let key = |(ns, name): (Option<String>, _)| format!("{}/{name}", ns.unwrap());
            let found: Vec<_> = found.items.into_iter().map(key).collect();
            assert_eq!(found, scan, "seed {seed}");
        }
    }
}
