//! The observer to which one reconcile reports its reads and writes.

use std::{
    fmt::Display,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures::{StreamExt, future::BoxFuture, stream};

use super::{Tracking, dependencies::Dependencies, read_index::ReadIndex, record::KindId};
use crate::{
    Cache,
    cache::hooks::{
        Context, Extent, Held, Informer,
        tracking::{Observer, Read, TaskContext, Until, UpdateTest, Wanted},
        writes::{Author, Authorship, Writings},
    },
    controller::{
        error::Problem,
        queue::{Cause, Priority},
        signal::{Signal, Triggers},
    },
    syntax::key::{Key, Span},
};

/// A read that nothing watches is made again after three quarters of this time, or up to all of it.
const RECHECK: Duration = Duration::from_secs(240);

/// One reconcile. A task that it has spawned may keep this for longer than the controller runs.
pub(in crate::controller) struct Run {
    key: Key,
    /// Where reads are recorded, and this reconcile's number there. It is `None` if reads are not
    /// tracked.
    tracked: Option<(Weak<Dependencies>, u64)>,
    authorship: Authorship,
    has_unwatched_read: AtomicBool,
}

impl Run {
    /// Starts to observe a reconcile, and empties the record of the object's last one.
    pub(in crate::controller) fn begin(
        author: Author,
        into: Option<&Arc<Dependencies>>,
    ) -> Arc<Self> {
        let key = author.object.clone();
        let tracked = into.map(|dependencies| {
            let (number, _old) = dependencies.read_index.lock().begin(&key);
            (Arc::downgrade(dependencies), number)
        });
        Arc::new(Self {
            key,
            tracked,
            authorship: Authorship::new(author),
            has_unwatched_read: AtomicBool::new(false),
        })
    }

    pub(in crate::controller) fn tracking(self: &Arc<Self>) -> Tracking {
        Tracking(TaskContext {
            observer: Some(self.clone()),
            tracks_reads: self.tracked.is_some(),
            tests: Vec::new(),
        })
    }

    /// Ends the reconcile, and returns what it wrote.
    pub(in crate::controller) fn end(&self, has_succeeded: bool) -> Writings {
        if let Some((dependencies, number)) = self.dependencies()
            && let Some(record) = dependencies.read_index.lock().record(&self.key, number)
        {
            record.finish(has_succeeded);
        }
        self.authorship.end()
    }

    fn dependencies(&self) -> Option<(Arc<Dependencies>, u64)> {
        let (dependencies, number) = self.tracked.as_ref()?;
        Some((dependencies.upgrade()?, *number))
    }

    fn send(&self, signal: Signal) {
        if let Some((dependencies, _)) = self.dependencies() {
            let _ = (dependencies.intake).unbounded_send(stream::iter([signal]).boxed());
        }
    }

    /// Calls `add` unless the object has gone, or its next reconcile is due or has begun.
    fn note(&self, kind: &Arc<Informer>, add: impl FnOnce(&mut ReadIndex, (&Key, u64), KindId)) {
        let Some((dependencies, number)) = self.dependencies() else {
            return;
        };
        let hold = kind.hold();
        if hold.is_none() && kind.users.is_some() {
            return self.unwatched();
        }
        let mut read_index = dependencies.read_index.lock();
        if let Some(record) = read_index.record(&self.key, number) {
            hold.into_iter().for_each(|hold| record.add_hold(hold));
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
            self.note(kind, |read_index, run, id| {
                read_index.kinds[id].note_coverage(kind, namespace);
                read_index.add(run, (id, namespace), read, test)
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
        self.unwatched();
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
            self.send(Signal::Report(Problem::Untracked { kind, reason }));
        }
    }

    fn unwatched(&self) {
        if !self.has_unwatched_read.swap(true, Relaxed) {
            let mut recheck = Triggers::new(vec![self.key.clone()], Cause::Deferred, Priority::Low);
            recheck.reason.delay = RECHECK.mul_f64(1.0 - fastrand::f64() / 4.0);
            self.send(Signal::Reconcile(recheck));
        }
    }

    fn follow(&self, context: &Context, wanted: Wanted) -> BoxFuture<'static, Option<Held>> {
        let cache = Cache::with_context(context);
        Box::pin(async move { cache?.watch_for_read(&wanted).await })
    }

    fn owned_by(&self, kind: &Arc<Informer>, namespace: &str, uids: &[&str]) {
        self.note(kind, |read_index, run, id| {
            uids.iter()
                .for_each(|uid| read_index.add_owner(run, (id, namespace), uid));
        });
        if let Some((dependencies, _)) = self.dependencies() {
            dependencies.follow_kind_changes(kind);
        }
    }

    fn follow_kinds(&self, kinds: &[Arc<Informer>], namespace: &str) {
        if let Some((dependencies, _)) = self.dependencies() {
            let mut read_index = dependencies.read_index.lock();
            for kind in kinds {
                let id = dependencies.kind_id(&mut read_index, kind);
                read_index.kinds[id].note_coverage(kind, namespace);
            }
        }
    }

    fn has_read(&self, kind: &Arc<Informer>) -> bool {
        (self.dependencies()).is_some_and(|(all, _)| all.read_index.lock().kind_id(kind).is_some())
    }

    fn authorship(&self) -> &Authorship {
        &self.authorship
    }
}
