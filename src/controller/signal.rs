//! What reaches the work queue apart from the primary kind's events.

use std::collections::HashSet;

use futures::stream::BoxStream;

use super::{
    error::Problem,
    queue::{Cause, Priority},
};
use crate::syntax::key::Key;

pub(super) type Signals = BoxStream<'static, Signal>;

/// A message for the work queue that does not come from the primary kind's events.
pub(super) enum Signal {
    Reconcile {
        objects: Vec<Key>,
        cause: Cause,
        priority: Priority,
    },
    ReconcileAll,
    /// Like `ReconcileAll`, but it skips the objects that a resync skips.
    ResyncAll,
    /// Triggers all objects in these namespaces.
    ReconcileIn(HashSet<String>, Cause),
    HealthChanged,
    Report(Problem),
}
