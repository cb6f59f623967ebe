//! Follows one write from before it is sent, so that later reads can wait for it.

use std::sync::Arc;

use bytes::Bytes;

use crate::{
    cache::Cache,
    informer::{
        Informer,
        writes::{self, NoteId, Operation, Status, Subject},
    },
    read::tracking,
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
    note: Option<(Arc<Informer>, NoteId)>,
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
            note: None,
            outcomes: None,
        };
        write.informer();
        write
    }

    /// It notes the write if that has not been done, since the kind may be added while it is sent.
    fn informer(&mut self) -> Option<Arc<Informer>> {
        if self.note.is_none() {
            let informer = self.cache.informer_at(self.kind)?;
            let id = writes::begin(&informer, self.namespace, &self.subject);
            self.note = Some((informer, id));
        }
        Some(self.note.as_ref()?.0.clone())
    }

    /// The server has answered with an error.
    pub(crate) fn refused(mut self, code: u16) {
        if let Some(informer) = self.informer() {
            let target = (self.namespace, &self.subject);
            self.outcomes = writes::refused(&informer, target, self.operation, code);
        }
    }

    /// The server has accepted the write, and answered with `body`.
    pub(crate) async fn accepted(mut self, body: Bytes) {
        let informer = self.informer();
        if let Some(informer) = informer.filter(|kind| kind.is_fed_by(self.namespace, self.origin))
        {
            let target = (self.namespace, &self.subject);
            self.outcomes = writes::accepted(&informer, target, self.operation, &body).await;
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let (Some(_), Some((informer, id))) = (self.informer(), self.note.take()) else {
            return;
        };
        let in_doubt = || vec![(self.subject.clone(), Status::UNKNOWN)];
        let outcomes = self.outcomes.take().unwrap_or_else(in_doubt);
        let names = outcomes.iter().map(|(subject, _)| subject.name());
        let written: Vec<_> = (names.filter(|name| !name.is_empty()))
            .map(|name| Key::new(self.namespace, name))
            .collect();
        writes::conclude(&informer, (self.namespace, &self.subject, id), outcomes);
        for object in written {
            tracking::note_write(&informer, object);
        }
    }
}
