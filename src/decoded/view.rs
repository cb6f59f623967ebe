//! The decoded objects of one kind as one Rust type.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use serde::de::DeserializeOwned;

use super::{
    budget::{Budget, Claim, Holder, Released, Ticket},
    meter,
    scan::Lists,
    slots::{Slot, Slots, Tenure},
};
use crate::{
    store::{Entry, Unreadable, arc_size},
    transform::Transform,
};

/// A slot with its key in a half-full table, and a place in the budget's line or in a list.
const BOOKKEEPING: usize = 192;

/// How an object is being read, which decides what it may displace.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Single,
    /// As one of `results`, out of the `total` of its kind.
    Among {
        results: usize,
        total: usize,
    },
}

#[derive(Clone, PartialEq)]
pub(crate) struct ViewKey {
    /// `false` if the type makes sense of the metadata alone.
    pub(crate) needs_body: bool,
    /// The one that the type is for, if it says.
    pub(crate) api_version: Option<String>,
    /// Strips what is not to be decoded.
    pub(crate) left_out: Transform,
}

pub(crate) struct View<K> {
    pub(crate) key: ViewKey,
    pub(super) slots: Slots<K>,
    pub(super) lists: Lists<K>,
    /// The bytes of its objects that the budget's lines have.
    pub(super) budgeted: AtomicUsize,
    pub(super) misses: AtomicU64,
    repeats: AtomicU64,
    pub(super) budget: Arc<Budget>,
    this: Weak<Self>,
}

/// An object, whether or not its view holds it.
pub(super) struct Decoded<K> {
    pub(super) value: Arc<K>,
    pub(super) bytes: usize,
    /// `None` if it was decoded just now.
    pub(super) tenure: Option<Tenure>,
    /// It had been read within the last minute.
    pub(super) is_repeat: bool,
}

impl<K> View<K> {
    /// The current version of an object, if it is decoded. Commits keep this true.
    #[inline]
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.slots.hit(
            self.slots.hash((namespace.as_bytes(), name.as_bytes())),
            self.budget.clock.now(),
            |slot| slot.is_named(namespace, name),
            |slot| slot.value.clone(),
        )
    }

    /// Objects that had to be decoded though they had been within a minute, since the last call.
    pub(crate) fn take_repeats(&self) -> u64 {
        match self.repeats.load(Relaxed) {
            0 => 0,
            _ => self.repeats.swap(0, Relaxed),
        }
    }

    pub(super) fn insert(&self, entry: &Arc<Entry>, decoded: &Decoded<K>, tenure: Tenure) -> bool {
        u32::try_from(decoded.bytes).is_ok_and(|bytes| {
            let slot = Slot::new(
                entry,
                &decoded.value,
                bytes,
                tenure,
                self.budget.clock.now(),
            );
            self.slots.insert(self.slots.hash_of(entry), slot)
        })
    }

    /// Gives back what a slot was charged, once it has been removed or has another tenure.
    pub(super) fn refund(&self, entry: &Entry, tenure: Tenure, bytes: usize) {
        match tenure {
            Tenure::Budget(ticket) => {
                self.budgeted.fetch_sub(bytes, Relaxed);
                self.budget.release(ticket);
            }
            Tenure::Listed => {
                self.lists.bytes.fetch_sub(bytes, Relaxed);
                self.budget.release_listed(bytes);
            }
            Tenure::Pinned => entry.provenance().gauge.sub(bytes),
        }
    }

    pub(super) fn forget(&self, entry: &Arc<Entry>) {
        let hash = self.slots.hash_of(entry);
        if let Some(slot) = (self.slots).remove_unless(hash, |slot| slot.is_of(entry), |_| false) {
            self.refund(entry, slot.tenure, slot.bytes());
        }
    }
}

