//! What an object waits for.

use k8s_openapi::api::core::v1::{Namespace, Node};
use kube_cache::{Rule, testing::Fault};

use super::*;
use crate::support::caches::assert_is;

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
async fn a_stale_kind_holds_back_the_objects_that_need_it() {
    let rig = Rig::with(&["a/web", "a/db"]).await;
    let declared = Running::idle(rig.controller().reads(&rig.reader));
    let (tracked, _) = rig.tracking(async |object, reader, _| {
        if object.name_any() == "web" {
            reader.get("b", "password").unwrap();
        }
    });
    let (declared, tracked) = (declared.settled().await, tracked.settled().await);
    rig.server.forbid_kind("configmaps");
    rig.server.close_watches();
    sleep(seconds(5)).await;

    for id in ["a/web", "a/db"] {
        rig.server
            .put(&deployment(id, json!({"spec": {"replicas": 2}})));
    }
    assert_eq!(declared.results_after(seconds(120)).await, NOTHING);
    assert_eq!(tracked.results().await, ["a/db"]);
    assert!(declared.failures.lock()[0].contains("forbidden"));
    rig.server.allow_kind("configmaps");
    assert_eq!(declared.results_after(seconds(60)).await, ["a/db", "a/web"]);
    assert_eq!(tracked.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn by_default_a_reader_gives_no_object_that_has_been_stale_for_five_minutes() {
    let rig = Rig::with(&[]).await;
    rig.server.forbid_kind("configmaps");
    rig.server.close_watches();
    sleep(seconds(295)).await;
    assert!(rig.reader.get("a", "x").is_ok());
    sleep(seconds(10)).await;
    assert_is!(
        rig.reader.get("a", "x"),
        Err(kube_cache::Error::TooStale { .. })
    );
}

#[tokio::test(start_paused = true)]
async fn a_forbidden_primary_kind_is_reported_for_as_long_as_it_lasts() {
    let server = server_with(&["a/web"]);
    server.forbid_kind("deployments.apps");
    let rig = Rig::start(server, both_kinds()).await;
    let running = Running::idle(rig.controller());
    assert_eq!(running.results_after(seconds(80)).await, NOTHING);
    rig.server.allow_kind("deployments.apps");
    assert_eq!(running.results_after(seconds(30)).await, ["a/web"]);
    let failures = std::mem::take(&mut *running.failures.lock());
    assert!(failures.len() >= 3 && failures[0].contains("list and watch deployments.apps"));
    sleep(seconds(600)).await;
    assert_eq!(*running.failures.lock(), NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_version_that_a_write_has_replaced_is_not_handed_out_however_late_the_watch_is() {
    for lateness in [60, 3600] {
        let rig = Rig::with(&[]).await;
        rig.server.put(&config_map("a/x", data("dirty")));
        let (api, seen) = (rig.api.clone(), Arc::new(Mutex::new(Vec::new())));
        let (server, log) = (rig.server.clone(), seen.clone());
        let _running = Running::with(Controller::new(&rig.reader), move |object| {
            let (api, is_dirty) = (
                api.clone(),
                object.data.as_ref().unwrap()["value"] == "dirty",
            );
            log.lock().push(is_dirty);
            if is_dirty {
                server.pause_watches(true);
            }
            async move {
                let clean = kube::api::Patch::Merge(data("clean"));
                api.patch("x", &Default::default(), &clean).await.unwrap();
                Ok(Action::requeue(seconds(1)))
            }
        });
        sleep(seconds(lateness)).await;
        rig.server.pause_watches(false);
        sleep(seconds(120)).await;
        assert_eq!(seen.lock().iter().filter(|is_dirty| **is_dirty).count(), 1);
        assert_eq!(seen.lock().last(), Some(&false));
    }
}

#[tokio::test(start_paused = true)]
async fn an_object_that_leaves_the_scope_with_a_finalizer_is_reported() {
    let server = ApiServer::new();
    let put = |id, app: Option<&str>, finalizers: &[&str]| {
        let labels = app.map(|app| json!({"app": app}));
        server.put(&deployment(
            id,
            json!({"metadata": {"labels": labels, "finalizers": finalizers}}),
        ));
    };
    for id in ["a/unlabelled", "a/resliced", "a/deleted", "b/dropped"] {
        put(id, Some("web"), &["example.com/x"]);
    }
    put("b/plain", Some("web"), &[]);
    let builder = both_kinds()
        .namespaces(["a", "b"])
        .defaults(Rule::new().labels("app"));
    let rig = Rig::synced(server.clone(), builder).await;
    let slice = rig.deployments().matching("app=web").unwrap();
    let running = Running::idle(Controller::new(slice)).settled().await;

    put("a/unlabelled", None, &["example.com/x"]);
    put("a/resliced", Some("db"), &["example.com/x"]);
    rig.cache.remove_namespace("b").await.unwrap();
    let api = kube::Api::<Deployment>::namespaced(server.client(), "a");
    api.delete("deleted", &Default::default()).await.unwrap();
    let release = kube::api::Patch::Merge(json!({"metadata": {"finalizers": null}}));
    api.patch("deleted", &Default::default(), &release)
        .await
        .unwrap();
    let mut results = running.results().await;
    results.retain(|result| result.starts_with("left"));
    let left = |name| format!(r#"left {name} with ["example.com/x"]"#);
    assert_eq!(results, ["dropped", "resliced", "unlabelled"].map(left));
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

#[tokio::test(start_paused = true)]
async fn a_write_that_a_restore_has_undone_is_not_waited_for() {
    let rig = Rig::with(&[]).await;
    rig.server.put(&config_map("a/x", data("first")));
    let running = Running::idle(Controller::new(&rig.reader)).settled().await;
    let snapshot = rig.server.snapshot();
    rig.server.pause_watches(true);
    for value in ["1", "2", "3"] {
        super::loops::set(&rig.api, "x", "value", value).await;
    }
    rig.server.restore(&snapshot);
    rig.server.pause_watches(false);
    rig.server.put(&config_map("a/x", data("edited")));
    rig.cache.refresh().await.unwrap();
    assert_eq!(running.results_after(seconds(11)).await, ["a/x"]);
}
