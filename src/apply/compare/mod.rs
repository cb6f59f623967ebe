//! Tells what a server-side apply would change, without asking the server.

mod built_in;
mod carry;
mod diff;
mod fields;
mod pairing;
mod place;
mod quantity;
mod trail;

use std::fmt;

use serde_json::{Map, Value};

use self::{
    built_in::Schema,
    fields::Fields,
    place::{Owner, Place, Tail, twin},
    trail::Trail,
};
use super::{Error, Fingerprint, Ignore, IgnoreRule, ignore::reaches};
use crate::{Path, path::Step};

/// The fields of `metadata` that nobody owns.
const UNOWNED: [&str; 10] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "generation",
    "selfLink",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
];

/// Tells what an apply of `desired` by `manager` would change in `live`.
///
/// `live` must be whole, with its `managedFields`. What cannot be told from the two objects, such
/// as a default that is not known, counts as a difference.
///
/// ```
/// # use kube_cache::apply::{Ignore, compare};
/// # use serde_json::json;
/// let live = json!({
///     "metadata": {"name": "web", "managedFields": [{
///         "manager": "me", "operation": "Apply", "apiVersion": "v1",
///         "fieldsV1": {"f:spec": {"f:hard": {"f:cpu": {}}}},
///     }]},
///     "spec": {"hard": {"cpu": "500m"}},
/// });
/// let desired = json!({
///     "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "web"},
///     "spec": {"hard": {"cpu": 0.5}},
/// });
/// assert!(compare(&desired, &live, "me", &Ignore::new())?.is_unchanged());
/// # Ok::<(), kube_cache::apply::Error>(())
/// ```
///
/// # Errors
///
/// If `desired` lacks `apiVersion` or `kind`, or a grow-only path leads to what is no quantity.
pub fn compare(
    desired: &Value,
    live: &Value,
    manager: &str,
    ignore: &Ignore,
) -> Result<Comparison, Error> {
    Intent::new(desired.clone(), Part::Object, manager, ignore)?.against(live)
}

/// [`compare`], for an apply to the status subresource. Only the `status` of `desired` counts.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_status(
    desired: &Value,
    live: &Value,
    manager: &str,
    ignore: &Ignore,
) -> Result<Comparison, Error> {
    Intent::new(desired.clone(), Part::Status, manager, ignore)?.against(live)
}

/// The answer of [`compare`]. Its `Debug` output holds no values.
#[derive(Clone)]
pub struct Comparison {
    pub(super) differences: Vec<Difference>,
    pub(super) unmatched: Vec<IgnoreRule>,
    pub(super) fingerprint: Fingerprint,
    body: Value,
}

impl Comparison {
    /// Whether the apply would change neither a value nor what the manager owns.
    pub fn is_unchanged(&self) -> bool {
        self.differences.is_empty()
    }

    /// What the apply would change.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The rules that match nothing in either object.
    pub fn unmatched(&self) -> &[IgnoreRule] {
        &self.unmatched
    }

    /// What to apply. If there are rules, it has the live values at ignored places, and the live
    /// uid and resource version as preconditions.
    pub fn body(&self) -> &Value {
        &self.body
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comparison")
            .field("differences", &self.differences)
            .field("unmatched", &self.unmatched)
            .finish_non_exhaustive()
    }
}

/// One place that an apply would change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    path: Path,
    reason: Reason,
}

impl Difference {
    /// Where. An atomic value is named as a whole.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Why.
    pub fn reason(&self) -> Reason {
        self.reason
    }
}

/// Why a [`Difference`] is one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The live value is another, or is missing.
    Value,
    /// The value is the desired one, but the manager does not own it as it would after the apply.
    Ownership,
    /// The manager owns it and no longer wants it.
    Unwanted,
}

/// The endpoint that an apply goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Object,
    Status,
}

/// One apply, before anything is known of the live object.
pub(super) struct Intent<'a> {
    desired: Value,
    schema: Schema,
    part: Part,
    manager: &'a str,
    ignore: &'a Ignore,
}

impl<'a> Intent<'a> {
    pub(super) fn new(
        mut desired: Value,
        part: Part,
        manager: &'a str,
        ignore: &'a Ignore,
    ) -> Result<Self, Error> {
        let (Some(api_version), Some(kind)) =
            (desired["apiVersion"].as_str(), desired["kind"].as_str())
        else {
            return Err(Error::invalid("it has no apiVersion or no kind"));
        };
        let schema = Schema::of(api_version, kind);
        if !desired["metadata"].is_object() && !desired["metadata"].is_null() {
            return Err(Error::invalid("its metadata is not a map"));
        }
        if part == Part::Status {
            retain(&mut desired, |name| {
                ["apiVersion", "kind", "metadata", "status"].contains(&name)
            });
        }
        // The server refuses an apply that has `managedFields`.
        retain(&mut desired["metadata"], |name| {
            name != "managedFields" && (part == Part::Object || UNOWNED.contains(&name))
        });
        Ok(Self {
            desired,
            schema,
            part,
            manager,
            ignore,
        })
    }

