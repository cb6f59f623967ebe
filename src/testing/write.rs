//! Creates and updates, and what every write of a client comes down to.

use std::sync::Arc;

use serde_json::Value;

use super::{
    Request, State,
    kinds::{NAMESPACES, Served},
    managed_fields::{FieldManager, differ_only_in_time},
    response::Refusal,
    storage::Object,
    strategy::{self, set},
    value::text,
};

/// The status code, and the object as it is now.
pub(super) type Written = Result<(u16, Arc<Object>), Refusal>;

impl State {
    pub(super) fn existing(
        &self,
        kind: &Served,
        request: &Request,
    ) -> Result<Arc<Object>, Refusal> {
        let found = self.storage.get(kind, request.namespace(), request.name());
        found.ok_or_else(|| Refusal::not_found(&kind.id, request.name()))
    }

    /// The object that a request is about.
    pub(super) fn live(&self, kind: &Served, request: &Request) -> Result<Value, Refusal> {
        Ok(self.existing(kind, request)?.to_value(kind))
    }

    pub(super) fn create(&mut self, kind: &Served, request: &Request, given: Value) -> Written {
        let object = self.receive(kind, request, given, None)?;
        if !text(&object["metadata"]["resourceVersion"]).is_empty() {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Refusal::new(500, message));
        }
        self.insert(kind, request, object)
    }

    pub(super) fn update(&mut self, kind: &Served, request: &Request, given: Value) -> Written {
        let live = self.live(kind, request);
        let object = self.receive(kind, request, given, live.as_ref().ok())?;
        check_name(request, &object)?;
        match live {
            Ok(live) => self.replace(kind, request, object, &live),
            Err(_) if kind.creates_on_update && request.subresource().is_empty() => {
                self.insert_in_place_of_update(kind, request, object)
            }
            Err(missing) => Err(missing),
        }
    }

    /// Decodes the whole object of a write that is no apply, and notes who changed what.
    pub(super) fn receive(
        &self,
        kind: &Served,
        request: &Request,
        mut object: Value,
        live: Option<&Value>,
    ) -> Result<Value, Refusal> {
        strategy::check_shape(kind, &mut object)?;
        place(kind, request, &mut object)?;
        if !kind.custom
            && let Some(why) = strategy::new_problem(kind, &object, live)
        {
            let name = &kind.resource.kind;
            return Err(match request.verb() {
                "patch" => Refusal::invalid(kind, request.name(), &why),
                _ => Refusal::new(
                    400,
                    format!("the object cannot be handled as a {name}: {why}"),
                ),
            });
        }
        let given_entries = object["metadata"]["managedFields"].take();
        strategy::decode_like(kind, &mut object, live);
        let manager = FieldManager {
            kind,
            name: &request.field_manager(),
            subresource: request.subresource(),
            now: &self.now(),
        };
        manager.update(live, &mut object, &given_entries);
        Ok(object)
    }

    /// Creates the object that an update did not find. If the update has a uid, the client means an
    /// object that is gone, which is a conflict. A resource version is ignored.
    pub(super) fn insert_in_place_of_update(
        &mut self,
        kind: &Served,
        request: &Request,
        object: Value,
    ) -> Written {
        match text(&object["metadata"]["uid"]) {
            "" => self.insert(kind, request, object),
            uid => {
                let why = format!("uid mismatch: no object has the uid {uid}");
                Err(conflict(kind, request.name(), &why))
            }
        }
    }

    fn insert(&mut self, kind: &Served, request: &Request, mut object: Value) -> Written {
        let namespace = request.namespace();
        if kind.namespaced {
            let found = self.namespace(namespace);
            let found = found.ok_or_else(|| Refusal::not_found(NAMESPACES, namespace))?;
            if found.field("status.phase") == "Terminating" {
                let message = format!("the namespace {namespace} is being terminated");
                return Err(Refusal::new(403, message));
            }
        }
        let metadata = &mut object["metadata"];
        if let ("", Some(prefix)) = (text(&metadata["name"]), metadata.get("generateName")) {
            metadata["name"] = format!("{}{:05x}", text(prefix), self.serial).into();
        }
        let name = text(&metadata["name"]);
        if self.storage.get(kind, namespace, name).is_some() {
            return Err(Refusal::already_exists(kind, name));
        }
        copy_owned_by_server(&mut object, &Value::Null);
        if kind.has_status && kind.id != "nodes" {
            set(&mut object, "status", Value::Null);
        }
        Ok((201, self.check_and_store(kind, request, object, None)?))
    }

    /// Stores the part of `given` that the request may change.
    pub(super) fn replace(
        &mut self,
        kind: &Served,
        request: &Request,
        given: Value,
        live: &Value,
    ) -> Written {
        if kind.update_needs_version && text(&given["metadata"]["resourceVersion"]).is_empty() {
            let why = "metadata.resourceVersion: must be specified for an update";
            return Err(Refusal::invalid(kind, request.name(), why));
        }
        check_preconditions(kind, &given["metadata"], live)?;

        let (mut object, kept, from) = match request.subresource() {
            "status" => (live.clone(), Some("status"), &given),
            "finalize" => (live.clone(), Some("spec"), &given),
            _ => (given.clone(), kind.has_status.then_some("status"), live),
        };
        if let Some(part) = kept {
            match from.get(part) {
                // An apply can leave a null here, which is for the schema to judge.
                Some(value) => object[part] = value.clone(),
                None => set(&mut object, part, Value::Null),
            }
        }
        if kind.id == NAMESPACES && request.subresource().is_empty() {
            set(&mut object, "spec", live["spec"].clone());
        }
        set(
            &mut object["metadata"],
            "managedFields",
            given["metadata"]["managedFields"].clone(),
        );
        copy_owned_by_server(&mut object, live);
        Ok((
            200,
            self.check_and_store(kind, request, object, Some(live))?,
        ))
    }

    fn check_and_store(
        &mut self,
        kind: &Served,
        request: &Request,
        mut object: Value,
        live: Option<&Value>,
    ) -> Result<Arc<Object>, Refusal> {
        strategy::check_schema(kind, &object, live)?;
        strategy::decode_like(kind, &mut object, live);
        if let Some(live) = live {
            keep_times_if_idle(kind, &mut object, live);
        }
        self.store(kind, object, live, request.flag("dryRun"))
    }
}

