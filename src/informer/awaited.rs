//! Tells when the table reflects a write that a user has made.

use std::sync::Arc;

use bytes::Bytes;

use super::{Informer, InformerState, lock::Turn};
use crate::{
    error::{Failure, Result},
    feed::{AtFloor, Feed},
    store::{Edit, Entry, Exit, Header, ObjectKey, Version, uid_hash},
    syntax::json,
    transport::Raw,
};

/// What the table must come to show for one name.
pub(crate) enum Awaited {
    /// The object at this version, or any later state.
    Version(String),
    /// No object with this uid.
    Gone(u64),
    /// There is nothing to wait for.
    Nothing,
}

/// Versions of an object that no event will remove, so that they must be hidden: those before this
/// one, and with [`AtFloor::Hidden`] this one too.
type Hide = (Version, AtFloor);

impl InformerState {
    pub(crate) fn shows(&self, namespace: &str, name: &str, awaited: &Awaited) -> bool {
        let entry = self.table.objects().get(namespace, name);
        let text = match awaited {
            Awaited::Nothing => return true,
            Awaited::Gone(uid) => return entry.is_none_or(|entry| entry.uid() != *uid),
            Awaited::Version(text) => text,
        };
        let version = Version::parse(text);
        if version.is_none() {
            return entry.is_some_and(|entry| entry.resource_version() == text);
        }
        let slot = self.routing.slot(namespace);
        let has_passed = slot.served.as_ref().is_some_and(|route| {
            let feed = self.feed(route);
            feed.progress(|p| {
                p.applied_in(namespace) >= version || p.floors.is_past(namespace, name, version)
            })
        });
        has_passed && !slot.lapsed || entry.is_some_and(|entry| entry.version() >= version)
    }

    /// The feed that serves a namespace, and the one that is about to.
    fn feeds_of(&self, namespace: &str) -> impl Iterator<Item = &Arc<Feed>> {
        let slot = self.routing.slot(namespace);
        let served = slot.served.as_ref().map(|route| route.feed);
        served
            .into_iter()
            .chain(slot.successor())
            .map(|id| &self.feeds[&id])
    }
}

impl Informer {
    /// Works out what the table must come to show, from the object that a write returned.
    /// `has_body` says that the object has more than the metadata, in the API version that is
    /// cached.
    ///
    /// If the branch does not select the object, no event may ever come, so its older versions are
    /// hidden at once.
    pub(crate) async fn expect_write(
        self: Arc<Self>,
        json: Bytes,
        has_body: bool,
    ) -> Result<Awaited> {
        let Some(header) = &Header::read(&json) else {
            return Ok(Awaited::Nothing);
        };
        if let (awaited, None) = self.judge(header, &json, has_body)? {
            return Ok(awaited);
        }
        let turn = self.turn().await;
        let (awaited, hide) = self.judge(header, &json, has_body)?;
        let Some((version, at)) = hide else {
            return Ok(awaited);
        };
        // The new floor also keeps out the events that would have removed the cached version, so
        // that is removed here.
        let (namespace, name) = (&*header.namespace, &*header.name);
        let held = self.read(|state| state.table.objects().get(namespace, name).cloned());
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
        self.feeds.changed.notify_waiters();
        Ok(awaited)
    }

