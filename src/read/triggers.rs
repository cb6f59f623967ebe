//! What a controller needs of events and objects beyond what other subscribers get.

use std::borrow::Cow;

use super::Object;
use crate::{
    error::Result,
    store::MetaDigests,
    syntax::{key::Key, selector::LabelSelector},
};

impl<K> Object<K> {
    pub(crate) fn matches(&self, selector: &LabelSelector) -> bool {
        selector.matches_with(|key| self.entry.label(key))
    }

    /// The bytes that keeping this version takes.
    pub(crate) fn packed_size(&self) -> usize {
        self.entry.size()
    }

    /// `None` if the object cannot be read.
    pub(crate) fn meta_digests(&self) -> Option<MetaDigests> {
        self.entry.meta_digests().ok()
    }

    /// The JSON of the owners that the server sent; empty if there are none.
    pub(crate) fn owner_references(&self) -> Result<Cow<'_, [u8]>> {
        let references = self.entry.owner_references();
        references.map_err(|why| self.reader.unreadable(&self.entry, why))
    }

    pub(crate) fn key(&self) -> Key {
        self.entry.key()
    }

    pub(crate) fn is_metadata_only(&self) -> bool {
        self.entry.provenance().metadata_only
    }
}
