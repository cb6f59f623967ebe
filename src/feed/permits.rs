//! Limits how many lists run at once.
//!
//! A server keeps a list's seats until its answer is written, and queues the same account's other
//! requests behind it. So the limit falls while a request that must not wait does.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, watch};

use crate::error::Failure;

const ASIDE_FOR_EACH_PLACE: usize = 3;

pub(crate) struct ListPermits {
    most: usize,
    state: Mutex<State>,
}

/// Each permit has a channel, by its number. That turns `true` when the permit is granted, and closes
/// when it is taken back.
#[derive(Default)]
struct State {
    limit: usize,
    issued: u64,
    waiting: BTreeMap<u64, watch::Sender<bool>>,
    granted: BTreeMap<u64, watch::Sender<bool>>,
    /// They go on, and take no place.
    aside: BTreeMap<u64, watch::Sender<bool>>,
}

/// A place among the lists in flight.
pub(crate) struct ListPermit {
    permits: Arc<ListPermits>,
    number: u64,
    is_granted: watch::Receiver<bool>,
    _retry: Option<OwnedSemaphorePermit>,
}

impl ListPermits {
    pub(super) fn new(most: usize) -> Arc<Self> {
        let state = Mutex::new(State {
            limit: most,
            ..State::default()
        });
        Arc::new(Self { most, state })
    }

    /// Waits in line. `retry` is held for as long as the permit.
    pub(super) async fn acquire(
        self: Arc<Self>,
        retry: Option<OwnedSemaphorePermit>,
    ) -> ListPermit {
        let (grant, is_granted) = watch::channel(false);
        let number = self.change(|state| {
            state.issued += 1;
            // While there are fewer places, a failing kind could hold them all, so it goes last.
            let goes_last = retry.is_some() && state.limit < self.most;
            let number = state.issued | u64::from(goes_last) << 63;
            state.waiting.insert(number, grant);
            number
        });
        let mut permit = ListPermit {
            permits: self,
            number,
            is_granted,
            _retry: retry,
        };
        drop(permit.is_granted.wait_for(|is| *is).await);
        permit
    }

    /// Ends three in four of the lists that run, and keeps others from taking their places. The oldest
    /// always goes on, so all are done in the end.
    pub(crate) fn give_way(&self) {
        self.change(|state| {
            state.aside.clear();
            if !state.granted.is_empty() {
                state.limit = (state.granted.len() / 4).max(1);
            }
        });
    }

    /// Gives back so many of the places that [`give_way`](Self::give_way) has taken.
    pub(crate) fn widen(&self, places: usize) {
        self.change(|state| state.limit = state.limit.saturating_add(places).min(self.most));
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let state = &mut *self.state.lock();
        let outcome = change(state);
        while state.granted.len() > state.limit {
            state.granted.pop_last();
        }
        while state.granted.len() < state.limit
            && let Some((number, grant)) = state.waiting.pop_first()
        {
            grant.send_replace(true);
            state.granted.insert(number, grant);
        }
        outcome
    }
}

impl ListPermit {
    /// Lets another list have its place, unless places have been taken back, or so many lists idle that
    /// the whole server must be slow.
    pub(super) fn step_aside(&self) {
        self.permits.change(|state| {
            let most = self.permits.most;
            if state.limit == most && state.aside.len() < most.saturating_mul(ASIDE_FOR_EACH_PLACE)
            {
                state.aside.extend(state.granted.remove_entry(&self.number));
            }
        });
    }

    /// Makes the requests of a list, or fails with [`Failure::GAVE_WAY`] once the permit is taken back.
    pub(crate) async fn run<T>(
        &self,
        list: impl Future<Output = Result<T, Failure>>,
    ) -> Result<T, Failure> {
        let mut channel = self.is_granted.clone();
        tokio::select! {
            biased;
            _ = async { channel.wait_for(|_| false).await.is_err() } => Err(Failure::GAVE_WAY),
            listed = list => listed,
        }
    }
}

impl Drop for ListPermit {
    fn drop(&mut self) {
        self.permits.change(|state| {
            state.waiting.remove(&self.number);
            state.granted.remove(&self.number);
            state.aside.remove(&self.number);
        });
    }
}
