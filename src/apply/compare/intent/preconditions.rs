//! The preconditions that an apply is sent with: a uid and a resource version. The caller may set
//! them. We add them ourselves if the body was built from the live object, since it is then right
//! only for that version. An applier also adds the uid of the object that it judged, so that a write
//! neither lands on another object of that name nor brings a deleted one back.

use serde_json::Value;

use super::{Intent, Part, UNOWNED, claim::claim};
use crate::apply::{
    Error,
    compare::{built_in::Schema, preserve_ignored::preserve_ignored},
};

pub(in crate::apply::compare) const PRECONDITIONS: [&str; 2] = ["uid", "resourceVersion"];

/// A resource version that makes a write fail if the object exists. No object has this version, and
/// the server ignores the version when it creates one.
const NO_VERSION: &str = "1";

impl Intent<'_> {
    /// Adds the fields that nobody owns to `body`: the kind, the name and the preconditions.
    pub(in crate::apply::compare) fn identified(&self, mut body: Value, live: &Value) -> Value {
        for name in ["apiVersion", "kind"] {
            body[name] = self.desired[name].clone();
        }
        for name in UNOWNED {
            let is_precondition = match name {
                "uid" => self.needs_live() || self.is_bound_to_uid(),
                name => self.needs_live() && PRECONDITIONS.contains(&name),
            };
            let live = live["metadata"].get(name).filter(|_| is_precondition);
            let desired = self.desired["metadata"].get(name).filter(|v| !v.is_null());
            if let Some(value) = desired.or(live) {
                body["metadata"][name] = value.clone();
            }
        }
        // The body was built from a version that the caller's precondition does not allow, so the
        // server must refuse it.
        let is_outdated = self.needs_live() && !self.meets("resourceVersion", live);
        let is_misdirected = self.has_unchecked_uid() && !self.meets("uid", live);
        if is_outdated || is_misdirected {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        body
    }

    /// What to send if the object is thought not to exist.
    pub(in crate::apply) fn for_create(&self) -> Result<Value, Error> {
        self.check_if_absent(&Value::Null)?;
        let (mut body, wanted) = (self.desired.clone(), self.owned(&Value::Null));
        // A bad rule is better found before the object exists.
        if !self.ignore.rules().is_empty() {
            preserve_ignored(&self.root(&self.desired), &wanted)?;
        }
        // Should the object exist after all, it must be looked at before it is written.
        if self.needs_live() || self.is_bound_to_uid() {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        if self.adds_claim(&wanted, &Value::Null) {
            claim(&mut body);
        }
        Ok(body)
    }

    /// Whether what may be sent depends on the live object's very version.
    fn needs_live(&self) -> bool {
        !self.ignore.rules().is_empty()
            || (self.is_appliers && (self.reads_owners() || self.has_unchecked_uid()))
    }

    fn is_bound_to_uid(&self) -> bool {
        self.is_appliers && self.part == Part::Object
    }

    /// The server does not check the uid in a write to a custom resource's status, so a version has
    /// to stand in for it.
    fn has_unchecked_uid(&self) -> bool {
        self.part == Part::Status
            && self.schema() == Schema::Custom
            && !self.desired["metadata"]["uid"].is_null()
    }

    /// Whether we add a precondition to the write that the caller did not set.
    pub(in crate::apply) fn is_guarded(&self) -> bool {
        (self.needs_live() || self.is_bound_to_uid()) && !self.has_version()
    }

    /// Whether the caller has set a precondition, and so means an object that exists.
    pub(in crate::apply) fn has_preconditions(&self) -> bool {
        let mut names = PRECONDITIONS.iter();
        names.any(|name| !self.desired["metadata"][name].is_null())
    }

    /// The desired object, if it has the fields that show it to come from a read.
    pub(in crate::apply) fn as_read(&self) -> Option<&Value> {
        let has = |name| !self.desired["metadata"][name].is_null();
        (has("creationTimestamp") || has("uid") && self.has_version()).then_some(&self.desired)
    }

    /// Whether the caller has set a resource version as a precondition.
    pub(in crate::apply) fn has_version(&self) -> bool {
        !self.desired["metadata"]["resourceVersion"].is_null()
    }

    pub(in crate::apply) fn allows_version(&self, version: &str) -> bool {
        !self.has_version() || self.desired["metadata"]["resourceVersion"] == version
    }

    /// Whether `live` meets the caller's preconditions. If not, the server refuses the apply.
    pub(in crate::apply) fn fits(&self, live: &Value) -> bool {
        PRECONDITIONS.iter().all(|name| self.meets(name, live))
    }

    pub(in crate::apply::compare) fn meets(&self, precondition: &str, live: &Value) -> bool {
        let required = &self.desired["metadata"][precondition];
        required.is_null() || *required == live["metadata"][precondition]
    }
}
