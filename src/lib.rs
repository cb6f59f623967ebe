//! A packed informer cache across many namespaces, for Kubernetes controllers.
//!
//! A [`Cache`] lists and watches the objects that you choose in each namespace, and holds them
//! compressed. When it cannot answer a read, it gives an error that says why, and never an empty
//! list. The [`guide`] is the manual, and its [`readme`](guide::readme) is the place to start.
//! [Concepts](guide::concepts) defines the words that are used here.
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube_cache::{Cache, Kind, Rule};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> kube_cache::Result<()> {
//! # let client = kube_cache::testing::ApiServer::new().client();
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
//! The search box also knows the names that kube-runtime and controller-runtime use, such as
//! `reflector`, `Store`, `IndexField` and `CreateOrUpdate`.
//!
//! # Features
//!
//! None is on by default.
//!
//! | feature | adds |
//! | --- | --- |
//! | `manager` | `manager::Manager`, which does what an operator's `main` does; it turns on `controller`, `client`, `http2`, `replicas` and `metrics` |
//! | `controller` | `controller::Controller`, which runs your `reconcile` function on the cache |
//! | `client` | the module `client`: a `kube::Client` that answers gets and lists from the cache |
//! | `apply` | `apply::Applier`, a server-side apply that sends nothing when nothing changed |
//! | `config` | reading a [`Config`] from YAML or JSON |
//! | `http2` | the module `http2`: a `kube::Client` that puts many watches on one connection |
//! | `replicas` | `Replicas`, for leader election and for sharding by namespace |
//! | `metrics` | `metrics::Metrics`, which exports the cache's health |
//! | `testing` | `testing::ApiServer`, an API server inside your test process |
//! | `real-server` | `real_server::RealServer`, a real kube-apiserver and etcd for your tests |
//!
//! # About the examples
//!
//! Most examples run as tests, with their imports hidden. In them, `server` is a
//! `testing::ApiServer` with the objects below, and `cache` is a synced [`Cache`] of all its Pods
//! and ConfigMaps. `pods` is that cache's [`Reader`] of Pods.
//!
//! | kind | object | has |
//! | --- | --- | --- |
//! | Namespace | `team-a` | the label `env=prod`, which `team-b` lacks |
//! | Pod | `team-a/db` | the label `app=db`, and the node `node-1` |
//! | Pod | `team-a/web`, `team-b/web` | the label `app=web`, and the node `node-2` |
//! | ConfigMap | `team-a/settings` | the data `mode: fast` |

// On docs.rs, this marks each item with the feature that it needs.
#![cfg_attr(docsrs, feature(doc_cfg))]
// The core is the same under any set of features, so it has what only a feature uses.
#![cfg_attr(
    not(all(
        feature = "apply",
        feature = "client",
        feature = "config",
        feature = "controller",
        feature = "manager",
        feature = "metrics",
        feature = "replicas",
        feature = "testing"
    )),
    allow(dead_code, unused_imports)
)]

mod cache;
mod config;
#[cfg(feature = "config")]
mod config_file;
mod error;
mod feed;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod health;
mod informer;
#[cfg(test)]
mod mutation;
mod plan;
mod read;
#[cfg(feature = "replicas")]
mod replicas;
mod store;
mod syntax;
mod transport;

pub use cache::{Builder, Cache, Owned};
pub use config::{Config, Kind, Limits, Namespaces, Rule, Storage, Transform};
#[cfg(feature = "config")]
pub use config_file::read_manifests;
pub use error::{
    BranchHealth, ConfigError, Detail, Error, Failure, Mistake, ObjectName, Problem, Result, Scope,
    State,
};
pub use health::{Health, KindHealth, ReplicaHealth, Role, WireFormat};
pub use plan::{Grantee, Plan, Rbac, Right};
pub use read::{
    AsNamespace, Event, Events, FromApiResource, Index, IntoNamespace, Lookup, Object, Partial,
    Query, Reader, StoreView,
};
#[cfg(feature = "replicas")]
pub use replicas::Replicas;
pub use syntax::{
    kind::KindName,
    path::{IntoPath, Path, PathError},
    period::{Period, PeriodError},
    selector::{FieldSelector, IntoFieldSelector, IntoLabelSelector, LabelSelector, SelectorError},
};
pub use transport::{Source, SourceEvent, SourceRequest, SourceStream, Target, WatcherSource};

#[cfg(feature = "apply")]
pub mod apply;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "controller")]
pub mod controller;
#[cfg(doc)]
pub mod guide;
#[cfg(feature = "http2")]
pub mod http2;
#[cfg(feature = "manager")]
pub mod manager;
#[cfg(feature = "metrics")]
pub mod metrics;
#[cfg(all(feature = "real-server", unix))]
pub mod real_server;
#[cfg(feature = "testing")]
pub mod testing;
