//! What a command costs this process in time and heap.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use rustix::time::{ClockId, clock_gettime};

use crate::heap;
use crate::protocol::Figures;

fn seconds(clock: ClockId) -> f64 {
    let time = clock_gettime(clock);
    time.tv_sec as f64 + time.tv_nsec as f64 * 1e-9
}

/// User and system time of all threads.
pub fn process_cpu() -> f64 {
    seconds(ClockId::ProcessCPUTime)
}

pub fn thread_cpu() -> f64 {
    seconds(ClockId::ThreadCPUTime)
}

pub struct Meter {
    /// The heap of the runtime and an unused client, if the heap is counted.
    baseline: Option<isize>,
    cpu: f64,
}

impl Meter {
    pub fn new(counted: bool) -> Self {
        Self {
            baseline: counted.then(heap::live),
            cpu: process_cpu(),
        }
    }

    /// CPU and peak heap count from the last answer on, since the server may start a change just
    /// before the command comes. With `settle` they count until the process is idle, so that work
    /// which is put off is not free.
    pub fn measure(
        &mut self,
        settle: bool,
        command: impl FnOnce() -> Result<Figures>,
    ) -> Result<Figures> {
        let began = Instant::now();
        let mut figures = command()?;
        let wall = began.elapsed().as_secs_f64();
        if settle {
            wait_until_idle()?;
        }
        if let Some(baseline) = self.baseline {
            let (live, peak) = (heap::live(), heap::take_peak());
            figures.insert("heap".into(), (live - baseline) as f64);
            figures.insert("peak_heap".into(), (peak - baseline) as f64);
        }
        let before = std::mem::replace(&mut self.cpu, process_cpu());
        figures.extend([("wall".into(), wall), ("cpu".into(), self.cpu - before)]);
        Ok(figures)
    }
}

pub fn wait_until_idle() -> Result<()> {
    const WINDOW: Duration = Duration::from_millis(60);
    let began = Instant::now();
    loop {
        let before = process_cpu();
        std::thread::sleep(WINDOW);
        if process_cpu() - before < 0.05 * WINDOW.as_secs_f64() {
            return Ok(());
        }
        ensure!(
            began.elapsed().as_secs() < 120,
            "the contender does not come to rest"
        );
    }
}
