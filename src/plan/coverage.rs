//! Which namespaces a kind is cached in, and which rules hold in each.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock},
};

use super::{field::is_selectable, settings::Rules};
use crate::{
    config::{Config, KindConfig, Labels, Purpose, Rule, RuleChoice},
    syntax::{
        kind::{KindName, ServedKind},
        selector::FieldSelector,
    },
};

/// Answers where one kind is cached under one config, and under which rules.
pub(super) struct Coverage<'a> {
    pub(super) config: &'a Config,
    pub(super) kind: &'a KindConfig,
    pub(super) namespaced: bool,
    served: Option<&'a ServedKind>,
    defaults: Rule,
}

/// A namespace and the rules that it gets. Without a name it stands for any namespace that the
/// config does not mention, or for the cluster scope.
#[derive(Clone, Copy)]
pub(super) struct BranchScope<'a> {
    pub(super) namespace: Option<&'a str>,
    pub(super) slots: RuleChoices,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct RuleChoices {
    pub(super) kind: RuleChoice,
    pub(super) cache: RuleChoice,
}

impl RuleChoices {
    pub(super) fn selected(self) -> bool {
        [self.kind, self.cache]
            .iter()
            .any(|slot| matches!(slot, RuleChoice::Selected(_)))
    }
}

impl<'a> Coverage<'a> {
    /// A kind that is not `served` is taken to be namespaced.
    pub(super) fn new(
        config: &'a Config,
        kind: &'a KindConfig,
        served: Option<&'a ServedKind>,
    ) -> Self {
        static NO_RULES: LazyLock<Config> = LazyLock::new(Config::new);
        let config = match kind.purpose() {
            Some(Purpose::Read { .. }) => &NO_RULES,
            _ => config,
        };
        let defaults = config.effective_defaults();
        Self {
            config,
            kind,
            namespaced: served.is_none_or(|served| served.namespaced),
            served,
            defaults,
        }
    }

    pub(super) fn single_watch(&self) -> bool {
        self.namespaced && self.kind.single_watch && self.config.narrow_to.is_none()
    }

    /// Takes out the terms that the server would refuse, unless the user has named the kind.
    pub(super) fn fit(&self, fields: &mut FieldSelector) {
        let is_unnamed = self.kind.pattern.is_some() || self.kind.need.is_some();
        if let Some(served) = self.served.filter(|_| is_unnamed) {
            fields.retain(|field| is_selectable(served, field));
        }
    }

    pub(super) fn has_selections(&self) -> bool {
        self.namespaced
            && !(self.kind.level.selected.is_empty() && self.config.level.selected.is_empty())
    }

    /// Whether sharding applies to the scope, so that only the replica that holds its namespace
    /// caches it.
    pub(super) fn is_shared_out(&self, scope: BranchScope<'_>) -> bool {
        self.namespaced && self.config.is_sharded() && !self.rules(scope).every_replica()
    }

    /// Whether sharding applies to the kind's catch-all. If so, each Namespace that this replica
    /// holds gets a branch, and those branches share the catch-all's watch. That lets namespaces
    /// come and go one by one, and lets the watch tell the server which ones it wants.
    pub(super) fn splits_catch_all(&self) -> bool {
        self.scope(None, None)
            .is_some_and(|scope| self.is_shared_out(scope))
    }

    /// Whether the branches depend on which Namespaces there are.
    pub(super) fn follows_namespaces(&self) -> bool {
        self.has_selections() || self.splits_catch_all()
    }

    /// Whether the namespace has a client or a source of its own for the kind.
    pub(super) fn is_tenant(&self, namespace: &str) -> bool {
        let is_kind = |name: &KindName| match self.served {
            Some(served) => name.names_objects_of(served),
            None => self.kind.name.is_same(None, name),
        };
        self.namespaced && self.config.tenants.has(namespace, is_kind)
    }

