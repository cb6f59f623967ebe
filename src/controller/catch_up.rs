//! Holds an object's next reconcile back until the cache shows what its last one wrote.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::Instant;

use super::tracking::Written;
use crate::{
    cache::hooks::{
        Informer,
        writes::{self, NoteId, Visibility},
    },
    syntax::key::{Key, Span},
};

/// A watch that is this far behind must not stop the controller.
const PATIENCE: Duration = Duration::from_secs(10);
const FEW: usize = 16;

#[derive(Default)]
pub(super) struct CatchUp {
    /// What each object's last reconcile wrote, and until when that is worth waiting for.
    written: HashMap<Key, (Vec<WrittenObject>, Instant)>,
    len_after_sweep: usize,
    behind: HashSet<Key>,
    waits: FuturesUnordered<BoxFuture<'static, Key>>,
}

/// An object that a reconcile wrote.
struct WrittenObject {
    kind: Arc<Informer>,
    key: Key,
    /// The writes that others make later are not waited for.
    horizon: NoteId,
}

impl WrittenObject {
    fn is_shown(&self) -> bool {
        writes::visibility(&self.kind, &self.key, self.horizon) == Visibility::Shown
    }

    /// A doubt about another object is left to the reconcile's own read of it. Its own object is
    /// handed to it from the cache, so the server is asked about that here.
    async fn wait(&self, is_own: bool) {
        let read = (Span::of(self.key.parts().0), Some(self.key.name()));
        let visibility = writes::catch_up(&self.kind, read, self.horizon, PATIENCE).await;
        if visibility == Visibility::InDoubt && is_own {
            writes::settle_doubts(&self.kind, read, PATIENCE).await;
        }
    }
}

impl CatchUp {
    /// Takes the objects that a reconcile of `key` wrote.
    pub(super) fn note(&mut self, key: &Key, written: Vec<Written>) {
        let now = Instant::now();
        if self.written.len() > 2 * self.len_after_sweep + FEW {
            (self.written)
                .retain(|_, (all, until)| now < *until && !all.iter().all(WrittenObject::is_shown));
            self.written.shrink_to_fit();
            self.len_after_sweep = self.written.len();
        }
        let writes = written.into_iter().map(|(kind, key)| WrittenObject {
            horizon: writes::horizon(&kind),
            kind,
            key,
        });
        let writes: Vec<_> = writes.filter(|write| !write.is_shown()).collect();
        if !writes.is_empty() {
            self.written.insert(key.clone(), (writes, now + PATIENCE));
        }
    }

    /// Whether an object of the kind `primary` must wait. If so, [`next`](Self::next) gives it later,
    /// and must be called before the task sleeps.
    pub(super) fn holds_back(&mut self, key: &Key, primary: &Arc<Informer>) -> bool {
        if let Some((mut writes, until)) = self.written.remove(key) {
            writes.retain(|write| !write.is_shown());
            if !writes.is_empty() && Instant::now() < until {
                self.behind.insert(key.clone());
                let (key, primary) = (key.clone(), primary.clone());
                self.waits.push(Box::pin(async move {
                    for write in writes {
                        let is_own = Arc::ptr_eq(&write.kind, &primary) && write.key == key;
                        // The object goes on either way.
                        let _ = tokio::time::timeout_at(until, write.wait(is_own)).await;
                    }
                    key
                }));
            }
        }
        self.behind.contains(key)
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
}
