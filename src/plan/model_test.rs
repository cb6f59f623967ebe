//! Random configs, resolved by the plan and by a naive model that asks about one object at a time.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use k8s_openapi::api::core::v1::{Node, Secret};

use super::{tests::served, *};
use crate::{
    config::{Kind, Level, Rule, Storage, Transform},
    syntax::selector::{FieldSelector, LabelSelector},
};

/// The last is never mentioned by a config.
const NAMESPACES: [&str; 5] = ["a", "b", "c", "d", "unmentioned"];
const SELECTORS: [&str; 6] = ["", "x", "!x", "y=1", "x,y=1", "y>0"];
const FIELDS: [&str; 4] = ["", "type=t", "type!=u", "metadata.name=n"];
const PATHS: [&[&str]; 4] = [&[], &["/p"], &["/q"], &["/r", "/s"]];

type Text = &'static str;
type Texts = &'static [Text];

#[derive(Debug, Clone, Default)]
struct ModelRule {
    labels: Option<Vec<Text>>,
    and_labels: Option<Text>,
    exclude_labels: Option<Text>,
    fields: Option<Text>,
    and_fields: Option<Text>,
    names: Option<Texts>,
    /// `keep`, `strip`, `and_strip`, `transform` and `and_transform`.
    paths: [Option<Texts>; 5],
    metadata_only: Option<bool>,
    storage: Option<Storage>,
    resync: Option<Duration>,
}

#[derive(Debug, Default)]
struct ModelLevel {
    named: Vec<(Text, ModelRule)>,
    selected: Vec<(Text, ModelRule)>,
    other: Option<ModelRule>,
    excluded: Vec<Text>,
}

#[derive(Debug)]
struct Model {
    defaults: ModelRule,
    cluster_scoped: ModelRule,
    cache: ModelLevel,
    narrow_to: Vec<Text>,
    kind_rule: ModelRule,
    kind: ModelLevel,
    namespaced: bool,
    single_watch: bool,
}

struct Object {
    name: Text,
    type_: Text,
    labels: Labels,
}

fn maybe<T: Copy>(rng: &mut Rng, choices: &[T]) -> Option<T> {
    rng.choice(choices).copied().filter(|_| rng.u8(..4) == 0)
}

fn some_namespaces(rng: &mut Rng) -> Vec<Text> {
    let any = rng.bool();
    NAMESPACES[..4]
        .iter()
        .copied()
        .filter(|_| any && rng.u8(..3) == 0)
        .collect()
}

fn label_sets() -> [Labels; 4] {
    let set = |keys: &[&str]| {
        keys.iter()
            .map(|key| (key.to_string(), "1".into()))
            .collect()
    };
    [set(&[]), set(&["x"]), set(&["y"]), set(&["x", "y"])]
}

fn objects() -> Vec<Object> {
    let shapes = [("n", "t"), ("n", "u"), ("m", "t"), ("o", "v")];
    let with = |labels: Labels| {
        shapes.map(|(name, type_)| Object {
            name,
            type_,
            labels: labels.clone(),
        })
    };
    label_sets().into_iter().flat_map(with).collect()
}

fn selects(selector: &str, labels: &Labels) -> bool {
    selector.parse::<LabelSelector>().unwrap().matches(labels)
}

impl Object {
    fn has_fields(&self, selector: &FieldSelector) -> bool {
        selector.matches_with(|field| {
            if field == "type" {
                self.type_
            } else {
                self.name
            }
            .into()
        })
    }

    fn passes(&self, filter: &Filter) -> bool {
        filter
            .labels
            .iter()
            .any(|selector| selector.matches(&self.labels))
            && !filter
                .exclude
                .as_ref()
                .is_some_and(|selector| selector.matches(&self.labels))
            && self.has_fields(&filter.fields)
            && filter
                .names
                .as_ref()
                .is_none_or(|names| names.contains(self.name))
    }

