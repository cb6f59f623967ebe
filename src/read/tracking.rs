//! Tells the reconcile that a task belongs to what the task reads and writes.
//!
//! A read is noted *before* it is made. A change is then either seen by the read, or makes an event
//! that finds the note.

use std::{
    cell::RefCell,
    fmt::Display,
    sync::{Arc, Weak},
};

use futures::future::BoxFuture;

use crate::{
    error::Error,
    feed::Context,
    informer::{Extent, Held, Informer, InformerState, Shortfall, writes::Authorship},
    store::{Entry, Extractor},
    syntax::{
        key::Span,
        kind::ServedKind,
        selector::{FieldSelector, LabelSelector},
    },
};

/// In place of an owner's uid, this stands for the cache's list of kinds, on which every walk depends.
pub(crate) const KIND_LIST: &str = "";

tokio::task_local! {
    pub(crate) static TASK: TaskContext;
    static MAPPING: Mapping;
}

/// A call of a mapper.
struct Mapping {
    /// The primary kind of its controller.
    primary: Weak<Informer>,
    last_failure: RefCell<Option<Error>>,
}

/// Calls a mapper, and also gives the error of its last read that failed. Its queries of the primary
/// kind are about the objects that the controller has, whatever other replicas have or the rules
/// leave out.
pub(crate) fn as_mapper<T>(
    primary: Weak<Informer>,
    mapper: impl FnOnce() -> T,
) -> (T, Option<Error>) {
    let last_failure = RefCell::default();
    MAPPING.sync_scope(
        Mapping {
            primary,
            last_failure,
        },
        || {
            (
                mapper(),
                MAPPING.with(|mapping| mapping.last_failure.take()),
            )
        },
    )
}

pub(super) fn note_for_mapper(error: &Error) {
    // It fails outside a mapper.
    let _ = MAPPING.try_with(|mapping| mapping.last_failure.replace(Some(error.clone())));
}

/// Says whether an update from one version to another matters to a read.
pub(crate) type UpdateTest = Arc<dyn Fn(&Arc<Entry>, &Arc<Entry>) -> bool + Send + Sync>;

/// The objects that a read is about.
pub(crate) enum Read<'a> {
    Get(&'a str),
    Query {
        labels: &'a LabelSelector,
        fields: &'a FieldSelector,
        /// What must be among an extractor's values, or with `false` must not. The terms of `fields`
        /// that need an object's content are here too.
        terms: Vec<(&'a Extractor, bool, &'a str)>,
    },
}

/// A read that needs a watch of its own.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Wanted {
    pub(crate) kind: ServedKind,
    /// The number of the client that the read goes through.
    pub(crate) origin: usize,
    /// It is empty for all, and for a cluster-scoped kind.
    pub(crate) namespace: String,
    pub(crate) selection: Selection,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Selection {
    Name(String),
    Matching(LabelSelector, FieldSelector),
}

/// What a reconcile is to run again after, where no event would say that its read is outdated.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Until {
    /// The read failed, and the namespace can be read now.
    Readable,
    /// The cached client had to ask a server that was out of reach, and the branch follows it again, or
    /// turns out to be forbidden.
    InTouch,
    /// The server answered the read, and the namespace has been listed since. A list has no event for
    /// an object that came and went before it.
    Listed,
}

/// One reconcile. An empty namespace stands for the whole kind.
pub(crate) trait Observer: Send + Sync {
    fn read(
        &self,
        kind: &Arc<Informer>,
        namespace: &str,
        read: Read<'_>,
        test: Option<&UpdateTest>,
    );
    fn wait(&self, kind: &Arc<Informer>, namespace: &str, until: Until);
    /// No event may come when what was read changes. A miss is reported apart from the rest.
    fn uncovered(&self, kind: String, is_miss: bool, why: &dyn Display);
    /// No event may come when what was read changes, and that is no news to the user.
    fn unwatched(&self);
    /// Opens a watch in the cache that has this context.
    fn follow(&self, context: &Context, wanted: Wanted) -> BoxFuture<'static, Option<Held>>;
    /// A change of any object that has one of these owners counts, in the kinds that are followed. An
    /// empty uid stands for a change in which kinds the cache of `kind` has.
    fn owned_by(&self, kind: &Arc<Informer>, namespace: &str, uids: &[&str]);
    fn follow_kinds(&self, kinds: &[Arc<Informer>], namespace: &str);
    fn has_read(&self, kind: &Arc<Informer>) -> bool;
    fn authorship(&self) -> &Authorship;
}

#[derive(Clone, Default)]
pub(crate) struct TaskContext {
    pub(crate) observer: Option<Arc<dyn Observer>>,
    pub(crate) tracks_reads: bool,
    /// The last one for a kind counts.
    pub(crate) tests: Vec<(Arc<Informer>, UpdateTest)>,
}

/// Takes notes for the reconcile that this task belongs to.
pub(crate) struct Tracker<'a>(&'a dyn Observer, &'a TaskContext);

