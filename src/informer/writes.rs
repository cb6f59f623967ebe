//! Tells when the table reflects a write that a user has made.

use bytes::Bytes;
use parking_lot::RwLockUpgradableReadGuard;

use super::{Informer, InformerState};
use crate::{
    error::Result,
    json,
    routing::{Slot, VersionFloors},
    store::{Edit, Exit, Header, Version, uid_hash},
    transport::Raw,
};

/// What the table must come to show for one name.
pub(crate) enum Awaited {
    /// This version, or a later state.
    Version(String),
    /// No object with this uid.
    Gone(u64),
    /// It shows it already.
    Nothing,
}

impl Slot {
    /// Marks the feed that serves the place, and the one that is about to.
    fn mark(&self, mark: impl Fn(&mut VersionFloors)) {
        let feeds = self
            .served
            .iter()
            .map(|route| &route.feed)
            .chain(self.successor());
        feeds.for_each(|feed| mark(&mut feed.state.lock().floors));
    }
}

impl InformerState {
    pub(crate) fn shows(&self, namespace: &str, name: &str, awaited: &Awaited) -> bool {
        let entry = self.table.objects().get(namespace, name);
        let text = match awaited {
            Awaited::Nothing => return true,
            Awaited::Gone(uid) => return entry.is_none_or(|entry| entry.uid() != *uid),
            Awaited::Version(text) => text,
        };
        let Some(version) = Version::parse(text) else {
            return entry.is_some_and(|entry| entry.resource_version() == text);
        };
        let place = self.routes.place(namespace);
        let passed = place.served.as_ref().is_some_and(|route| {
            let feed = route.feed.state.lock();
            feed.progress >= Some(version) || feed.floors.is_past(namespace, name, Some(version))
        });
        passed && !place.lapsed
            || place.listed_at >= Some(version)
            || entry.is_some_and(|e| e.version() >= Some(version))
    }
}

impl Informer {
    /// Takes what a write returned. If the branch does not select it, no event may ever come, so
    /// its older versions are hidden here and now.
    pub(crate) fn expect_write(
        &self,
        header: &Header<'_>,
        json: &Bytes,
        has_body: bool,
    ) -> Result<Awaited> {
        let (namespace, name) = (&*header.namespace, &*header.name);
        let state = self.state.upgradable_read();
        self.check_object(&state, namespace)?;
        let place = state.routes.place(namespace);
        let Some(route) = &place.served else {
            return Ok(Awaited::Nothing);
        };
        let version = Version::parse(&header.version).filter(|_| route.feed.is_ordered());
        let held = state.table.objects().get(namespace, name);

        // What holds back a Namespace is in its spec.
        let kind = &route.rule.kind.served.resource;
        let is_namespace = (&*kind.group, &*kind.plural) == ("", "namespaces");
        if (has_body || !is_namespace) && is_final(header, json, is_namespace) {
            // After the last finalizer, the server answers with the version before the deletion.
            let uid = uid_hash(&header.uid);
            if let Some(version) = version.filter(|_| held.is_none_or(|held| held.uid() != uid)) {
                self.hide(state, namespace, name, version.next());
            }
            return Ok(Awaited::Gone(uid));
        }
        let rule = &route.rule;
        let selected = rule.selects(name, |key| header.label(key))
            && (!has_body
                || rule.fields_match(&rule.settings.filter.fields, json)
                    && (!rule.settings.transform.may_drop()
                        || rule.shape(header, &Raw::from(json.clone())).is_some()));
        let awaited = Awaited::Version(header.version.to_string());
        let Some(version) = version.filter(|_| !selected) else {
            // With no order of versions nothing can be hidden, and only a delete can be waited for.
            return Ok(if selected {
                awaited
            } else {
                Awaited::Gone(uid_hash(&header.uid))
            });
        };
        if !state.shows(namespace, name, &awaited) {
            self.hide(state, namespace, name, version);
        }
        Ok(Awaited::Nothing)
    }

    /// Keeps out all that is older than `version` under this name. The events that would have
    /// removed what is held are among that.
    fn hide(
        &self,
        state: RwLockUpgradableReadGuard<'_, InformerState>,
        namespace: &str,
        name: &str,
        version: Version,
    ) {
        let place = state.routes.place(namespace);
        place.mark(|floors| floors.raise(namespace, name, version));
        let held = state.table.objects().get(namespace, name);
        if let Some(old) = held.filter(|held| held.version() < Some(version)).cloned() {
            let exit = Exit::Deleted(None);
            self.write(state, vec![Edit::Remove { old, exit }], |_| {});
            self.changed.notify_waiters();
        }
    }

    /// Takes word that the server has accepted a delete.
    pub(crate) fn expect_deletion(
        &self,
        namespace: &str,
        name: &str,
        uid: &str,
    ) -> Result<Awaited> {
        let state = self.state.upgradable_read();
        self.check_object(&state, namespace)?;
        let uid = uid_hash(uid);
        let awaited = Awaited::Gone(uid);
        if state.shows(namespace, name, &awaited) {
            // The watch may not even have brought the object yet.
            state
                .routes
                .place(namespace)
                .mark(|floors| floors.note_deleted(namespace, name, uid));
        }
        Ok(awaited)
    }

    /// Fails unless one object of the namespace can be read.
    pub(crate) fn check_object(&self, state: &InformerState, namespace: &str) -> Result<()> {
        match self.check(state, namespace) {
            Err(crate::error::Error::Unidentified { .. }) => Ok(()),
            checked => checked,
        }
    }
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
