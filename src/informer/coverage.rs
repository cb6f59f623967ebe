//! Tells whether the table has all that the server would answer a get or a list with.
#![cfg_attr(not(feature = "client"), allow(dead_code))]

use std::{hash::BuildHasher, sync::Arc};

use either::Either;

use super::{InformerState, ingest_rule::IngestRule, routing::Slot};
use crate::{
    error::Error,
    store::{Entry, Version},
    syntax::selector::{FieldSelector, LabelSelector},
    transport::Origin,
};

/// Why the table may lack something that the server has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shortfall {
    /// The namespace is not cached, or a list spans one that is not.
    Namespace,
    /// A branch has not synced yet, or is stale.
    OutOfTouch,
    /// A selector or a transform may have kept an object out.
    Filter,
    /// The table is ahead of its feed for some objects, and lacks them until the watch gets there.
    Behind,
    /// A branch reads a user's source, which need not have what the server has.
    Source,
}

/// In these methods, an empty namespace stands for the whole kind.
impl InformerState {
    fn spans_namespaces(&self, namespace: &str) -> bool {
        namespace.is_empty() && self.is_namespaced()
    }

    /// The slots in scope that a read goes by.
    fn spanned(&self, namespace: &str) -> impl Iterator<Item = &Slot<IngestRule>> {
        let slots = match self.spans_namespaces(namespace) {
            true => Either::Left(self.routing.slots().map(|(_, slot)| slot)),
            false => Either::Right(std::iter::once(self.routing.slot(namespace))),
        };
        slots.filter(|slot| slot.wanted.is_some())
    }

    pub(crate) fn is_readable(&self, namespace: &str) -> bool {
        match self.spans_namespaces(namespace) {
            true => self.check_presence().is_ok() && self.gaps().is_empty(),
            false => self.check(namespace).is_ok(),
        }
    }

    /// A number that changes whenever a list replaces the objects, with no event for the versions in
    /// between. Zero while nothing is served.
    pub(crate) fn list_stamp(&self, namespace: &str) -> u64 {
        let routes = self.spanned(namespace).flat_map(|slot| &slot.served);
        routes.fold(0, |stamp, route| {
            let lists = self.feed(route).status(|status| status.lists);
            let parts = (stamp, route.feed, Arc::as_ptr(&route.rule), lists);
            foldhash::quality::FixedState::default().hash_one(parts)
        })
    }

    /// Whether a branch is making its first list, and has not failed at it.
    #[cfg_attr(not(feature = "controller"), allow(dead_code))]
    pub(crate) fn is_syncing(&self, namespace: &str) -> bool {
        let unserved = self.spanned(namespace).filter(|slot| slot.served.is_none());
        (unserved.flat_map(|slot| &slot.wanted))
            .any(|route| self.feed(route).status(|status| status.trouble.is_none()))
    }

    /// Whether the namespace can be read, and is kept up to date from the server that requests for
    /// it would go to.
    pub(crate) fn is_in_touch(&self, namespace: &str) -> bool {
        let follows = |slot: &Slot<IngestRule>| {
            let routes = slot.served.as_ref().zip(slot.wanted.as_ref());
            routes.is_some_and(|(served, wanted)| {
                let feed = self.feed(served);
                !slot.lapsed
                    && feed.key.origin == self.feed(wanted).key.origin
                    && feed.status(|status| status.trouble.is_none())
            })
        };
        self.is_readable(namespace) && self.spanned(namespace).all(follows)
    }

    /// Whether a list across all namespaces may be answered: each is cached here.
    fn has_every_namespace(&self) -> bool {
        !self.is_shared_out() && self.routing.slots().all(|(_, slot)| slot.wanted.is_some())
    }

    /// Fails unless all that a read spans is cached and in touch.
    pub(crate) fn check_scope(&self, namespace: &str) -> Result<(), Shortfall> {
        let spans = self.spans_namespaces(namespace);
        let checked = match spans {
            true => self.check_presence(),
            false => self.check(namespace),
        };
        let is_custom = |route| matches!(self.feed(route).origin, Origin::Custom(_));
        let mut wanted = self.spanned(namespace).flat_map(|slot| &slot.wanted);
        match checked {
            _ if wanted.any(is_custom) => Err(Shortfall::Source),
            Ok(()) if spans && !self.has_every_namespace() => Err(Shortfall::Namespace),
            Ok(()) if self.is_in_touch(namespace) => Ok(()),
            Ok(())
            | Err(
                Error::NotSynced { .. }
                | Error::TooStale { .. }
                | Error::Unidentified { .. }
                | Error::NotInstalled { .. },
            ) => Err(Shortfall::OutOfTouch),
            Err(_) => Err(Shortfall::Namespace),
        }
    }

    /// The object, or `None` if the server does not have it either.
    pub(crate) fn cover_get(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<Arc<Entry>>, Shortfall> {
        self.check_scope(namespace)?;
        if let Some(found) = self.table.objects().get(namespace, name) {
            return Ok(Some(found.clone()));
        }
        for route in self.spanned(namespace).flat_map(|slot| &slot.served) {
            if !route.rule.is_exhaustive(name) {
                return Err(Shortfall::Filter);
            }
            if self.feed(route).progress(|p| p.owes_objects(namespace)) {
                return Err(Shortfall::Behind);
            }
        }
        match self.is_exhaustive(namespace, name) {
            true => Ok(None),
            false => Err(Shortfall::Behind),
        }
    }

    /// Fails unless the table has every object that these selectors match. It gives a version up to
    /// which the table has every change, if the server's versions have an order.
    pub(crate) fn cover_list(
        &self,
        namespace: &str,
        labels: &LabelSelector,
        fields: &FieldSelector,
    ) -> Result<Option<Version>, Shortfall> {
        self.check_scope(namespace)?;
        let (mut oldest, mut owes) = (None, false);
        for route in self.spanned(namespace).flat_map(|slot| &slot.served) {
            if !route.rule.takes_all(labels, fields) {
                return Err(Shortfall::Filter);
            }
            self.feed(route).progress(|progress| {
                let applied = progress.applied_in(namespace);
                oldest = Some(oldest.unwrap_or(applied).min(applied));
                owes |= progress.owes_objects(namespace);
            });
        }
        match owes {
            true => Err(Shortfall::Behind),
            false => Ok(oldest.flatten()),
        }
    }

    /// The terms of `fields` that some branch lacks in its own selector. Every cached object is
    /// known to match the others.
    pub(crate) fn unapplied(&self, namespace: &str, fields: &FieldSelector) -> FieldSelector {
        if fields.is_empty() {
            return FieldSelector::default();
        }
        let routes = self.spanned(namespace).flat_map(|slot| &slot.served);
        let lacking = routes.map(|route| fields.without(&route.rule.settings.filter.fields));
        (lacking.reduce(|all, more| all.and(&more))).unwrap_or_else(|| fields.clone())
    }
}

impl IngestRule {
    /// Whether it is certain to take every object that these selectors match.
    pub(super) fn takes_all(&self, labels: &LabelSelector, fields: &FieldSelector) -> bool {
        let filter = &self.settings.filter;
        let has_name = |names: &std::collections::BTreeSet<String>| {
            (fields.terms()).any(|(field, equal, name)| {
                field == "metadata.name" && equal && names.contains(name)
            })
        };
        filter.names.as_ref().is_none_or(has_name)
            && filter.labels.iter().any(|own| labels.implies(own))
            && (filter.exclude.as_ref()).is_none_or(|excluded| labels.contradicts(excluded))
            && fields.implies(&filter.fields)
            && !self.settings.transform.may_drop()
    }
}
