//! What a feed must not undo.
//!
//! A feed's own events come in order, but the table may hear of an object earlier from elsewhere:
//! from the feed that this one is taking over from, from another of its watches, or from a user who
//! has written the object. A mark keeps older news from overwriting that.

use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;

use crate::store::{ObjectKey, Version};

/// The server may have sent the deletion before the mark was made, and then no event clears it.
const DELETION_LIFE: Duration = Duration::from_secs(10 * 60);

#[derive(Default)]
pub(crate) struct VersionFloors {
    /// The oldest version that may still be applied.
    oldest: HashMap<ObjectKey, Version>,
    /// The uid of an object that the server has accepted a delete for, and until when to mind it.
    deleted: HashMap<ObjectKey, (u64, Instant)>,
    len_after_sweep: usize,
    /// The server has reached the version just before this one. A list that begins later and is
    /// older shows a restore, after which the marks are false.
    pub(crate) horizon: Option<Version>,
}

fn key(namespace: &str, name: &str) -> ObjectKey {
    (namespace.into(), name.into())
}

impl VersionFloors {
    pub(crate) fn raise(&mut self, namespace: &str, name: &str, version: Version) {
        let oldest = self.oldest.entry(key(namespace, name)).or_insert(version);
        *oldest = version.max(*oldest);
        self.horizon = self.horizon.max(Some(version));
    }

    /// As [`raise`](Self::raise), for a version that the server has sent.
    pub(crate) fn raise_to_seen(&mut self, namespace: &str, name: &str, version: Version) {
        self.raise(namespace, name, version);
        self.horizon = self.horizon.max(Some(version.next()));
    }

    pub(crate) fn note_deleted(&mut self, namespace: &str, name: &str, uid: u64) {
        self.deleted
            .insert(key(namespace, name), (uid, Instant::now() + DELETION_LIFE));
    }

    /// Whether the table knows of something later than `version` for this name.
    pub(crate) fn is_past(&self, namespace: &str, name: &str, version: Option<Version>) -> bool {
        !self.oldest.is_empty()
            && version.is_some_and(|version| {
                self.oldest
                    .get(&key(namespace, name))
                    .is_some_and(|oldest| version < *oldest)
            })
    }

    pub(crate) fn is_deleted(&self, namespace: &str, name: &str, uid: u64) -> bool {
        !self.deleted.is_empty()
            && self
                .deleted
                .get(&key(namespace, name))
                .is_some_and(|deleted| deleted.0 == uid)
    }

    /// Forgets what the feed has passed. Unless `now` is set, only once that is worth a pass.
    pub(crate) fn sweep(&mut self, progress: Option<Version>, now: bool) {
        let len = self.oldest.len() + self.deleted.len();
        if len == 0 || !(now || len > 2 * self.len_after_sweep + 16) {
            return;
        }
        let now = Instant::now();
        self.oldest
            .retain(|_, oldest| progress.is_none_or(|passed| passed.next() < *oldest));
        self.deleted.retain(|_, (_, until)| now < *until);
        self.oldest.shrink_to_fit();
        self.deleted.shrink_to_fit();
        self.len_after_sweep = self.oldest.len() + self.deleted.len();
    }
}
