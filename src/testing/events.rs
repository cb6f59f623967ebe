//! Events, which the core group and `events.k8s.io` both serve, with other names for some fields.
//!
//! They are stored in the core group's form.

use serde_json::Value;

use super::{
    kinds::{EVENT_FIELDS, EVENT_FIELDS_IN_CORE, NEW_EVENTS, Served},
    value::text,
};

/// A member's name in the core group, and in `events.k8s.io`.
const RENAMED: [(&str, &str); 7] = [
    ("involvedObject", "regarding"),
    ("message", "note"),
    ("reportingComponent", "reportingController"),
    ("source", "deprecatedSource"),
    ("count", "deprecatedCount"),
    ("firstTimestamp", "deprecatedFirstTimestamp"),
    ("lastTimestamp", "deprecatedLastTimestamp"),
];

pub(super) fn to_core(event: &Value) -> Value {
    renamed(event, RENAMED.map(|(core, new)| (new, core)))
}

pub(super) fn from_core(event: &Value) -> Value {
    renamed(event, RENAMED)
}

/// The core group's name for a field of [`EVENT_FIELDS`].
pub(super) fn field_in_core(path: &str) -> Option<&'static str> {
    let mut pairs = EVENT_FIELDS.split(' ').zip(EVENT_FIELDS_IN_CORE.split(' '));
    pairs.find(|pair| pair.0 == path).map(|pair| pair.1)
}

fn renamed(event: &Value, names: [(&str, &str); 7]) -> Value {
    let members = event
        .as_object()
        .into_iter()
        .flatten()
        .map(|(name, value)| {
            let pair = names.iter().find(|pair| pair.0 == name);
            (pair.map_or(&**name, |pair| pair.1), value.clone())
        });
    members.collect()
}

/// Why `events.k8s.io` would refuse the event. The core group takes nearly anything.
pub(super) fn problem(kind: &Served, event: &Value, old: Option<&Value>) -> Option<String> {
    if kind.id != NEW_EVENTS {
        return None;
    }
    if let Some(old) = old {
        let fixed = [
            "action",
            "eventTime",
            "note",
            "reason",
            "regarding",
            "related",
            "reportingController",
            "reportingInstance",
            "type",
        ];
        let changed = fixed.into_iter().find(|name| event[name] != old[name])?;
        return Some(format!("{changed}: field is immutable"));
    }
    let lengths = [
        ("eventTime", 1..=usize::MAX),
        ("reportingController", 1..=usize::MAX),
        ("reportingInstance", 1..=128),
        ("action", 1..=128),
        ("reason", 1..=128),
        ("note", 0..=1024),
    ];
    for (name, allowed) in lengths {
        match text(&event[name]).len() {
            length if allowed.contains(&length) => {}
            0 => return Some(format!("{name}: Required value")),
            _ => {
                return Some(format!(
                    "{name}: can have at most {} characters",
                    allowed.end()
                ));
            }
        }
    }
    let is_typed = matches!(text(&event["type"]), "Normal" | "Warning");
    (!is_typed).then(|| "type: must be Normal or Warning".to_owned())
}
