//! The decoded objects of one kind as one Rust type.

use std::{
    any::{Any, TypeId},
    hash::{BuildHasher, Hasher},
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{
        Arc, OnceLock, Weak,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::{Mutex, RwLock};
use serde::de::DeserializeOwned;

use super::{
    Budget,
    budget::{Claim, Eviction, Holder, Ticket},
    list::DecodedList,
    meter,
};
use crate::store::{Edit, Entry, Unreadable, arc_size};

const SHARDS: usize = 16;
/// A slot in a half-full table, and a place in the budget's line.
const BOOKKEEPING: usize = 256;

/// How an object is being read, which decides what it may displace.
#[derive(Clone, Copy)]
pub(crate) enum Access {
    Single,
    /// As one of `results`, out of the `total` of its kind.
    Scan {
        results: usize,
        total: usize,
    },
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) struct ViewKey {
    /// `false` if the type makes sense of the metadata alone.
    pub(crate) needs_body: bool,
    /// The one that the type is for, if it says.
    pub(crate) api_version: Option<String>,
}

pub(crate) struct View<K> {
    pub(crate) key: ViewKey,
    shards: [Mutex<Shard<K>>; SHARDS],
    hasher: RandomState,
    list: DecodedList<K>,
    /// When the decoded list was last read, which counts as a use of every object.
    scanned: AtomicU64,
    misses: AtomicU64,
    repeats: AtomicU64,
    budget: Arc<Budget>,
    this: Weak<Self>,
}

/// Aligned so that two shards' locks share no cache line.
#[repr(align(64))]
struct Shard<K> {
    slots: HashTable<Slot<K>>,
    hits: u64,
}

struct Slot<K> {
    /// The namespace and the name. The entry has them too, but three pointers away.
    key: Box<[u8]>,
    hash: u64,
    entry: Arc<Entry>,
    value: Arc<K>,
    namespace_len: u16,
    used: bool,
    charge: Charge,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Charge {
    Budget(Ticket),
    Pinned { bytes: usize },
}

impl<K> Drop for Slot<K> {
    fn drop(&mut self) {
        if let Charge::Pinned { bytes } = self.charge {
            self.entry.provenance().gauge.sub(bytes);
        }
    }
}

/// `a == b`, without the call to `memcmp` for the lengths that names usually have.
#[inline(always)]
fn same(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(a: &[u8], b: &[u8]) -> bool {
        a.first_chunk::<N>() == b.first_chunk() && a.last_chunk::<N>() == b.last_chunk()
    }
    a.len() == b.len()
        && match a.len() {
            4..=8 => ends::<4>(a, b),
            9..=16 => ends::<8>(a, b),
            17..=32 => ends::<16>(a, b),
            33..=64 => ends::<32>(a, b),
            _ => a == b,
        }
}

impl<K> View<K> {
    #[inline(always)]
    fn hash(&self, (namespace, name): (&str, &[u8])) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(namespace.as_bytes());
        hasher.write(name);
        hasher.finish()
    }

    #[inline]
    fn shard(&self, hash: u64) -> &Mutex<Shard<K>> {
        // The table uses the lowest and the highest bits.
        &self.shards[(hash >> 40) as usize % SHARDS]
    }

    #[inline(always)]
    fn hit(&self, hash: u64, is_it: impl Fn(&Slot<K>) -> bool) -> Option<Arc<K>> {
        let mut shard = self.shard(hash).lock();
        let slot = shard.slots.find_mut(hash, is_it)?;
        slot.used = true;
        let value = slot.value.clone();
        shard.hits += 1;
        Some(value)
    }

    /// The current version of an object, if it is decoded. Commits keep this true.
    #[inline]
    pub(crate) fn get(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.hit(self.hash((namespace, name.as_bytes())), |slot| {
            let key = slot.key.split_at(slot.namespace_len.into());
            same(key.1, name.as_bytes()) && same(key.0, namespace.as_bytes())
        })
    }

    fn remove(&self, hash: u64, is_it: impl Fn(&Slot<K>) -> bool) -> Option<Slot<K>> {
        Some(
            self.shard(hash)
                .lock()
                .slots
                .find_entry(hash, is_it)
                .ok()?
                .remove()
                .0,
        )
    }

    /// Marks the moment of picking the whole kind. Call it under the table's lock.
    pub(crate) fn epoch(&self) -> u64 {
        self.list.epoch()
    }

    /// Objects that had to be decoded though they had been before, since the last call.
    pub(crate) fn take_repeats(&self) -> u64 {
        match self.repeats.load(Relaxed) {
            0 => 0,
            _ => self.repeats.swap(0, Relaxed),
        }
    }
}

impl<K: DeserializeOwned + Send + Sync + 'static> View<K> {
    fn new(key: ViewKey, budget: Arc<Budget>) -> Arc<Self> {
        Arc::new_cyclic(|this| Self {
            key,
            shards: std::array::from_fn(|_| {
                Mutex::new(Shard {
                    slots: HashTable::new(),
                    hits: 0,
                })
            }),
            hasher: RandomState::default(),
            list: DecodedList::default(),
            scanned: AtomicU64::new(0),
            misses: AtomicU64::new(0),
            repeats: AtomicU64::new(0),
            budget,
            this: this.clone(),
        })
    }

    pub(crate) fn read(&self, entry: &Arc<Entry>, access: Access) -> Result<Arc<K>, Unreadable> {
        self.read_and_keep(entry, access).map(|(value, _)| value)
    }

    /// Also says whether the view holds the object now.
    fn read_and_keep(
        &self,
        entry: &Arc<Entry>,
        access: Access,
    ) -> Result<(Arc<K>, bool), Unreadable> {
        let hash = self.hash(entry.order());
        let again = entry.was_decoded();
        if again && let Some(value) = self.hit(hash, |slot| Arc::ptr_eq(&slot.entry, entry)) {
            return Ok((value, true));
        }
        self.misses.fetch_add(1, Relaxed);
        let stored = &entry.provenance().api_version;
        if self
            .key
            .api_version
            .as_ref()
            .is_some_and(|wanted| wanted != stored)
        {
            return Err(Unreadable::Broken(format!(
                "it is cached as {stored}, not as the type's version"
            )));
        }
        let json = Unreadable::unpack(entry, self.key.needs_body)?;
        let (value, heap) = catch_unwind(AssertUnwindSafe(|| meter::decode::<K>(&json)))
            .map_err(|_| Unreadable::Broken("the type panicked while decoding it".to_owned()))?
            .map_err(Unreadable::Misfit)?;
        let bytes = arc_size::<K>() + heap + BOOKKEEPING;
        let current = entry.mark_decoded();
        self.repeats.fetch_add(u64::from(again && current), Relaxed);
        let kept = current
            && if entry.provenance().pinned {
                self.insert(hash, entry, &value, Charge::Pinned { bytes })
            } else {
                let insert = |ticket| self.insert(hash, entry, &value, Charge::Budget(ticket));
                self.budget.admit(
                    self.this.clone(),
                    hash,
                    bytes,
                    self.claim(entry, access, bytes),
                    insert,
                )
            };
        Ok((value, kept))
    }

    /// What is unlikely to be read again before it is evicted takes only free room. It would flush
    /// all the rest, and freeing an object that has gone cold costs as much as decoding one.
    fn claim(&self, entry: &Entry, access: Access, bytes: usize) -> Claim {
        let fit = self.budget.limit() / bytes;
        match access {
            Access::Single if self.budget.is_repeat(&entry.decoded_at, bytes) => Claim::Any,
            Access::Scan { results, total } if total <= fit || results <= fit / 4 => Claim::Idle,
            _ => Claim::FreeRoom,
        }
    }

    fn insert(&self, hash: u64, entry: &Arc<Entry>, value: &Arc<K>, charge: Charge) -> bool {
        let (namespace, name) = entry.order();
        let key = [namespace.as_bytes(), name].concat().into();
        let mut shard = self.shard(hash).lock();
        // Asked under the lock: a commit that retires the entry after this finds the slot.
        if !entry.mark_decoded()
            || shard
                .slots
                .find(hash, |slot| Arc::ptr_eq(&slot.entry, entry))
                .is_some()
        {
            return false;
        }
        if let Charge::Pinned { bytes } = charge {
            entry.provenance().gauge.add(bytes);
        }
        let (entry, value, namespace_len) = (entry.clone(), value.clone(), namespace.len() as u16);
        let slot = Slot {
            key,
            hash,
            entry,
            value,
            namespace_len,
            used: false,
            charge,
        };
        shard.slots.insert_unique(hash, slot, |slot| slot.hash);
        true
    }

    /// The whole kind, if the view has kept track of it since an earlier [`scan`](Self::scan).
    pub(crate) fn rescan(&self) -> Option<Vec<Arc<K>>> {
        let all = self.list.read(|entry, total| {
            let read = self.read_and_keep(
                entry,
                Access::Scan {
                    results: total,
                    total,
                },
            );
            read.ok().and_then(|(value, kept)| kept.then_some(value))
        })?;
        self.scanned.store(self.budget.ticket(), Relaxed);
        self.shards[0].lock().hits += all.len() as u64;
        Some(all)
    }

    /// Decodes entries, out of the `total` of their kind. With an `epoch` they are all there is.
    pub(crate) fn scan<E>(
        &self,
        entries: Vec<Arc<Entry>>,
        total: usize,
        epoch: Option<u64>,
        mut unreadable: impl FnMut(&Entry, Unreadable) -> Result<(), E>,
    ) -> Result<Vec<Arc<K>>, E> {
        let access = Access::Scan {
            results: entries.len(),
            total,
        };
        let (mut values, mut all_kept) = (Vec::with_capacity(entries.len()), true);
        for entry in &entries {
            match self.read_and_keep(entry, access) {
                Ok((value, kept)) => {
                    values.push(value);
                    all_kept &= kept;
                }
                Err(why) => {
                    unreadable(entry, why)?;
                    all_kept = false;
                }
            }
        }
        if let Some(epoch) = epoch.filter(|_| all_kept) {
            self.list.set(epoch, entries, &values);
        }
        Ok(values)
    }
}

impl<K: Send + Sync + 'static> Holder for View<K> {
    fn evict(&self, hash: u64, ticket: Ticket, renewal: Ticket, force: bool) -> Eviction {
        let mut shard = self.shard(hash).lock();
        let found = shard
            .slots
            .find_entry(hash, |slot| slot.charge == Charge::Budget(ticket));
        let Ok(mut found) = found else {
            return Eviction::Gone(None);
        };
        let slot = found.get_mut();
        if !force && (std::mem::take(&mut slot.used) || self.scanned.load(Relaxed) > ticket) {
            slot.charge = Charge::Budget(renewal);
            return Eviction::Spared;
        }
        let value = found.remove().0.value.clone();
        drop(shard);
        self.list.clear();
        Eviction::Gone(Some(value))
    }
}

