//! Says whether a kind can be read, and if not, why.

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

use super::{Informer, InformerState, ingest_rule::IngestRule, routing, state::Presence};
use crate::{
    error::{BranchHealth, Error, Failure, Result, Scope, State},
    health::KindHealth,
    store::Totals,
    transport::{Endpoint, Trouble},
};

type Route = routing::Route<IngestRule>;
type Slot = routing::Slot<IngestRule>;

/// What a kind, a feed with its task, and a branch take before they hold anything, without their
/// connections. The benchmark compares the sum with the counted heap.
const KIND_BYTES: usize = 4800;
const FEED_BYTES: usize = 5000;
const BRANCH_BYTES: usize = 270;

/// Why a namespace cannot be read.
#[derive(Clone, Copy, PartialEq)]
enum Gap {
    Unsynced,
    TooStale,
    Unidentified,
}

impl Gap {
    fn error(self, branches: Vec<BranchHealth>) -> Error {
        match self {
            Self::Unsynced => Error::NotSynced { branches },
            Self::TooStale => Error::TooStale { branches },
            Self::Unidentified => Error::Unidentified { branches },
        }
    }
}

impl InformerState {
    pub(crate) fn check_presence(&self) -> Result<()> {
        match &self.presence {
            Presence::Served => Ok(()),
            Presence::Waiting => Err(Error::NotInstalled { kind: self.label() }),
            Presence::Starting | Presence::Misconfigured(_) => {
                Err(Gap::Unsynced.error(self.undecided().into_iter().collect()))
            }
            Presence::Removed(instead) => Err(Error::KindNotCached {
                kind: self.label(),
                cached: instead.to_vec(),
            }),
            Presence::Closed => Err(Error::Closed),
        }
    }

    pub(super) fn blank(&self, scope: Scope, state: State) -> BranchHealth {
        BranchHealth {
            kind: self.label(),
            scope,
            state,
            since: self.since,
            failure: None,
            too_stale: false,
            stood_in_for: false,
            objects: 0,
            bytes: 0,
            json_bytes: 0,
            listed: 0,
            unidentified: 0,
            relists: 0,
            events: 0,
        }
    }

    /// Stands for the branches that are not known until the kind has a plan that fits it, the
    /// Namespaces have synced, or the replica has its share.
    fn undecided(&self) -> Option<BranchHealth> {
        let mut health = self.blank(Scope::Undecided, State::Syncing);
        if let Presence::Misconfigured(trouble) = &self.presence {
            (health.state, health.failure) = (State::Failed, Some(trouble.failure.clone()));
        } else if self.awaits_share()
            && (self.undecided.is_none() || self.lease_trouble().is_some())
        {
            if let Some(trouble) = self.lease_trouble() {
                (health.state, health.failure) = (State::Failed, Some(trouble.failure));
            }
        } else if self.presence != Presence::Starting
            && let Some(namespaces) = self.undecided.as_ref()?.read(Self::unsettled).pop()
        {
            (health.state, health.failure) = (namespaces.state, namespaces.failure);
        }
        Some(health)
    }

    /// What keeps the replica from its share, if anything does.
    fn lease_trouble(&self) -> Option<Trouble> {
        let membership = self.membership.as_ref();
        membership.filter(|_| self.awaits_share())?.trouble()
    }

    fn is_too_stale(&self, route: &Route) -> bool {
        self.group.context.limits.staleness.is_some_and(|limit| {
            let since = self
                .feed(route)
                .status(|status| Some(status.trouble.as_ref()?.since));
            since.is_some_and(|since| since.elapsed() >= limit)
        })
    }

    pub(super) fn scope(&self, namespace: Option<&Arc<str>>) -> Scope {
        match namespace {
            Some(name) => Scope::Namespace(name.to_string()),
            None if self.is_namespaced() => Scope::OtherNamespaces,
            None => Scope::Cluster,
        }
    }

