//! Runs an object again when something changes that its last reconcile read.
//!
//! A reconcile begins by emptying its object's record, and each read adds to it before it is made.
//! So a change is either seen by the read, or finds the record, even while the reconcile still runs.

mod dependencies;
mod read_index;
mod record;
mod run;

use std::{fmt, sync::Arc};

pub(super) use self::{dependencies::Dependencies, run::Run};
use super::Predicate;
use crate::{
    Reader,
    cache::hooks::tracking::{TASK, TaskContext},
};

/// Says how the reads of some code count for a controller that
/// [tracks reads](super::Controller::track_reads).
///
/// A reconcile's own task needs none of this. Use it to leave a read out, to give one a predicate,
/// or to have the reads of a spawned task count too. Outside a reconcile it does nothing.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Node};
/// # use kube_cache::{Reader, controller::{Predicate, Tracking}};
/// # async fn reconcile(api: kube::Api<ConfigMap>, nodes: Reader<Node>) -> anyhow::Result<()> {
/// // A change of this ConfigMap triggers nothing.
/// let hints = Tracking::off().scope(api.get("hints")).await?;
///
/// // Of the updates of Nodes, only those that change labels trigger.
/// let by_labels = Tracking::current().when(&nodes, Predicate::labels());
/// let all = by_labels.sync_scope(|| nodes.list())?;
///
/// // A task reads on the reconcile's behalf.
/// let task = Tracking::current().scope(async move { api.get("settings").await });
/// let settings = tokio::spawn(task).await??;
/// # Ok(())
/// # }
/// ```
#[derive(Clone)]
#[must_use = "it applies only to what is run in its scope"]
pub struct Tracking(TaskContext);

impl Tracking {
    /// The tracking of the calling code. Reads in its scope count for the same reconcile, until the
    /// object's next one starts.
    pub fn current() -> Self {
        Self(TASK.try_with(TaskContext::clone).unwrap_or_default())
    }

    /// Reads in its scope trigger nothing, and are not reported as untracked.
    pub fn off() -> Self {
        Self(TaskContext {
            tracks_reads: false,
            ..Self::current().0
        })
    }

    /// For reads of `reader`'s kind, through any reader or a cached client, only the updates that
    /// pass `predicate` trigger. An object that enters or leaves the result always does.
    ///
    /// One reconcile can use 1,024 different predicates. Its reads with further ones trigger on
    /// every update.
    pub fn when<K: Send + Sync + 'static>(
        mut self,
        reader: &Reader<K>,
        predicate: Predicate<K>,
    ) -> Self {
        let (kind, reader) = (reader.informer().clone(), reader.clone());
        let passes = move |old: &Arc<_>, new: &Arc<_>| {
            let [old, new] = [old, new].map(|entry| reader.object(Arc::clone(entry)));
            predicate.passes(&old, &new)
        };
        self.0.tests.push((kind, Arc::new(passes)));
        self
    }

    /// Runs a future under this tracking, in whichever task polls it.
    pub fn scope<F: Future>(self, future: F) -> impl Future<Output = F::Output> {
        TASK.scope(self.0, future)
    }

    /// Calls a function under this tracking, on whichever thread.
    pub fn sync_scope<T>(self, function: impl FnOnce() -> T) -> T {
        TASK.sync_scope(self.0, function)
    }
}

impl fmt::Debug for Tracking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracking")
            .field("tracks_reads", &self.0.tracks_reads)
            .finish_non_exhaustive()
    }
}

/// One read of an object's last reconcile. It comes from
/// [`Handle::dependencies`](super::Handle::dependencies).
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Dependency {
    /// The kind, as kubectl names it, or `*` for a [`tree`](crate::Object::tree).
    pub kind: String,
    /// `None` for a cluster-scoped kind, and for a query across namespaces.
    pub namespace: Option<String>,
    /// The object of a get, whether or not it exists. `None` for a query.
    pub name: Option<String>,
    /// A query's label selector; empty if it has none.
    pub labels: String,
    /// A query's field selector; empty if it has none.
    pub fields: String,
    /// Whether a query also goes by an owner, a path or an index. The values are not given, since
    /// they may be a Secret's.
    pub has_other_filters: bool,
}

/// As in `secrets team-a/tls`, or `pods team-a/* app=web`.
impl fmt::Display for Dependency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ", self.kind)?;
        if let Some(namespace) = &self.namespace {
            write!(f, "{}/", namespace.escape_debug())?;
        }
        write!(f, "{}", self.name.as_deref().unwrap_or("*").escape_debug())?;
        let others = if self.has_other_filters {
            "(filtered)"
        } else {
            ""
        };
        let filters = [&*self.labels, &*self.fields, others].into_iter();
        (filters.filter(|filter| !filter.is_empty())).try_for_each(|filter| write!(f, " {filter}"))
    }
}
