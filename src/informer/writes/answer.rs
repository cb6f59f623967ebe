//! Reads what the server answered to a write or a read.

use std::sync::Arc;

use bytes::Bytes;

use super::{
    expect,
    ledger::{Expected, Status, Subject},
};
use crate::{
    error::{Error, Result},
    informer::{Availability, Informer},
    store::{Header, uid_hash},
    syntax::{
        json,
        key::{Key, Span},
    },
};

/// What the server has said of one object.
#[derive(Clone)]
pub(crate) enum Answer {
    Object {
        json: Bytes,
        has_body: bool,
    },
    /// It has the name, uid and version of an object of the kind, but not its labels and fields. A
    /// `Scale` is an example.
    Version(Bytes),
    /// The object with this uid was deleted.
    Deleted(u64),
}

/// What the Rust type of an answer says of it, where its JSON may not.
#[derive(Default)]
pub(crate) struct TypeHint {
    /// The API version and the kind.
    pub(crate) kind: Option<(String, String)>,
    pub(crate) is_metadata: bool,
}

impl Answer {
    /// It fails with the name of the answer's kind, if that has no bearing on the informer's.
    pub(crate) fn read(
        informer: &Informer,
        json: Bytes,
        header: &Header<'_>,
        hint: TypeHint,
    ) -> Result<Self, String> {
        let text = |key| Some(json::text(json::member(&json, key)?)?.into_owned());
        let named = hint.kind.or_else(|| text("apiVersion").zip(text("kind")));
        let is_partial = |(_, kind): &(_, String)| kind == "PartialObjectMetadata";
        let has_body = !hint.is_metadata && !named.as_ref().is_some_and(is_partial);
        let held = informer.held_uid((&header.namespace, &header.name));
        let is_held = held.map(|held| held == uid_hash(&header.uid));
        let own = informer.read(|state| Some(state.served()?.resource.clone()));
        let Some(((api_version, kind), own)) = named.filter(|named| !is_partial(named)).zip(own)
        else {
            // Its kind is unknown, so it must not replace a cached object that has another uid.
            return Ok(match is_held {
                Some(false) => Self::Version(json),
                _ => Self::Object { json, has_body },
            });
        };
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        if (group, &kind) == (&own.group, &own.kind) {
            let has_body = has_body && api_version == own.api_version;
            Ok(Self::Object { json, has_body })
        } else if (group, &*kind) == ("autoscaling", "Scale") || is_held == Some(true) {
            Ok(Self::Version(json))
        } else {
            Err(kind)
        }
    }

    pub(super) fn header(&self) -> Option<Header<'_>> {
        match self {
            Self::Object { json, .. } | Self::Version(json) => Header::read(json),
            Self::Deleted(_) => None,
        }
    }

    /// What the table must come to show, if anything. It fails if the namespace cannot be read.
    pub(super) async fn expected(
        &self,
        informer: &Arc<Informer>,
        key: &Key,
    ) -> Result<Option<Expected>> {
        let (context, own) = (informer.context(), informer.clone());
        let outcome = match self {
            Self::Object { json, has_body } => {
                context
                    .detach(expect::of_object(own, json.clone(), *has_body))
                    .await
            }
            Self::Deleted(uid) => {
                context
                    .detach(expect::of_deletion(own, key.clone(), *uid))
                    .await
            }
            Self::Version(_) => {
                informer.read(|state| state.check(Span::of(key.parts().0)))?;
                return Ok(self.header().as_ref().map(expect::unjudged));
            }
        };
        let action = "wait for a write".to_owned();
        outcome.map_err(|failure| Error::Request { action, failure })?
    }

    /// The note that the answer comes to, if it needs one.
    pub(super) async fn status(&self, informer: &Arc<Informer>, key: &Key) -> Option<Status> {
        let Ok(expected) = self.expected(informer, key).await else {
            let header = self.header().filter(|header| !header.terminating);
            return match (
                informer.read(|state| state.availability(Span::of(key.parts().0))),
                header,
            ) {
                (availability, _) if availability > Availability::Unsynced => None,
                (_, Some(header)) => Some(Status::Expected(expect::unjudged(&header))),
                (_, None) => Some(Status::UNKNOWN),
            };
        };
        // Another object of that name may be newer than the deleted one, or an older one whose
        // deletion is still to come.
        Some(match (expected?, informer.held_uid(key.parts())) {
            (Expected::Gone(gone), Some(held)) if held != gone => Status::OUTDATED,
            (expected, _) => Status::Expected(expected),
        })
    }
}

