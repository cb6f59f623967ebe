//! Walks along owner references, across all the kinds of a cache.

mod owners;
mod tree;

use std::sync::Arc;

use kube::core::DynamicObject;

pub use self::tree::Owned;
use super::Cache;
use crate::{
    error::{Error, Result},
    informer::Informer,
    read::{Object, Reader},
    store::Entry,
};

/// An object of any kind.
type Relative = Object<DynamicObject>;

impl<K> Object<K> {
    fn cache(&self) -> Result<Cache> {
        Cache::of(self.reader.informer()).ok_or(Error::Closed)
    }

    /// An object that a walk from this one has found.
    fn relative(&self, kind: &Arc<Informer>, entry: Arc<Entry>) -> Relative {
        let object = Reader::new(kind.clone(), true, None).object(entry);
        object.seeing_deleted(self.sees_deleted)
    }

    fn as_relative(&self) -> Relative {
        self.relative(self.reader.informer(), self.entry.clone())
    }
}
