//! An informer's lock, and the one way to write to its table.
//!
//! Writers take [`Turn`]s, for which they wait without blocking a thread. A turn does all that is
//! slow, users' functions included, while reads go on. The lock itself is held for writing only to
//! move a bounded number of pointers, so whoever needs it never waits for a commit.

mod commit;
mod deleted;
mod feeds;
mod indexing;
mod leftovers;

use std::sync::{Arc, mpsc};

use futures::FutureExt;
use parking_lot::{RwLock, RwLockWriteGuard};
use tokio::sync::OwnedMutexGuard;

use self::leftovers::Leftovers;
use super::{Informer, InformerState, bodies, state::Presence};
use crate::{error::Failure, feed::let_others_run};

/// The most objects or namespaces that are worked on under the lock, or by an async worker, at once.
const BATCH: usize = 256;

pub(super) struct Lock {
    state: RwLock<InformerState>,
    turns: Arc<tokio::sync::Mutex<()>>,
}

/// The right to change the objects and the routes. Until it is dropped, nobody else does, except
/// to [close](Informer::close) the informer.
pub(super) struct Turn {
    pub(super) informer: Arc<Informer>,
    /// Set while the turn runs on the blocking pool. It sends the leftovers back to the waiting
    /// task, which frees them.
    way_back: Option<mpsc::Sender<Leftovers>>,
    _guard: OwnedMutexGuard<()>,
}

impl Lock {
    pub(super) fn new(state: InformerState) -> Self {
        Self {
            state: RwLock::new(state),
            turns: Arc::default(),
        }
    }
}

impl Informer {
    /// Reads the state under the lock. `read` must not call a user's function, nor read this
    /// informer again.
    #[inline]
    pub(crate) fn read<T>(&self, read: impl FnOnce(&InformerState) -> T) -> T {
        read(&self.lock.state.read())
    }

    /// Changes the state under the lock. It gives `None` once the informer is closed.
    fn write<T>(&self, write: impl FnOnce(&mut InformerState) -> T) -> Option<T> {
        let mut state = self.lock.state.write();
        let outcome = (!state.is_closed()).then(|| write(&mut state));
        // Readers that are waiting go before the writer's next batch.
        RwLockWriteGuard::unlock_fair(state);
        outcome
    }

    pub(super) async fn turn(self: &Arc<Self>) -> Turn {
        Turn {
            _guard: self.lock.turns.clone().lock_owned().await,
            informer: self.clone(),
            way_back: None,
        }
    }

    /// Makes a kind that was removed read as not synced, from now until it follows its new plan.
    pub(crate) fn expect_plan(&self) {
        self.write(|state| {
            if matches!(state.presence, Presence::Removed(_)) {
                state.set_presence(Presence::Starting);
            }
        });
    }

    /// Ends every feed and subscription, and frees the objects unless they are read as a `Store`. It
    /// waits for no turn, so an index function may call it; a commit that is under way is then
    /// discarded.
    pub(crate) fn close(self: &Arc<Self>) {
        let has_store = self.views.has_store();
        let closed = self.write(|state| {
            if has_store {
                (self.last_objects).get_or_init(|| state.table.objects().clone());
            }
            state.set_presence(Presence::Closed);
            state.group.set_untrusted(&mut state.is_untrusted, true);
            let tasks = (
                std::mem::take(&mut state.feeds),
                std::mem::take(&mut state.resyncs),
            );
            let rest = (
                std::mem::take(&mut state.routing),
                state.undecided.take(),
                state.namespaces.take(),
            );
            (std::mem::take(&mut state.table), tasks, rest)
        });
        let Some((table, (feeds, resyncs), _rest)) = closed else {
            return;
        };
        table.queues().iter().for_each(|queue| queue.close());
        feeds.values().for_each(|feed| feed.retire());
        resyncs.values().for_each(|task| task.abort());
        self.announce_change();
        bodies::forget(self);

        let informer = self.clone();
        self.in_background_if_many(table.objects().len(), move || {
            informer.views.forget_lists();
            table
                .objects()
                .iter()
                .for_each(|entry| informer.views.retire(entry));
            drop(table);
            informer.give_back_memory(true);
            informer.context().memory.scratch.clear();
        });
    }

    /// Runs work that frees or decodes objects, on tokio's blocking pool if there are many of them.
    pub(super) fn in_background_if_many(
        &self,
        objects: usize,
        work: impl FnOnce() + Send + 'static,
    ) {
        if objects > BATCH {
            self.context().runtime.spawn_blocking(work);
        } else {
            work();
        }
    }

    pub(super) fn announce_change(&self) {
        self.bodies.note_outdated();
        self.feeds.wakeups.wake_all();
        self.context().health_changed.send_replace(());
    }

    fn give_back_memory(&self, none_left: bool) {
        self.views.shrink();
        self.packer.sweep(none_left);
    }
}

impl Turn {
    /// Does work on so many objects or namespaces: on tokio's blocking pool if they are many.
    /// `work` may await nothing but the turn's own methods.
    pub(super) async fn run<T, F>(
        mut self,
        size: usize,
        work: impl FnOnce(Self) -> F + Send + 'static,
    ) -> Result<T, Failure>
    where
        T: Send + 'static,
        F: Future<Output = T>,
    {
        if size <= BATCH {
            return Ok(work(self).await);
        }
        let (way_back, leftovers) = mpsc::channel();
        self.way_back = Some(way_back);
        let runtime = self.informer.context().runtime.clone();
        let done = runtime.spawn_blocking(|| work(self).now_or_never()).await;
        for leftovers in leftovers.try_iter().collect::<Vec<_>>() {
            leftovers.free_in_slices().await;
        }
        done.map_err(Failure::from_join)?.ok_or(Failure::Panicked)
    }

    fn is_on_worker(&self) -> bool {
        self.way_back.is_none()
    }

    /// Lets other tasks run if this is on an async worker. Call it after each call of a user's
    /// code.
    async fn yield_if_on_worker(&self) {
        if self.is_on_worker() {
            let_others_run().await;
        }
    }
}
