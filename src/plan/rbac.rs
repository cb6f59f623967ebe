//! Roles and bindings that grant a plan's rights.

use k8s_openapi::api::rbac::v1::{
    ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding, RoleRef, Subject,
};
use kube::core::ObjectMeta;
use serde_json::{Value, json};

use super::{Plan, Right};

const GROUP: &str = "rbac.authorization.k8s.io";

/// Whom [`Plan::rbac`] grants rights to.
#[derive(Debug, Clone, PartialEq)]
pub struct Grantee(pub(super) Subject);

impl Grantee {
    /// A user, by the name that the server knows.
    pub fn user(name: impl Into<String>) -> Self {
        Self(Subject {
            kind: "User".into(),
            api_group: Some(GROUP.into()),
            name: name.into(),
            namespace: None,
        })
    }

    /// A service account.
    pub fn service_account(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self(Subject {
            kind: "ServiceAccount".into(),
            api_group: None,
            name: name.into(),
            namespace: Some(namespace.into()),
        })
    }
}

/// The roles that a plan needs, each with its binding. [`Plan::rbac`] makes them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Rbac {
    cluster: Option<(ClusterRole, ClusterRoleBinding)>,
    namespaced: Vec<(Role, RoleBinding)>,
}

impl Rbac {
    /// The cluster-wide rights, if any are needed.
    pub fn cluster_role(&self) -> Option<&(ClusterRole, ClusterRoleBinding)> {
        self.cluster.as_ref()
    }

    /// One role for each namespace that needs more than the cluster role gives.
    pub fn roles(&self) -> &[(Role, RoleBinding)] {
        &self.namespaced
    }

    /// Every role, each followed by its binding, as JSON to print or apply. [`Plan::rbac_with`] has
    /// an example.
    pub fn manifests(&self) -> Vec<Value> {
        let (cluster, namespaced) = (self.cluster.iter(), self.namespaced.iter());
        let cluster = cluster.flat_map(|(role, binding)| [json!(role), json!(binding)]);
        let namespaced = namespaced.flat_map(|(role, binding)| [json!(role), json!(binding)]);
        cluster.chain(namespaced).collect()
    }
}

impl Plan {
    /// Returns roles and bindings, all called `name`, that give `grantee` exactly the
    /// [`rights`](Self::rights). They do not include the rights that your own writes need.
    ///
    /// ```
    /// # mod example { include!(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doc/example.rs")); }
    /// # use example::*; run(async |server, cache| {
    /// let rbac = cache.plan().rbac("my-controller", &Grantee::service_account("my-system", "controller"));
    /// let (role, _binding) = rbac.cluster_role().unwrap();
    /// assert_eq!(role.rules.as_ref().unwrap()[0].verbs, ["list", "watch"]);
    /// # Ok(()) });
    /// ```
    pub fn rbac(&self, name: &str, grantee: &Grantee) -> Rbac {
        self.rbac_with(name, grantee, [])
    }

    /// Like [`rbac`](Self::rbac), but the roles also give `more`: the rights that your own requests
    /// need, such as a reconciler's writes.
    ///
    /// ```
    /// # use k8s_openapi::api::{apps::v1::Deployment, core::v1::Service};
    /// # use kube_cache::{Cache, Grantee, Kind, Right};
    /// let plan = Cache::builder().kind(Kind::<Deployment>::new()).plan_offline()?;
    /// let writes = [
    ///     Right::new::<Deployment>(&["patch"]).subresource("status"),
    ///     Right::new::<Service>(&["get", "create", "patch"]).within("my-system"),
    /// ];
    /// let grantee = Grantee::service_account("my-system", "my-controller");
    /// for manifest in plan.rbac_with("my-controller", &grantee, writes).manifests() {
    ///     println!("---\n{manifest:#}");
    /// }
    /// # Ok::<(), kube_cache::Error>(())
    /// ```
    // The `api_group` of a `RoleRef` is an `Option` only in some versions of the API.
    #[allow(clippy::useless_conversion)]
    pub fn rbac_with(
        &self,
        name: &str,
        grantee: &Grantee,
        more: impl IntoIterator<Item = Right>,
    ) -> Rbac {
        let mut all = self.rights();
        all.extend(more);
        all.sort_by(|a, b| a.namespace().cmp(&b.namespace()));
        let role_ref = |kind: &str| RoleRef {
            api_group: GROUP.to_owned().into(),
            kind: kind.into(),
            name: name.into(),
        };
        let mut rbac = Rbac::default();
        for rights in all.chunk_by(|a, b| a.namespace() == b.namespace()) {
            let namespace = rights[0].namespace().map(str::to_owned);
            let metadata = ObjectMeta {
                name: Some(name.into()),
                namespace,
                ..ObjectMeta::default()
            };
            let rules = Some(rights.iter().map(policy_rule).collect());
            let subjects = Some(vec![grantee.0.clone()]);
            if metadata.namespace.is_some() {
                let binding = RoleBinding {
                    metadata: metadata.clone(),
                    role_ref: role_ref("Role"),
                    subjects,
                };
                rbac.namespaced.push((Role { metadata, rules }, binding));
            } else {
                let binding = ClusterRoleBinding {
                    metadata: metadata.clone(),
                    role_ref: role_ref("ClusterRole"),
                    subjects,
                };
                rbac.cluster = Some((
                    ClusterRole {
                        metadata,
                        rules,
                        aggregation_rule: None,
                    },
                    binding,
                ));
            }
        }
        rbac
    }
}

fn policy_rule(right: &Right) -> PolicyRule {
    PolicyRule {
        api_groups: Some(vec![right.group().into()]),
        resources: Some(vec![right.resource().into()]),
        resource_names: (!right.names().is_empty()).then(|| right.names().to_vec()),
        verbs: right.verbs().iter().map(|&verb| verb.into()).collect(),
        ..PolicyRule::default()
    }
}
