//! Says whether a kind can be read, and if not, why.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};

use tokio::time::Instant;

use super::{Informer, InformerState, Presence};
use crate::{
    error::{Error, Listed, Result},
    health::{BranchHealth, KindHealth, Scope, State},
    routing::{Route, Slot},
    store::Totals,
};

/// Why a place cannot be read.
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
        match self.presence {
            Presence::Served => Ok(()),
            Presence::Waiting => Err(Error::NotInstalled { kind: self.label() }),
            Presence::Removed => Err(Error::KindNotCached {
                kind: self.label(),
                cached: self.cached_instead.to_vec(),
            }),
            Presence::Closed => Err(Error::Closed),
        }
    }

    fn blank(&self, scope: Scope, state: State) -> BranchHealth {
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

    /// Stands for the branches that are not known until the Namespaces have synced.
    fn undecided(&self) -> Option<(BranchHealth, Option<Instant>)> {
        let mut health = self.blank(Scope::Undecided, State::Syncing);
        let (namespaces, since) = self.undecided.as_ref()?.unsettled().pop().unzip();
        if let Some(namespaces) = namespaces {
            (health.state, health.failure) = (namespaces.state, namespaces.failure);
        }
        Some((health, since.flatten()))
    }
}

impl Informer {
    fn is_too_stale(&self, route: &Route) -> bool {
        self.context.limits.staleness.is_some_and(|limit| {
            route
                .feed
                .state
                .lock()
                .trouble
                .as_ref()
                .is_some_and(|(_, since)| since.elapsed() >= limit)
        })
    }

    /// The health of a route, and since when it has been failing.
    fn describe(
        &self,
        state: &InformerState,
        namespace: Option<&Arc<str>>,
        route: &Route,
        synced: bool,
    ) -> (BranchHealth, Option<Instant>) {
        let scope = match namespace {
            Some(name) => Scope::Namespace(name.to_string()),
            None if state.is_namespaced() => Scope::OtherNamespaces,
            None => Scope::Cluster,
        };
        let too_stale = synced && self.is_too_stale(route);
        let feed = route.feed.state.lock();
        let (failure, failing_since) = feed.trouble.clone().unzip();
        let health = match (synced, &failure) {
            (true, None) => State::Ready,
            (true, Some(_)) => State::Stale,
            (false, None) => State::Syncing,
            (false, Some(_)) => State::Failed,
        };
        let health = BranchHealth {
            since: feed.since,
            failure,
            too_stale,
            listed: feed.listed,
            unidentified: feed.unidentified,
            relists: feed.lists.saturating_sub(1),
            events: feed.events,
            ..state.blank(scope, health)
        };
        (health, failing_since)
    }