    fn is_sent(&self, watch: &WatchSpec) -> bool {
        let WatchSpec {
            labels,
            fields,
            names,
            ..
        } = watch.clone();
        self.passes(&Filter {
            labels,
            exclude: None,
            fields,
            names,
        })
    }
}

impl ModelRule {
    fn random(rng: &mut Rng) -> Self {
        if rng.u8(..4) == 0 {
            return Self::default();
        }
        Self {
            labels: maybe(rng, &SELECTORS)
                .map(|first| [first].into_iter().chain(maybe(rng, &SELECTORS)).collect()),
            and_labels: maybe(rng, &SELECTORS),
            exclude_labels: maybe(rng, &SELECTORS),
            fields: maybe(rng, &FIELDS),
            and_fields: maybe(rng, &FIELDS),
            names: maybe(rng, &[&["n"][..], &["n", "m"]]).filter(|_| rng.bool()),
            paths: std::array::from_fn(|_| maybe(rng, &PATHS)),
            metadata_only: maybe(rng, &[true, true, false]),
            storage: maybe(rng, &[Storage::Packed, Storage::Decoded]),
            resync: maybe(rng, &[0, 1, 2]).map(Duration::from_secs),
        }
    }

    fn build(&self) -> Rule {
        let [keep, strip, and_strip, transform, and_transform] = self.paths;
        let mut rule = self.labels.iter().fold(Rule::new(), Rule::labels_any_of);
        rule = self.and_labels.iter().fold(rule, Rule::and_labels);
        rule = self.exclude_labels.iter().fold(rule, Rule::exclude_labels);
        rule = self.fields.iter().fold(rule, Rule::fields);
        rule = self.and_fields.iter().fold(rule, Rule::and_fields);
        rule = self.names.into_iter().fold(rule, Rule::names);
        rule = keep.into_iter().fold(rule, Rule::keep);
        rule = strip.into_iter().fold(rule, Rule::strip);
        rule = and_strip.into_iter().fold(rule, Rule::and_strip);
        rule = transform
            .map(Transform::strip)
            .into_iter()
            .fold(rule, Rule::transform);
        rule = and_transform
            .map(Transform::strip)
            .into_iter()
            .fold(rule, Rule::and_transform);
        rule = self.storage.into_iter().fold(rule, Rule::storage);
        rule = self.resync.into_iter().fold(rule, Rule::resync);
        match self.metadata_only {
            Some(true) => rule.metadata_only(),
            Some(false) => rule.full_objects(),
            None => rule,
        }
    }
}

impl ModelLevel {
    fn random(rng: &mut Rng) -> Self {
        let named = some_namespaces(rng);
        let selected = [maybe(rng, &SELECTORS), maybe(rng, &SELECTORS)];
        Self {
            excluded: some_namespaces(rng)
                .into_iter()
                .filter(|name| !named.contains(name))
                .collect(),
            named: named
                .into_iter()
                .map(|name| (name, ModelRule::random(rng)))
                .collect(),
            selected: selected
                .into_iter()
                .flatten()
                .map(|text| (text, ModelRule::random(rng)))
                .collect(),
            other: (rng.u8(..3) == 0).then(|| ModelRule::random(rng)),
        }
    }

    fn build(&self) -> Level {
        let mut level = Level::default();
        self.named
            .iter()
            .for_each(|(name, rule)| level.name(name, rule.build()));
        self.selected
            .iter()
            .for_each(|(selector, rule)| level.select(selector, rule.build()));
        self.other
            .iter()
            .for_each(|rule| level.catch_all(rule.build()));
        self.excluded.iter().for_each(|name| level.exclude([name]));
        level
    }

    fn is_silent(&self) -> bool {
        self.named.is_empty() && self.selected.is_empty() && self.other.is_none()
    }

    fn naming(&self, namespace: &str) -> Option<&ModelRule> {
        self.named
            .iter()
            .find(|(name, _)| *name == namespace)
            .map(|(_, rule)| rule)
    }