/// A write that changes nothing else does not move the times in `managedFields` either.
fn keep_times_if_idle(kind: &Served, object: &mut Value, live: &Value) {
    let entries = &live["metadata"]["managedFields"];
    if differ_only_in_time(entries, &object["metadata"]["managedFields"]) {
        let mut kept = object.clone();
        strategy::normalize(kind, &mut kept);
        kept["metadata"]["managedFields"] = entries.clone();
        kept["metadata"]["resourceVersion"] = live["metadata"]["resourceVersion"].clone();
        if kept == *live {
            *object = kept;
        }
    }
}

/// Puts `object` into the request's namespace, unless it names another.
pub(super) fn place(kind: &Served, request: &Request, object: &mut Value) -> Result<(), Refusal> {
    let namespace = &mut object["metadata"]["namespace"];
    if kind.namespaced && !["", request.namespace()].contains(&text(namespace)) {
        return Err(Refusal::new(
            400,
            "the object's namespace is not the one in the path",
        ));
    }
    *namespace = request.namespace().into();
    Ok(())
}

pub(super) fn check_name(request: &Request, object: &Value) -> Result<(), Refusal> {
    if object["metadata"]["name"] == request.name() {
        return Ok(());
    }
    Err(Refusal::new(
        400,
        "the object's name is not the one in the path",
    ))
}

fn copy_owned_by_server(object: &mut Value, old: &Value) {
    for key in [
        "uid",
        "generation",
        "creationTimestamp",
        "deletionTimestamp",
        "deletionGracePeriodSeconds",
    ] {
        set(&mut object["metadata"], key, old["metadata"][key].clone());
    }
}

pub(super) fn check_preconditions(
    kind: &Served,
    given: &Value,
    old: &Value,
) -> Result<(), Refusal> {
    let old = &old["metadata"];
    for key in ["uid", "resourceVersion"] {
        if !text(&given[key]).is_empty() && given[key] != old[key] {
            let why = format!("its {key} is {}, not {}", old[key], given[key]);
            return Err(conflict(kind, text(&old["name"]), &why));
        }
    }
    Ok(())
}

fn conflict(kind: &Served, name: &str, why: &str) -> Refusal {
    let message = format!(
        "Operation cannot be fulfilled on {} {name:?}: {why}",
        kind.id
    );
    Refusal::new(409, message)
}
