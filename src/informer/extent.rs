//! Tells whether the table has all that the server would answer a read with, and what it may lack.

use std::{collections::HashSet, hash::BuildHasher, sync::Arc};

use super::{
    availability::Availability,
    branches::scope,
    state::{InformerState, Route, Slot},
};
use crate::{
    error::Scope,
    plan::Filter,
    store::{Entry, Version},
    syntax::{
        key::Span,
        selector::{FieldSelector, LabelSelector},
    },
    transport::Origin,
};

/// Why the table may lack something that the server has.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shortfall {
    /// The namespace is not cached, or a list spans one that is not.
    Namespace,
    /// A branch has not synced yet, or is stale.
    OutOfTouch,
    /// A branch has never synced, for want of rights.
    Forbidden,
    /// A selector or a transform may have kept an object out.
    Filter,
    /// The table is ahead of its feed for some objects, and lacks them until the watch gets there.
    Behind,
    /// A branch reads a user's source, which need not have what the server has.
    Source,
}

impl Shortfall {
    /// Whether no watch of the kind will bring the changes to what was asked for.
    pub(crate) fn is_unwatched(self) -> bool {
        matches!(self, Self::Namespace | Self::Forbidden | Self::Filter)
    }
}

/// A list that has all that the table may lack of one branch.
pub(crate) struct BlindSpot {
    pub(crate) origin: usize,
    /// `None` for the catch-all, and for a cluster-scoped kind.
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
}

/// The part of a kind's table that a read goes through.
pub(crate) struct Extent<'a> {
    state: &'a InformerState,
    span: Span<'a>,
}

impl<'a> Extent<'a> {
    pub(crate) fn new(state: &'a InformerState, span: Span<'a>) -> Self {
        Self { state, span }
    }

    fn slots(&self) -> impl Iterator<Item = &'a Slot> + use<'a> {
        self.state.slots_in(self.span)
    }

    fn routes(&self) -> impl Iterator<Item = &'a Route> + use<'a> {
        self.slots().flat_map(|slot| &slot.served)
    }

    /// A number that changes whenever a list replaces the objects, with no event for the versions in
    /// between. Zero while nothing is served.
    pub(crate) fn list_stamp(&self) -> u64 {
        self.routes().fold(0, |stamp, route| {
            let lists = self.state.feed(route).status(|status| status.lists);
            let parts = (stamp, route.feed, Arc::as_ptr(&route.rule), lists);
            foldhash::quality::FixedState::default().hash_one(parts)
        })
    }

    /// Whether a branch holds stubs, or is about to.
    pub(crate) fn is_on_demand(&self) -> bool {
        let mut routes = self.slots().flat_map(Slot::routes);
        routes.any(|route| route.rule.provenance.stub.is_some())
    }

    /// Whether a branch is making its first list, and has not failed at it.
    pub(crate) fn is_listing(&self) -> bool {
        let unserved = self.slots().filter(|slot| slot.served.is_none());
        (unserved.flat_map(|slot| &slot.wanted)).any(|route| {
            self.state
                .feed(route)
                .status(|status| status.trouble_of_branch(false).is_none())
        })
    }

    /// Whether a branch has never synced, and was last refused for want of rights.
    pub(crate) fn is_forbidden(&self) -> bool {
        self.is_any_refused(self.slots().filter(|slot| slot.served.is_none()))
    }

    /// Whether a branch was last refused for want of rights.
    pub(crate) fn is_refused(&self) -> bool {
        self.is_any_refused(self.slots())
    }

    fn is_any_refused(&self, slots: impl Iterator<Item = &'a Slot>) -> bool {
        slots.flat_map(|slot| &slot.wanted).any(|route| {
            self.state.feed(route).status(|status| {
                (status.trouble.as_ref()).is_some_and(|trouble| trouble.failure.code() == Some(403))
            })
        })
    }

