//! Tells whether a mapper failed because of what is cached in the mapped object's own namespace.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Weak,
};

use crate::{
    controller::{error::BoxError, state::SharedState},
    error::{BranchHealth, Error},
    informer::Informer,
    read::tracking::MAPPING_TO,
};

/// The kinds that a controller was given.
pub(in crate::controller) struct Scope {
    primary: Weak<Informer>,
    /// The controller's state, whose gate has the other kinds that it waits for.
    state: SharedState,
}

/// A call of a mapper that has failed.
pub(super) struct Failure<'a> {
    /// The kind of the object that the mapper was given.
    pub(super) kind: &'a Informer,
    pub(super) namespace: Option<&'a str>,
    pub(super) error: &'a BoxError,
}

impl Scope {
    pub(in crate::controller) fn new(primary: Weak<Informer>, state: SharedState) -> Self {
        Self { primary, state }
    }

    /// Calls a mapper. Its queries of the primary kind are about the objects that the controller
    /// has, whatever other replicas have or the rules leave out.
    pub(super) fn call<T>(&self, mapper: impl FnOnce() -> T) -> T {
        MAPPING_TO.sync_scope(self.primary.clone(), mapper)
    }

    /// Whether the failure can be ignored, because it is in a namespace where the controller has no
    /// objects. Any that come into scope later are reconciled then.
    pub(super) fn means_nobody(&self, failure: &Failure<'_>) -> bool {
        let Some(primary) = self.primary.upgrade() else {
            return true;
        };
        let is_not_cached = |error: &Error| match error {
            Error::NamespaceNotCached { namespace, .. } => Some(&**namespace) == failure.namespace,
            _ => false,
        };
        match failure.obstacle(&primary) {
            Some(Error::KindNotCached { .. } | Error::NotInstalled { .. } | Error::Closed) => true,
            // An object in a namespace that has no primary objects may still concern those of others.
            // So the error must say that the mapper looked there, unless the namespace is gone for both.
            Some(Error::NamespaceNotCached { .. }) => {
                failure.has_left_scope()
                    || failure.cache_errors().any(is_not_cached)
                    || (self.obstacles(failure).iter())
                        .any(|obstacle| is_not_cached(obstacle) && failure.quotes(obstacle))
            }
            _ => false,
        }
    }

    /// Whether the failure may be due to a change of scope that is under way. Kinds do not enter or
    /// leave a namespace at the same moment, so a correct mapper that reads the cache may fail
    /// once.
    pub(super) fn is_changing(&self, failure: &Failure<'_>) -> bool {
        let is_unsynced = |error: &Error| matches!(error, Error::NotSynced { .. });
        failure.has_left_scope() || self.obstacles(failure).iter().any(is_unsynced)
    }

    /// Whether the object's own namespace cannot be read. Its changes then wait until it can, as
    /// its reconciles do. Otherwise one tenant that lacks rights would cause endless reconciles of
    /// all the others.
    pub(super) fn waits_for_its_namespace(&self, failure: &Failure<'_>) -> bool {
        let is_its_own = |branch: &BranchHealth| {
            failure.namespace.is_some() && branch.scope.namespace() == failure.namespace
        };
        let is_about_it = |error: &Error| match error {
            Error::NotSynced { branches } | Error::TooStale { branches } => {
                branches.iter().all(is_its_own)
            }
            _ => false,
        };
        failure.cache_errors().any(is_about_it) || self.obstacles(failure).iter().any(is_about_it)
    }

    /// The errors that reads of the controller's kinds now give in the object's namespace.
    fn obstacles(&self, failure: &Failure<'_>) -> Vec<Error> {
        let kinds = self.state.lock().gate.informers().to_vec();
        let kinds = kinds.iter().map(|kind| &**kind).chain([failure.kind]);
        kinds.filter_map(|kind| failure.obstacle(kind)).collect()
    }
}

impl Failure<'_> {
    /// Why a kind cannot be read in the object's namespace, if it cannot.
    fn obstacle(&self, kind: &Informer) -> Option<Error> {
        kind.read(|state| match self.namespace {
            Some(namespace) if state.is_namespaced() => state.check(namespace).err(),
            _ => state.check_presence().err(),
        })
    }

    fn has_left_scope(&self) -> bool {
        matches!(
            self.obstacle(self.kind),
            Some(Error::NamespaceNotCached { .. } | Error::KindNotCached { .. })
        )
    }

    fn causes(&self) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
        let error: &(dyn std::error::Error + 'static) = &**self.error;
        std::iter::successors(Some(error), |error| error.source())
    }

    fn cache_errors(&self) -> impl Iterator<Item = &Error> {
        self.causes().filter_map(|error| error.downcast_ref())
    }

    /// Whether the mapper's error contains the message of `error`. A transparent wrapper hides the
    /// type of the error inside it, so the message is all there is to compare.
    fn quotes(&self, error: &Error) -> bool {
        let message = error.to_string();
        let is_quoted = || (self.causes()).any(|cause| cause.to_string().contains(&message));
        catch_unwind(AssertUnwindSafe(is_quoted)).unwrap_or(false)
    }
}
