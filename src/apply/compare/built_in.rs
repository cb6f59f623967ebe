//! What is known of a kind's schema: for built-in kinds the tables, for others only the metadata.

use serde_json::Value;

use super::{
    field_path::{
        FieldPath,
        Hop::{Element, Field},
    },
    tables::{
        ASSIGNED, BYTES, DEFAULTS, DROPPED_FALSE, DROPPED_MAPS, DROPPED_TEXT, DROPPED_ZERO,
        GRANULAR, KEYED, QUANTITIES, RESOURCE_LISTS, USER_MAPS,
    },
};
use crate::{
    apply::canonical::canonical,
    syntax::{kind::is_built_in, quantity::Quantity},
};

/// How much is known of a kind's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Schema<'a> {
    /// A built-in kind, with its name.
    BuiltIn(&'a str),
    /// A custom resource, which the server stores as it is sent, except for its metadata.
    Custom,
}

impl<'a> Schema<'a> {
    pub(super) fn of(api_version: &str, kind: &'a str) -> Self {
        match api_version.split_once('/') {
            None if api_version == "v1" => Self::BuiltIn(kind),
            Some((group, _)) if is_built_in(group) => Self::BuiltIn(kind),
            _ => Self::Custom,
        }
    }

    /// Whether it is the built-in kind of this name.
    pub(super) fn is(self, kind: &str) -> bool {
        matches!(self, Self::BuiltIn(own) if own == kind)
    }

    /// Whether `at` is in a Go struct, and not in JSON that the server passes through.
    pub(super) fn is_typed(self, at: &FieldPath<'_>) -> bool {
        match self {
            Self::Custom => at.ends_with("/metadata/*") || at.ends_with("/metadata"),
            Self::BuiltIn("ControllerRevision" | "ResourceClaim") if at.passes("data") => false,
            _ if at.passes("openAPIV3Schema") => {
                at.name(1) != Some("properties")
                    && !["default", "enum", "example"]
                        .iter()
                        .any(|raw| at.passes(raw))
            }
            _ => !at.passes("opaque"),
        }
    }

    /// Whether a pattern of `table` matches `at`, and no exception does.
    fn lists(self, table: &str, at: &FieldPath<'_>) -> bool {
        let matches = |pattern: &str| match pattern.split_once(':') {
            Some((kind, pattern)) => self.is(kind) && at.ends_with(pattern),
            None => at.ends_with(pattern),
        };
        let mut patterns = table.split(' ').filter(|pattern| !pattern.starts_with('!'));
        let mut exceptions = table.split(' ').filter_map(|entry| entry.strip_prefix('!'));
        self.is_typed(at) && patterns.any(matches) && !exceptions.any(matches)
    }

    fn default(self, at: &FieldPath<'_>) -> Option<Value> {
        let (_, json) = DEFAULTS.iter().find(|(places, _)| self.lists(places, at))?;
        serde_json::from_str(json).ok()
    }

    /// Whether the server stores nothing for `value`, just as if it were left out. It may still
    /// record an owner for it.
    pub(super) fn drops(self, at: &FieldPath<'_>, value: &Value) -> bool {
        let table = match value {
            Value::Null => None,
            Value::Array(list) if list.is_empty() => None,
            Value::Object(map) if map.is_empty() => Some(DROPPED_MAPS),
            Value::String(text) if text.is_empty() => Some(DROPPED_TEXT),
            Value::Bool(false) => Some(DROPPED_FALSE),
            Value::Number(number) if number.as_u64() == Some(0) => Some(DROPPED_ZERO),
            _ => return false,
        };
        let in_user_map = USER_MAPS.split(' ').any(|map| at.name(1) == Some(map));
        // `selector` is a user's map only in a Service. Elsewhere it holds a map and a list, so
        // only scalars count as a user's entries.
        let is_entry = in_user_map && !value.is_array() && !value.is_object();
        !is_entry && table.map_or(self.is_typed(at), |table| self.lists(table, at))
    }

    pub(super) fn is_granular(self, at: &FieldPath<'_>) -> bool {
        self.lists(GRANULAR, at)
    }

    pub(super) fn is_keyed(self, at: &FieldPath<'_>) -> bool {
        self.lists(KEYED, at)
    }

    /// A text that is equal for scalars that the server stores alike. `None` for a scalar that is
    /// stored as if it were left out.
    pub(super) fn spelling(self, at: &FieldPath<'_>, scalar: &Value) -> Option<String> {
        if scalar.is_null() || self.drops(at, scalar) || self.default(at).as_ref() == Some(scalar) {
            return None;
        }
        let quantity = match Quantity::of(scalar) {
            Some(quantity) if self.lists(RESOURCE_LISTS, at) => quantity.in_thousandths(),
            quantity => quantity.filter(|_| self.lists(QUANTITIES, at)),
        };
        Some(quantity.map_or_else(|| canonical(scalar), |quantity| format!("{quantity:?}")))
    }

    /// Whether the server stores the scalar `sent` as the differently spelled `stored`.
    fn respells(self, at: &FieldPath<'_>, sent: &Value, stored: &Value) -> bool {
        let quantities = Quantity::of(sent).zip(Quantity::of(stored));
        if self.lists(RESOURCE_LISTS, at) {
            quantities.is_some_and(|(sent, stored)| sent.in_thousandths() == Some(stored))
        } else if self.lists(QUANTITIES, at) {
            quantities.is_some_and(|(sent, stored)| sent == stored)
        } else if self.lists(BYTES, at) {
            // Base64 may come in lines.
            let sent = sent.as_str().map(|text| text.replace(['\r', '\n'], ""));
            sent.is_some_and(|sent| *stored == sent)
        } else {
            false
        }
    }

    /// Whether the server stores `sent` as `stored`, when it replaces the whole value.
    pub(super) fn stores(
        self,
        at: &FieldPath<'_>,
        sent: Option<&Value>,
        stored: Option<&Value>,
    ) -> bool {
        if sent == stored {
            return true;
        }
        let sent = sent.filter(|sent| !self.drops(at, sent));
        let stored = stored.filter(|stored| !self.drops(at, stored));
        match (sent, stored) {
            (None, None) => true,
            (Some(_), None) => false,
            (None, Some(_)) if self.lists(ASSIGNED, at) => true,
            (None, Some(_)) => self
                .default(at)
                .is_some_and(|default| self.stores(at, Some(&default), stored)),
            (Some(Value::Object(sent)), Some(Value::Object(stored))) => {
                let extra = stored.keys().filter(|key| !sent.contains_key(*key));
                sent.keys()
                    .chain(extra)
                    .all(|key| self.stores(&at.then(Field(key)), sent.get(key), stored.get(key)))
            }
            (Some(Value::Array(sent)), Some(Value::Array(stored))) => {
                sent.len() == stored.len()
                    && sent.iter().zip(stored).enumerate().all(|(index, (a, b))| {
                        self.stores(&at.then(Element(index, None)), Some(a), Some(b))
                    })
            }
            (Some(sent), Some(stored)) => {
                is_whole_float(sent, stored) || self.respells(at, sent, stored)
            }
        }
    }
}

/// The server writes `2.0` as `2`.
pub(super) fn is_whole_float(sent: &Value, stored: &Value) -> bool {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    sent.is_f64()
        && sent.as_f64().is_some_and(|n| n.abs() < EXACT)
        && sent.as_f64() == stored.as_f64()
}
