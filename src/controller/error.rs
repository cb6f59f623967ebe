//! What a controller reports on its stream of results.

use std::{convert::Infallible, time::Duration};

use kube::core::DynamicObject;

use super::ObjectRef;
use crate::ObjectName;

pub(super) type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// What went wrong in a controller whose reconciler fails with `E`. The stream goes on after it.
///
/// The `ObjectRef` of a reconcile has the object's uid and resource version, so an Event can be
/// published from it.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The reconciler returned an error, and the error policy has decided what follows.
    #[error("reconciler for object {1} failed: {0}")]
    ReconcilerFailed(#[source] E, Box<ObjectRef<DynamicObject>>),
    /// The reconciler or the error policy panicked. The object is tried again with back-off. The
    /// panic's message may quote the object, so it is left to the panic hook.
    #[error("reconciler for object {object} panicked")]
    #[non_exhaustive]
    Panicked {
        /// The object.
        object: Box<ObjectRef<DynamicObject>>,
    },
    /// A mapper failed or panicked. It is called again with back-off, and if that does not help
    /// within seconds, all objects are reconciled.
    #[error("mapper for {object} failed: {source}")]
    #[non_exhaustive]
    MapperFailed {
        /// The object that it was given.
        object: ObjectName,
        /// What it said.
        source: BoxError,
    },
    /// An object could not be read, and is tried again when it changes. Or one of the controller's
    /// kinds cannot be listed or watched, which is reported every 30 s while it lasts.
    ///
    /// If the error is [`Closed`](crate::Error::Closed), a cache was dropped before the controller
    /// was given its reader. The controller shuts down if that was the cache of its primary kind.
    ///
    /// A primary object that does not decode gets its new try whatever the predicate says, and a
    /// mapper is not called for such a version. A branch that has failed or is stale gives
    /// `NotSynced` or `Request`, and the objects that need it wait.
    #[error(transparent)]
    Cache(crate::Error),
    /// The reconciler ran past the [time-out](super::Controller::timeout) and was stopped. The
    /// object is tried again with back-off.
    #[error("reconciler for object {object} timed out after {after:?}")]
    #[non_exhaustive]
    TimedOut {
        /// The object.
        object: Box<ObjectRef<DynamicObject>>,
        /// The time-out.
        after: Duration,
    },
    /// A mapper or an outside trigger named an object of a namespaced kind without its namespace.
    /// Nothing is reconciled for it.
    #[error("a trigger named {object} without a namespace; give its ObjectRef one with `within`")]
    #[non_exhaustive]
    NamespaceMissing {
        /// What it named.
        object: Box<ObjectRef<DynamicObject>>,
    },
    /// A stream that was given to `reconcile_on` or `reconcile_all_on` panicked. It is not polled
    /// again, and the other triggers go on.
    #[error("a stream of outside triggers panicked, and has ended")]
    #[non_exhaustive]
    TriggerPanicked {},
    /// Under [`track_reads`](super::Controller::track_reads), a reconcile read something that the
    /// cache does not cover, so the object is reconciled every few minutes instead. The read itself is not affected.
    /// This comes once for each kind, and once more if a get misses under a selector.
    #[error(
        "a read of {kind} cannot be tracked: {reason}; cache what was read, allow a watch of \
         it (the rights to list and watch, and room under Limits::read_watches), or read it under \
         Tracking::off()"
    )]
    #[non_exhaustive]
    Untracked {
        /// The kind, as kubectl names it.
        kind: String,
        /// Why the cache does not cover the read.
        reason: String,
    },
    /// The primary kind is cluster-scoped, and another of the controller's kinds is shared out among
    /// replicas. An object's holder then neither reads nor hears of what is in the others'
    /// namespaces. Reconciles go on, and this comes once for each kind.
    #[error(
        "a controller of a cluster-scoped kind sees only this replica's share of {kind}, so lists \
         fail and triggers are lost; cache that kind with Rule::every_replica()"
    )]
    #[non_exhaustive]
    SharedOut {
        /// The kind that is shared out, as kubectl names it.
        kind: String,
    },
    /// An object's reconciles keep triggering each other, through their own writes or another
    /// process's answers. Such triggers now wait ever longer, up to five minutes. This comes once for
    /// each object whose changes keep a loop going.
    ///
    /// # When a loop is slowed
    ///
    /// This holds for every sort of trigger, with or without tracked reads:
    ///
    /// - Reconciles of one cache that trigger each other, in one controller or several, are slowed
    ///   after eight writes in a row, of which each led to the next.
    /// - If another process or replica keeps answering a reconcile's writes to an object, they are
    ///   slowed after eight rounds. An answer changes the same fields, or others within ten
    ///   seconds.
    /// - If an object keeps changing within two seconds of its readers' reconciles, as when they
    ///   write it through a plain client, they are slowed after 256 changes.
    ///
    /// Each further trigger then waits: for 1, 2, 4, 16, 64 and 256 seconds, and from then on for
    /// five minutes. So a chain of 20 steps would take over half an hour. The loop is logged and
    /// reported at the wait of 16 seconds, or of 64 if the other writer is not known.
    /// [`Stats::looping`](super::Stats::looping) counts the objects that are slowed.
    ///
    /// An outside change gets through at once, and starts the count afresh. A new spec that follows
    /// a status is always an outside change, and so is the first change of any field. An input that
    /// is merely busy goes on changing while its readers wait, so they do not wait longer. After
    /// 256 changes with no break of ten seconds, they run once a second. In a loop of the third
    /// sort, an outside change cannot be told apart if it comes within two seconds of the loop's
    /// own reconcile, and waits with it.
    ///
    /// Several loops that cross between processes, such as the members of a sharded group, may
    /// never fall silent together. They can then pass for a busy input, go on at a few reconciles a
    /// second, and go unreported.
    #[error(
        "{object} is reconciled in a loop, and is slowed down: {changed} keeps being changed by \
         {}; write only what differs, and no time of day",
        match writer { Some(writer) => format!("reconciles of {writer}"), None => "another writer in answer".to_owned() }
    )]
    #[non_exhaustive]
    Loop {
        /// The object that is reconciled.
        object: Box<ObjectRef<DynamicObject>>,
        /// What it reads, owns or watches, or the object itself.
        changed: ObjectName,
        /// The object whose reconcile made the last change. It is `None` for another process, or a
        /// client that the cache does not know.
        writer: Option<Box<ObjectRef<DynamicObject>>>,
    },
    /// An object has left the cache's scope or the controller's slice while it had finalizers. It is
    /// not reconciled again, so a finalizer of this controller's will hold up its deletion. After
    /// an outage, an object that was deleted under a selector looks the same.
    ///
    /// This is also logged. It does not come if a selector drops an object that is already
    /// terminating. A namespace that is selected by label keeps its labels while it is being
    /// deleted, so it stays in scope until it is gone.
    #[error(
        "{object} is no longer in scope, and last had the finalizers {finalizers:?}; if it still \
         exists and one is this controller's, bring it back into scope or remove that by hand"
    )]
    #[non_exhaustive]
    LeftWithFinalizers {
        /// The object.
        object: ObjectName,
        /// All that it had when it was last seen.
        finalizers: Vec<String>,
    },
}

/// An error that does not come from the reconciler, and so needs no type for the reconciler's
/// errors.
pub(super) type Problem = Error<Infallible>;

impl Problem {
    pub(super) fn widen<E>(self) -> Error<E> {
        match self {
            Self::Panicked { object } => Error::Panicked { object },
            Self::MapperFailed { object, source } => Error::MapperFailed { object, source },
            Self::Cache(error) => Error::Cache(error),
            Self::TimedOut { object, after } => Error::TimedOut { object, after },
            Self::NamespaceMissing { object } => Error::NamespaceMissing { object },
            Self::TriggerPanicked {} => Error::TriggerPanicked {},
            Self::Untracked { kind, reason } => Error::Untracked { kind, reason },
            Self::SharedOut { kind } => Error::SharedOut { kind },
            Self::Loop {
                object,
                changed,
                writer,
            } => Error::Loop {
                object,
                changed,
                writer,
            },
            Self::LeftWithFinalizers { object, finalizers } => {
                Error::LeftWithFinalizers { object, finalizers }
            }
        }
    }
}
