//! The branches of one kind.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use kube::core::ApiResource;

use super::{
    Filter, NamespaceLabels, Settings, WatchSpec,
    coverage::{BranchScope, Coverage, RuleChoices},
};
use crate::{
    config::{Labels, Share, Values},
    syntax::kind::{KindName, ServedKind},
};

/// The branches of one kind, which say where it is cached.
#[derive(Debug, Clone)]
pub(crate) struct KindPlan {
    pub(crate) name: KindName,
    /// The kind as the server has it. It is `None` while an optional kind is not installed, and
    /// there are no branches then.
    pub(crate) served: Option<ServedKind>,
    /// Why the config does not fit the kind as it is served. It has no branches then either.
    pub(crate) misfit: Option<String>,
    /// The namespaces that `other` leaves out: each has its own branch, or is excluded.
    pub(crate) named: BTreeMap<Arc<str>, Option<Branch>>,
    /// The branch that is not for one namespace: the catch-all, all namespaces, or the cluster
    /// scope.
    pub(crate) other: Option<Branch>,
    /// Whether the plan depends on labels of Namespaces that are not known yet. If so, only the
    /// branches that no label could change are listed.
    pub(crate) undecided: bool,
    /// Whether the catch-all is [split](Coverage::splits_catch_all), so that a namespace which
    /// `named` lacks is another replica's or has not been seen.
    pub(crate) splits_catch_all: bool,
    /// Whether some branch has a label selector that comes from the defaults alone.
    pub(crate) inherits_default_labels: bool,
    /// The namespaces that this replica holds, if sharding divides the kind among the replicas.
    pub(crate) share: Option<Arc<Share>>,
}

/// The plan for one branch: what it holds, and what it asks the server for.
#[derive(Debug, Clone)]
pub(crate) struct Branch {
    pub(crate) settings: Arc<Settings>,
    pub(crate) watch: Arc<WatchSpec>,
    /// Whether its label selector comes from the defaults alone.
    pub(crate) inherits_default_labels: bool,
    pub(super) slots: RuleChoices,
}

/// What the plan of one kind says about one namespace.
pub(crate) enum NamespacePlan {
    Own(Branch),
    /// The catch-all leaves it out.
    Excluded,
    /// It is not mentioned, so it is cached if the kind has a catch-all.
    LikeOthers,
}

impl KindPlan {
    pub(super) fn new(
        coverage: &Coverage<'_>,
        served: Option<&ServedKind>,
        misfit: Option<String>,
        single_watch: Option<WatchSpec>,
        namespaces: Option<&NamespaceLabels>,
    ) -> Self {
        let mut plan = Self {
            name: coverage.kind.name.clone(),
            served: served.cloned(),
            misfit,
            named: BTreeMap::new(),
            other: None,
            undecided: false,
            splits_catch_all: false,
            inherits_default_labels: false,
            share: None,
        };
        let Some(served) = served.filter(|_| plan.misfit.is_none()) else {
            return plan;
        };
        let mut maker = BranchMaker::new(coverage, &served.resource, single_watch);
        let is_open = |name: Option<&str>| namespaces.is_none() && coverage.depends_on_labels(name);
        plan.undecided = is_open(None);
        plan.splits_catch_all = coverage.splits_catch_all();
        let other = coverage.scope(None, None);
        let other = other.filter(|scope| !plan.undecided && !coverage.is_shared_out(*scope));
        plan.other = other.map(|scope| maker.branch(scope, false));

        let mentioned = coverage.listed().into_iter().chain(coverage.excluded());
        let labelled = namespaces.filter(|_| coverage.follows_namespaces());
        let labelled = labelled.into_iter().flat_map(BTreeMap::keys);
        for name in mentioned
            .cloned()
            .chain(labelled.map(|name| name.as_str().into()))
        {
            if is_open(Some(&name)) {
                plan.undecided = true;
                continue;
            }
            let labels = namespaces.and_then(|all| all.get(&*name));
            match maker.namespace(&name, labels, plan.other.is_some()) {
                NamespacePlan::Own(branch) => plan.named.insert(name, Some(branch)),
                NamespacePlan::Excluded => plan.named.insert(name, None),
                NamespacePlan::LikeOthers => None,
            };
        }
        let inherits = plan
            .branches()
            .any(|(_, branch)| branch.inherits_default_labels);
        plan.inherits_default_labels = inherits;
        plan
    }

