//! The versions that merging took out of a subscriber's events, for a subscriber that asks.

use std::sync::Arc;

use indexmap::IndexMap;

use super::Entry;

/// Tells which skipped versions a subscriber needs: one for each fingerprint, and none that has no
/// fingerprint. It runs under the queue's lock.
pub(crate) type Fingerprint = Box<dyn Fn(&Arc<Entry>) -> Option<u64> + Send>;

pub(super) struct Skipped {
    fingerprint: Fingerprint,
    versions: IndexMap<u64, Arc<Entry>, foldhash::fast::RandomState>,
    /// How many more bytes of entries may be kept.
    room: usize,
}

impl Skipped {
    pub(super) fn new(fingerprint: Fingerprint, room: usize) -> Self {
        Self {
            fingerprint,
            versions: IndexMap::default(),
            room,
        }
    }

    /// Keeps a skipped version. Returns `false` if the subscriber needs it and there is no room for
    /// it.
    pub(super) fn keep(&mut self, version: &Arc<Entry>) -> bool {
        let needed = (self.fingerprint)(version).filter(|new| !self.versions.contains_key(new));
        let Some(fingerprint) = needed else {
            return true;
        };
        let Some(room) = self.room.checked_sub(version.size()) else {
            return false;
        };
        self.room = room;
        self.versions.insert(fingerprint, version.clone());
        true
    }

    pub(super) fn take(&mut self) -> Option<Arc<Entry>> {
        let Some((_, version)) = self.versions.pop() else {
            self.versions.shrink_to_fit();
            return None;
        };
        self.room += version.size();
        Some(version)
    }
}
