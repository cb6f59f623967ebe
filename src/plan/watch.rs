//! The part of a branch's filter that goes to the server.

use std::collections::{BTreeSet, HashMap};

use kube::core::ApiResource;

use super::{
    coverage::{BranchScope, Coverage},
    local_field,
    settings::each_and,
};
use crate::syntax::selector::{FieldSelector, LabelSelector};

/// What to ask the server for: one watch for each pair of a label selector and a name.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct WatchSpec {
    /// Whether the watch spans all namespaces. If not, it is in the branch's namespace.
    pub(crate) cluster_wide: bool,
    /// The alternative label selectors. The list is never empty.
    pub(crate) labels: Vec<LabelSelector>,
    pub(crate) fields: FieldSelector,
    pub(crate) names: Option<BTreeSet<String>>,
    pub(crate) metadata_only: bool,
    /// Lists need only metadata. Unless `metadata_only` is set too, watches bring whole objects.
    pub(crate) lists_metadata: bool,
}

/// The one watch that serves all of a kind's scopes.
#[derive(Clone, PartialEq)]
pub(super) struct SingleWatch {
    pub(super) spec: WatchSpec,
    /// Fields in which scopes differ, and which only the server can evaluate.
    pub(super) server_only: BTreeSet<String>,
}

impl WatchSpec {
    pub(super) fn new(coverage: &Coverage<'_>, scope: BranchScope<'_>, cluster_wide: bool) -> Self {
        let rules = coverage.rules(scope);
        let (mut filter, metadata_only) = (rules.filter(), rules.metadata_only());
        coverage.fit(&mut filter.fields);
        let lists_stubs = rules.on_demand() && !coverage.kind.is_whole && !rules.may_drop();
        let rest = filter.exclude.as_ref().and_then(LabelSelector::negated);
        Self {
            cluster_wide,
            labels: each_and(&filter.labels, &rest.unwrap_or_default()),
            fields: filter.fields,
            names: filter.names,
            metadata_only,
            lists_metadata: metadata_only || lists_stubs,
        }
    }

    /// Leaves the tenants out of a cluster-wide watch. As part of its selector they are left out of
    /// every request, unlike a feed's exclusions, which give way if the server refuses them.
    pub(super) fn without_tenants(mut self, coverage: &Coverage<'_>) -> Self {
        for tenant in coverage.tenants().filter(|_| self.cluster_wide) {
            self.fields = (self.fields).with_term("metadata.namespace", false, &**tenant);
        }
        self
    }

    /// Widens the watch so that it also brings all that `other` does. The result has one label
    /// selector.
    fn widen(mut self, other: &Self) -> Self {
        let labels = self.labels.into_iter().chain(other.labels.iter().cloned());
        self.labels = Vec::from_iter(labels.reduce(|all, one| all.shared_with(&one)));
        self.fields = self.fields.shared_with(&other.fields);
        self.names = self
            .names
            .filter(|names| other.names.as_ref() == Some(names));
        self.metadata_only &= other.metadata_only;
        self.lists_metadata &= other.lists_metadata;
        self
    }
}

/// For a kind with a single watch: the watches that its scopes would need if each had its own, and
/// how many scopes need each.
#[derive(Clone, Default)]
pub(super) struct Asks(HashMap<WatchSpec, usize>);

impl Asks {
    /// Counts all scopes of a kind. It includes those that a selection may yield later, so that
    /// labelling a Namespace never restarts the watch. The result is empty if the kind has separate
    /// watches.
    pub(super) fn of_kind(coverage: &Coverage<'_>) -> Self {
        let mut asks = Self::default();
        if coverage.single_watch() {
            let scopes = coverage.all_possible_scopes();
            scopes.for_each(|scope| asks.count(coverage, scope, 1));
        }
        asks
    }

    /// Adds what one namespace asks for, or with a `sign` of -1 takes it out.
    pub(super) fn count_namespace(&mut self, coverage: &Coverage<'_>, name: &str, sign: isize) {
        if coverage.single_watch() && coverage.lists(name) {
            let scopes = coverage.possible_scopes(Some(name));
            scopes.for_each(|scope| self.count(coverage, scope, sign));
            self.0.retain(|_, count| *count > 0);
        }
    }

    fn count(&mut self, coverage: &Coverage<'_>, scope: BranchScope<'_>, sign: isize) {
        if scope.namespace.is_some_and(|name| coverage.is_tenant(name)) {
            return;
        }
        let spec = WatchSpec::new(coverage, scope, true);
        let count = self.0.entry(spec).or_default();
        *count = count.saturating_add_signed(sign);
    }
}

impl SingleWatch {
    /// Makes the one watch that brings all that the scopes ask for, or `None` if they ask for
    /// nothing.
    pub(super) fn new(asks: &Asks, resource: &ApiResource) -> Option<Self> {
        let specs = || asks.0.keys();
        let mut spec = specs().fold(specs().next()?.clone(), WatchSpec::widen);
        let mut server_only = BTreeSet::new();
        for scope in specs() {
            for field in scope.fields.without(&spec.fields).fields() {
                match local_field(resource, field) {
                    Some(local) if local.pointer.starts_with("/metadata/") => {}
                    Some(_) => (spec.metadata_only, spec.lists_metadata) = (false, false),
                    None => drop(server_only.insert(field.to_owned())),
                }
            }
        }
        Some(Self { spec, server_only })
    }
}
