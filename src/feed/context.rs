//! What all the feeds of a cache share.

use std::{
    any::Any,
    sync::{Arc, OnceLock, Weak},
    task::Poll,
    time::Duration,
};

use kube::Client;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, watch},
    time::{Instant, sleep, sleep_until},
};

use super::{ListPermits, findings::Findings};
use crate::{
    config::Limits,
    error::Failure,
    store::{Memory, decoded::Budget},
    syntax::kind::ServedKind,
    transport::{Origin, Origins, Pacer},
};

type NamespaceTest = Box<dyn Fn(&str) -> bool + Send + Sync>;

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) origins: Origins,
    pub(crate) limits: Arc<Limits>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) memory: Arc<Memory>,
    /// Signals that the cache is at its memory limit, and should free all that it can do without.
    pub(crate) out_of_room: Notify,
    pub(crate) runtime: Handle,
    /// Signals a change in the state of any branch, or in which branches there are.
    pub(crate) health_changed: watch::Sender<()>,
    /// Signals that some kind has a [`Rediscovery`](super::Rediscovery).
    pub(crate) rediscovery_asked: Notify,
    /// Tells whether any kind has a branch for this namespace alone. It locks each informer.
    pub(crate) has_own_branch: OnceLock<NamespaceTest>,
    /// The `Cache` itself, for those who have only a reader and must keep it running.
    pub(crate) owner: OnceLock<Weak<dyn Any + Send + Sync>>,
    pub(crate) lists: Arc<ListPermits>,
    /// Probes are small, so they wait for no list.
    pub(super) probes: Arc<ListPermits>,
    pub(super) findings: Findings,
    pacer: Mutex<Pacer>,
}

impl Context {
    pub(crate) fn new(client: Client, origins: Origins, limits: Limits) -> Self {
        let memory = Arc::new(Memory::new(limits.memory));
        Self {
            client,
            origins,
            lists: ListPermits::new(limits.lists_in_flight),
            probes: ListPermits::new(limits.lists_in_flight),
            limits: Arc::new(limits),
            budget: Arc::new(Budget::new(memory.clone())),
            memory,
            out_of_room: Notify::new(),
            runtime: Handle::current(),
            health_changed: watch::Sender::new(()),
            rediscovery_asked: Notify::new(),
            has_own_branch: OnceLock::new(),
            owner: OnceLock::new(),
            findings: Findings::default(),
            pacer: Mutex::default(),
        }
    }

    /// Call it, with no lock held, after the cache has grown or its budget has changed. Decoded
    /// objects give way at once, and all else that the cache can do without follows shortly.
    pub(crate) fn keep_to_limits(&self) {
        /// About this many objects can be freed in a millisecond.
        const FEW: usize = 32;
        let released = self.budget.enforce();
        if released.len() > FEW {
            self.runtime.spawn_blocking(move || drop(released));
        }
        if self.memory.room() == 0 {
            self.out_of_room.notify_one();
        }
    }

    pub(crate) fn origin(&self, number: usize) -> Origin {
        let own = || Origin::Client(self.client.clone());
        self.origins.get(number).cloned().unwrap_or_else(own)
    }

    /// The origin that a namespace would get if the kind were cached there. Call it with no lock
    /// held.
    pub(crate) fn origin_if_cached(&self, kind: &ServedKind, namespace: &str) -> usize {
        let is_apart = || self.has_own_branch.get().is_some_and(|has| has(namespace));
        let own = Some(namespace).filter(|name| kind.namespaced && !name.is_empty());
        let catch_all = || self.origins.find(kind, None).filter(|_| !is_apart());
        let found = self.origins.find(kind, own).or_else(catch_all);
        found.map_or(0, |(number, _)| number)
    }

    /// The client that takes an origin's requests.
    pub(crate) fn client_of(&self, origin: usize) -> &Client {
        self.origins.client(origin).unwrap_or(&self.client)
    }

    /// Runs work in the caller's task if it need not wait, and else in a task of its own.
    ///
    /// It is for work that takes a turn on a user's behalf. The user's future may be dropped halfway,
    /// or not be polled for a long time, and everyone else in line would wait for it.
    pub(crate) async fn detach<T: Send + 'static>(
        &self,
        work: impl Future<Output = T> + Send + 'static,
    ) -> Result<T, Failure> {
        let mut work = Box::pin(work);
        match futures::poll!(&mut work) {
            Poll::Ready(outcome) => Ok(outcome),
            Poll::Pending => self.runtime.spawn(work).await.map_err(Failure::from_join),
        }
    }

    /// Waits out a back-off, and then a little longer if many feeds are due at once, so that their
    /// retries are spread.
    pub(super) async fn back_off(&self, wait: Duration) {
        let failed = Instant::now();
        if !wait.is_zero() {
            sleep(wait).await;
        }
        let start = self.pacer.lock().next_start(failed, Instant::now());
        if start > Instant::now() {
            sleep_until(start).await;
        }
    }
}
