//! The branches of one kind.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use kube::core::ApiResource;

use super::{
    Filter, Labels, Settings, WatchSpec,
    coverage::{Coverage, Scope, Slots},
    rule::Values,
};
use crate::kind::{KindName, ServedKind};

/// Where one kind is cached.
#[derive(Debug, Clone)]
pub(crate) struct KindPlan {
    pub(crate) name: KindName,
    /// `None` while an optional kind is not installed. It has no branches then.
    pub(crate) served: Option<ServedKind>,
    pub(crate) optional: bool,
    /// The namespaces that `other` leaves out: each has its own branch, or is excluded.
    pub(crate) named: BTreeMap<Arc<str>, Option<Branch>>,
    /// The catch-all, all namespaces, or the cluster scope.
    pub(crate) other: Option<Branch>,
    /// The labels of Namespaces matter, and are not known yet. Only branches that no label could
    /// change are listed.
    pub(crate) undecided: bool,
    /// Some branch has a label selector that comes from the defaults alone.
    pub(crate) inherits_default_labels: bool,
}

/// One scope of one kind.
#[derive(Debug, Clone)]
pub(crate) struct Branch {
    pub(crate) settings: Arc<Settings>,
    pub(crate) watch: Arc<WatchSpec>,
    pub(super) slots: Slots,
}

impl KindPlan {
    pub(super) fn new(
        coverage: &Coverage<'_>,
        served: Option<&ServedKind>,
        single_watch: Option<WatchSpec>,
        namespaces: Option<&BTreeMap<String, Labels>>,
    ) -> Self {
        let mut plan = Self {
            name: coverage.kind.name.clone(),
            served: served.cloned(),
            optional: coverage.kind.optional,
            named: BTreeMap::new(),
            other: None,
            undecided: false,
            inherits_default_labels: false,
        };
        let Some(served) = served else {
            return plan;
        };
        let mut maker = BranchMaker {
            coverage,
            resource: &served.resource,
            single_watch: single_watch.map(Arc::new),
            by_rules: HashMap::new(),
            settings: HashMap::new(),
            watches: HashSet::new(),
            inherits_default_labels: false,
        };
        let mut branch = |name: Option<&str>| {
            if namespaces.is_none() && coverage.depends_on_labels(name) {
                plan.undecided = true;
                return None;
            }
            let labels = namespaces.zip(name).and_then(|(all, name)| all.get(name));
            coverage
                .scope(name, labels)
                .map(|scope| maker.branch(scope))
        };

        let mut own = Vec::from_iter(coverage.listed().into_iter().cloned());
        if coverage.has_selections() {
            for (name, labels) in namespaces.into_iter().flatten() {
                let scope = coverage.scope(Some(name), Some(labels));
                own.extend(
                    scope
                        .filter(|scope| scope.slots.selected())
                        .map(|_| name.as_str().into()),
                );
            }
        }
        plan.other = branch(None);
        let holes = coverage.excluded().filter(|_| plan.other.is_some());
        let holes = holes.map(|name| (name.clone(), None));
        let own = own
            .into_iter()
            .filter_map(|name| Some((branch(Some(&name))?, name)));
        // A namespace that the kind names beats the cache's exclusion, so it goes in last.
        plan.named = holes.collect();
        plan.named
            .extend(own.map(|(branch, name)| (name, Some(branch))));
        plan.inherits_default_labels = maker.inherits_default_labels;
        plan
    }

    /// Each branch with its namespace, and then the one that has none.
    pub(crate) fn branches(&self) -> impl Iterator<Item = (Option<&Arc<str>>, &Branch)> {
        let named = self
            .named
            .iter()
            .filter_map(|(name, branch)| Some((Some(name), branch.as_ref()?)));
        named.chain(self.other.iter().map(|branch| (None, branch)))
    }
}

/// Resolves each set of rules once, and shares the results that are equal.
struct BranchMaker<'a> {
    coverage: &'a Coverage<'a>,
    resource: &'a ApiResource,
    single_watch: Option<Arc<WatchSpec>>,
    by_rules: HashMap<([Option<*const Values>; 4], bool), Branch>,
    /// A transform has no hash, so its description stands in for one.
    settings: HashMap<(Filter, String), Vec<Arc<Settings>>>,
    watches: HashSet<Arc<WatchSpec>>,
    inherits_default_labels: bool,
}

impl BranchMaker<'_> {
    fn branch(&mut self, scope: Scope<'_>) -> Branch {
        let (rules, slots) = (self.coverage.rules(scope), scope.slots);
        let cluster_wide = scope.namespace.is_none();
        let key = (
            rules.0.map(|rule| rule.map(std::ptr::from_ref)),
            cluster_wide,
        );
        if let Some(branch) = self.by_rules.get(&key) {
            return Branch {
                slots,
                ..branch.clone()
            };
        }
        let settings = self.shared_settings(rules.settings(self.resource));
        let selects = settings
            .filter
            .labels
            .iter()
            .any(|selector| !selector.is_empty());
        self.inherits_default_labels |= selects && rules.labels_are_inherited();
        let watch = self.single_watch.clone().unwrap_or_else(|| {
            self.shared_watch(WatchSpec::new(
                &settings.filter,
                settings.metadata_only,
                cluster_wide,
            ))
        });
        let branch = Branch {
            settings,
            watch,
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
