//! Plans as much as a change needs: all kinds, one kind, or one namespace.

use std::{collections::HashMap, sync::Arc};

use super::{
    Inventory, KindPlan, NamespaceLabels, NamespacePlan, Plan,
    branches::BranchMaker,
    cover, explain,
    watch::{Asks, SingleWatch},
};
use crate::{
    config::{Config, KindConfig, Labels, Level, Rule, Share, check_name},
    error::{ConfigError, Mistake, Problem},
    syntax::kind::{KindName, ServedKind},
};

/// A config, with what the server says of each of its kinds.
#[derive(Clone)]
pub(crate) struct Planner {
    config: Config,
    /// What is known of each kind, in the order of the config.
    kinds: Vec<FoundKind>,
    /// It is set if the config has patterns.
    inventory: Option<Arc<Inventory>>,
}

#[derive(Clone)]
struct FoundKind {
    /// `None` if the server lacks it.
    served: Option<ServedKind>,
    problems: Vec<Problem>,
    asks: Asks,
    single_watch: Option<SingleWatch>,
    /// Whether sharding divides some of its namespaces among the replicas, or once did.
    is_shared_out: bool,
}

impl FoundKind {
    fn new(config: &Config, kind: &KindConfig, served: Option<&ServedKind>) -> Self {
        let (coverage, resource) = cover(config, kind, served);
        let mut problems = Vec::new();
        match served {
            None if !kind.optional => problems.push(Problem::UnknownKind),
            Some(served) if !served.watchable => problems.push(Problem::NotWatchable),
            _ => {}
        }
        if !coverage.namespaced && kind.level != Level::default() {
            problems.push(Problem::ClusterScoped);
        }
        if (coverage.all_possible_scopes())
            .any(|scope| coverage.rules(scope).has_too_many_watches())
        {
            problems.push(Problem::TooManyWatches);
        }
        let asks = Asks::of_kind(&coverage);
        let single_watch = SingleWatch::new(&asks, &resource);
        let server_only = single_watch.iter().flat_map(|single| &single.server_only);
        problems.extend(server_only.cloned().map(Problem::ServerOnlyField));
        Self {
            served: served.cloned(),
            problems,
            asks,
            single_watch,
            is_shared_out: config.is_sharded()
                && (coverage.all_possible_scopes()).any(|scope| coverage.is_shared_out(scope)),
        }
    }

    /// The problems that refuse a config. An optional kind that cannot be watched is left for health
    /// to report.
    fn mistakes(&self, kind: &KindConfig) -> impl Iterator<Item = Mistake> {
        let problems = self.problems.iter();
        let problems = problems.filter(|p| !(kind.optional && **p == Problem::NotWatchable));
        problems.map(|problem| kind.mistake(problem.clone()))
    }
}

impl Planner {
    /// `served` has an entry for each of [`Config::kind_names`], which is `None` if the server
    /// lacks the kind.
    pub(crate) fn new(config: Config, served: &[Option<ServedKind>]) -> Self {
        let mut first_names = HashMap::new();
        let mut kinds = Vec::with_capacity(config.kinds.len());
        for (index, kind) in config.kinds.iter().enumerate() {
            let served = served.get(index).and_then(Option::as_ref);
            let mut found = FoundKind::new(&config, kind, served);
            if let Some(ServedKind { resource, .. }) = served.filter(|_| kind.is_named()) {
                let name = kind.name.to_string();
                let first = first_names.entry((&resource.group, &resource.plural));
                let first = first.or_insert_with(|| name.clone());
                // The config's own check reports a kind that is given twice in the same spelling.
                (found.problems)
                    .extend((*first != name).then(|| Problem::KindTwice(first.clone())));
            }
            kinds.push(found);
        }
        Self {
            config,
            kinds,
            inventory: None,
        }
    }

    pub(crate) fn inventory(&self) -> Option<&Arc<Inventory>> {
        self.inventory.as_ref()
    }

    /// The named and matched kinds that the server has.
    pub(crate) fn resources(&self) -> impl Iterator<Item = &kube::core::ApiResource> {
        (self.configured()).filter_map(|(_, served)| Some(&served?.resource))
    }

