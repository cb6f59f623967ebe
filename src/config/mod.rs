//! Everything that a user says about what to cache.

mod kind;
mod level;
mod limits;
mod namespaces;
mod rule;
mod share;
mod tenants;
mod transform;

use std::{
    collections::{BTreeSet, HashSet},
    sync::Arc,
};

use crate::{
    error::{ConfigError, Mistake, Problem},
    syntax::{
        kind::{KindName, ServedKind},
        period::Period,
        selector::{IntoLabelSelector, syntax::excerpt},
    },
};

pub use self::{
    kind::Kind,
    limits::Limits,
    namespaces::Namespaces,
    rule::{Rule, Storage},
    transform::Transform,
};
pub(crate) use self::{
    kind::{KindConfig, Need, Opened, Purpose, RustType},
    level::{Labels, Level, RuleChoice},
    namespaces::check_name,
    rule::Values,
    share::{Group, Members, Share},
    tenants::Tenants,
};

const WATCH_NAMESPACE: &str = "WATCH_NAMESPACE";
const RESYNC: &str = "KUBE_CACHE_RESYNC";

/// Says what to cache. It is a plain value, which does nothing until you pass it to `Builder::from`
/// or to [`Cache::reconfigure`](crate::Cache::reconfigure). [`Builder`](crate::Builder) has the
/// same methods, with examples.
///
/// If it says nothing about namespaces, it covers them all. Once it names or selects one, it covers
/// only those, unless [`other_namespaces`](Self::other_namespaces) takes in the rest.
///
/// ```
/// # use k8s_openapi::api::core::v1::{ConfigMap, Node};
/// # use kube_cache::{Config, Kind, Rule};
/// let config = Config::new()
///     .defaults(Rule::new().labels("managed-by=my-controller"))
///     .namespace("my-system", Rule::new().all_labels())
///     .other_namespaces(Rule::new())
///     .kind(Kind::<ConfigMap>::new())
///     .kind(Kind::<Node>::new().rule(Rule::new().all_labels().metadata_only()));
/// config.check()?;
/// # Ok::<(), kube_cache::ConfigError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Config {
    pub(crate) defaults: Rule,
    pub(crate) cluster_scoped: Rule,
    pub(crate) level: Level,
    pub(crate) narrow_to: Option<BTreeSet<Arc<str>>>,
    /// First those that the user has named. In a planner, those that patterns have matched follow, and
    /// then those that were opened at run time.
    pub(crate) kinds: Vec<KindConfig>,
    pub(crate) patterns: Vec<KindConfig>,
    pub(crate) excluded_kinds: Vec<KindName>,
    budget: Option<usize>,
    /// The default resync period. It is kept apart from `defaults`, so that it wins whichever of
    /// the two is set first.
    resync: Option<Period>,
    /// Excluded namespaces that were later added to the running cache by name. Each is excluded
    /// again when it is removed.
    lifted: BTreeSet<Arc<str>>,
    /// Whether [`with_env`](Self::with_env) has been called.
    uses_env: bool,
    env_mistakes: Vec<Mistake>,
    /// The group of replicas, and the namespaces that this replica holds. They come from the
    /// builder and the election, and are kept when the config is replaced.
    pub(crate) group: Option<Arc<Group>>,
    pub(crate) share: Arc<Share>,
    /// They come from the builder, and are kept too.
    pub(crate) tenants: Arc<Tenants>,
}

impl Config {
    /// Makes a config that has no kinds yet, and covers all namespaces.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the rule that gives each setting which no more specific rule gives.
    #[must_use]
    pub fn defaults(mut self, rule: Rule) -> Self {
        self.defaults = rule;
        self
    }

    /// Sets the rule for kinds that have no namespaces. It ranks as a namespace's rule does.
    #[must_use]
    pub fn cluster_scoped(mut self, rule: Rule) -> Self {
        self.cluster_scoped = rule;
        self
    }

