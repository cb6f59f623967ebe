//! What all the feeds of a cache share.

use std::{sync::Arc, time::Duration};

use kube::Client;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{Notify, Semaphore, watch},
    time::{Instant, sleep, sleep_until},
};

use crate::{
    decoded::Budget,
    store::Charged,
    transport::{Limits, Origin, Origins, Pacer},
};

pub(crate) struct Context {
    pub(crate) client: Client,
    pub(crate) origins: Origins,
    pub(crate) limits: Arc<Limits>,
    pub(crate) budget: Arc<Budget>,
    pub(crate) charged: Arc<Charged>,
    pub(crate) runtime: Handle,
    /// Signals a change in the state of any branch, or in which branches there are.
    pub(crate) health_changed: watch::Sender<()>,
    /// Signals that some kind has a [`Suspicion`](super::Suspicion).
    pub(crate) suspicion_raised: Notify,
    pub(super) lists: Arc<Semaphore>,
    pacer: Mutex<Pacer>,
}

impl Context {
    pub(crate) fn new(client: Client, origins: Origins, limits: Limits) -> Self {
        Self {
            client,
            origins,
            lists: Arc::new(Semaphore::new(limits.lists_in_flight)),
            limits: Arc::new(limits),
            budget: Arc::default(),
            charged: Arc::default(),
            runtime: Handle::current(),
            health_changed: watch::Sender::new(()),
            suspicion_raised: Notify::new(),
            pacer: Mutex::default(),
        }
    }

    pub(crate) fn origin(&self, number: usize) -> Origin {
        let own = || Origin::Client(self.client.clone());
        self.origins.get(number).cloned().unwrap_or_else(own)
    }

    /// Waits out a back-off, and then for a turn among the feeds whose back-off ends with it.
    pub(super) async fn back_off(&self, wait: Duration) {
        let failed = Instant::now();
        sleep(wait).await;
        let turn = self.pacer.lock().turn(failed, Instant::now());
        sleep_until(turn).await;
    }
}
