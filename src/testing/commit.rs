//! Stores and removes objects: what both a client's writes and the test's own calls come down to.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    State,
    kinds::{DEFINITIONS, Kinds, NAMESPACES, Served},
    request::Form,
    response::Refusal,
    storage::{Object, key},
    strategy::{self, has_finalizers, is_deleting, set},
    value::text,
};

/// The server's clock starts at 2025-01-01, so that runs do not differ.
const EPOCH: i64 = 1_735_689_600;

impl State {
    /// Returns the stored object as JSON.
    pub(super) fn put(&mut self, mut object: Value) -> Result<String, Refusal> {
        let (api_version, name) = (text(&object["apiVersion"]), text(&object["kind"]));
        let kind = (self.kinds)
            .find(|kind| kind.resource.api_version == api_version && kind.resource.kind == name)
            .ok_or_else(|| Refusal::new(404, format!("no kind {name:?} in {api_version:?}")))?;
        strategy::check_shape(&kind, &mut object)?;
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
        if !kind.custom {
            strategy::drop_empty(&mut object);
        }
        let stored = self.store(&kind, object, old.as_ref(), false)?;
        Ok(stored.to_json(&kind, Form::Whole))
    }

    pub(super) fn store(
        &mut self,
        kind: &Served,
        mut object: Value,
        old: Option<&Value>,
        dry_run: bool,
    ) -> Result<Arc<Object>, Refusal> {
        if old.is_none() {
            self.christen(kind, &mut object);
        }
        strategy::normalize(kind, &mut object);
        strategy::validate(kind, &object, old)?;
        if old.is_some() || object["metadata"]["generation"].is_null() {
            let generation = strategy::generation(kind, &object, old);
            set(&mut object["metadata"], "generation", generation);
        }
        let version = old.map(|old| old["metadata"]["resourceVersion"].clone());
        set(&mut object["metadata"], "resourceVersion", json!(version));

        let is_released = old.is_some_and(|old| is_deleting(old) && has_finalizers(kind, old))
            && !has_finalizers(kind, &object);
        let metadata = &object["metadata"];
        if let Some(stored) =
            self.storage
                .get(kind, text(&metadata["namespace"]), text(&metadata["name"]))
            && stored.to_value(kind) == object
        {
            return Ok(stored);
        }
        if dry_run || is_released {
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

    /// Fills in the metadata that the server gives to a new object.
    fn christen(&mut self, kind: &Served, object: &mut Value) {
        self.serial += 1;
        let uid = format!("00000000-0000-4000-8000-{:012x}", self.serial);
        for (key, value) in [
            ("uid", uid.into()),
            ("creationTimestamp", self.now().into()),
        ] {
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
        if let Some(collector) = &mut self.collector {
            collector.notice(kind, change);
        }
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

    pub(super) fn namespace(&self, name: &str) -> Option<Arc<Object>> {
        self.storage.get(&*self.kinds.by_id(NAMESPACES)?, "", name)
    }

    pub(super) fn now(&self) -> String {
        let seconds = EPOCH + self.started.elapsed().as_secs() as i64;
        let now = Timestamp::from_second(seconds).unwrap_or(Timestamp::MAX);
        now.to_string()
    }
}
