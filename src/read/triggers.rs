//! What a controller needs of events and objects beyond what other subscribers get.

use std::borrow::Cow;

use super::Object;
use crate::{
    error::Result,
    informer::bodies,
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

    pub(crate) fn is_stub(&self) -> bool {
        self.entry.is_stub()
    }

    /// The same version as the server sent it, if it is cached with less and that can be made up for.
    pub(crate) async fn body(&self) -> Option<Self> {
        let (informer, entry) = (&self.reader.informer, &self.entry);
        let body = bodies::body_of(informer, entry, &mut false).await;
        Some(
            self.reader
                .object(body.filter(|body| body.is_body_of(entry))?),
        )
    }

    pub(crate) fn is_metadata_only(&self) -> bool {
        self.entry.provenance().metadata_only
    }
}
