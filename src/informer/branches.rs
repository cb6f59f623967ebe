//! Describes the branches of a kind, for health and for errors.

use std::{sync::Arc, time::Duration};

use tokio::time::Instant;

use super::state::{InformerState, Presence, Route, Slot};
use crate::{
    error::{BranchHealth, Failure, Scope, State},
    transport::{Endpoint, Trouble},
};

pub(super) fn blank(state: &InformerState, scope: Scope, status: State) -> BranchHealth {
    BranchHealth {
        opened: state.is_opened,
        matched: state.group.matched.is_so(),
        ..BranchHealth::empty(state.label(), scope, status, state.since)
    }
}

/// Stands for the branches that are not known until the kind has a plan that fits it, the
/// Namespaces have synced, or the replica has its share.
pub(super) fn undecided(state: &InformerState) -> Option<BranchHealth> {
    let mut health = blank(state, Scope::Undecided, State::Syncing);
    if let Presence::Misconfigured(trouble) = &state.presence {
        (health.state, health.failure) = (State::Failed, Some(trouble.failure.clone()));
    } else if state.awaits_share() && (state.undecided.is_none() || lease_trouble(state).is_some())
    {
        if let Some(trouble) = lease_trouble(state) {
            (health.state, health.failure) = (State::Failed, Some(trouble.failure));
        }
    } else if state.presence != Presence::Starting
        && let Some(namespaces) = state.undecided.as_ref()?.read(unsettled).pop()
    {
        (health.state, health.failure) = (namespaces.state, namespaces.failure);
    }
    Some(health)
}

/// What keeps the replica from its share, if anything does.
pub(super) fn lease_trouble(state: &InformerState) -> Option<Trouble> {
    let membership = state.membership.as_ref();
    membership.filter(|_| state.awaits_share())?.trouble()
}

pub(super) fn is_too_stale(state: &InformerState, route: &Route) -> bool {
    let (feed, limit) = (state.feed(route), state.group.context.limits.staleness);
    let since = feed.status(|status| Some(status.trouble.as_ref()?.since));
    since.is_some_and(|since| since.elapsed() >= limit) || feed.is_overdue()
}

pub(super) fn scope(state: &InformerState, namespace: Option<&Arc<str>>) -> Scope {
    match namespace {
        Some(name) => Scope::Namespace(name.to_string()),
        None if state.is_namespaced() => Scope::OtherNamespaces,
        None => Scope::Cluster,
    }
}

pub(super) fn describe(
    state: &InformerState,
    namespace: Option<&Arc<str>>,
    route: &Route,
    synced: bool,
) -> BranchHealth {
    let scope = scope(state, namespace);
    let too_stale = synced && is_too_stale(state, route);
    state.feed(route).status(|status| {
        let trouble = status.trouble_of_branch(synced);
        let of_branch = match (synced, trouble) {
            (true, None) => State::Ready,
            (true, Some(_)) => State::Stale,
            (false, None) => State::Syncing,
            (false, Some(_)) => State::Failed,
        };
        BranchHealth {
            since: status.since,
            failure: trouble.map(|trouble| trouble.failure.clone()),
            too_stale,
            listed: status.listed,
            unidentified: status.unidentified,
            relists: status.lists.saturating_sub(1),
            events: status.events,
            ..blank(state, scope, of_branch)
        }
    })
}

/// The failure of a route's feed, as an error about one of its namespaces may quote it.
pub(super) fn for_one(state: &InformerState, route: &Route, failure: Failure) -> Failure {
    let feed = state.feed(route);
    if feed.key.namespace.is_some() || !state.is_namespaced() {
        return failure;
    }
    let objects = || Endpoint::object_of_right(&feed.kind.resource, None);
    failure.redacted(|| format!("list and watch {}", objects()))
}

/// The routes that [`ready`](super::ready()) waits for: those that are not yet as the plan wants
/// them, or all if nothing runs any longer.
fn awaited_routes(
    state: &InformerState,
) -> impl Iterator<Item = (Option<&Arc<str>>, &Slot, &Route)> {
    let has_stopped = state
        .feeds
        .values()
        .next()
        .is_some_and(|feed| feed.status(|status| status.has_stopped()));
    let all = has_stopped.then(|| state.routing.slots());
    let unsettled = (!has_stopped).then(|| state.routing.unsettled());
    let slots = all
        .into_iter()
        .flatten()
        .chain(unsettled.into_iter().flatten());
    slots.filter_map(|(namespace, slot)| Some((namespace, slot, slot.wanted.as_ref()?)))
}

