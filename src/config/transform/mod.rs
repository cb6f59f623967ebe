//! Changes objects on their way into the cache.

mod function;
mod prune;
#[cfg(test)]
mod tests;

use std::{borrow::Cow, fmt};

use kube::{Resource, core::ApiResource};
use serde::{Serialize, de::DeserializeOwned};

use self::{
    function::Function,
    prune::{Prune, is_identity},
};
use crate::syntax::path::{IntoPath, Path, PathError, Step};

/// A chain of changes that an object goes through before it is stored. Give it to
/// [`Rule::transform`](crate::Rule::transform).
///
/// No step can change an object's identity: its API version, kind, name, namespace, uid and
/// resource version. Its finalizers and deletion timestamp always stay too. Selectors go by the labels that the server sent, whatever a step does to them.
///
/// Functions cannot be compared. So for [`Cache::reconfigure`](crate::Cache::reconfigure), a
/// transform with a function counts as changed unless it is a clone of the earlier one.
///
/// ```
/// # use k8s_openapi::api::core::v1::Secret;
/// # use kube_cache::Transform;
/// let no_helm_releases = Transform::strip_managed_fields().then(Transform::filter_map(
///     |secret: Secret| (secret.type_.as_deref() != Some("helm.sh/release.v1")).then_some(secret),
/// ));
/// ```
#[doc(alias("TransformFunc", "DefaultTransform", "modify"))]
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Transform {
    stages: Vec<Stage>,
    mistakes: Vec<PathError>,
}

#[derive(Debug, Clone, PartialEq)]
enum Stage {
    Prune(Prune, Vec<Path>),
    Function(Function),
}

impl Transform {
    /// Removes what the [`Path`]s lead to. A path that does not parse is a mistake, which
    /// [`Builder::start`](crate::Builder::start) reports.
    pub fn strip(paths: impl IntoIterator<Item = impl IntoPath>) -> Self {
        Self::parsed(paths, Self::strip_paths)
    }

    /// Removes all but what the [`Path`]s lead to. An empty list removes nothing.
    pub fn keep(paths: impl IntoIterator<Item = impl IntoPath>) -> Self {
        Self::parsed(paths, Self::keep_paths)
    }

    /// Removes `metadata.managedFields`.
    ///
    /// That saves little while objects are packed, but makes decoded objects less than half the
    /// size. An applier needs these fields, and without them it has to ask the server.
    /// [`Reader::without_managed_fields`](crate::Reader::without_managed_fields) gives the smaller
    /// objects and leaves the fields in the cache.
    #[doc(alias = "TransformStripManagedFields")]
    pub fn strip_managed_fields() -> Self {
        Self::strip(["/metadata/managedFields"])
    }

    /// Removes the copy of the object that `kubectl apply` leaves in an annotation.
    pub fn strip_last_applied() -> Self {
        Self::strip(["/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration"])
    }