    pub(super) fn describe(
        &self,
        namespace: Option<&Arc<str>>,
        route: &Route,
        synced: bool,
    ) -> BranchHealth {
        let scope = self.scope(namespace);
        let too_stale = synced && self.is_too_stale(route);
        self.feed(route).status(|status| {
            let state = match (synced, &status.trouble) {
                (true, None) => State::Ready,
                (true, Some(_)) => State::Stale,
                (false, None) => State::Syncing,
                (false, Some(_)) => State::Failed,
            };
            BranchHealth {
                since: status.since,
                failure: status
                    .trouble
                    .as_ref()
                    .map(|trouble| trouble.failure.clone()),
                too_stale,
                listed: status.listed,
                unidentified: status.unidentified,
                relists: status.lists.saturating_sub(1),
                events: status.events,
                ..self.blank(scope, state)
            }
        })
    }

    fn gap<'a>(&self, slot: &'a Slot) -> Option<(Gap, &'a Route)> {
        match &slot.served {
            None => Some((Gap::Unsynced, slot.wanted.as_ref()?)),
            Some(_) if self.group.is_trusted() => None,
            Some(route) if self.is_too_stale(route) => Some((Gap::TooStale, route)),
            Some(route) => {
                let unidentified = self.feed(route).status(|status| status.unidentified);
                (unidentified > 0).then_some((Gap::Unidentified, route))
            }
        }
    }

    fn is_served(&self, slot: &Slot) -> bool {
        matches!(self.gap(slot), None | Some((Gap::Unidentified, _)))
    }

    /// Whether what the table has in this namespace may be served.
    pub(crate) fn may_serve(&self, namespace: &str) -> bool {
        self.group.is_trusted() || self.is_served(self.routing.slot(namespace))
    }

    /// As [`may_serve`](Self::may_serve), however stale the namespace is.
    pub(crate) fn has_synced(&self, namespace: &str) -> bool {
        self.group.is_trusted() || self.routing.slot(namespace).served.is_some()
    }

    /// Fails unless the namespace can be read. [`Error::Unidentified`] spares objects that are held.
    pub(crate) fn check(&self, namespace: &str) -> Result<()> {
        self.check_presence()?;
        let (name, slot) = self.routing.find(namespace);
        match self.gap(slot) {
            Some((gap, route)) => {
                let mut health = self.describe(name, route, gap != Gap::Unsynced);
                health.failure = health.failure.map(|failure| self.for_one(route, failure));
                Err(gap.error(vec![health]))
            }
            None if slot.served.is_some() => Ok(()),
            None => Err(self.uncovered(namespace)),
        }
    }

    /// The failure of a route's feed, as an error about one of its namespaces may quote it.
    pub(super) fn for_one(&self, route: &Route, failure: Failure) -> Failure {
        let feed = self.feed(route);
        if feed.key.namespace.is_some() || !self.is_namespaced() {
            return failure;
        }
        let objects = || Endpoint::object_of_right(&feed.kind.resource, None);
        failure.redacted(|| format!("list and watch {}", objects()))
    }

    /// The error for a namespace that waits for the Namespaces or for the replica's Leases, which
    /// all namespaces share.
    fn not_known_yet(&self, mut health: BranchHealth) -> Error {
        let right = || match self.lease_trouble() {
            Some(_) => "use the group's Leases".to_owned(),
            None => "list and watch namespaces".to_owned(),
        };
        health.failure = health.failure.map(|failure| failure.redacted(right));
        Gap::Unsynced.error(vec![health])
    }

    /// Fails unless one object of the namespace can be read.
    pub(crate) fn check_object(&self, namespace: &str) -> Result<()> {
        match self.check(namespace) {
            Err(Error::Unidentified { .. }) => Ok(()),
            checked => checked,
        }
    }

    pub(super) fn uncovered(&self, namespace: &str) -> Error {
        if (self.share.as_ref()).is_some_and(|share| share.is_foreign(namespace)) {
            return Error::NamespaceNotCached {
                kind: self.label(),
                namespace: namespace.to_owned(),
                cached: "this replica's share, and that namespace belongs to another replica"
                    .into(),
                other_replica: true,
            };
        }
        if let Some(undecided) = self.undecided() {
            return self.not_known_yet(undecided);
        }
        if let Some(unseen) = self.unseen_namespace(namespace) {
            return match unseen.failure {
                Some(_) => self.not_known_yet(unseen),
                None => Error::NamespaceNotCached {
                    kind: self.label(),
                    namespace: namespace.to_owned(),
                    cached: "this replica's share, and no such Namespace has been seen".into(),
                    other_replica: false,
                },
            };
        }
        Error::NamespaceNotCached {
            kind: self.label(),
            namespace: namespace.to_owned(),
            cached: "the namespaces that its config covers".into(),
            other_replica: false,
        }
    }

    /// Why a list across all namespaces would not be whole.
    pub(crate) fn gaps(&self) -> Vec<Error> {
        let (is_trusted, too_stale) = (self.group.is_trusted(), self.too_stale_catch_all());
        if self.is_complete() && is_trusted && too_stale.is_none() {
            return Vec::new();
        }
        let mut found = Vec::from_iter(self.undecided().map(|health| (Gap::Unsynced, health)));
        found.extend(too_stale.map(|health| (Gap::TooStale, health)));
        let mut look = |(namespace, slot)| {
            if let Some((gap, route)) = self.gap(slot) {
                found.push((gap, self.describe(namespace, route, gap != Gap::Unsynced)));
            }
        };
        if is_trusted {
            self.routing.unsettled().for_each(&mut look);
        } else {
            self.routing.slots().for_each(&mut look);
        }
        let errors = [Gap::Unsynced, Gap::TooStale, Gap::Unidentified].map(|gap| {
            let of_gap = found.extract_if(.., |(found, _)| *found == gap);
            let branches: Vec<_> = of_gap.map(|(_, health)| health).collect();
            (!branches.is_empty()).then(|| gap.error(branches))
        });
        errors.into_iter().flatten().collect()
    }

    /// The routes that [`ready`](super::ready()) waits for: those that are not yet as the plan wants
    /// them, or all if nothing runs any longer.
    fn awaited_routes(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Slot, &Route)> {
        let has_stopped = self
            .feeds
            .values()
            .next()
            .is_some_and(|feed| feed.status(|status| status.has_stopped()));
        let all = has_stopped.then(|| self.routing.slots());
        let unsettled = (!has_stopped).then(|| self.routing.unsettled());
        let slots = all
            .into_iter()
            .flatten()
            .chain(unsettled.into_iter().flatten());
        slots.filter_map(|(namespace, slot)| Some((namespace, slot, slot.wanted.as_ref()?)))
    }

    /// The branches that are waited for.
    pub(super) fn unsettled(&self) -> Vec<BranchHealth> {
        let routes = self.awaited_routes();
        let described =
            routes.map(|(name, slot, route)| self.describe(name, route, slot.is_settled()));
        described.chain(self.undecided()).collect()
    }

    /// For each of [`unsettled`](Self::unsettled), from when it is not worth waiting for.
    pub(super) fn hopeless_from(&self) -> Vec<Option<Instant>> {
        let routes = self.awaited_routes().map(|(_, _, route)| {
            // A list that is coming in may well be the one that succeeds.
            self.feed(route).status(|status| {
                status
                    .trouble
                    .as_ref()
                    .filter(|_| status.listed == 0)?
                    .lasting_from()
            })
        });
        let undecided = match (&self.presence, &self.undecided) {
            (Presence::Misconfigured(trouble), _) => Some(trouble.lasting_from()),
            (Presence::Starting, _) => Some(None),
            _ if let Some(trouble) = self.lease_trouble() => Some(trouble.lasting_from()),
            (_, Some(namespaces)) => Some(namespaces.read(Self::hopeless_from).pop().flatten()),
            _ => self.awaits_share().then_some(None),
        };
        routes.chain(undecided).collect()
    }

    /// `held_bytes` is all that the kind holds for its objects, and `own_bytes` what it would hold
    /// with none.
    fn branches(&self, held_bytes: usize, own_bytes: usize) -> Vec<BranchHealth> {
        if self.presence == Presence::Waiting {
            return vec![self.blank(Scope::Undecided, State::Waiting)];
        }
        let (mut totals, mut all) = (
            HashMap::<Option<&Arc<str>>, Totals>::new(),
            Totals::default(),
        );
        for (namespace, objects) in self.table.objects().namespaces() {
            let (name, slot) = self.routing.find(namespace);
            *totals.entry(name.filter(|_| slot.planned)).or_default() += objects.totals();
            all += objects.totals();
        }
        let planned = || self.routing.slots().filter(|(_, slot)| slot.planned);
        let count = planned().filter(|(_, slot)| slot.wanted.is_some()).count();
        let shared = held_bytes.saturating_sub(all.bytes);
        let shared_by_object = shared as f64 / all.objects.max(1) as f64;
        let unowned = if all.objects == 0 { shared } else { 0 };
        let shared_by_branch =
            BRANCH_BYTES + (own_bytes + unowned + self.feeds.len() * FEED_BYTES) / count.max(1);
        // Namespaces that are on their way into the catch-all count as a part of it.
        let unplanned = || self.routing.slots().filter(|(_, slot)| !slot.planned);
        let others_settled = unplanned().all(|(_, slot)| slot.is_settled());
        let others_served = unplanned().all(|(_, slot)| self.is_served(slot));

        let branches = planned().filter_map(|(namespace, slot)| {
            let synced = slot.is_settled() && (namespace.is_some() || others_settled);
            let health = self.describe(namespace, slot.wanted.as_ref()?, synced);
            let totals = totals.remove(&namespace).unwrap_or_default();
            Some(BranchHealth {
                stood_in_for: !synced
                    && self.is_served(slot)
                    && (namespace.is_some() || others_served),
                objects: totals.objects,
                bytes: totals.bytes
                    + shared_by_branch
                    + (shared_by_object * totals.objects as f64) as usize,
                json_bytes: totals.json_bytes,
                ..health
            })
        });
        let branches = branches.chain(self.stale_catch_all());
        branches.chain(self.undecided()).collect()
    }
}

