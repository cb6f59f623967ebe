//! Counts the live heap without making threads wait for one another.
//!
//! A shared atomic counter would tax the contenders that allocate most. Here each thread has a
//! cache line that it alone writes, with plain loads and stores, and readers add them up.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicUsize, Ordering::Relaxed};

/// A thread looks for a new peak once it has grown by this much, so a peak may read this much too
/// low for each thread.
const PEAK_STEP: isize = 16 * 1024;
const MOST_THREADS: usize = 16 * 1024;

#[repr(align(128))]
struct Tally {
    bytes: AtomicIsize,
    /// The least that `bytes` has been since the thread last looked for a peak.
    low: AtomicIsize,
    allocations: AtomicUsize,
}

static TALLIES: [Tally; MOST_THREADS] = [const {
    Tally {
        bytes: AtomicIsize::new(0),
        low: AtomicIsize::new(0),
        allocations: AtomicUsize::new(0),
    }
}; MOST_THREADS];
static THREADS: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicIsize = AtomicIsize::new(0);
static COUNTING: AtomicBool = AtomicBool::new(false);

thread_local! {
    static MINE: Cell<Option<&'static Tally>> = const { Cell::new(None) };
}

fn mine() -> &'static Tally {
    #[cold]
    fn claim() -> &'static Tally {
        // An allocator must not unwind.
        let tally = TALLIES
            .get(THREADS.fetch_add(1, Relaxed))
            .unwrap_or_else(|| std::process::abort());
        MINE.set(Some(tally));
        tally
    }
    MINE.get().unwrap_or_else(claim)
}

#[inline]
fn record(change: isize) {
    if !COUNTING.load(Relaxed) {
        return;
    }
    let tally = mine();
    let bytes = tally.bytes.load(Relaxed) + change;
    tally.bytes.store(bytes, Relaxed);
    let low = tally.low.load(Relaxed);
    if change < 0 {
        tally.low.store(low.min(bytes), Relaxed);
        return;
    }
    tally
        .allocations
        .store(tally.allocations.load(Relaxed) + 1, Relaxed);
    if bytes - low >= PEAK_STEP {
        tally.low.store(bytes, Relaxed);
        PEAK.fetch_max(live(), Relaxed);
    }
}

/// Starts the count. Until then the allocator is the system's and no more.
pub fn start_counting() {
    COUNTING.store(true, Relaxed);
}

/// Bytes asked for and not yet freed, since counting started.
pub fn live() -> isize {
    TALLIES
        .iter()
        .take(THREADS.load(Relaxed))
        .map(|tally| tally.bytes.load(Relaxed))
        .sum()
}

/// The most that [`live`] has been since the last call.
pub fn take_peak() -> isize {
    let now = live();
    PEAK.swap(now, Relaxed).max(now)
}

/// How often the calling thread has allocated.
pub fn allocations() -> usize {
    mine().allocations.load(Relaxed)
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every call goes to `System` unchanged, and `record` neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        record(layout.size() as isize);
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        record(-(layout.size() as isize));
        unsafe { System.dealloc(pointer, layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        record(size as isize - layout.size() as isize);
        unsafe { System.realloc(pointer, layout, size) }
    }
}
