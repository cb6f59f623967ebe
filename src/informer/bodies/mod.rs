//! The objects that are kept as the server sent them, beside entries that have less.
//!
//! The table is the truth. A *body* is only a remembered answer, which counts while it has the uid
//! and the version of the table's entry. So any answer may bring one, and any may be dropped.

mod fetch;
mod held;
mod read_ahead;
mod store;

use std::sync::{
    Arc, Weak,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use parking_lot::Mutex;

pub(crate) use self::{
    fetch::{body_of, fetch_few},
    store::{expect, held, keep_listed, peek},
};
use self::{held::HeldBodies, read_ahead::ReadAhead};
pub(super) use self::{
    held::IDLE_TICKS,
    store::{follow_event, forget, of_event, shed, tick},
};
use crate::{store::Entry, syntax::key::Key, transport::Cooldown};

/// Says whether a tracked read names an object, which the table may or may not have.
pub(crate) type Keeper = dyn Fn(&Key, Option<&Arc<Entry>>) -> bool + Send + Sync;

/// Its locks come after the informer's, and none is held with another.
#[derive(Default)]
pub(crate) struct Bodies {
    held: Mutex<HeldBodies>,
    read_ahead: Mutex<ReadAhead>,
    keepers: Mutex<Vec<Weak<Keeper>>>,
    /// The table has changed other than by an event since the last tick.
    may_be_outdated: AtomicBool,
    /// While it is on, the server is known to refuse gets.
    without_get: Mutex<Cooldown>,
}

impl Bodies {
    /// For as long as `keeper` lives, the bodies that it names stay.
    pub(crate) fn add_keeper(&self, keeper: &Arc<Keeper>) {
        let mut keepers = self.keepers.lock();
        keepers.retain(|keeper| keeper.strong_count() > 0);
        keepers.push(Arc::downgrade(keeper));
    }

    /// Notes that the table has changed other than by an event.
    pub(super) fn note_outdated(&self) {
        self.may_be_outdated.store(true, Relaxed);
    }

    /// How many bodies there are, and their bytes.
    pub(super) fn totals(&self) -> (usize, usize) {
        self.held.lock().totals()
    }

    /// The bytes of its bookkeeping, which the gauge does not have.
    pub(super) fn own_bytes(&self) -> usize {
        self.held.lock().own_bytes()
    }
}
