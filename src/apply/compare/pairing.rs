//! Finds, for each element of a desired list, the live element that it stands for.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use super::{
    built_in::Schema,
    content::by_content,
    pair::{Match, Pair},
    place::Place,
};

/// The desired elements in their order, and then the live ones that are not desired.
pub(super) fn pair<'a>(place: &Place<'a>, wanted: &'a [Value]) -> Vec<Pair<'a>> {
    let live = place.live.and_then(Value::as_array).map_or(&[][..], |l| l);
    let mut ids = HashMap::new();
    for (id, key) in place.owners().flat_map(|fields| fields.elements()) {
        ids.entry(key).or_insert(id);
    }
    let keys = Keys::new(ids.keys());
    let found = match &keys {
        Some(keys) => by_key(place, keys, &ids, wanted, live),
        None => by_content(place, wanted, live),
    };

    let taken: HashSet<_> = found.iter().filter_map(|found| found.live).collect();
    let both = (0..).zip(wanted).zip(found);
    let both = both.map(|((index, element), found)| (index, Some(element), found));
    let rest = (0..live.len()).filter(|index| !taken.contains(index));
    both.chain(rest.map(|index| (index, None, Match::certain(index))))
        .map(|(index, wanted, found)| {
            let rivals = found.rivals.iter().map(|index| &live[*index]).collect();
            let live = found.live.map(|index| &live[index]);
            let key = keys.as_ref().zip(live.or(wanted));
            Pair {
                index,
                wanted,
                live,
                live_index: found.live,
                rivals,
                id: key.and_then(|(keys, element)| ids.get(&keys.of(element)).copied()),
                key_field: match &keys {
                    Some(Keys::Fields(fields)) => fields.first().cloned(),
                    Some(Keys::Whole) | None => None,
                },
            }
        })
        .collect()
}

fn by_key(
    place: &Place<'_>,
    keys: &Keys,
    ids: &HashMap<Value, &str>,
    wanted: &[Value],
    live: &[Value],
) -> Vec<Match> {
    let mut by_key: HashMap<Value, Vec<usize>> = HashMap::new();
    for (index, element) in live.iter().enumerate().rev() {
        by_key.entry(keys.of(element)).or_default().push(index);
    }
    let mut take = |key: &Value| by_key.get_mut(key)?.pop();
    let mut found: Vec<_> = wanted
        .iter()
        .map(|element| take(&keys.of(element)).map_or_else(Match::default, Match::certain))
        .collect();
    let Keys::Fields(fields) = keys else {
        return found;
    };
    for (element, found) in wanted.iter().zip(&mut found) {
        if found.live.is_some() || fields.iter().all(|field| element.get(field).is_some()) {
            continue;
        }
        let mut candidates = with_defaults(place, ids, &keys.of(element)).into_iter();
        if let Some((index, is_certain)) =
            candidates.find_map(|(key, is_certain)| Some((take(key)?, is_certain)))
        {
            found.live = Some(index);
            found.rivals.extend((!is_certain).then_some(index));
        }
    }
    found
}

/// What tells the elements of a keyed list apart.
enum Keys {
    Fields(Vec<String>),
    /// A set of scalars.
    Whole,
}

impl Keys {
    /// Learns the list's key from the keys of its elements in `managedFields`. It is `None` if
    /// there are none, as with an atomic list.
    fn new<'k>(known: impl Iterator<Item = &'k Value>) -> Option<Self> {
        let mut fields = Vec::new();
        for key in known {
            match key {
                Value::Object(key) => fields.extend(key.keys()),
                _ => return Some(Self::Whole),
            }
        }
        fields.sort();
        fields.dedup();
        (!fields.is_empty()).then(|| Self::Fields(fields.into_iter().cloned().collect()))
    }

    fn of(&self, element: &Value) -> Value {
        match self {
            Self::Whole => element.clone(),
            Self::Fields(fields) => fields
                .iter()
                .filter_map(|field| Some((field.clone(), element.get(field)?.clone())))
                .collect(),
        }
    }
}

/// Returns the known keys that `partial` may become once the server has filled in its defaults, as
/// it does with a port's protocol. Each comes with whether that is certain, and the certain ones
/// are first.
///
/// The default of a custom resource is known only where a manager left the same fields to the server.
fn with_defaults<'k>(
    place: &Place<'_>,
    ids: &'k HashMap<Value, &str>,
    partial: &Value,
) -> Vec<(&'k Value, bool)> {
    let is_custom = place.schema == Schema::Custom;
    let mut candidates = Vec::new();
    for (key, id) in ids {
        let fields = || key.as_object().into_iter().flatten();
        let fits = fields().all(|(field, value)| match partial.get(field) {
            Some(given) => given == value,
            None => is_custom || (field == "protocol" && value == "TCP"),
        });
        if fits {
            let left_out = |name: &str| key.get(name).is_some() && partial.get(name).is_none();
            let mut owners = place.owners().filter_map(|fields| fields.child(id));
            let was_default = owners.any(|owner| owner.is_member() && !owner.names().any(left_out));
            candidates.push((is_custom && !was_default, *id, key));
        }
    }
    candidates.sort_by_key(|(is_doubtful, id, _)| (*is_doubtful, *id));
    let candidates = candidates.into_iter();
    candidates
        .map(|(is_doubtful, _, key)| (key, !is_doubtful))
        .collect()
}
