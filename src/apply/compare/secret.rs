//! Sends a Secret's `stringData` as `data`, which is where the server stores it.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Map, Value};

use super::{fields::Fields, place::Place};

/// Moves the keys of `stringData` to `data`, where they win as they would on the server. Only a key
/// that is owned in `data` goes when it is no longer sent.
///
/// What is not a text stays where it is, for the server to refuse.
pub(super) fn move_string_data(secret: &mut Value) {
    let is_map = |value: &Value| value.is_object() || value.is_null();
    if !is_map(&secret["data"]) || !is_map(&secret["stringData"]) {
        return;
    }
    let texts = secret
        .as_object_mut()
        .and_then(|map| map.remove("stringData"));
    let Some(Value::Object(texts)) = texts else {
        return;
    };
    for (key, value) in texts {
        match value {
            Value::String(text) => secret["data"][key] = BASE64_STANDARD.encode(text).into(),
            Value::Null => secret["data"][key] = "".into(),
            mistyped => secret["stringData"][key] = mistyped,
        }
    }
}

/// Sends an empty `data` in place of none, while others have keys there.
///
/// A map that we give up takes with it all that nobody owns, and nobody owns in `data` the keys that
/// another manager sent as `stringData`.
pub(super) fn spare_keys_of_others(root: &Place<'_>, wanted: &mut Map<String, Value>) {
    let data = root.field("data");
    let mut keys = data.live.and_then(Value::as_object).into_iter().flatten();
    if wanted.get("data").is_none_or(Value::is_null)
        && data.ours.is_some()
        && keys.any(|(key, _)| data.field(key).ours.is_none())
    {
        wanted.insert("data".into(), Map::new().into());
    }
}

/// Whether `body` changes a key that a manager has applied as `stringData`. Nobody owns that key in
/// `data`, so the server would report no conflict.
pub(in crate::apply) fn changes_string_data(body: &Value, live: &Value) -> bool {
    let entries = live["metadata"]["managedFields"]
        .as_array()
        .into_iter()
        .flatten();
    let mut keys = entries
        .filter_map(|entry| Fields::of(entry)?.child("f:stringData"))
        .flat_map(Fields::names);
    keys.any(|key| {
        let (sent, stored) = (&body["data"][key], &live["data"][key]);
        !sent.is_null() && !stored.is_null() && sent != stored
    })
}
