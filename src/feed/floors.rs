//! Where the table is ahead of a feed's watches.
//!
//! A watch's own events come in order, but the table may hear of an object earlier from elsewhere:
//! from a list of its namespace alone, from the feed that this one is taking over from, from another
//! of its watches, or from a user who has written the object. A floor keeps older news from
//! overwriting that.

use std::{sync::Arc, time::Duration};

use foldhash::HashMap;
use tokio::time::Instant;

use crate::{
    store::{Sweeps, Version},
    syntax::key::Key,
};

/// How long a deletion is remembered. Its event may have come before it was noted, and then nothing
/// else clears the note.
const DELETION_LIFE: Duration = Duration::from_secs(10 * 60);

/// What a floor does with news of exactly its own version. Older news is always kept out.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum AtFloor {
    /// The feed has yet to apply that version, so news of it is let in.
    Awaited,
    /// The feed has applied that version, so an event with it is a repeat. A list is let in: it may
    /// be made under a new rule, and no event will bring the object again.
    Applied,
    /// The object is known to be gone by a later version, so lists are kept out too.
    Hidden,
}

#[derive(Default)]
pub(crate) struct VersionFloors {
    objects: HashMap<Key, (Version, AtFloor)>,
    /// The version at which a namespace was listed apart from the rest.
    namespaces: HashMap<Arc<str>, Version>,
    /// The uid of each object that the server has accepted a delete for, and when that note
    /// expires.
    deleted: HashMap<Key, (u64, Instant)>,
    sweeps: Sweeps,
}

impl VersionFloors {
    pub(super) fn raise(&mut self, namespace: &str, name: &str, to: (Version, AtFloor)) {
        let floor = self.objects.entry(Key::new(namespace, name)).or_insert(to);
        *floor = to.max(*floor);
    }

    pub(super) fn note_listed(&mut self, namespace: &Arc<str>, version: Version) {
        self.namespaces.insert(namespace.clone(), version);
    }

    pub(crate) fn note_deleted(&mut self, namespace: &str, name: &str, uid: u64) {
        let until = Instant::now() + DELETION_LIFE;
        self.deleted.insert(Key::new(namespace, name), (uid, until));
    }

    pub(crate) fn listed_at(&self, namespace: &str) -> Option<Version> {
        self.namespaces.get(namespace).copied()
    }

    /// Whether an event of this version would bring nothing new for this name.
    pub(crate) fn is_past(&self, namespace: &str, name: &str, version: Option<Version>) -> bool {
        self.is_above(namespace, name, version, AtFloor::Awaited)
    }

    /// Whether the table knows of something later for this name than a list of this version does.
    pub(crate) fn is_past_list(&self, namespace: &str, name: &str, list: Option<Version>) -> bool {
        self.is_above(namespace, name, list, AtFloor::Applied)
    }

    fn is_above(&self, namespace: &str, name: &str, version: Option<Version>, at: AtFloor) -> bool {
        !self.objects.is_empty()
            && version.is_some_and(|version| {
                let floor = self.objects.get(&Key::new(namespace, name));
                floor.is_some_and(|floor| (version, at) < *floor)
            })
    }

    pub(crate) fn is_deleted(&self, namespace: &str, name: &str, uid: u64) -> bool {
        !self.deleted.is_empty()
            && (self.deleted.get(&Key::new(namespace, name)))
                .is_some_and(|deleted| deleted.0 == uid)
    }

    /// The latest version that has been kept out of a list, for the watch to bring.
    pub(super) fn latest_awaited(&self) -> Option<Version> {
        let awaited = self
            .objects
            .values()
            .filter(|(_, at)| *at == AtFloor::Awaited);
        awaited.map(|(version, _)| *version).max()
    }

    fn len(&self) -> usize {
        self.objects.len() + self.namespaces.len() + self.deleted.len()
    }

    /// Forgets the floors that every watch has passed. Unless `now` is set, it waits until there
    /// are enough to be worth the work.
    pub(super) fn sweep(&mut self, applied: Option<Version>, now: bool) {
        if self.len() == 0 || !(now || self.sweeps.is_due(self.len())) {
            return;
        }
        let now = Instant::now();
        self.objects.retain(|_, floor| applied < Some(floor.0));
        self.namespaces.retain(|_, listed| applied < Some(*listed));
        self.deleted.retain(|_, (_, until)| now < *until);
        self.objects.shrink_to_fit();
        self.namespaces.shrink_to_fit();
        self.deleted.shrink_to_fit();
        self.sweeps.note_done(self.len());
    }
}
