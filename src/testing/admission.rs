//! What the server checks and changes in an object before it stores it.

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    kinds::{DEFINITIONS, NAMESPACES, Served},
    response::Refusal,
    storage::text,
};

const ANNOTATION_BYTES: usize = 256 * 1024;

/// Sets a member of an object, or removes it if `value` is null.
pub(super) fn set(object: &mut Value, key: &str, value: Value) {
    match object.as_object_mut() {
        Some(members) if value.is_null() => drop(members.remove(key)),
        Some(members) => drop(members.insert(key.to_owned(), value)),
        None if value.is_null() => {}
        None => *object = json!({key: value}),
    }
}

/// Makes sure that `object` is of this kind and has well-formed metadata, which later steps rely on.
pub(super) fn check_shape(kind: &Served, object: &mut Value) -> Result<(), Refusal> {
    let metadata = &object["metadata"];
    if !metadata.is_object() || ObjectMeta::deserialize(metadata).is_err() {
        return Err(Refusal::new(400, "the object's metadata is malformed"));
    }
    for (key, expected) in [
        ("apiVersion", &kind.resource.api_version),
        ("kind", &kind.resource.kind),
    ] {
        if object[key].as_str().is_some_and(|given| given != expected) {
            return Err(Refusal::new(400, format!("{key} must be {expected}")));
        }
        object[key] = expected.as_str().into();
    }
    Ok(())
}

/// Drops what a real server would not store, and adds what it always does.
pub(super) fn normalize(kind: &Served, object: &mut Value) {
    if !kind.namespaced {
        set(&mut object["metadata"], "namespace", Value::Null);
    }
    match &*kind.id {
        "secrets" => {
            let plain = object["stringData"].as_object().cloned();
            for (key, value) in plain.into_iter().flatten() {
                let encoded = json!(ByteString(text(&value).into()));
                set(&mut object["data"], &key, encoded);
            }
            set(object, "stringData", Value::Null);
            if text(&object["type"]).is_empty() {
                object["type"] = "Opaque".into();
            }
        }
        NAMESPACES => {
            let metadata = &mut object["metadata"];
            let name = metadata["name"].clone();
            set(&mut metadata["labels"], "kubernetes.io/metadata.name", name);
            let phase = match metadata.get("deletionTimestamp") {
                None | Some(Value::Null) => "Active",
                Some(_) => "Terminating",
            };
            set(&mut object["status"], "phase", phase.into());
        }
        DEFINITIONS => {
            let holds = |name| json!({"type": name, "status": "True"});
            object["status"] = json!({
                "acceptedNames": object["spec"]["names"],
                "conditions": [holds("NamesAccepted"), holds("Established")],
            });
        }
        _ => {}
    }
    drop_empty(&mut object["metadata"]);
    if !kind.custom {
        drop_empty(object);
    }
}

fn drop_empty(object: &mut Value) {
    let Some(members) = object.as_object_mut() else {
        return;
    };
    members.retain(|key, value| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        // Maps vanish when they are empty, and structs do not.
        Value::Object(members) => !members.is_empty() || matches!(&**key, "spec" | "status"),
        _ => true,
    });
}

pub(super) fn validate(kind: &Served, object: &Value, old: Option<&Value>) -> Result<(), Refusal> {
    let metadata = &object["metadata"];
    let name = text(&metadata["name"]);
    let annotations = metadata["annotations"].as_object().into_iter().flatten();
    let annotation_bytes: usize = annotations.map(|(k, v)| k.len() + text(v).len()).sum();
    let adds_finalizer = |old: &Value| {
        let had = old["metadata"]["finalizers"].as_array();
        let mut has = metadata["finalizers"].as_array().into_iter().flatten();
        is_deleting(old) && has.any(|new| had.is_none_or(|had| !had.contains(new)))
    };
    let why = if matches!(name, "" | "." | "..") || name.contains(['/', '%']) {
        "metadata.name: must be given, and fit into a path"
    } else if annotation_bytes > ANNOTATION_BYTES {
        "metadata.annotations: may not be more than 262144 bytes"
    } else if old.is_some_and(adds_finalizer) {
        "metadata.finalizers: none can be added while the object is being deleted"
    } else if kind.id == DEFINITIONS && Served::defined_by(object).is_none() {
        "it must be a whole definition whose name is PLURAL.GROUP"
    } else {
        return Ok(());
    };
    Err(Refusal::invalid(kind, name, why))
}

pub(super) fn is_deleting(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub(super) fn has_finalizers(kind: &Served, object: &Value) -> bool {
    let has = |part: &str| object[part]["finalizers"].get(0).is_some();
    has("metadata") || kind.id == NAMESPACES && has("spec")
}

/// The generation of `object`, which follows `old`.
pub(super) fn generation(kind: &Served, object: &Value, old: Option<&Value>) -> Value {
    let Some(old) = old else {
        return json!(kind.has_generation.then_some(1));
    };
    let counts = |key: &&String| *key != "metadata" && (*key != "status" || !kind.has_status);
    let keys = [old, object].into_iter().filter_map(Value::as_object);
    let mut keys = keys.flat_map(|members| members.keys()).filter(counts);
    let changed = keys.any(|key| old[key] != object[key])
        || is_deleting(object) && !is_deleting(old)
        // A Deployment hands its annotations on to its ReplicaSets.
        || kind.id == "deployments.apps"
            && old["metadata"]["annotations"] != object["metadata"]["annotations"];
    let before = old["metadata"]["generation"].as_i64();
    json!(before.map(|before| before.saturating_add(changed.into())))
}