    fn singling_out(&self, namespace: &str, labels: Option<&Labels>) -> Option<&ModelRule> {
        let selection = self
            .selected
            .iter()
            .find(|(text, _)| labels.is_some_and(|labels| selects(text, labels)));
        self.naming(namespace).or(selection.map(|(_, rule)| rule))
    }

    fn rule(&self, namespace: &str, labels: Option<&Labels>) -> Option<&ModelRule> {
        self.singling_out(namespace, labels).or(self.other.as_ref())
    }
}

impl Model {
    fn random(rng: &mut Rng) -> Self {
        let namespaced = rng.u8(..8) != 0;
        Self {
            defaults: ModelRule::random(rng),
            cluster_scoped: ModelRule::random(rng),
            cache: ModelLevel::random(rng),
            narrow_to: some_namespaces(rng),
            kind_rule: ModelRule::random(rng),
            kind: if namespaced && rng.u8(..4) != 0 {
                ModelLevel::random(rng)
            } else {
                ModelLevel::default()
            },
            namespaced,
            single_watch: rng.bool(),
        }
    }

    fn plan(&self, namespaces: Option<&BTreeMap<String, Labels>>) -> Plan {
        let planner = self.planner();
        planner.check(None).unwrap();
        planner.plan(namespaces)
    }

    fn planner(&self) -> Planner {
        let mut kind = Kind::named("things").rule(self.kind_rule.build());
        (kind.0.level, kind.0.single_watch) = (self.kind.build(), self.single_watch);
        let mut config = Config::new()
            .defaults(self.defaults.build())
            .cluster_scoped(self.cluster_scoped.build())
            .kind(kind);
        config.level = self.cache.build();
        if !self.narrow_to.is_empty() {
            config = config.narrow_to(&self.narrow_to);
        }
        let served = if self.namespaced {
            served::<Secret>(true)
        } else {
            served::<Node>(false)
        };
        Planner::new(config, &[served])
    }

    fn covers(&self, namespace: Text, labels: Option<&Labels>) -> bool {
        if !self.namespaced {
            return true;
        }
        if self.kind.naming(namespace).is_some() {
            return true;
        }
        if self.kind.excluded.contains(&namespace) || self.cache.excluded.contains(&namespace) {
            return false;
        }
        let level = if self.kind.is_silent() {
            &self.cache
        } else {
            &self.kind
        };
        if level.naming(namespace).is_some() {
            return true;
        }
        (self.narrow_to.is_empty() || self.narrow_to.contains(&namespace))
            && (level.is_silent() || level.rule(namespace, labels).is_some())
    }

    fn has_own_branch(&self, namespace: Text, labels: Option<&Labels>) -> bool {
        let singled_out = [&self.kind, &self.cache]
            .iter()
            .any(|level| level.singling_out(namespace, labels).is_some());
        self.namespaced && (singled_out || self.narrow_to.contains(&namespace))
    }

    /// Lays each level over the less specific ones, which is the other way round from the plan.
    fn resolve(&self, namespace: Text, labels: Option<&Labels>) -> Resolved {
        let cache = if self.namespaced {
            self.cache.rule(namespace, labels)
        } else {
            Some(&self.cluster_scoped)
        };
        let mut all = Resolved {
            labels: vec![""],
            ..Resolved::default()
        };
        for rule in [
            Some(&self.defaults),
            cache,
            Some(&self.kind_rule),
            self.kind.rule(namespace, labels),
        ]
        .into_iter()
        .flatten()
        {
            let [keep, strip, and_strip, transform, and_transform] = rule.paths;
            if let Some(labels) = &rule.labels {
                (all.labels, all.and_labels) = (labels.clone(), Vec::new());
            }
            all.and_labels.extend(rule.and_labels);
            all.exclude_labels = rule.exclude_labels.unwrap_or(all.exclude_labels);
            all.fields = rule.fields.map_or(all.fields, |fields| vec![fields]);
            all.fields.extend(rule.and_fields);
            all.names = rule.names.or(all.names);
            all.keep = keep.unwrap_or(all.keep);
            all.strip = strip.map_or(all.strip, <[_]>::to_vec);
            all.strip.extend(and_strip.unwrap_or_default());
            all.transform = transform
                .map_or(all.transform, Transform::strip)
                .then(Transform::strip(and_transform.unwrap_or_default()));
            all.metadata_only = rule.metadata_only.unwrap_or(all.metadata_only);
            all.storage = rule.storage.unwrap_or(all.storage);
            all.resync = rule.resync.unwrap_or(all.resync);
        }
        all
    }
}

