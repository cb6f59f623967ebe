//! Bounds the decoded objects of the whole cache.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicU16, AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

use super::clock::Clock;
use crate::store::Memory;

pub(crate) const DEFAULT_BUDGET: usize = 16 << 20;
/// The room for objects that were read once, so that an immediate second read needs no decode.
const WINDOW: usize = 48 << 10;
/// One object may have the window to itself up to this size, which fits a Pod.
const LARGEST_IN_WINDOW: usize = 128 << 10;
/// The volume of decoding is noted in this many steps for each budget's worth.
const VOLUME_STEPS: u16 = 64;

/// An object's place in line for eviction. Later tickets are larger.
pub(super) type Ticket = u64;

/// Decoded objects that are to be freed once no lock is held.
pub(crate) type Released = Vec<Arc<dyn Any + Send + Sync>>;

/// Something that holds decoded objects.
pub(super) trait Holder: Send + Sync {
    /// Keeps an object under the ticket `renewal`, and returns `true`, if there is such a ticket
    /// and the object was used since it got `ticket`. Else it gives the object up. It is called
    /// with the budget locked.
    fn spares(&self, hash: u64, ticket: Ticket, renewal: Option<Ticket>, to: &mut Released)
    -> bool;
    /// Gives up at least so many bytes of what it keeps for long lists, or all of that.
    fn shed_listed(&self, bytes: usize, to: &mut Released);
    fn release_idle(&self, to: &mut Released);
}

/// How hard a new object may push.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claim {
    /// It was read once, and may displace only others that were.
    Window,
    FreeRoom,
    /// It may displace objects that have not been used since their last turn in line.
    Idle,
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
    /// Evicted by the clock algorithm: an object that was used goes to the back instead.
    kept: BTreeMap<Ticket, Charge>,
}

impl Lines {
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
    /// The user chose `size`, so long lists get no room beside it.
    is_hard: AtomicBool,
    /// The bytes in both lines.
    used: AtomicUsize,
    /// The bytes that views keep for long lists.
    listed: AtomicUsize,
    next_ticket: AtomicU64,
    /// The bytes decoded for single reads so far.
    volume: AtomicUsize,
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
            next_ticket: AtomicU64::new(1),
            volume: AtomicUsize::new(0),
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

    /// The room in the lines. Decoded objects get only what the memory limit leaves over.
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
                holder.shed_listed(excess(), &mut released);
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

    /// A ticket that is later than all so far.
    pub(super) fn ticket(&self) -> Ticket {
        self.next_ticket.fetch_add(1, Relaxed)
    }

    /// Notes a decode, and says whether so little was decoded since the object's last one that it
    /// would still be here, had every object been kept.
    pub(super) fn would_have_stayed(&self, volume_then: &AtomicU16, bytes: usize) -> bool {
        let step = (self.size.load(Relaxed) / usize::from(VOLUME_STEPS)).max(1);
        let now = (self.volume.fetch_add(bytes, Relaxed) / step) as u16;
        now.wrapping_sub(volume_then.swap(now, Relaxed)) <= 2 * VOLUME_STEPS
    }

    /// Makes room, and charges for the object if `insert` then takes the ticket.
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
            Claim::FreeRoom => self.limit().saturating_sub(self.used.load(Relaxed)),
            Claim::Idle | Claim::Any => self.limit(),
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
        let ticket = self.ticket();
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

    /// Charges for an object of a long list, if there is room for such.
    pub(super) fn admit_listed(&self, bytes: usize) -> bool {
        let room = self.room_for_lists();
        let add = |listed: usize| listed.checked_add(bytes).filter(|sum| *sum <= room);
        self.listed.fetch_update(Relaxed, Relaxed, add).is_ok()
    }

    pub(super) fn release_listed(&self, bytes: usize) {
        self.listed.fetch_sub(bytes, Relaxed);
    }

    fn make_room(&self, lines: &mut Lines, bytes: usize, claim: Claim, to: &mut Released) -> bool {
        let limit = self.limit();
        while claim == Claim::Window
            && lines.window_bytes + bytes > WINDOW.min(limit / 8)
            && let Some(first) = lines.pop_window()
        {
            self.evict(lines, first, true, to);
        }
        let mut second_chances = lines.kept.len();
        while self.used.load(Relaxed) + bytes > limit {
            let may_evict = claim == Claim::Any || claim == Claim::Idle && second_chances > 0;
            let first = may_evict.then(|| lines.kept.pop_first().or_else(|| lines.pop_window()));
            let Some(first) = first.flatten() else {
                return false;
            };
            second_chances -= usize::from(self.evict(lines, first, second_chances > 0, to));
        }
        true
    }

    /// Returns whether the object was spared, and so is now the last of those that are kept.
    fn evict(
        &self,
        lines: &mut Lines,
        (ticket, charge): (Ticket, Charge),
        may_spare: bool,
        to: &mut Released,
    ) -> bool {
        let renewal = may_spare.then(|| self.ticket());
        let holder = charge.holder.upgrade();
        let is_spared = holder.is_some_and(|h| h.spares(charge.hash, ticket, renewal, to));
        match renewal.filter(|_| is_spared) {
            Some(renewal) => drop(lines.kept.insert(renewal, charge)),
            None => drop(self.used.fetch_sub(charge.bytes, Relaxed)),
        }
        is_spared
    }
}
