//! A value together with its schema, taken apart into the fields that managers own.

use std::collections::BTreeMap;

use serde_json::Value;

use super::field_set::{FieldSet, Path, extended, has_any_below};
use crate::testing::schema::Schema;

#[derive(Clone, Copy)]
pub(super) struct Typed<'a> {
    schema: &'a Schema,
    value: &'a Value,
    /// The value is a list item with the same key as another, so nobody can own a part of it.
    is_duplicate: bool,
}

/// How one version of an object differs from the one before.
#[derive(Default)]
pub(super) struct Difference {
    /// The fields that were added, or given another value.
    pub(super) changed: FieldSet,
    pub(super) removed: FieldSet,
}

impl<'a> Typed<'a> {
    pub(super) fn new(schema: &'a Schema, value: &'a Value) -> Self {
        Self {
            schema,
            value,
            is_duplicate: false,
        }
    }

    /// Whether its members or items are owned one by one.
    fn is_granular(self) -> bool {
        match self.value {
            _ if self.is_duplicate => false,
            Value::Object(_) => !self.schema.is_atomic_map(),
            Value::Array(_) => self.schema.list_keys().is_some(),
            _ => false,
        }
    }

    /// The parts that are owned one by one, each with the step that leads to it.
    fn children(self) -> Vec<(String, Self)> {
        match self.value {
            _ if !self.is_granular() => Vec::new(),
            Value::Object(members) => (members.iter())
                .map(|(name, value)| {
                    (
                        format!("f:{name}"),
                        Self::new(self.schema.member(name), value),
                    )
                })
                .collect(),
            Value::Array(items) => {
                // Only a write that is no apply can store an item without its key.
                let step = |item| self.schema.identity(item).unwrap_or("k:{}".to_owned());
                let steps: Vec<_> = items.iter().map(step).collect();
                let mut counts = BTreeMap::<&str, usize>::new();
                for step in &steps {
                    *counts.entry(step).or_default() += 1;
                }
                let child = |(step, value): (&String, &'a Value)| {
                    let typed = Self {
                        schema: self.schema.items(),
                        value,
                        is_duplicate: counts[&**step] > 1,
                    };
                    (step.clone(), typed)
                };
                steps.iter().zip(items).map(child).collect()
            }
            _ => Vec::new(),
        }
    }

    /// The fields that a manager owns by applying this value.
    pub(super) fn fields(self) -> FieldSet {
        let mut set = FieldSet::new();
        self.collect_fields(&Path::new(), &mut set);
        set
    }

    fn collect_fields(self, path: &Path, set: &mut FieldSet) {
        for (step, child) in self.children() {
            let path = extended(path, &step);
            child.collect_fields(&path, set);
            // A struct or list that the schema names is owned only through what is in it.
            let is_container = is_property(self.schema, &step)
                && child.is_granular()
                && child
                    .value
                    .as_object()
                    .is_none_or(|members| !members.is_empty());
            if !is_container {
                set.insert(path);
            }
        }
    }

    pub(super) fn difference_to(self, new: Self) -> Difference {
        let mut difference = Difference::default();
        difference.add(&Path::new(), &[self], &[new]);
        difference
    }

    /// This value with all of `config` in it.
    pub(super) fn merge(self, config: Self) -> Value {
        let (live, applied) = (self.children(), config.children());
        match (self.value, config.value) {
            _ if live.is_empty() => config.value.clone(),
            (_, Value::Null) => self.value.clone(),
            (Value::Object(old), Value::Object(new)) => {
                let mut members = old.clone();
                for (name, value) in new {
                    let typed = |value| Self::new(self.schema.member(name), value);
                    let merged = old.get(name).map(|old| typed(old).merge(typed(value)));
                    members.insert(name.clone(), merged.unwrap_or_else(|| value.clone()));
                }
                members.into()
            }
            (Value::Array(_), Value::Array(_)) => merge_items(&live, &applied).into(),
            _ => config.value.clone(),
        }
    }

    /// This value less these fields. What that leaves empty becomes null, as on a real server.
    pub(super) fn without(self, fields: &FieldSet) -> Value {
        self.without_below(&Path::new(), fields)
    }

    fn without_below(self, path: &Path, fields: &FieldSet) -> Value {
        if !self.is_granular() || !has_any_below(fields, path) {
            return self.value.clone();
        }
        let kept = self.children().into_iter().filter_map(|(step, child)| {
            let path = extended(path, &step);
            (!fields.contains(&path)).then(|| (step, child.without_below(&path, fields)))
        });
        let mut kept = kept.peekable();
        match self.value {
            _ if kept.peek().is_none() => Value::Null,
            Value::Object(_) => kept
                .map(|(step, value)| (step["f:".len()..].to_owned(), value))
                .collect(),
            _ => kept.map(|(_, value)| value).collect(),
        }
    }
}

impl Difference {
    /// Each side has the values at `path`: none, one, or the items that share a key.
    fn add(&mut self, path: &Path, old: &[Typed<'_>], new: &[Typed<'_>]) {
        if old.iter().map(|o| o.value).eq(new.iter().map(|n| n.value)) {
            return;
        }
        let mut children = BTreeMap::<String, [Vec<Typed<'_>>; 2]>::new();
        for (side, values) in [old, new].into_iter().enumerate() {
            for (step, child) in values.iter().flat_map(|value| value.children()) {
                children.entry(step).or_default()[side].push(child);
            }
        }
        let is_whole = |side: &Typed<'_>| !side.is_granular() && !side.value.is_null();
        if new.is_empty() {
            self.removed.insert(path.clone());
        } else if old.is_empty()
            || children.is_empty()
            || old.iter().any(is_whole)
            || new.iter().any(is_whole)
        {
            self.changed.insert(path.clone());
        }
        for (step, [old, new]) in children {
            self.add(&extended(path, &step), &old, &new);
        }
    }
}

/// The applied items come in their own order. Each other item stays in front of the applied item
/// that followed it.
fn merge_items(live: &[(String, Typed<'_>)], applied: &[(String, Typed<'_>)]) -> Vec<Value> {
    let is_in = |items: &[(String, Typed<'_>)], step: &str| items.iter().any(|item| item.0 == step);
    let (mut merged, mut rest) = (Vec::new(), live.iter().peekable());
    for (at, (step, item)) in applied.iter().enumerate() {
        let next_shared = applied[at..]
            .iter()
            .map(|next| &next.0)
            .find(|step| is_in(live, step));
        while let Some((step, other)) = rest.next_if(|other| Some(&other.0) != next_shared) {
            merged.extend((!is_in(applied, step)).then(|| other.value.clone()));
        }
        merged.push(match live.iter().find(|old| old.0 == *step) {
            Some((_, old)) => old.merge(*item),
            None => item.value.clone(),
        });
    }
    let others = rest.filter(|other| !is_in(applied, &other.0));
    merged.extend(others.map(|other| other.1.value.clone()));
    merged
}

fn is_property(schema: &Schema, step: &str) -> bool {
    step.strip_prefix("f:")
        .is_some_and(|name| schema.property(name).is_some())
}

/// `set`, and each struct and list around its fields that the schema names.
pub(super) fn with_containers(root: &Schema, set: &FieldSet) -> FieldSet {
    let mut all = set.clone();
    for path in set {
        let mut schema = root;
        for (depth, step) in path.iter().enumerate() {
            if is_property(schema, step) {
                all.insert(path[..=depth].to_vec());
            }
            schema = step
                .strip_prefix("f:")
                .map_or(schema.items(), |name| schema.member(name));
        }
    }
    all
}
