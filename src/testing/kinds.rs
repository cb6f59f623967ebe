//! The kinds that the server has.

use std::{
    hash::{Hash, Hasher},
    sync::Arc,
};

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::core::{ApiResource, GroupVersionKind};
use serde_json::{Value, json};

use super::schema::{Schema, whole_numbers};
use crate::syntax::kind::KindName;

pub(super) const NAMESPACES: &str = "namespaces";
pub(super) const DEFINITIONS: &str = "customresourcedefinitions.apiextensions.k8s.io";
pub(super) const EVENTS: &str = "events";
pub(super) const NEW_EVENTS: &str = "events.events.k8s.io";

const CLUSTER: u8 = 1;
const STATUS: u8 = 2;
const GENERATION: u8 = 4;
/// An update of a missing object creates it.
const UPSERT: u8 = 8;
/// An update must have a resource version.
const VERSIONED: u8 = 16;
const WORKLOAD: u8 = STATUS | GENERATION;

/// API version, kind, short names, traits, and the fields to select by beyond name and namespace.
#[rustfmt::skip]
const BUILT_IN: &[(&str, &str, &str, u8, &str)] = &[
    ("v1", "ConfigMap", "cm", 0, ""),
    ("v1", "Endpoints", "ep", UPSERT, ""),
    ("v1", "Event", "ev", UPSERT, EVENT_FIELDS_IN_CORE),
    ("v1", "LimitRange", "limits", UPSERT, ""),
    ("v1", "Namespace", "ns", CLUSTER | STATUS, "status.phase"),
    ("v1", "Node", "no", CLUSTER | STATUS, "spec.unschedulable"),
    ("v1", "PersistentVolume", "pv", CLUSTER | STATUS, ""),
    ("v1", "PersistentVolumeClaim", "pvc", STATUS, ""),
    ("v1", "Pod", "po", WORKLOAD, "spec.nodeName spec.restartPolicy spec.schedulerName spec.serviceAccountName spec.hostNetwork status.phase status.podIP status.nominatedNodeName"),
    ("v1", "ResourceQuota", "quota", STATUS, ""),
    ("v1", "Secret", "", 0, "type"),
    ("v1", "Service", "svc", STATUS | UPSERT, "spec.clusterIP spec.type"),
    ("v1", "ServiceAccount", "sa", 0, ""),
    ("apps/v1", "DaemonSet", "ds", WORKLOAD, ""),
    ("apps/v1", "Deployment", "deploy", WORKLOAD, ""),
    ("apps/v1", "ReplicaSet", "rs", WORKLOAD, ""),
    ("apps/v1", "StatefulSet", "sts", WORKLOAD, ""),
    ("autoscaling/v2", "HorizontalPodAutoscaler", "hpa", STATUS, ""),
    ("batch/v1", "CronJob", "cj", WORKLOAD, ""),
    ("batch/v1", "Job", "", WORKLOAD, ""),
    ("networking.k8s.io/v1", "Ingress", "ing", WORKLOAD, ""),
    ("networking.k8s.io/v1", "NetworkPolicy", "netpol", GENERATION, ""),
    ("policy/v1", "PodDisruptionBudget", "pdb", WORKLOAD | VERSIONED, ""),
    ("rbac.authorization.k8s.io/v1", "ClusterRole", "", CLUSTER | UPSERT, ""),
    ("rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "", CLUSTER | UPSERT, ""),
    ("rbac.authorization.k8s.io/v1", "Role", "", UPSERT, ""),
    ("rbac.authorization.k8s.io/v1", "RoleBinding", "", UPSERT, ""),
    ("storage.k8s.io/v1", "StorageClass", "sc", CLUSTER, ""),
    ("apiextensions.k8s.io/v1", "CustomResourceDefinition", "crd crds", CLUSTER | WORKLOAD, ""),
    ("coordination.k8s.io/v1", "Lease", "", UPSERT | VERSIONED, ""),
    ("discovery.k8s.io/v1", "EndpointSlice", "", GENERATION, ""),
    ("events.k8s.io/v1", "Event", "ev", UPSERT, EVENT_FIELDS),
];

/// One version of one kind.
pub(super) struct Served {
    /// The kind's name, such as `deployments.apps`. All versions of a kind have the same id, and
    /// share their objects.
    pub(super) id: String,
    pub(super) resource: ApiResource,
    pub(super) singular: String,
    pub(super) short_names: Vec<String>,
    pub(super) namespaced: bool,
    pub(super) custom: bool,
    pub(super) has_status: bool,
    pub(super) has_generation: bool,
    pub(super) creates_on_update: bool,
    pub(super) update_needs_version: bool,
    pub(super) fields: Vec<String>,
    pub(super) schema: Schema,
}

/// Hashes what discovery says of the kind.
impl Hash for Served {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let names = (&self.resource, &self.singular, &self.short_names);
        (names, self.namespaced, self.has_status).hash(hasher);
    }
}

