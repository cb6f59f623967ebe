//! The operator on the in-process API server, with a paused clock.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::{apps::v1::Deployment, core::v1::Secret};
use kube::{
    Api, CustomResourceExt,
    api::{ApiResource, DynamicObject, Patch},
};
use kube_cache::{
    Cache,
    controller::Handle,
    manager::Manager,
    testing::{ApiServer, Fault},
};
use serde_json::{Value, json};
use tokio::sync::oneshot;

use crate::{
    NAME,
    app::App,
    children::{MANAGED_BY, SETTINGS_DIGEST},
    reconcile, setup,
};

const CHILDREN: [&str; 3] = ["deployments", "services", "secrets"];

/// The clock is paused, so this takes no real time, and ends only when all other work is done.
async fn settle() {
    tokio::time::sleep(Duration::from_secs(10)).await;
}

/// A server with the CRD, and with the tenant `shop`.
fn server() -> ApiServer {
    let server = ApiServer::new();
    server.put(&App::crd());
    put(&server, "Namespace", json!({"metadata": {"name": "home"}}));
    add_tenant(&server, "shop");
    server
}

fn put(server: &ApiServer, kind: &str, mut object: Value) {
    object["kind"] = kind.into();
    object["apiVersion"] = if kind == "App" {
        "example.com/v1"
    } else {
        "v1"
    }
    .into();
    server.put(&object);
}

fn add_tenant(server: &ApiServer, name: &str) {
    let metadata = json!({"name": name, "labels": {"example.com/tenant": "true"}});
    put(server, "Namespace", json!({"metadata": metadata}));
}

/// Adds the App `web`.
fn add_app(server: &ApiServer, namespace: &str, spec: Value) {
    let metadata = json!({"namespace": namespace, "name": "web"});
    put(server, "App", json!({"metadata": metadata, "spec": spec}));
}

/// The object `shop/web` of a kind, or null.
fn web(server: &ApiServer, kind: &str) -> Value {
    server.get(kind, "shop", "web").unwrap_or_default()
}

fn api<K: kube::Resource<DynamicType = ()>>(server: &ApiServer) -> Api<DynamicObject> {
    Api::namespaced_with(server.client(), "shop", &ApiResource::erase::<K>(&()))
}

/// Patches `shop/web`, and lets the operator react.
async fn edit<K: kube::Resource<DynamicType = ()>>(server: &ApiServer, patch: Value) {
    let (api, patch) = (api::<K>(server), Patch::Merge(patch));
    api.patch("web", &Default::default(), &patch).await.unwrap();
    settle().await;
}

async fn delete_app(server: &ApiServer) {
    let apps = api::<App>(server);
    apps.delete("web", &Default::default()).await.unwrap();
    settle().await;
}

/// The requests since the last call, other than for Leases and watches.
fn take_requests(server: &ApiServer) -> Vec<String> {
    let requests = server.take_requests().into_iter();
    requests
        .filter(|request| request.resource() != "leases" && request.verb() != "watch")
        .map(|request| format!("{} {}", request.verb(), request.resource()))
        .collect()
}

/// One replica of the operator.
struct Replica {
    cache: Cache,
    controller: Handle<App>,
}

impl Replica {
    async fn start(server: &ApiServer) -> Self {
        let manager = Manager::new(setup::cache("home")).client(server.client());
        let (started, replica) = oneshot::channel();
        tokio::spawn(
            manager
                .shutdown_on(std::future::pending())
                .run(async |setup| {
                    let (cache, controller) =
                        (setup.cache().clone(), setup::controller(setup.cache())?);
                    drop(started.send(Self {
                        cache,
                        controller: controller.handle(),
                    }));
                    reconcile::add(controller, setup);
                    Ok(())
                }),
        );
        settle().await;
        replica.await.unwrap()
    }
}

/// A server on which a replica has reconciled `shop/web`.
async fn running() -> (ApiServer, Replica) {
    let server = server();
    add_app(
        &server,
        "shop",
        json!({"image": "web:1", "replicas": 2, "port": 80}),
    );
    let replica = Replica::start(&server).await;
    (server, replica)
}

