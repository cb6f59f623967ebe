//! Adds and removes the indexes of a table that is in use, without waiting for a turn.

use std::sync::Arc;

use super::BATCH;
use crate::{
    informer::Informer,
    store::{Extractor, IndexId, IndexTable},
    syntax::key::Span,
};

/// The estimated bytes for each object in an index where no two objects have the same value.
const INDEXED_BYTES: usize = 320;

impl Informer {
    /// Adds an index that stays for good.
    pub(crate) fn add_index(&self, extractor: &Extractor) {
        // A reconciler may ask on every pass, which must not hold up readers.
        if self.read(|state| state.table.is_added(extractor)) {
            return;
        }
        let begun = self.write(|state| state.table.begin_index(extractor, &self.gauge));
        if let Some(id) = begun.flatten() {
            self.fill_index(id, extractor, || true);
        }
    }

    /// Adds an index that goes when it is not used. `false` if there are too many of those,
    /// another thread is making this one, or it does not fit the memory limit.
    pub(in crate::informer) fn index_on_demand(self: &Arc<Self>, extractor: &Extractor) -> bool {
        let begun = self.write(|state| {
            let is_allowed = state.table.may_index_on_demand(extractor);
            is_allowed.then(|| state.table.push_index(extractor, &self.gauge))
        });
        let Some(id) = begun.flatten() else {
            return false;
        };
        let is_filled = self.fill_index(id, extractor, || self.context().memory.room() > 0);
        if !is_filled {
            self.drop_indexes_on_demand(|index| index.id() == id);
        }
        is_filled
    }

    /// Commits keep the index up to date from the start, so all that is left is to add the objects
    /// that were there before it, unless they have gone meanwhile.
    fn fill_index(&self, id: IndexId, extractor: &Extractor, fits: impl Fn() -> bool) -> bool {
        let entries: Vec<_> = self.read(|state| {
            let deleted = state
                .table
                .deleted()
                .within(Span::All, None)
                .map(|(entry, _)| entry);
            state
                .table
                .objects()
                .iter()
                .chain(deleted)
                .cloned()
                .collect()
        });
        for batch in entries.chunks(BATCH) {
            let values: Vec<_> = batch.iter().map(|entry| extractor.values(entry)).collect();
            let written = self.write(|state| {
                for (entry, values) in batch.iter().zip(values) {
                    if state.table.has(entry) {
                        state.table.add_to_index(id, entry, values);
                    }
                }
            });
            if written.is_none() || !fits() {
                return false;
            }
        }
        self.write(|state| state.table.complete_index(id));
        self.context().keep_to_limits();
        true
    }

    /// Drops the indexes that were made on demand, and for which `goes` holds.
    pub(in crate::informer) fn drop_indexes_on_demand(
        self: &Arc<Self>,
        goes: impl Fn(&IndexTable) -> bool,
    ) {
        let gone = self.write(|state| state.table.take_indexes_on_demand(goes));
        let gone = gone.unwrap_or_default();
        self.in_background_if_many(gone.iter().map(IndexTable::len).sum(), move || drop(gone));
    }

    /// Notes that a filter with no index is about to look at `objects` of the kind's `total`.
    /// Returns `true` if it has made an index for the filter instead.
    pub(crate) fn index_if_due(
        self: &Arc<Self>,
        extractor: &Extractor,
        objects: usize,
        total: usize,
    ) -> bool {
        self.demand.note(extractor, objects, total)
            && self.context().memory.room() > total * INDEXED_BYTES
            && self.read(|state| state.table.may_index_on_demand(extractor))
            && self.index_on_demand(extractor)
    }
}
