//! Where an object has the value of any field that a selector names.

use kube::core::ApiResource;

use super::local_field;
use crate::path::{Field, Path};

/// How a field is read from an object. One that is not known counts as a plain path with dots, as
/// all those that a custom resource declares are.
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
