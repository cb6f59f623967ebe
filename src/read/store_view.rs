//! Reads that cannot fail, for code written against kube-runtime's `Store`.

use std::{fmt, sync::Arc};

use kube::runtime::reflector::ObjectRef;
use kube::{
    Resource, ResourceExt,
    core::{Selector, SelectorExt},
};
use serde::de::DeserializeOwned;

use super::{Partial, Query, Reader};
use crate::{
    error::{Error, Failure, Result},
    informer::InformerState,
    syntax::selector::IntoLabelSelector,
};

/// Offers the reads of kube-runtime's `Store`, which cannot fail, so that code written for a
/// `Store` keeps working.
///
/// Where a [`Reader`] would give an error, this gives what a `Store` would still have: the last
/// version of an object that did fit the type, and the last state of a branch that is too stale or
/// of a cache that was dropped. For that, each update of the kind is decoded as it arrives, from the
/// first call of [`Reader::as_store`] on.
///
/// Like a `Store`, it lacks what it has never had, such as a namespace that has not synced or is
/// another replica's. Each answer that lacks something, or has an earlier version, counts in
/// [`KindHealth::left_out`](crate::KindHealth::left_out).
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
        self.view.keep_stand_ins();
        StoreView(self.clone())
    }
}

impl<K: Resource + DeserializeOwned + Send + Sync + 'static> StoreView<K> {
    /// The object, if it is cached and can be read.
    pub fn get(&self, key: &ObjectRef<K>) -> Option<Arc<K>> {
        let reader = &self.0;
        let error = match reader.get_by_ref(key) {
            Ok(found) => return found,
            Err(error) => error,
        };
        if !matches!(
            error,
            Error::Decode { .. } | Error::Unusable { .. } | Error::TooStale { .. } | Error::Closed
        ) || reader.check_reference(key).is_err()
        {
            self.left_out(error);
            return None;
        }
        let entry = reader.informer.read(|state| {
            let namespace = key.namespace.as_deref().filter(|_| state.is_namespaced());
            let objects = (reader.informer.last_objects()).unwrap_or(state.table().objects());
            (objects.get(namespace.unwrap_or_default(), &key.name)).cloned()
        })?;
        let decoded = reader.decode(&entry).map_err(|error| self.left_out(error));
        decoded.ok().or_else(|| reader.view.last_that_fit(&entry))
    }

    /// All objects that can be read.
    pub fn state(&self) -> Vec<Arc<K>> {
        self.items(self.query().list_partial())
    }

    /// All objects that can be read and pass.
    pub fn state_filter(&self, predicate: impl Fn(&K) -> bool) -> Vec<Arc<K>> {
        self.items(self.query().filter_partial(predicate))
    }

    /// All objects that can be read and whose labels match. Only they are decoded.
    pub fn state_filter_selector(&self, selector: &Selector) -> Vec<Arc<K>> {
        match selector.into_label_selector() {
            Ok(valid) if !self.0.view.has_stand_ins() => {
                self.items(self.query().labels(valid).list_partial())
            }
            // kube also matches with selectors that a server would refuse, and an earlier version
            // may have other labels.
            _ => self.state_filter(|object| selector.matches(object.labels())),
        }
    }

    /// The first object that can be read and passes. Those after it are not decoded.
    pub fn find(&self, predicate: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        self.items(self.query().find_partial(predicate)).pop()
    }

    /// How many objects the branches that can be read have. It decodes nothing, and so it also
    /// counts those that do not fit the type.
    pub fn len(&self) -> usize {
        let counted = self.query().count_partial();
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
                Ok(()) => !self.0.informer.read(InformerState::has_synced),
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

    fn query(&self) -> Query<'_, K> {
        self.0.query().for_store()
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
