//! The least rights that a plan needs.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use kube::{Resource, core::ApiResource};

use super::{
    Plan, WatchSpec,
    watch::{Asks, SingleWatch},
};
use crate::config::Group;

/// The right to use some verbs on one resource, in one namespace or in the whole cluster. Those of a
/// plan are `list` and `watch`, except on the Leases of replicas.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Right {
    namespace: Option<String>,
    group: String,
    resource: String,
    names: Vec<String>,
    verbs: &'static [&'static str],
}

impl Right {
    /// The API group; empty for the core group.
    pub fn group(&self) -> &str {
        &self.group
    }

    /// The plural name of the resource.
    pub fn resource(&self) -> &str {
        &self.resource
    }

    /// The namespace, or `None` for the whole cluster.
    pub fn namespace(&self) -> Option<&str> {
        self.namespace.as_deref()
    }

    /// The objects that it may be limited to. Empty stands for all, as in `resourceNames`.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The verbs.
    pub fn verbs(&self) -> &[&str] {
        self.verbs
    }
}

/// Rights of your own, for [`Plan::rbac_with`], which has an example.
impl Right {
    /// The right to use `verbs` on every object of the kind `K`, in the whole cluster.
    pub fn new<K: Resource<DynamicType = ()>>(verbs: &'static [&'static str]) -> Self {
        Self {
            namespace: None,
            group: K::group(&()).into_owned(),
            resource: K::plural(&()).into_owned(),
            names: Vec::new(),
            verbs,
        }
    }

    /// The same verbs on a subresource, such as `status`, and not on the object itself.
    /// [`resource`](Self::resource) then has the form `deployments/status`.
    #[must_use]
    pub fn subresource(mut self, name: &str) -> Self {
        self.resource = format!("{}/{name}", self.resource);
        self
    }

    /// The same right in one namespace only.
    #[must_use]
    pub fn within(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }
}

impl fmt::Display for Right {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.verbs {
            [most @ .., last] if !most.is_empty() => write!(f, "{} and {last}", most.join(", "))?,
            one => f.write_str(&one.concat())?,
        }
        write!(f, " {}", self.resource)?;
        if !self.group.is_empty() {
            write!(f, ".{}", self.group)?;
        }
        if !self.names.is_empty() {
            write!(f, " named {}", self.names.join(", "))?;
        }
        match &self.namespace {
            Some(namespace) => write!(f, " in the namespace {namespace}"),
            None => f.write_str(" cluster-wide"),
        }
    }
}

impl Group {
    pub(super) fn rights(&self) -> Vec<Right> {
        let right = |verbs, names| Right {
            namespace: Some(self.namespace.clone()),
            group: "coordination.k8s.io".into(),
            resource: "leases".into(),
            names,
            verbs,
        };
        if self.is_sharded {
            return vec![right(
                &["get", "list", "create", "update", "delete"],
                Vec::new(),
            )];
        }
        // RBAC cannot limit `create` to a name.
        let own = vec![self.name.clone()];
        vec![
            right(&["create"], Vec::new()),
            right(&["get", "update"], own),
        ]
    }
}

/// The objects that a right is limited to. `None` stands for all of them.
type Names = Option<BTreeSet<String>>;

impl Plan {
    /// The rights that the cache needs, and none that another of them includes. Cluster-wide ones
    /// come first, and the rest by namespace.
    ///
    /// They hold however Namespaces are labelled later, so a selection needs cluster-wide rights
    /// unless the config is narrowed. Optional kinds that are not installed yet are included. A
    /// pattern has the rights of the kinds that it matches now, and no wildcard.
    pub fn rights(&self) -> Vec<Right> {
        let mut needed = BTreeMap::<(Option<&str>, String, String), Names>::new();
        let mut need = |namespace, group: &str, resource: &str, names: Names| {
            let known = needed.entry((namespace, group.into(), resource.into()));
            let known = known.or_insert(Some(BTreeSet::new()));
            match (known.as_mut(), names) {
                (Some(known), Some(names)) => known.extend(names),
                _ => *known = None,
            }
        };
        if self.watches_namespaces {
            need(None, "", "namespaces", None);
        }
        for (namespace, resource, watch) in self.watches() {
            need(namespace, &resource.group, &resource.plural, watch.names);
        }

        let not_included =
            |((namespace, group, resource), names): (&(Option<&str>, String, String), &Names)| {
                let wider =
                    namespace.and_then(|_| needed.get(&(None, group.clone(), resource.clone())));
                let names = match (names, wider) {
                    (_, Some(None)) => return None,
                    (Some(names), Some(Some(wider))) if names.is_subset(wider) => return None,
                    (Some(names), Some(Some(wider))) => names.difference(wider).cloned().collect(),
                    (names, _) => names.iter().flatten().cloned().collect(),
                };
                let namespace = namespace.map(str::to_owned);
                Some(Right {
                    namespace,
                    group: group.clone(),
                    resource: resource.clone(),
                    names,
                    verbs: &["list", "watch"],
                })
            };
        let mut rights: Vec<_> = needed.iter().filter_map(not_included).collect();
        rights.extend(self.config.group.iter().flat_map(|group| group.rights()));
        rights.sort_by(|a, b| a.namespace.cmp(&b.namespace));
        rights
    }

    /// Every watch that the plan's kinds have or may come to have, each with its namespace.
    pub(crate) fn watches(&self) -> Vec<(Option<&str>, ApiResource, WatchSpec)> {
        let mut watches = Vec::new();
        for (plan, coverage, resource) in self.coverages() {
            // A kind that is installed later always has a group. If its name leaves that out, its
            // rights cannot be known.
            if plan.served.is_none() && resource.group.is_empty() {
                continue;
            }
            let single = SingleWatch::new(&Asks::of_kind(&coverage), &resource);
            for scope in coverage.all_possible_scopes() {
                if single.is_some() && !scope.namespace.is_some_and(|n| coverage.is_tenant(n)) {
                    continue;
                }
                let watch = WatchSpec::new(&coverage, scope, scope.namespace.is_none());
                watches.push((scope.namespace, resource.clone(), watch));
            }
            watches.extend(single.map(|single| (None, resource, single.spec)));
        }
        watches
    }
}
