//! The one record of how far a feed has got.

use std::sync::Arc;

use super::floors::{AtFloor, VersionFloors};
use crate::store::Version;

#[derive(Default)]
pub(crate) struct Progress {
    /// For each watch, the version to go on from, as the server wrote it and as a number.
    cursors: Vec<(String, Option<Version>)>,
    /// Every change up to this version is in the table.
    applied: Option<Version>,
    /// The cursors have passed deletes that are not confirmed yet, so `applied` is held back until
    /// they are.
    is_held: bool,
    /// The latest version that the server is known to have had. A consistent read that begins later
    /// and is older shows that etcd was restored, after which all of this record is false.
    reached: Option<Version>,
    /// Floors have kept some objects out of a list. The watch will have brought them once it
    /// reaches this version.
    owed: Option<Version>,
    pub(crate) floors: VersionFloors,
}

impl Progress {
    pub(super) fn applied(&self) -> Option<Version> {
        self.applied
    }

    /// Every change to the namespace up to this version is in the table.
    pub(crate) fn applied_in(&self, namespace: &str) -> Option<Version> {
        self.applied.max(self.floors.listed_at(namespace))
    }

    /// Whether the namespace may lack objects that a floor has kept out of its list. The floor may
    /// come from a narrower rule than the list's, under which the object had no place in the table.
    pub(crate) fn owes_objects(&self, namespace: &str) -> bool {
        self.applied_in(namespace) < self.owed
    }

    /// Whether the server gives its lists a version that can be compared with others.
    pub(super) fn is_versioned(&self) -> bool {
        self.applied.is_some()
    }

    /// Whether its last list had a version to watch from.
    pub(crate) fn is_resumable(&self) -> bool {
        self.cursors
            .first()
            .is_some_and(|cursor| !cursor.0.is_empty())
    }

    /// Whether the table has what an event of this version would bring, or something later.
    pub(crate) fn has_passed(&self, namespace: &str, name: &str, version: Option<Version>) -> bool {
        version.is_some() && version <= self.floors.listed_at(namespace)
            || self.floors.is_past(namespace, name, version)
    }

    /// Whether the table has all that each watch has up to `version`, apart from those `excused`.
    pub(super) fn has_reached(&self, version: Version, excused: &[bool]) -> bool {
        let mut cursors = self.cursors.iter().zip(excused);
        !self.is_held
            && cursors.all(|(cursor, is_excused)| *is_excused || cursor.1 >= Some(version))
    }

    pub(super) fn reached(&self) -> Option<Version> {
        self.reached
    }

    pub(super) fn cursors(&self) -> Vec<String> {
        self.cursors.iter().map(|cursor| cursor.0.clone()).collect()
    }

    pub(super) fn note_reached(&mut self, version: Option<Version>) {
        self.reached = self.reached.max(version);
    }

    /// Clears the record for a new list. Only `owed` may stay, since the table lacks those objects
    /// until the list is committed.
    pub(crate) fn begin_list(&mut self) {
        *self = Self {
            owed: self.owed.filter(|owed| self.applied < Some(*owed)),
            ..Self::default()
        };
    }

    /// Notes a full list. The record was cleared when that began, since a consistent list is newer
    /// than all that was known before it, or else etcd was restored.
    pub(crate) fn note_listed(&mut self, version: String, watches: usize) {
        self.applied = Version::parse(&version);
        self.cursors = vec![(version, self.applied); watches];
        self.note_reached(self.applied);
        self.owed = self.floors.latest_awaited().filter(|_| self.is_versioned());
    }

    pub(crate) fn note_namespace_listed(&mut self, namespace: &Arc<str>, version: Version) {
        self.floors.note_listed(namespace, version);
        let awaited = self.floors.latest_awaited();
        self.owed = self.owed.max(awaited.filter(|awaited| *awaited > version));
        self.note_reached(Some(version));
    }

    /// Puts a floor on one object, so that news older than `version` is ignored. The server must
    /// have reached that version.
    pub(crate) fn keep_out(&mut self, namespace: &str, name: &str, version: Version, at: AtFloor) {
        self.floors.raise(namespace, name, (version, at));
        self.note_reached(Some(version));
    }

