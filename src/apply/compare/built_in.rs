//! What the server does to built-in kinds that `managedFields` does not tell.
//!
//! A gap in a table costs a write that was not needed; a wrong entry could hide a change. So an
//! entry must hold wherever its pattern can match. [`FieldPath::ends_with`] reads the patterns.

use serde_json::Value;

use super::{
    field_path::{
        FieldPath,
        Turn::{Element, Field},
    },
    quantity::Quantity,
};

/// The groups with a dot in their name that are not custom resources, less `.k8s.io`.
const GROUPS: &str = "admissionregistration apiextensions apiregistration certificates \
    coordination discovery events flowcontrol.apiserver networking node rbac.authorization \
    resource scheduling storage";

/// Defaults inside atomic values, as JSON. `{}` is a struct that is there even if never sent.
const DEFAULTS: [(&str, &str); 22] = [
    ("fieldRef/apiVersion", r#""v1""#),
    ("resourceFieldRef/divisor", r#""0""#),
    ("serviceAccountToken/expirationSeconds", "3600"),
    ("ports/#/protocol", r#""TCP""#),
    ("/ports/#/name", r#""""#),
    ("/endpoints/#/conditions", "{}"),
    ("/spec/volumeClaimTemplates/#/apiVersion", r#""v1""#),
    (
        "/spec/volumeClaimTemplates/#/kind",
        r#""PersistentVolumeClaim""#,
    ),
    (
        "/spec/volumeClaimTemplates/#/spec/volumeMode",
        r#""Filesystem""#,
    ),
    ("/spec/volumeClaimTemplates/#/status", "{}"),
    ("/spec/volumeClaimTemplates/#/status/phase", r#""Pending""#),
    ("/roleRef/apiGroup", r#""rbac.authorization.k8s.io""#),
    ("/subjects/#/apiGroup", r#""rbac.authorization.k8s.io""#),
    ("/webhooks/#/rules/#/scope", r#""*""#),
    ("/spec/matchConstraints/matchPolicy", r#""Equivalent""#),
    ("/spec/matchConstraints/namespaceSelector", "{}"),
    ("/spec/matchConstraints/objectSelector", "{}"),
    ("resourceRules/#/scope", r#""*""#),
    ("/spec/matchResources/matchPolicy", r#""Equivalent""#),
    ("/spec/matchResources/namespaceSelector", "{}"),
    ("/spec/matchResources/objectSelector", "{}"),
    ("onPodConditions/#/status", r#""True""#),
];

/// Maps whose keys are the user's. Their values stay even when empty.
const USER_MAPS: &str = "annotations binaryData data labels matchLabels nodeSelector options \
    parameters selector stringData volumeAttributes";

/// The fields that vanish when they are `""`, `false`, `0` or `{}`. Others, such as
/// `storageClassName` and `namespaceSelector`, mean something else when empty than when absent.
const DROPPED_TEXT: &str = "apiVersion audience clusterIP description effect externalName \
    externalTrafficPolicy generateName host hostIP image key loadBalancerIP medium operator \
    priorityClassName secretName serviceAccount serviceAccountName subPath subPathExpr subdomain \
    volumeName workingDir spec/hostname spec/nodeName env/#/value tolerations/#/value \
    taints/#/value spec/ports/#/name containers/#/ports/#/name subjects/#/apiGroup \
    subjects/#/namespace resourceFieldRef/containerName envFrom/#/prefix \
    conditions/#/message conditions/#/reason";
const DROPPED_FALSE: &str = "globalDefault hostIPC hostNetwork hostPID paused \
    preserveUnknownFields publishNotReadyAddresses stdin stdinOnce tty unschedulable \
    volumeMounts/#/readOnly persistentVolumeClaim/readOnly nfs/readOnly nullable \
    /spec/versions/#/deprecated";
const DROPPED_ZERO: &str = "healthCheckNodePort hostPort initialDelaySeconds minReadySeconds \
    nodePort /status/availableReplicas /status/readyReplicas /status/replicas \
    /status/unavailableReplicas /status/updatedReplicas additionalPrinterColumns/#/priority";
const DROPPED_MAPS: &str = "annotations labels matchLabels spec/nodeSelector \
    /binaryData /data /parameters /stringData resources/limits resources/requests spec/overhead \
    /spec/hard volumeAttributes";

/// Maps and structs that are merged field by field, and that the server may fill by itself.
const GRANULAR: &str = "annotations behavior clientIP configMap downwardAPI httpGet labels \
    limits loadBalancer metadata persistentVolumeClaimRetentionPolicy projected requests \
    resources rollingUpdate scaleDown scaleUp secret securityContext sessionAffinityConfig spec \
    status strategy template updateStrategy /data";

/// Lists that are merged element by element. Sent empty, they leave no trace.
const KEYED: &str = "env hostAliases initContainers matchConditions resourceClaims \
    resources/claims schedulingGates spec/imagePullSecrets spec/ports containers/#/ports \
    initContainers/#/ports topologySpreadConstraints volumeDevices volumeMounts volumes webhooks \
    /secrets /status/conditions";

/// Quantities that are rounded up to thousandths, and those that are not.
const RESOURCE_LISTS: &str = "resources/limits/* resources/requests/* spec/overhead/* \
    /spec/capacity/* /spec/hard/* /spec/limits/#/*/* /status/allocatable/* /status/capacity/* \
    /status/allocatedResources/* /status/hard/* /status/used/*";
const QUANTITIES: &str = "emptyDir/sizeLimit resourceFieldRef/divisor target/averageValue \
    target/value scaleDown/tolerance scaleUp/tolerance /overhead/podFixed/* /capacity \
    /maximumVolumeSize";

/// How much is known of a kind's schema.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Schema {
    Secret,
    Service,
    BuiltIn,
    /// Stored as it is sent, except for its metadata.
    Custom,
}

impl Schema {
    pub(super) fn of(api_version: &str, kind: &str) -> Self {
        let is_listed = |group: &str| GROUPS.split(' ').any(|listed| listed == group);
        match api_version.split_once('/') {
            None if api_version == "v1" && kind == "Secret" => Self::Secret,
            None if api_version == "v1" && kind == "Service" => Self::Service,
            None if api_version == "v1" => Self::BuiltIn,
            Some(("apps" | "autoscaling" | "batch" | "policy", _)) => Self::BuiltIn,
            Some((group, _)) if group.strip_suffix(".k8s.io").is_some_and(is_listed) => {
                Self::BuiltIn
            }
            _ => Self::Custom,
        }
    }

    /// Whether `at` is in a Go struct, and not in JSON that the server passes through.
    pub(super) fn is_typed(self, at: &FieldPath<'_>) -> bool {
        match self {
            Self::Custom => at.ends_with("/metadata/*") || at.ends_with("/metadata"),
            _ if at.passes("openAPIV3Schema") => {
                at.name(1) != Some("properties")
                    && !["default", "enum", "example"]
                        .iter()
                        .any(|raw| at.passes(raw))
            }
            _ => !at.passes("opaque"),
        }
    }

    fn lists(self, table: &str, at: &FieldPath<'_>) -> bool {
        self.is_typed(at) && table.split(' ').any(|pattern| at.ends_with(pattern))
    }

    pub(super) fn default(self, at: &FieldPath<'_>) -> Option<Value> {
        let (_, json) = DEFAULTS.iter().find(|(place, _)| self.lists(place, at))?;
        serde_json::from_str(json).ok()
    }

    /// Whether to send `value` is the same as to leave it out, ownership aside.
    pub(super) fn drops(self, at: &FieldPath<'_>, value: &Value) -> bool {
        let table = match value {
            Value::Null => None,
            Value::Array(list) if list.is_empty() => None,
            Value::Object(map) if map.is_empty() => {
                // In other kinds an empty selector selects everything.
                let is_labels = self == Self::Service && at.ends_with("/spec/selector");
                (!is_labels).then_some(DROPPED_MAPS)
            }
            Value::String(text) if text.is_empty() => Some(DROPPED_TEXT),
            Value::Bool(false) => Some(DROPPED_FALSE),
            Value::Number(number) if number.as_u64() == Some(0) => Some(DROPPED_ZERO),
            _ => return false,
        };
        let in_user_map = USER_MAPS.split(' ').any(|map| at.name(1) == Some(map));
        // Outside a Service, `selector` is a struct of a map and a list.
        let is_entry = in_user_map && !value.is_array() && !value.is_object();
        !is_entry && table.map_or(self.is_typed(at), |table| self.lists(table, at))
    }

    /// Whether the server picks the value if it is sent empty, and keeps its pick from then on.
    fn assigns(self, at: &FieldPath<'_>) -> bool {
        self == Self::Service && self.lists("/spec/clusterIP /spec/ports/#/nodePort", at)
    }

    pub(super) fn is_granular(self, at: &FieldPath<'_>) -> bool {
        self.lists(GRANULAR, at)
    }

    pub(super) fn is_keyed(self, at: &FieldPath<'_>) -> bool {
        self.lists("metadata/finalizers metadata/ownerReferences", at) || self.lists(KEYED, at)
    }

    /// Whether a keyed list means something else in another order.
    pub(super) fn is_ordered(self, at: &FieldPath<'_>, list: &[Value]) -> bool {
        let refers =
            |variable: &Value| variable["value"].as_str().is_some_and(|v| v.contains("$("));
        self.lists("spec/initContainers /webhooks", at)
            || (self.lists("env", at) && list.iter().any(refers))
    }

    /// Whether the server stores the scalar `sent` as the differently spelled `stored`.
    pub(super) fn respells(self, at: &FieldPath<'_>, sent: &Value, stored: &Value) -> bool {
        let quantities = Quantity::of(sent).zip(Quantity::of(stored));
        if self.lists(RESOURCE_LISTS, at) {
            quantities.is_some_and(|(sent, stored)| sent.in_thousandths() == Some(stored))
        } else if self.lists(QUANTITIES, at) {
            quantities.is_some_and(|(sent, stored)| sent == stored)
        } else if self.lists("/binaryData/* clientConfig/caBundle", at)
            || (self == Self::Secret && at.ends_with("/data/*"))
        {
            // Base64 may come in lines.
            let sent = sent.as_str().map(|text| text.replace(['\r', '\n'], ""));
            sent.is_some_and(|sent| *stored == sent)
        } else {
            false
        }
    }

    /// Whether the server stores `sent` as `stored`, when it replaces the whole value.
    pub(super) fn stores(
        self,
        at: &FieldPath<'_>,
        sent: Option<&Value>,
        stored: Option<&Value>,
    ) -> bool {
        if sent == stored {
            return true;
        }
        let sent = sent.filter(|sent| !self.drops(at, sent));
        let stored = stored.filter(|stored| !self.drops(at, stored));
        match (sent, stored) {
            (None, None) => true,
            (Some(_), None) => false,
            (None, Some(_)) if self.assigns(at) => true,
            (None, Some(_)) => self
                .default(at)
                .is_some_and(|default| self.stores(at, Some(&default), stored)),
            (Some(Value::Object(sent)), Some(Value::Object(stored))) => {
                let extra = stored.keys().filter(|key| !sent.contains_key(*key));
                sent.keys()
                    .chain(extra)
                    .all(|key| self.stores(&at.then(Field(key)), sent.get(key), stored.get(key)))
            }
            (Some(Value::Array(sent)), Some(Value::Array(stored))) => {
                sent.len() == stored.len()
                    && sent.iter().zip(stored).enumerate().all(|(index, (a, b))| {
                        self.stores(&at.then(Element(index, None)), Some(a), Some(b))
                    })
            }
            (Some(sent), Some(stored)) => {
                is_whole_float(sent, stored) || self.respells(at, sent, stored)
            }
        }
    }
}

/// The server writes `2.0` as `2`.
fn is_whole_float(sent: &Value, stored: &Value) -> bool {
    const EXACT: f64 = (1u64 << f64::MANTISSA_DIGITS) as f64;
    sent.is_f64()
        && sent.as_f64().is_some_and(|n| n.abs() < EXACT)
        && sent.as_f64() == stored.as_f64()
}
