//! The objects of a kind, with their indexes and the queues of their subscribers.
//!
//! No method here calls a user's function, so the lock around a table is never held for one.

use std::sync::{Arc, Weak, atomic::Ordering::Relaxed};

use parking_lot::Mutex;

use super::{Deleted, Edit, Entry, Extractor, Gauge, IndexId, IndexTable, Objects, Queue, Values};

/// Queries make indexes on demand, so their number needs a bound.
const MAX_ON_DEMAND: usize = 16;

#[derive(Default)]
pub(crate) struct Table {
    objects: Objects,
    /// They are in the indexes too.
    deleted: Deleted,
    indexes: Vec<IndexTable>,
    next_index_id: IndexId,
    /// A large commit is under way, so the indexes also have entries that `objects` has not got
    /// yet, or has no longer.
    in_transition: bool,
    queues: Mutex<Vec<Weak<Queue>>>,
    /// Removals since the last time that memory was given back.
    removed: usize,
}

impl Table {
    pub(crate) fn objects(&self) -> &Objects {
        &self.objects
    }

    /// Whether an entry that an index has is one that readers may see.
    #[inline]
    pub(crate) fn is_visible(&self, indexed: &Arc<Entry>) -> bool {
        !(self.in_transition || indexed.is_retired()) || self.objects.holds(indexed)
    }

    pub(crate) fn deleted(&self) -> &Deleted {
        &self.deleted
    }

    /// Whether the entry is among the objects or the deleted ones, and so belongs in the indexes.
    pub(crate) fn has(&self, entry: &Arc<Entry>) -> bool {
        self.objects.holds(entry) || self.deleted.time_of(entry).is_some()
    }

    /// Keeps an entry that is about to be removed. It gives one that this replaces, so that the caller
    /// frees it outside its lock.
    pub(crate) fn keep_deleted(
        &mut self,
        entry: &Arc<Entry>,
        gauge: &Arc<Gauge>,
    ) -> Option<Arc<Entry>> {
        let earlier = self.deleted.insert(entry, gauge)?;
        self.remove_from_indexes(&earlier);
        Some(earlier)
    }

    pub(crate) fn forget_deleted(&mut self, entry: &Arc<Entry>) {
        if self.deleted.remove(entry) && !self.objects.holds(entry) {
            self.remove_from_indexes(entry);
            self.removed += 1;
        }
    }

    pub(crate) fn set_in_transition(&mut self, in_transition: bool) {
        self.in_transition = in_transition;
    }

    pub(crate) fn edit(&mut self, edits: &[Edit]) {
        let before = self.objects.len();
        self.objects.edit(edits);
        self.removed += before.saturating_sub(self.objects.len());
    }

    /// Returns the earlier objects, so that the caller frees them outside its lock.
    pub(crate) fn replace(&mut self, objects: Objects) -> Objects {
        self.removed += self.objects.len().saturating_sub(objects.len());
        std::mem::replace(&mut self.objects, objects)
    }

    /// Whether so many objects have gone, since this last returned `true`, that spare capacity
    /// should be freed.
    pub(crate) fn take_shrinkage(&mut self) -> bool {
        let due = self.removed > self.objects.len() / 4;
        if due {
            self.removed = 0;
            self.indexes.iter_mut().for_each(IndexTable::shrink);
        }
        due
    }

    fn used_index(&self, is_it: impl Fn(&Extractor) -> bool) -> Option<&IndexTable> {
        let mut indexes = self.indexes.iter();
        let found = indexes.find(|index| index.complete && is_it(&index.extractor));
        found.inspect(|index| index.note_use())
    }

    /// The index, once it has every object. Asking counts as a use.
    pub(crate) fn index(&self, extractor: &Extractor) -> Option<&IndexTable> {
        self.used_index(|known| known == extractor)
    }

    pub(crate) fn label_index(&self, key: &str) -> Option<&IndexTable> {
        self.used_index(|known| matches!(known, Extractor::Label(label) if label == key))
    }

    /// Whether this index is complete, and there for good.
    pub(crate) fn is_added(&self, extractor: &Extractor) -> bool {
        self.index(extractor)
            .is_some_and(|index| !index.is_on_demand())
    }

    /// Whether it has an index that was not made on demand.
    pub(crate) fn has_added_index(&self) -> bool {
        self.indexes.iter().any(|index| !index.is_on_demand())
    }

    pub(crate) fn index_bytes(&self) -> usize {
        self.indexes.iter().map(|index| index.footprint.get()).sum()
    }

