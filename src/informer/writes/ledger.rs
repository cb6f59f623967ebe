//! The notes of writes that the table may not show yet: a machine with no I/O, lock or clock.
//!
//! A write is noted before it is sent. The server's answer turns the note into something that the
//! table must come to show, and the lack of a clear answer turns it into a doubt, which only a read
//! from the server settles. A note goes when it is found to be shown, or has expired.

use std::{collections::BTreeMap, ops::Bound, time::Duration};

use tokio::time::Instant;

use crate::{
    store::{Sweeps, Version},
    syntax::key::{Key, Span},
};

/// How long a write is remembered at most. By then a branch has either brought it or reported that
/// it is stale. Without a limit, a version that a restore of etcd has undone would be awaited for
/// good.
pub(crate) const NOTE_LIFE: Duration = Duration::from_secs(10 * 60);
/// The server gives up on a request after a minute, so a write cannot land later than this.
pub(super) const DOUBT_LIFE: Duration = Duration::from_secs(60);
const FEW: usize = 32;
/// An estimate of a note with its key, in a tree that is half full.
const NOTE_BYTES: usize = 256;

/// The objects of a namespace that a write concerns.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// Any object of the namespace, as for a delete of a collection.
    Any,
    /// A new object whose name the server chooses. No get can ask for it yet.
    Unnamed,
    Named(Box<str>),
}

impl Subject {
    /// It is empty unless the subject is one object, since no object has an empty name.
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Named(name) => name,
            Self::Any | Self::Unnamed => "",
        }
    }
}

/// What the table must come to show for one name.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Expected {
    /// The object at this version, or any later state.
    Version {
        version: Box<str>,
        /// The address of the ingest rule that is known to select that version, so that an event
        /// will come.
        selected_by: Option<usize>,
    },
    /// No object with this uid.
    Gone(u64),
    /// The first, and then the object with this uid gone or terminating.
    Leaving(Option<Box<Self>>, u64),
}

/// What is known of a write.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Status {
    Sending,
    Expected(Expected),
    /// The server may have something that the table lacks, and there is no telling what.
    InDoubt {
        was_asked: bool,
        /// A read has found nothing, and that did not settle it. Nor would another.
        was_missed: bool,
        /// The write may have deleted an object that the watch has yet to bring. A read that finds
        /// nothing names no version to wait for, and so does not settle this.
        may_have_landed: bool,
    },
}

impl Status {
    /// Nobody knows what the write did.
    pub(crate) const UNKNOWN: Self = Self::InDoubt {
        was_asked: false,
        was_missed: false,
        may_have_landed: true,
    };
    /// The answer shows that the table may be behind, as a conflict does.
    pub(crate) const OUTDATED: Self = Self::InDoubt {
        was_asked: false,
        was_missed: false,
        may_have_landed: false,
    };

    fn is_doubt(&self) -> bool {
        matches!(self, Self::InDoubt { .. })
    }