    pub(super) fn against(&self, live: &Value) -> Result<Comparison, Error> {
        let root = self.root(live);
        let mut body = carry::carry(&root, &self.owned(live))?;
        let (mut differences, fingerprint) = diff::diff(&root, &body);
        // Fields are owned under the names of one version.
        let mut ours = entries(live).filter(|entry| self.is_ours(entry));
        if ours.any(|entry| entry["apiVersion"] != self.desired["apiVersion"]) {
            differences.push(Difference {
                path: root.field("apiVersion").trail.path(),
                reason: Reason::Ownership,
            });
        }

        for name in ["apiVersion", "kind"] {
            body[name] = self.desired[name].clone();
        }
        for name in UNOWNED {
            let is_precondition = self.has_rules() && ["uid", "resourceVersion"].contains(&name);
            let live = live["metadata"].get(name).filter(|_| is_precondition);
            let desired = self.desired["metadata"].get(name).filter(|v| !v.is_null());
            if let Some(value) = desired.or(live) {
                body["metadata"][name] = value.clone();
            }
        }
        Ok(Comparison {
            differences,
            unmatched: self.unmatched(live),
            fingerprint,
            body,
        })
    }

    fn has_rules(&self) -> bool {
        !self.ignore.rules().is_empty()
    }

    /// The part of `desired` that an apply can own.
    fn owned(&self, live: &Value) -> Map<String, Value> {
        let has_status_endpoint = self.schema != Schema::Custom
            || entries(live).any(|entry| entry["subresource"] == "status");
        let mut owned = self.desired.as_object().cloned().unwrap_or_default();
        owned.retain(|name, value| match name.as_str() {
            "apiVersion" | "kind" => false,
            "metadata" => {
                retain(value, |name| !UNOWNED.contains(&name));
                value.as_object().is_some_and(|map| !map.is_empty())
            }
            "status" => self.part == Part::Status || !has_status_endpoint,
            _ => true,
        });
        owned
    }

    fn is_ours(&self, entry: &Value) -> bool {
        let subresource = entry["subresource"].as_str().unwrap_or_default();
        entry["manager"] == self.manager
            && entry["operation"] == "Apply"
            && subresource
                == if self.part == Part::Status {
                    "status"
                } else {
                    ""
                }
    }

    fn root<'b>(&'b self, live: &'b Value) -> Place<'b> {
        let rules = self.ignore.rules();
        let owner = |entry: &'b Value| {
            let names = |rule: &IgnoreRule| matches!(rule, IgnoreRule::Manager(name) if entry["manager"] == *name);
            Some(Owner {
                fields: Fields::of(entry)?,
                ignored: !self.is_ours(entry) && rules.iter().any(names),
            })
        };
        let tail = |rule: &'b IgnoreRule| {
            Some(Tail {
                steps: rule.path()?.steps(),
                grows: matches!(rule, IgnoreRule::GrowOnly(_)),
            })
        };
        let others = entries(live).filter(|entry| !self.is_ours(entry));
        Place {
            schema: self.schema,
            trail: Trail::ROOT,
            live: Some(live),
            ours: entries(live).find(|e| self.is_ours(e)).and_then(Fields::of),
            others: others.filter_map(owner).collect(),
            tails: rules.iter().filter_map(tail).collect(),
            under_ignored: false,
            under_atomic: false,
        }
    }

    pub(super) fn unmatched(&self, live: &Value) -> Vec<IgnoreRule> {
        let is_found = |steps: &[Step]| reaches(steps, &self.desired) || reaches(steps, live);
        let matches = |rule: &IgnoreRule| match rule {
            IgnoreRule::Manager(name) => entries(live).any(|entry| entry["manager"] == *name),
            IgnoreRule::Path(path) | IgnoreRule::GrowOnly(path) => {
                is_found(path.steps()) || self.twin_of(path.steps()).is_some_and(|t| is_found(&t))
            }
        };
        let rules = self.ignore.rules().iter();
        rules.filter(|rule| !matches(rule)).cloned().collect()
    }

    fn twin_of(&self, steps: &[Step]) -> Option<Vec<Step>> {
        let [Step::Key(first), rest @ ..] = steps else {
            return None;
        };
        let twin = Step::Key(twin(self.schema, first)?.to_owned());
        Some([&[twin], rest].concat())
    }
}

fn entries(live: &Value) -> impl Iterator<Item = &Value> {
    live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten()
}

fn retain(map: &mut Value, keeps: impl Fn(&str) -> bool) {
    if let Value::Object(map) = map {
        map.retain(|name, _| keeps(name));
    }
}
