//! Collects a list beside the table, and commits the difference at once.

use std::{collections::BTreeSet, sync::Arc};

use parking_lot::Mutex;

use super::{
    Informer, InformerState,
    allowance::Allowance,
    ingest_rule::IngestRule,
    lock::Turn,
    packing::{check_memory, pack},
    routing::Assignment,
};
use crate::{
    error::Failure,
    feed::{Feed, Listing},
    store::{Edit, Entry, Exit, Header, NamespaceObjects, Version},
    transport::Raw,
};

pub(super) type Items = Arc<Mutex<Vec<Arc<Entry>>>>;

/// A list under way. An object that has not changed costs it one pointer.
pub(crate) struct PendingList {
    informer: Arc<Informer>,
    feed: Arc<Feed>,
    assignment: Assignment<IngestRule>,
    /// The list covers the feed's whole scope, and not just one namespace of it.
    is_full: bool,
    /// The feed's share of the namespaces when a full list began.
    share: Vec<Arc<str>>,
    entries: Items,
    items: usize,
    /// Items that lack a name, and those that have or lack a namespace against the kind's scope.
    nameless: usize,
    misplaced: usize,
    allowance: Allowance,
}

/// Of two with one name the later counts: the sort is stable, and `dedup` keeps the first.
fn in_order(mut entries: Vec<Arc<Entry>>) -> Vec<Arc<Entry>> {
    entries.reverse();
    entries.sort_by(|a, b| a.order().cmp(&b.order()));
    entries.dedup_by(|a, b| a.order() == b.order());
    entries
}

impl Informer {
    /// What the lists under way have brought so far, in order, unless the kind has synced.
    pub(crate) fn listed_so_far(&self) -> Vec<Arc<Entry>> {
        let mut entries = Vec::new();
        if !self.read(InformerState::has_synced) {
            let lists = self.lists_under_way.lock();
            lists
                .iter()
                .for_each(|list| entries.extend_from_slice(&list.lock()));
        }
        in_order(entries)
    }
}

impl InformerState {
    /// Whether an item of a list is one that its namespace is waiting for.
    pub(crate) fn awaits(&self, item: &Entry) -> bool {
        let slot = self.routing.slot(item.namespace());
        let mut rules = slot.wanted.iter().map(|route| &*route.rule.provenance);
        slot.served.is_none() && rules.any(|own| std::ptr::eq(own, item.provenance()))
    }
}

impl PendingList {
    pub(super) fn begin(
        informer: &Arc<Informer>,
        feed: &Arc<Feed>,
        only: Option<&Arc<str>>,
    ) -> Self {
        // This is read under the lock, so that another feed's commit is either older than this list
        // or leaves a floor.
        let (assignment, allowance, share) = informer.read(|state| {
            if only.is_none() {
                feed.progress(|progress| progress.begin_list());
            }
            let assignment = state.routing.assign(feed.id, only);
            let allowance = Allowance::new(informer, state, &assignment);
            let share = only.is_none().then(|| state.share_of(feed.id));
            (assignment, allowance, share.unwrap_or_default())
        });
        let entries = Items::default();
        informer.lists_under_way.lock().push(entries.clone());
        Self {
            informer: informer.clone(),
            feed: feed.clone(),
            assignment,
            is_full: only.is_none(),
            share,
            entries,
            items: 0,
            nameless: 0,
            misplaced: 0,
            allowance,
        }
    }

