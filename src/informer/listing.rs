//! Collects a list beside the table, and commits the difference at once.

use std::{
    cmp::Ordering,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::SystemTime,
};

use super::{Informer, InformerState, ingest_rule::IngestRule};
use crate::{
    failure::Failure,
    feed::Feed,
    routing::{Assignment, Routes, Slot, VersionFloors},
    store::{Edit, Entry, Exit, Header, Version},
    transport::Raw,
};

/// Lets other tasks run after about a millisecond of work.
#[derive(Default)]
pub(crate) struct Pace(usize);

impl Pace {
    pub(crate) async fn after(&mut self, raw: &Raw) {
        self.0 += raw.json.len() + (4 << 10);
        if self.0 > 256 << 10 {
            self.0 = 0;
            tokio::task::yield_now().await;
        }
    }
}

/// A list under way. An object that has not changed costs it one pointer.
pub(crate) struct Listing {
    feed: Arc<Feed>,
    assignment: Assignment,
    /// The one namespace that it is of, where the feed covers more.
    only: Option<Arc<str>>,
    entries: Vec<Arc<Entry>>,
    unidentified: usize,
    pace: Pace,
}

impl Drop for Listing {
    fn drop(&mut self) {
        self.feed.state.lock().listed = 0;
    }
}

impl Listing {
    /// Call it before the request is sent.
    pub(crate) fn begin(informer: &Informer, feed: &Arc<Feed>, only: Option<Arc<str>>) -> Self {
        // No other writer is between its mark and its commit.
        let state = informer.state.upgradable_read();
        let mut feed_state = feed.state.lock();
        feed_state.overtaken = false;
        if only.is_none() {
            // A consistent list is newer than all that was known before it, or else etcd was
            // restored. It wins either way.
            (feed_state.floors, feed_state.progress) = (VersionFloors::default(), None);
        }
        let assignment = state.routes.assignment(feed);
        Self {
            feed: feed.clone(),
            assignment,
            only,
            entries: Vec::new(),
            unidentified: 0,
            pace: Pace::default(),
        }
    }

    pub(crate) fn assignment(&self) -> &Assignment {
        &self.assignment
    }

    fn rule(&self, namespace: &str) -> Option<&Arc<IngestRule>> {
        let listed = self.only.as_deref().is_none_or(|only| only == namespace);
        self.assignment.rule(namespace).filter(|_| listed)
    }

    pub(crate) async fn add(&mut self, informer: &Informer, raw: &Raw) -> Result<(), Failure> {
        self.feed.state.lock().listed += 1;
        self.stage(informer, raw)?;
        self.pace.after(raw).await;
        Ok(())
    }

    fn stage(&mut self, informer: &Informer, raw: &Raw) -> Result<(), Failure> {
        let Some(header) = self.header(raw) else {
            return Ok(());
        };
        let Some(rule) = self.rule(&header.namespace) else {
            return Ok(());
        };
        let Some(shaped) = rule.admit(&header, raw) else {
            return Ok(());
        };
        let current = informer
            .state
            .read()
            .table
            .objects()
            .get(&header.namespace, &header.name)
            .cloned();
        let held = current.as_ref().map(|current| current.size());
        let entry = informer.pack(rule, &header, &shaped, current);
        let grows = Some(entry.size()) > held;
        self.entries.push(entry);
        if grows {
            informer.context.check_memory()
        } else {
            Ok(())
        }
    }

