//! The fields that a selector names: where an object has each, and which a server takes.

use kube::core::ApiResource;

use super::local_field;
use crate::syntax::{
    kind::ServedKind,
    path::{Field, Path},
};

/// Says how to read a field from an object of this kind. A field that is not known is taken as a
/// path with dots, which is right for every field that a custom resource declares.
pub(crate) fn field_of(resource: &ApiResource, field: &str) -> Field {
    let dotted = |field: &str| Path::of_keys(field.split('.'));
    let kind = (&*resource.group, &*resource.plural);
    let (paths, missing) = match (local_field(resource, field), kind, field) {
        (Some(known), ..) => (
            vec![Path::of_keys(known.pointer.split('/').skip(1))],
            known.missing,
        ),
        (_, ("", "nodes"), "spec.unschedulable") => (vec![dotted(field)], "false"),
        (_, ("", "events"), "source") => (
            ["source.component", "reportingComponent"]
                .map(dotted)
                .into(),
            "",
        ),
        _ => (vec![dotted(field)], ""),
    };
    Field { paths, missing }
}

/// Whether the server is known to select objects of the kind by this field.
pub(super) fn is_selectable(kind: &ServedKind, field: &str) -> bool {
    match (&*kind.resource.group, &*kind.resource.plural, field) {
        // It has namespaces, and yet the server refuses this field.
        ("certificates.k8s.io", "podcertificaterequests", "metadata.namespace") => false,
        (_, _, "metadata.namespace") => kind.namespaced,
        ("", "nodes", "spec.unschedulable")
        | ("", "namespaces", "status.phase")
        | ("", "events", "source")
        | ("certificates.k8s.io", "certificatesigningrequests", "spec.signerName")
        | (
            "certificates.k8s.io",
            "podcertificaterequests",
            "spec.signerName" | "spec.podName" | "spec.nodeName",
        )
        | ("resource.k8s.io", "resourceslices", "spec.nodeName" | "spec.driver") => true,
        _ => local_field(&kind.resource, field).is_some(),
    }
}
