//! Families of objects, written as templates with choices in them.

use serde_json::{Value, json};

/// A choice between values. The first is what people usually write, and [`OUT`] leaves it out.
macro_rules! one {
    ($($choice:tt),+) => { json!({"$one": [$(json!($choice)),+]}) };
}
const OUT: &str = "$out";

pub struct Family {
    template: Value,
    /// A path to ignore, with nothing but plain keys in it.
    pub ignored: &'static str,
}

impl Family {
    /// The object that `genes` choose. Where they run out, each choice is the first.
    pub fn object(&self, genes: &[u8]) -> Value {
        choose(&self.template, &mut genes.iter().copied()).unwrap()
    }

    pub fn choices(&self) -> usize {
        self.template.to_string().matches("$one").count()
    }
}

/// Every choice takes its gene even if it is not reached, so that one gene changes one place.
fn choose(template: &Value, genes: &mut impl Iterator<Item = u8>) -> Option<Value> {
    match template {
        Value::Object(map) if map.contains_key("$one") => {
            let gene = usize::from(genes.next().unwrap_or_default());
            let choices = map["$one"].as_array().unwrap().iter();
            let mut choices: Vec<_> = choices.map(|choice| choose(choice, genes)).collect();
            choices.swap_remove(gene % choices.len())
        }
        Value::Object(map) => Some(
            map.iter()
                .filter_map(|(name, value)| Some((name.clone(), choose(value, genes)?)))
                .collect(),
        ),
        Value::Array(list) => Some(list.iter().filter_map(|v| choose(v, genes)).collect()),
        value => (value != OUT).then(|| value.clone()),
    }
}

fn family(api_version: &str, kind: &str, ignored: &'static str, mut template: Value) -> Family {
    template["apiVersion"] = api_version.into();
    template["kind"] = kind.into();
    template["metadata"] = json!({
        "labels": one!({"app": "web", "tier": one!("front", "", OUT)}, {}, OUT),
        "annotations": one!({}, {"note": one!("1000m", "1")}, OUT),
        "finalizers": one!(
            OUT, [], [one!("example.com/a", OUT), one!("example.com/b", OUT)], ["example.com/b", "example.com/a"]
        ),
        "creationTimestamp": one!(null, OUT),
    });
    Family { template, ignored }
}

fn pod_template() -> Value {
    let from = one!(
        {"fieldRef": {"fieldPath": "metadata.name", "apiVersion": one!(OUT, "v1")}},
        {"resourceFieldRef": {"resource": "limits.cpu", "divisor": one!(OUT, "1m", 1)}},
        {"secretKeyRef": {"name": "s", "key": "k", "optional": one!(OUT, false, true)}}
    );
    let resources = json!({
        "limits": one!({"cpu": one!(0.5, "500m", 2), "memory": one!("1024Mi", "1Gi", OUT)}, {}, OUT),
        "requests": {"cpu": one!("0.1", "100u", "1m")},
    });
    let web = json!({
        "name": "web",
        "image": one!("web:1", "web:2"),
        "args": one!([], ["-a", "-b"], ["-b", "-a"], OUT, null),
        "env": one!([
            one!({"name": "EMPTY", "value": one!("", "1", "1000m", OUT)}, OUT),
            one!({"name": "FROM", "valueFrom": from}, OUT)
        ], [], OUT),
        "ports": one!([
            {"containerPort": 53, "protocol": one!(OUT, "TCP")},
            one!({"containerPort": 53, "protocol": "UDP", "hostPort": one!(OUT, 0)}, OUT)
        ], OUT, null),
        "resources": one!(resources, {}, OUT),
        "readinessProbe": one!({"httpGet": {"port": one!(80, "http")}, "initialDelaySeconds": one!(0, 5)}, OUT),
        "volumeMounts": one!([{"name": "scratch", "mountPath": "/s", "readOnly": one!(false, true, OUT)}], OUT),
    });
    let [first, second] = ["first", "second"].map(|name| json!({"name": name, "image": "init:1"}));
    json!({
        "metadata": {"labels": {"app": "web"}, "creationTimestamp": one!(OUT, null)},
        "spec": {
            "containers": [web, one!(OUT, {"name": "side", "image": "side:1"})],
            "automountServiceAccountToken": one!(OUT, false, true, null),
            "hostNetwork": one!(false, OUT),
            "securityContext": one!({}, {"runAsUser": one!(0, 1000)}, OUT),
            "nodeSelector": one!({}, {"disk": one!("ssd", ""), "key": one!(OUT, "")}, OUT),
            "imagePullSecrets": one!([], [{"name": one!("a", "b")}], OUT),
            "initContainers": one!(OUT, [first, second], [second, first]),
            "tolerations": one!([{"key": "k", "operator": "Exists", "value": one!("", OUT)}], [], OUT),
            "volumes": [
                {"name": "scratch", "emptyDir": one!({}, {"sizeLimit": one!("0.5Gi", "512Mi", "1Gi")})},
                one!({"name": "token", "projected": {"sources": [{"serviceAccountToken": {
                    "path": "t", "expirationSeconds": one!(OUT, 3600, 7200),
                }}]}}, OUT),
            ],
        },
    })
}

fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": one!("10240Mi", "10Gi")}}})
}

pub fn secret(string_data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "stringData": string_data})
}

pub fn config_map() -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"key": "ours"}})
}

/// The first of a built-in kind's family.
pub fn usual(kind: &str) -> Value {
    let mut objects = families("").into_iter().map(|family| family.object(&[]));
    objects.find(|object| object["kind"] == kind).unwrap()
}

pub fn families(gadgets: &str) -> Vec<Family> {
    let selector = json!({"matchLabels": {"app": "web"}});
    let rolling = json!({"maxSurge": one!("25%", 1), "maxUnavailable": "25%"});
    let peer = json!({
        "podSelector": one!({"matchLabels": one!({"app": "db"}, {})}, {}),
        "namespaceSelector": one!(OUT, {}),
    });
    vec![
        family(
            "apps/v1",
            "Deployment",
            "/spec/replicas",
            json!({
                "spec": {
                    "replicas": one!(2, 1, 0, OUT),
                    "paused": one!(false, true, OUT),
                    "selector": selector,
                    "strategy": one!({}, {"type": "RollingUpdate", "rollingUpdate": one!(rolling, OUT)}, OUT),
                    "template": pod_template(),
                },
                "status": one!({}, OUT),
            }),
        ),
        family(
            "apps/v1",
            "StatefulSet",
            "/spec/template/spec/tolerations",
            json!({"spec": {
                "serviceName": "web",
                "selector": selector,
                "template": pod_template(),
                "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim_spec()}],
            }}),
        ),
        family(
            "v1",
            "Service",
            "/spec/selector/app",
            json!({"spec": {
                "selector": one!({"app": one!("web", "db"), "key": one!(OUT, "")}, {}, OUT),
                "externalIPs": one!([], ["192.0.2.1"], OUT),
                "sessionAffinity": one!(OUT, "None", "ClientIP"),
                "ports": [
                    {"name": "a", "port": one!(80, 81), "targetPort": one!(OUT, 80, "http"), "protocol": one!(OUT, "TCP")},
                    one!(OUT, {"name": "b", "port": 80, "protocol": "UDP"}),
                ],
            }}),
        ),
        family(
            "v1",
            "Secret",
            "/data/password",
            json!({
                "stringData": one!({"password": one!("one", "two", "", OUT), "both": one!(OUT, "one")}, {}, OUT),
                "data": one!({"both": one!("b25l", "dH\ndv"), "password": one!(OUT, "b25l")}, {}, OUT),
            }),
        ),
        family(
            "v1",
            "ConfigMap",
            "/metadata/labels/tier",
            json!({
                "data": one!({"host": one!("", "a", OUT), "size": one!("1Gi", "1024Mi", OUT)}, {}, OUT),
                "binaryData": one!(OUT, {"bytes": one!("AAE=", "")}),
            }),
        ),
        family(
            "v1",
            "PersistentVolumeClaim",
            "/metadata/annotations",
            json!({"spec": claim_spec()}),
        ),
        family(
            "rbac.authorization.k8s.io/v1",
            "Role",
            "/rules/0/verbs",
            json!({"rules": [
                {"apiGroups": [""], "resources": ["pods"], "verbs": one!(["get", "list"], ["list", "get"]), "resourceNames": one!([], ["a"], OUT)},
                one!(OUT, {"apiGroups": ["apps"], "resources": ["*"], "verbs": ["*"]}),
            ]}),
        ),
        family(
            "networking.k8s.io/v1",
            "NetworkPolicy",
            "/spec/podSelector",
            json!({"spec": {
                "podSelector": one!(selector, {}),
                "ingress": one!([{
                    "from": one!([peer], [], OUT),
                    "ports": one!([{"port": 53, "protocol": one!(OUT, "TCP", "UDP")}], OUT),
                }], [], OUT),
            }}),
        ),
        family(
            gadgets,
            "Gadget",
            "/spec/options/b",
            json!({"spec": {
                "size": one!("1Gi", "1024Mi", "", null, OUT),
                "replicas": one!(OUT, 1, 0),
                "ratio": one!(2.0, 2, 0.5),
                "enabled": one!(false, true, OUT),
                "args": one!([], ["a", "b"], ["b", "a"], OUT),
                "tags": one!(["a", one!("b", "c", OUT)], ["b", "a"], [], OUT),
                "options": one!({"a": one!("", "1"), "b": one!("1", "2", OUT)}, {}, OUT),
                "match": one!({"a": "1", "b": one!(OUT, "")}, {}, OUT),
                "free": one!({"deep": one!({"a": one!(1, [1], OUT), "b": one!(OUT, true)}, OUT)}, OUT),
                "routes": one!([
                    one!(OUT, {"port": 81}),
                    {"port": 80, "scheme": one!(OUT, "http", "https"), "to": one!("a", "b", OUT)},
                    one!(OUT, {"port": 80, "scheme": "grpc"})
                ], [{"port": 80}, {"port": 81}], [], OUT),
            }}),
        ),
    ]
}
