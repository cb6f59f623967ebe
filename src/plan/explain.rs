//! The plan in words.

use std::fmt::{self, Display};

use super::{
    KindPlan, Plan, WatchSpec,
    coverage::{BranchScope, Coverage},
    settings::Rules,
};
use crate::{
    config::{Config, Level, RuleChoice, Transform, Values},
    syntax::{
        path::Path,
        period::Period,
        selector::{FieldSelector, LabelSelector},
    },
};

pub(super) fn warnings(config: &Config, kinds: &[KindPlan]) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in config.narrow_to.iter().flatten() {
        let may_cover = |(plan, kind): (&KindPlan, _)| match plan.served {
            Some(_) if !plan.undecided && plan.share.is_none() => plan.named.contains_key(name),
            _ => {
                let coverage = Coverage::new(config, kind, None);
                coverage.scope(Some(name), None).is_some() || coverage.depends_on_labels(Some(name))
            }
        };
        if !kinds.iter().zip(&config.kinds).any(may_cover) {
            warnings.push(format!(
                "narrowTo lists the namespace {name}, which nothing covers, so it is not cached"
            ));
        }
    }
    for (plan, kind) in kinds.iter().zip(&config.kinds) {
        let name = &kind.name;
        let coverage = Coverage::new(config, kind, None);
        if let Some(misfit) = &plan.misfit {
            warnings.push(format!("{name} is not cached: {misfit}"));
            continue;
        }
        match &plan.served {
            // Its Rust type says what the rights would otherwise assume.
            None if (kind.rust_type.declared.as_ref()).is_some_and(|own| own.namespaced) => {}
            None if name.to_string().contains('.') => {
                warnings.push(format!("{name} is not installed; its rights assume that this is the plural of a namespaced kind"));
            }
            None => warnings.push(format!(
                "{name} is not installed; name it as plural.group to have its rights listed"
            )),
            Some(served) if !served.namespaced || kind.pattern.is_some() => {}
            Some(_)
                if plan.branches().next().is_none()
                    && coverage.all_possible_scopes().next().is_none() =>
            {
                warnings.push(format!("{name} is cached in no namespace"));
            }
            Some(_) if kind.single_watch && !coverage.single_watch() => {
                warnings.push(format!("narrowTo turns singleWatch off for {name}"));
            }
            Some(_) => {}
        }
    }
    warnings
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (plan, coverage, resource) in self.coverages() {
            if plan.served.is_none() {
                writeln!(f, "{}: optional, and not installed", plan.name)?;
                continue;
            }
            let single = if coverage.single_watch() {
                ", single watch"
            } else {
                ""
            };
            let opened = match (&coverage.kind.pattern, coverage.kind.opened) {
                (Some(pattern), _) => format!(", matched by {pattern}"),
                (_, Some(_)) => ", opened at run time".to_owned(),
                _ => String::new(),
            };
            writeln!(
                f,
                "{} ({} {}{single}{opened})",
                plan.name, resource.api_version, resource.kind
            )?;
            for (namespace, branch) in plan.branches() {
                let namespace = namespace.map(|name| &**name);
                writeln!(f, "  {}", title(plan, &coverage, namespace))?;
                let slots = branch.slots;
                write_settings(f, &coverage, BranchScope { namespace, slots })?;
                writeln!(f, "    {:<14}{}", "server sends", request(&branch.watch))?;
            }
            for scope in possible_branches(plan, &coverage) {
                writeln!(f, "  possibly {}", possible_title(&coverage, scope))?;
                write_settings(f, &coverage, scope)?;
            }
            if coverage.has_selections() {
                let selections = coverage
                    .kind
                    .level
                    .selected
                    .iter()
                    .chain(&self.config.level.selected);
                let selections = join(
                    selections.map(|(selector, _)| format!("[{selector}]")),
                    ", ",
                );
                let known = if plan.undecided {
                    ", which are not known yet"
                } else {
                    ""
                };
                writeln!(
                    f,
                    "  branches follow the labels of Namespaces{known}: {selections}"
                )?;
            }
            if plan.share.is_some() {
                let group = self.config.group.as_ref().map_or("", |group| &group.name);
                writeln!(
                    f,
                    "  shared out: each replica of {group} has branches for the namespaces that it holds"
                )?;
            }
        }
        for pattern in &self.config.patterns {
            let kinds = self.config.kinds.iter();
            let count = kinds
                .filter(|kind| kind.pattern.as_ref() == Some(&pattern.name))
                .count();
            writeln!(
                f,
                "{} comes to {count} kinds now; one that is installed later needs rights of its own",
                pattern.name
            )?;
        }
        self.warnings
            .iter()
            .try_for_each(|warning| writeln!(f, "warning: {warning}"))
    }
}

