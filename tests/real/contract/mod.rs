//! One suite for two servers: what passes here, the in-process server does as the real one does.
//!
//! The tests speak raw JSON, so that no client smooths over a difference.

mod apply;
mod discovery;
mod events;
mod garbage;
mod lists;
mod operator;
mod patches;
mod random;
mod samples;
mod watches;
mod writes;

use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt};
use http::Method;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition;
use kube::{Client, ResourceExt};
use kube_cache::testing::ApiServer;
use serde_json::{Value, json};

use crate::support::{RealServer, crd, eventually_async, unique, within};

const METADATA: &str = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1";
const METADATA_LIST: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const MERGE: &str = "application/merge-patch+json";
const STRATEGIC: &str = "application/strategic-merge-patch+json";
const APPLY: &str = "application/apply-patch+yaml";

/// Makes two tests of each function that takes a [`Subject`], on the real server that is named.
macro_rules! on_both {
    ($real:ident: $($test:ident),+ $(,)?) => {$(
        mod $test {
            use crate::{contract::Subject, support::RealServer};

            #[tokio::test]
            async fn real() {
                super::$test(Subject::real(RealServer::$real().await).await).await;
            }

            #[tokio::test(start_paused = true)]
            async fn in_process() {
                let subject = Subject::in_process().await;
                if let crate::contract::Server::InProcess(server) = &subject.server {
                    server.set_garbage_collection(stringify!($real) == "shared_with_collector");
                }
                super::$test(subject).await;
            }
        }
    )+};
}
use on_both;

enum Server {
    Real(&'static RealServer),
    InProcess(ApiServer),
}

/// A server under test, and a namespace of the test's own.
struct Subject {
    server: Server,
    client: Client,
    namespace: String,
}

struct Answer {
    code: u16,
    headers: http::HeaderMap,
    text: String,
    /// Null if the text is no JSON.
    json: Value,
}

impl Answer {
    #[track_caller]
    fn ok(self) -> Value {
        assert!(self.code < 300, "{}: {}", self.code, self.text);
        self.json
    }

