//! Rewrites `managedFields` so that an apply owns all that its manager has written.
//!
//! The server removes a field that an apply leaves out only if the manager's previous apply owned
//! it. A create, an update or a patch is recorded in an entry of its own, and a key that was sent in
//! `stringData` is recorded under that name although it is stored in `data`.
//!
//! The rewrite and the apply are two requests. If the server refuses the second, because a field
//! that would go is immutable, it would refuse every later one too. So the rewritten entry holds what
//! it takes to undo it, as a field that no object has. The first apply that succeeds replaces the
//! entry, and until then any process can undo the rewrite, whatever became of the one that made it.

use serde_json::{Map, Value, json};

use super::{Intent, entries};
use crate::apply::TakeOver;

const UNDO: &str = "f:kube-cache/take-over";
/// The keys under [`UNDO`] for the fields that our apply owned before, and for those that it took
/// from updates.
const APPLIED: &str = "f:applied";
const UPDATED: &str = "f:updated";

type Set = Map<String, Value>;

pub(in crate::apply::compare) struct Taken {
    /// The live object with the ownership that the apply is to start from.
    pub(in crate::apply::compare) object: Value,
    /// The `managedFields` to write to the server to get that ownership.
    pub(in crate::apply::compare) managed_fields: Value,
    /// Whether fields of updates are taken over, or given back. If not, only keys of `stringData` move, and that
    /// is worth a write only when the apply drops something.
    pub(in crate::apply::compare) has_updates: bool,
}

/// Works out the rewrite of `managedFields`, or gives `None` if there is nothing to take over.
pub(in crate::apply::compare) fn take_over(intent: &Intent<'_>, live: &Value) -> Option<Taken> {
    if !intent.is_appliers {
        return None;
    }
    // A take-over that was cut short is finished only by an applier that asks for one.
    let restored = intent.undo_take_over(live);
    let Some(managed_fields) = restored.filter(|_| intent.take_over == TakeOver::Never) else {
        return rewrite(intent, live);
    };
    let mut object = live.clone();
    object["metadata"]["managedFields"] = managed_fields.clone();
    let taken = rewrite(intent, &object).unwrap_or(Taken {
        object,
        managed_fields,
        has_updates: true,
    });
    Some(Taken {
        has_updates: true,
        ..taken
    })
}

fn rewrite(intent: &Intent<'_>, live: &Value) -> Option<Taken> {
    let applied = entries(live).find(|entry| intent.is_ours(entry));
    let owned = applied.map_or(&Value::Null, |entry| &entry["fieldsV1"]);
    let unfinished = owned.get(UNDO);
    let string_data = owned["f:stringData"].as_object();
    let string_data = string_data.filter(|_| intent.schema().is("Secret"));
    let is_due = match intent.take_over {
        TakeOver::Never => false,
        TakeOver::OnFirstApply => intent.is_first_apply(live),
        TakeOver::Always => true,
    };
    let is_taken =
        |entry: &Value| is_due && intent.is_our_update(entry) && !intent.ignores_manager_of(entry);
    if string_data.is_none() && unfinished.is_none() && !entries(live).any(is_taken) {
        return None;
    }

    let mut fields = set_of(owned);
    fields.remove(UNDO);
    let (before, mut updated) = match unfinished {
        Some(undo) => (set_of(&undo[APPLIED]), set_of(&undo[UPDATED])),
        None => (fields.clone(), Set::new()),
    };
    let (mut rest, mut first_update) = (Vec::new(), None);
    for entry in entries(live).filter(|entry| !intent.is_ours(entry)) {
        if !is_taken(entry) {
            rest.push(entry.clone());
            continue;
        }
        let (moving, staying) = split(intent, live, owned, entry);
        if !moving.is_empty() {
            first_update.get_or_insert(entry);
        }
        unite(&mut fields, &moving);
        unite(&mut updated, &moving);
        rest.extend(entry_like(entry, "Update", staying));
    }
    let has_updates = first_update.is_some() || unfinished.is_some();
    if let Some(string_data) = string_data {
        let is_stored = |id: &String| {
            let key = id.strip_prefix("f:");
            key.is_some_and(|key| live["data"].get(key).is_some())
        };
        // The server would not know that another manager still wants a key that it sent this way.
        let is_shared = |id: &String| {
            let mut others = rest.iter().map(|entry| &entry["fieldsV1"]["f:stringData"]);
            others.any(|keys| keys.get(id).is_some())
        };
        let mut keys = string_data.clone();
        keys.retain(|id, _| is_stored(id) && !is_shared(id));
        fields.remove("f:stringData");
        unite(&mut fields, &under("f:data", keys));
    } else if !has_updates {
        return None;
    }

    // The entry keeps its `apiVersion`, under whose names the server reads its fields.
    let mut entry = applied.or(first_update)?.clone();
    entry["operation"] = "Apply".into();
    entry["fieldsV1"] = fields.into();
    rest.insert(0, entry);
    let mut object = live.clone();
    object["metadata"]["managedFields"] = rest.clone().into();
    rest[0]["fieldsV1"][UNDO] = json!({APPLIED: before, UPDATED: updated});
    Some(Taken {
        object,
        managed_fields: rest.into(),
        has_updates,
    })
}