    /// Names for all the kinds that the server has and the cache lacks: `*` unless the config has that
    /// pattern, or else the exclusions, and the kinds that are named in a version that is not served.
    pub(crate) fn left_out(&self) -> Vec<KindName> {
        let all = KindName::from("*");
        let has_all = self.config.patterns.iter().any(|own| own.name == all);
        let Some(inventory) = self.inventory.as_ref().filter(|_| has_all) else {
            return vec![all];
        };
        let cached = self.named().filter_map(|(_, served)| served);
        let cached = Vec::from_iter(cached.map(|served| KindName::from(&served.resource)));
        let leaves_out = |name: &&KindName| {
            let mut kinds = inventory
                .kinds
                .iter()
                .filter(|kind| name.names_objects_of(kind));
            kinds.any(|kind| !cached.iter().any(|own| own.names_objects_of(kind)))
        };
        let unserved = self
            .named()
            .filter_map(|(name, served)| served.is_none().then_some(name));
        let is_group = |name: &&KindName| {
            inventory
                .kinds
                .iter()
                .any(|kind| name.matches_group(&kind.resource.group))
        };
        let excluded = self
            .config
            .excluded_kinds
            .iter()
            .filter(|name| is_group(name) || leaves_out(name));
        excluded
            .chain(unserved.filter(leaves_out))
            .cloned()
            .collect()
    }

    /// Replaces the kinds that patterns have matched by those that they match in `inventory`.
    #[must_use]
    pub(crate) fn with_inventory(mut self, inventory: Option<&Arc<Inventory>>) -> Self {
        let Some(inventory) = inventory.filter(|_| !self.config.patterns.is_empty()) else {
            return self;
        };
        let place = self.config.named().len()..self.config.configured().len();
        let whole = self.config.kinds[place.clone()]
            .iter()
            .filter(|kind| kind.is_whole);
        let whole: Vec<_> = whole.map(|kind| &kind.name).collect();
        let named = self.named().map(|(name, served)| {
            served.map_or_else(|| name.clone(), |served| (&served.resource).into())
        });
        let entry = |(mut kind, served): (KindConfig, _)| {
            kind.is_whole = whole.contains(&&kind.name);
            (FoundKind::new(&self.config, &kind, Some(served)), kind)
        };
        let matches = inventory.matches(&self.config, named).into_iter();
        let (found, kinds): (Vec<_>, Vec<_>) = matches.map(entry).unzip();
        self.config.kinds.splice(place.clone(), kinds);
        self.kinds.splice(place, found);
        self.inventory = Some(inventory.clone());
        self
    }

    /// Adds a kind that is opened at run time, unless it has mistakes, and gives its position.
    pub(crate) fn open(
        &mut self,
        kind: KindConfig,
        served: Option<&ServedKind>,
    ) -> Result<usize, ConfigError> {
        let (found, mut mistakes) = (FoundKind::new(&self.config, &kind, served), Vec::new());
        kind.report(&mut mistakes);
        mistakes.extend(found.mistakes(&kind));
        ConfigError::unless_empty(mistakes)?;
        self.config.kinds.push(kind);
        self.kinds.push(found);
        Ok(self.kinds.len() - 1)
    }

    /// Takes out the kinds at those positions for which `stays` is `false`.
    pub(crate) fn retain(&mut self, stays: &[bool]) {
        let (mut first, mut second) = (stays.iter(), stays.iter());
        self.config.kinds.retain(|_| first.next() == Some(&true));
        self.kinds.retain(|_| second.next() == Some(&true));
    }

    /// Has a kind cached whole, whatever its rules say.
    pub(crate) fn make_whole(&mut self, kind: usize) {
        self.config.kinds[kind].is_whole = true;
        let served = self.kinds[kind].served.as_ref();
        self.kinds[kind] = FoundKind::new(&self.config, &self.config.kinds[kind], served);
    }

    /// Takes over what has come about while the cache ran, and so is in no config of the user's.
    pub(crate) fn inherit(&mut self, running: &Self) {
        for (kind, found) in running.config.kinds.iter().zip(&running.kinds) {
            let served = found.served.as_ref();
            if kind.opened.is_some() {
                self.kinds.push(FoundKind::new(&self.config, kind, served));
                self.config.kinds.push(kind.clone());
            } else if kind.is_whole {
                let same = self
                    .configured()
                    .position(|(name, own)| kind.name.is_one_kind_with(served, (name, own)));
                same.into_iter().for_each(|same| self.make_whole(same));
            }
        }
    }

    /// Fails if the config has mistakes.
    ///
    /// Two problems are left for health to report, and do not make it fail: an optional kind that
    /// cannot be watched, and a problem that the kind already has under the `running` config.
    pub(crate) fn check(&self, running: Option<&Self>) -> Result<(), ConfigError> {
        let mut mistakes = self.config.mistakes();
        for pattern in &self.config.patterns {
            let problems = FoundKind::new(&self.config, pattern, None).problems;
            let problem = problems
                .into_iter()
                .find(|own| *own == Problem::TooManyWatches);
            mistakes.extend(problem.map(|problem| pattern.mistake(problem)));
        }
        for (kind, found) in self.config.named().iter().zip(&self.kinds) {
            let is_known = running.is_some_and(|running| {
                let mut kinds = running.config.kinds.iter().zip(&running.kinds);
                kinds.any(|(old, was)| old == kind && was.problems == found.problems)
            });
            mistakes.extend(found.mistakes(kind).filter(|_| !is_known));
        }
        ConfigError::unless_empty(mistakes)
    }

