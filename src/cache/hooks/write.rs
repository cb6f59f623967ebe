//! Follows one write from before it is sent, so that later reads can wait for it.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    cache::Cache,
    informer::{
        Informer,
        writes::{self, Exchange, Known, NoteId, Operation, Status, Subject},
    },
    read::tracking::{self, Observer, Until},
    store::Header,
    syntax::key::Key,
};

/// A write that is under way. If it is dropped without an answer, it may have landed or not.
pub(crate) struct Write<'a> {
    cache: &'a Cache,
    /// The group and the plural.
    kind: (&'a str, &'a str),
    namespace: &'a str,
    subject: Subject,
    operation: Operation,
    /// The number of the client that it goes through.
    origin: usize,
    notes: Vec<Note>,
    /// The reconcile that makes it.
    observer: Option<Arc<dyn Observer>>,
    is_without_effect: bool,
}

/// The write, as one of the informers of its kind knows it.
struct Note {
    informer: Arc<Informer>,
    id: NoteId,
    before: Option<Known>,
    /// `None` until there is a clear answer.
    outcomes: Option<Vec<(Subject, Status)>>,
}

impl<'a> Write<'a> {
    pub(crate) fn begin(
        cache: &'a Cache,
        kind: (&'a str, &'a str),
        (namespace, subject): (&'a str, Subject),
        operation: Operation,
        origin: usize,
    ) -> Self {
        let mut write = Self {
            cache,
            kind,
            namespace,
            subject,
            operation,
            origin,
            notes: Vec::new(),
            observer: tracking::observer(),
            is_without_effect: false,
        };
        write.note_everywhere();
        let Some(observer) = &write.observer else {
            return write;
        };
        let key = Key::new(namespace, write.subject.name());
        for Note {
            informer, before, ..
        } in &mut write.notes
        {
            *before = observer.authorship().latest(informer, &key);
            if before.is_none() && operation != Operation::Delete {
                // If the new object is deleted again before the next list, no event tells of that.
                tracking::track(|tracker| tracker.wait_if_read(informer, namespace, Until::Listed));
            }
        }
        write
    }

    /// It is repeated at each step, since an informer may be added while the write is sent.
    fn note_everywhere(&mut self) {
        for informer in (self.cache).informers_at(self.kind, (self.namespace, self.subject.name()))
        {
            if !(self.notes.iter()).any(|note| Arc::ptr_eq(&note.informer, &informer)) {
                self.notes.push(Note {
                    id: writes::begin(&informer, self.namespace, &self.subject),
                    informer,
                    before: None,
                    outcomes: None,
                });
            }
        }
    }

    /// The server has answered with an error.
    pub(crate) fn refused(mut self, code: u16) {
        self.note_everywhere();
        for note in &mut self.notes {
            let target = (self.namespace, &self.subject);
            note.outcomes = writes::refused(&note.informer, target, self.operation, code);
        }
        self.is_without_effect = code < 500;
    }

    /// The server has accepted the write of `request`, and answered with `body`.
    pub(crate) async fn accepted(
        mut self,
        request: impl Fn() -> Bytes,
        body: Bytes,
        has_created: bool,
    ) {
        self.note_everywhere();
        let target = (self.namespace, &self.subject);
        let is_unnamed = has_created && self.subject.name().is_empty();
        let generated = is_unnamed.then(|| Header::read(&body)).flatten();
        for note in &mut self.notes {
            let informer = &note.informer;
            if !informer.is_fed_by(self.namespace, self.origin) {
                continue;
            }
            if generated
                .as_ref()
                .is_some_and(|new| !informer.may_hold((self.namespace, &new.name)))
            {
                note.outcomes = Some(Vec::new());
                continue;
            }
            note.outcomes = writes::accepted(informer, target, self.operation, &body).await;
            if let (Some(observer), Some(outcomes)) = (&self.observer, &note.outcomes) {
                let request = (self.operation != Operation::Delete).then(&request);
                let exchange = Exchange {
                    before: note.before.take(),
                    request: request.as_deref(),
                    answer: &body,
                    has_created,
                };
                let authorship = observer.authorship();
                self.is_without_effect |=
                    !authorship.note(informer, self.namespace, &exchange, outcomes);
            }
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let observer = self.observer.take();
        let authorship = observer.as_deref().map(Observer::authorship);
        authorship.inspect(|own| own.edit(|written| written.has_effect |= !self.is_without_effect));
        // An informer that has come since a clear answer lists what the write has made.
        if self.notes.is_empty() || self.notes.iter().any(|note| note.outcomes.is_none()) {
            self.note_everywhere();
        }
        for Note {
            informer,
            id,
            outcomes,
            ..
        } in self.notes.drain(..)
        {
            let outcomes =
                outcomes.unwrap_or_else(|| vec![(self.subject.clone(), Status::UNKNOWN)]);
            let names = outcomes.iter().map(|(subject, _)| subject.name());
            let objects: Vec<_> = (names.filter(|name| !name.is_empty()))
                .map(|name| (informer.clone(), Key::new(self.namespace, name)))
                .collect();
            writes::conclude(&informer, (self.namespace, &self.subject, id), outcomes);
            authorship.inspect(|own| own.edit(|written| written.objects.extend(objects)));
        }
    }
}
