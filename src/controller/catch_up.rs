//! Holds an object's next reconcile back until the cache shows the writes to the object, and what its
//! last reconcile wrote.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::{Instant, timeout_at};

use crate::{
    cache::hooks::{
        Extent, Informer, Sweeps, refresh,
        writes::{self, NOTE_LIFE, NoteId, Visibility},
    },
    syntax::key::{Key, Span},
};

/// A watch of another kind that is this far behind must not stop the controller.
const PATIENCE: Duration = Duration::from_secs(10);
const FEW: usize = 16;

#[derive(Default)]
pub(super) struct AwaitedWrites {
    /// What each object's last reconcile wrote, and until when that is worth waiting for.
    written: HashMap<Key, (Vec<WrittenObject>, Instant)>,
    sweeps: Sweeps,
    behind: HashSet<Key>,
    waits: FuturesUnordered<BoxFuture<'static, Key>>,
}

#[derive(Clone)]
struct WrittenObject {
    kind: Arc<Informer>,
    key: Key,
    /// The writes that others make later are not waited for.
    horizon: NoteId,
}

impl WrittenObject {
    fn unless_shown(kind: &Arc<Informer>, key: &Key) -> Option<Self> {
        let (kind, key, horizon) = (kind.clone(), key.clone(), writes::horizon(kind));
        Some(Self { kind, key, horizon }).filter(|write| !write.is_shown())
    }

    fn is_shown(&self) -> bool {
        let is_in_touch = |state: &_| Extent::new(state, self.read().0).is_in_touch();
        writes::visibility(&self.kind, &self.key, self.horizon) == Visibility::Shown
            || self.kind.is_opened_by_reads() && !self.kind.read(is_in_touch)
    }

    fn read(&self) -> (Span<'_>, Option<&str>) {
        (Span::of(self.key.parts().0), Some(self.key.name()))
    }

    async fn wait(&self, patience: Duration) -> Visibility {
        writes::catch_up(&self.kind, self.read(), self.horizon, patience).await
    }

    /// Waits for an object that is to be handed to the reconciler, which has no read of its own that
    /// could ask the server.
    async fn wait_for_primary(mut self) {
        let mut visibility = self.wait(PATIENCE).await;
        if visibility == Visibility::InDoubt {
            writes::settle_doubts(&self.kind, self.read(), PATIENCE).await;
            self.horizon = writes::horizon(&self.kind);
            visibility = self.wait(PATIENCE).await;
        }
        if visibility != Visibility::Late || writes::is_current(&self.kind, &self.key).await {
            return;
        }
        let visibility = self.wait(NOTE_LIFE / 2).await;
        // The ledger is about to forget the write. If the list fails, the branch is stale, which
        // holds the object back too.
        if visibility == Visibility::Late {
            drop(refresh(&self.kind, self.key.namespace()).await);
        }
    }
}

impl AwaitedWrites {
    /// Takes the objects that a reconcile of `key` wrote.
    pub(super) fn note(&mut self, key: &Key, written: Vec<(Arc<Informer>, Key)>) {
        let now = Instant::now();
        if self.sweeps.is_due(self.written.len()) {
            (self.written).retain(|_, (all, _)| !all.iter().all(WrittenObject::is_shown));
            self.written.shrink_to_fit();
            self.sweeps.note_done(self.written.len());
        }
        let writes = written
            .iter()
            .filter_map(|(kind, key)| WrittenObject::unless_shown(kind, key));
        let writes: Vec<_> = writes.collect();
        if !writes.is_empty() {
            self.written.insert(key.clone(), (writes, now + PATIENCE));
        }
    }

    /// Whether an object of the kind `primary` must wait. If so, [`next`](Self::next) gives it later,
    /// and must be called before the task sleeps.
    pub(super) fn holds_back(&mut self, key: &Key, primary: &Arc<Informer>) -> bool {
        if self.behind.contains(key) {
            return true;
        }
        let own = WrittenObject::unless_shown(primary, key);
        let others = self
            .written
            .get(key)
            .cloned()
            .and_then(|(mut writes, until)| {
                writes.retain(|write| !write.is_shown());
                (!writes.is_empty() && Instant::now() < until).then_some((writes, until))
            });
        if own.is_none() && others.is_none() {
            return false;
        }
        self.behind.insert(key.clone());
        let key = key.clone();
        self.waits.push(Box::pin(async move {
            if let Some((writes, until)) = others {
                for write in writes {
                    // The object goes on either way.
                    let _ = timeout_at(until, write.wait(PATIENCE)).await;
                }
            }
            if let Some(own) = own {
                own.wait_for_primary().await;
            }
            key
        }));
        true
    }

    /// Call it before a reconcile starts, which may read older versions than its last one wrote.
    pub(super) fn stop_waiting(&mut self, key: &Key) {
        let written = self
            .written
            .remove(key)
            .into_iter()
            .flat_map(|(all, _)| all);
        (written.filter(|write| !write.is_shown()))
            .for_each(|late| writes::disown(&late.kind, &late.key));
    }

    /// An object that need wait no longer. If there is none, the task is woken when there is.
    pub(super) fn next(&mut self, context: &mut Context<'_>) -> Option<Key> {
        let Poll::Ready(Some(key)) = self.waits.poll_next_unpin(context) else {
            return None;
        };
        self.behind.remove(&key);
        if self.behind.is_empty() {
            self.behind.shrink_to(FEW);
        }
        Some(key)
    }

    pub(super) fn waiting(&self) -> usize {
        self.behind.len()
    }
}
