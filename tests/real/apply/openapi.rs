//! Holds the tables of built-in kinds against the server's OpenAPI document, at every field of every
//! kind that can be applied.
//!
//! The tables are private, so each question is put to `compare`, with objects and `managedFields`
//! that are made up to reach just one field.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;
use kube_cache::apply::{Ignore, compare, compare_status};
use serde_json::{Map, Value, json};

use super::objects::ME;
use crate::support::RealServer;

/// One step from an object's root towards a field.
#[derive(Clone)]
struct Step {
    /// The name of a field, or `None` for an element.
    field: Option<String>,
    /// The fields of an element's key, with values.
    key: Map<String, Value>,
    /// Whether it is taken inside a value that is owned as a whole.
    is_in_atomic: bool,
}

struct Walk<'a> {
    schemas: &'a Value,
    api_version: &'a str,
    kind: &'a str,
    /// The schemas that are being walked, since some contain themselves.
    open: Vec<&'a str>,
    steps: Vec<Step>,
    findings: &'a mut Findings,
}

#[derive(Default)]
struct Findings {
    asked: BTreeMap<&'static str, usize>,
    wrong: BTreeSet<String>,
}

#[tokio::test]
async fn the_tables_agree_with_the_servers_openapi_document() {
    let client = RealServer::shared().await.admin();
    let mut findings = Findings::default();
    let index = get(&client, "/openapi/v3").await;
    for path in index["paths"].as_object().unwrap().keys() {
        // The other groups are those of the custom resources of other tests.
        let api_version = match path.split('/').collect::<Vec<_>>()[..] {
            ["api", version] => version.to_owned(),
            ["apis", group, version] if !group.contains('.') || group.ends_with(".k8s.io") => {
                format!("{group}/{version}")
            }
            _ => continue,
        };
        let document = get(&client, &format!("/openapi/v3/{path}")).await;
        let operations = document["paths"].as_object().unwrap().iter();
        for (_, item) in operations.filter(|(path, _)| path.ends_with("{name}")) {
            let patch = &item["patch"];
            let Some(kind) = patch["x-kubernetes-group-version-kind"]["kind"].as_str() else {
                continue;
            };
            let mut walk = Walk {
                schemas: &document["components"]["schemas"],
                api_version: &api_version,
                kind,
                open: Vec::new(),
                steps: Vec::new(),
                findings: &mut findings,
            };
            walk.visit(
                &patch["responses"]["200"]["content"]["application/json"]["schema"],
                false,
            );
        }
    }
    let Findings { asked, wrong } = findings;
    println!("{asked:?}");
    assert!(
        asked.len() == 6 && asked.values().all(|count| *count > 10),
        "{asked:?}"
    );
    assert!(wrong.is_empty(), "{}", Vec::from_iter(wrong).join("\n"));
}

async fn get(client: &Client, path: &str) -> Value {
    let request = http::Request::get(path).body(Vec::new()).unwrap();
    client.request(request).await.unwrap()
}

impl<'a> Walk<'a> {
    fn visit(&mut self, own: &'a Value, is_required: bool) {
        let reference = own["$ref"].as_str().or(own["allOf"][0]["$ref"].as_str());
        let name = reference.map_or("", |path| path.rsplit('/').next().unwrap());
        if !name.is_empty() && self.open.contains(&name) {
            return;
        }
        let named = &self.schemas[name];
        let get = |key: &str| own.get(key).unwrap_or(&named[key]);
        let is_keyed = match get("x-kubernetes-list-type").as_str() {
            Some(list_type) => list_type != "atomic",
            None => get("x-kubernetes-patch-strategy")
                .as_str()
                .is_some_and(|s| s.contains("merge")),
        };
        let is_list = get("type") == "array";
        let is_atomic_map = get("x-kubernetes-map-type") == "atomic";
        let (is_in_atomic, is_field) = match self.steps.last() {
            Some(step) => (step.is_in_atomic, step.field.is_some()),
            None => (false, false),
        };

        if is_list && !is_in_atomic {
            self.ask("keyed", Some(json!([])), None, false, is_keyed);
        }
        if is_atomic_map && !is_in_atomic && is_field {
            self.ask(
                "granular",
                Some(json!({})),
                Some(json!({"a": "b"})),
                true,
                false,
            );
        }
        let is_quantity = name.ends_with(".Quantity");
        if is_quantity || get("type") == "string" {
            self.ask(
                "a quantity",
                Some(json!("0.5")),
                Some(json!("500m")),
                true,
                is_quantity,
            );
            let is_bytes = get("format") == "byte";
            self.ask(
                "bytes",
                Some(json!("dH\ndv")),
                Some(json!("dHdv")),
                true,
                is_bytes,
            );
        }
        // The document also gives `""` for texts that the server leaves out, and `{}` for some that
        // are structs in Go.
        let default = own.get("default").filter(|default| *default != "");
        let default = default.filter(|default| !default.is_object() || get("type") == "object");
        if default.is_some() && is_in_atomic && is_field && !is_required {
            self.ask("defaulted", None, default.cloned(), true, true);
        }

        self.open.push(name);
        let step = |field: Option<&str>| Step {
            field: field.map(str::to_owned),
            key: Map::new(),
            is_in_atomic: is_in_atomic || is_atomic_map || (is_list && !is_keyed),
        };
        let required = get("required").as_array();
        for (field, schema) in get("properties").as_object().into_iter().flatten() {
            if self.can_be_owned(field) {
                self.steps.push(step(Some(field)));
                self.visit(
                    schema,
                    required.is_some_and(|all| all.contains(&json!(field))),
                );
                self.steps.pop();
            }
        }
        if get("additionalProperties").is_object() {
            // Elsewhere, an empty field of this name vanishes.
            self.steps.push(step(Some("key")));
            if get("additionalProperties")["type"] == "string" {
                self.ask("dropped when empty", Some(json!("")), None, true, false);
            }
            self.visit(get("additionalProperties"), true);
            self.steps.pop();
        }
        let merge_key = json!([get("x-kubernetes-patch-merge-key")]);
        let key = get("x-kubernetes-list-map-keys")
            .as_array()
            .or(merge_key.as_array());
        let key = key.into_iter().flatten().filter_map(Value::as_str);
        let mut element = step(None);
        if !element.is_in_atomic {
            element.key = key.map(|field| (field.to_owned(), json!("k"))).collect();
        }
        // The elements of a set are scalars, and are their own keys.
        if is_list && (element.is_in_atomic || !element.key.is_empty()) {
            self.steps.push(element);
            self.visit(get("items"), true);
            self.steps.pop();
        }
        self.open.pop();
    }

