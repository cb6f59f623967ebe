//! The fields of the built-in kinds. Do not edit: `tests/kubernetes/protobuf` generates this file.

use super::schema::{Empty::*, Field, Message, Shape::*, Type::*, messages};

pub(super) static KINDS: &[(&str, &str, &Message)] = &[
    ("v1", "ComponentStatus", &CORE_V1_COMPONENT_STATUS),
    ("v1", "ConfigMap", &CORE_V1_CONFIG_MAP),
    ("v1", "Endpoints", &CORE_V1_ENDPOINTS),
    ("v1", "Event", &CORE_V1_EVENT),
    ("v1", "LimitRange", &CORE_V1_LIMIT_RANGE),
    ("v1", "Namespace", &CORE_V1_NAMESPACE),
    ("v1", "Node", &CORE_V1_NODE),
    ("v1", "PersistentVolume", &CORE_V1_PERSISTENT_VOLUME),
    ("v1", "PersistentVolumeClaim", &CORE_V1_PERSISTENT_VOLUME_CLAIM),
    ("v1", "Pod", &CORE_V1_POD),
    ("v1", "PodTemplate", &CORE_V1_POD_TEMPLATE),
    ("v1", "ReplicationController", &CORE_V1_REPLICATION_CONTROLLER),
    ("v1", "ResourceQuota", &CORE_V1_RESOURCE_QUOTA),
    ("v1", "Secret", &CORE_V1_SECRET),
    ("v1", "Service", &CORE_V1_SERVICE),
    ("v1", "ServiceAccount", &CORE_V1_SERVICE_ACCOUNT),
    ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicy", &ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY),
    ("admissionregistration.k8s.io/v1", "MutatingAdmissionPolicyBinding", &ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_BINDING),
    ("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", &ADMISSIONREGISTRATION_V1_MUTATING_WEBHOOK_CONFIGURATION),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", &ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY),
    ("admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", &ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_BINDING),
    ("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", &ADMISSIONREGISTRATION_V1_VALIDATING_WEBHOOK_CONFIGURATION),
    ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicy", &ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY),
    ("admissionregistration.k8s.io/v1beta1", "MutatingAdmissionPolicyBinding", &ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_BINDING),
    ("admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicy", &ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY),
    ("admissionregistration.k8s.io/v1beta1", "ValidatingAdmissionPolicyBinding", &ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_BINDING),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", &APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION),
    ("apiregistration.k8s.io/v1", "APIService", &APIREGISTRATION_V1_APISERVICE),
    ("apps/v1", "ControllerRevision", &APPS_V1_CONTROLLER_REVISION),
    ("apps/v1", "DaemonSet", &APPS_V1_DAEMON_SET),
    ("apps/v1", "Deployment", &APPS_V1_DEPLOYMENT),
    ("apps/v1", "ReplicaSet", &APPS_V1_REPLICA_SET),
    ("apps/v1", "StatefulSet", &APPS_V1_STATEFUL_SET),
    ("autoscaling/v1", "HorizontalPodAutoscaler", &AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER),
    ("autoscaling/v2", "HorizontalPodAutoscaler", &AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER),
    ("batch/v1", "CronJob", &BATCH_V1_CRON_JOB),
    ("batch/v1", "Job", &BATCH_V1_JOB),
    ("certificates.k8s.io/v1", "CertificateSigningRequest", &CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST),
    ("certificates.k8s.io/v1", "ClusterTrustBundle", &CERTIFICATES_V1_CLUSTER_TRUST_BUNDLE),
    ("certificates.k8s.io/v1", "PodCertificateRequest", &CERTIFICATES_V1_POD_CERTIFICATE_REQUEST),
    ("certificates.k8s.io/v1beta1", "ClusterTrustBundle", &CERTIFICATES_V1BETA1_CLUSTER_TRUST_BUNDLE),
    ("certificates.k8s.io/v1beta1", "PodCertificateRequest", &CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST),
    ("coordination.k8s.io/v1", "Lease", &COORDINATION_V1_LEASE),
    ("coordination.k8s.io/v1beta1", "LeaseCandidate", &COORDINATION_V1BETA1_LEASE_CANDIDATE),
    ("discovery.k8s.io/v1", "EndpointSlice", &DISCOVERY_V1_ENDPOINT_SLICE),
    ("events.k8s.io/v1", "Event", &EVENTS_V1_EVENT),
    ("flowcontrol.apiserver.k8s.io/v1", "FlowSchema", &FLOWCONTROL_V1_FLOW_SCHEMA),
    ("flowcontrol.apiserver.k8s.io/v1", "PriorityLevelConfiguration", &FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION),
    ("flowcontrol.apiserver.k8s.io/v1beta3", "FlowSchema", &FLOWCONTROL_V1BETA3_FLOW_SCHEMA),
    ("flowcontrol.apiserver.k8s.io/v1beta3", "PriorityLevelConfiguration", &FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION),
    ("meta.k8s.io/v1", "PartialObjectMetadata", &META_V1_PARTIAL_OBJECT_METADATA),
    ("networking.k8s.io/v1", "IPAddress", &NETWORKING_V1_IPADDRESS),
    ("networking.k8s.io/v1", "Ingress", &NETWORKING_V1_INGRESS),
    ("networking.k8s.io/v1", "IngressClass", &NETWORKING_V1_INGRESS_CLASS),
    ("networking.k8s.io/v1", "NetworkPolicy", &NETWORKING_V1_NETWORK_POLICY),
    ("networking.k8s.io/v1", "ServiceCIDR", &NETWORKING_V1_SERVICE_CIDR),
    ("networking.k8s.io/v1beta1", "IPAddress", &NETWORKING_V1BETA1_IPADDRESS),
    ("networking.k8s.io/v1beta1", "ServiceCIDR", &NETWORKING_V1BETA1_SERVICE_CIDR),
    ("node.k8s.io/v1", "RuntimeClass", &NODE_V1_RUNTIME_CLASS),
    ("policy/v1", "PodDisruptionBudget", &POLICY_V1_POD_DISRUPTION_BUDGET),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", &RBAC_V1_CLUSTER_ROLE),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", &RBAC_V1_CLUSTER_ROLE_BINDING),
    ("rbac.authorization.k8s.io/v1", "Role", &RBAC_V1_ROLE),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", &RBAC_V1_ROLE_BINDING),
    ("resource.k8s.io/v1", "DeviceClass", &RESOURCE_V1_DEVICE_CLASS),
    ("resource.k8s.io/v1", "DeviceTaintRule", &RESOURCE_V1_DEVICE_TAINT_RULE),
    ("resource.k8s.io/v1", "ResourceClaim", &RESOURCE_V1_RESOURCE_CLAIM),
    ("resource.k8s.io/v1", "ResourceClaimTemplate", &RESOURCE_V1_RESOURCE_CLAIM_TEMPLATE),
    ("resource.k8s.io/v1", "ResourceSlice", &RESOURCE_V1_RESOURCE_SLICE),
    ("resource.k8s.io/v1beta1", "DeviceClass", &RESOURCE_V1BETA1_DEVICE_CLASS),
    ("resource.k8s.io/v1beta1", "ResourceClaim", &RESOURCE_V1BETA1_RESOURCE_CLAIM),
    ("resource.k8s.io/v1beta1", "ResourceClaimTemplate", &RESOURCE_V1BETA1_RESOURCE_CLAIM_TEMPLATE),
    ("resource.k8s.io/v1beta1", "ResourceSlice", &RESOURCE_V1BETA1_RESOURCE_SLICE),
    ("resource.k8s.io/v1beta2", "DeviceClass", &RESOURCE_V1BETA2_DEVICE_CLASS),
    ("resource.k8s.io/v1beta2", "DeviceTaintRule", &RESOURCE_V1BETA2_DEVICE_TAINT_RULE),
    ("resource.k8s.io/v1beta2", "ResourceClaim", &RESOURCE_V1BETA2_RESOURCE_CLAIM),
    ("resource.k8s.io/v1beta2", "ResourceClaimTemplate", &RESOURCE_V1BETA2_RESOURCE_CLAIM_TEMPLATE),
    ("resource.k8s.io/v1beta2", "ResourceSlice", &RESOURCE_V1BETA2_RESOURCE_SLICE),
    ("scheduling.k8s.io/v1", "PriorityClass", &SCHEDULING_V1_PRIORITY_CLASS),
    ("scheduling.k8s.io/v1beta1", "PodGroup", &SCHEDULING_V1BETA1_POD_GROUP),
    ("scheduling.k8s.io/v1beta1", "Workload", &SCHEDULING_V1BETA1_WORKLOAD),
    ("storage.k8s.io/v1", "CSIDriver", &STORAGE_V1_CSIDRIVER),
    ("storage.k8s.io/v1", "CSINode", &STORAGE_V1_CSINODE),
    ("storage.k8s.io/v1", "CSIStorageCapacity", &STORAGE_V1_CSISTORAGE_CAPACITY),
    ("storage.k8s.io/v1", "StorageClass", &STORAGE_V1_STORAGE_CLASS),
    ("storage.k8s.io/v1", "VolumeAttachment", &STORAGE_V1_VOLUME_ATTACHMENT),
    ("storage.k8s.io/v1", "VolumeAttributesClass", &STORAGE_V1_VOLUME_ATTRIBUTES_CLASS),
    ("storage.k8s.io/v1beta1", "VolumeAttributesClass", &STORAGE_V1BETA1_VOLUME_ATTRIBUTES_CLASS),
    ("storagemigration.k8s.io/v1", "StorageVersionMigration", &STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION),
    ("storagemigration.k8s.io/v1beta1", "StorageVersionMigration", &STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION),
];

