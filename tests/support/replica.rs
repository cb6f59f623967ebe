//! Rebuilds a kind from a subscriber's events, and refuses any event that does not follow.

use std::collections::BTreeMap;

use kube::api::DynamicObject;
use kube_cache::{Event, Events, Object, Reader};
use serde_json::Value;

/// A namespace and a name.
pub type Key = (String, String);
pub type Contents = BTreeMap<Key, Value>;

pub fn key_of(object: &Value) -> Key {
    let part = |name| object["metadata"][name].as_str().unwrap_or("").to_owned();
    (part("namespace"), part("name"))
}

pub fn json_of<K>(object: &Object<K>) -> Value {
    serde_json::from_slice(&object.json().unwrap()).unwrap()
}

pub fn contents(objects: impl IntoIterator<Item = Value>) -> Contents {
    let keyed = objects.into_iter().map(|object| (key_of(&object), object));
    keyed.collect()
}

/// All that the cache has of a kind.
pub fn cached<K>(reader: &Reader<K>) -> kube_cache::Result<Contents> {
    Ok(contents(reader.query().objects()?.iter().map(json_of)))
}

/// What one event did to a [`Replica`].
pub enum Change {
    Put(Value),
    Deleted(Value),
    Dropped(Value),
}

pub struct Replica {
    events: Events<DynamicObject>,
    pub contents: Contents,
    pub synced: bool,
}

impl Replica {
    pub fn of(reader: &Reader<DynamicObject>) -> Self {
        Self {
            events: reader.subscribe(),
            contents: Contents::new(),
            synced: false,
        }
    }

    /// Applies up to `most` of the events that are waiting.
    pub fn advance(&mut self, most: usize) -> Vec<Change> {
        let waiting = std::iter::from_fn(|| super::caches::waiting(&mut self.events));
        let waiting: Vec<_> = waiting.take(most).collect();
        waiting.iter().filter_map(|e| self.apply(e)).collect()
    }

    pub fn catch_up(&mut self) -> Vec<Change> {
        self.advance(usize::MAX)
    }

    fn apply(&mut self, event: &Event<DynamicObject>) -> Option<Change> {
        let Some(object) = event.object().map(json_of) else {
            assert!(!std::mem::replace(&mut self.synced, true), "synced twice");
            return None;
        };
        let key = key_of(&object);
        let held = self.contents.remove(&key);
        let uid = |object: &Value| object["metadata"]["uid"].clone();
        let expected_uid = (!matches!(event, Event::Added(_))).then(|| uid(&object));
        assert_eq!(held.as_ref().map(uid), expected_uid, "before {event:?}");
        match event {
            Event::Deleted(_) => return Some(Change::Deleted(object)),
            Event::Dropped(_) => return Some(Change::Dropped(object)),
            Event::Updated { old, .. } => assert_eq!(held, Some(json_of(old)), "{event:?}"),
            Event::Resync(_) => assert_eq!(held.as_ref(), Some(&object), "{event:?}"),
            _ => {}
        }
        self.contents.insert(key, object.clone());
        Some(Change::Put(object))
    }
}
