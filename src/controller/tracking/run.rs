//! The observer to which one reconcile reports its reads and writes.

use std::{
    collections::{HashMap, HashSet},
    fmt::Display,
    sync::{Arc, Weak},
};

use futures::{StreamExt, channel::mpsc, stream};
use parking_lot::Mutex;

use super::{
    Dependency, Tracking, follow,
    ledger::{Ledger, TrackedKind},
    record::KindId,
};
use crate::{
    controller::{
        error::Problem,
        intake::{Signal, Signals},
        key::Key,
    },
    informer::Informer,
    read::tracking::{Observer, Read, Scope, Until, UpdateTest},
};

/// What the objects of one controller have read.
pub(in crate::controller) struct Dependencies {
    /// No function of the user's is called under this lock.
    pub(super) ledger: Mutex<Ledger>,
    /// The kinds whose reads have been reported as untracked, each with whether that was for a get
    /// that found nothing.
    reported: Mutex<HashSet<(String, bool)>>,
    /// Leads to the controller's intake. Sending fails once that has ended.
    intake: mpsc::UnboundedSender<Signals>,
}

impl Dependencies {
    pub(in crate::controller) fn new(intake: mpsc::UnboundedSender<Signals>) -> Arc<Self> {
        Arc::new(Self {
            ledger: Mutex::default(),
            reported: Mutex::default(),
            intake,
        })
    }

    pub(in crate::controller) fn forget(&self, key: &Key) {
        let record = self.ledger.lock().forget(key);
        drop(record);
    }

    pub(in crate::controller) fn of(&self, key: &Key) -> Vec<Dependency> {
        self.ledger.lock().describe(key)
    }

    /// The kind's number in the ledger. The first read of a kind adds it, and subscribes to its
    /// events.
    fn kind_id(self: &Arc<Self>, ledger: &mut Ledger, informer: &Arc<Informer>) -> KindId {
        let is_it = |kind: &TrackedKind| kind.informer.as_ptr() == Arc::as_ptr(informer);
        ledger.kinds.iter().position(is_it).unwrap_or_else(|| {
            let (id, (recheck, rechecks)) = (ledger.kinds.len(), mpsc::unbounded());
            ledger.kinds.push(TrackedKind {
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

/// The kind, the namespace and the name of an object.
pub(in crate::controller) type Written = (Arc<Informer>, Box<str>, Box<str>);

/// One reconcile. A task that it has spawned may keep this for longer than the controller runs.
pub(in crate::controller) struct Run {
    key: Key,
    /// Where reads are recorded, and this reconcile's number there. It is `None` if reads are not
    /// tracked.
    tracked: Option<(Weak<Dependencies>, u64)>,
    /// The objects that the reconcile has written so far. It is `None` once the reconcile has
    /// ended.
    writes: Mutex<Option<Vec<Written>>>,
}

impl Run {
    /// Starts to observe a reconcile, and empties the record of the object's last one.
    pub(in crate::controller) fn begin(key: &Key, into: Option<&Arc<Dependencies>>) -> Arc<Self> {
        let tracked = into.map(|dependencies| {
            let (number, _old) = dependencies.ledger.lock().begin(key);
            (Arc::downgrade(dependencies), number)
        });
        Arc::new(Self {
            key: key.clone(),
            tracked,
            writes: Mutex::new(Some(Vec::new())),
        })
    }

    pub(in crate::controller) fn tracking(self: &Arc<Self>) -> Tracking {
        Tracking(Scope {
            observer: Some(self.clone()),
            tracks_reads: self.tracked.is_some(),
            tests: Vec::new(),
        })
    }

    /// Ends the reconcile, and returns the objects that it wrote.
    pub(in crate::controller) fn end(&self) -> Vec<Written> {
        if let Some((dependencies, number)) = self.dependencies()
            && let Some(record) = dependencies.ledger.lock().record(&self.key, number)
        {
            record.shrink();
        }
        self.writes.lock().take().unwrap_or_default()
    }

    fn dependencies(&self) -> Option<(Arc<Dependencies>, u64)> {
        let (dependencies, number) = self.tracked.as_ref()?;
        Some((dependencies.upgrade()?, *number))
    }

    /// Calls `add` unless the object has gone, or its next reconcile has begun.
    fn note(&self, kind: &Arc<Informer>, add: impl FnOnce(&mut Ledger, (&Key, u64), KindId)) {
        let Some((dependencies, number)) = self.dependencies() else {
            return;
        };
        let mut ledger = dependencies.ledger.lock();
        if ledger.record(&self.key, number).is_some() {
            let kind = dependencies.kind_id(&mut ledger, kind);
            add(&mut ledger, (&self.key, number), kind);
        }
    }
}

impl Observer for Run {
    fn read(
        &self,
        kind: &Arc<Informer>,
        namespace: &str,
        read: Read<'_>,
        test: Option<&UpdateTest>,
    ) {
        // No object has an empty name.
        if !matches!(read, Read::Get("")) {
            self.note(kind, |ledger, run, kind| {
                ledger.add(run, (kind, namespace), read, test)
            });
        }
    }

    fn wait(&self, kind: &Arc<Informer>, namespace: &str, until: Until) {
        let stamp = kind.read(|state| state.list_stamp(namespace));
        self.note(kind, |ledger, run, kind| {
            ledger.add_wait(run, kind, (until, namespace.into()), stamp);
        });
    }

    fn uncovered(&self, kind: String, is_miss: bool, why: &dyn Display) {
        if let Some((dependencies, _)) = self.dependencies()
            && dependencies.reported.lock().insert((kind.clone(), is_miss))
        {
            let (namespace, name) = (self.key.namespace(), self.key.name());
            let namespace = namespace.map(|namespace| format!("{namespace}/"));
            let reason = format!("{why} (read for {}{name})", namespace.unwrap_or_default());
            tracing::warn!(
                kind,
                reason,
                "a reconcile made a read that cannot be tracked"
            );
            let report = Signal::Report(Problem::Untracked { kind, reason });
            let _ = (dependencies.intake).unbounded_send(stream::iter([report]).boxed());
        }
    }

    fn wrote(&self, kind: &Arc<Informer>, namespace: &str, name: &str) {
        if let Some(writes) = &mut *self.writes.lock() {
            writes.push((kind.clone(), namespace.into(), name.into()));
        }
    }
}