#[derive(Default)]
struct Resolved {
    labels: Vec<Text>,
    and_labels: Vec<Text>,
    exclude_labels: Text,
    fields: Vec<Text>,
    names: Option<Texts>,
    keep: Texts,
    strip: Vec<Text>,
    transform: Transform,
    metadata_only: bool,
    storage: Storage,
    resync: Duration,
}

impl Resolved {
    fn holds(&self, object: &Object) -> bool {
        self.labels.iter().any(|text| selects(text, &object.labels))
            && self
                .and_labels
                .iter()
                .all(|text| selects(text, &object.labels))
            && (self.exclude_labels.is_empty() || !selects(self.exclude_labels, &object.labels))
            && self
                .fields
                .iter()
                .all(|text| object.has_fields(&text.parse().unwrap()))
            && self.names.is_none_or(|names| names.contains(&object.name))
    }

    fn check(self, branch: &Branch, objects: &[Object], single_watch: bool) {
        let Branch {
            settings, watch, ..
        } = branch;
        let server_can_exclude = !["x,y=1", "y>0"].contains(&self.exclude_labels);
        for object in objects {
            let held = self.holds(object);
            assert_eq!(object.passes(&settings.filter), held);
            if held || (server_can_exclude && !single_watch) {
                assert_eq!(object.is_sent(watch), held);
            }
        }
        assert_eq!(
            settings.transform,
            Transform::keep(self.keep)
                .then(Transform::strip(self.strip))
                .then(self.transform)
        );
        assert_eq!(
            (settings.metadata_only, settings.storage),
            (self.metadata_only, self.storage)
        );
        assert_eq!(
            settings.periods.resync,
            Some(self.resync).filter(|period| !period.is_zero())
        );

        let needs_body = settings
            .filter
            .fields
            .without(&watch.fields)
            .fields()
            .any(|field| field == "type");
        assert!(!watch.metadata_only || (self.metadata_only && !needs_body));
        assert!(single_watch || watch.metadata_only == self.metadata_only);
    }
}

fn check(model: &Model, rng: &mut Rng, objects: &[Object]) {
    let single_watch = model.namespaced && model.single_watch && model.narrow_to.is_empty();
    let early = model.plan(None);
    let (rights, early) = (early.rights(), &early.kinds()[0]);
    let mut watches = Vec::new();
    for _ in 0..2 {
        let existing = NAMESPACES
            .iter()
            .filter_map(|name| Some((name.to_string(), label_sets().get(rng.usize(..5))?.clone())));
        let namespaces = existing.collect();
        let plan = model.plan(Some(&namespaces));
        let kind = &plan.kinds()[0];
        assert!(!kind.undecided);
        assert_eq!(plan.rights(), rights);

        for namespace in NAMESPACES {
            let labels = namespaces.get(namespace);
            let own = kind.named.get(namespace);
            let branch = own.unwrap_or(&kind.other).as_ref();
            assert_eq!(
                branch.is_some(),
                model.covers(namespace, labels),
                "{namespace}"
            );

            let early_branch = early.named.get(namespace).unwrap_or(&early.other).as_ref();
            if early_branch.is_some() || !early.undecided {
                assert_eq!(
                    early_branch.map(|b| &b.settings),
                    branch.map(|b| &b.settings),
                    "{namespace}"
                );
            }

            let Some(branch) = branch else { continue };
            assert_eq!(
                own.is_some(),
                model.has_own_branch(namespace, labels),
                "{namespace}"
            );
            assert_eq!(branch.watch.cluster_wide, single_watch || own.is_none());
            model
                .resolve(namespace, labels)
                .check(branch, objects, single_watch);
            watches.push(branch.watch.clone());

            let allows = |name: Option<&String>| {
                rights
                    .iter()
                    .filter(|right| right.resource() != "namespaces")
                    .any(|right| {
                        right
                            .namespace()
                            .is_none_or(|only| only == namespace && !branch.watch.cluster_wide)
                            && (right.names().is_empty()
                                || name.is_some_and(|name| right.names().contains(name)))
                    })
            };
            assert!(
                branch
                    .watch
                    .names
                    .as_ref()
                    .map_or(allows(None), |names| names.iter().map(Some).all(allows))
            );
        }
    }
    assert!(
        !single_watch
            || watches
                .iter()
                .all(|watch| *watch == watches[0] && watch.labels.len() == 1)
    );
    if !model.narrow_to.is_empty() {
        assert!(
            rights
                .iter()
                .all(|right| right.resource() != "secrets" || right.namespace().is_some())
        );
    }
}

