//! Makes edits visible all at once, however many they are.

use std::sync::Arc;

use tokio::runtime::RuntimeFlavor;

use super::{BATCH, Turn, feeds::FeedChanges, leftovers::Leftovers};
use crate::{
    informer::InformerState,
    store::{Edit, Extractor, IndexId, Objects, Queue, Values},
};

/// For each index, the values of each arriving entry in turn.
type IndexValues = Vec<(IndexId, Vec<Values>)>;

/// What is left to do once the lock is released.
struct Committed<T> {
    outcome: T,
    feeds: FeedChanges,
    queues: Vec<Arc<Queue>>,
    /// What the new objects of a large commit have replaced.
    replaced: Option<Objects>,
    /// So many objects were removed that spare capacity should be freed.
    shrinks: bool,
}

impl Turn {
    /// Makes the edits, and whatever `also` does to the rest of the state, visible at once.
    /// `also` runs under the lock, and what it returns is dropped outside it.
    ///
    /// A few edits are made in place. For many, the objects are built aside and swapped in, and the
    /// indexes take the new entries in batches before that, and give up the old ones after it.
    pub(in crate::informer) async fn commit<T>(
        &self,
        edits: Vec<Edit>,
        also: impl FnOnce(&mut InformerState) -> T,
    ) {
        let (informer, edits) = (&self.informer, Arc::new(edits));
        let is_large = edits.len() > BATCH;
        let mut built = is_large.then(|| {
            let mut objects = informer.read(|state| state.table.objects().clone());
            objects.edit(&edits);
            objects
        });

        for edit in edits.iter() {
            if informer.views.note_update(edit) {
                self.yield_if_on_worker().await;
            }
        }

        informer.note_deletions(&edits);
        let (mut values, mut next_index, mut also) = (IndexValues::new(), 0, Some(also));
        let committed = loop {
            for (id, extractor) in self.further_indexes(&mut next_index) {
                let Some(of_index) = self.values(extractor, &edits).await else {
                    // The runtime is shutting down. The feed must not go on as if this had been
                    // committed, so it waits here until its task is dropped.
                    return std::future::pending().await;
                };
                if is_large {
                    self.index_ahead(id, &edits, of_index);
                } else {
                    values.push((id, of_index));
                }
            }
            // From here on, reads of what is about to go decode it and keep nothing.
            edits
                .iter()
                .filter_map(Edit::leaving)
                .for_each(|old| informer.views.retire(old));
            for last in edits.iter().filter_map(Edit::last_state) {
                last.retire();
            }
            if is_large {
                informer.views.forget_lists();
            }
            let committed = informer.write(|state| {
                // An index may have been added meanwhile, since that takes no turn.
                let also = also.take_if(|_| state.table.next_index_id() == next_index)?;
                Some(self.swap(
                    state,
                    &edits,
                    std::mem::take(&mut values),
                    built.take(),
                    also,
                ))
            });
            match committed {
                None => return,
                Some(None) => {}
                Some(Some(committed)) => break committed,
            }
        };
        let shrinks = self.finish(&edits, committed);
        for new in edits.iter().filter_map(Edit::arriving) {
            if informer.views.warm(new) {
                self.yield_if_on_worker().await;
            }
        }
        informer.context().keep_to_limits();
        if shrinks || is_large {
            let leftovers = Leftovers {
                informer: informer.clone(),
                shrunk_by: shrinks.then_some(edits.len()),
                edits: Arc::into_inner(edits).unwrap_or_default(),
            };
            if let Some(way_back) = &self.way_back {
                // If the task no longer waits for the leftovers, they are freed here.
                drop(way_back.send(leftovers));
            }
        }
    }

    /// The indexes whose ids are `next` or higher. It moves `next` past them.
    fn further_indexes(&self, next: &mut IndexId) -> Vec<(IndexId, Extractor)> {
        self.informer.read(|state| {
            let from = std::mem::replace(next, state.table.next_index_id());
            let indexes = state.table.extractors(from);
            indexes.map(|(id, known)| (id, known.clone())).collect()
        })
    }

