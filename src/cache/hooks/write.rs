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
    /// The reconcile that makes it.
    observer: Option<Arc<dyn Observer>>,
    before: Option<Known>,
    is_without_effect: bool,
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
            observer: tracking::observer(),
            before: None,
            is_without_effect: false,
        };
        if let (Some(informer), Some(observer)) = (write.informer(), &write.observer) {
            let key = Key::new(namespace, write.subject.name());
            write.before = observer.authorship().latest(&informer, &key);
            if write.before.is_none() && operation != Operation::Delete {
                // If the new object is deleted again before the next list, no event tells of that.
                tracking::track(|tracker| {
                    tracker.wait_if_read(&informer, namespace, Until::Listed)
                });
            }
        }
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
        self.is_without_effect = code < 500;
    }

    /// The server has accepted the write of `request`, and answered with `body`.
    pub(crate) async fn accepted(
        mut self,
        request: impl FnOnce() -> Bytes,
        body: Bytes,
        has_created: bool,
    ) {
        let informer = self.informer();
        if let Some(informer) = informer.filter(|kind| kind.is_fed_by(self.namespace, self.origin))
        {
            let target = (self.namespace, &self.subject);
            self.outcomes = writes::accepted(&informer, target, self.operation, &body).await;
            if let (Some(observer), Some(outcomes)) = (&self.observer, &self.outcomes) {
                let request = (self.operation != Operation::Delete).then(request);
                let exchange = Exchange {
                    before: self.before.take(),
                    request: request.as_deref(),
                    answer: &body,
                    has_created,
                };
                let authorship = observer.authorship();
                self.is_without_effect =
                    !authorship.note(&informer, self.namespace, &exchange, outcomes);
            }
        }
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let observer = self.observer.take();
        let authorship = observer.as_deref().map(Observer::authorship);
        authorship.inspect(|own| own.edit(|written| written.has_effect |= !self.is_without_effect));
        let (Some(_), Some((informer, id))) = (self.informer(), self.note.take()) else {
            return;
        };
        let in_doubt = || vec![(self.subject.clone(), Status::UNKNOWN)];
        let outcomes = self.outcomes.take().unwrap_or_else(in_doubt);
        let names = outcomes.iter().map(|(subject, _)| subject.name());
        let objects: Vec<_> = (names.filter(|name| !name.is_empty()))
            .map(|name| (informer.clone(), Key::new(self.namespace, name)))
            .collect();
        writes::conclude(&informer, (self.namespace, &self.subject, id), outcomes);
        authorship.inspect(|own| own.edit(|written| written.objects.extend(objects)));
    }
}
