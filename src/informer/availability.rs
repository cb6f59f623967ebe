//! Whether a kind can be read in a span of namespaces, and what users are told if not.

use std::collections::BTreeMap;

use super::{
    branches::{
        describe, for_one, is_too_stale, lease_trouble, too_stale_catch_all, undecided,
        unseen_namespace,
    },
    state::{InformerState, Presence, Route, Slot},
};
use crate::{
    error::{BranchHealth, Error, Result, State},
    syntax::key::Span,
};

/// From best to worst. A span of several namespaces has the worst of theirs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Availability {
    /// It may be [stale](InformerState::is_fresh) all the same.
    Readable,
    /// The objects that are held can be read, but some that the server listed had no name.
    Unidentified,
    TooStale,
    Unsynced,
    /// The kind is optional, and the server lacks it.
    NotInstalled,
    NamespaceNotCached,
    KindNotCached,
    Closed,
}

impl Availability {
    pub(crate) fn is_readable(self) -> bool {
        self == Self::Readable
    }

    /// Whether the objects that are held may be handed out.
    pub(crate) fn serves_objects(self) -> bool {
        self <= Self::Unidentified
    }

    /// Whether it is cached, but has to wait for its branches.
    pub(crate) fn awaits_branches(self) -> bool {
        matches!(self, Self::TooStale | Self::Unsynced)
    }

    /// Whether it is readable, or becomes so with no change of config.
    pub(crate) fn is_in_scope(self) -> bool {
        self <= Self::NotInstalled
    }

    fn with_branches(self, branches: Vec<BranchHealth>) -> Error {
        match self {
            Self::Unidentified => Error::Unidentified { branches },
            Self::TooStale => Error::TooStale { branches },
            _ => Error::NotSynced { branches },
        }
    }
}

impl InformerState {
    /// What holds for every namespace, whatever the state of the branches.
    pub(crate) fn availability_of_kind(&self) -> Availability {
        match &self.presence {
            Presence::Served => Availability::Readable,
            Presence::Waiting => Availability::NotInstalled,
            Presence::Starting | Presence::Misconfigured(_) => Availability::Unsynced,
            Presence::Removed(_) => Availability::KindNotCached,
            Presence::Closed => Availability::Closed,
        }
    }

    pub(super) fn availability_of(&self, slot: &Slot) -> Availability {
        match &slot.served {
            None if slot.wanted.is_none() => Availability::NamespaceNotCached,
            None => Availability::Unsynced,
            Some(_) if self.group.is_trusted() => Availability::Readable,
            Some(route) if is_too_stale(self, route) => Availability::TooStale,
            Some(route) => match self.feed(route).status(|status| status.unidentified) {
                0 => Availability::Readable,
                _ => Availability::Unidentified,
            },
        }
    }

    pub(crate) fn availability(&self, span: Span<'_>) -> Availability {
        let of_kind = self.availability_of_kind();
        match self.one_namespace(span) {
            _ if !of_kind.is_readable() => of_kind,
            None => self.gaps().into_keys().next_back().unwrap_or(of_kind),
            Some(namespace) => match self.availability_of(self.routing.slot(namespace)) {
                Availability::NamespaceNotCached if self.awaited_for(namespace).is_some() => {
                    Availability::Unsynced
                }
                availability => availability,
            },
        }
    }

    /// Whether every branch in the span has synced, and is in touch with its server.
    pub(crate) fn is_fresh(&self, span: Span<'_>) -> bool {
        self.availability(span).serves_objects()
            && !self.slots_in(span).any(|slot| self.is_stale(slot))
    }

    /// The branches that keep a list across all namespaces from being whole.
    fn gaps(&self) -> BTreeMap<Availability, Vec<BranchHealth>> {
        let (is_trusted, too_stale) = (self.group.is_trusted(), too_stale_catch_all(self));
        let mut gaps = BTreeMap::<_, Vec<_>>::new();
        if self.has_synced() && is_trusted && too_stale.is_none() {
            return gaps;
        }
        let mut add = |gap, branch| gaps.entry(gap).or_default().push(branch);
        undecided(self)
            .into_iter()
            .for_each(|branch| add(Availability::Unsynced, branch));
        too_stale
            .into_iter()
            .for_each(|branch| add(Availability::TooStale, branch));
        let mut look = |(namespace, slot): (_, &Slot)| {
            let gap = self.availability_of(slot);
            if let Some(route) = route_of(slot).filter(|_| !gap.is_readable()) {
                add(gap, describe(self, namespace, route, slot.served.is_some()));
            }
        };
        match is_trusted {
            true => self.routing.unsettled().for_each(&mut look),
            false => self.routing.slots().for_each(&mut look),
        }
        gaps
    }

