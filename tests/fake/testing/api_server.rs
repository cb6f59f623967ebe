//! What the in-process server has beyond the contract suite: its helpers, faults and clock.

use std::time::Duration;

use futures::{FutureExt, StreamExt};
use http_body_util::BodyExt;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{Api, DeleteParams, Patch};
use kube::client::Body;
use kube_cache::testing::{ApiServer, Fault};
use serde_json::{Value, json};
use tokio::time::{Instant, timeout};

use crate::support::crd;

const ALL: &str = "/api/v1/configmaps";
const WATCH: &str = "/api/v1/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=9000";

fn put(server: &ApiServer, namespace: &str, name: &str) -> Value {
    let metadata = json!({"namespace": namespace, "name": name});
    server.put(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))
}

async fn get(server: &ApiServer, uri: &str) -> kube::Result<http::Response<Body>> {
    let request = http::Request::get(uri).body(Body::empty()).unwrap();
    server.client().send(request).await
}

async fn open(server: &ApiServer, uri: &str) -> Body {
    get(server, uri).await.unwrap().into_body()
}

/// What a body gives within a second, and whether it then has `ended`, is `broken` or is `open`.
async fn drain(body: &mut Body) -> (String, &'static str) {
    let mut text = String::new();
    loop {
        match timeout(Duration::from_secs(1), body.frame()).await {
            Ok(Some(Ok(frame))) => text += str::from_utf8(frame.data_ref().unwrap()).unwrap(),
            Ok(Some(Err(_))) => return (text, "broken"),
            Ok(None) => return (text, "ended"),
            Err(_) => return (text, "open"),
        }
    }
}

#[test]
fn put_keeps_an_identity_unless_the_uid_differs() {
    let server = ApiServer::new();
    let first = put(&server, "team", "a");
    assert_eq!(put(&server, "team", "a"), first);
    let mut other = first.clone();
    other["metadata"]["uid"] = "other".into();
    let before = server.resource_version();
    assert_eq!(server.put(&other)["metadata"]["uid"], "other");
    assert_eq!(
        server.resource_version(),
        before + 2,
        "a delete and a create"
    );

    put(&server, "team-b", "a");
    assert!(server.remove("ns", "", "team"));
    assert_eq!(server.get("cm", "team", "a"), None);
    assert_eq!(server.objects("configmaps").len(), 1);
}

