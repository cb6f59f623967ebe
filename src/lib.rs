//! A packed informer cache across many namespaces, for Kubernetes controllers.

mod json;
mod kind;
mod path;
mod period;
#[allow(dead_code, unused_imports)]
mod plan;
#[allow(dead_code)]
mod selector;
mod transform;

pub use kind::KindName;
pub use path::{Path, PathError};
pub use period::{Period, PeriodError};
pub use plan::{
    Config, ConfigError, Grantee, Kind, Mistake, Namespaces, Plan, Problem, Rbac, Right, Rule,
    Storage,
};
pub use selector::{FieldSelector, IntoLabelSelector, LabelSelector, SelectorError};
pub use transform::Transform;

#[cfg(feature = "testing")]
pub mod testing;

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;