    /// Fails if a source that cannot be opened again would feed namespaces that sharding divides
    /// among the replicas, since the source must give its full state each time that one moves.
    /// `namespace` is the one that the source is for, or `None` for a cluster-wide branch.
    pub(crate) fn check_source(
        &self,
        namespace: Option<&str>,
        is_one_shot: impl Fn(&ServedKind) -> bool,
    ) -> Result<(), ConfigError> {
        let kinds = self.config.kinds.iter().zip(&self.kinds);
        let refused = kinds.filter(|(kind, found)| {
            let (coverage, resource) = cover(&self.config, kind, found.served.as_ref());
            let is_shared_out = match namespace {
                Some(name) => coverage.possible_scopes(namespace).any(|scope| {
                    coverage.is_shared_out(scope)
                        && (coverage.lists(name) || scope.slots.selected())
                }),
                None => {
                    coverage.splits_catch_all() || coverage.single_watch() && found.is_shared_out
                }
            };
            let expected = || ServedKind {
                resource,
                namespaced: true,
                watchable: true,
                aliases: Vec::new(),
            };
            is_shared_out && is_one_shot(&found.served.clone().unwrap_or_else(expected))
        });
        let problem = || Problem::WrongValue {
            expected: "everyReplica, or a source that can be opened again",
            found: "a one-shot source for namespaces that are shared out".to_owned(),
        };
        ConfigError::unless_empty(refused.map(|(kind, _)| kind.mistake(problem())).collect())
    }

