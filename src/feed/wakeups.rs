//! Wakes those who wait for the table to show something of one object.
//!
//! An event wakes only the waiters of its own object. If it woke all, ten thousand writes in flight
//! would each be looked at ten thousand times.

use std::hash::BuildHasher;

use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::watch;

/// A channel for the hash of each object that is waited for. To close it wakes the waiters.
#[derive(Default)]
pub(crate) struct Wakeups(Mutex<HashMap<u64, watch::Sender<()>>>);

fn hash(object: (&str, &str)) -> u64 {
    foldhash::quality::FixedState::default().hash_one(object)
}

impl Wakeups {
    /// Ends at the first wake-up of this namespace and name after the call.
    pub(crate) fn next(&self, object: (&str, &str)) -> impl Future<Output = ()> + use<> {
        let mut closing = self.0.lock().entry(hash(object)).or_default().subscribe();
        async move { drop(closing.changed().await) }
    }

    pub(crate) fn wake(&self, object: (&str, &str)) {
        let mut waited_for = self.0.lock();
        if !waited_for.is_empty() {
            waited_for.remove(&hash(object));
        }
    }

    /// For what may concern any object: a list, a bookmark or a change of routes.
    pub(crate) fn wake_all(&self) {
        let waited_for = std::mem::take(&mut *self.0.lock());
        drop(waited_for);
    }

    /// Forgets the objects for which nobody waits any longer.
    pub(crate) fn sweep(&self) {
        let mut waited_for = self.0.lock();
        waited_for.retain(|_, channel| !channel.is_closed());
        waited_for.shrink_to_fit();
    }
}