    /// What a namespace that has no branch waits for, if it may yet get one. All namespaces share
    /// that, so its failure is redacted.
    fn awaited_for(&self, namespace: &str) -> Option<BranchHealth> {
        if self.is_foreign(namespace) {
            return None;
        }
        let failed = || unseen_namespace(self, namespace).filter(|unseen| unseen.failure.is_some());
        let mut awaited = undecided(self).or_else(failed)?;
        let right = || match lease_trouble(self) {
            Some(_) => "use the group's Leases".to_owned(),
            None => "list and watch namespaces".to_owned(),
        };
        awaited.failure = awaited.failure.map(|failure| failure.redacted(right));
        Some(awaited)
    }

    fn is_foreign(&self, namespace: &str) -> bool {
        (self.share.as_ref()).is_some_and(|share| share.is_foreign(namespace))
    }

    /// The branch that keeps one namespace from being read. Its failure names no other namespace.
    fn branch_of(&self, namespace: &str) -> Option<BranchHealth> {
        let (name, slot) = self.routing.find(namespace);
        let Some(route) = route_of(slot) else {
            return self.awaited_for(namespace);
        };
        let mut branch = describe(self, name, route, slot.served.is_some());
        branch.failure = branch.failure.map(|failure| for_one(self, route, failure));
        Some(branch)
    }

    /// Fails unless the kind is [readable](Self::availability_of_kind).
    pub(crate) fn check_kind(&self) -> Result<()> {
        let kind = || self.label();
        Err(match &self.presence {
            Presence::Served => return Ok(()),
            Presence::Waiting => Error::NotInstalled { kind: kind() },
            Presence::Starting | Presence::Misconfigured(_) => Error::NotSynced {
                branches: undecided(self).into_iter().collect(),
            },
            Presence::Removed(instead) => Error::KindNotCached {
                kind: kind(),
                cached: instead.to_vec(),
            },
            Presence::Closed => Error::Closed,
        })
    }

    /// Why a list of the span would not be whole, worst first.
    pub(crate) fn errors(&self, span: Span<'_>) -> Vec<Error> {
        if let Err(error) = self.check_kind() {
            return vec![error];
        }
        let Some(namespace) = self.one_namespace(span) else {
            let gaps = self.gaps().into_iter().rev();
            return gaps
                .map(|(gap, branches)| gap.with_branches(branches))
                .collect();
        };
        match self.availability(span) {
            Availability::Readable => Vec::new(),
            Availability::NamespaceNotCached => vec![self.not_cached(namespace)],
            gap => vec![gap.with_branches(self.branch_of(namespace).into_iter().collect())],
        }
    }

    /// Fails unless the objects that are held in the span may be handed out.
    #[inline]
    pub(crate) fn check(&self, span: Span<'_>) -> Result<()> {
        match self.availability(span).serves_objects() {
            true => Ok(()),
            false => self.errors(span).into_iter().try_for_each(Err),
        }
    }

    fn not_cached(&self, namespace: &str) -> Error {
        let other_replica = self.is_foreign(namespace);
        let cached = match unseen_namespace(self, namespace) {
            _ if other_replica => {
                "this replica's share, and that namespace belongs to another replica"
            }
            Some(_) => "this replica's share, and no such Namespace has been seen",
            None => "the namespaces that its config covers",
        };
        Error::NamespaceNotCached {
            kind: self.label(),
            namespace: namespace.to_owned(),
            cached: cached.into(),
            other_replica,
        }
    }

    /// A branch that a reconcile must wait for before it reads the span. A reconcile that spans all
    /// namespaces does not wait for a single one that has failed.
    pub(crate) fn obstacle(&self, span: Span<'_>) -> Option<BranchHealth> {
        let of_kind = self.availability_of_kind();
        match self.one_namespace(span).filter(|_| self.is_namespaced()) {
            _ if !of_kind.is_readable() => undecided(self).filter(|_| of_kind.awaits_branches()),
            Some(namespace) => unseen_namespace(self, namespace).or_else(|| {
                (self.availability(span).awaits_branches()).then(|| self.branch_of(namespace))?
            }),
            None => (self.gaps().into_iter().rev())
                .filter(|(gap, _)| gap.awaits_branches())
                .flat_map(|(_, branches)| branches)
                .find(|branch| {
                    branch.state == State::Syncing || branch.scope.namespace().is_none()
                }),
        }
    }

    /// A branch of the span that has synced, and lost touch since. As for an
    /// [`obstacle`](Self::obstacle), that of a single namespace does not count for all.
    pub(crate) fn stale_branch(&self, span: Span<'_>) -> Option<BranchHealth> {
        let namespace = self.one_namespace(span).unwrap_or_default();
        let slot = self.routing.slot(namespace);
        let is_stale = !self.group.is_trusted() && slot.served.is_some() && self.is_stale(slot);
        is_stale
            .then(|| self.branch_of(namespace))?
            .filter(|branch| branch.state == State::Stale)
    }
}

fn route_of(slot: &Slot) -> Option<&Route> {
    slot.served.as_ref().or(slot.wanted.as_ref())
}
