//! Creates, updates, patches and deletes.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    Request, State,
    admission::{self, has_finalizers, is_deleting, set},
    filter::Filter,
    kinds::{DEFINITIONS, Kinds, NAMESPACES, Served},
    request::Form,
    response::{self, Refusal, Response},
    storage::{Object, key, text},
};

/// The server's clock starts at 2025-01-01, so that runs do not differ.
const EPOCH: i64 = 1_735_689_600;

type Written = Result<Arc<Object>, Refusal>;

/// The requests of a client.
impl State {
    pub(super) fn existing(&self, kind: &Served, request: &Request) -> Written {
        let found = self.storage.get(kind, request.namespace(), request.name());
        found.ok_or_else(|| Refusal::not_found(&kind.id, request.name()))
    }

    pub(super) fn create(
        &mut self,
        kind: &Served,
        request: &Request,
        mut object: Value,
    ) -> Written {
        admission::check_shape(kind, &mut object)?;
        place(kind, request, &mut object)?;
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
        if !text(&metadata["resourceVersion"]).is_empty() {
            let message = "resourceVersion should not be set on objects to be created";
            return Err(Refusal::new(500, message));
        }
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
        self.store(kind, object, None, request.flag("dryRun"))
    }

    pub(super) fn update(&mut self, kind: &Served, request: &Request, mut given: Value) -> Written {
        admission::check_shape(kind, &mut given)?;
        place(kind, request, &mut given)?;
        if given["metadata"]["name"] != request.name() {
            return Err(Refusal::new(
                400,
                "the object's name is not the one in the path",
            ));
        }
        let old = self.existing(kind, request)?.to_value(kind);
        if kind.custom && text(&given["metadata"]["resourceVersion"]).is_empty() {
            let why = "metadata.resourceVersion: must be specified for an update";
            return Err(Refusal::invalid(kind, request.name(), why));
        }
        check_preconditions(kind, &given["metadata"], &old)?;

        let (mut object, kept, from) = match request.subresource() {
            "status" => (old.clone(), Some("status"), &given),
            "finalize" => (old.clone(), Some("spec"), &given),
            _ => (given.clone(), kind.has_status.then_some("status"), &old),
        };
        if let Some(part) = kept {
            set(&mut object, part, from[part].clone());
        }
        if kind.id == NAMESPACES && request.subresource().is_empty() {
            set(&mut object, "spec", old["spec"].clone());
        }
        copy_owned_by_server(&mut object, &old);
        self.store(kind, object, Some(&old), request.flag("dryRun"))
    }

    pub(super) fn patch(&mut self, kind: &Served, request: &Request, body: &[u8]) -> Written {
        let is_merge = match &*request.content_type {
            "application/merge-patch+json" => true,
            "application/json-patch+json" => false,
            other => {
                let message = format!(
                    "the in-process test server has no schemas, so it cannot do {other}: \
                     use a merge patch, a JSON patch or a real API server"
                );
                return Err(Refusal::new(415, message));
            }
        };
        let mut object = self.existing(kind, request)?.to_value(kind);
        let old = object["metadata"].clone();
        let malformed = |_| Refusal::new(400, "the patch is malformed");
        if is_merge {
            json_patch::merge(
                &mut object,
                &serde_json::from_slice(body).map_err(malformed)?,
            );
        } else {
            let steps: json_patch::Patch = serde_json::from_slice(body).map_err(malformed)?;
            json_patch::patch(&mut object, &steps)
                .map_err(|error| Refusal::new(422, format!("the patch does not apply: {error}")))?;
        }
        if object["metadata"]
            .get("uid")
            .is_some_and(|uid| *uid != old["uid"])
        {
            let why = "metadata.uid: field is immutable";
            return Err(Refusal::invalid(kind, request.name(), why));
        }
        self.update(kind, request, object)
    }