impl Served {
    fn new(resource: ApiResource, traits: u8) -> Self {
        Self {
            id: KindName::from(&resource).to_string(),
            singular: resource.kind.to_lowercase(),
            schema: Schema::of_built_in(&resource),
            resource,
            short_names: Vec::new(),
            namespaced: traits & CLUSTER == 0,
            custom: false,
            has_status: traits & STATUS != 0,
            has_generation: traits & GENERATION != 0,
            creates_on_update: traits & UPSERT != 0,
            update_needs_version: traits & VERSIONED != 0,
            fields: Vec::new(),
        }
    }

    /// The served versions of a definition, or `None` if it is not one.
    pub(super) fn defined_by(definition: &Value) -> Option<Vec<Self>> {
        let definition: CustomResourceDefinition =
            serde::Deserialize::deserialize(definition).ok()?;
        let spec = definition.spec;
        if definition.metadata.name? != format!("{}.{}", spec.names.plural, spec.group) {
            return None;
        }
        let versions = spec.versions.iter().filter(|version| version.served);
        let served = versions.map(|version| {
            let kind = GroupVersionKind::gvk(&spec.group, &version.name, &spec.names.kind);
            let resource = ApiResource::from_gvk_with_plural(&kind, &spec.names.plural);
            let plain = Self::new(resource, GENERATION | VERSIONED);
            let mut as_json = json!(version);
            whole_numbers(&mut as_json);
            Self {
                singular: spec.names.singular.clone().unwrap_or(plain.singular),
                short_names: spec.names.short_names.clone().unwrap_or_default(),
                namespaced: spec.scope == "Namespaced",
                custom: true,
                has_status: version.subresources.iter().any(|s| s.status.is_some()),
                fields: selectable_fields(&as_json),
                schema: Schema::of_custom(&as_json["schema"]["openAPIV3Schema"]),
                ..plain
            }
        });
        Some(served.collect())
    }

    /// The name under which its objects are stored and watched.
    pub(super) fn stored_as(&self) -> &str {
        match &*self.id {
            NEW_EVENTS => EVENTS,
            id => id,
        }
    }

    /// Whether a field selector may name `field`.
    pub(super) fn offers(&self, field: &str) -> bool {
        match field {
            "metadata.name" => true,
            // A built-in cluster-scoped kind with no selectable fields of its own accepts this one
            // too, and its value is empty.
            "metadata.namespace" => self.namespaced || !self.custom && self.fields.is_empty(),
            _ => self.fields.iter().any(|offered| offered == field),
        }
    }
}

/// Read from JSON, as k8s-openapi has this field only for some server versions.
fn selectable_fields(version: &Value) -> Vec<String> {
    let fields = version["selectableFields"].as_array().into_iter().flatten();
    let paths = fields.filter_map(|field| field["jsonPath"].as_str()?.strip_prefix('.'));
    paths.map(String::from).collect()
}

/// All served kinds, in the order in which discovery lists them.
pub(super) struct Kinds(Vec<Arc<Served>>);

impl Kinds {
    pub(super) fn built_in() -> Self {
        let words = |text: &str| text.split_whitespace().map(String::from).collect();
        let kinds = BUILT_IN.iter().map(|&(api, kind, short, traits, fields)| {
            let (group, version) = api.split_once('/').unwrap_or(("", api));
            let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
            Arc::new(Served {
                short_names: words(short),
                fields: words(fields),
                ..Served::new(resource, traits)
            })
        });
        Self(kinds.collect())
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Arc<Served>> {
        self.0.iter()
    }

    pub(super) fn find(&self, is_it: impl Fn(&Served) -> bool) -> Option<Arc<Served>> {
        self.0.iter().find(|kind| is_it(kind)).cloned()
    }

    pub(super) fn by_id(&self, id: &str) -> Option<Arc<Served>> {
        self.find(|kind| kind.id == id)
    }

    pub(super) fn named(&self, name: &KindName) -> Option<Arc<Served>> {
        self.find(|kind| name.names(&kind.resource, &kind.short_names))
    }

    /// Makes `versions` the only ones of the custom resource `id`.
    pub(super) fn define(&mut self, id: &str, versions: Vec<Served>) {
        self.0.retain(|kind| !kind.custom || kind.id != id);
        self.0.extend(versions.into_iter().map(Arc::new));
    }
}

/// The fields to select by in `events.k8s.io`.
pub(super) const EVENT_FIELDS: &str =
    "regarding.kind regarding.namespace regarding.name regarding.uid reason type";
/// The same fields in the core group.
pub(super) const EVENT_FIELDS_IN_CORE: &str = "involvedObject.kind involvedObject.namespace involvedObject.name involvedObject.uid reason type";
