//! A packed informer cache across many namespaces, for Kubernetes controllers.

mod branch;
mod cache;
#[cfg(feature = "config")]
mod config;
mod error;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod health;
mod json;
mod kind;
#[cfg(test)]
mod mutation;
mod path;
mod period;
mod plan;
mod read;
mod selector;
mod source;
mod store;
mod transform;

pub use cache::{Builder, Cache};
#[cfg(feature = "config")]
pub use config::read_manifests;
pub use error::{Error, ObjectName, Result};
pub use health::{BranchHealth, Health, KindHealth, Scope, State};
pub use kind::KindName;
pub use path::{Path, PathError};
pub use period::{Period, PeriodError};
pub use plan::{
    Config, ConfigError, Grantee, Kind, Mistake, Namespaces, Plan, Problem, Rbac, Right, Rule,
    Storage,
};
pub use read::{
    AsNamespace, Event, Events, Index, Lookup, Object, Partial, Query, Reader, StoreView,
};
pub use selector::{FieldSelector, IntoLabelSelector, LabelSelector, SelectorError};
pub use source::{
    Failure, Limits, Source, SourceEvent, SourceRequest, SourceStream, Target, WatcherSource,
};
pub use transform::Transform;

#[cfg(feature = "apply")]
pub mod apply;
#[cfg(feature = "controller")]
pub mod controller;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(feature = "testing")]
pub mod testing;

#[cfg(doctest)]
#[doc = include_str!("../docs/testing.md")]
struct TestingPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/rules.md")]
struct RulesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/benchmarks.md")]
struct BenchmarksPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/controller-runtime.md")]
struct ControllerRuntimePage;

#[cfg(doctest)]
#[doc = include_str!("../docs/writes.md")]
struct WritesPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/controllers.md")]
struct ControllersPage;

#[cfg(doctest)]
#[doc = include_str!("../docs/metrics.md")]
struct MetricsPage;
