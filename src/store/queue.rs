//! The changes that one subscriber has yet to see.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Context, Poll, Waker},
};

use indexmap::{
    IndexMap,
    map::{Entry as MapEntry, MutableEntryKey},
};
use parking_lot::{Mutex, MutexGuard};

use super::{Delta, Edit, Entry, Fingerprint, objects::ByKey, skipped::Skipped};

/// A subscriber that is less than this many events behind sees every change, if they are small.
const BACKLOG: usize = 1024;
/// While the cache is at its memory limit, changes merge once their old versions have this much JSON.
const SHORT_BACKLOG_BYTES: usize = 64 << 10;
/// How many edits are taken in before the subscriber gets a turn at the lock.
const BATCH: usize = 256;

/// All that happened to one name, in at most two changes.
#[derive(Default)]
struct Merged {
    /// How the object that the subscriber knew went away.
    left: Option<Delta>,
    /// The object that is there now.
    present: Option<Delta>,
}

/// A commit that reads already show, and whose edits are not all in this queue yet.
struct Arriving {
    edits: Arc<Vec<Edit>>,
    taken: usize,
    merges: bool,
    is_first_list: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum SyncedMark {
    #[default]
    NotYet,
    /// The event is to be sent after the commit that is arriving.
    Due,
    Added,
}

/// What a subscriber that [keeps skipped versions](Queue::keep_skipped) gets.
pub(crate) enum Notice {
    Change(Delta),
    /// A version that got no event because changes were merged. A read may have seen it all the same.
    Skipped(Arc<Entry>),
    /// A version that the table kept out. Only a read from the server can have seen it.
    PassedOver(Arc<Entry>),
    /// There was no room for a version of those two sorts, so it is unknown whom that concerned.
    Lost,
}

pub(crate) struct Queue(Mutex<State>);

/// Changes go from `arriving` to `in_order`, or through `merged` if the subscriber is behind.
#[derive(Default)]
struct State {
    in_order: VecDeque<Delta>,
    /// The sum of [`Delta::old_bytes`] over `in_order`.
    old_bytes: usize,
    backlog_bytes: usize,
    merged: IndexMap<ByKey, Merged, foldhash::fast::RandomState>,
    arriving: Option<Arriving>,
    skipped: Option<Skipped>,
    /// The subscriber tracks what reconciles have read. So a deletion carries the version that the
    /// table held, even where the server sent a later one, and the subscriber also gets the
    /// versions that the table kept out.
    is_for_reads: bool,
    passed_over: Vec<Arc<Entry>>,
    /// A version that the subscriber needs could not be kept.
    has_lost: bool,
    was_unmerged_first: bool,
    synced: SyncedMark,
    closed: bool,
    waker: Option<Waker>,
}

impl Queue {
    /// A queue that starts with the `present` entries. Changes merge once the old versions in it
    /// have more JSON than `backlog_bytes`.
    pub(super) fn new(present: impl Iterator<Item = Arc<Entry>>, backlog_bytes: usize) -> Self {
        Self(Mutex::new(State {
            in_order: present.map(Delta::Listed).collect(),
            backlog_bytes,
            ..State::default()
        }))
    }

    pub(super) fn for_reads(mut self) -> Self {
        self.0.get_mut().is_for_reads = true;
        self
    }

    fn update<T>(&self, update: impl FnOnce(&mut State) -> T) -> T {
        let mut state = self.0.lock();
        let outcome = update(&mut state);
        let waker = state.waker.take();
        MutexGuard::unlock_fair(state);
        if let Some(waker) = waker {
            waker.wake();
        }
        outcome
    }

