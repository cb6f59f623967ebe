//! The keys of the config file, and the builder call that each stands for.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

use super::{
    node::{Node, Value},
    reader::{Located, Reader},
};
use crate::{
    config::{Config, Kind, Level, Rule, Storage},
    error::{ConfigError, Problem},
    syntax::{
        period::Period,
        quantity::Quantity,
        selector::{FieldSelector, LabelSelector},
    },
};

const TOP: &[&str] = &[
    "defaults",
    "clusterScoped",
    "narrowTo",
    "decodedBudget",
    "excludeKinds",
    "kinds",
];
const LEVEL: &[&str] = &[
    "namespaces",
    "selectedNamespaces",
    "otherNamespaces",
    "excludeNamespaces",
];
const KIND: &[&str] = &["singleWatch", "optional"];
const RULE: &[&str] = &[
    "labels",
    "andLabels",
    "excludeLabels",
    "fields",
    "andFields",
    "names",
    "strip",
    "andStrip",
    "keep",
    "metadataOnly",
    "onDemand",
    "storage",
    "resync",
    "keepDeleted",
    "everyReplica",
];
const STRUCTURED: &[&str] = &["matchLabels", "matchExpressions"];

const A_RULE: &str = "a rule ({} inherits everything)";
const NAMES: &str = "a list of names";
const PATHS: &str = "a list of paths ([] for none)";

pub(super) fn read(document: &Node) -> Result<Config, ConfigError> {
    let reader = Reader::default();
    let mut config = Config::new();
    for (key, value) in reader
        .root(document)
        .record("a map of settings", &[TOP, LEVEL])
    {
        config = match key {
            "defaults" => config.defaults(rule(&value)),
            "clusterScoped" => config.cluster_scoped(rule(&value)),
            "narrowTo" => set(config, value.texts(NAMES), Config::narrow_to),
            "excludeKinds" => set(
                config,
                value.texts("a list of kinds"),
                Config::exclude_kinds,
            ),
            "decodedBudget" => set(
                config,
                value.scalar("a size such as 16Mi or 1G", size),
                Config::decoded_budget,
            ),
            "kinds" => {
                let kinds = named(&value, "a map of kinds").unwrap_or_default();
                kinds
                    .into_iter()
                    .map(|(name, value)| kind(name, value))
                    .fold(config, Config::kind)
            }
            _ => {
                level_key(&mut config.level, key, &value);
                config
            }
        };
    }
    reader.finish(config.mistakes())?;
    Ok(config)
}

/// Calls `setter` unless the value was refused. The rest of the config is still built then, so that
/// its other mistakes are found.
fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}

/// Reads a list of names, or a map from names to rules. A name that has no rule comes with `None`.
fn named<'a>(
    place: &Located<'a>,
    expected: &'static str,
) -> Option<Vec<(&'a str, Option<Located<'a>>)>> {
    if let Value::List(_) = place.node.value {
        return Some(
            place
                .texts(expected)?
                .into_iter()
                .map(|name| (name, None))
                .collect(),
        );
    }
    let entries = place.map(expected)?.into_iter();
    Some(
        entries
            .map(|(name, value)| (name, Some(value).filter(|value| !value.node.is_null())))
            .collect(),
    )
}

fn kind(name: &str, place: Option<Located<'_>>) -> Kind {
    let mut kind = Kind::named(name);
    for (key, value) in place
        .iter()
        .flat_map(|place| place.record(A_RULE, &[RULE, LEVEL, KIND]))
    {
        match key {
            "singleWatch" => kind.0.single_watch = value.boolean().unwrap_or_default(),
            "optional" => kind.0.optional = value.boolean().unwrap_or_default(),
            _ if LEVEL.contains(&key) => level_key(&mut kind.0.level, key, &value),
            _ => kind.0.rule = rule_key(kind.0.rule, (key, value)),
        }
    }
    kind
}

/// Applies one of the four keys that say which namespaces a level covers. A level is the whole cache
/// or one kind.
fn level_key(level: &mut Level, key: &str, value: &Located<'_>) {
    let count = match key {
        "namespaces" => {
            named(value, "a list of names, or a map from names to rules").map(|namespaces| {
                for (name, place) in &namespaces {
                    level.name(name, place.as_ref().map(rule).unwrap_or_default());
                }
                namespaces.len()
            })
        }
        "selectedNamespaces" => {
            let select = |item| {
                let (selector, rule) = selection(&item);
                level.select(selector.unwrap_or_default(), rule);
                Some(())
            };
            value
                .list("a list of rules, each with a \"where\"", select)
                .map(|items| items.len())
        }
        "otherNamespaces" => return level.catch_all(rule(value)),
        _ => {
            return value
                .texts(NAMES)
                .into_iter()
                .for_each(|names| level.exclude(names));
        }
    };
    if count == Some(0) {
        value.refuse::<()>(Problem::EmptyList);
    }
}

/// Reads an item of `selectedNamespaces`: the selector under `where`, and the rule beside it.
fn selection(place: &Located<'_>) -> (Option<LabelSelector>, Rule) {
    let entries = place.record("a rule with a \"where\"", &[RULE, &["where"]]);
    let (conditions, settings): (Vec<_>, _) =
        entries.into_iter().partition(|(key, _)| *key == "where");
    let selector = match conditions.first() {
        Some((_, value)) => label_selector(value),
        None => place.refuse(Problem::MissingKey("where")),
    };
    (selector, settings.into_iter().fold(Rule::new(), rule_key))
}

fn rule(place: &Located<'_>) -> Rule {
    place
        .record(A_RULE, &[RULE])
        .into_iter()
        .fold(Rule::new(), rule_key)
}

