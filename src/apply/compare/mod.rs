//! Tells what a server-side apply would change, without asking the server.
//!
//! # How far the comparison is tested
//!
//! A wrong "unchanged" would leave an object unrepaired, so a seeded test checks the comparison
//! against a real server. It takes nine kinds (a Deployment, StatefulSet, Service, Secret,
//! ConfigMap, PersistentVolumeClaim, Role, NetworkPolicy and custom resource) through random
//! desired objects and edits by others. After each comparison it sends a real apply, which shows
//! whether a value or our ownership changes. Every other seed ignores a path, and some applies
//! carry a uid or a resource version that may be out of date.
//!
//! ```sh
//! APPLY_SEEDS=8 cargo test --test real unchanged_is_never_wrong -- --nocapture
//! ```
//!
//! On kube-apiserver 1.34.3 that makes 6,693 applies, of which 3,889 change nothing. The comparison
//! says "unchanged" for all of those, and for no other. These objects have only defaults that the
//! applier knows; an unknown one would add a write each time that the process starts.
//!
//! Other tests in `cargo test --test real apply` reach what a single comparison does not:
//!
//! - `histories`: under `TakeOver::Always`, an object that our manager creates, patches and applies
//!   at random ends equal to a twin that only got applies, and a restart writes nothing.
//! - `elements`: under random insertions, removals and reorderings, each ignored value stays with
//!   its element, or the apply asks for a key.
//! - `openapi`: at every field of every built-in kind that the server serves, the known list types,
//!   quantities and declared defaults agree with its OpenAPI document.
//! - `webhook`: a mutating webhook that rewrites and adds values costs one write for each start,
//!   and hides no change.

mod aggregation;
mod built_in;
mod content;
mod defaults;
mod diff;
mod field_path;
mod fields;
mod intent;
mod pair;
mod pairing;
mod place;
mod preserve_ignored;
mod secret;
mod tables;

use std::fmt;

use serde_json::Value;

pub(super) use self::{
    defaults::{PublishedSchema, Question},
    intent::adoption::{added_owners, controller, is_made_by, name_of_owner, owner_of},
    intent::claim::CLAIM_FIELD,
    intent::{Intent, Part},
    secret::changes_string_data,
};
use super::{Error, Fingerprint, Ignore, IgnoreRule};
use crate::Path;

/// Tells what an apply of `desired` by `manager` would change in `live`.
///
/// `live` must be whole, with its `managedFields`. What cannot be told from the two objects, such
/// as a default that is not known, counts as a difference.
///
/// It judges a single, forced apply. An [`Applier`](super::Applier) does more: it leaves others'
/// objects alone, learns a custom resource's defaults, sends `stringData` as `data`, and can
/// [take over](super::TakeOver) what `manager` wrote by a create, update or patch.
///
/// ```
/// # use kube_cache::apply::{Ignore, compare};
/// # use serde_json::json;
/// let live = json!({
///     "metadata": {"name": "web", "managedFields": [{
///         "manager": "me", "operation": "Apply", "apiVersion": "v1",
///         "fieldsV1": {"f:spec": {"f:hard": {"f:cpu": {}}}},
///     }]},
///     "spec": {"hard": {"cpu": "500m"}},
/// });
/// let desired = json!({
///     "apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "web"},
///     "spec": {"hard": {"cpu": 0.5}},
/// });
/// assert!(compare(&desired, &live, "me", &Ignore::new())?.is_unchanged());
/// # Ok::<(), kube_cache::apply::Error>(())
/// ```
///
/// # Errors
///
/// [`Error::InvalidObject`] if `desired` lacks `apiVersion` or `kind`, or the metadata of either
/// object is not a map. [`Error::NotAQuantity`] if a grow-only path leads to something else than a
/// quantity, and [`Error::AmbiguousElement`] if the elements of a list that a rule reaches into
/// cannot be paired.
pub fn compare(
    desired: &Value,
    live: &Value,
    manager: &str,
    ignore: &Ignore,
) -> Result<Comparison, Error> {
    Intent::new(desired.clone(), Part::Object, manager, ignore)?.against(live)
}

/// [`compare`], for an apply to the status subresource. Only the `status` of `desired` counts.
///
/// # Errors
///
/// As for [`compare`].
pub fn compare_status(
    desired: &Value,
    live: &Value,
    manager: &str,
    ignore: &Ignore,
) -> Result<Comparison, Error> {
    Intent::new(desired.clone(), Part::Status, manager, ignore)?.against(live)
}

/// The answer of [`compare`]. Its `Debug` output holds no values.
#[derive(Clone)]
pub struct Comparison {
    pub(super) differences: Vec<Difference>,
    pub(super) unmatched: Vec<IgnoreRule>,
    pub(super) fingerprint: Fingerprint,
    pub(super) withheld: Vec<Path>,
    pub(super) body: Value,
    /// What must be written to `metadata.managedFields` before the body is applied.
    pub(super) managed_fields: Option<Value>,
    /// Empty unless the kind's schema may explain every one of the differences.
    pub(super) questions: Vec<Question>,
}

impl Comparison {
    /// Whether the apply would change neither a value nor what the manager owns.
    pub fn is_unchanged(&self) -> bool {
        self.differences.is_empty()
    }

    /// What the apply would change.
    pub fn differences(&self) -> &[Difference] {
        &self.differences
    }

    /// The rules that match nothing in either object.
    pub fn unmatched(&self) -> &[IgnoreRule] {
        &self.unmatched
    }

    /// The atomic values that differ from the desired ones and are left to another manager; see
    /// [`Applied::withheld`](super::Applied::withheld).
    pub fn withheld(&self) -> &[Path] {
        &self.withheld
    }

    /// What to apply. If there are rules, it has the live values at ignored places, and the live
    /// uid and resource version as preconditions.
    pub fn body(&self) -> &Value {
        &self.body
    }
}

impl fmt::Debug for Comparison {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Comparison")
            .field("differences", &self.differences)
            .field("unmatched", &self.unmatched)
            .field("withheld", &self.withheld)
            .finish_non_exhaustive()
    }
}

/// One place that an apply would change.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    path: Path,
    reason: Reason,
}

impl Difference {
    /// Where the difference is. A list or map that the server replaces as a whole is named as a
    /// whole.
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// What differs there: the value, or who owns it.
    pub fn reason(&self) -> Reason {
        self.reason
    }
}

/// The way in which a [`Difference`] differs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The live value is different, or is missing. At `/metadata/uid` or
    /// `/metadata/resourceVersion`, this means that the server will refuse the apply.
    Value,
    /// The value is the desired one, but the manager does not own it as it would after the apply.
    Ownership,
    /// The manager owns it and no longer wants it.
    Unwanted,
}
