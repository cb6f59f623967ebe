//! The part of a branch's filter that goes to the server.

use std::collections::BTreeSet;

use kube::core::ApiResource;

use super::{Filter, coverage::Coverage, local_field, settings::each_and};
use crate::selector::{FieldSelector, LabelSelector};

/// What to ask the server for: one watch for each pair of a label selector and a name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct WatchSpec {
    /// If not, it is in the branch's namespace.
    pub(crate) cluster_wide: bool,
    /// Never empty.
    pub(crate) labels: Vec<LabelSelector>,
    pub(crate) fields: FieldSelector,
    pub(crate) names: Option<BTreeSet<String>>,
    pub(crate) metadata_only: bool,
}

/// The one watch that serves all of a kind's scopes.
pub(super) struct SingleWatch {
    pub(super) spec: WatchSpec,
    /// Fields in which scopes differ, and which only the server can evaluate.
    pub(super) server_only: BTreeSet<String>,
}

impl WatchSpec {
    pub(super) fn new(filter: &Filter, metadata_only: bool, cluster_wide: bool) -> Self {
        let rest = filter.exclude.as_ref().and_then(LabelSelector::negated);
        Self {
            cluster_wide,
            labels: each_and(&filter.labels, &rest.unwrap_or_default()),
            fields: filter.fields.clone(),
            names: filter.names.clone(),
            metadata_only,
        }
    }

    /// Loosens it to one label selector that lets through what both do.
    fn widen(mut self, other: &Self) -> Self {
        let labels = self.labels.into_iter().chain(other.labels.iter().cloned());
        self.labels = Vec::from_iter(labels.reduce(|all, one| all.shared_with(&one)));
        self.fields = self.fields.shared_with(&other.fields);
        self.names = self
            .names
            .filter(|names| other.names.as_ref() == Some(names));
        self.metadata_only &= other.metadata_only;
        self
    }
}

impl SingleWatch {
    /// It allows for scopes that a selection may yield later, so that labelling a Namespace never
    /// restarts it. `None` if the kind has separate watches, or no scope.
    pub(super) fn new(coverage: &Coverage<'_>, resource: &ApiResource) -> Option<Self> {
        if !coverage.single_watch() {
            return None;
        }
        let rules = coverage
            .all_possible_scopes()
            .map(|scope| coverage.rules(scope));
        let specs: Vec<_> = rules
            .map(|rules| WatchSpec::new(&rules.filter(), rules.metadata_only(), true))
            .collect();
        let mut spec = specs.iter().fold(specs.first()?.clone(), WatchSpec::widen);
        let mut server_only = BTreeSet::new();
        for scope in &specs {
            for field in scope.fields.without(&spec.fields).fields() {
                match local_field(resource, field) {
                    Some(local) => spec.metadata_only &= local.pointer.starts_with("/metadata/"),
                    None => drop(server_only.insert(field.to_owned())),
                }
            }
        }
        Some(Self { spec, server_only })
    }
}