fn rule_key(rule: Rule, (key, value): (&str, Located<'_>)) -> Rule {
    match key {
        "labels" if matches!(value.node.value, Value::List(_)) => set(
            rule,
            value.list("a list of selectors", |item| label_selector(&item)),
            Rule::labels_any_of,
        ),
        "labels" => set(rule, label_selector(&value), Rule::labels),
        "andLabels" => set(rule, label_selector(&value), Rule::and_labels),
        "excludeLabels" => set(rule, label_selector(&value), Rule::exclude_labels),
        "fields" => set(rule, field_selector(&value), Rule::fields),
        "andFields" => set(rule, field_selector(&value), Rule::and_fields),
        "names" => set(rule, value.texts(NAMES), Rule::names),
        "strip" => set(rule, value.texts(PATHS), Rule::strip),
        "andStrip" => set(rule, value.texts(PATHS), Rule::and_strip),
        "keep" => set(rule, value.texts(PATHS), Rule::keep),
        "metadataOnly" => set(rule, value.boolean(), |rule, only| {
            if only {
                rule.metadata_only()
            } else {
                rule.full_objects()
            }
        }),
        "onDemand" => set(rule, value.boolean(), |rule, on_demand| match on_demand {
            true => rule.on_demand(),
            false => rule.up_front(),
        }),
        "everyReplica" => set(rule, value.boolean(), |rule, every| match every {
            true => rule.every_replica(),
            false => rule.one_replica(),
        }),
        "storage" => set(
            rule,
            value.scalar("packed or decoded", storage),
            Rule::storage,
        ),
        "keepDeleted" => set(rule, period(&value), Rule::keep_deleted),
        _ => set(rule, period(&value), Rule::resync),
    }
}

fn period(place: &Located<'_>) -> Option<Period> {
    let text = place.scalar("a period such as 10m, or 0 for off", Some)?;
    place.checked(text.parse::<Period>())
}

fn storage(text: &str) -> Option<Storage> {
    [Storage::Packed, Storage::Decoded]
        .into_iter()
        .find(|storage| text.eq_ignore_ascii_case(&storage.to_string()))
}

/// Reads a number of bytes. `16m` and `1.5` are quantities too, but nobody means a part of a byte.
fn size(text: &str) -> Option<usize> {
    let has_fraction = text.parse::<f64>().is_ok_and(|plain| plain.fract() != 0.0);
    let is_size = !has_fraction && !text.ends_with(['m', 'u', 'n']);
    Quantity::parse(text).filter(|_| is_size)?.bytes()
}

fn field_selector(place: &Located<'_>) -> Option<FieldSelector> {
    const EXPECTED: &str = "a field selector (\"\" for everything)";
    // Text in a `|` block ends in a newline, which the server would take for a part of the value.
    let text = place.text(EXPECTED)?.trim_end_matches('\n');
    let selector: FieldSelector = place.checked(text.parse())?;
    // To the server, a lone `=` or `,` selects everything. It is refused here, because it most likely
    // comes from a template whose variables were empty.
    if selector.is_empty() != text.is_empty() || text.contains('\n') {
        return place.expected(EXPECTED);
    }
    Some(selector)
}

fn label_selector(place: &Located<'_>) -> Option<LabelSelector> {
    const EXPECTED: &str = "a label selector (\"\" for everything)";
    if place.node.is_null() {
        return place.expected(EXPECTED);
    }
    let Value::Map(entries) = &place.node.value else {
        return place.checked(place.text(EXPECTED)?.parse());
    };
    // The map is either plain labels, or has `matchLabels` and `matchExpressions`. A key such as
    // `matchLabel` over a map or a list cannot be a label, so it is reported as a misspelling.
    let is_structured = entries.iter().any(|entry| {
        let nests = matches!(entry.node.value, Value::Map(_) | Value::List(_));
        STRUCTURED.contains(&&*entry.key)
            || (nests && entry.key.to_lowercase().starts_with("match"))
    });
    let mut selector = meta::LabelSelector::default();
    if is_structured {
        for (key, value) in place.record(EXPECTED, &[STRUCTURED]) {
            if key == "matchLabels" {
                selector.match_labels = labels(&value);
            } else {
                selector.match_expressions =
                    value.list("a list of expressions", |item| expression(&item));
            }
        }
    } else {
        selector.match_labels = labels(place);
    }
    place.checked(selector.try_into())
}

fn labels(place: &Located<'_>) -> Option<BTreeMap<String, String>> {
    let labels = place
        .map("a map of labels")?
        .into_iter()
        .filter_map(|(key, value)| {
            Some((
                key.to_owned(),
                value
                    .text("a label value (\"\" for the empty one)")?
                    .to_owned(),
            ))
        });
    Some(labels.collect())
}

fn expression(place: &Located<'_>) -> Option<meta::LabelSelectorRequirement> {
    let entries = place.record(
        "a map with key, operator and values",
        &[&["key", "operator", "values"]],
    );
    let find = |wanted| {
        entries
            .iter()
            .find(|(key, _)| *key == wanted)
            .map(|(_, value)| value)
    };
    let required = |key| {
        find(key)
            .or_else(|| place.refuse(Problem::MissingKey(key)))?
            .text("text")
    };
    let (key, operator) = (required("key"), required("operator"));
    let values =
        find("values").map_or(Some(Vec::new()), |values| values.texts("a list of values"))?;
    Some(meta::LabelSelectorRequirement {
        key: key?.into(),
        operator: operator?.into(),
        values: Some(values.into_iter().map(str::to_owned).collect()),
    })
}
