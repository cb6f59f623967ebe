//! What a controller needs of events and objects beyond what other subscribers get.

use std::{
    borrow::Cow,
    task::{Context, Poll},
};

use super::{Event, Events, Object};
use crate::{
    error::Result,
    store::{Delta, Fingerprint, MetaDigests, MetaField},
    syntax::selector::LabelSelector,
};

impl<K> Events<K> {
    /// Polls for the next event. The flag is `true` for an `Added` whose object is not new: it was
    /// there when the subscriber came, or when its branch made its first list.
    pub(crate) fn poll_with_origin(
        &mut self,
        context: &mut Context<'_>,
    ) -> Poll<Option<(Event<K>, bool)>> {
        let with_origin = |delta| {
            let is_listed = matches!(delta, Delta::Listed(_));
            (self.event(delta), is_listed)
        };
        self.poll_delta(context).map(|next| next.map(with_origin))
    }

    /// From now on, the versions that are skipped when events merge are kept for
    /// [`next_skipped`](Self::next_skipped). They count as [`unseen`](Self::unseen) only if there
    /// is no room to keep them.
    pub(crate) fn keep_skipped(&self, fingerprint: Fingerprint) {
        self.queue.keep_skipped(fingerprint);
    }

    pub(crate) fn next_skipped(&self) -> Option<Object<K>> {
        Some(self.reader.object(self.queue.take_skipped()?))
    }
}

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
}