/// The branches that are waited for.
pub(super) fn unsettled(state: &InformerState) -> Vec<BranchHealth> {
    let routes = awaited_routes(state);
    let described =
        routes.map(|(name, slot, route)| describe(state, name, route, slot.is_settled()));
    described.chain(undecided(state)).collect()
}

/// For each of [`unsettled`], from when it is not worth waiting for.
pub(super) fn hopeless_from(state: &InformerState) -> Vec<Option<Instant>> {
    let routes = awaited_routes(state).map(|(_, _, route)| {
        // A list that is coming in may well be the one that succeeds.
        state.feed(route).status(|status| {
            status
                .trouble
                .as_ref()
                .filter(|_| status.listed == 0)?
                .lasting_from()
        })
    });
    let undecided = match (&state.presence, lease_trouble(state), &state.undecided) {
        (Presence::Misconfigured(trouble), ..) => Some(trouble.lasting_from()),
        (Presence::Starting, ..) => Some(None),
        (_, Some(trouble), _) => Some(trouble.lasting_from()),
        (.., Some(namespaces)) => Some(namespaces.read(hopeless_from).pop().flatten()),
        _ => state.awaits_share().then_some(None),
    };
    routes.chain(undecided).collect()
}

/// Whether a kind that a pattern has matched is about to sync, as far as anything shows. A server
/// turns the first requests for a custom resource away while it fills its watch cache.
pub(crate) fn is_about_to_sync(state: &InformerState) -> bool {
    let is_brief = |trouble: &Trouble| {
        trouble.failure.code() == Some(429)
            && trouble.failure.retry_after() <= Some(Duration::from_secs(2))
            && trouble.attempts < 4
    };
    let is_hopeful = |(_, _, route)| {
        (state.feed(route)).status(|status| status.trouble_of_branch(false).is_none_or(is_brief))
    };
    undecided(state).is_some_and(|branch| branch.state == State::Syncing)
        || !state.group.matched.is_slow() && awaited_routes(state).any(is_hopeful)
}

/// A sharded catch-all caches a namespace only once it has seen the Namespace. This is a
/// stale branch for health to report, which stands for the namespaces that may have been
/// created since the watch of Namespaces lost touch.
pub(super) fn stale_catch_all(state: &InformerState) -> Option<BranchHealth> {
    let namespaces = state.namespaces.as_ref()?.read(|namespaces| {
        let route = namespaces.routing.other().served.as_ref()?;
        (namespaces.is_stale(namespaces.routing.other()))
            .then(|| describe(namespaces, None, route, true))
    });
    let namespaces = namespaces.filter(|health| health.state == State::Stale)?;
    Some(BranchHealth {
        since: namespaces.since,
        failure: namespaces.failure,
        too_stale: namespaces.too_stale,
        ..blank(state, Scope::OtherNamespaces, State::Stale)
    })
}

/// Like `stale_catch_all`, but only once the limit on staleness has passed.
pub(super) fn too_stale_catch_all(state: &InformerState) -> Option<BranchHealth> {
    stale_catch_all(state).filter(|health| health.too_stale)
}

/// The branch that a namespace of this replica's will get when its Namespace is seen, if it has
/// none yet. It has failed if the watch of Namespaces is out of touch.
pub(super) fn unseen_namespace(state: &InformerState, namespace: &str) -> Option<BranchHealth> {
    let is_unseen = state.namespaces.is_some()
        && state.undecided.is_none()
        && state.routing.find(namespace).0.is_none()
        && state.share.as_ref()?.holds(namespace);
    is_unseen.then(|| {
        let failure = stale_catch_all(state).and_then(|stale| stale.failure);
        let of_branch = failure.as_ref().map_or(State::Syncing, |_| State::Failed);
        let blank = blank(state, Scope::Namespace(namespace.to_owned()), of_branch);
        BranchHealth { failure, ..blank }
    })
}
