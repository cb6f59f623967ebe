//! The writes of this process that the table may not show yet.
//!
//! A write is noted before it is sent. The server's answer turns the note into something that the
//! table must come to show, and the lack of a clear answer turns it into a doubt, which only a read
//! from the server settles. Notes go when a read finds them shown, and in a sweep whenever their
//! number has doubled.

use std::{collections::BTreeMap, ops::Range, sync::Arc, time::Duration};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{Awaited, Informer, InformerState, awaited::is_final};
use crate::{
    error::Error,
    store::{Entry, Header, uid_hash},
};

/// How long a write is waited for at most. By then a branch has either brought it or reported that
/// it is stale. Without a limit, a version that a restore of etcd has undone would be awaited for
/// good.
const NOTE_LIFE: Duration = Duration::from_secs(10 * 60);
/// The server gives up on a request after a minute, so a write cannot land later than this.
const DOUBT_LIFE: Duration = Duration::from_secs(60);
const FEW: usize = 32;

/// The objects of a namespace that a write concerns.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Subject {
    /// Any object of the namespace, as for a delete of a collection.
    Any,
    /// A new object whose name the server chooses. No get can ask for it yet.
    Unnamed,
    Named(Box<str>),
}

/// What is known of a write.
pub(crate) enum Fate {
    Sending,
    Awaited(Awaited),
    /// The table must show this, and the object with this uid must be gone or terminating.
    Leaving(Awaited, u64),
    /// The server may have something that the table lacks, and there is no telling what.
    InDoubt {
        was_asked: bool,
        /// The write may have deleted an object that the watch has yet to bring. A read that finds
        /// nothing names no version to wait for, and so does not settle this.
        may_have_landed: bool,
    },
}

/// Whether the table shows the writes that a read must see.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Standing {
    Shown,
    Late,
    InDoubt,
}

/// Later notes have larger numbers.
pub(crate) type NoteId = u64;
/// The id of a note which says that a read has found the object gone. It is lower than any other,
/// so that reads which are already waiting heed it too.
const FOUND_GONE: NoteId = 0;
/// Notes are ordered by namespace, then by subject, then by id.
type NoteKey = (Box<str>, Subject, NoteId);

#[derive(Default)]
pub(crate) struct OwnWrites(Mutex<Notes>);

#[derive(Default)]
struct Notes {
    /// The notes, each with the time when its fate last changed.
    fates: BTreeMap<NoteKey, (Fate, Instant)>,
    last_id: NoteId,
    len_after_sweep: usize,
}

fn notes_on(namespace: &str, subject: &Subject) -> Range<NoteKey> {
    let key = |id| (namespace.into(), subject.clone(), id);
    key(0)..key(NoteId::MAX)
}

impl Notes {
    fn new_id(&mut self) -> NoteId {
        self.last_id += 1;
        self.last_id
    }

    /// The notes that concern a get, or without a name a list. A list with an empty namespace is of
    /// the whole kind.
    fn concerning(&self, namespace: &str, name: Option<&str>) -> Vec<Range<NoteKey>> {
        let start = |namespace: &str| (namespace.into(), Subject::Any, 0);
        let through = |last: &str| start(namespace)..start(&format!("{last}\0"));
        match (self.fates.last_key_value(), name) {
            (None, _) => Vec::new(),
            (_, Some(name)) => [Subject::Any, Subject::Named(name.into())]
                .map(|subject| notes_on(namespace, &subject))
                .into(),
            (Some((last, _)), None) if namespace.is_empty() => vec![through(&last.0)],
            (_, None) => vec![through(namespace)],
        }
    }
}

impl InformerState {
    fn is_done_with(&self, (namespace, subject, _): &NoteKey, note: &(Fate, Instant)) -> bool {
        let name = match subject {
            Subject::Named(name) => &**name,
            Subject::Any | Subject::Unnamed => "",
        };
        let (age, slot) = (note.1.elapsed(), self.routing.slot(namespace));
        match &note.0 {
            Fate::Sending => false,
            // A branch that starts later lists what is there then.
            _ if age >= NOTE_LIFE || slot.wanted.is_none() => true,
            Fate::InDoubt { was_asked, .. } => *was_asked && age >= DOUBT_LIFE,
            // A first list may be older than the write, and bring back what looks gone now.
            _ if slot.served.is_none() => false,
            Fate::Awaited(awaited) => self.shows(namespace, name, awaited),
            Fate::Leaving(awaited, uid) => {
                let held = self.table.objects().get(namespace, name);
                self.shows(namespace, name, awaited)
                    && held.is_none_or(|held| held.uid() != *uid || lingers(held))
            }
        }
    }
}

/// Whether an object is terminating, and something holds its deletion back.
fn lingers(entry: &Entry) -> bool {
    let json = entry.unpack().unwrap_or_default();
    Header::read(&json).is_some_and(|header| header.terminating && !is_final(&header, &json, false))
}

