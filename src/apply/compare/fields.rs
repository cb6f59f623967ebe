//! Reads `managedFields`.

use serde_json::{Map, Value};

/// What one manager owns at and under one place in an object.
#[derive(Clone, Copy)]
pub(super) struct Fields<'a>(&'a Map<String, Value>);

impl<'a> Fields<'a> {
    /// The fields of one entry of `managedFields`.
    pub(super) fn of(entry: &'a Value) -> Option<Self> {
        entry["fieldsV1"].as_object().map(Self)
    }

    /// Returns what the manager owns one step down. `id` is as the server writes it: `f:spec`,
    /// `k:{"name":"web"}` or `v:"text"`.
    pub(super) fn child(self, id: &str) -> Option<Self> {
        self.0.get(id)?.as_object().map(Self)
    }

    /// Whether the manager owns this place and nothing under it, as with a scalar, an atomic value,
    /// or a map that it sent empty.
    pub(super) fn is_leaf(self) -> bool {
        self.0.keys().all(|id| id == ".")
    }

    /// Whether the manager owns this place itself, and not only something under it.
    pub(super) fn is_member(self) -> bool {
        self.0.is_empty() || self.0.contains_key(".")
    }

    pub(super) fn names(self) -> impl Iterator<Item = &'a str> {
        self.0.keys().filter_map(|id| id.strip_prefix("f:"))
    }

    /// The ids of a list's elements, each with its key: some fields, or the whole of a scalar.
    pub(super) fn elements(self) -> impl Iterator<Item = (&'a str, Value)> {
        self.0.keys().filter_map(|id| {
            let key = id.strip_prefix("k:").or_else(|| id.strip_prefix("v:"))?;
            Some((id.as_str(), serde_json::from_str(key).ok()?))
        })
    }
}
