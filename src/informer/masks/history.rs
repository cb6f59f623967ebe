//! The masks of earlier rules, and the versions that were handed out whole.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    hash::BuildHasher,
    sync::Arc,
    time::Duration,
};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{
    config::Transform,
    informer::{
        ingest_rule::IngestRule,
        routing::{Routing, Slot},
    },
    store::Header,
};

/// For how long after a change of rule a reconcile may still hold an object of the earlier one.
const RETIRED_LIFE: Duration = Duration::from_secs(10 * 60);
/// At least this many of the latest versions that were handed out whole are remembered.
const WHOLE_VERSIONS: usize = 4096;

/// One way in which a reader gets less than the server has.
#[derive(Clone, PartialEq)]
pub(in crate::informer) struct Mask {
    pub(super) transform: Transform,
    pub(super) metadata_only: bool,
}

/// How a caller came by an object as the server has it.
#[derive(Clone, Copy, Hash)]
pub(crate) enum Handout {
    Read,
    /// As the answer to a write, which most callers drop.
    Written,
}

/// The masks of earlier rules, each with the time when it was last in force. `None` stands for the
/// namespaces that had no rule of their own.
type Retired = HashMap<Option<Arc<str>>, Vec<(Arc<Mask>, Instant)>>;

#[derive(Default)]
pub(crate) struct MaskHistory {
    retired: Mutex<Retired>,
    /// Hashes of the versions that were handed out whole: the newer ones, and the older ones.
    whole: Mutex<[HashSet<u64>; 2]>,
}

/// The mask of the rule under which a slot is served, if that may hide something.
pub(in crate::informer) fn mask_of(slot: &Slot<IngestRule>) -> Option<Mask> {
    let rule = &slot.served.as_ref()?.rule;
    let stored = &rule.settings;
    let may_hide =
        stored.metadata_only || rule.provenance.second_hand || stored.transform.may_hide();
    may_hide.then(|| Mask {
        transform: stored.transform.clone(),
        metadata_only: stored.metadata_only,
    })
}

fn version_hash(header: &Header<'_>, handout: Handout) -> u64 {
    let version = (&*header.namespace, &*header.name, &*header.version);
    foldhash::quality::FixedState::default().hash_one((version, handout))
}

impl MaskHistory {
    /// Remembers the rules of all namespaces, which a new plan is about to replace.
    pub(in crate::informer) fn retire_all(&self, routing: &Routing<IngestRule>) {
        // Many namespaces have one rule, and so share its mask.
        let mut masks = BTreeMap::new();
        for (name, slot) in routing.slots() {
            let rule = slot.served.as_ref().map(|route| Arc::as_ptr(&route.rule));
            let mask = (masks.entry(rule)).or_insert_with(|| mask_of(slot).map(Arc::new));
            self.retire(name.cloned(), mask.clone());
        }
    }

    pub(in crate::informer) fn retire(&self, namespace: Option<Arc<str>>, mask: Option<Arc<Mask>>) {
        if let Some(mask) = &mask {
            let mut retired = self.retired.lock();
            let masks = retired.entry(namespace).or_default();
            match masks.iter_mut().find(|(known, _)| known == mask) {
                Some((_, until)) => *until = Instant::now(),
                None => masks.push((mask.clone(), Instant::now())),
            }
        }
    }

    pub(in crate::informer) fn sweep(&self) {
        let (mut retired, mut expired) = (self.retired.lock(), Vec::new());
        retired.retain(|_, masks| {
            expired.extend(masks.extract_if(.., |(_, until)| until.elapsed() >= RETIRED_LIFE));
            !masks.is_empty()
        });
        retired.shrink_to_fit();
        // A mask may be the last owner of a user's function, which is dropped outside the lock.
        drop((retired, expired));
    }

    /// A namespace may have had no rule of its own at the time, so the masks of all others count too.
    pub(super) fn retired(&self, namespace: &str) -> Vec<Mask> {
        let retired = self.retired.lock();
        if retired.is_empty() {
            return Vec::new();
        }
        let places = [Some(namespace.into()), None];
        let masks = places.iter().filter_map(|place| retired.get(place));
        masks.flatten().map(|(mask, _)| Mask::clone(mask)).collect()
    }

    /// Notes that a caller gets this object as the server has it.
    pub(crate) fn note_whole(&self, object: &[u8], handout: Handout) {
        let Some(header) = Header::read(object) else {
            return;
        };
        let [newer, older] = &mut *self.whole.lock();
        if newer.len() >= WHOLE_VERSIONS {
            *older = std::mem::take(newer);
        }
        newer.insert(version_hash(&header, handout));
    }

    pub(super) fn was_whole(&self, header: &Header<'_>, handout: Handout) -> bool {
        let hash = version_hash(header, handout);
        (self.whole.lock().iter()).any(|versions| versions.contains(&hash))
    }
}
