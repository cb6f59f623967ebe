//! A packed informer cache across many namespaces, for Kubernetes controllers.
//!
//! It caches what you say in each namespace, holds objects compressed, and gives an error where
//! other caches give an empty list.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube_cache::{Cache, Kind, Rule};
//!
//! # async fn run(client: kube::Client) -> kube_cache::Result<()> {
//! // All ConfigMaps in our own namespace, and only the labelled ones elsewhere.
//! let cache = Cache::builder()
//!     .defaults(Rule::new().labels("managed-by=my-controller"))
//!     .namespace("my-system", Rule::new().all_labels())
//!     .other_namespaces(Rule::new())
//!     .kind(Kind::<ConfigMap>::new())
//!     .start(client)
//!     .await?;
//! cache.ready().await?;
//!
//! let settings = cache.reader::<ConfigMap>()?.get("my-system", "settings")?;
//! # Ok(())
//! # }
//! ```
//!
//! | to | see |
//! | --- | --- |
//! | say what is cached | [`Builder`], [`Kind`], [`Rule`], [`Transform`]; [`Plan`] shows the result |
//! | read | [`Reader`], [`Query`], [`Index`], [`Error`] |
//! | follow changes | [`Reader::subscribe`], [`Event`] |
//! | operate it | [`Cache::health`], [`Cache::reconfigure`], [`Limits`], [`Rbac`] |
//! | feed it another way | [`Source`], [`Target`] |
//!
//! The modules `apply`, `client`, `controller`, `http2`, `metrics` and `testing` each need the
//! feature of that name, `real_server` needs `real-server`, the config file needs `config`, and
//! leader election and sharding need `replicas`. The manual is in the `docs` folder of the source.

mod cache;
#[cfg(feature = "config")]
mod config;
mod decoded;
mod error;
mod failure;
mod feed;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod health;
mod informer;
mod json;
mod kind;
mod membership;
#[cfg(test)]
mod mutation;
mod path;
mod period;
mod plan;
mod read;
#[cfg(feature = "replicas")]
mod replicas;
mod routing;
mod sealed;
mod selector;
mod store;
mod transform;
mod transport;

pub use cache::{Builder, Cache};
#[cfg(feature = "config")]
pub use config::read_manifests;
pub use error::{Error, ObjectName, Result};
pub use failure::Failure;
pub use health::{BranchHealth, Health, KindHealth, ReplicaHealth, Role, Scope, State, WireFormat};
pub use kind::KindName;
pub use path::{IntoPath, Path, PathError};
pub use period::{Period, PeriodError};
pub use plan::{
    Config, ConfigError, Grantee, Kind, Mistake, Namespaces, Plan, Problem, Rbac, Right, Rule,
    Storage,
};
pub use read::{
    AsNamespace, Event, Events, FromApiResource, Index, IntoNamespace, Lookup, Object, Partial,
    Query, Reader, StoreView,
};
#[cfg(feature = "replicas")]
pub use replicas::Replicas;
pub use selector::{
    FieldSelector, IntoFieldSelector, IntoLabelSelector, LabelSelector, SelectorError,
};
pub use transform::Transform;
pub use transport::{
    Limits, Source, SourceEvent, SourceRequest, SourceStream, Target, WatcherSource,
};

#[cfg(feature = "apply")]
pub mod apply;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "controller")]
pub mod controller;
#[cfg(feature = "http2")]
pub mod http2;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(all(feature = "real-server", unix))]
pub mod real_server;
#[cfg(feature = "testing")]
pub mod testing;

/// Compiles and runs the examples in the manual.
#[cfg(doctest)]
mod manual {
    macro_rules! pages {
        ($($name:ident $path:literal)*) => {$(
            #[doc = include_str!($path)]
            struct $name;
        )*};
    }

    pages! {
        Readme "../README.md"
        Design "../DESIGN.md"
        Benchmarks "../docs/benchmarks.md"
        Client "../docs/client.md"
        Connections "../docs/connections.md"
        ControllerRuntime "../docs/controller-runtime.md"
        Controllers "../docs/controllers.md"
        Metrics "../docs/metrics.md"
        Operating "../docs/operating.md"
        Protobuf "../docs/protobuf.md"
        Reading "../docs/reading.md"
        Replicas "../docs/replicas.md"
        Rules "../docs/rules.md"
        Testing "../docs/testing.md"
        Writes "../docs/writes.md"
    }
}
