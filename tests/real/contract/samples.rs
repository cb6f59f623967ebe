//! Templates from which random objects are drawn.
//!
//! In a template, a member whose name ends in `?` may be left out, `{"$any": [..]}` is one of those
//! values, and `{"$some": [..]}` is a list of some of them in any order.

use fastrand::Rng;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use serde_json::{Value, json};

use crate::support::crd;

macro_rules! any {
    ($($value:tt)*) => { json!({"$any": [$($value)*]}) };
}
macro_rules! some {
    ($($value:tt)*) => { json!({"$some": [$($value)*]}) };
}

pub fn draw(template: &Value, random: &mut Rng) -> Value {
    if let Some(Value::Array(values)) = template.get("$any") {
        return draw(&values[random.usize(..values.len())], random);
    }
    if let Some(Value::Array(values)) = template.get("$some") {
        let mut chosen: Vec<_> = values.iter().filter(|_| random.u8(..3) > 0).collect();
        random.shuffle(&mut chosen);
        return chosen
            .into_iter()
            .map(|value| draw(value, random))
            .collect();
    }
    match template {
        Value::Array(items) => items.iter().map(|item| draw(item, random)).collect(),
        Value::Object(members) => (members.iter())
            .filter_map(|(name, value)| {
                let is_in = !name.ends_with('?') || random.bool();
                is_in.then(|| (name.trim_end_matches('?'), draw(value, random)))
            })
            .collect(),
        value => value.clone(),
    }
}

fn strings() -> Value {
    json!({"a?": any!["1", "2"], "b?": any!["1", ""], "c?": "1"})
}

fn object(api_version: &str, kind: &str, mut template: Value) -> Value {
    let owner =
        |uid| json!({"apiVersion": "v1", "kind": "Node", "name": any!["a", "b"], "uid": uid});
    template["apiVersion"] = api_version.into();
    template["kind"] = kind.into();
    template["metadata"] = json!({
        "labels?": strings(),
        "annotations?": strings(),
        "finalizers?": some!["example.com/a", "example.com/b", "example.com/c"],
        "ownerReferences?": some![owner("1"), owner("2")],
    });
    template
}

fn conditions() -> Value {
    let condition =
        |name| json!({"type": name, "status": any!["True", "False"], "reason?": any!["A", "B"]});
    some![condition("Available"), condition("Progressing")]
}

pub fn config_map() -> Value {
    object(
        "v1",
        "ConfigMap",
        json!({"data?": strings(), "binaryData?": {"bytes?": any!["AAE=", "AQ=="]}}),
    )
}

pub fn secret() -> Value {
    let data = json!({"a?": any!["MQ==", "Mg=="], "d?": "MQ=="});
    object(
        "v1",
        "Secret",
        json!({"stringData?": {"a?": any!["1", "2"], "c?": "1"}, "data?": data, "type?": "Opaque"}),
    )
}

pub fn deployment() -> Value {
    let from = any![{"fieldRef": {"fieldPath": "metadata.name"}}, {"fieldRef": {"fieldPath": "spec.nodeName"}}];
    let container = |name| {
        json!({
            "name": name,
            "image": any!["web:1", "web:latest", "host:80/web"],
            "args?": some!["-a", "-b"],
            "tty?": any![true, false],
            "env?": some![{"name": "A", "value?": any!["1", ""]}, {"name": "B", "valueFrom": from}, {"name": "C"}],
            "ports?": some![{"containerPort": 53, "protocol?": "TCP", "name?": "dns"}, {"containerPort": 54, "protocol": "UDP"}],
            "resources?": {"limits?": {"cpu?": any![2, "500m"], "memory?": "1Gi"}},
            "readinessProbe?": {"httpGet": {"port": any![80, "http"]}, "periodSeconds?": any![0, 5]},
        })
    };
    let volumes = some![
        {"name": "scratch", "emptyDir?": {"medium?": "Memory"}},
        {"name": "settings", "configMap": {"name": any!["a", "b"], "optional?": false}},
        {"name": "keys", "secret": {"secretName": "keys"}},
        {"name": "host", "hostPath": {"path": "/a"}},
        {"name": "token", "projected": {"sources": [{"serviceAccountToken": {"path": "t"}}]}},
    ];
    let pod = json!({
        "containers": any![[container("web")], [container("web"), container("side")], [container("side"), container("web")]],
        "volumes?": volumes,
        "nodeSelector?": strings(),
        "serviceAccountName?": any!["a", "b"],
        "automountServiceAccountToken?": any![true, false, null],
        "securityContext?": {"runAsUser?": any![0, 1000]},
        "tolerations?": some![{"key": "a", "operator": "Exists"}, {"key": "b", "operator": "Exists"}],
    });
    let spec = json!({
        "replicas?": any![0, 1, 2],
        "paused?": any![true, false],
        "strategy?": {"type?": "RollingUpdate", "rollingUpdate?": {"maxSurge?": any![1, "50%"]}},
        "selector": {"matchLabels": {"app": "web"}},
        "template": {"metadata": {"labels": {"app": "web", "tier?": any!["a", "b"]}}, "spec": pod},
    });
    object(
        "apps/v1",
        "Deployment",
        json!({"spec": spec, "status?": {"replicas?": any![0, 1], "conditions?": conditions()}}),
    )
}

