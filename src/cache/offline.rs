//! Plans a cache from its Rust types alone, without a server.

use std::any::TypeId;

use kube::{
    Resource,
    core::{ClusterResourceScope, NamespaceResourceScope},
};

use super::Builder;
use crate::{
    error::{ConfigError, Mistake, Problem, Result},
    plan::{Plan, Planner},
    syntax::kind::{KindName, Naming, ServedKind},
};

/// What discovery would say of the kind, if its type says all of that.
pub(super) fn declared<K: Resource + 'static>(name: &KindName) -> Option<ServedKind> {
    let scope = TypeId::of::<K::Scope>();
    let namespaced = scope == TypeId::of::<NamespaceResourceScope>();
    let has_scope = namespaced || scope == TypeId::of::<ClusterResourceScope>();
    match &name.0 {
        Naming::Exact(resource) if has_scope => Some(ServedKind {
            resource: resource.clone(),
            namespaced,
            watchable: true,
            aliases: Vec::new(),
        }),
        _ => None,
    }
}

impl Builder {
    /// The plan for a server that has each kind as its Rust type declares it. It sends no request,
    /// so a program can print its [roles](Plan::rbac) at build time, before its CRD is installed.
    ///
    /// Unlike [`plan`](Self::plan), it does not show which namespaces are selected.
    ///
    /// ```
    /// # use k8s_openapi::api::core::v1::ConfigMap;
    /// # use kube_cache::{Cache, Kind};
    /// let builder = Cache::builder().namespaces(["team-a"]).kind(Kind::<ConfigMap>::new());
    /// let rights = builder.plan_offline()?.rights();
    /// assert_eq!(rights[0].to_string(), "list and watch configmaps in the namespace team-a");
    /// # Ok::<(), kube_cache::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// [`Error::Config`](crate::Error::Config) if the config has mistakes, or has a kind that was
    /// not given to [`kind`](Self::kind) as a Rust type. Only a server knows such a kind's scope.
    pub fn plan_offline(&self) -> Result<Plan> {
        let (mut served, mut mistakes) = (Vec::new(), Vec::new());
        for name in self.config.kind_names() {
            let is_named = |kind: &&ServedKind| KindName::from(&kind.resource) == name;
            let kind = self.declared.iter().find(is_named);
            if kind.is_none() {
                let problem = Problem::WrongValue {
                    expected: "a Rust type given to Builder::kind, to plan without a server",
                    found: "only a name".to_owned(),
                };
                mistakes.push(Mistake::new(format_args!("kinds.{name}"), problem));
            }
            served.push(kind.cloned());
        }
        ConfigError::unless_empty(mistakes)?;
        let planner = Planner::new(self.config_for(&self.origins), &served);
        planner.check(None)?;
        Ok(planner.plan(None))
    }
}