impl Informer {
    /// Notes a write that is about to be sent. [`conclude_write`](Self::conclude_write) must follow.
    pub(crate) fn begin_write(&self, namespace: &str, subject: &Subject) -> NoteId {
        let notes = &mut *self.own_writes.0.lock();
        if notes.fates.len() > 2 * notes.len_after_sweep + FEW {
            let is_done = |key: &_, note: &_| self.read(|state| state.is_done_with(key, note));
            notes.fates.retain(|key, note| !is_done(key, note));
            notes.len_after_sweep = notes.fates.len();
        }
        let id = notes.new_id();
        let key = (namespace.into(), subject.clone(), id);
        notes.fates.insert(key, (Fate::Sending, Instant::now()));
        id
    }

    /// Puts what has come of a write in the place of its note.
    pub(crate) fn conclude_write(
        &self,
        (namespace, subject, id): (&str, &Subject, NoteId),
        fates: Vec<(Subject, Fate)>,
    ) {
        let mut notes = self.own_writes.0.lock();
        notes.fates.remove(&(namespace.into(), subject.clone(), id));
        for (subject, mut fate) in fates {
            let id = match &mut fate {
                Fate::Awaited(Awaited::Nothing) => continue,
                // The note gets a new id, since a read that is already under way must not settle
                // it.
                Fate::InDoubt {
                    may_have_landed, ..
                } => {
                    let earlier = notes_on(namespace, &subject);
                    let is_doubt = |_: &_, note: &mut (Fate, _)| note.0.is_doubt();
                    for (_, (doubt, since)) in notes.fates.extract_if(earlier, is_doubt) {
                        *may_have_landed |= doubt.may_have_landed() && since.elapsed() < DOUBT_LIFE;
                    }
                    notes.new_id()
                }
                _ => id,
            };
            (notes.fates).insert((namespace.into(), subject, id), (fate, Instant::now()));
        }
        drop(notes);
        self.feeds.changed.notify_waiters();
    }

    /// The *horizon*: an id that is higher than that of every note so far. A read waits only for
    /// the notes below the horizon at its start.
    pub(crate) fn write_horizon(&self) -> NoteId {
        self.own_writes.0.lock().last_id + 1
    }

    /// Waits until the table shows the writes before `horizon` that concern a get or a list. A
    /// write that is older than `patience` is not waited for.
    pub(crate) async fn catch_up(
        &self,
        (namespace, name): (&str, Option<&str>),
        horizon: NoteId,
        patience: Duration,
    ) -> Standing {
        loop {
            let changed = self.feeds.changed.notified();
            let since = match self.first_unshown(namespace, name, horizon) {
                Ok(standing) => return standing,
                Err(since) => since,
            };
            let deadline = since + patience.min(NOTE_LIFE);
            if deadline <= Instant::now() {
                return Standing::Late;
            }
            // Either way, the notes are looked at again.
            let _ = timeout_at(deadline, changed).await;
        }
    }

    /// Whether a get need not wait for any write before `horizon`.
    #[cfg(feature = "controller")]
    pub(crate) fn shows_writes(&self, (namespace, name): (&str, &str), horizon: NoteId) -> bool {
        self.first_unshown(namespace, Some(name), horizon) == Ok(Standing::Shown)
    }

    /// Says whether the table shows the writes before `horizon`. If one must still be waited for,
    /// the `Err` has the time of its note.
    fn first_unshown(
        &self,
        namespace: &str,
        name: Option<&str>,
        horizon: NoteId,
    ) -> Result<Standing, Instant> {
        let notes = &mut *self.own_writes.0.lock();
        let (mut done, mut standing) = (Vec::new(), Ok(Standing::Shown));
        let ranges = notes.concerning(namespace, name).into_iter();
        for (key, note) in ranges.flat_map(|range| notes.fates.range(range)) {
            if self.read(|state| state.is_done_with(key, note)) {
                done.push(key.clone());
            } else if note.0.is_doubt() {
                standing = Ok(Standing::InDoubt);
            } else if key.2 < horizon {
                standing = Err(note.1);
                break;
            }
        }
        done.iter().for_each(|key| drop(notes.fates.remove(key)));
        notes.len_after_sweep = notes.len_after_sweep.min(notes.fates.len());
        standing
    }

    /// The namespace and name of each object in doubt that concerns a get or a list, which the
    /// caller is about to send to the server.
    pub(crate) fn ask_about_doubts(
        &self,
        (namespace, name): (&str, Option<&str>),
    ) -> Vec<(Box<str>, Box<str>)> {
        let (notes, mut named) = (&mut *self.own_writes.0.lock(), Vec::new());
        for range in notes.concerning(namespace, name) {
            for ((namespace, subject, _), (fate, _)) in notes.fates.range_mut(range) {
                if let Fate::InDoubt { was_asked, .. } = fate {
                    *was_asked = true;
                    if let Subject::Named(name) = subject {
                        named.push((namespace.clone(), name.clone()));
                    }
                }
            }
        }
        named
    }