    /// Covers a namespace, with watches that need rights only there. A second rule for the same
    /// namespace replaces the first.
    #[must_use]
    pub fn namespace(mut self, name: impl AsRef<str>, rule: Rule) -> Self {
        self.level.name(name.as_ref(), rule);
        self
    }

    /// Covers these namespaces. One that has a rule already keeps it.
    #[must_use]
    pub fn namespaces(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.level.name_all(names);
        self
    }

    /// Covers namespaces for as long as their labels match. The first selection to match counts.
    #[must_use]
    pub fn selected_namespaces(mut self, selector: impl IntoLabelSelector, rule: Rule) -> Self {
        self.level.select(selector, rule);
        self
    }

    /// Covers every namespace that is neither named nor selected, with one cluster-wide watch.
    #[must_use]
    pub fn other_namespaces(mut self, rule: Rule) -> Self {
        self.level.catch_all(rule);
        self
    }

    /// Leaves these namespaces out, except for a kind that names them.
    #[must_use]
    pub fn exclude_namespaces(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.level.exclude(names);
        self
    }

    /// Takes these kinds, or the kinds of these patterns, out of what a pattern matches.
    #[must_use]
    pub fn exclude_kinds(mut self, names: impl IntoIterator<Item = impl Into<KindName>>) -> Self {
        self.excluded_kinds
            .extend(names.into_iter().map(Into::into));
        self
    }

    /// Limits every catch-all, every selection and "all namespaces" to these namespaces, so that no
    /// namespaced kind is watched cluster-wide. Namespaces that are covered by name stay, and none
    /// is added. A second call replaces the first.
    #[must_use]
    pub fn narrow_to(mut self, names: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.narrow_to = Some(names.into_iter().map(|name| name.as_ref().into()).collect());
        self.env_mistakes
            .retain(|mistake| mistake.place != WATCH_NAMESPACE);
        self
    }

    /// The most bytes of decoded objects that the whole cache keeps for repeated reads.
    ///
    /// By default it keeps up to 16 MiB for gets and small queries, and beside that the objects of
    /// long lists that repeat. A budget that you set bounds both together.
    #[must_use]
    pub fn decoded_budget(mut self, bytes: usize) -> Self {
        self.budget = Some(bytes);
        self
    }

    /// Replaces the [`resync`](Rule::resync) of the defaults, and leaves their other settings.
    #[must_use]
    pub fn default_resync(mut self, period: impl Into<Period>) -> Self {
        self.resync = Some(period.into());
        self.env_mistakes.retain(|mistake| mistake.place != RESYNC);
        self
    }

    /// Passes `WATCH_NAMESPACE` to [`narrow_to`](Self::narrow_to) and `KUBE_CACHE_RESYNC` to
    /// [`default_resync`](Self::default_resync). One that is unset or empty changes nothing, and one
    /// that does not parse is a mistake.
    ///
    /// A cache that has had such a config also applies the variables to every config that is later
    /// given to [`Cache::reconfigure`](crate::Cache::reconfigure).
    #[must_use]
    pub fn with_env(mut self) -> Self {
        self.uses_env = true;
        self.with_variables(|name| Some(std::env::var_os(name)?.to_string_lossy().into_owned()))
    }

    /// The config with what it takes over from the `running` one that it replaces.
    pub(crate) fn replacing(mut self, running: &Self) -> Self {
        (self.group, self.tenants) = (running.group.clone(), running.tenants.clone());
        self.kinds.retain(KindConfig::is_named);
        // A config that has read the variables itself may have overridden them since.
        match running.uses_env && !self.uses_env {
            true => self.with_env(),
            false => self,
        }
    }

