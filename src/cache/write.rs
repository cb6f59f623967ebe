//! Follows one write from before it is sent, so that later reads can wait for it.

use std::sync::Arc;

use bytes::Bytes;

use super::Cache;
use crate::{
    informer::{Awaited, Fate, Informer, NoteId, Subject},
    read::tracking,
    store::{Header, uid_hash},
    syntax::json,
};

/// A write that is under way. If it is dropped without an answer, it may have landed or not.
pub(crate) struct Write<'a> {
    cache: &'a Cache,
    /// The group and the plural.
    kind: (&'a str, &'a str),
    namespace: &'a str,
    subject: Subject,
    /// The number of the client that it goes through.
    origin: usize,
    note: Option<(Arc<Informer>, NoteId)>,
    /// `None` until there is an answer.
    fates: Option<Vec<(Subject, Fate)>>,
}

impl Cache {
    pub(crate) fn begin_write<'a>(
        &'a self,
        kind: (&'a str, &'a str),
        namespace: &'a str,
        subject: Subject,
        origin: usize,
    ) -> Write<'a> {
        let mut write = Write {
            cache: self,
            kind,
            namespace,
            subject,
            origin,
            note: None,
            fates: None,
        };
        write.informer();
        write
    }
}

impl Write<'_> {
    /// It notes the write if that has not been done, since the kind may be added while it is sent.
    fn informer(&mut self) -> Option<Arc<Informer>> {
        if self.note.is_none() {
            let informer = self.cache.informer_at(self.kind)?;
            let id = informer.begin_write(self.namespace, &self.subject);
            self.note = Some((informer, id));
        }
        Some(self.note.as_ref()?.0.clone())
    }

    /// The server has answered with an error.
    pub(crate) fn refused(mut self, code: u16) {
        let is_held = |informer: Arc<Informer>, write: &Self| match &write.subject {
            Subject::Named(name) => informer.held_uid(write.namespace, name).is_some(),
            Subject::Any | Subject::Unnamed => false,
        };
        let is_outdated = match code {
            // A collection may have been deleted in part.
            _ if self.subject == Subject::Any && !matches!(code, 401 | 404 | 405 | 429) => return,
            400 | 401 | 403 | 405 | 406 | 413 | 415 | 429 => false,
            404 => self.informer().is_some_and(|kind| is_held(kind, &self)),
            // The `test` of a JSON patch fails with 422 where an update would meet a conflict.
            409 | 422 => self.subject != Subject::Unnamed,
            _ => return,
        };
        let doubt = is_outdated.then(|| (self.subject.clone(), Fate::OUTDATED));
        self.fates = Some(doubt.into_iter().collect());
    }

    /// The server has accepted the write, and answered with `body`.
    pub(crate) async fn accepted(mut self, body: Bytes, is_delete: bool) {
        let Some(informer) = self.informer() else {
            return;
        };
        // Versions compare only within one origin.
        let served = informer.read(|state| state.served_origin(self.namespace));
        if served.is_none_or(|origin| origin == self.origin) {
            self.fates = self.read_answer(&informer, &body, is_delete).await;
        }
    }

    async fn read_answer(
        &self,
        informer: &Arc<Informer>,
        body: &Bytes,
        is_delete: bool,
    ) -> Option<Vec<(Subject, Fate)>> {
        let text = |object, key| json::member(object, key).and_then(json::text);
        let (api_version, kind) = (text(body, "apiVersion")?, text(body, "kind")?);
        let own = informer.read(|state| Some(state.served()?.resource.clone()))?;
        let has_body = api_version == own.api_version;
        let named = |name: &str| Subject::Named(name.into());

        if self.subject == Subject::Any {
            // The items are as they were before the delete.
            let (items, mut fates) = (json::member(body, "items")?, Vec::new());
            for item in json::children(items).filter(|_| items != b"null") {
                let item = body.slice_ref(item.ok()?.value);
                let header = Header::read(&item)?;
                let metadata = json::member(&item, "metadata")?;
                let grace = json::member(metadata, "deletionGracePeriodSeconds");
                let fate = match informer.fate_of(item.clone(), has_body).await {
                    // The delete may have cut its grace period short, or have left it as it is.
                    _ if grace.is_some_and(|seconds| seconds != b"0") => Fate::DOUBT,
                    Fate::Awaited(awaited) => Fate::Leaving(awaited, uid_hash(&header.uid)),
                    fate => fate,
                };
                fates.push((named(&header.name), fate));
            }
            return Some(fates);
        }
        if (&*api_version, &*kind) == ("v1", "Status") {
            // An eviction or a binding gets a bare `Status` too, which leaves a doubt.
            let details = json::member(body, "details").filter(|_| is_delete)?;
            let (name, uid) = (text(details, "name")?, text(details, "uid")?);
            let fate = informer.fate_of_deleted((self.namespace, &name), &uid);
            return Some(vec![(named(&name), fate.await)]);
        }
        let header = Header::read(body)?;
        let fate = if kind == own.kind || kind == "PartialObjectMetadata" {
            if is_delete && !header.terminating {
                let key = (self.namespace, &*header.name);
                informer.fate_of_deleted(key, &header.uid).await
            } else {
                informer.fate_of(body.clone(), has_body).await
            }
        } else if kind == "Scale" && informer.held_uid(self.namespace, &header.name).is_some() {
            Fate::Awaited(Awaited::Version(header.version.to_string()))
        } else {
            return None;
        };
        Some(vec![(named(&header.name), fate)])
    }
}

impl Drop for Write<'_> {
    fn drop(&mut self) {
        let (Some(_), Some((informer, id))) = (self.informer(), self.note.take()) else {
            return;
        };
        let in_doubt = || vec![(self.subject.clone(), Fate::DOUBT)];
        let fates = self.fates.take().unwrap_or_else(in_doubt);
        let awaited: Vec<_> = (fates.iter())
            .filter_map(|(subject, _)| match subject {
                Subject::Named(name) => Some(name.clone()),
                _ => None,
            })
            .collect();
        informer.conclude_write((self.namespace, &self.subject, id), fates);
        for name in awaited {
            tracking::note_write(&informer, self.namespace, &name);
        }
    }
}
