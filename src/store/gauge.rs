//! Counts the bytes that objects take.

use std::sync::{
    Arc,
    atomic::{AtomicIsize, AtomicUsize, Ordering::Relaxed},
};

/// The bytes of the whole cache that count against its memory limit.
///
/// That leaves out the versions that only a subscriber or a user still holds. No feed could free
/// them, so counting them would let a slow subscriber stop a branch for good.
#[derive(Debug, Default)]
pub(crate) struct Charged(AtomicIsize);

impl Charged {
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

/// Counts all the bytes that a kind holds, and charges them to the whole cache.
#[derive(Debug, Default)]
pub(crate) struct Gauge {
    held: AtomicUsize,
    pub(super) charged: Arc<Charged>,
    /// The kind's part of `charged` that is not any one entry's: labels, templates, dictionaries and
    /// pinned decoded copies.
    shared: Charged,
}

impl Gauge {
    pub(crate) fn within(charged: Arc<Charged>) -> Self {
        Self {
            held: AtomicUsize::new(0),
            charged,
            shared: Charged::default(),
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
        self.charged.add(bytes);
        self.shared.add(bytes);
    }

    pub(super) fn discharge_shared(&self, bytes: usize) {
        self.charged.sub(bytes);
        self.shared.sub(bytes);
    }

    /// As [`add`](Self::add), for bytes whose owner says when they are charged.
    pub(super) fn hold(&self, bytes: usize) {
        self.held.fetch_add(bytes, Relaxed);
    }

    pub(super) fn release(&self, bytes: usize) {
        self.held.fetch_sub(bytes, Relaxed);
    }
}
