//! Which feed may write each namespace of a kind, and how a namespace passes from one to another.
//!
//! This is a state machine with no I/O, no lock and no time. It takes plans and finished lists, and
//! gives [`Command`]s. A change to one namespace costs the same however many others there are.

mod assignment;
mod slot;
mod tally;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use self::tally::Tally;
pub(crate) use self::{
    assignment::Assignment,
    slot::{Route, Slot},
};
use crate::{
    feed::{Due, FeedId, FeedKey},
    plan::Periods,
};

/// What the plan wants for one branch.
pub(crate) struct Want<R> {
    pub(crate) key: FeedKey,
    pub(crate) rule: Arc<R>,
    pub(crate) periods: Periods,
}

#[derive(Debug, PartialEq)]
pub(crate) enum Command {
    Start(FeedId, FeedKey),
    Stop(FeedId),
    /// What is [`Due`] for the feed may have changed.
    Wake(FeedId),
}

pub(crate) struct Routing<R> {
    named: BTreeMap<Arc<str>, Slot<R>>,
    other: Slot<R>,
    tally: Tally,
    /// Ticks with each plan and each finished list.
    clock: u64,
}

/// These methods only read the routes.
impl<R> Routing<R> {
    #[inline]
    pub(crate) fn slot(&self, namespace: &str) -> &Slot<R> {
        self.named.get(namespace).unwrap_or(&self.other)
    }

    /// As [`slot`](Self::slot), with the namespace if the slot is its own.
    #[inline]
    pub(crate) fn find(&self, namespace: &str) -> (Option<&Arc<str>>, &Slot<R>) {
        let (name, slot) = self.named.get_key_value(namespace).unzip();
        (name, slot.unwrap_or(&self.other))
    }

    pub(crate) fn other(&self) -> &Slot<R> {
        &self.other
    }

    pub(crate) fn len(&self) -> usize {
        self.named.len()
    }

    /// Each slot with its namespace, and last the one for all others.
    pub(crate) fn slots(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Slot<R>)> {
        let named = self.named.iter().map(|(name, slot)| (Some(name), slot));
        named.chain([(None, &self.other)])
    }

    /// Those of the [`slots`](Self::slots) that are not yet as the plan wants them.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Slot<R>)> {
        let named = self.tally.unsettled.iter().map(|name| self.find(name));
        named.chain((!self.other.is_settled()).then_some((None, &self.other)))
    }

    /// The slots just before and after a namespace, which are likely to have the rule that it needs.
    pub(crate) fn neighbours(&self, namespace: &Arc<str>) -> impl Iterator<Item = &Slot<R>> {
        let before = self.named.range(..namespace.clone()).next_back();
        let after = self.named.range(namespace.clone()..).next();
        before.into_iter().chain(after).map(|(_, slot)| slot)
    }

    /// Whether the plan says this of a namespace already. `named` is `None` for one of the others.
    pub(crate) fn is_as_planned(&self, namespace: &str, named: Option<&Option<Want<R>>>) -> bool {
        let slot = self.named.get(namespace).filter(|slot| slot.planned);
        let Some((slot, want)) = slot.zip(named) else {
            return slot.is_none() && named.is_none();
        };
        match (&slot.wanted, want) {
            (Some(route), Some(want)) => {
                (self.key(route.feed), slot.periods) == (Some(&want.key), want.periods)
                    && Arc::ptr_eq(&route.rule, &want.rule)
            }
            (route, want) => route.is_none() && want.is_none(),
        }
    }

    /// Whether every namespace in scope has been listed.
    pub(crate) fn serves_all(&self) -> bool {
        self.tally.unserved == 0
    }

    /// Whether the table holds objects of an earlier API version; see [`Slot::former`].
    pub(crate) fn is_suspended(&self) -> bool {
        self.tally.suspended > 0
    }

    pub(crate) fn resync_periods(&self) -> impl Iterator<Item = Duration> {
        self.tally.resyncs.keys().copied()
    }

    pub(crate) fn key(&self, feed: FeedId) -> Option<&FeedKey> {
        self.tally.key(feed)
    }

    pub(crate) fn due(&self, feed: FeedId) -> Due {
        self.tally.due(feed)
    }

    /// The namespaces that a catch-all leaves out, in order.
    pub(crate) fn exclusions(&self, feed: FeedId) -> impl Iterator<Item = &Arc<str>> {
        let named = self
            .other
            .route_of(feed)
            .into_iter()
            .flat_map(|_| &self.named);
        named.filter_map(move |(name, slot)| slot.route_of(feed).is_none().then_some(name))
    }

    /// Records what a list that begins now covers: all of the feed's namespaces, or `only` one.
    pub(crate) fn assign(&self, feed: FeedId, only: Option<&Arc<str>>) -> Assignment<R> {
        let only = only.or_else(|| self.key(feed)?.namespace.as_ref()).cloned();
        let rule = |slot: &Slot<R>| Some(slot.route_of(feed)?.rule.clone());
        let (named, other) = match &only {
            Some(name) => ([(name.clone(), rule(self.slot(name)))].into(), None),
            None => {
                let named = self.named.iter();
                let named = named.map(|(name, slot)| (name.clone(), rule(slot)));
                (named.collect(), rule(&self.other))
            }
        };
        Assignment {
            feed,
            only,
            named,
            other,
            began: self.clock,
        }
    }

    /// The rule under which a finished list may replace what the table has in a namespace.
    pub(crate) fn accepts<'a>(
        &self,
        list: &'a Assignment<R>,
        namespace: &str,
    ) -> Option<&'a Arc<R>> {
        let rule = list.rule(namespace);
        rule.filter(|_| list.fits(self.slot(namespace), rule))
    }
}