fn title(plan: &KindPlan, coverage: &Coverage<'_>, namespace: Option<&str>) -> String {
    if let Some(name) = namespace {
        return format!("namespace {name}");
    } else if !coverage.namespaced {
        return "cluster-scoped".into();
    }
    let excluded = plan.named.iter().filter(|(_, branch)| branch.is_none());
    let excluded = join(excluded.map(|(name, _)| name), ", ");
    let which = if plan.branches().nth(1).is_some() {
        "other"
    } else {
        "all"
    };
    let except = if excluded.is_empty() { "" } else { ", except " };
    format!("{which} namespaces{except}{excluded}")
}

/// The scopes that have no branch in the plan, because they depend on labels that are not known yet
/// or on this replica's share.
fn possible_branches<'a>(plan: &KindPlan, coverage: &Coverage<'a>) -> Vec<BranchScope<'a>> {
    let is_open = plan.misfit.is_none() && (plan.undecided || plan.share.is_some());
    let is_shown = |scope: &BranchScope<'_>| match scope.namespace {
        Some(name) => plan.named.contains_key(name),
        None => plan.branches().any(|(_, shown)| shown.slots == scope.slots),
    };
    let scopes = coverage.all_possible_scopes();
    scopes.filter(|scope| is_open && !is_shown(scope)).collect()
}

fn possible_title(coverage: &Coverage<'_>, scope: BranchScope<'_>) -> String {
    let levels = [
        (&coverage.kind.level, scope.slots.kind),
        (&coverage.config.level, scope.slots.cache),
    ];
    let selectors = levels.iter().filter_map(|(level, slot)| match slot {
        RuleChoice::Selected(index) => Some(format!("[{}]", level.selected[*index].0)),
        _ => None,
    });
    let selectors = join(selectors, " and ");
    match (scope.namespace, selectors.is_empty()) {
        (Some(name), true) => format!("namespace {name}"),
        (Some(name), false) => format!("namespace {name}, if it has the labels {selectors}"),
        (None, true) => "other namespaces".into(),
        (None, false) => format!("namespaces that have the labels {selectors}"),
    }
}

