//! Which feed writes one namespace, now and as the plan wants it.

use std::sync::Arc;

use crate::{feed::FeedId, plan::Periods};

/// A feed, and the rule `R` under which it writes a namespace.
pub(crate) struct Route<R> {
    pub(crate) feed: FeedId,
    /// Rules are told apart by address, and another rule means another list.
    pub(crate) rule: Arc<R>,
}

/// The routes of one namespace, or of all that have no slot of their own.
pub(crate) struct Slot<R> {
    /// The route that the plan wants, or `None` if the namespace is out of scope.
    pub(crate) wanted: Option<Route<R>>,
    /// The route that the table's objects came by. It becomes `wanted` when that route's feed has
    /// listed the namespace.
    pub(crate) served: Option<Route<R>>,
    /// The rule under which the table holds objects of an earlier API version. They cannot be read,
    /// and stay only so that the next list can tell which of them were deleted.
    pub(crate) former: Option<Arc<R>>,
    /// The serving feed has moved its cursors on without updating this namespace, and must list it
    /// again.
    pub(crate) lapsed: bool,
    /// The plan names this namespace. If not, the slot stays only until it is like that of all
    /// other namespaces again.
    pub(crate) planned: bool,
    pub(crate) periods: Periods,
    /// A list that began before this tick of the routing's clock may be older than the table, so it
    /// cannot take the namespace over.
    pub(super) open_since: u64,
}

impl<R> Slot<R> {
    /// The route under which `feed` is to list this namespace. A feed that is being replaced keeps
    /// its namespace up to date until then.
    pub(crate) fn route_of(&self, feed: FeedId) -> Option<&Route<R>> {
        self.routes().find(|route| route.feed == feed)
    }

    pub(crate) fn routes(&self) -> impl Iterator<Item = &Route<R>> {
        self.wanted.iter().chain(&self.served)
    }

    pub(crate) fn served_by(&self, feed: FeedId) -> Option<&Route<R>> {
        self.served.as_ref().filter(|route| route.feed == feed)
    }

    /// The feed that will take over from the one that serves.
    pub(crate) fn successor(&self) -> Option<FeedId> {
        let (wanted, served) = (self.wanted.as_ref()?, self.served.as_ref()?);
        (wanted.feed != served.feed).then_some(wanted.feed)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.wanted == self.served
    }

    pub(super) fn is_unserved(&self) -> bool {
        self.wanted.is_some() && self.served.is_none()
    }

    /// Whether `feed` has to list it.
    pub(super) fn is_due(&self, feed: FeedId) -> bool {
        self.route_of(feed).is_some_and(|route| {
            self.lapsed && self.served_by(feed).is_some() || Some(route) != self.served.as_ref()
        })
    }

    /// Sets the route that a new plan wants. The serving route stays as it is, unless the namespace
    /// has left the scope.
    pub(super) fn want(&mut self, route: Option<Route<R>>, periods: Periods, now: u64) {
        let feed = |route: &Option<Route<R>>| route.as_ref().map(|route| route.feed);
        if feed(&self.wanted) != feed(&route) {
            self.open_since = now;
        }
        if route.is_none() {
            (self.served, self.former, self.lapsed) = (None, None, false);
        }
        (self.wanted, self.periods) = (route, periods);
    }
}

impl<R> Default for Slot<R> {
    fn default() -> Self {
        Self {
            wanted: None,
            served: None,
            former: None,
            lapsed: false,
            planned: false,
            periods: Periods::default(),
            open_since: 0,
        }
    }
}

impl<R> Clone for Slot<R> {
    fn clone(&self) -> Self {
        Self {
            wanted: self.wanted.clone(),
            served: self.served.clone(),
            former: self.former.clone(),
            ..*self
        }
    }
}

impl<R> Clone for Route<R> {
    fn clone(&self) -> Self {
        Self {
            feed: self.feed,
            rule: self.rule.clone(),
        }
    }
}

impl<R> PartialEq for Route<R> {
    fn eq(&self, other: &Self) -> bool {
        self.feed == other.feed && Arc::ptr_eq(&self.rule, &other.rule)
    }
}
