//! Mappers that read the cache, or make mistakes.

use futures::channel::mpsc;
use kube_cache::{Object, Rule, testing::Fault};

use super::*;

/// All Deployments in the ConfigMap's namespace.
fn neighbours(
    deployments: &Reader<Deployment>,
    config_map: &ConfigMap,
) -> kube_cache::Result<Vec<ObjectRef<Deployment>>> {
    let nearby = deployments
        .query()
        .namespace(config_map.namespace().unwrap());
    Ok(nearby.objects()?.iter().map(Object::to_ref).collect())
}

/// One controller whose mapper returns the cache's error, and one whose mapper hides it in a text.
fn controllers(cluster: &Cluster) -> [Running; 2] {
    let [first, second] = [(); 2].map(|()| cluster.deployments.clone());
    let plain = move |settings: Arc<ConfigMap>| neighbours(&first, &settings);
    let hiding = move |settings: Arc<ConfigMap>| {
        neighbours(&second, &settings).map_err(|error| error.to_string())
    };
    [
        cluster
            .controller()
            .try_watches(&cluster.config_maps, plain),
        cluster
            .controller()
            .try_watches(&cluster.config_maps, hiding),
    ]
    .map(Running::idle)
}

fn label(server: &ApiServer, namespace: &str, tenant: &str) {
    let labels = json!({"metadata": {"labels": {"tenant": tenant}}});
    server.put(&object("v1", "Namespace", namespace, labels));
}

fn tenants(count: usize) -> ApiServer {
    let server = ApiServer::new();
    for namespace in (0..count).map(|index| format!("t{index}")) {
        label(&server, &namespace, "yes");
        server.put(&deployment(&format!("{namespace}/web"), json!({})));
        server.put(&config_map(&format!("{namespace}/settings"), json!({})));
    }
    server
}

async fn all_give(controllers: &[Running], expected: &[&str]) {
    sleep(seconds(600)).await;
    for running in controllers {
        let mut results = running.results().await;
        results.dedup();
        assert_eq!(results, expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_leaves_or_enters_the_selection_disturbs_no_other() {
    let builder = both_kinds().selected_namespaces("tenant=yes", Rule::new());
    let cluster = Cluster::start(tenants(20), builder).await;
    let controllers = controllers(&cluster);
    for running in &controllers {
        let mut results = running.results_after(seconds(60)).await;
        results.dedup();
        assert_eq!(results.len(), 20, "{results:?}");
    }
    label(&cluster.server, "t7", "no");
    all_give(&controllers, &[]).await;
    label(&cluster.server, "t7", "yes");
    all_give(&controllers, &["t7/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_namespace_or_the_primary_kind_that_is_removed_is_no_error() {
    let cluster = Cluster::start(tenants(2), both_kinds().namespaces(["t0", "t1"])).await;
    let controllers = controllers(&cluster);
    all_give(&controllers, &["t0/web", "t1/web"]).await;
    cluster.cache.remove_namespace("t1").await.unwrap();
    all_give(&controllers, &[]).await;
    cluster.cache.remove_kind("deployments").await.unwrap();
    cluster.server.put(&config_map("t0/more", json!({})));
    all_give(&controllers, &[]).await;
}

#[tokio::test(start_paused = true)]
async fn an_object_outside_the_primary_kinds_namespaces_concerns_nobody_unless_the_mapper_says() {
    let builder = Cache::builder()
        .kind(Kind::<Deployment>::new().namespaces(["t0"]))
        .kind(Kind::<ConfigMap>::new());
    let cluster = Cluster::start(tenants(2), builder).await;
    let [plain, _] = controllers(&cluster);
    all_give(&[plain], &["t0/web"]).await;

    // Settings that all tenants share, and a mapper that fails on them for another reason.
    let shared = |settings: Arc<ConfigMap>| match &*settings.name_any() {
        "shared" => Err(Broken),
        _ => Ok(None),
    };
    let running = Running::idle(
        cluster
            .controller()
            .try_watches(&cluster.config_maps, shared),
    );
    let running = running.settled().await;
    cluster.server.put(&config_map("t1/shared", json!({})));
    all_give(&[running], &["mapper shared: broken", "t0/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_tenant_in_which_the_mapper_may_not_read_has_no_other_reconciled_meanwhile() {
    let server = tenants(2);
    server.intercept(|request| {
        let is_refused = request.resource() == "deployments" && request.namespace() == "t1";
        is_refused.then(|| Fault::status(403))
    });
    let cluster = Cluster::start(server, both_kinds().namespaces(["t0", "t1"])).await;
    let controllers = controllers(&cluster);
    let reconciled = async |expected: &[&str]| {
        sleep(seconds(600)).await;
        for running in &controllers {
            let mut results = running.results().await;
            results.retain(|result| !result.starts_with("mapper"));
            results.dedup();
            assert_eq!(results, expected);
        }
    };
    reconciled(&["t0/web"]).await;
    cluster.server.put(&config_map("t1/more", json!({})));
    cluster.server.remove("configmaps", "t1", "settings");
    reconciled(&[]).await;
    cluster.server.clear_interceptors();
    // The version before the delete was never mapped, which costs one reconcile of all.
    reconciled(&["t0/web", "t1/web"]).await;
}

#[tokio::test(start_paused = true)]
async fn a_mapper_that_keeps_failing_loses_no_tenants_trigger() {
    for changes in [1, 40] {
        let cluster = Cluster::with(&["a/web"]).await;
        let odd = deployment("b/odd", json!({"status": {"replicas": "many"}}));
        cluster.server.put(&odd);
        let deployments = cluster.deployments.clone();
        let everyone = move |_: Arc<ConfigMap>| -> kube_cache::Result<Vec<_>> {
            let all = deployments.list()?;
            Ok(all.iter().map(|one| ObjectRef::from_obj(&**one)).collect())
        };
        let controller = cluster
            .controller()
            .try_watches(&cluster.config_maps, everyone);
        let running = Running::idle(controller).settled().await;

        // With 40 changes, each version is replaced before its first retry.
        for step in 0..40 {
            if step < changes {
                let settings = config_map("a/settings", aimed_at(&step.to_string()));
                cluster.server.put(&settings);
            }
            sleep(Duration::from_millis(200)).await;
        }
        let reconciles = |results: Vec<String>| results.iter().filter(|r| *r == "a/web").count();
        assert_eq!(reconciles(running.results().await), 1);
        let later = reconciles(running.results_after(seconds(60)).await);
        assert_eq!(later, usize::from(changes > 1));
        assert_eq!(running.results_after(seconds(600)).await, NOTHING);
    }
}

#[tokio::test(start_paused = true)]
async fn a_trigger_that_lacks_its_namespace_is_reported() {
    let cluster = Cluster::with(&["a/one", "a/two"]).await;
    let (outside, triggers) = mpsc::unbounded();
    let forgetful = |_| [ObjectRef::new("one"), ObjectRef::new("two").within("a")];
    let controller = cluster
        .controller()
        .watches(&cluster.config_maps, forgetful);
    let running = Running::idle(controller.reconcile_on(triggers));
    let running = running.settled().await;

    cluster.server.put(&config_map("a/settings", json!({})));
    assert_eq!(running.results().await, ["a/two", "no namespace one"]);
    outside.unbounded_send(ObjectRef::new("two")).unwrap();
    assert_eq!(running.results().await, ["no namespace two"]);
}