/// These methods change the routes. What that means for feeds comes out of
/// [`take_commands`](Self::take_commands).
impl<R> Routing<R> {
    /// Follows a whole plan. A namespace in `named` that has no branch is left out of `other`.
    pub(crate) fn plan(
        &mut self,
        named: BTreeMap<Arc<str>, Option<Want<R>>>,
        other: Option<Want<R>>,
    ) {
        self.clock += 1;
        let other = self.route(other);
        let no_longer_named = self.named.keys().filter(|name| !named.contains_key(*name));
        for name in no_longer_named.cloned().collect::<Vec<_>>() {
            self.want(Some(&name), other.clone(), false);
        }
        for (name, want) in named {
            let route = self.route(want);
            self.want(Some(&name), route, true);
        }
        // The slot of all other namespaces changes last, since a namespace's new slot starts as a
        // copy of it.
        self.want(None, other, true);
        self.prune_all();
    }

    /// Gives a namespace a branch of its own, or with `None` leaves it out.
    pub(crate) fn name(&mut self, namespace: &Arc<str>, want: Option<Want<R>>) {
        self.clock += 1;
        let route = self.route(want);
        self.want(Some(namespace), route, true);
    }

    /// Takes away a namespace's own branch or exclusion, so that it is treated like all other
    /// namespaces.
    pub(crate) fn unname(&mut self, namespace: &Arc<str>) {
        if self.named.contains_key(namespace) {
            self.clock += 1;
            let other = (self.other.wanted.clone(), self.other.periods);
            self.want(Some(namespace), other, false);
            self.prune(namespace);
        }
    }

    /// Stops every feed, as the kind has another API version now. A [`plan`](Self::plan) must follow.
    pub(crate) fn suspend(&mut self) {
        let suspend = |slot: &mut Slot<R>| {
            let served = slot.served.take().map(|route| route.rule);
            (slot.former, slot.wanted, slot.lapsed) = (served.or(slot.former.take()), None, false);
        };
        for name in self.named.keys().cloned().collect::<Vec<_>>() {
            self.edit(Some(&name), suspend);
        }
        self.edit(None, suspend);
        self.tally.forget_keys();
    }

    /// Makes a feed serve the namespaces in which its list was [accepted](Self::accepts).
    pub(crate) fn listed(&mut self, list: &Assignment<R>) {
        self.clock += 1;
        if let Some(name) = &list.only {
            if self.slot(name).route_of(list.feed).is_some() {
                self.take_over(list, Some(name));
                self.prune(name);
            }
            return;
        }
        // A namespace that was listed under a rule of its own may have lost its slot since.
        let slotless = list
            .named
            .keys()
            .filter(|name| !self.named.contains_key(*name));
        let names: Vec<_> = self.named.keys().chain(slotless).cloned().collect();
        for name in &names {
            self.take_over(list, Some(name));
        }
        self.take_over(list, None);
        self.prune_all();
    }

