//! What an applier remembers of one object from call to call.

use crate::apply::{Applied, Fingerprint};

/// What earlier applies of one object have shown. Each array has one entry for the object and one
/// for its status.
#[derive(Default)]
pub(super) struct Lessons {
    pub(super) latest: [Option<Box<Lesson>>; 2],
    /// The fingerprint of the differences for which a take-over had to be undone. It is not tried
    /// again for those: that would write twice in every reconcile, and each write would trigger
    /// another.
    pub(super) undone: [Option<Box<Fingerprint>>; 2],
}

#[derive(Clone)]
pub(super) struct Lesson {
    /// While the object is at this resource version, an apply with the fingerprint `intent` changes
    /// nothing, and gets `answer`.
    pub(super) version: Box<str>,
    pub(super) intent: Fingerprint,
    pub(super) answer: Applied,
    /// The fingerprint of the differences that were still there after our write. They are the
    /// server's doing, so they are no reason to write again.
    pub(super) residue: Option<Fingerprint>,
}
