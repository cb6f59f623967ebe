//! What all the branches of a cache share.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use kube::Client;
use tokio::{
    runtime::Handle,
    sync::{Notify, Semaphore, watch},
};

use crate::{
    decoded::Budget,
    failure::Failure,
    transport::{Limits, Origins},
};

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) origins: Origins,
    pub(crate) limits: Arc<Limits>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) runtime: Handle,
    /// Signals a change in the state of any branch, or in which branches there are.
    pub(crate) health_changed: watch::Sender<()>,
    /// Signals that the server answered 404 for a kind.
    pub(crate) kind_missing: Notify,
    pub(crate) lists: Semaphore,
    pub(crate) held_bytes: Arc<AtomicUsize>,
    pub(crate) feeds: AtomicUsize,
}

impl Context {
    pub(crate) fn new(client: Client, origins: Origins, limits: Limits) -> Self {
        Self {
            client,
            origins,
            lists: Semaphore::new(limits.lists_in_flight),
            limits: Arc::new(limits),
            budget: Arc::default(),
            runtime: Handle::current(),
            health_changed: watch::Sender::new(()),
            kind_missing: Notify::new(),
            held_bytes: Arc::default(),
            feeds: AtomicUsize::new(0),
        }
    }

    pub(crate) fn check_memory(&self) -> Result<(), Failure> {
        match self.limits.memory {
            Some(limit) if self.held_bytes.load(Ordering::Relaxed) > limit => {
                Err(Failure::MemoryLimit(limit))
            }
            _ => Ok(()),
        }
    }
}
