//! Finds the objects that leave a controller's sight with finalizers, which nothing may then remove.

use std::sync::Arc;

use super::error::Problem;
use crate::{
    FieldSelector, LabelSelector,
    cache::hooks::{Delta, Entry, Extent, Informer},
    syntax::{json, key::Span},
};

/// `slice` is the controller's own selector.
pub(super) fn left_behind(
    kind: &Informer,
    slice: &LabelSelector,
    delta: &Delta,
) -> Option<Problem> {
    let is_in_slice = |entry: &Arc<Entry>| slice.matches_with(|key| entry.label(key));
    // The server reports an object that stops matching as deleted. One that has finalizers is
    // really deleted only after it has been terminating.
    let is_filtered = |entry: &Entry| {
        let (labels, fields) = (LabelSelector::default(), FieldSelector::default());
        kind.read(|state| {
            !Extent::new(state, Span::of(entry.namespace())).takes_all(&labels, &fields)
        })
    };
    let last = match delta {
        Delta::Updated(old, new) if is_in_slice(old) && !is_in_slice(new) => new,
        Delta::Dropped(last) if is_in_slice(last) => last,
        Delta::Deleted(last)
            if is_in_slice(last) && is_filtered(last) && !last.is_terminating() =>
        {
            last
        }
        _ => return None,
    };
    let object = last.unpack().ok()?;
    let list = json::member(json::member(&object, "metadata")?, "finalizers")?;
    let finalizers: Vec<String> = serde_json::from_slice(list).ok()?;
    (!finalizers.is_empty()).then(|| Problem::LeftWithFinalizers {
        object: kind.object_name(last.namespace(), last.name()),
        finalizers,
    })
}
