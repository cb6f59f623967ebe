//! The decoded objects of one kind as one Rust type.

pub(super) mod scan;
pub(super) mod stand_ins;

use std::{
    borrow::Cow,
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, LazyLock, Weak,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
};

use serde::de::DeserializeOwned;

use self::{scan::Lists, stand_ins::StandIns};
use super::{
    budget::{Budget, Claim, Holder, Released},
    meter,
    slots::{Kept, KeptObjects, Tenure, Ticket},
};
use crate::{
    config::Transform,
    store::{Entry, Unreadable, arc_size},
    syntax::path::Path,
};

/// The bytes that keeping an object costs on top of the object: a slot with its key in a half-full
/// table, and a place in the budget's line or in a list.
const BOOKKEEPING: usize = 192;

static METADATA_ALONE: LazyLock<Transform> =
    LazyLock::new(|| Transform::keep_paths(vec![Path::of_keys(["metadata"].into_iter())]));

#[derive(Clone, PartialEq)]
pub(crate) struct ViewKey {
    /// Whether the type needs more than the metadata to make sense.
    pub(crate) needs_body: bool,
    /// The type takes only the metadata, so the rest is cut off first. Otherwise serde would buffer
    /// it all.
    pub(crate) drops_body: bool,
    /// The API version that the type is for, if it names one.
    pub(crate) api_version: Option<String>,
    /// Strips what is not to be decoded.
    pub(crate) left_out: Transform,
}

pub(crate) struct View<K> {
    pub(crate) key: ViewKey,
    pub(super) slots: KeptObjects<K>,
    pub(super) lists: Lists<K>,
    pub(super) stand_ins: StandIns,
    /// The bytes of this view's objects that are charged to the budget.
    pub(super) budgeted: AtomicUsize,
    pinned: AtomicUsize,
    pub(super) misses: AtomicU64,
    repeats: AtomicU64,
    pub(super) budget: Arc<Budget>,
    this: Weak<Self>,
}

/// An object, whether or not its view holds it.
pub(super) struct Decoded<K> {
    pub(super) value: Arc<K>,
    pub(super) bytes: usize,
    /// Why the view keeps the object. It is `None` if the object was decoded just now.
    pub(super) tenure: Option<Tenure>,
    /// What it may displace, if it was decoded just now.
    pub(super) claim: Claim,
}