messages! {
ADMISSIONREGISTRATION_V1BETA1_APPLY_CONFIGURATION {
    1 "expression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1BETA1_AUDIT_ANNOTATION {
    1 "key" One Text, AsSent;
    2 "valueExpression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_EXPRESSION_WARNING {
    2 "fieldRef" One Text, AsSent;
    3 "warning" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_JSONPATCH {
    1 "expression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1BETA1_MATCH_CONDITION {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_MATCH_RESOURCES {
    1 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "objectSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    3 "resourceRules" List Object(&ADMISSIONREGISTRATION_V1BETA1_NAMED_RULE_WITH_OPERATIONS), AsSent;
    4 "excludeResourceRules" List Object(&ADMISSIONREGISTRATION_V1BETA1_NAMED_RULE_WITH_OPERATIONS), AsSent;
    7 "matchPolicy" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_BINDING_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_BINDING_SPEC {
    1 "policyName" One Text, Omitted;
    2 "paramRef" One Object(&ADMISSIONREGISTRATION_V1BETA1_PARAM_REF), AsSent;
    3 "matchResources" One Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_RESOURCES), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_MUTATING_ADMISSION_POLICY_SPEC {
    1 "paramKind" One Object(&ADMISSIONREGISTRATION_V1BETA1_PARAM_KIND), AsSent;
    2 "matchConstraints" One Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_RESOURCES), AsSent;
    3 "variables" List Object(&ADMISSIONREGISTRATION_V1BETA1_VARIABLE), AsSent;
    4 "mutations" List Object(&ADMISSIONREGISTRATION_V1BETA1_MUTATION), AsSent;
    5 "failurePolicy" One Text, AsSent;
    6 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_CONDITION), AsSent;
    7 "reinvocationPolicy" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1BETA1_MUTATION {
    2 "patchType" One Text, AsSent;
    3 "applyConfiguration" One Object(&ADMISSIONREGISTRATION_V1BETA1_APPLY_CONFIGURATION), AsSent;
    4 "jsonPatch" One Object(&ADMISSIONREGISTRATION_V1BETA1_JSONPATCH), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_NAMED_RULE_WITH_OPERATIONS {
    1 "resourceNames" List Text, AsSent;
    2 "" One Inline(&ADMISSIONREGISTRATION_V1_RULE_WITH_OPERATIONS), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_PARAM_KIND {
    1 "apiVersion" One Text, Omitted;
    2 "kind" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1BETA1_PARAM_REF {
    1 "name" One Text, Omitted;
    2 "namespace" One Text, Omitted;
    3 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    4 "parameterNotFoundAction" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_TYPE_CHECKING {
    1 "expressionWarnings" List Object(&ADMISSIONREGISTRATION_V1BETA1_EXPRESSION_WARNING), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_SPEC), AsSent;
    3 "status" One Object(&ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_STATUS), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_BINDING_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_BINDING_SPEC {
    1 "policyName" One Text, Omitted;
    2 "paramRef" One Object(&ADMISSIONREGISTRATION_V1BETA1_PARAM_REF), AsSent;
    3 "matchResources" One Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_RESOURCES), AsSent;
    4 "validationActions" List Text, AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_SPEC {
    1 "paramKind" One Object(&ADMISSIONREGISTRATION_V1BETA1_PARAM_KIND), AsSent;
    2 "matchConstraints" One Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_RESOURCES), AsSent;
    3 "validations" List Object(&ADMISSIONREGISTRATION_V1BETA1_VALIDATION), AsSent;
    4 "failurePolicy" One Text, AsSent;
    5 "auditAnnotations" List Object(&ADMISSIONREGISTRATION_V1BETA1_AUDIT_ANNOTATION), AsSent;
    6 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1BETA1_MATCH_CONDITION), AsSent;
    7 "variables" List Object(&ADMISSIONREGISTRATION_V1BETA1_VARIABLE), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATING_ADMISSION_POLICY_STATUS {
    1 "observedGeneration" One Int, Omitted;
    2 "typeChecking" One Object(&ADMISSIONREGISTRATION_V1BETA1_TYPE_CHECKING), AsSent;
    3 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
ADMISSIONREGISTRATION_V1BETA1_VALIDATION {
    1 "expression" One Text, AsSent;
    2 "message" One Text, Omitted;
    3 "reason" One Text, AsSent;
    4 "messageExpression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1BETA1_VARIABLE {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_APPLY_CONFIGURATION {
    1 "expression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1_AUDIT_ANNOTATION {
    1 "key" One Text, AsSent;
    2 "valueExpression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_EXPRESSION_WARNING {
    2 "fieldRef" One Text, AsSent;
    3 "warning" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_JSONPATCH {
    1 "expression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1_MATCH_CONDITION {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_MATCH_RESOURCES {
    1 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "objectSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    3 "resourceRules" List Object(&ADMISSIONREGISTRATION_V1_NAMED_RULE_WITH_OPERATIONS), AsSent;
    4 "excludeResourceRules" List Object(&ADMISSIONREGISTRATION_V1_NAMED_RULE_WITH_OPERATIONS), AsSent;
    7 "matchPolicy" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_BINDING_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_BINDING_SPEC {
    1 "policyName" One Text, Omitted;
    2 "paramRef" One Object(&ADMISSIONREGISTRATION_V1_PARAM_REF), AsSent;
    3 "matchResources" One Object(&ADMISSIONREGISTRATION_V1_MATCH_RESOURCES), AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATING_ADMISSION_POLICY_SPEC {
    1 "paramKind" One Object(&ADMISSIONREGISTRATION_V1_PARAM_KIND), AsSent;
    2 "matchConstraints" One Object(&ADMISSIONREGISTRATION_V1_MATCH_RESOURCES), AsSent;
    3 "variables" List Object(&ADMISSIONREGISTRATION_V1_VARIABLE), AsSent;
    4 "mutations" List Object(&ADMISSIONREGISTRATION_V1_MUTATION), AsSent;
    5 "failurePolicy" One Text, AsSent;
    6 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1_MATCH_CONDITION), AsSent;
    7 "reinvocationPolicy" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1_MUTATING_WEBHOOK {
    1 "name" One Text, AsSent;
    2 "clientConfig" One Object(&ADMISSIONREGISTRATION_V1_WEBHOOK_CLIENT_CONFIG), AsSent;
    3 "rules" List Object(&ADMISSIONREGISTRATION_V1_RULE_WITH_OPERATIONS), AsSent;
    4 "failurePolicy" One Text, AsSent;
    9 "matchPolicy" One Text, AsSent;
    5 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    11 "objectSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    6 "sideEffects" One Text, Null;
    7 "timeoutSeconds" One Int, AsSent;
    8 "admissionReviewVersions" List Text, Null;
    10 "reinvocationPolicy" One Text, AsSent;
    12 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1_MATCH_CONDITION), AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATING_WEBHOOK_CONFIGURATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "webhooks" List Object(&ADMISSIONREGISTRATION_V1_MUTATING_WEBHOOK), AsSent;
}
ADMISSIONREGISTRATION_V1_MUTATION {
    2 "patchType" One Text, AsSent;
    3 "applyConfiguration" One Object(&ADMISSIONREGISTRATION_V1_APPLY_CONFIGURATION), AsSent;
    4 "jsonPatch" One Object(&ADMISSIONREGISTRATION_V1_JSONPATCH), AsSent;
}
ADMISSIONREGISTRATION_V1_NAMED_RULE_WITH_OPERATIONS {
    1 "resourceNames" List Text, AsSent;
    2 "" One Inline(&ADMISSIONREGISTRATION_V1_RULE_WITH_OPERATIONS), AsSent;
}
ADMISSIONREGISTRATION_V1_PARAM_KIND {
    1 "apiVersion" One Text, Omitted;
    2 "kind" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1_PARAM_REF {
    1 "name" One Text, Omitted;
    2 "namespace" One Text, Omitted;
    3 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    4 "parameterNotFoundAction" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_RULE {
    1 "apiGroups" List Text, AsSent;
    2 "apiVersions" List Text, AsSent;
    3 "resources" List Text, AsSent;
    4 "scope" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_RULE_WITH_OPERATIONS {
    1 "operations" List Text, AsSent;
    2 "" One Inline(&ADMISSIONREGISTRATION_V1_RULE), AsSent;
}
ADMISSIONREGISTRATION_V1_SERVICE_REFERENCE {
    1 "namespace" One Text, AsSent;
    2 "name" One Text, AsSent;
    3 "path" One Text, AsSent;
    4 "port" One Int, AsSent;
}
ADMISSIONREGISTRATION_V1_TYPE_CHECKING {
    1 "expressionWarnings" List Object(&ADMISSIONREGISTRATION_V1_EXPRESSION_WARNING), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_SPEC), AsSent;
    3 "status" One Object(&ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_STATUS), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_BINDING_SPEC), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_BINDING_SPEC {
    1 "policyName" One Text, Omitted;
    2 "paramRef" One Object(&ADMISSIONREGISTRATION_V1_PARAM_REF), AsSent;
    3 "matchResources" One Object(&ADMISSIONREGISTRATION_V1_MATCH_RESOURCES), AsSent;
    4 "validationActions" List Text, AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_SPEC {
    1 "paramKind" One Object(&ADMISSIONREGISTRATION_V1_PARAM_KIND), AsSent;
    2 "matchConstraints" One Object(&ADMISSIONREGISTRATION_V1_MATCH_RESOURCES), AsSent;
    3 "validations" List Object(&ADMISSIONREGISTRATION_V1_VALIDATION), AsSent;
    4 "failurePolicy" One Text, AsSent;
    5 "auditAnnotations" List Object(&ADMISSIONREGISTRATION_V1_AUDIT_ANNOTATION), AsSent;
    6 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1_MATCH_CONDITION), AsSent;
    7 "variables" List Object(&ADMISSIONREGISTRATION_V1_VARIABLE), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_ADMISSION_POLICY_STATUS {
    1 "observedGeneration" One Int, Omitted;
    2 "typeChecking" One Object(&ADMISSIONREGISTRATION_V1_TYPE_CHECKING), AsSent;
    3 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_WEBHOOK {
    1 "name" One Text, AsSent;
    2 "clientConfig" One Object(&ADMISSIONREGISTRATION_V1_WEBHOOK_CLIENT_CONFIG), AsSent;
    3 "rules" List Object(&ADMISSIONREGISTRATION_V1_RULE_WITH_OPERATIONS), AsSent;
    4 "failurePolicy" One Text, AsSent;
    9 "matchPolicy" One Text, AsSent;
    5 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    10 "objectSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    6 "sideEffects" One Text, Null;
    7 "timeoutSeconds" One Int, AsSent;
    8 "admissionReviewVersions" List Text, Null;
    11 "matchConditions" List Object(&ADMISSIONREGISTRATION_V1_MATCH_CONDITION), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATING_WEBHOOK_CONFIGURATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "webhooks" List Object(&ADMISSIONREGISTRATION_V1_VALIDATING_WEBHOOK), AsSent;
}
ADMISSIONREGISTRATION_V1_VALIDATION {
    1 "expression" One Text, AsSent;
    2 "message" One Text, Omitted;
    3 "reason" One Text, AsSent;
    4 "messageExpression" One Text, Omitted;
}
ADMISSIONREGISTRATION_V1_VARIABLE {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
ADMISSIONREGISTRATION_V1_WEBHOOK_CLIENT_CONFIG {
    3 "url" One Text, AsSent;
    1 "service" One Object(&ADMISSIONREGISTRATION_V1_SERVICE_REFERENCE), AsSent;
    2 "caBundle" One Base64, Omitted;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_COLUMN_DEFINITION {
    1 "name" One Text, AsSent;
    2 "type" One Text, AsSent;
    3 "format" One Text, Omitted;
    4 "description" One Text, Omitted;
    5 "priority" One Int, Omitted;
    6 "jsonPath" One Text, AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_CONVERSION {
    1 "strategy" One Text, AsSent;
    2 "webhook" One Object(&APIEXTENSIONS_V1_WEBHOOK_CONVERSION), AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_SPEC), AsSent;
    3 "status" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_STATUS), AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
    6 "observedGeneration" One Int, Omitted;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_NAMES {
    1 "plural" One Text, AsSent;
    2 "singular" One Text, Omitted;
    3 "shortNames" List Text, AsSent;
    4 "kind" One Text, AsSent;
    5 "listKind" One Text, Omitted;
    6 "categories" List Text, AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_SPEC {
    1 "group" One Text, AsSent;
    3 "names" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_NAMES), AsSent;
    4 "scope" One Text, AsSent;
    7 "versions" List Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_VERSION), Null;
    9 "conversion" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_CONVERSION), AsSent;
    10 "preserveUnknownFields" One Bool, Omitted;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_STATUS {
    1 "conditions" List Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_CONDITION), Null;
    2 "acceptedNames" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_NAMES), AsSent;
    3 "storedVersions" List Text, Null;
    4 "observedGeneration" One Int, Omitted;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_DEFINITION_VERSION {
    1 "name" One Text, AsSent;
    2 "served" One Bool, AsSent;
    3 "storage" One Bool, AsSent;
    7 "deprecated" One Bool, Omitted;
    8 "deprecationWarning" One Text, AsSent;
    4 "schema" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_VALIDATION), AsSent;
    5 "subresources" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCES), AsSent;
    6 "additionalPrinterColumns" List Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_COLUMN_DEFINITION), AsSent;
    9 "selectableFields" List Object(&APIEXTENSIONS_V1_SELECTABLE_FIELD), AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCES {
    1 "status" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCE_STATUS), AsSent;
    2 "scale" One Object(&APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCE_SCALE), AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCE_SCALE {
    1 "specReplicasPath" One Text, AsSent;
    2 "statusReplicasPath" One Text, AsSent;
    3 "labelSelectorPath" One Text, AsSent;
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_SUBRESOURCE_STATUS {
}
APIEXTENSIONS_V1_CUSTOM_RESOURCE_VALIDATION {
    1 "openAPIV3Schema" One Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
}
APIEXTENSIONS_V1_EXTERNAL_DOCUMENTATION {
    1 "description" One Text, Omitted;
    2 "url" One Text, Omitted;
}
APIEXTENSIONS_V1_JSONSCHEMA_PROPS {
    1 "id" One Text, Omitted;
    2 "$schema" One Text, Omitted;
    3 "$ref" One Text, AsSent;
    4 "description" One Text, Omitted;
    5 "type" One Text, Omitted;
    6 "format" One Text, Omitted;
    7 "title" One Text, Omitted;
    8 "default" One Json, AsSent;
    9 "maximum" One Double, AsSent;
    10 "exclusiveMaximum" One Bool, Omitted;
    11 "minimum" One Double, AsSent;
    12 "exclusiveMinimum" One Bool, Omitted;
    13 "maxLength" One Int, AsSent;
    14 "minLength" One Int, AsSent;
    15 "pattern" One Text, Omitted;
    16 "maxItems" One Int, AsSent;
    17 "minItems" One Int, AsSent;
    18 "uniqueItems" One Bool, Omitted;
    19 "multipleOf" One Double, AsSent;
    20 "enum" List Json, AsSent;
    21 "maxProperties" One Int, AsSent;
    22 "minProperties" One Int, AsSent;
    23 "required" List Text, AsSent;
    24 "items" One SchemaOrSchemas(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    25 "allOf" List Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    26 "oneOf" List Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    27 "anyOf" List Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    28 "not" One Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    29 "properties" Map Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    30 "additionalProperties" One SchemaOrBool(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    31 "patternProperties" Map Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    32 "dependencies" Map SchemaOrTexts(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    33 "additionalItems" One SchemaOrBool(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    34 "definitions" Map Object(&APIEXTENSIONS_V1_JSONSCHEMA_PROPS), AsSent;
    35 "externalDocs" One Object(&APIEXTENSIONS_V1_EXTERNAL_DOCUMENTATION), AsSent;
    36 "example" One Json, AsSent;
    37 "nullable" One Bool, Omitted;
    38 "x-kubernetes-preserve-unknown-fields" One Bool, AsSent;
    39 "x-kubernetes-embedded-resource" One Bool, Omitted;
    40 "x-kubernetes-int-or-string" One Bool, Omitted;
    41 "x-kubernetes-list-map-keys" List Text, AsSent;
    42 "x-kubernetes-list-type" One Text, AsSent;
    43 "x-kubernetes-map-type" One Text, AsSent;
    44 "x-kubernetes-validations" List Object(&APIEXTENSIONS_V1_VALIDATION_RULE), AsSent;
}
APIEXTENSIONS_V1_SELECTABLE_FIELD {
    1 "jsonPath" One Text, AsSent;
}
APIEXTENSIONS_V1_SERVICE_REFERENCE {
    1 "namespace" One Text, AsSent;
    2 "name" One Text, AsSent;
    3 "path" One Text, AsSent;
    4 "port" One Int, AsSent;
}
APIEXTENSIONS_V1_VALIDATION_RULE {
    1 "rule" One Text, AsSent;
    2 "message" One Text, Omitted;
    3 "messageExpression" One Text, Omitted;
    4 "reason" One Text, AsSent;
    5 "fieldPath" One Text, Omitted;
    6 "optionalOldSelf" One Bool, AsSent;
}
APIEXTENSIONS_V1_WEBHOOK_CLIENT_CONFIG {
    3 "url" One Text, AsSent;
    1 "service" One Object(&APIEXTENSIONS_V1_SERVICE_REFERENCE), AsSent;
    2 "caBundle" One Base64, Omitted;
}
APIEXTENSIONS_V1_WEBHOOK_CONVERSION {
    2 "clientConfig" One Object(&APIEXTENSIONS_V1_WEBHOOK_CLIENT_CONFIG), AsSent;
    3 "conversionReviewVersions" List Text, Null;
}
APIREGISTRATION_V1_APISERVICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APIREGISTRATION_V1_APISERVICE_SPEC), AsSent;
    3 "status" One Object(&APIREGISTRATION_V1_APISERVICE_STATUS), AsSent;
}
APIREGISTRATION_V1_APISERVICE_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
APIREGISTRATION_V1_APISERVICE_SPEC {
    1 "service" One Object(&APIREGISTRATION_V1_SERVICE_REFERENCE), AsSent;
    2 "group" One Text, Omitted;
    3 "version" One Text, Omitted;
    4 "insecureSkipTLSVerify" One Bool, Omitted;
    5 "caBundle" One Base64, Omitted;
    7 "groupPriorityMinimum" One Int, AsSent;
    8 "versionPriority" One Int, AsSent;
}
APIREGISTRATION_V1_APISERVICE_STATUS {
    1 "conditions" List Object(&APIREGISTRATION_V1_APISERVICE_CONDITION), AsSent;
}
APIREGISTRATION_V1_SERVICE_REFERENCE {
    1 "namespace" One Text, Omitted;
    2 "name" One Text, Omitted;
    3 "port" One Int, AsSent;
}
APPS_V1_CONTROLLER_REVISION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "data" One Json, AsSent;
    3 "revision" One Int, AsSent;
}
APPS_V1_DAEMON_SET {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APPS_V1_DAEMON_SET_SPEC), AsSent;
    3 "status" One Object(&APPS_V1_DAEMON_SET_STATUS), AsSent;
}
APPS_V1_DAEMON_SET_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
APPS_V1_DAEMON_SET_SPEC {
    1 "selector" One Object(&META_V1_LABEL_SELECTOR), Null;
    2 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
    3 "updateStrategy" One Object(&APPS_V1_DAEMON_SET_UPDATE_STRATEGY), AsSent;
    4 "minReadySeconds" One Int, Omitted;
    6 "revisionHistoryLimit" One Int, AsSent;
}
APPS_V1_DAEMON_SET_STATUS {
    1 "currentNumberScheduled" One Int, AsSent;
    2 "numberMisscheduled" One Int, AsSent;
    3 "desiredNumberScheduled" One Int, AsSent;
    4 "numberReady" One Int, AsSent;
    5 "observedGeneration" One Int, Omitted;
    6 "updatedNumberScheduled" One Int, Omitted;
    7 "numberAvailable" One Int, Omitted;
    8 "numberUnavailable" One Int, Omitted;
    9 "collisionCount" One Int, AsSent;
    10 "conditions" List Object(&APPS_V1_DAEMON_SET_CONDITION), AsSent;
}
APPS_V1_DAEMON_SET_UPDATE_STRATEGY {
    1 "type" One Text, Omitted;
    2 "rollingUpdate" One Object(&APPS_V1_ROLLING_UPDATE_DAEMON_SET), AsSent;
}
APPS_V1_DEPLOYMENT {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APPS_V1_DEPLOYMENT_SPEC), AsSent;
    3 "status" One Object(&APPS_V1_DEPLOYMENT_STATUS), AsSent;
}
APPS_V1_DEPLOYMENT_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    6 "lastUpdateTime" One Time, AsSent;
    7 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
APPS_V1_DEPLOYMENT_SPEC {
    1 "replicas" One Int, AsSent;
    2 "selector" One Object(&META_V1_LABEL_SELECTOR), Null;
    3 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
    4 "strategy" One Object(&APPS_V1_DEPLOYMENT_STRATEGY), AsSent;
    5 "minReadySeconds" One Int, Omitted;
    6 "revisionHistoryLimit" One Int, AsSent;
    7 "paused" One Bool, Omitted;
    9 "progressDeadlineSeconds" One Int, AsSent;
}
APPS_V1_DEPLOYMENT_STATUS {
    1 "observedGeneration" One Int, Omitted;
    2 "replicas" One Int, Omitted;
    3 "updatedReplicas" One Int, Omitted;
    7 "readyReplicas" One Int, Omitted;
    4 "availableReplicas" One Int, Omitted;
    5 "unavailableReplicas" One Int, Omitted;
    9 "terminatingReplicas" One Int, AsSent;
    6 "conditions" List Object(&APPS_V1_DEPLOYMENT_CONDITION), AsSent;
    8 "collisionCount" One Int, AsSent;
}
APPS_V1_DEPLOYMENT_STRATEGY {
    1 "type" One Text, Omitted;
    2 "rollingUpdate" One Object(&APPS_V1_ROLLING_UPDATE_DEPLOYMENT), AsSent;
}
APPS_V1_REPLICA_SET {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APPS_V1_REPLICA_SET_SPEC), AsSent;
    3 "status" One Object(&APPS_V1_REPLICA_SET_STATUS), AsSent;
}
APPS_V1_REPLICA_SET_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
APPS_V1_REPLICA_SET_SPEC {
    1 "replicas" One Int, AsSent;
    4 "minReadySeconds" One Int, Omitted;
    2 "selector" One Object(&META_V1_LABEL_SELECTOR), Null;
    3 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
}
APPS_V1_REPLICA_SET_STATUS {
    1 "replicas" One Int, AsSent;
    2 "fullyLabeledReplicas" One Int, Omitted;
    4 "readyReplicas" One Int, Omitted;
    5 "availableReplicas" One Int, Omitted;
    7 "terminatingReplicas" One Int, AsSent;
    3 "observedGeneration" One Int, Omitted;
    6 "conditions" List Object(&APPS_V1_REPLICA_SET_CONDITION), AsSent;
}
APPS_V1_ROLLING_UPDATE_DAEMON_SET {
    1 "maxUnavailable" One IntOrString, AsSent;
    2 "maxSurge" One IntOrString, AsSent;
}
APPS_V1_ROLLING_UPDATE_DEPLOYMENT {
    1 "maxUnavailable" One IntOrString, AsSent;
    2 "maxSurge" One IntOrString, AsSent;
}
APPS_V1_ROLLING_UPDATE_STATEFUL_SET_STRATEGY {
    1 "partition" One Int, AsSent;
    2 "maxUnavailable" One IntOrString, AsSent;
}
APPS_V1_STATEFUL_SET {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&APPS_V1_STATEFUL_SET_SPEC), AsSent;
    3 "status" One Object(&APPS_V1_STATEFUL_SET_STATUS), AsSent;
}
APPS_V1_STATEFUL_SET_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
APPS_V1_STATEFUL_SET_ORDINALS {
    1 "start" One Int, AsSent;
}
APPS_V1_STATEFUL_SET_PERSISTENT_VOLUME_CLAIM_RETENTION_POLICY {
    1 "whenDeleted" One Text, Omitted;
    2 "whenScaled" One Text, Omitted;
}
APPS_V1_STATEFUL_SET_SPEC {
    1 "replicas" One Int, AsSent;
    2 "selector" One Object(&META_V1_LABEL_SELECTOR), Null;
    3 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
    4 "volumeClaimTemplates" List Claim(&CORE_V1_PERSISTENT_VOLUME_CLAIM), AsSent;
    5 "serviceName" One Text, AsSent;
    6 "podManagementPolicy" One Text, Omitted;
    7 "updateStrategy" One Object(&APPS_V1_STATEFUL_SET_UPDATE_STRATEGY), AsSent;
    8 "revisionHistoryLimit" One Int, AsSent;
    9 "minReadySeconds" One Int, Omitted;
    10 "persistentVolumeClaimRetentionPolicy" One Object(&APPS_V1_STATEFUL_SET_PERSISTENT_VOLUME_CLAIM_RETENTION_POLICY), AsSent;
    11 "ordinals" One Object(&APPS_V1_STATEFUL_SET_ORDINALS), AsSent;
}
APPS_V1_STATEFUL_SET_STATUS {
    1 "observedGeneration" One Int, Omitted;
    2 "replicas" One Int, AsSent;
    3 "readyReplicas" One Int, Omitted;
    4 "currentReplicas" One Int, Omitted;
    5 "updatedReplicas" One Int, Omitted;
    6 "currentRevision" One Text, Omitted;
    7 "updateRevision" One Text, Omitted;
    9 "collisionCount" One Int, AsSent;
    10 "conditions" List Object(&APPS_V1_STATEFUL_SET_CONDITION), AsSent;
    11 "availableReplicas" One Int, AsSent;
}
APPS_V1_STATEFUL_SET_UPDATE_STRATEGY {
    1 "type" One Text, Omitted;
    2 "rollingUpdate" One Object(&APPS_V1_ROLLING_UPDATE_STATEFUL_SET_STRATEGY), AsSent;
}
AUTOSCALING_V1_CROSS_VERSION_OBJECT_REFERENCE {
    1 "kind" One Text, AsSent;
    2 "name" One Text, AsSent;
    3 "apiVersion" One Text, Omitted;
}
AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER_SPEC), AsSent;
    3 "status" One Object(&AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER_STATUS), AsSent;
}
AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER_SPEC {
    1 "scaleTargetRef" One Object(&AUTOSCALING_V1_CROSS_VERSION_OBJECT_REFERENCE), AsSent;
    2 "minReplicas" One Int, AsSent;
    3 "maxReplicas" One Int, AsSent;
    4 "targetCPUUtilizationPercentage" One Int, AsSent;
}
AUTOSCALING_V1_HORIZONTAL_POD_AUTOSCALER_STATUS {
    1 "observedGeneration" One Int, AsSent;
    2 "lastScaleTime" One Time, AsSent;
    3 "currentReplicas" One Int, AsSent;
    4 "desiredReplicas" One Int, AsSent;
    5 "currentCPUUtilizationPercentage" One Int, AsSent;
}
AUTOSCALING_V2_CONTAINER_RESOURCE_METRIC_SOURCE {
    1 "name" One Text, AsSent;
    2 "target" One Object(&AUTOSCALING_V2_METRIC_TARGET), AsSent;
    3 "container" One Text, AsSent;
}
AUTOSCALING_V2_CONTAINER_RESOURCE_METRIC_STATUS {
    1 "name" One Text, AsSent;
    2 "current" One Object(&AUTOSCALING_V2_METRIC_VALUE_STATUS), AsSent;
    3 "container" One Text, AsSent;
}
AUTOSCALING_V2_CROSS_VERSION_OBJECT_REFERENCE {
    1 "kind" One Text, AsSent;
    2 "name" One Text, AsSent;
    3 "apiVersion" One Text, Omitted;
}
AUTOSCALING_V2_EXTERNAL_METRIC_SOURCE {
    1 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
    2 "target" One Object(&AUTOSCALING_V2_METRIC_TARGET), AsSent;
}
AUTOSCALING_V2_EXTERNAL_METRIC_STATUS {
    1 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
    2 "current" One Object(&AUTOSCALING_V2_METRIC_VALUE_STATUS), AsSent;
}
AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_SPEC), AsSent;
    3 "status" One Object(&AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_STATUS), AsSent;
}
AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_BEHAVIOR {
    1 "scaleUp" One Object(&AUTOSCALING_V2_HPASCALING_RULES), AsSent;
    2 "scaleDown" One Object(&AUTOSCALING_V2_HPASCALING_RULES), AsSent;
}
AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
    6 "observedGeneration" One Int, AsSent;
}
AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_SPEC {
    1 "scaleTargetRef" One Object(&AUTOSCALING_V2_CROSS_VERSION_OBJECT_REFERENCE), AsSent;
    2 "minReplicas" One Int, AsSent;
    3 "maxReplicas" One Int, AsSent;
    4 "metrics" List Object(&AUTOSCALING_V2_METRIC_SPEC), AsSent;
    5 "behavior" One Object(&AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_BEHAVIOR), AsSent;
}
AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_STATUS {
    1 "observedGeneration" One Int, AsSent;
    2 "lastScaleTime" One Time, AsSent;
    3 "currentReplicas" One Int, Omitted;
    4 "desiredReplicas" One Int, AsSent;
    5 "currentMetrics" List Object(&AUTOSCALING_V2_METRIC_STATUS), Null;
    6 "conditions" List Object(&AUTOSCALING_V2_HORIZONTAL_POD_AUTOSCALER_CONDITION), AsSent;
}
AUTOSCALING_V2_HPASCALING_POLICY {
    1 "type" One Text, AsSent;
    2 "value" One Int, AsSent;
    3 "periodSeconds" One Int, AsSent;
}
AUTOSCALING_V2_HPASCALING_RULES {
    3 "stabilizationWindowSeconds" One Int, AsSent;
    1 "selectPolicy" One Text, AsSent;
    2 "policies" List Object(&AUTOSCALING_V2_HPASCALING_POLICY), AsSent;
    4 "tolerance" One Quantity, AsSent;
}
AUTOSCALING_V2_METRIC_IDENTIFIER {
    1 "name" One Text, AsSent;
    2 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
}
AUTOSCALING_V2_METRIC_SPEC {
    1 "type" One Text, AsSent;
    2 "object" One Object(&AUTOSCALING_V2_OBJECT_METRIC_SOURCE), AsSent;
    3 "pods" One Object(&AUTOSCALING_V2_PODS_METRIC_SOURCE), AsSent;
    4 "resource" One Object(&AUTOSCALING_V2_RESOURCE_METRIC_SOURCE), AsSent;
    7 "containerResource" One Object(&AUTOSCALING_V2_CONTAINER_RESOURCE_METRIC_SOURCE), AsSent;
    5 "external" One Object(&AUTOSCALING_V2_EXTERNAL_METRIC_SOURCE), AsSent;
}
AUTOSCALING_V2_METRIC_STATUS {
    1 "type" One Text, AsSent;
    2 "object" One Object(&AUTOSCALING_V2_OBJECT_METRIC_STATUS), AsSent;
    3 "pods" One Object(&AUTOSCALING_V2_PODS_METRIC_STATUS), AsSent;
    4 "resource" One Object(&AUTOSCALING_V2_RESOURCE_METRIC_STATUS), AsSent;
    7 "containerResource" One Object(&AUTOSCALING_V2_CONTAINER_RESOURCE_METRIC_STATUS), AsSent;
    5 "external" One Object(&AUTOSCALING_V2_EXTERNAL_METRIC_STATUS), AsSent;
}
AUTOSCALING_V2_METRIC_TARGET {
    1 "type" One Text, AsSent;
    2 "value" One Quantity, AsSent;
    3 "averageValue" One Quantity, AsSent;
    4 "averageUtilization" One Int, AsSent;
}
AUTOSCALING_V2_METRIC_VALUE_STATUS {
    1 "value" One Quantity, AsSent;
    2 "averageValue" One Quantity, AsSent;
    3 "averageUtilization" One Int, AsSent;
}
AUTOSCALING_V2_OBJECT_METRIC_SOURCE {
    1 "describedObject" One Object(&AUTOSCALING_V2_CROSS_VERSION_OBJECT_REFERENCE), AsSent;
    2 "target" One Object(&AUTOSCALING_V2_METRIC_TARGET), AsSent;
    3 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
}
AUTOSCALING_V2_OBJECT_METRIC_STATUS {
    1 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
    2 "current" One Object(&AUTOSCALING_V2_METRIC_VALUE_STATUS), AsSent;
    3 "describedObject" One Object(&AUTOSCALING_V2_CROSS_VERSION_OBJECT_REFERENCE), AsSent;
}
AUTOSCALING_V2_PODS_METRIC_SOURCE {
    1 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
    2 "target" One Object(&AUTOSCALING_V2_METRIC_TARGET), AsSent;
}
AUTOSCALING_V2_PODS_METRIC_STATUS {
    1 "metric" One Object(&AUTOSCALING_V2_METRIC_IDENTIFIER), AsSent;
    2 "current" One Object(&AUTOSCALING_V2_METRIC_VALUE_STATUS), AsSent;
}
AUTOSCALING_V2_RESOURCE_METRIC_SOURCE {
    1 "name" One Text, AsSent;
    2 "target" One Object(&AUTOSCALING_V2_METRIC_TARGET), AsSent;
}
AUTOSCALING_V2_RESOURCE_METRIC_STATUS {
    1 "name" One Text, AsSent;
    2 "current" One Object(&AUTOSCALING_V2_METRIC_VALUE_STATUS), AsSent;
}
BATCH_V1_CRON_JOB {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&BATCH_V1_CRON_JOB_SPEC), AsSent;
    3 "status" One Object(&BATCH_V1_CRON_JOB_STATUS), AsSent;
}
BATCH_V1_CRON_JOB_SPEC {
    1 "schedule" One Text, AsSent;
    8 "timeZone" One Text, AsSent;
    2 "startingDeadlineSeconds" One Int, AsSent;
    3 "concurrencyPolicy" One Text, Omitted;
    4 "suspend" One Bool, AsSent;
    5 "jobTemplate" One Object(&BATCH_V1_JOB_TEMPLATE_SPEC), AsSent;
    6 "successfulJobsHistoryLimit" One Int, AsSent;
    7 "failedJobsHistoryLimit" One Int, AsSent;
}
BATCH_V1_CRON_JOB_STATUS {
    1 "active" List Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    4 "lastScheduleTime" One Time, AsSent;
    5 "lastSuccessfulTime" One Time, AsSent;
}
BATCH_V1_JOB {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&BATCH_V1_JOB_SPEC), AsSent;
    3 "status" One Object(&BATCH_V1_JOB_STATUS), AsSent;
}
BATCH_V1_JOB_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastProbeTime" One Time, AsSent;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, Omitted;
    6 "message" One Text, Omitted;
}
BATCH_V1_JOB_SCHEDULING_CONFIGURATION {
    1 "schedulingPolicy" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SCHEDULING_POLICY), AsSent;
    2 "schedulingConstraints" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SCHEDULING_CONSTRAINTS), AsSent;
    3 "disruptionMode" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_DISRUPTION_MODE), AsSent;
    4 "resourceClaims" List Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_RESOURCE_CLAIM), AsSent;
}
BATCH_V1_JOB_SPEC {
    1 "parallelism" One Int, AsSent;
    2 "completions" One Int, AsSent;
    3 "activeDeadlineSeconds" One Int, AsSent;
    11 "podFailurePolicy" One Object(&BATCH_V1_POD_FAILURE_POLICY), AsSent;
    16 "successPolicy" One Object(&BATCH_V1_SUCCESS_POLICY), AsSent;
    7 "backoffLimit" One Int, AsSent;
    12 "backoffLimitPerIndex" One Int, AsSent;
    13 "maxFailedIndexes" One Int, AsSent;
    4 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    5 "manualSelector" One Bool, AsSent;
    6 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
    8 "ttlSecondsAfterFinished" One Int, AsSent;
    9 "completionMode" One Text, AsSent;
    10 "suspend" One Bool, AsSent;
    14 "podReplacementPolicy" One Text, AsSent;
    15 "managedBy" One Text, AsSent;
    17 "scheduling" One Object(&BATCH_V1_JOB_SCHEDULING_CONFIGURATION), AsSent;
}
BATCH_V1_JOB_STATUS {
    1 "conditions" List Object(&BATCH_V1_JOB_CONDITION), AsSent;
    2 "startTime" One Time, AsSent;
    3 "completionTime" One Time, AsSent;
    4 "active" One Int, Omitted;
    5 "succeeded" One Int, Omitted;
    6 "failed" One Int, Omitted;
    11 "terminating" One Int, AsSent;
    7 "completedIndexes" One Text, Omitted;
    10 "failedIndexes" One Text, AsSent;
    8 "uncountedTerminatedPods" One Object(&BATCH_V1_UNCOUNTED_TERMINATED_PODS), AsSent;
    9 "ready" One Int, AsSent;
}
BATCH_V1_JOB_TEMPLATE_SPEC {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&BATCH_V1_JOB_SPEC), AsSent;
}
BATCH_V1_POD_FAILURE_POLICY {
    1 "rules" List Object(&BATCH_V1_POD_FAILURE_POLICY_RULE), Null;
}
BATCH_V1_POD_FAILURE_POLICY_ON_EXIT_CODES_REQUIREMENT {
    1 "containerName" One Text, AsSent, since 31;
    2 "operator" One Text, AsSent;
    3 "values" List Int, Null;
}
BATCH_V1_POD_FAILURE_POLICY_ON_POD_CONDITIONS_PATTERN {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
}
BATCH_V1_POD_FAILURE_POLICY_RULE {
    1 "action" One Text, AsSent;
    2 "onExitCodes" One Object(&BATCH_V1_POD_FAILURE_POLICY_ON_EXIT_CODES_REQUIREMENT), AsSent, since 31;
    3 "onPodConditions" List Object(&BATCH_V1_POD_FAILURE_POLICY_ON_POD_CONDITIONS_PATTERN), AsSent, since 31;
}
BATCH_V1_SUCCESS_POLICY {
    1 "rules" List Object(&BATCH_V1_SUCCESS_POLICY_RULE), Null;
}
BATCH_V1_SUCCESS_POLICY_RULE {
    1 "succeededIndexes" One Text, AsSent;
    2 "succeededCount" One Int, AsSent;
}
BATCH_V1_UNCOUNTED_TERMINATED_PODS {
    1 "succeeded" List Text, AsSent;
    2 "failed" List Text, AsSent;
}
CERTIFICATES_V1BETA1_CLUSTER_TRUST_BUNDLE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CERTIFICATES_V1BETA1_CLUSTER_TRUST_BUNDLE_SPEC), AsSent;
}
CERTIFICATES_V1BETA1_CLUSTER_TRUST_BUNDLE_SPEC {
    1 "signerName" One Text, Omitted;
    2 "trustBundle" One Text, AsSent;
}
CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST_SPEC), AsSent;
    3 "status" One Object(&CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST_STATUS), AsSent;
}
CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST_SPEC {
    1 "signerName" One Text, AsSent;
    2 "podName" One Text, AsSent;
    3 "podUID" One Text, AsSent;
    4 "serviceAccountName" One Text, AsSent;
    5 "serviceAccountUID" One Text, AsSent;
    6 "nodeName" One Text, AsSent;
    7 "nodeUID" One Text, AsSent;
    8 "maxExpirationSeconds" One Int, AsSent;
    9 "pkixPublicKey" One Base64, Null;
    10 "proofOfPossession" One Base64, Null;
    12 "stubPKCS10Request" One Base64, Null, since 36;
    11 "unverifiedUserAnnotations" Map Text, AsSent;
}
CERTIFICATES_V1BETA1_POD_CERTIFICATE_REQUEST_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
    2 "certificateChain" One Text, Omitted;
    4 "notBefore" One Time, AsSent;
    5 "beginRefreshAt" One Time, AsSent;
    6 "notAfter" One Time, AsSent;
}
CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_SPEC), AsSent;
    3 "status" One Object(&CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_STATUS), AsSent;
}
CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_CONDITION {
    1 "type" One Text, AsSent;
    6 "status" One Text, AsSent;
    2 "reason" One Text, Omitted;
    3 "message" One Text, Omitted;
    4 "lastUpdateTime" One Time, AsSent;
    5 "lastTransitionTime" One Time, AsSent;
}
CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_SPEC {
    1 "request" One Base64, Null;
    7 "signerName" One Text, AsSent;
    8 "expirationSeconds" One Int, AsSent;
    5 "usages" List Text, AsSent;
    2 "username" One Text, Omitted;
    3 "uid" One Text, Omitted;
    4 "groups" List Text, AsSent;
    6 "extra" Map Texts, AsSent;
}
CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_STATUS {
    1 "conditions" List Object(&CERTIFICATES_V1_CERTIFICATE_SIGNING_REQUEST_CONDITION), AsSent;
    2 "certificate" One Base64, Omitted;
}
CERTIFICATES_V1_CLUSTER_TRUST_BUNDLE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CERTIFICATES_V1_CLUSTER_TRUST_BUNDLE_SPEC), AsSent;
}
CERTIFICATES_V1_CLUSTER_TRUST_BUNDLE_SPEC {
    1 "signerName" One Text, Omitted;
    2 "trustBundle" One Text, AsSent;
}
CERTIFICATES_V1_POD_CERTIFICATE_REQUEST {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CERTIFICATES_V1_POD_CERTIFICATE_REQUEST_SPEC), AsSent;
    3 "status" One Object(&CERTIFICATES_V1_POD_CERTIFICATE_REQUEST_STATUS), AsSent;
}
CERTIFICATES_V1_POD_CERTIFICATE_REQUEST_SPEC {
    1 "signerName" One Text, AsSent;
    2 "podName" One Text, AsSent;
    3 "podUID" One Text, AsSent;
    4 "serviceAccountName" One Text, AsSent;
    5 "serviceAccountUID" One Text, AsSent;
    6 "nodeName" One Text, AsSent;
    7 "nodeUID" One Text, AsSent;
    8 "maxExpirationSeconds" One Int, AsSent;
    12 "stubPKCS10Request" One Base64, Null;
    11 "unverifiedUserAnnotations" Map Text, AsSent;
}
CERTIFICATES_V1_POD_CERTIFICATE_REQUEST_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
    2 "certificateChain" One Text, Omitted;
    4 "notBefore" One Time, AsSent;
    5 "beginRefreshAt" One Time, AsSent;
    6 "notAfter" One Time, AsSent;
}
COORDINATION_V1BETA1_LEASE_CANDIDATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&COORDINATION_V1BETA1_LEASE_CANDIDATE_SPEC), AsSent;
}
COORDINATION_V1BETA1_LEASE_CANDIDATE_SPEC {
    1 "leaseName" One Text, AsSent;
    2 "pingTime" One MicroTime, AsSent;
    3 "renewTime" One MicroTime, AsSent;
    4 "binaryVersion" One Text, AsSent;
    5 "emulationVersion" One Text, Omitted;
    6 "strategy" One Text, Omitted;
}
COORDINATION_V1_LEASE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&COORDINATION_V1_LEASE_SPEC), AsSent;
}
COORDINATION_V1_LEASE_SPEC {
    1 "holderIdentity" One Text, AsSent;
    2 "leaseDurationSeconds" One Int, AsSent;
    3 "acquireTime" One MicroTime, AsSent;
    4 "renewTime" One MicroTime, AsSent;
    5 "leaseTransitions" One Int, AsSent;
    6 "strategy" One Text, AsSent;
    7 "preferredHolder" One Text, AsSent;
}
CORE_V1_AFFINITY {
    1 "nodeAffinity" One Object(&CORE_V1_NODE_AFFINITY), AsSent;
    2 "podAffinity" One Object(&CORE_V1_POD_AFFINITY), AsSent;
    3 "podAntiAffinity" One Object(&CORE_V1_POD_ANTI_AFFINITY), AsSent;
}
CORE_V1_APP_ARMOR_PROFILE {
    1 "type" One Text, AsSent;
    2 "localhostProfile" One Text, AsSent;
}
CORE_V1_ATTACHED_VOLUME {
    1 "name" One Text, AsSent;
    2 "devicePath" One Text, AsSent;
}
CORE_V1_AWSELASTIC_BLOCK_STORE_VOLUME_SOURCE {
    1 "volumeID" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "partition" One Int, Omitted;
    4 "readOnly" One Bool, Omitted;
}
CORE_V1_AZURE_DISK_VOLUME_SOURCE {
    1 "diskName" One Text, AsSent;
    2 "diskURI" One Text, AsSent;
    3 "cachingMode" One Text, AsSent;
    4 "fsType" One Text, AsSent;
    5 "readOnly" One Bool, AsSent;
    6 "kind" One Text, AsSent;
}
CORE_V1_AZURE_FILE_PERSISTENT_VOLUME_SOURCE {
    1 "secretName" One Text, AsSent;
    2 "shareName" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
    4 "secretNamespace" One Text, Null;
}
CORE_V1_AZURE_FILE_VOLUME_SOURCE {
    1 "secretName" One Text, AsSent;
    2 "shareName" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
}
CORE_V1_CAPABILITIES {
    1 "add" List Text, AsSent;
    2 "drop" List Text, AsSent;
}
CORE_V1_CEPH_FSPERSISTENT_VOLUME_SOURCE {
    1 "monitors" List Text, Null;
    2 "path" One Text, Omitted;
    3 "user" One Text, Omitted;
    4 "secretFile" One Text, Omitted;
    5 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    6 "readOnly" One Bool, Omitted;
}
CORE_V1_CEPH_FSVOLUME_SOURCE {
    1 "monitors" List Text, Null;
    2 "path" One Text, Omitted;
    3 "user" One Text, Omitted;
    4 "secretFile" One Text, Omitted;
    5 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    6 "readOnly" One Bool, Omitted;
}
CORE_V1_CINDER_PERSISTENT_VOLUME_SOURCE {
    1 "volumeID" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "readOnly" One Bool, Omitted;
    4 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
}
CORE_V1_CINDER_VOLUME_SOURCE {
    1 "volumeID" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "readOnly" One Bool, Omitted;
    4 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
}
CORE_V1_CLIENT_IPCONFIG {
    1 "timeoutSeconds" One Int, AsSent;
}
CORE_V1_CLUSTER_TRUST_BUNDLE_PROJECTION {
    1 "name" One Text, AsSent;
    2 "signerName" One Text, AsSent;
    3 "labelSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    5 "optional" One Bool, AsSent;
    4 "path" One Text, AsSent;
    6 "user" One Int, AsSent;
}
CORE_V1_COMPONENT_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "message" One Text, Omitted;
    4 "error" One Text, Omitted;
}
CORE_V1_COMPONENT_STATUS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "conditions" List Object(&CORE_V1_COMPONENT_CONDITION), AsSent;
}
CORE_V1_CONFIG_MAP {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    4 "immutable" One Bool, AsSent;
    2 "data" Map Text, AsSent;
    3 "binaryData" Map Base64, AsSent;
}
CORE_V1_CONFIG_MAP_ENV_SOURCE {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "optional" One Bool, AsSent;
}
CORE_V1_CONFIG_MAP_KEY_SELECTOR {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "key" One Text, AsSent;
    3 "optional" One Bool, AsSent;
}
CORE_V1_CONFIG_MAP_NODE_CONFIG_SOURCE {
    1 "namespace" One Text, AsSent;
    2 "name" One Text, AsSent;
    3 "uid" One Text, Omitted;
    4 "resourceVersion" One Text, Omitted;
    5 "kubeletConfigKey" One Text, AsSent;
}
CORE_V1_CONFIG_MAP_PROJECTION {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "items" List Object(&CORE_V1_KEY_TO_PATH), AsSent;
    4 "optional" One Bool, AsSent;
}
CORE_V1_CONFIG_MAP_VOLUME_SOURCE {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "items" List Object(&CORE_V1_KEY_TO_PATH), AsSent;
    3 "defaultMode" One Int, AsSent;
    4 "optional" One Bool, AsSent;
    5 "defaultUser" One Int, AsSent;
}
CORE_V1_CONTAINER {
    1 "name" One Text, AsSent;
    2 "image" One Text, Omitted;
    3 "command" List Text, AsSent;
    4 "args" List Text, AsSent;
    5 "workingDir" One Text, Omitted;
    6 "ports" List Object(&CORE_V1_CONTAINER_PORT), AsSent;
    19 "envFrom" List Object(&CORE_V1_ENV_FROM_SOURCE), AsSent;
    7 "env" List Object(&CORE_V1_ENV_VAR), AsSent;
    8 "resources" One Object(&CORE_V1_RESOURCE_REQUIREMENTS), AsSent;
    23 "resizePolicy" List Object(&CORE_V1_CONTAINER_RESIZE_POLICY), AsSent;
    24 "restartPolicy" One Text, AsSent;
    25 "restartPolicyRules" List Object(&CORE_V1_CONTAINER_RESTART_RULE), AsSent;
    9 "volumeMounts" List Object(&CORE_V1_VOLUME_MOUNT), AsSent;
    21 "volumeDevices" List Object(&CORE_V1_VOLUME_DEVICE), AsSent;
    10 "livenessProbe" One Object(&CORE_V1_PROBE), AsSent;
    11 "readinessProbe" One Object(&CORE_V1_PROBE), AsSent;
    22 "startupProbe" One Object(&CORE_V1_PROBE), AsSent;
    12 "lifecycle" One Object(&CORE_V1_LIFECYCLE), AsSent;
    13 "terminationMessagePath" One Text, Omitted;
    20 "terminationMessagePolicy" One Text, Omitted;
    14 "imagePullPolicy" One Text, Omitted;
    15 "securityContext" One Object(&CORE_V1_SECURITY_CONTEXT), AsSent;
    16 "stdin" One Bool, Omitted;
    17 "stdinOnce" One Bool, Omitted;
    18 "tty" One Bool, Omitted;
}
CORE_V1_CONTAINER_EXTENDED_RESOURCE_REQUEST {
    1 "containerName" One Text, AsSent;
    2 "resourceName" One Text, AsSent;
    3 "requestName" One Text, AsSent;
}
CORE_V1_CONTAINER_IMAGE {
    1 "names" List Text, Null;
    2 "sizeBytes" One Int, Omitted;
}
CORE_V1_CONTAINER_PORT {
    1 "name" One Text, Omitted;
    2 "hostPort" One Int, Omitted;
    3 "containerPort" One Int, AsSent;
    4 "protocol" One Text, Omitted;
    5 "hostIP" One Text, Omitted;
}
CORE_V1_CONTAINER_RESIZE_POLICY {
    1 "resourceName" One Text, AsSent;
    2 "restartPolicy" One Text, AsSent;
}
CORE_V1_CONTAINER_RESTART_RULE {
    1 "action" One Text, Omitted;
    2 "exitCodes" One Object(&CORE_V1_CONTAINER_RESTART_RULE_ON_EXIT_CODES), AsSent;
}
CORE_V1_CONTAINER_RESTART_RULE_ON_EXIT_CODES {
    1 "operator" One Text, Omitted;
    2 "values" List Int, AsSent;
}
CORE_V1_CONTAINER_STATE {
    1 "waiting" One Object(&CORE_V1_CONTAINER_STATE_WAITING), AsSent;
    2 "running" One Object(&CORE_V1_CONTAINER_STATE_RUNNING), AsSent;
    3 "terminated" One Object(&CORE_V1_CONTAINER_STATE_TERMINATED), AsSent;
}
CORE_V1_CONTAINER_STATE_RUNNING {
    1 "startedAt" One Time, AsSent;
}
CORE_V1_CONTAINER_STATE_TERMINATED {
    1 "exitCode" One Int, AsSent;
    2 "signal" One Int, Omitted;
    3 "reason" One Text, Omitted;
    4 "message" One Text, Omitted;
    5 "startedAt" One Time, AsSent;
    6 "finishedAt" One Time, AsSent;
    7 "containerID" One Text, Omitted;
}
CORE_V1_CONTAINER_STATE_WAITING {
    1 "reason" One Text, Omitted;
    2 "message" One Text, Omitted;
}
CORE_V1_CONTAINER_STATUS {
    1 "name" One Text, AsSent;
    2 "state" One Object(&CORE_V1_CONTAINER_STATE), AsSent;
    3 "lastState" One Object(&CORE_V1_CONTAINER_STATE), AsSent;
    4 "ready" One Bool, AsSent;
    5 "restartCount" One Int, AsSent;
    6 "image" One Text, AsSent;
    7 "imageID" One Text, AsSent;
    8 "containerID" One Text, Omitted;
    9 "started" One Bool, AsSent;
    10 "allocatedResources" Map Quantity, AsSent;
    11 "resources" One Object(&CORE_V1_RESOURCE_REQUIREMENTS), AsSent;
    12 "volumeMounts" List Object(&CORE_V1_VOLUME_MOUNT_STATUS), AsSent;
    13 "user" One Object(&CORE_V1_CONTAINER_USER), AsSent;
    14 "allocatedResourcesStatus" List Object(&CORE_V1_RESOURCE_STATUS), AsSent;
    15 "stopSignal" One Text, AsSent;
}
CORE_V1_CONTAINER_USER {
    1 "linux" One Object(&CORE_V1_LINUX_CONTAINER_USER), AsSent;
}
CORE_V1_CSIPERSISTENT_VOLUME_SOURCE {
    1 "driver" One Text, AsSent;
    2 "volumeHandle" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
    4 "fsType" One Text, Omitted;
    5 "volumeAttributes" Map Text, AsSent;
    6 "controllerPublishSecretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    7 "nodeStageSecretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    8 "nodePublishSecretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    9 "controllerExpandSecretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    10 "nodeExpandSecretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
}
CORE_V1_CSIVOLUME_SOURCE {
    1 "driver" One Text, AsSent;
    2 "readOnly" One Bool, AsSent;
    3 "fsType" One Text, AsSent;
    4 "volumeAttributes" Map Text, AsSent;
    5 "nodePublishSecretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
}
CORE_V1_DAEMON_ENDPOINT {
    1 "Port" One Int, AsSent;
}
CORE_V1_DOWNWARD_APIPROJECTION {
    1 "items" List Object(&CORE_V1_DOWNWARD_APIVOLUME_FILE), AsSent;
}
CORE_V1_DOWNWARD_APIVOLUME_FILE {
    1 "path" One Text, AsSent;
    2 "fieldRef" One Object(&CORE_V1_OBJECT_FIELD_SELECTOR), AsSent;
    3 "resourceFieldRef" One Object(&CORE_V1_RESOURCE_FIELD_SELECTOR), AsSent;
    4 "mode" One Int, AsSent;
    5 "user" One Int, AsSent;
}
CORE_V1_DOWNWARD_APIVOLUME_SOURCE {
    1 "items" List Object(&CORE_V1_DOWNWARD_APIVOLUME_FILE), AsSent;
    2 "defaultMode" One Int, AsSent;
    3 "defaultUser" One Int, AsSent;
}
CORE_V1_EMPTY_DIR_VOLUME_SOURCE {
    1 "medium" One Text, Omitted;
    2 "sizeLimit" One Quantity, AsSent;
    3 "mode" One Int, AsSent;
}
CORE_V1_ENDPOINTS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "subsets" List Object(&CORE_V1_ENDPOINT_SUBSET), AsSent;
}
CORE_V1_ENDPOINT_ADDRESS {
    1 "ip" One Text, AsSent;
    3 "hostname" One Text, Omitted;
    4 "nodeName" One Text, AsSent;
    2 "targetRef" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
}
CORE_V1_ENDPOINT_PORT {
    1 "name" One Text, Omitted;
    2 "port" One Int, AsSent;
    3 "protocol" One Text, Omitted;
    4 "appProtocol" One Text, AsSent;
}
CORE_V1_ENDPOINT_SUBSET {
    1 "addresses" List Object(&CORE_V1_ENDPOINT_ADDRESS), AsSent;
    2 "notReadyAddresses" List Object(&CORE_V1_ENDPOINT_ADDRESS), AsSent;
    3 "ports" List Object(&CORE_V1_ENDPOINT_PORT), AsSent;
}
CORE_V1_ENV_FROM_SOURCE {
    1 "prefix" One Text, Omitted;
    2 "configMapRef" One Object(&CORE_V1_CONFIG_MAP_ENV_SOURCE), AsSent;
    3 "secretRef" One Object(&CORE_V1_SECRET_ENV_SOURCE), AsSent;
}
CORE_V1_ENV_VAR {
    1 "name" One Text, AsSent;
    2 "value" One Text, Omitted;
    3 "valueFrom" One Object(&CORE_V1_ENV_VAR_SOURCE), AsSent;
}
CORE_V1_ENV_VAR_SOURCE {
    1 "fieldRef" One Object(&CORE_V1_OBJECT_FIELD_SELECTOR), AsSent;
    2 "resourceFieldRef" One Object(&CORE_V1_RESOURCE_FIELD_SELECTOR), AsSent;
    3 "configMapKeyRef" One Object(&CORE_V1_CONFIG_MAP_KEY_SELECTOR), AsSent;
    4 "secretKeyRef" One Object(&CORE_V1_SECRET_KEY_SELECTOR), AsSent;
    5 "fileKeyRef" One Object(&CORE_V1_FILE_KEY_SELECTOR), AsSent;
}
CORE_V1_EPHEMERAL_CONTAINER {
    1 "" One Inline(&CORE_V1_EPHEMERAL_CONTAINER_COMMON), AsSent;
    2 "targetContainerName" One Text, Omitted;
}
CORE_V1_EPHEMERAL_CONTAINER_COMMON {
    1 "name" One Text, AsSent;
    2 "image" One Text, Omitted;
    3 "command" List Text, AsSent;
    4 "args" List Text, AsSent;
    5 "workingDir" One Text, Omitted;
    6 "ports" List Object(&CORE_V1_CONTAINER_PORT), AsSent;
    19 "envFrom" List Object(&CORE_V1_ENV_FROM_SOURCE), AsSent;
    7 "env" List Object(&CORE_V1_ENV_VAR), AsSent;
    8 "resources" One Object(&CORE_V1_RESOURCE_REQUIREMENTS), AsSent;
    23 "resizePolicy" List Object(&CORE_V1_CONTAINER_RESIZE_POLICY), AsSent;
    24 "restartPolicy" One Text, AsSent;
    25 "restartPolicyRules" List Object(&CORE_V1_CONTAINER_RESTART_RULE), AsSent;
    9 "volumeMounts" List Object(&CORE_V1_VOLUME_MOUNT), AsSent;
    21 "volumeDevices" List Object(&CORE_V1_VOLUME_DEVICE), AsSent;
    10 "livenessProbe" One Object(&CORE_V1_PROBE), AsSent;
    11 "readinessProbe" One Object(&CORE_V1_PROBE), AsSent;
    22 "startupProbe" One Object(&CORE_V1_PROBE), AsSent;
    12 "lifecycle" One Object(&CORE_V1_LIFECYCLE), AsSent;
    13 "terminationMessagePath" One Text, Omitted;
    20 "terminationMessagePolicy" One Text, Omitted;
    14 "imagePullPolicy" One Text, Omitted;
    15 "securityContext" One Object(&CORE_V1_SECURITY_CONTEXT), AsSent;
    16 "stdin" One Bool, Omitted;
    17 "stdinOnce" One Bool, Omitted;
    18 "tty" One Bool, Omitted;
}
CORE_V1_EPHEMERAL_VOLUME_SOURCE {
    1 "volumeClaimTemplate" One Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_TEMPLATE), AsSent;
}
CORE_V1_EVENT {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "involvedObject" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    3 "reason" One Text, Omitted;
    4 "message" One Text, Omitted;
    5 "source" One Object(&CORE_V1_EVENT_SOURCE), AsSent;
    6 "firstTimestamp" One Time, AsSent;
    7 "lastTimestamp" One Time, AsSent;
    8 "count" One Int, Omitted;
    9 "type" One Text, Omitted;
    10 "eventTime" One MicroTime, AsSent;
    11 "series" One Object(&CORE_V1_EVENT_SERIES), AsSent;
    12 "action" One Text, Omitted;
    13 "related" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    14 "reportingComponent" One Text, AsSent;
    15 "reportingInstance" One Text, AsSent;
}
CORE_V1_EVENT_SERIES {
    1 "count" One Int, Omitted;
    2 "lastObservedTime" One MicroTime, AsSent;
}
CORE_V1_EVENT_SOURCE {
    1 "component" One Text, Omitted;
    2 "host" One Text, Omitted;
}
CORE_V1_EVICTION_RESPONDER {
    1 "name" One Text, AsSent;
    2 "priority" One Int, Null;
}
CORE_V1_EXEC_ACTION {
    1 "command" List Text, AsSent;
}
CORE_V1_FCVOLUME_SOURCE {
    1 "targetWWNs" List Text, AsSent;
    2 "lun" One Int, AsSent;
    3 "fsType" One Text, Omitted;
    4 "readOnly" One Bool, Omitted;
    5 "wwids" List Text, AsSent;
}
CORE_V1_FILE_KEY_SELECTOR {
    1 "volumeName" One Text, AsSent;
    2 "path" One Text, AsSent;
    3 "key" One Text, AsSent;
    4 "optional" One Bool, AsSent;
}
CORE_V1_FLEX_PERSISTENT_VOLUME_SOURCE {
    1 "driver" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    4 "readOnly" One Bool, Omitted;
    5 "options" Map Text, AsSent;
}
CORE_V1_FLEX_VOLUME_SOURCE {
    1 "driver" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    4 "readOnly" One Bool, Omitted;
    5 "options" Map Text, AsSent;
}
CORE_V1_FLOCKER_VOLUME_SOURCE {
    1 "datasetName" One Text, Omitted;
    2 "datasetUUID" One Text, Omitted;
}
CORE_V1_GCEPERSISTENT_DISK_VOLUME_SOURCE {
    1 "pdName" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "partition" One Int, Omitted;
    4 "readOnly" One Bool, Omitted;
}
CORE_V1_GIT_REPO_VOLUME_SOURCE {
    1 "repository" One Text, AsSent;
    2 "revision" One Text, Omitted;
    3 "directory" One Text, Omitted;
}
CORE_V1_GLUSTERFS_PERSISTENT_VOLUME_SOURCE {
    1 "endpoints" One Text, AsSent;
    2 "path" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
    4 "endpointsNamespace" One Text, AsSent;
}
CORE_V1_GLUSTERFS_VOLUME_SOURCE {
    1 "endpoints" One Text, AsSent;
    2 "path" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
}
CORE_V1_GRPCACTION {
    1 "port" One Int, AsSent;
    2 "service" One Text, Null;
    3 "mode" One Text, AsSent;
}
CORE_V1_HOST_ALIAS {
    1 "ip" One Text, AsSent, since 31;
    2 "hostnames" List Text, AsSent;
}
CORE_V1_HOST_IP {
    1 "ip" One Text, AsSent, since 31;
}
CORE_V1_HOST_PATH_VOLUME_SOURCE {
    1 "path" One Text, AsSent;
    2 "type" One Text, AsSent;
}
CORE_V1_HTTPGET_ACTION {
    1 "path" One Text, Omitted;
    2 "port" One IntOrString, AsSent;
    3 "host" One Text, Omitted;
    4 "scheme" One Text, Omitted;
    5 "httpHeaders" List Object(&CORE_V1_HTTPHEADER), AsSent;
    6 "protocol" One Text, AsSent;
}
CORE_V1_HTTPHEADER {
    1 "name" One Text, AsSent;
    2 "value" One Text, AsSent;
}
CORE_V1_IMAGE_VOLUME_SOURCE {
    1 "reference" One Text, Omitted;
    2 "pullPolicy" One Text, Omitted;
}
CORE_V1_IMAGE_VOLUME_STATUS {
    1 "imageRef" One Text, Omitted;
}
CORE_V1_ISCSIPERSISTENT_VOLUME_SOURCE {
    1 "targetPortal" One Text, AsSent;
    2 "iqn" One Text, AsSent;
    3 "lun" One Int, AsSent;
    4 "iscsiInterface" One Text, Omitted;
    5 "fsType" One Text, Omitted;
    6 "readOnly" One Bool, Omitted;
    7 "portals" List Text, AsSent;
    8 "chapAuthDiscovery" One Bool, Omitted;
    11 "chapAuthSession" One Bool, Omitted;
    10 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    12 "initiatorName" One Text, AsSent;
}
CORE_V1_ISCSIVOLUME_SOURCE {
    1 "targetPortal" One Text, AsSent;
    2 "iqn" One Text, AsSent;
    3 "lun" One Int, AsSent;
    4 "iscsiInterface" One Text, Omitted;
    5 "fsType" One Text, Omitted;
    6 "readOnly" One Bool, Omitted;
    7 "portals" List Text, AsSent;
    8 "chapAuthDiscovery" One Bool, Omitted;
    11 "chapAuthSession" One Bool, Omitted;
    10 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    12 "initiatorName" One Text, AsSent;
}
CORE_V1_KEY_TO_PATH {
    1 "key" One Text, AsSent;
    2 "path" One Text, AsSent;
    3 "mode" One Int, AsSent;
    4 "user" One Int, AsSent;
}
CORE_V1_LIFECYCLE {
    1 "postStart" One Object(&CORE_V1_LIFECYCLE_HANDLER), AsSent;
    2 "preStop" One Object(&CORE_V1_LIFECYCLE_HANDLER), AsSent;
    3 "stopSignal" One Text, AsSent;
}
CORE_V1_LIFECYCLE_HANDLER {
    1 "exec" One Object(&CORE_V1_EXEC_ACTION), AsSent;
    2 "httpGet" One Object(&CORE_V1_HTTPGET_ACTION), AsSent;
    3 "tcpSocket" One Object(&CORE_V1_TCPSOCKET_ACTION), AsSent;
    4 "sleep" One Object(&CORE_V1_SLEEP_ACTION), AsSent;
}
CORE_V1_LIMIT_RANGE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_LIMIT_RANGE_SPEC), AsSent;
}
CORE_V1_LIMIT_RANGE_ITEM {
    1 "type" One Text, AsSent;
    2 "max" Map Quantity, AsSent;
    3 "min" Map Quantity, AsSent;
    4 "default" Map Quantity, AsSent;
    5 "defaultRequest" Map Quantity, AsSent;
    6 "maxLimitRequestRatio" Map Quantity, AsSent;
}
CORE_V1_LIMIT_RANGE_SPEC {
    1 "limits" List Object(&CORE_V1_LIMIT_RANGE_ITEM), Null;
}
CORE_V1_LINUX_CONTAINER_USER {
    1 "uid" One Int, AsSent;
    2 "gid" One Int, AsSent;
    3 "supplementalGroups" List Int, AsSent;
}
CORE_V1_LOAD_BALANCER_INGRESS {
    1 "ip" One Text, Omitted;
    2 "hostname" One Text, Omitted;
    3 "ipMode" One Text, AsSent;
    4 "ports" List Object(&CORE_V1_PORT_STATUS), AsSent;
}
CORE_V1_LOAD_BALANCER_STATUS {
    1 "ingress" List Object(&CORE_V1_LOAD_BALANCER_INGRESS), AsSent;
}
CORE_V1_LOCAL_OBJECT_REFERENCE {
    1 "name" One Text, Omitted;
}
CORE_V1_LOCAL_VOLUME_SOURCE {
    1 "path" One Text, AsSent;
    2 "fsType" One Text, AsSent;
}
CORE_V1_MODIFY_VOLUME_STATUS {
    1 "targetVolumeAttributesClassName" One Text, Omitted;
    2 "status" One Text, AsSent;
}
CORE_V1_NAMESPACE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_NAMESPACE_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_NAMESPACE_STATUS), AsSent;
}
CORE_V1_NAMESPACE_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, Omitted;
    6 "message" One Text, Omitted;
}
CORE_V1_NAMESPACE_SPEC {
    1 "finalizers" List Text, AsSent;
}
CORE_V1_NAMESPACE_STATUS {
    1 "phase" One Text, Omitted;
    2 "conditions" List Object(&CORE_V1_NAMESPACE_CONDITION), AsSent;
}
CORE_V1_NFSVOLUME_SOURCE {
    1 "server" One Text, AsSent;
    2 "path" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
}
CORE_V1_NODE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_NODE_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_NODE_STATUS), AsSent;
}
CORE_V1_NODE_ADDRESS {
    1 "type" One Text, AsSent;
    2 "address" One Text, AsSent;
}
CORE_V1_NODE_AFFINITY {
    1 "requiredDuringSchedulingIgnoredDuringExecution" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    2 "preferredDuringSchedulingIgnoredDuringExecution" List Object(&CORE_V1_PREFERRED_SCHEDULING_TERM), AsSent;
}
CORE_V1_NODE_ALLOCATABLE_MAPPED_RESOURCES {
    1 "name" One Text, AsSent;
    2 "quantity" One Quantity, Null;
}
CORE_V1_NODE_ALLOCATABLE_OVERHEAD_RESOURCES {
    1 "name" One Text, AsSent;
    2 "perPod" One Quantity, AsSent;
    3 "perContainer" One Quantity, AsSent;
}
CORE_V1_NODE_ALLOCATABLE_RESOURCE_CLAIM_STATUS {
    1 "resourceClaimName" One Text, AsSent;
    2 "containers" List Text, AsSent;
    4 "mapping" List Object(&CORE_V1_NODE_ALLOCATABLE_MAPPED_RESOURCES), AsSent;
    5 "overhead" List Object(&CORE_V1_NODE_ALLOCATABLE_OVERHEAD_RESOURCES), AsSent;
}
CORE_V1_NODE_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastHeartbeatTime" One Time, AsSent;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, Omitted;
    6 "message" One Text, Omitted;
}
CORE_V1_NODE_CONFIG_SOURCE {
    2 "configMap" One Object(&CORE_V1_CONFIG_MAP_NODE_CONFIG_SOURCE), AsSent;
}
CORE_V1_NODE_CONFIG_STATUS {
    1 "assigned" One Object(&CORE_V1_NODE_CONFIG_SOURCE), AsSent;
    2 "active" One Object(&CORE_V1_NODE_CONFIG_SOURCE), AsSent;
    3 "lastKnownGood" One Object(&CORE_V1_NODE_CONFIG_SOURCE), AsSent;
    4 "error" One Text, Omitted;
}
CORE_V1_NODE_DAEMON_ENDPOINTS {
    1 "kubeletEndpoint" One Object(&CORE_V1_DAEMON_ENDPOINT), AsSent;
}
CORE_V1_NODE_FEATURES {
    1 "supplementalGroupsPolicy" One Bool, AsSent;
}
CORE_V1_NODE_POD_PREEMPTION_POLICY {
    1 "disableResizePreemption" List Text, AsSent;
}
CORE_V1_NODE_RUNTIME_HANDLER {
    1 "name" One Text, AsSent;
    2 "features" One Object(&CORE_V1_NODE_RUNTIME_HANDLER_FEATURES), AsSent;
}
CORE_V1_NODE_RUNTIME_HANDLER_FEATURES {
    1 "recursiveReadOnlyMounts" One Bool, AsSent;
    2 "userNamespaces" One Bool, AsSent;
}
CORE_V1_NODE_SELECTOR {
    1 "nodeSelectorTerms" List Object(&CORE_V1_NODE_SELECTOR_TERM), Null;
}
CORE_V1_NODE_SELECTOR_REQUIREMENT {
    1 "key" One Text, AsSent;
    2 "operator" One Text, AsSent;
    3 "values" List Text, AsSent;
}
CORE_V1_NODE_SELECTOR_TERM {
    1 "matchExpressions" List Object(&CORE_V1_NODE_SELECTOR_REQUIREMENT), AsSent;
    2 "matchFields" List Object(&CORE_V1_NODE_SELECTOR_REQUIREMENT), AsSent;
}
CORE_V1_NODE_SPEC {
    1 "podCIDR" One Text, Omitted;
    7 "podCIDRs" List Text, AsSent;
    3 "providerID" One Text, Omitted;
    4 "unschedulable" One Bool, Omitted;
    5 "taints" List Object(&CORE_V1_TAINT), AsSent;
    6 "configSource" One Object(&CORE_V1_NODE_CONFIG_SOURCE), AsSent;
    2 "externalID" One Text, Omitted;
    8 "podPreemptionPolicy" One Object(&CORE_V1_NODE_POD_PREEMPTION_POLICY), AsSent;
}
CORE_V1_NODE_STATUS {
    1 "capacity" Map Quantity, AsSent;
    2 "allocatable" Map Quantity, AsSent;
    3 "phase" One Text, Omitted;
    4 "conditions" List Object(&CORE_V1_NODE_CONDITION), AsSent;
    5 "addresses" List Object(&CORE_V1_NODE_ADDRESS), AsSent;
    6 "daemonEndpoints" One Object(&CORE_V1_NODE_DAEMON_ENDPOINTS), AsSent;
    7 "nodeInfo" One Object(&CORE_V1_NODE_SYSTEM_INFO), AsSent;
    8 "images" List Object(&CORE_V1_CONTAINER_IMAGE), AsSent;
    9 "volumesInUse" List Text, AsSent;
    10 "volumesAttached" List Object(&CORE_V1_ATTACHED_VOLUME), AsSent;
    11 "config" One Object(&CORE_V1_NODE_CONFIG_STATUS), AsSent;
    12 "runtimeHandlers" List Object(&CORE_V1_NODE_RUNTIME_HANDLER), AsSent;
    13 "features" One Object(&CORE_V1_NODE_FEATURES), AsSent;
    14 "declaredFeatures" List Text, AsSent;
}
CORE_V1_NODE_SWAP_STATUS {
    1 "capacity" One Int, AsSent;
}
CORE_V1_NODE_SYSTEM_INFO {
    1 "machineID" One Text, AsSent;
    2 "systemUUID" One Text, AsSent;
    3 "bootID" One Text, AsSent;
    4 "kernelVersion" One Text, AsSent;
    5 "osImage" One Text, AsSent;
    6 "containerRuntimeVersion" One Text, AsSent;
    7 "kubeletVersion" One Text, AsSent;
    8 "kubeProxyVersion" One Text, AsSent;
    9 "operatingSystem" One Text, AsSent;
    10 "architecture" One Text, AsSent;
    11 "swap" One Object(&CORE_V1_NODE_SWAP_STATUS), AsSent;
    12 "runningInUserNamespace" One Bool, AsSent;
}
CORE_V1_OBJECT_FIELD_SELECTOR {
    1 "apiVersion" One Text, Omitted;
    2 "fieldPath" One Text, AsSent;
}
CORE_V1_OBJECT_REFERENCE {
    1 "kind" One Text, Omitted;
    2 "namespace" One Text, Omitted;
    3 "name" One Text, Omitted;
    4 "uid" One Text, Omitted;
    5 "apiVersion" One Text, Omitted;
    6 "resourceVersion" One Text, Omitted;
    7 "fieldPath" One Text, Omitted;
}
CORE_V1_PERSISTENT_VOLUME {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_PERSISTENT_VOLUME_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_PERSISTENT_VOLUME_STATUS), AsSent;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_STATUS), AsSent;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastProbeTime" One Time, AsSent;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, Omitted;
    6 "message" One Text, Omitted;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM_SPEC {
    1 "accessModes" List Text, AsSent;
    4 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "resources" One Object(&CORE_V1_VOLUME_RESOURCE_REQUIREMENTS), AsSent;
    3 "volumeName" One Text, Omitted;
    5 "storageClassName" One Text, AsSent;
    6 "volumeMode" One Text, AsSent;
    7 "dataSource" One Object(&CORE_V1_TYPED_LOCAL_OBJECT_REFERENCE), AsSent;
    8 "dataSourceRef" One Object(&CORE_V1_TYPED_OBJECT_REFERENCE), AsSent;
    9 "volumeAttributesClassName" One Text, AsSent;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM_STATUS {
    1 "phase" One Text, Omitted;
    2 "accessModes" List Text, AsSent;
    3 "capacity" Map Quantity, AsSent;
    4 "conditions" List Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_CONDITION), AsSent;
    5 "allocatedResources" Map Quantity, AsSent;
    7 "allocatedResourceStatuses" Map Text, AsSent;
    8 "currentVolumeAttributesClassName" One Text, AsSent;
    9 "modifyVolumeStatus" One Object(&CORE_V1_MODIFY_VOLUME_STATUS), AsSent;
    10 "healthStatus" One Object(&CORE_V1_VOLUME_HEALTH_STATUS), AsSent;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM_TEMPLATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_SPEC), AsSent;
}
CORE_V1_PERSISTENT_VOLUME_CLAIM_VOLUME_SOURCE {
    1 "claimName" One Text, AsSent;
    2 "readOnly" One Bool, Omitted;
}
CORE_V1_PERSISTENT_VOLUME_SOURCE {
    1 "gcePersistentDisk" One Object(&CORE_V1_GCEPERSISTENT_DISK_VOLUME_SOURCE), AsSent;
    2 "awsElasticBlockStore" One Object(&CORE_V1_AWSELASTIC_BLOCK_STORE_VOLUME_SOURCE), AsSent;
    3 "hostPath" One Object(&CORE_V1_HOST_PATH_VOLUME_SOURCE), AsSent;
    4 "glusterfs" One Object(&CORE_V1_GLUSTERFS_PERSISTENT_VOLUME_SOURCE), AsSent;
    5 "nfs" One Object(&CORE_V1_NFSVOLUME_SOURCE), AsSent;
    6 "rbd" One Object(&CORE_V1_RBDPERSISTENT_VOLUME_SOURCE), AsSent;
    7 "iscsi" One Object(&CORE_V1_ISCSIPERSISTENT_VOLUME_SOURCE), AsSent;
    8 "cinder" One Object(&CORE_V1_CINDER_PERSISTENT_VOLUME_SOURCE), AsSent;
    9 "cephfs" One Object(&CORE_V1_CEPH_FSPERSISTENT_VOLUME_SOURCE), AsSent;
    10 "fc" One Object(&CORE_V1_FCVOLUME_SOURCE), AsSent;
    11 "flocker" One Object(&CORE_V1_FLOCKER_VOLUME_SOURCE), AsSent;
    12 "flexVolume" One Object(&CORE_V1_FLEX_PERSISTENT_VOLUME_SOURCE), AsSent;
    13 "azureFile" One Object(&CORE_V1_AZURE_FILE_PERSISTENT_VOLUME_SOURCE), AsSent;
    14 "vsphereVolume" One Object(&CORE_V1_VSPHERE_VIRTUAL_DISK_VOLUME_SOURCE), AsSent;
    15 "quobyte" One Object(&CORE_V1_QUOBYTE_VOLUME_SOURCE), AsSent;
    16 "azureDisk" One Object(&CORE_V1_AZURE_DISK_VOLUME_SOURCE), AsSent;
    17 "photonPersistentDisk" One Object(&CORE_V1_PHOTON_PERSISTENT_DISK_VOLUME_SOURCE), AsSent;
    18 "portworxVolume" One Object(&CORE_V1_PORTWORX_VOLUME_SOURCE), AsSent;
    19 "scaleIO" One Object(&CORE_V1_SCALE_IOPERSISTENT_VOLUME_SOURCE), AsSent;
    20 "local" One Object(&CORE_V1_LOCAL_VOLUME_SOURCE), AsSent;
    21 "storageos" One Object(&CORE_V1_STORAGE_OSPERSISTENT_VOLUME_SOURCE), AsSent;
    22 "csi" One Object(&CORE_V1_CSIPERSISTENT_VOLUME_SOURCE), AsSent;
}
CORE_V1_PERSISTENT_VOLUME_SPEC {
    1 "capacity" Map Quantity, AsSent;
    2 "" One Inline(&CORE_V1_PERSISTENT_VOLUME_SOURCE), AsSent;
    3 "accessModes" List Text, AsSent;
    4 "claimRef" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    5 "persistentVolumeReclaimPolicy" One Text, Omitted;
    6 "storageClassName" One Text, Omitted;
    7 "mountOptions" List Text, AsSent;
    8 "volumeMode" One Text, AsSent;
    9 "nodeAffinity" One Object(&CORE_V1_VOLUME_NODE_AFFINITY), AsSent;
    10 "volumeAttributesClassName" One Text, AsSent;
}
CORE_V1_PERSISTENT_VOLUME_STATUS {
    1 "phase" One Text, Omitted;
    2 "message" One Text, Omitted;
    3 "reason" One Text, Omitted;
    4 "lastPhaseTransitionTime" One Time, AsSent;
}
CORE_V1_PHOTON_PERSISTENT_DISK_VOLUME_SOURCE {
    1 "pdID" One Text, AsSent;
    2 "fsType" One Text, Omitted;
}
CORE_V1_POD {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_POD_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_POD_STATUS), AsSent;
}
CORE_V1_POD_AFFINITY {
    1 "requiredDuringSchedulingIgnoredDuringExecution" List Object(&CORE_V1_POD_AFFINITY_TERM), AsSent;
    2 "preferredDuringSchedulingIgnoredDuringExecution" List Object(&CORE_V1_WEIGHTED_POD_AFFINITY_TERM), AsSent;
}
CORE_V1_POD_AFFINITY_TERM {
    1 "labelSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "namespaces" List Text, AsSent;
    3 "topologyKey" One Text, AsSent;
    4 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    5 "matchLabelKeys" List Text, AsSent;
    6 "mismatchLabelKeys" List Text, AsSent;
}
CORE_V1_POD_ANTI_AFFINITY {
    1 "requiredDuringSchedulingIgnoredDuringExecution" List Object(&CORE_V1_POD_AFFINITY_TERM), AsSent;
    2 "preferredDuringSchedulingIgnoredDuringExecution" List Object(&CORE_V1_WEIGHTED_POD_AFFINITY_TERM), AsSent;
}
CORE_V1_POD_CERTIFICATE_PROJECTION {
    1 "signerName" One Text, Omitted;
    2 "keyType" One Text, Omitted;
    3 "maxExpirationSeconds" One Int, AsSent;
    4 "credentialBundlePath" One Text, Omitted;
    5 "keyPath" One Text, Omitted;
    6 "certificateChainPath" One Text, Omitted;
    7 "userAnnotations" Map Text, AsSent;
    8 "user" One Int, AsSent;
}
CORE_V1_POD_CONDITION {
    1 "type" One Text, AsSent;
    7 "observedGeneration" One Int, Omitted;
    2 "status" One Text, AsSent;
    3 "lastProbeTime" One Time, AsSent;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, Omitted;
    6 "message" One Text, Omitted;
}
CORE_V1_POD_DNSCONFIG {
    1 "nameservers" List Text, AsSent;
    2 "searches" List Text, AsSent;
    3 "options" List Object(&CORE_V1_POD_DNSCONFIG_OPTION), AsSent;
}
CORE_V1_POD_DNSCONFIG_OPTION {
    1 "name" One Text, Omitted;
    2 "value" One Text, AsSent;
}
CORE_V1_POD_EXTENDED_RESOURCE_CLAIM_STATUS {
    1 "requestMappings" List Object(&CORE_V1_CONTAINER_EXTENDED_RESOURCE_REQUEST), Null;
    2 "resourceClaimName" One Text, AsSent;
}
CORE_V1_POD_IP {
    1 "ip" One Text, AsSent, since 31;
}
CORE_V1_POD_OS {
    1 "name" One Text, AsSent;
}
CORE_V1_POD_READINESS_GATE {
    1 "conditionType" One Text, AsSent;
}
CORE_V1_POD_RESOURCE_CLAIM {
    1 "name" One Text, AsSent;
    3 "resourceClaimName" One Text, AsSent;
    4 "resourceClaimTemplateName" One Text, AsSent;
}
CORE_V1_POD_RESOURCE_CLAIM_STATUS {
    1 "name" One Text, AsSent;
    2 "resourceClaimName" One Text, AsSent;
}
CORE_V1_POD_SCHEDULING_GATE {
    1 "name" One Text, AsSent;
}
CORE_V1_POD_SCHEDULING_GROUP {
    1 "podGroupName" One Text, AsSent;
}
CORE_V1_POD_SECURITY_CONTEXT {
    1 "seLinuxOptions" One Object(&CORE_V1_SELINUX_OPTIONS), AsSent;
    8 "windowsOptions" One Object(&CORE_V1_WINDOWS_SECURITY_CONTEXT_OPTIONS), AsSent;
    2 "runAsUser" One Int, AsSent;
    6 "runAsGroup" One Int, AsSent;
    3 "runAsNonRoot" One Bool, AsSent;
    4 "supplementalGroups" List Int, AsSent;
    12 "supplementalGroupsPolicy" One Text, AsSent;
    5 "fsGroup" One Int, AsSent;
    7 "sysctls" List Object(&CORE_V1_SYSCTL), AsSent;
    9 "fsGroupChangePolicy" One Text, AsSent;
    10 "seccompProfile" One Object(&CORE_V1_SECCOMP_PROFILE), AsSent;
    11 "appArmorProfile" One Object(&CORE_V1_APP_ARMOR_PROFILE), AsSent;
    13 "seLinuxChangePolicy" One Text, AsSent;
}
CORE_V1_POD_SPEC {
    1 "volumes" List Object(&CORE_V1_VOLUME), AsSent;
    20 "initContainers" List Object(&CORE_V1_CONTAINER), AsSent;
    2 "containers" List Object(&CORE_V1_CONTAINER), Null;
    34 "ephemeralContainers" List Object(&CORE_V1_EPHEMERAL_CONTAINER), AsSent;
    3 "restartPolicy" One Text, Omitted;
    4 "terminationGracePeriodSeconds" One Int, AsSent;
    5 "activeDeadlineSeconds" One Int, AsSent;
    6 "dnsPolicy" One Text, Omitted;
    7 "nodeSelector" Map Text, AsSent;
    8 "serviceAccountName" One Text, Omitted;
    9 "serviceAccount" One Text, Omitted;
    21 "automountServiceAccountToken" One Bool, AsSent;
    10 "nodeName" One Text, Omitted;
    11 "hostNetwork" One Bool, Omitted;
    12 "hostPID" One Bool, Omitted;
    13 "hostIPC" One Bool, Omitted;
    27 "shareProcessNamespace" One Bool, AsSent;
    14 "securityContext" One Object(&CORE_V1_POD_SECURITY_CONTEXT), AsSent;
    15 "imagePullSecrets" List Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    16 "hostname" One Text, Omitted;
    17 "subdomain" One Text, Omitted;
    18 "affinity" One Object(&CORE_V1_AFFINITY), AsSent;
    19 "schedulerName" One Text, Omitted;
    22 "tolerations" List Object(&CORE_V1_TOLERATION), AsSent;
    23 "hostAliases" List Object(&CORE_V1_HOST_ALIAS), AsSent;
    24 "priorityClassName" One Text, Omitted;
    25 "priority" One Int, AsSent;
    26 "dnsConfig" One Object(&CORE_V1_POD_DNSCONFIG), AsSent;
    28 "readinessGates" List Object(&CORE_V1_POD_READINESS_GATE), AsSent;
    29 "runtimeClassName" One Text, AsSent;
    30 "enableServiceLinks" One Bool, AsSent;
    31 "preemptionPolicy" One Text, AsSent;
    32 "overhead" Map Quantity, AsSent;
    33 "topologySpreadConstraints" List Object(&CORE_V1_TOPOLOGY_SPREAD_CONSTRAINT), AsSent;
    35 "setHostnameAsFQDN" One Bool, AsSent;
    36 "os" One Object(&CORE_V1_POD_OS), AsSent;
    37 "hostUsers" One Bool, AsSent;
    38 "schedulingGates" List Object(&CORE_V1_POD_SCHEDULING_GATE), AsSent;
    39 "resourceClaims" List Object(&CORE_V1_POD_RESOURCE_CLAIM), AsSent;
    40 "resources" One Object(&CORE_V1_RESOURCE_REQUIREMENTS), AsSent;
    41 "hostnameOverride" One Text, AsSent;
    43 "schedulingGroup" One Object(&CORE_V1_POD_SCHEDULING_GROUP), AsSent;
    44 "evictionResponders" List Object(&CORE_V1_EVICTION_RESPONDER), AsSent;
}
CORE_V1_POD_STATUS {
    17 "observedGeneration" One Int, Omitted;
    1 "phase" One Text, Omitted;
    2 "conditions" List Object(&CORE_V1_POD_CONDITION), AsSent;
    3 "message" One Text, Omitted;
    4 "reason" One Text, Omitted;
    11 "nominatedNodeName" One Text, Omitted;
    5 "hostIP" One Text, Omitted;
    16 "hostIPs" List Object(&CORE_V1_HOST_IP), AsSent;
    6 "podIP" One Text, Omitted;
    12 "podIPs" List Object(&CORE_V1_POD_IP), AsSent;
    7 "startTime" One Time, AsSent;
    10 "initContainerStatuses" List Object(&CORE_V1_CONTAINER_STATUS), AsSent;
    8 "containerStatuses" List Object(&CORE_V1_CONTAINER_STATUS), AsSent;
    9 "qosClass" One Text, Omitted;
    13 "ephemeralContainerStatuses" List Object(&CORE_V1_CONTAINER_STATUS), AsSent;
    14 "resize" One Text, Omitted;
    15 "resourceClaimStatuses" List Object(&CORE_V1_POD_RESOURCE_CLAIM_STATUS), AsSent;
    18 "extendedResourceClaimStatus" One Object(&CORE_V1_POD_EXTENDED_RESOURCE_CLAIM_STATUS), AsSent;
    19 "allocatedResources" Map Quantity, AsSent;
    20 "resources" One Object(&CORE_V1_RESOURCE_REQUIREMENTS), AsSent;
    21 "nodeAllocatableResourceClaimStatuses" List Object(&CORE_V1_NODE_ALLOCATABLE_RESOURCE_CLAIM_STATUS), AsSent;
    22 "volumeHealth" List Object(&CORE_V1_POD_VOLUME_HEALTH), AsSent;
}
CORE_V1_POD_TEMPLATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
}
CORE_V1_POD_TEMPLATE_SPEC {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_POD_SPEC), AsSent;
}
CORE_V1_POD_VOLUME_HEALTH {
    1 "name" One Text, AsSent;
    2 "healthConditions" List Object(&CORE_V1_VOLUME_HEALTH_CONDITION), AsSent;
    3 "lastTransitionTime" One Time, AsSent;
}
CORE_V1_PORTWORX_VOLUME_SOURCE {
    1 "volumeID" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "readOnly" One Bool, Omitted;
}
CORE_V1_PORT_STATUS {
    1 "port" One Int, AsSent;
    2 "protocol" One Text, AsSent;
    3 "error" One Text, AsSent;
}
CORE_V1_PREFERRED_SCHEDULING_TERM {
    1 "weight" One Int, AsSent;
    2 "preference" One Object(&CORE_V1_NODE_SELECTOR_TERM), AsSent;
}
CORE_V1_PROBE {
    1 "" One Inline(&CORE_V1_PROBE_HANDLER), AsSent;
    2 "initialDelaySeconds" One Int, Omitted;
    3 "timeoutSeconds" One Int, Omitted;
    4 "periodSeconds" One Int, Omitted;
    5 "successThreshold" One Int, Omitted;
    6 "failureThreshold" One Int, Omitted;
    7 "terminationGracePeriodSeconds" One Int, AsSent;
}
CORE_V1_PROBE_HANDLER {
    1 "exec" One Object(&CORE_V1_EXEC_ACTION), AsSent;
    2 "httpGet" One Object(&CORE_V1_HTTPGET_ACTION), AsSent;
    3 "tcpSocket" One Object(&CORE_V1_TCPSOCKET_ACTION), AsSent;
    4 "grpc" One Object(&CORE_V1_GRPCACTION), AsSent;
}
CORE_V1_PROJECTED_VOLUME_SOURCE {
    1 "sources" List Object(&CORE_V1_VOLUME_PROJECTION), Null;
    2 "defaultMode" One Int, AsSent;
    3 "defaultUser" One Int, AsSent;
}
CORE_V1_QUOBYTE_VOLUME_SOURCE {
    1 "registry" One Text, AsSent;
    2 "volume" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
    4 "user" One Text, Omitted;
    5 "group" One Text, Omitted;
    6 "tenant" One Text, Omitted;
}
CORE_V1_RBDPERSISTENT_VOLUME_SOURCE {
    1 "monitors" List Text, Null;
    2 "image" One Text, AsSent;
    3 "fsType" One Text, Omitted;
    4 "pool" One Text, Omitted;
    5 "user" One Text, Omitted;
    6 "keyring" One Text, Omitted;
    7 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), AsSent;
    8 "readOnly" One Bool, Omitted;
}
CORE_V1_RBDVOLUME_SOURCE {
    1 "monitors" List Text, Null;
    2 "image" One Text, AsSent;
    3 "fsType" One Text, Omitted;
    4 "pool" One Text, Omitted;
    5 "user" One Text, Omitted;
    6 "keyring" One Text, Omitted;
    7 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    8 "readOnly" One Bool, Omitted;
}
CORE_V1_REPLICATION_CONTROLLER {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_REPLICATION_CONTROLLER_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_REPLICATION_CONTROLLER_STATUS), AsSent;
}
CORE_V1_REPLICATION_CONTROLLER_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
CORE_V1_REPLICATION_CONTROLLER_SPEC {
    1 "replicas" One Int, AsSent;
    4 "minReadySeconds" One Int, Omitted;
    2 "selector" Map Text, AsSent;
    3 "template" One Object(&CORE_V1_POD_TEMPLATE_SPEC), AsSent;
}
CORE_V1_REPLICATION_CONTROLLER_STATUS {
    1 "replicas" One Int, AsSent;
    2 "fullyLabeledReplicas" One Int, Omitted;
    4 "readyReplicas" One Int, Omitted;
    5 "availableReplicas" One Int, Omitted;
    3 "observedGeneration" One Int, Omitted;
    6 "conditions" List Object(&CORE_V1_REPLICATION_CONTROLLER_CONDITION), AsSent;
}
CORE_V1_RESOURCE_CLAIM {
    1 "name" One Text, AsSent;
    2 "request" One Text, Omitted;
}
CORE_V1_RESOURCE_FIELD_SELECTOR {
    1 "containerName" One Text, Omitted;
    2 "resource" One Text, AsSent;
    3 "divisor" One Quantity, AsSent;
}
CORE_V1_RESOURCE_HEALTH {
    1 "resourceID" One Text, AsSent;
    2 "health" One Text, Omitted;
    6 "message" One Text, AsSent;
}
CORE_V1_RESOURCE_QUOTA {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_RESOURCE_QUOTA_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_RESOURCE_QUOTA_STATUS), AsSent;
}
CORE_V1_RESOURCE_QUOTA_SPEC {
    1 "hard" Map Quantity, AsSent;
    2 "scopes" List Text, AsSent;
    3 "scopeSelector" One Object(&CORE_V1_SCOPE_SELECTOR), AsSent;
}
CORE_V1_RESOURCE_QUOTA_STATUS {
    1 "hard" Map Quantity, AsSent;
    2 "used" Map Quantity, AsSent;
}
CORE_V1_RESOURCE_REQUIREMENTS {
    1 "limits" Map Quantity, AsSent;
    2 "requests" Map Quantity, AsSent;
    3 "claims" List Object(&CORE_V1_RESOURCE_CLAIM), AsSent;
}
CORE_V1_RESOURCE_STATUS {
    1 "name" One Text, AsSent;
    2 "resources" List Object(&CORE_V1_RESOURCE_HEALTH), AsSent;
}
CORE_V1_SCALE_IOPERSISTENT_VOLUME_SOURCE {
    1 "gateway" One Text, AsSent;
    2 "system" One Text, AsSent;
    3 "secretRef" One Object(&CORE_V1_SECRET_REFERENCE), Null;
    4 "sslEnabled" One Bool, Omitted;
    5 "protectionDomain" One Text, Omitted;
    6 "storagePool" One Text, Omitted;
    7 "storageMode" One Text, Omitted;
    8 "volumeName" One Text, Omitted;
    9 "fsType" One Text, Omitted;
    10 "readOnly" One Bool, Omitted;
}
CORE_V1_SCALE_IOVOLUME_SOURCE {
    1 "gateway" One Text, AsSent;
    2 "system" One Text, AsSent;
    3 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), Null;
    4 "sslEnabled" One Bool, Omitted;
    5 "protectionDomain" One Text, Omitted;
    6 "storagePool" One Text, Omitted;
    7 "storageMode" One Text, Omitted;
    8 "volumeName" One Text, Omitted;
    9 "fsType" One Text, Omitted;
    10 "readOnly" One Bool, Omitted;
}
CORE_V1_SCOPED_RESOURCE_SELECTOR_REQUIREMENT {
    1 "scopeName" One Text, AsSent;
    2 "operator" One Text, AsSent;
    3 "values" List Text, AsSent;
}
CORE_V1_SCOPE_SELECTOR {
    1 "matchExpressions" List Object(&CORE_V1_SCOPED_RESOURCE_SELECTOR_REQUIREMENT), AsSent;
}
CORE_V1_SECCOMP_PROFILE {
    1 "type" One Text, AsSent;
    2 "localhostProfile" One Text, AsSent;
}
CORE_V1_SECRET {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    5 "immutable" One Bool, AsSent;
    2 "data" Map Base64, AsSent;
    4 "stringData" Map Text, AsSent;
    3 "type" One Text, Omitted;
}
CORE_V1_SECRET_ENV_SOURCE {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "optional" One Bool, AsSent;
}
CORE_V1_SECRET_KEY_SELECTOR {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "key" One Text, AsSent;
    3 "optional" One Bool, AsSent;
}
CORE_V1_SECRET_PROJECTION {
    1 "" One Inline(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "items" List Object(&CORE_V1_KEY_TO_PATH), AsSent;
    4 "optional" One Bool, AsSent;
}
CORE_V1_SECRET_REFERENCE {
    1 "name" One Text, Omitted;
    2 "namespace" One Text, Omitted;
}
CORE_V1_SECRET_VOLUME_SOURCE {
    1 "secretName" One Text, Omitted;
    2 "items" List Object(&CORE_V1_KEY_TO_PATH), AsSent;
    3 "defaultMode" One Int, AsSent;
    4 "optional" One Bool, AsSent;
    5 "defaultUser" One Int, AsSent;
}
CORE_V1_SECURITY_CONTEXT {
    1 "capabilities" One Object(&CORE_V1_CAPABILITIES), AsSent;
    2 "privileged" One Bool, AsSent;
    3 "seLinuxOptions" One Object(&CORE_V1_SELINUX_OPTIONS), AsSent;
    10 "windowsOptions" One Object(&CORE_V1_WINDOWS_SECURITY_CONTEXT_OPTIONS), AsSent;
    4 "runAsUser" One Int, AsSent;
    8 "runAsGroup" One Int, AsSent;
    5 "runAsNonRoot" One Bool, AsSent;
    6 "readOnlyRootFilesystem" One Bool, AsSent;
    7 "allowPrivilegeEscalation" One Bool, AsSent;
    9 "procMount" One Text, AsSent;
    11 "seccompProfile" One Object(&CORE_V1_SECCOMP_PROFILE), AsSent;
    12 "appArmorProfile" One Object(&CORE_V1_APP_ARMOR_PROFILE), AsSent;
}
CORE_V1_SELINUX_OPTIONS {
    1 "user" One Text, Omitted;
    2 "role" One Text, Omitted;
    3 "type" One Text, Omitted;
    4 "level" One Text, Omitted;
}
CORE_V1_SERVICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&CORE_V1_SERVICE_SPEC), AsSent;
    3 "status" One Object(&CORE_V1_SERVICE_STATUS), AsSent;
}
CORE_V1_SERVICE_ACCOUNT {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "secrets" List Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    3 "imagePullSecrets" List Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
    4 "automountServiceAccountToken" One Bool, AsSent;
}
CORE_V1_SERVICE_ACCOUNT_TOKEN_PROJECTION {
    1 "audience" One Text, Omitted;
    2 "expirationSeconds" One Int, AsSent;
    3 "path" One Text, AsSent;
    4 "user" One Int, AsSent;
}
CORE_V1_SERVICE_PORT {
    1 "name" One Text, Omitted;
    2 "protocol" One Text, Omitted;
    6 "appProtocol" One Text, AsSent;
    3 "port" One Int, AsSent;
    4 "targetPort" One IntOrString, AsSent;
    5 "nodePort" One Int, Omitted;
}
CORE_V1_SERVICE_SPEC {
    1 "ports" List Object(&CORE_V1_SERVICE_PORT), AsSent;
    2 "selector" Map Text, AsSent;
    3 "clusterIP" One Text, Omitted;
    18 "clusterIPs" List Text, AsSent;
    4 "type" One Text, Omitted;
    5 "externalIPs" List Text, AsSent;
    7 "sessionAffinity" One Text, Omitted;
    8 "loadBalancerIP" One Text, Omitted;
    9 "loadBalancerSourceRanges" List Text, AsSent;
    10 "externalName" One Text, Omitted;
    11 "externalTrafficPolicy" One Text, Omitted;
    12 "healthCheckNodePort" One Int, Omitted;
    13 "publishNotReadyAddresses" One Bool, Omitted;
    14 "sessionAffinityConfig" One Object(&CORE_V1_SESSION_AFFINITY_CONFIG), AsSent;
    19 "ipFamilies" List Text, AsSent;
    17 "ipFamilyPolicy" One Text, AsSent;
    20 "allocateLoadBalancerNodePorts" One Bool, AsSent;
    21 "loadBalancerClass" One Text, AsSent;
    22 "internalTrafficPolicy" One Text, AsSent;
    23 "trafficDistribution" One Text, AsSent;
}
CORE_V1_SERVICE_STATUS {
    1 "loadBalancer" One Object(&CORE_V1_LOAD_BALANCER_STATUS), AsSent;
    2 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
CORE_V1_SESSION_AFFINITY_CONFIG {
    1 "clientIP" One Object(&CORE_V1_CLIENT_IPCONFIG), AsSent;
}
CORE_V1_SLEEP_ACTION {
    1 "seconds" One Int, AsSent;
}
CORE_V1_STORAGE_OSPERSISTENT_VOLUME_SOURCE {
    1 "volumeName" One Text, Omitted;
    2 "volumeNamespace" One Text, Omitted;
    3 "fsType" One Text, Omitted;
    4 "readOnly" One Bool, Omitted;
    5 "secretRef" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
}
CORE_V1_STORAGE_OSVOLUME_SOURCE {
    1 "volumeName" One Text, Omitted;
    2 "volumeNamespace" One Text, Omitted;
    3 "fsType" One Text, Omitted;
    4 "readOnly" One Bool, Omitted;
    5 "secretRef" One Object(&CORE_V1_LOCAL_OBJECT_REFERENCE), AsSent;
}
CORE_V1_SYSCTL {
    1 "name" One Text, AsSent;
    2 "value" One Text, AsSent;
}
CORE_V1_TAINT {
    1 "key" One Text, AsSent;
    2 "value" One Text, Omitted;
    3 "effect" One Text, AsSent;
    4 "timeAdded" One Time, AsSent;
}
CORE_V1_TCPSOCKET_ACTION {
    1 "port" One IntOrString, AsSent;
    2 "host" One Text, Omitted;
}
CORE_V1_TOLERATION {
    1 "key" One Text, Omitted;
    2 "operator" One Text, Omitted;
    3 "value" One Text, Omitted;
    4 "effect" One Text, Omitted;
    5 "tolerationSeconds" One Int, AsSent;
}
CORE_V1_TOPOLOGY_SELECTOR_LABEL_REQUIREMENT {
    1 "key" One Text, AsSent;
    2 "values" List Text, Null;
}
CORE_V1_TOPOLOGY_SELECTOR_TERM {
    1 "matchLabelExpressions" List Object(&CORE_V1_TOPOLOGY_SELECTOR_LABEL_REQUIREMENT), AsSent;
}
CORE_V1_TOPOLOGY_SPREAD_CONSTRAINT {
    1 "maxSkew" One Int, AsSent;
    2 "topologyKey" One Text, AsSent;
    3 "whenUnsatisfiable" One Text, AsSent;
    4 "labelSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    5 "minDomains" One Int, AsSent;
    6 "nodeAffinityPolicy" One Text, AsSent;
    7 "nodeTaintsPolicy" One Text, AsSent;
    8 "matchLabelKeys" List Text, AsSent;
}
CORE_V1_TYPED_LOCAL_OBJECT_REFERENCE {
    1 "apiGroup" One Text, Null;
    2 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
}
CORE_V1_TYPED_OBJECT_REFERENCE {
    1 "apiGroup" One Text, Null;
    2 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
    4 "namespace" One Text, AsSent;
}
CORE_V1_VOLUME {
    1 "name" One Text, AsSent;
    2 "" One Inline(&CORE_V1_VOLUME_SOURCE), AsSent;
}
CORE_V1_VOLUME_DEVICE {
    1 "name" One Text, AsSent;
    2 "devicePath" One Text, AsSent;
}
CORE_V1_VOLUME_HEALTH_CONDITION {
    1 "status" One Text, AsSent;
    2 "reason" One Text, AsSent;
    3 "message" One Text, Omitted;
}
CORE_V1_VOLUME_HEALTH_STATUS {
    1 "healthConditions" List Object(&CORE_V1_VOLUME_HEALTH_CONDITION), AsSent;
    2 "lastTransitionTime" One Time, AsSent;
}
CORE_V1_VOLUME_MOUNT {
    1 "name" One Text, AsSent;
    2 "readOnly" One Bool, Omitted;
    7 "recursiveReadOnly" One Text, AsSent;
    3 "mountPath" One Text, AsSent;
    4 "subPath" One Text, Omitted;
    5 "mountPropagation" One Text, AsSent;
    6 "subPathExpr" One Text, Omitted;
    8 "bindMountOptions" List Text, AsSent;
}
CORE_V1_VOLUME_MOUNT_STATUS {
    1 "name" One Text, AsSent;
    2 "mountPath" One Text, AsSent;
    3 "readOnly" One Bool, Omitted;
    4 "recursiveReadOnly" One Text, AsSent;
    5 "volumeStatus" One Object(&CORE_V1_VOLUME_STATUS), AsSent;
}
CORE_V1_VOLUME_NODE_AFFINITY {
    1 "required" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
}
CORE_V1_VOLUME_PROJECTION {
    1 "secret" One Object(&CORE_V1_SECRET_PROJECTION), AsSent;
    2 "downwardAPI" One Object(&CORE_V1_DOWNWARD_APIPROJECTION), AsSent;
    3 "configMap" One Object(&CORE_V1_CONFIG_MAP_PROJECTION), AsSent;
    4 "serviceAccountToken" One Object(&CORE_V1_SERVICE_ACCOUNT_TOKEN_PROJECTION), AsSent;
    5 "clusterTrustBundle" One Object(&CORE_V1_CLUSTER_TRUST_BUNDLE_PROJECTION), AsSent;
    6 "podCertificate" One Object(&CORE_V1_POD_CERTIFICATE_PROJECTION), AsSent;
}
CORE_V1_VOLUME_RESOURCE_REQUIREMENTS {
    1 "limits" Map Quantity, AsSent;
    2 "requests" Map Quantity, AsSent;
}
CORE_V1_VOLUME_SOURCE {
    1 "hostPath" One Object(&CORE_V1_HOST_PATH_VOLUME_SOURCE), AsSent;
    2 "emptyDir" One Object(&CORE_V1_EMPTY_DIR_VOLUME_SOURCE), AsSent;
    3 "gcePersistentDisk" One Object(&CORE_V1_GCEPERSISTENT_DISK_VOLUME_SOURCE), AsSent;
    4 "awsElasticBlockStore" One Object(&CORE_V1_AWSELASTIC_BLOCK_STORE_VOLUME_SOURCE), AsSent;
    5 "gitRepo" One Object(&CORE_V1_GIT_REPO_VOLUME_SOURCE), AsSent;
    6 "secret" One Object(&CORE_V1_SECRET_VOLUME_SOURCE), AsSent;
    7 "nfs" One Object(&CORE_V1_NFSVOLUME_SOURCE), AsSent;
    8 "iscsi" One Object(&CORE_V1_ISCSIVOLUME_SOURCE), AsSent;
    9 "glusterfs" One Object(&CORE_V1_GLUSTERFS_VOLUME_SOURCE), AsSent;
    10 "persistentVolumeClaim" One Object(&CORE_V1_PERSISTENT_VOLUME_CLAIM_VOLUME_SOURCE), AsSent;
    11 "rbd" One Object(&CORE_V1_RBDVOLUME_SOURCE), AsSent;
    12 "flexVolume" One Object(&CORE_V1_FLEX_VOLUME_SOURCE), AsSent;
    13 "cinder" One Object(&CORE_V1_CINDER_VOLUME_SOURCE), AsSent;
    14 "cephfs" One Object(&CORE_V1_CEPH_FSVOLUME_SOURCE), AsSent;
    15 "flocker" One Object(&CORE_V1_FLOCKER_VOLUME_SOURCE), AsSent;
    16 "downwardAPI" One Object(&CORE_V1_DOWNWARD_APIVOLUME_SOURCE), AsSent;
    17 "fc" One Object(&CORE_V1_FCVOLUME_SOURCE), AsSent;
    18 "azureFile" One Object(&CORE_V1_AZURE_FILE_VOLUME_SOURCE), AsSent;
    19 "configMap" One Object(&CORE_V1_CONFIG_MAP_VOLUME_SOURCE), AsSent;
    20 "vsphereVolume" One Object(&CORE_V1_VSPHERE_VIRTUAL_DISK_VOLUME_SOURCE), AsSent;
    21 "quobyte" One Object(&CORE_V1_QUOBYTE_VOLUME_SOURCE), AsSent;
    22 "azureDisk" One Object(&CORE_V1_AZURE_DISK_VOLUME_SOURCE), AsSent;
    23 "photonPersistentDisk" One Object(&CORE_V1_PHOTON_PERSISTENT_DISK_VOLUME_SOURCE), AsSent;
    26 "projected" One Object(&CORE_V1_PROJECTED_VOLUME_SOURCE), AsSent;
    24 "portworxVolume" One Object(&CORE_V1_PORTWORX_VOLUME_SOURCE), AsSent;
    25 "scaleIO" One Object(&CORE_V1_SCALE_IOVOLUME_SOURCE), AsSent;
    27 "storageos" One Object(&CORE_V1_STORAGE_OSVOLUME_SOURCE), AsSent;
    28 "csi" One Object(&CORE_V1_CSIVOLUME_SOURCE), AsSent;
    29 "ephemeral" One Object(&CORE_V1_EPHEMERAL_VOLUME_SOURCE), AsSent;
    30 "image" One Object(&CORE_V1_IMAGE_VOLUME_SOURCE), AsSent;
}
CORE_V1_VOLUME_STATUS {
    1 "image" One Object(&CORE_V1_IMAGE_VOLUME_STATUS), AsSent;
}
CORE_V1_VSPHERE_VIRTUAL_DISK_VOLUME_SOURCE {
    1 "volumePath" One Text, AsSent;
    2 "fsType" One Text, Omitted;
    3 "storagePolicyName" One Text, Omitted;
    4 "storagePolicyID" One Text, Omitted;
}
CORE_V1_WEIGHTED_POD_AFFINITY_TERM {
    1 "weight" One Int, AsSent;
    2 "podAffinityTerm" One Object(&CORE_V1_POD_AFFINITY_TERM), AsSent;
}
CORE_V1_WINDOWS_SECURITY_CONTEXT_OPTIONS {
    1 "gmsaCredentialSpecName" One Text, AsSent;
    2 "gmsaCredentialSpec" One Text, AsSent;
    3 "runAsUserName" One Text, AsSent;
    4 "hostProcess" One Bool, AsSent;
}
DISCOVERY_V1_ENDPOINT {
    1 "addresses" List Text, Null;
    2 "conditions" One Object(&DISCOVERY_V1_ENDPOINT_CONDITIONS), AsSent;
    3 "hostname" One Text, AsSent;
    4 "targetRef" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    5 "deprecatedTopology" Map Text, AsSent;
    6 "nodeName" One Text, AsSent;
    7 "zone" One Text, AsSent;
    8 "hints" One Object(&DISCOVERY_V1_ENDPOINT_HINTS), AsSent;
}
DISCOVERY_V1_ENDPOINT_CONDITIONS {
    1 "ready" One Bool, AsSent;
    2 "serving" One Bool, AsSent;
    3 "terminating" One Bool, AsSent;
}
DISCOVERY_V1_ENDPOINT_HINTS {
    1 "forZones" List Object(&DISCOVERY_V1_FOR_ZONE), AsSent;
    2 "forNodes" List Object(&DISCOVERY_V1_FOR_NODE), AsSent;
}
DISCOVERY_V1_ENDPOINT_PORT {
    1 "name" One Text, AsSent;
    2 "protocol" One Text, AsSent;
    3 "port" One Int, AsSent;
    4 "appProtocol" One Text, AsSent;
}
DISCOVERY_V1_ENDPOINT_SLICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    4 "addressType" One Text, AsSent;
    2 "endpoints" List Object(&DISCOVERY_V1_ENDPOINT), Null;
    3 "ports" List Object(&DISCOVERY_V1_ENDPOINT_PORT), Null;
}
DISCOVERY_V1_FOR_NODE {
    1 "name" One Text, AsSent;
}
DISCOVERY_V1_FOR_ZONE {
    1 "name" One Text, AsSent;
}
EVENTS_V1_EVENT {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "eventTime" One MicroTime, AsSent;
    3 "series" One Object(&EVENTS_V1_EVENT_SERIES), AsSent;
    4 "reportingController" One Text, Omitted;
    5 "reportingInstance" One Text, Omitted;
    6 "action" One Text, Omitted;
    7 "reason" One Text, Omitted;
    8 "regarding" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    9 "related" One Object(&CORE_V1_OBJECT_REFERENCE), AsSent;
    10 "note" One Text, Omitted;
    11 "type" One Text, Omitted;
    12 "deprecatedSource" One Object(&CORE_V1_EVENT_SOURCE), AsSent;
    13 "deprecatedFirstTimestamp" One Time, AsSent;
    14 "deprecatedLastTimestamp" One Time, AsSent;
    15 "deprecatedCount" One Int, Omitted;
}
EVENTS_V1_EVENT_SERIES {
    1 "count" One Int, AsSent;
    2 "lastObservedTime" One MicroTime, AsSent;
}
FLOWCONTROL_V1BETA3_EXEMPT_PRIORITY_LEVEL_CONFIGURATION {
    1 "nominalConcurrencyShares" One Int, AsSent;
    2 "lendablePercent" One Int, AsSent;
}
FLOWCONTROL_V1BETA3_FLOW_DISTINGUISHER_METHOD {
    1 "type" One Text, AsSent;
}
FLOWCONTROL_V1BETA3_FLOW_SCHEMA {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&FLOWCONTROL_V1BETA3_FLOW_SCHEMA_SPEC), AsSent;
    3 "status" One Object(&FLOWCONTROL_V1BETA3_FLOW_SCHEMA_STATUS), AsSent;
}
FLOWCONTROL_V1BETA3_FLOW_SCHEMA_CONDITION {
    1 "type" One Text, Omitted;
    2 "status" One Text, Omitted;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
FLOWCONTROL_V1BETA3_FLOW_SCHEMA_SPEC {
    1 "priorityLevelConfiguration" One Object(&FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_REFERENCE), AsSent;
    2 "matchingPrecedence" One Int, AsSent;
    3 "distinguisherMethod" One Object(&FLOWCONTROL_V1BETA3_FLOW_DISTINGUISHER_METHOD), AsSent;
    4 "rules" List Object(&FLOWCONTROL_V1BETA3_POLICY_RULES_WITH_SUBJECTS), AsSent;
}
FLOWCONTROL_V1BETA3_FLOW_SCHEMA_STATUS {
    1 "conditions" List Object(&FLOWCONTROL_V1BETA3_FLOW_SCHEMA_CONDITION), AsSent;
}
FLOWCONTROL_V1BETA3_GROUP_SUBJECT {
    1 "name" One Text, AsSent;
}
FLOWCONTROL_V1BETA3_LIMITED_PRIORITY_LEVEL_CONFIGURATION {
    1 "nominalConcurrencyShares" One Int, AsSent;
    2 "limitResponse" One Object(&FLOWCONTROL_V1BETA3_LIMIT_RESPONSE), AsSent;
    3 "lendablePercent" One Int, AsSent;
    4 "borrowingLimitPercent" One Int, AsSent;
}
FLOWCONTROL_V1BETA3_LIMIT_RESPONSE {
    1 "type" One Text, AsSent;
    2 "queuing" One Object(&FLOWCONTROL_V1BETA3_QUEUING_CONFIGURATION), AsSent;
}
FLOWCONTROL_V1BETA3_NON_RESOURCE_POLICY_RULE {
    1 "verbs" List Text, Null;
    6 "nonResourceURLs" List Text, Null;
}
FLOWCONTROL_V1BETA3_POLICY_RULES_WITH_SUBJECTS {
    1 "subjects" List Object(&FLOWCONTROL_V1BETA3_SUBJECT), Null;
    2 "resourceRules" List Object(&FLOWCONTROL_V1BETA3_RESOURCE_POLICY_RULE), AsSent;
    3 "nonResourceRules" List Object(&FLOWCONTROL_V1BETA3_NON_RESOURCE_POLICY_RULE), AsSent;
}
FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_SPEC), AsSent;
    3 "status" One Object(&FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_STATUS), AsSent;
}
FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_CONDITION {
    1 "type" One Text, Omitted;
    2 "status" One Text, Omitted;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_REFERENCE {
    1 "name" One Text, AsSent;
}
FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_SPEC {
    1 "type" One Text, AsSent;
    2 "limited" One Object(&FLOWCONTROL_V1BETA3_LIMITED_PRIORITY_LEVEL_CONFIGURATION), AsSent;
    3 "exempt" One Object(&FLOWCONTROL_V1BETA3_EXEMPT_PRIORITY_LEVEL_CONFIGURATION), AsSent;
}
FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_STATUS {
    1 "conditions" List Object(&FLOWCONTROL_V1BETA3_PRIORITY_LEVEL_CONFIGURATION_CONDITION), AsSent;
}
FLOWCONTROL_V1BETA3_QUEUING_CONFIGURATION {
    1 "queues" One Int, AsSent;
    2 "handSize" One Int, AsSent;
    3 "queueLengthLimit" One Int, AsSent;
}
FLOWCONTROL_V1BETA3_RESOURCE_POLICY_RULE {
    1 "verbs" List Text, Null;
    2 "apiGroups" List Text, Null;
    3 "resources" List Text, Null;
    4 "clusterScope" One Bool, Omitted;
    5 "namespaces" List Text, Null;
}
FLOWCONTROL_V1BETA3_SERVICE_ACCOUNT_SUBJECT {
    1 "namespace" One Text, AsSent;
    2 "name" One Text, AsSent;
}
FLOWCONTROL_V1BETA3_SUBJECT {
    1 "kind" One Text, AsSent;
    2 "user" One Object(&FLOWCONTROL_V1BETA3_USER_SUBJECT), AsSent;
    3 "group" One Object(&FLOWCONTROL_V1BETA3_GROUP_SUBJECT), AsSent;
    4 "serviceAccount" One Object(&FLOWCONTROL_V1BETA3_SERVICE_ACCOUNT_SUBJECT), AsSent;
}
FLOWCONTROL_V1BETA3_USER_SUBJECT {
    1 "name" One Text, AsSent;
}
FLOWCONTROL_V1_EXEMPT_PRIORITY_LEVEL_CONFIGURATION {
    1 "nominalConcurrencyShares" One Int, AsSent;
    2 "lendablePercent" One Int, AsSent;
}
FLOWCONTROL_V1_FLOW_DISTINGUISHER_METHOD {
    1 "type" One Text, AsSent;
}
FLOWCONTROL_V1_FLOW_SCHEMA {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&FLOWCONTROL_V1_FLOW_SCHEMA_SPEC), AsSent;
    3 "status" One Object(&FLOWCONTROL_V1_FLOW_SCHEMA_STATUS), AsSent;
}
FLOWCONTROL_V1_FLOW_SCHEMA_CONDITION {
    1 "type" One Text, Omitted;
    2 "status" One Text, Omitted;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
FLOWCONTROL_V1_FLOW_SCHEMA_SPEC {
    1 "priorityLevelConfiguration" One Object(&FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_REFERENCE), AsSent;
    2 "matchingPrecedence" One Int, AsSent;
    3 "distinguisherMethod" One Object(&FLOWCONTROL_V1_FLOW_DISTINGUISHER_METHOD), AsSent;
    4 "rules" List Object(&FLOWCONTROL_V1_POLICY_RULES_WITH_SUBJECTS), AsSent;
}
FLOWCONTROL_V1_FLOW_SCHEMA_STATUS {
    1 "conditions" List Object(&FLOWCONTROL_V1_FLOW_SCHEMA_CONDITION), AsSent;
}
FLOWCONTROL_V1_GROUP_SUBJECT {
    1 "name" One Text, AsSent;
}
FLOWCONTROL_V1_LIMITED_PRIORITY_LEVEL_CONFIGURATION {
    1 "nominalConcurrencyShares" One Int, Null;
    2 "limitResponse" One Object(&FLOWCONTROL_V1_LIMIT_RESPONSE), AsSent;
    3 "lendablePercent" One Int, AsSent;
    4 "borrowingLimitPercent" One Int, AsSent;
}
FLOWCONTROL_V1_LIMIT_RESPONSE {
    1 "type" One Text, AsSent;
    2 "queuing" One Object(&FLOWCONTROL_V1_QUEUING_CONFIGURATION), AsSent;
}
FLOWCONTROL_V1_NON_RESOURCE_POLICY_RULE {
    1 "verbs" List Text, Null;
    6 "nonResourceURLs" List Text, Null;
}
FLOWCONTROL_V1_POLICY_RULES_WITH_SUBJECTS {
    1 "subjects" List Object(&FLOWCONTROL_V1_SUBJECT), Null;
    2 "resourceRules" List Object(&FLOWCONTROL_V1_RESOURCE_POLICY_RULE), AsSent;
    3 "nonResourceRules" List Object(&FLOWCONTROL_V1_NON_RESOURCE_POLICY_RULE), AsSent;
}
FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_SPEC), AsSent;
    3 "status" One Object(&FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_STATUS), AsSent;
}
FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_CONDITION {
    1 "type" One Text, Omitted;
    2 "status" One Text, Omitted;
    3 "lastTransitionTime" One Time, AsSent;
    4 "reason" One Text, Omitted;
    5 "message" One Text, Omitted;
}
FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_REFERENCE {
    1 "name" One Text, AsSent;
}
FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_SPEC {
    1 "type" One Text, AsSent;
    2 "limited" One Object(&FLOWCONTROL_V1_LIMITED_PRIORITY_LEVEL_CONFIGURATION), AsSent;
    3 "exempt" One Object(&FLOWCONTROL_V1_EXEMPT_PRIORITY_LEVEL_CONFIGURATION), AsSent;
}
FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_STATUS {
    1 "conditions" List Object(&FLOWCONTROL_V1_PRIORITY_LEVEL_CONFIGURATION_CONDITION), AsSent;
}
FLOWCONTROL_V1_QUEUING_CONFIGURATION {
    1 "queues" One Int, AsSent;
    2 "handSize" One Int, AsSent;
    3 "queueLengthLimit" One Int, AsSent;
}
FLOWCONTROL_V1_RESOURCE_POLICY_RULE {
    1 "verbs" List Text, Null;
    2 "apiGroups" List Text, Null;
    3 "resources" List Text, Null;
    4 "clusterScope" One Bool, Omitted;
    5 "namespaces" List Text, Null;
}
FLOWCONTROL_V1_SERVICE_ACCOUNT_SUBJECT {
    1 "namespace" One Text, AsSent;
    2 "name" One Text, AsSent;
}
FLOWCONTROL_V1_SUBJECT {
    1 "kind" One Text, AsSent;
    2 "user" One Object(&FLOWCONTROL_V1_USER_SUBJECT), AsSent;
    3 "group" One Object(&FLOWCONTROL_V1_GROUP_SUBJECT), AsSent;
    4 "serviceAccount" One Object(&FLOWCONTROL_V1_SERVICE_ACCOUNT_SUBJECT), AsSent;
}
FLOWCONTROL_V1_USER_SUBJECT {
    1 "name" One Text, AsSent;
}
META_V1_CONDITION {
    1 "type" One Text, AsSent;
    2 "status" One Text, AsSent;
    3 "observedGeneration" One Int, Omitted;
    4 "lastTransitionTime" One Time, AsSent;
    5 "reason" One Text, AsSent;
    6 "message" One Text, AsSent;
}
META_V1_GROUP_RESOURCE {
    1 "group" One Text, AsSent;
    2 "resource" One Text, AsSent;
}
META_V1_LABEL_SELECTOR {
    1 "matchLabels" Map Text, AsSent;
    2 "matchExpressions" List Object(&META_V1_LABEL_SELECTOR_REQUIREMENT), AsSent;
}
META_V1_LABEL_SELECTOR_REQUIREMENT {
    1 "key" One Text, AsSent;
    2 "operator" One Text, AsSent;
    3 "values" List Text, AsSent;
}
META_V1_LIST_META {
    1 "selfLink" One Text, Omitted;
    2 "resourceVersion" One Text, Omitted;
    3 "continue" One Text, Omitted;
    4 "remainingItemCount" One Int, AsSent;
    5 "shardInfo" One Object(&META_V1_SHARD_INFO), AsSent;
}
META_V1_MANAGED_FIELDS_ENTRY {
    1 "manager" One Text, Omitted;
    2 "operation" One Text, Omitted;
    3 "apiVersion" One Text, Omitted;
    4 "time" One Time, AsSent;
    6 "fieldsType" One Text, Omitted;
    7 "fieldsV1" One FieldSet, AsSent;
    8 "subresource" One Text, Omitted;
}
META_V1_OBJECT_META {
    1 "name" One Text, Omitted;
    2 "generateName" One Text, Omitted;
    3 "namespace" One Text, Omitted;
    4 "selfLink" One Text, Omitted;
    5 "uid" One Text, Omitted;
    6 "resourceVersion" One Text, Omitted;
    7 "generation" One Int, Omitted;
    8 "creationTimestamp" One Time, NullBefore(34);
    9 "deletionTimestamp" One Time, AsSent;
    10 "deletionGracePeriodSeconds" One Int, AsSent;
    11 "labels" Map Text, AsSent;
    12 "annotations" Map Text, AsSent;
    13 "ownerReferences" List Object(&META_V1_OWNER_REFERENCE), AsSent;
    14 "finalizers" List Text, AsSent;
    17 "managedFields" List Object(&META_V1_MANAGED_FIELDS_ENTRY), AsSent;
}
META_V1_OWNER_REFERENCE {
    5 "apiVersion" One Text, AsSent;
    1 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
    4 "uid" One Text, AsSent;
    6 "controller" One Bool, AsSent;
    7 "blockOwnerDeletion" One Bool, AsSent;
}
META_V1_PARTIAL_OBJECT_METADATA {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
}
META_V1_SHARD_INFO {
    1 "selector" One Text, AsSent;
}
META_V1_STATUS {
    1 "metadata" One Object(&META_V1_LIST_META), AsSent;
    2 "status" One Text, Omitted;
    3 "message" One Text, Omitted;
    4 "reason" One Text, Omitted;
    5 "details" One Object(&META_V1_STATUS_DETAILS), AsSent;
    6 "code" One Int, Omitted;
}
META_V1_STATUS_CAUSE {
    1 "reason" One Text, Omitted;
    2 "message" One Text, Omitted;
    3 "field" One Text, Omitted;
}
META_V1_STATUS_DETAILS {
    1 "name" One Text, Omitted;
    2 "group" One Text, Omitted;
    3 "kind" One Text, Omitted;
    6 "uid" One Text, Omitted;
    4 "causes" List Object(&META_V1_STATUS_CAUSE), AsSent;
    5 "retryAfterSeconds" One Int, Omitted;
}
NETWORKING_V1BETA1_IPADDRESS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1BETA1_IPADDRESS_SPEC), AsSent;
}
NETWORKING_V1BETA1_IPADDRESS_SPEC {
    1 "parentRef" One Object(&NETWORKING_V1BETA1_PARENT_REFERENCE), AsSent;
}
NETWORKING_V1BETA1_PARENT_REFERENCE {
    1 "group" One Text, Omitted;
    2 "resource" One Text, Omitted;
    3 "namespace" One Text, Omitted;
    4 "name" One Text, Omitted;
}
NETWORKING_V1BETA1_SERVICE_CIDR {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1BETA1_SERVICE_CIDRSPEC), AsSent;
    3 "status" One Object(&NETWORKING_V1BETA1_SERVICE_CIDRSTATUS), AsSent;
}
NETWORKING_V1BETA1_SERVICE_CIDRSPEC {
    1 "cidrs" List Text, AsSent;
}
NETWORKING_V1BETA1_SERVICE_CIDRSTATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
NETWORKING_V1_HTTPINGRESS_PATH {
    1 "path" One Text, Omitted;
    3 "pathType" One Text, Null;
    2 "backend" One Object(&NETWORKING_V1_INGRESS_BACKEND), AsSent;
}
NETWORKING_V1_HTTPINGRESS_RULE_VALUE {
    1 "paths" List Object(&NETWORKING_V1_HTTPINGRESS_PATH), Null;
}
NETWORKING_V1_INGRESS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1_INGRESS_SPEC), AsSent;
    3 "status" One Object(&NETWORKING_V1_INGRESS_STATUS), AsSent;
}
NETWORKING_V1_INGRESS_BACKEND {
    4 "service" One Object(&NETWORKING_V1_INGRESS_SERVICE_BACKEND), AsSent;
    3 "resource" One Object(&CORE_V1_TYPED_LOCAL_OBJECT_REFERENCE), AsSent;
}
NETWORKING_V1_INGRESS_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1_INGRESS_CLASS_SPEC), AsSent;
}
NETWORKING_V1_INGRESS_CLASS_PARAMETERS_REFERENCE {
    1 "apiGroup" One Text, AsSent;
    2 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
    4 "scope" One Text, Null;
    5 "namespace" One Text, AsSent;
}
NETWORKING_V1_INGRESS_CLASS_SPEC {
    1 "controller" One Text, Omitted;
    2 "parameters" One Object(&NETWORKING_V1_INGRESS_CLASS_PARAMETERS_REFERENCE), AsSent;
}
NETWORKING_V1_INGRESS_LOAD_BALANCER_INGRESS {
    1 "ip" One Text, Omitted;
    2 "hostname" One Text, Omitted;
    4 "ports" List Object(&NETWORKING_V1_INGRESS_PORT_STATUS), AsSent;
}
NETWORKING_V1_INGRESS_LOAD_BALANCER_STATUS {
    1 "ingress" List Object(&NETWORKING_V1_INGRESS_LOAD_BALANCER_INGRESS), AsSent;
}
NETWORKING_V1_INGRESS_PORT_STATUS {
    1 "port" One Int, AsSent;
    2 "protocol" One Text, AsSent;
    3 "error" One Text, AsSent;
}
NETWORKING_V1_INGRESS_RULE {
    1 "host" One Text, Omitted;
    2 "" One Inline(&NETWORKING_V1_INGRESS_RULE_VALUE), AsSent;
}
NETWORKING_V1_INGRESS_RULE_VALUE {
    1 "http" One Object(&NETWORKING_V1_HTTPINGRESS_RULE_VALUE), AsSent;
}
NETWORKING_V1_INGRESS_SERVICE_BACKEND {
    1 "name" One Text, AsSent;
    2 "port" One Object(&NETWORKING_V1_SERVICE_BACKEND_PORT), AsSent;
}
NETWORKING_V1_INGRESS_SPEC {
    4 "ingressClassName" One Text, AsSent;
    1 "defaultBackend" One Object(&NETWORKING_V1_INGRESS_BACKEND), AsSent;
    2 "tls" List Object(&NETWORKING_V1_INGRESS_TLS), AsSent;
    3 "rules" List Object(&NETWORKING_V1_INGRESS_RULE), AsSent;
}
NETWORKING_V1_INGRESS_STATUS {
    1 "loadBalancer" One Object(&NETWORKING_V1_INGRESS_LOAD_BALANCER_STATUS), AsSent;
}
NETWORKING_V1_INGRESS_TLS {
    1 "hosts" List Text, AsSent;
    2 "secretName" One Text, Omitted;
}
NETWORKING_V1_IPADDRESS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1_IPADDRESS_SPEC), AsSent;
}
NETWORKING_V1_IPADDRESS_SPEC {
    1 "parentRef" One Object(&NETWORKING_V1_PARENT_REFERENCE), AsSent;
}
NETWORKING_V1_IPBLOCK {
    1 "cidr" One Text, AsSent;
    2 "except" List Text, AsSent;
}
NETWORKING_V1_NETWORK_POLICY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1_NETWORK_POLICY_SPEC), AsSent;
}
NETWORKING_V1_NETWORK_POLICY_EGRESS_RULE {
    1 "ports" List Object(&NETWORKING_V1_NETWORK_POLICY_PORT), AsSent;
    2 "to" List Object(&NETWORKING_V1_NETWORK_POLICY_PEER), AsSent;
}
NETWORKING_V1_NETWORK_POLICY_INGRESS_RULE {
    1 "ports" List Object(&NETWORKING_V1_NETWORK_POLICY_PORT), AsSent;
    2 "from" List Object(&NETWORKING_V1_NETWORK_POLICY_PEER), AsSent;
}
NETWORKING_V1_NETWORK_POLICY_PEER {
    1 "podSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "namespaceSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    3 "ipBlock" One Object(&NETWORKING_V1_IPBLOCK), AsSent;
}
NETWORKING_V1_NETWORK_POLICY_PORT {
    1 "protocol" One Text, AsSent;
    2 "port" One IntOrString, AsSent;
    3 "endPort" One Int, AsSent;
}
NETWORKING_V1_NETWORK_POLICY_SPEC {
    1 "podSelector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    2 "ingress" List Object(&NETWORKING_V1_NETWORK_POLICY_INGRESS_RULE), AsSent;
    3 "egress" List Object(&NETWORKING_V1_NETWORK_POLICY_EGRESS_RULE), AsSent;
    4 "policyTypes" List Text, AsSent;
}
NETWORKING_V1_PARENT_REFERENCE {
    1 "group" One Text, Omitted;
    2 "resource" One Text, Omitted;
    3 "namespace" One Text, Omitted;
    4 "name" One Text, Omitted;
}
NETWORKING_V1_SERVICE_BACKEND_PORT {
    1 "name" One Text, Omitted;
    2 "number" One Int, Omitted;
}
NETWORKING_V1_SERVICE_CIDR {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&NETWORKING_V1_SERVICE_CIDRSPEC), AsSent;
    3 "status" One Object(&NETWORKING_V1_SERVICE_CIDRSTATUS), AsSent;
}
NETWORKING_V1_SERVICE_CIDRSPEC {
    1 "cidrs" List Text, AsSent;
}
NETWORKING_V1_SERVICE_CIDRSTATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
NODE_V1_OVERHEAD {
    1 "podFixed" Map Quantity, AsSent;
}
NODE_V1_RUNTIME_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "handler" One Text, AsSent;
    3 "overhead" One Object(&NODE_V1_OVERHEAD), AsSent;
    4 "scheduling" One Object(&NODE_V1_SCHEDULING), AsSent;
}
NODE_V1_SCHEDULING {
    1 "nodeSelector" Map Text, AsSent;
    2 "tolerations" List Object(&CORE_V1_TOLERATION), AsSent;
}
POLICY_V1_POD_DISRUPTION_BUDGET {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&POLICY_V1_POD_DISRUPTION_BUDGET_SPEC), AsSent;
    3 "status" One Object(&POLICY_V1_POD_DISRUPTION_BUDGET_STATUS), AsSent;
}
POLICY_V1_POD_DISRUPTION_BUDGET_SPEC {
    1 "minAvailable" One IntOrString, AsSent;
    2 "selector" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    3 "maxUnavailable" One IntOrString, AsSent;
    4 "unhealthyPodEvictionPolicy" One Text, AsSent;
}
POLICY_V1_POD_DISRUPTION_BUDGET_STATUS {
    1 "observedGeneration" One Int, Omitted;
    2 "disruptedPods" Map Time, AsSent;
    3 "disruptionsAllowed" One Int, AsSent;
    4 "currentHealthy" One Int, AsSent;
    5 "desiredHealthy" One Int, AsSent;
    6 "expectedPods" One Int, AsSent;
    7 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
RBAC_V1_AGGREGATION_RULE {
    1 "clusterRoleSelectors" List Object(&META_V1_LABEL_SELECTOR), AsSent;
}
RBAC_V1_CLUSTER_ROLE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "rules" List Object(&RBAC_V1_POLICY_RULE), Null;
    3 "aggregationRule" One Object(&RBAC_V1_AGGREGATION_RULE), AsSent;
}
RBAC_V1_CLUSTER_ROLE_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "subjects" List Object(&RBAC_V1_SUBJECT), AsSent;
    3 "roleRef" One Object(&RBAC_V1_ROLE_REF), AsSent;
}
RBAC_V1_POLICY_RULE {
    1 "verbs" List Text, Null;
    2 "apiGroups" List Text, AsSent;
    3 "resources" List Text, AsSent;
    4 "resourceNames" List Text, AsSent;
    5 "nonResourceURLs" List Text, AsSent;
}
RBAC_V1_ROLE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "rules" List Object(&RBAC_V1_POLICY_RULE), Null;
}
RBAC_V1_ROLE_BINDING {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "subjects" List Object(&RBAC_V1_SUBJECT), AsSent;
    3 "roleRef" One Object(&RBAC_V1_ROLE_REF), AsSent;
}
RBAC_V1_ROLE_REF {
    1 "apiGroup" One Text, AsSent;
    2 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
}
RBAC_V1_SUBJECT {
    1 "kind" One Text, AsSent;
    2 "apiGroup" One Text, Omitted;
    3 "name" One Text, AsSent;
    4 "namespace" One Text, Omitted;
}
RESOURCE_V1BETA1_ALLOCATED_DEVICE_STATUS {
    1 "driver" One Text, AsSent;
    2 "pool" One Text, AsSent;
    3 "device" One Text, AsSent;
    7 "shareID" One Text, AsSent;
    4 "conditions" List Object(&META_V1_CONDITION), Null;
    5 "data" One Json, AsSent, since 33;
    6 "networkData" One Object(&RESOURCE_V1BETA1_NETWORK_DEVICE_DATA), AsSent;
}
RESOURCE_V1BETA1_ALLOCATION_RESULT {
    1 "devices" One Object(&RESOURCE_V1BETA1_DEVICE_ALLOCATION_RESULT), AsSent;
    3 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allocationTimestamp" One Time, AsSent;
}
RESOURCE_V1BETA1_BASIC_DEVICE {
    1 "attributes" Map Object(&RESOURCE_V1BETA1_DEVICE_ATTRIBUTE), AsSent;
    2 "capacity" Map Object(&RESOURCE_V1BETA1_DEVICE_CAPACITY), AsSent;
    3 "consumesCounters" List Object(&RESOURCE_V1BETA1_DEVICE_COUNTER_CONSUMPTION), AsSent;
    4 "nodeName" One Text, AsSent;
    5 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    6 "allNodes" One Bool, AsSent;
    7 "taints" List Object(&RESOURCE_V1BETA1_DEVICE_TAINT), AsSent;
    8 "bindsToNode" One Bool, AsSent;
    9 "bindingConditions" List Text, AsSent;
    10 "bindingFailureConditions" List Text, AsSent;
    11 "allowMultipleAllocations" One Bool, AsSent;
    14 "nodeAllocatableResources" Map Object(&RESOURCE_V1BETA1_NODE_ALLOCATABLE_RESOURCE), AsSent;
}
RESOURCE_V1BETA1_CAPACITY_REQUEST_POLICY {
    1 "default" One Quantity, Null;
    3 "validValues" List Quantity, AsSent;
    4 "validRange" One Object(&RESOURCE_V1BETA1_CAPACITY_REQUEST_POLICY_RANGE), AsSent;
}
RESOURCE_V1BETA1_CAPACITY_REQUEST_POLICY_RANGE {
    1 "min" One Quantity, AsSent;
    2 "max" One Quantity, AsSent;
    3 "step" One Quantity, AsSent;
}
RESOURCE_V1BETA1_CAPACITY_REQUIREMENTS {
    1 "requests" Map Quantity, AsSent;
}
RESOURCE_V1BETA1_CELDEVICE_SELECTOR {
    1 "expression" One Text, AsSent;
}
RESOURCE_V1BETA1_COUNTER {
    1 "value" One Quantity, AsSent;
}
RESOURCE_V1BETA1_COUNTER_SET {
    1 "name" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1BETA1_COUNTER), AsSent;
}
RESOURCE_V1BETA1_DEVICE {
    1 "name" One Text, AsSent;
    2 "basic" One Object(&RESOURCE_V1BETA1_BASIC_DEVICE), AsSent;
}
RESOURCE_V1BETA1_DEVICE_ALLOCATION_CONFIGURATION {
    1 "source" One Text, AsSent;
    2 "requests" List Text, AsSent;
    3 "" One Inline(&RESOURCE_V1BETA1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_ALLOCATION_RESULT {
    1 "results" List Object(&RESOURCE_V1BETA1_DEVICE_REQUEST_ALLOCATION_RESULT), AsSent;
    2 "config" List Object(&RESOURCE_V1BETA1_DEVICE_ALLOCATION_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_ATTRIBUTE {
    2 "int" One Int, AsSent;
    3 "bool" One Bool, AsSent;
    4 "string" One Text, AsSent;
    5 "version" One Text, AsSent;
    6 "ints" List Int, AsSent;
    7 "bools" List Bool, AsSent;
    8 "strings" List Text, AsSent;
    9 "versions" List Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_CAPACITY {
    1 "value" One Quantity, AsSent;
    2 "requestPolicy" One Object(&RESOURCE_V1BETA1_CAPACITY_REQUEST_POLICY), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CLAIM {
    1 "requests" List Object(&RESOURCE_V1BETA1_DEVICE_REQUEST), Null;
    2 "constraints" List Object(&RESOURCE_V1BETA1_DEVICE_CONSTRAINT), AsSent;
    3 "config" List Object(&RESOURCE_V1BETA1_DEVICE_CLAIM_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CLAIM_CONFIGURATION {
    1 "requests" List Text, AsSent;
    2 "" One Inline(&RESOURCE_V1BETA1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA1_DEVICE_CLASS_SPEC), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CLASS_CONFIGURATION {
    1 "" One Inline(&RESOURCE_V1BETA1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CLASS_SPEC {
    1 "selectors" List Object(&RESOURCE_V1BETA1_DEVICE_SELECTOR), AsSent;
    2 "config" List Object(&RESOURCE_V1BETA1_DEVICE_CLASS_CONFIGURATION), AsSent;
    4 "extendedResourceName" One Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_CONFIGURATION {
    1 "opaque" One Object(&RESOURCE_V1BETA1_OPAQUE_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA1_DEVICE_CONSTRAINT {
    1 "requests" List Text, AsSent;
    2 "matchAttribute" One Text, AsSent;
    3 "distinctAttribute" One Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_COUNTER_CONSUMPTION {
    1 "counterSet" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1BETA1_COUNTER), AsSent;
    3 "compatibilityGroups" List Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_DERIVED_ATTRIBUTE {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_REQUEST {
    1 "name" One Text, AsSent;
    2 "deviceClassName" One Text, AsSent;
    3 "selectors" List Object(&RESOURCE_V1BETA1_DEVICE_SELECTOR), AsSent;
    4 "allocationMode" One Text, Omitted;
    5 "count" One Int, Omitted;
    6 "adminAccess" One Bool, AsSent;
    7 "firstAvailable" List Object(&RESOURCE_V1BETA1_DEVICE_SUB_REQUEST), AsSent;
    8 "tolerations" List Object(&RESOURCE_V1BETA1_DEVICE_TOLERATION), AsSent;
    9 "capacity" One Object(&RESOURCE_V1BETA1_CAPACITY_REQUIREMENTS), AsSent;
    10 "derivedAttributes" List Object(&RESOURCE_V1BETA1_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1BETA1_DEVICE_REQUEST_ALLOCATION_RESULT {
    1 "request" One Text, AsSent;
    2 "driver" One Text, AsSent;
    3 "pool" One Text, AsSent;
    4 "device" One Text, AsSent;
    5 "adminAccess" One Bool, AsSent, since 34;
    6 "tolerations" List Object(&RESOURCE_V1BETA1_DEVICE_TOLERATION), AsSent;
    7 "bindingConditions" List Text, AsSent;
    8 "bindingFailureConditions" List Text, AsSent;
    9 "shareID" One Text, AsSent;
    10 "consumedCapacity" Map Quantity, AsSent;
    11 "skipNodeOperations" List Text, AsSent;
}
RESOURCE_V1BETA1_DEVICE_SELECTOR {
    1 "cel" One Object(&RESOURCE_V1BETA1_CELDEVICE_SELECTOR), AsSent;
}
RESOURCE_V1BETA1_DEVICE_SUB_REQUEST {
    1 "name" One Text, AsSent;
    2 "deviceClassName" One Text, AsSent;
    3 "selectors" List Object(&RESOURCE_V1BETA1_DEVICE_SELECTOR), AsSent;
    4 "allocationMode" One Text, Omitted;
    5 "count" One Int, Omitted;
    7 "tolerations" List Object(&RESOURCE_V1BETA1_DEVICE_TOLERATION), AsSent;
    8 "capacity" One Object(&RESOURCE_V1BETA1_CAPACITY_REQUIREMENTS), AsSent;
    9 "derivedAttributes" List Object(&RESOURCE_V1BETA1_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1BETA1_DEVICE_TAINT {
    1 "key" One Text, AsSent;
    2 "value" One Text, Omitted;
    3 "effect" One Text, AsSent;
    4 "timeAdded" One Time, AsSent;
}
RESOURCE_V1BETA1_DEVICE_TOLERATION {
    1 "key" One Text, Omitted;
    2 "operator" One Text, Omitted;
    3 "value" One Text, Omitted;
    4 "effect" One Text, Omitted;
    5 "tolerationSeconds" One Int, AsSent;
}
RESOURCE_V1BETA1_NETWORK_DEVICE_DATA {
    1 "interfaceName" One Text, Omitted;
    2 "ips" List Text, AsSent;
    3 "hardwareAddress" One Text, Omitted;
}
RESOURCE_V1BETA1_NODE_ALLOCATABLE_MAPPING {
    1 "capacityKey" One Text, AsSent;
    2 "capacityMultiplier" One Quantity, AsSent;
    3 "deviceMultiplier" One Quantity, AsSent;
}
RESOURCE_V1BETA1_NODE_ALLOCATABLE_OVERHEAD {
    1 "perPod" One Quantity, AsSent;
    2 "perContainer" One Quantity, AsSent;
}
RESOURCE_V1BETA1_NODE_ALLOCATABLE_RESOURCE {
    3 "mapping" One Object(&RESOURCE_V1BETA1_NODE_ALLOCATABLE_MAPPING), AsSent;
    4 "overhead" One Object(&RESOURCE_V1BETA1_NODE_ALLOCATABLE_OVERHEAD), AsSent;
}
RESOURCE_V1BETA1_OPAQUE_DEVICE_CONFIGURATION {
    1 "driver" One Text, AsSent;
    2 "parameters" One Json, AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA1_RESOURCE_CLAIM_SPEC), AsSent;
    3 "status" One Object(&RESOURCE_V1BETA1_RESOURCE_CLAIM_STATUS), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM_CONSUMER_REFERENCE {
    1 "apiGroup" One Text, Omitted;
    3 "resource" One Text, AsSent;
    4 "name" One Text, AsSent;
    5 "uid" One Text, AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM_SPEC {
    1 "devices" One Object(&RESOURCE_V1BETA1_DEVICE_CLAIM), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM_STATUS {
    1 "allocation" One Object(&RESOURCE_V1BETA1_ALLOCATION_RESULT), AsSent;
    2 "reservedFor" List Object(&RESOURCE_V1BETA1_RESOURCE_CLAIM_CONSUMER_REFERENCE), AsSent;
    4 "devices" List Object(&RESOURCE_V1BETA1_ALLOCATED_DEVICE_STATUS), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM_TEMPLATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA1_RESOURCE_CLAIM_TEMPLATE_SPEC), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_CLAIM_TEMPLATE_SPEC {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA1_RESOURCE_CLAIM_SPEC), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_POOL {
    1 "name" One Text, AsSent;
    2 "generation" One Int, AsSent;
    3 "resourceSliceCount" One Int, AsSent;
}
RESOURCE_V1BETA1_RESOURCE_SLICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA1_RESOURCE_SLICE_SPEC), AsSent;
}
RESOURCE_V1BETA1_RESOURCE_SLICE_SPEC {
    1 "driver" One Text, AsSent;
    2 "pool" One Object(&RESOURCE_V1BETA1_RESOURCE_POOL), AsSent;
    3 "nodeName" One Text, Omitted;
    4 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allNodes" One Bool, Omitted;
    6 "devices" List Object(&RESOURCE_V1BETA1_DEVICE), AsSent, since 35;
    7 "perDeviceNodeSelection" One Bool, AsSent;
    8 "sharedCounters" List Object(&RESOURCE_V1BETA1_COUNTER_SET), AsSent;
    9 "partitionTypeAttribute" One Text, AsSent;
    10 "skipNodeOperations" List Text, AsSent;
}
RESOURCE_V1BETA2_ALLOCATED_DEVICE_STATUS {
    1 "driver" One Text, AsSent;
    2 "pool" One Text, AsSent;
    3 "device" One Text, AsSent;
    7 "shareID" One Text, AsSent;
    4 "conditions" List Object(&META_V1_CONDITION), Null;
    5 "data" One Json, AsSent;
    6 "networkData" One Object(&RESOURCE_V1BETA2_NETWORK_DEVICE_DATA), AsSent;
}
RESOURCE_V1BETA2_ALLOCATION_RESULT {
    1 "devices" One Object(&RESOURCE_V1BETA2_DEVICE_ALLOCATION_RESULT), AsSent;
    3 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allocationTimestamp" One Time, AsSent;
}
RESOURCE_V1BETA2_CAPACITY_REQUEST_POLICY {
    1 "default" One Quantity, Null;
    3 "validValues" List Quantity, AsSent;
    4 "validRange" One Object(&RESOURCE_V1BETA2_CAPACITY_REQUEST_POLICY_RANGE), AsSent;
}
RESOURCE_V1BETA2_CAPACITY_REQUEST_POLICY_RANGE {
    1 "min" One Quantity, AsSent;
    2 "max" One Quantity, AsSent;
    3 "step" One Quantity, AsSent;
}
RESOURCE_V1BETA2_CAPACITY_REQUIREMENTS {
    1 "requests" Map Quantity, AsSent;
}
RESOURCE_V1BETA2_CELDEVICE_SELECTOR {
    1 "expression" One Text, AsSent;
}
RESOURCE_V1BETA2_COUNTER {
    1 "value" One Quantity, AsSent;
}
RESOURCE_V1BETA2_COUNTER_SET {
    1 "name" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1BETA2_COUNTER), AsSent;
}
RESOURCE_V1BETA2_DEVICE {
    1 "name" One Text, AsSent;
    2 "attributes" Map Object(&RESOURCE_V1BETA2_DEVICE_ATTRIBUTE), AsSent;
    3 "capacity" Map Object(&RESOURCE_V1BETA2_DEVICE_CAPACITY), AsSent;
    4 "consumesCounters" List Object(&RESOURCE_V1BETA2_DEVICE_COUNTER_CONSUMPTION), AsSent;
    5 "nodeName" One Text, AsSent;
    6 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    7 "allNodes" One Bool, AsSent;
    8 "taints" List Object(&RESOURCE_V1BETA2_DEVICE_TAINT), AsSent;
    9 "bindsToNode" One Bool, AsSent;
    10 "bindingConditions" List Text, AsSent;
    11 "bindingFailureConditions" List Text, AsSent;
    12 "allowMultipleAllocations" One Bool, AsSent;
    14 "nodeAllocatableResources" Map Object(&RESOURCE_V1BETA2_NODE_ALLOCATABLE_RESOURCE), AsSent;
}
RESOURCE_V1BETA2_DEVICE_ALLOCATION_CONFIGURATION {
    1 "source" One Text, AsSent;
    2 "requests" List Text, AsSent;
    3 "" One Inline(&RESOURCE_V1BETA2_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_ALLOCATION_RESULT {
    1 "results" List Object(&RESOURCE_V1BETA2_DEVICE_REQUEST_ALLOCATION_RESULT), AsSent;
    2 "config" List Object(&RESOURCE_V1BETA2_DEVICE_ALLOCATION_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_ATTRIBUTE {
    2 "int" One Int, AsSent;
    3 "bool" One Bool, AsSent;
    4 "string" One Text, AsSent;
    5 "version" One Text, AsSent;
    6 "ints" List Int, AsSent;
    7 "bools" List Bool, AsSent;
    8 "strings" List Text, AsSent;
    9 "versions" List Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_CAPACITY {
    1 "value" One Quantity, AsSent;
    2 "requestPolicy" One Object(&RESOURCE_V1BETA2_CAPACITY_REQUEST_POLICY), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CLAIM {
    1 "requests" List Object(&RESOURCE_V1BETA2_DEVICE_REQUEST), Null;
    2 "constraints" List Object(&RESOURCE_V1BETA2_DEVICE_CONSTRAINT), AsSent;
    3 "config" List Object(&RESOURCE_V1BETA2_DEVICE_CLAIM_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CLAIM_CONFIGURATION {
    1 "requests" List Text, AsSent;
    2 "" One Inline(&RESOURCE_V1BETA2_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_DEVICE_CLASS_SPEC), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CLASS_CONFIGURATION {
    1 "" One Inline(&RESOURCE_V1BETA2_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CLASS_SPEC {
    1 "selectors" List Object(&RESOURCE_V1BETA2_DEVICE_SELECTOR), AsSent;
    2 "config" List Object(&RESOURCE_V1BETA2_DEVICE_CLASS_CONFIGURATION), AsSent;
    4 "extendedResourceName" One Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_CONFIGURATION {
    1 "opaque" One Object(&RESOURCE_V1BETA2_OPAQUE_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_CONSTRAINT {
    1 "requests" List Text, AsSent;
    2 "matchAttribute" One Text, AsSent;
    3 "distinctAttribute" One Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_COUNTER_CONSUMPTION {
    1 "counterSet" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1BETA2_COUNTER), AsSent;
    3 "compatibilityGroups" List Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_DERIVED_ATTRIBUTE {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_REQUEST {
    1 "name" One Text, AsSent;
    2 "exactly" One Object(&RESOURCE_V1BETA2_EXACT_DEVICE_REQUEST), AsSent;
    3 "firstAvailable" List Object(&RESOURCE_V1BETA2_DEVICE_SUB_REQUEST), AsSent;
}
RESOURCE_V1BETA2_DEVICE_REQUEST_ALLOCATION_RESULT {
    1 "request" One Text, AsSent;
    2 "driver" One Text, AsSent;
    3 "pool" One Text, AsSent;
    4 "device" One Text, AsSent;
    5 "adminAccess" One Bool, AsSent, since 34;
    6 "tolerations" List Object(&RESOURCE_V1BETA2_DEVICE_TOLERATION), AsSent;
    7 "bindingConditions" List Text, AsSent;
    8 "bindingFailureConditions" List Text, AsSent;
    9 "shareID" One Text, AsSent;
    10 "consumedCapacity" Map Quantity, AsSent;
    11 "skipNodeOperations" List Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_SELECTOR {
    1 "cel" One Object(&RESOURCE_V1BETA2_CELDEVICE_SELECTOR), AsSent;
}
RESOURCE_V1BETA2_DEVICE_SUB_REQUEST {
    1 "name" One Text, AsSent;
    2 "deviceClassName" One Text, AsSent;
    3 "selectors" List Object(&RESOURCE_V1BETA2_DEVICE_SELECTOR), AsSent;
    4 "allocationMode" One Text, Omitted;
    5 "count" One Int, Omitted;
    6 "tolerations" List Object(&RESOURCE_V1BETA2_DEVICE_TOLERATION), AsSent;
    7 "capacity" One Object(&RESOURCE_V1BETA2_CAPACITY_REQUIREMENTS), AsSent;
    8 "derivedAttributes" List Object(&RESOURCE_V1BETA2_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1BETA2_DEVICE_TAINT {
    1 "key" One Text, AsSent;
    2 "value" One Text, Omitted;
    3 "effect" One Text, AsSent;
    4 "timeAdded" One Time, AsSent;
}
RESOURCE_V1BETA2_DEVICE_TAINT_RULE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_DEVICE_TAINT_RULE_SPEC), AsSent;
    3 "status" One Object(&RESOURCE_V1BETA2_DEVICE_TAINT_RULE_STATUS), AsSent;
}
RESOURCE_V1BETA2_DEVICE_TAINT_RULE_SPEC {
    1 "deviceSelector" One Object(&RESOURCE_V1BETA2_DEVICE_TAINT_SELECTOR), AsSent;
    2 "taint" One Object(&RESOURCE_V1BETA2_DEVICE_TAINT), AsSent;
}
RESOURCE_V1BETA2_DEVICE_TAINT_RULE_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
RESOURCE_V1BETA2_DEVICE_TAINT_SELECTOR {
    2 "driver" One Text, AsSent;
    3 "pool" One Text, AsSent;
    4 "device" One Text, AsSent;
}
RESOURCE_V1BETA2_DEVICE_TOLERATION {
    1 "key" One Text, Omitted;
    2 "operator" One Text, Omitted;
    3 "value" One Text, Omitted;
    4 "effect" One Text, Omitted;
    5 "tolerationSeconds" One Int, AsSent;
}
RESOURCE_V1BETA2_EXACT_DEVICE_REQUEST {
    1 "deviceClassName" One Text, AsSent;
    2 "selectors" List Object(&RESOURCE_V1BETA2_DEVICE_SELECTOR), AsSent;
    3 "allocationMode" One Text, Omitted;
    4 "count" One Int, Omitted;
    5 "adminAccess" One Bool, AsSent;
    6 "tolerations" List Object(&RESOURCE_V1BETA2_DEVICE_TOLERATION), AsSent;
    7 "capacity" One Object(&RESOURCE_V1BETA2_CAPACITY_REQUIREMENTS), AsSent;
    8 "derivedAttributes" List Object(&RESOURCE_V1BETA2_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1BETA2_NETWORK_DEVICE_DATA {
    1 "interfaceName" One Text, Omitted;
    2 "ips" List Text, AsSent;
    3 "hardwareAddress" One Text, Omitted;
}
RESOURCE_V1BETA2_NODE_ALLOCATABLE_MAPPING {
    1 "capacityKey" One Text, AsSent;
    2 "capacityMultiplier" One Quantity, AsSent;
    3 "deviceMultiplier" One Quantity, AsSent;
}
RESOURCE_V1BETA2_NODE_ALLOCATABLE_OVERHEAD {
    1 "perPod" One Quantity, AsSent;
    2 "perContainer" One Quantity, AsSent;
}
RESOURCE_V1BETA2_NODE_ALLOCATABLE_RESOURCE {
    3 "mapping" One Object(&RESOURCE_V1BETA2_NODE_ALLOCATABLE_MAPPING), AsSent;
    4 "overhead" One Object(&RESOURCE_V1BETA2_NODE_ALLOCATABLE_OVERHEAD), AsSent;
}
RESOURCE_V1BETA2_OPAQUE_DEVICE_CONFIGURATION {
    1 "driver" One Text, AsSent;
    2 "parameters" One Json, AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_RESOURCE_CLAIM_SPEC), AsSent;
    3 "status" One Object(&RESOURCE_V1BETA2_RESOURCE_CLAIM_STATUS), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM_CONSUMER_REFERENCE {
    1 "apiGroup" One Text, Omitted;
    3 "resource" One Text, AsSent;
    4 "name" One Text, AsSent;
    5 "uid" One Text, AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM_SPEC {
    1 "devices" One Object(&RESOURCE_V1BETA2_DEVICE_CLAIM), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM_STATUS {
    1 "allocation" One Object(&RESOURCE_V1BETA2_ALLOCATION_RESULT), AsSent;
    2 "reservedFor" List Object(&RESOURCE_V1BETA2_RESOURCE_CLAIM_CONSUMER_REFERENCE), AsSent;
    4 "devices" List Object(&RESOURCE_V1BETA2_ALLOCATED_DEVICE_STATUS), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM_TEMPLATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_RESOURCE_CLAIM_TEMPLATE_SPEC), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_CLAIM_TEMPLATE_SPEC {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_RESOURCE_CLAIM_SPEC), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_POOL {
    1 "name" One Text, AsSent;
    2 "generation" One Int, AsSent;
    3 "resourceSliceCount" One Int, AsSent;
}
RESOURCE_V1BETA2_RESOURCE_SLICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1BETA2_RESOURCE_SLICE_SPEC), AsSent;
}
RESOURCE_V1BETA2_RESOURCE_SLICE_SPEC {
    1 "driver" One Text, AsSent;
    2 "pool" One Object(&RESOURCE_V1BETA2_RESOURCE_POOL), AsSent;
    3 "nodeName" One Text, AsSent;
    4 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allNodes" One Bool, AsSent;
    6 "devices" List Object(&RESOURCE_V1BETA2_DEVICE), AsSent, since 35;
    7 "perDeviceNodeSelection" One Bool, AsSent;
    8 "sharedCounters" List Object(&RESOURCE_V1BETA2_COUNTER_SET), AsSent;
    9 "partitionTypeAttribute" One Text, AsSent;
    10 "skipNodeOperations" List Text, AsSent;
}
RESOURCE_V1_ALLOCATED_DEVICE_STATUS {
    1 "driver" One Text, AsSent;
    2 "pool" One Text, AsSent;
    3 "device" One Text, AsSent;
    7 "shareID" One Text, AsSent;
    4 "conditions" List Object(&META_V1_CONDITION), Null;
    5 "data" One Json, AsSent;
    6 "networkData" One Object(&RESOURCE_V1_NETWORK_DEVICE_DATA), AsSent;
}
RESOURCE_V1_ALLOCATION_RESULT {
    1 "devices" One Object(&RESOURCE_V1_DEVICE_ALLOCATION_RESULT), AsSent;
    3 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allocationTimestamp" One Time, AsSent;
}
RESOURCE_V1_CAPACITY_REQUEST_POLICY {
    1 "default" One Quantity, Null;
    3 "validValues" List Quantity, AsSent;
    4 "validRange" One Object(&RESOURCE_V1_CAPACITY_REQUEST_POLICY_RANGE), AsSent;
}
RESOURCE_V1_CAPACITY_REQUEST_POLICY_RANGE {
    1 "min" One Quantity, AsSent;
    2 "max" One Quantity, AsSent;
    3 "step" One Quantity, AsSent;
}
RESOURCE_V1_CAPACITY_REQUIREMENTS {
    1 "requests" Map Quantity, AsSent;
}
RESOURCE_V1_CELDEVICE_SELECTOR {
    1 "expression" One Text, AsSent;
}
RESOURCE_V1_COUNTER {
    1 "value" One Quantity, AsSent;
}
RESOURCE_V1_COUNTER_SET {
    1 "name" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1_COUNTER), AsSent;
}
RESOURCE_V1_DEVICE {
    1 "name" One Text, AsSent;
    2 "attributes" Map Object(&RESOURCE_V1_DEVICE_ATTRIBUTE), AsSent;
    3 "capacity" Map Object(&RESOURCE_V1_DEVICE_CAPACITY), AsSent;
    4 "consumesCounters" List Object(&RESOURCE_V1_DEVICE_COUNTER_CONSUMPTION), AsSent;
    5 "nodeName" One Text, AsSent;
    6 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    7 "allNodes" One Bool, AsSent;
    8 "taints" List Object(&RESOURCE_V1_DEVICE_TAINT), AsSent;
    9 "bindsToNode" One Bool, AsSent;
    10 "bindingConditions" List Text, AsSent;
    11 "bindingFailureConditions" List Text, AsSent;
    12 "allowMultipleAllocations" One Bool, AsSent;
    14 "nodeAllocatableResources" Map Object(&RESOURCE_V1_NODE_ALLOCATABLE_RESOURCE), AsSent;
}
RESOURCE_V1_DEVICE_ALLOCATION_CONFIGURATION {
    1 "source" One Text, AsSent;
    2 "requests" List Text, AsSent;
    3 "" One Inline(&RESOURCE_V1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_ALLOCATION_RESULT {
    1 "results" List Object(&RESOURCE_V1_DEVICE_REQUEST_ALLOCATION_RESULT), AsSent;
    2 "config" List Object(&RESOURCE_V1_DEVICE_ALLOCATION_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_ATTRIBUTE {
    2 "int" One Int, AsSent;
    3 "bool" One Bool, AsSent;
    4 "string" One Text, AsSent;
    5 "version" One Text, AsSent;
    6 "ints" List Int, AsSent;
    7 "bools" List Bool, AsSent;
    8 "strings" List Text, AsSent;
    9 "versions" List Text, AsSent;
}
RESOURCE_V1_DEVICE_CAPACITY {
    1 "value" One Quantity, AsSent;
    2 "requestPolicy" One Object(&RESOURCE_V1_CAPACITY_REQUEST_POLICY), AsSent;
}
RESOURCE_V1_DEVICE_CLAIM {
    1 "requests" List Object(&RESOURCE_V1_DEVICE_REQUEST), Null;
    2 "constraints" List Object(&RESOURCE_V1_DEVICE_CONSTRAINT), AsSent;
    3 "config" List Object(&RESOURCE_V1_DEVICE_CLAIM_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_CLAIM_CONFIGURATION {
    1 "requests" List Text, AsSent;
    2 "" One Inline(&RESOURCE_V1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_DEVICE_CLASS_SPEC), AsSent;
}
RESOURCE_V1_DEVICE_CLASS_CONFIGURATION {
    1 "" One Inline(&RESOURCE_V1_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_CLASS_SPEC {
    1 "selectors" List Object(&RESOURCE_V1_DEVICE_SELECTOR), AsSent;
    2 "config" List Object(&RESOURCE_V1_DEVICE_CLASS_CONFIGURATION), AsSent;
    4 "extendedResourceName" One Text, AsSent;
}
RESOURCE_V1_DEVICE_CONFIGURATION {
    1 "opaque" One Object(&RESOURCE_V1_OPAQUE_DEVICE_CONFIGURATION), AsSent;
}
RESOURCE_V1_DEVICE_CONSTRAINT {
    1 "requests" List Text, AsSent;
    2 "matchAttribute" One Text, AsSent;
    3 "distinctAttribute" One Text, AsSent;
}
RESOURCE_V1_DEVICE_COUNTER_CONSUMPTION {
    1 "counterSet" One Text, AsSent;
    2 "counters" Map Object(&RESOURCE_V1_COUNTER), AsSent;
    3 "compatibilityGroups" List Text, AsSent;
}
RESOURCE_V1_DEVICE_DERIVED_ATTRIBUTE {
    1 "name" One Text, AsSent;
    2 "expression" One Text, AsSent;
}
RESOURCE_V1_DEVICE_REQUEST {
    1 "name" One Text, AsSent;
    2 "exactly" One Object(&RESOURCE_V1_EXACT_DEVICE_REQUEST), AsSent;
    3 "firstAvailable" List Object(&RESOURCE_V1_DEVICE_SUB_REQUEST), AsSent;
}
RESOURCE_V1_DEVICE_REQUEST_ALLOCATION_RESULT {
    1 "request" One Text, AsSent;
    2 "driver" One Text, AsSent;
    3 "pool" One Text, AsSent;
    4 "device" One Text, AsSent;
    5 "adminAccess" One Bool, AsSent;
    6 "tolerations" List Object(&RESOURCE_V1_DEVICE_TOLERATION), AsSent;
    7 "bindingConditions" List Text, AsSent;
    8 "bindingFailureConditions" List Text, AsSent;
    9 "shareID" One Text, AsSent;
    10 "consumedCapacity" Map Quantity, AsSent;
    11 "skipNodeOperations" List Text, AsSent;
}
RESOURCE_V1_DEVICE_SELECTOR {
    1 "cel" One Object(&RESOURCE_V1_CELDEVICE_SELECTOR), AsSent;
}
RESOURCE_V1_DEVICE_SUB_REQUEST {
    1 "name" One Text, AsSent;
    2 "deviceClassName" One Text, AsSent;
    3 "selectors" List Object(&RESOURCE_V1_DEVICE_SELECTOR), AsSent;
    4 "allocationMode" One Text, Omitted;
    5 "count" One Int, Omitted;
    6 "tolerations" List Object(&RESOURCE_V1_DEVICE_TOLERATION), AsSent;
    7 "capacity" One Object(&RESOURCE_V1_CAPACITY_REQUIREMENTS), AsSent;
    8 "derivedAttributes" List Object(&RESOURCE_V1_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1_DEVICE_TAINT {
    1 "key" One Text, AsSent;
    2 "value" One Text, Omitted;
    3 "effect" One Text, AsSent;
    4 "timeAdded" One Time, AsSent;
}
RESOURCE_V1_DEVICE_TAINT_RULE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_DEVICE_TAINT_RULE_SPEC), AsSent;
    3 "status" One Object(&RESOURCE_V1_DEVICE_TAINT_RULE_STATUS), AsSent;
}
RESOURCE_V1_DEVICE_TAINT_RULE_SPEC {
    1 "deviceSelector" One Object(&RESOURCE_V1_DEVICE_TAINT_SELECTOR), AsSent;
    2 "taint" One Object(&RESOURCE_V1_DEVICE_TAINT), AsSent;
}
RESOURCE_V1_DEVICE_TAINT_RULE_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
}
RESOURCE_V1_DEVICE_TAINT_SELECTOR {
    2 "driver" One Text, AsSent;
    3 "pool" One Text, AsSent;
    4 "device" One Text, AsSent;
}
RESOURCE_V1_DEVICE_TOLERATION {
    1 "key" One Text, Omitted;
    2 "operator" One Text, Omitted;
    3 "value" One Text, Omitted;
    4 "effect" One Text, Omitted;
    5 "tolerationSeconds" One Int, AsSent;
}
RESOURCE_V1_EXACT_DEVICE_REQUEST {
    1 "deviceClassName" One Text, AsSent;
    2 "selectors" List Object(&RESOURCE_V1_DEVICE_SELECTOR), AsSent;
    3 "allocationMode" One Text, Omitted;
    4 "count" One Int, Omitted;
    5 "adminAccess" One Bool, AsSent;
    6 "tolerations" List Object(&RESOURCE_V1_DEVICE_TOLERATION), AsSent;
    7 "capacity" One Object(&RESOURCE_V1_CAPACITY_REQUIREMENTS), AsSent;
    8 "derivedAttributes" List Object(&RESOURCE_V1_DEVICE_DERIVED_ATTRIBUTE), AsSent;
}
RESOURCE_V1_NETWORK_DEVICE_DATA {
    1 "interfaceName" One Text, Omitted;
    2 "ips" List Text, AsSent;
    3 "hardwareAddress" One Text, Omitted;
}
RESOURCE_V1_NODE_ALLOCATABLE_MAPPING {
    1 "capacityKey" One Text, AsSent;
    2 "capacityMultiplier" One Quantity, AsSent;
    3 "deviceMultiplier" One Quantity, AsSent;
}
RESOURCE_V1_NODE_ALLOCATABLE_OVERHEAD {
    1 "perPod" One Quantity, AsSent;
    2 "perContainer" One Quantity, AsSent;
}
RESOURCE_V1_NODE_ALLOCATABLE_RESOURCE {
    3 "mapping" One Object(&RESOURCE_V1_NODE_ALLOCATABLE_MAPPING), AsSent;
    4 "overhead" One Object(&RESOURCE_V1_NODE_ALLOCATABLE_OVERHEAD), AsSent;
}
RESOURCE_V1_OPAQUE_DEVICE_CONFIGURATION {
    1 "driver" One Text, AsSent;
    2 "parameters" One Json, AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_RESOURCE_CLAIM_SPEC), AsSent;
    3 "status" One Object(&RESOURCE_V1_RESOURCE_CLAIM_STATUS), AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM_CONSUMER_REFERENCE {
    1 "apiGroup" One Text, Omitted;
    3 "resource" One Text, AsSent;
    4 "name" One Text, AsSent;
    5 "uid" One Text, AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM_SPEC {
    1 "devices" One Object(&RESOURCE_V1_DEVICE_CLAIM), AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM_STATUS {
    1 "allocation" One Object(&RESOURCE_V1_ALLOCATION_RESULT), AsSent;
    2 "reservedFor" List Object(&RESOURCE_V1_RESOURCE_CLAIM_CONSUMER_REFERENCE), AsSent;
    4 "devices" List Object(&RESOURCE_V1_ALLOCATED_DEVICE_STATUS), AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM_TEMPLATE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_RESOURCE_CLAIM_TEMPLATE_SPEC), AsSent;
}
RESOURCE_V1_RESOURCE_CLAIM_TEMPLATE_SPEC {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_RESOURCE_CLAIM_SPEC), AsSent;
}
RESOURCE_V1_RESOURCE_POOL {
    1 "name" One Text, AsSent;
    2 "generation" One Int, AsSent;
    3 "resourceSliceCount" One Int, AsSent;
}
RESOURCE_V1_RESOURCE_SLICE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&RESOURCE_V1_RESOURCE_SLICE_SPEC), AsSent;
}
RESOURCE_V1_RESOURCE_SLICE_SPEC {
    1 "driver" One Text, AsSent;
    2 "pool" One Object(&RESOURCE_V1_RESOURCE_POOL), AsSent;
    3 "nodeName" One Text, AsSent;
    4 "nodeSelector" One Object(&CORE_V1_NODE_SELECTOR), AsSent;
    5 "allNodes" One Bool, AsSent;
    6 "devices" List Object(&RESOURCE_V1_DEVICE), AsSent, since 35;
    7 "perDeviceNodeSelection" One Bool, AsSent;
    8 "sharedCounters" List Object(&RESOURCE_V1_COUNTER_SET), AsSent;
    9 "partitionTypeAttribute" One Text, AsSent;
    10 "skipNodeOperations" List Text, AsSent;
}
SCHEDULING_V1ALPHA3_TOPOLOGY_CONSTRAINT {
    1 "key" One Text, AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_ALL_DISRUPTION_MODE {
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_BASIC_SCHEDULING_POLICY {
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_DISRUPTION_MODE {
    1 "single" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SINGLE_DISRUPTION_MODE), AsSent;
    2 "all" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_ALL_DISRUPTION_MODE), AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_GANG_SCHEDULING_POLICY {
    1 "minCount" One Int, AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_RESOURCE_CLAIM {
    1 "name" One Text, AsSent;
    2 "resourceClaimName" One Text, AsSent;
    3 "resourceClaimTemplateName" One Text, AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SCHEDULING_CONSTRAINTS {
    1 "topology" List Object(&SCHEDULING_V1ALPHA3_TOPOLOGY_CONSTRAINT), AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SCHEDULING_POLICY {
    1 "basic" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_BASIC_SCHEDULING_POLICY), AsSent;
    2 "gang" One Object(&SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_GANG_SCHEDULING_POLICY), AsSent;
}
SCHEDULING_V1ALPHA3_WORKLOAD_POD_GROUP_SINGLE_DISRUPTION_MODE {
}
SCHEDULING_V1BETA1_ALL_COMPOSITE_DISRUPTION_MODE {
}
SCHEDULING_V1BETA1_ALL_DISRUPTION_MODE {
}
SCHEDULING_V1BETA1_BASIC_SCHEDULING_POLICY {
}
SCHEDULING_V1BETA1_COMPOSITE_BASIC_SCHEDULING_POLICY {
}
SCHEDULING_V1BETA1_COMPOSITE_DISRUPTION_MODE {
    1 "single" One Object(&SCHEDULING_V1BETA1_SINGLE_COMPOSITE_DISRUPTION_MODE), AsSent;
    2 "all" One Object(&SCHEDULING_V1BETA1_ALL_COMPOSITE_DISRUPTION_MODE), AsSent;
}
SCHEDULING_V1BETA1_COMPOSITE_GANG_SCHEDULING_POLICY {
    1 "minGroupCount" One Int, AsSent;
}
SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_SCHEDULING_CONSTRAINTS {
    1 "topology" List Object(&SCHEDULING_V1BETA1_TOPOLOGY_CONSTRAINT), AsSent;
}
SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_SCHEDULING_POLICY {
    1 "basic" One Object(&SCHEDULING_V1BETA1_COMPOSITE_BASIC_SCHEDULING_POLICY), AsSent;
    2 "gang" One Object(&SCHEDULING_V1BETA1_COMPOSITE_GANG_SCHEDULING_POLICY), AsSent;
}
SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_TEMPLATE {
    1 "name" One Text, AsSent;
    2 "schedulingPolicy" One Object(&SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_SCHEDULING_POLICY), AsSent;
    3 "schedulingConstraints" One Object(&SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_SCHEDULING_CONSTRAINTS), AsSent;
    4 "disruptionMode" One Object(&SCHEDULING_V1BETA1_COMPOSITE_DISRUPTION_MODE), AsSent;
    5 "priorityClassName" One Text, Omitted;
    6 "priority" One Int, AsSent;
    7 "preemptionPolicy" One Text, AsSent;
    8 "podGroupTemplates" List Object(&SCHEDULING_V1BETA1_POD_GROUP_TEMPLATE), AsSent;
    9 "compositePodGroupTemplates" List Object(&SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_TEMPLATE), AsSent;
}
SCHEDULING_V1BETA1_DISRUPTION_MODE {
    1 "single" One Object(&SCHEDULING_V1BETA1_SINGLE_DISRUPTION_MODE), AsSent;
    2 "all" One Object(&SCHEDULING_V1BETA1_ALL_DISRUPTION_MODE), AsSent;
}
SCHEDULING_V1BETA1_GANG_SCHEDULING_POLICY {
    1 "minCount" One Int, AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&SCHEDULING_V1BETA1_POD_GROUP_SPEC), AsSent;
    3 "status" One Object(&SCHEDULING_V1BETA1_POD_GROUP_STATUS), AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_RESOURCE_CLAIM {
    1 "name" One Text, AsSent;
    2 "resourceClaimName" One Text, AsSent;
    3 "resourceClaimTemplateName" One Text, AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_RESOURCE_CLAIM_STATUS {
    1 "name" One Text, AsSent;
    2 "resourceClaimName" One Text, AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_CONSTRAINTS {
    1 "topology" List Object(&SCHEDULING_V1BETA1_TOPOLOGY_CONSTRAINT), AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_POLICY {
    1 "basic" One Object(&SCHEDULING_V1BETA1_BASIC_SCHEDULING_POLICY), AsSent;
    2 "gang" One Object(&SCHEDULING_V1BETA1_GANG_SCHEDULING_POLICY), AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_SPEC {
    1 "parentCompositePodGroupName" One Text, AsSent;
    2 "workloadRef" One Object(&SCHEDULING_V1BETA1_WORKLOAD_REFERENCE), AsSent;
    3 "schedulingPolicy" One Object(&SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_POLICY), AsSent;
    4 "schedulingConstraints" One Object(&SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_CONSTRAINTS), AsSent;
    5 "resourceClaims" List Object(&SCHEDULING_V1BETA1_POD_GROUP_RESOURCE_CLAIM), AsSent;
    6 "disruptionMode" One Object(&SCHEDULING_V1BETA1_DISRUPTION_MODE), AsSent;
    7 "priorityClassName" One Text, Omitted;
    8 "priority" One Int, AsSent;
    9 "preemptionPolicy" One Text, AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
    2 "resourceClaimStatuses" List Object(&SCHEDULING_V1BETA1_POD_GROUP_RESOURCE_CLAIM_STATUS), AsSent;
}
SCHEDULING_V1BETA1_POD_GROUP_TEMPLATE {
    1 "name" One Text, AsSent;
    2 "schedulingPolicy" One Object(&SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_POLICY), AsSent;
    3 "schedulingConstraints" One Object(&SCHEDULING_V1BETA1_POD_GROUP_SCHEDULING_CONSTRAINTS), Null;
    4 "resourceClaims" List Object(&SCHEDULING_V1BETA1_POD_GROUP_RESOURCE_CLAIM), AsSent;
    5 "disruptionMode" One Object(&SCHEDULING_V1BETA1_DISRUPTION_MODE), AsSent;
    6 "priorityClassName" One Text, Omitted;
    7 "priority" One Int, AsSent;
    8 "preemptionPolicy" One Text, AsSent;
}
SCHEDULING_V1BETA1_SINGLE_COMPOSITE_DISRUPTION_MODE {
}
SCHEDULING_V1BETA1_SINGLE_DISRUPTION_MODE {
}
SCHEDULING_V1BETA1_TOPOLOGY_CONSTRAINT {
    1 "key" One Text, AsSent;
}
SCHEDULING_V1BETA1_TYPED_LOCAL_OBJECT_REFERENCE {
    1 "apiGroup" One Text, Omitted;
    2 "kind" One Text, AsSent;
    3 "name" One Text, AsSent;
}
SCHEDULING_V1BETA1_WORKLOAD {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&SCHEDULING_V1BETA1_WORKLOAD_SPEC), AsSent;
}
SCHEDULING_V1BETA1_WORKLOAD_REFERENCE {
    1 "workloadName" One Text, AsSent;
    2 "templateName" One Text, AsSent;
}
SCHEDULING_V1BETA1_WORKLOAD_SPEC {
    1 "controllerRef" One Object(&SCHEDULING_V1BETA1_TYPED_LOCAL_OBJECT_REFERENCE), AsSent;
    2 "podGroupTemplates" List Object(&SCHEDULING_V1BETA1_POD_GROUP_TEMPLATE), Null;
    3 "compositePodGroupTemplates" List Object(&SCHEDULING_V1BETA1_COMPOSITE_POD_GROUP_TEMPLATE), AsSent;
}
SCHEDULING_V1_PRIORITY_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "value" One Int, AsSent;
    3 "globalDefault" One Bool, Omitted;
    4 "description" One Text, Omitted;
    5 "preemptionPolicy" One Text, AsSent;
}
STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION_SPEC), AsSent;
    3 "status" One Object(&STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION_STATUS), AsSent;
}
STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION_SPEC {
    1 "resource" One Object(&META_V1_GROUP_RESOURCE), AsSent;
}
STORAGEMIGRATION_V1BETA1_STORAGE_VERSION_MIGRATION_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
    2 "resourceVersion" One Text, Omitted;
}
STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION_SPEC), AsSent;
    3 "status" One Object(&STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION_STATUS), AsSent;
}
STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION_SPEC {
    1 "resource" One Object(&META_V1_GROUP_RESOURCE), AsSent;
}
STORAGEMIGRATION_V1_STORAGE_VERSION_MIGRATION_STATUS {
    1 "conditions" List Object(&META_V1_CONDITION), AsSent;
    2 "resourceVersion" One Text, Omitted;
}
STORAGE_V1BETA1_VOLUME_ATTRIBUTES_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "driverName" One Text, AsSent;
    3 "parameters" Map Text, AsSent;
}
STORAGE_V1_CSIDRIVER {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&STORAGE_V1_CSIDRIVER_SPEC), AsSent;
}
STORAGE_V1_CSIDRIVER_SPEC {
    1 "attachRequired" One Bool, AsSent;
    2 "podInfoOnMount" One Bool, AsSent;
    3 "volumeLifecycleModes" List Text, AsSent;
    4 "storageCapacity" One Bool, AsSent;
    5 "fsGroupPolicy" One Text, AsSent;
    6 "tokenRequests" List Object(&STORAGE_V1_TOKEN_REQUEST), AsSent;
    7 "requiresRepublish" One Bool, AsSent;
    8 "seLinuxMount" One Bool, AsSent;
    9 "nodeAllocatableUpdatePeriodSeconds" One Int, AsSent;
    10 "serviceAccountTokenInSecrets" One Bool, AsSent;
    11 "preventPodSchedulingIfMissing" One Bool, AsSent;
}
STORAGE_V1_CSINODE {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&STORAGE_V1_CSINODE_SPEC), AsSent;
    3 "status" One Object(&STORAGE_V1_CSINODE_STATUS), AsSent;
}
STORAGE_V1_CSINODE_DRIVER {
    1 "name" One Text, AsSent;
    2 "nodeID" One Text, AsSent;
    3 "topologyKeys" List Text, Null;
    4 "allocatable" One Object(&STORAGE_V1_VOLUME_NODE_RESOURCES), AsSent;
}
STORAGE_V1_CSINODE_SPEC {
    1 "drivers" List Object(&STORAGE_V1_CSINODE_DRIVER), Null;
}
STORAGE_V1_CSINODE_STATUS {
    1 "storageHealth" List Object(&STORAGE_V1_STORAGE_HEALTH), AsSent;
}
STORAGE_V1_CSISTORAGE_CAPACITY {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "nodeTopology" One Object(&META_V1_LABEL_SELECTOR), AsSent;
    3 "storageClassName" One Text, AsSent;
    4 "capacity" One Quantity, AsSent;
    5 "maximumVolumeSize" One Quantity, AsSent;
}
STORAGE_V1_STORAGE_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "provisioner" One Text, AsSent;
    3 "parameters" Map Text, AsSent;
    4 "reclaimPolicy" One Text, AsSent;
    5 "mountOptions" List Text, AsSent;
    6 "allowVolumeExpansion" One Bool, AsSent;
    7 "volumeBindingMode" One Text, AsSent;
    8 "allowedTopologies" List Object(&CORE_V1_TOPOLOGY_SELECTOR_TERM), AsSent;
}
STORAGE_V1_STORAGE_HEALTH {
    1 "name" One Text, AsSent;
    2 "healthConditions" List Object(&STORAGE_V1_STORAGE_HEALTH_CONDITION), AsSent;
}
STORAGE_V1_STORAGE_HEALTH_CONDITION {
    1 "status" One Text, AsSent;
    2 "reason" One Text, AsSent;
    3 "message" One Text, Omitted;
    4 "accessMode" One Text, AsSent;
    5 "volumeMode" One Text, AsSent;
    6 "lastTransitionTime" One Time, AsSent;
}
STORAGE_V1_TOKEN_REQUEST {
    1 "audience" One Text, AsSent;
    2 "expirationSeconds" One Int, AsSent;
}
STORAGE_V1_VOLUME_ATTACHMENT {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "spec" One Object(&STORAGE_V1_VOLUME_ATTACHMENT_SPEC), AsSent;
    3 "status" One Object(&STORAGE_V1_VOLUME_ATTACHMENT_STATUS), AsSent;
}
STORAGE_V1_VOLUME_ATTACHMENT_SOURCE {
    1 "persistentVolumeName" One Text, AsSent;
    2 "inlineVolumeSpec" One Object(&CORE_V1_PERSISTENT_VOLUME_SPEC), AsSent;
}
STORAGE_V1_VOLUME_ATTACHMENT_SPEC {
    1 "attacher" One Text, AsSent;
    2 "source" One Object(&STORAGE_V1_VOLUME_ATTACHMENT_SOURCE), AsSent;
    3 "nodeName" One Text, AsSent;
}
STORAGE_V1_VOLUME_ATTACHMENT_STATUS {
    1 "attached" One Bool, AsSent;
    2 "attachmentMetadata" Map Text, AsSent;
    3 "attachError" One Object(&STORAGE_V1_VOLUME_ERROR), AsSent;
    4 "detachError" One Object(&STORAGE_V1_VOLUME_ERROR), AsSent;
}
STORAGE_V1_VOLUME_ATTRIBUTES_CLASS {
    1 "metadata" One Object(&META_V1_OBJECT_META), AsSent;
    2 "driverName" One Text, AsSent;
    3 "parameters" Map Text, AsSent;
}
STORAGE_V1_VOLUME_ERROR {
    1 "time" One Time, AsSent;
    2 "message" One Text, Omitted;
    3 "errorCode" One Int, AsSent;
}
STORAGE_V1_VOLUME_NODE_RESOURCES {
    1 "count" One Int, AsSent;
}
}
