//! What readers of a kind may not have been shown, so that a write which would wipe it can be
//! refused.
#![cfg_attr(not(feature = "client"), allow(dead_code))]

use std::{
    collections::{BTreeMap, HashSet, VecDeque},
    hash::BuildHasher,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    Informer,
    ingest_rule::IngestRule,
    routing::{Routing, Slot},
};
use crate::{config::Transform, store::Header};

/// For how long after a change of rule a reconcile may still hold an object of the earlier one.
const RETIRED_LIFE: Duration = Duration::from_secs(10 * 60);
/// At least this many of the latest versions that were read whole are remembered.
const WHOLE_VERSIONS: usize = 4096;

/// One way in which a reader gets less than the server has.
#[derive(Clone)]
pub(crate) struct Mask {
    pub(crate) transform: Transform,
    pub(crate) metadata_only: bool,
    /// Whether objects have also been read from the cache without it.
    pub(crate) has_unmasked_reads: bool,
}

/// The masks of the rules before a change of plan.
struct Retired {
    at: Instant,
    named: BTreeMap<Arc<str>, Option<Arc<Mask>>>,
    other: Option<Arc<Mask>>,
}

#[derive(Default)]
pub(super) struct Hidden {
    retired: Mutex<VecDeque<Retired>>,
    /// Hashes of the versions that were handed out whole: the newer ones, and the older ones.
    whole: Mutex<[HashSet<u64>; 2]>,
}

fn may_hide(slot: &Slot<IngestRule>) -> bool {
    slot.served.iter().any(|route| {
        let stored = &route.rule.provenance;
        stored.metadata_only || stored.second_hand || stored.transform.may_hide()
    })
}

fn mask_of(slot: &Slot<IngestRule>) -> Option<Mask> {
    let stored = &slot.served.as_ref()?.rule.provenance;
    may_hide(slot).then(|| Mask {
        transform: stored.transform.clone(),
        metadata_only: stored.metadata_only,
        has_unmasked_reads: false,
    })
}

fn version_hash(header: &Header<'_>) -> u64 {
    let version = (&*header.namespace, &*header.name, &*header.version);
    foldhash::quality::FixedState::default().hash_one(version)
}

impl Hidden {
    /// Remembers the rules of all namespaces, which a new plan is about to replace.
    pub(super) fn retire_all(&self, routing: &Routing<IngestRule>) {
        if routing.slots().any(|(_, slot)| may_hide(slot)) {
            // Many namespaces have one rule, and so share its mask.
            let mut masks = BTreeMap::new();
            let mut shared = |slot: &Slot<IngestRule>| {
                let mask = masks.entry(Arc::as_ptr(&slot.served.as_ref()?.rule));
                mask.or_insert_with(|| mask_of(slot).map(Arc::new)).clone()
            };
            let other = shared(routing.other());
            let named = routing.slots();
            let named = named.filter_map(|(name, slot)| Some((name?.clone(), shared(slot))));
            self.remember(named.collect(), other);
        }
    }

    /// As [`retire_all`](Self::retire_all), for one namespace.
    pub(super) fn retire(&self, namespace: &Arc<str>, mask: Option<Mask>) {
        if let Some(mask) = mask {
            self.remember([(namespace.clone(), Some(Arc::new(mask)))].into(), None);
        }
    }

    fn remember(&self, named: BTreeMap<Arc<str>, Option<Arc<Mask>>>, other: Option<Arc<Mask>>) {
        let (mut retired, at) = (self.retired.lock(), Instant::now());
        let expired = retired.partition_point(|old| at - old.at >= RETIRED_LIFE);
        let expired: Vec<_> = retired.drain(..expired).collect();
        retired.push_back(Retired { at, named, other });
        // A mask may be the last owner of a user's function, which is dropped outside the lock.
        drop((retired, expired));
    }
}

impl Informer {
    /// The mask of the rule under which a namespace is cached, if that may hide something.
    pub(super) fn rule_mask(&self, namespace: &str) -> Option<Mask> {
        self.read(|state| mask_of(state.routing.slot(namespace)))
    }

    /// Every way in which a reader may have got less of an object in this namespace than there is.
    pub(crate) fn masks(&self, namespace: &str) -> Vec<Mask> {
        let mut masks = Vec::from_iter(self.rule_mask(namespace));
        for old in self.hidden.retired.lock().iter() {
            let mask = old.named.get(namespace).unwrap_or(&old.other).as_deref();
            masks.extend(mask.filter(|_| old.at.elapsed() < RETIRED_LIFE).cloned());
        }
        let (of_rules, mut has_unmasked_reads) = (masks.len(), false);
        self.views.each_key(|key, has_decoded| {
            if key.drops_body && has_decoded || key.left_out.may_hide() {
                masks.push(Mask {
                    transform: key.left_out.clone(),
                    metadata_only: key.drops_body,
                    has_unmasked_reads: false,
                });
            } else {
                has_unmasked_reads |= has_decoded;
            }
        });
        for mask in &mut masks[of_rules..] {
            mask.has_unmasked_reads = has_unmasked_reads;
        }
        masks
    }

    /// Whether there are [masks](Self::masks) in a namespace, or if it is empty in any.
    pub(crate) fn has_masks(&self, namespace: &str) -> bool {
        !self.masks(namespace).is_empty()
            || namespace.is_empty()
                && self.read(|state| state.routing.slots().any(|(_, slot)| may_hide(slot)))
    }

    /// Notes that a caller gets this object as the server has it.
    pub(crate) fn note_read_whole(&self, object: &[u8]) {
        let Some(header) = Header::read(object) else {
            return;
        };
        let [newer, older] = &mut *self.hidden.whole.lock();
        if newer.len() >= WHOLE_VERSIONS {
            *older = std::mem::take(newer);
        }
        newer.insert(version_hash(&header));
    }

    pub(crate) fn was_read_whole(&self, header: &Header<'_>) -> bool {
        let hash = version_hash(header);
        (self.hidden.whole.lock().iter()).any(|versions| versions.contains(&hash))
    }
}
