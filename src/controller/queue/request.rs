//! Why an object is to be reconciled, and how soon.

use std::{fmt, sync::Arc};

use super::loops::{FRESH, ROUTINE};
use crate::controller::HoldReason;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(in crate::controller) enum Priority {
    /// For work that comes in bulk and tells of no change, such as a first list or a resync.
    #[default]
    Low,
    High,
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::controller) enum Cause {
    FirstList,
    Added,
    Updated,
    Resync,
    /// A related object, which is named here, has changed.
    Related(Arc<str>),
    Outside,
    All,
    /// This replica has come to hold the object.
    TakenOver,
    /// A trigger that had to wait, or a read that nothing watches.
    Deferred,
    Requeue,
    Retry,
}

/// What a trigger may cut short after a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Force {
    /// The object's own write cuts nothing short.
    OwnWrite,
    /// A resync cuts the delay of an error policy short, but not a back-off or a final error.
    Resync,
    Full,
}

/// All the triggers that one reconcile will answer, merged into one.
#[derive(Debug, Clone)]
pub(super) struct Request {
    pub(super) cause: Cause,
    pub(super) priority: Priority,
    pub(super) force: Force,
    pub(super) depth: u8,
    /// It answers a change, and not only a timer or routine work.
    pub(super) is_change: bool,
    /// The delay after a failure has passed. This stays set when other triggers are merged in.
    pub(super) is_retry: bool,
}

impl Request {
    pub(super) fn new(cause: Cause, priority: Priority) -> Self {
        Self {
            is_retry: cause == Cause::Retry,
            is_change: priority == Priority::High
                && !matches!(cause, Cause::Requeue | Cause::Retry),
            force: match cause {
                Cause::Resync => Force::Resync,
                _ => Force::Full,
            },
            depth: ROUTINE,
            cause,
            priority,
        }
    }

    /// Whether this request should wake an object that was parked for `reason`.
    pub(super) fn ends(&self, reason: HoldReason) -> bool {
        reason != HoldReason::FinalError || self.force == Force::Full
    }

    /// Adds a later request to this one. The first cause of the highest priority is kept, but any
    /// other cause beats a resync.
    pub(super) fn merge(&mut self, later: Self) {
        let is_better = later.priority > self.priority || self.cause == Cause::Resync;
        if is_better && later.cause != Cause::Resync {
            self.cause = later.cause;
        }
        self.priority = self.priority.max(later.priority);
        self.force = self.force.max(later.force);
        // What follows from an outside change must not wait, and routine work must not hide a loop.
        self.depth = match self.depth.min(later.depth) {
            fresh @ ..=FRESH => fresh,
            _ => self.depth.max(later.depth),
        };
        self.is_change |= later.is_change;
        self.is_retry |= later.is_retry;
    }
}

/// A [`Request`] without its cause, which fits into a timer.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Deferred(Priority, Force, u8, bool);

impl From<Request> for Deferred {
    fn from(request: Request) -> Self {
        Self(
            request.priority,
            request.force,
            request.depth,
            request.is_change,
        )
    }
}

impl From<Deferred> for Request {
    fn from(Deferred(priority, force, depth, is_change): Deferred) -> Self {
        Self {
            force,
            depth,
            is_change,
            ..Self::new(Cause::Deferred, priority)
        }
    }
}

/// Where kube-runtime has the same cause, this prints the same words, so that log queries carry
/// over.
impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FirstList => "first list",
            Self::Added => "object added",
            Self::Updated => "object updated",
            Self::Resync => "resync",
            Self::Related(object) => return write!(f, "related object updated: {object}"),
            Self::Outside => "outside trigger",
            Self::All => "bulk reconcile requested",
            Self::TakenOver => "taken over by this replica",
            Self::Deferred => "deferred trigger",
            Self::Requeue => "reconciler requested retry",
            Self::Retry => "error policy requested retry",
        })
    }
}
