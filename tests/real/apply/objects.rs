//! Reads and writes one object as plain JSON, behind the back of what is tested.

use kube::api::{ApiResource, Patch, PatchParams, PostParams};
use kube::core::{DynamicObject, GroupVersionKind, Request};
use kube::discovery::Scope;
use kube::{Client, Resource};
use kube_cache::Cache;
use kube_cache::apply::Applier;
use serde_json::{Value, json};

use crate::support::{RealServer, unique};

/// The field manager under test.
pub const ME: &str = "me";

pub fn resource_of(object: &Value) -> ApiResource {
    let api_version = object["apiVersion"].as_str().unwrap();
    let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
    let kind = object["kind"].as_str().unwrap();
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind))
}

pub struct Remote {
    client: Client,
    request: Request,
    name: String,
}

impl Remote {
    pub fn new(server: &RealServer, object: &Value) -> Self {
        let namespace = object["metadata"]["namespace"].as_str();
        Self {
            client: server.admin(),
            request: Request::new(DynamicObject::url_path(&resource_of(object), namespace)),
            name: object["metadata"]["name"].as_str().unwrap().to_owned(),
        }
    }

    pub async fn get(&self) -> Value {
        self.find().await.unwrap()
    }

    pub async fn find(&self) -> Option<Value> {
        let request = self.request.get(&self.name, &Default::default());
        match self.client.request(request.unwrap()).await {
            Err(kube::Error::Api(status)) if status.code == 404 => None,
            answer => Some(answer.unwrap()),
        }
    }

    pub async fn create(&self, manager: &str, object: &Value) -> kube::Result<Value> {
        let params = PostParams {
            field_manager: Some(manager.to_owned()),
            dry_run: false,
        };
        let request = self.request.create(&params, object.to_string().into());
        self.client.request(request.unwrap()).await
    }

    pub async fn delete(&self) {
        let request = self.request.delete(&self.name, &Default::default());
        self.client.request_text(request.unwrap()).await.unwrap();
    }

    pub async fn patch(
        &self,
        manager: &str,
        subresource: Option<&str>,
        patch: Patch<&Value>,
    ) -> kube::Result<Value> {
        let mut params = PatchParams::apply(manager);
        params.force = matches!(patch, Patch::Apply(_));
        let request = match subresource {
            Some(sub) => self
                .request
                .patch_subresource(sub, &self.name, &params, &patch),
            None => self.request.patch(&self.name, &params, &patch),
        };
        self.client.request(request.unwrap()).await
    }

    pub async fn apply(&self, manager: &str, object: &Value) -> kube::Result<Value> {
        self.patch(manager, None, Patch::Apply(object)).await
    }

    pub async fn merge(&self, manager: &str, patch: Value) -> Value {
        self.patch(manager, None, Patch::Merge(&patch))
            .await
            .unwrap()
    }
}

/// An applier of the object's kind that has just started, and whose cache holds nothing.
pub async fn restarted(server: &RealServer, object: &Value) -> Applier {
    let cache = Cache::builder().start(server.admin()).await.unwrap();
    let scope = match object["metadata"]["namespace"] {
        Value::Null => Scope::Cluster,
        _ => Scope::Namespaced,
    };
    Applier::dynamic(&cache, &resource_of(object), scope, ME)
}

/// `object` with a name of its own.
pub fn placed(mut object: Value, namespace: &str) -> Value {
    object["metadata"]["name"] = unique("object").into();
    object["metadata"]["namespace"] = namespace.into();
    object
}

/// Installs a kind `Gadget` in a new group, with every sort of list and map. Gives its `apiVersion`.
pub async fn install_gadgets(server: &RealServer) -> String {
    let text = json!({"type": "string"});
    let spec = json!({"type": "object", "properties": {
        "size": {"type": "string", "nullable": true},
        "replicas": {"type": "integer", "default": 1},
        "ratio": {"type": "number"},
        "enabled": {"type": "boolean"},
        "args": {"type": "array", "items": text},
        "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        "options": {"type": "object", "additionalProperties": text},
        "match": {"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "steps": {"type": "array", "items": {"type": "object", "properties": {
            "run": text, "shell": {"type": "string", "default": "sh"},
        }}},
        "rules": {"type": "array", "items": {"type": "object", "properties": {
            "path": text, "backend": text, "weight": {"type": "integer"},
            "method": {"type": "string", "default": "GET"},
        }}},
        "routes": {
            "type": "array",
            "x-kubernetes-list-type": "map",
            "x-kubernetes-list-map-keys": ["port", "scheme"],
            "items": {"type": "object", "required": ["port"], "properties": {
                "port": {"type": "integer"},
                "scheme": {"type": "string", "default": "http"},
                "to": text,
            }},
        },
    }});
    let status = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let schema = json!({"type": "object", "properties": {"spec": spec, "status": status}});
    let mut crd = crate::support::crd(&format!("{}.example.com", unique("apply")), "Gadget", true);
    crd.spec.versions[0].schema =
        serde_json::from_value(json!({"openAPIV3Schema": schema})).unwrap();
    server.install_crd(&crd).await.api_version
}
