//! One list-and-watch loop, as the rest of the cache sees it.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};

use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::AbortHandle,
    time::Instant,
};

use super::backoff::Backoff;
use crate::{
    failure::Failure,
    informer::{Informer, KindInfo},
    plan::WatchSpec,
    routing::VersionFloors,
    store::Version,
    transport::Origin,
};

/// Two branches with the same key share a feed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct FeedKey {
    /// `None` for a cluster-wide feed.
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) spec: Arc<WatchSpec>,
    pub(crate) origin: usize,
}

pub(crate) struct Feed {
    pub(crate) key: FeedKey,
    pub(crate) kind: Arc<KindInfo>,
    pub(crate) origin: Origin,
    /// Its routes changed, or a refresh was asked for.
    pub(crate) wake: Notify,
    pub(crate) state: Mutex<FeedState>,
}

pub(crate) struct FeedState {
    /// Why the last attempt failed, and since when none has succeeded.
    pub(crate) trouble: Option<(Failure, Instant)>,
    /// When it last came into trouble or out of it.
    pub(crate) since: SystemTime,
    /// Every change up to this version has been applied.
    pub(crate) progress: Option<Version>,
    pub(crate) floors: VersionFloors,
    /// The feed that it takes over from has relisted, so its own list under way may be older.
    pub(crate) overtaken: bool,
    pub(crate) refreshes: Vec<Refresh>,
    /// Objects in the list under way.
    pub(crate) listed: usize,
    pub(crate) unidentified: usize,
    pub(crate) lists: u64,
    pub(crate) events: u64,
    pub(crate) task: Option<AbortHandle>,
    /// It counts in [`Informer::doubtful`].
    doubtful: bool,
    retired: bool,
}

pub(crate) struct Refresh {
    /// `None` for all that the feed covers.
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) done: oneshot::Sender<Result<(), Failure>>,
}

impl Refresh {
    pub(crate) fn answer(all: impl IntoIterator<Item = Self>, outcome: &Result<(), Failure>) {
        for refresh in all {
            // The caller may have stopped waiting.
            let _ = refresh.done.send(outcome.clone());
        }
    }
}

impl Feed {
    pub(crate) fn start(
        informer: &Arc<Informer>,
        key: FeedKey,
        kind: &Arc<KindInfo>,
        origin: Origin,
    ) -> Arc<Self> {
        let state = Mutex::new(FeedState {
            trouble: None,
            since: SystemTime::now(),
            progress: None,
            floors: VersionFloors::default(),
            overtaken: false,
            refreshes: Vec::new(),
            listed: 0,
            unidentified: 0,
            lists: 0,
            events: 0,
            task: None,
            doubtful: false,
            retired: false,
        });
        let feed = Arc::new(Self {
            key,
            kind: kind.clone(),
            origin,
            wake: Notify::new(),
            state,
        });
        let (runtime, args) = (&informer.context.runtime, (informer.clone(), feed.clone()));
        let task = match &feed.origin {
            Origin::Client(client) => {
                runtime.spawn(crate::feed::api_driver::run(args.0, args.1, client.clone()))
            }
            Origin::Custom(source) => runtime.spawn(crate::feed::source_driver::run(
                args.0,
                args.1,
                source.clone(),
            )),
        };
        feed.state.lock().task = Some(task.abort_handle());
        informer.context.feeds.fetch_add(1, Ordering::Relaxed);
        feed
    }

    /// Ends its task, and with that its connections.
    pub(crate) fn retire(&self, informer: &Informer) {
        self.update(informer, |state| {
            state.retired = true;
            state.refreshes.clear();
            state.task.take().inspect(|task| task.abort());
        });
        informer.context.feeds.fetch_sub(1, Ordering::Relaxed);
    }

    /// Whether the versions that it brings are in the order of its server.
    pub(crate) fn is_ordered(&self) -> bool {
        matches!(self.origin, Origin::Client(_))
    }

    pub(crate) fn shares_versions_with(&self, other: &Self) -> bool {
        self.is_ordered() && self.key.origin == other.key.origin
    }

    /// Changes what health reports, and tells those who follow it.
    pub(crate) fn update(&self, informer: &Informer, change: impl FnOnce(&mut FeedState)) {
        let mut state = self.state.lock();
        change(&mut state);
        let may_expire = state.trouble.is_some() && informer.context.limits.staleness.is_some();
        let doubtful = !state.retired && (may_expire || state.unidentified > 0);
        match (std::mem::replace(&mut state.doubtful, doubtful), doubtful) {
            (false, true) => informer.doubtful.fetch_add(1, Ordering::SeqCst),
            (true, false) => informer.doubtful.fetch_sub(1, Ordering::SeqCst),
            _ => 0,
        };
        drop(state);
        informer.context.health_changed.send_replace(());
    }

    pub(crate) fn recover(&self, informer: &Informer) {
        if self.state.lock().trouble.is_some() {
            self.update(informer, |state| {
                (state.trouble, state.since) = (None, SystemTime::now())
            });
            tracing::info!(kind = %self.kind.served, namespace = self.key.namespace.as_deref(), "back in touch");
        }
    }

    /// `unnoticed` is how long it may have been out of touch already.
    pub(crate) fn fail(&self, informer: &Informer, failure: &Failure, unnoticed: Duration) {
        let mut is_news = true;
        self.update(informer, |state| match &mut state.trouble {
            Some((earlier, _)) => is_news = std::mem::replace(earlier, failure.clone()) != *failure,
            None => {
                let (now, wall) = (Instant::now(), SystemTime::now());
                state.trouble = Some((failure.clone(), now.checked_sub(unnoticed).unwrap_or(now)));
                state.since = wall.checked_sub(unnoticed).unwrap_or(wall);
            }
        });
        let (kind, namespace) = (&self.kind.served, self.key.namespace.as_deref());
        if is_news && failure.code() != Some(410) {
            tracing::warn!(%kind, namespace, %failure, "cannot follow the server; will try again");
        } else {
            tracing::debug!(%kind, namespace, %failure, "will try again");
        }
        if failure.code() == Some(404) {
            informer.context.kind_missing.notify_one();
        }
    }

    /// Waits out the back-off, unless a refresh is asked for.
    pub(crate) async fn pause(
        &self,
        informer: &Informer,
        backoff: &mut Backoff,
        failure: &Failure,
    ) {
        let feeds = informer.context.feeds.load(Ordering::Relaxed);
        let refresh_asked = async {
            while self.state.lock().refreshes.is_empty() {
                self.wake.notified().await;
            }
        };
        let _ =
            tokio::time::timeout(backoff.next(failure.retry_after(), feeds), refresh_asked).await;
    }

    /// Notes that all up to `progress` has been applied.
    pub(crate) fn advance(&self, informer: &Informer, progress: Option<Version>, is_event: bool) {
        let mut state = self.state.lock();
        state.progress = progress;
        state.events += u64::from(is_event);
        informer
            .events
            .fetch_add(is_event.into(), Ordering::Relaxed);
        state.floors.sweep(progress, !is_event);
        drop(state);
        informer.changed.notify_waiters();
    }
}
