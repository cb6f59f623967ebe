//! The table in which a view finds its decoded objects by name.

use std::{
    hash::{BuildHasher, Hasher},
    sync::Arc,
};

use foldhash::fast::RandomState;
use hashbrown::HashTable;
use parking_lot::Mutex;

use super::clock::{Clock, Tick, Volume};
use crate::store::Entry;

const SHARDS: usize = 16;

/// Why a decoded object is kept, which decides what it is charged to and when it goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Tenure {
    Budget(Ticket),
    /// It is in a long list that repeats.
    Listed,
    /// Its branch has `storage: decoded`.
    Pinned,
}

pub(super) struct Kept<K> {
    /// The namespace and the name. The entry has them too, but reaching them there takes three
    /// pointers.
    key: Box<[u8]>,
    namespace_len: u16,
    pub(super) entry: Arc<Entry>,
    pub(super) value: Arc<K>,
    bytes: u32,
    pub(super) tenure: Tenure,
    /// It was read again since it was decoded.
    pub(super) was_hit: bool,
    pub(super) used_at: (Tick, Volume),
}

impl<K> Kept<K> {
    pub(super) fn new(
        entry: &Arc<Entry>,
        value: &Arc<K>,
        bytes: u32,
        tenure: Tenure,
        clock: &Clock,
    ) -> Self {
        let (namespace, name) = entry.order();
        Self {
            key: [namespace.as_bytes(), name].concat().into(),
            namespace_len: namespace.len() as u16,
            entry: entry.clone(),
            value: value.clone(),
            bytes,
            tenure,
            was_hit: false,
            used_at: (clock.now(), clock.volume()),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        self.bytes as usize
    }

    #[inline(always)]
    fn key(&self) -> (&[u8], &[u8]) {
        self.key.split_at(self.namespace_len.into())
    }

    #[inline(always)]
    pub(super) fn is_named(&self, namespace: &str, name: &str) -> bool {
        let key = self.key();
        same(key.1, name.as_bytes()) && same(key.0, namespace.as_bytes())
    }

    #[inline(always)]
    pub(super) fn is_of(&self, entry: &Arc<Entry>) -> bool {
        Arc::ptr_eq(&self.entry, entry)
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

/// Aligned so that two shards' locks share no cache line.
#[repr(align(64))]
struct Shard<K> {
    slots: HashTable<Kept<K>>,
    hits: u64,
}

pub(super) struct KeptObjects<K> {
    shards: [Mutex<Shard<K>>; SHARDS],
    hasher: RandomState,
}

impl<K> KeptObjects<K> {
    pub(super) fn new() -> Self {
        let shard = |_| {
            Mutex::new(Shard {
                slots: HashTable::new(),
                hits: 0,
            })
        };
        Self {
            shards: std::array::from_fn(shard),
            hasher: RandomState::default(),
        }
    }

    #[inline(always)]
    pub(super) fn hash(&self, (namespace, name): (&[u8], &[u8])) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        hasher.write(namespace);
        hasher.write(name);
        hasher.finish()
    }

    #[inline]
    pub(super) fn hash_of(&self, entry: &Entry) -> u64 {
        self.hash((entry.namespace().as_bytes(), entry.name_bytes()))
    }

    #[inline]
    fn shard(&self, hash: u64) -> &Mutex<Shard<K>> {
        // The middle bits choose the shard, since the hash table uses the lowest and the highest.
        &self.shards[(hash >> 40) as usize % SHARDS]
    }

    /// Reads a slot, and notes the use.
    #[inline(always)]
    pub(super) fn hit<T>(
        &self,
        hash: u64,
        clock: &Clock,
        is_it: impl Fn(&Kept<K>) -> bool,
        read: impl FnOnce(&Kept<K>) -> T,
    ) -> Option<T> {
        let mut shard = self.shard(hash).lock();
        let slot = shard.slots.find_mut(hash, is_it)?;
        (slot.was_hit, slot.used_at) = (true, (clock.now(), clock.volume()));
        let found = read(slot);
        shard.hits += 1;
        Some(found)
    }

    /// Adds a slot, unless its entry has one or has left the table.
    pub(super) fn insert(&self, hash: u64, slot: Kept<K>) -> bool {
        let mut shard = self.shard(hash).lock();
        // This is checked under the lock, so that a commit which retires the entry afterwards finds
        // the slot.
        let is_taken = slot.entry.mark_decoded()
            && (shard.slots.find(hash, |known| known.is_of(&slot.entry))).is_none();
        if is_taken {
            (shard.slots).insert_unique(hash, slot, |slot| self.hash(slot.key()));
        }
        is_taken
    }

    /// Lets `stays` change a slot, and removes it if that returns `false`.
    pub(super) fn remove_unless(
        &self,
        hash: u64,
        is_it: impl Fn(&Kept<K>) -> bool,
        stays: impl FnOnce(&mut Kept<K>) -> bool,
    ) -> Option<Kept<K>> {
        let mut shard = self.shard(hash).lock();
        let mut found = shard.slots.find_entry(hash, is_it).ok()?;
        (!stays(found.get_mut())).then(|| found.remove().0)
    }

    /// Removes the slots for which `goes` holds, a shard at a time.
    pub(super) fn extract(
        &self,
        mut goes: impl FnMut(&Kept<K>) -> bool,
    ) -> impl Iterator<Item = Kept<K>> {
        self.shards.iter().flat_map(move |shard| {
            let slots = &mut shard.lock().slots;
            let gone: Vec<_> = slots.extract_if(|slot| goes(slot)).collect();
            if slots.len() <= slots.capacity() / 4 {
                slots.shrink_to_fit(|slot| self.hash(slot.key()));
            }
            gone
        })
    }

    pub(super) fn shrink(&self) {
        for shard in &self.shards {
            (shard.lock().slots).shrink_to_fit(|slot| self.hash(slot.key()));
        }
    }

    pub(super) fn add_hits(&self, hits: usize) {
        self.shards[0].lock().hits += hits as u64;
    }

    pub(super) fn hits(&self) -> u64 {
        self.shards.iter().map(|shard| shard.lock().hits).sum()
    }
}

/// An object's place in line for eviction. Later tickets are larger.
pub(super) type Ticket = u64;