    /// Returns the planner with the kind at `position` now served as `is`. If the planner no longer
    /// has the kind as `was`, the news is out of date and changes nothing.
    #[must_use]
    pub(crate) fn with_kind(
        self,
        position: usize,
        was: Option<&ServedKind>,
        is: Option<&ServedKind>,
    ) -> Self {
        let served = (self.kinds().enumerate()).map(|(at, (_, own))| {
            if (at, own) == (position, was) {
                is
            } else {
                own
            }
            .cloned()
        });
        let served: Vec<_> = served.collect();
        Self::new(self.config, &served).with_inventory(self.inventory.as_ref())
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    /// Each kind's name, and the kind as the server has it.
    pub(crate) fn kinds(&self) -> impl Iterator<Item = (&KindName, Option<&ServedKind>)> {
        let both = self.config.kinds.iter().zip(&self.kinds);
        both.map(|(kind, found)| (&kind.name, found.served.as_ref()))
    }

    /// As [`kinds`](Self::kinds), without those that were opened at run time.
    pub(crate) fn configured(&self) -> impl Iterator<Item = (&KindName, Option<&ServedKind>)> {
        self.kinds().take(self.config.configured().len())
    }

    /// As [`configured`](Self::configured), without those that patterns have matched.
    pub(crate) fn named(&self) -> impl Iterator<Item = (&KindName, Option<&ServedKind>)> {
        self.kinds().take(self.config.named().len())
    }

    /// Whether the server has the kind, and the config fits it.
    pub(crate) fn is_cached(&self, kind: usize) -> bool {
        self.kinds[kind].served.is_some() && self.kinds[kind].problems.is_empty()
    }

    /// Whether the plan needs to know the Namespaces.
    pub(crate) fn watches_namespaces(&self) -> bool {
        let mut kinds = self.config.kinds.iter().zip(&self.kinds);
        self.config.selects_namespaces()
            || kinds.any(|(kind, found)| {
                let (coverage, _) = cover(&self.config, kind, found.served.as_ref());
                coverage.splits_catch_all()
            })
    }

    /// Sets the namespaces that this replica holds, and says for each kind whether its plan depends
    /// on them.
    pub(crate) fn set_share(&mut self, share: Arc<Share>) -> Vec<bool> {
        self.config.share = share;
        self.kinds.iter().map(|found| found.is_shared_out).collect()
    }

    /// Whether the kind's branches go by the Namespaces and their labels.
    pub(crate) fn selects_namespaces(&self, kind: usize) -> bool {
        self.is_cached(kind) && self.may_select_namespaces(kind)
    }

    /// As [`selects_namespaces`](Self::selects_namespaces), also for a kind that is not installed yet.
    pub(crate) fn may_select_namespaces(&self, kind: usize) -> bool {
        let served = self.kinds[kind].served.as_ref();
        cover(&self.config, &self.config.kinds[kind], served)
            .0
            .follows_namespaces()
    }

    /// For each kind, whether its plan may differ from the one that it has under `earlier`.
    pub(crate) fn changed_since(&self, earlier: &Self) -> Vec<bool> {
        let same_rules = self.config.has_the_rules_of(&earlier.config);
        let is_changed = |(kind, found): (_, &FoundKind)| {
            let mut kinds = earlier.config.kinds.iter().zip(&earlier.kinds);
            !same_rules
                || !kinds.any(|(old, was)| {
                    (old, &was.served, &was.problems) == (kind, &found.served, &found.problems)
                })
        };
        let kinds = self.config.kinds.iter().zip(&self.kinds);
        kinds.map(is_changed).collect()
    }

    /// Plans all kinds. `namespaces` is `None` until the labels of Namespaces are known.
    pub(crate) fn plan(&self, namespaces: Option<&NamespaceLabels>) -> Plan {
        let kinds = (0..self.kinds.len()).map(|kind| self.plan_kind(kind, namespaces));
        let kinds: Vec<_> = kinds.collect();
        let mut warnings = explain::warnings(&self.config, &kinds);
        warnings.extend(
            self.inventory
                .iter()
                .flat_map(|all| all.warnings(&self.config)),
        );
        Plan {
            config: self.config.clone(),
            warnings,
            kinds,
            watches_namespaces: self.watches_namespaces(),
        }
    }

    /// Returns the plan's warnings, as they are before the labels of Namespaces are known.
    pub(crate) fn warnings(&self) -> Vec<String> {
        self.plan(None).warnings
    }

    pub(crate) fn plan_kind(&self, kind: usize, namespaces: Option<&NamespaceLabels>) -> KindPlan {
        let found = &self.kinds[kind];
        let served = found.served.as_ref();
        let (coverage, _) = cover(&self.config, &self.config.kinds[kind], served);
        let misfit = found.problems.first().map(Problem::to_string);
        let single_watch = found.single_watch.clone().map(|single| single.spec);
        KindPlan {
            share: found.is_shared_out.then(|| self.config.share.clone()),
            ..KindPlan::new(&coverage, served, misfit, single_watch, namespaces)
        }
    }

    /// Plans one namespace of one kind, as [`plan_kind`](Self::plan_kind) would. The labels of
    /// Namespaces must be known, or not matter. It is `None` if the kind is cluster-scoped or not
    /// cached.
    pub(crate) fn plan_namespace(
        &self,
        kind: usize,
        name: &str,
        labels: Option<&Labels>,
    ) -> Option<NamespacePlan> {
        let found = &self.kinds[kind];
        let served = found.served.as_ref();
        let served = served.filter(|served| served.namespaced && self.is_cached(kind))?;
        let (coverage, resource) = cover(&self.config, &self.config.kinds[kind], Some(served));
        let single_watch = found.single_watch.clone().map(|single| single.spec);
        let has_catch_all = coverage.scope(None, None).is_some() && !coverage.splits_catch_all();
        let mut maker = BranchMaker::new(&coverage, &resource, single_watch);
        Some(maker.namespace(name, labels, has_catch_all))
    }

    /// Does [`Config::set_namespace`] if that changes the plan of no other namespace and makes no
    /// mistake. Otherwise it changes nothing, and returns `false`.
    pub(crate) fn set_namespace_alone(&mut self, name: &str, rule: Option<Rule>) -> bool {
        let mut mistakes = Vec::new();
        rule.iter().for_each(|rule| rule.report("", &mut mistakes));
        if !self.config.level.covers || check_name(name).is_err() || !mistakes.is_empty() {
            return false;
        }
        let earlier = self.replace_rule(name, rule);
        let mut kinds = self.config.kinds.iter().zip(&self.kinds);
        let same_watches = kinds.all(|(kind, found)| {
            let (coverage, resource) = cover(&self.config, kind, found.served.as_ref());
            let mut scopes = coverage.possible_scopes(Some(name));
            let is_too_much = |scope| coverage.rules(scope).has_too_many_watches();
            SingleWatch::new(&found.asks, &resource) == found.single_watch
                && !coverage.possible_scopes(Some(name)).any(is_too_much)
                && (found.is_shared_out || !scopes.any(|scope| coverage.is_shared_out(scope)))
        });
        if !same_watches {
            self.replace_rule(name, earlier);
        }
        same_watches
    }

    fn replace_rule(&mut self, name: &str, rule: Option<Rule>) -> Option<Rule> {
        self.count_asks(name, -1);
        let earlier = self.config.set_namespace(name, rule);
        self.count_asks(name, 1);
        earlier
    }

    fn count_asks(&mut self, name: &str, sign: isize) {
        for (kind, found) in self.config.kinds.iter().zip(&mut self.kinds) {
            let (coverage, _) = cover(&self.config, kind, found.served.as_ref());
            found.asks.count_namespace(&coverage, name, sign);
        }
    }
}
