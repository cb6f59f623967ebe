//! What a sharded catch-all may be missing. It caches a namespace only once it has seen the
//! Namespace, so it is no fresher than the watch of those.

use super::{Informer, InformerState};
use crate::error::{BranchHealth, Scope, State};

impl InformerState {
    /// A stale branch for health to report, which stands for the namespaces that may have been
    /// created since the watch of Namespaces lost touch.
    pub(super) fn stale_catch_all(&self) -> Option<BranchHealth> {
        let namespaces = self.namespaces.as_ref()?.read(|namespaces| {
            let route = namespaces.routing.other().served.as_ref()?;
            (!namespaces.is_fresh("")).then(|| namespaces.describe(None, route, true))
        });
        let namespaces = namespaces.filter(|health| health.state == State::Stale)?;
        Some(BranchHealth {
            since: namespaces.since,
            failure: namespaces.failure,
            too_stale: namespaces.too_stale,
            ..self.blank(Scope::OtherNamespaces, State::Stale)
        })
    }

    /// Like `stale_catch_all`, but only once the limit on staleness has passed.
    pub(super) fn too_stale_catch_all(&self) -> Option<BranchHealth> {
        self.group.context.limits.staleness?;
        self.stale_catch_all().filter(|health| health.too_stale)
    }

    /// The branch that a namespace of this replica's will get when its Namespace is seen, if it has
    /// none yet. It has failed if the watch of Namespaces is out of touch.
    pub(crate) fn unseen_namespace(&self, namespace: &str) -> Option<BranchHealth> {
        let is_unseen = self.namespaces.is_some()
            && self.undecided.is_none()
            && self.routing.find(namespace).0.is_none()
            && self.share.as_ref()?.holds(namespace);
        is_unseen.then(|| {
            let failure = self.stale_catch_all().and_then(|stale| stale.failure);
            let state = failure.as_ref().map_or(State::Syncing, |_| State::Failed);
            let blank = self.blank(Scope::Namespace(namespace.to_owned()), state);
            BranchHealth { failure, ..blank }
        })
    }
}

impl Informer {
    /// Whether all that is in the table may be read, and may pass for the whole kind.
    pub(crate) fn is_trusted_as_a_whole(&self) -> bool {
        let may_expire = self.context().limits.staleness.is_some();
        self.is_trusted() && !(may_expire && self.read(|s| s.too_stale_catch_all().is_some()))
    }
}
