//! From the rules of four levels to the settings of a branch.

use std::{collections::BTreeSet, time::Duration};

use kube::core::ApiResource;

use crate::{
    config::{Storage, Transform, Values},
    syntax::{
        period::Period,
        selector::{FieldSelector, LabelSelector},
    },
};

/// For one branch. [`Problem::TooManyWatches`](crate::Problem::TooManyWatches) names this number.
const MOST_WATCHES: usize = 10_000;

/// What a branch holds, and in what form.
#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Settings {
    pub(crate) filter: Filter,
    pub(crate) transform: Transform,
    pub(crate) metadata_only: bool,
    /// It is never set together with `metadata_only`.
    pub(crate) on_demand: bool,
    pub(crate) storage: Storage,
    pub(crate) periods: Periods,
}

/// The settings that can change without a new list.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct Periods {
    pub(crate) resync: Option<Duration>,
    pub(crate) keep_deleted: Option<Duration>,
}

/// All that an object must satisfy to be in a branch, whichever side evaluates it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Filter {
    /// An object must match one of these. The list is never empty.
    pub(crate) labels: Vec<LabelSelector>,
    /// An object must not match this. It is never the empty selector, which would match all.
    pub(crate) exclude: Option<LabelSelector>,
    pub(crate) fields: FieldSelector,
    pub(crate) names: Option<BTreeSet<String>>,
}

impl Default for Filter {
    fn default() -> Self {
        Self {
            labels: vec![LabelSelector::default()],
            exclude: None,
            fields: FieldSelector::default(),
            names: None,
        }
    }
}

/// The rules that hold in one scope, the most specific first and the defaults last.
#[derive(Clone, Copy)]
pub(super) struct Rules<'a>(pub(super) [Option<&'a Values>; 4]);

const DEFAULTS: usize = 3;

impl<'a> Rules<'a> {
    /// The first level that gives a setting, and the setting.
    pub(super) fn winner<T>(self, get: fn(&Values) -> &Option<T>) -> Option<(usize, &'a T)> {
        let mut levels = self.0.into_iter().enumerate();
        levels.find_map(|(level, rule)| Some((level, get(rule?).as_ref()?)))
    }

    /// Returns the levels whose `and_` additions to a setting count: the level that sets it and all
    /// more specific ones, the least specific first.
    pub(super) fn adding<T: 'a>(
        self,
        get: fn(&Values) -> &Option<T>,
    ) -> impl Iterator<Item = (usize, &'a Values)> {
        let last = self.winner(get).map_or(DEFAULTS, |(level, _)| level);
        (0..=last)
            .rev()
            .filter_map(move |level| Some((level, self.0[level]?)))
    }

    fn value<T: Clone + 'a>(self, get: fn(&Values) -> &Option<T>) -> Option<T> {
        self.winner(get).map(|(_, value)| value.clone())
    }

    pub(super) fn filter(self) -> Filter {
        let added = self.adding(|rule| &rule.labels);
        let added = added.fold(LabelSelector::default(), |all, (_, rule)| {
            all.and(&rule.and_labels)
        });
        let labels = self
            .winner(|rule| &rule.labels)
            .map_or(&[][..], |(_, any)| any);
        let fields = self.value(|rule| &rule.fields).unwrap_or_default();
        Filter {
            labels: each_and(labels, &added),
            exclude: self
                .value(|rule| &rule.exclude_labels)
                .filter(|selector| !selector.is_empty()),
            fields: self
                .adding(|rule| &rule.fields)
                .fold(fields, |all, (_, rule)| all.and(&rule.and_fields)),
            names: self.value(|rule| &rule.names),
        }
    }

    /// Whether a branch would need more watches than any server should be asked for.
    pub(super) fn has_too_many_watches(self) -> bool {
        let names = self
            .winner(|rule| &rule.names)
            .map_or(1, |(_, all)| all.len());
        let labels = self
            .winner(|rule| &rule.labels)
            .map_or(1, |(_, all)| all.len());
        names.saturating_mul(labels) > MOST_WATCHES
    }

    pub(super) fn metadata_only(self) -> bool {
        self.value(|rule| &rule.metadata_only).unwrap_or_default()
    }

    pub(super) fn on_demand(self) -> bool {
        self.value(|rule| &rule.on_demand).unwrap_or_default() && !self.metadata_only()
    }

    /// Whether some transform may drop objects, whatever kind it is for.
    pub(super) fn may_drop(self) -> bool {
        let own = self.winner(|rule| &rule.transform).map(|(_, own)| own);
        let added = self.adding(|rule| &rule.transform);
        (own.into_iter()
            .chain(added.map(|(_, rule)| &rule.and_transform)))
        .any(Transform::may_drop)
    }

    pub(super) fn every_replica(self) -> bool {
        self.value(|rule| &rule.every_replica).unwrap_or_default()
    }

    pub(super) fn settings(self, resource: &ApiResource) -> Settings {
        let mut strip = self.value(|rule| &rule.strip).unwrap_or_default();
        for (_, rule) in self.adding(|rule| &rule.strip) {
            strip.extend_from_slice(&rule.and_strip);
        }
        let mut transform =
            Transform::keep_paths(self.value(|rule| &rule.keep).unwrap_or_default())
                .then(Transform::strip_paths(strip))
                .then(self.value(|rule| &rule.transform).unwrap_or_default());
        for (_, rule) in self.adding(|rule| &rule.transform) {
            transform = transform.then(rule.and_transform.clone());
        }
        Settings {
            filter: self.filter(),
            transform: transform.for_kind(resource),
            metadata_only: self.metadata_only(),
            on_demand: self.on_demand(),
            storage: self.value(|rule| &rule.storage).unwrap_or_default(),
            periods: Periods {
                resync: self.value(|rule| &rule.resync).and_then(Period::duration),
                keep_deleted: (self.value(|rule| &rule.keep_deleted)).and_then(Period::duration),
            },
        }
    }

    /// Whether only the defaults say anything about labels.
    pub(super) fn labels_are_inherited(self) -> bool {
        let mut specific = self.0[..DEFAULTS].iter().flatten();
        specific.all(|rule| rule.labels.is_none() && rule.and_labels.is_empty())
    }
}

/// Adds the requirements of `added` to each alternative selector, and leaves out alternatives that
/// are then redundant.
pub(super) fn each_and(any: &[LabelSelector], added: &LabelSelector) -> Vec<LabelSelector> {
    let any: BTreeSet<_> = any.iter().map(|selector| selector.and(added)).collect();
    if any.is_empty() || any.contains(added) {
        return vec![added.clone()];
    }
    any.into_iter().collect()
}
