//! What came of an apply.

use std::fmt;

use serde_json::Value;

use super::{Comparison, Difference, IgnoreRule};
use crate::Path;

/// What an apply did. It prints as `created`, `patched` or `unchanged`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// The object did not exist.
    Created,
    /// A write to an object that existed has landed, or may have landed before its answer was lost.
    Patched,
    /// Nothing was written.
    Unchanged,
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Created => "created",
            Self::Patched => "patched",
            Self::Unchanged => "unchanged",
        })
    }
}

/// The answer of [`Applier::apply`](super::Applier::apply). Its `Debug` output holds no values.
#[derive(Clone)]
pub struct Applied {
    pub(super) outcome: Outcome,
    pub(super) differences: Vec<Difference>,
    pub(super) unmatched: Vec<IgnoreRule>,
    pub(super) withheld: Vec<Path>,
    pub(super) written: Option<Value>,
}

impl Applied {
    pub(super) fn unchanged(comparison: &Comparison) -> Self {
        Self {
            outcome: Outcome::Unchanged,
            differences: Vec::new(),
            unmatched: comparison.unmatched.clone(),
            withheld: comparison.withheld.clone(),
            written: None,
        }
    }

    /// Whether the object was created, patched or left alone.
    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    /// The differences that made the applier write. It is empty if the object was created or left
    /// unchanged, or if the applier did not see it before the write.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The rules that match nothing in the desired or the live object, which may be typos.
    pub fn unmatched(&self) -> &[IgnoreRule] {
        &self.unmatched
    }

    /// The lists and maps that differ from the desired ones and were left as they are, because they
    /// are *atomic* (the server replaces and owns each as a whole) and belong to another field
    /// manager. Each is also logged as a warning, once for each desired object.
    ///
    /// That is a manager named in [`Ignore::manager`](super::Ignore::manager), or the controller
    /// that writes the rules of an aggregated ClusterRole. The server does not record which part of
    /// an atomic value it changed. To send the other parts, ignore its part by path instead.
    pub fn withheld(&self) -> &[Path] {
        &self.withheld
    }

    /// The object as the server returned it, or `None` if the outcome is `Unchanged`.
    /// [`Applier::apply_and_get`](super::Applier::apply_and_get) gives it as your type, whether or
    /// not there was a write.
    pub fn written(&self) -> Option<&Value> {
        self.written.as_ref()
    }
}

impl fmt::Debug for Applied {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Applied")
            .field("outcome", &self.outcome)
            .field("differences", &self.differences)
            .field("unmatched", &self.unmatched)
            .field("withheld", &self.withheld)
            .finish_non_exhaustive()
    }
}
