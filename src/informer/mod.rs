//! All that the cache has of one kind: its table, its routes and its health.
//!
//! They are one [`InformerState`] behind one lock, which only [`lock`] can take for writing. Everything else
//! here prepares a change and hands it to [`Turn::commit`](lock::Turn::commit).

mod allowance;
mod availability;
pub(crate) mod bodies;
mod branches;
mod cost;
mod demand;
mod extent;
mod failures;
mod ingest_rule;
mod listing;
mod lock;
mod masks;
pub(crate) mod membership;
mod observe;
mod packing;
mod ready;
mod refresh;
mod report;
mod reroute;
mod resync;
mod routing;
mod state;
mod users;
pub(crate) mod writes;

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use parking_lot::Mutex;

pub(crate) use self::{
    availability::Availability,
    branches::is_about_to_sync,
    cost::note_cost,
    extent::{Extent, Shortfall},
    failures::{Repeat, failures},
    masks::{Guard, Handout, Verb, has_masks},
    ready::{first_list, kind_ready, ready},
    refresh::refresh,
    report::{branches, kind_health},
    reroute::{Vanished, follow_namespace, follow_plan, remove_deleted, remove_kind},
    state::InformerState,
    users::Hold,
};
use self::{cost::CostWarnings, demand::Demand, lock::Lock, membership::Membership, users::Users};
use crate::{
    config::{Opened, Purpose},
    error::{Error, ObjectName},
    feed::{Context, Feed, FeedGroup},
    store::{
        Entry, Gauge, Objects, Packer, Queue, Table,
        decoded::{IDLE_TICKS, Views},
    },
    syntax::{
        key::Key,
        kind::{KindName, ServedKind},
    },
    transport::{Endpoint, SharedGets, Trouble},
};

/// A subscriber's events merge once the old versions among them have this much JSON, or an eighth
/// of the memory limit.
const BACKLOG_BYTES: usize = 16 << 20;

/// An informer, which runs for as long as its hold lives.
pub(crate) type Held = (Arc<Informer>, Hold);

pub(crate) struct Informer {
    lock: Lock,
    pub(crate) views: Views,
    pub(crate) feeds: Arc<FeedGroup>,
    pub(crate) bodies: bodies::Bodies,
    /// It is set if the informer was opened at run time.
    pub(crate) users: Option<Users>,
    gets: SharedGets,
    pub(crate) masks: masks::MaskHistory,
    writes: writes::Writes,
    /// How often a read that cannot return an error has left something out, and the latest cause.
    left_out: Mutex<(u64, Option<Error>)>,
    /// What it held when it was closed, if it is read as a `Store`, which outlives its writer.
    last_objects: OnceLock<Objects>,
    warnings: CostWarnings,
    demand: Demand,
    /// What each list under way has brought so far.
    lists_under_way: Mutex<Vec<listing::Items>>,
    packer: Packer,
    gauge: Arc<Gauge>,
    started: tokio::time::Instant,
}

impl Informer {
    /// Makes an informer, which caches nothing until it [follows](follow_plan) a plan.
    pub(crate) fn new(
        context: &Arc<Context>,
        membership: Option<Arc<Membership>>,
        name: &KindName,
        served: Option<&ServedKind>,
        opened: Option<Opened>,
    ) -> Arc<Self> {
        let gauge = Arc::new(Gauge::within(context.memory.clone()));
        let label = served.map_or_else(|| name.to_string(), ServedKind::to_string);
        let feeds = Arc::new(FeedGroup::new(context, label));
        let mut state = InformerState::new(name, served, &feeds, membership);
        state.is_opened = opened.is_some();
        Arc::new(Self {
            lock: Lock::new(state),
            views: Views::new(context.budget.clone()),
            feeds,
            bodies: Default::default(),
            users: opened.map(Users::new),
            gets: SharedGets::default(),
            masks: Default::default(),
            writes: Default::default(),
            left_out: Mutex::default(),
            last_objects: OnceLock::new(),
            warnings: CostWarnings::default(),
            demand: Demand::default(),
            lists_under_way: Mutex::default(),
            packer: Packer::new(gauge.clone()),
            gauge,
            started: tokio::time::Instant::now(),
        })
    }

    pub(crate) fn context(&self) -> &Arc<Context> {
        &self.feeds.context
    }

