//! What the server checks and changes in an object before it stores it. Kubernetes calls this the
//! strategy of a kind.

use k8s_openapi::{ByteString, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    events,
    kinds::{DEFINITIONS, NAMESPACES, Served},
    response::Refusal,
    value::text,
};

const ANNOTATION_BYTES: usize = 256 * 1024;
/// The deepest nesting that an object may have. serde_json, with which the server reads its own
/// objects, takes no more.
const MAX_DEPTH: usize = 127;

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

/// An object that nobody has written to.
pub(super) fn blank(kind: &Served) -> Value {
    let resource = &kind.resource;
    let mut object = json!({"apiVersion": resource.api_version, "kind": resource.kind});
    kind.schema.normalize(&mut object);
    object
}

/// Makes of an object what a real server reads from it: the known fields, with their defaults.
pub(super) fn decode(kind: &Served, object: &mut Value) {
    kind.schema.normalize(object);
    kind.schema.fill_defaults(object);
    if kind.id == "secrets" {
        fold_string_data(object);
    }
}

/// As [`decode`], for what a write makes of `live`. An object that a test has put without its
/// defaults, or with unknown fields, changes only as far as the write says.
pub(super) fn decode_like(kind: &Served, object: &mut Value, live: Option<&Value>) {
    let is_as_put = live.is_some_and(|live| {
        let mut decoded = live.clone();
        decode(kind, &mut decoded);
        normalize(kind, &mut decoded);
        decoded != *live
    });
    if !is_as_put {
        return decode(kind, object);
    }
    if kind.id == "secrets" {
        fold_string_data(object);
    }
    if !kind.custom {
        drop_empty(object);
    }
}

fn fold_string_data(secret: &mut Value) {
    let plain = secret["stringData"].as_object().cloned();
    for (key, value) in plain.into_iter().flatten() {
        let encoded = json!(ByteString(text(&value).into()));
        set(&mut secret["data"], &key, encoded);
    }
    set(secret, "stringData", Value::Null);
}

/// Drops what a real server would not store, and adds what it always does.
pub(super) fn normalize(kind: &Served, object: &mut Value) {
    if !kind.namespaced {
        set(&mut object["metadata"], "namespace", Value::Null);
    }
    match &*kind.id {
        "secrets" => {
            fold_string_data(object);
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
}

pub(super) fn drop_empty(object: &mut Value) {
    let Some(members) = object.as_object_mut() else {
        return;
    };
    members.retain(|key, value| match value {
        Value::Null => false,
        Value::String(text) => !text.is_empty(),
        Value::Array(items) => !items.is_empty(),
        // An empty map is dropped, but an empty struct stays.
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

/// Holds a client's write to the schema. What was wrong before it is let pass, so that an object
/// which a test has put can be written to.
pub(super) fn check_schema(
    kind: &Served,
    object: &Value,
    old: Option<&Value>,
) -> Result<(), Refusal> {
    if depth(object) > MAX_DEPTH {
        let message = format!("with its managedFields, the object nests over {MAX_DEPTH} deep");
        return Err(Refusal::new(400, message));
    }
    let problem = new_problem(kind, object, old).or_else(|| owner_problem(object, old));
    match problem.or_else(|| events::problem(kind, object, old)) {
        Some(why) => Err(Refusal::invalid(
            kind,
            text(&object["metadata"]["name"]),
            &why,
        )),
        None => Ok(()),
    }
}

fn depth(value: &Value) -> usize {
    let deepest = match value {
        Value::Object(members) => members.values().map(depth).max(),
        Value::Array(items) => items.iter().map(depth).max(),
        _ => return 0,
    };
    1 + deepest.unwrap_or(0)
}

fn owner_problem(object: &Value, old: Option<&Value>) -> Option<String> {
    let owners = &object["metadata"]["ownerReferences"];
    if old.is_some_and(|old| old["metadata"]["ownerReferences"] == *owners) {
        return None;
    }
    let owners = owners.as_array()?;
    if owners
        .iter()
        .filter(|owner| owner["controller"] == true)
        .count()
        > 1
    {
        return Some("metadata.ownerReferences: only one may be the controller".to_owned());
    }
    let is_missing = |part: &&str| owners.iter().any(|owner| text(&owner[part]).is_empty());
    let part = ["apiVersion", "kind", "name", "uid"]
        .into_iter()
        .find(is_missing)?;
    Some(format!(
        "metadata.ownerReferences.{part}: must not be empty"
    ))
}

/// The first way in which `object` does not fit its schema, and `old` did.
pub(super) fn new_problem(kind: &Served, object: &Value, old: Option<&Value>) -> Option<String> {
    let mut problems = kind.schema.problems(object);
    if !problems.is_empty()
        && let Some(old) = old
    {
        let known = kind.schema.problems(old);
        problems.retain(|problem| !known.contains(problem));
    }
    Some(problems.first()?.trim_start_matches('.').to_owned())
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
    let changed = keys.any(|key| old.get(key) != object.get(key))
        || is_deleting(object) && !is_deleting(old)
        // A Deployment hands its annotations on to its ReplicaSets.
        || kind.id == "deployments.apps"
            && old["metadata"]["annotations"] != object["metadata"]["annotations"];
    let before = old["metadata"]["generation"].as_i64();
    json!(before.map(|before| before.saturating_add(changed.into())))
}
