//! Writes to the table: the one way in, and the change that one event makes.

use std::sync::Arc;

use parking_lot::RwLockUpgradableReadGuard;

use super::{
    Informer, InformerState,
    ingest_rule::{IngestRule, Shaped},
};
use crate::{
    failure::Failure,
    feed::Feed,
    store::{Edit, Entry, Exit, Header, Version, uid_hash},
    transport::Raw,
};

/// Work on more objects than this moves off the async workers.
const INLINE_OBJECTS: usize = 256;

/// One object, as a source reports it.
pub(crate) struct Report<'a> {
    pub(crate) header: Header<'a>,
    pub(crate) raw: &'a Raw,
    pub(crate) deleted: bool,
    /// For a feed of several watches, which are not in step: the version that this is true as of.
    pub(crate) as_of: Option<Version>,
}

impl<'a> Report<'a> {
    pub(crate) fn read(feed: &Feed, raw: &'a Raw, deleted: bool) -> Result<Self, Failure> {
        let header = feed.kind.identify(raw);
        let header =
            header.ok_or_else(|| Failure::malformed("an object has no name or namespace"))?;
        Ok(Self {
            header,
            raw,
            deleted,
            as_of: None,
        })
    }
}

impl Informer {
    /// Makes the edits, and whatever `also` does, visible at once.
    pub(crate) fn write(
        &self,
        state: RwLockUpgradableReadGuard<'_, InformerState>,
        edits: Vec<Edit>,
        also: impl FnOnce(&mut InformerState),
    ) {
        let prepared = state.table.prepare(edits);
        let mut state = RwLockUpgradableReadGuard::upgrade(state);
        let edits = state.table.commit(prepared);
        also(&mut state);
        let (shrunk, none_left) = (state.table.shrink(), state.table.objects().len() == 0);
        drop(state);
        for edit in edits {
            if let Edit::Put { new, .. } = edit {
                self.views.warm(&new);
            }
        }
        if shrunk {
            self.packer.sweep(none_left);
        }
    }

    /// Runs work on so many objects while no feed writes. `None` if the runtime is shutting down.
    pub(crate) async fn exclusively<T: Send + 'static>(
        self: &Arc<Self>,
        objects: usize,
        work: impl FnOnce(&Arc<Self>) -> T + Send + 'static,
    ) -> Option<T> {
        let turn = self.gate.clone().lock_owned().await;
        if objects <= INLINE_OBJECTS {
            return Some(work(self));
        }
        let informer = self.clone();
        let work = move || {
            let _turn = turn;
            work(&informer)
        };
        tokio::task::spawn_blocking(work).await.ok()
    }

    /// The entry for an object: `current` if that is the same, which saves packing it again.
    pub(crate) fn pack(
        &self,
        rule: &IngestRule,
        header: &Header<'_>,
        shaped: &Shaped,
        current: Option<Arc<Entry>>,
    ) -> Arc<Entry> {
        let content = shaped.as_deref().map_err(String::as_str);
        current.filter(|current| current.is(header, content, &rule.provenance)).unwrap_or_else(|| {
            if let Err(reason) = content {
                let (namespace, name) = (&*header.namespace, &*header.name);
                tracing::warn!(kind = %rule.kind.served, namespace, name, reason, "reads of an object will fail");
            }
            self.packer.pack(header, content, &rule.provenance, rule.kind.is_secret)
        })
    }

    /// Applies one event of a feed.
    pub(crate) async fn observe(&self, feed: &Feed, report: &Report<'_>) -> Result<(), Failure> {
        let Report {
            header,
            raw,
            deleted,
            as_of,
        } = report;
        let (namespace, name) = (&*header.namespace, &*header.name);
        let version = Version::parse(&header.version).filter(|_| feed.is_ordered());
        let (rule, current) = {
            let state = self.state.read();
            let place = state.routes.place(namespace);
            match place.served_by(feed) {
                Some(_) if version.is_some() && version <= place.listed_at => return Ok(()),
                Some(route) => (
                    route.rule.clone(),
                    state.table.objects().get(namespace, name).cloned(),
                ),
                None => return Ok(()),
            }
        };
        let held = current.as_ref().map(|current| current.size());
        let shaped = match deleted {
            false => rule.admit(header, raw),
            true if held.is_none() => None,
            true => rule.shape(header, raw).filter(Result::is_ok),
        };
        let entry = shaped.map(|shaped| self.pack(&rule, header, &shaped, current));
        if !deleted && entry.as_ref().map(|entry| entry.size()) > held {
            self.context.check_memory()?;
        }

        let _turn = self.gate.lock().await;
        let state = self.state.upgradable_read();
        let place = state.routes.place(namespace);
        if place.served_by(feed).is_none() {
            return Ok(());
        }
        {
            let floors = &mut feed.state.lock().floors;
            let outlived = !deleted
                && !header.terminating
                && floors.is_deleted(namespace, name, uid_hash(&header.uid));
            if outlived || floors.is_past(namespace, name, as_of.or(version)) {
                return Ok(());
            }
            as_of.inspect(|as_of| floors.raise(namespace, name, as_of.next()));
        }
        let edit = match (state.table.objects().get(namespace, name).cloned(), entry) {
            (Some(old), Some(new)) if !deleted && Arc::ptr_eq(&old, &new) => return Ok(()),
            (old, Some(new)) if !deleted => Edit::Put { old, new },
            (Some(old), last) => Edit::Remove {
                old,
                exit: Exit::Deleted(last),
            },
            (None, _) => return Ok(()),
        };
        // Only for an edit: what this rule passes over, the next may have to take from its list.
        if let (Some(next), Some(version)) = (place.successor(), version)
            && next.shares_versions_with(feed)
        {
            next.state
                .lock()
                .floors
                .raise_to_seen(namespace, name, version);
        }
        self.write(state, vec![edit], |_| {});
        Ok(())
    }
}
