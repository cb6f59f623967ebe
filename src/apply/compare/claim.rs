//! Keeps our manager's entry in the `managedFields` of an object that has no owner reference.
//!
//! That entry is all that shows such an object to be ours, and the server drops it once others have
//! changed every field that we sent. So each apply also sends an empty `generateName`. The server
//! records who sent it and stores nothing, so the object looks the same and no edit takes it away.

use serde_json::{Map, Value};

use super::{
    intent::{Intent, Part},
    place::Place,
};

pub(super) const CLAIM: &str = "generateName";

impl Intent<'_> {
    /// Whether an apply of `wanted` adds the claim to an object that lacks it.
    pub(super) fn adds_claim(&self, wanted: &Map<String, Value>, live: &Value) -> bool {
        self.is_appliers && !self.has_owners() && self.may_claim(wanted, live)
    }

    /// Whether an apply of `wanted` sends again the claim that we have on the object at `root`.
    pub(super) fn keeps_claim(&self, wanted: &Map<String, Value>, root: &Place<'_>) -> bool {
        root.field("metadata").field(CLAIM).ours.is_some()
            && self.may_claim(wanted, root.live.unwrap_or(&Value::Null))
    }

    /// An apply of nothing but a name gives up all that we own, and so the claim too.
    fn may_claim(&self, wanted: &Map<String, Value>, live: &Value) -> bool {
        let is_free = |object: &Value| object["metadata"][CLAIM].is_null();
        self.part == Part::Object && !wanted.is_empty() && is_free(&self.desired) && is_free(live)
    }
}

pub(super) fn claim(body: &mut Value) {
    body["metadata"][CLAIM] = "".into();
}