    /// Makes a commit's changes available, in constant time. `completes` says that the kind has
    /// synced with it. Call [`absorb`](Self::absorb) before the next commit.
    pub(crate) fn announce(&self, edits: &Arc<Vec<Edit>>, is_first_list: bool, completes: bool) {
        let is_full = |edit: &Edit| edit.entry().provenance().gauge.memory.room() == 0;
        let is_at_limit = || edits.first().is_some_and(is_full);
        let mut state = self.0.lock();
        state.arriving = Some(Arriving {
            edits: edits.clone(),
            taken: 0,
            merges: state.is_behind() || state.old_bytes > SHORT_BACKLOG_BYTES && is_at_limit(),
            is_first_list,
        });
        if completes && state.synced == SyncedMark::NotYet {
            state.synced = SyncedMark::Due;
        }
    }

    /// Takes in the commit that was announced, and wakes the subscriber.
    pub(crate) fn absorb(&self) {
        while self.update(State::take_batch) {}
    }

    pub(crate) fn resync(&self, entries: &[Arc<Entry>]) {
        for batch in entries.chunks(BATCH) {
            self.update(|state| {
                let merges = state.is_behind();
                for entry in batch {
                    state.add(Delta::Resync(entry.clone()), merges);
                }
            });
        }
    }

    /// Takes a version that the watch has brought and the table has kept out. A reconcile may have
    /// read it from the server.
    pub(crate) fn pass_over(&self, version: &Arc<Entry>) {
        if self.0.lock().is_for_reads {
            self.update(|state| match state.passed_over.len() < BACKLOG {
                true => state.passed_over.push(version.clone()),
                false => state.has_lost = true,
            });
        }
    }

    /// Tells a new queue that its kind has synced already.
    pub(crate) fn mark_synced(&self) {
        self.update(State::add_synced);
    }

    pub(crate) fn close(&self) {
        self.update(|state| state.closed = true);
    }

    /// The size of the queue itself, without the entries that it points to.
    pub(crate) fn bytes(&self) -> usize {
        let state = self.0.lock();
        state.in_order.capacity() * size_of::<Delta>()
            + state.merged.capacity() * size_of::<(u64, ByKey, Merged, usize)>()
    }

    /// Keeps versions that merges skip from now on, in as many bytes as the backlog may have.
    pub(crate) fn keep_skipped(&self, fingerprint: Fingerprint) {
        let mut state = self.0.lock();
        state.skipped = Some(Skipped::new(fingerprint, state.backlog_bytes));
    }

    /// The next change, if one is waiting.
    pub(crate) fn pop(&self) -> Option<Delta> {
        self.0.lock().pop()
    }

    pub(crate) fn poll(&self, context: &Context<'_>) -> Poll<Option<Delta>> {
        self.poll_with(context, State::pop)
    }

    pub(crate) fn poll_notice(&self, context: &Context<'_>) -> Poll<Option<Notice>> {
        self.poll_with(context, |state| {
            // They take turns, or one busy object's skipped versions would hold every change back.
            state.was_unmerged_first = !state.was_unmerged_first;
            let unmerged = state.was_unmerged_first.then(|| state.pop_unmerged());
            // `pop` itself may merge two changes into none.
            (unmerged.flatten())
                .or_else(|| state.pop().map(Notice::Change))
                .or_else(|| state.pop_unmerged())
        })
    }

    fn poll_with<T>(
        &self,
        context: &Context<'_>,
        pop: fn(&mut State) -> Option<T>,
    ) -> Poll<Option<T>> {
        let mut state = self.0.lock();
        match pop(&mut state) {
            None if !state.closed => {
                state.waker = Some(context.waker().clone());
                Poll::Pending
            }
            next => Poll::Ready(next),
        }
    }
}

impl State {
    fn is_behind(&self) -> bool {
        !self.merged.is_empty()
            || self.in_order.len() >= BACKLOG
            || self.old_bytes > self.backlog_bytes
    }

    fn pop_unmerged(&mut self) -> Option<Notice> {
        let lost = std::mem::take(&mut self.has_lost).then_some(Notice::Lost);
        lost.or_else(|| self.skipped.as_mut()?.take().map(Notice::Skipped))
            .or_else(|| self.passed_over.pop().map(Notice::PassedOver))
    }

