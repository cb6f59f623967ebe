//! Tells whether a mapper failed because of what is cached in the mapped object's own namespace.

use std::sync::Weak;

use crate::{
    BranchHealth, Error,
    cache::hooks::{Availability, Informer, tracking::as_mapper},
    controller::state::SharedState,
    syntax::key::Span,
};

/// The kinds that a controller was given.
pub(in crate::controller) struct ControllerKinds {
    primary: Weak<Informer>,
    /// The controller's state, whose gate has the other kinds that it waits for.
    state: SharedState,
}

/// A call of a mapper that has failed.
pub(super) struct FailedCall<'a> {
    /// The kind of the object that the mapper was given.
    pub(super) kind: &'a Informer,
    pub(super) namespace: Option<&'a str>,
    /// Why the last of its reads that failed did so.
    pub(super) read: Option<Error>,
}

impl ControllerKinds {
    pub(in crate::controller) fn new(primary: Weak<Informer>, state: SharedState) -> Self {
        Self { primary, state }
    }

    pub(super) fn call<T>(&self, mapper: impl FnOnce() -> T) -> (T, Option<Error>) {
        as_mapper(self.primary.clone(), mapper)
    }

    /// Whether the failure can be ignored, because it is in a namespace where the controller has no
    /// objects. Any that come into scope later are reconciled then.
    pub(super) fn means_nobody(&self, call: &FailedCall<'_>) -> bool {
        let Some(primary) = self.primary.upgrade() else {
            return true;
        };
        match call.availability(&primary) {
            Availability::KindNotCached | Availability::NotInstalled | Availability::Closed => true,
            // An object in a namespace that has no primary objects may still concern those of others.
            // So the mapper must have looked there, unless the namespace is gone for both.
            Availability::NamespaceNotCached => {
                call.has_left_scope()
                    || matches!(&call.read, Some(Error::NamespaceNotCached { namespace, .. })
                        if Some(&**namespace) == call.namespace)
            }
            _ => false,
        }
    }

    /// Whether the failure may be due to a change of scope that is under way. Kinds do not enter or
    /// leave a namespace at the same moment, so a correct mapper that reads the cache may fail
    /// once.
    pub(super) fn is_changing(&self, call: &FailedCall<'_>) -> bool {
        call.has_left_scope()
            || self.any_kind(call, |kind| {
                call.availability(kind) == Availability::Unsynced
            })
    }

    /// Whether the object's own namespace cannot be read. Its changes then wait until it can, as
    /// its reconciles do. Otherwise one tenant that lacks rights would cause endless reconciles of
    /// all the others.
    pub(super) fn waits_for_its_namespace(&self, call: &FailedCall<'_>) -> bool {
        let Some(namespace) = call.namespace else {
            return false;
        };
        let is_its_own = |branch: &BranchHealth| branch.scope.namespace() == Some(namespace);
        let is_in_the_way = |kind: &Informer| {
            call.availability(kind).awaits_branches()
                && (kind.read(|state| state.obstacle(Span::Namespace(namespace))))
                    .is_some_and(|branch| is_its_own(&branch))
        };
        matches!(&call.read, Some(Error::NotSynced { branches } | Error::TooStale { branches })
            if branches.iter().all(is_its_own))
            || self.any_kind(call, is_in_the_way)
    }

    fn any_kind(&self, call: &FailedCall<'_>, test: impl FnMut(&Informer) -> bool) -> bool {
        let kinds = self.state.lock().gate.informers().to_vec();
        kinds
            .iter()
            .map(|kind| &**kind)
            .chain([call.kind])
            .any(test)
    }
}

impl FailedCall<'_> {
    /// Whether a kind can be read in the object's namespace.
    fn availability(&self, kind: &Informer) -> Availability {
        kind.read(|state| match self.namespace {
            Some(namespace) if state.is_namespaced() => {
                state.availability(Span::Namespace(namespace))
            }
            _ => state.availability_of_kind(),
        })
    }

    fn has_left_scope(&self) -> bool {
        matches!(
            self.availability(self.kind),
            Availability::NamespaceNotCached | Availability::KindNotCached
        )
    }
}
