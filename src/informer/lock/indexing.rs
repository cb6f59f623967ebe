//! Adds an index to a table that is in use, without waiting for a turn.

use super::BATCH;
use crate::{informer::Informer, store::Extractor};

impl Informer {
    /// Commits keep the index up to date from the start, so all that is left is to add the objects
    /// that were there before it, unless they have gone meanwhile.
    pub(crate) fn add_index(&self, extractor: &Extractor) {
        if self.read(|state| state.table.index(extractor).is_some()) {
            return;
        }
        let Some(position) = self.write(|state| state.table.begin_index(extractor)) else {
            return;
        };
        let entries: Vec<_> = self.read(|state| state.table.objects().iter().cloned().collect());
        for batch in entries.chunks(BATCH) {
            let values: Vec<_> = batch.iter().map(|entry| extractor.values(entry)).collect();
            let written = self.write(|state| {
                for (entry, values) in batch.iter().zip(values) {
                    if state.table.objects().holds(entry) {
                        state.table.add_to_index(position, entry, values);
                    }
                }
            });
            if written.is_none() {
                return;
            }
        }
        self.write(|state| state.table.complete_index(position));
    }
}
