//! Strips and keeps by path, on the text of an object.

use std::sync::LazyLock;

use crate::syntax::{
    json::{self, Malformed, Member},
    path::{Path, Step},
};

/// The fields of `metadata` that, with `apiVersion` and `kind`, no transform may change. Without
/// the last two, a reconciler would drop the finalizers of others, and never clean up.
pub(super) const IDENTITY: [&str; 6] = [
    "name",
    "namespace",
    "uid",
    "resourceVersion",
    "finalizers",
    "deletionTimestamp",
];

static IDENTITY_PATHS: LazyLock<Vec<Vec<Step>>> = LazyLock::new(|| {
    let key = |key: &str| Step::Key(key.to_owned());
    let mut paths = vec![vec![key("apiVersion")], vec![key("kind")]];
    paths.extend(IDENTITY.map(|field| vec![key("metadata"), key(field)]));
    paths
});

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Prune {
    Strip,
    Keep,
}

/// The steps of each path that remain to be followed from the current place in an object.
type Tails<'a> = Vec<&'a [Step]>;

impl Prune {
    pub(super) fn apply(self, paths: &[Path], json: &[u8]) -> Result<Vec<u8>, Malformed> {
        let paths = paths.iter().map(Path::steps);
        let identity = IDENTITY_PATHS.iter().map(Vec::as_slice);
        let (strip, keep): (Option<Tails>, Tails) = match self {
            Self::Strip => (Some(paths.collect()), identity.collect()),
            Self::Keep => (None, paths.chain(identity).collect()),
        };
        let mut out = Vec::with_capacity(json.len());
        copy(json, strip.as_deref(), &keep, &mut out)?;
        Ok(out)
    }

    /// Whether everything at and under `path` is certain to be left as it is.
    pub(super) fn spares(self, paths: &[Path], path: &[Step]) -> bool {
        let mut paths = paths.iter().map(Path::steps);
        let keeps = |kept: &[Step]| {
            kept.len() <= path.len()
                && kept
                    .iter()
                    .zip(path)
                    .all(|(kept, step)| kept == step || *kept == Step::Any)
        };
        let misses = |stripped: &[Step]| {
            let mut pairs = stripped.iter().zip(path);
            pairs.any(|pair| matches!(pair, (Step::Key(a), Step::Key(b)) if a != b))
        };
        is_identity(path)
            || match self {
                Self::Keep => paths.any(keeps),
                Self::Strip => paths.all(misses),
            }
    }
}

/// Copies a JSON object or list to `out`. It leaves out what `strip` leads to, or everything if
/// that is `None`, but always copies what `keep` leads to. It goes no deeper than the longest path.
fn copy(
    json: &[u8],
    strip: Option<&[&[Step]]>,
    keep: &[&[Step]],
    out: &mut Vec<u8>,
) -> Result<(), Malformed> {
    let is_object = json.starts_with(b"{");
    out.push(if is_object { b'{' } else { b'[' });
    let start = out.len();
    for (index, child) in json::children(json).enumerate() {
        let child = child?;
        let keep = tails(keep, index, &child);
        let strip = strip
            .map(|strip| tails(strip, index, &child))
            .filter(|strip| !strip.iter().any(|tail| tail.is_empty()));
        let is_container = matches!(child.value[0], b'{' | b'[');
        let whole = keep.iter().any(|tail| tail.is_empty())
            || strip
                .as_ref()
                .is_some_and(|strip| strip.is_empty() || !is_container);
        if !whole && strip.is_none() && (keep.is_empty() || !is_container) {
            continue;
        }
        if out.len() > start {
            out.push(b',');
        }
        if is_object {
            out.extend_from_slice(child.key);
            out.push(b':');
        }
        if whole {
            out.extend_from_slice(child.value);
        } else {
            copy(child.value, strip.as_deref(), &keep, out)?;
        }
    }
    out.push(if is_object { b'}' } else { b']' });
    Ok(())
}

fn tails<'a>(paths: &[&'a [Step]], index: usize, child: &Member<'_>) -> Tails<'a> {
    let split = paths.iter().filter_map(|path| path.split_first());
    split
        .filter(|(step, _)| step.matches(index, child))
        .map(|(_, tail)| tail)
        .collect()
}

/// Whether `path` is at or under a field that no transform may change.
pub(super) fn is_identity(path: &[Step]) -> bool {
    IDENTITY_PATHS
        .iter()
        .any(|identity| path.starts_with(identity))
}
