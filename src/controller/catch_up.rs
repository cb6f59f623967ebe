//! Holds an object's next reconcile back until the cache shows what its last one wrote.

use std::{
    collections::HashSet,
    sync::Arc,
    task::{Context, Poll},
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};

use super::key::Key;
use crate::informer::Informer;

#[derive(Default)]
pub(super) struct CatchUp {
    behind: HashSet<Key>,
    waits: FuturesUnordered<BoxFuture<'static, Key>>,
}

impl CatchUp {
    /// Takes the kind, namespace and name of each object that a reconcile of `key` wrote.
    #[cfg(feature = "client")]
    pub(super) fn wait(&mut self, key: &Key, writes: Vec<(Arc<Informer>, Box<str>, Box<str>)>) {
        /// A watch that is this far behind must not stop the controller.
        const PATIENCE: std::time::Duration = std::time::Duration::from_secs(10);
        if writes.is_empty() {
            return;
        }
        self.behind.insert(key.clone());
        let with_horizon = |write: (Arc<Informer>, _, _)| (write.0.write_horizon(), write);
        let (key, writes) = (
            key.clone(),
            Vec::from_iter(writes.into_iter().map(with_horizon)),
        );
        self.waits.push(Box::pin(async move {
            for (horizon, (kind, namespace, name)) in writes {
                (kind.catch_up((&namespace, Some(&name)), horizon, PATIENCE)).await;
            }
            key
        }));
    }

    /// Writes are noted only for the cached client.
    #[cfg(not(feature = "client"))]
    pub(super) fn wait(&mut self, _: &Key, _: Vec<(Arc<Informer>, Box<str>, Box<str>)>) {}

    pub(super) fn is_behind(&self, key: &Key) -> bool {
        self.behind.contains(key)
    }

    /// An object that need wait no longer. If there is none, the task is woken when there is.
    pub(super) fn next(&mut self, context: &mut Context<'_>) -> Option<Key> {
        let Poll::Ready(Some(key)) = self.waits.poll_next_unpin(context) else {
            return None;
        };
        self.behind.remove(&key);
        if self.behind.is_empty() {
            self.behind.shrink_to(16);
        }
        Some(key)
    }
}
