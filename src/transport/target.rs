//! Which client or source feeds which branch.

use std::sync::Arc;

use kube::Client;

use super::Source;
use crate::{
    config::{Config, Tenants, check_name},
    error::{Mistake, Problem},
    syntax::kind::{KindName, ServedKind},
};

/// Names the objects that get a client or a [`Source`] of their own, for
/// [`Builder::client_for`](crate::Builder::client_for) and
/// [`Builder::source_for`](crate::Builder::source_for).
///
/// A target that names an unknown kind or an invalid namespace fails the start.
///
/// Every request for a target's objects goes through its client, whether or not they are cached. A
/// cached client's list across namespaces is put together from one list for each client. A source
/// takes no requests, so those go to the client that its objects would have without it. Discovery
/// of the cached kinds uses the cache's own client.
///
/// ```
/// let target = kube_cache::Target::namespace("team-a").kind("secrets");
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Target {
    place: Reach,
    /// The names of its kind: the user's, and then the server's. Empty stands for every kind.
    kind: Vec<KindName>,
    /// Whether its namespace would be part of the catch-all without it.
    is_among_others: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Reach {
    Namespace(String),
    Other,
    Cluster,
}

impl Target {
    /// The objects of one namespace. Wherever the config covers it, it gets branches of its own, and
    /// catch-alls and single watches leave it out. The target itself does not make it covered.
    pub fn namespace(name: impl Into<String>) -> Self {
        Self {
            place: Reach::Namespace(name.into()),
            kind: Vec::new(),
            is_among_others: false,
        }
    }

    /// The catch-all or "all namespaces" branches, and single watches.
    pub fn other_namespaces() -> Self {
        Self {
            place: Reach::Other,
            kind: Vec::new(),
            is_among_others: false,
        }
    }

    /// The branches of cluster-scoped kinds.
    pub fn cluster_scoped() -> Self {
        Self {
            place: Reach::Cluster,
            kind: Vec::new(),
            is_among_others: false,
        }
    }

    /// Limits the target to one kind, in all its API versions. Such a target beats one for all
    /// kinds. A text that names no kind of the server is a mistake, unless it names an
    /// [optional](crate::Kind::optional) kind of the config.
    #[must_use]
    pub fn kind(mut self, kind: impl Into<KindName>) -> Self {
        self.kind = vec![kind.into()];
        self
    }

    pub(crate) fn kind_name(&self) -> Option<&KindName> {
        self.kind.first()
    }

    /// Takes what the server has under the name of its kind, so that it also fits requests that
    /// give only a group and a plural.
    pub(crate) fn resolve(&mut self, kind: &ServedKind) -> Result<(), Mistake> {
        self.kind.push((&kind.resource).into());
        match (&self.place, kind.namespaced) {
            (Reach::Namespace(_) | Reach::Other, false) => {
                Err(self.mistake(Problem::ClusterScoped))
            }
            (Reach::Cluster, true) => Err(self.mistake(Problem::WrongValue {
                expected: "a cluster-scoped kind",
                found: format!("{kind}, which is namespaced"),
            })),
            _ => Ok(()),
        }
    }

    pub(crate) fn resolve_namespace(&mut self, config: &Config) -> Result<(), Mistake> {
        let Reach::Namespace(name) = &self.place else {
            return Ok(());
        };
        self.is_among_others = !config.any_level_names(name);
        check_name(name).map_err(|problem| self.mistake(problem))
    }

    /// The place of a mistake is the code that made the target.
    pub(crate) fn mistake(&self, problem: Problem) -> Mistake {
        let place = match &self.place {
            Reach::Namespace(name) => format!("Target::namespace({name:?})"),
            Reach::Other => "Target::other_namespaces()".to_owned(),
            Reach::Cluster => "Target::cluster_scoped()".to_owned(),
        };
        let kind = self.kind_name().map(|kind| format!(".kind(\"{kind}\")"));
        Mistake::new(place + &kind.unwrap_or_default(), problem)
    }

    /// Whether it names every object that `other` does.
    fn includes(&self, other: &Self) -> bool {
        (self.place == other.place || self.place == Reach::Other && other.is_among_others)
            && (self.kind.is_empty() || self.kind.iter().any(|name| other.kind.contains(name)))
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
            (target.kind.is_empty() || target.kind.iter().any(|name| name.names_objects_of(kind)))
                && match &target.place {
                    Reach::Namespace(name) => namespace == Some(name),
                    Reach::Other => kind.namespaced && namespace.is_none(),
                    Reach::Cluster => !kind.namespaced,
                }
        });
        let (number, (_, origin)) =
            fitting.max_by_key(|(_, (target, _))| !target.kind.is_empty())?;
        Some((number, origin))
    }

    /// Returns the origin with this number, or `None` for the cache's own client.
    pub(crate) fn get(&self, number: usize) -> Option<&Origin> {
        Some(&self.0.get(number.checked_sub(1)?)?.1)
    }

    /// Returns the number of the client that takes an origin's requests. A source takes none, so
    /// that is the client which its objects would have without it.
    pub(crate) fn client_number(&self, origin: usize) -> usize {
        let entry = origin.checked_sub(1).and_then(|index| self.0.get(index));
        let Some((source, Origin::Custom(_))) = entry else {
            return origin;
        };
        let clients = (1..).zip(&self.0).filter(|(_, (target, origin))| {
            matches!(origin, Origin::Client(_)) && target.includes(source)
        });
        let closest = clients
            .max_by_key(|(_, (target, _))| (target.place == source.place, !target.kind.is_empty()));
        closest.map_or(0, |(number, _)| number)
    }

    /// Returns the client that takes an origin's requests, or `None` if that is the cache's own.
    pub(crate) fn client(&self, origin: usize) -> Option<&Client> {
        match self.get(self.client_number(origin))? {
            Origin::Client(client) => Some(client),
            Origin::Custom(_) => None,
        }
    }

    /// The namespace of each target that has one.
    pub(crate) fn namespaces(&self) -> impl Iterator<Item = (&str, &Target)> {
        self.0.iter().filter_map(|(target, _)| match &target.place {
            Reach::Namespace(name) => Some((&**name, target)),
            Reach::Other | Reach::Cluster => None,
        })
    }

    pub(crate) fn tenants(&self) -> Tenants {
        let mut tenants = Tenants::default();
        for (namespace, target) in self.namespaces() {
            let every_kind = target.kind.is_empty().then_some(None);
            for kind in target.kind.iter().map(Some).chain(every_kind) {
                tenants.add(namespace, kind);
            }
        }
        tenants
    }

    pub(crate) fn targets_mut(&mut self) -> impl Iterator<Item = &mut Target> {
        self.0.iter_mut().map(|(target, _)| target)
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
