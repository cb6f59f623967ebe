//! Where an object has the value of any field that a selector names.

use kube::core::ApiResource;

use super::local_field;
use crate::syntax::path::{Field, Path};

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
