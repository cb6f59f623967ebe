//! Bounds the decoded objects of the whole cache.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::{
    clock::{Clock, Volume},
    slots::{Tenure, Ticket},
};
use crate::store::Memory;

pub(crate) const DEFAULT_BUDGET: usize = 16 << 20;
/// The room for objects that were read once, so that an immediate second read needs no decode.
const WINDOW: usize = 48 << 10;
/// One object may have the window to itself up to this size, which fits a Pod.
const LARGEST_IN_WINDOW: usize = 128 << 10;
/// An object that needs room looks at this many others for one that it may evict.
const RIVALS: usize = 4;

/// Decoded objects that are to be freed once no lock is held.
pub(crate) type Released = Vec<Arc<dyn Any + Send + Sync>>;

/// Something that holds decoded objects.
pub(super) trait Holder: Send + Sync {
    /// Evicts an object into `to` if `claim` allows that. Otherwise it keeps the object under the
    /// new ticket `renewal`, and returns `true`. It is called with the budget locked.
    fn spares(
        &self,
        hash: u64,
        ticket: Ticket,
        renewal: Ticket,
        claim: Claim,
        to: &mut Released,
    ) -> bool;
    /// Evicts at least `bytes` of the objects with this tenure, which are kept beside the budget,
    /// or all of them if there are fewer.
    fn shed(&self, tenure: Tenure, bytes: usize, to: &mut Released);
    fn release_idle(&self, to: &mut Released);
}

/// Which objects may be evicted to make room for a new one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    /// Only objects that were read just once.
    Window,
    /// Objects that have gone unread for longer than this, which is the gap between the new
    /// object's own last two reads. If a new object always evicted something, reads that cycle
    /// through a set which is a little too large would never get a hit.
    Repeat(Volume),
    Any,
}

struct Charge {
    holder: Weak<dyn Holder>,
    hash: u64,
    bytes: usize,
}

#[derive(Default)]
struct Lines {
    window: BTreeMap<Ticket, Charge>,
    window_bytes: usize,
    /// The line for eviction of objects that were read more than once. One that is spared goes to
    /// the back.
    kept: BTreeMap<Ticket, Charge>,
    last_ticket: Ticket,
}

impl Lines {
    /// A ticket that is later than all so far.
    fn ticket(&mut self) -> Ticket {
        self.last_ticket += 1;
        self.last_ticket
    }

    fn pop_window(&mut self) -> Option<(Ticket, Charge)> {
        let first = self.window.pop_first()?;
        self.window_bytes -= first.1.bytes;
        Some(first)
    }
}

pub(crate) struct Budget {
    pub(super) clock: Clock,
    memory: Arc<Memory>,
    size: AtomicUsize,
    /// The user chose `size`, so it is a hard limit, and long lists get no room beside it.
    is_hard: AtomicBool,
    /// The bytes of the objects in both lines for eviction.
    used: AtomicUsize,
    /// The bytes that views keep for long lists.
    listed: AtomicUsize,
    lines: Mutex<Lines>,
    holders: Mutex<Vec<Weak<dyn Holder>>>,
}

impl Budget {
    pub(crate) fn new(memory: Arc<Memory>) -> Self {
        Self {
            clock: Clock::new(),
            memory,
            size: AtomicUsize::new(DEFAULT_BUDGET),
            is_hard: AtomicBool::new(false),
            used: AtomicUsize::new(0),
            listed: AtomicUsize::new(0),
            lines: Mutex::default(),
            holders: Mutex::default(),
        }
    }

    /// Takes the size that the user chose, if any. Call [`enforce`](Self::enforce) after it.
    pub(crate) fn configure(&self, size: Option<usize>) {
        self.size.store(size.unwrap_or(DEFAULT_BUDGET), Relaxed);
        self.is_hard.store(size.is_some(), Relaxed);
    }

    /// The bytes of all decoded objects but those under `storage: decoded`.
    pub(crate) fn used(&self) -> usize {
        self.used.load(Relaxed) + self.listed.load(Relaxed)
    }

    /// How many bytes the lines may hold. Decoded objects get only what the memory limit leaves
    /// over.
    pub(super) fn limit(&self) -> usize {
        self.size.load(Relaxed).min(self.memory.room())
    }

    fn room_for_lists(&self) -> usize {
        match self.is_hard.load(Relaxed) {
            true => 0,
            false => self.memory.room().saturating_sub(self.size.load(Relaxed)),
        }
    }

    pub(super) fn register(&self, holder: Weak<dyn Holder>) {
        self.holders.lock().push(holder);
    }

    fn holders(&self) -> Vec<Arc<dyn Holder>> {
        let mut holders = self.holders.lock();
        holders.retain(|holder| holder.strong_count() > 0);
        holders.iter().filter_map(Weak::upgrade).collect()
    }