impl<K: Send + Sync + 'static> View<K> {
    pub(super) fn new(key: ViewKey, budget: &Arc<Budget>) -> Arc<Self> {
        let view = Arc::new_cyclic(|this| Self {
            key,
            slots: Slots::new(),
            lists: Lists::default(),
            budgeted: AtomicUsize::new(0),
            misses: AtomicU64::new(0),
            repeats: AtomicU64::new(0),
            budget: budget.clone(),
            this: this.clone(),
        });
        budget.register(view.this.clone());
        view
    }

    /// Offers an object that was just decoded to the budget, and says whether the view holds it now.
    pub(super) fn keep(&self, entry: &Arc<Entry>, decoded: &Decoded<K>, access: Access) -> bool {
        let bytes = decoded.bytes;
        if !entry.mark_decoded() {
            return false;
        }
        // Each count goes up first, since the slot may be removed as soon as it is there.
        if entry.provenance().pinned {
            entry.provenance().gauge.add(bytes);
            let is_kept = self.insert(entry, decoded, Tenure::Pinned);
            if !is_kept {
                self.refund(entry, Tenure::Pinned, bytes);
            }
            return is_kept;
        }
        let insert = |ticket| {
            self.budgeted.fetch_add(bytes, Relaxed);
            let is_kept = self.insert(entry, decoded, Tenure::Budget(ticket));
            if !is_kept {
                self.budgeted.fetch_sub(bytes, Relaxed);
            }
            is_kept
        };
        let (hash, claim) = (
            self.slots.hash_of(entry),
            self.claim(entry, decoded, access),
        );
        (self.budget).admit(self.this.clone(), hash, bytes, claim, insert)
    }

    /// What is unlikely to be read again before it is evicted takes only free room. It would flush
    /// all the rest, and freeing an object that has gone cold costs as much as decoding one.
    fn claim(&self, entry: &Entry, decoded: &Decoded<K>, access: Access) -> Claim {
        let (budget, bytes) = (&self.budget, decoded.bytes);
        let fit = budget.limit() / bytes;
        let claim = match access {
            Access::Single if budget.would_have_stayed(&entry.reads.volume, bytes) => Claim::Any,
            Access::Among { results, total } if total <= fit || results <= fit / 4 => Claim::Idle,
            _ => Claim::FreeRoom,
        };
        match decoded.is_repeat {
            true => claim,
            false => Claim::Window,
        }
    }

    pub(super) fn release(&self, goes: impl FnMut(&Slot<K>) -> bool, to: &mut Released) {
        let before = to.len();
        for slot in self.slots.extract(goes) {
            self.refund(&slot.entry, slot.tenure, slot.bytes());
            to.push(slot.value);
        }
        if to.len() > before {
            self.lists.whole.clear();
        }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> View<K> {
    pub(crate) fn read(&self, entry: &Arc<Entry>, access: Access) -> Result<Arc<K>, Unreadable> {
        let decoded = self.find_or_decode(entry, false)?;
        if decoded.tenure.is_none() {
            self.keep(entry, &decoded, access);
        }
        Ok(decoded.value)
    }

    /// `is_repeat` says that it counts as read before, as a new member of a list that repeats does.
    #[inline]
    pub(super) fn find_or_decode(
        &self,
        entry: &Arc<Entry>,
        is_repeat: bool,
    ) -> Result<Decoded<K>, Unreadable> {
        let held = |slot: &Slot<K>| Decoded {
            value: slot.value.clone(),
            bytes: slot.bytes(),
            tenure: Some(slot.tenure),
            is_repeat: true,
        };
        let found = entry.was_decoded().then(|| {
            let (hash, now) = (self.slots.hash_of(entry), self.budget.clock.now());
            self.slots.hit(hash, now, |slot| slot.is_of(entry), held)
        });
        found
            .flatten()
            .map_or_else(|| self.decode(entry, is_repeat), Ok)
    }

    #[inline(never)]
    fn decode(&self, entry: &Entry, is_repeat: bool) -> Result<Decoded<K>, Unreadable> {
        self.misses.fetch_add(1, Relaxed);
        let stored = &entry.provenance().api_version;
        if (self.key.api_version.as_ref()).is_some_and(|wanted| wanted != stored) {
            return Err(Unreadable::Broken(format!(
                "it is cached as {stored}, not as the type's version"
            )));
        }
        let json = Unreadable::unpack(entry, self.key.needs_body)?;
        let json = self.key.left_out.apply(&json).map_err(Unreadable::Broken)?;
        let json = json.unwrap_or_default();

        let again = self.budget.clock.renew(&entry.reads.decoded);
        self.repeats.fetch_add(u64::from(again), Relaxed);
        let is_repeat = is_repeat || again;
        let is_to_stay = is_repeat || entry.provenance().pinned;
        let (value, heap) = catch_unwind(AssertUnwindSafe(|| meter::decode(&json, is_to_stay)))
            .map_err(|_| Unreadable::Broken("the type panicked while decoding it".to_owned()))?
            .map_err(Unreadable::Misfit)?;
        Ok(Decoded {
            value,
            bytes: arc_size::<K>() + heap + BOOKKEEPING,
            tenure: None,
            is_repeat,
        })
    }
}

impl<K: Send + Sync + 'static> Holder for View<K> {
    fn spares(
        &self,
        hash: u64,
        ticket: Ticket,
        renewal: Option<Ticket>,
        to: &mut Released,
    ) -> bool {
        let mut is_spared = false;
        let stays = |slot: &mut Slot<K>| {
            let was_used = std::mem::take(&mut slot.used) || self.lists.was_read_after(ticket);
            if let Some(renewal) = renewal.filter(|_| was_used) {
                (slot.tenure, is_spared) = (Tenure::Budget(renewal), true);
            }
            is_spared
        };
        let is_it = |slot: &Slot<K>| slot.tenure == Tenure::Budget(ticket);
        if let Some(slot) = self.slots.remove_unless(hash, is_it, stays) {
            self.budgeted.fetch_sub(slot.bytes(), Relaxed);
            to.push(slot.value);
            self.lists.whole.clear();
        }
        is_spared
    }

    fn shed_listed(&self, mut bytes: usize, to: &mut Released) {
        if bytes == 0 || self.lists.bytes.load(Relaxed) == 0 {
            return;
        }
        let goes = |slot: &Slot<K>| {
            let goes = bytes > 0 && slot.tenure == Tenure::Listed;
            bytes = bytes.saturating_sub(if goes { slot.bytes() } else { 0 });
            goes
        };
        self.release(goes, to);
    }

    fn release_idle(&self, to: &mut Released) {
        let clock = &self.budget.clock;
        if self.budgeted.load(Relaxed) + self.listed_bytes() == 0
            || self.lists.is_whole_in_use(clock)
        {
            return;
        }
        // Gets do not keep alive what only a list had the right to keep.
        let is_idle = |slot: &Slot<K>| match slot.tenure {
            Tenure::Budget(_) => !clock.is_recent(slot.used_at),
            Tenure::Listed => !clock.is_recent(slot.entry.reads.listed.load(Relaxed)),
            Tenure::Pinned => false,
        };
        self.release(is_idle, to);
        self.shed_listed(self.lists.excess(clock), to);
    }
}
