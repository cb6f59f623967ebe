//! The health of a kind: its branches with their sizes, and its counters.

use std::{collections::HashMap, sync::Arc};

use super::{
    Informer,
    branches::{blank, describe, stale_catch_all, undecided},
    state::{InformerState, Presence},
};
use crate::{
    error::{BranchHealth, Scope, State},
    health::KindHealth,
    store::Totals,
};

/// What a kind, a feed with its task, and a branch take before they hold anything, without their
/// connections. The benchmark compares the sum with the counted heap.
const KIND_BYTES: usize = 4800;
const FEED_BYTES: usize = 5000;
const BRANCH_BYTES: usize = 270;

/// `held_bytes` is all that the kind holds for its objects, and `own_bytes` what it would hold
/// with none.
fn sized(state: &InformerState, held_bytes: usize, own_bytes: usize) -> Vec<BranchHealth> {
    if state.presence == Presence::Waiting {
        return vec![blank(state, Scope::Undecided, State::Waiting)];
    }
    let (mut totals, mut all) = (
        HashMap::<Option<&Arc<str>>, Totals>::new(),
        Totals::default(),
    );
    for (namespace, objects) in state.table.objects().namespaces() {
        let (name, slot) = state.routing.find(namespace);
        *totals.entry(name.filter(|_| slot.planned)).or_default() += objects.totals();
        all += objects.totals();
    }
    let planned = || state.routing.slots().filter(|(_, slot)| slot.planned);
    let count = planned().filter(|(_, slot)| slot.wanted.is_some()).count();
    let shared = held_bytes.saturating_sub(all.bytes);
    let shared_by_object = shared as f64 / all.objects.max(1) as f64;
    let unowned = if all.objects == 0 { shared } else { 0 };
    let shared_by_branch =
        BRANCH_BYTES + (own_bytes + unowned + state.feeds.len() * FEED_BYTES) / count.max(1);
    // Namespaces that are on their way into the catch-all count as a part of it.
    let unplanned = || state.routing.slots().filter(|(_, slot)| !slot.planned);
    let others_settled = unplanned().all(|(_, slot)| slot.is_settled());
    let others_served = unplanned().all(|(_, slot)| state.availability_of(slot).serves_objects());

    let branches = planned().filter_map(|(namespace, slot)| {
        let synced = slot.is_settled() && (namespace.is_some() || others_settled);
        let health = describe(state, namespace, slot.wanted.as_ref()?, synced);
        let totals = totals.remove(&namespace).unwrap_or_default();
        Some(BranchHealth {
            stood_in_for: !synced
                && state.availability_of(slot).serves_objects()
                && (namespace.is_some() || others_served),
            objects: totals.objects,
            bytes: totals.bytes
                + shared_by_branch
                + (shared_by_object * totals.objects as f64) as usize,
            json_bytes: totals.json_bytes,
            ..health
        })
    });
    let branches = branches.chain(stale_catch_all(state));
    branches.chain(undecided(state)).collect()
}

pub(crate) fn branches(informer: &Informer) -> Vec<BranchHealth> {
    let (memory, held) = (&informer.context().memory, informer.gauge.get());
    // All kinds use the same scratch space, so each is given its part.
    let part = held as f64 / memory.held.get().max(1) as f64;
    let scratch = (memory.scratch.bytes() as f64 * part.min(1.0)) as usize;
    let queues = informer.read(|state| state.table.queues());
    let backlogs: usize = queues.iter().map(|queue| queue.bytes()).sum();
    let held = held
        + scratch
        + backlogs
        + informer.packer.own_bytes()
        + informer.writes.bytes()
        + informer.bodies.own_bytes();
    let own = KIND_BYTES + informer.views.usage().own_bytes;
    informer.read(|state| sized(state, held + state.table.objects().own_bytes(), own))
}

pub(crate) fn kind_health(informer: &Informer) -> KindHealth {
    let usage = informer.views.usage();
    let (left_out, last_left_out) = informer.left_out.lock().clone();
    let (bodies, body_bytes) = informer.bodies.totals();
    KindHealth {
        kind: informer.read(InformerState::label),
        opened: informer.users.is_some(),
        bodies,
        body_bytes,
        deleted: informer.read(|state| state.table.deleted().len()),
        events: informer.feeds.events(),
        relists: informer.feeds.relists(),
        format: informer.feeds.negotiation.format(),
        hits: usage.hits,
        misses: usage.misses,
        decoded_bytes: usage.decoded_bytes,
        index_bytes: informer.read(|state| state.table.index_bytes()),
        left_out,
        last_left_out,
    }
}
