//! What the comparison takes for granted about built-in kinds, held against the server.

use kube::api::Patch;
use kube_cache::apply::{Ignore, Reason, compare, compare_status};
use serde_json::{Value, json};

use super::objects::{ME, Remote, placed};
use crate::support::{RealServer, crd, unique};

/// Objects that leave out each known default, send empty what is known to vanish, and spell
/// quantities in their own way. None of them can affect another test. `since` is the first minor
/// version whose server takes the object with its default feature gates.
fn objects() -> Value {
    let rules = json!([{"apiGroups": ["none.example.com"], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["nothings"]}]);
    let container = json!({
        "name": "c", "image": "i", "workingDir": "", "tty": false, "stdin": false, "stdinOnce": false,
        "envFrom": [{"prefix": "", "secretRef": {"name": "s"}}], "volumeDevices": [], "command": [],
        "ports": [{"containerPort": 80, "name": "", "hostIP": "", "hostPort": 0}],
        "env": [{"name": "A", "valueFrom": {"resourceFieldRef": {"resource": "limits.cpu", "containerName": ""}}}],
        "resources": {"requests": {}, "claims": [], "limits": {"cpu": "0.0001", "memory": 1e9}},
        "livenessProbe": {"httpGet": {"port": 80, "host": ""}},
        "volumeMounts": [{"name": "a", "mountPath": "/a", "subPath": "", "subPathExpr": ""}],
    });
    let pod = json!({
        "restartPolicy": "Never", "containers": [container],
        "hostIPC": false, "hostPID": false, "hostname": "", "subdomain": "", "nodeName": "",
        "serviceAccount": "", "serviceAccountName": "", "priorityClassName": "", "overhead": {},
        "initContainers": [], "hostAliases": [], "topologySpreadConstraints": [],
        "schedulingGates": [], "resourceClaims": [],
        "tolerations": [{"key": "", "operator": "Exists", "effect": ""}, {"key": "k", "operator": ""}],
        "volumes": [
            {"name": "a", "emptyDir": {"medium": ""}},
            {"name": "b", "persistentVolumeClaim": {"claimName": "c", "readOnly": false}},
            {"name": "c", "nfs": {"server": "s", "path": "/", "readOnly": false}},
            {"name": "d", "csi": {"driver": "d", "volumeAttributes": {}}},
            {"name": "e", "downwardAPI": {"items": [{"path": "p", "fieldRef": {"fieldPath": "metadata.name"}}]}},
            {"name": "f", "projected": {"sources": [{"serviceAccountToken": {"path": "t", "audience": ""}}]}},
        ],
    });
    let from_file = json!({"name": "A", "valueFrom": {"fileKeyRef": {"volumeName": "a", "path": "p", "key": "k"}}});
    let request = json!({"name": "r", "deviceClassName": "c", "tolerations": [{"key": "k"}]});
    json!([
        {"since": 35, "apiVersion": "v1", "kind": "PodTemplate", "template": {"spec": {
            "containers": [{"name": "c", "image": "i", "env": [from_file]}], "volumes": [{"name": "a", "emptyDir": {}}],
        }}},
        {"since": 34, "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaimTemplate", "spec": {"spec": {"devices": {"requests": [
            {"name": "a", "exactly": {"deviceClassName": "c"}},
            {"name": "b", "exactly": {"deviceClassName": "c", "allocationMode": "All"}},
            {"name": "c", "firstAvailable": [{"name": "r", "deviceClassName": "c"}]},
        ]}}}},
        {"since": 36, "apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "spec": {"devices": {"requests": [
            {"name": "a", "firstAvailable": [request]},
        ]}}},
        {"apiVersion": "v1", "kind": "PodTemplate", "template": {"spec": {
            "securityContext": {"sysctls": [{"name": "kernel.shm_rmid_forced"}]},
            "containers": [{"name": "c", "image": "i", "livenessProbe": {"httpGet": {"port": 80, "httpHeaders": [{"name": "A"}]}}}],
        }}},
        {"apiVersion": "batch/v1", "kind": "Job", "metadata": {"generateName": "", "ownerReferences": []}, "spec": {
            "template": {"spec": pod},
            "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]},
        }},
        {"apiVersion": "v1", "kind": "Service", "spec": {
            "ports": [{"port": 80, "name": "", "nodePort": 0}], "selector": {}, "loadBalancerIP": "", "externalName": "",
            "externalTrafficPolicy": "", "healthCheckNodePort": 0, "publishNotReadyAddresses": false,
        }},
        {"apiVersion": "v1", "kind": "Service", "spec": {
            "type": "NodePort", "clusterIP": "", "ports": [{"port": 80, "nodePort": null}],
        }},
        {"apiVersion": "v1", "kind": "ServiceAccount", "secrets": [], "imagePullSecrets": []},
        {"apiVersion": "v1", "kind": "ResourceQuota", "spec": {"hard": {"count/nothings.example.com": 1000}}},
        {"apiVersion": "v1", "kind": "LimitRange", "spec": {"limits": [{"type": "Pod", "max": {"cpu": 64.5}}]}},
        {"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {
            "accessModes": ["ReadWriteOnce"], "volumeName": "", "storageClassName": "",
            "resources": {"requests": {"storage": "0.5Gi"}},
        }},
        {"apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
            "ports": [{"port": 80}], "endpoints": [{"addresses": ["192.0.2.1"]}]},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "Role", "rules": []},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "roleRef": {"kind": "Role", "name": "none"},
            "subjects": [{"kind": "User", "name": "u", "namespace": ""}, {"kind": "Group", "name": "g", "apiGroup": ""},
                {"kind": "ServiceAccount", "name": "s", "apiGroup": ""}]},
        {"apiVersion": "autoscaling/v2", "kind": "HorizontalPodAutoscaler", "spec": {
            "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d"}, "maxReplicas": 2, "behavior": {},
            "metrics": [{"type": "Pods", "pods": {"metric": {"name": "m"}, "target": {"type": "AverageValue", "averageValue": 0.5}}}],
        }},
        {"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "value": 0, "globalDefault": false, "description": ""},
        {"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "example.com/none", "parameters": {}},
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "webhooks": [{
            "name": "none.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "rules": rules,
            "matchConditions": [], "clientConfig": {"service": {"name": "none", "namespace": "none"}},
        }]},
        {"since": 30, "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicy", "spec": {
            "matchConstraints": {"resourceRules": rules, "excludeResourceRules": rules}, "validations": [{"expression": "true"}],
        }},
        {"since": 30, "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingAdmissionPolicyBinding", "spec": {
            "policyName": "none", "validationActions": ["Deny"], "matchResources": {"resourceRules": rules},
        }},
    ])
}

