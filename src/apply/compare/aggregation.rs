//! Leaves the rules of an aggregated ClusterRole to the controller that fills them in.
//!
//! That controller overwrites whatever else is there, so to send rules would start a fight without
//! end.

use serde_json::{Map, Value};

use super::place::Place;
use crate::Path;

/// Removes the `rules: []` that manifests of aggregated roles have as a placeholder.
pub(super) fn remove_placeholder(role: &mut Value) {
    if role["aggregationRule"].is_object()
        && is_empty(&role["rules"])
        && let Some(role) = role.as_object_mut()
    {
        role.remove("rules");
    }
}

/// Removes the rules from `wanted` once the aggregation controller has written its own. Returns
/// their path if the desired rules differ from the live ones, so that they can be reported as
/// withheld.
pub(super) fn yield_rules(root: &Place<'_>, wanted: &mut Map<String, Value>) -> Option<Path> {
    let is_aggregated = wanted.get("aggregationRule").is_some_and(Value::is_object)
        || !root.field("aggregationRule").others.is_empty();
    let place = root.field("rules");
    if !is_aggregated || place.others.is_empty() {
        return None;
    }
    let rules = wanted.remove("rules")?;
    let is_met = place
        .schema
        .stores(&place.field_path, Some(&rules), place.live);
    (!is_met && !is_empty(&rules) && !place.is_ignored()).then(|| place.field_path.path())
}

fn is_empty(rules: &Value) -> bool {
    rules.is_null() || rules.as_array().is_some_and(Vec::is_empty)
}
