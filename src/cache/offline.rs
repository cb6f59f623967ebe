//! Plans a cache from its Rust types alone, without a server.

use super::Builder;
use crate::{
    error::{ConfigError, Mistake, Problem, Result},
    plan::{Plan, Planner},
};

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
        for kind in self.config.kinds.iter().chain(&self.config.patterns) {
            let (name, kind) = (&kind.name, kind.rust_type.declared.as_ref());
            if kind.is_none() {
                let problem = Problem::WrongValue {
                    expected: "a kind that is given as a Rust type, to plan without a server",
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
