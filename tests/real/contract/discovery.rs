//! Discovery, plain and aggregated.

use kube::client::Body;
use serde_json::{Value, json};

use super::{Answer, Server, Subject, on_both};
use crate::support::{RealServer, eventually_async};

on_both!(shared:
    the_aggregated_form_comes_if_it_is_accepted,
    an_unchanged_document_gives_304,
    a_new_kind_changes_the_document_and_its_tag,
);

fn aggregated_type(version: &str) -> String {
    format!("application/json;g=apidiscovery.k8s.io;v={version};as=APIGroupDiscoveryList")
}

impl Subject {
    /// The version of aggregated discovery that the server has.
    fn discovery_version(&self) -> &'static str {
        match self.server {
            Server::Real(real) if real.minor_version() < 30 => "v2beta1",
            _ => "v2",
        }
    }

    /// Asks as a client of any server does, and names the document that it has by its tag.
    async fn aggregated(&self, path: &str, tag: &str) -> Answer {
        let accept = ["v2", "v2beta1"].map(aggregated_type).join(",") + ",application/json";
        let request = http::Request::get(path).header("accept", accept);
        let request = request.header("if-none-match", tag).body(Body::empty());
        self.exchange(request.unwrap()).await
    }
}

fn tag(answer: &Answer) -> &str {
    answer.headers["etag"].to_str().unwrap()
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn group<'a>(document: &'a Value, name: &Value) -> Option<&'a Value> {
    each(&document["items"]).find(|group| group["metadata"]["name"] == *name)
}

async fn the_aggregated_form_comes_if_it_is_accepted(s: Subject) {
    let version = s.discovery_version();
    let (known, unknown) = (aggregated_type(version), aggregated_type("v9"));
    let reordered =
        format!("application/json;as=APIGroupDiscoveryList;v={version};g=apidiscovery.k8s.io");
    for (path, plain) in [("/api", "APIVersions"), ("/apis", "APIGroupList")] {
        for accept in [
            &known,
            &reordered,
            &format!("application/json,{unknown},{known}"),
        ] {
            let answer = s.get_as(path, accept).await;
            assert_eq!(answer.headers["content-type"], known, "{accept}");
            assert_eq!(answer.json["kind"], "APIGroupDiscoveryList");
            let api_version = format!("apidiscovery.k8s.io/{version}");
            assert_eq!(answer.json["apiVersion"], api_version);
            let has_core = group(&answer.json, &Value::Null).is_some();
            let has_apps = group(&answer.json, &json!("apps")).is_some();
            assert_eq!((has_core, has_apps), (path == "/api", path == "/apis"));
        }
        for accept in [
            "application/json".to_owned(),
            format!("{unknown},application/json"),
        ] {
            assert_eq!(s.get_as(path, &accept).await.ok()["kind"], plain);
        }
    }
    let one_version = s.aggregated("/apis/apps/v1", "").await.ok();
    assert_eq!(one_version["kind"], "APIResourceList");
}

async fn an_unchanged_document_gives_304(s: Subject) {
    for path in ["/api", "/apis"] {
        // Other tests install kinds, so the document may change between two requests.
        eventually_async("the document stays as it is", async || {
            let first = s.aggregated(path, "\"other\"").await;
            assert_eq!(first.code, 200);
            let second = s.aggregated(path, tag(&first)).await;
            let is_same = tag(&second) == tag(&first);
            assert_eq!(second.code, if is_same { 304 } else { 200 });
            assert_eq!(second.text.is_empty(), is_same);
            is_same
        })
        .await;
    }
}

async fn a_new_kind_changes_the_document_and_its_tag(s: Subject) {
    let before = s.aggregated("/apis", "").await;
    let name = json!(s.install_widgets(false).await);
    let mut version = Value::Null;
    eventually_async("the kind is in the document", async || {
        let after = s.aggregated("/apis", tag(&before)).await;
        version = group(&after.json, &name).map_or(Value::Null, |g| g["versions"][0].clone());
        version["freshness"] == "Current"
    })
    .await;
    assert_eq!(version["version"], "v1");
    let mut widgets = version["resources"][0].take();
    let verbs = widgets["verbs"].as_array_mut().unwrap();
    verbs.sort_by_key(Value::to_string);
    let kind = json!({"group": name, "version": "v1", "kind": "Widget"});
    let expected = json!({
        "resource": "widgets",
        "responseKind": kind,
        "scope": "Cluster",
        "singularResource": "widget",
        "shortNames": ["wi"],
        "verbs": ["create", "delete", "deletecollection", "get", "list", "patch", "update", "watch"],
        "subresources": [
            {"subresource": "status", "responseKind": kind, "verbs": ["get", "patch", "update"]},
        ],
    });
    assert_eq!(widgets, expected);
}

#[tokio::test]
async fn built_in_kinds_are_aggregated_alike() {
    let real = Subject::real(RealServer::shared().await).await;
    let ours = Subject::in_process().await;
    let mut compared = 0;
    for path in ["/api", "/apis"] {
        let theirs = real.aggregated(path, "").await.ok();
        for mine in each(&ours.aggregated(path, "").await.ok()["items"]) {
            let same = group(&theirs, &mine["metadata"]["name"]).unwrap();
            let (mine, same) = (&mine["versions"][0], &same["versions"][0]);
            assert_eq!(mine["version"], same["version"]);
            assert_eq!(mine["freshness"], same["freshness"]);
            for resource in each(&mine["resources"]) {
                let name = &resource["resource"];
                let same = each(&same["resources"]).find(|r| r["resource"] == *name);
                for key in ["responseKind", "scope", "singularResource", "shortNames"] {
                    assert_eq!(resource[key], same.unwrap()[key], "{name}: {key}");
                }
                compared += 1;
            }
        }
    }
    assert!(compared > 30);
}

/// Checks the in-process server's whole table of kinds.
#[tokio::test]
async fn built_in_kinds_are_described_alike() {
    let real = Subject::real(RealServer::shared().await).await;
    let ours = Subject::in_process().await;
    let groups = ours.get("/apis").await.ok();
    let groups = groups["groups"].as_array().unwrap().iter();
    let paths = groups.map(|group| {
        let api_version = group["preferredVersion"]["groupVersion"].as_str();
        format!("/apis/{}", api_version.unwrap())
    });
    let mut compared = 0;
    for path in paths.chain(["/api/v1".into()]) {
        let resources = async |s: &Subject| {
            let found = s.get(&path).await.ok();
            found["resources"].as_array().unwrap().clone()
        };
        let (theirs, mine) = (resources(&real).await, resources(&ours).await);
        for resource in &mine {
            let name = resource["name"].as_str().unwrap();
            let same = theirs.iter().find(|r| r["name"] == name).expect(name);
            for key in ["kind", "singularName", "namespaced", "shortNames"] {
                assert_eq!(resource[key], same[key], "{name}: {key}");
            }
            let has_status =
                |all: &[Value]| all.iter().any(|r| r["name"] == format!("{name}/status"));
            assert_eq!(has_status(&mine), has_status(&theirs), "{name}");
            compared += 1;
        }
    }
    assert!(compared > 40);
}
