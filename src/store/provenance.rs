//! What all the entries that one rule has made have in common.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use super::{Gauge, HiddenFields, StubForm};
use crate::config::Transform;

/// What was done to an object on its way in. It stays with the entry, since the rule of its
/// namespace may have changed by the time that it is read.
#[derive(Default)]
pub(crate) struct Provenance {
    pub(crate) api_version: String,
    pub(crate) transform: Transform,
    pub(crate) hidden: HiddenFields,
    pub(crate) metadata_only: bool,
    /// The object came from a user's source, which may have left out or changed anything.
    pub(crate) second_hand: bool,
    /// Decoded copies of the object are kept for good, outside the budget.
    pub(crate) pinned: bool,
    /// It is set if the entries are stubs.
    pub(crate) stub: Option<StubForm>,
    /// That of the objects as the server sent them, if those may be kept beside the entries.
    pub(crate) of_bodies: Option<Arc<Provenance>>,
    /// A transform's function has turned out to change more than metadata, so no body is kept.
    pub(crate) hides_content: AtomicBool,
    pub(crate) gauge: Arc<Gauge>,
}

impl Provenance {
    pub(crate) fn keeps_bodies(&self) -> bool {
        self.of_bodies.is_some() && !self.hides_content.load(Relaxed)
    }
}