#[tokio::test(start_paused = true)]
async fn an_app_gets_its_children_and_is_ready_once_its_pods_are() {
    let (server, _replica) = running().await;
    let app = web(&server, "apps");
    assert_eq!(app["metadata"]["finalizers"], json!([reconcile::FINALIZER]));
    for kind in CHILDREN {
        let owner = &web(&server, kind)["metadata"]["ownerReferences"][0];
        assert_eq!(owner["uid"], app["metadata"]["uid"], "{kind}");
    }
    let status = json!({"observedGeneration": 1, "ready": false, "message": "rolling out"});
    assert_eq!(app["status"], status);

    let mut deployment = web(&server, "deployments");
    deployment["status"] = json!({"observedGeneration": 1, "replicas": 2, "updatedReplicas": 2, "availableReplicas": 2});
    server.put(&deployment);
    settle().await;
    assert_eq!(web(&server, "apps")["status"]["ready"], true);

    edit::<App>(&server, json!({"spec": {"image": "web:2"}})).await;
    let status = json!({"observedGeneration": 2, "ready": false, "message": "rolling out"});
    assert_eq!(web(&server, "apps")["status"], status);
}

#[tokio::test(start_paused = true)]
async fn a_namespace_is_served_only_once_it_is_a_tenant() {
    let (server, _replica) = running().await;
    add_app(&server, "blog", json!({"image": "web:1"}));
    settle().await;
    assert_eq!(server.get("deployments", "blog", "web"), None);
    add_tenant(&server, "blog");
    settle().await;
    assert!(server.get("deployments", "blog", "web").is_some());
}

#[tokio::test(start_paused = true)]
async fn children_are_repaired_and_removed_when_no_longer_wanted() {
    let (server, _replica) = running().await;
    let damage = json!({"metadata": {"labels": null}, "spec": {"replicas": 7}});
    edit::<Deployment>(&server, damage).await;
    assert_eq!(web(&server, "deployments")["spec"]["replicas"], 2);
    assert!(server.remove("services", "shop", "web"));
    settle().await;
    assert_eq!(web(&server, "services")["spec"]["ports"][0]["port"], 80);

    edit::<App>(&server, json!({"spec": {"port": null}})).await;
    assert_eq!(web(&server, "services"), Value::Null);
    edit::<App>(&server, json!({"spec": {"port": 81}})).await;
    assert_eq!(web(&server, "services")["spec"]["ports"][0]["port"], 81);
}

