//! Which feed writes which namespace of a kind, now and as the plan wants it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use crate::{feed::Feed, informer::IngestRule, store::Version};

#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) feed: Arc<Feed>,
    pub(crate) rule: Arc<IngestRule>,
}

impl PartialEq for Route {
    fn eq(&self, other: &Self) -> bool {
        self.is_of(&other.feed) && Arc::ptr_eq(&self.rule, &other.rule)
    }
}

impl Route {
    pub(crate) fn is_of(&self, feed: &Feed) -> bool {
        std::ptr::eq(&*self.feed, feed)
    }
}

/// One namespace, or all that have no place of their own.
#[derive(Clone, Default)]
pub(crate) struct Slot {
    /// What the plan says. `None` is out of scope.
    pub(crate) wanted: Option<Route>,
    /// What the table holds. It becomes `wanted` when that route's feed has listed the place.
    pub(crate) served: Option<Route>,
    /// The [plan](Routes::plan) since which `wanted` has had the same feed.
    pub(crate) wanted_since: u64,
    /// The place was listed apart from the rest of its feed, at this version.
    pub(crate) listed_at: Option<Version>,
    /// Its feed has skipped ahead without it, and must list it again.
    pub(crate) lapsed: bool,
    /// The plan names it. If not, it is here only until it is like all other namespaces again.
    pub(crate) planned: bool,
    pub(crate) resync: Option<Duration>,
}

impl Slot {
    /// The route under which `feed` is to list this place. A feed that is being replaced keeps its
    /// place up to date until then.
    pub(crate) fn route_of(&self, feed: &Feed) -> Option<&Route> {
        self.wanted
            .iter()
            .chain(&self.served)
            .find(|route| route.is_of(feed))
    }

    pub(crate) fn served_by(&self, feed: &Feed) -> Option<&Route> {
        self.served.as_ref().filter(|route| route.is_of(feed))
    }

    /// The feed that will take over from the one that serves.
    pub(crate) fn successor(&self) -> Option<&Arc<Feed>> {
        let (wanted, served) = (self.wanted.as_ref()?, self.served.as_ref()?);
        (!wanted.is_of(&served.feed)).then_some(&wanted.feed)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.wanted == self.served
    }

    pub(crate) fn is_unserved(&self) -> bool {
        self.wanted.is_some() && self.served.is_none()
    }

    fn is_due(&self, feed: &Feed) -> bool {
        self.route_of(feed).is_some_and(|route| {
            self.lapsed && self.served_by(feed).is_some() || Some(route) != self.served.as_ref()
        })
    }
}

#[derive(Default)]
pub(crate) struct Routes {
    pub(crate) named: BTreeMap<Arc<str>, Slot>,
    pub(crate) other: Slot,
    /// How many places are [unserved](Slot::is_unserved).
    pub(crate) unserved: usize,
    /// Counts the plans that the kind has followed.
    pub(crate) plan: u64,
}

/// What one feed is to do, as of one moment.
#[derive(Default)]
pub(crate) struct Assignment {
    pub(crate) named: BTreeMap<Arc<str>, Option<Arc<IngestRule>>>,
    pub(crate) other: Option<Arc<IngestRule>>,
    /// Namespaces that it has to list.
    pub(crate) due: Vec<Arc<str>>,
    pub(crate) all_due: bool,
    pub(crate) plan: u64,
}

impl Assignment {
    pub(crate) fn rule(&self, namespace: &str) -> Option<&Arc<IngestRule>> {
        self.named.get(namespace).unwrap_or(&self.other).as_ref()
    }

    pub(crate) fn has_work(&self) -> bool {
        self.all_due || !self.due.is_empty()
    }

    /// The namespaces that a catch-all leaves out.
    pub(crate) fn exclusions(&self) -> impl Iterator<Item = &Arc<str>> {
        let left_out = self
            .named
            .iter()
            .filter(|(_, rule)| rule.is_none() && self.other.is_some());
        left_out.map(|(namespace, _)| namespace)
    }
}

impl Routes {
    pub(crate) fn place(&self, namespace: &str) -> &Slot {
        self.named.get(namespace).unwrap_or(&self.other)
    }

    /// Gives a namespace a place of its own, if it has none.
    pub(crate) fn own_place(&mut self, namespace: &Arc<str>) -> &mut Slot {
        self.named.entry(namespace.clone()).or_insert_with(|| {
            self.unserved += usize::from(self.other.is_unserved());
            Slot {
                planned: false,
                ..self.other.clone()
            }
        })
    }

    /// Each place with its namespace, and last the one for all others.
    pub(crate) fn all(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Slot)> {
        self.named
            .iter()
            .map(|(name, place)| (Some(name), place))
            .chain([(None, &self.other)])
    }

    pub(crate) fn assignment(&self, feed: &Feed) -> Assignment {
        let mut assignment = Assignment {
            plan: self.plan,
            ..Assignment::default()
        };
        let mut add = |(namespace, place): (Option<&Arc<str>>, &Slot)| {
            let rule = place.route_of(feed).map(|route| route.rule.clone());
            match namespace {
                Some(namespace) => {
                    assignment.named.insert(namespace.clone(), rule);
                    assignment
                        .due
                        .extend(place.is_due(feed).then(|| namespace.clone()));
                }
                None => (assignment.other, assignment.all_due) = (rule, place.is_due(feed)),
            }
        };
        match &feed.key.namespace {
            Some(namespace) => add((Some(namespace), self.place(namespace))),
            None => self.all().for_each(add),
        }
        assignment
    }

    pub(crate) fn uses(&self, feed: &Feed) -> bool {
        match &feed.key.namespace {
            Some(namespace) => self.place(namespace).route_of(feed).is_some(),
            None => {
                self.other.route_of(feed).is_some()
                    || self
                        .named
                        .values()
                        .any(|place| place.route_of(feed).is_some())
            }
        }
    }

    /// Removes the places that have become like all other namespaces.
    pub(crate) fn prune(&mut self) {
        let other = &self.other;
        let progress = other
            .served
            .as_ref()
            .and_then(|route| route.feed.state.lock().progress);
        self.named.retain(|_, place| {
            place.planned
                || place.lapsed
                || place.listed_at > progress
                || !(other.is_settled() && place.is_settled() && place.served == other.served)
        });
    }
}