#[tokio::test]
async fn known_defaults_and_empty_values_are_seen_through() {
    let server = RealServer::shared().await;
    let namespace = server.namespace("tables").await;
    let mut differing = Vec::new();
    for object in objects().as_array().unwrap() {
        let kind = object["kind"].as_str().unwrap();
        let mut object = object.clone();
        let since = object.as_object_mut().unwrap().remove("since");
        if since.and_then(|since| since.as_u64()) > Some(server.minor_version().into()) {
            continue;
        }
        if kind.starts_with("Validating") || kind.ends_with("Class") {
            object["metadata"]["name"] = unique("tables").into();
        } else {
            object = placed(object, &namespace);
        }
        let remote = Remote::new(server, &object);
        let live = remote.apply(ME, &object).await.unwrap();
        if kind == "Service" {
            let again = remote.apply(ME, &object).await.unwrap();
            assert_eq!(again["spec"], live["spec"], "what was assigned stays");
        }
        let comparison = compare(&object, &live, ME, &Ignore::new()).unwrap();
        if !comparison.is_unchanged() {
            differing.push(format!("{kind}: {comparison:?} in {live}"));
        }
        remote.delete().await;
    }
    assert_eq!(differing, [""; 0]);
}

#[tokio::test]
async fn a_definition_is_unchanged_unless_its_own_defaults_differ() {
    let server = RealServer::shared().await;
    let crd = crd(&format!("{}.example.com", unique("tables")), "Thing", true);
    let mut object = serde_json::to_value(crd).unwrap();
    let field = json!({"type": "object", "description": "", "nullable": false, "required": [],
        "x-kubernetes-preserve-unknown-fields": true, "default": {}});
    let version = &mut object["spec"]["versions"][0];
    version["deprecated"] = false.into();
    version["additionalPrinterColumns"] =
        json!([{"name": "a", "type": "string", "jsonPath": ".a", "priority": 0}]);
    version["schema"]["openAPIV3Schema"]["properties"] = json!({"a": field});
    let live = Remote::new(server, &object)
        .apply(ME, &object)
        .await
        .unwrap();
    assert!(
        compare(&object, &live, ME, &Ignore::new())
            .unwrap()
            .is_unchanged()
    );

    let default = "/spec/versions/0/schema/openAPIV3Schema/properties/a/default";
    *object.pointer_mut(default).unwrap() = json!({"description": ""});
    assert!(
        !compare(&object, &live, ME, &Ignore::new())
            .unwrap()
            .is_unchanged()
    );
}

/// Applies `before`, and gives the differences to the same object with `value` at `pointer`.
async fn differences(before: &Value, pointer: &str, value: Value) -> Vec<(String, Reason)> {
    let server = RealServer::shared().await;
    let mut object = placed(before.clone(), &server.namespace("pairs").await);
    let live = Remote::new(server, &object)
        .apply(ME, &object)
        .await
        .unwrap();
    *object.pointer_mut(pointer).unwrap() = value;
    let comparison = compare(&object, &live, ME, &Ignore::new()).unwrap();
    let differences = comparison.differences().iter();
    differences
        .map(|d| (d.path().to_string(), d.reason()))
        .collect()
}

