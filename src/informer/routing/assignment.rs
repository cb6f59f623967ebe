//! The namespaces and rules that a list was started for.

use std::{collections::BTreeMap, sync::Arc};

use super::Slot;
use crate::feed::FeedId;

pub(crate) struct Assignment<R> {
    pub(super) feed: FeedId,
    /// The one namespace that the list is of, if it is not of all.
    pub(super) only: Option<Arc<str>>,
    pub(super) named: BTreeMap<Arc<str>, Option<Arc<R>>>,
    pub(super) other: Option<Arc<R>>,
    /// The tick of the routing's clock at which the list began.
    pub(super) began: u64,
}

impl<R> Assignment<R> {
    pub(crate) fn only(&self) -> Option<&Arc<str>> {
        self.only.as_ref()
    }

    /// The rule under which the list takes a namespace, or `None` if that is not this feed's to
    /// list.
    pub(crate) fn rule(&self, namespace: &str) -> Option<&Arc<R>> {
        self.named.get(namespace).unwrap_or(&self.other).as_ref()
    }

    /// The namespaces that a catch-all leaves out, in order.
    pub(crate) fn exclusions(&self) -> impl Iterator<Item = &Arc<str>> {
        let named = self.other.iter().flat_map(|_| &self.named);
        named.filter_map(|(namespace, rule)| rule.is_none().then_some(namespace))
    }

    /// Whether what was listed under `rule` may go into the slot: the feed still has that rule
    /// there, and nobody else may have written something newer without leaving a floor.
    pub(super) fn fits(&self, slot: &Slot<R>, rule: Option<&Arc<R>>) -> bool {
        let both = slot.route_of(self.feed).zip(rule);
        both.is_some_and(|(route, rule)| Arc::ptr_eq(&route.rule, rule))
            && (slot.served_by(self.feed).is_some() || slot.open_since <= self.began)
    }
}
