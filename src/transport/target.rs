//! Which client or source feeds which branch.

use std::sync::Arc;

use kube::Client;

use super::Source;
use crate::kind::{KindName, ServedKind};

/// Names the branches that get a client or a [`Source`] of their own, for
/// [`Builder::client_for`](crate::Builder::client_for) and
/// [`Builder::source_for`](crate::Builder::source_for).
///
/// ```
/// let target = kube_cache::Target::namespace("team-a").kind("secrets");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    place: Reach,
    kind: Option<KindName>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Reach {
    Namespace(String),
    Other,
    Cluster,
}

impl Target {
    /// The branches of one namespace. It applies only while the namespace has branches of its own,
    /// because it is named, selected or narrowed to.
    pub fn namespace(name: impl Into<String>) -> Self {
        Self {
            place: Reach::Namespace(name.into()),
            kind: None,
        }
    }

    /// The catch-all or "all namespaces" branches, and single watches.
    pub fn other_namespaces() -> Self {
        Self {
            place: Reach::Other,
            kind: None,
        }
    }

    /// The branches of cluster-scoped kinds.
    pub fn cluster_scoped() -> Self {
        Self {
            place: Reach::Cluster,
            kind: None,
        }
    }

    /// Limits the target to one kind. Such a target beats one for all kinds.
    #[must_use]
    pub fn kind(mut self, kind: impl Into<KindName>) -> Self {
        self.kind = Some(kind.into());
        self
    }
}

#[derive(Clone)]
pub(crate) enum Origin {
    Client(Client),
    Custom(Arc<dyn Source>),
}

impl Origin {
    pub(crate) fn is_one_shot(&self) -> bool {
        matches!(self, Self::Custom(source) if !source.can_reopen())
    }
}

/// The clients and sources that the user has given, each with its target. They are numbered from 1,
/// and 0 is the cache's own client. The number matters because resource versions can be compared
/// only within one origin.
#[derive(Clone, Default)]
pub(crate) struct Origins(Vec<(Target, Origin)>);

impl Origins {
    pub(crate) fn add(&mut self, target: Target, origin: Origin) {
        self.0.push((target, origin));
    }

    /// Finds the origin of a branch, with its number. `namespace` is `None` for the cluster-wide
    /// branch. Of equal targets the last one counts.
    pub(crate) fn find(
        &self,
        kind: &ServedKind,
        namespace: Option<&str>,
    ) -> Option<(usize, &Origin)> {
        let fitting = (1..).zip(&self.0).filter(|(_, (target, _))| {
            target
                .kind
                .as_ref()
                .is_none_or(|name| name.names(&kind.resource, &kind.aliases))
                && match &target.place {
                    Reach::Namespace(name) => namespace == Some(name),
                    Reach::Other => kind.namespaced && namespace.is_none(),
                    Reach::Cluster => !kind.namespaced,
                }
        });
        let (number, (_, origin)) = fitting.max_by_key(|(_, (target, _))| target.kind.is_some())?;
        Some((number, origin))
    }

    /// Returns the origin with this number, or `None` for the cache's own client.
    pub(crate) fn get(&self, number: usize) -> Option<&Origin> {
        Some(&self.0.get(number.checked_sub(1)?)?.1)
    }

    /// The namespaces that have a source which cannot be opened again. `None` is the catch-all.
    pub(crate) fn one_shot_places(&self) -> impl Iterator<Item = Option<&str>> {
        let one_shot = self.0.iter().filter(|(_, origin)| origin.is_one_shot());
        one_shot.filter_map(|(target, _)| match &target.place {
            Reach::Namespace(name) => Some(Some(&**name)),
            Reach::Other => Some(None),
            Reach::Cluster => None,
        })
    }

    pub(crate) fn targets(&self) -> impl Iterator<Item = (usize, &Target)> {
        (1..).zip(self.0.iter().map(|(target, _)| target))
    }
}