impl Informer {
    pub(crate) fn branches(&self) -> Vec<BranchHealth> {
        let (memory, held) = (&self.context().memory, self.gauge.get());
        // All kinds use the same scratch space, so each is given its part.
        let part = held as f64 / memory.held.get().max(1) as f64;
        let scratch = (memory.scratch.bytes() as f64 * part.min(1.0)) as usize;
        let queues = self.read(|state| state.table.queues());
        let backlogs: usize = queues.iter().map(|queue| queue.bytes()).sum();
        let held = held + scratch + backlogs + self.packer.own_bytes();
        let own = KIND_BYTES + self.views.usage().own_bytes;
        self.read(|state| state.branches(held + state.table.objects().own_bytes(), own))
    }

    pub(crate) fn kind_health(&self) -> KindHealth {
        let usage = self.views.usage();
        let (left_out, last_left_out) = self.left_out.lock().clone();
        KindHealth {
            kind: self.read(InformerState::label),
            events: self.feeds.events(),
            relists: self.feeds.relists(),
            format: self.feeds.negotiation.format(),
            hits: usage.hits,
            misses: usage.misses,
            decoded_bytes: usage.decoded_bytes,
            index_bytes: self.read(|state| state.table.index_bytes()),
            left_out,
            last_left_out,
        }
    }
}
