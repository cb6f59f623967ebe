//! The writes of this process that the table may not show yet.
//!
//! Cached clients, appliers, trackers and `wait_for_write` note theirs here. They and controllers
//! ask here before they trust the table. Controllers also ask which reconcile has made a change.

mod answer;
mod authors;
mod authorship;
mod change;
mod effect;
mod expect;
mod ledger;
mod lookup;
#[cfg(test)]
mod tests;
mod wait;

use parking_lot::Mutex;
use tokio::time::Instant;

pub(crate) use self::{
    answer::{Answer, Operation, TypeHint, accepted, refused},
    authors::{Author, AuthorId, Writer},
    authorship::{Authorship, Exchange, Known, Writings},
    change::Change,
    ledger::{NOTE_LIFE, NoteId, Status, Subject, Visibility},
    lookup::{ServerRead, is_current, settle_doubts},
    wait::{catch_up, wait_for},
};
use self::{authors::Authors, ledger::Ledger};
use super::Informer;
use crate::syntax::key::{Key, Span};

/// Its locks come in this order, and before the informer's.
#[derive(Default)]
pub(super) struct Writes {
    ledger: Mutex<Ledger>,
    authors: Mutex<Authors>,
}

impl Writes {
    pub(super) fn bytes(&self) -> usize {
        self.ledger.lock().bytes() + self.authors.lock().bytes()
    }
}

pub(super) fn sweep(informer: &Informer) {
    let (mut ledger, now) = (informer.writes.ledger.lock(), Instant::now());
    ledger.sweep(informer, now);
    (informer.writes.authors.lock()).sweep(|key| ledger.has_notes_on(key), now);
}

/// Notes a write that is about to be sent. [`conclude`] must follow.
pub(crate) fn begin(informer: &Informer, namespace: &str, subject: &Subject) -> NoteId {
    let (mut ledger, now) = (informer.writes.ledger.lock(), Instant::now());
    if ledger.needs_sweep() {
        ledger.sweep(informer, now);
    }
    ledger.begin(namespace, subject, now)
}

/// Puts what has come of a write in the place of its note.
pub(crate) fn conclude(
    informer: &Informer,
    note: (&str, &Subject, NoteId),
    outcomes: Vec<(Subject, Status)>,
) {
    informer
        .writes
        .ledger
        .lock()
        .conclude(note, outcomes, Instant::now());
    informer.feeds.wakeups.wake((note.0, note.1.name()));
}

/// An id that is higher than that of every note so far. A read waits only for the notes below the
/// horizon at its start.
pub(crate) fn horizon(informer: &Informer) -> NoteId {
    informer.writes.ledger.lock().horizon()
}

/// Whether the table shows the writes to an object before `horizon`, right now.
pub(crate) fn visibility(informer: &Informer, key: &Key, horizon: NoteId) -> Visibility {
    let mut ledger = informer.writes.ledger.lock();
    let mut cursor = ledger.cursor(Span::of(key.parts().0), Some(key.name()), horizon);
    (ledger.advance(&mut cursor, informer, Instant::now())).unwrap_or(Visibility::Late)
}

/// The version that the table is about to show of an object, if the server has lately named it. A
/// version that is long in coming may have been undone by a restore of etcd.
pub(crate) fn coming_version(informer: &Informer, key: &Key) -> Option<Box<str>> {
    let (version, since) = informer.writes.ledger.lock().latest_version(key)?;
    (since.elapsed() < ledger::DOUBT_LIFE / 2).then_some(version)
}

/// Notes that a reconcile is about to run though the table does not show its object's last write to
/// this one. That write's event is then news to it.
pub(crate) fn disown(informer: &Informer, key: &Key) {
    informer.writes.authors.lock().disown(key);
}
