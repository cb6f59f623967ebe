//! The Rust caches behind one interface, so that the same code measures them all.

mod cache;
mod reflector;

use std::convert::Infallible;
use std::fmt::Debug;
use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use k8s_openapi::NamespaceResourceScope;
use kube::runtime::controller::Action;
use kube::{Client, Resource};
use serde::de::DeserializeOwned;

use crate::protocol::{Job, Written};
use crate::widget::Widget;
pub use cache::Cached;
pub use reflector::Stores;

pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Object for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

/// One kind in a cache, each read done in the fastest way that the cache has.
pub trait Held<K: Object>: Sized {
    /// An object's name in the form that gets take.
    type Key;
    /// A parsed label selector.
    type Selector;
    type Widgets: Held<Widget>;

    /// Returns once the cache is ready. It has Widgets too if the job asks for them.
    async fn sync(client: Client, job: &Job) -> Result<(Self, Option<Self::Widgets>)>;
    /// As [`sync`](Self::sync). It also tells when the first object was there to be shown.
    async fn sync_showing_rows(client: Client, job: &Job) -> Result<(Self, Instant)>;
    /// Starts a controller that runs [`reconcile`], with its cache.
    async fn control(client: Client, job: &Job, reconciled: Arc<AtomicUsize>) -> Result<Self>;
    /// Changes the scope to the job's, and returns once that is ready.
    async fn cover(&self, job: &Job) -> Result<()>;
    /// For the commands that only kube-cache can carry out.
    fn ours(&self) -> Result<&Cached<K>> {
        bail!("only kube-cache can do that")
    }

    fn key(namespace: &str, name: &str) -> Self::Key;
    fn selector(label: &str, value: &str) -> Self::Selector;

    /// Every object's namespace and name.
    fn names(&self) -> Vec<(String, String)>;
    /// How many objects it has, apart from the server's own.
    fn loaded(&self) -> usize {
        let names = self.names().into_iter();
        names
            .filter(|(namespace, _)| namespace != "kube-system")
            .count()
    }
    fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>>;
    fn get_by_key(&self, key: &Self::Key) -> Option<Arc<K>>;
    fn all(&self) -> Vec<Arc<K>>;
    fn in_namespace(&self, namespace: &str) -> Vec<Arc<K>>;
    fn matching(&self, selector: &Self::Selector) -> Vec<Arc<K>>;
    /// For Pods.
    fn on_node(&self, node: &str) -> Vec<Arc<K>>;
    fn for_each(&self, visit: impl FnMut(Arc<K>));
    /// Whether it has the object at this version. It decodes nothing.
    fn shows(&self, written: &Written) -> bool;
}

async fn reconcile<K>(object: Arc<K>, reconciled: Arc<AtomicUsize>) -> Result<Action, Infallible> {
    black_box(object);
    reconciled.fetch_add(1, Ordering::Relaxed);
    // As most controllers do, which leaves every object in the queue.
    Ok(Action::requeue(Duration::from_secs(3600)))
}

fn error_policy<K>(_: Arc<K>, error: &Infallible, _: Arc<AtomicUsize>) -> Action {
    match *error {}
}
