//! What one level, the cache or a kind, says about namespaces.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use super::{Rule, check_name};
use crate::{
    error::{Mistake, Problem},
    syntax::selector::{IntoLabelSelector, LabelSelector},
};

pub(crate) type Labels = BTreeMap<String, String>;

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Level {
    pub(crate) named: BTreeMap<Arc<str>, Rule>,
    pub(crate) selected: Vec<(LabelSelector, Rule)>,
    pub(crate) other: Option<Rule>,
    pub(crate) excluded: BTreeSet<Arc<str>>,
    /// Whether the level says which namespaces are covered, by naming or selecting some or by a
    /// catch-all. This stays `true` when its last namespace is removed, or the cache would suddenly
    /// cover them all.
    pub(crate) covers: bool,
    mistakes: Vec<Mistake>,
}

/// Which of a level's rules a namespace gets.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum RuleChoice {
    Named,
    Selected(usize),
    Other,
    NoRule,
}

impl Level {
    pub(crate) fn name(&mut self, name: &str, rule: Rule) {
        self.covers = true;
        self.named.insert(name.into(), rule);
    }

    pub(crate) fn name_all(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        self.covers = true;
        for name in self.filled("namespaces", names) {
            self.named.entry(name).or_default();
        }
    }

    pub(crate) fn select(&mut self, selector: impl IntoLabelSelector, rule: Rule) {
        self.covers = true;
        let selector = selector.into_label_selector().unwrap_or_else(|error| {
            let place = format!("selectedNamespaces[{}].where", self.selected.len());
            self.mistakes.push(Mistake::new(place, error));
            LabelSelector::default()
        });
        self.selected.push((selector, rule));
    }

    pub(crate) fn catch_all(&mut self, rule: Rule) {
        self.covers = true;
        self.other = Some(rule);
    }

    pub(crate) fn exclude(&mut self, names: impl IntoIterator<Item = impl AsRef<str>>) {
        let names = self.filled("excludeNamespaces", names);
        self.excluded.extend(names);
    }

    fn filled(
        &mut self,
        key: &str,
        names: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Vec<Arc<str>> {
        let names: Vec<_> = names.into_iter().map(|name| name.as_ref().into()).collect();
        if names.is_empty() {
            self.mistakes.push(Mistake::new(key, Problem::EmptyList));
        }
        names
    }

    /// Adds the level's mistakes to `all`. `prefix` is the level's place in a config file, and ends
    /// in a dot unless it is empty.
    pub(crate) fn report(&self, prefix: impl fmt::Display, all: &mut Vec<Mistake>) {
        Mistake::gather(all, self.mistakes.iter().map(|own| own.under(&prefix)));
        for (name, rule) in &self.named {
            if let Err(problem) = check_name(name) {
                Mistake::gather(
                    all,
                    [Mistake::new(format_args!("{prefix}namespaces"), problem)],
                );
            }
            rule.report(format_args!("{prefix}namespaces.{name}."), all);
        }
        for (index, (_, rule)) in self.selected.iter().enumerate() {
            rule.report(format_args!("{prefix}selectedNamespaces[{index}]."), all);
        }
        if let Some(rule) = &self.other {
            rule.report(format_args!("{prefix}otherNamespaces."), all);
        }
        for name in &self.excluded {
            let named = self
                .named
                .contains_key(name)
                .then(|| Problem::NamedAndExcluded(name.to_string()));
            if let Some(problem) = check_name(name).err().or(named) {
                Mistake::gather(
                    all,
                    [Mistake::new(
                        format_args!("{prefix}excludeNamespaces"),
                        problem,
                    )],
                );
            }
        }
    }

    /// Finds which rule a namespace gets. `labels` is `None` for a Namespace that has not been
    /// seen, and no selection matches that.
    pub(crate) fn slot(&self, name: Option<&str>, labels: Option<&Labels>) -> RuleChoice {
        if name.is_some_and(|name| self.named.contains_key(name)) {
            return RuleChoice::Named;
        }
        let first = labels.and_then(|labels| {
            self.selected
                .iter()
                .position(|(selector, _)| selector.matches(labels))
        });
        match first {
            Some(index) => RuleChoice::Selected(index),
            None if self.other.is_some() => RuleChoice::Other,
            None => RuleChoice::NoRule,
        }
    }

    /// Returns every slot that the namespace could have, whatever its labels are.
    pub(crate) fn possible_slots(
        &self,
        name: Option<&str>,
    ) -> impl Iterator<Item = RuleChoice> + use<> {
        let unselected = self.slot(name, None);
        let selections = if unselected == RuleChoice::Named {
            0
        } else {
            self.selected.len()
        };
        (0..selections)
            .map(RuleChoice::Selected)
            .chain([unselected])
    }

    pub(crate) fn rule(&self, slot: RuleChoice, name: Option<&str>) -> Option<&Rule> {
        match slot {
            RuleChoice::Named => self.named.get(name?),
            RuleChoice::Selected(index) => self.selected.get(index).map(|(_, rule)| rule),
            RuleChoice::Other => self.other.as_ref(),
            RuleChoice::NoRule => None,
        }
    }
}
