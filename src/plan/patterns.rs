//! Which of a server's kinds the patterns of a config come to.

use std::time::SystemTime;

use crate::{
    config::{Config, KindConfig},
    error::Failure,
    syntax::kind::{KindName, ServedKind},
};

/// All that a server can list and watch.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Inventory {
    /// Each in its preferred version, and the core group first.
    pub(crate) kinds: Vec<ServedKind>,
    pub(crate) unavailable: Vec<UnavailableGroup>,
}

/// An API group whose kinds discovery cannot tell.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct UnavailableGroup {
    pub(crate) group: String,
    pub(crate) failure: Failure,
    pub(crate) since: SystemTime,
}

impl Inventory {
    /// An entry for each kind that a pattern matches, and whose objects none of `named` has.
    pub(super) fn matches(
        &self,
        config: &Config,
        named: impl Iterator<Item = KindName>,
    ) -> Vec<(KindConfig, &ServedKind)> {
        // An exact name also stands for the same objects in another group.
        let exact = |kind: &ServedKind| KindName::from(&kind.resource);
        let excluded = self.kinds.iter().filter(|kind| config.excludes(kind));
        let mut taken: Vec<_> = named.chain(excluded.map(exact)).collect();
        let mut matches = Vec::new();
        for kind in &self.kinds {
            if let Some(pattern) = config.pattern_for(&kind.resource.group)
                && !taken.iter().any(|name| name.names_objects_of(kind))
            {
                taken.extend(kind.resource.group.is_empty().then(|| exact(kind)));
                matches.push((entry_for(kind, pattern), kind));
            }
        }
        matches
    }

    /// The unavailable groups that a pattern takes in.
    pub(crate) fn unavailable_to(
        &self,
        config: &Config,
    ) -> impl Iterator<Item = &UnavailableGroup> {
        (self.unavailable.iter()).filter(|own| config.pattern_for(&own.group).is_some())
    }

    pub(super) fn warnings(&self, config: &Config) -> Vec<String> {
        let is_known = |name: &KindName| {
            let mut kinds = self.kinds.iter();
            kinds
                .any(|kind| name.matches_group(&kind.resource.group) || name.names_objects_of(kind))
                || self
                    .unavailable
                    .iter()
                    .any(|own| name.matches_group(&own.group))
        };
        let unknown = (config.patterns_and_exclusions()).filter(|(_, name)| !is_known(name));
        let unknown = unknown.map(|(key, name)| {
            format!("{key} has {name}, which matches nothing that the server can watch")
        });
        let is_void = |pattern: &&KindConfig| {
            let mut kinds = self
                .kinds
                .iter()
                .filter(|kind| pattern.name.matches_group(&kind.resource.group))
                .peekable();
            kinds.peek().is_some()
                && kinds.all(|kind| config.pattern_for(&kind.resource.group).is_none())
        };
        let void = config.patterns.iter().filter(is_void);
        let void = void.map(|pattern| format!("excludeKinds leaves nothing of {}", pattern.name));
        let unavailable = self
            .unavailable_to(config)
            .map(|own| format!("the kinds of {} are not known: {}", own.group, own.failure));
        unknown.chain(void).chain(unavailable).collect()
    }
}

fn entry_for(kind: &ServedKind, pattern: &KindConfig) -> KindConfig {
    let mut entry = KindConfig {
        pattern: Some(pattern.name.clone()),

        optional: true,
        ..pattern.lent_to(kind)
    };
    if entry.rule.0.on_demand.is_none() {
        entry.rule = entry.rule.on_demand();
    }

    entry
}
