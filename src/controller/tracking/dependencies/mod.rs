//! What the objects of one controller have read.

pub(super) mod follow;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::{StreamExt, channel::mpsc};
use parking_lot::Mutex;

use super::{
    Dependency,
    read_index::{ReadIndex, TrackedKind},
    record::KindId,
};
use crate::{
    Cache,
    cache::hooks::Informer,
    controller::{
        gate::{StaleRead, health_changes},
        queue::{Cause, Priority},
        signal::{Signal, Signals, Triggers},
    },
    syntax::key::Key,
};

/// What the objects of one controller have read.
pub(in crate::controller) struct Dependencies {
    /// No function of the user's is called under this lock.
    pub(super) read_index: Mutex<ReadIndex>,
    /// The kinds whose reads have been reported as untracked, each with whether that was for a get
    /// that found nothing.
    pub(super) reported: Mutex<HashSet<(String, bool)>>,
    /// The address of each cache whose list of kinds is followed.
    walked: Mutex<HashSet<usize>>,
    /// Leads to the controller's intake. Sending fails once that has ended.
    pub(super) intake: mpsc::UnboundedSender<Signals>,
}

impl Dependencies {
    pub(in crate::controller) fn new(intake: mpsc::UnboundedSender<Signals>) -> Arc<Self> {
        Arc::new(Self {
            read_index: Mutex::default(),
            reported: Mutex::default(),
            walked: Mutex::default(),
            intake,
        })
    }

    pub(in crate::controller) fn forget(&self, key: &Key) {
        let record = self.read_index.lock().forget(key);
        drop(record);
    }

    /// Keeps further changes from visiting objects that they cannot make more urgent: those that are
    /// `due`, and from other namespaces those that are `paced`.
    pub(in crate::controller) fn mute(&self, due: &[Key], paced: &[Key]) {
        let mut read_index = self.read_index.lock();
        due.iter().for_each(|key| read_index.mute(key));
        paced.iter().for_each(|key| read_index.pace(key));
    }

    /// Something that the object's last reconcile read, and whose branch is now stale.
    pub(in crate::controller) fn stale_read(&self, key: &Key) -> Option<StaleRead> {
        let reads = self.read_index.lock().untrusted_reads(key);
        let mut reads = reads
            .into_iter()
            .map(|(kind, namespace)| StaleRead(kind, namespace));
        reads.find(|read| read.obstacle().is_some())
    }

    pub(in crate::controller) fn of(&self, key: &Key) -> Vec<Dependency> {
        self.read_index.lock().describe(key)
    }

    /// From now on, each change in which kinds the cache has triggers the objects that have walked along
    /// owners, so that they follow the new kinds too.
    pub(super) fn follow_kind_changes(self: &Arc<Self>, of: &Informer) {
        let (mut walked, this) = (self.walked.lock(), self.clone());
        if walked.insert(Arc::as_ptr(of.context()).addr())
            && let Some(cache) = Cache::of(of)
        {
            let signals = cache.kind_changes_since(Some(cache.kinds())).map(move |_| {
                let objects = this.read_index.lock().dependents_of_kind_list().collect();
                let cause = Cause::Related("the cache's kinds".into());
                Signal::Reconcile(Triggers::new(objects, cause, Priority::Low))
            });
            let _ = self.intake.unbounded_send(signals.boxed());
        }
    }

    /// The kind's number in the index. The first read of a kind adds it, and subscribes to its
    /// events.
    pub(super) fn kind_id(
        self: &Arc<Self>,
        read_index: &mut ReadIndex,
        informer: &Arc<Informer>,
    ) -> KindId {
        read_index.kind_id(informer).unwrap_or_else(|| {
            let (recheck, rechecks) = mpsc::unbounded();
            let id = read_index.add_kind(|id| {
                let keeper = follow::keeper(Arc::downgrade(self), id);
                informer.bodies.add_keeper(&keeper);
                TrackedKind {
                    informer: Arc::downgrade(informer),
                    extractors: Vec::new(),
                    waits: HashMap::new(),
                    coverage: HashMap::new(),
                    recheck,
                    _keeper: keeper,
                }
            });
            let signals = follow::signals(self.clone(), informer, id, rechecks);
            // The kind may be of a cache that the gate does not know.
            let is_first_of_cache =
                (read_index.caches).insert(Arc::as_ptr(informer.context()).addr());
            let health = is_first_of_cache.then(|| health_changes(informer));
            for signals in [signals].into_iter().chain(health) {
                let _ = self.intake.unbounded_send(signals);
            }
            id
        })
    }
}
