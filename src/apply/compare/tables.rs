//! What the server does to built-in kinds that `managedFields` does not tell.
//!
//! A gap in a table costs a write that was not needed; a wrong entry could hide a change. So an
//! entry must hold wherever its pattern can match. `tests/real/apply/openapi.rs` holds the tables
//! against the server's OpenAPI document, and `tables.rs` beside it against what the server stores.
//!
//! A table is patterns with spaces between them. A pattern is the end of a path, in which `#` is any
//! element, `*` is any field, and a leading `/` is the object's root. `Job:` in front of a pattern
//! limits it to that kind, and `!` in front of that makes it an exception to the others.

/// Defaults inside atomic values, as JSON. `{}` is a struct that is there even if never sent.
pub(super) const DEFAULTS: &[(&str, &str)] = &[
    (
        "fieldRef/apiVersion /spec/volumeClaimTemplates/#/apiVersion",
        r#""v1""#,
    ),
    ("resourceFieldRef/divisor", r#""0""#),
    ("serviceAccountToken/expirationSeconds", "3600"),
    (
        "ports/#/protocol !loadBalancer/ingress/#/ports/#/protocol",
        r#""TCP""#,
    ),
    (
        "/ports/#/name httpHeaders/#/value sysctls/#/value runtimeHandlers/#/name",
        r#""""#,
    ),
    (
        "fileKeyRef/optional /spec/versions/#/served /spec/versions/#/storage",
        "false",
    ),
    (
        "/endpoints/#/conditions backend/service/port Pod:#/state Pod:#/lastState \
         /spec/volumeClaimTemplates/#/metadata /spec/volumeClaimTemplates/#/spec \
         /spec/volumeClaimTemplates/#/spec/resources /spec/volumeClaimTemplates/#/status \
         /spec/matchConstraints/namespaceSelector /spec/matchConstraints/objectSelector \
         /spec/matchResources/namespaceSelector /spec/matchResources/objectSelector",
        "{}",
    ),
    (
        "/spec/volumeClaimTemplates/#/kind",
        r#""PersistentVolumeClaim""#,
    ),
    (
        "/spec/volumeClaimTemplates/#/spec/volumeMode",
        r#""Filesystem""#,
    ),
    ("/spec/volumeClaimTemplates/#/status/phase", r#""Pending""#),
    (
        "/roleRef/apiGroup /subjects/#/apiGroup",
        r#""rbac.authorization.k8s.io""#,
    ),
    (
        "/webhooks/#/rules/#/scope resourceRules/#/scope excludeResourceRules/#/scope",
        r#""*""#,
    ),
    (
        "/spec/matchConstraints/matchPolicy /spec/matchResources/matchPolicy",
        r#""Equivalent""#,
    ),
    ("onPodConditions/#/status", r#""True""#),
    ("Service:/status/loadBalancer/ingress/#/ipMode", r#""VIP""#),
    (
        "exactly/allocationMode firstAvailable/#/allocationMode devices/requests/#/allocationMode",
        r#""ExactCount""#,
    ),
    (
        "exactly/count firstAvailable/#/count devices/requests/#/count",
        "1",
    ),
    (
        "ResourceClaim:tolerations/#/operator ResourceClaimTemplate:tolerations/#/operator",
        r#""Equal""#,
    ),
];

/// The names of maps whose keys are the user's. Their values stay even when empty.
pub(super) const USER_MAPS: &str = "allocatedResourceStatuses annotations attachmentMetadata \
    binaryData data deprecatedTopology labels matchLabels nodeSelector options parameters \
    selector stringData unverifiedUserAnnotations userAnnotations volumeAttributes";

/// The fields that vanish when they are `""`, `false`, `0` or `{}`. Others, such as
/// `storageClassName` and `namespaceSelector`, mean something else when empty than when absent.
pub(super) const DROPPED_TEXT: &str = "apiVersion audience clusterIP description effect \
    externalName externalTrafficPolicy generateName host hostIP image key loadBalancerIP medium \
    operator priorityClassName secretName serviceAccount serviceAccountName subPath subPathExpr \
    subdomain volumeName workingDir spec/hostname spec/nodeName env/#/value tolerations/#/value \
    taints/#/value spec/ports/#/name containers/#/ports/#/name subjects/#/apiGroup \
    subjects/#/namespace resourceFieldRef/containerName envFrom/#/prefix \
    conditions/#/message conditions/#/reason";
pub(super) const DROPPED_FALSE: &str = "globalDefault hostIPC hostNetwork hostPID paused \
    preserveUnknownFields publishNotReadyAddresses stdin stdinOnce tty unschedulable \
    volumeMounts/#/readOnly persistentVolumeClaim/readOnly nfs/readOnly nullable \
    /spec/versions/#/deprecated";
pub(super) const DROPPED_ZERO: &str = "healthCheckNodePort hostPort initialDelaySeconds \
    minReadySeconds nodePort /status/availableReplicas /status/readyReplicas /status/replicas \
    /status/unavailableReplicas /status/updatedReplicas additionalPrinterColumns/#/priority";
pub(super) const DROPPED_MAPS: &str = "annotations labels matchLabels spec/nodeSelector \
    !ResourceSlice:/spec/nodeSelector /binaryData /data /parameters /stringData resources/limits \
    resources/requests spec/overhead /spec/hard volumeAttributes Service:/spec/selector";

/// The fields for which the server picks a value if they are sent empty, and keeps its pick.
pub(super) const ASSIGNED: &str = "Service:/spec/clusterIP Service:/spec/ports/#/nodePort";

/// Maps and structs that are merged field by field, and that the server may fill by itself.
pub(super) const GRANULAR: &str = "annotations behavior clientIP configMap downwardAPI httpGet \
    labels limits loadBalancer metadata persistentVolumeClaimRetentionPolicy projected requests \
    resources rollingUpdate scaleDown scaleUp secret securityContext sessionAffinityConfig spec \
    status strategy template updateStrategy /data";

/// Lists that are merged element by element. Sent empty, they leave no trace.
pub(super) const KEYED: &str = "metadata/finalizers metadata/ownerReferences \
    spec/containers initContainers ephemeralContainers env volumeDevices volumeMounts \
    bindMountOptions containers/#/ports initContainers/#/ports ephemeralContainers/#/ports \
    evictionResponders hostAliases resourceClaims resources/claims schedulingGates \
    spec/imagePullSecrets topologySpreadConstraints volumes \
    /status/conditions !Job:/status/conditions /status/devices /status/devices/#/conditions \
    /status/addresses /status/podIPs /status/reservedFor /status/resourceClaimStatuses \
    /status/storageHealth /status/volumeHealth /status/volumeHealth/#/healthConditions \
    /status/healthStatus/healthConditions /status/nodeAllocatableResourceClaimStatuses \
    nodeAllocatableResourceClaimStatuses/#/containers \
    nodeAllocatableResourceClaimStatuses/#/mapping \
    nodeAllocatableResourceClaimStatuses/#/overhead uncountedTerminatedPods/* \
    /secrets /webhooks matchConditions /spec/ports /spec/drivers /spec/podCIDRs \
    /spec/skipNodeOperations /spec/validationActions /spec/volumeLifecycleModes \
    podPreemptionPolicy/disableResizePreemption ValidatingAdmissionPolicy:/spec/variables";

/// Quantities that are rounded up to thousandths, and those that are not.
pub(super) const RESOURCE_LISTS: &str = "resources/limits/* resources/requests/* spec/overhead/* \
    /spec/capacity/* inlineVolumeSpec/capacity/* /spec/hard/* /spec/limits/#/*/* \
    /status/allocatable/* status/capacity/* allocatedResources/* /status/hard/* /status/used/*";
pub(super) const QUANTITIES: &str = "emptyDir/sizeLimit resourceFieldRef/divisor \
    target/averageValue target/value current/averageValue current/value scaleDown/tolerance \
    scaleUp/tolerance /overhead/podFixed/* /capacity /maximumVolumeSize capacity/requests/* \
    capacity/*/value counters/*/value consumedCapacity/* requestPolicy/default validRange/* \
    validValues/# mapping/capacityMultiplier mapping/deviceMultiplier mapping/#/quantity \
    overhead/perContainer overhead/perPod overhead/#/perContainer overhead/#/perPod";

/// Bytes in base64.
pub(super) const BYTES: &str = "/binaryData/* Secret:/data/* caBundle /spec/request \
    /spec/stubPKCS10Request /status/certificate";