    fn pop(&mut self) -> Option<Delta> {
        while self.in_order.is_empty() {
            self.in_order.shrink_to(16);
            if !self.merged.is_empty() {
                self.flush();
            } else if self.arriving.is_some() {
                self.take_batch();
            } else {
                return None;
            }
        }
        let next = self.in_order.pop_front()?;
        self.old_bytes -= next.old_bytes();
        Some(next)
    }

    /// Takes in one batch of the arriving commit, and says whether more is to come.
    fn take_batch(&mut self) -> bool {
        let Some(mut arriving) = self.arriving.take() else {
            return false;
        };
        let batch = arriving.edits[arriving.taken..].iter().take(BATCH);
        let with_final_state = !self.is_for_reads;
        for delta in batch.flat_map(|edit| edit.deltas(with_final_state)) {
            let delta = match delta {
                Delta::Added(entry) if arriving.is_first_list => Delta::Listed(entry),
                delta => delta,
            };
            self.add(delta, arriving.merges);
        }
        arriving.taken += BATCH;
        self.arriving = (arriving.taken < arriving.edits.len()).then_some(arriving);
        if self.arriving.is_none() && self.synced == SyncedMark::Due {
            self.add_synced();
        }
        self.arriving.is_some()
    }

    fn add_synced(&mut self) {
        self.synced = SyncedMark::Added;
        self.flush();
        self.in_order.push_back(Delta::Synced);
    }

    fn add(&mut self, delta: Delta, merges: bool) {
        if merges {
            self.merge(delta);
        } else {
            self.old_bytes += delta.old_bytes();
            self.in_order.push_back(delta);
        }
    }

    fn flush(&mut self) {
        let merged = std::mem::take(&mut self.merged).into_values();
        for delta in merged.flat_map(|both| [both.left, both.present]).flatten() {
            self.add(delta, false);
        }
    }

    fn merge(&mut self, delta: Delta) {
        use Delta::{Added, Deleted, Dropped, Listed, Resync, Synced, Updated};
        let (Added(entry)
        | Listed(entry)
        | Updated(_, entry)
        | Deleted(entry)
        | Dropped(entry)
        | Resync(entry)) = &delta
        else {
            return;
        };
        let mut slot = match self.merged.entry(ByKey(entry.clone())) {
            MapEntry::Occupied(slot) => slot,
            MapEntry::Vacant(slot) => slot.insert_entry(Merged::default()),
        };
        // The key is replaced too, or it would keep alive a version that the subscriber will never
        // get.
        *slot.key_mut() = ByKey(entry.clone());
        let merged = slot.get_mut();
        // These are the versions that no event will show once the two changes are merged.
        let hidden: &[_] = match (&merged.present, &delta) {
            (_, Resync(_)) => &[],
            (Some(Added(one) | Listed(one)), Deleted(other) | Dropped(other))
            | (Some(Updated(one, other)), Deleted(_) | Dropped(_)) => &[one, other],
            (Some(Added(one) | Listed(one) | Updated(_, one)), _) => &[one],
            _ => &[],
        };
        let mut keep = |version| self.skipped.as_mut().is_none_or(|kept| kept.keep(version));
        self.has_lost |= !hidden.iter().all(|version| keep(*version));
        match (merged.present.take(), delta) {
            (Some(Added(_) | Listed(_)), Deleted(_) | Dropped(_)) => {
                if merged.left.is_none() {
                    slot.swap_remove();
                }
            }
            (_, left @ (Deleted(_) | Dropped(_))) => merged.left = Some(left),
            (Some(earlier), Resync(_) | Synced) => merged.present = Some(earlier),
            (Some(Added(_) | Listed(_)), Updated(_, new)) => merged.present = Some(Added(new)),
            (Some(Updated(old, _)), Updated(_, new)) => merged.present = Some(Updated(old, new)),
            (_, delta) => merged.present = Some(delta),
        }
    }
}
