//! Works out from a write and its answer what a reconcile has made of an object.

use std::{collections::VecDeque, sync::Arc};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{
    authors::{Author, Made},
    effect::{Effect, Field, Request},
    ledger::{Expected, Status, Subject},
};
use crate::{
    informer::{Informer, bodies},
    store::{Entry, Header, Version, uid_hash},
    syntax::{json, key::Key},
    transport::Raw,
};

/// How many of a reconcile's latest answers are kept, since its next write of the same object may
/// come before the table shows the last.
const MOST_ANSWERS: usize = 16;

/// The writes of one reconcile.
pub(crate) struct Authorship {
    author: Author,
    /// It is `None` once the reconcile has ended.
    so_far: Mutex<Option<SoFar>>,
}

#[derive(Default)]
struct SoFar {
    written: Writings,
    /// Each with the address of its informer. The latest comes first.
    answers: VecDeque<(usize, Key, Known)>,
}

/// What a reconcile has written.
#[derive(Default)]
pub(crate) struct Writings {
    /// The objects of cached kinds for which the ledger got a note.
    pub(crate) objects: Vec<(Arc<Informer>, Key)>,
    /// Whether any write has changed something, or may have.
    pub(crate) has_effect: bool,
}

/// A version of an object, in the form in which it is cached.
#[derive(Clone)]
pub(crate) enum Known {
    Held(Arc<Entry>),
    Answered(Version, Bytes),
}

impl Known {
    fn version(&self) -> Option<Version> {
        match self {
            Self::Held(entry) => entry.version(),
            Self::Answered(version, _) => Some(*version),
        }
    }

    fn json(&self) -> Option<Bytes> {
        match self {
            Self::Held(entry) => entry.unpack().ok().map(Bytes::from),
            Self::Answered(_, json) => Some(json.clone()),
        }
    }
}

/// A write that the server has accepted.
pub(crate) struct Exchange<'a> {
    /// The latest version that was known when it was sent.
    pub(crate) before: Option<Known>,
    /// It is `None` for a delete.
    pub(crate) request: Option<&'a [u8]>,
    pub(crate) answer: &'a Bytes,
    pub(crate) has_created: bool,
}

impl Authorship {
    pub(crate) fn new(author: Author) -> Self {
        let so_far = Mutex::new(Some(SoFar::default()));
        Self { author, so_far }
    }

    /// Later writes count as an outsider's.
    pub(crate) fn end(&self) -> Writings {
        self.so_far.lock().take().unwrap_or_default().written
    }

    pub(crate) fn edit(&self, edit: impl FnOnce(&mut Writings)) {
        if let Some(so_far) = &mut *self.so_far.lock() {
            edit(&mut so_far.written);
        }
    }

    pub(crate) fn latest(&self, informer: &Arc<Informer>, key: &Key) -> Option<Known> {
        let held = informer
            .held(key.parts())
            .map(|held| bodies::peek(informer, held));
        let so_far = self.so_far.lock();
        let mut answers = so_far.iter().flat_map(|so_far| &so_far.answers);
        let answered = answers.find(|own| (own.0, &own.1) == (Arc::as_ptr(informer).addr(), key));
        let known = answered.map(|own| own.2.clone()).into_iter();
        known
            .chain(held.map(Known::Held))
            .max_by_key(Known::version)
    }