#[tokio::test(start_paused = true)]
async fn bookmarks_and_timeouts_follow_the_clock() {
    let (server, start) = (ApiServer::new(), Instant::now());
    let uri = "/api/v1/configmaps?watch=1&allowWatchBookmarks=true&timeoutSeconds=150";
    let lines = open(&server, uri).await.into_data_stream();
    assert_eq!(server.open_watches(), 1);
    let seconds = lines.map(|_| start.elapsed().as_secs()).collect::<Vec<_>>();
    let change = async {
        tokio::time::sleep(Duration::from_secs(90)).await;
        server.put(&crate::support::objects::config_map("a/x", "", ""));
    };
    let (seconds, ()) = tokio::join!(seconds, change);
    assert_eq!(
        (seconds, start.elapsed().as_secs()),
        (vec![90, 120, 148], 150)
    );
    assert_eq!(server.open_watches(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_fault_hits_only_the_chosen_requests() {
    let server = ApiServer::new();
    let fault = Fault::plain_text(429).retry_after(7);
    server.intercept_next(1, fault, |request| request.namespace() == "team");
    let team = "/api/v1/namespaces/team/configmaps";
    assert_eq!(get(&server, ALL).await.unwrap().status(), 200);
    let mut refused = get(&server, team).await.unwrap();
    assert_eq!(refused.status(), 429);
    assert_eq!(refused.headers()["retry-after"], "7");
    assert!(!drain(refused.body_mut()).await.0.starts_with('{'));
    assert_eq!(get(&server, team).await.unwrap().status(), 200);

    server.forbid_namespace("team");
    assert_eq!(get(&server, team).await.unwrap().status(), 403);
    server.allow_namespace("team");
    assert_eq!(get(&server, team).await.unwrap().status(), 200);
    assert_eq!(server.take_requests().len(), 5);
    assert!(server.requests().is_empty());
}

#[tokio::test(start_paused = true)]
async fn bodies_are_cut_stalled_split_and_added_to() {
    let server = ApiServer::new();
    put(&server, "team", "a");
    let (whole, _) = drain(&mut open(&server, ALL).await).await;
    let with = async |fault| {
        server.intercept_next(1, fault, |_| true);
        drain(&mut open(&server, ALL).await).await
    };
    for at in 0..whole.len() {
        assert_eq!(
            with(Fault::cut_after(at)).await,
            (whole[..at].into(), "broken")
        );
        assert_eq!(
            with(Fault::stall_after(at)).await,
            (whole[..at].into(), "open")
        );
    }
    assert_eq!(with(Fault::split_every(3)).await, (whole.clone(), "ended"));
    assert_eq!(
        with(Fault::extra_item("7")).await.0,
        whole.replace('[', "[7,")
    );
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_breaks_watches_and_hanging_requests() {
    let server = ApiServer::new();
    let mut watch = open(&server, WATCH).await;
    server.intercept_next(1, Fault::hang(), |_| true);
    let mut hanging = get(&server, ALL).boxed();
    assert!(timeout(Duration::from_secs(5), &mut hanging).await.is_err());
    put(&server, "team", "unread");
    server.disconnect();
    assert!(hanging.await.is_err());
    assert_eq!(drain(&mut watch).await, (String::new(), "broken"));
}

#[tokio::test(start_paused = true)]
async fn watches_pause_take_raw_bytes_and_close() {
    let server = ApiServer::new();
    let mut watch = open(&server, WATCH).await;
    server.pause_watches(true);
    server.send_to_watches("secrets", "not this");
    server.send_to_watches("configmaps", "raw");
    assert_eq!(drain(&mut watch).await, (String::new(), "open"));
    server.pause_watches(false);
    server.close_watches();
    assert_eq!(drain(&mut watch).await, ("raw".into(), "ended"));
}

#[tokio::test(start_paused = true)]
async fn after_a_restore_a_resumed_watch_misses_writes() {
    let server = ApiServer::new();
    let backup = server.snapshot();
    put(&server, "default", "phantom");
    let resume = format!("{WATCH}&resourceVersion={}", server.resource_version());
    server.restore(&backup);
    let mut watch = open(&server, &resume).await;
    server.send_bookmarks();
    put(&server, "default", "missed");
    assert_eq!(drain(&mut watch).await, (String::new(), "open"));
    put(&server, "default", "seen");
    assert!(drain(&mut watch).await.0.contains("seen"));
}

#[tokio::test(start_paused = true)]
async fn a_new_kind_refuses_its_first_watch_and_streaming_can_be_off() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let uri = "/apis/example.com/v1/widgets?watch=1&sendInitialEvents=true&resourceVersionMatch=NotOlderThan";
    assert_eq!(get(&server, uri).await.unwrap().status(), 429);
    server.set_streaming_lists(false);
    let (text, end) = drain(&mut open(&server, uri).await).await;
    let event: Value = serde_json::from_str(&text).unwrap();
    assert_eq!((&event["object"]["code"], end), (&json!(500), "ended"));
}

#[tokio::test]
async fn a_name_in_a_path_is_decoded() {
    let server = ApiServer::new();
    let role = json!({"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", "metadata": {"name": "system:a"}});
    server.put(&role);
    let uri = "/apis/rbac.authorization.k8s.io/v1/clusterroles/system%3Aa";
    assert_eq!(get(&server, uri).await.unwrap().status(), 200);
}

#[tokio::test]
async fn garbage_is_collected_only_on_request_and_at_once() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    let widget = server
        .put(&json!({"apiVersion": "example.com/v1", "kind": "Widget", "metadata": {"name": "a"}}));
    for owner in [widget, put(&server, "default", "b")] {
        let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
        let owner = json!({"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid});
        server.put(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "ownerReferences": [owner]}}));
    }
    let api = Api::<ConfigMap>::default_namespaced(server.client());
    assert!(
        api.delete("b", &DeleteParams::foreground())
            .await
            .unwrap()
            .is_right()
    );
    assert_eq!(server.objects("secrets").len(), 2);
    server.set_garbage_collection(true);
    assert_eq!(server.objects("secrets").len(), 1);
    server.remove("crd", "", "widgets.example.com");
    assert!(server.objects("secrets").is_empty());
}

#[tokio::test]
async fn an_object_that_it_could_not_read_back_is_refused() {
    let server = ApiServer::new();
    server.put(&crd("example.com", "Widget", true));
    for (depth, is_taken) in [(121, true), (122, false)] {
        let spec = (0..depth).fold(json!(1), |inner, _| json!({"a": inner}));
        let widget = json!({"metadata": {"generateName": "a"}, "spec": spec});
        let request = http::Request::post("/apis/example.com/v1/namespaces/default/widgets");
        let request = request.body(widget.to_string().into()).unwrap();
        assert_eq!(
            server.client().request_text(request).await.is_ok(),
            is_taken
        );
    }
    assert_eq!(server.objects("widgets").len(), 1);
}

/// Each member of an object is in turn replaced by each sort of value, in each sort of write.
#[tokio::test]
async fn no_write_makes_it_panic_or_quote_a_secret() {
    let server = ApiServer::new();
    server.set_garbage_collection(true);
    let client = server.client();
    let entry = json!({"operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:data": {}}});
    let metadata = json!({"name": "a", "finalizers": ["a/b"], "labels": {}, "ownerReferences": [], "managedFields": [entry]});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"a": ""}, "stringData": {"a": ""}});
    let places = "/kind /metadata /metadata/name /metadata/finalizers /metadata/labels /metadata/ownerReferences \
                  /metadata/managedFields /metadata/managedFields/0/fieldsV1 /data /data/a /stringData /stringData/a";
    let values = json!([null, 271828, "hunter2", ["hunter2"], [null], [{}], {"a": ["hunter2"]}, {"$patch": "hunter2"}]);
    let mut refusals = 0;
    for (place, value) in places.split(' ').flat_map(|place| {
        values
            .as_array()
            .unwrap()
            .iter()
            .map(move |value| (place, value))
    }) {
        for patch_type in [
            "",
            "merge-patch+json",
            "strategic-merge-patch+json",
            "apply-patch+yaml",
        ] {
            server.put(&secret);
            let mut body = secret.clone();
            if patch_type.starts_with("apply") && !place.contains("managedFields") {
                body["metadata"]["managedFields"].take();
            }
            *body.pointer_mut(place).unwrap() = value.clone();
            let request = http::Request::builder()
                .method(if patch_type.is_empty() {
                    "PUT"
                } else {
                    "PATCH"
                })
                .uri("/api/v1/namespaces/default/secrets/a?fieldManager=me")
                .header("content-type", format!("application/{patch_type}"));
            match client
                .request_text(request.body(body.to_string().into()).unwrap())
                .await
            {
                Ok(_) => {}
                Err(kube::Error::Api(status)) => {
                    let said = format!("{status:?}");
                    assert!(
                        !said.contains("hunter2") && !said.contains("271828"),
                        "{said}"
                    );
                    refusals += 1;
                }
                Err(error) => panic!("{body}: {error}"),
            }
        }
    }
    assert!(refusals > 200, "{refusals}");
}

