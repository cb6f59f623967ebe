//! The FlowSchema that keeps a replica's Leases out of the queue of its lists.

use serde_json::{Value, json};

use super::{Grantee, Plan};

impl Plan {
    /// Returns a FlowSchema called `name`, as JSON to print or apply, or `None` if the cache has no
    /// replicas. It gives `grantee`'s requests for Leases the priority level `leader-election`, so
    /// that the server never queues them behind lists.
    ///
    /// ```
    /// # use kube_cache::{Cache, Grantee, Replicas};
    /// let builder = Cache::builder().replicas(Replicas::elect("my-system", "my-controller"));
    /// let grantee = Grantee::service_account("my-system", "my-controller");
    /// let schema = builder.plan_offline()?.flow_schema("my-controller", &grantee).unwrap();
    /// assert_eq!(schema["spec"]["priorityLevelConfiguration"]["name"], "leader-election");
    /// # Ok::<(), kube_cache::Error>(())
    /// ```
    pub fn flow_schema(&self, name: &str, grantee: &Grantee) -> Option<Value> {
        let (group, Grantee(who)) = (self.config.group.as_ref()?, grantee);
        let subject = match &who.namespace {
            Some(namespace) => json!({
                "kind": "ServiceAccount",
                "serviceAccount": {"namespace": namespace, "name": who.name},
            }),
            None => json!({"kind": "User", "user": {"name": who.name}}),
        };
        let rights = group.rights();
        let verbs = Vec::from_iter(rights.iter().flat_map(|right| right.verbs()));
        let leases = json!({
            "apiGroups": ["coordination.k8s.io"],
            "resources": ["leases"],
            "namespaces": [group.namespace],
            "verbs": verbs,
        });
        Some(json!({
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": name},
            "spec": {
                "priorityLevelConfiguration": {"name": "leader-election"},
                // That of the server's own FlowSchema for the Leases in kube-system.
                "matchingPrecedence": 200,
                "distinguisherMethod": {"type": "ByUser"},
                "rules": [{"subjects": [subject], "resourceRules": [leases]}],
            },
        }))
    }
}
