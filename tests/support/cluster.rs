//! Sets up namespaces, rights and custom resources on a real server.

use std::sync::atomic::{AtomicUsize, Ordering};

use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::Namespace;
use k8s_openapi::api::rbac::v1::{ClusterRole, ClusterRoleBinding, PolicyRule, Role, RoleBinding};
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::api::ApiResource;
use kube::core::GroupVersionKind;
use kube::{Api, ResourceExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, from_value, json};

use super::real_server::or_panic;
use super::{RealServer, User, eventually_async};

/// `prefix` with a number that no other call in this process gets.
pub fn unique(prefix: &str) -> String {
    static NEXT: AtomicUsize = AtomicUsize::new(0);
    format!("{prefix}-{}", NEXT.fetch_add(1, Ordering::Relaxed))
}

/// A rule for a resource written as `configmaps`, `deployments.apps` or `pods/status`.
pub fn policy_rule(resource: &str, verbs: &[&str]) -> PolicyRule {
    let (resource, group) = resource.split_once('.').unwrap_or((resource, ""));
    from_value(json!({"apiGroups": [group], "resources": [resource], "verbs": verbs})).unwrap()
}

/// A definition of `kind` in `group`, version `v1`, that takes any fields and has a status.
pub fn crd(group: &str, kind: &str, namespaced: bool) -> CustomResourceDefinition {
    let plural = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind)).plural;
    let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    from_value(json!({
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural},
            "scope": if namespaced { "Namespaced" } else { "Cluster" },
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "schema": {"openAPIV3Schema": schema},
                "subresources": {"status": {}},
            }],
        },
    }))
    .unwrap()
}

async fn create<K>(api: Api<K>, object: Value) -> K
where
    K: Clone + std::fmt::Debug + Serialize + DeserializeOwned,
{
    let object = from_value(object).unwrap();
    api.create(&Default::default(), &object).await.unwrap()
}

impl RealServer {
    /// Creates a namespace that no other test has, and returns its name.
    pub async fn namespace(&self, prefix: &str) -> String {
        let namespace = json!({"metadata": {"name": unique(prefix)}});
        let created = create::<Namespace>(Api::all(self.admin()), namespace).await;
        created.name_any()
    }

    /// Deletes a namespace for good. No controller runs, so the caller must delete its objects.
    pub async fn remove_namespace(&self, name: &str) {
        let namespaces = Api::<Namespace>::all(self.admin());
        namespaces.delete(name, &Default::default()).await.unwrap();
        let mut namespace = namespaces.get(name).await.unwrap();
        namespace.spec = Some(Default::default());
        namespaces
            .replace_subresource("finalize", name, &Default::default(), &namespace)
            .await
            .unwrap();
        assert!(namespaces.get_opt(name).await.unwrap().is_none());
    }

    /// Lets `user` list and watch `resources` in a namespace, or everywhere.
    pub async fn grant_watch(&self, user: &User, namespace: Option<&str>, resources: &[&str]) {
        let rule = |resource: &&str| policy_rule(resource, &["list", "watch"]);
        let rules: Vec<_> = resources.iter().map(rule).collect();
        self.grant(user, namespace, &rules).await;
    }

    /// Binds `user` to a new Role in a namespace, or a ClusterRole, and waits until it counts.
    pub async fn grant(&self, user: &User, namespace: Option<&str>, rules: &[PolicyRule]) {
        let name = unique(&user.name);
        let role = json!({"metadata": {"name": name}, "rules": rules});
        let binding = json!({
            "metadata": {"name": name},
            "subjects": [{"kind": "User", "name": user.name}],
            "roleRef": {
                "apiGroup": "rbac.authorization.k8s.io",
                "kind": if namespace.is_some() { "Role" } else { "ClusterRole" },
                "name": name,
            },
        });
        let admin = self.admin();
        if let Some(namespace) = namespace {
            create::<Role>(Api::namespaced(admin.clone(), namespace), role).await;
            create::<RoleBinding>(Api::namespaced(admin.clone(), namespace), binding).await;
        } else {
            create::<ClusterRole>(Api::all(admin.clone()), role).await;
            create::<ClusterRoleBinding>(Api::all(admin.clone()), binding).await;
        }
        // The authorizer learns of roles from a watch of its own.
        for rule in rules {
            let first = |list: &Option<Vec<String>>| list.iter().flatten().next().cloned();
            let review = json!({"spec": {"user": user.name, "resourceAttributes": {
                "namespace": namespace,
                "group": first(&rule.api_groups),
                "resource": first(&rule.resources),
                "name": first(&rule.resource_names),
                "verb": rule.verbs[0],
            }}});
            eventually_async("a granted right counts", async || {
                let reviews = Api::<SubjectAccessReview>::all(admin.clone());
                let answer = create(reviews, review.clone()).await;
                answer.status.is_some_and(|status| status.allowed)
            })
            .await;
        }
    }

    /// Installs `crd`, or updates it, and waits until it is served. Gives its first version.
    pub async fn install_crd(&self, crd: &CustomResourceDefinition) -> ApiResource {
        or_panic(self.inner.install_crds([crd]).await);
        let spec = &crd.spec;
        let kind = GroupVersionKind::gvk(&spec.group, &spec.versions[0].name, &spec.names.kind);
        ApiResource::from_gvk_with_plural(&kind, &spec.names.plural)
    }

    /// Deletes a custom resource's definition, and waits until it is gone with its objects.
    pub async fn remove_crd(&self, resource: &ApiResource) {
        let name = format!("{}.{}", resource.plural, resource.group);
        let crds = Api::<CustomResourceDefinition>::all(self.admin());
        crds.delete(&name, &Default::default()).await.unwrap();
        let is_gone = async || crds.get_opt(&name).await.unwrap().is_none();
        eventually_async("a definition is gone", is_gone).await;
    }
}
