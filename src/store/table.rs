//! The objects of a kind, with their indexes and the queues of their subscribers.
//!
//! No method here calls a user's function, so the lock around a table is never held for one.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Edit, Entry, Extractor, IndexTable, Objects, Queue, Values};

/// Indexes by label are made on demand, so their number needs a bound.
const MAX_LABEL_INDEXES: usize = 8;

#[derive(Default)]
pub(crate) struct Table {
    objects: Objects,
    /// An index keeps its position, which is how its values are told from another's.
    indexes: Vec<IndexTable>,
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
        !self.in_transition || self.objects.holds(indexed)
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

    /// Whether a good part of the objects has gone since this last said so.
    pub(crate) fn take_shrinkage(&mut self) -> bool {
        let due = self.removed > self.objects.len() / 4;
        if due {
            self.removed = 0;
            self.indexes.iter_mut().for_each(IndexTable::shrink);
        }
        due
    }

    /// The index, once it has every object.
    pub(crate) fn index(&self, extractor: &Extractor) -> Option<&IndexTable> {
        let mut indexes = self.indexes.iter();
        indexes.find(|index| index.complete && index.extractor == *extractor)
    }

    pub(crate) fn label_index(&self, key: &str) -> Option<&IndexTable> {
        self.indexes.iter().find(|index| {
            index.complete && matches!(&index.extractor, Extractor::Label(label) if label == key)
        })
    }

    /// Whether it has an index that was not made on demand.
    pub(crate) fn has_added_index(&self) -> bool {
        self.indexes.iter().any(|index| !index.extractor.is_label())
    }

    /// Whether an index by this label is neither there nor being made, and one more is allowed.
    pub(crate) fn may_index_label(&self, key: &str) -> bool {
        let labels = || self.extractors().filter(|extractor| extractor.is_label());
        labels().count() < MAX_LABEL_INDEXES
            && !labels().any(|known| matches!(known, Extractor::Label(label) if label == key))
    }

    /// What each index goes by, in the order of their positions.
    pub(crate) fn extractors(&self) -> impl ExactSizeIterator<Item = &Extractor> {
        self.indexes.iter().map(|index| &index.extractor)
    }

    /// The position of an index, which is added empty if it is new. Commits keep it up to date from
    /// here on, and queries use it after [`complete_index`](Self::complete_index).
    pub(crate) fn begin_index(&mut self, extractor: &Extractor) -> usize {
        let known = self.extractors().position(|known| known == extractor);
        known.unwrap_or_else(|| {
            self.indexes.push(IndexTable::new(extractor.clone()));
            self.indexes.len() - 1
        })
    }

    pub(crate) fn complete_index(&mut self, position: usize) {
        self.indexes[position].complete = true;
    }

    pub(crate) fn add_to_index(&mut self, position: usize, entry: &Arc<Entry>, values: Values) {
        self.indexes[position].insert(entry, values);
    }

    pub(crate) fn remove_from_indexes(&mut self, entry: &Arc<Entry>) {
        for index in &mut self.indexes {
            index.remove(entry);
        }
    }

    /// A queue that starts with all that is there. See [`Queue::new`] for `backlog_bytes`.
    pub(crate) fn subscribe(&self, backlog_bytes: usize) -> Arc<Queue> {
        let queue = Arc::new(Queue::new(self.objects.iter().cloned(), backlog_bytes));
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
