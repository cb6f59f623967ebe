//! Counts the bytes that objects take.

use std::sync::{
    Arc,
    atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed},
};

use super::{
    Heap,
    scratch::{Scratch, ScratchPool},
};

/// A sum that may be below zero for a moment, since threads add and subtract in any order.
#[derive(Debug, Default)]
pub(crate) struct ByteCount(AtomicIsize);

impl ByteCount {
    pub(crate) fn get(&self) -> usize {
        self.0.load(Relaxed).max(0).unsigned_abs()
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.0.fetch_add(bytes.cast_signed(), Relaxed);
    }

    pub(crate) fn sub(&self, bytes: usize) {
        self.0.fetch_sub(bytes.cast_signed(), Relaxed);
    }
}

/// The bytes of a whole cache, and its limit.
#[derive(Default)]
pub(crate) struct Memory {
    pub(crate) limit: Option<usize>,
    /// What the cache cannot do without: the current objects, and the indexes that the user added.
    /// A branch stops growing when this passes the limit.
    pub(crate) charged: ByteCount,
    /// The charged bytes, plus those that are freed under pressure: old versions, bodies, pinned decoded
    /// copies, indexes made on demand, and the tables of compressors. These do not stop a branch,
    /// since it might then never start again.
    pub(crate) held: ByteCount,
    pub(crate) scratch: ScratchPool,
    pub(crate) heap: Heap,
}

impl Memory {
    pub(crate) fn new(limit: Option<usize>) -> Self {
        Self {
            limit,
            ..Self::default()
        }
    }

    pub(crate) fn overshoot(&self) -> usize {
        self.limit
            .map_or(0, |limit| self.held.get().saturating_sub(limit))
    }

    /// How much must be freed for the limit to have a sixteenth to spare.
    pub(crate) fn lacking(&self) -> usize {
        (self.limit.unwrap_or(0) / 16).saturating_sub(self.room()) + self.overshoot()
    }

    /// What the limit leaves for decoded objects.
    pub(crate) fn room(&self) -> usize {
        let used = || self.held.get() + self.scratch.bytes();
        self.limit
            .map_or(usize::MAX, |limit| limit.saturating_sub(used()))
    }

    pub(super) fn with_scratch<T>(&self, work: impl FnOnce(&mut Scratch) -> T) -> T {
        self.scratch.lend(work, || self.room() > 0)
    }
}

/// Counts all the bytes that a kind holds, and charges them to the whole cache.
#[derive(Default)]
pub(crate) struct Gauge {
    held: AtomicUsize,
    pub(super) memory: Arc<Memory>,
    /// The kind's charged bytes that belong to no single entry: labels, templates, dictionaries and
    /// indexes.
    shared: ByteCount,
}

impl Gauge {
    pub(crate) fn within(memory: Arc<Memory>) -> Self {
        Self {
            held: AtomicUsize::new(0),
            memory,
            shared: ByteCount::default(),
        }
    }

    pub(crate) fn get(&self) -> usize {
        self.held.load(Relaxed)
    }

    pub(crate) fn add(&self, bytes: usize) {
        self.hold(bytes);
        self.charge_shared(bytes);
    }

    pub(crate) fn sub(&self, bytes: usize) {
        self.release(bytes);
        self.discharge_shared(bytes);
    }

    pub(crate) fn shared_in_use(&self) -> usize {
        self.shared.get()
    }

    pub(super) fn charge_shared(&self, bytes: usize) {
        self.memory.charged.add(bytes);
        self.shared.add(bytes);
    }

    pub(super) fn discharge_shared(&self, bytes: usize) {
        self.memory.charged.sub(bytes);
        self.shared.sub(bytes);
    }

    /// Like [`add`](Self::add), but the bytes are only held. Their owner says when they are
    /// charged.
    pub(crate) fn hold(&self, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
        self.memory.held.add(bytes);
    }

    pub(crate) fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
        self.memory.held.sub(bytes);
    }
}

/// The bytes of one thing whose size changes, counted for as long as it lives.
pub(super) struct Footprint {
    gauge: Arc<Gauge>,
    bytes: usize,
    is_charged: bool,
}

impl Footprint {
    pub(super) fn new(gauge: &Arc<Gauge>) -> Self {
        Self {
            gauge: gauge.clone(),
            bytes: 0,
            is_charged: false,
        }
    }

    pub(super) fn get(&self) -> usize {
        self.bytes
    }

    pub(super) fn set(&mut self, bytes: usize) {
        let before = std::mem::replace(&mut self.bytes, bytes);
        match (bytes.checked_sub(before), self.is_charged) {
            (Some(more), true) => self.gauge.add(more),
            (Some(more), false) => self.gauge.hold(more),
            (None, true) => self.gauge.sub(before - bytes),
            (None, false) => self.gauge.release(before - bytes),
        }
    }

    /// Counts these bytes as something that the cache cannot do without.
    pub(super) fn charge(&mut self) {
        if !std::mem::replace(&mut self.is_charged, true) {
            self.gauge.charge_shared(self.bytes);
        }
    }

    pub(super) fn is_charged(&self) -> bool {
        self.is_charged
    }
}

impl Drop for Footprint {
    fn drop(&mut self) {
        self.set(0);
    }
}

/// The size of the allocation behind an `Arc<T>`.
pub(crate) const fn arc_size<T>() -> usize {
    2 * size_of::<usize>() + size_of::<T>()
}