    fn gap<'a>(&self, place: &'a Slot) -> Option<(Gap, &'a Route)> {
        match &place.served {
            None => Some((Gap::Unsynced, place.wanted.as_ref()?)),
            Some(_) if self.is_trusted() => None,
            Some(route) if self.is_too_stale(route) => Some((Gap::TooStale, route)),
            Some(route) => {
                (route.feed.state.lock().unidentified > 0).then_some((Gap::Unidentified, route))
            }
        }
    }

    /// Whether what the table has in this namespace may be served.
    pub(crate) fn may_serve(&self, state: &InformerState, namespace: &str) -> bool {
        self.is_trusted()
            || !matches!(
                self.gap(state.routes.place(namespace)),
                Some((Gap::TooStale, _))
            )
    }

    /// Fails unless the namespace can be read. [`Error::Unidentified`] spares objects that are held.
    pub(crate) fn check(&self, state: &InformerState, namespace: &str) -> Result<()> {
        state.check_presence()?;
        let (name, place) = state.routes.named.get_key_value(namespace).unzip();
        let place = place.unwrap_or(&state.routes.other);
        match self.gap(place) {
            Some((gap, route)) => Err(gap.error(vec![
                self.describe(state, name, route, gap != Gap::Unsynced).0,
            ])),
            None if place.served.is_some() => Ok(()),
            None => Err(self.uncovered(state, namespace)),
        }
    }

    pub(crate) fn uncovered(&self, state: &InformerState, namespace: &str) -> Error {
        if let Some((undecided, _)) = state.undecided() {
            return Gap::Unsynced.error(vec![undecided]);
        }
        let everywhere = state.routes.other.wanted.is_some();
        let listed = state
            .routes
            .named
            .iter()
            .filter(|(_, place)| place.wanted.is_some() != everywhere);
        let listed: Vec<_> = listed.map(|(name, _)| name).collect();
        let cached = if everywhere {
            "all namespaces but"
        } else {
            "these namespaces:"
        };
        let cached = format!("{cached} {}", Listed(&listed));
        Error::NamespaceNotCached {
            kind: state.label(),
            namespace: namespace.to_owned(),
            cached,
        }
    }

    /// Why a list across all namespaces would not be whole.
    pub(crate) fn gaps(&self, state: &InformerState) -> Vec<Error> {
        if state.is_complete() && self.is_trusted() {
            return Vec::new();
        }
        let mut found: Vec<_> = state
            .undecided()
            .map(|(health, _)| (Gap::Unsynced, health))
            .into_iter()
            .collect();
        for (namespace, place) in state.routes.all() {
            if let Some((gap, route)) = self.gap(place) {
                found.push((
                    gap,
                    self.describe(state, namespace, route, gap != Gap::Unsynced)
                        .0,
                ));
            }
        }
        let errors = [Gap::Unsynced, Gap::TooStale, Gap::Unidentified].map(|gap| {
            let of_gap = found.extract_if(.., |(found, _)| *found == gap);
            let branches: Vec<_> = of_gap.map(|(_, health)| health).collect();
            (!branches.is_empty()).then(|| gap.error(branches))
        });
        errors.into_iter().flatten().collect()
    }

    /// The branches that are not yet as the plan wants them, each with when it began to fail.
    pub(crate) fn unsettled(&self) -> Vec<(BranchHealth, Option<Instant>)> {
        let state = self.state.read();
        let unsettled = state.routes.all().filter(|(_, place)| !place.is_settled());
        let described = unsettled.filter_map(|(namespace, place)| {
            Some(self.describe(&state, namespace, place.wanted.as_ref()?, false))
        });
        described.chain(state.undecided()).collect()
    }

    pub(crate) fn branches(&self) -> Vec<BranchHealth> {
        let state = self.state.read();
        if state.presence == Presence::Waiting {
            return vec![state.blank(Scope::Undecided, State::Waiting)];
        }
        let (mut totals, mut all) = (HashMap::<Option<&str>, Totals>::new(), Totals::default());
        for (namespace, of_namespace) in state.table.objects().namespaces() {
            let planned = state
                .routes
                .named
                .get(namespace)
                .is_some_and(|place| place.planned);
            *totals.entry(planned.then_some(namespace)).or_default() += of_namespace;
            all += of_namespace;
        }
        let shared_by_object =
            self.gauge.get().saturating_sub(all.bytes) as f64 / all.objects.max(1) as f64;
        let others_settled = state
            .routes
            .named
            .values()
            .all(|place| place.planned || place.is_settled());

        let is_served =
            |place: &Slot| matches!(self.gap(place), None | Some((Gap::Unidentified, _)));
        let others_served = state
            .routes
            .named
            .values()
            .all(|place| place.planned || is_served(place));

        let planned = state.routes.all().filter(|(_, place)| place.planned);
        let branches = planned.filter_map(|(namespace, place)| {
            let synced = place.is_settled() && (namespace.is_some() || others_settled);
            let (health, _) = self.describe(&state, namespace, place.wanted.as_ref()?, synced);
            let Totals {
                objects,
                bytes,
                json_bytes,
            } = totals
                .remove(&namespace.map(|name| &**name))
                .unwrap_or_default();
            let bytes = bytes + (shared_by_object * objects as f64) as usize;
            let stood_in_for =
                !synced && is_served(place) && (namespace.is_some() || others_served);
            Some(BranchHealth {
                stood_in_for,
                objects,
                bytes,
                json_bytes,
                ..health
            })
        });
        branches
            .chain(state.undecided().map(|(health, _)| health))
            .collect()
    }

    pub(crate) fn kind_health(&self) -> KindHealth {
        let (hits, misses) = self.views.hits_and_misses();
        let (left_out, last_left_out) = self.left_out.lock().clone();
        KindHealth {
            kind: self.state.read().label(),
            events: self.events.load(Ordering::Relaxed),
            relists: self.relists.load(Ordering::Relaxed),
            hits,
            misses,
            left_out,
            last_left_out,
        }
    }
}
