//! A packed informer cache across many namespaces, for Kubernetes controllers.

#[cfg(feature = "config")]
mod config;
mod json;
mod kind;
#[cfg(test)]
mod mutation;
mod path;
mod period;
#[allow(dead_code, unused_imports)]
mod plan;
#[allow(dead_code)]
mod selector;
mod transform;

#[cfg(feature = "config")]
pub use config::read_manifests;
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

#[cfg(doctest)]
#[doc = include_str!("../docs/rules.md")]
struct RulesPage;