    fn header<'a>(&mut self, raw: &'a Raw) -> Option<Header<'a>> {
        let header = Header::read(&raw.json);
        let fits = header
            .as_ref()
            .map(|header| self.feed.kind.has_scope_of(&header.namespace));
        self.nameless += usize::from(fits.is_none());
        self.misplaced += usize::from(fits == Some(false));
        header.filter(|_| fits == Some(true))
    }

    fn unidentified(&self) -> usize {
        self.nameless + self.misplaced
    }

    async fn commit_in(self, turn: Turn, version: String, watches: usize) {
        // The items of a first list can be asked for until the table has them.
        let entries = in_order(match self.informer.read(InformerState::has_synced) {
            true => std::mem::take(&mut self.entries.lock()),
            false => self.entries.lock().clone(),
        });
        let number = Version::parse(&version);
        let edits = self.difference(entries, number);

        let Self {
            informer,
            feed,
            assignment,
            ..
        } = &self;
        let commit = turn.commit(edits, |state| {
            feed.count_list(self.is_full, self.unidentified());
            if self.unidentified() > 0 {
                informer.views.forget_lists();
            }
            let accepted = assignment
                .only()
                .filter(|name| state.routing.accepts(assignment, name).is_some());
            feed.progress(|progress| match accepted.zip(number) {
                _ if self.is_full => progress.note_listed(version, watches),
                Some((namespace, version)) => progress.note_namespace_listed(namespace, version),
                None => {}
            });
            state.routing.listed(assignment);
        });
        commit.await;
        informer.announce_change();
    }

    /// Compares the list, which must be sorted, with the table. The lock is held only to look up
    /// each namespace.
    fn difference(&self, listed: Vec<Arc<Entry>>, version: Option<Version>) -> Vec<Edit> {
        let by_namespace = || listed.chunk_by(|a, b| a.namespace() == b.namespace());
        let with_items: BTreeSet<_> = by_namespace().map(|items| items[0].namespace()).collect();
        let held: Vec<_> = match self.assignment.only() {
            Some(only) => vec![only.clone()],
            None => self.informer.read(|state| {
                state
                    .table
                    .objects()
                    .namespaces()
                    .map(|(name, _)| name.clone())
                    .collect()
            }),
        };
        let emptied = held.iter().filter(|name| !with_items.contains(&***name));
        let mut all: Vec<_> = by_namespace()
            .map(|items| (items[0].namespace(), items))
            .collect();
        all.extend(emptied.map(|name| (&**name, &[][..])));
        all.sort_by_key(|(namespace, _)| *namespace);

        let mut edits = Vec::new();
        for (namespace, listed) in all {
            if let Some(comparison) = self.comparison(namespace, version) {
                comparison.walk(listed, &mut edits);
            }
        }
        edits.shrink_to_fit();
        edits
    }

    /// Prepares to compare one namespace. It gives `None` if the list may not write to that
    /// namespace.
    fn comparison(&self, namespace: &str, version: Option<Version>) -> Option<Comparison<'_>> {
        self.informer.read(|state| {
            let rule = state.routing.accepts(&self.assignment, namespace)?;
            let slot = state.routing.slot(namespace);
            let earlier = slot
                .served
                .as_ref()
                .map(|route| &route.rule)
                .or(slot.former.as_ref());
            Some(Comparison {
                list: self,
                version,
                rule,
                earlier: earlier.unwrap_or(rule).clone(),
                held: state
                    .table
                    .objects()
                    .namespace(namespace)
                    .cloned()
                    .unwrap_or_default(),
            })
        })
    }
}

impl Listing for PendingList {
    fn exclusions(&self) -> impl Iterator<Item = &Arc<str>> {
        self.assignment.exclusions()
    }

    fn share(&self) -> &[Arc<str>] {
        &self.share
    }

    fn add(&mut self, raw: &Raw) -> Result<(), Failure> {
        self.items += 1;
        self.feed.set_listed(self.items);
        let Some(header) = self.header(raw) else {
            return Ok(());
        };
        let Some(rule) = self.assignment.rule(&header.namespace) else {
            return Ok(());
        };
        let Some(shaped) = rule.admit(&header, raw) else {
            return Ok(());
        };
        let current = self.informer.read(|state| {
            state
                .table
                .objects()
                .get(&header.namespace, &header.name)
                .cloned()
        });
        let address = current.as_ref().map(Arc::as_ptr);
        let entry = pack(&self.informer, rule, &header, &shaped, current);
        let grows = self
            .allowance
            .add(&entry, address == Some(Arc::as_ptr(&entry)));
        self.entries.lock().push(entry);
        if grows {
            check_memory(&self.informer, 0)
        } else {
            Ok(())
        }
    }

