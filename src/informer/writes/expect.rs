//! Works out what the table must come to show of an object, and tells whether it does.

use std::sync::Arc;

use bytes::Bytes;

use super::ledger::{Expected, Reflection, Shown};
use crate::{
    error::Result,
    feed::AtFloor,
    informer::{Informer, InformerState},
    store::{Edit, Entry, Exit, Header, Version, uid_hash},
    syntax::{
        json,
        key::{Key, Span},
    },
    transport::Raw,
};

/// Versions of an object that no event will remove, so that they must be hidden: those before this
/// one, and with [`AtFloor::Hidden`] this one too.
type Hide = (Version, AtFloor);

impl Reflection for Informer {
    fn covers(&self, namespace: &str) -> bool {
        self.read(|state| state.routing.slot(namespace).wanted.is_some())
    }

    fn shows(&self, object: (&str, &str), expected: &Expected) -> Shown {
        self.read(|state| shows(state, object, expected))
    }
}

fn shows(state: &InformerState, (namespace, name): (&str, &str), expected: &Expected) -> Shown {
    let (slot, held) = (
        state.routing.slot(namespace),
        state.table.objects().get(namespace, name),
    );
    // A first list may be older than the write, and bring back what looks gone now.
    let Some(route) = &slot.served else {
        return Shown::NotYet;
    };
    let is_shown = match expected {
        Expected::Gone(uid) => held.is_none_or(|held| held.uid() != *uid),
        Expected::Leaving(first, uid) => {
            match first
                .as_ref()
                .map(|first| shows(state, (namespace, name), first))
            {
                None | Some(Shown::Yes) => {
                    held.is_none_or(|held| held.uid() != *uid || lingers(held))
                }
                Some(other) => return other,
            }
        }
        Expected::Version {
            version: text,
            selected_by,
        } => {
            let (feed, version) = (state.feed(route), Version::parse(text));
            let has_passed = || {
                feed.progress(|p| {
                    p.applied_in(namespace) >= version || p.floors.is_past(namespace, name, version)
                })
            };
            let is_shown = match version {
                None => held.is_some_and(|held| held.resource_version() == &**text),
                Some(_) => {
                    held.is_some_and(|held| held.version() >= version)
                        || !slot.lapsed && has_passed()
                }
            };
            let will_come = || {
                held.is_some()
                    || !feed.is_ordered()
                    || route.rule.is_exhaustive(name)
                    || *selected_by == Some(Arc::as_ptr(&route.rule).addr())
            };
            if !is_shown && !will_come() {
                return Shown::CannotTell;
            }
            is_shown
        }
    };
    if is_shown { Shown::Yes } else { Shown::NotYet }
}

/// Whether an object is terminating, and something holds its deletion back.
fn lingers(entry: &Entry) -> bool {
    let json = entry.unpack().unwrap_or_default();
    Header::read(&json).is_some_and(|header| header.terminating && !is_final(&header, &json, false))
}

/// A version of which it is not known whether the branch selects it.
pub(super) fn unjudged(header: &Header<'_>) -> Expected {
    Expected::Version {
        version: header.version.as_ref().into(),
        selected_by: None,
    }
}

/// What must come of an object that the server has sent, if anything. `has_body` says that it has
/// more than the metadata, in the API version that is cached.
///
/// If the branch does not select the object, no event may ever come, so its older versions are
/// hidden at once.
pub(super) async fn of_object(
    informer: Arc<Informer>,
    json: Bytes,
    has_body: bool,
) -> Result<Option<Expected>> {
    let Some(header) = &Header::read(&json) else {
        return Ok(None);
    };
    if let (expected, None) = judge(&informer, header, &json, has_body)? {
        return Ok(expected);
    }
    let turn = informer.turn().await;
    let (expected, hide) = judge(&informer, header, &json, has_body)?;
    let Some((version, at)) = hide else {
        return Ok(expected);
    };
    // The new floor also keeps out the events that would have removed the cached version, so that is
    // removed here.
    let (namespace, name) = (&*header.namespace, &*header.name);
    let held = informer.read(|state| state.table.objects().get(namespace, name).cloned());
    let hidden = held.filter(|held| (held.version(), AtFloor::Awaited) < (Some(version), at));
    let edits = hidden.map(|old| Edit::Remove {
        old,
        exit: Exit::Deleted(None),
    });
    let commit = turn.commit(edits.into_iter().collect(), |state| {
        for feed in state.feeds_of(namespace) {
            feed.progress(|progress| progress.keep_out(namespace, name, version, at));
        }
    });
    commit.await;
    informer.feeds.wakeups.wake((namespace, name));
    Ok(expected)
}

