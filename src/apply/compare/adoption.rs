//! Tells whether an object that exists is ours, for an applier that must not adopt others'.

use serde_json::Value;

use super::intent::{Intent, entries};

impl Intent<'_> {
    /// Whether `live` is ours by its owner references, or else by who has written it.
    pub(in crate::apply) fn may_write(&self, live: &Value) -> bool {
        if self.adopts {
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
        if owners(&self.desired).next().is_some() && owners(live).next().is_some() {
            return owners(live).any(is_ours);
        }
        // An apply of nothing but a name leaves no entry in `managedFields`. It also takes nothing
        // from anybody, so it is always allowed.
        entries(live).any(|entry| self.is_by_our_manager(entry)) || self.owned(live).is_empty()
    }
}

/// The kind and name of the object's controller, or else of its first owner.
pub(in crate::apply) fn owner_of(object: &Value) -> Option<String> {
    let owner = controller(object).or_else(|| owners(object).next())?;
    let (kind, name) = (owner["kind"].as_str()?, owner["name"].as_str()?);
    Some(format!("{} {}", kind.escape_debug(), name.escape_debug()))
}

pub(in crate::apply) fn controller_uid(object: &Value) -> Option<&str> {
    controller(object)?["uid"].as_str()
}

fn owners(object: &Value) -> impl Iterator<Item = &Value> {
    let owners = object["metadata"]["ownerReferences"].as_array();
    owners.into_iter().flatten()
}

fn controller(object: &Value) -> Option<&Value> {
    owners(object).find(|owner| owner["controller"] == true)
}
