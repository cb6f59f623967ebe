//! The observer to which one reconcile reports its reads and writes.

use std::{
    fmt::Display,
    sync::{Arc, Weak},
};

use futures::{StreamExt, stream};
use parking_lot::Mutex;

use super::{Tracking, dependencies::Dependencies, read_index::ReadIndex, record::KindId};
use crate::{
    cache::hooks::{
        Extent, Informer,
        tracking::{Observer, Read, TaskContext, Until, UpdateTest},
    },
    controller::{error::Problem, signal::Signal},
    syntax::key::{Key, Span},
};

/// An object, with its kind.
pub(in crate::controller) type Written = (Arc<Informer>, Key);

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
            let (number, _old) = dependencies.read_index.lock().begin(key);
            (Arc::downgrade(dependencies), number)
        });
        Arc::new(Self {
            key: key.clone(),
            tracked,
            writes: Mutex::new(Some(Vec::new())),
        })
    }

    pub(in crate::controller) fn tracking(self: &Arc<Self>) -> Tracking {
        Tracking(TaskContext {
            observer: Some(self.clone()),
            tracks_reads: self.tracked.is_some(),
            tests: Vec::new(),
        })
    }

    /// Ends the reconcile, and returns the objects that it wrote.
    pub(in crate::controller) fn end(&self) -> Vec<Written> {
        if let Some((dependencies, number)) = self.dependencies()
            && let Some(record) = dependencies.read_index.lock().record(&self.key, number)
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
    fn note(&self, kind: &Arc<Informer>, add: impl FnOnce(&mut ReadIndex, (&Key, u64), KindId)) {
        let Some((dependencies, number)) = self.dependencies() else {
            return;
        };
        let mut read_index = dependencies.read_index.lock();
        if read_index.record(&self.key, number).is_some() {
            let kind = dependencies.kind_id(&mut read_index, kind);
            add(&mut read_index, (&self.key, number), kind);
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
            self.note(kind, |read_index, run, kind| {
                read_index.add(run, (kind, namespace), read, test)
            });
        }
    }

    fn wait(&self, kind: &Arc<Informer>, namespace: &str, until: Until) {
        let stamp = kind.read(|state| Extent::new(state, Span::of(namespace)).list_stamp());
        self.note(kind, |read_index, run, kind| {
            read_index.add_wait(run, kind, (until, namespace.into()), stamp);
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

    fn wrote(&self, kind: &Arc<Informer>, object: Key) {
        if let Some(writes) = &mut *self.writes.lock() {
            writes.push((kind.clone(), object));
        }
    }
}