    fn may_have_landed(&self) -> bool {
        matches!(
            self,
            Self::InDoubt {
                may_have_landed: true,
                ..
            }
        )
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Shown {
    Yes,
    NotYet,
    /// The branch may not select the object, and then neither an event nor a bookmark need come.
    CannotTell,
}

/// What the ledger asks of the table.
pub(super) trait Reflection {
    fn covers(&self, namespace: &str) -> bool;
    fn shows(&self, object: (&str, &str), expected: &Expected) -> Shown;
}

/// Whether the table shows the writes that a read must see.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Visibility {
    Shown,
    Late,
    InDoubt,
}

/// Later notes have larger numbers.
pub(crate) type NoteId = u64;
/// The ids of the notes which say that a read has found the object gone, or has found an object that
/// was in doubt. They are lower than any other, so that reads which are already waiting heed them too.
const FOUND_GONE: NoteId = 0;
const FOUND: NoteId = 1;

/// Notes are ordered by namespace, then by subject, then by id.
type NoteKey = (Box<str>, Subject, NoteId);
type Range = (Bound<NoteKey>, Bound<NoteKey>);

/// A get or a list, and how far it has got through the notes that concern it. So a list looks at
/// each note once, however often it has to wait.
pub(crate) struct Cursor {
    /// Those that are left, last first.
    ranges: Vec<Range>,
    /// It does not wait for the notes from this id on.
    horizon: NoteId,
    has_met_doubt: bool,
}

/// A write that a read has to wait for.
pub(super) struct Unshown {
    pub(super) namespace: Box<str>,
    pub(super) subject: Subject,
    /// When its status last changed.
    pub(super) since: Instant,
}

fn notes_on(namespace: &str, subject: &Subject) -> Range {
    let key = |id| Bound::Included((namespace.into(), subject.clone(), id));
    (key(0), key(NoteId::MAX))
}

/// The notes that concern a get, or without a name a list, last first.
fn concerning(span: Span<'_>, name: Option<&str>) -> Vec<Range> {
    let start = |namespace: &str| (namespace.into(), Subject::Any, 0);
    match (span, name) {
        (_, Some(name)) => [Subject::Named(name.into()), Subject::Any]
            .map(|subject| notes_on(span.as_str(), &subject))
            .into(),
        (Span::All, None) => vec![(Bound::Unbounded, Bound::Unbounded)],
        (Span::Namespace(namespace), None) => {
            let next = format!("{namespace}\0");
            vec![(
                Bound::Included(start(namespace)),
                Bound::Excluded(start(&next)),
            )]
        }
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    /// Each with the time when its status last changed.
    notes: BTreeMap<NoteKey, (Status, Instant)>,
    last_id: NoteId,
    sweeps: Sweeps,
}

fn check(
    (namespace, subject, _): &NoteKey,
    (status, since): &(Status, Instant),
    table: &impl Reflection,
    now: Instant,
) -> Shown {
    let age = now.saturating_duration_since(*since);
    match status {
        Status::Sending => Shown::NotYet,
        // A branch that starts later lists what is there then.
        _ if age >= NOTE_LIFE || !table.covers(namespace) => Shown::Yes,
        Status::InDoubt {
            was_asked: true, ..
        } if age >= DOUBT_LIFE => Shown::Yes,
        Status::InDoubt { .. } => Shown::NotYet,
        Status::Expected(expected) => table.shows((namespace, subject.name()), expected),
    }
}

impl Ledger {
    fn new_id(&mut self) -> NoteId {
        self.last_id = self.horizon();
        self.last_id
    }

    /// An id that is higher than that of every note so far.
    pub(super) fn horizon(&self) -> NoteId {
        self.last_id.max(FOUND) + 1
    }

    pub(super) fn bytes(&self) -> usize {
        self.notes.len() * NOTE_BYTES
    }

    /// Whether the notes have doubled since the last sweep.
    pub(super) fn needs_sweep(&self) -> bool {
        self.sweeps.is_due(self.notes.len())
    }

    pub(super) fn sweep(&mut self, table: &impl Reflection, now: Instant) {
        (self.notes).retain(|key, note| check(key, note, table, now) != Shown::Yes);
        self.sweeps.note_done(self.notes.len());
    }

    /// Notes a write that is about to be sent. [`conclude`](Self::conclude) must follow.
    pub(super) fn begin(&mut self, namespace: &str, subject: &Subject, now: Instant) -> NoteId {
        let id = self.new_id();
        (self.notes).insert(
            (namespace.into(), subject.clone(), id),
            (Status::Sending, now),
        );
        id
    }

    /// Puts what has come of a write in the place of its note.
    pub(super) fn conclude(
        &mut self,
        (namespace, subject, id): (&str, &Subject, NoteId),
        outcomes: Vec<(Subject, Status)>,
        now: Instant,
    ) {
        self.notes.remove(&(namespace.into(), subject.clone(), id));
        for (subject, status) in outcomes {
            self.insert((namespace.into(), subject, id), status, now);
        }
    }

    /// As `BTreeMap::extract_if`, which needs a newer Rust than kube 4.2 does.
    fn take_out(
        &mut self,
        range: Range,
        mut goes: impl FnMut(&NoteKey, &mut (Status, Instant)) -> bool,
    ) -> Vec<(Status, Instant)> {
        let notes = self.notes.range_mut(range);
        let keys =
            Vec::from_iter(notes.filter_map(|(key, note)| goes(key, note).then(|| key.clone())));
        keys.iter()
            .filter_map(|key| self.notes.remove(key))
            .collect()
    }

    /// A subject has one doubt at most, and no two notes that expect the same.
    fn insert(&mut self, mut key: NoteKey, mut status: Status, now: Instant) {
        let siblings = notes_on(&key.0, &key.1);
        if let Status::InDoubt {
            may_have_landed, ..
        } = &mut status
        {
            let doubts = self.take_out(siblings, |_, note| note.0.is_doubt());
            for (doubt, since) in doubts {
                *may_have_landed |= doubt.may_have_landed() && now < since + DOUBT_LIFE;
            }
            // A read that is already under way must not settle it.
            key.2 = self.new_id();
        } else if (self.notes.range(siblings).rev().take(FEW))
            .any(|(other, note)| other.2 <= key.2 && note.0 == status && now < note.1 + DOUBT_LIFE)
        {
            return;
        }
        self.notes.insert(key, (status, now));
    }

    pub(super) fn has_notes_on(&self, key: &Key) -> bool {
        let range = notes_on(key.parts().0, &Subject::Named(key.name().into()));
        self.notes.range(range).next().is_some()
    }

    /// The subject of a write before `horizon` that has no answer yet: this object, or `other`.
    pub(super) fn sending(
        &self,
        (namespace, name): (&str, &str),
        other: Option<Subject>,
        horizon: NoteId,
    ) -> Option<Subject> {
        let named = (!self.notes.is_empty()).then(|| Subject::Named(name.into()))?;
        [named].into_iter().chain(other).find(|subject| {
            let mut notes = self.notes.range(notes_on(namespace, subject)).rev();
            notes.any(|(key, note)| key.2 < horizon && note.0 == Status::Sending)
        })
    }

    /// A cursor for a read that waits for the notes below `horizon`.
    pub(super) fn cursor(&self, span: Span<'_>, name: Option<&str>, horizon: NoteId) -> Cursor {
        Cursor {
            ranges: match self.notes.is_empty() {
                true => Vec::new(),
                false => concerning(span, name),
            },
            horizon,
            has_met_doubt: false,
        }
    }

    /// Moves the cursor up to the first write that must be waited for, and forgets those on the way
    /// that the table shows.
    pub(super) fn advance(
        &mut self,
        cursor: &mut Cursor,
        table: &impl Reflection,
        now: Instant,
    ) -> Result<Visibility, Unshown> {
        while let Some(range) = cursor.ranges.last_mut() {
            let (mut judged, mut unshown) = (Vec::new(), None);
            for (key, note) in self.notes.range(range.clone()) {
                if key.2 >= cursor.horizon && !note.0.is_doubt() {
                    continue;
                }
                match check(key, note, table, now) {
                    Shown::NotYet if note.0.is_doubt() => cursor.has_met_doubt = true,
                    Shown::NotYet => {
                        let (namespace, subject, since) = (key.0.clone(), key.1.clone(), note.1);
                        range.0 = notes_on(&namespace, &subject).0;
                        unshown = Some(Unshown {
                            namespace,
                            subject,
                            since,
                        });
                        break;
                    }
                    shown => judged.push((key.clone(), shown)),
                }
            }
            for (key, shown) in judged {
                self.notes.remove(&key);
                if shown == Shown::CannotTell {
                    self.insert(key, Status::OUTDATED, now);
                    cursor.has_met_doubt = true;
                }
            }
            self.sweeps.note_shrunk(self.notes.len());
            unshown.map_or(Ok(()), Err)?;
            cursor.ranges.pop();
        }
        Ok(match cursor.has_met_doubt {
            true => Visibility::InDoubt,
            false => Visibility::Shown,
        })
    }

    /// The latest version of an object that a write has made, and when the server told of it. It is
    /// `None` if any note says something else of the object.
    pub(super) fn latest_version(&self, key: &Key) -> Option<(Box<str>, Instant)> {
        let ranges = concerning(Span::of(key.parts().0), Some(key.name()));
        let notes = ranges.into_iter().flat_map(|range| self.notes.range(range));
        let versions = notes.map(|(_, (status, since))| match status {
            Status::Expected(Expected::Version { version, .. }) => Some((version, *since)),
            _ => None,
        });
        let versions = versions.collect::<Option<Vec<_>>>()?.into_iter();
        let latest = versions.max_by_key(|(version, since)| (Version::parse(version), *since))?;
        Some((latest.0.clone(), latest.1))
    }

    /// The objects in doubt that concern a read which is about to be sent to the server, and whether
    /// there are doubts that no GET would settle.
    pub(super) fn ask(&mut self, span: Span<'_>, name: Option<&str>) -> (Vec<Key>, bool) {
        let (mut named, mut is_beyond_gets) = (Vec::new(), false);
        for range in concerning(span, name) {
            for ((namespace, subject, _), (status, _)) in self.notes.range_mut(range) {
                if let Status::InDoubt {
                    was_asked,
                    was_missed,
                    ..
                } = status
                {
                    *was_asked = true;
                    is_beyond_gets |= *was_missed;
                    match subject {
                        Subject::Named(name) => named.push(Key::new(namespace, name)),
                        Subject::Any | Subject::Unnamed => is_beyond_gets = true,
                    }
                }
            }
        }
        (named, is_beyond_gets)
    }

    /// Takes what a read that began at `horizon` has found of an object, in the place of the older
    /// doubts about it. So no later read goes back behind that one.
    pub(super) fn found(
        &mut self,
        key: &Key,
        horizon: NoteId,
        status: Option<Status>,
        now: Instant,
    ) {
        let (namespace, subject) = (key.parts().0, Subject::Named(key.name().into()));
        let is_settled =
            |key: &NoteKey, note: &mut (Status, _)| key.2 < horizon && note.0.is_doubt();
        let settled = self.take_out(notes_on(namespace, &subject), is_settled);
        let settled = settled.last().map(|_| FOUND);
        if let Some(status) = status {
            let id = settled.unwrap_or_else(|| self.new_id());
            self.insert((namespace.into(), subject, id), status, now);
        }
    }

    /// As [`found`](Self::found), for a read that did not find the object. `held` is the uid that the
    /// table had before that read was sent.
    pub(super) fn not_found(
        &mut self,
        key: &Key,
        horizon: NoteId,
        held: Option<u64>,
        now: Instant,
    ) {
        let (namespace, subject) = (key.parts().0, Subject::Named(key.name().into()));
        let is_settled = |key: &NoteKey, (status, _): &mut (Status, _)| match status {
            Status::InDoubt {
                was_missed,
                may_have_landed,
                ..
            } if key.2 < horizon => {
                *was_missed = true;
                !*may_have_landed
            }
            _ => false,
        };
        self.take_out(notes_on(namespace, &subject), is_settled);
        if let Some(uid) = held {
            let gone = Status::Expected(Expected::Gone(uid));
            (self.notes).insert((namespace.into(), subject, FOUND_GONE), (gone, now));
        }
    }
}
