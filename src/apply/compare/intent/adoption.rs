//! Tells whether an object that exists is ours.

use serde_json::Value;

use super::{Intent, claim::shows_maker, entries};
use crate::apply::compare::fields::Fields;

impl Intent<'_> {
    pub(in crate::apply::compare) fn has_owners(&self) -> bool {
        owners(&self.desired).next().is_some()
    }

    /// Whether the live object's owner references decide if it may be written.
    pub(in crate::apply::compare) fn reads_owners(&self) -> bool {
        self.has_owners() || self.adopts == Some(false)
    }

    /// Whether an apply to `live` may take fields from other managers.
    pub(in crate::apply) fn may_force(&self, live: &Value) -> bool {
        self.adopts.is_some() || self.has_owners() || self.has_made(live)
    }

    /// Whether `live` may be written at all. Where that takes it to be ours, it goes by its owner
    /// references, or else by who has written it.
    pub(in crate::apply) fn may_write(&self, live: &Value) -> bool {
        if self.adopts.unwrap_or(!self.has_owners()) {
            return true;
        }
        let is_named = |owner: &Value| owners(&self.desired).any(|o| o["uid"] == owner["uid"]);
        if let Some(controller) = controller(live) {
            return is_named(controller);
        }
        // One field manager writes the children of many parents, so its name alone does not tell
        // whose child this is.
        let ours = controller(&self.desired);
        let is_ours =
            |owner: &Value| ours.map_or_else(|| is_named(owner), |o| o["uid"] == owner["uid"]);
        if self.has_owners() && owners(live).next().is_some() {
            return owners(live).any(is_ours);
        }
        // An apply of nothing but a name leaves no entry in `managedFields`. It also takes nothing
        // from anybody, so it is always allowed.
        self.has_made(live) || self.owned(live).is_empty()
    }

    /// Whether our manager has written `live`. A label or a finalizer of ours gives us no right to the
    /// rest of it.
    fn has_made(&self, live: &Value) -> bool {
        let sends_content = self.sends_content(live);
        let mut ours = entries(live).filter(|entry| self.is_by_our_manager(entry));
        ours.any(|entry| !sends_content || shows_maker(entry))
    }

    pub(in crate::apply) fn sends_content(&self, live: &Value) -> bool {
        self.owned(live).keys().any(|name| name != "metadata")
    }

    /// Whether all that we have in `live` is metadata, an edit of which would leave no trace of us.
    pub(in crate::apply) fn needs_memory_of(&self, live: &Value) -> bool {
        let mut ours = entries(live).filter(|entry| self.is_ours(entry));
        self.adopts.is_none() && !self.has_owners() && ours.any(|entry| !shows_maker(entry))
    }
}

/// The kind and name of the object's controller, or else of its first owner.
pub(in crate::apply) fn owner_of(object: &Value) -> Option<String> {
    let owner = controller(object).or_else(|| owners(object).next());
    owner.map(name_of_owner)
}

/// The kind and name in an owner reference.
pub(in crate::apply) fn name_of_owner(reference: &Value) -> String {
    let text = |field: &str| reference[field].as_str().unwrap_or_default().escape_debug();
    format!("{} {}", text("kind"), text("name"))
}

/// The owner references of `body` that `live` lacks.
pub(in crate::apply) fn added_owners<'a>(body: &'a Value, live: &Value) -> Vec<&'a Value> {
    let is_new = |owner: &&Value| owners(live).all(|known| known["uid"] != owner["uid"]);
    owners(body).filter(is_new).collect()
}

/// Whether `manager` has written the object's reference to the owner with this uid. Any other field
/// would not do, since an operator may label the child that another has made.
pub(in crate::apply) fn is_made_by(object: &Value, manager: &str, owner: &str) -> bool {
    let ours = entries(object).filter(|entry| entry["manager"] == manager);
    let references = ours.filter_map(|entry| {
        let metadata = Fields::of(entry)?.child("f:metadata")?;
        metadata.child("f:ownerReferences")
    });
    let mut keys = references.flat_map(Fields::elements);
    keys.any(|(_, key)| key["uid"] == owner)
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    let owners = object["metadata"]["ownerReferences"].as_array();
    owners.into_iter().flatten()
}

pub(in crate::apply) fn controller(object: &Value) -> Option<&Value> {
    owners(object).find(|owner| owner["controller"] == true)
}
