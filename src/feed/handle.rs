//! One feed, as the rest of the cache sees it.

use std::{
    sync::{Arc, atomic::Ordering},
    time::{Duration, SystemTime},
};

use kube::Client;
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, oneshot},
    task::AbortHandle,
    time::Instant,
};

use super::{
    FeedGroup, FeedId, FeedKey,
    catch_up::{CatchUp, Lack, Moment},
    progress::Progress,
};
use crate::{
    error::Failure,
    store::{Header, Version},
    syntax::kind::ServedKind,
    transport::{Endpoint, Origin, Trouble},
};

/// Brings the result of a refresh. It closes with no answer if the feed is replaced first.
pub(crate) type RefreshAnswer = oneshot::Receiver<Result<(), Failure>>;

pub(crate) struct Feed {
    pub(crate) id: FeedId,
    pub(crate) key: FeedKey,
    pub(crate) kind: Arc<ServedKind>,
    pub(crate) origin: Origin,
    pub(super) group: Arc<FeedGroup>,
    /// Wakes the feed's task when its routes have changed, or a refresh was asked for.
    pub(super) wake: Notify,
    state: Mutex<FeedState>,
}

struct FeedState {
    progress: Progress,
    catch_up: CatchUp,
    status: FeedStatus,
    /// What health reports while the feed has no trouble of its own.
    lapse: Option<Arc<Trouble>>,
    refreshes: Vec<Refresh>,
    task: Option<AbortHandle>,
    /// The feed is in a state that may make a read fail, and its group counts it as untrusted.
    is_untrusted: bool,
    retired: bool,
    /// The feed's objects will never change again, so there is nothing to refresh.
    frozen: bool,
}

/// What health says of a feed.
pub(crate) struct FeedStatus {
    pub(crate) trouble: Option<Trouble>,
    /// When the feed last began to fail, or recovered.
    pub(crate) since: SystemTime,
    /// How many objects the list under way has brought so far.
    pub(crate) listed: usize,
    pub(crate) unidentified: usize,
    pub(crate) lists: u64,
    pub(crate) events: u64,
}

impl FeedStatus {
    /// The trouble of one of the feed's branches. One that has yet to sync is not behind its watch.
    pub(crate) fn trouble_of_branch(&self, has_synced: bool) -> Option<&Trouble> {
        (self.trouble.as_ref())
            .filter(|trouble| has_synced || trouble.failure != Failure::UNWATCHED)
    }

    /// Returns the earlier one.
    fn set_trouble(&mut self, trouble: Option<&Trouble>) -> Option<Trouble> {
        if self.trouble.is_some() != trouble.is_some() {
            let unnoticed = trouble.map_or(Duration::ZERO, |trouble| trouble.since.elapsed());
            let now = SystemTime::now();
            self.since = now.checked_sub(unnoticed).unwrap_or(now);
        }
        std::mem::replace(&mut self.trouble, trouble.cloned())
    }

    /// Whether the feed's runtime has shut down.
    pub(crate) fn has_stopped(&self) -> bool {
        self.trouble
            .as_ref()
            .is_some_and(|trouble| trouble.failure == Failure::Stopped)
    }
}

pub(super) struct Refresh {
    /// The namespace to list again, or `None` for all that the feed covers.
    pub(super) namespace: Option<Arc<str>>,
    done: oneshot::Sender<Result<(), Failure>>,
}

impl Refresh {
    pub(super) fn answer(all: impl IntoIterator<Item = Self>, outcome: &Result<(), Failure>) {
        for refresh in all {
            // The caller may have stopped waiting.
            let _ = refresh.done.send(outcome.clone());
        }
    }
}

impl Feed {
    pub(crate) fn new(
        id: FeedId,
        key: FeedKey,
        kind: &Arc<ServedKind>,
        group: &Arc<FeedGroup>,
    ) -> Self {
        let status = FeedStatus {
            trouble: None,
            since: SystemTime::now(),
            listed: 0,
            unidentified: 0,
            lists: 0,
            events: 0,
        };
        Self {
            id,
            origin: group.context.origin(key.origin),
            key,
            kind: kind.clone(),
            group: group.clone(),
            wake: Notify::new(),
            state: Mutex::new(FeedState {
                progress: Progress::default(),
                catch_up: CatchUp::default(),
                status,
                lapse: None,
                refreshes: Vec::new(),
                task: None,
                is_untrusted: false,
                retired: false,
                frozen: false,
            }),
        }
    }

    /// Ends the feed's task, which closes its connections.
    pub(crate) fn retire(&self) {
        let task = self.update(|state| {
            state.retired = true;
            state.refreshes.clear();
            state.task.take()
        });
        task.inspect(|task| task.abort());
    }