    pub(super) fn delete(
        &mut self,
        kind: &Served,
        request: &Request,
        options: &Value,
    ) -> Result<Response, Refusal> {
        let old = self.existing(kind, request)?.to_value(kind);
        let answer = match self.start_deleting(kind, &old, request, options)? {
            Some(waiting) => waiting.to_json(kind, request.form),
            None => json!({
                "kind": "Status",
                "apiVersion": "v1",
                "metadata": {},
                "status": "Success",
                "details": {
                    "name": request.name(),
                    "kind": kind.resource.plural,
                    "uid": old["metadata"]["uid"],
                },
            })
            .to_string(),
        };
        Ok(response::whole(200, answer))
    }

    pub(super) fn delete_collection(
        &mut self,
        kind: Arc<Served>,
        request: &Request,
        options: &Value,
    ) -> Result<Response, Refusal> {
        let answer = self.list(kind.clone(), request, None)?;
        let filter = Filter::new(&kind, request)?;
        let selected = filter.scan(&self.storage, &kind, "", self.storage.version());
        for object in selected.collect::<Vec<_>>() {
            self.start_deleting(&kind, &object.to_value(&kind), request, options)?;
        }
        Ok(answer)
    }

    /// Returns the object if it has to wait for its finalizers.
    fn start_deleting(
        &mut self,
        kind: &Served,
        old: &Value,
        request: &Request,
        options: &Value,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        check_preconditions(kind, &options["preconditions"], old)?;
        let dry_run = request.flag("dryRun") || options["dryRun"].get(0).is_some();
        if !has_finalizers(kind, old) {
            if !dry_run {
                self.remove(kind, request.namespace(), text(&old["metadata"]["name"]));
            }
            return Ok(None);
        }
        let mut object = old.clone();
        if !is_deleting(old) {
            object["metadata"]["deletionTimestamp"] = self.now();
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        self.store(kind, object, Some(old), dry_run).map(Some)
    }
}

/// What both clients and the test's own calls come down to.
impl State {
    /// Returns the stored object as JSON.
    pub(super) fn put(&mut self, mut object: Value) -> Result<String, Refusal> {
        let (api_version, name) = (text(&object["apiVersion"]), text(&object["kind"]));
        let kind = (self.kinds)
            .find(|kind| kind.resource.api_version == api_version && kind.resource.kind == name)
            .ok_or_else(|| Refusal::new(404, format!("no kind {name:?} in {api_version:?}")))?;
        admission::check_shape(&kind, &mut object)?;
        let namespace = match text(&object["metadata"]["namespace"]) {
            _ if !kind.namespaced => String::new(),
            "" => "default".to_owned(),
            given => given.to_owned(),
        };
        if kind.namespaced && self.namespace(&namespace).is_none() {
            let metadata = json!({"name": namespace});
            self.put(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}))?;
        }
        let metadata = &mut object["metadata"];
        metadata["namespace"] = namespace.as_str().into();

