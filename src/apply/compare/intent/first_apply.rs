//! Tells a manager's first apply to an object from the repair of an earlier one.
//!
//! The server drops a manager's entry from `managedFields` once others have changed or removed all
//! of its fields, so a missing entry does not show that the manager never applied. An apply counts
//! as the first only if it carries on what the manager's own creates, updates and patches wrote.

use serde_json::Value;

use super::{Intent, Part, entries};
use crate::apply::compare::{fields::Fields, pairing::pair, place::Place};

#[derive(Default)]
struct Evidence {
    /// Our updates own a value as we send it.
    has_value: bool,
    /// They made a map or list that we send into.
    made_map: bool,
    /// Only others own a value that we send, as after their edit of what we had applied.
    is_contested: bool,
}

impl Intent<'_> {
    pub(in crate::apply::compare) fn is_first_apply(&self, live: &Value) -> bool {
        if entries(live).any(|entry| self.is_ours(entry)) {
            return false;
        }
        let sent = self.owned(live).into();
        let mut updates = entries(live).filter(|entry| self.is_our_update(entry));
        updates.any(|update| {
            let mut evidence = Evidence::default();
            let ours = Fields::of(update);
            let root = Place {
                ours,
                ..self.root(live)
            };
            evidence.gather(&root, &sent);
            // A status has no claim, so the map that is left after the removal of all that we applied
            // would pass for one that we have yet to apply to.
            let made_map = evidence.made_map && self.part == Part::Object;
            (evidence.has_value || made_map) && !evidence.is_contested
        })
    }
}

impl Evidence {
    /// At `place`, "ours" is what one of our updates owns.
    fn gather(&mut self, place: &Place<'_>, sent: &Value) {
        if place.is_ignored() {
            return;
        }
        if !place.is_merged() {
            let is_stored = || (place.schema).stores(&place.field_path, Some(sent), place.live);
            self.has_value |= place.ours.is_some() && is_stored();
            self.is_contested |= place.ours.is_none() && !place.others.is_empty();
            return;
        }
        self.made_map |= place.ours.is_some_and(Fields::is_member);
        for (name, value) in sent.as_object().into_iter().flatten() {
            self.gather(&place.field(name), value);
        }
        for pair in sent.as_array().iter().flat_map(|list| pair(place, list)) {
            if let Some(element) = pair.wanted {
                self.gather(&place.element(&pair), element);
            }
        }
    }
}