    pub(crate) fn with_variables(mut self, get: impl Fn(&str) -> Option<String>) -> Self {
        let get = |name| get(name).filter(|text| !text.trim().is_empty());
        match get(WATCH_NAMESPACE).map(|text| text.parse::<Namespaces>()) {
            Some(Ok(names)) => self = self.narrow_to(names),
            Some(Err(error)) => {
                let mistakes = error.mistakes().iter();
                self.env_mistakes
                    .extend(mistakes.map(|mistake| mistake.under(WATCH_NAMESPACE)));
            }
            None => {}
        }
        match get(RESYNC).map(|text| text.parse::<Period>()) {
            Some(Ok(period)) => self = self.default_resync(period),
            Some(Err(error)) => self.env_mistakes.push(Mistake::new(RESYNC, error)),
            None => {}
        }
        self
    }

    /// Checks the config as far as that is possible without a server.
    ///
    /// # Errors
    ///
    /// A [`ConfigError`] with every mistake that it finds.
    pub fn check(&self) -> Result<(), ConfigError> {
        ConfigError::unless_empty(self.mistakes())
    }

    pub(crate) fn mistakes(&self) -> Vec<Mistake> {
        let mut all = self.env_mistakes.clone();
        all.extend(self.group.iter().flat_map(|group| group.mistakes.clone()));
        self.defaults.report("defaults.", &mut all);
        self.cluster_scoped.report("clusterScoped.", &mut all);
        self.level.report("", &mut all);
        if let Some(names) = &self.narrow_to {
            let invalid = names.iter().filter_map(|name| check_name(name).err());
            let problems = invalid.chain(names.is_empty().then_some(Problem::EmptyList));
            all.extend(problems.map(|problem| Mistake::new("narrowTo", problem)));
        }
        let mut seen = HashSet::new();
        for kind in self.named().iter().chain(&self.patterns) {
            let name = kind.name.to_string();
            kind.report(&mut all);
            if !seen.insert(name.clone()) {
                all.push(kind.mistake(Problem::KindTwice(name)));
            }
        }
        for (place, name) in self.patterns_and_exclusions() {
            if name.is_pattern() && name.as_pattern().is_none() {
                let problem = Problem::WrongValue {
                    expected: "a kind, \"*\", or \"*.\" and a whole API group",
                    found: format!("{:?}", excerpt(&name.to_string())),
                };
                all.push(Mistake::new(place, problem));
            }
        }
        all
    }

    pub(crate) fn effective_defaults(&self) -> Rule {
        self.resync
            .into_iter()
            .fold(self.defaults.clone(), Rule::resync)
    }

    pub(crate) fn kind_names(&self) -> Vec<KindName> {
        self.kinds.iter().map(|kind| kind.name.clone()).collect()
    }

    pub(crate) fn is_optional(&self, kind: usize) -> bool {
        self.kinds[kind].optional
    }

    /// Whether a name that the server lacks stands for a kind that may come later, and so is not
    /// misspelt: it is that of a Rust type, or of an optional kind.
    pub(crate) fn expects_kind(&self, name: &KindName) -> bool {
        let mut optional = self.named().iter().filter(|kind| kind.optional);
        // The groups without a dot are those of Kubernetes' first kinds, which every server has.
        name.api_version()
            .is_some_and(|version| version.contains('.'))
            || optional.any(|kind| kind.name.is_same(None, name) || name.is_same(None, &kind.name))
    }

    /// Whether the two configs agree in all that is not specific to one kind, so that an unchanged
    /// kind has the same branches under both.
    pub(crate) fn has_the_rules_of(&self, other: &Self) -> bool {
        (&self.defaults, &self.cluster_scoped, self.resync)
            == (&other.defaults, &other.cluster_scoped, other.resync)
            && (&self.level, &self.narrow_to) == (&other.level, &other.narrow_to)
    }

    pub(crate) fn budget(&self) -> Option<usize> {
        self.budget
    }

    pub(crate) fn is_sharded(&self) -> bool {
        self.group.as_ref().is_some_and(|group| group.is_sharded)
    }

    /// Returns the namespaces that this replica holds, which matter only if the cache is sharded.
    pub(crate) fn share(&self) -> &Arc<Share> {
        &self.share
    }