    /// Replaces the doubts about an object that are older than `horizon` by what a read has found.
    pub(crate) fn settle_doubt(&self, namespace: &str, name: &str, horizon: NoteId, found: Fate) {
        let (mut notes, subject) = (self.own_writes.0.lock(), Subject::Named(name.into()));
        let is_settled = |key: &NoteKey, note: &mut (Fate, _)| key.2 < horizon && note.0.is_doubt();
        let settled = (notes.fates).extract_if(notes_on(namespace, &subject), is_settled);
        if let Some((key, _)) = settled.last() {
            notes.fates.insert(key, (found, Instant::now()));
        }
    }

    /// As [`settle_doubt`](Self::settle_doubt), for a read that did not find the object. `held` is the
    /// uid that the table had before that read was sent.
    pub(crate) fn settle_absence(&self, key: (&str, &str), horizon: NoteId, held: Option<u64>) {
        let (notes, subject) = (&mut *self.own_writes.0.lock(), Subject::Named(key.1.into()));
        let is_settled = |key: &NoteKey, (fate, _): &mut (Fate, _)| {
            key.2 < horizon && fate.is_doubt() && !fate.may_have_landed()
        };
        (notes
            .fates
            .extract_if(notes_on(key.0, &subject), is_settled))
        .for_each(drop);
        if let Some(uid) = held {
            let gone = (Fate::Awaited(Awaited::Gone(uid)), Instant::now());
            notes
                .fates
                .insert((key.0.into(), subject, FOUND_GONE), gone);
        }
    }

    /// Settles the doubts about one object by a GET of its own, unless that fails.
    #[cfg(feature = "controller")]
    pub(crate) async fn ask_about(self: &Arc<Self>, (namespace, name): (&str, &str)) {
        let (horizon, held) = (self.write_horizon(), self.held_uid(namespace, name));
        let Ok(answer) = self.get_from_server(namespace, name) else {
            return;
        };
        self.ask_about_doubts((namespace, Some(name)));
        match answer.await {
            Ok(Some(object)) => {
                let found = self.fate_of(object.json, true).await;
                self.settle_doubt(namespace, name, horizon, found);
            }
            Ok(None) => self.settle_absence((namespace, name), horizon, held),
            Err(failure) => tracing::debug!(%failure, "cannot tell whether a write has landed"),
        }
    }

    /// What the table must come to show of an object that the server has just sent. `has_body` is as
    /// for [`expect_write`](Self::expect_write).
    pub(crate) async fn fate_of(self: &Arc<Self>, object: Bytes, has_body: bool) -> Fate {
        let Some(header) = Header::read(&object).filter(|header| !header.version.is_empty()) else {
            return Fate::DOUBT;
        };
        let expected = self.clone().expect_write(object.clone(), has_body);
        match self.context().detach(expected).await {
            Ok(Ok(awaited)) => self.unless_ambiguous(&header.namespace, &header.name, awaited),
            Ok(Err(Error::NotSynced { .. })) if !header.terminating => {
                Fate::Awaited(Awaited::Version(header.version.to_string()))
            }
            Ok(Err(error)) => Fate::after(&error),
            Err(_) => Fate::DOUBT,
        }
    }

    /// What the table must come to show of an object that the server has just deleted.
    pub(crate) async fn fate_of_deleted(self: &Arc<Self>, key: (&str, &str), uid: &str) -> Fate {
        let expected = (self.clone()).expect_deletion((key.0.into(), key.1.into()), uid_hash(uid));
        match self.context().detach(expected).await {
            Ok(Ok(awaited)) => self.unless_ambiguous(key.0, key.1, awaited),
            Ok(Err(error)) => Fate::after(&error),
            Err(_) => Fate::DOUBT,
        }
    }

    /// Checks that a deletion can be waited for. If the table has another object of that name, it
    /// may be newer than the deleted one, or an older one whose deletion is still to come.
    fn unless_ambiguous(&self, namespace: &str, name: &str, awaited: Awaited) -> Fate {
        match (&awaited, self.held_uid(namespace, name)) {
            (Awaited::Gone(gone), Some(held)) if held != *gone => Fate::OUTDATED,
            _ => Fate::Awaited(awaited),
        }
    }

    pub(crate) fn held_uid(&self, namespace: &str, name: &str) -> Option<u64> {
        self.read(|state| Some(state.table.objects().get(namespace, name)?.uid()))
    }
}

impl Fate {
    /// The fate of a write when nobody knows what it did.
    pub(crate) const DOUBT: Self = Self::InDoubt {
        was_asked: false,
        may_have_landed: true,
    };
    /// The fate of a write whose answer shows that the table is behind, as a conflict does.
    pub(crate) const OUTDATED: Self = Self::InDoubt {
        was_asked: false,
        may_have_landed: false,
    };

    fn may_have_landed(&self) -> bool {
        matches!(
            self,
            Self::InDoubt {
                may_have_landed: true,
                ..
            }
        )
    }

    pub(crate) fn is_doubt(&self) -> bool {
        matches!(self, Self::InDoubt { .. })
    }

    /// The fate of a write to a namespace that cannot be read. One that is not cached needs no
    /// note, since a branch that starts later lists what is there then.
    fn after(error: &Error) -> Self {
        match error {
            Error::NotSynced { .. } | Error::TooStale { .. } => Self::DOUBT,
            _ => Self::Awaited(Awaited::Nothing),
        }
    }
}