trait AnyView: Any + Send + Sync {
    fn forget(&self, entry: &Arc<Entry>);
    fn changed(&self, edits: Option<&[Edit]>);
    fn warm(&self, entry: &Arc<Entry>);
    fn shrink(&self);
    fn hits_and_misses(&self) -> (u64, u64);
}

impl<K: DeserializeOwned + Send + Sync + 'static> AnyView for View<K> {
    fn forget(&self, entry: &Arc<Entry>) {
        let slot = self.remove(self.hash(entry.order()), |slot| {
            Arc::ptr_eq(&slot.entry, entry)
        });
        if let Some(Charge::Budget(ticket)) = slot.map(|slot| slot.charge) {
            self.budget.release(ticket);
        }
    }

    fn changed(&self, edits: Option<&[Edit]>) {
        match edits {
            Some(edits) => self.list.follow(edits),
            None => self.list.clear(),
        }
    }

    fn warm(&self, entry: &Arc<Entry>) {
        // Whoever reads an object that does not decode gets the error.
        let _ = self.read(entry, Access::Single);
    }

    fn shrink(&self) {
        for shard in &self.shards {
            shard.lock().slots.shrink_to_fit(|slot| slot.hash);
        }
    }

    fn hits_and_misses(&self) -> (u64, u64) {
        (
            self.shards.iter().map(|shard| shard.lock().hits).sum(),
            self.misses.load(Relaxed),
        )
    }
}