    /// Whether the plan goes by the labels of Namespaces.
    pub(crate) fn selects_namespaces(&self) -> bool {
        self.levels().any(|level| !level.selected.is_empty())
    }

    /// That of the cache, and that of each kind and pattern.
    fn levels(&self) -> impl Iterator<Item = &Level> {
        let own = self.kinds.iter().filter(|kind| kind.pattern.is_none());
        let own = own.chain(&self.patterns).map(|kind| &kind.level);
        own.chain([&self.level])
    }

    /// Names a namespace in a running cache, or with `None` stops naming it, and returns the rule
    /// that it had.
    ///
    /// What was covered stays covered when one is named. One that is no longer named may still be
    /// covered by a selection or the catch-all, unless it was excluded before it was named.
    pub(crate) fn set_namespace(&mut self, name: &str, rule: Option<Rule>) -> Option<Rule> {
        let earlier = self.level.named.remove(name);
        let Some(rule) = rule else {
            self.level.excluded.extend(self.lifted.take(name));
            return earlier;
        };
        if !self.level.covers {
            self.level.catch_all(Rule::new());
        }
        self.lifted.extend(self.level.excluded.take(name));
        self.level.name(name, rule);
        earlier
    }

    /// Counts the namespaces that the config names, excludes or narrows to, as a measure of how
    /// much work planning is.
    pub(crate) fn named_namespaces(&self) -> usize {
        let levels = self.levels();
        let narrowed = self.narrow_to.as_ref().map_or(0, BTreeSet::len);
        narrowed
            + levels
                .map(|level| level.named.len() + level.excluded.len())
                .sum::<usize>()
    }

    pub(crate) fn names_namespace(&self, name: &str) -> bool {
        self.level.named.contains_key(name)
    }

    /// Removes the kind at this index of [`kind_names`](Self::kind_names), for good: no pattern
    /// brings it back.
    pub(crate) fn remove_kind(&mut self, index: usize, served: Option<&ServedKind>) {
        let name = self.kinds.remove(index).name;
        let name = served.map_or(name, |served| (&served.resource).into());
        if !self.patterns.is_empty() && !self.excluded_kinds.contains(&name) {
            self.excluded_kinds.push(name);
        }
    }

    /// Each with the key that it has in a file.
    pub(crate) fn patterns_and_exclusions(
        &self,
    ) -> impl Iterator<Item = (&'static str, &KindName)> {
        let patterns = self.patterns.iter().map(|pattern| ("kinds", &pattern.name));
        patterns.chain((self.excluded_kinds.iter()).map(|name| ("excludeKinds", name)))
    }

    /// Whether an exclusion names the objects of this kind, and not just its group.
    pub(crate) fn excludes(&self, kind: &ServedKind) -> bool {
        (self.excluded_kinds.iter()).any(|name| name.names_objects_of(kind))
    }

    /// The most specific pattern that takes in a group, unless the whole group is excluded.
    pub(crate) fn pattern_for(&self, group: &str) -> Option<&KindConfig> {
        let is_excluded = (self.excluded_kinds.iter()).any(|name| name.matches_group(group));
        let matching = (self.patterns.iter()).filter(|pattern| pattern.name.matches_group(group));
        matching
            .max_by_key(|pattern| pattern.name.as_pattern())
            .filter(|_| !is_excluded)
    }

    /// Whether the cache or any kind names this namespace.
    pub(crate) fn any_level_names(&self, name: &str) -> bool {
        self.levels().any(|level| level.named.contains_key(name))
    }

    /// The kinds that the user has given by name.
    pub(crate) fn named(&self) -> &[KindConfig] {
        &self.kinds[..self.kinds.partition_point(KindConfig::is_named)]
    }

    /// The named kinds, and those that patterns have matched.
    pub(crate) fn configured(&self) -> &[KindConfig] {
        &self.kinds[..self.kinds.partition_point(|kind| kind.opened.is_none())]
    }
}
