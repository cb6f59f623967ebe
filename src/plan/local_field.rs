//! The fields of a field selector that the cache can evaluate by itself.

use kube::core::ApiResource;

/// Where an object has the value that the server compares.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct LocalField {
    /// A JSON Pointer.
    pub(crate) pointer: &'static str,
    /// The value that counts where the object has none.
    pub(crate) missing: &'static str,
}

/// Looks up where objects of a kind have a field that the server can select by.
///
/// It is `None` for a field that the kind lacks, that a custom resource declares, or that the
/// server computes from several, such as an Event's `source`. Only namespaced kinds are listed,
/// since a cluster-scoped kind has one branch, whose whole selector goes to the server.
pub(crate) fn local_field(resource: &ApiResource, field: &str) -> Option<LocalField> {
    let (pointer, missing) = match (&*resource.group, &*resource.plural, field) {
        (_, _, "metadata.name") => ("/metadata/name", ""),
        (_, _, "metadata.namespace") => ("/metadata/namespace", ""),
        ("", "pods", "spec.nodeName" | "spec.host") => ("/spec/nodeName", ""),
        ("", "pods", "spec.restartPolicy") => ("/spec/restartPolicy", ""),
        ("", "pods", "spec.schedulerName") => ("/spec/schedulerName", ""),
        ("", "pods", "spec.serviceAccountName") => ("/spec/serviceAccountName", ""),
        ("", "pods", "spec.hostNetwork") => ("/spec/hostNetwork", "false"),
        ("", "pods", "status.podIP") => ("/status/podIP", ""),
        // The server takes this field, and finds it empty in every Pod. A list has no text either.
        ("", "pods", "status.podIPs") => ("/status/podIPs", ""),
        ("", "pods", "status.nominatedNodeName") => ("/status/nominatedNodeName", ""),
        ("", "pods", "status.phase") => ("/status/phase", ""),
        ("", "services", "spec.clusterIP") => ("/spec/clusterIP", ""),
        ("", "services", "spec.type") => ("/spec/type", ""),
        ("", "replicationcontrollers", "status.replicas") => ("/status/replicas", "0"),
        ("batch", "jobs", "status.successful") => ("/status/succeeded", "0"),
        ("", "secrets", "type") | ("" | "events.k8s.io", "events", "type") => ("/type", ""),
        ("" | "events.k8s.io", "events", "reason") => ("/reason", ""),
        ("", "events", _) => (dotted(CORE_EVENT, field)?, ""),
        ("events.k8s.io", "events", _) => (dotted(EVENT, field)?, ""),
        _ => return None,
    };
    Some(LocalField { pointer, missing })
}

const CORE_EVENT: &[&str] = &[
    "/involvedObject/apiVersion",
    "/involvedObject/fieldPath",
    "/involvedObject/kind",
    "/involvedObject/name",
    "/involvedObject/namespace",
    "/involvedObject/resourceVersion",
    "/involvedObject/uid",
    "/reportingComponent",
];

const EVENT: &[&str] = &[
    "/regarding/apiVersion",
    "/regarding/fieldPath",
    "/regarding/kind",
    "/regarding/name",
    "/regarding/namespace",
    "/regarding/resourceVersion",
    "/regarding/uid",
    "/reportingController",
];

/// The pointer that has the same steps as `field`.
fn dotted(pointers: &[&'static str], field: &str) -> Option<&'static str> {
    pointers
        .iter()
        .copied()
        .find(|pointer| pointer.split('/').skip(1).eq(field.split('.')))
}