    /// Ends the feed's task. What it has brought stays readable, and is reported as healthy from
    /// then on.
    pub(crate) fn freeze(&self) {
        self.state.lock().frozen = true;
        self.retire();
    }

    /// `namespace` narrows a feed that covers more than one.
    pub(crate) fn endpoint(
        &self,
        client: &Client,
        namespace: Option<&str>,
        metadata_only: bool,
    ) -> Endpoint {
        let (group, resource) = (&self.group, &self.kind.resource);
        let namespace = namespace.or(self.key.namespace.as_deref());
        Endpoint::new(
            client,
            &group.context.limits,
            resource,
            namespace,
            metadata_only,
        )
        .negotiating(&group.negotiation, self.key.origin, resource)
    }

    pub(super) fn spans_namespaces(&self) -> bool {
        self.kind.namespaced && self.key.namespace.is_none()
    }

    pub(crate) fn wake(&self) {
        self.wake.notify_one();
    }

    /// Whether the feed brings versions in its server's order. A user's source is not trusted to.
    pub(crate) fn is_ordered(&self) -> bool {
        matches!(self.origin, Origin::Client(_))
    }

    pub(crate) fn shares_versions_with(&self, other: &Self) -> bool {
        self.is_ordered() && self.key.origin == other.key.origin
    }

    pub(crate) fn progress<T>(&self, with: impl FnOnce(&mut Progress) -> T) -> T {
        with(&mut self.state.lock().progress)
    }

    pub(crate) fn status<T>(&self, read: impl FnOnce(&FeedStatus) -> T) -> T {
        read(&self.state.lock().status)
    }

    pub(crate) fn set_listed(&self, objects: usize) {
        self.state.lock().status.listed = objects;
    }

    /// Notes a list that has been committed, in which so many items had no name.
    pub(crate) fn count_list(&self, is_full: bool, unidentified: usize) {
        self.group.note_sign_of_life();
        self.update(|FeedState { status, lapse, .. }| {
            if is_full {
                self.group
                    .relists
                    .fetch_add(status.lists.min(1), Ordering::Relaxed);
                (status.lists, status.unidentified) = (status.lists + 1, 0);
                // A branch that has just synced was never stale.
                if status.lists == 1 && !status.has_stopped() {
                    (status.trouble, status.since) = (lapse.as_deref().cloned(), SystemTime::now());
                }
            }
            status.unidentified = status.unidentified.max(unidentified);
        });
    }

    pub(super) fn count_unidentified(&self) {
        self.update(|state| state.status.unidentified += 1);
    }

    /// Moves the feed's progress on, and wakes those who wait for their writes to show.
    pub(super) fn advance<T>(
        &self,
        event: Option<&Header<'_>>,
        advance: impl FnOnce(&mut Progress) -> T,
    ) -> T {
        let mut state = self.state.lock();
        let outcome = advance(&mut state.progress);
        state.status.events += u64::from(event.is_some());
        let applied = state.progress.applied();
        let has_caught_up = state.catch_up.note_applied(applied);
        drop(state);
        if has_caught_up {
            self.update(|_| self.wake());
        }
        self.group
            .events
            .fetch_add(event.is_some().into(), Ordering::Relaxed);
        match event {
            Some(object) => (self.group.wakeups).wake((&object.namespace, &object.name)),
            None => self.group.wakeups.wake_all(),
        }
        outcome
    }

    pub(super) fn lack(&self) -> Option<Lack> {
        self.state.lock().catch_up.lack(self.group.moment())
    }

    /// Whether it is still worth waiting for the feed to [catch up](super::catch_up).
    pub(crate) fn is_catching_up(&self) -> bool {
        let (state, moment) = (self.state.lock(), self.group.moment());
        state.catch_up.lack(moment).is_some() && !state.catch_up.has_given_up_on(moment)
    }

    /// Makes the feed's branches too stale to read, until it has caught up.
    pub(crate) fn stop_waiting(&self) {
        if self.is_catching_up() {
            self.update(|state| state.catch_up.give_up_on(self.group.moment()));
        }
    }

    pub(crate) fn is_overdue(&self) -> bool {
        self.state.lock().catch_up.is_overdue()
    }

    /// Call it before a full list is sent, which then [reaches](Self::note_reached) the result.
    pub(super) fn begin_list(&self) -> Moment {
        let (mut state, moment) = (self.state.lock(), self.group.moment());
        if state.status.lists == 0 {
            state.catch_up.note_reached(moment);
        }
        moment
    }

