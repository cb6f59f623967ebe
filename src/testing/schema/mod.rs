//! What the server knows of the fields of a kind.
//!
//! A custom resource has the schema of its definition. The built-in kinds have those in
//! `built_in.json`, which `tests/kubernetes/schemas` generates from Kubernetes' types. Both are OpenAPI.

mod check;
mod defaults;
mod normalize;

use std::{collections::BTreeMap, sync::LazyLock};

use kube::core::ApiResource;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub(super) use self::normalize::whole_numbers;

/// Go's types, by names such as `core.v1.PodSpec`.
static GO_TYPES: LazyLock<BTreeMap<String, Schema>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("built_in.json")).expect("the generated table parses")
});

static ANYTHING: LazyLock<Schema> = LazyLock::new(|| Schema {
    preserves_unknown: true,
    nullable: true,
    ..Schema::default()
});

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Type {
    Object,
    Array,
    String,
    Integer,
    Number,
    Boolean,
    #[default]
    #[serde(other)]
    Any,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Schema {
    #[serde(rename = "type")]
    json_type: Type,
    format: String,
    /// The entry of [`GO_TYPES`] that has the properties.
    #[serde(rename = "$ref")]
    go_type: Option<String>,
    properties: BTreeMap<String, Schema>,
    #[serde(rename = "additionalProperties", deserialize_with = "schema_or_bool")]
    other_properties: Option<Box<Schema>>,
    items: Option<Box<Schema>>,
    default: Option<Value>,
    nullable: bool,
    required: Vec<String>,
    #[serde(rename = "enum")]
    allowed: Vec<Value>,
    #[serde(rename = "x-kubernetes-list-type")]
    list_type: String,
    #[serde(rename = "x-kubernetes-list-map-keys")]
    list_map_keys: Vec<String>,
    #[serde(rename = "x-kubernetes-map-type")]
    map_type: Option<String>,
    #[serde(rename = "x-kubernetes-patch-strategy")]
    patch_strategy: String,
    #[serde(rename = "x-kubernetes-patch-merge-key")]
    patch_merge_key: Option<String>,
    #[serde(rename = "x-kubernetes-preserve-unknown-fields")]
    preserves_unknown: bool,
    #[serde(rename = "x-kubernetes-embedded-resource")]
    is_resource: bool,
    #[serde(rename = "x-kubernetes-int-or-string")]
    is_int_or_string: bool,
    /// Go leaves this field out if it is `false`, zero or empty.
    #[serde(rename = "x-go-omit-empty")]
    omits_empty: bool,
    /// Go always writes this field, and writes this value if it was given none.
    #[serde(rename = "x-go-zero", deserialize_with = "even_if_null")]
    zero: Option<Value>,
}

fn schema_or_bool<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Box<Schema>>, D::Error> {
    match Value::deserialize(input)? {
        Value::Bool(is_allowed) => Ok(is_allowed.then(|| Box::new(ANYTHING.clone()))),
        schema => serde_json::from_value(schema).map_err(serde::de::Error::custom),
    }
}

fn even_if_null<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(input).map(Some)
}

