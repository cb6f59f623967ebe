//! The entries of `metadata.managedFields`.

use serde_json::{Value, json};

use super::field_set::{self, FieldSet};
use crate::testing::value::text;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Operation {
    Apply,
    Update,
}

/// What one manager owns. The members are in the order by which a server sorts the entries.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Entry {
    pub(super) operation: Operation,
    pub(super) time: Option<String>,
    pub(super) manager: String,
    pub(super) api_version: String,
    pub(super) subresource: String,
    pub(super) fields: FieldSet,
}

impl Entry {
    /// Whether two entries belong to the same owner. An applier has one entry, whichever API
    /// version it writes, and an updater has one for each version.
    pub(super) fn has_owner_of(&self, other: &Self) -> bool {
        (self.operation, &self.manager, &self.subresource)
            == (other.operation, &other.manager, &other.subresource)
            && (self.operation == Operation::Apply || self.api_version == other.api_version)
    }

    /// The owner, as the message of a conflict names it.
    pub(super) fn owner(&self) -> String {
        let mut owner = format!("{:?}", self.manager);
        if !self.subresource.is_empty() {
            owner += &format!(" with subresource {:?}", self.subresource);
        }
        if self.operation == Operation::Update {
            owner += &format!(" using {}", self.api_version);
        }
        owner
    }

    fn decode(entry: &Value) -> Option<Self> {
        let operation = match text(&entry["operation"]) {
            "Apply" => Operation::Apply,
            "Update" => Operation::Update,
            _ => return None,
        };
        let is_whole = entry["fieldsType"] == "FieldsV1" && !text(&entry["apiVersion"]).is_empty();
        let fields = entry
            .get("fieldsV1")
            .map_or(Some(FieldSet::new()), field_set::decode);
        Some(Self {
            operation,
            time: entry["time"].as_str().map(String::from),
            manager: text(&entry["manager"]).to_owned(),
            api_version: text(&entry["apiVersion"]).to_owned(),
            subresource: text(&entry["subresource"]).to_owned(),
            fields: fields.filter(|_| is_whole)?,
        })
    }

    fn encode(&self) -> Value {
        let mut entry = json!({
            "manager": self.manager,
            "operation": match self.operation {
                Operation::Apply => "Apply",
                Operation::Update => "Update",
            },
            "apiVersion": self.api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": field_set::encode(&self.fields),
        });
        if let Some(time) = &self.time {
            entry["time"] = time.as_str().into();
        }
        if !self.subresource.is_empty() {
            entry["subresource"] = self.subresource.as_str().into();
        }
        entry
    }
}

/// Reads `managedFields`. If any entry is malformed, the result is empty.
pub(super) fn decode(list: &Value) -> Vec<Entry> {
    let entries = list.as_array().into_iter().flatten().map(Entry::decode);
    entries.collect::<Option<_>>().unwrap_or_default()
}

/// Writes `managedFields`, which is null if nobody owns anything.
pub(super) fn encode(mut entries: Vec<Entry>) -> Value {
    entries.retain(|entry| !entry.fields.is_empty());
    entries.sort();
    match entries.is_empty() {
        true => Value::Null,
        false => entries.iter().map(Entry::encode).collect(),
    }
}

/// Whether two lists say the same of who owns what.
pub(in crate::testing) fn differ_only_in_time(a: &Value, b: &Value) -> bool {
    let timeless = |list| {
        let mut entries = decode(list);
        entries.iter_mut().for_each(|entry| entry.time = None);
        entries.sort();
        entries
    };
    a.is_array() && b.is_array() && timeless(a) == timeless(b)
}
