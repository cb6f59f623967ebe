//! What reaches the work queue apart from the primary kind's events.

use std::{collections::HashSet, time::Duration};

use futures::stream::BoxStream;

use super::{
    error::Problem,
    queue::{Cause, Priority, Reason},
};
use crate::{cache::hooks::writes::Change, syntax::key::Key};

pub(super) type Signals = BoxStream<'static, Signal>;

/// One reason to reconcile some objects.
pub(super) struct Triggers {
    pub(super) objects: Vec<Key>,
    pub(super) reason: Reason,
    /// The write behind it, if it is known.
    pub(super) change: Option<Change>,
    /// The objects have read what has changed.
    pub(super) is_read: bool,
    /// Further readers, which are spread over this much time.
    pub(super) paced: (Vec<Key>, Duration),
}

impl Triggers {
    pub(super) fn new(objects: Vec<Key>, cause: Cause, priority: Priority) -> Self {
        Self {
            objects,
            reason: Reason::new(cause, priority),
            change: None,
            is_read: false,
            paced: Default::default(),
        }
    }
}

/// A message for the work queue that does not come from the primary kind's events.
pub(super) enum Signal {
    Reconcile(Triggers),
    ReconcileAll,
    /// Like `ReconcileAll`, but it skips the objects that a resync skips.
    ResyncAll,
    /// Triggers all objects in these namespaces.
    ReconcileIn(HashSet<String>, Cause),
    HealthChanged,
    Report(Problem),
}