    /// Passes each object through a function, as [`filter_map`](Self::filter_map) does. It filters
    /// nothing out, so the cache can still tell that an object does not exist.
    pub fn map<K>(function: impl Fn(K) -> K + Send + Sync + 'static) -> Self
    where
        K: Resource + DeserializeOwned + Serialize + 'static,
    {
        Self::function(Function::new(move |object| Some(function(object)), false))
    }

    /// Passes each object through a function, and filters it out if that returns `None`.
    ///
    /// The function sees only objects of its own kind, or of every kind if it takes a
    /// [`DynamicObject`](kube::core::DynamicObject). Fields that `K` does not know are lost. If an
    /// object does not decode as `K`, or the function panics, reads of that object fail.
    pub fn filter_map<K>(function: impl Fn(K) -> Option<K> + Send + Sync + 'static) -> Self
    where
        K: Resource + DeserializeOwned + Serialize + 'static,
    {
        Self::function(Function::new(function, true))
    }

    fn function(function: Function) -> Self {
        Self {
            stages: vec![Stage::Function(function)],
            mistakes: Vec::new(),
        }
    }

    /// Returns a chain that runs this one first, and then `next`.
    #[must_use]
    pub fn then(mut self, next: Self) -> Self {
        self.stages.extend(next.stages);
        self.mistakes.extend(next.mistakes);
        self
    }

    /// Whether the chain has no steps.
    pub(crate) fn is_empty(&self) -> bool {
        self.stages.is_empty()
    }

    /// Whether a `keep` or a `strip` may remove something outside the metadata.
    pub(crate) fn may_prune_content(&self) -> bool {
        self.stages.iter().any(|stage| match stage {
            Stage::Prune(Prune::Strip, paths) => !paths.iter().all(Path::is_in_metadata),
            Stage::Prune(Prune::Keep, _) => true,
            Stage::Function(_) => false,
        })
    }

    pub(crate) fn has_function(&self) -> bool {
        (self.stages.iter()).any(|stage| matches!(stage, Stage::Function(_)))
    }

    fn parsed(
        texts: impl IntoIterator<Item = impl IntoPath>,
        build: fn(Vec<Path>) -> Self,
    ) -> Self {
        let (mut paths, mut mistakes) = (Vec::new(), Vec::new());
        for text in texts {
            match text.into_path() {
                Ok(path) => paths.push(path),
                Err(mistake) => mistakes.push(mistake),
            }
        }
        Self {
            mistakes,
            ..build(paths)
        }
    }

    pub(crate) fn strip_paths(paths: Vec<Path>) -> Self {
        Self::prune(Prune::Strip, paths)
    }

    /// Adds paths to a chain that only strips, and merges all of it into one step. The same paths
    /// in any order give equal chains.
    pub(crate) fn and_strip(&self, mut paths: Vec<Path>) -> Self {
        for stage in &self.stages {
            if let Stage::Prune(Prune::Strip, earlier) = stage {
                paths.extend_from_slice(earlier);
            }
        }
        paths.sort_by_cached_key(Path::to_string);
        paths.dedup();
        Self::strip_paths(paths)
    }

    pub(crate) fn keep_paths(paths: Vec<Path>) -> Self {
        Self::prune(Prune::Keep, paths)
    }

    fn prune(prune: Prune, paths: Vec<Path>) -> Self {
        let stage = (!paths.is_empty()).then_some(Stage::Prune(prune, paths));
        Self {
            stages: stage.into_iter().collect(),
            mistakes: Vec::new(),
        }
    }

    /// The paths that did not parse.
    pub(crate) fn mistakes(&self) -> &[PathError] {
        &self.mistakes
    }

    /// The chain without the functions for other kinds.
    pub(crate) fn for_kind(&self, resource: &ApiResource) -> Self {
        let mut chain = self.clone();
        chain.stages.retain(|stage| match stage {
            Stage::Function(function) => function.takes(resource),
            Stage::Prune(..) => true,
        });
        chain
    }

    /// Whether a step may filter an object out.
    pub(crate) fn may_drop(&self) -> bool {
        self.stages
            .iter()
            .any(|stage| matches!(stage, Stage::Function(function) if function.may_drop))
    }

    /// Whether no step can change anything at or under `path`.
    pub(crate) fn spares(&self, path: &[Step]) -> bool {
        self.stages.iter().all(|stage| match stage {
            Stage::Function(_) => is_identity(path),
            Stage::Prune(prune, paths) => prune.spares(paths, path),
        })
    }

    /// Whether an object that went through the chain may lack something that a replace would then
    /// remove. The server keeps the `managedFields` if a replace has none.
    pub(crate) fn may_hide(&self) -> bool {
        let is_managed_fields = |path: &Path| matches!(path.steps(), [Step::Key(a), Step::Key(b)] if a == "metadata" && b == "managedFields");
        self.stages.iter().any(|stage| match stage {
            Stage::Prune(Prune::Strip, paths) => !paths.iter().all(is_managed_fields),
            Stage::Prune(Prune::Keep, _) | Stage::Function(_) => true,
        })
    }

    /// Whether `strip` or `keep` may remove something at or under `path`.
    pub(crate) fn may_prune(&self, path: &[Step]) -> bool {
        let prunes = |stage: &Stage| matches!(stage, Stage::Prune(prune, paths) if !prune.spares(paths, path));
        self.stages.iter().any(prunes)
    }

    /// The changed object, `None` if it is filtered out, or why the chain failed on it.
    pub(crate) fn apply<'a>(&self, json: &'a [u8]) -> Result<Option<Cow<'a, [u8]>>, String> {
        let mut json = Cow::Borrowed(json);
        for stage in &self.stages {
            json = Cow::Owned(match stage {
                Stage::Prune(prune, paths) => prune
                    .apply(paths, &json)
                    .map_err(|_| "it is not valid JSON")?,
                Stage::Function(function) => match function.apply(&json)? {
                    Some(changed) => changed,
                    None => return Ok(None),
                },
            });
        }
        Ok(Some(json))
    }
}

impl fmt::Display for Transform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("none");
        }
        for (index, stage) in self.stages.iter().enumerate() {
            if index > 0 {
                f.write_str(", then ")?;
            }
            match stage {
                Stage::Function(function) => write!(f, "{function:?}")?,
                Stage::Prune(prune, paths) => {
                    f.write_str(if *prune == Prune::Keep {
                        "keep"
                    } else {
                        "strip"
                    })?;
                    paths.iter().try_for_each(|path| write!(f, " {path}"))?;
                }
            }
        }
        Ok(())
    }
}
