//! Reads that cannot fail, for code written against kube-runtime's `Store`.

use std::{fmt, sync::Arc};

use kube::{
    Resource, ResourceExt,
    core::{Selector, SelectorExt},
};
use kube_runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;

use super::{Partial, Reader};
use crate::{
    error::{Error, Result},
    failure::Failure,
    informer::InformerState,
    selector::IntoLabelSelector,
};

/// Offers the reads of kube-runtime's `Store`, which cannot fail, so that code written for a
/// `Store` keeps working.
///
/// Where a [`Reader`] would give an error, this leaves things out, as a `Store` does. Each time
/// counts in [`KindHealth::left_out`](crate::KindHealth::left_out). Do not delete anything because
/// it is missing here.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// # let pods = cache.reader::<Pod>()?;
/// let store = pods.as_store();
/// store.wait_until_ready().await?;
/// assert_eq!(store.state().len(), 3);
/// # Ok(()) });
/// ```
#[doc(alias = "Store")]
pub struct StoreView<K>(Reader<K>);

impl<K> Reader<K> {
    /// A view for code that was written against kube-runtime's `Store`.
    pub fn as_store(&self) -> StoreView<K> {
        StoreView(self.clone())
    }
}

impl<K: Resource + DeserializeOwned + Send + Sync + 'static> StoreView<K> {
    /// The object, if it is cached and can be read.
    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let found = self.0.get_by_ref(key);
        found.map_err(|error| self.left_out(error)).ok()?
    }

    /// All objects that can be read.
    pub fn state(&self) -> Vec<Arc<K>> {
        self.items(self.0.query().list_partial())
    }

    /// All objects that can be read and pass.
    pub fn state_filter(&self, predicate: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.items(self.0.query().filter_partial(predicate))
    }

    /// All objects that can be read and whose labels match. Only they are decoded.
    pub fn state_filter_selector(&self, selector: &Selector) -> Vec<Arc<K>> {
        match selector.into_label_selector() {
            Ok(valid) => self.items(self.0.query().labels(valid).list_partial()),
            // kube also matches with selectors that a server would refuse.
            Err(_) => self.state_filter(|object| selector.matches(object.labels())),
        }
    }

    /// The first object that can be read and passes. Those after it are not decoded.
    pub fn find(&self, predicate: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        self.items(self.0.query().find_partial(predicate)).pop()
    }

    /// How many objects the branches that can be read have. It decodes nothing, and so it also
    /// counts those that do not fit the type.
    pub fn len(&self) -> usize {
        let counted = self.0.query().count_partial();
        let (count, missing) = counted.unwrap_or_else(|error| (0, vec![error]));
        missing.into_iter().for_each(|error| self.left_out(error));
        count
    }

    /// Whether [`len`](Self::len) is 0.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Waits until every branch of the kind has synced, however long that takes, as a `Store` does.
    /// [`Reader::ready`] gives up on a branch that keeps failing, and says why.
    ///
    /// # Errors
    ///
    /// It fails only if the kind can never sync: the cache was dropped, its runtime has shut down,
    /// the kind was removed, or the replica has left its sharded group.
    pub async fn wait_until_ready(&self) -> Result<()> {
        let mut changes = self.0.informer.context().health_changed.subscribe();
        loop {
            let outcome = self.0.ready().await;
            let is_pending = match &outcome {
                Ok(()) => !self.0.informer.read(InformerState::is_complete),
                Err(Error::NotSynced { branches }) => (branches.iter()).all(|branch| {
                    !matches!(branch.failure, Some(Failure::Stopped | Failure::Left))
                }),
                Err(_) => false,
            };
            if !is_pending || changes.changed().await.is_err() {
                return outcome;
            }
        }
    }

    fn items(&self, read: Result<Partial<Arc<K>>>) -> Vec<Arc<K>> {
        let (items, missing) = match read {
            Ok(partial) => (partial.items, partial.missing),
            Err(error) => (Vec::new(), vec![error]),
        };
        missing.into_iter().for_each(|error| self.left_out(error));
        items
    }

    fn left_out(&self, error: Error) {
        self.0.informer.note_left_out(error);
    }
}

impl<K> Clone for StoreView<K> {
    fn clone(&self) -> Self {
        self.0.as_store()
    }
}

impl<K> fmt::Debug for StoreView<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("StoreView").field(&self.0).finish()
    }
}