    /// Returns each branch with its namespace. The branch that is not for one namespace comes last.
    pub(crate) fn branches(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Branch)> {
        let named = self
            .named
            .iter()
            .filter_map(|(name, branch)| Some((Some(name), branch.as_ref()?)));
        named.chain(self.other.iter().map(|branch| (None, branch)))
    }
}

/// Makes the branches of one kind. Many namespaces have the same rules, so it resolves each set of
/// rules once, and lets equal branches share their settings.
pub(super) struct BranchMaker<'a> {
    coverage: &'a Coverage<'a>,
    resource: &'a ApiResource,
    single_watch: Option<WatchSpec>,
    by_rules: HashMap<([Option<*const Values>; 4], bool, bool), Branch>,
    /// The settings made so far. A transform cannot be hashed, so the key has its description
    /// instead.
    settings: HashMap<(Filter, String), Vec<Arc<Settings>>>,
    watches: HashSet<Arc<WatchSpec>>,
}

impl<'a> BranchMaker<'a> {
    pub(super) fn new(
        coverage: &'a Coverage<'a>,
        resource: &'a ApiResource,
        single_watch: Option<WatchSpec>,
    ) -> Self {
        Self {
            coverage,
            resource,
            single_watch,
            by_rules: HashMap::new(),
            settings: HashMap::new(),
            watches: HashSet::new(),
        }
    }

    pub(super) fn namespace(
        &mut self,
        name: &str,
        labels: Option<&Labels>,
        has_catch_all: bool,
    ) -> NamespacePlan {
        let coverage = self.coverage;
        let is_own = |scope: &BranchScope<'_>| {
            coverage.lists(name) || coverage.has_selections() && scope.slots.selected()
        };
        let scope = coverage.scope(Some(name), labels);
        let is_split = |scope: &BranchScope<'_>| labels.is_some() && coverage.is_shared_out(*scope);
        match scope.filter(|scope| is_own(scope) || is_split(scope)) {
            Some(scope) if !coverage.is_shared_out(scope) || coverage.config.share.holds(name) => {
                NamespacePlan::Own(self.branch(scope, !is_own(&scope)))
            }
            Some(_) if has_catch_all => NamespacePlan::Excluded,
            Some(_) => NamespacePlan::LikeOthers,
            None if coverage.excludes(name) && (has_catch_all || coverage.splits_catch_all()) => {
                NamespacePlan::Excluded
            }
            None => NamespacePlan::LikeOthers,
        }
    }

    /// `is_in_catch_all` says that it is one namespace of a catch-all that sharding has
    /// [split](Coverage::splits_catch_all).
    fn branch(&mut self, scope: BranchScope<'_>, is_in_catch_all: bool) -> Branch {
        let (rules, slots) = (self.coverage.rules(scope), scope.slots);
        let cluster_wide = scope.namespace.is_none() || is_in_catch_all;
        let is_tenant = (scope.namespace).is_some_and(|name| self.coverage.is_tenant(name));
        let key = (
            rules.0.map(|rule| rule.map(std::ptr::from_ref)),
            cluster_wide,
            is_tenant,
        );
        if let Some(branch) = self.by_rules.get(&key) {
            return Branch {
                slots,
                ..branch.clone()
            };
        }
        let mut settings = rules.settings(self.resource);
        settings.on_demand &= !self.coverage.kind.is_whole;
        self.coverage.fit(&mut settings.filter.fields);
        let settings = self.shared_settings(settings);
        let selects = settings
            .filter
            .labels
            .iter()
            .any(|selector| !selector.is_empty());
        let own = || WatchSpec::new(self.coverage, scope, cluster_wide);
        let single = self.single_watch.clone().filter(|_| !is_tenant);
        let watch = self.shared_watch(single.unwrap_or_else(own).without_tenants(self.coverage));
        let branch = Branch {
            settings,
            watch,
            inherits_default_labels: selects && rules.labels_are_inherited(),
            slots,
        };
        self.by_rules.insert(key, branch.clone());
        branch
    }

    fn shared_settings(&mut self, settings: Settings) -> Arc<Settings> {
        let key = (settings.filter.clone(), settings.transform.to_string());
        let alike = self.settings.entry(key).or_default();
        let equal = alike.iter().find(|known| ***known == settings).cloned();
        equal.unwrap_or_else(|| {
            let settings = Arc::new(settings);
            alike.push(settings.clone());
            settings
        })
    }

    fn shared_watch(&mut self, watch: WatchSpec) -> Arc<WatchSpec> {
        self.watches.get(&watch).cloned().unwrap_or_else(|| {
            let watch = Arc::new(watch);
            self.watches.insert(watch.clone());
            watch
        })
    }
}
