//! Finds the kinds of which a controller of cluster-scoped objects sees only this replica's share.

use std::{
    any::TypeId,
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
};

use parking_lot::Mutex;

use super::{error::Problem, state::SharedState};
use crate::{
    LabelSelector,
    cache::hooks::{Informer, InformerState},
};

pub(super) struct SharedOutKinds {
    /// These include the kinds that a handle has added, which the gate does not know.
    followed: FollowedKinds,
    reported: HashSet<String>,
}

impl SharedOutKinds {
    pub(super) fn new(followed: FollowedKinds) -> Self {
        let reported = HashSet::new();
        Self { followed, reported }
    }

    /// An error for each that has not been reported yet.
    pub(super) fn find_new(&mut self, primary: &Informer, state: &SharedState) -> Vec<Problem> {
        if primary.read(InformerState::is_namespaced) {
            return Vec::new();
        }
        let mut kinds = {
            let gate = &state.lock().gate;
            // A Namespace has the same holder as the objects in it.
            if gate.primary_is_namespace {
                return Vec::new();
            }
            gate.informers().to_vec()
        };
        kinds.extend(self.followed.lock().values().filter_map(Weak::upgrade));
        let shared_out = |kind: &InformerState| kind.is_shared_out().then(|| kind.label());
        let labels = kinds.iter().filter_map(|kind| kind.read(shared_out));
        let new = labels.filter(|kind| self.reported.insert(kind.clone()));
        new.map(|kind| Problem::SharedOut { kind })
            .inspect(|problem| tracing::warn!("{problem}"))
            .collect()
    }
}

/// Identifies a trigger: the address of its kind's informer, its label selector, and the type of
/// its mapper if it has one.
pub(super) type Followed = (usize, LabelSelector, Option<TypeId>);

pub(super) type FollowedKinds = Arc<Mutex<HashMap<Followed, Weak<Informer>>>>;