    /// Works out one index's values for the arriving entries. It gives `None` if the runtime is
    /// shutting down.
    async fn values(&self, extractor: Extractor, edits: &Arc<Vec<Edit>>) -> Option<Vec<Values>> {
        let runtime = &self.informer.context().runtime;
        let is_function = matches!(extractor, Extractor::Function { .. });
        // One call of a user's function may be slow. A runtime of one thread keeps a few calls to
        // itself all the same, so that a test on a paused clock runs the same way each time.
        if is_function
            && self.is_on_worker()
            && runtime.runtime_flavor() != RuntimeFlavor::CurrentThread
            && edits.iter().any(|edit| edit.arriving().is_some())
        {
            let edits = edits.clone();
            let all = move || {
                edits
                    .iter()
                    .filter_map(Edit::arriving)
                    .map(|new| extractor.values(new))
                    .collect()
            };
            return runtime.spawn_blocking(all).await.ok();
        }
        let mut values = Vec::new();
        for new in edits.iter().filter_map(Edit::arriving) {
            values.push(extractor.values(new));
            if is_function {
                self.yield_if_on_worker().await;
            }
        }
        Some(values)
    }

    /// Adds entries to an index before the table has them. Queries skip them until it does.
    fn index_ahead(&self, id: IndexId, edits: &[Edit], values: Vec<Values>) {
        let mut all = edits
            .iter()
            .filter_map(Edit::arriving)
            .zip(values)
            .peekable();
        while all.peek().is_some() {
            let written = self.informer.write(|state| {
                state.table.set_in_transition(true);
                for (new, values) in all.by_ref().take(BATCH) {
                    state.table.add_to_index(id, new, values);
                }
            });
            if written.is_none() {
                return;
            }
        }
    }

    fn swap<T>(
        &self,
        state: &mut InformerState,
        edits: &Arc<Vec<Edit>>,
        values: IndexValues,
        built: Option<Objects>,
        also: impl FnOnce(&mut InformerState) -> T,
    ) -> Committed<T> {
        // The edits are a branch's first list if `also` settles their namespace, since nothing else
        // does that.
        let is_settled = |state: &InformerState| {
            let namespace = edits.first().map(|edit| edit.entry().namespace());
            namespace.is_none_or(|namespace| state.routing.slot(namespace).is_settled())
        };
        let was_settled = is_settled(state);
        // `also` runs before the objects change. A ready-made list is read without this lock, and
        // must not lose objects while the state still says that it is whole.
        let outcome = also(state);
        let is_first_list = !was_settled && is_settled(state);
        let feeds = FeedChanges::make(state, &self.informer);
        let table = &mut state.table;
        let replaced = built.map(|objects| table.replace(objects));
        if replaced.is_some() {
            table.set_in_transition(true);
        } else {
            edits
                .iter()
                .filter_map(Edit::leaving)
                .for_each(|old| table.remove_from_indexes(old));
            for (id, values) in values {
                for (new, values) in edits.iter().filter_map(Edit::arriving).zip(values) {
                    table.add_to_index(id, new, values);
                }
            }
            table.edit(edits);
            edits
                .iter()
                .filter_map(Edit::arriving)
                .for_each(|new| new.enlist());
        }
        self.informer.views.changed(edits);
        let queues = state.table.queues();
        queues
            .iter()
            .for_each(|queue| queue.announce(edits, is_first_list, state.has_synced()));
        Committed {
            outcome,
            shrinks: replaced.is_none() && state.table.take_shrinkage(),
            feeds,
            queues,
            replaced,
        }
    }

    /// Returns whether so much has gone that spare capacity is to be given back.
    fn finish<T>(&self, edits: &[Edit], committed: Committed<T>) -> bool {
        let informer = &self.informer;
        let Committed {
            outcome,
            feeds,
            queues,
            replaced,
            mut shrinks,
        } = committed;
        if replaced.is_some() {
            edits
                .iter()
                .filter_map(Edit::arriving)
                .for_each(|new| new.enlist());
        }
        queues.iter().for_each(|queue| queue.absorb());
        feeds.carry_out(informer);
        if replaced.is_some() {
            let is_indexed = informer.read(|state| state.table.extractors(0).next().is_some());
            for batch in edits.chunks(BATCH).filter(|_| is_indexed) {
                let leaving = batch.iter().filter_map(Edit::leaving);
                informer
                    .write(|state| leaving.for_each(|old| state.table.remove_from_indexes(old)));
            }
            let ended = informer.write(|state| {
                state.table.set_in_transition(false);
                state.table.take_shrinkage()
            });
            shrinks = ended == Some(true);
        }
        drop((outcome, replaced));
        shrinks
    }
}
