//! Has the allocator give freed memory back to the kernel.
//!
//! glibc keeps what is freed in the arena of the thread that allocated it, for good. A container is
//! killed by what it holds from the kernel, so one large list would count against it for ever.

use std::sync::atomic::{AtomicU8, AtomicUsize, Ordering::Relaxed};

/// Once the cache has packed, unpacked or freed this many bytes, there may be memory to give back.
const MUCH: usize = 2 << 20;
/// For how many ticks after that. Decoded objects go a minute after their last use.
const TICKS: u8 = 12;
/// Memory is given back on one of so many ticks.
const EVERY: u8 = 3;

#[derive(Default)]
pub(crate) struct Heap {
    turnover: AtomicUsize,
    ticks_left: AtomicU8,
}

impl Heap {
    pub(super) fn note_turnover(&self, bytes: usize) {
        self.turnover.fetch_add(bytes, Relaxed);
    }

    /// Call it once a tick, from one task. It says whether to [`trim`](Self::trim).
    pub(crate) fn tick(&self) -> bool {
        let mut left = self.ticks_left.load(Relaxed);
        if left.is_multiple_of(EVERY) && self.turnover.load(Relaxed) >= MUCH {
            self.turnover.store(0, Relaxed);
            left = TICKS;
        }
        self.ticks_left.store(left.saturating_sub(1), Relaxed);
        left > 0 && left.is_multiple_of(EVERY)
    }

    /// It takes time in proportion to what is free, so a worker must not call it for its own sake.
    /// Other allocators give memory back by themselves.
    pub(crate) fn trim() {
        #[cfg(all(target_os = "linux", target_env = "gnu"))]
        {
            // SAFETY: this is glibc's signature. The function takes no pointer, has no precondition,
            // and may be called from any thread.
            #[expect(unsafe_code, reason = "the standard library has no way to call it")]
            unsafe extern "C" {
                safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
            }
            malloc_trim(0);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_work_is_followed_by_trims_and_they_stay_apart() {
        let heap = Heap::default();
        let trims = |ticks, work| {
            let is_due = |_: &_| {
                heap.note_turnover(work);
                heap.tick()
            };
            (0..ticks).filter(is_due).count()
        };
        assert_eq!(trims(100, 0), 0);
        assert_eq!(trims(30, MUCH), 10);
        assert_eq!(trims(100, 0), 4);
        assert_eq!(trims(100, 0), 0);
    }
}