    /// Whether all that is in the table may be read, whichever feed it came from.
    #[inline]
    pub(crate) fn is_trusted(&self) -> bool {
        self.feeds.is_trusted()
    }

    pub(crate) fn object_name(&self, namespace: &str, name: &str) -> ObjectName {
        ObjectName::new(self.read(InformerState::label), namespace, name)
    }

    /// A GET of one object through the client of its namespace.
    pub(crate) async fn get_from_server(&self, key: &Key) -> Result<Option<Bytes>, Error> {
        let (context, (namespace, name)) = (self.context(), key.parts());
        let client = context.client_of(self.origin_for(namespace).unwrap_or_default());
        let endpoint = self.read(|state| {
            let kind = state.served().ok_or_else(|| Error::NotInstalled {
                kind: state.label(),
            })?;
            Ok::<_, Error>(Endpoint::new(
                client,
                &context.limits,
                &kind.resource,
                key.namespace(),
                false,
            ))
        })?;
        let found = self.gets.get(key.clone(), endpoint).await;
        let found = found.map_err(|failure| Error::Request {
            action: format!("get {}", self.object_name(namespace, name)),
            failure,
        });
        Ok(found?.map(|raw| raw.json))
    }

    pub(crate) fn held(&self, (namespace, name): (&str, &str)) -> Option<Arc<Entry>> {
        self.read(|state| state.table.objects().get(namespace, name).cloned())
    }

    pub(crate) fn held_uid(&self, object: (&str, &str)) -> Option<u64> {
        Some(self.held(object)?.uid())
    }

    /// Whether reads have opened it. While it is out of touch, they go to the server.
    pub(crate) fn is_opened_by_reads(&self) -> bool {
        self.purpose()
            .is_some_and(|purpose| purpose != Purpose::Reader)
    }

    /// Why it was opened at run time, if it was.
    pub(crate) fn purpose(&self) -> Option<Purpose> {
        Some(self.users.as_ref()?.opened.purpose)
    }

    /// Keeps it running, if it was opened at run time and still runs.
    pub(crate) fn hold(&self) -> Option<Hold> {
        self.users.as_ref()?.hold()
    }

    /// Ends an opened informer with no grace, unless somebody holds it.
    pub(crate) fn close_if_unused(self: &Arc<Self>) {
        if self.users.as_ref().is_some_and(Users::expire_if_unused) {
            self.close();
        }
    }

    async fn closed(&self) {
        let mut changes = self.context().health_changed.subscribe();
        while !self.read(InformerState::is_closed) && changes.changed().await.is_ok() {}
    }

    /// Whether a write to a namespace, and to this name unless that is empty, may concern its table.
    pub(crate) fn may_hold(&self, (namespace, name): (&str, &str)) -> bool {
        self.read(|state| {
            state.routing.slot(namespace).routes().any(|route| {
                let names = route.rule.settings.filter.names.as_ref();
                name.is_empty() || names.is_none_or(|names| names.contains(name))
            })
        })
    }

    pub(crate) fn subscribe(&self) -> Arc<Queue> {
        self.subscribe_with(Table::subscribe)
    }

    /// As [`Table::subscribe_to_changes`].
    pub(crate) fn subscribe_to_changes(&self) -> Arc<Queue> {
        self.subscribe_with(Table::subscribe_to_changes)
    }

    fn subscribe_with(&self, subscribe: fn(&Table, usize) -> Arc<Queue>) -> Arc<Queue> {
        let memory = self.context().limits.memory;
        let backlog_bytes = memory.map_or(BACKLOG_BYTES, |limit| BACKLOG_BYTES.min(limit / 8));
        self.read(|state| {
            let queue = subscribe(&state.table, backlog_bytes);
            if state.has_synced() {
                queue.mark_synced();
            } else if state.is_closed() {
                queue.close();
            }
            queue
        })
    }

    /// Decodes the objects under `storage: decoded` that arrived before their type was known.
    pub(crate) fn warm_pinned(self: &Arc<Self>) {
        let pinned: Vec<_> = self.read(|state| {
            let namespaces = state
                .table
                .objects()
                .namespaces()
                .map(|(_, objects)| objects);
            let is_pinned = |entry: &Arc<Entry>| entry.provenance().pinned;
            let pinned = namespaces.filter(|objects| objects.iter().next().is_some_and(is_pinned));
            pinned.cloned().collect()
        });
        let (informer, objects) = (
            self.clone(),
            pinned.iter().map(|n| n.totals().objects).sum(),
        );
        self.in_background_if_many(objects, move || {
            for entry in pinned.iter().flat_map(|objects| objects.iter()) {
                informer.views.warm(entry);
            }
        });
    }

