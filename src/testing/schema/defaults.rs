//! Fills in what a client left out.

use serde_json::{Map, Value, json};

use super::{Schema, normalize::is_empty};

type Members = Map<String, Value>;

impl Schema {
    /// Call it on a [normalized](Self::normalize) value, in which the structs of Go's types exist.
    pub(in crate::testing) fn fill_defaults(&self, value: &mut Value) {
        match value {
            Value::Object(members) => {
                for (name, schema) in &self.resolved().properties {
                    let is_unset = members
                        .get(name)
                        .is_none_or(|v| v.is_null() && !schema.nullable);
                    // Some of Go's defaults only say what an absent value means.
                    let is_stored = |default: &&Value| !(schema.omits_empty && is_empty(default));
                    if is_unset && let Some(default) = schema.default.as_ref().filter(is_stored) {
                        members.insert(name.clone(), default.clone());
                    }
                }
                if let Some(go_type) = &self.go_type {
                    fill(members, defaults_in_code(go_type, members));
                }
                for (name, member) in members {
                    self.member(name).fill_defaults(member);
                }
            }
            Value::Array(items) => items
                .iter_mut()
                .for_each(|item| self.items().fill_defaults(item)),
            _ => {}
        }
    }
}

fn fill(members: &mut Members, defaults: Value) {
    let Value::Object(defaults) = defaults else {
        return;
    };
    for (name, default) in defaults
        .into_iter()
        .filter(|(_, default)| !default.is_null())
    {
        // An unset `targetPort` is a zero, and the old name of a field follows the new one.
        let is_replaced = name == "serviceAccount"
            || name == "targetPort" && members.get(&name).is_some_and(is_empty);
        if is_replaced || !members.contains_key(&name) {
            members.insert(name, default);
        }
    }
}

/// The defaults that Kubernetes has in code and not in its schemas, for the objects that operators
/// make most. A null stands for no default.
fn defaults_in_code(go_type: &str, given: &Members) -> Value {
    let text = |name: &str| given.get(name).and_then(Value::as_str);
    match go_type {
        "apps.v1.DeploymentSpec" => {
            json!({"replicas": 1, "revisionHistoryLimit": 10, "progressDeadlineSeconds": 600})
        }
        "apps.v1.DeploymentStrategy" if text("type") != Some("Recreate") => {
            json!({"type": "RollingUpdate", "rollingUpdate": {}})
        }
        "apps.v1.RollingUpdateDeployment" => json!({"maxSurge": "25%", "maxUnavailable": "25%"}),
        "core.v1.PodSpec" => {
            let account = text("serviceAccountName").or(text("serviceAccount"));
            json!({
                "dnsPolicy": "ClusterFirst",
                "restartPolicy": "Always",
                "schedulerName": "default-scheduler",
                "securityContext": {},
                "serviceAccount": account,
                "serviceAccountName": account,
                "terminationGracePeriodSeconds": 30,
            })
        }
        "core.v1.Container" => json!({
            "imagePullPolicy": pull_policy(text("image").unwrap_or_default()),
            "terminationMessagePath": "/dev/termination-log",
            "terminationMessagePolicy": "File",
        }),
        "core.v1.Probe" => {
            json!({"timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3})
        }
        "core.v1.HTTPGetAction" => json!({"path": "/", "scheme": "HTTP"}),
        "core.v1.ObjectFieldSelector" => json!({"apiVersion": "v1"}),
        "core.v1.Volume" if given.keys().all(|name| name == "name") => json!({"emptyDir": {}}),
        "core.v1.ConfigMapVolumeSource"
        | "core.v1.DownwardAPIVolumeSource"
        | "core.v1.ProjectedVolumeSource"
        | "core.v1.SecretVolumeSource" => json!({"defaultMode": 0o644}),
        "core.v1.HostPathVolumeSource" => json!({"type": ""}),
        "core.v1.ServiceAccountTokenProjection" => json!({"expirationSeconds": 3600}),
        "core.v1.Secret" => json!({"type": "Opaque"}),
        "core.v1.ServiceSpec" => {
            let service_type = text("type").unwrap_or("ClusterIP");
            let is_external = matches!(service_type, "NodePort" | "LoadBalancer");
            json!({
                "type": service_type,
                "sessionAffinity": "None",
                "internalTrafficPolicy": (service_type != "ExternalName").then_some("Cluster"),
                "externalTrafficPolicy": is_external.then_some("Cluster"),
                "allocateLoadBalancerNodePorts": (service_type == "LoadBalancer").then_some(true),
            })
        }
        "core.v1.ServicePort" => json!({"targetPort": given.get("port")}),
        _ => Value::Null,
    }
}

fn pull_policy(image: &str) -> &'static str {
    let (name, digest) = image.split_once('@').unzip();
    // A colon before the last slash belongs to the registry's port.
    let last = name.unwrap_or(image).rsplit('/').next().unwrap_or_default();
    match last.split_once(':') {
        Some((_, "latest")) => "Always",
        None if digest.is_none() && !image.is_empty() => "Always",
        _ => "IfNotPresent",
    }
}
