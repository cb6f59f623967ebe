//! Sets of fields, and the form that they have in `managedFields`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

/// The way to a field. Each step is written as in `managedFields`: `f:name` for a member,
/// `k:{"name":"web"}` for an item with a key, and `v:"a"` for an item of a set.
pub(super) type Path = Vec<String>;

pub(super) type FieldSet = BTreeSet<Path>;

/// The key that marks a field with children as being in the set itself, and not only its children.
const ITSELF: &str = ".";

pub(super) fn has_any_below(set: &FieldSet, path: &Path) -> bool {
    let mut from_here = set.range::<Path, _>(path..).filter(|other| *other != path);
    from_here
        .next()
        .is_some_and(|other| other.starts_with(path))
}

pub(super) fn encode(set: &FieldSet) -> Value {
    let mut tree = json!({});
    for path in set {
        let node = path.iter().fold(&mut tree, |node, step| &mut node[step]);
        *node = match has_any_below(set, path) {
            true => json!({ITSELF: {}}),
            false => json!({}),
        };
    }
    tree
}

/// `None` if it is not a tree of steps.
pub(super) fn decode(tree: &Value) -> Option<FieldSet> {
    fn collect(node: &Value, path: &Path, set: &mut FieldSet) -> Option<()> {
        let children = node.as_object()?;
        if !path.is_empty() && (children.is_empty() || children.contains_key(ITSELF)) {
            set.insert(path.clone());
        }
        let mut steps = children.iter().filter(|(step, _)| *step != ITSELF);
        steps.try_for_each(|(step, child)| {
            step.split_once(':')?;
            collect(child, &extended(path, step), set)
        })
    }
    let mut set = FieldSet::new();
    collect(tree, &Path::new(), &mut set)?;
    Some(set)
}

pub(super) fn extended(path: &Path, step: &str) -> Path {
    path.iter().cloned().chain([step.to_owned()]).collect()
}

/// A path as the message of a conflict writes it: `.spec.containers[name="web"].image`.
pub(super) fn display(path: &Path) -> String {
    let step = |step: &String| match step.split_once(':') {
        Some(("k", key)) => {
            let key: BTreeMap<String, Value> = serde_json::from_str(key).unwrap_or_default();
            let pairs: Vec<_> = key
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect();
            format!("[{}]", pairs.join(","))
        }
        Some(("v", value)) => format!("[={value}]"),
        other => format!(".{}", other.unwrap_or_default().1),
    };
    path.iter().map(step).collect()
}
