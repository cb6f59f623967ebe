//! Decodes the results of a query, and keeps those of a long list that repeats.
//!
//! A list is *long* if it is the whole kind, or would take half of the budget. Its caller has all
//! of its objects in memory at once anyway, so they may stay beside the budget.

use std::{
    ops::ControlFlow,
    sync::{
        Arc,
        atomic::{
            AtomicU16, AtomicUsize,
            Ordering::{Relaxed, SeqCst},
        },
    },
};

use parking_lot::Mutex;
use serde::de::DeserializeOwned;

use super::{Decoded, View};
use crate::store::{
    Entry, Heap, Unreadable,
    decoded::{
        budget::{Claim, DEFAULT_BUDGET, Released},
        clock::{Clock, Tick, Volume},
        list::DecodedList,
        slots::{Kept, Tenure},
    },
};

const LONG: usize = DEFAULT_BUDGET / 2;
/// What a scan of this many bytes has freed is given back to the kernel before the next one of
/// `MANY` objects. That may run on another thread, whose allocations would not reuse it.
const HUGE: usize = 32 << 20;
const MANY: usize = 512;

/// The entries that pass a query.
pub(crate) struct Picked {
    pub(crate) entries: Vec<Arc<Entry>>,
    /// How many entries the kind has in all.
    pub(crate) total: usize,
    /// The stamp from [`View::epoch`], if these entries answer a list of the whole kind.
    pub(crate) epoch: Option<u64>,
}

/// What a view knows of its long lists.
pub(in crate::store::decoded) struct Lists<K> {
    pub(in crate::store::decoded) whole: DecodedList<K>,
    /// When `whole` was last read, on both clocks. Such a read counts as a use of every object.
    whole_volume: AtomicU16,
    whole_tick: AtomicU16,
    /// The tick of this view's last scan. It is needed because entries do not note which view has
    /// listed them.
    scan_tick: AtomicU16,
    /// How many scans are running. They have not added their sizes to `lengths` yet.
    scans_under_way: AtomicUsize,
    /// The bytes that the last scan decoded, and left to its caller to free.
    unkept: AtomicUsize,
    /// The bytes of the objects whose tenure is [`Tenure::Listed`].
    pub(in crate::store::decoded) bytes: AtomicUsize,
    /// For each recent tick, the bytes of the longest list that repeated in it.
    lengths: Mutex<Vec<(Tick, usize)>>,
}

impl<K> Default for Lists<K> {
    fn default() -> Self {
        Self {
            whole: DecodedList::default(),
            whole_volume: AtomicU16::new(0),
            whole_tick: AtomicU16::new(0),
            scan_tick: AtomicU16::new(0),
            scans_under_way: AtomicUsize::new(0),
            unkept: AtomicUsize::new(0),
            bytes: AtomicUsize::new(0),
            lengths: Mutex::default(),
        }
    }
}

/// Counts a scan as under way, also if a user's function unwinds through it.
struct UnderWay<'a>(&'a AtomicUsize);

impl<'a> UnderWay<'a> {
    fn begin(count: &'a AtomicUsize) -> Self {
        count.fetch_add(1, SeqCst);
        Self(count)
    }
}

impl Drop for UnderWay<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, SeqCst);
    }
}

impl<K> Lists<K> {
    /// How many of the bytes kept for long lists are no longer needed by a list that still repeats.
    pub(in crate::store::decoded) fn excess(&self, clock: &Clock) -> usize {
        let bytes = self.bytes.load(Relaxed);
        match self.scans_under_way.load(SeqCst) {
            0 => bytes.saturating_sub(self.longest(clock)),
            _ => 0,
        }
    }

    pub(in crate::store::decoded) fn whole_was_read_within(
        &self,
        clock: &Clock,
        volume: Volume,
    ) -> bool {
        self.is_whole_in_use(clock) && clock.volume_since(self.whole_volume.load(Relaxed)) <= volume
    }

    pub(in crate::store::decoded) fn is_whole_in_use(&self, clock: &Clock) -> bool {
        clock.is_recent(self.whole_tick.load(Relaxed))
    }

    /// The bytes of the longest list that has repeated within the last minute.
    fn longest(&self, clock: &Clock) -> usize {
        let mut lengths = self.lengths.lock();
        lengths.retain(|(then, _)| clock.is_recent(*then));
        lengths.iter().map(|(_, bytes)| *bytes).max().unwrap_or(0)
    }

    fn note_length(&self, clock: &Clock, bytes: usize) {
        let mut lengths = self.lengths.lock();
        lengths.retain(|(then, _)| clock.is_recent(*then));
        match lengths.last_mut().filter(|(then, _)| *then == clock.now()) {
            Some((_, longest)) => *longest = bytes.max(*longest),
            None => lengths.push((clock.now(), bytes)),
        }
    }
}

impl<K> View<K> {
    /// A stamp by which a later scan can tell whether the kind has changed since its entries were
    /// picked. Call it under the table's lock.
    pub(crate) fn epoch(&self) -> u64 {
        self.lists.whole.epoch()
    }

    /// Notes that most of a [`rescan`](Self::rescan) was used, which keeps all of it decoded.
    pub(crate) fn note_whole_read(&self) {
        self.lists
            .whole_volume
            .store(self.budget.clock.volume(), Relaxed);
        self.budget.clock.renew(&self.lists.whole_tick);
        self.budget.clock.renew(&self.lists.scan_tick);
    }