#[tokio::test(start_paused = true)]
async fn an_object_that_was_put_changes_as_far_as_a_write_says() {
    let server = ApiServer::new();
    let metadata = json!({"namespace": "default", "name": "web"});
    let bare = json!({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": {"odd": 1}});
    let stored = || server.get("deployments", "default", "web").unwrap();
    let api = Api::<Deployment>::namespaced(server.client(), "default");
    let patch = async |patch: Value| {
        let (parameters, patch) = (Default::default(), Patch::Merge(patch));
        api.patch("web", &parameters, &patch).await.unwrap();
        stored()
    };
    let as_put = server.put(&bare);
    assert_eq!(patch(json!({})).await, as_put);
    let labelled = patch(json!({"metadata": {"labels": {"a": "b"}}})).await;
    assert_eq!(
        (&labelled["spec"], &labelled["metadata"]["generation"]),
        (&bare["spec"], &json!(1))
    );
    // That is also the default.
    let scaled = patch(json!({"spec": {"replicas": 1}})).await;
    assert_eq!(scaled["spec"], json!({"odd": 1, "replicas": 1}));

    for manager in ["a", "b"] {
        let mut managed = bare.clone();
        managed["metadata"]["managedFields"] = json!([{"manager": manager}]);
        server.put(&managed);
        assert_eq!(stored()["metadata"]["managedFields"][0]["manager"], manager);
    }
}

#[tokio::test(start_paused = true)]
async fn a_patch_that_doubles_an_object_again_and_again_is_refused() {
    let server = ApiServer::new();
    put(&server, "default", "a");
    let copy = |n| json!({"op": "copy", "from": "/metadata", "path": format!("/metadata/c{n}")});
    let steps = serde_json::from_value((0..64).map(copy).collect()).unwrap();
    let (api, patch) = (
        Api::<ConfigMap>::namespaced(server.client(), "default"),
        Patch::Json::<()>(steps),
    );
    let refusal = api
        .patch("a", &Default::default(), &patch)
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains("copies too much"), "{refusal}");
}
