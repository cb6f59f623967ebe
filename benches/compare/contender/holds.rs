//! How long other tasks keep a tokio worker from a task that is due.
//!
//! The runtime has one worker, which looks at its timers after every poll. A task on it asks to
//! wake each millisecond. The time between two of its turns is an upper bound on the longest poll
//! in between, up to 2 ms too high. CPU time leaves out what the kernel gave to other processes,
//! and wall time takes in waits for locks.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinSet;

use super::meter::thread_cpu;
use crate::protocol::Figures;

/// The longest gap so far, in CPU time and in wall time.
pub struct Holds(Arc<Mutex<(f64, f64)>>);

impl Holds {
    pub fn runtime() -> std::io::Result<Runtime> {
        Builder::new_multi_thread()
            .worker_threads(1)
            .event_interval(1)
            .enable_all()
            .build()
    }

    pub fn watch(runtime: &Runtime) -> Self {
        let longest = Arc::new(Mutex::new((0.0_f64, 0.0_f64)));
        let holds = Self(longest.clone());
        runtime.spawn(async move {
            loop {
                let (thread, cpu, began) =
                    (std::thread::current().id(), thread_cpu(), Instant::now());
                tokio::time::sleep(Duration::from_millis(1)).await;
                let mut longest = longest.lock();
                // `block_in_place` hands the worker to another thread, which has another clock.
                if thread == std::thread::current().id() {
                    longest.0 = longest.0.max(thread_cpu() - cpu);
                }
                longest.1 = longest.1.max(began.elapsed().as_secs_f64());
            }
        });
        holds
    }

    pub fn take(&self) -> Figures {
        let (cpu, wall) = std::mem::take(&mut *self.0.lock());
        [("hold_cpu".into(), cpu), ("hold_wall".into(), wall)].into()
    }
}

/// Until the result is dropped, 32 tasks each work for 2 ms at a time, as busy reconciles do.
pub fn keep_busy(runtime: &Runtime) -> JoinSet<()> {
    let work = || async {
        loop {
            let until = thread_cpu() + 0.002;
            while thread_cpu() < until {}
            tokio::task::yield_now().await;
        }
    };
    let _runtime = runtime.enter();
    (0..32).map(|_| work()).collect()
}
