//! What keeps the kinds that a pattern has matched, which may be hundreds and partly broken, from
//! costing much or holding anything up.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use tokio::{sync::Notify, time::sleep};

use super::{context::Context, permits::ListPermit};
use crate::transport::{Delays, Trouble};

/// A list that brings fewer objects than this in a second is idling, and gives its place to another.
const LEAST_PACE: usize = 10;
/// After idling for so many seconds, it is no longer waited for.
const SLOW_AFTER: u32 = 5;

/// What the feeds of one kind share. It has no effect on a kind that is named.
#[derive(Default)]
pub(crate) struct Matched {
    is_matched: AtomicBool,
    is_slow: AtomicBool,
    has_reader: AtomicBool,
    got_reader: Notify,
}

impl Matched {
    pub(crate) fn is_so(&self) -> bool {
        self.is_matched.load(Relaxed)
    }

    pub(crate) fn set(&self, is_matched: bool) {
        if self.is_matched.swap(is_matched, Relaxed) && !is_matched {
            self.got_reader.notify_waiters();
        }
    }

    pub(crate) fn is_slow(&self) -> bool {
        self.is_slow.load(Relaxed)
    }

    pub(super) fn note_progress(&self) {
        self.is_slow.store(false, Relaxed);
    }

    pub(crate) fn note_reader(&self) {
        if !self.has_reader.swap(true, Relaxed) {
            self.got_reader.notify_waiters();
        }
    }

    /// Runs beside a list, which has brought `listed` objects so far. It never ends.
    pub(super) async fn watch_pace(
        &self,
        context: &Context,
        permit: &ListPermit,
        listed: impl Fn() -> usize,
    ) {
        let mut idle_seconds = 0;
        loop {
            let before = listed();
            sleep(Duration::from_secs(1)).await;
            if listed() >= before + LEAST_PACE {
                idle_seconds = 0;
                self.note_progress();
                continue;
            }
            permit.step_aside();
            idle_seconds += 1;
            // The progress of another feed of the kind may have cleared the mark.
            if idle_seconds >= SLOW_AFTER && !self.is_slow.swap(true, Relaxed) {
                context.health_changed.send_replace(());
            }
        }
    }

    /// Prolongs the back-off of a feed that has never synced, for as long as nobody wants to read it.
    pub(super) async fn rest(&self, trouble: &Trouble) {
        let got_reader = self.got_reader.notified();
        if self.is_so() && !self.has_reader.load(Relaxed) && !trouble.failure.is_about_access() {
            let pause = trouble.since.elapsed().min(Delays::DEFAULT.longest);
            drop(
                tokio::time::timeout(pause.mul_f64(0.9 - fastrand::f64() / 4.0), got_reader).await,
            );
        }
    }
}