    /// Whether an apply can give this field of the present place a value of its choice.
    fn can_be_owned(&self, field: &str) -> bool {
        match &self.steps[..] {
            [] => !["apiVersion", "kind", "stringData"].contains(&field),
            [only] if only.field.as_deref() == Some("metadata") => {
                ["labels", "annotations", "finalizers", "ownerReferences"].contains(&field)
            }
            [.., last] => !last.key.contains_key(field),
        }
    }

    /// Checks whether `compare` finds no change from `live` to `sent` at the present place.
    fn ask(
        &mut self,
        what: &'static str,
        sent: Option<Value>,
        live: Option<Value>,
        is_owned: bool,
        expected: bool,
    ) {
        let is_status = self.steps[0].field.as_deref() == Some("status");
        let mut live = self.object(live);
        live["metadata"]["managedFields"] = json!([{
            "manager": ME, "operation": "Apply", "apiVersion": self.api_version,
            "subresource": if is_status { "status" } else { "" }, "fieldsV1": self.fields(is_owned),
        }]);
        let compare = if is_status { compare_status } else { compare };
        let comparison = compare(&self.object(sent), &live, ME, &Ignore::new()).unwrap();
        *self.findings.asked.entry(what).or_default() += 1;
        if comparison.is_unchanged() != expected {
            let steps = self
                .steps
                .iter()
                .map(|step| step.field.as_deref().unwrap_or("#"));
            let (path, not) = (
                Vec::from_iter(steps).join("/"),
                if expected { "" } else { "not " },
            );
            self.findings
                .wrong
                .insert(format!("{}:/{path} is {not}{what}", self.kind));
        }
    }

    /// An object with `value` at the present place. Each map on the way has another field too, so
    /// that none is empty.
    fn object(&self, mut value: Option<Value>) -> Value {
        for (depth, step) in self.steps.iter().enumerate().rev() {
            let mut parent = if depth == 0 {
                json!({"apiVersion": self.api_version, "kind": self.kind})
            } else {
                json!({"another": "1"})
            };
            match (&step.field, value) {
                (Some(field), Some(value)) => parent[field] = value,
                (Some(_), None) => {}
                (None, element) => {
                    let mut element = element.unwrap();
                    for (field, value) in &step.key {
                        element[field] = value.clone();
                    }
                    parent = json!([element]);
                }
            }
            value = Some(parent);
        }
        value.unwrap()
    }

    /// What an apply of that object owns, with or without the present place.
    fn fields(&self, is_owned: bool) -> Value {
        let mut set = is_owned.then(|| json!({}));
        for (depth, step) in self.steps.iter().enumerate().rev() {
            let mut parent = json!({});
            match (&step.field, set) {
                _ if step.is_in_atomic => {}
                (Some(field), set) => {
                    if depth > 0 {
                        parent["f:another"] = json!({});
                    }
                    if let Some(set) = set {
                        parent[format!("f:{field}")] = set;
                    }
                }
                (None, set) => {
                    let mut set = set.unwrap();
                    if set != json!({}) {
                        set["."] = json!({});
                        for field in step.key.keys() {
                            set[format!("f:{field}")] = json!({});
                        }
                    }
                    parent[format!("k:{}", json!(step.key))] = set;
                }
            }
            set = Some(parent);
        }
        set.unwrap()
    }
}