/// The note that an object which the server has sent comes to, if it needs one.
pub(super) async fn of_object(informer: &Arc<Informer>, json: &Bytes) -> Option<Status> {
    let Some(header) = Header::read(json).filter(|header| !header.version.is_empty()) else {
        return Some(Status::UNKNOWN);
    };
    match Answer::read(informer, json.clone(), &header, TypeHint::default()) {
        Ok(answer) => {
            answer
                .status(informer, &Key::new(&header.namespace, &header.name))
                .await
        }
        Err(_) => Some(Status::UNKNOWN),
    }
}

/// What a write does to its subject.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operation {
    Create,
    Change,
    Delete,
}

/// The notes that a refusal with this HTTP status comes to, or `None` if the write may have landed.
pub(crate) fn refused(
    informer: &Informer,
    (namespace, subject): (&str, &Subject),
    operation: Operation,
    code: u16,
) -> Option<Vec<(Subject, Status)>> {
    let is_held = || informer.held_uid((namespace, subject.name())).is_some();
    let is_outdated = match code {
        // A collection may have been deleted in part.
        _ if *subject == Subject::Any && !matches!(code, 401 | 404 | 405 | 429) => return None,
        400 | 401 | 403 | 405 | 406 | 413 | 415 | 429 => false,
        404 => is_held(),
        409 | 422 if *subject == Subject::Unnamed => false,
        // The name is taken, as the table may well know.
        409 if operation == Operation::Create => !is_held(),
        // The `test` of a JSON patch fails with 422 where an update would meet a conflict.
        409 | 422 => operation != Operation::Create,
        _ => return None,
    };
    Some(Vec::from_iter(
        is_outdated.then(|| (subject.clone(), Status::OUTDATED)),
    ))
}

/// The notes that the body of a success comes to, or `None` if it does not say what the write did.
pub(crate) async fn accepted(
    informer: &Arc<Informer>,
    (namespace, subject): (&str, &Subject),
    operation: Operation,
    body: &Bytes,
) -> Option<Vec<(Subject, Status)>> {
    let text = |object, key| json::member(object, key).and_then(json::text);
    let named = |name: &str, status: Option<Status>| {
        status.map(|status| (Subject::Named(name.into()), status))
    };
    let deleted = async |name: &str, uid: &str| {
        let (answer, key) = (Answer::Deleted(uid_hash(uid)), Key::new(namespace, name));
        Vec::from_iter(named(name, answer.status(informer, &key).await))
    };
    if *subject == Subject::Any {
        let mut notes = Vec::new();
        let api_version = text(body, "apiVersion")?;
        let has_body =
            informer.read(|state| Some(state.served()?.resource.api_version == api_version))?;
        // The items are as they were before the delete.
        for json in json::items(body)? {
            let header = Header::read(&json)?;
            let grace = json::member(header.metadata(), "deletionGracePeriodSeconds");
            let leaving = |first| Status::Expected(Expected::Leaving(first, uid_hash(&header.uid)));
            let answer = Answer::Object {
                json: json.clone(),
                has_body,
            };
            let status = match answer
                .status(informer, &Key::new(namespace, &header.name))
                .await
            {
                // The delete may have cut its grace period short, or have left it as it is.
                _ if grace.is_some_and(|seconds| seconds != b"0") => Status::UNKNOWN,
                Some(Status::Expected(first)) => leaving(Some(Box::new(first))),
                Some(status) => status,
                None => leaving(None),
            };
            notes.extend(named(&header.name, Some(status)));
        }
        return Some(notes);
    }
    if (&*text(body, "apiVersion")?, &*text(body, "kind")?) == ("v1", "Status") {
        // An eviction or a binding gets a bare `Status` too, which leaves a doubt.
        let details = json::member(body, "details").filter(|_| operation == Operation::Delete)?;
        return Some(deleted(&text(details, "name")?, &text(details, "uid")?).await);
    }
    let header = Header::read(body)?;
    Some(
        match operation == Operation::Delete && !header.terminating {
            true => deleted(&header.name, &header.uid).await,
            false => Vec::from_iter(named(&header.name, of_object(informer, body).await)),
        },
    )
}