    pub(super) fn tenants(&self) -> impl Iterator<Item = &'a Arc<str>> {
        (self.config.tenants.namespaces()).filter(|name| self.is_tenant(name))
    }

    /// Returns the namespaces that the config lists by name, and the tenants. Each gets a branch of
    /// its own if it is covered.
    pub(super) fn listed(&self) -> BTreeSet<&'a Arc<str>> {
        let named = self
            .kind
            .level
            .named
            .keys()
            .chain(self.config.level.named.keys());
        let listed = named.chain(self.config.narrow_to.iter().flatten());
        let listed = listed.chain(self.tenants());
        listed.filter(|_| self.namespaced).collect()
    }

    /// Whether [`listed`](Self::listed) has the namespace.
    pub(super) fn lists(&self, name: &str) -> bool {
        self.namespaced
            && (self.kind.level.named.contains_key(name)
                || self.config.level.named.contains_key(name)
                || self.config.narrow_to.iter().any(|all| all.contains(name))
                || self.is_tenant(name))
    }

    pub(super) fn excludes(&self, name: &str) -> bool {
        let levels = [&self.kind.level, &self.config.level];
        self.namespaced && levels.iter().any(|level| level.excluded.contains(name))
    }

    pub(super) fn excluded(&self) -> impl Iterator<Item = &'a Arc<str>> {
        let excluded = self.kind.level.excluded.union(&self.config.level.excluded);
        excluded.filter(|_| self.namespaced)
    }

    /// The scope of a namespace with these labels, if it is covered.
    pub(super) fn scope<'n>(
        &self,
        namespace: Option<&'n str>,
        labels: Option<&Labels>,
    ) -> Option<BranchScope<'n>> {
        let kind = self.kind.level.slot(namespace, labels);
        let cache = self.config.level.slot(namespace, labels);
        self.covered(namespace, RuleChoices { kind, cache })
    }

    /// Returns every covered scope that the namespace could have, whatever its labels are.
    pub(super) fn possible_scopes<'n>(
        &self,
        namespace: Option<&'n str>,
    ) -> impl Iterator<Item = BranchScope<'n>> {
        let slots = self
            .kind
            .level
            .possible_slots(namespace)
            .flat_map(move |kind| {
                let cache = self.config.level.possible_slots(namespace);
                cache.map(move |cache| RuleChoices { kind, cache })
            });
        slots.filter_map(move |slots| self.covered(namespace, slots))
    }

    /// Every scope that the kind has, or could come to have as Namespaces are labelled.
    pub(super) fn all_possible_scopes(&self) -> impl Iterator<Item = BranchScope<'a>> {
        let namespaces = self
            .listed()
            .into_iter()
            .map(|name| Some(&**name))
            .chain([None]);
        namespaces.flat_map(|namespace| self.possible_scopes(namespace))
    }

    pub(super) fn depends_on_labels(&self, namespace: Option<&str>) -> bool {
        let mut scopes = self.possible_scopes(namespace);
        self.has_selections() && scopes.any(|scope| scope.slots.selected())
            || namespace.is_none() && self.splits_catch_all()
    }

    fn covered<'n>(
        &self,
        namespace: Option<&'n str>,
        slots: RuleChoices,
    ) -> Option<BranchScope<'n>> {
        let scope = BranchScope { namespace, slots };
        if !self.namespaced {
            return Some(scope);
        }
        let (kind, cache) = (&self.kind.level, &self.config.level);
        let (level, slot) = if kind.covers {
            (kind, slots.kind)
        } else {
            (cache, slots.cache)
        };
        let among = |names: &BTreeSet<Arc<str>>| namespace.is_some_and(|name| names.contains(name));

        let reached = slot != RuleChoice::NoRule || !level.covers;
        let in_narrowing =
            slot == RuleChoice::Named || self.config.narrow_to.as_ref().is_none_or(among);
        let excluded =
            among(&kind.excluded) || (among(&cache.excluded) && slots.kind != RuleChoice::Named);
        (reached && in_narrowing && !excluded).then_some(scope)
    }

    pub(super) fn rules(&self, BranchScope { namespace, slots }: BranchScope<'_>) -> Rules<'_> {
        let cache = if self.namespaced {
            self.config.level.rule(slots.cache, namespace)
        } else {
            Some(&self.config.cluster_scoped)
        };
        let kind = self.kind.level.rule(slots.kind, namespace);
        let rules = [kind, Some(&self.kind.rule), cache, Some(&self.defaults)];
        Rules(rules.map(|rule| rule.map(|rule| &*rule.0)))
    }
}