    /// Gives up what no longer fits.
    #[must_use]
    pub(crate) fn enforce(&self) -> Released {
        let mut released = Released::new();
        let excess = || (self.listed.load(Relaxed)).saturating_sub(self.room_for_lists());
        if excess() > 0 {
            for holder in self.holders() {
                holder.shed(Tenure::Listed, excess(), &mut released);
            }
        }
        if self.memory.overshoot() > 0 {
            for holder in self.holders() {
                holder.shed(Tenure::Pinned, self.memory.overshoot(), &mut released);
            }
        }
        if self.used.load(Relaxed) > self.limit() {
            self.make_room(&mut self.lines.lock(), 0, Claim::Any, &mut released);
        }
        released
    }

    /// Moves the clock on, and gives up what has not been used for a minute.
    #[must_use]
    pub(crate) fn tick(&self) -> Released {
        self.clock.advance();
        let mut released = self.enforce();
        if self.used() > 0 {
            for holder in self.holders() {
                holder.release_idle(&mut released);
            }
        }
        released
    }

    pub(super) fn note_decode(&self, bytes: usize) {
        self.clock.note_decode(bytes, self.size.load(Relaxed));
    }

    pub(super) fn may_pin(&self, bytes: usize) -> bool {
        self.memory.room() >= bytes
    }

    /// Makes room for an object, and calls `insert` with its ticket. If that returns `true`, the
    /// object is charged to the budget. Returns whether it was.
    pub(super) fn admit(
        &self,
        holder: Weak<dyn Holder>,
        hash: u64,
        bytes: usize,
        claim: Claim,
        insert: impl FnOnce(Ticket) -> bool,
    ) -> bool {
        let most = match claim {
            Claim::Window => LARGEST_IN_WINDOW.min(self.limit() / 8),
            Claim::Repeat(_) | Claim::Any => self.limit(),
        };
        if bytes > most {
            return false;
        }
        // Declared first, so that the objects are freed after the lock is released.
        let mut released = Released::new();
        let mut lines = self.lines.lock();
        if !self.make_room(&mut lines, bytes, claim, &mut released) {
            return false;
        }
        let ticket = lines.ticket();
        if !insert(ticket) {
            return false;
        }
        let charge = Charge {
            holder,
            hash,
            bytes,
        };
        if claim == Claim::Window {
            lines.window_bytes += bytes;
            lines.window.insert(ticket, charge);
        } else {
            lines.kept.insert(ticket, charge);
        }
        self.used.fetch_add(bytes, Relaxed);
        true
    }

    pub(super) fn release(&self, ticket: Ticket) {
        let mut lines = self.lines.lock();
        let in_window = lines.window.remove(&ticket);
        lines.window_bytes -= in_window.as_ref().map_or(0, |charge| charge.bytes);
        if let Some(charge) = in_window.or_else(|| lines.kept.remove(&ticket)) {
            self.used.fetch_sub(charge.bytes, Relaxed);
        }
    }

    /// Charges for an object of a long list, if the room beside the budget allows it.
    pub(super) fn admit_listed(&self, bytes: usize) -> bool {
        let room = self.room_for_lists();
        let add = |listed: usize| listed.checked_add(bytes).filter(|sum| *sum <= room);
        self.listed.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    pub(super) fn release_listed(&self, bytes: usize) {
        self.listed.fetch_sub(bytes, Relaxed);
        self.memory.heap.note_turnover(bytes);
    }

    fn make_room(&self, lines: &mut Lines, bytes: usize, claim: Claim, to: &mut Released) -> bool {
        let limit = self.limit();
        while claim == Claim::Window
            && lines.window_bytes + bytes > WINDOW.min(limit / 8)
            && let Some(first) = lines.pop_window()
        {
            self.evict(lines, first, claim, to);
        }
        let mut spared = 0;
        while self.used.load(Relaxed) + bytes > limit {
            let first = match claim {
                Claim::Repeat(_) if spared < RIVALS => lines.kept.pop_first(),
                Claim::Any => lines.kept.pop_first().or_else(|| lines.pop_window()),
                _ => None,
            };
            let Some(first) = first else {
                return false;
            };
            spared += usize::from(self.evict(lines, first, claim, to));
        }
        true
    }

    /// Tries to evict an object. Returns `true` if it was spared instead, and so has gone to the
    /// back of the line.
    fn evict(
        &self,
        lines: &mut Lines,
        (ticket, charge): (Ticket, Charge),
        claim: Claim,
        to: &mut Released,
    ) -> bool {
        let (holder, renewal) = (charge.holder.upgrade(), lines.ticket());
        let is_spared = holder.is_some_and(|h| h.spares(charge.hash, ticket, renewal, claim, to));
        if is_spared {
            lines.kept.insert(renewal, charge);
        } else {
            self.used.fetch_sub(charge.bytes, Relaxed);
        }
        is_spared
    }
}