    /// The id that the next new index will get.
    pub(crate) fn next_index_id(&self) -> IndexId {
        self.next_index_id
    }

    /// What each index goes by, from this id on.
    pub(crate) fn extractors(&self, from: IndexId) -> impl Iterator<Item = (IndexId, &Extractor)> {
        let later = self.indexes.iter().filter(move |index| index.id >= from);
        later.map(|index| (index.id, &index.extractor))
    }

    /// Adds an empty index that stays for good, or makes one that is there stay. Commits keep it up
    /// to date from here on, and queries use it after [`complete_index`](Self::complete_index).
    /// `None` if it is complete already.
    pub(crate) fn begin_index(
        &mut self,
        extractor: &Extractor,
        gauge: &Arc<Gauge>,
    ) -> Option<IndexId> {
        if self.extractors(0).all(|(_, known)| known != extractor) {
            self.push_index(extractor, gauge);
        }
        let mut indexes = self.indexes.iter_mut();
        let index = indexes.find(|index| index.extractor == *extractor)?;
        index.footprint.charge();
        (!index.complete).then_some(index.id)
    }

    /// Whether an index may be made on demand: there is none for this extractor yet, and the limit
    /// allows one more.
    pub(crate) fn may_index_on_demand(&self, extractor: &Extractor) -> bool {
        let on_demand = self.indexes.iter().filter(|index| index.is_on_demand());
        on_demand.count() < MAX_ON_DEMAND && self.extractors(0).all(|(_, known)| known != extractor)
    }

    /// Adds an empty index that goes when it is not used.
    pub(crate) fn push_index(&mut self, extractor: &Extractor, gauge: &Arc<Gauge>) -> IndexId {
        let id = self.next_index_id;
        self.next_index_id += 1;
        self.indexes
            .push(IndexTable::new(id, extractor.clone(), gauge));
        id
    }

    /// Notes a tick, and says whether an index that was made on demand is now idle for over `ticks`.
    pub(crate) fn age_indexes(&self, ticks: u16) -> bool {
        let aging = (self.indexes.iter()).filter(|index| index.is_on_demand() && index.complete);
        aging.fold(false, |any, index| {
            any | (index.idle.fetch_add(1, Relaxed) >= ticks)
        })
    }

    /// Removes the indexes that were made on demand, and for which `goes` holds.
    pub(crate) fn take_indexes_on_demand(
        &mut self,
        goes: impl Fn(&IndexTable) -> bool,
    ) -> Vec<IndexTable> {
        let goes = |index: &mut IndexTable| index.is_on_demand() && goes(index);
        self.indexes.extract_if(.., goes).collect()
    }

    /// The index with this id. It is `None` if the index was made on demand, and has been dropped
    /// since.
    fn index_mut(&mut self, id: IndexId) -> Option<&mut IndexTable> {
        self.indexes.iter_mut().find(|index| index.id == id)
    }

    pub(crate) fn complete_index(&mut self, id: IndexId) {
        if let Some(index) = self.index_mut(id) {
            index.complete = true;
        }
    }

    pub(crate) fn add_to_index(&mut self, id: IndexId, entry: &Arc<Entry>, values: Values) {
        if let Some(index) = self.index_mut(id) {
            index.insert(entry, values);
        }
    }

    /// An entry that is kept as deleted stays.
    pub(crate) fn remove_from_indexes(&mut self, entry: &Arc<Entry>) {
        if self.deleted.time_of(entry).is_some() {
            return;
        }
        for index in &mut self.indexes {
            index.remove(entry);
        }
    }

    /// A queue that starts with all that is there. See [`Queue::new`] for `backlog_bytes`.
    pub(crate) fn subscribe(&self, backlog_bytes: usize) -> Arc<Queue> {
        self.add_queue(Queue::new(self.objects.iter().cloned(), backlog_bytes))
    }

    /// A queue that starts empty. Its deletions have the version that reads last gave, and not the
    /// server's final state, which may have other labels.
    pub(crate) fn subscribe_to_changes(&self, backlog_bytes: usize) -> Arc<Queue> {
        self.add_queue(Queue::new(std::iter::empty(), backlog_bytes).for_reads())
    }

    fn add_queue(&self, queue: Queue) -> Arc<Queue> {
        let queue = Arc::new(queue);
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    pub(crate) fn queues(&self) -> Vec<Arc<Queue>> {
        let queues = self.queues.lock();
        queues.iter().filter_map(Weak::upgrade).collect()
    }
}