    /// Notes what a write has made, and says whether it may have changed anything. `outcomes` are
    /// its notes for the ledger.
    pub(crate) fn note(
        &self,
        informer: &Arc<Informer>,
        namespace: &str,
        exchange: &Exchange<'_>,
        outcomes: &[(Subject, Status)],
    ) -> bool {
        if self.so_far.lock().is_none() {
            return true;
        }
        let note = |key, made, fields| {
            let authors = &informer.writes.authors;
            authors.lock().note(key, made, fields, Instant::now());
        };
        let made = |version, removes, alone_since| Made {
            author: self.author.clone(),
            version,
            removes,
            alone_since,
            is_disowned: false,
        };
        for (subject, status) in outcomes {
            let (version, uid) = match status {
                Status::Expected(Expected::Gone(uid)) => (None, *uid),
                Status::Expected(Expected::Leaving(Some(first), uid)) => match &**first {
                    Expected::Version { version, .. } => (Version::parse(version), *uid),
                    _ => continue,
                },
                _ => continue,
            };
            let key = Key::new(namespace, subject.name());
            note(
                key,
                made(version, Some(uid), None),
                [Field::EXISTENCE].into(),
            );
        }
        let Some((header, version)) = Header::read(exchange.answer)
            .and_then(|header| Version::parse(&header.version).map(|version| (header, version)))
        else {
            return true;
        };
        let before = exchange.before.as_ref().and_then(Known::version);
        if before == Some(version) {
            return outcomes
                .iter()
                .any(|(_, status)| matches!(status, Status::Expected(Expected::Gone(_))));
        }
        let key = Key::new(namespace, &header.name);
        let after = as_cached(informer, &header, exchange.answer);
        let mut effect = exchange.effect(after.as_ref()).unwrap_or_default();
        effect
            .named
            .extend(exchange.has_created.then_some(Field::EXISTENCE));
        let required = exchange.request.and_then(|request| {
            let metadata = json::member(request, "metadata")?;
            Version::parse(&json::text(json::member(metadata, "resourceVersion")?)?)
        });
        if let Some((so_far, after)) = self.so_far.lock().as_mut().zip(after) {
            so_far.answers.truncate(MOST_ANSWERS - 1);
            let address = Arc::as_ptr(informer).addr();
            (so_far.answers).push_front((address, key.clone(), Known::Answered(version, after)));
        }
        let alone_since = match (effect.named.is_empty(), effect.unexplained.is_empty()) {
            _ if exchange.has_created => Some(None),
            _ if required == Some(version) => return false,
            _ if required.is_some() => Some(required),
            (false, true) => Some(before),
            // All that differs may be somebody else's doing.
            (true, false) => return true,
            _ => None,
        };
        // An object that the rule does not select leaves the table, and needs no note.
        let removes = outcomes.is_empty().then(|| uid_hash(&header.uid));
        note(key, made(Some(version), removes, alone_since), effect.named);
        true
    }
}

impl Exchange<'_> {
    fn effect(&self, after: Option<&Bytes>) -> Option<Effect> {
        let (before, after) = (self.before.as_ref()?.json()?, after?);
        let request = self
            .request
            .map_or_else(Request::delete, |body| Request::read(body.trim_ascii()));
        if !is_kind(self.answer, "PartialObjectMetadata") {
            return Some(Effect::between(&before, after, &request));
        }
        let [before, after] = [&before, after].map(|object| {
            let metadata = json::member(object, "metadata").unwrap_or(b"{}");
            [br#"{"metadata":"#, metadata, b"}"].concat()
        });
        Some(Effect::between(&before, &after, &request))
    }
}

fn is_kind(object: &[u8], kind: &str) -> bool {
    json::member(object, "kind").and_then(json::text).as_deref() == Some(kind)
}

/// An answer as its branch would cache it or keep its body, unless it is of another kind or version.
fn as_cached(informer: &Informer, header: &Header<'_>, answer: &Bytes) -> Option<Bytes> {
    let route = informer.read(|state| state.routing.slot(&header.namespace).served.clone())?;
    let (rule, api_version) = (&route.rule, json::member(answer, "apiVersion"));
    let resource = &rule.kind.served.resource;
    let is_comparable = is_kind(answer, "PartialObjectMetadata")
        || is_kind(answer, &resource.kind) && json::text(api_version?)? == resource.api_version;
    let raw = Raw::from(answer.clone());
    let shaped = is_comparable.then(|| match rule.provenance.stub {
        Some(_) => rule.body(header, &raw),
        None => rule.shape(header, &raw)?.ok(),
    });
    shaped?.map(Bytes::from)
}
