//! The objects of a kind with all that follows them: indexes, views and subscribers.
//!
//! A change is made in two steps. [`Table::prepare`] does the slow part, users' functions included,
//! and needs only shared access, so reads go on. [`Table::commit`] makes it all visible at once.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;

use super::{Delta, Entry, Extractor, IndexTable, Objects, Queue, index::Values};
use crate::decoded::Views;

/// Indexes by label are made on demand, so their number needs a bound.
const MAX_LABEL_INDEXES: usize = 8;

pub(crate) enum Edit {
    Put {
        old: Option<Arc<Entry>>,
        new: Arc<Entry>,
    },
    Remove {
        old: Arc<Entry>,
        exit: Exit,
    },
}

pub(crate) enum Exit {
    /// With the final state, where the server sent it.
    Deleted(Option<Arc<Entry>>),
    Dropped,
}

pub(crate) struct Prepared {
    edits: Vec<Edit>,
    /// For each `Put` in turn, its values in each index.
    values: Vec<Values>,
    changes: Vec<Delta>,
}

pub(crate) struct Table {
    objects: Objects,
    indexes: Vec<IndexTable>,
    views: Arc<Views>,
    queues: Mutex<Vec<Weak<Queue>>>,
    /// Removals since the last time that memory was given back.
    removed: usize,
}

impl Table {
    pub(crate) fn new(views: Arc<Views>) -> Self {
        let (objects, indexes, queues) = Default::default();
        Self {
            objects,
            indexes,
            views,
            queues,
            removed: 0,
        }
    }

    pub(crate) fn objects(&self) -> &Objects {
        &self.objects
    }

    /// No subscriber or index may be added between this and the commit.
    pub(crate) fn prepare(&self, edits: Vec<Edit>) -> Prepared {
        let (mut values, mut changes) = (Vec::new(), Vec::new());
        let observed = !self.queues.lock().is_empty();
        for edit in &edits {
            if let Edit::Put { new, .. } = edit {
                values.extend(self.indexes.iter().map(|index| index.extractor.values(new)));
            }
            if observed {
                edit.describe(&mut changes);
            }
        }
        Prepared {
            edits,
            values,
            changes,
        }
    }

    /// Returns the edits, so that the caller frees the old entries outside its lock.
    pub(crate) fn commit(&mut self, prepared: Prepared) -> Vec<Edit> {
        let Prepared {
            edits,
            values,
            changes,
        } = prepared;
        let mut values = values.into_iter();
        for edit in &edits {
            if let Edit::Put { old: Some(old), .. } | Edit::Remove { old, .. } = edit {
                self.indexes.iter_mut().for_each(|index| index.remove(old));
                if old.retire() {
                    self.views.forget(old);
                }
            }
            match edit {
                Edit::Put { new, .. } => {
                    for (index, values) in self.indexes.iter_mut().zip(&mut values) {
                        index.insert(new, values);
                    }
                    new.enlist();
                    self.objects.insert(new.clone());
                }
                Edit::Remove { old, .. } => {
                    self.objects.remove(old);
                    self.removed += 1;
                }
            }
        }
        self.views.changed(&edits);
        self.publish(&changes);
        edits
    }

    /// Gives back spare capacity once a good part of the objects has gone; `true` if it did.
    pub(crate) fn shrink(&mut self) -> bool {
        let due = self.removed > self.objects.len() / 4;
        if due {
            self.removed = 0;
            self.indexes.iter_mut().for_each(IndexTable::shrink);
            self.views.shrink();
        }
        due
    }

    pub(crate) fn index(&self, extractor: &Extractor) -> Option<&IndexTable> {
        self.indexes
            .iter()
            .find(|index| index.extractor == *extractor)
    }

    pub(crate) fn label_index(&self, key: &str) -> Option<&IndexTable> {
        let mut indexes = self.indexes.iter();
        indexes.find(|index| matches!(&index.extractor, Extractor::Label(label) if label == key))
    }

    /// Whether it has an index that was not made on demand.
    pub(crate) fn has_added_index(&self) -> bool {
        self.indexes
            .iter()
            .any(|index| !matches!(index.extractor, Extractor::Label(_)))
    }

    pub(crate) fn has_room_for_label_index(&self) -> bool {
        let labels = self
            .indexes
            .iter()
            .filter(|i| matches!(i.extractor, Extractor::Label(_)));
        labels.count() < MAX_LABEL_INDEXES
    }

    /// No commit may come between this and [`add_index`](Self::add_index).
    pub(crate) fn build_index(&self, extractor: Extractor) -> IndexTable {
        let mut index = IndexTable::new(extractor);
        for entry in self.objects.iter() {
            index.insert(entry, index.extractor.values(entry));
        }
        index
    }

    pub(crate) fn add_index(&mut self, index: IndexTable) {
        self.indexes.push(index);
    }

    /// A queue that starts with all that is there.
    pub(crate) fn subscribe(&self) -> Arc<Queue> {
        let queue = Arc::new(Queue::default());
        queue.push(self.objects.iter().cloned().map(Delta::Added));
        let mut queues = self.queues.lock();
        queues.retain(|queue| queue.strong_count() > 0);
        queues.push(Arc::downgrade(&queue));
        queue
    }

    pub(crate) fn publish(&self, changes: &[Delta]) {
        if !changes.is_empty() {
            self.each_queue(|queue| queue.push(changes.iter().cloned()));
        }
    }

    pub(crate) fn mark_synced(&self) {
        self.each_queue(Queue::mark_synced);
    }

    pub(crate) fn close_queues(&self) {
        self.each_queue(Queue::close);
    }

    fn each_queue(&self, action: impl Fn(&Queue)) {
        self.queues
            .lock()
            .retain(|queue| queue.upgrade().inspect(|queue| action(queue)).is_some());
    }
}

impl Edit {
    pub(crate) fn entry(&self) -> &Arc<Entry> {
        match self {
            Self::Put { new: entry, .. } | Self::Remove { old: entry, .. } => entry,
        }
    }

    fn describe(&self, changes: &mut Vec<Delta>) {
        match self {
            Self::Put { old: None, new } => changes.push(Delta::Added(new.clone())),
            Self::Put {
                old: Some(old),
                new,
            } if old.uid() != new.uid() => {
                changes.extend([Delta::Deleted(old.clone()), Delta::Added(new.clone())]);
            }
            Self::Put {
                old: Some(old),
                new,
            } if old.reads_as(new) => {}
            Self::Put {
                old: Some(old),
                new,
            } => {
                changes.push(Delta::Updated(old.clone(), new.clone()));
            }
            Self::Remove {
                old,
                exit: Exit::Deleted(last),
            } => {
                let last = last.as_ref().filter(|last| last.uid() == old.uid());
                changes.push(Delta::Deleted(last.unwrap_or(old).clone()));
            }
            Self::Remove {
                old,
                exit: Exit::Dropped,
            } => changes.push(Delta::Dropped(old.clone())),
        }
    }
}
