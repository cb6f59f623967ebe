//! Frees what is no longer used, whether or not anybody touches the cache.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout_at};

use super::Supervisor;
use crate::store::{Heap, decoded::TICK};

/// A cache that stays at its memory limit asks for room with every event, so requests are served at
/// most this often.
const PAUSE_AFTER_MAKING_ROOM: Duration = Duration::from_millis(100);

/// Up to this many bytes of decoded objects can be swept in about a millisecond. A larger set is
/// swept on a blocking thread.
const QUICK_TO_FREE: usize = 1 << 20;

/// Runs until it is aborted.
pub(in crate::cache) async fn run(supervisor: Arc<Supervisor>) {
    let context = &supervisor.context;
    loop {
        let next_tick = Instant::now() + TICK;
        while Instant::now() < next_tick
            && (timeout_at(next_tick, context.out_of_room.notified()).await).is_ok()
        {
            context.memory.scratch.clear();
            for informer in supervisor.informers() {
                informer.make_room();
            }
            // Deleted objects go last, since they cannot be fetched again.
            if context.memory.room() == 0 {
                for informer in supervisor.informers() {
                    informer.sweep_deleted(context.memory.lacking());
                }
            }
            sleep(PAUSE_AFTER_MAKING_ROOM).await;
        }
        context.memory.scratch.clear();
        for informer in supervisor.informers() {
            informer.tick();
        }
        supervisor.close_unused().await;
        if context.budget.used() <= QUICK_TO_FREE {
            drop(context.budget.tick());
        } else {
            let budget = context.budget.clone();
            // It fails only as the runtime shuts down, or if a user's type panics when it is dropped.
            let _ = (context.runtime.spawn_blocking(move || drop(budget.tick()))).await;
        }
        if context.memory.heap.tick() {
            context.runtime.spawn_blocking(Heap::trim);
        }
    }
}
