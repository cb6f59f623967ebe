//! Reads that cannot fail, for code written against kube-runtime's `Store`.

use std::{fmt, sync::Arc};

use kube::Resource;
use kube_runtime::reflector::ObjectRef;
use serde::de::DeserializeOwned;

use super::Reader;
use crate::error::Error;

/// The reads of kube-runtime's `Store`, which cannot fail.
///
/// Where a [`Reader`] would give an error, this leaves things out, as a `Store` does. Each time
/// counts in [`KindHealth::left_out`](crate::KindHealth::left_out). Do not delete anything because
/// it is missing here.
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
        self.0
            .get(&key.namespace, &key.name)
            .map_err(|error| self.left_out(error))
            .ok()?
    }

    /// All objects that can be read.
    pub fn state(&self) -> Vec<Arc<K>> {
        let partial = self
            .0
            .query()
            .list_partial()
            .map_err(|error| self.left_out(error));
        partial.map_or(Vec::new(), |partial| {
            partial
                .missing
                .into_iter()
                .for_each(|error| self.left_out(error));
            partial.items
        })
    }

    /// The first object that can be read and passes.
    pub fn find(&self, predicate: impl Fn(&K) -> bool) -> Option<Arc<K>> {
        self.state().into_iter().find(|object| predicate(object))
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
