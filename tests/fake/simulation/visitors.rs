//! Readers that are opened beside the configured kind: one on demand, and one that comes and goes.

use std::sync::Arc;

use kube::api::DynamicObject;
use kube_cache::{Cache, Kind, Reader, Rule};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::quirks::{BOUND_FIELD, BOUND_LABEL};
use super::world::{Definition, SLOTS, Slot, World, place, stamp_of};
use crate::support::replica::{cached, contents, key_of};

type Opened = Arc<Mutex<Option<Reader<DynamicObject>>>>;

#[derive(Default)]
pub struct Visitors {
    on_demand: Opened,
    passing: Opened,
    /// What `get_live` has given since the last check.
    seen: Arc<Mutex<Vec<(Slot, Value)>>>,
}

/// It may well fail under the faults.
fn open(cache: &Cache, world: &World, rule: Rule, into: &Opened) {
    let rule = rule.and_labels(BOUND_LABEL.0).fields(BOUND_FIELD);
    let (cache, into, kind) = (
        cache.clone(),
        into.clone(),
        Kind::named(world.kind).optional(),
    );
    tokio::spawn(async move {
        let opened = tokio::time::timeout(crate::rig::seconds(300), cache.open(kind.rule(rule)));
        if let Ok(Ok(reader)) = opened.await {
            *into.lock() = Some(reader);
        }
    });
}

impl Visitors {
    pub fn come_or_go(&self, cache: &Cache, world: &World) {
        if self.passing.lock().take().is_none() {
            open(cache, world, Rule::new().labels("tier=a"), &self.passing);
        }
    }

    pub fn read(&self, cache: &Cache, world: &World) {
        let Some(reader) = self.on_demand.lock().clone() else {
            return open(cache, world, Rule::new().on_demand(), &self.on_demand);
        };
        for slot in (0..SLOTS).filter(|_| fastrand::bool()) {
            let (reader, seen) = (reader.clone(), self.seen.clone());
            tokio::spawn(async move {
                if let Ok(Some(found)) = reader.get_live(place(slot).0, place(slot).1).await
                    // The one object of a cluster-scoped definition has no history.
                    && found.metadata.namespace.is_some()
                {
                    seen.lock().push((slot, json!(found)));
                }
            });
        }
    }

    pub async fn check_at_rest(&self, world: &World) {
        for (slot, found) in self.seen.lock().drain(..) {
            let mut versions = world
                .history
                .iter()
                .flat_map(|moment| &moment.objects[slot]);
            assert!(
                versions.any(|version| version.stamp == stamp_of(&found))
                    && found["data"].is_object()
            );
        }
        if !matches!(world.now().definition, Definition::Namespaced { .. }) {
            return;
        }
        let truth = contents(world.server.objects(world.kind));
        if let Some(reader) = &*self.passing.lock() {
            let mut selected = truth.clone();
            selected.retain(|_, object| object["metadata"]["labels"]["tier"] == "a");
            assert_eq!(
                cached(reader).unwrap(),
                selected,
                "an opened reader differs"
            );
        }
        let Some(reader) = self.on_demand.lock().clone() else {
            return;
        };
        assert!(cached(&reader).unwrap().keys().eq(truth.keys()));
        for is_repeat in [false, true] {
            let requests = world.server.requests().len();
            for object in truth.values() {
                let (namespace, name) = key_of(object);
                let found = reader.get_live(namespace, &name).await.unwrap();
                assert_eq!(json!(found)["data"], object["data"]);
                assert_eq!(stamp_of(&json!(found)), stamp_of(object), "a body differs");
            }
            assert!(!is_repeat || world.server.requests().len() == requests);
        }
    }
}
