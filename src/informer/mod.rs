//! All that the cache has of one kind: its table, its routes and its health.
//!
//! They are one [`InformerState`] behind one lock, which only [`lock`] can take for writing. Everything else
//! here prepares a change and hands it to [`Turn::commit`](lock::Turn::commit).

mod allowance;
mod awaited;
mod blind_spots;
mod cost;
mod coverage;
mod demand;
mod filters;
#[cfg(feature = "testing")]
mod freeze;
mod ingest_rule;
mod listing;
mod lock;
mod masks;
pub(crate) mod membership;
mod observe;
mod origin;
#[cfg(feature = "client")]
mod own_writes;
mod ready;
mod refresh;
mod reroute;
mod resync;
mod routing;
mod sharded_catch_all;
mod state;
mod status;

use std::sync::{Arc, OnceLock, atomic::AtomicUsize};

use parking_lot::Mutex;

pub(crate) use self::{
    awaited::Awaited,
    masks::{Guard, Handout, Verb, has_masks},
    ready::ready,
    reroute::Vanished,
    state::InformerState,
};
use self::{cost::CostWarnings, demand::Demand, lock::Lock, membership::Membership};
#[cfg(feature = "client")]
pub(crate) use self::{
    coverage::Shortfall,
    own_writes::{Fate, NoteId, Standing, Subject},
};
use crate::{
    error::{Error, Failure, ObjectName},
    feed::{Context, FeedGroup},
    store::{Entry, Gauge, Objects, Packer, Queue, Table, decoded::Views},
    syntax::kind::{KindName, ServedKind},
    transport::{Endpoint, Raw, SharedGets},
};

/// A subscriber's events merge once the old versions among them have this much JSON, or an eighth
/// of the memory limit.
const BACKLOG_BYTES: usize = 16 << 20;

pub(crate) struct Informer {
    lock: Lock,
    pub(crate) views: Views,
    pub(crate) feeds: Arc<FeedGroup>,
    gets: SharedGets,
    pub(crate) masks: masks::MaskHistory,
    #[cfg(feature = "client")]
    own_writes: own_writes::OwnWrites,
    /// How often a read that cannot return an error has left something out, and the latest cause.
    left_out: Mutex<(u64, Option<Error>)>,
    /// What it held when it was closed, if it is read as a `Store`, which outlives its writer.
    last_objects: OnceLock<Objects>,
    warnings: CostWarnings,
    demand: Demand,
    lists_under_way: AtomicUsize,
    packer: Packer,
    gauge: Arc<Gauge>,
}

impl Informer {
    /// Makes an informer, which caches nothing until it [follows](Self::follow) a plan.
    pub(crate) fn new(
        context: &Arc<Context>,
        membership: Option<Arc<Membership>>,
        name: &KindName,
        served: Option<&ServedKind>,
    ) -> Arc<Self> {
        let gauge = Arc::new(Gauge::within(context.memory.clone()));
        let feeds = Arc::new(FeedGroup::new(context));
        Arc::new(Self {
            lock: Lock::new(InformerState::new(name, served, &feeds, membership)),
            views: Views::new(context.budget.clone()),
            feeds,
            gets: SharedGets::default(),
            masks: Default::default(),
            #[cfg(feature = "client")]
            own_writes: Default::default(),
            left_out: Mutex::default(),
            last_objects: OnceLock::new(),
            warnings: CostWarnings::default(),
            demand: Demand::default(),
            lists_under_way: AtomicUsize::new(0),
            packer: Packer::new(gauge.clone()),
            gauge,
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
    pub(crate) fn get_from_server(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<impl Future<Output = Result<Option<Raw>, Failure>> + use<>, Error> {
        let origin = self.origin_for(namespace).unwrap_or_default();
        let endpoint = self.read(|state| {
            let kind = state.served().ok_or_else(|| Error::NotInstalled {
                kind: state.label(),
            })?;
            let context = self.context();
            let client = context.client_of(origin);
            let scope = Some(namespace).filter(|namespace| !namespace.is_empty());
            Ok::<_, Error>(Endpoint::new(
                client,
                &context.limits,
                &kind.resource,
                scope,
                false,
            ))
        })?;
        Ok(self.gets.get((namespace.into(), name.into()), endpoint))
    }

    pub(crate) fn subscribe(&self) -> Arc<Queue> {
        self.subscribe_with(Table::subscribe)
    }

    /// As [`Table::subscribe_to_changes`].
    #[cfg(feature = "controller")]
    pub(crate) fn subscribe_to_changes(&self) -> Arc<Queue> {
        self.subscribe_with(Table::subscribe_to_changes)
    }

    fn subscribe_with(&self, subscribe: fn(&Table, usize) -> Arc<Queue>) -> Arc<Queue> {
        let memory = self.context().limits.memory;
        let backlog_bytes = memory.map_or(BACKLOG_BYTES, |limit| BACKLOG_BYTES.min(limit / 8));
        self.read(|state| {
            let queue = subscribe(&state.table, backlog_bytes);
            if state.is_complete() {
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
}
