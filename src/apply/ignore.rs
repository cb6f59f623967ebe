//! The differences that an apply leaves alone.

use std::fmt;

use serde_json::Value;

use crate::{IntoPath, Path, PathError, syntax::path::Step};

/// Rules for values that an [`Applier`](super::Applier) sends when it creates an object, and leaves
/// to others from then on, such as the replicas that an autoscaler sets.
///
/// A difference in such a value causes no write. A write that something else causes sends the live
/// value, and so does not undo the other's change.
///
/// ```
/// # use kube_cache::apply::Ignore;
/// let ignore = Ignore::new()
///     .path("/spec/replicas")
///     .manager("image-updater")
///     .grow_only("/spec/template/spec/containers/*/resources/limits/memory");
/// # Ok::<(), kube_cache::PathError>(())
/// ```
///
/// So that it cannot put an outdated value back, such a write has the cached resource version as
/// its precondition. On a conflict the applier reads the object and tries again, up to 8 times in
/// all.
///
/// # Rules that match nothing
///
/// A path that does not parse fails the apply with `Error::Path`. An `if_absent` path that matches
/// nothing in the desired or the live object fails the apply with `Error::Unmatched`. Other rules
/// may well match nothing, as when an autoscaler has yet to set `replicas`. To help you find a
/// misspelt path, `Applied::unmatched` lists them. A rule that matches nothing in the first object
/// that it meets is also logged as a warning. A `manager` rule is not logged, since that manager
/// may not have written yet. A `list_key` counts as matched even if its list is empty.
///
/// # Rules that reach into lists
///
/// A list element that you add or remove comes or goes as a whole: with `/spec/containers/*/image`
/// ignored, a new container still gets its image.
///
/// An ignored value stays with its element when you insert, remove or reorder others. For that, the
/// applier must know which live element each desired one stands for. In a keyed list, the key says
/// so. In an atomic list, it pairs them by the first of these that leaves no doubt:
///
/// 1. the key from `list_key`, or from a step such as `[path=shop]`
/// 2. their `name`
/// 3. their content, apart from the ignored places and from fields that only one of them has
/// 4. their position, if the rule names an index
///
/// A desired element that is still unpaired counts as new only if it is clearly none of the live
/// elements that are left. That means that it differs from each of them in a field that both have,
/// and has no value in common with it, not even at another position of an inner list.
///
/// Otherwise the applier cannot tell whether it is the same element. That is so if you changed one
/// field and kept another, if the two have no field in common, or if two desired elements fit one
/// live one. If an ignored value depends on the answer, the apply fails with
/// `Error::AmbiguousElement` and writes nothing. [`list_key`](Self::list_key) settles it.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ignore {
    rules: Vec<IgnoreRule>,
    /// The first path that did not parse.
    mistake: Option<PathError>,
}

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
    /// From [`Ignore::if_absent`].
    IfAbsent(Path),
    /// From [`Ignore::list_key`]: the list, and a field of its key.
    ListKey(Path, String),
}

impl Ignore {
    /// Ignores nothing.
    pub fn new() -> Self {
        Self::default()
    }

    /// Ignores all at and under `path`. In a Secret, `/data` and `/stringData` stand for each other.
    #[must_use]
    pub fn path(self, path: impl IntoPath) -> Self {
        self.at(path, IgnoreRule::Path)
    }

    /// Ignores the fields that this field manager owns. A field that it removed has no owner, and
    /// is put back.
    ///
    /// To edit a part of an atomic list or map is to own all of it. Your own changes to that value
    /// are then not sent either, and [`Applied::withheld`](super::Applied::withheld) names it.
    ///
    /// If `name` is the applier's own, all that it wrote by a create, an update or a patch is
    /// frozen, and your changes to that are not sent.
    #[must_use]
    pub fn manager(self, name: impl Into<String>) -> Self {
        self.with(IgnoreRule::Manager(name.into()))
    }

    /// Takes the larger of the desired and the live quantity at `path`, whatever else is ignored.
    #[must_use]
    pub fn grow_only(self, path: impl IntoPath) -> Self {
        self.at(path, IgnoreRule::GrowOnly)
    }

    /// Sends the desired value at `path` only while the live object has none there. Once there is
    /// one, it is ignored as with [`path`](Self::path), and stays even if you stop sending it.
    ///
    /// It suits a generated password: make a new one on every pass, and the first one stays.
    /// A `path` rule differs in that it never adds the value to an object that exists.
    ///
    /// If `path` matches nothing in the desired or the live object, the apply fails with
    /// [`Error::Unmatched`](super::Error::Unmatched).
    ///
    /// ```no_run
    /// # use k8s_openapi::api::core::v1::Secret;
    /// # use kube_cache::{Cache, apply::{Applier, Ignore}};
    /// # async fn f(cache: Cache, generated: String) -> Result<(), Box<dyn std::error::Error>> {
    /// let secrets = Applier::new::<Secret>(&cache, "my-controller")
    ///     .ignore(Ignore::new().if_absent("/data/password"));
    /// let desired = serde_json::json!({
    ///     "metadata": {"namespace": "team-a", "name": "database"},
    ///     "stringData": {"password": generated},
    /// });
    /// let (_, stored): (_, Secret) = secrets.apply_and_get(&desired).await?;
    /// # Ok(()) }
    /// ```
    #[must_use]
    pub fn if_absent(self, path: impl IntoPath) -> Self {
        self.at(path, IgnoreRule::IfAbsent)
    }

    /// Says that `field` tells the elements of the atomic list at `list` apart, so that the values
    /// that other rules ignore stay with their elements. Call it once for each field of the key.
    ///
    /// Without a key, elements are paired by their `name` or their content, and where that leaves a
    /// doubt the apply fails with [`Error::AmbiguousElement`](super::Error::AmbiguousElement).
    ///
    /// ```
    /// # use kube_cache::apply::Ignore;
    /// let ignore = Ignore::new()
    ///     .path("/spec/rules/*/weight")
    ///     .list_key("/spec/rules", "path");
    /// # Ok::<(), kube_cache::PathError>(())
    /// ```
    #[must_use]
    pub fn list_key(self, list: impl IntoPath, field: impl Into<String>) -> Self {
        self.at(list, |list| IgnoreRule::ListKey(list, field.into()))
    }

    pub(super) fn and(mut self, more: Self) -> Self {
        self.mistake = self.mistake.or(more.mistake);
        more.rules.into_iter().fold(self, Self::with)
    }

    fn at(mut self, path: impl IntoPath, rule: impl FnOnce(Path) -> IgnoreRule) -> Self {
        match path.into_path() {
            Ok(path) => self.with(rule(path)),
            Err(mistake) => {
                self.mistake.get_or_insert(mistake);
                self
            }
        }
    }

    pub(super) fn check(&self) -> Result<(), PathError> {
        self.mistake.clone().map_or(Ok(()), Err)
    }

    fn with(mut self, rule: IgnoreRule) -> Self {
        if !self.rules.contains(&rule) {
            self.rules.push(rule);
        }
        self
    }

    pub(super) fn rules(&self) -> &[IgnoreRule] {
        &self.rules
    }
}

impl IgnoreRule {
    pub(super) fn path(&self) -> Option<&Path> {
        match self {
            Self::Path(path)
            | Self::GrowOnly(path)
            | Self::IfAbsent(path)
            | Self::ListKey(path, _) => Some(path),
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
            Self::IfAbsent(path) => write!(f, "if-absent path {path}"),
            Self::ListKey(list, field) => write!(f, "key {field:?} of the list {list}"),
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
