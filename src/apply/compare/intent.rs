//! One apply, and where the walks over a live object start from.

use serde_json::{Map, Value};
use sha2::{Digest, Sha256};

use super::{
    Comparison, Difference, Reason,
    built_in::Schema,
    diff,
    field_path::FieldPath,
    fields::Fields,
    place::{Owner, Place, Tail, twin},
    preserve_ignored,
};
use crate::{
    apply::{Error, Fingerprint, Ignore, IgnoreRule, canonical::canonical, ignore::reaches},
    path::{Path, Step},
};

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

const PRECONDITIONS: [&str; 2] = ["uid", "resourceVersion"];

/// No object that exists has this version, and the server overlooks a version when it creates.
const NO_VERSION: &str = "1";

/// The endpoint that an apply goes to.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::apply) enum Part {
    Object,
    Status,
}

/// One apply, before anything is known of the live object.
pub(in crate::apply) struct Intent<'a> {
    desired: Value,
    schema: Schema,
    part: Part,
    manager: &'a str,
    ignore: &'a Ignore,
}

impl<'a> Intent<'a> {
    pub(in crate::apply) fn new(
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
        if let Some(metadata) = desired["metadata"].as_object_mut() {
            // To the server, an empty precondition is none.
            metadata.retain(|name, value| !PRECONDITIONS.contains(&&**name) || *value != "");
        }
        Ok(Self {
            desired,
            schema,
            part,
            manager,
            ignore,
        })
    }

    pub(in crate::apply) fn against(&self, live: &Value) -> Result<Comparison, Error> {
        if !live["metadata"].is_object() {
            return Err(Error::invalid("the live object's metadata is not a map"));
        }
        let root = self.root(live);
        let mut body = preserve_ignored::preserve_ignored(&root, &self.owned(live))?;
        let (mut differences, fingerprint) = diff::diff(&root, &body);
        // Fields are owned under the names of one version.
        let mut ours = entries(live).filter(|entry| self.is_ours(entry));
        if ours.any(|entry| entry["apiVersion"] != self.desired["apiVersion"]) {
            differences.push(Difference {
                path: root.field("apiVersion").field_path.path(),
                reason: Reason::Ownership,
            });
        }

        for name in ["apiVersion", "kind"] {
            body[name] = self.desired[name].clone();
        }
        for name in UNOWNED {
            let is_precondition = self.has_rules() && PRECONDITIONS.contains(&name);
            let live = live["metadata"].get(name).filter(|_| is_precondition);
            let desired = self.desired["metadata"].get(name).filter(|v| !v.is_null());
            if let Some(value) = desired.or(live) {
                body["metadata"][name] = value.clone();
            }
        }
        // The ignored values are of another version than the one that the precondition allows.
        if self
            .carried_version()
            .is_some_and(|version| live["metadata"]["resourceVersion"] != version)
        {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        Ok(Comparison {
            differences,
            unmatched: self.unmatched(live),
            fingerprint,
            body,
        })
    }

    /// What to send if the object is thought not to exist.
    pub(in crate::apply) fn for_create(&self) -> Result<Value, Error> {
        // A bad rule is better found before the object exists.
        if self.has_rules() {
            preserve_ignored::preserve_ignored(
                &self.root(&self.desired),
                &self.owned(&Value::Null),
            )?;
        }
        let mut body = self.desired.clone();
        // Should the object exist after all, its ignored values must not be overwritten.
        if self.has_rules() {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        Ok(body)
    }

    /// Whether a write has a precondition of our making.
    pub(in crate::apply) fn is_guarded(&self) -> bool {
        self.has_rules() && self.desired["metadata"]["resourceVersion"].is_null()
    }

    /// The one version that ignored values may be taken from, if the caller has set a precondition.
    pub(in crate::apply) fn carried_version(&self) -> Option<&str> {
        let version = self.desired["metadata"]["resourceVersion"].as_str();
        version.filter(|_| self.has_rules())
    }

    pub(in crate::apply) fn part(&self) -> Part {
        self.part
    }

    pub(in crate::apply) fn fingerprint(&self) -> Fingerprint {
        let hasher = Sha256::new_with_prefix(canonical(&self.desired));
        hasher
            .chain_update(format!("{:?}", self.ignore))
            .finalize()
            .into()
    }

    /// Whether all that a comparison reads of `live` is as the server has it.
    pub(in crate::apply) fn can_judge(
        &self,
        live: &Value,
        is_intact: &dyn Fn(&Path) -> bool,
    ) -> bool {
        let has = |keys: &[&str]| {
            let steps = keys.iter().map(|key| Step::Key((*key).to_owned()));
            is_intact(&Path::from_steps(steps.collect()))
        };
        let mut paths = self.ignore.rules().iter().filter_map(IgnoreRule::path);
        has(&["metadata", "managedFields"])
            && (self.schema != Schema::Secret || has(&["data"]))
            && paths.all(is_intact)
            && is_readable(&self.root(live), Some(&self.owned(live).into()), is_intact)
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
            field_path: FieldPath::ROOT,
            live: Some(live),
            ours: entries(live).find(|e| self.is_ours(e)).and_then(Fields::of),
            others: others.filter_map(owner).collect(),
            tails: rules.iter().filter_map(tail).collect(),
            under_ignored: false,
            under_atomic: false,
        }
    }

    pub(in crate::apply) fn unmatched(&self, live: &Value) -> Vec<IgnoreRule> {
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

/// Whether all that is wanted or ours under `place` is intact. Only merged maps may be so in part.
fn is_readable(
    place: &Place<'_>,
    wanted: Option<&Value>,
    is_intact: &dyn Fn(&Path) -> bool,
) -> bool {
    let wanted = wanted.and_then(Value::as_object);
    let names = wanted.into_iter().flat_map(Map::keys).map(String::as_str);
    let owned = place.ours.into_iter().flat_map(Fields::names);
    let only_owned = owned.filter(|name| !wanted.is_some_and(|map| map.contains_key(*name)));
    names.chain(only_owned).all(|name| {
        let (place, wanted) = (place.field(name), wanted.and_then(|map| map.get(name)));
        is_intact(&place.field_path.path())
            || (place.live.is_some_and(Value::is_object)
                && place.is_merged()
                && is_readable(&place, wanted, is_intact))
    })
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