    /// Moves one watch's cursor on, and says whether the version is a new one. After a list that
    /// had no version, the versions of events have no order, and a watch cannot resume from them.
    pub(super) fn advance(&mut self, watch: usize, version: &str, is_bookmark: bool) -> bool {
        let Some(cursor) = self.cursors.get_mut(watch).filter(|c| !c.0.is_empty()) else {
            return !is_bookmark;
        };
        let is_news = cursor.0 != version;
        version.clone_into(&mut cursor.0);
        cursor.1 = Version::parse(version);
        self.reached = self.reached.max(cursor.1);
        self.catch_up(is_bookmark);
        is_news
    }

    /// Notes a version from a user's source, which has no watch to resume.
    pub(super) fn advance_source(&mut self, version: &str) {
        self.applied = Version::parse(version);
        self.floors.sweep(self.applied, false);
    }

    pub(super) fn hold(&mut self) {
        self.is_held = true;
    }

    pub(super) fn release(&mut self) {
        self.is_held = false;
        self.catch_up(false);
    }

    fn catch_up(&mut self, sweeps_now: bool) {
        if !self.is_held {
            self.applied = self.cursors.iter().map(|cursor| cursor.1).min().flatten();
            self.floors.sweep(self.applied, sweeps_now);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed_at_10() -> Progress {
        let mut progress = Progress::default();
        progress.note_listed("10".to_owned(), 2);
        progress
    }

    #[test]
    fn what_is_applied_is_what_the_slowest_watch_has_passed_and_no_delete_waits_for() {
        let mut progress = listed_at_10();
        assert!(progress.advance(0, "20", false));
        assert_eq!(progress.applied_in("a"), Version::parse("10"));
        progress.hold();
        assert!(progress.advance(1, "15", true) && !progress.advance(1, "15", true));
        assert_eq!(progress.applied_in("a"), Version::parse("10"));
        progress.release();
        assert_eq!(progress.applied_in("a"), Version::parse("15"));
        assert_eq!(progress.reached(), Version::parse("20"));
        assert_eq!(progress.cursors(), ["20", "15"]);
    }

    #[test]
    fn floors_last_until_every_watch_has_passed_them() {
        let (mut progress, thirty) = (listed_at_10(), Version::parse("30").unwrap());
        progress.note_namespace_listed(&"a".into(), thirty);
        progress.keep_out("b", "x", thirty, AtFloor::Applied);
        progress.advance(0, "30", true);
        assert_eq!(progress.applied_in("a"), Some(thirty));
        assert!(progress.floors.is_past("b", "x", Some(thirty)));
        progress.advance(1, "30", true);
        assert_eq!(progress.floors.listed_at("a"), None);
        assert!(!progress.floors.is_past("b", "x", Some(thirty)));
    }

    #[test]
    fn a_floor_lets_in_a_list_of_its_own_version_unless_the_object_is_hidden() {
        let [older, same, newer] = ["29", "30", "31"].map(Version::parse);
        for (at, keeps_out_event, keeps_out_list) in [
            (AtFloor::Awaited, false, false),
            (AtFloor::Applied, true, false),
            (AtFloor::Hidden, true, true),
        ] {
            let mut progress = listed_at_10();
            progress.keep_out("a", "x", same.unwrap(), at);
            let kept_out = |version| {
                let floors = &progress.floors;
                (
                    floors.is_past("a", "x", version),
                    floors.is_past_list("a", "x", version),
                )
            };
            assert_eq!(kept_out(older), (true, true));
            assert_eq!(kept_out(same), (keeps_out_event, keeps_out_list));
            assert_eq!(kept_out(newer), (false, false));
        }
    }

    #[test]
    fn events_do_not_give_a_version_to_a_list_that_had_none() {
        let mut progress = Progress::default();
        progress.note_listed(String::new(), 1);
        assert!(progress.advance(0, "7", false));
        assert!(!progress.is_versioned());
        assert_eq!(progress.cursors(), [""]);
    }
}
