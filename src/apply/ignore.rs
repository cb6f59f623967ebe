//! The differences that an apply leaves alone.

use std::fmt;

use serde_json::Value;

use crate::path::{Path, Step};

/// Values that are sent when an object is created, and are someone else's from then on.
///
/// They cause no write. A write that something else causes carries their live value.
///
/// ```
/// # use kube_cache::apply::Ignore;
/// let ignore = Ignore::new()
///     .path("/spec/replicas".parse()?)
///     .manager("image-updater")
///     .grow_only("/spec/template/spec/containers/*/resources/limits/memory".parse()?);
/// # Ok::<(), kube_cache::PathError>(())
/// ```
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ignore(Vec<IgnoreRule>);

/// One rule of an [`Ignore`].
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IgnoreRule {
    /// From [`Ignore::path`].
    Path(Path),
    /// From [`Ignore::manager`].
    Manager(String),
    /// From [`Ignore::grow_only`].
    GrowOnly(Path),
}

impl Ignore {
    /// Ignores nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ignores all at and under `path`. In a Secret, `/data` and `/stringData` stand for each other.
    #[must_use]
    pub fn path(self, path: Path) -> Self {
        self.with(IgnoreRule::Path(path))
    }

    /// Ignores the fields that this field manager owns. A field that it removed has no owner, and
    /// is put back.
    #[must_use]
    pub fn manager(self, name: impl Into<String>) -> Self {
        self.with(IgnoreRule::Manager(name.into()))
    }

    /// Takes the larger of the desired and the live quantity at `path`, whatever else is ignored.
    #[must_use]
    pub fn grow_only(self, path: Path) -> Self {
        self.with(IgnoreRule::GrowOnly(path))
    }

    pub(super) fn and(self, more: Self) -> Self {
        more.0.into_iter().fold(self, Self::with)
    }

    fn with(mut self, rule: IgnoreRule) -> Self {
        if !self.0.contains(&rule) {
            self.0.push(rule);
        }
        self
    }

    pub(super) fn rules(&self) -> &[IgnoreRule] {
        &self.0
    }
}

impl IgnoreRule {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path) | Self::GrowOnly(path) => Some(path),
            Self::Manager(_) => None,
        }
    }
}

impl fmt::Display for IgnoreRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Path(path) => write!(f, "ignored path {path}"),
            Self::Manager(name) => write!(f, "ignored manager {name:?}"),
            Self::GrowOnly(path) => write!(f, "grow-only path {path}"),
        }
    }
}

pub(super) fn takes_field(step: &Step, name: &str) -> bool {
    *step == Step::Any || matches!(step, Step::Key(key) if key == name)
}

pub(super) fn takes_element(step: &Step, index: usize, element: &Value) -> bool {
    match step {
        Step::Any => true,
        Step::Key(key) => key.parse() == Ok(index),
        Step::Keyed { key, value } => match &element[key] {
            Value::String(text) => text == value,
            Value::Number(number) => number.to_string() == *value,
            Value::Bool(flag) => value.parse() == Ok(*flag),
            _ => false,
        },
    }
}

/// Whether `steps` lead to anything in `value`.
pub(super) fn reaches(steps: &[Step], value: &Value) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        return true;
    };
    match value {
        Value::Object(map) => map
            .iter()
            .any(|(name, child)| takes_field(step, name) && reaches(rest, child)),
        Value::Array(list) => (0..)
            .zip(list)
            .any(|(index, child)| takes_element(step, index, child) && reaches(rest, child)),
        _ => false,
    }
}