impl Schema {
    /// The schema of a value about which nothing is known.
    pub(super) fn anything() -> &'static Self {
        &ANYTHING
    }

    pub(super) fn of_built_in(resource: &ApiResource) -> Self {
        let group = resource.group.split('.').next().filter(|g| !g.is_empty());
        let (version, kind) = (&resource.version, &resource.kind);
        Self::of_go_type(format!("{}.{version}.{kind}", group.unwrap_or("core")))
    }

    /// `schema` is the `openAPIV3Schema` of a definition. Without one, the kind takes any fields.
    pub(super) fn of_custom(schema: &Value) -> Self {
        let mut schema = Self::deserialize(schema).unwrap_or_else(|_| ANYTHING.clone());
        schema.is_resource = true;
        schema.declare_metadata();
        schema
    }

    fn of_go_type(name: String) -> Self {
        Self {
            go_type: Some(name),
            ..Self::default()
        }
    }

    /// A resource has `apiVersion`, `kind` and `metadata`, whatever its schema says of them.
    fn declare_metadata(&mut self) {
        let inner = self.properties.values_mut();
        inner
            .chain(self.other_properties.as_deref_mut())
            .chain(self.items.as_deref_mut())
            .for_each(Self::declare_metadata);
        if self.is_resource {
            let text = Self {
                json_type: Type::String,
                ..Self::default()
            };
            let metadata = Self::of_go_type("meta.v1.ObjectMeta".to_owned());
            self.properties.extend([
                ("apiVersion".to_owned(), text.clone()),
                ("kind".to_owned(), text),
                ("metadata".to_owned(), metadata),
            ]);
        }
    }

    /// The schema that has the type and the properties: the Go type that this one refers to, or
    /// else itself.
    fn resolved(&self) -> &Self {
        match &self.go_type {
            Some(name) => GO_TYPES.get(name).unwrap_or(&ANYTHING),
            None => self,
        }
    }

    /// A member that the schema names, as opposed to a key of a map.
    pub(super) fn property(&self, name: &str) -> Option<&Self> {
        self.resolved().properties.get(name)
    }

    /// The schema of a member, or `None` if the server does not store it.
    fn known_member(&self, name: &str) -> Option<&Self> {
        let this = self.resolved();
        (this.properties.get(name))
            .or(this.other_properties.as_deref())
            .or(this.preserves_unknown.then(Self::anything))
    }

    pub(super) fn member(&self, name: &str) -> &Self {
        self.known_member(name).unwrap_or(&ANYTHING)
    }

    pub(super) fn items(&self) -> &Self {
        self.items.as_deref().unwrap_or(&ANYTHING)
    }

    /// Whether an object is owned and replaced as a whole by server-side apply.
    pub(super) fn is_atomic_map(&self) -> bool {
        let map_type = self.map_type.as_ref().or(self.resolved().map_type.as_ref());
        map_type.is_some_and(|map_type| map_type == "atomic")
    }

    /// The members by which server-side apply tells the items of a list apart. A set has none, and
    /// an atomic list gives `None`.
    pub(super) fn list_keys(&self) -> Option<&[String]> {
        match &*self.list_type {
            "map" | "set" => Some(&self.list_map_keys),
            "" if self.has_patch_strategy("merge") => Some(self.patch_merge_key.as_slice()),
            _ => None,
        }
    }

    /// What tells an item of this list from the others, as `managedFields` writes it:
    /// `k:{"name":"web"}`, or `v:"a"` in a set. A key that the item omits counts with its default.
    pub(super) fn identity(&self, item: &Value) -> Option<String> {
        let keys = self.list_keys()?;
        if keys.is_empty() {
            return (!item.is_null()).then(|| format!("v:{item}"));
        }
        let members = item.as_object()?;
        let value_of = |key: &str| {
            let default = || self.items().property(key)?.default.as_ref();
            members.get(key).or_else(default)
        };
        let values = keys.iter().filter_map(|key| Some((key, value_of(key)?)));
        let values: BTreeMap<_, _> = values.collect();
        (!values.is_empty()).then(|| format!("k:{}", serde_json::json!(values)))
    }

    pub(super) fn has_patch_strategy(&self, name: &str) -> bool {
        self.patch_strategy.split(',').any(|given| given == name)
    }

    /// The member by which a strategic merge patch tells the items of a list apart.
    pub(super) fn patch_merge_key(&self) -> Option<&str> {
        self.patch_merge_key.as_deref()
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::kinds::Kinds;

    #[test]
    fn the_generated_table_has_every_built_in_kind() {
        for kind in Kinds::built_in().iter() {
            assert!(kind.schema.property("metadata").is_some(), "{}", kind.id);
        }
    }
}
