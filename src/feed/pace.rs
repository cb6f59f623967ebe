//! Keeps a feed that always has more to read from holding its worker.

use std::{future::poll_fn, task::Poll};

use crate::transport::Raw;

/// Has the runtime look at its timers and sockets, and then goes behind the tasks that they woke.
/// `yield_now` alone may come back ahead of those, again and again.
pub(crate) async fn let_others_run() {
    tokio::task::yield_now().await;
    let mut has_waited = false;
    let to_the_back = poll_fn(|context| {
        if std::mem::replace(&mut has_waited, true) {
            return Poll::Ready(());
        }
        context.waker().wake_by_ref();
        Poll::Pending
    });
    to_the_back.await;
}

/// Lets other tasks run after about a quarter of a millisecond of work. Sixteen lists may each take
/// such a turn before a timer gets one.
#[derive(Default)]
pub(crate) struct Pace(usize);

impl Pace {
    pub(crate) async fn after(&mut self, raw: &Raw) {
        self.0 += raw.json.len() + (4 << 10);
        if self.0 > 128 << 10 {
            self.0 = 0;
            let_others_run().await;
        }
    }
}
