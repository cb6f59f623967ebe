//! The informer as its feeds see it, and the change that one event makes.

use std::sync::Arc;

use super::{
    Informer, InformerState, bodies,
    listing::PendingList,
    packing::{check_memory, pack},
};
use crate::{
    error::Failure,
    feed::{AtFloor, Destination, Due, Feed, FeedId, Report},
    store::{Edit, Entry, Exit, Version, uid_hash},
};

impl Destination for Informer {
    type Listing = PendingList;

    fn due(&self, feed: FeedId) -> Due {
        self.read(|state| state.routing.due(feed))
    }

    fn exclusions<T>(
        &self,
        feed: FeedId,
        take: impl FnOnce(&mut dyn Iterator<Item = &Arc<str>>) -> T,
    ) -> T {
        self.read(|state| take(&mut state.routing.exclusions(feed)))
    }

    fn share(&self, feed: FeedId) -> Vec<Arc<str>> {
        self.read(|state| state.share_of(feed))
    }

    fn count(&self, namespace: Option<&str>) -> usize {
        self.read(|state| {
            let objects = state.table.objects();
            namespace.map_or(objects.len(), |namespace| objects.count_in(namespace))
        })
    }

    fn holds(&self, feed: FeedId, namespace: &str, name: &str) -> bool {
        self.read(|state| {
            state.routing.slot(namespace).served_by(feed).is_some()
                && state.table.objects().get(namespace, name).is_some()
        })
    }

    fn begin_list(self: &Arc<Self>, feed: &Arc<Feed>, only: Option<&Arc<str>>) -> PendingList {
        PendingList::begin(self, feed, only)
    }

    fn note_rewound(&self) {
        bodies::forget(self);
    }

    async fn observe(self: &Arc<Self>, feed: &Feed, report: &Report<'_>) -> Result<(), Failure> {
        let Report {
            header,
            raw,
            deleted,
            ..
        } = report;
        let (namespace, name) = (&*header.namespace, &*header.name);
        let served = self.read(|state| {
            let rule = state
                .routing
                .slot(namespace)
                .served_by(feed.id)?
                .rule
                .clone();
            Some((rule, state.table.objects().get(namespace, name).cloned()))
        });
        let Some((rule, current)) = served else {
            return Ok(());
        };
        let held = current.as_ref().map(|current| current.footprint());
        let shaped = match deleted {
            false => rule.admit(header, raw),
            true if held.is_none() => None,
            true => rule.shape(header, raw).filter(Result::is_ok),
        };
        let entry = shaped.map(|shaped| pack(self, &rule, header, &shaped, current));
        let grows = !deleted && entry.as_ref().map(|entry| entry.footprint()) > held;
        let has_body = !deleted && entry.as_ref().is_some_and(|entry| entry.may_have_body());
        let body = has_body.then(|| bodies::of_event(self, &rule, header, raw));

        let turn = self.turn().await;
        if !self.read(|state| is_news(state, feed, report)) {
            entry.iter().for_each(|entry| pass_over(self, entry));
            return Ok(());
        }
        // The floor is raised only once reads show the event, since a floor also counts as proof
        // that they do.
        let raise_floor = || {
            let raise = |as_of: &Version| {
                feed.progress(|progress| {
                    progress.keep_out(namespace, name, *as_of, AtFloor::Applied)
                })
            };
            report.as_of.iter().for_each(raise);
        };
        let old = self.held((namespace, name));
        let Some(edit) = edit_for(old, entry, *deleted) else {
            raise_floor();
            return Ok(());
        };
        if grows {
            check_memory(self, held.unwrap_or(0))?;
        }
        let version = Version::parse(&header.version);
        let commit = turn.commit(vec![edit], |state| {
            raise_floor();
            // A feed that is taking over gets a floor only if the table changes. An object that
            // this rule filters out may be one that the next rule has to take from its list.
            let successor = state
                .routing
                .slot(namespace)
                .successor()
                .map(|id| &state.feeds[&id]);
            if let Some((next, version)) = successor
                .filter(|next| next.shares_versions_with(feed))
                .zip(version)
            {
                next.progress(|progress| {
                    progress.keep_out(namespace, name, version, AtFloor::Awaited)
                });
            }
            bodies::follow_event(self, (namespace, name), body.flatten())
        });
        commit.await;
        Ok(())
    }
}

/// Whether a report is the feed's to apply, and newer than the table. Call it in a turn.
fn is_news(state: &InformerState, feed: &Feed, report: &Report<'_>) -> bool {
    let Report {
        header,
        deleted,
        as_of,
        ..
    } = report;
    let (namespace, name) = (&*header.namespace, &*header.name);
    let version = Version::parse(&header.version).filter(|_| feed.is_ordered());
    let uid = || uid_hash(&header.uid);
    let is_overtaken = || {
        let held = state
            .table
            .objects()
            .get(namespace, name)
            .filter(|_| version.is_some());
        held.is_some_and(|held| held.version() > version && !(*deleted && held.uid() == uid()))
    };
    state.routing.slot(namespace).served_by(feed.id).is_some()
        && feed.progress(|progress| {
            let is_deleted = !deleted
                && !header.terminating
                && progress.floors.is_deleted(namespace, name, uid());
            // A watch that was opened before its list repeats what the list has overtaken.
            let is_repeated = !progress.is_resumable() && is_overtaken();
            !(is_deleted || is_repeated || progress.has_passed(namespace, name, as_of.or(version)))
        })
}

/// The edit, if any, that an event makes to the table. `entry` is what the feed's rule has made of
/// the object.
fn edit_for(old: Option<Arc<Entry>>, entry: Option<Arc<Entry>>, deleted: bool) -> Option<Edit> {
    match (old, entry) {
        (Some(old), Some(new)) if !deleted && Arc::ptr_eq(&old, &new) => None,
        (old, Some(new)) if !deleted => Some(Edit::Put { old, new }),
        (old, last) => Some(Edit::Remove {
            old: old?,
            exit: Exit::Deleted(last),
        }),
    }
}

/// Passes a version that is kept out of the table to the subscribers that track reads.
fn pass_over(informer: &Informer, version: &Arc<Entry>) {
    let queues = informer.read(|state| {
        let held = state
            .table
            .objects()
            .get(version.namespace(), version.name());
        let is_held = held.is_some_and(|held| held.version() == version.version());
        (!is_held).then(|| state.table.queues())
    });
    (queues.iter().flatten()).for_each(|queue| queue.pass_over(version));
}
