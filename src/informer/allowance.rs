//! Lets a list count against the memory limit only as far as it outgrows the objects that it
//! replaces.
//!
//! Readers see the old objects until a list is whole, so for that time the cache holds both. If
//! both counted, a branch at the limit could not even relist to a smaller state.

use std::sync::Arc;

use super::{Informer, InformerState, ingest_rule::IngestRule, routing::Assignment};
use crate::store::{Entry, Memory, Totals};

#[derive(Default)]
pub(super) struct Allowance {
    /// `None` if the cache has no limit.
    memory: Option<Arc<Memory>>,
    /// The bytes of the objects in the list's scope that it has not brought again so far.
    replaceable: usize,
    /// One object's part of the bytes that all objects of the kind share.
    share: usize,
    /// The bytes of the new entries.
    staged: usize,
    /// The part of `staged` that is not charged to the memory limit.
    excused: usize,
}

impl Allowance {
    pub(super) fn new(
        informer: &Informer,
        state: &InformerState,
        list: &Assignment<IngestRule>,
    ) -> Self {
        let mut allowance = Self::default();
        if informer.context().limits.memory.is_none() {
            return allowance;
        }
        let (objects, mut in_scope) = (state.table.objects(), Totals::default());
        match list.only() {
            Some(only) => objects
                .namespace(only)
                .iter()
                .for_each(|held| in_scope += held.totals()),
            None => {
                let listed = objects
                    .namespaces()
                    .filter(|(name, _)| list.rule(name).is_some());
                listed.for_each(|(_, held)| in_scope += held.totals());
            }
        }
        allowance.memory = Some(informer.context().memory.clone());
        allowance.share = informer.gauge.shared_in_use() / objects.len().max(1);
        allowance.replaceable = in_scope.bytes + in_scope.objects * allowance.share;
        allowance
    }

    /// Takes an entry of the list, and says whether the list has outgrown what it replaces.
    pub(super) fn add(&mut self, entry: &Entry, is_unchanged: bool) -> bool {
        let Some(charged) = self.memory.as_ref().map(|memory| &memory.charged) else {
            return false;
        };
        if is_unchanged {
            self.replaceable = self.replaceable.saturating_sub(entry.size() + self.share);
        } else {
            self.staged += entry.footprint();
        }
        charged.add(self.excused);
        self.excused = self.staged.min(self.replaceable);
        charged.sub(self.excused);
        self.staged > self.replaceable
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.memory
            .iter()
            .for_each(|memory| memory.charged.add(self.excused));
    }
}
