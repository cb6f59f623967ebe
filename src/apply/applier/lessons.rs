//! What an applier remembers of one object from call to call.

use crate::apply::{Applied, Fingerprint};

/// What the server taught us. Each array has a place for the object and one for its status.
#[derive(Default)]
pub(super) struct Lessons {
    pub(super) latest: [Option<Box<Lesson>>; 2],
    /// The differences for which a take-over had to be undone. To try it on every pass would write
    /// twice on each, and each write triggers a pass.
    pub(super) undone: [Option<Box<Fingerprint>>; 2],
}

#[derive(Clone)]
pub(super) struct Lesson {
    /// At this version of the object, this intent changes nothing, and gets this answer.
    pub(super) version: Box<str>,
    pub(super) intent: Fingerprint,
    pub(super) answer: Applied,
    /// The differences that were still there after our write, and so are no reason for another.
    pub(super) residue: Option<Fingerprint>,
}