    pub(crate) fn last_objects(&self) -> Option<&Objects> {
        self.last_objects.get()
    }

    /// Notes that a read which cannot return an error has left something out of its answer.
    pub(crate) fn note_left_out(&self, error: Error) {
        let mut left_out = self.left_out.lock();
        if left_out.0 == 0 {
            tracing::warn!(%error, "a store view left something out; health counts further cases");
        }
        *left_out = (left_out.0 + 1, Some(error));
    }

    /// The cache's place among several replicas, if it has one.
    pub(crate) fn membership(&self) -> Option<Arc<Membership>> {
        self.read(|state| state.membership.clone())
    }

    /// Call it once a tick. It frees what has been idle.
    pub(crate) fn tick(self: &Arc<Self>) {
        self.users.iter().for_each(Users::tick);
        bodies::tick(self);
        self.demand.age();
        self.masks.sweep();
        self.feeds.wakeups.sweep();
        writes::sweep(self);
        self.views.sweep_stand_ins();
        self.packer.rest();
        let (deleted, informer) = (self.read(|state| state.table.deleted().len()), self.clone());
        self.in_background_if_many(deleted, move || informer.sweep_deleted(0));
        if self.read(|state| state.table.age_indexes(IDLE_TICKS)) {
            self.drop_indexes_on_demand(|index| index.idle_ticks() > IDLE_TICKS);
        }
    }

    /// Frees bodies, and if that is not enough all that only makes queries and packing quicker.
    pub(crate) fn make_room(self: &Arc<Self>) {
        // There may be a little room again, since the body that did not fit has gone.
        bodies::shed(self);
        if self.context().memory.room() == 0 {
            self.packer.rest();
            self.drop_indexes_on_demand(|_| true);
        }
    }

    /// The origin that the plan gives to a namespace, or would give it if it were in scope. It is
    /// `None` if the server has never had the kind.
    pub(crate) fn origin_for(&self, namespace: &str) -> Option<usize> {
        let (kind, wanted) = self.read(|state| {
            let route = state.routing.slot(namespace).wanted.as_ref();
            let wanted = route.map(|route| state.feed(route).key.origin);
            Some((state.kind.as_ref()?.served.clone(), wanted))
        })?;
        Some(wanted.unwrap_or_else(|| self.context().origin_if_cached(&kind, namespace)))
    }

    pub(crate) fn all_feeds(&self) -> Vec<Arc<Feed>> {
        self.read(|state| state.feeds.values().cloned().collect())
    }

    /// Makes the replica's share stale for this reason, or with `None` ends that.
    pub(crate) fn set_lapse(&self, lapse: Option<&Arc<Trouble>>) {
        let share = self.read(|state| state.share.clone());
        for feed in self.all_feeds() {
            let namespace = feed.key.namespace.as_deref();
            let is_in_share = (share.as_ref())
                .is_some_and(|share| namespace.is_none_or(|name| share.holds(name)));
            feed.set_lapse(lapse.filter(|_| is_in_share));
        }
    }

    /// Has each feed find out when its part of the table is as new as the server is now.
    pub(crate) fn catch_up(&self) {
        self.feeds.begin_moment();
        self.all_feeds().iter().for_each(|feed| feed.wake());
    }

    /// Ends every feed, so that the informer can outlive its runtime. What the table has stays
    /// readable, and counts as fresh.
    pub(crate) fn freeze(&self) {
        self.all_feeds().iter().for_each(|feed| feed.freeze());
    }

    /// Whether all that is in the table may be read, and may pass for the whole kind.
    pub(crate) fn is_trusted_as_a_whole(&self) -> bool {
        self.is_trusted() && self.read(branches::too_stale_catch_all).is_none()
    }

    /// Whether the table has nothing in the namespace from another origin than this. Versions compare
    /// only within one origin.
    pub(crate) fn is_fed_by(&self, namespace: &str, origin: usize) -> bool {
        self.read(|state| {
            let served = state.routing.slot(namespace).served.as_ref();
            served.is_none_or(|route| state.feed(route).key.origin == origin)
        })
    }
}