    pub(crate) fn take_commands(&mut self) -> Vec<Command> {
        self.tally.take_commands()
    }

    fn take_over(&mut self, list: &Assignment<R>, namespace: Option<&Arc<str>>) {
        let (slot, rule) = match namespace {
            Some(name) => (self.slot(name), list.rule(name)),
            None => (&self.other, list.other.as_ref()),
        };
        let (feed, now, fits) = (list.feed, self.clock, list.fits(slot, rule));
        if slot.route_of(feed).is_none() {
            return;
        }
        // This list leaves no floors, so one that the successor has under way could undo it.
        let origin = |feed| self.key(feed).map(|key| key.origin);
        let overtakes = slot
            .successor()
            .is_some_and(|next| next != feed && origin(next) == origin(feed));
        self.edit(namespace, |slot| {
            if !fits {
                slot.lapsed |= slot.served_by(feed).is_some();
                return;
            }
            (slot.served, slot.former, slot.lapsed) = (slot.route_of(feed).cloned(), None, false);
            if overtakes {
                slot.open_since = now;
            }
        });
    }

    fn route(&mut self, want: Option<Want<R>>) -> (Option<Route<R>>, Periods) {
        let Some(Want { key, rule, periods }) = want else {
            return (None, Periods::default());
        };
        let feed = self.tally.feed_for(key);
        (Some(Route { feed, rule }), periods)
    }

    fn want(
        &mut self,
        namespace: Option<&Arc<str>>,
        (route, periods): (Option<Route<R>>, Periods),
        planned: bool,
    ) {
        let own = namespace.map_or(Some(&self.other), |name| self.named.get(name));
        let is_so = |slot: &Slot<R>| {
            (&slot.wanted, slot.periods, slot.planned) == (&route, periods, planned)
                && slot.former.is_none()
        };
        if !own.is_some_and(is_so) {
            let now = self.clock;
            self.edit(namespace, |slot| {
                slot.want(route, periods, now);
                slot.planned = planned;
            });
        }
    }

    /// Changes a slot, and the tally with it. A namespace that has no slot gets a copy of `other`.
    fn edit(&mut self, namespace: Option<&Arc<str>>, change: impl FnOnce(&mut Slot<R>)) {
        let own = namespace.map_or(Some(&self.other), |name| self.named.get(name));
        own.inspect(|slot| self.tally.count(namespace, slot, false));
        let old = own.cloned().unwrap_or_else(|| Slot {
            planned: false,
            ..self.other.clone()
        });
        let mut new = old.clone();
        change(&mut new);
        self.tally.count(namespace, &new, true);
        let routes = old.routes().chain(new.routes()).chain(self.other.routes());
        for feed in routes.map(|route| route.feed) {
            let is_cluster_wide = self.tally.key(feed).is_some_and(|k| k.namespace.is_none());
            if is_cluster_wide && old.route_of(feed).is_some() != new.route_of(feed).is_some() {
                self.tally.exclusions_changed(feed);
            }
        }
        match namespace {
            Some(name) => drop(self.named.insert(name.clone(), new)),
            None => self.other = new,
        }
    }

    fn prune_all(&mut self) {
        for name in self.tally.unplanned.clone() {
            self.prune(&name);
        }
    }

    /// Removes a slot that has become like that of all other namespaces.
    fn prune(&mut self, namespace: &Arc<str>) {
        let is_needless = self.named.get(namespace).is_some_and(|slot| {
            !(slot.planned || slot.lapsed)
                && slot.is_settled()
                && self.other.is_settled()
                && slot.served == self.other.served
        });
        if is_needless && let Some(slot) = self.named.remove(namespace) {
            self.tally.count(Some(namespace), &slot, false);
        }
    }
}

impl<R> Default for Routing<R> {
    fn default() -> Self {
        let (named, other, tally, clock) = Default::default();
        Self {
            named,
            other,
            tally,
            clock,
        }
    }
}

impl<R> Clone for Routing<R> {
    fn clone(&self) -> Self {
        Self {
            named: self.named.clone(),
            other: self.other.clone(),
            tally: self.tally.clone(),
            clock: self.clock,
        }
    }
}
