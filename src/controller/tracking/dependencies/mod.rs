//! What the objects of one controller have read.

pub(super) mod follow;

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use futures::channel::mpsc;
use parking_lot::Mutex;

use super::{
    Dependency,
    read_index::{ReadIndex, TrackedKind},
    record::KindId,
};
use crate::{cache::hooks::Informer, controller::signal::Signals, syntax::key::Key};

/// What the objects of one controller have read.
pub(in crate::controller) struct Dependencies {
    /// No function of the user's is called under this lock.
    pub(super) read_index: Mutex<ReadIndex>,
    /// The kinds whose reads have been reported as untracked, each with whether that was for a get
    /// that found nothing.
    pub(super) reported: Mutex<HashSet<(String, bool)>>,
    /// Leads to the controller's intake. Sending fails once that has ended.
    pub(super) intake: mpsc::UnboundedSender<Signals>,
}

impl Dependencies {
    pub(in crate::controller) fn new(intake: mpsc::UnboundedSender<Signals>) -> Arc<Self> {
        Arc::new(Self {
            read_index: Mutex::default(),
            reported: Mutex::default(),
            intake,
        })
    }

    pub(in crate::controller) fn forget(&self, key: &Key) {
        let record = self.read_index.lock().forget(key);
        drop(record);
    }

    pub(in crate::controller) fn of(&self, key: &Key) -> Vec<Dependency> {
        self.read_index.lock().describe(key)
    }

    /// The kind's number in the index. The first read of a kind adds it, and subscribes to its
    /// events.
    pub(super) fn kind_id(
        self: &Arc<Self>,
        read_index: &mut ReadIndex,
        informer: &Arc<Informer>,
    ) -> KindId {
        let is_it = |kind: &TrackedKind| kind.informer.as_ptr() == Arc::as_ptr(informer);
        read_index.kinds.iter().position(is_it).unwrap_or_else(|| {
            let (id, (recheck, rechecks)) = (read_index.kinds.len(), mpsc::unbounded());
            read_index.kinds.push(TrackedKind {
                informer: Arc::downgrade(informer),
                extractors: Vec::new(),
                waits: HashMap::new(),
                recheck,
            });
            let signals = follow::signals(self.clone(), informer, id, rechecks);
            let _ = self.intake.unbounded_send(signals);
            id
        })
    }
}
