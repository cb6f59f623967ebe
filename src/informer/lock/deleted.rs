//! Keeps deleted objects for as long as their rule says.

use std::sync::Arc;

use tokio::time::Instant;

use super::BATCH;
use crate::{
    informer::{Informer, InformerState},
    store::{Edit, Entry},
    syntax::key::Span,
};

impl InformerState {
    /// Whether the plan keeps an entry that was deleted at this time. Another rule than the one that made
    /// it may hide what it has.
    fn keeps(&self, entry: &Entry, deleted_at: Instant) -> bool {
        let slot = self.routing.slot(entry.namespace());
        let mut rules = slot.served.iter().map(|route| &*route.rule.provenance);
        (slot.periods.keep_deleted).is_some_and(|period| deleted_at.elapsed() < period)
            && rules.any(|own| std::ptr::eq(own, entry.provenance()))
    }

    /// When an entry was deleted, if a query may still find it. An object that has only stopped matching
    /// a selector may be back.
    pub(crate) fn deleted_at(&self, entry: &Arc<Entry>) -> Option<Instant> {
        let at = self.table.deleted().time_of(entry)?;
        let living = self.table.objects().get(entry.namespace(), entry.name());
        (self.keeps(entry, at) && living.is_none_or(|own| own.uid() != entry.uid())).then_some(at)
    }

    /// Whether a query finds an entry of the table or of an index.
    #[inline]
    pub(crate) fn shows(&self, entry: &Arc<Entry>, with_deleted: bool) -> bool {
        self.table.is_visible(entry) || with_deleted && self.deleted_at(entry).is_some()
    }

    /// The deleted objects that a query may still find in the span, or with one name in its namespace.
    pub(crate) fn deleted_in(
        &self,
        span: Span<'_>,
        name: Option<&str>,
    ) -> impl Iterator<Item = &Arc<Entry>> + use<'_> {
        let all = self
            .table
            .deleted()
            .within(span, name)
            .map(|(entry, _)| entry);
        all.filter(|entry| self.deleted_at(entry).is_some())
    }
}

impl Informer {
    /// Call it before the edits are made, so that no query finds an object neither living nor deleted.
    pub(super) fn note_deletions(&self, edits: &[Edit]) {
        edits
            .iter()
            .filter_map(Edit::last_state)
            .for_each(|last| last.mark_deleted());
        for batch in edits.chunks(BATCH) {
            let mut deleted: Vec<_> = batch.iter().filter_map(Edit::deleting).collect();
            deleted.iter().for_each(|old| old.mark_deleted());
            if !deleted.is_empty() {
                let now = Instant::now();
                self.read(|state| deleted.retain(|old| state.keeps(old, now)));
            }
            if !deleted.is_empty() {
                drop(self.write(|state| {
                    let keep = |old| state.table.keep_deleted(old, &self.gauge);
                    Vec::from_iter(deleted.into_iter().filter_map(keep))
                }));
            }
        }
    }

    /// Frees the deleted objects whose time is up, and then the oldest, until so many bytes have gone.
    pub(crate) fn sweep_deleted(&self, mut bytes: usize) {
        let mut all: Vec<_> = self.read(|state| {
            let all = state.table.deleted().within(Span::All, None);
            let all = all.map(|(entry, at)| (state.keeps(entry, *at), *at, entry));
            let due = all.filter(|(is_kept, ..)| !is_kept || bytes > 0);
            due.map(|(is_kept, at, entry)| (is_kept, at, entry.clone()))
                .collect()
        });
        all.sort_unstable_by_key(|(is_kept, at, _)| (*is_kept, *at));
        all.retain(|(is_kept, _, entry)| {
            let goes = !is_kept || bytes > 0;
            bytes = bytes.saturating_sub(entry.footprint());
            goes
        });
        let mut shrinks = false;
        for batch in all.chunks(BATCH) {
            shrinks |= self.write(|state| {
                batch
                    .iter()
                    .for_each(|(.., entry)| state.table.forget_deleted(entry));
                state.table.take_shrinkage()
            }) == Some(true);
        }
        drop(all);
        if shrinks {
            self.give_back_memory(self.read(|state| state.table.objects().len()) == 0);
        }
    }
}