    fn judge(
        &self,
        header: &Header<'_>,
        json: &Bytes,
        has_body: bool,
    ) -> Result<(Awaited, Option<Hide>)> {
        let (namespace, name) = (&*header.namespace, &*header.name);
        let awaited = Awaited::Version(header.version.to_string());
        let served = self.read(|state| {
            state.check_object(namespace)?;
            let held = state
                .table
                .objects()
                .get(namespace, name)
                .map(|held| held.uid());
            let slot = state.routing.slot(namespace);
            // A feed that is about to take over may have listed before the write.
            let is_shown = state.shows(namespace, name, &awaited) && slot.successor().is_none();
            let route = slot.served.as_ref();
            Result::<_>::Ok(route.map(|route| {
                (
                    route.rule.clone(),
                    state.feed(route).is_ordered(),
                    held,
                    is_shown,
                )
            }))
        })?;
        let Some((rule, is_ordered, held, is_shown)) = served else {
            return Ok((Awaited::Nothing, None));
        };
        let version = Version::parse(&header.version).filter(|_| is_ordered);
        let uid = uid_hash(&header.uid);

        // A Namespace also has finalizers in its spec, so its metadata alone cannot show that it is
        // gone.
        let kind = &rule.kind.served.resource;
        let is_namespace = (&*kind.group, &*kind.plural) == ("", "namespaces");
        if (has_body || !is_namespace) && is_final(header, json, is_namespace) {
            // After the last finalizer, the server answers with the version before the deletion.
            return Ok((
                Awaited::Gone(uid),
                version
                    .filter(|_| held != Some(uid))
                    .map(|version| (version, AtFloor::Hidden)),
            ));
        }
        let is_selected = rule.selects(name, |key| header.label(key))
            && (!has_body
                || rule.fields_match(&rule.settings.filter.fields, json)
                    && (!rule.settings.transform.may_drop()
                        || rule.shape(header, &Raw::from(json.clone())).is_some()));
        Ok(match version {
            _ if is_selected => (awaited, None),
            // With no order of versions nothing can be hidden, and only a delete can be waited for.
            None => (Awaited::Gone(uid), None),
            Some(version) => (
                Awaited::Nothing,
                (!is_shown).then_some((version, AtFloor::Awaited)),
            ),
        })
    }

    /// Removes objects that the server is known to have deleted, though no feed has said so.
    pub(crate) async fn remove_deleted(
        self: &Arc<Self>,
        gone: Vec<Arc<Entry>>,
    ) -> Result<(), Failure> {
        let remove = async move |turn: Turn, gone: Vec<Arc<Entry>>| {
            let edits = gone.iter().filter_map(|gone| {
                let (namespace, name) = (gone.namespace(), gone.name());
                let old = turn.informer.read(|state| {
                    for feed in state.feeds_of(namespace) {
                        feed.progress(|progress| {
                            progress.floors.note_deleted(namespace, name, gone.uid())
                        });
                    }
                    state.table.objects().get(namespace, name).cloned()
                });
                let old = old.filter(|old| old.uid() == gone.uid())?;
                Some(Edit::Remove {
                    old,
                    exit: Exit::Deleted(None),
                })
            });
            turn.commit(edits.collect(), |_| {}).await;
            turn.informer.feeds.changed.notify_waiters();
        };
        self.turn()
            .await
            .run(gone.len(), move |turn| remove(turn, gone))
            .await
    }

    /// Notes that the server has accepted a delete, and works out what the table must come to show.
    pub(crate) async fn expect_deletion(
        self: Arc<Self>,
        key: ObjectKey,
        uid: u64,
    ) -> Result<Awaited> {
        let (namespace, name) = (&*key.0, &*key.1);
        // The turn makes sure that no commit is adding the object while we find it missing.
        let _turn = self.turn().await;
        self.read(|state| {
            state.check_object(namespace)?;
            if state.shows(namespace, name, &Awaited::Gone(uid)) {
                // The watch may not even have brought the object yet.
                for feed in state.feeds_of(namespace) {
                    feed.progress(|progress| progress.floors.note_deleted(namespace, name, uid));
                }
            }
            Ok(Awaited::Gone(uid))
        })
    }
}

/// Whether nothing holds back the deletion of this object any longer.
pub(super) fn is_final(header: &Header<'_>, object: &[u8], is_namespace: bool) -> bool {
    let get = |path: [&str; 2]| path.into_iter().try_fold(object, json::member);
    let has_finalizers = |parent| {
        get([parent, "finalizers"]).is_some_and(|list| json::children(list).any(|f| f.is_ok()))
    };
    header.terminating
        && !has_finalizers("metadata")
        && !(is_namespace && has_finalizers("spec"))
        && get(["metadata", "deletionGracePeriodSeconds"]).is_none_or(|seconds| seconds == b"0")
}
