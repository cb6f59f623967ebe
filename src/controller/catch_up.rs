//! Holds an object's next reconcile back until the cache shows what its last one wrote.
//!
//! Every event of a kind wakes all who wait for a write to it. So an object begins to wait only when
//! it is due again, by which time most writes show.
#![cfg_attr(not(feature = "client"), allow(dead_code))]

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    task::{Context, Poll},
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use tokio::time::Instant;

use super::{key::Key, tracking::Written};
use crate::informer::Informer;

/// A watch that is this far behind must not stop the controller.
const PATIENCE: Duration = Duration::from_secs(10);
const FEW: usize = 16;

#[derive(Default)]
pub(super) struct CatchUp {
    /// What each object's last reconcile wrote, and until when that is worth waiting for.
    written: HashMap<Key, (Vec<Write>, Instant)>,
    len_after_sweep: usize,
    behind: HashSet<Key>,
    waits: FuturesUnordered<BoxFuture<'static, Key>>,
}

/// An object that a reconcile wrote.
struct Write {
    kind: Arc<Informer>,
    namespace: Box<str>,
    name: Box<str>,
    /// The writes that others make later are not waited for.
    horizon: u64,
}

#[cfg(feature = "client")]
impl Write {
    fn is_shown(&self) -> bool {
        (self.kind).shows_writes((&self.namespace, &self.name), self.horizon)
    }

    /// A doubt about another object is left to the reconcile's own read of it. Its own object is
    /// handed to it from the cache, so the server is asked about that here.
    async fn wait(&self, is_own: bool) {
        let (namespace, name) = (&*self.namespace, &*self.name);
        let catch_up = || (self.kind).catch_up((namespace, Some(name)), self.horizon, PATIENCE);
        if catch_up().await == crate::informer::Standing::InDoubt && is_own {
            self.kind.ask_about((namespace, name)).await;
            catch_up().await;
        }
    }
}

/// Writes are noted only for the cached client.
#[cfg(not(feature = "client"))]
impl CatchUp {
    pub(super) fn note(&mut self, _: &Key, _: Vec<Written>) {}

    pub(super) fn holds_back(&mut self, _: &Key, _: &Arc<Informer>) -> bool {
        false
    }
}

#[cfg(feature = "client")]
impl CatchUp {
    /// Takes the objects that a reconcile of `key` wrote.
    pub(super) fn note(&mut self, key: &Key, written: Vec<Written>) {
        let now = Instant::now();
        if self.written.len() > 2 * self.len_after_sweep + FEW {
            (self.written)
                .retain(|_, (all, until)| now < *until && !all.iter().all(Write::is_shown));
            self.written.shrink_to_fit();
            self.len_after_sweep = self.written.len();
        }
        let writes = written.into_iter().map(|(kind, namespace, name)| Write {
            horizon: kind.write_horizon(),
            kind,
            namespace,
            name,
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
                    let own = (key.namespace().unwrap_or_default(), key.name());
                    for write in writes {
                        let is_own = Arc::ptr_eq(&write.kind, &primary)
                            && (&*write.namespace, &*write.name) == own;
                        // The object goes on either way.
                        let _ = tokio::time::timeout_at(until, write.wait(is_own)).await;
                    }
                    key
                }));
            }
        }
        self.behind.contains(key)
    }
}

impl CatchUp {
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