fn judge(
    informer: &Informer,
    header: &Header<'_>,
    json: &Bytes,
    has_body: bool,
) -> Result<(Option<Expected>, Option<Hide>)> {
    let object @ (namespace, name) = (&*header.namespace, &*header.name);
    let served = informer.read(|state| {
        state.check(Span::of(namespace))?;
        let (slot, held) = (
            state.routing.slot(namespace),
            state.table.objects().get(namespace, name),
        );
        // A feed that is about to take over may have listed before the write.
        let is_shown =
            shows(state, object, &unjudged(header)) == Shown::Yes && slot.successor().is_none();
        Result::<_>::Ok(slot.served.as_ref().map(|route| {
            let is_ordered = state.feed(route).is_ordered();
            (
                route.rule.clone(),
                is_ordered,
                held.map(|held| held.uid()),
                is_shown,
            )
        }))
    })?;
    let Some((rule, is_ordered, held, is_shown)) = served else {
        return Ok((None, None));
    };
    let version = Version::parse(&header.version).filter(|_| is_ordered);
    let uid = uid_hash(&header.uid);

    // A Namespace also has finalizers in its spec, so its metadata alone cannot show that it is gone.
    let is_namespace = rule.kind.served.is_namespace();
    if (has_body || !is_namespace) && is_final(header, json, is_namespace) {
        // After the last finalizer, the server answers with the version before the deletion.
        let hide = version.filter(|_| held != Some(uid));
        return Ok((
            Some(Expected::Gone(uid)),
            hide.map(|version| (version, AtFloor::Hidden)),
        ));
    }
    let (fields, may_drop) = (
        &rule.settings.filter.fields,
        rule.settings.transform.may_drop(),
    );
    let is_selected = rule.selects(name, |key| header.label(key))
        && (!has_body
            || rule.fields_match(fields, json)
                && (!may_drop || rule.shape(header, &Raw::from(json.clone())).is_some()));
    Ok(match version {
        _ if is_selected => {
            let is_certain = has_body || fields.is_empty() && !may_drop;
            let expected = Expected::Version {
                version: header.version.as_ref().into(),
                selected_by: is_certain.then(|| Arc::as_ptr(&rule).addr()),
            };
            (Some(expected), None)
        }
        // With no order of versions nothing can be hidden, and only a delete can be waited for.
        None => (Some(Expected::Gone(uid)), None),
        Some(version) => (None, (!is_shown).then_some((version, AtFloor::Awaited))),
    })
}

/// What must come of an object whose delete the server has accepted.
pub(super) async fn of_deletion(
    informer: Arc<Informer>,
    key: Key,
    uid: u64,
) -> Result<Option<Expected>> {
    let (namespace, name) = key.parts();
    // The turn makes sure that no commit is adding the object while we find it missing.
    let _turn = informer.turn().await;
    informer.read(|state| {
        state.check(Span::of(namespace))?;
        if shows(state, key.parts(), &Expected::Gone(uid)) == Shown::Yes {
            // The watch may not even have brought the object yet.
            for feed in state.feeds_of(namespace) {
                feed.progress(|progress| progress.floors.note_deleted(namespace, name, uid));
            }
        }
        Ok(Some(Expected::Gone(uid)))
    })
}

/// Whether nothing holds back the deletion of this object any longer.
fn is_final(header: &Header<'_>, object: &[u8], is_namespace: bool) -> bool {
    let get = |path: [&str; 2]| path.into_iter().try_fold(object, json::member);
    let has_finalizers = |parent| {
        get([parent, "finalizers"]).is_some_and(|list| json::children(list).any(|f| f.is_ok()))
    };
    header.terminating
        && !has_finalizers("metadata")
        && !(is_namespace && has_finalizers("spec"))
        && get(["metadata", "deletionGracePeriodSeconds"]).is_none_or(|seconds| seconds == b"0")
}
