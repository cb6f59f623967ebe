//! All that the cache has of one kind.

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering},
    },
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, RwLock, RwLockUpgradableReadGuard};
use tokio::{
    sync::{Notify, Semaphore, oneshot},
    task::AbortHandle,
};

use super::KindInfo;
use crate::{
    decoded::Views,
    error::{Error, ObjectName, Result},
    feed::{Context, Feed, FeedKey, Refresh},
    informer::Thrash,
    kind::{KindName, ServedKind},
    plan::KindPlan,
    read::Flights,
    routing::Routes,
    store::{Extractor, Gauge, Packer, Queue, Table},
    transport::Origin,
};

pub(crate) struct Informer {
    /// Whoever changes it first takes the upgradable lock, which shuts out other writers but not
    /// readers, and does the slow part of its work under that.
    pub(crate) state: RwLock<InformerState>,
    pub(crate) views: Arc<Views>,
    pub(crate) context: Arc<Context>,
    /// Signals a change of the objects or the routes, and the progress of a feed.
    pub(crate) changed: Notify,
    /// How often a view that cannot fail has left something out, and why it last did.
    pub(crate) left_out: Mutex<(u64, Option<Error>)>,
    /// Of all the feeds that it has had.
    pub(crate) events: AtomicU64,
    pub(crate) relists: AtomicU64,
    pub(crate) flights: Flights,
    pub(crate) thrash: Thrash,
    /// Feeds queue here, so that they do not block a thread while another has a long commit.
    pub(crate) gate: Arc<tokio::sync::Mutex<()>>,
    /// Failing feeds get at most 3/4 of the lists in flight, so that a kind whose API hangs does
    /// not starve the others.
    pub(crate) retries: Semaphore,
    pub(crate) packer: Packer,
    pub(crate) gauge: Arc<Gauge>,
    /// The feeds whose state might refuse a read. While it is 0, reads need not look at them.
    pub(crate) doubtful: AtomicUsize,
}

pub(crate) struct InformerState {
    pub(crate) table: Table,
    pub(crate) presence: Presence,
    pub(crate) name: KindName,
    /// As it was last served.
    pub(crate) kind: Option<Arc<KindInfo>>,
    /// Once it is removed: the kinds that the cache has.
    pub(crate) cached_instead: Arc<[String]>,
    /// As its plan says, for a controller to warn of.
    #[cfg_attr(not(feature = "controller"), allow(dead_code))]
    pub(crate) inherits_default_labels: bool,
    /// When `presence` last changed.
    pub(crate) since: SystemTime,
    pub(crate) routes: Routes,
    pub(crate) feeds: HashMap<FeedKey, Arc<Feed>>,
    /// The Namespaces that must sync before the kind's branches are all known.
    pub(crate) undecided: Option<Arc<Informer>>,
    pub(crate) resyncs: HashMap<Duration, AbortHandle>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Presence {
    Served,
    /// Optional, and not installed.
    Waiting,
    /// Not in the config. Readers and subscribers stay, in case it comes back.
    Removed,
    Closed,
}

impl InformerState {
    /// The kind's name in messages.
    pub(crate) fn label(&self) -> String {
        self.kind
            .as_ref()
            .map_or_else(|| self.name.to_string(), |kind| kind.served.to_string())
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        self.kind.as_ref().is_none_or(|kind| kind.served.namespaced)
    }

    /// Whether the kind is this informer's, in whatever version.
    pub(crate) fn is_for(&self, plan: &KindPlan) -> bool {
        match (self.kind.as_ref().map(|kind| &kind.served), &plan.served) {
            (Some(ServedKind { resource: a, .. }), Some(ServedKind { resource: b, .. })) => {
                (&a.group, &a.plural) == (&b.group, &b.plural)
            }
            (None, served) => plan.name.is_same(served.as_ref(), &self.name),
            (served, None) => self.name.is_same(served, &plan.name),
        }
    }

    /// Whether every namespace in scope can be read.
    pub(crate) fn is_complete(&self) -> bool {
        self.presence == Presence::Served && self.undecided.is_none() && self.routes.unserved == 0
    }

    /// Whether an object that is not in the table is not on the server either.
    pub(crate) fn is_exhaustive(&self, namespace: &str, name: &str) -> bool {
        let place = self.routes.place(namespace);
        place.served.as_ref().is_some_and(|route| {
            let feed = route.feed.state.lock();
            // An earlier rule may have removed the object, and the feed be about to bring it back.
            let awaited = feed
                .floors
                .is_past(namespace, name, feed.progress.max(place.listed_at));
            route.rule.is_exhaustive(name) && feed.unidentified == 0 && !awaited
        })
    }

    /// Whether the namespace's objects come from a feed that is in touch with its server.
    pub(crate) fn is_fresh(&self, namespace: &str) -> bool {
        let place = self.routes.place(namespace);
        !place.lapsed
            && place
                .served
                .as_ref()
                .is_some_and(|r| r.feed.state.lock().trouble.is_none())
    }

    /// The client of the namespace's branch, if it has one.
    pub(crate) fn client(&self, namespace: &str) -> Option<&kube::Client> {
        match &self.routes.place(namespace).wanted.as_ref()?.feed.origin {
            Origin::Client(client) => Some(client),
            Origin::Custom(_) => None,
        }
    }