/// Calls `note` if this task's reads are tracked.
#[inline]
pub(crate) fn track(note: impl FnOnce(Tracker<'_>)) {
    // It fails outside a reconcile.
    let _ = TASK.try_with(|scope| {
        if let Some(observer) = scope.observer.as_deref().filter(|_| scope.tracks_reads) {
            note(Tracker(observer, scope));
        }
    });
}

/// Whether this task's reads are tracked.
pub(crate) fn is_tracked() -> bool {
    let mut is_tracked = false;
    track(|_| is_tracked = true);
    is_tracked
}

/// The watch that a tracked read needs, if it can have one. Once the read is noted on it, the record
/// holds it too.
pub(crate) async fn follow(context: &Context, wanted: Wanted) -> Option<Held> {
    let mut opening = None;
    track(|tracker| opening = Some(tracker.0.follow(context, wanted)));
    opening?.await
}

/// Makes a get of the server a tracked read, through a watch of its own, and says whether that has
/// worked. Call it before the get is sent.
pub(crate) async fn follow_get(
    context: &Context,
    (kind, origin): (ServedKind, usize),
    (namespace, name): (&str, &str),
) -> bool {
    let wanted = Wanted {
        kind,
        origin: context.origins.client_number(origin),
        namespace: namespace.to_owned(),
        selection: Selection::Name(name.to_owned()),
    };
    let Some((own, _hold)) = follow(context, wanted).await else {
        return false;
    };
    track(|tracker| {
        tracker.read(&own, namespace, Read::Get(name));
        tracker.wait(&own, namespace, Until::Listed);
        // If it is the watch of a list, the object may have left that before the read was noted.
        let covers = |state: &InformerState| {
            let span = Span::of(namespace);
            state.is_fresh(span)
                && !matches!(Extent::new(state, span).get(name), Err(Shortfall::Filter))
        };
        if !own.read(covers) {
            tracker.unwatched();
        }
    });
    true
}

/// Whether a mapper is searching for its controller's primary objects, which are of this kind.
pub(super) fn is_mapping_to(kind: &Arc<Informer>) -> bool {
    let is_it = |mapping: &Mapping| mapping.primary.as_ptr() == Arc::as_ptr(kind);
    MAPPING.try_with(is_it).unwrap_or(false)
}

/// For what the crate reads for its own purposes.
pub(crate) fn untracked<T>(read: impl FnOnce() -> T) -> T {
    TASK.sync_scope(TaskContext::default(), read)
}

/// The reconcile that this task belongs to.
pub(crate) fn observer() -> Option<Arc<dyn Observer>> {
    TASK.try_with(|scope| scope.observer.clone()).ok()?
}

/// A cluster-scoped kind ignores the namespace of a read.
fn stored<'a>(kind: &Informer, namespace: &'a str) -> &'a str {
    match kind.read(InformerState::is_namespaced) {
        true => namespace,
        false => "",
    }
}

impl Tracker<'_> {
    pub(crate) fn read(&self, kind: &Arc<Informer>, namespace: &str, read: Read<'_>) {
        let test = (self.1.tests.iter()).rfind(|(tested, _)| {
            Arc::ptr_eq(tested, kind) || tested.feeds.is_of_the_kind_of(&kind.feeds)
        });
        let test = test.map(|(_, test)| test);
        self.0.read(kind, stored(kind, namespace), read, test);
    }

    /// For [`Until::Listed`], call it before the read is sent to the server.
    pub(crate) fn wait(&self, kind: &Arc<Informer>, namespace: &str, until: Until) {
        self.0.wait(kind, stored(kind, namespace), until);
    }

    /// As [`wait`](Self::wait), if any reconcile of the controller has read the kind.
    pub(crate) fn wait_if_read(&self, kind: &Arc<Informer>, namespace: &str, until: Until) {
        if self.0.has_read(kind) {
            self.wait(kind, namespace, until);
        }
    }

    /// The read depends on which kinds there are in the cache of `kind`.
    pub(crate) fn kinds(&self, kind: &Arc<Informer>) {
        self.0.owned_by(kind, "", &[KIND_LIST]);
    }

    /// Call it for the kinds that a walk will go through, before [`owned_by`](Self::owned_by).
    pub(crate) fn follow_kinds(&self, kinds: &[Arc<Informer>], namespace: &str) {
        self.0.follow_kinds(kinds, namespace);
    }

    /// The read is of all objects that have one of these owners, on a walk from an object of `kind`.
    pub(crate) fn owned_by(&self, kind: &Arc<Informer>, namespace: &str, uids: &[&str]) {
        self.0.owned_by(kind, namespace, uids);
    }

    pub(crate) fn unwatched(&self) {
        self.0.unwatched();
    }

    pub(crate) fn uncovered(&self, kind: String, why: &dyn Display) {
        self.0.uncovered(kind, false, why);
    }

    /// For an object that does not exist, under rules that may not select it when it does. Most
    /// reconcilers that create children make such reads, which must not hide the report of another.
    pub(crate) fn uncovered_miss(&self, kind: String, object: &dyn Display) {
        let why =
            format!("{object} is missing, and its creation counts only if the rules select it");
        self.0.uncovered(kind, true, &why);
    }

    pub(crate) fn failed(&self, kind: &Arc<Informer>, namespace: &str, error: &Error) {
        match error {
            // These are about one object, whose next version makes an event, or about the call.
            Error::Decode { .. }
            | Error::MetadataOnly { .. }
            | Error::Unusable { .. }
            | Error::Selector(_)
            | Error::Path(_)
            | Error::NoSuchIndex { .. }
            | Error::NamespaceRequired { .. }
            | Error::Closed => {}
            Error::NotSynced { .. }
            | Error::TooStale { .. }
            | Error::Unidentified { .. }
            | Error::NotInstalled { .. } => self.wait(kind, namespace, Until::Readable),
            _ => {
                self.uncovered(kind.read(InformerState::label), error);
                // A reader of another API version fails though the branch can be read, and would be
                // run again at once.
                if !kind.read(|state| state.availability(Span::of(namespace)).is_readable()) {
                    self.wait(kind, namespace, Until::Readable);
                }
            }
        }
    }
}
