//! Tells the defaults in a custom resource's atomic values from changes, by its published schema.
//!
//! `managedFields` shows an atomic value only as a whole, so a default that the server filled in
//! looks like a field that we sent once and no longer want.

use std::collections::HashMap;

use kube::core::ApiResource;
use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::built_in::is_whole_float;
use crate::{Path, syntax::path::Step};

/// A difference that may be the server's own doing. Only the kind's schema can tell.
#[derive(Clone)]
pub(in crate::apply) enum Question {
    /// The live value, which is ours, has more than the one that we send.
    AreDefaults { at: Path, sent: Value, live: Value },
    /// An empty list is not ours. Nobody comes to own one that is keyed.
    IsKeyed { at: Path },
}

/// The parts of an OpenAPI schema that say what the server adds to a value.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(in crate::apply) struct PublishedSchema {
    default: Option<Value>,
    nullable: bool,
    properties: HashMap<String, Self>,
    additional_properties: Option<AdditionalProperties>,
    items: Option<Box<Self>>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: Option<Box<str>>,
    #[serde(rename = "x-kubernetes-map-type")]
    map_type: Option<Box<str>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum AdditionalProperties {
    Schema(Box<PublishedSchema>),
    Any(serde::de::IgnoredAny),
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    components: Components<'a>,
}

#[derive(Deserialize)]
struct Components<'a> {
    #[serde(borrow)]
    schemas: HashMap<String, &'a RawValue>,
}

impl PublishedSchema {
    /// Finds a kind in the OpenAPI v3 document of its group and version.
    pub(in crate::apply) fn of(resource: &ApiResource, document: &[u8]) -> Option<Self> {
        let document: Document<'_> = serde_json::from_slice(document).ok()?;
        let group: Vec<_> = resource.group.rsplit('.').collect();
        let name = format!("{}.{}.{}", group.join("."), resource.version, resource.kind);
        serde_json::from_str(document.components.schemas.get(&name)?.get()).ok()
    }

    /// Whether the difference is the server's doing, so that an apply would leave it as it is.
    pub(in crate::apply) fn explains(&self, question: &Question) -> bool {
        match question {
            Question::IsKeyed { at } => self
                .at(at)
                .is_some_and(|list| matches!(list.list_type.as_deref(), Some("map" | "set"))),
            Question::AreDefaults { at, sent, live } => self.at(at).is_some_and(|schema| {
                // A map that we once sent as `{}` only looks atomic. We have yet to own its fields.
                let has_fields = sent.as_object().is_some_and(|map| !map.is_empty());
                (!has_fields || schema.map_type.as_deref() == Some("atomic"))
                    && stores(Some(schema), Some(sent), Some(live))
            }),
        }
    }

    fn at(&self, path: &Path) -> Option<&Self> {
        path.steps()
            .iter()
            .try_fold(self, |schema, step| match (&schema.items, step) {
                (None, Step::Key(name)) => schema.field(name),
                (items, _) => items.as_deref(),
            })
    }

    fn field(&self, name: &str) -> Option<&Self> {
        let additional = match &self.additional_properties {
            Some(AdditionalProperties::Schema(schema)) => Some(&**schema),
            Some(AdditionalProperties::Any(_)) | None => None,
        };
        self.properties.get(name).or(additional)
    }
}

/// Whether the server makes `live` of `sent`. It drops each null that the schema does not allow,
/// and then fills in the defaults, also inside a default.
fn stores(schema: Option<&PublishedSchema>, sent: Option<&Value>, live: Option<&Value>) -> bool {
    let sent = sent.filter(|sent| !sent.is_null() || schema.is_none_or(|schema| schema.nullable));
    match (sent.or_else(|| schema?.default.as_ref()), live) {
        (Some(Value::Object(sent)), Some(Value::Object(live))) => {
            let declared = || schema.iter().flat_map(|schema| schema.properties.keys());
            let stores_field = |name: &String| {
                let field = schema.and_then(|schema| schema.field(name));
                stores(field, sent.get(name), live.get(name))
            };
            let is_expected = |name| sent.contains_key(name) || declared().any(|own| own == name);
            live.keys().all(is_expected) && sent.keys().all(stores_field) && {
                let mut left_out = declared().filter(|name| !sent.contains_key(*name));
                left_out.all(stores_field)
            }
        }
        (Some(Value::Array(sent)), Some(Value::Array(live))) => {
            let items = schema.and_then(|schema| schema.items.as_deref());
            let mut pairs = sent.iter().zip(live);
            sent.len() == live.len() && pairs.all(|(a, b)| stores(items, Some(a), Some(b)))
        }
        (Some(sent), Some(live)) => sent == live || is_whole_float(sent, live),
        (sent, live) => sent.is_none() && live.is_none(),
    }
}

/// Whether some schema would have the server make `live` of `sent`.
pub(super) fn may_become(sent: &Value, live: &Value) -> bool {
    match (sent, live) {
        (Value::Null, _) => true,
        (Value::Object(sent), Value::Object(_)) => {
            let mut fields = sent.iter();
            fields.all(|(name, value)| may_become(value, &live[name]))
        }
        (Value::Array(sent), Value::Array(live)) => {
            sent.len() == live.len() && sent.iter().zip(live).all(|(a, b)| may_become(a, b))
        }
        _ => sent == live || is_whole_float(sent, live),
    }
}