    fn remove(&mut self, raw: &Raw) {
        if let Some(header) = self.header(raw) {
            let key = (&*header.namespace, header.name.as_bytes());
            self.entries.lock().retain(|entry| entry.order() != key);
        }
    }

    async fn commit(self, version: String, watches: usize) -> Result<(), Failure> {
        if self.misplaced > 0 && self.unidentified() == self.items && self.feed.is_ordered() {
            return Err(Failure::WRONG_SCOPE);
        }
        let turn = self.informer.turn().await;
        let held = self.informer.read(|state| match self.assignment.only() {
            Some(namespace) => state.table.objects().count_in(namespace),
            None => state.table.objects().len().max(state.routing.len()),
        });
        let size = held + self.entries.lock().len();
        turn.run(size, move |turn| self.commit_in(turn, version, watches))
            .await
    }
}

impl Drop for PendingList {
    fn drop(&mut self) {
        self.feed.set_listed(0);
        let mut lists = self.informer.lists_under_way.lock();
        lists.retain(|own| !Arc::ptr_eq(own, &self.entries));
        let was_last = lists.is_empty();
        drop(lists);
        if was_last {
            self.informer.packer.rest();
            self.informer.context().memory.scratch.clear();
        }
        let entries = std::mem::take(&mut *self.entries.lock());
        // The entries are dropped before the allowance, or they would count in full against the
        // memory limit for a moment.
        let allowance = std::mem::take(&mut self.allowance);
        self.informer
            .in_background_if_many(entries.len(), move || drop((entries, allowance)));
    }
}

/// One namespace of a list, against what the table has there.
struct Comparison<'a> {
    list: &'a PendingList,
    version: Option<Version>,
    rule: &'a IngestRule,
    /// The rule that `held` was taken under.
    earlier: Arc<IngestRule>,
    held: Arc<NamespaceObjects>,
}

impl Comparison<'_> {
    fn walk(&self, listed: &[Arc<Entry>], edits: &mut Vec<Edit>) {
        let (mut held, mut listed) = (self.held.iter().peekable(), listed.iter().peekable());
        loop {
            let order = match (held.peek(), listed.peek()) {
                (None, None) => return,
                (Some(old), Some(new)) if Arc::ptr_eq(old, new) => {
                    held.next();
                    listed.next();
                    continue;
                }
                (Some(old), Some(new)) => old.name().cmp(new.name()),
                (Some(_), None) => std::cmp::Ordering::Less,
                (None, Some(_)) => std::cmp::Ordering::Greater,
            };
            let old = held.next_if(|_| order.is_le()).cloned();
            edits.extend(self.edit(old, listed.next_if(|_| order.is_ge()).cloned()));
        }
    }

    fn edit(&self, old: Option<Arc<Entry>>, new: Option<Arc<Entry>>) -> Option<Edit> {
        let Self {
            list,
            rule,
            earlier,
            ..
        } = self;
        let entry = new.as_ref().or(old.as_ref())?;
        let (namespace, name) = (entry.namespace(), entry.name());
        let (is_newer, is_deleted) = list.feed.progress(|progress| {
            let floors = &progress.floors;
            (
                floors.is_past_list(namespace, name, self.version),
                floors.is_deleted(namespace, name, entry.uid()),
            )
        });
        if is_newer {
            // The watch will bring this object again, unless the rule does not select it.
            let old = old.filter(|old| !rule.would_select(old, earlier))?;
            return Some(Edit::Remove {
                old,
                exit: Exit::Dropped,
            });
        }
        if let Some(new) = new.filter(|new| !is_deleted || new.is_terminating()) {
            return Some(Edit::Put { old, new });
        }
        let (old, transform) = (old?, &rule.settings.transform);
        let same_filter = !transform.may_drop() || *transform == earlier.settings.transform;
        // An item whose name could not be read may be this very object.
        let is_gone = same_filter && rule.would_select(&old, earlier) && list.unidentified() == 0;
        let exit = if is_gone {
            Exit::Deleted(None)
        } else {
            Exit::Dropped
        };
        Some(Edit::Remove { old, exit })
    }
}
