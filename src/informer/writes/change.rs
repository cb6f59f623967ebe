//! Tells who has made a change of the table.

use std::{hash::BuildHasher, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{
    authors::{Step, Writer},
    effect::{Effect, Field, Request},
    ledger::{NoteId, Subject},
    wait::until,
};
use crate::{
    error::ObjectName,
    informer::Informer,
    store::{Delta, Entry},
    syntax::key::Key,
};

/// An event often comes before the answer to the write that made it. It waits this long for that.
const ANSWER_PATIENCE: Duration = Duration::from_secs(1);

/// One object's way from a version, or its absence, to another.
#[derive(Clone)]
pub(crate) struct Change {
    kind: Arc<Informer>,
    entry: Arc<Entry>,
    old: Option<Arc<Entry>>,
    is_removal: bool,
}

impl Change {
    /// It is `None` if nothing was written, as for a first list or a change of scope.
    pub(crate) fn of(kind: &Arc<Informer>, delta: &Delta) -> Option<Self> {
        let (old, entry) = match delta {
            Delta::Added(entry) | Delta::Deleted(entry) => (None, entry),
            Delta::Updated(old, new) => (Some(old.clone()), new),
            _ => return None,
        };
        Some(Self {
            kind: kind.clone(),
            entry: entry.clone(),
            old,
            is_removal: matches!(delta, Delta::Deleted(_)),
        })
    }

    /// For a version of which it is not known what came before it.
    pub(crate) fn to(kind: &Arc<Informer>, version: &Arc<Entry>) -> Option<Self> {
        Self::of(kind, &Delta::Updated(version.clone(), version.clone()))
    }

    pub(crate) fn object_name(&self) -> ObjectName {
        self.kind
            .object_name(self.entry.namespace(), self.entry.name())
    }

    /// The same for all changes of one object.
    pub(crate) fn object_id(&self) -> u64 {
        foldhash::quality::FixedState::default()
            .hash_one((Arc::as_ptr(&self.kind), self.entry.order()))
    }

    pub(crate) fn is_update(&self) -> bool {
        self.old.is_some()
    }

    /// It is `None` while a write is under way that may turn out to have made the change.
    pub(crate) fn writer(&self) -> Option<Writer> {
        self.look(NoteId::MAX).ok()
    }

    pub(crate) async fn await_writer(&self) -> Writer {
        let (horizon, deadline) = (super::horizon(&self.kind), Instant::now() + ANSWER_PATIENCE);
        until(&self.kind, || {
            let horizon = if Instant::now() < deadline {
                horizon
            } else {
                0
            };
            let key = |subject: Subject| Key::new(self.entry.namespace(), subject.name());
            self.look(horizon)
                .map_err(|subject| (key(subject), deadline))
        })
        .await
    }

    /// It fails with the subject of a write before `horizon` that has to be waited for.
    fn look(&self, horizon: NoteId) -> Result<Writer, Subject> {
        let (entry, writes) = (&self.entry, &self.kind.writes);
        let unnamed = match (self.is_removal, &self.old) {
            (true, _) => Some(Subject::Any),
            (false, old) => old.is_none().then_some(Subject::Unnamed),
        };
        // An author is noted before the write is concluded, so this must be asked first.
        let sending =
            (writes.ledger.lock()).sending((entry.namespace(), entry.name()), unnamed, horizon);
        let mut authors = writes.authors.lock();
        let Some(version) = entry.version().filter(|_| !authors.is_empty()) else {
            return sending.map_or(Ok(Writer::Outside), Err);
        };
        let step = match self.is_removal {
            true => Step::Remove {
                uid: entry.uid(),
                last: version,
            },
            false => Step::Put {
                old: self.old.as_ref().and_then(|old| old.version()),
                new: version,
            },
        };
        let key = entry.key();
        if let Some(writer) = authors.author_of(&key, step) {
            return Ok(writer);
        }
        sending.map_or(Ok(()), Err)?;
        let now = Instant::now();
        if !authors.may_have_rival(&key, now) {
            return Ok(Writer::Outside);
        }
        let fields = parking_lot::MutexGuard::unlocked(&mut authors, || match &self.old {
            None => [Field::EXISTENCE].into(),
            Some(old) => {
                let [old, new] = [old, entry].map(|entry| entry.unpack().unwrap_or_default());
                let mut fields = Effect::between(&old, &new, &Request::default()).unexplained;
                let is_unseen = fields.is_empty() && entry.provenance().metadata_only;
                fields.extend(is_unseen.then_some(Field::UNSEEN));
                fields
            }
        });
        Ok(authors.outsider(&key, (version, &fields), now))
    }
}