impl<K> View<K> {
    /// The current version of an object, if it is decoded. Commits keep this true.
    #[inline]
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.slots.hit(
            self.slots.hash((namespace.as_bytes(), name.as_bytes())),
            &self.budget.clock,
            |slot| slot.is_named(namespace, name),
            |slot| slot.value.clone(),
        )
    }

    /// How often, since the last call, an object was read again and there was no room to keep it.
    pub(crate) fn take_repeats(&self) -> u64 {
        match self.repeats.load(Relaxed) {
            0 => 0,
            _ => self.repeats.swap(0, Relaxed),
        }
    }

    pub(super) fn insert(&self, entry: &Arc<Entry>, decoded: &Decoded<K>, tenure: Tenure) -> bool {
        u32::try_from(decoded.bytes).is_ok_and(|bytes| {
            let slot = Kept::new(entry, &decoded.value, bytes, tenure, &self.budget.clock);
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
            Tenure::Pinned => {
                self.pinned.fetch_sub(bytes, Relaxed);
                entry.provenance().gauge.release(bytes);
            }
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
            slots: KeptObjects::new(),
            lists: Lists::default(),
            stand_ins: StandIns::default(),
            budgeted: AtomicUsize::new(0),
            pinned: AtomicUsize::new(0),
            misses: AtomicU64::new(0),
            repeats: AtomicU64::new(0),
            budget: budget.clone(),
            this: this.clone(),
        });
        budget.register(view.this.clone());
        view
    }

    /// Tries to keep an object that was just decoded, and says whether the view holds it now.
    pub(super) fn keep(&self, entry: &Arc<Entry>, decoded: &Decoded<K>) -> bool {
        if !entry.mark_decoded() {
            return false;
        }
        let is_kept = match entry.provenance().pinned {
            true => self.budget.may_pin(decoded.bytes) && self.pin(entry, decoded),
            false => self.offer(entry, decoded),
        };
        if !is_kept && decoded.claim != Claim::Window {
            self.repeats.fetch_add(1, Relaxed);
        }
        is_kept
    }

    /// Keeps an object for good. Here and in `offer` the counts go up first, since a slot may be
    /// removed as soon as it is there.
    fn pin(&self, entry: &Arc<Entry>, decoded: &Decoded<K>) -> bool {
        self.pinned.fetch_add(decoded.bytes, Relaxed);
        entry.provenance().gauge.hold(decoded.bytes);
        let is_kept = self.insert(entry, decoded, Tenure::Pinned);
        if !is_kept {
            self.refund(entry, Tenure::Pinned, decoded.bytes);
        }
        is_kept
    }

    fn offer(&self, entry: &Arc<Entry>, decoded: &Decoded<K>) -> bool {
        let Decoded { bytes, claim, .. } = *decoded;
        let insert = |ticket| {
            self.budgeted.fetch_add(bytes, Relaxed);
            let is_kept = self.insert(entry, decoded, Tenure::Budget(ticket));
            if !is_kept {
                self.budgeted.fetch_sub(bytes, Relaxed);
            }
            is_kept
        };
        let (holder, hash) = (self.this.clone(), self.slots.hash_of(entry));
        self.budget.admit(holder, hash, bytes, claim, insert)
    }

    pub(super) fn release(&self, goes: impl FnMut(&Kept<K>) -> bool, to: &mut Released) {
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
    pub(crate) fn read(&self, entry: &Arc<Entry>) -> Result<Arc<K>, Unreadable> {
        let decoded = self.find_or_decode(entry, false)?;
        if decoded.tenure.is_none() {
            self.keep(entry, &decoded);
        }
        Ok(decoded.value)
    }

    /// Returns the view's copy of an object, or else decodes it. `is_repeat` makes it count as read
    /// before, as a new member of a repeating list does.
    #[inline]
    pub(super) fn find_or_decode(
        &self,
        entry: &Arc<Entry>,
        is_repeat: bool,
    ) -> Result<Decoded<K>, Unreadable> {
        (self.find(entry)).map_or_else(|| self.decode(entry, is_repeat), Ok)
    }

    #[inline]
    pub(super) fn find(&self, entry: &Arc<Entry>) -> Option<Decoded<K>> {
        let held = |slot: &Kept<K>| Decoded {
            value: slot.value.clone(),
            bytes: slot.bytes(),
            tenure: Some(slot.tenure),
            claim: Claim::Window,
        };
        entry.was_decoded().then(|| {
            let (hash, clock) = (self.slots.hash_of(entry), &self.budget.clock);
            self.slots.hit(hash, clock, |slot| slot.is_of(entry), held)
        })?
    }

    /// The part of an entry's text that this view decodes.
    pub(super) fn json(&self, entry: &Entry) -> Result<Vec<u8>, Unreadable> {
        let stored = &entry.provenance().api_version;
        if (self.key.api_version.as_ref()).is_some_and(|wanted| wanted != stored) {
            return Err(Unreadable::Broken(format!(
                "it is cached as {stored}, not as the type's version"
            )));
        }
        let mut json = Unreadable::unpack(entry, self.key.needs_body)?;
        let cut = self.key.drops_body.then(|| &*METADATA_ALONE);
        for transform in cut.into_iter().chain([&self.key.left_out]) {
            if let Some(Cow::Owned(less)) = transform.apply(&json).map_err(Unreadable::Broken)? {
                json = less;
            }
        }
        Ok(json)
    }

    /// The object, and the bytes of its heap.
    pub(super) fn parse(json: &[u8], is_to_stay: bool) -> Result<(Arc<K>, usize), Unreadable> {
        catch_unwind(AssertUnwindSafe(|| meter::decode(json, is_to_stay)))
            .map_err(|_| Unreadable::Broken("the type panicked while decoding it".to_owned()))?
            .map_err(Unreadable::Misfit)
    }

    #[inline(never)]
    fn decode(&self, entry: &Entry, is_repeat: bool) -> Result<Decoded<K>, Unreadable> {
        self.misses.fetch_add(1, Relaxed);
        let json = self.json(entry)?;
        let clock = &self.budget.clock;
        let since_last = clock.volume_since(entry.reads.volume.swap(clock.volume(), Relaxed));
        let claim = match (clock.renew(&entry.reads.decoded), is_repeat) {
            (true, _) => Claim::Repeat(since_last),
            (false, true) => Claim::Repeat(0),
            (false, false) => Claim::Window,
        };
        let is_to_stay = claim != Claim::Window || entry.provenance().pinned;
        let (value, heap) = Self::parse(&json, is_to_stay)?;
        let bytes = arc_size::<K>() + heap + BOOKKEEPING;
        self.budget.note_decode(bytes);
        Ok(Decoded {
            value,
            bytes,
            tenure: None,
            claim,
        })
    }
}

impl<K: Send + Sync + 'static> Holder for View<K> {
    fn spares(
        &self,
        hash: u64,
        ticket: Ticket,
        renewal: Ticket,
        claim: Claim,
        to: &mut Released,
    ) -> bool {
        let (clock, mut is_spared) = (&self.budget.clock, false);
        let stays = |slot: &mut Kept<K>| {
            is_spared = match claim {
                Claim::Window => slot.was_hit,
                Claim::Repeat(gap) => {
                    clock.volume_since(slot.used_at.1) <= gap
                        || self.lists.whole_was_read_within(clock, gap)
                }
                Claim::Any => false,
            };
            if is_spared {
                slot.tenure = Tenure::Budget(renewal);
            }
            is_spared
        };
        let is_it = |slot: &Kept<K>| slot.tenure == Tenure::Budget(ticket);
        if let Some(slot) = self.slots.remove_unless(hash, is_it, stays) {
            self.budgeted.fetch_sub(slot.bytes(), Relaxed);
            to.push(slot.value);
            self.lists.whole.clear();
        }
        is_spared
    }

    fn shed(&self, tenure: Tenure, bytes: usize, to: &mut Released) {
        let held = match tenure {
            Tenure::Pinned => self.pinned.load(Relaxed),
            _ => self.listed_bytes(),
        };
        if bytes == 0 || held == 0 {
            return;
        }
        // Shedding looks at every slot, so it frees a little extra in order not to be needed again
        // for the next event.
        let mut bytes = bytes.max(held / 64);
        let goes = |slot: &Kept<K>| {
            let goes = bytes > 0 && slot.tenure == tenure;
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
        // An object that is kept for a long list goes when the list stops, even if gets still read
        // it.
        let is_idle = |slot: &Kept<K>| match slot.tenure {
            Tenure::Budget(_) => !clock.is_recent(slot.used_at.0),
            Tenure::Listed => !clock.is_recent(slot.entry.reads.listed.load(Relaxed)),
            Tenure::Pinned => false,
        };
        self.release(is_idle, to);
        self.shed(Tenure::Listed, self.lists.excess(clock), to);
    }
}