pub fn service() -> Value {
    let ports = any![
        [{"name": "a", "port": 80, "targetPort?": any![8080, "http"]}],
        [{"name": "b", "port": 81, "protocol?": "TCP"}, {"name": "a", "port": 80}],
        [{"name": "c", "port": 82, "protocol": "UDP", "appProtocol?": "dns"}],
    ];
    let spec = json!({"selector?": strings(), "ports": ports, "type?": "ClusterIP", "publishNotReadyAddresses?": any![true, false]});
    object("v1", "Service", json!({"spec": spec}))
}

pub fn role() -> Value {
    let rule = |resource| json!({"apiGroups": [""], "resources": [resource], "verbs": any![["get"], ["list", "get"]]});
    object(
        "rbac.authorization.k8s.io/v1",
        "Role",
        json!({"rules": any![[rule("pods")], [rule("secrets"), rule("pods")]]}),
    )
}

pub fn lease() -> Value {
    let spec = json!({"holderIdentity?": any!["a", "b", ""], "leaseTransitions?": any![0, 1], "renewTime?": "2025-01-01T00:00:00.000000Z"});
    object("coordination.k8s.io/v1", "Lease", json!({"spec?": spec}))
}

/// A custom resource with no schema.
pub fn widget(group: &str) -> Value {
    let free = json!({"a?": any![1, "1", [1], [2, 1], {"b?": 1, "c?": {}}], "d?": strings(), "e?": any![true, null]});
    object(
        &format!("{group}/v1"),
        "Widget",
        json!({"spec?": free, "status?": free}),
    )
}

pub fn gadget(group: &str) -> Value {
    let route =
        |port| json!({"port": port, "scheme?": any!["http", "grpc"], "to?": any!["a", "b"]});
    let spec = json!({
        "replicas?": any![0, 1, 2.0],
        "mode?": any!["on", "off"],
        "note?": any!["a", null],
        "args?": some!["a", "b"],
        "tags?": some!["a", "b", "c"],
        "options?": strings(),
        "match?": strings(),
        "groups?": {"a?": {"size?": any![1, 2], "weight?": 3}, "b?": {}},
        "free?": {"a?": any![1, {"b?": 1}]},
        "routes?": some![route(80), route(81), route(82)],
    });
    object(
        &format!("{group}/v1"),
        "Gadget",
        json!({"spec?": spec, "status?": {"conditions?": conditions(), "seen?": any![1, 2]}}),
    )
}

/// A custom resource with every sort of list and map.
pub fn gadget_definition(group: &str) -> CustomResourceDefinition {
    let (text, integer) = (json!({"type": "string"}), json!({"type": "integer"}));
    let keyed = |keys: &[&str], properties: Value| {
        let item = json!({"type": "object", "required": [keys[0]], "properties": properties});
        json!({"type": "array", "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": keys, "items": item})
    };
    let sized = json!({"type": "object", "properties": {"size": integer, "weight": {"type": "integer", "default": 1}}});
    let spec = json!({"type": "object", "properties": {
        "replicas": {"type": "integer", "default": 1},
        "mode": {"type": "string", "enum": ["on", "off"]},
        "note": {"type": "string", "nullable": true},
        "args": {"type": "array", "items": text},
        "tags": {"type": "array", "items": text, "x-kubernetes-list-type": "set"},
        "options": {"type": "object", "additionalProperties": text},
        "match": {"type": "object", "additionalProperties": text, "x-kubernetes-map-type": "atomic"},
        "groups": {"type": "object", "additionalProperties": sized},
        "free": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "routes": keyed(&["port", "scheme"], json!({"port": integer, "scheme": {"type": "string", "default": "http"}, "to": text})),
    }});
    let conditions = keyed(
        &["type"],
        json!({"type": text, "status": text, "reason": text}),
    );
    let status =
        json!({"type": "object", "properties": {"seen": integer, "conditions": conditions}});
    let schema = json!({"openAPIV3Schema": {"type": "object", "properties": {"spec": spec, "status": status}}});
    let mut definition = crd(group, "Gadget", true);
    definition.spec.versions[0].schema = serde_json::from_value(schema).unwrap();
    definition
}