impl Intent<'_> {
    /// The `managedFields` that `live` had before a take-over that no apply has followed, if any.
    pub(in crate::apply) fn undo_take_over(&self, live: &Value) -> Option<Value> {
        let applied = entries(live).find(|entry| self.is_ours(entry))?;
        let undo = applied["fieldsV1"].get(UNDO)?;
        let (mut restored, mut updated) = (Vec::new(), set_of(&undo[UPDATED]));
        for entry in entries(live).filter(|entry| !self.is_ours(entry)) {
            if self.is_our_update(entry) && entry["apiVersion"] == applied["apiVersion"] {
                unite(&mut updated, &set_of(&entry["fieldsV1"]));
            } else {
                restored.push(entry.clone());
            }
        }
        restored.extend(entry_like(applied, "Apply", set_of(&undo[APPLIED])));
        restored.extend(entry_like(applied, "Update", updated));
        Some(restored.into())
    }
}

/// Splits the fields of one of our `Update` entries into those that move to our apply, and those
/// that stay. `owned` is what the apply owns already.
///
/// Finalizers and owner references that are never applied stay behind. Controllers set theirs by a
/// patch or at the create, and to lose one would skip a clean-up for good.
fn split(intent: &Intent<'_>, live: &Value, owned: &Value, entry: &Value) -> (Set, Set) {
    let (mut moving, mut staying) = (set_of(&entry["fieldsV1"]), Set::new());
    if intent.take_over == TakeOver::OnFirstApply {
        // An apply that only labels an object says nothing about the rest of it, so the rest is not
        // taken over.
        let sent = intent.owned(live);
        if sent.keys().all(|name| name == "metadata") {
            staying = std::mem::take(&mut moving);
            moving.extend(staying.remove_entry("f:metadata"));
        }
    }

    let mut metadata = set_of(&moving.remove("f:metadata").unwrap_or_default());
    for list in ["finalizers", "ownerReferences"] {
        let field = format!("f:{list}");
        let sent = intent.desired["metadata"][list].as_array();
        let stays = |id: &str| {
            let key = id.strip_prefix("v:").or_else(|| id.strip_prefix("k:"));
            let Some(Ok(key)) = key.map(serde_json::from_str::<Value>) else {
                return false;
            };
            let has_key = |sent: &Value| {
                *sent == key || key.get("uid").is_some_and(|uid| sent["uid"] == *uid)
            };
            !sent.is_some_and(|sent| sent.iter().any(has_key))
                && owned["f:metadata"][&field].get(id).is_none()
        };
        let elements = metadata.get(&field).map(set_of).unwrap_or_default();
        let (left, mut going): (Set, Set) = elements.into_iter().partition(|(id, _)| stays(id));
        if !left.is_empty() {
            going.remove(".");
            metadata.remove(&field);
            metadata.extend(under(&field, going));
            unite(&mut staying, &under("f:metadata", under(&field, left)));
        }
    }
    moving.extend(under("f:metadata", metadata));
    (moving, staying)
}

fn set_of(fields: &Value) -> Set {
    fields.as_object().cloned().unwrap_or_default()
}

/// Nests `fields` under `id`. An empty set stays empty, because `{id: {}}` would mean owning `id`.
fn under(id: &str, fields: Set) -> Set {
    let member = (!fields.is_empty()).then(|| (id.to_owned(), fields.into()));
    member.into_iter().collect()
}

/// Makes an entry of `managedFields` like `model`, or gives `None` if there are no fields for it.
fn entry_like(model: &Value, operation: &str, fields: Set) -> Option<Value> {
    (!fields.is_empty()).then(|| {
        let mut entry = model.clone();
        entry["operation"] = operation.into();
        entry["fieldsV1"] = fields.into();
        entry
    })
}

/// Adds the set of fields `more` to `fields`.
fn unite(fields: &mut Set, more: &Set) {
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