    /// The status and reason of a failure.
    fn refusal(&self) -> (u16, &str) {
        (self.code, self.json["reason"].as_str().unwrap_or_default())
    }
}

struct Watch(BoxStream<'static, std::io::Result<String>>);

impl Watch {
    /// The next event of any type, or `None` at the end.
    async fn next(&mut self) -> Option<Value> {
        let line = within("a watch event", self.0.next()).await?;
        Some(serde_json::from_str(&line.unwrap()).unwrap())
    }

    /// The object of the next event, which must have this type.
    async fn expect(&mut self, event_type: &str) -> Value {
        let mut event = self.next().await.expect("the watch goes on");
        assert_eq!(event["type"], event_type, "{event}");
        event["object"].take()
    }
}

fn version(object: &Value) -> u64 {
    let version = object["metadata"]["resourceVersion"].as_str();
    version.unwrap().parse().unwrap()
}

fn names(list: &Value) -> Vec<&str> {
    let items = list["items"].as_array().unwrap().iter();
    items
        .map(|o| o["metadata"]["name"].as_str().unwrap())
        .collect()
}

fn encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

impl Subject {
    async fn real(server: &'static RealServer) -> Self {
        Self::new(server.admin(), Server::Real(server)).await
    }

    async fn in_process() -> Self {
        let server = ApiServer::new();
        Self::new(server.client(), Server::InProcess(server)).await
    }

    async fn new(client: Client, server: Server) -> Self {
        let namespace = unique("contract");
        let object = json!({"metadata": {"name": namespace}});
        let subject = Self {
            server,
            client,
            namespace,
        };
        subject.post("/api/v1/namespaces", object).await.ok();
        subject
    }

    /// The path of a core kind in the test's namespace.
    fn path(&self, resource: &str) -> String {
        format!("/api/v1/namespaces/{}/{resource}", self.namespace)
    }

    async fn send(&self, method: Method, uri: &str, header: (&str, &str), body: Value) -> Answer {
        let body = if body.is_null() {
            String::new()
        } else {
            body.to_string()
        };
        let request = http::Request::builder().method(method).uri(uri);
        let request = request
            .header(header.0, header.1)
            .body(body.into_bytes().into());
        self.exchange(request.unwrap()).await
    }

    async fn exchange(&self, request: http::Request<kube::client::Body>) -> Answer {
        let response = self.client.send(request).await.unwrap();
        let (code, headers) = (response.status().as_u16(), response.headers().clone());
        let body = response.into_body().collect_bytes().await.unwrap();
        let text = String::from_utf8(body.into()).unwrap();
        let json = serde_json::from_str(&text).unwrap_or_default();
        Answer {
            code,
            headers,
            text,
            json,
        }
    }

    async fn get_as(&self, uri: &str, accept: &str) -> Answer {
        self.send(Method::GET, uri, ("accept", accept), Value::Null)
            .await
    }

    async fn get(&self, uri: &str) -> Answer {
        self.get_as(uri, "application/json").await
    }

    async fn write(&self, method: Method, uri: &str, body: Value) -> Answer {
        self.send(method, uri, ("content-type", "application/json"), body)
            .await
    }

    async fn post(&self, uri: &str, body: Value) -> Answer {
        self.write(Method::POST, uri, body).await
    }

    async fn delete(&self, uri: &str) -> Answer {
        self.write(Method::DELETE, uri, Value::Null).await
    }

    async fn merge(&self, uri: &str, patch: Value) -> Answer {
        self.send(Method::PATCH, uri, ("content-type", MERGE), patch)
            .await
    }

    async fn strategic(&self, uri: &str, patch: Value) -> Answer {
        self.send(Method::PATCH, uri, ("content-type", STRATEGIC), patch)
            .await
    }

    async fn json_patch(&self, uri: &str, steps: Value) -> Answer {
        let header = ("content-type", "application/json-patch+json");
        self.send(Method::PATCH, uri, header, steps).await
    }

    /// More of the query may follow the `manager`.
    async fn apply(&self, uri: &str, manager: &str, config: Value) -> Answer {
        let uri = format!("{uri}?fieldManager={manager}");
        self.send(Method::PATCH, &uri, ("content-type", APPLY), config)
            .await
    }

    async fn config_map(&self, name: &str, labels: Value) -> Value {
        let object = json!({"metadata": {"name": name, "labels": labels}, "data": {"k": "v"}});
        self.post(&self.path("configmaps"), object).await.ok()
    }

    async fn watch_as(&self, uri: &str, accept: &str) -> Watch {
        let request = http::Request::get(uri).header("accept", accept);
        let body = self
            .client
            .request_stream(request.body(Vec::new()).unwrap());
        Watch(body.await.unwrap().lines().boxed())
    }

    async fn watch(&self, uri: &str) -> Watch {
        self.watch_as(uri, "application/json").await
    }

    /// Installs a kind `Widget` in a new group, and returns the group.
    async fn install_widgets(&self, namespaced: bool) -> String {
        self.install(|group| {
            let mut definition = crd(group, "Widget", namespaced);
            definition.spec.names.short_names = Some(vec!["wi".into()]);
            definition
        })
        .await
    }

    /// Installs a kind in a new group, and returns the group.
    async fn install(&self, define: impl FnOnce(&str) -> CustomResourceDefinition) -> String {
        let group = format!("{}.example.com", unique("contract"));
        let definition = define(&group);
        match &self.server {
            Server::Real(server) => drop(server.install_crd(&definition).await),
            Server::InProcess(_) => {
                let all = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
                let path = format!("{all}/{}", definition.name_any());
                let first = self.apply(&path, "tests", json!(definition)).await.ok();
                assert_eq!(
                    self.apply(&path, "tests", json!(definition)).await.ok(),
                    first
                );
                let plural = &definition.spec.names.plural;
                self.get(&format!("/apis/{group}/v1/{plural}")).await.ok();
            }
        }
        group
    }

    /// Installs a namespaced kind, creates these objects, and returns their group and path.
    async fn widgets(&self, names: &[&str]) -> (String, String) {
        let group = self.install_widgets(true).await;
        let path = format!("/apis/{group}/v1/namespaces/{}/widgets", self.namespace);
        for name in names {
            let widget = json!({
                "apiVersion": format!("{group}/v1"),
                "kind": "Widget",
                "metadata": {"name": name},
                "spec": {"size": 1},
                "status": {"seen": 0},
            });
            self.post(&path, widget).await.ok();
        }
        (group, path)
    }

    /// Returns once `version` is too old to read at.
    async fn outlive(&self, version: u64) {
        self.config_map(&unique("later"), json!({})).await;
        if let Server::InProcess(server) = &self.server {
            server.compact();
        }
        let at = format!("configmaps?resourceVersionMatch=Exact&resourceVersion={version}");
        let is_gone = async || self.get(&self.path(&at)).await.code == 410;
        eventually_async("history is compacted", is_gone).await;
    }
}
