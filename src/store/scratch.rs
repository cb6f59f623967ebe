//! zstd's working memory, lent to whoever packs or unpacks.
//!
//! A context takes 100 KB or more, which is more than many a cache's objects do. So the cache has
//! only as many as are in use at once, and frees them when work pauses.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;
use zstd_safe::{CCtx, DCtx};

/// What is reused from one object to the next.
#[derive(Default)]
pub(super) struct Scratch {
    pub(super) encoder: Option<CCtx<'static>>,
    pub(super) decoder: Option<DCtx<'static>>,
    /// The last template unpacked, and its id. Lists and scans meet a family's members in a row.
    pub(super) template: (u64, Vec<u8>),
}

impl Scratch {
    fn bytes(&self) -> usize {
        self.encoder.as_ref().map_or(0, CCtx::sizeof)
            + self.decoder.as_ref().map_or(0, DCtx::sizeof)
            + self.template.1.capacity()
    }
}

#[derive(Default)]
pub(crate) struct ScratchPool {
    /// The scratch spaces that are not lent out, each with its size.
    idle: Mutex<Vec<(Scratch, usize)>>,
    /// The bytes of all scratch spaces, including those that are lent out.
    bytes: AtomicUsize,
}

impl ScratchPool {
    pub(crate) fn bytes(&self) -> usize {
        self.bytes.load(Relaxed)
    }

    pub(crate) fn clear(&self) {
        let idle = std::mem::take(&mut *self.idle.lock());
        let bytes = idle.iter().map(|(_, bytes)| bytes).sum();
        self.bytes.fetch_sub(bytes, Relaxed);
    }

    /// Lends scratch space, which goes back into the pool if there is room for it afterwards.
    pub(super) fn lend<T>(
        &self,
        work: impl FnOnce(&mut Scratch) -> T,
        has_room: impl FnOnce() -> bool,
    ) -> T {
        let (mut scratch, before) = self.idle.lock().pop().unwrap_or_default();
        let outcome = work(&mut scratch);
        let after = scratch.bytes();
        if after != before {
            self.bytes.fetch_add(after.wrapping_sub(before), Relaxed);
        }
        if has_room() {
            self.idle.lock().push((scratch, after));
        } else {
            self.bytes.fetch_sub(after, Relaxed);
        }
        outcome
    }
}
