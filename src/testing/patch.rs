//! The four types of patch.

use json_patch::{AddOperation, PatchOperation, jsonptr::Pointer};
use serde_json::Value;

use super::{
    Request, State,
    kinds::Served,
    managed_fields::FieldManager,
    response::Refusal,
    route::parse,
    schema::whole_numbers,
    strategic_merge, strategy,
    value::text,
    write::{Written, check_name, place},
};

const JSON: &str = "application/json-patch+json";
const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";
/// How much a JSON patch may copy, as on a real server. Each copy can double the object.
const MAX_COPIED: usize = 3 << 20;

impl State {
    pub(super) fn patch(&mut self, kind: &Served, request: &Request, body: &[u8]) -> Written {
        let patch_type = request.content_type.split(';').next().unwrap_or_default();
        match patch_type {
            APPLY => return self.apply(kind, request, &parse(body)?),
            JSON | MERGE => {}
            STRATEGIC if !kind.custom => {}
            other => {
                return Err(Refusal::new(
                    415,
                    format!("{} take no patch of type {other}", kind.id),
                ));
            }
        }
        if request.parameter("force").is_some() {
            return Err(Refusal::new(
                422,
                "force: may not be specified for a patch that is no apply",
            ));
        }
        let live = self.live(kind, request)?;
        let mut object = live.clone();
        match patch_type {
            JSON => follow_steps(&mut object, body)?,
            MERGE => json_patch::merge(&mut object, &parse(body)?),
            _ => strategic_merge::merge(&kind.schema, &mut object, &parse(body)?)?,
        }
        let object = self.receive(kind, request, object, Some(&live))?;
        self.replace_patched(kind, request, object, &live)
    }

    fn apply(&mut self, kind: &Served, request: &Request, config: &Value) -> Written {
        let name = request.parameter("fieldManager");
        let name =
            name.ok_or_else(|| Refusal::new(422, "fieldManager: is required for apply patch"))?;
        let mut live = match self.live(kind, request) {
            Err(_) if request.subresource().is_empty() => None,
            live => Some(live?),
        };
        check_config(kind, config)?;
        // An object that a test has put gets its defaults here, or they would count as set by the
        // client.
        if let Some(live) = &mut live {
            strategy::decode(kind, live);
            strategy::normalize(kind, live);
        }
        let manager = FieldManager {
            kind,
            name: &name,
            subresource: request.subresource(),
            now: &self.now(),
        };
        let mut object = manager.apply(live.as_ref(), config, request.flag("force"))?;
        strategy::check_shape(kind, &mut object)?;
        place(kind, request, &mut object)?;
        if kind.custom {
            // A real server drops no null from an applied custom resource, and so refuses it.
            kind.schema.fill_defaults(&mut object);
        } else {
            strategy::decode(kind, &mut object);
        }
        match live {
            Some(live) => self.replace_patched(kind, request, object, &live),
            None => {
                check_name(request, &object)?;
                self.insert_in_place_of_update(kind, request, object)
            }
        }
    }

    fn replace_patched(
        &mut self,
        kind: &Served,
        request: &Request,
        mut object: Value,
        live: &Value,
    ) -> Written {
        check_name(request, &object)?;
        // A stale resource version is a conflict, whatever else is wrong. A different uid alone is
        // not a conflict.
        let (new, old) = (&mut object["metadata"], &live["metadata"]);
        if text(&new["resourceVersion"]).is_empty() {
            new["resourceVersion"] = old["resourceVersion"].clone();
        }
        let is_stale = new["resourceVersion"] != old["resourceVersion"];
        if !is_stale && !text(&new["uid"]).is_empty() && new["uid"] != old["uid"] {
            let why = "metadata.uid: field is immutable";
            return Err(Refusal::invalid(kind, request.name(), why));
        }
        self.replace(kind, request, object, live)
    }
}

fn check_config(kind: &Served, config: &Value) -> Result<(), Refusal> {
    let resource = &kind.resource;
    if config["apiVersion"] != resource.api_version || config["kind"] != resource.kind {
        let (api_version, kind) = (&resource.api_version, &resource.kind);
        let message = format!("an apply must have apiVersion {api_version} and kind {kind}");
        return Err(Refusal::new(400, message));
    }
    if config["metadata"]["managedFields"].is_array() {
        return Err(Refusal::new(400, "metadata.managedFields must be nil"));
    }
    match kind.schema.problems_of_applied(config).first() {
        Some(why) => Err(Refusal::new(
            500,
            format!("failed to create typed patch object: {why}"),
        )),
        None => Ok(()),
    }
}

/// A JSON patch, as Kubernetes takes it: a missing member passes a test for null, on which kube's
/// `finalizer` relies, and can be replaced.
fn follow_steps(object: &mut Value, body: &[u8]) -> Result<(), Refusal> {
    let steps: Vec<PatchOperation> =
        serde_json::from_slice(body).map_err(|_| Refusal::new(400, "the patch is malformed"))?;
    let mut copied = 0;
    for (number, step) in steps.into_iter().enumerate() {
        if let PatchOperation::Copy(copy) = &step {
            let source = object.pointer(copy.from.as_str());
            copied += source.map_or(0, |source| source.to_string().len());
            if copied > MAX_COPIED {
                return Err(Refusal::new(422, "the patch copies too much"));
            }
        }
        let step = match step {
            PatchOperation::Test(test)
                if test.value.is_null() && is_missing(object, &test.path) =>
            {
                continue;
            }
            PatchOperation::Replace(step) if is_missing(object, &step.path) => {
                let (path, value) = (step.path, step.value);
                PatchOperation::Add(AddOperation { path, value })
            }
            step => step,
        };
        json_patch::patch(object, &[step]).map_err(|error| {
            let (path, why) = (error.path, error.kind);
            Refusal::new(
                422,
                format!("step {number} of the patch failed at {path}: {why}"),
            )
        })?;
    }
    if !object.is_object() {
        return Err(Refusal::new(422, "the patch leaves no object"));
    }
    whole_numbers(object);
    Ok(())
}

/// Whether `path` names a member that an existing object lacks.
fn is_missing(root: &Value, path: &Pointer) -> bool {
    let parent = path
        .parent()
        .and_then(|parent| root.pointer(parent.as_str()));
    parent.is_some_and(Value::is_object) && root.pointer(path.as_str()).is_none()
}