    pub(super) fn note_reached(&self, moment: Moment) {
        self.update(|state| state.catch_up.note_reached(moment));
    }

    pub(super) fn set_goal(&self, version: Version, moment: Moment) {
        self.update(|state| {
            state.catch_up.set_goal(version, moment);
            state.catch_up.note_applied(state.progress.applied());
        });
    }

    /// Asks for a list of one namespace, or of all that the feed covers.
    pub(crate) fn refresh(&self, namespace: Option<Arc<str>>) -> RefreshAnswer {
        let (done, answer) = oneshot::channel();
        let refresh = Refresh { namespace, done };
        let mut state = self.state.lock();
        if state.status.has_stopped() {
            Refresh::answer([refresh], &Err(Failure::Stopped));
        } else if state.frozen {
            Refresh::answer([refresh], &Ok(()));
        } else if !state.retired {
            state.refreshes.push(refresh);
        }
        self.wake();
        answer
    }

    pub(super) fn take_refreshes(&self) -> Vec<Refresh> {
        std::mem::take(&mut self.state.lock().refreshes)
    }

    /// Waits out a back-off, unless a refresh is asked for, or somebody waits for the feed to catch up.
    pub(super) async fn back_off(&self, wait: Duration) {
        let refresh_asked = async {
            while !self.is_catching_up() && self.state.lock().refreshes.is_empty() {
                self.wake.notified().await;
            }
        };
        let waited = async {
            self.group.context.back_off(wait).await;
            let trouble =
                self.status(|status| status.trouble.clone().filter(|_| status.lists == 0));
            if let Some(trouble) = trouble {
                self.group.matched.rest(&trouble).await;
            }
        };
        tokio::select! {
            biased;
            () = refresh_asked => {}
            () = waited => {}
        }
    }

    /// Makes the feed's branches stale for as long as the replica cannot tell that they are still its
    /// own, or with `None` ends that.
    pub(crate) fn set_lapse(&self, lapse: Option<&Arc<Trouble>>) {
        if self.state.lock().lapse.as_ref() == lapse {
            return;
        }
        self.update(|state| {
            let earlier = std::mem::replace(&mut state.lapse, lapse.cloned());
            if state.status.trouble.as_ref() == earlier.as_deref() {
                state.status.set_trouble(state.lapse.as_deref());
            }
        });
    }

    /// Puts the feed's trouble, or that it has none, into health and the log.
    pub(super) fn report(&self, trouble: Option<&Trouble>) {
        let is_reported =
            |state: &FeedState| state.status.trouble.as_ref() == trouble.or(state.lapse.as_deref());
        if is_reported(&self.state.lock()) {
            return;
        }
        let earlier =
            self.update(|state| state.status.set_trouble(trouble.or(state.lapse.as_deref())));
        let (kind, namespace) = (&self.kind, self.key.namespace.as_deref());
        let is_news = |failure: &Failure| earlier.as_ref().is_none_or(|e| e.failure != *failure);
        match trouble.map(|trouble| &trouble.failure) {
            None => tracing::info!(%kind, namespace, "back in touch"),
            // This is not logged, since most programs end with their cache still running.
            Some(Failure::Stopped) => {}
            Some(failure) if is_news(failure) && failure.code() != Some(410) => {
                tracing::warn!(%kind, namespace, %failure, "cannot follow the server; will try again");
            }
            Some(failure) => tracing::debug!(%kind, namespace, %failure, "will try again"),
        }
    }

    /// Changes what health reports, and tells those who follow it.
    fn update<T>(&self, change: impl FnOnce(&mut FeedState) -> T) -> T {
        let context = &self.group.context;
        let mut state = self.state.lock();
        let outcome = change(&mut state);
        let may_expire = state.status.lists > 0
            && (state.status.trouble.is_some() || state.catch_up.is_overdue());
        let is_untrusted = !state.retired && (may_expire || state.status.unidentified > 0);
        self.group
            .set_untrusted(&mut state.is_untrusted, is_untrusted);
        drop(state);
        context.health_changed.send_replace(());
        outcome
    }

    pub(super) fn set_task(&self, task: AbortHandle) {
        let mut state = self.state.lock();
        state.task = Some(task);
        if state.retired {
            drop(state);
            self.retire();
        }
    }

    /// Unless the feed was retired, its runtime has shut down.
    pub(super) fn note_end_of_task(&self) {
        if !self.state.lock().retired {
            let earlier = self.status(|status| status.trouble.clone());
            self.report(Some(&Trouble::after(
                earlier,
                Failure::Stopped,
                Instant::now(),
            )));
            Refresh::answer(self.take_refreshes(), &Err(Failure::Stopped));
        }
    }
}
