//! Random configs, and a naive model of what each one caches.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use kube_cache::{Config, Kind, LabelSelector, Limits, Rule, Storage};

use super::quirks::{BOUND_FIELD, BOUND_LABEL, Quirks};
use super::world::{NAMESPACES, TENANT};

/// What one branch selects.
#[derive(Clone, Debug, PartialEq)]
pub struct Filter {
    any_of: Vec<LabelSelector>,
    exclude: Option<LabelSelector>,
    /// Empty for any.
    names: &'static [&'static str],
    pub metadata_only: bool,
    pub storage: Storage,
}

impl Filter {
    fn random(rng: &mut Rng) -> Self {
        const SELECTORS: [&[&str]; 7] = [
            &[""],
            &[""],
            &["tier=a"],
            &["tier,!app"],
            &["tier=a", "tier=b"],
            &["tier=a", "app"],
            &["tier=a", "tier=b", "app"],
        ];
        const NAMES: [&[&str]; 6] = [&[], &[], &[], &[], &["o1"], &["o0", "o1", "o2"]];
        let any_of = rng.choice(SELECTORS).unwrap().iter();
        Self {
            any_of: any_of.map(|text| text.parse().unwrap()).collect(),
            exclude: (rng.u8(..6) == 0).then(|| "tier=b,app".parse().unwrap()),
            names: rng.choice(NAMES).unwrap(),
            metadata_only: rng.u8(..5) == 0,
            storage: [Storage::Decoded, Storage::Packed][rng.usize(..5).min(1)],
        }
    }

    fn rule(&self, quirks: &Quirks) -> Rule {
        let mut rule = Rule::new().labels_any_of(self.any_of.clone());
        if quirks.binds_rights {
            rule = rule.and_labels(BOUND_LABEL.0).fields(BOUND_FIELD);
        }
        if let Some(exclude) = &self.exclude {
            rule = rule.exclude_labels(exclude.clone());
        }
        if !self.names.is_empty() {
            rule = rule.names(self.names);
        }
        if self.metadata_only {
            rule = rule.metadata_only();
        }
        rule.storage(self.storage)
    }

    pub fn selects(&self, name: &str, labels: &BTreeMap<String, String>) -> bool {
        self.any_of.iter().any(|selector| selector.matches(labels))
            && !self.exclude.iter().any(|selector| selector.matches(labels))
            && (self.names.is_empty() || self.names.contains(&name))
    }

    /// An object that leaves one of them may be in another, so a delete has to be checked.
    pub fn has_several_selectors(&self) -> bool {
        self.any_of.len() > 1
    }

    /// Several watches are not in step, so their objects need not be of one moment.
    pub fn takes_one_watch(&self) -> bool {
        self.any_of.len() == 1 && self.names.len() <= 1
    }
}

#[derive(Clone, Debug)]
pub struct Layout {
    named: BTreeMap<&'static str, Filter>,
    selected: Option<Filter>,
    others: Option<Filter>,
    single_watch: bool,
    resync: bool,
}

impl Layout {
    pub fn random(rng: &mut Rng) -> Self {
        // Filters repeat, so that a namespace also changes branch with its filter unchanged.
        let filters = [Filter::random(rng), Filter::random(rng)];
        let mut maybe = |percent| {
            let filter = filters[rng.usize(..2)].clone();
            (rng.u8(..100) < percent).then_some(filter)
        };
        let named = NAMESPACES
            .into_iter()
            .filter_map(|name| Some((name, maybe(35)?)));
        let named: BTreeMap<_, _> = named.collect();
        Self {
            selected: maybe(25),
            others: maybe(if named.is_empty() { 100 } else { 65 }),
            named,
            single_watch: rng.u8(..4) == 0,
            resync: rng.u8(..8) == 0,
        }
    }

    /// The same, but for one namespace that is named or no longer is.
    pub fn varied(&self, rng: &mut Rng) -> Self {
        let (mut layout, name) = (self.clone(), rng.choice(NAMESPACES).unwrap());
        if layout.named.len() < 2 || layout.named.remove(name).is_none() {
            let same = layout.others.clone().filter(|_| rng.bool());
            let filter = same.unwrap_or_else(|| Filter::random(rng));
            layout.named.insert(name, filter);
        }
        layout
    }

    pub fn config(&self, kind: &str, quirks: &Quirks) -> Config {
        let mut kind = Kind::named(kind).optional();
        for (name, filter) in &self.named {
            kind = kind.namespace(name, filter.rule(quirks));
        }
        if let Some(filter) = &self.selected {
            kind = kind.selected_namespaces(TENANT, filter.rule(quirks));
        }
        if let Some(filter) = &self.others {
            kind = kind.other_namespaces(filter.rule(quirks));
        }
        if self.single_watch {
            kind = kind.single_watch();
        }
        let resync = Duration::from_secs(if self.resync { 200 } else { 0 });
        Config::new().kind(kind).default_resync(resync)
    }

    /// `None` if the namespace is not cached.
    pub fn filter(&self, namespace: &str, is_tenant: bool) -> Option<&Filter> {
        let selected = self.selected.as_ref().filter(|_| is_tenant);
        self.named
            .get(namespace)
            .or(selected)
            .or(self.others.as_ref())
    }
}

pub fn random_limits(rng: &mut Rng, quirks: &Quirks, staleness: Duration) -> Limits {
    (quirks.memory_limit.into_iter())
        .fold(Limits::new(), Limits::memory)
        .staleness(staleness)
        .page_size(rng.choice([1, 3, 500]).unwrap())
        .lists_in_flight(rng.choice([2, 16]).unwrap())
        .streaming_lists(rng.u8(..4) > 0)
}