#[test]
fn the_plan_agrees_with_a_naive_model() {
    let objects = objects();
    for seed in 0..1_000 {
        let mut rng = Rng::with_seed(seed);
        let model = Model::random(&mut rng);
        let run = std::panic::AssertUnwindSafe(|| check(&model, &mut rng, &objects));
        assert!(
            std::panic::catch_unwind(run).is_ok(),
            "seed {seed}: {model:#?}"
        );
    }
}

/// What is planned for one namespace after a change to it alone, with all others left as they were,
/// is what a fresh plan has.
#[test]
fn a_namespace_that_is_planned_alone_is_planned_as_in_the_whole() {
    let summary = |branch: &Branch| (branch.settings.clone(), branch.watch.clone());
    let named = |plan: &KindPlan| -> BTreeMap<_, _> {
        let named = plan.named.iter();
        named
            .map(|(name, branch)| (name.to_string(), branch.as_ref().map(summary)))
            .collect()
    };
    let (mut alone, mut refused) = (0, 0);
    for seed in 0..1_000 {
        let mut rng = Rng::with_seed(seed);
        let mut planner = Model::random(&mut rng).planner();
        let served = [planner.kinds().next().unwrap().1.cloned()];
        let labelled =
            |name: &Text| Some((name.to_string(), label_sets().get(rng.usize(..5))?.clone()));
        let namespaces: NamespaceLabels = NAMESPACES.iter().filter_map(labelled).collect();
        let first = planner.plan_kind(0, Some(&namespaces));
        let mut running = named(&first);
        for _ in 0..4 {
            let name = rng.choice(NAMESPACES).unwrap();
            let rule = rng.bool().then(|| ModelRule::random(&mut rng).build());
            let before = planner.config().clone();
            if !planner.set_namespace_alone(name, rule) {
                assert_eq!(*planner.config(), before, "seed {seed}");
                refused += 1;
                continue;
            }
            alone += 1;
            match planner.plan_namespace(0, name, namespaces.get(name)) {
                Some(NamespacePlan::Own(branch)) => {
                    running.insert(name.into(), Some(summary(&branch)))
                }
                Some(NamespacePlan::Excluded) => running.insert(name.into(), None),
                Some(NamespacePlan::LikeOthers) | None => running.remove(name),
            };
            let fresh =
                Planner::new(planner.config().clone(), &served).plan_kind(0, Some(&namespaces));
            assert_eq!(running, named(&fresh), "seed {seed}");
            assert_eq!(
                first.other.as_ref().map(summary),
                fresh.other.as_ref().map(summary)
            );
        }
    }
    assert!(alone > 1000 && refused > 100, "{alone} and {refused}");
}
