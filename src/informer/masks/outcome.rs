//! What a write leaves of a stored object, as far as the loss of values goes.

use serde_json::{Value, json};

/// How the server combines what is sent with what it has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Verb<'a> {
    Replace,
    MergePatch,
    StrategicPatch,
    /// With its field manager.
    Apply(&'a str),
}

/// Puts a Secret's `stringData` where the server does. The values do not matter, only their keys.
pub(super) fn with_string_data(mut sent: Value) -> Value {
    let given = json!({"data": sent["stringData"]});
    if given["data"].is_object() {
        merge(&mut sent, &given, true);
    }
    sent
}

pub(super) fn outcome(verb: Verb<'_>, stored: &Value, sent: &Value) -> Value {
    if verb == Verb::Replace {
        return sent.clone();
    }
    let mut outcome = stored.clone();
    if let Verb::Apply(manager) = verb {
        let entries = stored["metadata"]["managedFields"].as_array().into_iter();
        for entry in entries.flatten() {
            if entry["manager"] == manager && entry["operation"] == "Apply" {
                remove_owned(&mut outcome, &entry["fieldsV1"]);
            }
        }
    }
    merge(&mut outcome, sent, verb != Verb::StrategicPatch);
    outcome
}

/// A merge patch. Without `replaces_lists`, lists keep their values, as in a merge by key.
fn merge(target: &mut Value, patch: &Value, replaces_lists: bool) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(
                    target.entry(key).or_insert(Value::Null),
                    value,
                    replaces_lists,
                );
            }
        }
        (Value::Array(_), Value::Array(_)) if !replaces_lists => {}
        (target, _) => patch.clone_into(target),
    }
}

/// Removes the fields of a manager, as its apply does with those that it does not send again.
fn remove_owned(object: &mut Value, fields: &Value) {
    for (key, inner) in fields.as_object().into_iter().flatten() {
        let Some(value) = key.strip_prefix("f:").and_then(|key| object.get_mut(key)) else {
            continue;
        };
        match value.is_object() && *inner != json!({}) {
            true => remove_owned(value, inner),
            false => *value = Value::Null,
        }
    }
}
