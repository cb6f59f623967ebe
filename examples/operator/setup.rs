//! What the operator caches, what triggers it, and the rights that it needs.

use std::time::Duration;

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret, Service},
};
use kube_cache::{
    Builder, Cache, Grantee, Kind, Rbac, Replicas, Result, Right, Rule,
    controller::{Controller, Predicate},
};

use crate::{NAME, app::App, children::MANAGED_BY};

/// The label that makes a namespace a tenant.
const TENANTS: &str = "example.com/tenant=true";

/// `home` is the operator's own namespace.
pub fn cache(home: &str) -> Builder {
    Cache::builder()
        .selected_namespaces(TENANTS, Rule::new())
        .defaults(Rule::new().labels(format!("{MANAGED_BY}={NAME}")))
        .kind(Kind::<Deployment>::new())
        .kind(Kind::<Service>::new())
        .kind(Kind::<Secret>::new())
        // Tenants write these two kinds themselves, without the operator's label.
        .kind(Kind::<App>::new().rule(Rule::new().all_labels()))
        .kind(Kind::<ConfigMap>::new().rule(Rule::new().all_labels()))
        .replicas(Replicas::elect(home, NAME))
}

pub fn controller(cache: &Cache) -> Result<Controller<App>> {
    // The predicate keeps the operator's own status updates from triggering it.
    let apps = cache.reader::<App>()?.when(Predicate::generation());
    Ok(Controller::new(apps)
        .owns(cache.reader::<Deployment>()?)
        .owns(cache.reader::<Service>()?)
        .owns(cache.reader::<Secret>()?)
        // An App waits until ConfigMaps have synced, and runs again when the one that it read changes.
        .reads(&cache.reader::<ConfigMap>()?)
        .track_reads()
        .timeout(Duration::from_secs(120)))
}

/// The cache's rights, and those for the reconciler's own requests.
pub fn rights(home: &str) -> Result<Rbac> {
    // An apply that makes an object needs `create`. `get` is for when the cache cannot answer.
    const CHILD: &[&str] = &["get", "create", "patch", "delete"];
    let own = [
        Right::new::<App>(&["get", "patch"]),
        Right::new::<App>(&["patch"]).subresource("status"),
        Right::new::<ConfigMap>(&["get"]),
        Right::new::<Deployment>(CHILD),
        Right::new::<Service>(CHILD),
        Right::new::<Secret>(CHILD),
    ];
    let account = Grantee::service_account(home, NAME);
    Ok(cache(home).plan_offline()?.rbac_with(NAME, &account, own))
}
