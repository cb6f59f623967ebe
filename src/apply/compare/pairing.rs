//! Finds, for each element of a desired list, the live element that it stands for.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{built_in::Schema, place::Place};
use crate::path::Step;

/// An element of the desired list, of the live one, or of both.
pub(super) struct Pair<'a> {
    /// In the desired list if it is there, else in the live one.
    pub(super) index: usize,
    pub(super) wanted: Option<&'a Value>,
    pub(super) live: Option<&'a Value>,
    pub(super) live_index: Option<usize>,
    /// Its name in `managedFields`.
    pub(super) id: Option<&'a str>,
    key_field: Option<String>,
}

impl Pair<'_> {
    /// The field by which a path names the element.
    pub(super) fn label(&self) -> Option<(&str, &Value)> {
        let field = self.key_field.as_deref()?;
        Some((field, self.wanted.or(self.live)?.get(field)?))
    }
}

/// The desired elements in their order, and then the live ones that are not desired.
pub(super) fn pair<'a>(place: &Place<'a>, wanted: &'a [Value]) -> Vec<Pair<'a>> {
    let live = place.live.and_then(Value::as_array).map_or(&[][..], |l| l);
    let mut ids = HashMap::new();
    for (id, key) in place.owners().flat_map(|fields| fields.elements()) {
        ids.entry(key).or_insert(id);
    }
    let keys = Keys::new(place, ids.keys());

    let mut by_key: HashMap<Value, Vec<usize>> = HashMap::new();
    for (index, element) in live.iter().enumerate().rev() {
        by_key.entry(keys.of(element)).or_default().push(index);
    }
    let mut take = |key: &Value| by_key.get_mut(key)?.pop();
    let mut found: Vec<_> = wanted
        .iter()
        .map(|element| take(&keys.of(element)))
        .collect();
    if let Keys::Fields(fields) = &keys {
        for (element, found) in wanted.iter().zip(&mut found) {
            if found.is_none() && fields.iter().any(|field| element.get(field).is_none()) {
                let mut candidates = with_defaults(place, &ids, &keys.of(element)).into_iter();
                *found = candidates.find_map(&mut take);
            }
        }
    }

    let taken: HashSet<_> = found.iter().flatten().copied().collect();
    let both = (0..).zip(wanted).zip(found);
    let both = both.map(|((index, element), found)| (index, Some(element), found));
    let rest = (0..live.len()).filter(|index| !taken.contains(index));
    both.chain(rest.map(|index| (index, None, Some(index))))
        .map(|(index, wanted, live_index)| {
            let live = live_index.map(|index| &live[index]);
            let key = live.or(wanted).map(|element| keys.of(element));
            Pair {
                index,
                wanted,
                live,
                live_index,
                id: key.and_then(|key| ids.get(&key).copied()),
                key_field: match &keys {
                    Keys::Fields(fields) => fields.first().cloned(),
                    Keys::Whole | Keys::Guessed(_) => None,
                },
            }
        })
        .collect()
}

/// What tells the elements of a list apart.
enum Keys<'a> {
    Fields(Vec<String>),
    /// A set of scalars.
    Whole,
    /// An atomic list has no keys, yet a rule must find its element after others were added. This
    /// is the key that a rule names, else the name, else the order.
    Guessed(Option<&'a str>),
}

impl<'a> Keys<'a> {
    fn new<'k>(place: &Place<'a>, known: impl Iterator<Item = &'k Value>) -> Self {
        let mut fields = Vec::new();
        for key in known {
            match key {
                Value::Object(key) => fields.extend(key.keys()),
                _ => return Self::Whole,
            }
        }
        fields.sort();
        fields.dedup();
        if !fields.is_empty() {
            return Self::Fields(fields.into_iter().cloned().collect());
        }
        Self::Guessed(place.tails.iter().find_map(|tail| match tail.steps {
            [Step::Keyed { key, .. }, ..] => Some(key.as_str()),
            _ => None,
        }))
    }

    fn of(&self, element: &Value) -> Value {
        match self {
            Self::Whole => element.clone(),
            Self::Fields(fields) => fields
                .iter()
                .filter_map(|field| Some((field.clone(), element.get(field)?.clone())))
                .collect(),
            Self::Guessed(Some(field)) => element[field].clone(),
            Self::Guessed(None) => match &element["name"] {
                Value::String(name) if !name.is_empty() => name.as_str().into(),
                _ => element["metadata"]["name"].clone(),
            },
        }
    }
}

/// The known keys that `partial` may become once the server has filled in its defaults, as it does
/// with a port's protocol. First come those where we left the same fields to the server before.
fn with_defaults<'k>(
    place: &Place<'_>,
    ids: &'k HashMap<Value, &str>,
    partial: &Value,
) -> Vec<&'k Value> {
    let mut candidates = Vec::new();
    for (key, id) in ids {
        let fields = || key.as_object().into_iter().flatten();
        let fits = fields().all(|(field, value)| match partial.get(field) {
            Some(given) => given == value,
            None => place.schema == Schema::Custom || (field == "protocol" && value == "TCP"),
        });
        if fits {
            let left_out = |name: &str| key.get(name).is_some() && partial.get(name).is_none();
            let ours = place.ours.and_then(|ours| ours.child(id));
            let was_default = ours.is_some_and(|ours| !ours.names().any(left_out));
            candidates.push((!was_default, *id, key));
        }
    }
    candidates.sort_by_key(|(unlikely, id, _)| (*unlikely, *id));
    candidates.into_iter().map(|(_, _, key)| key).collect()
}
