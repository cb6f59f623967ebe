//! The preconditions that an apply is sent with: a uid and a resource version. The caller may set
//! them. We add them ourselves if the body was built from the live object, since it is then right
//! only for that version.

use serde_json::Value;

use super::{
    built_in::Schema,
    intent::{Intent, Part, UNOWNED},
    preserve_ignored::preserve_ignored,
};
use crate::apply::Error;

pub(super) const PRECONDITIONS: [&str; 2] = ["uid", "resourceVersion"];

/// A resource version that makes a write fail if the object exists. No object has this version, and
/// the server ignores the version when it creates one.
const NO_VERSION: &str = "1";

impl Intent<'_> {
    /// Adds the fields that nobody owns to `body`: the kind, the name and the preconditions.
    pub(super) fn identified(&self, mut body: Value, live: &Value) -> Value {
        for name in ["apiVersion", "kind"] {
            body[name] = self.desired[name].clone();
        }
        for name in UNOWNED {
            let is_precondition = self.needs_live() && PRECONDITIONS.contains(&name);
            let live = live["metadata"].get(name).filter(|_| is_precondition);
            let desired = self.desired["metadata"].get(name).filter(|v| !v.is_null());
            if let Some(value) = desired.or(live) {
                body["metadata"][name] = value.clone();
            }
        }
        // The body was built from a version that the caller's precondition does not allow, so the
        // server must refuse it.
        let is_outdated = self.needs_live() && !self.meets("resourceVersion", live);
        // The server does not check the uid in a write to a custom resource's status, so a wrong
        // one is turned into a version that fails.
        let is_misdirected = self.part == Part::Status
            && self.schema() == Schema::Custom
            && !self.meets("uid", live);
        if is_outdated || is_misdirected {
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        body
    }

    /// What to send if the object is thought not to exist.
    pub(in crate::apply) fn for_create(&self) -> Result<Value, Error> {
        let mut body = self.desired.clone();
        if self.needs_live() {
            // A bad rule is better found before the object exists.
            preserve_ignored(&self.root(&self.desired), &self.owned(&Value::Null))?;
            // Should the object exist after all, it must be looked at before it is written.
            body["metadata"]["resourceVersion"] = NO_VERSION.into();
        }
        Ok(body)
    }

    /// Whether it depends on the live object what may be sent.
    pub(in crate::apply) fn needs_live(&self) -> bool {
        !self.ignore.rules().is_empty() || !self.adopts
    }

    /// Whether we add a precondition to the write that the caller did not set.
    pub(in crate::apply) fn is_guarded(&self) -> bool {
        self.needs_live() && !self.has_version()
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

    pub(super) fn meets(&self, precondition: &str, live: &Value) -> bool {
        let required = &self.desired["metadata"][precondition];
        required.is_null() || *required == live["metadata"][precondition]
    }
}