#[tokio::test]
async fn another_order_is_a_change() {
    let [a, b] = ["a", "b"].map(|name| json!({"name": name, "image": "i"}));
    let [x, y, z] =
        [("X", "1"), ("Y", "2"), ("Z", "$(X)")].map(|(n, v)| json!({"name": n, "value": v}));
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": {
        "initContainers": [a, b],
        "containers": [{"name": "c", "image": "i", "env": [x, y]}, {"name": "d", "image": "i", "env": [x, z]}],
    }});
    let value = |path: &str| vec![(path.to_owned(), Reason::Value)];
    assert_eq!(
        differences(&pod, "/spec/containers/0/env", json!([y, x])).await,
        value("/spec/containers/[name=c]/env")
    );
    assert_eq!(
        differences(&pod, "/spec/containers/1/env", json!([z, x])).await,
        value("/spec/containers/[name=d]/env")
    );
    assert_eq!(
        differences(&pod, "/spec/initContainers", json!([b, a])).await,
        value("/spec/initContainers")
    );
}

#[tokio::test]
async fn empty_is_not_absent_where_it_has_a_meaning() {
    let budget = json!({"apiVersion": "policy/v1", "kind": "PodDisruptionBudget", "spec": {"selector": null}});
    let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": {
        "accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": 1}}, "storageClassName": null,
    }});
    for (object, path, empty) in [
        (budget, "/spec/selector", json!({})),
        (claim, "/spec/storageClassName", json!("")),
    ] {
        assert_eq!(
            differences(&object, path, empty).await,
            [(path.to_owned(), Reason::Value)]
        );
    }
}

#[tokio::test]
async fn each_reason_is_told_apart() {
    let map = json!({"apiVersion": "v1", "kind": "ConfigMap", "data": {"a": "1", "gone": "1"}});
    let found = differences(&map, "/data", json!({"a": "2"})).await;
    let expected = [("/data/a", Reason::Value), ("/data/gone", Reason::Unwanted)];
    assert_eq!(
        found,
        expected.map(|(path, reason)| (path.to_owned(), reason))
    );

    let service = json!({"apiVersion": "v1", "kind": "Service", "spec": {"ports": [{"port": 80}]}});
    let found = differences(
        &service,
        "/spec/ports/0",
        json!({"port": 80, "targetPort": 80}),
    )
    .await;
    assert_eq!(
        found,
        [(
            "/spec/ports/[port=80]/targetPort".to_owned(),
            Reason::Ownership
        )]
    );
}

#[tokio::test]
async fn the_default_mode_of_a_load_balancers_address_is_seen_through() {
    let server = RealServer::shared().await;
    let service = json!({"apiVersion": "v1", "kind": "Service",
        "spec": {"type": "LoadBalancer", "allocateLoadBalancerNodePorts": false, "ports": [{"port": 80}]},
        "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}, {"hostname": "example.com"}]}},
    });
    let service = placed(service, &server.namespace("tables").await);
    let remote = Remote::new(server, &service);
    remote.apply(ME, &service).await.unwrap();
    let live = remote.patch(ME, Some("status"), Patch::Apply(&service));
    let live = live.await.unwrap();
    let mode = live.pointer("/status/loadBalancer/ingress/0/ipMode");
    assert_eq!(mode.is_some(), server.minor_version() >= 30);
    let comparison = compare_status(&service, &live, ME, &Ignore::new()).unwrap();
    assert_eq!(comparison.differences(), []);
    remote.delete().await;
}

#[tokio::test]
async fn the_conditions_of_a_job_are_one_value() {
    let server = RealServer::shared().await;
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "spec": {"template": {"spec": pod}}});
    let mut job = placed(job, &server.namespace("tables").await);
    let remote = Remote::new(server, &job);
    remote.apply(ME, &job).await.unwrap();
    let theirs = json!({"status": {"conditions": [{"type": "Seen", "status": "True"}]}});
    let live = remote.patch("other", Some("status"), Patch::Merge(&theirs));
    let live = live.await.unwrap();

    job["status"] = json!({"conditions": []});
    let is_unchanged = |live| {
        compare_status(&job, live, ME, &Ignore::new())
            .unwrap()
            .is_unchanged()
    };
    assert!(!is_unchanged(&live));
    let emptied = remote.patch(ME, Some("status"), Patch::Apply(&job));
    let emptied = emptied.await.unwrap();
    assert_eq!(emptied["status"].get("conditions"), None);
    assert!(is_unchanged(&emptied));
}
