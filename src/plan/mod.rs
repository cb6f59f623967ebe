//! Rules in, branches out. Nothing here talks to a server or reads a clock.

mod branches;
mod config;
mod coverage;
mod explain;
mod kind_config;
mod level;
mod local_field;
mod mistake;
mod namespaces;
mod rbac;
mod rights;
mod rule;
mod settings;
mod watch;

use std::collections::{BTreeMap, HashMap};

use kube::core::{ApiResource, GroupVersionKind, Version};

pub(crate) use self::{
    branches::{Branch, KindPlan},
    kind_config::KindConfig,
    level::Level,
    local_field::local_field,
    settings::{Filter, Settings},
    watch::WatchSpec,
};
pub use self::{
    config::Config,
    kind_config::Kind,
    mistake::{ConfigError, Mistake, Problem},
    namespaces::Namespaces,
    rbac::{Grantee, Rbac},
    rights::Right,
    rule::{Rule, Storage},
};
use self::{coverage::Coverage, watch::SingleWatch};
use crate::kind::{Naming, ServedKind};

type Labels = BTreeMap<String, String>;

/// The branches that a [`Config`] gives on one cluster.
///
/// It prints, for people, each branch with its settings and the level that each came from.
#[derive(Debug, Clone)]
pub struct Plan {
    config: Config,
    kinds: Vec<KindPlan>,
    warnings: Vec<String>,
}

impl Plan {
    /// `served` answers [`Config::kind_names`], with `None` for a kind that the server lacks.
    /// `namespaces` has the labels of every Namespace, once they are known.
    pub(crate) fn new(
        config: &Config,
        served: &[Option<ServedKind>],
        namespaces: Option<&BTreeMap<String, Labels>>,
    ) -> Result<Self, ConfigError> {
        let mut mistakes = config.mistakes();
        let mut first_names = HashMap::new();
        let mut kinds = Vec::with_capacity(config.kinds.len());
        for (index, kind) in config.kinds.iter().enumerate() {
            let served = served.get(index).and_then(Option::as_ref);
            let (coverage, resource) = cover(config, kind, served);
            let mut problems = Vec::new();
            if served.is_none() && !kind.optional {
                problems.push(Problem::UnknownKind);
            }
            if !coverage.namespaced && kind.level != Level::default() {
                problems.push(Problem::ClusterScoped);
            }
            if let Some(ServedKind { resource, .. }) = served {
                let name = kind.name.to_string();
                let first = first_names.entry((&resource.group, &resource.plural));
                let first = first.or_insert_with(|| name.clone());
                // The config has reported the same spelling given twice.
                problems.extend((*first != name).then(|| Problem::KindTwice(first.clone())));
            }
            let single_watch = SingleWatch::new(&coverage, &resource).map(|single| {
                problems.extend(single.server_only.into_iter().map(Problem::ServerOnlyField));
                single.spec
            });
            mistakes.extend(problems.into_iter().map(|problem| kind.mistake(problem)));
            kinds.push(KindPlan::new(&coverage, served, single_watch, namespaces));
        }
        ConfigError::unless_empty(mistakes)?;
        let warnings = explain::warnings(config, &kinds);
        Ok(Self {
            config: config.clone(),
            kinds,
            warnings,
        })
    }

    /// What is allowed but may not be meant, one sentence each.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// In the order of the config.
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

/// A kind that is not installed is taken to be namespaced, and its name to be `plural.group`, so
/// that its mistakes and its rights are known before it comes.
fn cover<'a>(
    config: &'a Config,
    kind: &'a KindConfig,
    served: Option<&ServedKind>,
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
    let namespaced = served.is_none_or(|served| served.namespaced);
    (Coverage::new(config, kind, namespaced), resource)
}

#[cfg(test)]
mod model_test;
#[cfg(test)]
mod tests;
