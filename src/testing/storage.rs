//! Objects and their history: the part that etcd plays.

use std::{
    borrow::Cow,
    collections::BTreeMap,
    ops::{Bound, Range},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    events,
    kinds::{NEW_EVENTS, Served},
    request::Form,
    value::text,
};

/// One version of an object.
pub(super) struct Object {
    /// `namespace/name`. Lists are in the order of these bytes.
    pub(super) key: String,
    pub(super) namespace: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) labels: BTreeMap<String, String>,
    pub(super) owners: Vec<OwnerReference>,
    /// The values of the fields that its kind can be selected by.
    fields: Vec<(String, String)>,
    /// Without `apiVersion` and `kind`, which depend on the request.
    json: Box<str>,
    metadata: Range<usize>,
}

pub(super) fn key(namespace: &str, name: &str) -> String {
    format!("{namespace}/{name}")
}

impl Object {
    pub(super) fn new(kind: &Served, value: &Value) -> Self {
        let in_core = (kind.id == NEW_EVENTS).then(|| events::to_core(value));
        let value = in_core.as_ref().unwrap_or(value);
        let mut members: Vec<_> = value.as_object().into_iter().flatten().collect();
        members.retain(|(key, _)| *key != "apiVersion" && *key != "kind");
        // A real server writes a built-in kind's metadata first, and a custom resource's members in
        // alphabetical order.
        members.sort_by_key(|(key, _)| (kind.custom || *key != "metadata", *key));
        let (mut json, mut metadata) = (String::new(), 0..0);
        for (key, member) in members {
            json += if json.is_empty() { "{" } else { "," };
            json += &format!("{}:", json!(key));
            let start = json.len();
            json += &member.to_string();
            if key == "metadata" {
                metadata = start..json.len();
            }
        }
        json += "}";

        let field = |path: &String| {
            let path = in_core
                .as_ref()
                .and_then(|_| events::field_in_core(path))
                .unwrap_or(path);
            let text = match path.split('.').fold(value, |value, key| &value[key]) {
                Value::String(text) => text.clone(),
                Value::Null if matches!(path, "spec.hostNetwork" | "spec.unschedulable") => {
                    "false".into()
                }
                Value::Null => String::new(),
                other => other.to_string(),
            };
            (path.to_owned(), text)
        };
        let meta = &value["metadata"];
        let (namespace, name) = (text(&meta["namespace"]), text(&meta["name"]));
        let labels = meta["labels"].as_object().into_iter().flatten();
        Self {
            key: key(namespace, name),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            uid: text(&meta["uid"]).to_owned(),
            owners: Vec::deserialize(&meta["ownerReferences"]).unwrap_or_default(),
            labels: labels.map(|(k, v)| (k.clone(), text(v).into())).collect(),
            fields: kind.fields.iter().map(field).collect(),
            json: json.into(),
            metadata,
        }
    }

    /// A field as a selector sees it.
    pub(super) fn field(&self, path: &str) -> &str {
        match path {
            "metadata.name" => &self.name,
            "metadata.namespace" => &self.namespace,
            _ => {
                let find = |path: &str| self.fields.iter().find(|field| field.0 == path);
                let found = find(path).or_else(|| find(events::field_in_core(path)?));
                found.map_or("", |field| &field.1)
            }
        }
    }

    /// The object as an answer or an event has it.
    pub(super) fn to_json(&self, kind: &Served, form: Form) -> String {
        let head = type_members(kind, form);
        match form {
            Form::Whole => format!("{{{head},{}", &self.members(kind)[1..]),
            _ => format!(
                r#"{{{head},"metadata":{}}}"#,
                &self.json[self.metadata.clone()]
            ),
        }
    }

    /// The object as a list has it.
    pub(super) fn to_item(&self, kind: &Served, form: Form) -> String {
        if kind.custom || form != Form::Whole {
            self.to_json(kind, form)
        } else {
            self.members(kind).into_owned()
        }
    }

    /// The stored JSON, with the names that its members have in this kind.
    fn members(&self, kind: &Served) -> Cow<'_, str> {
        let event = (kind.id == NEW_EVENTS).then(|| serde_json::from_str(&self.json).ok());
        match event.flatten() {
            Some(event) => events::from_core(&event).to_string().into(),
            None => Cow::Borrowed(&self.json),
        }
    }

    pub(super) fn to_value(&self, kind: &Served) -> Value {
        serde_json::from_str(&self.to_json(kind, Form::Whole))
            .expect("the test server cannot read an object that nests this deep")
    }

    /// The same body under a later version, as a `DELETED` event has it.
    pub(super) fn at_version(&self, kind: &Served, version: u64) -> Self {
        let mut value = self.to_value(kind);
        value["metadata"]["resourceVersion"] = version.to_string().into();
        Self::new(kind, &value)
    }
}