    /// Whether it can be read, and is kept up to date from the server that requests for it would go
    /// to.
    pub(crate) fn is_in_touch(&self) -> bool {
        let state = self.state;
        let origin = |route: &Option<Route>| Some(state.feed(route.as_ref()?).key.origin);
        let follows =
            |slot: &Slot| !state.is_stale(slot) && origin(&slot.served) == origin(&slot.wanted);
        state.availability(self.span).is_readable() && self.slots().all(follows)
    }

    /// Fails unless all of the span is cached and in touch.
    pub(crate) fn check(&self) -> Result<(), Shortfall> {
        let state = self.state;
        let is_custom = |route| matches!(state.feed(route).origin, Origin::Custom(_));
        let lacks_namespaces = || {
            state.one_namespace(self.span).is_none()
                && state.availability_of_kind().is_readable()
                && (state.is_shared_out()
                    || state.routing.slots().any(|(_, slot)| slot.wanted.is_none()))
        };
        if self.slots().flat_map(|slot| &slot.wanted).any(is_custom) {
            Err(Shortfall::Source)
        } else if lacks_namespaces() {
            Err(Shortfall::Namespace)
        } else if self.is_in_touch() {
            Ok(())
        } else if self.is_forbidden() {
            Err(Shortfall::Forbidden)
        } else if state.availability(self.span).is_in_scope() {
            Err(Shortfall::OutOfTouch)
        } else {
            Err(Shortfall::Namespace)
        }
    }

    /// Whether an object that is not in the table is not on the server either.
    pub(crate) fn is_exhaustive(&self, name: &str) -> bool {
        let namespace = self.span.as_str();
        self.routes().next().is_some_and(|route| {
            let feed = self.state.feed(route);
            // An earlier rule may have removed the object, and the feed be about to bring it back.
            let is_awaited =
                || feed.progress(|p| p.floors.is_past(namespace, name, p.applied_in(namespace)));
            route.rule.is_exhaustive(name)
                && feed.status(|status| status.unidentified == 0)
                && !is_awaited()
        })
    }

    /// Whether no rule keeps out an object that these selectors match.
    pub(crate) fn takes_all(&self, labels: &LabelSelector, fields: &FieldSelector) -> bool {
        self.routes()
            .all(|route| route.rule.takes_all(labels, fields))
    }

    /// A number that changes when the namespace enters or leaves the scope, or gets other selectors.
    /// For the whole kind, it goes by the catch-all.
    pub(crate) fn coverage_stamp(&self) -> u64 {
        let slot = self.state.routing.slot(self.span.as_str());
        let route = slot.served.as_ref().or(slot.wanted.as_ref());
        let settings = route.map(|route| &route.rule.settings);
        let coverage = settings.map(|own| (&own.filter, own.transform.may_drop()));
        let is_cached = self.state.availability_of_kind() <= Availability::Unsynced;
        foldhash::quality::FixedState::default().hash_one((is_cached, coverage))
    }

    /// The object, or `None` if the server does not have it either.
    pub(crate) fn get(&self, name: &str) -> Result<Option<Arc<Entry>>, Shortfall> {
        self.check()?;
        let namespace = self.span.as_str();
        if let Some(found) = self.state.table.objects().get(namespace, name) {
            return Ok(Some(found.clone()));
        }
        let owes = |route| {
            self.state
                .feed(route)
                .progress(|p| p.owes_objects(namespace))
        };
        if !self.routes().all(|route| route.rule.is_exhaustive(name)) {
            Err(Shortfall::Filter)
        } else if self.routes().any(owes) || !self.is_exhaustive(name) {
            Err(Shortfall::Behind)
        } else {
            Ok(None)
        }
    }

