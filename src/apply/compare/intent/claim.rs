//! Keeps our manager's entry in the `managedFields` of an object that we made.
//!
//! That entry may be all that shows the object to be ours, and the server drops it once others have
//! changed every field that we sent. So each apply also sends an empty `generateName`. The server
//! records who sent it and stores nothing, so the object looks the same and no edit takes it away.

use serde_json::{Map, Value};

use super::{Intent, Part, entries};
use crate::apply::compare::{fields::Fields, place::Place};

pub(in crate::apply::compare) const CLAIM: &str = "generateName";
/// As the server names it in a conflict.
pub(in crate::apply) const CLAIM_FIELD: &str = ".metadata.generateName";

impl Intent<'_> {
    /// Whether an apply of `wanted` adds the claim to an object that lacks it.
    pub(in crate::apply::compare) fn adds_claim(
        &self,
        wanted: &Map<String, Value>,
        live: &Value,
    ) -> bool {
        // The server sees each claim as a new value, so a second manager's would be a conflict.
        let is_taken = || {
            !self
                .root(live)
                .field("metadata")
                .field(CLAIM)
                .others
                .is_empty()
        };
        let mut ours = entries(live).filter(|entry| self.is_by_our_manager(entry));
        let is_ours = live.is_null() || ours.any(shows_maker);
        self.is_appliers && is_ours && self.may_claim(wanted, live) && !is_taken()
    }

    /// Whether an apply of `wanted` sends again the claim that we have on the object at `root`.
    pub(in crate::apply::compare) fn keeps_claim(
        &self,
        wanted: &Map<String, Value>,
        root: &Place<'_>,
    ) -> bool {
        root.field("metadata").field(CLAIM).ours.is_some()
            && self.may_claim(wanted, root.live.unwrap_or(&Value::Null))
    }

    /// An apply of nothing but a name gives up all that we own, and so the claim too.
    fn may_claim(&self, wanted: &Map<String, Value>, live: &Value) -> bool {
        let is_free = |object: &Value| object["metadata"][CLAIM].is_null();
        self.part == Part::Object && !wanted.is_empty() && is_free(&self.desired) && is_free(live)
    }
}

pub(in crate::apply::compare) fn claim(body: &mut Value) {
    body["metadata"][CLAIM] = "".into();
}

/// Whether an entry of `managedFields` has a claim, or anything outside the metadata.
pub(in crate::apply::compare) fn shows_maker(entry: &Value) -> bool {
    Fields::of(entry).is_some_and(|fields| {
        fields.names().any(|name| name != "metadata")
            || fields
                .child("f:metadata")
                .is_some_and(|metadata| metadata.names().any(|name| name == CLAIM))
    })
}