/// `kind` and `apiVersion`, without braces.
pub(super) fn type_members(kind: &Served, form: Form) -> String {
    let (kind, api_version) = match form {
        Form::Whole => (&*kind.resource.kind, &*kind.resource.api_version),
        _ => ("PartialObjectMetadata", "meta.k8s.io/v1"),
    };
    format!(r#""kind":"{kind}","apiVersion":"{api_version}""#)
}

/// One write, with the object before and after it. At least one of the two is present.
pub(super) struct Revision {
    pub(super) version: u64,
    pub(super) old: Option<Arc<Object>>,
    pub(super) new: Option<Arc<Object>>,
}

impl Revision {
    pub(super) fn object(&self) -> &Object {
        let object = self.new.as_ref().or(self.old.as_ref());
        object.expect("a change has a side")
    }
}

#[derive(Clone, Default)]
struct Table {
    objects: BTreeMap<String, Arc<Object>>,
    /// The writes, oldest first, for each namespace. The key `""` has those of all namespaces.
    history: BTreeMap<String, Vec<Arc<Revision>>>,
    /// The version of its latest change.
    version: u64,
}

#[derive(Clone, Default)]
pub(super) struct Storage {
    tables: BTreeMap<String, Table>,
    version: u64,
    oldest: u64,
}

impl Storage {
    pub(super) fn version(&self) -> u64 {
        self.version
    }

    /// The version of the latest change to the kind that is stored under this name.
    pub(super) fn version_of(&self, stored_as: &str) -> u64 {
        self.tables.get(stored_as).map_or(0, |table| table.version)
    }

    /// The oldest version that can still be listed at or watched from.
    pub(super) fn oldest(&self) -> u64 {
        self.oldest
    }

    pub(super) fn compact(&mut self) {
        self.oldest = self.version;
        self.tables.values_mut().for_each(|t| t.history.clear());
    }

    pub(super) fn get(&self, kind: &Served, namespace: &str, name: &str) -> Option<Arc<Object>> {
        let table = self.tables.get(kind.stored_as())?;
        table.objects.get(&key(namespace, name)).cloned()
    }

    pub(super) fn all(&self, kind: &Served) -> Vec<Arc<Object>> {
        self.scan(kind, "", "", self.version).collect()
    }

    /// Stores `new` under the next version, or deletes the object if there is no `new`.
    pub(super) fn write(
        &mut self,
        kind: &Served,
        key: &str,
        new: Option<Arc<Object>>,
    ) -> Arc<Revision> {
        self.version += 1;
        let table = self.tables.entry(kind.stored_as().to_owned()).or_default();
        let old = match &new {
            Some(new) => table.objects.insert(key.to_owned(), new.clone()),
            None => table.objects.remove(key),
        };
        let version = self.version;
        table.version = version;
        let change = Arc::new(Revision { version, old, new });
        let namespace = &change.object().namespace;
        for scope in std::iter::once("").chain(kind.namespaced.then_some(&**namespace)) {
            let history = table.history.entry(scope.to_owned()).or_default();
            history.push(change.clone());
        }
        change
    }

    /// The writes after `version` in one namespace, or in all.
    pub(super) fn since(&self, kind: &Served, namespace: &str, version: u64) -> &[Arc<Revision>] {
        let table = self.tables.get(kind.stored_as());
        let history = table.and_then(|table| table.history.get(namespace));
        let history = history.map_or(&[][..], Vec::as_slice);
        &history[history.partition_point(|change| change.version <= version)..]
    }

    /// The objects of one namespace, or of all, as they were at `version`, from the key `start` on.
    pub(super) fn scan<'a>(
        &'a self,
        kind: &Served,
        namespace: &str,
        start: &str,
        version: u64,
    ) -> impl Iterator<Item = Arc<Object>> + use<'a> {
        let prefix = match namespace {
            "" => String::new(),
            _ => key(namespace, ""),
        };
        let range = (Bound::Included(start.max(&prefix)), Bound::Unbounded);

        // What each object that was written since then looked like before.
        let mut undo = BTreeMap::new();
        for change in self.since(kind, namespace, version) {
            let key = &*change.object().key;
            undo.entry(key).or_insert(change.old.as_ref());
        }
        let earlier = undo.range::<str, _>(range).filter_map(|(_, old)| *old);
        let mut earlier = earlier.collect::<Vec<_>>().into_iter().peekable();

        let table = self.tables.get(kind.stored_as());
        let current = table.map(|table| table.objects.range::<str, _>(range));
        let mut untouched = (current.into_iter().flatten())
            .map(|(_, object)| object)
            .take_while(move |object| object.key.starts_with(&prefix))
            .filter(move |object| !undo.contains_key(&*object.key))
            .peekable();

        std::iter::from_fn(move || {
            let next = untouched.peek();
            let comes_first = |old: &&Arc<Object>| next.is_none_or(|next| old.key < next.key);
            earlier
                .next_if(comes_first)
                .or_else(|| untouched.next())
                .cloned()
        })
    }
}
