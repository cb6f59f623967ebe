//! Keeps a feed that always has more to read from holding its worker.

use std::{
    future::poll_fn,
    pin::pin,
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    task::Poll,
    time::Duration,
};

use tokio::time::Instant;

use crate::transport::Raw;

/// The least work between two yields. It takes about a quarter of a millisecond, since sixteen lists
/// may each do as much before a timer is looked at.
const LEAST_BYTES: usize = 128 << 10;
/// The longest that all feeds together work while other tasks wait.
const LONGEST_SLICE: Duration = Duration::from_millis(6);
/// A wait that takes this long has let the other tasks run. A shorter one may have let only the task of
/// a connection run.
const PAUSE: Duration = Duration::from_millis(1);

/// The nanoseconds that all paced work has taken. Caches share their runtime, so they share this too.
static PACED: AtomicU64 = AtomicU64::new(0);

/// Has the runtime look at its timers and sockets, and then goes behind the tasks that they woke.
/// `yield_now` alone may come back ahead of those, again and again.
pub(crate) async fn let_others_run() {
    let left = Instant::now();
    tokio::task::yield_now().await;
    // If that took long they have run, and on a busy runtime a second wait would take as long again.
    let mut has_waited = left.elapsed() >= PAUSE;
    let to_the_back = poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    to_the_back.await;
}

/// Lets other tasks run between slices of work. A slice lasts about as long as those tasks took the
/// last time, so a busy runtime does not starve it.
pub(crate) struct Pace {
    slice: Duration,
    began: Instant,
    bytes: usize,
}

impl Default for Pace {
    fn default() -> Self {
        Self {
            slice: Duration::ZERO,
            began: Instant::now(),
            bytes: 0,
        }
    }
}

impl Pace {
    /// Awaits the next piece of work. The wait does not count as work.
    pub(crate) async fn read<T>(&mut self, next: impl Future<Output = T>) -> T {
        let (mut next, mut left) = (pin!(next), None::<(Instant, u64)>);
        let timed = poll_fn(|context| {
            if let Some(left) = left.filter(|(at, _)| at.elapsed() >= PAUSE) {
                let own = self.end_slice(left.0);
                self.begin_slice(self.slice, left.1.wrapping_add(own));
            }
            let polled = next.as_mut().poll(context);
            left = (polled.is_pending()).then(|| (Instant::now(), PACED.load(Relaxed)));
            polled
        });
        timed.await
    }

    pub(crate) async fn after(&mut self, raw: &Raw) {
        self.bytes += raw.json.len() + (4 << 10);
        if self.bytes > LEAST_BYTES && self.began.elapsed() >= self.slice {
            let left = Instant::now();
            self.end_slice(left);
            let paced = PACED.load(Relaxed);
            let_others_run().await;
            self.begin_slice(left.elapsed().min(LONGEST_SLICE), paced);
        }
    }

    /// What other feeds have done since the total was `paced` comes off the length.
    fn begin_slice(&mut self, length: Duration, paced: u64) {
        let of_other_feeds = Duration::from_nanos(PACED.load(Relaxed).wrapping_sub(paced));
        (self.slice, self.began) = (length.saturating_sub(of_other_feeds), Instant::now());
    }

    /// Returns the nanoseconds that it has added to the total.
    fn end_slice(&mut self, at: Instant) -> u64 {
        let worked = (at - self.began).min(LONGEST_SLICE).as_nanos() as u64;
        self.bytes = 0;
        PACED.fetch_add(worked, Relaxed);
        worked
    }
}

#[cfg(test)]
mod tests {
    use std::task::{Context, Waker};

    use super::*;

    /// How often a list of 1,000 objects of 12 KiB has to wait, if the other tasks then take so long.
    async fn yields_beside(others: Duration) -> usize {
        let mut list = pin!(async {
            let (mut pace, raw) = (
                Pace::default(),
                bytes::Bytes::from(vec![0; 12 << 10]).into(),
            );
            for _ in 0..1000 {
                pace.after(&raw).await;
            }
        });
        let mut polls = 0;
        while (list.as_mut().poll(&mut Context::from_waker(Waker::noop()))).is_pending() {
            polls += 1;
            tokio::time::advance(others).await;
        }
        polls
    }

    /// The clock stands still during the work, so a slice that has been lengthened never ends.
    #[tokio::test(start_paused = true)]
    async fn slices_are_lengthened_only_by_a_busy_runtime() {
        assert_eq!(yields_beside(Duration::ZERO).await, 2 * 111);
        assert!(yields_beside(Duration::from_millis(32)).await < 10);
    }
}
