//! Bounds the decoded objects of the whole cache, by the clock algorithm.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{
        Arc, Weak,
        atomic::{AtomicU32, AtomicU64, AtomicUsize, Ordering},
    },
};

use parking_lot::Mutex;

/// An object's place in the line for eviction. Later tickets are larger.
pub(crate) type Ticket = u64;

/// Something that holds decoded objects. It is called with the budget locked.
pub(crate) trait Holder: Send + Sync {
    /// Gives up an object, or keeps it under the ticket `renewal` if it was used since it got
    /// `ticket` and `force` is not set.
    fn evict(&self, hash: u64, ticket: Ticket, renewal: Ticket, force: bool) -> Eviction;
}

pub(crate) enum Eviction {
    Spared,
    /// What to free once the lock is released.
    Gone(Option<Arc<dyn Any + Send + Sync>>),
}

/// How hard a new object may push.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Claim {
    FreeRoom,
    /// It may displace objects that have not been used lately.
    Idle,
    Any,
}

struct Charge {
    holder: Weak<dyn Holder>,
    hash: u64,
    bytes: usize,
}

#[derive(Default)]
pub(crate) struct Budget {
    limit: AtomicUsize,
    used: AtomicUsize,
    next_ticket: AtomicU64,
    /// The KiB decoded so far, wrapping.
    clock: AtomicU32,
    line: Mutex<BTreeMap<Ticket, Charge>>,
}

impl Budget {
    pub(crate) fn limit(&self) -> usize {
        self.limit.load(Ordering::Relaxed)
    }

    pub(crate) fn used(&self) -> usize {
        self.used.load(Ordering::Relaxed)
    }

    pub(crate) fn set_limit(&self, bytes: usize) {
        self.limit.store(bytes, Ordering::Relaxed);
        let mut evicted = Vec::new();
        self.make_room(&mut self.line.lock(), 0, Claim::Any, &mut evicted);
    }

    /// A ticket that is later than all so far.
    pub(crate) fn ticket(&self) -> Ticket {
        self.next_ticket.fetch_add(1, Ordering::Relaxed)
    }

    /// Notes a decode, and says whether the object was last decoded so lately that it would still
    /// be here, had every object been kept.
    pub(crate) fn is_repeat(&self, decoded_at: &AtomicU32, bytes: usize) -> bool {
        let now = self
            .clock
            .fetch_add(bytes.div_ceil(1024) as u32, Ordering::Relaxed)
            .max(1);
        let last = decoded_at.swap(now, Ordering::Relaxed);
        last != 0 && now.wrapping_sub(last) as usize <= 2 * (self.limit() / 1024)
    }

    /// Makes room, and charges for the object if `insert` then takes the ticket.
    pub(crate) fn admit(
        &self,
        holder: Weak<dyn Holder>,
        hash: u64,
        bytes: usize,
        claim: Claim,
        insert: impl FnOnce(Ticket) -> bool,
    ) -> bool {
        if claim == Claim::FreeRoom && self.used() + bytes > self.limit() {
            return false;
        }
        let mut evicted = Vec::new();
        let mut line = self.line.lock();
        if bytes > self.limit() || !self.make_room(&mut line, bytes, claim, &mut evicted) {
            return false;
        }
        let ticket = self.ticket();
        let inserted = insert(ticket);
        if inserted {
            line.insert(
                ticket,
                Charge {
                    holder,
                    hash,
                    bytes,
                },
            );
            self.used.fetch_add(bytes, Ordering::Relaxed);
        }
        inserted
    }

    pub(crate) fn release(&self, ticket: Ticket) {
        if let Some(charge) = self.line.lock().remove(&ticket) {
            self.used.fetch_sub(charge.bytes, Ordering::Relaxed);
        }
    }

    fn make_room(
        &self,
        line: &mut BTreeMap<Ticket, Charge>,
        bytes: usize,
        claim: Claim,
        evicted: &mut Vec<Arc<dyn Any + Send + Sync>>,
    ) -> bool {
        let mut second_chances = line.len();
        while self.used() + bytes > self.limit() {
            if claim == Claim::FreeRoom || (claim == Claim::Idle && second_chances == 0) {
                return false;
            }
            let Some((ticket, charge)) = line.pop_first() else {
                return false;
            };
            let renewal = self.ticket();
            let holder = charge.holder.upgrade();
            let force = second_chances == 0;
            let eviction = holder
                .as_ref()
                .map(|h| h.evict(charge.hash, ticket, renewal, force));
            if let Some(Eviction::Spared) = eviction {
                second_chances -= 1;
                line.insert(renewal, charge);
                continue;
            }
            self.used.fetch_sub(charge.bytes, Ordering::Relaxed);
            if let Some(Eviction::Gone(object)) = eviction {
                evicted.extend(object);
            }
        }
        true
    }
}