#[tokio::test(start_paused = true)]
async fn the_named_config_map_is_awaited_and_followed_without_a_request() {
    let server = server();
    add_app(
        &server,
        "shop",
        json!({"image": "web:1", "configMap": "settings"}),
    );
    let replica = Replica::start(&server).await;
    let message = &web(&server, "apps")["status"]["message"];
    assert_eq!(message, "waiting for the ConfigMap settings");
    assert_eq!(web(&server, "deployments"), Value::Null);

    let digest_after = async |name: &str, colour: &str| {
        let metadata = json!({"namespace": "shop", "name": name});
        put(
            &server,
            "ConfigMap",
            json!({"metadata": metadata, "data": {"COLOUR": colour}}),
        );
        settle().await;
        let pod = &web(&server, "deployments")["spec"]["template"];
        pod["metadata"]["annotations"][SETTINGS_DIGEST]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let blue = digest_after("settings", "blue").await;
    assert_ne!(digest_after("settings", "red").await, blue);
    let reconciles = replica.controller.stats().succeeded;
    digest_after("unrelated", "red").await;
    assert_eq!(replica.controller.stats().succeeded, reconciles);
    assert!(!take_requests(&server).contains(&"get configmaps".to_owned()));
}

#[tokio::test(start_paused = true)]
async fn the_password_is_made_once_and_stays() {
    let (server, _replica) = running().await;
    let secret = web(&server, "secrets");
    let password = secret["data"]["PASSWORD"].as_str().unwrap();
    assert_eq!(BASE64_STANDARD.decode(password).unwrap().len(), 32);
    edit::<App>(&server, json!({"spec": {"image": "web:2"}})).await;
    assert_eq!(web(&server, "secrets"), secret);

    // A repair of the label writes the Secret, and leaves the password as someone has set it.
    let rotated = json!({"PASSWORD": BASE64_STANDARD.encode("rotated")});
    edit::<Secret>(
        &server,
        json!({"metadata": {"labels": null}, "data": rotated}),
    )
    .await;
    let repaired = web(&server, "secrets");
    assert_eq!(repaired["metadata"]["labels"], secret["metadata"]["labels"]);
    assert_eq!(repaired["data"], rotated);
}

#[tokio::test(start_paused = true)]
async fn someone_elses_object_is_neither_taken_over_nor_deleted() {
    let server = server();
    // It has the label, so that the operator's cache holds it.
    let metadata = json!({"namespace": "shop", "name": "web", "labels": {MANAGED_BY: NAME}});
    put(&server, "Secret", json!({"metadata": metadata}));
    let theirs = web(&server, "secrets");
    add_app(&server, "shop", json!({"image": "web:1"}));
    let _replica = Replica::start(&server).await;
    let message = web(&server, "apps")["status"]["message"].to_string();
    assert!(message.contains("is not ours"), "{message}");

    delete_app(&server).await;
    assert_eq!(web(&server, "apps"), Value::Null);
    assert_eq!(web(&server, "secrets"), theirs);
}

#[tokio::test(start_paused = true)]
async fn a_status_says_nothing_of_other_tenants() {
    let (server, _replica) = running().await;
    add_tenant(&server, "blog");
    server.intercept(|request| {
        (request.verb() == "patch" && request.resource() == "services").then(|| Fault::status(403))
    });
    edit::<App>(&server, json!({"spec": {"port": 81}})).await;
    let message = || web(&server, "apps")["status"]["message"].clone();
    assert_eq!(message(), "the server refused services shop/web (HTTP 403)");

    server.clear_interceptors();
    server.intercept(|request| (request.resource() == "configmaps").then(|| Fault::status(500)));
    // A name that the cached client leaves to the server.
    edit::<App>(&server, json!({"spec": {"configMap": "blog/settings"}})).await;
    assert_eq!(message(), "the operator has failed, and will try again");
}

#[tokio::test(start_paused = true)]
async fn a_deleted_app_stays_until_retries_have_removed_its_children() {
    let (server, replica) = running().await;
    server.intercept(|request| {
        (request.verb() == "delete" && request.resource() == "secrets").then(|| Fault::status(403))
    });
    delete_app(&server).await;
    assert!(web(&server, "apps").is_object());
    assert!(replica.controller.stats().retries > 0);

    server.clear_interceptors();
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(web(&server, "apps"), Value::Null);
    assert_eq!(CHILDREN.map(|kind| web(&server, kind).is_null()), [true; 3]);
}

#[tokio::test(start_paused = true)]
async fn an_orphaning_delete_leaves_the_children() {
    let (server, _replica) = running().await;
    // A real server adds this finalizer itself, and its garbage collector removes it later.
    let finalizers = json!({"finalizers": [reconcile::FINALIZER, "orphan"]});
    edit::<App>(&server, json!({"metadata": finalizers})).await;
    delete_app(&server).await;
    assert_eq!(
        web(&server, "apps")["metadata"]["finalizers"],
        json!(["orphan"])
    );
    assert_eq!(
        CHILDREN.map(|kind| web(&server, kind).is_object()),
        [true; 3]
    );
}

#[tokio::test(start_paused = true)]
async fn a_standby_takes_over_with_only_the_probes_that_show_it_has_caught_up() {
    let (server, leader) = running().await;
    let standby = Replica::start(&server).await;
    assert_eq!(standby.controller.stats().succeeded, 0);

    take_requests(&server);
    leader.cache.leave().await.unwrap();
    settle().await;
    assert_eq!(standby.controller.stats().succeeded, 1);
    let mut requests = server.take_requests();
    requests.retain(|request| request.resource() != "leases" && request.verb() != "watch");
    assert_eq!(requests.len(), 2 * standby.cache.health().kinds.len());
    assert!(
        requests
            .iter()
            .all(|request| request.parameter("limit").as_deref() == Some("1"))
    );
}

#[tokio::test(start_paused = true)]
async fn readiness_needs_the_namespaces_but_not_every_tenant() {
    let server = server();
    add_tenant(&server, "blog");
    server.forbid_namespace("blog");
    server.forbid_kind("namespaces");
    let replica = Replica::start(&server).await;
    assert!(!replica.cache.health().is_serving());

    server.allow_kind("namespaces");
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert!(replica.cache.health().is_serving());
}
