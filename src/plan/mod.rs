//! Turns a config into branches, and into the rights that they need. Nothing here talks to a server
//! or reads a clock.

mod branches;
mod coverage;
mod explain;
mod field;
mod flow_schema;
mod local_field;
mod patterns;
mod planner;
mod rbac;
mod rights;
mod settings;
mod watch;

use std::collections::BTreeMap;

use kube::core::{ApiResource, GroupVersionKind, Version};

use self::coverage::Coverage;
pub(crate) use self::{
    branches::{Branch, KindPlan, NamespacePlan},
    field::field_of,
    local_field::local_field,
    patterns::{Inventory, UnavailableGroup},
    planner::Planner,
    settings::{Filter, Periods, Settings},
    watch::WatchSpec,
};
pub use self::{
    rbac::{Grantee, Rbac},
    rights::Right,
};
use crate::{
    config::{Config, KindConfig, Labels},
    syntax::kind::{Naming, ServedKind},
};

pub(crate) type NamespaceLabels = BTreeMap<String, Labels>;

/// The branches that a [`Config`] gives on one cluster. [`Builder::plan`](crate::Builder::plan) and
/// [`Cache::plan`](crate::Cache::plan) return it.
///
/// Printing it shows each branch with its settings, and the rule that each setting came from.
///
/// A branch that depends on labels of Namespaces which are not known yet, or on a replica's share,
/// is printed with the word `possibly`.
///
/// ```
/// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
/// # use example::*; run(async |server, cache| {
/// let plan = cache.plan();
/// assert!(plan.to_string().starts_with("pods (v1 Pod)"));
/// assert!(plan.warnings().is_empty());
/// # Ok(()) });
/// ```
#[derive(Debug, Clone)]
pub struct Plan {
    config: Config,
    kinds: Vec<KindPlan>,
    warnings: Vec<String>,
    watches_namespaces: bool,
}

impl Plan {
    #[cfg(test)]
    pub(crate) fn new(
        config: &Config,
        served: &[Option<ServedKind>],
        namespaces: Option<&NamespaceLabels>,
    ) -> Result<Self, crate::error::ConfigError> {
        let planner = Planner::new(config.clone(), served);
        planner.check(None)?;
        Ok(planner.plan(namespaces))
    }

    /// Returns a sentence for each thing in the config that is allowed but may not be meant, such
    /// as a kind that is cached in no namespace.
    ///
    /// It also warns if [`narrow_to`](Config::narrow_to) lists a namespace that nothing covers.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// In the order of the config.
    #[cfg(test)]
    pub(crate) fn kinds(&self) -> &[KindPlan] {
        &self.kinds
    }

    fn coverages(&self) -> impl Iterator<Item = (&KindPlan, Coverage<'_>, ApiResource)> {
        self.kinds
            .iter()
            .zip(&self.config.kinds)
            .map(|(plan, kind)| {
                let (coverage, resource) = cover(&self.config, kind, plan.served.as_ref());
                (plan, coverage, resource)
            })
    }
}

/// Returns a kind's coverage and its resource. A kind that is not installed is taken to be
/// namespaced, and its name to be `plural.group`, so that its mistakes and its rights are known
/// before it comes.
fn cover<'a>(
    config: &'a Config,
    kind: &'a KindConfig,
    served: Option<&'a ServedKind>,
) -> (Coverage<'a>, ApiResource) {
    let resource = match (served, &kind.name.0) {
        (Some(ServedKind { resource, .. }), _) | (None, Naming::Exact(resource)) => {
            resource.clone()
        }
        (None, Naming::Text(text)) => {
            let (plural, rest) = text.split_once('.').unwrap_or((text, ""));
            let is_version = |text| !matches!(Version::parse(text), Version::Nonconformant(_));
            let versioned = rest
                .split_once('.')
                .filter(|(version, _)| is_version(version));
            let (version, group) = versioned.unwrap_or(("", rest));
            ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, version, ""), plural)
        }
    };
    (Coverage::new(config, kind, served), resource)
}

#[cfg(test)]
mod model_test;
#[cfg(test)]
mod tests;