type Registered = (TypeId, ViewKey, Arc<dyn AnyView>);

/// All the views of one kind.
pub(crate) struct Views {
    all: RwLock<Vec<Registered>>,
    primary: OnceLock<Arc<dyn AnyView>>,
    budget: Arc<Budget>,
}

impl Views {
    pub(crate) fn new(budget: Arc<Budget>) -> Self {
        Self {
            all: RwLock::default(),
            primary: OnceLock::new(),
            budget,
        }
    }

    pub(crate) fn view<K>(&self, key: ViewKey) -> Arc<View<K>>
    where
        K: DeserializeOwned + Send + Sync + 'static,
    {
        let mut all = self.all.write();
        let known = all
            .iter()
            .find(|(id, known, _)| *id == TypeId::of::<K>() && *known == key);
        known
            .and_then(|(.., view)| (view.clone() as Arc<dyn Any + Send + Sync>).downcast().ok())
            .unwrap_or_else(|| {
                let view = View::new(key.clone(), self.budget.clone());
                all.push((TypeId::of::<K>(), key, view.clone()));
                view
            })
    }

    /// Frees the decoded copies of an entry that is about to leave the table, and lets no view keep
    /// another.
    pub(crate) fn retire(&self, entry: &Arc<Entry>) {
        if entry.retire() {
            let all = self.all.read();
            all.iter().for_each(|(.., view)| view.forget(entry));
        }
    }

    pub(crate) fn changed(&self, edits: &[Edit]) {
        self.all
            .read()
            .iter()
            .for_each(|(.., view)| view.changed(Some(edits)));
    }

    /// Makes the next list of the whole kind ask again whether it may be answered.
    pub(crate) fn forget_lists(&self) {
        self.all
            .read()
            .iter()
            .for_each(|(.., view)| view.changed(None));
    }

    pub(crate) fn shrink(&self) {
        self.all.read().iter().for_each(|(.., view)| view.shrink());
    }

    /// Makes this the type that pinned entries are decoded as on arrival, unless one is set.
    pub(crate) fn prefer<K: DeserializeOwned + Send + Sync + 'static>(&self, view: &Arc<View<K>>) {
        self.primary.get_or_init(|| view.clone());
    }

    /// Decodes an entry ahead of its first read, if it is pinned, and says whether it did.
    pub(crate) fn warm(&self, entry: &Arc<Entry>) -> bool {
        let view = self.primary.get().filter(|_| entry.provenance().pinned);
        view.inspect(|view| view.warm(entry)).is_some()
    }

    pub(crate) fn hits_and_misses(&self) -> (u64, u64) {
        let all = self.all.read();
        let counts = all.iter().map(|(.., view)| view.hits_and_misses());
        counts.fold((0, 0), |sum, (hits, misses)| (sum.0 + hits, sum.1 + misses))
    }
}
