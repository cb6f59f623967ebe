//! What leads to a reconcile, and what does not.

use futures::channel::mpsc;
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::{
    Api,
    api::PartialObjectMeta,
    core::{ApiResource, DynamicObject},
};
use kube_cache::{Rule, controller::Predicate};

use super::*;

#[tokio::test(start_paused = true)]
async fn a_late_controller_reconciles_each_object_and_change_without_a_request() {
    let rig = Rig::with(&["a/web", "b/web"]).await;
    sleep(seconds(1)).await;
    rig.server.take_requests();
    let running = Running::idle(rig.controller().owns(&rig.reader));
    assert_eq!(running.results().await, ["a/web", "b/web"]);

    let server = &rig.server;
    server.put(&deployment("a/web", json!({"status": {"replicas": 1}})));
    server.put(&deployment("a/db", json!({})));
    server.remove("deployments", "b", "web");
    assert_eq!(running.results().await, ["a/db", "a/web"]);
    assert_eq!(server.requests().len(), 0);
}

#[tokio::test(start_paused = true)]
async fn old_and_new_owners_are_reconciled_without_a_decode() {
    let rig = Rig::with(&["a/one", "a/two", "b/one"]).await;
    let running = Running::idle(rig.controller().owns(&rig.reader));
    let (running, server) = (running.settled().await, &rig.server);

    server.put(&config_map("a/child", of_deployment("one")));
    assert_eq!(running.results().await, ["a/one"]);
    let in_another_version = owned_by("apps/v1beta2", "Deployment", "two");
    server.put(&config_map("a/child", in_another_version));
    assert_eq!(running.results().await, ["a/one", "a/two"]);
    server.remove("configmaps", "a", "child");
    assert_eq!(running.results().await, ["a/two"]);

    server.put(&config_map("a/x", owned_by("x.io/v1", "Deployment", "one")));
    server.put(&config_map("a/y", owned_by("apps/v1", "DaemonSet", "one")));
    server.put(&config_map("a/z", of_deployment("missing")));
    assert_eq!(running.results().await, NOTHING);
    let health = rig.cache.health();
    assert_eq!(
        (&*health.kinds[1].kind, health.kinds[1].misses),
        ("configmaps", 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_cluster_scoped_owner_is_found_from_any_namespace() {
    let server = ApiServer::new();
    server.put(&object("v1", "Node", "node", json!({})));
    let rig = Rig::start(server, both_kinds().kind(Kind::<Node>::new())).await;
    let nodes = rig.cache.reader::<Node>().unwrap();
    let running = Running::idle(Controller::new(nodes).owns(&rig.reader));
    let running = running.settled().await;
    for id in ["a/child", "b/child"] {
        rig.server
            .put(&config_map(id, owned_by("v1", "Node", "node")));
    }
    let results = running.results().await;
    assert!(
        !results.is_empty() && results.iter().all(|id| id == "node"),
        "{results:?}"
    );
}

#[tokio::test(start_paused = true)]
async fn a_mapper_sees_the_old_version_and_the_new() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let running = Running::idle(rig.controller().watches(&rig.reader, targets));
    let (running, server) = (running.settled().await, &rig.server);

    server.put(&config_map("a/settings", aimed_at("one")));
    assert_eq!(running.results().await, ["a/one"]);
    server.put(&config_map("a/settings", aimed_at("two")));
    assert_eq!(running.results().await, ["a/one", "a/two"]);
    server.remove("configmaps", "a", "settings");
    assert_eq!(running.results().await, ["a/two"]);
}

#[tokio::test(start_paused = true)]
async fn outside_triggers_name_one_object_or_all() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let ((one, ones), (all, alls)) = (mpsc::unbounded(), mpsc::unbounded());
    let controller = rig.controller().reconcile_on(ones).reconcile_all_on(alls);
    let running = Running::idle(controller).settled().await;

    for name in ["two", "missing"] {
        one.unbounded_send(ObjectRef::new(name).within("a"))
            .unwrap();
    }
    assert_eq!(running.results().await, ["a/two"]);
    drop(one);
    all.unbounded_send(()).unwrap();
    assert_eq!(running.results().await, ["a/one", "a/two"]);
}

#[tokio::test(start_paused = true)]
async fn triggers_come_from_several_caches() {
    let rig = Rig::with(&["a/web"]).await;
    let metadata = Cache::builder().kind(Kind::<Secret>::new().rule(Rule::new().metadata_only()));
    let metadata = metadata.start(rig.server.client()).await.unwrap();
    let secrets = metadata.reader::<PartialObjectMeta<Secret>>().unwrap();
    let running = Running::idle(rig.controller().owns(secrets))
        .settled()
        .await;

    drop(metadata);
    rig.server
        .put(&object("v1", "Secret", "a/key", of_deployment("web")));
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn the_primary_kind_may_be_dynamic() {
    let rig = Rig::with(&["a/web"]).await;
    let reader: Reader<DynamicObject> = rig.cache.dynamic("deploy").unwrap();
    let controller = Controller::new_with(reader, ApiResource::erase::<Deployment>(&()));
    let running = Running::idle(controller.owns(&rig.reader)).settled().await;
    rig.server.put(&config_map("a/child", of_deployment("web")));
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn each_predicate_passes_its_own_change_and_one_of_the_finalizers() {
    let changes = [
        json!({"spec": {"replicas": 2}}),
        json!({"metadata": {"labels": {"a": "b"}}}),
        json!({"metadata": {"annotations": {"a": "b"}}}),
        json!({"metadata": {"finalizers": ["a.io/b"]}}),
        json!({"status": {"replicas": 2}}),
    ];
    let has_status =
        |_: &_, new: &kube_cache::Object<Deployment>| new.decode().unwrap().status.is_some();
    let cases = [
        // The server counts a Deployment's annotations towards its generation.
        (Predicate::generation(), vec![0, 2, 3]),
        (Predicate::labels(), vec![1, 3]),
        (Predicate::annotations(), vec![2, 3]),
        (Predicate::finalizers(), vec![3]),
        (Predicate::function(has_status), vec![3, 4]),
        (
            Predicate::labels().or(Predicate::annotations()),
            vec![1, 2, 3],
        ),
    ];
    for (predicate, expected) in cases {
        let (name, rig) = (format!("{predicate:?}"), Rig::with(&["a/web"]).await);
        let running = Running::idle(Controller::new(rig.deployments().when(predicate)));
        let running = running.settled().await;
        let (mut web, mut passed) = (deployment("a/web", json!({})), Vec::new());
        for (index, change) in changes.iter().enumerate() {
            json_patch::merge(&mut web, change);
            rig.server.put(&web);
            passed.extend(running.results().await.iter().map(|_| index));
        }
        assert_eq!(passed, expected, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn no_predicate_swallows_a_resync_a_recreation_or_a_deletion_timestamp() {
    let builder = both_kinds().defaults(Rule::new().resync(seconds(100)));
    let rig = Rig::start(server_with(&["a/web"]), builder).await;
    let never = rig.deployments().when(Predicate::function(|_, _| false));
    let (running, server) = (
        Running::idle(Controller::new(never)).settled().await,
        &rig.server,
    );
    assert_eq!(running.results_after(seconds(120)).await, ["a/web"]);

    // The cache learns of the new uid from a relist alone.
    server.pause_watches(true);
    server.remove("deployments", "a", "web");
    server.put(&deployment(
        "a/web",
        json!({"metadata": {"finalizers": ["a.io/b"]}}),
    ));
    rig.deployments().refresh(None).await.unwrap();
    assert_eq!(running.results_after(seconds(1)).await, ["a/web"]);
    server.pause_watches(false);

    let api = Api::<Deployment>::namespaced(server.client(), "a");
    api.delete("web", &Default::default()).await.unwrap();
    assert_eq!(running.results().await, ["a/web"]);
}

#[tokio::test(start_paused = true)]
async fn a_child_passes_when_it_changes_owner_or_has_no_generation() {
    let rig = Rig::with(&["a/one", "a/two"]).await;
    let owning = |predicate| Running::idle(rig.controller().owns(rig.reader.when(predicate)));
    let mut child = rig.server.put(&config_map("a/child", of_deployment("one")));
    let by_labels = owning(Predicate::labels()).settled().await;
    let by_generation = owning(Predicate::generation()).settled().await;

    child["data"] = json!({"a": "b"});
    rig.server.put(&child);
    assert_eq!(by_labels.results().await, NOTHING);
    assert_eq!(by_generation.results().await, ["a/one"]);
    rig.server.put(&config_map("a/child", of_deployment("two")));
    assert_eq!(by_labels.results().await, ["a/one", "a/two"]);
}

#[tokio::test(start_paused = true)]
async fn a_change_that_is_undone_passes_if_a_reconcile_read_it() {
    let rig = Rig::with(&["a/first", "a/second"]).await;
    let (server, read) = (&rig.server, Arc::new(Mutex::new(Vec::new())));
    let reconcile = |object: Arc<Deployment>, read: Arc<Mutex<Vec<_>>>| {
        read.lock().push((object.name_any(), object.labels().len()));
        async { Ok(Action::await_change()) }
    };
    let controller = Controller::new(rig.deployments().when(Predicate::labels())).concurrency(1);
    let mut results =
        Box::pin(controller.run(reconcile, |_, _, _| Action::await_change(), read.clone()));
    results.next().await.unwrap().unwrap();
    let done = read.lock().pop().unwrap().0;
    let waiting = if done == "first" { "second" } else { "first" };
    let label = async |labels: Value| {
        server.put(&deployment(
            &format!("a/{waiting}"),
            json!({"metadata": {"labels": labels}}),
        ));
        sleep(seconds(1)).await;
    };

    // So far behind that the two updates merge into one, in which the labels are the same.
    for replicas in 0..1500 {
        server.put(&deployment(
            &format!("a/{done}"),
            json!({"status": {"replicas": replicas}}),
        ));
    }
    label(json!({"a": "b"})).await;
    assert!(futures::poll!(results.next()).is_pending());
    label(json!({})).await;
    Running::of(results).results().await;
    assert_eq!(
        *read.lock(),
        [(waiting.to_owned(), 1), (waiting.to_owned(), 0)]
    );
}