    /// Whether the server has answered 404 to some feed.
    pub(crate) fn may_be_gone(&self) -> bool {
        self.feeds.values().any(|feed| {
            feed.state
                .lock()
                .trouble
                .as_ref()
                .is_some_and(|trouble| trouble.0.code() == Some(404))
        })
    }

    pub(crate) fn origins_in_use(&self) -> impl Iterator<Item = usize> {
        self.feeds.keys().map(|key| key.origin)
    }
}

impl Informer {
    pub(crate) fn new(context: &Arc<Context>, plan: &KindPlan) -> Arc<Self> {
        let views = Arc::new(Views::new(context.budget.clone()));
        let gauge = Arc::new(Gauge::within(context.held_bytes.clone()));
        Arc::new(Self {
            state: RwLock::new(InformerState {
                table: Table::new(views.clone()),
                presence: Presence::Removed,
                name: plan.name.clone(),
                kind: plan
                    .served
                    .as_ref()
                    .map(|served| Arc::new(KindInfo::new(served))),
                cached_instead: Arc::default(),
                inherits_default_labels: false,
                since: SystemTime::now(),
                routes: Routes::default(),
                feeds: HashMap::new(),
                undecided: None,
                resyncs: HashMap::new(),
            }),
            views,
            context: context.clone(),
            changed: Notify::new(),
            left_out: Mutex::default(),
            events: AtomicU64::new(0),
            relists: AtomicU64::new(0),
            flights: Flights::default(),
            thrash: Thrash::default(),
            gate: Arc::default(),
            retries: Semaphore::new((context.limits.lists_in_flight * 3 / 4).max(1)),
            packer: Packer::new(gauge.clone()),
            gauge,
            doubtful: AtomicUsize::new(0),
        })
    }

    /// Whether all that is in the table may be read, whichever feed it came from.
    #[inline]
    pub(crate) fn is_trusted(&self) -> bool {
        self.doubtful.load(Ordering::SeqCst) == 0
    }

    pub(crate) fn object_name(&self, namespace: &str, name: &str) -> ObjectName {
        ObjectName::new(self.state.read().label(), namespace, name)
    }

    pub(crate) fn subscribe(&self) -> Arc<Queue> {
        let state = self.state.upgradable_read();
        let queue = state.table.subscribe();
        if state.is_complete() {
            state.table.mark_synced();
        } else if state.presence == Presence::Closed {
            state.table.close_queues();
        }
        queue
    }

    pub(crate) fn add_index(&self, extractor: &Extractor) {
        Self::index(self.state.upgradable_read(), extractor);
    }

    /// Indexes a label, unless that would mean waiting for a writer.
    pub(crate) fn try_index_label(&self, key: &str) {
        let state = self.state.try_upgradable_read();
        if let Some(state) = state.filter(|state| state.table.has_room_for_label_index()) {
            Self::index(state, &Extractor::Label(key.to_owned()));
        }
    }

    fn index(state: RwLockUpgradableReadGuard<'_, InformerState>, extractor: &Extractor) {
        if state.table.index(extractor).is_none() {
            let index = state.table.build_index(extractor.clone());
            RwLockUpgradableReadGuard::upgrade(state)
                .table
                .add_index(index);
        }
    }

    /// Relists one namespace or all, and returns when readers see the result.
    pub(crate) async fn refresh(&self, namespace: Option<&str>) -> Result<()> {
        loop {
            let answers = futures::future::join_all(self.ask_to_refresh(namespace)?).await;
            if let Some(failure) = answers.iter().flatten().find_map(|done| done.clone().err()) {
                let action = format!("refresh {}", self.state.read().label());
                return Err(Error::Request { action, failure });
            }
            // A feed that was replaced meanwhile gives no answer, and one whose rule has changed
            // has left that place out.
            let routes = &self.state.read().routes;
            let lapsed = match namespace {
                Some(name) => routes.place(name).lapsed,
                None => routes.all().any(|(_, place)| place.lapsed),
            };
            if answers.iter().all(Result::is_ok) && !lapsed {
                return Ok(());
            }
        }
    }

    fn ask_to_refresh(
        &self,
        namespace: Option<&str>,
    ) -> Result<Vec<oneshot::Receiver<Result<(), crate::failure::Failure>>>> {
        let state = self.state.read();
        state.check_presence()?;
        let namespace = namespace.filter(|_| state.is_namespaced());
        let mut feeds: Vec<_> = match namespace {
            None => state
                .routes
                .all()
                .filter_map(|(_, place)| place.wanted.as_ref())
                .collect(),
            Some(name) => vec![
                state
                    .routes
                    .place(name)
                    .wanted
                    .as_ref()
                    .ok_or_else(|| self.uncovered(&state, name))?,
            ],
        };
        let mut seen = std::collections::HashSet::new();
        feeds.retain(|route| seen.insert(Arc::as_ptr(&route.feed)));
        let ask = |feed: &Feed| {
            let (done, answer) = oneshot::channel();
            feed.state.lock().refreshes.push(Refresh {
                namespace: namespace.map(Arc::from),
                done,
            });
            feed.wake.notify_one();
            answer
        };
        Ok(feeds.into_iter().map(|route| ask(&route.feed)).collect())
    }
}
