//! Deletes, and how they wait for finalizers.

use std::sync::Arc;

use serde_json::{Value, json};

use super::{
    Request, State,
    filter::Filter,
    kinds::Served,
    response::{self, Refusal, Response},
    storage::Object,
    strategy::{has_finalizers, is_deleting},
    value::text,
    write::check_preconditions,
};

/// The finalizers by which a delete tells the garbage collector what to do with dependents.
pub(super) const ORPHAN: &str = "orphan";
pub(super) const FOREGROUND: &str = "foregroundDeletion";

/// What becomes of the dependents of an object that is deleted.
#[derive(Clone, Copy)]
pub(super) enum Propagation {
    Orphan,
    Foreground,
    Background,
    /// The object's own finalizers decide.
    AsMarked,
}

impl State {
    pub(super) fn delete(
        &mut self,
        kind: &Served,
        request: &Request,
        options: &Value,
    ) -> Result<Response, Refusal> {
        let old = self.existing(kind, request)?.to_value(kind);
        let answer = match self.delete_as_asked(kind, &old, request, options)? {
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
            self.delete_as_asked(&kind, &object.to_value(&kind), request, options)?;
        }
        Ok(answer)
    }

    fn delete_as_asked(
        &mut self,
        kind: &Served,
        old: &Value,
        request: &Request,
        options: &Value,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        check_preconditions(kind, &options["preconditions"], old)?;
        let dry_run = request.flag("dryRun") || options["dryRun"].get(0).is_some();
        let in_query = request.parameter("propagationPolicy");
        let propagation = match options["propagationPolicy"]
            .as_str()
            .or(in_query.as_deref())
        {
            Some("Orphan") => Propagation::Orphan,
            Some("Foreground") => Propagation::Foreground,
            Some("Background") => Propagation::Background,
            Some(_) => {
                let message = "propagationPolicy: must be Orphan, Foreground or Background";
                return Err(Refusal::new(422, message));
            }
            // For the sake of old clients, a Job leaves its Pods behind unless told otherwise.
            None if kind.id == "jobs.batch" && !has_finalizer(old, FOREGROUND) => {
                Propagation::Orphan
            }
            None => Propagation::AsMarked,
        };
        // If the collector is off, nothing would remove the finalizers that propagation adds, and
        // the object would stay for ever.
        let propagation = self
            .collector
            .as_ref()
            .map_or(Propagation::AsMarked, |_| propagation);
        self.start_deleting(kind, old, propagation, dry_run)
    }

    /// Begins to delete an object, and returns it if it has to wait for its finalizers.
    pub(super) fn start_deleting(
        &mut self,
        kind: &Served,
        old: &Value,
        propagation: Propagation,
        dry_run: bool,
    ) -> Result<Option<Arc<Object>>, Refusal> {
        let mut object = old.clone();
        if !is_deleting(old) {
            mark(&mut object, propagation);
            object["metadata"]["deletionTimestamp"] = self.now().into();
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        if has_finalizers(kind, &object) {
            return self.store(kind, object, Some(old), dry_run).map(Some);
        }
        if !dry_run {
            let metadata = &old["metadata"];
            self.remove(kind, text(&metadata["namespace"]), text(&metadata["name"]));
        }
        Ok(None)
    }
}

pub(super) fn has_finalizer(object: &Value, name: &str) -> bool {
    let finalizers = object["metadata"]["finalizers"].as_array();
    finalizers.is_some_and(|all| all.iter().any(|finalizer| finalizer == name))
}

fn mark(object: &mut Value, propagation: Propagation) {
    let wanted = match propagation {
        Propagation::Orphan => Some(ORPHAN),
        Propagation::Foreground => Some(FOREGROUND),
        Propagation::Background => None,
        Propagation::AsMarked => return,
    };
    let finalizers = &mut object["metadata"]["finalizers"];
    let others = finalizers.as_array().into_iter().flatten().map(text);
    let others = others.filter(|name| ![ORPHAN, FOREGROUND].contains(name));
    *finalizers = others.chain(wanted).collect();
}
