//! Rewrites `managedFields` so that an apply owns all that its manager has written.
//!
//! The server removes a field that an apply leaves out only if the manager's previous apply owned
//! it. A create, an update or a patch is recorded in an entry of its own, and a key that was sent in
//! `stringData` is recorded under that name although it is stored in `data`.

use serde_json::{Map, Value, json};

use super::intent::{Intent, entries};

const FINALIZERS: &str = "/fieldsV1/f:metadata/f:finalizers";

pub(super) struct TakeOver {
    /// The live object as it will be once the new `managedFields` are written.
    pub(super) object: Value,
    /// Whether fields come from an entry of updates, and not only from `stringData`.
    pub(super) has_updates: bool,
}

/// `None` if there is nothing to take over.
pub(super) fn take_over(intent: &Intent<'_>, live: &Value) -> Option<TakeOver> {
    let applied = entries(live).find(|entry| intent.is_ours(entry));
    let string_data = applied.and_then(|entry| entry["fieldsV1"]["f:stringData"].as_object());
    let string_data = string_data.filter(|_| intent.is_appliers && intent.schema().is("Secret"));
    if string_data.is_none() && !entries(live).any(|entry| intent.takes_over(entry)) {
        return None;
    }

    let fields = applied.and_then(|entry| entry["fieldsV1"].as_object());
    let mut fields = fields.cloned().unwrap_or_default();
    let (mut rest, mut first_update) = (Vec::new(), None);
    for entry in entries(live).filter(|entry| !intent.is_ours(entry)) {
        if !intent.takes_over(entry) {
            rest.push(entry.clone());
            continue;
        }
        let (moving, staying) = split(intent, applied, entry);
        if !moving.is_empty() {
            first_update.get_or_insert(entry);
        }
        unite(&mut fields, &moving);
        rest.extend(staying);
    }
    if let Some(string_data) = string_data {
        let is_stored = |id: &String| {
            let key = id.strip_prefix("f:");
            key.is_some_and(|key| live["data"].get(key).is_some())
        };
        let mut keys = string_data.clone();
        keys.retain(|id, _| is_stored(id));
        fields.remove("f:stringData");
        if !keys.is_empty() {
            unite(
                &mut fields,
                &Map::from_iter([("f:data".into(), keys.into())]),
            );
        }
    } else if first_update.is_none() {
        return None;
    }

    // The entry keeps its `apiVersion`, under whose names the server reads its fields.
    let mut entry = applied.or(first_update)?.clone();
    entry["operation"] = "Apply".into();
    entry["fieldsV1"] = fields.into();
    rest.insert(0, entry);
    let mut object = live.clone();
    object["metadata"]["managedFields"] = rest.into();
    Some(TakeOver {
        object,
        has_updates: first_update.is_some(),
    })
}

/// The fields of an entry of updates that move to the apply, and the entry that is left, if any.
///
/// A finalizer that is never applied stays behind. Controllers add theirs by a patch, and to lose
/// one would skip a clean-up for good.
fn split(
    intent: &Intent<'_>,
    applied: Option<&Value>,
    entry: &Value,
) -> (Map<String, Value>, Option<Value>) {
    let stays = |id: &str| {
        let finalizer = id.strip_prefix("v:").map(serde_json::from_str::<Value>);
        let sent = intent.desired["metadata"]["finalizers"].as_array();
        let owned = applied.and_then(|applied| applied.pointer(FINALIZERS)?.get(id));
        matches!(finalizer, Some(Ok(finalizer)) if !sent.is_some_and(|sent| sent.contains(&finalizer)))
            && owned.is_none()
    };
    let mut moving = entry["fieldsV1"].as_object().cloned().unwrap_or_default();
    let Some(Value::Object(metadata)) = moving.get_mut("f:metadata") else {
        return (moving, None);
    };
    let Some(Value::Object(finalizers)) = metadata.get_mut("f:finalizers") else {
        return (moving, None);
    };
    let mut staying = finalizers.clone();
    staying.retain(|id, _| stays(id));
    if staying.is_empty() {
        return (moving, None);
    }
    finalizers.retain(|id, _| id != "." && !staying.contains_key(id));
    if finalizers.is_empty() {
        metadata.remove("f:finalizers");
    }
    if metadata.is_empty() {
        moving.remove("f:metadata");
    }
    let mut left = entry.clone();
    left["fieldsV1"] = json!({"f:metadata": {"f:finalizers": staying}});
    (moving, Some(left))
}

/// Adds the set of fields `more` to `fields`.
fn unite(fields: &mut Map<String, Value>, more: &Map<String, Value>) {
    for (id, theirs) in more {
        match (fields.get_mut(id), theirs) {
            (Some(Value::Object(ours)), Value::Object(theirs)) => {
                // An empty set owns its place. Beside other members, that is spelled with a dot.
                if ours.is_empty() != theirs.is_empty() {
                    ours.insert(".".into(), json!({}));
                }
                unite(ours, theirs);
            }
            _ => drop(fields.insert(id.clone(), theirs.clone())),
        }
    }
}
