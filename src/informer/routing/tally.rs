//! Totals over all slots. They are updated as each slot changes, so that no question has to visit
//! every slot.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use super::{Command, Slot};
use crate::feed::{Due, FeedId, FeedKey};

#[derive(Clone)]
struct FeedAccount {
    key: FeedKey,
    /// How many routes lead to it.
    routes: usize,
    due: BTreeSet<Arc<str>>,
    all_due: bool,
    exclusions_version: u64,
    started: bool,
}

#[derive(Clone, Default)]
pub(super) struct Tally {
    /// Boxed, since a node has room for eleven and most kinds have one.
    feeds: BTreeMap<FeedId, Box<FeedAccount>>,
    ids: HashMap<FeedKey, FeedId>,
    next_id: u64,
    /// The feeds that the next commands are about.
    touched: BTreeSet<FeedId>,
    /// How many slots are in scope and have never been listed.
    pub(super) unserved: usize,
    /// How many slots have a [`former`](Slot::former) rule.
    pub(super) suspended: usize,
    /// The namespaces whose slots are not as the plan wants them.
    pub(super) unsettled: BTreeSet<Arc<str>>,
    /// The namespaces that have a slot though the plan does not name them.
    pub(super) unplanned: BTreeSet<Arc<str>>,
    /// How many slots have each resync period.
    pub(super) resyncs: BTreeMap<Duration, usize>,
}

impl Tally {
    /// The feed that has this key. A new one starts if a slot comes to use it.
    pub(super) fn feed_for(&mut self, key: FeedKey) -> FeedId {
        *self.ids.entry(key).or_insert_with_key(|key| {
            self.next_id += 1;
            let account = FeedAccount {
                key: key.clone(),
                routes: 0,
                due: BTreeSet::new(),
                all_due: false,
                exclusions_version: 0,
                started: false,
            };
            self.feeds.insert(FeedId(self.next_id), Box::new(account));
            self.touched.insert(FeedId(self.next_id));
            FeedId(self.next_id)
        })
    }

    /// Makes every key lead to a new feed from here on.
    pub(super) fn forget_keys(&mut self) {
        self.ids.clear();
    }

    pub(super) fn key(&self, feed: FeedId) -> Option<&FeedKey> {
        Some(&self.feeds.get(&feed)?.key)
    }

    pub(super) fn due(&self, feed: FeedId) -> Due {
        let due = |account: &FeedAccount| Due {
            all: account.all_due,
            namespaces: account.due.len(),
            first: account.due.first().cloned(),
            exclusions_version: account.exclusions_version,
        };
        self.feeds
            .get(&feed)
            .map(|account| due(account))
            .unwrap_or_default()
    }

    pub(super) fn exclusions_changed(&mut self, feed: FeedId) {
        if let Some(account) = self.feeds.get_mut(&feed) {
            account.exclusions_version += 1;
            self.touched.insert(feed);
        }
    }

    /// Counts a slot in, or out. `namespace` is `None` for the slot of all other namespaces.
    pub(super) fn count<R>(&mut self, namespace: Option<&Arc<str>>, slot: &Slot<R>, is_in: bool) {
        let add = |total: &mut usize, counts: bool| {
            let one = usize::from(counts);
            *total = if is_in { *total + one } else { *total - one };
        };
        let note = |set: &mut BTreeSet<Arc<str>>, counts: bool| match namespace {
            Some(namespace) if counts && is_in => drop(set.insert(namespace.clone())),
            Some(namespace) if counts => drop(set.remove(namespace)),
            _ => {}
        };
        add(&mut self.unserved, slot.is_unserved());
        add(&mut self.suspended, slot.former.is_some());
        note(&mut self.unsettled, !slot.is_settled());
        note(&mut self.unplanned, !slot.planned);
        if let Some(period) = slot.periods.resync {
            add(self.resyncs.entry(period).or_default(), true);
            if self.resyncs[&period] == 0 {
                self.resyncs.remove(&period);
            }
        }
        for feed in slot.routes().map(|route| route.feed) {
            let Some(account) = self.feeds.get_mut(&feed) else {
                continue;
            };
            add(&mut account.routes, true);
            note(&mut account.due, slot.is_due(feed));
            if namespace.is_none() {
                account.all_due = is_in && slot.is_due(feed);
            }
            self.touched.insert(feed);
        }
    }

    pub(super) fn take_commands(&mut self) -> Vec<Command> {
        let mut commands = Vec::new();
        for feed in std::mem::take(&mut self.touched) {
            let Some(account) = self.feeds.get_mut(&feed) else {
                continue;
            };
            if account.due.is_empty() {
                // The set is replaced, since one that is only emptied keeps its last node
                // allocated.
                account.due = BTreeSet::new();
            }
            let started = std::mem::replace(&mut account.started, true);
            match (account.routes > 0, started) {
                (true, false) => commands.push(Command::Start(feed, account.key.clone())),
                (true, true) => commands.push(Command::Wake(feed)),
                (false, _) => {
                    commands.extend(started.then_some(Command::Stop(feed)));
                    if self.ids.get(&account.key) == Some(&feed) {
                        self.ids.remove(&account.key);
                    }
                    self.feeds.remove(&feed);
                }
            }
        }
        if self.ids.len() < self.ids.capacity() / 4 {
            self.ids.shrink_to_fit();
        }
        commands
    }
}
