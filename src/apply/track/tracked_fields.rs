//! The part of an object whose changes count.

use serde_json::{Map, Value};

use super::record;
use crate::{
    Path,
    apply::ignore::{takes_element, takes_field},
    syntax::path::Step,
};

/// This annotation repeats what the rest of the object says, so it is not tracked.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// `object` without status, server metadata, `ignored` paths and the annotations in `own`.
///
/// The records of other trackers go too, or two trackers would keep each other busy.
pub(super) fn tracked_fields(mut object: Value, ignored: &[Path], own: &[&str]) -> Value {
    prune(
        &mut object,
        &ignored.iter().map(Path::steps).collect::<Vec<_>>(),
    );
    let Value::Object(mut tracked_fields) = object else {
        return object;
    };
    let mut metadata = match tracked_fields.remove("metadata") {
        Some(Value::Object(metadata)) => metadata,
        _ => Map::new(),
    };
    if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
        annotations.retain(|name, value| {
            let is_record = value.as_str().is_some_and(record::looks_like_one);
            name != LAST_APPLIED && !own.contains(&name.as_str()) && !is_record
        });
    }
    metadata.retain(|name, value| {
        ["labels", "annotations"].contains(&name.as_str()) && !value.is_null() && !is_empty(value)
    });
    tracked_fields.retain(|name, _| !["apiVersion", "kind", "status"].contains(&name.as_str()));
    if !metadata.is_empty() {
        tracked_fields.insert("metadata".to_owned(), metadata.into());
    }
    tracked_fields.into()
}

fn prune(value: &mut Value, paths: &[&[Step]]) {
    // Prunes a child, and says whether it stays. A container on the way to an ignored place goes if
    // it ends up empty, since it may exist only to hold that place.
    let keeps = |child: &mut Value, takes: &dyn Fn(&Step) -> bool| {
        let split = paths.iter().filter_map(|path| path.split_first());
        let tails: Vec<_> = split
            .filter(|(step, _)| takes(step))
            .map(|(_, tail)| tail)
            .collect();
        if tails.is_empty() || tails.iter().any(|tail| tail.is_empty()) {
            return tails.is_empty();
        }
        prune(child, &tails);
        !is_empty(child)
    };
    match value {
        Value::Object(map) => {
            map.retain(|name, child| keeps(child, &|step| takes_field(step, name)))
        }
        Value::Array(list) => {
            let mut indexes = 0..;
            list.retain_mut(|child| {
                let index = indexes.next().unwrap_or_default();
                let firsts = paths.iter().filter_map(|path| path.first());
                let taken: Vec<_> = firsts.filter(|s| takes_element(s, index, child)).collect();
                keeps(child, &|step| taken.contains(&step))
            });
        }
        _ => {}
    }
}

fn is_empty(value: &Value) -> bool {
    value.as_object().is_some_and(Map::is_empty) || value.as_array().is_some_and(Vec::is_empty)
}

/// One difference between the version that was last handled and the one that was checked.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Edit {
    path: Path,
    before: Option<Value>,
    after: Option<Value>,
}

impl Edit {
    /// Where the edit is. A list that changed its length is named as a whole.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The value that was last handled, or `None` if the edit added it.
    pub fn before(&self) -> Option<&Value> {
        self.before.as_ref()
    }

    /// The value now, or `None` if the edit removed it.
    pub fn after(&self) -> Option<&Value> {
        self.after.as_ref()
    }
}

pub(super) fn edits(before: &Value, after: &Value) -> Vec<Edit> {
    let mut found = Vec::new();
    collect(&mut Vec::new(), Some(before), Some(after), &mut found);
    found
}

fn collect(
    at: &mut Vec<Step>,
    before: Option<&Value>,
    after: Option<&Value>,
    found: &mut Vec<Edit>,
) {
    if before == after {
        return;
    }
    let mut descend = |step: String, before, after| {
        at.push(Step::Key(step));
        collect(at, before, after, found);
        at.pop();
    };
    let sides = || before.into_iter().chain(after);
    match (before, after) {
        (Some(Value::Array(before)), Some(Value::Array(after))) if before.len() == after.len() => {
            for (index, (before, after)) in before.iter().zip(after).enumerate() {
                descend(index.to_string(), Some(before), Some(after));
            }
        }
        _ if sides().all(Value::is_object) && !sides().all(is_empty) => {
            let names = sides().filter_map(Value::as_object).flat_map(Map::keys);
            for name in names.collect::<std::collections::BTreeSet<_>>() {
                let [before, after] = [before, after].map(|side| side?.get(name));
                descend(name.clone(), before, after);
            }
        }
        _ => found.push(Edit {
            path: Path::from_steps(at.clone()),
            before: before.cloned(),
            after: after.cloned(),
        }),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_people_write_is_left() {
        let object = json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {
                "name": "web",
                "resourceVersion": "7",
                "finalizers": ["example.com/tidy"],
                "labels": {"seen": "today"},
                "annotations": {
                    "note": "kept",
                    "example.com/own": "damaged",
                    "example.com/other": "kube-cache/7:anything",
                    LAST_APPLIED: "{}",
                },
            },
            "data": {"cache": "1"},
            "spec": {"containers": [{"name": "a", "image": "1"}, {"name": "b", "image": "2"}]},
            "status": {"phase": "Running"},
        });
        let ignored = [
            "/metadata/labels/seen",
            "/data/cache",
            "/spec/containers/[name=b]/image",
        ];
        let ignored = ignored.map(|path| path.parse().unwrap());
        assert_eq!(
            tracked_fields(object, &ignored, &["example.com/own"]),
            json!({
                "metadata": {"annotations": {"note": "kept"}},
                "spec": {"containers": [{"name": "a", "image": "1"}, {"name": "b"}]},
            })
        );
    }

    #[test]
    fn edits_name_both_values() {
        let before = json!({"spec": {"a": [1, 2], "b": [1], "gone": {}, "same": 1}});
        let after = json!({"spec": {"a": [1, 3], "b": [1, 2], "same": 1}, "data": {"k": "v"}});
        let found: Vec<_> = edits(&before, &after)
            .iter()
            .map(|edit| json!([edit.path().to_string(), edit.before(), edit.after()]))
            .collect();
        let expected = json!([
            ["/data/k", null, "v"],
            ["/spec/a/1", 2, 3],
            ["/spec/b", [1], [1, 2]],
            ["/spec/gone", {}, null],
        ]);
        assert_eq!(Value::from(found), expected);
    }
}
