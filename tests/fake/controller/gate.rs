//! What an object waits for.

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube_cache::{Limits, Rule, testing::Fault};

use super::*;

/// Answers requests for ConfigMaps in `namespace` with the fault.
fn break_config_maps(server: &ApiServer, namespace: &'static str, fault: Fault) {
    server.intercept(move |request| {
        (request.resource() == "configmaps" && request.namespace() == namespace)
            .then(|| fault.clone())
    });
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_namespace_holds_back_only_itself() {
    let server = server_with(&["a/web", "b/gone", "b/web"]);
    break_config_maps(&server, "b", Fault::status(403));
    let rig = Rig::start(server, both_kinds().namespaces(["a", "b"])).await;
    let controllers = [
        rig.controller().owns(&rig.reader),
        rig.controller().watches(&rig.reader, targets),
        rig.controller().reads(&rig.reader),
    ];
    let controllers = controllers.map(Running::idle);
    for running in &controllers {
        assert_eq!(running.results_after(seconds(60)).await, ["a/web"]);
    }
    rig.server.remove("deployments", "b", "gone");
    rig.server.clear_interceptors();
    for running in &controllers {
        assert_eq!(running.results_after(seconds(60)).await, ["b/web"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_namespace_that_a_kind_does_not_cover_waits_for_nothing() {
    let server = server_with(&["a/web", "b/web"]);
    server.forbid_kind("configmaps");
    let builder = Cache::builder()
        .kind(Kind::<Deployment>::new())
        .kind(Kind::<ConfigMap>::new().namespaces(["a"]));
    let rig = Rig::start(server, builder).await;
    let running = Running::idle(rig.controller().owns(&rig.reader));
    assert_eq!(running.results_after(seconds(60)).await, ["b/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_kind_holds_back_every_namespace() {
    let server = server_with(&["a/web", "b/web"]);
    server.forbid_kind("nodes");
    let rig = Rig::start(server, both_kinds().kind(Kind::<Node>::new())).await;
    let running = Running::idle(rig.controller().reads(&rig.cache.reader::<Node>().unwrap()));
    assert_eq!(running.results_after(seconds(60)).await, NOTHING);
    rig.server.allow_kind("nodes");
    assert_eq!(running.results_after(seconds(60)).await, ["a/web", "b/web"]);
}

async fn controller_of<K>(server: ApiServer, builder: Builder) -> (Rig, Running)
where
    K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
{
    let rig = Rig::start(server, builder).await;
    let controller = Controller::new(rig.cache.reader::<K>().unwrap());
    let running = Running::idle(controller.owns(&rig.reader));
    (rig, running)
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_object_waits_for_a_namespace_to_sync_or_fail() {
    let server = ApiServer::new();
    server.put(&object("v1", "Node", "node", json!({})));
    break_config_maps(&server, "a", Fault::delay(seconds(3)));
    break_config_maps(&server, "b", Fault::status(403));
    let builder = both_kinds()
        .namespaces(["a", "b"])
        .kind(Kind::<Node>::new());
    let (_cluster, running) = controller_of::<Node>(server, builder).await;
    assert_eq!(running.results_after(seconds(2)).await, NOTHING);
    assert_eq!(running.results_after(seconds(8)).await, ["node"]);
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_object_waits_for_a_cluster_wide_branch_that_fails() {
    let server = ApiServer::new();
    server.put(&object("v1", "Node", "node", json!({})));
    server.forbid_kind("configmaps");
    let (rig, running) =
        controller_of::<Node>(server, both_kinds().kind(Kind::<Node>::new())).await;
    assert_eq!(running.results_after(seconds(60)).await, NOTHING);
    rig.server.allow_kind("configmaps");
    assert_eq!(running.results_after(seconds(60)).await, ["node"]);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_waits_for_what_is_in_it() {
    let server = server_with(&["a/web", "b/web"]);
    break_config_maps(&server, "b", Fault::status(403));
    let builder = both_kinds()
        .namespaces(["a", "b"])
        .kind(Kind::<Namespace>::new());
    let (rig, running) = controller_of::<Namespace>(server, builder).await;
    assert_eq!(running.results_after(seconds(60)).await, ["a", "default"]);
    rig.server.clear_interceptors();
    assert_eq!(running.results_after(seconds(60)).await, ["b"]);
}

#[tokio::test(start_paused = true)]
async fn a_stale_kind_holds_back_only_past_the_limit() {
    let builder = both_kinds().limits(Limits::new().staleness(seconds(60)));
    let rig = Rig::start(server_with(&["a/web"]), builder).await;
    let running = Running::idle(rig.controller().reads(&rig.reader));
    let (running, server) = (running.settled().await, &rig.server);
    server.forbid_kind("configmaps");
    server.close_watches();

    server.put(&deployment("a/early", json!({})));
    assert_eq!(running.results_after(seconds(120)).await, ["a/early"]);
    server.put(&deployment("a/late", json!({})));
    assert_eq!(running.results_after(seconds(60)).await, NOTHING);
    server.allow_kind("configmaps");
    assert_eq!(running.results_after(seconds(60)).await, ["a/late"]);
}

#[tokio::test(start_paused = true)]
async fn a_primary_kind_that_inherits_the_default_labels_is_warned_of_once() {
    let warnings = async |rule| {
        let (log, _capturing) = crate::support::Log::capture();
        let builder = Cache::builder()
            .defaults(Rule::new().labels("managed-by=me"))
            .kind(Kind::<Deployment>::new().rule(rule))
            .kind(Kind::<ConfigMap>::new());
        let rig = Rig::start(ApiServer::new(), builder).await;
        let running = Running::idle(rig.controller().owns(&rig.reader));
        running.results().await;
        rig.cache.add_namespace("a", Rule::new()).await.unwrap();
        running.results().await;
        let log = log.text();
        log.matches("inherits the default label selector").count()
    };
    assert_eq!(warnings(Rule::new()).await, 1);
    assert_eq!(warnings(Rule::new().all_labels()).await, 0);
    assert_eq!(warnings(Rule::new().labels("managed-by=me")).await, 0);
}