    /// The bytes that it keeps for long lists, beside the budget.
    pub(crate) fn listed_bytes(&self) -> usize {
        self.lists.bytes.load(Relaxed)
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> View<K> {
    /// The whole kind, if the view has kept track of it since an earlier [`scan`](Self::scan).
    pub(crate) fn rescan(&self) -> Option<Vec<Arc<K>>> {
        let (all, changed) = self.lists.whole.read(|entry| {
            self.budget.clock.renew(&entry.reads.listed);
            let decoded = self.find_or_decode(entry, true).ok()?;
            let is_kept = self.keep_listed(entry, &decoded)
                || decoded.tenure.is_some()
                || self.keep(entry, &decoded);
            is_kept.then_some(decoded.value)
        })?;
        self.slots.add_hits(all.len() - changed);
        Some(all)
    }

    /// Decodes the entries in order, and hands each to `visit` until that breaks off.
    pub(crate) fn scan<B>(
        &self,
        picked: Picked,
        mut visit: impl FnMut(&Entry, Result<Arc<K>, Unreadable>) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let (clock, entries) = (&self.budget.clock, &picked.entries);
        let is_whole = entries.len() == picked.total;
        let was_listed = |entry: &&Arc<Entry>| clock.is_recent(entry.reads.listed.load(Relaxed));
        let has_scanned = clock.renew(&self.lists.scan_tick);
        let repeats = self.lists.is_whole_in_use(clock)
            || has_scanned && entries.iter().filter(was_listed).count() > entries.len() / 2;

        if entries.len() >= MANY && self.lists.unkept.swap(0, Relaxed) >= HUGE {
            Heap::trim();
        }
        let _under_way = UnderWay::begin(&self.lists.scans_under_way);
        // `kept` has the values for as long as the view holds every one, and `repeated` their bytes.
        let mut kept = picked.epoch.filter(|_| repeats).map(|_| Vec::new());
        let (mut repeated, mut unkept, mut longest) = (0_usize, 0, None);
        let outcome = entries.iter().zip(1..).try_for_each(|(entry, count)| {
            let has_twin = is_whole && self.lists.scans_under_way.load(Relaxed) > 1;
            let is_repeat = clock.renew(&entry.reads.listed) && has_scanned || repeats || has_twin;
            let read = self.find_or_decode(entry, is_repeat).map(|mut decoded| {
                // A small kind that is listed whole may evict more readily, since keeping all of it
                // is worth more than keeping a part of a large one.
                if repeats
                    && is_whole
                    && decoded.bytes.saturating_mul(entries.len()) <= self.budget.limit() / 4
                {
                    decoded.claim = Claim::Repeat(0);
                }
                repeated += if is_repeat { decoded.bytes } else { 0 };
                let is_long = is_whole || repeated.saturating_mul(entries.len()) > LONG * count;
                let mut may_grow = || {
                    let longest = *longest.get_or_insert_with(|| self.lists.longest(clock));
                    is_whole || self.listed_bytes() + decoded.bytes <= longest.max(repeated)
                };
                let stays = is_repeat
                    && is_long
                    && (decoded.tenure == Some(Tenure::Listed)
                        || may_grow() && self.keep_listed(entry, &decoded))
                    || decoded.tenure.is_some();
                // What the budget takes in is pushed out again by the rest of a huge list.
                let is_held = stays || self.keep(entry, &decoded);
                // Another scan may have decoded the object at the same time.
                match (has_twin && !is_held).then(|| self.find(entry)).flatten() {
                    Some(theirs) => (theirs.value, true),
                    None => {
                        unkept += if stays { 0 } else { decoded.bytes };
                        (decoded.value, is_held)
                    }
                }
            });
            match (&mut kept, &read) {
                (Some(kept), Ok((value, true))) => kept.push(value.clone()),
                _ => kept = None,
            }
            visit(entry, read.map(|(value, _)| value))
        });

        if unkept >= HUGE {
            self.lists.unkept.store(unkept, Relaxed);
        }
        if repeated > 0 && (is_whole || repeated > LONG) {
            self.lists.note_length(clock, repeated);
            if !is_whole && self.budgeted.load(Relaxed) > 0 {
                self.make_way();
            }
        }
        if let Some((epoch, values)) = picked.epoch.zip(kept)
            && values.len() == entries.len()
        {
            self.lists.whole.set(epoch, picked.entries, values);
        }
        outcome
    }

    /// Releases the objects that are kept only for lists which have paused, so that the current
    /// list need not wait a minute for their room.
    fn make_way(&self) {
        let clock = &self.budget.clock;
        if !self.lists.is_whole_in_use(clock) {
            let has_paused = |slot: &Kept<K>| {
                slot.tenure == Tenure::Listed
                    && !clock.is_within(1, slot.entry.reads.listed.load(Relaxed))
            };
            self.release(has_paused, &mut Released::new());
        }
    }

    /// Keeps an object beside the budget, or moves it there, and says whether that worked.
    fn keep_listed(&self, entry: &Arc<Entry>, decoded: &Decoded<K>) -> bool {
        let bytes = decoded.bytes;
        if entry.provenance().pinned
            || decoded.tenure == Some(Tenure::Listed)
            || !self.budget.admit_listed(bytes)
        {
            return false;
        }
        self.lists.bytes.fetch_add(bytes, Relaxed);
        let mut former = None;
        if decoded.tenure.is_some() {
            let is_it = |slot: &Kept<K>| Arc::ptr_eq(&slot.value, &decoded.value);
            self.slots
                .remove_unless(self.slots.hash_of(entry), is_it, |slot| {
                    former = Some(std::mem::replace(&mut slot.tenure, Tenure::Listed));
                    true
                });
        }
        let is_kept = former.is_some() || self.insert(entry, decoded, Tenure::Listed);
        if let Some(paid_twice) = former.or((!is_kept).then_some(Tenure::Listed)) {
            self.refund(entry, paid_twice, bytes);
        }
        is_kept
    }
}