    fn header<'a>(&mut self, raw: &'a Raw) -> Option<Header<'a>> {
        let header = self.feed.kind.identify(raw);
        self.unidentified += usize::from(header.is_none());
        header
    }

    /// Takes back an object that was deleted before the list was done.
    pub(crate) fn remove(&mut self, raw: &Raw) {
        if let Some(header) = self.header(raw) {
            self.entries
                .retain(|entry| entry.order() != (&*header.namespace, header.name.as_bytes()));
        }
    }

    /// `false` if the list may be older than the table, and must be made again.
    pub(crate) async fn commit(self, informer: &Arc<Informer>, version: Option<Version>) -> bool {
        let held = match self.single_namespace() {
            Some(name) => informer.state.read().table.objects().count_in(name),
            None => informer.state.read().table.objects().len(),
        };
        let size = held + self.entries.len();
        informer
            .exclusively(size, move |informer| self.commit_now(informer, version))
            .await
            .unwrap_or(false)
    }

    fn single_namespace(&self) -> Option<&Arc<str>> {
        self.only.as_ref().or(self.feed.key.namespace.as_ref())
    }

    /// Whether the list was made under the rule that the feed has for this place now, and the
    /// place has not been away since. While it was, the table may have moved on and left no floors.
    fn is_current(&self, place: &Slot, rule: Option<&Arc<IngestRule>>) -> bool {
        let now = place.route_of(&self.feed);
        now.zip(rule)
            .is_some_and(|(now, rule)| Arc::ptr_eq(&now.rule, rule))
            && (place.served_by(&self.feed).is_some() || place.wanted_since <= self.assignment.plan)
    }

    fn commit_now(mut self, informer: &Informer, version: Option<Version>) -> bool {
        let mut entries = std::mem::take(&mut self.entries);
        // Of two with one name the later counts: the sort is stable, and `dedup` keeps the first.
        entries.reverse();
        entries.sort_by(|a, b| a.order().cmp(&b.order()));
        entries.dedup_by(|a, b| a.order() == b.order());

        let state = informer.state.upgradable_read();
        if self.feed.state.lock().overtaken {
            return false;
        }
        let edits = self.difference(&state, entries, version);
        informer.write(state, edits, |state| {
            self.feed.update(informer, |feed| {
                if self.only.is_none() {
                    (feed.progress, feed.unidentified) = (version, 0);
                    informer.relists.fetch_add(feed.lists.min(1), Relaxed);
                    feed.lists += 1;
                    if feed.lists == 1 {
                        (feed.trouble, feed.since) = (None, SystemTime::now());
                    }
                }
                feed.unidentified = feed.unidentified.max(self.unidentified);
            });
            for replaced in self.take_over(&mut state.routes, version) {
                if state.routes.uses(&replaced) {
                    replaced.wake.notify_one();
                } else if let Some(feed) = state.feeds.remove(&replaced.key) {
                    feed.retire(informer);
                }
            }
            state.announce_if_complete();
        });
        informer.changed.notify_waiters();
        true
    }

    /// Walks the table and the list side by side.
    fn difference(
        &self,
        state: &InformerState,
        listed: Vec<Arc<Entry>>,
        version: Option<Version>,
    ) -> Vec<Edit> {
        let objects = state.table.objects();
        let held: Box<dyn Iterator<Item = &Arc<Entry>>> = match self.single_namespace() {
            Some(namespace) => Box::new(objects.in_namespace(namespace)),
            None => Box::new(objects.iter()),
        };
        let (mut held, mut listed) = (held.peekable(), listed.into_iter().peekable());
        let mut edits = Vec::new();
        loop {
            let order = match (held.peek(), listed.peek()) {
                (None, None) => return edits,
                (Some(old), Some(new)) if Arc::ptr_eq(old, new) => {
                    held.next();
                    listed.next();
                    continue;
                }
                (Some(old), Some(new)) => old.order().cmp(&new.order()),
                (Some(_), None) => Ordering::Less,
                (None, Some(_)) => Ordering::Greater,
            };
            let old = held.next_if(|_| order.is_le()).cloned();
            edits.extend(self.edit(state, old, listed.next_if(|_| order.is_ge()), version));
        }
    }

    fn edit(
        &self,
        state: &InformerState,
        old: Option<Arc<Entry>>,
        new: Option<Arc<Entry>>,
        version: Option<Version>,
    ) -> Option<Edit> {
        let entry = new.as_ref().or(old.as_ref())?;
        let (namespace, name) = (entry.namespace(), entry.name());
        let place = state.routes.place(namespace);
        let rule = self
            .rule(namespace)
            .filter(|rule| self.is_current(place, Some(rule)))?;
        let earlier = place.served.as_ref().map_or(rule, |route| &route.rule);
        let still_selected = |old: &Entry| rule.would_select(old, earlier);

        let (newer, deleted) = {
            let floors = &self.feed.state.lock().floors;
            (
                floors.is_past(namespace, name, version),
                floors.is_deleted(namespace, name, entry.uid()),
            )
        };
        if newer {
            // The watch will bring this object again, unless the rule does not select it.
            let old = old.filter(|old| !still_selected(old))?;
            return Some(Edit::Remove {
                old,
                exit: Exit::Dropped,
            });
        }
        match (old, new.filter(|new| !deleted || new.is_terminating())) {
            (old, Some(new)) => Some(Edit::Put { old, new }),
            (old, None) => {
                let old = old?;
                let transform = &rule.settings.transform;
                let same_filter = !transform.may_drop() || *transform == earlier.settings.transform;
                // An item whose name could not be read may be this very object.
                let gone = same_filter && still_selected(&old) && self.unidentified == 0;
                Some(Edit::Remove {
                    old,
                    exit: if gone {
                        Exit::Deleted(None)
                    } else {
                        Exit::Dropped
                    },
                })
            }
        }
    }

    /// Makes the feed serve the places that it has listed, and returns the feeds that it replaces.
    fn take_over(&self, routes: &mut Routes, version: Option<Version>) -> Vec<Arc<Feed>> {
        let (mut replaced, mut newly_served) = (Vec::<Arc<Feed>>::new(), 0);
        let mut take = |place: &mut Slot, rule: Option<&Arc<IngestRule>>| {
            if !self.is_current(place, rule) {
                place.lapsed |= place.served_by(&self.feed).is_some();
                return;
            }
            let route = place.route_of(&self.feed).cloned();
            match std::mem::replace(&mut place.served, route) {
                None => newly_served += 1,
                Some(old) if replaced.iter().any(|feed| old.is_of(feed)) => {}
                Some(old) => replaced.extend((!old.is_of(&self.feed)).then_some(old.feed)),
            }
            (place.lapsed, place.listed_at) = (false, self.only.as_ref().and(version));
            if let Some(successor) = place.successor() {
                successor.state.lock().overtaken = true;
            }
        };
        if let Some(namespace) = self.single_namespace() {
            if routes.place(namespace).route_of(&self.feed).is_some() {
                take(routes.own_place(namespace), self.rule(namespace));
            }
        } else {
            // A namespace that was listed in a way of its own may have lost its place since.
            for namespace in self.assignment.named.keys() {
                routes.own_place(namespace);
            }
            for (namespace, place) in &mut routes.named {
                take(place, self.rule(namespace));
            }
            take(&mut routes.other, self.assignment.other.as_ref());
        }
        routes.unserved -= newly_served;
        if self.feed.key.namespace.is_none() {
            routes.prune();
        }
        replaced
    }
}