    /// Fails unless the table has every object that these selectors match. It gives a version up to
    /// which the table has every change, if the server's versions have an order.
    pub(crate) fn list(
        &self,
        labels: &LabelSelector,
        fields: &FieldSelector,
    ) -> Result<Option<Version>, Shortfall> {
        self.check()?;
        if !self.takes_all(labels, fields) {
            return Err(Shortfall::Filter);
        }
        let (namespace, mut oldest, mut owes) = (self.span.as_str(), None, false);
        for route in self.routes() {
            self.state.feed(route).progress(|progress| {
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
    pub(crate) fn unapplied(&self, fields: &FieldSelector) -> FieldSelector {
        if fields.is_empty() {
            return FieldSelector::default();
        }
        let lacking = self
            .routes()
            .map(|route| fields.without(&route.rule.settings.filter.fields));
        (lacking.reduce(|all, more| all.and(&more))).unwrap_or_else(|| fields.clone())
    }

    /// The first branch that serves, for which `is_spanned` holds and `test` gives something. It does
    /// not look at each of a thousand namespaces unless some filter passes.
    pub(crate) fn find_by_filter<T>(
        &self,
        is_spanned: impl Fn(&str) -> bool,
        test: impl Fn(&Filter) -> Option<T>,
    ) -> Option<(Scope, T)> {
        let state = self.state;
        let passes = |slot: &Slot| test(&slot.served.as_ref()?.rule.settings.filter);
        if let Span::Namespace(name) = self.span {
            let found = passes(state.routing.slot(name))?;
            return Some((Scope::Namespace(name.to_owned()), found));
        }
        let distinct = state.filters.get_or_init(|| {
            let routes = state.routing.slots().flat_map(|(_, slot)| slot.routes());
            let filters: HashSet<_> = routes.map(|route| &route.rule.settings.filter).collect();
            filters.into_iter().cloned().collect()
        });
        distinct.iter().find_map(&test)?;
        let slots = state.routing.slots();
        let mut spanned = slots.filter(|(name, _)| name.is_none_or(|name| is_spanned(name)));
        spanned.find_map(|(name, slot)| passes(slot).map(|found| (scope(state, name), found)))
    }

    /// Lists that together have all that the table may lack. With `is_behind`, it may lack anything.
    pub(crate) fn blind_spots(&self, is_behind: bool) -> Vec<BlindSpot> {
        let state = self.state;
        let origin_of = |slot: &Slot| Some(state.feed(slot.wanted.as_ref()?).key.origin);
        let spot = |(namespace, slot): (Option<&Arc<str>>, &Slot)| {
            let origin = origin_of(slot)?;
            let labels = match is_behind {
                true => LabelSelector::default(),
                false => self.labels_of_missing(namespace.map_or("", |name| name), slot)?,
            };
            // It does no harm to list a namespace twice, and a URL has no room for thousands.
            let slots = state.routing.slots().take_while(|_| namespace.is_none());
            let apart =
                slots.filter_map(|(name, slot)| name.filter(|_| origin_of(slot) != Some(origin)));
            let fields = apart.fold(FieldSelector::default(), |fields, name| {
                fields.with_term("metadata.namespace", false, &**name)
            });
            Some(BlindSpot {
                origin,
                namespace: namespace.cloned(),
                labels,
                fields,
            })
        };
        match state
            .one_namespace(self.span)
            .filter(|_| state.is_namespaced())
        {
            Some(name) => Vec::from_iter(spot((Some(&name.into()), state.routing.slot(name)))),
            None => state.routing.slots().filter_map(spot).collect(),
        }
    }

    /// A selector that matches each object which the slot may lack, or `None` if it lacks none.
    fn labels_of_missing(&self, namespace: &str, slot: &Slot) -> Option<LabelSelector> {
        let current = slot.served.as_ref().filter(|route| {
            !self.state.is_stale(slot)
                && !route.rule.provenance.second_hand
                && !self
                    .state
                    .feed(route)
                    .progress(|p| p.owes_objects(namespace))
        });
        let Some(rule) = current.map(|route| &route.rule) else {
            return Some(LabelSelector::default());
        };
        let has_all = |labels: &LabelSelector| rule.takes_all(labels, &FieldSelector::default());
        if has_all(&LabelSelector::default()) {
            return None;
        }
        let mut cached = rule
            .settings
            .filter
            .labels
            .iter()
            .filter(|own| has_all(own));
        Some(cached.find_map(LabelSelector::negated).unwrap_or_default())
    }
}