fn write_settings(
    f: &mut fmt::Formatter<'_>,
    coverage: &Coverage<'_>,
    scope: BranchScope<'_>,
) -> fmt::Result {
    let slots = scope.slots;
    let cache = if coverage.namespaced {
        slot_name(&coverage.config.level, slots.cache)
    } else {
        "cluster-scoped rule".into()
    };
    let levels = [
        format!("the kind's {}", slot_name(&coverage.kind.level, slots.kind)),
        "the kind's rule".into(),
        format!("the cache's {cache}"),
        "the defaults".into(),
    ];
    let rules = coverage.rules(scope);
    let mut table = Table {
        rules,
        rows: Vec::new(),
        unset: Vec::new(),
    };

    let paths = |paths: &Vec<Path>| or(join(paths, " "), "nothing");
    table.setting("labels", |r| &r.labels, |any| any_of(any));
    table.additions("andLabels", |r| &r.labels, |r| r.and_labels.to_string());
    table.setting(
        "excludeLabels",
        |r| &r.exclude_labels,
        |s| or(s.to_string(), "nothing"),
    );
    table.setting(
        "fields",
        |r| &r.fields,
        |s: &FieldSelector| or(s.to_string(), "everything"),
    );
    table.additions("andFields", |r| &r.fields, |r| r.and_fields.to_string());
    table.setting("names", |r| &r.names, |names| join(names, ", "));
    table.setting(
        "keep",
        |r| &r.keep,
        |paths| or(join(paths, " "), "everything"),
    );
    table.setting("strip", |r| &r.strip, paths);
    table.additions("andStrip", |r| &r.strip, |r| join(&r.and_strip, " "));
    table.setting("transform", |r| &r.transform, Transform::to_string);
    table.additions(
        "andTransform",
        |r| &r.transform,
        |r| join(Some(&r.and_transform).filter(|t| !t.is_empty()), ""),
    );
    table.setting("metadataOnly", |r| &r.metadata_only, bool::to_string);
    table.setting("onDemand", |r| &r.on_demand, bool::to_string);
    table.setting("storage", |r| &r.storage, ToString::to_string);
    let period = |period: &Period| match *period {
        Period::OFF => "off".into(),
        period => period.to_string(),
    };
    table.setting("resync", |r| &r.resync, period);
    table.setting("keepDeleted", |r| &r.keep_deleted, period);
    if coverage.config.is_sharded() {
        table.setting("everyReplica", |r| &r.every_replica, bool::to_string);
    }

    for (key, value, level) in table.rows {
        writeln!(f, "    {key:<14}{value}  (from {})", levels[level])?;
    }
    if !table.unset.is_empty() {
        writeln!(f, "    {:<14}{}", "not set", table.unset.join(", "))?;
    }
    Ok(())
}

struct Table<'a> {
    rules: Rules<'a>,
    /// Each row has a setting's key, its value, and the level that it came from.
    rows: Vec<(&'static str, String, usize)>,
    unset: Vec<&'static str>,
}

impl<'a> Table<'a> {
    fn setting<T: 'a>(
        &mut self,
        key: &'static str,
        get: fn(&Values) -> &Option<T>,
        show: impl Fn(&T) -> String,
    ) {
        match self.rules.winner(get) {
            Some((level, value)) => self.rows.push((key, show(value), level)),
            None => self.unset.push(key),
        }
    }

    fn additions<T: 'a>(
        &mut self,
        key: &'static str,
        to: fn(&Values) -> &Option<T>,
        show: fn(&Values) -> String,
    ) {
        let rows = self
            .rules
            .adding(to)
            .map(|(level, rule)| (key, show(rule), level));
        self.rows
            .extend(rows.filter(|(_, value, _)| !value.is_empty()));
    }
}

fn slot_name(level: &Level, slot: RuleChoice) -> String {
    match slot {
        RuleChoice::Selected(index) => {
            format!("rule for namespaces where [{}]", level.selected[index].0)
        }
        RuleChoice::Other => "rule for other namespaces".into(),
        RuleChoice::Named | RuleChoice::NoRule => "rule for this namespace".into(),
    }
}

fn request(watch: &WatchSpec) -> String {
    let form = if watch.metadata_only {
        "metadata"
    } else if watch.lists_metadata {
        "metadata in lists, and full objects in watches"
    } else {
        "full objects"
    };
    let labelled = watch.labels.iter().any(|selector| !selector.is_empty());
    let parts = [
        Some(form.to_owned()),
        watch.cluster_wide.then(|| "cluster-wide".to_owned()),
        labelled.then(|| format!("labels {}", any_of(&watch.labels))),
        (!watch.fields.is_empty()).then(|| format!("fields {}", watch.fields)),
        watch
            .names
            .as_ref()
            .map(|names| format!("names {}", join(names, ", "))),
    ];
    join(parts.iter().flatten(), "; ")
}

fn any_of(selectors: &[LabelSelector]) -> String {
    join(
        selectors
            .iter()
            .map(|selector| or(selector.to_string(), "everything")),
        " or ",
    )
}

fn or(text: String, if_empty: &str) -> String {
    if text.is_empty() {
        if_empty.to_owned()
    } else {
        text
    }
}

fn join(items: impl IntoIterator<Item = impl Display>, between: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(between)
}