        let name = text(&metadata["name"]).to_owned();
        let mut old = (self.storage.get(&kind, &namespace, &name)).map(|old| old.to_value(&kind));
        let uid = text(&metadata["uid"]);
        if (old.take_if(|old| !uid.is_empty() && old["metadata"]["uid"] != uid)).is_some() {
            self.remove(&kind, &namespace, &name);
        }
        for key in ["uid", "creationTimestamp"] {
            if let (Some(old), "") = (&old, text(&metadata[key])) {
                metadata[key] = old["metadata"][key].clone();
            }
        }
        let stored = self.store(&kind, object, old.as_ref(), false)?;
        Ok(stored.to_json(&kind, Form::Whole))
    }

    fn store(
        &mut self,
        kind: &Served,
        mut object: Value,
        old: Option<&Value>,
        dry_run: bool,
    ) -> Written {
        if old.is_none() {
            self.christen(kind, &mut object);
        }
        admission::normalize(kind, &mut object);
        admission::validate(kind, &object, old)?;
        if old.is_some() || object["metadata"]["generation"].is_null() {
            let generation = admission::generation(kind, &object, old);
            set(&mut object["metadata"], "generation", generation);
        }
        let version = old.map(|old| old["metadata"]["resourceVersion"].clone());
        set(&mut object["metadata"], "resourceVersion", json!(version));

        let is_released = old.is_some_and(|old| is_deleting(old) && has_finalizers(kind, old))
            && !has_finalizers(kind, &object);
        if dry_run || is_released || old == Some(&object) {
            let answer = Object::new(kind, &object);
            if is_released && !dry_run {
                self.remove(kind, &answer.namespace, &answer.name);
            }
            return Ok(Arc::new(answer));
        }
        object["metadata"]["resourceVersion"] = (self.storage.version() + 1).to_string().into();
        let stored = Arc::new(Object::new(kind, &object));
        self.commit(kind, &stored.key, Some(stored.clone()));
        if kind.id == DEFINITIONS {
            self.install(&object);
            match old {
                None => drop(self.cold.insert(stored.name.clone())),
                // A real server makes the kind's storage anew, which ends its watches.
                Some(old) if old["spec"] != object["spec"] => self.watchers.close(&stored.name),
                Some(_) => {}
            }
        }
        Ok(stored)
    }

    /// Gives a new object what it lacks.
    fn christen(&mut self, kind: &Served, object: &mut Value) {
        self.serial += 1;
        let uid = format!("00000000-0000-4000-8000-{:012x}", self.serial);
        for (key, value) in [("uid", uid.into()), ("creationTimestamp", self.now())] {
            if text(&object["metadata"][key]).is_empty() {
                object["metadata"][key] = value;
            }
        }
        if kind.id == NAMESPACES {
            set(&mut object["spec"], "finalizers", json!(["kubernetes"]));
        }
    }

    pub(super) fn remove(&mut self, kind: &Served, namespace: &str, name: &str) -> bool {
        if self.storage.get(kind, namespace, name).is_none() {
            return false;
        }
        match &*kind.id {
            NAMESPACES => {
                let inside = self.kinds.iter().filter(|kind| kind.namespaced).cloned();
                for kind in inside.collect::<Vec<_>>() {
                    self.remove_all(&kind, name);
                }
            }
            DEFINITIONS => {
                if let Some(defined) = self.kinds.by_id(name) {
                    self.remove_all(&defined, "");
                }
                self.watchers.close(name);
                self.kinds.define(name, Vec::new());
            }
            _ => {}
        }
        self.commit(kind, &key(namespace, name), None);
        true
    }

    fn remove_all(&mut self, kind: &Served, namespace: &str) {
        let objects = self
            .storage
            .scan(kind, namespace, "", self.storage.version());
        for object in objects.collect::<Vec<_>>() {
            self.commit(kind, &object.key, None);
        }
    }

    fn commit(&mut self, kind: &Served, key: &str, new: Option<Arc<Object>>) {
        let change = self.storage.write(kind, key, new);
        self.watchers.notify(kind, &change);
    }

    fn install(&mut self, definition: &Value) {
        let versions = Served::defined_by(definition).unwrap_or_default();
        self.kinds
            .define(text(&definition["metadata"]["name"]), versions);
    }

    /// Makes the kinds agree with the stored definitions again.
    pub(super) fn reinstall_kinds(&mut self) {
        self.kinds = Kinds::built_in();
        if let Some(definitions) = self.kinds.by_id(DEFINITIONS) {
            for definition in self.storage.all(&definitions) {
                self.install(&definition.to_value(&definitions));
            }
        }
    }

    fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        self.storage.get(&*self.kinds.by_id(NAMESPACES)?, "", name)
    }

    fn now(&self) -> Value {
        let seconds = EPOCH + self.started.elapsed().as_secs() as i64;
        let now = Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        now.to_string().into()
    }
}

/// Puts `object` into the request's namespace, unless it names another.
fn place(kind: &Served, request: &Request, object: &mut Value) -> Result<(), Refusal> {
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

fn check_preconditions(kind: &Served, given: &Value, old: &Value) -> Result<(), Refusal> {
    let old = &old["metadata"];
    for key in ["uid", "resourceVersion"] {
        if !text(&given[key]).is_empty() && given[key] != old[key] {
            let message = format!(
                "Operation cannot be fulfilled on {} {}: its {key} is {}, not {}",
                kind.id, old["name"], old[key], given[key]
            );
            return Err(Refusal::new(409, message));
        }
    }
    Ok(())
}
