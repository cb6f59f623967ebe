//! A packed informer cache across many namespaces, for Kubernetes controllers.

mod json;
mod kind;
mod path;
mod transform;

pub use kind::KindName;
pub use path::{Path, PathError};
pub use transform::Transform;
#[allow(dead_code)]
mod selector;

pub use selector::{FieldSelector, IntoLabelSelector, LabelSelector, SelectorError};
