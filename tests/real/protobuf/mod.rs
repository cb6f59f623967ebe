//! What comes as protobuf is cached as the very JSON that the server sends.

use std::time::Duration;

use futures::future::join_all;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::{ApiResource, DynamicObject, Patch};
use kube::discovery::{Discovery, Scope};
use kube::{Api, Client, Resource};
use kube_cache::{Cache, Failure, Kind, Limits, Rule, State, WireFormat};
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::support::caches::{branch, comes_to_hold, synced};
use crate::support::objects::{object, write_as};
use crate::support::{Options, RealServer, crd, eventually, unique};

/// Only a kubelet can make one, for a Pod that runs on its node.
const NOT_CREATED: &str = "PodCertificateRequest";

/// Each version of each kind that can be watched, and whether it has namespaces.
async fn served_kinds(client: &Client) -> Vec<(ApiResource, bool)> {
    let discovery = Discovery::new(client.clone()).run().await.unwrap();
    let mut kinds = Vec::new();
    for group in discovery.groups() {
        for (resource, can) in group.versions().flat_map(|v| group.versioned_resources(v)) {
            if can.supports_operation("watch") {
                kinds.push((resource, can.scope == Scope::Namespaced));
            }
        }
    }
    kinds
}

async fn create_samples(client: &Client, kinds: &[(ApiResource, bool)]) {
    for sample in kube_cache::read_manifests(include_bytes!("objects.yaml")).unwrap() {
        let is_it = |(kind, _): &&(ApiResource, _)| {
            sample["apiVersion"] == *kind.api_version && sample["kind"] == *kind.kind
        };
        let Some((kind, is_namespaced)) = kinds.iter().find(is_it) else {
            continue;
        };
        let api: Api<DynamicObject> = match is_namespaced {
            true => Api::namespaced_with(client.clone(), "default", kind),
            false => Api::all_with(client.clone(), kind),
        };
        let object = serde_json::from_value(sample.clone()).unwrap();
        api.create(&Default::default(), &object)
            .await
            .expect(&kind.kind);
        if let Some(status) = sample.get("status") {
            let patch = Patch::Merge(json!({"status": status}));
            let patched = api
                .patch_status("sample", &Default::default(), &patch)
                .await;
            patched.unwrap();
        }
    }
}

/// The server's JSON of each object, behind the two members that the cache puts first.
async fn on_server(client: &Client, kind: &ApiResource, metadata_only: bool) -> Vec<String> {
    #[derive(Deserialize)]
    struct List {
        items: Option<Vec<Box<RawValue>>>,
    }
    #[derive(Deserialize)]
    struct Item {
        metadata: Box<RawValue>,
    }
    // A server leaves some annotations of its own out of an answer that has only metadata.
    let accept = match metadata_only {
        true => "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1",
        false => "application/json",
    };
    let request = http::Request::get(DynamicObject::url_path(kind, None)).header("accept", accept);
    let list: List = client
        .request(request.body(Vec::new()).unwrap())
        .await
        .unwrap();
    let start = format!(
        r#"{{"apiVersion":"{}","kind":"{}""#,
        kind.api_version, kind.kind
    );
    let text = |item: &RawValue| {
        if !metadata_only {
            return format!("{start},{}", &item.get()[1..]);
        }
        let Item { metadata } = serde_json::from_str(item.get()).unwrap();
        format!(r#"{start},"metadata":{metadata}}}"#)
    };
    let mut all: Vec<_> = list.items.iter().flatten().map(|item| text(item)).collect();
    all.sort();
    all
}

fn in_cache(cache: &Cache, kind: &ApiResource) -> Vec<String> {
    let objects = cache
        .dynamic(kind)
        .unwrap()
        .metadata_view::<Box<RawValue>>();
    let objects = objects.list().unwrap();
    let mut all: Vec<_> = objects.iter().map(|json| json.get().to_owned()).collect();
    all.sort();
    all
}

fn format(cache: &Cache) -> Option<WireFormat> {
    cache.health().kinds[0].format
}

/// The server goes on writing some objects by itself, so the two may differ for a moment.
async fn assert_equal(cache: &Cache, client: &Client, kind: &ApiResource, metadata_only: bool) {
    for tries_left in (0..100).rev() {
        let expected = on_server(client, kind, metadata_only).await;
        let held = in_cache(cache, kind);
        if held == expected || tries_left == 0 {
            assert_eq!(held, expected);
            assert!(
                !held.is_empty() || kind.kind == NOT_CREATED,
                "{kind:?} has no sample"
            );
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    assert_eq!(format(cache), Some(WireFormat::Protobuf), "{kind:?}");
}

#[tokio::test]
async fn every_built_in_kind_is_cached_as_the_servers_json() {
    let server = RealServer::start(Options::default().without_watch_cache()).await;
    let (admin, streamer) = (server.admin(), server.superuser());
    let clients = [admin.clone(), server.client(&streamer)];
    let kinds = served_kinds(&admin).await;
    assert!(kinds.len() > 50);
    let start = async |kind: &ApiResource, rule: Rule, streaming: bool| {
        let limits = Limits::new().streaming_lists(streaming).page_size(20);
        let builder = Cache::builder().kind(Kind::named(kind).rule(rule));
        synced(
            builder.limits(limits),
            clients[usize::from(streaming)].clone(),
        )
        .await
    };
    let watching = join_all(
        kinds
            .iter()
            .map(|(kind, _)| start(kind, Rule::new(), false)),
    )
    .await;
    create_samples(&admin, &kinds).await;

    for ((kind, _), watching) in kinds.iter().zip(&watching) {
        assert_equal(watching, &admin, kind, false).await;
        let health = &watching.health().kinds[0];
        assert!(health.events > 0 || kind.kind == NOT_CREATED, "{kind:?}");
        assert_eq!(health.relists, 0, "{kind:?}");
        for streaming in [false, true] {
            let whole = start(kind, Rule::new(), streaming).await;
            assert_equal(&whole, &admin, kind, false).await;
            let metadata = start(kind, Rule::new().metadata_only(), streaming).await;
            assert_equal(&metadata, &admin, kind, true).await;
        }
    }
    let has_paged = server
        .audit(&streamer)
        .iter()
        .any(|request| request.verb == "list");
    assert_eq!(has_paged, !server.streams_lists());
}

#[tokio::test]
async fn a_custom_resource_comes_as_json_at_no_extra_cost_and_its_metadata_as_protobuf() {
    let server = RealServer::shared().await;
    let definition = crd(&format!("{}.example.com", unique("wire")), "Widget", false);
    let (widgets, admin) = (server.install_crd(&definition).await, server.admin());
    let put =
        async |name| write_as(&admin, &widgets, object(name, "a=b", json!({"size": 1}))).await;
    put("listed").await;
    let mut caches = Vec::new();
    for rule in [Rule::new(), Rule::new().metadata_only()] {
        let user = server.superuser();
        let builder = Cache::builder().kind(Kind::named(&widgets).rule(rule));
        let builder = builder.limits(Limits::new().streaming_lists(false));
        caches.push((synced(builder, server.client(&user)).await, user));
    }
    put("watched").await;

    let mut metadata = Vec::new();
    for ((cache, user), expected) in caches.iter().zip([WireFormat::Json, WireFormat::Protobuf]) {
        let reader = cache.dynamic(&widgets).unwrap().metadata_view::<Value>();
        comes_to_hold(&reader, &["listed", "watched"]).await;
        metadata.push(Vec::from_iter(
            reader.list().unwrap().iter().map(|o| o["metadata"].clone()),
        ));
        assert_eq!(format(cache), Some(expected));
        // A kind that is new may refuse its first requests, and a probe follows each refusal.
        let mut requests = server.audit(user);
        requests.retain(|request| request.resource == "widgets");
        let is_list = |r: &&crate::support::AuditEvent| {
            r.parameter("limit").as_deref() == Some("500") && r.code == Some(200)
        };
        assert_eq!(requests.iter().filter(is_list).count(), 1);
        assert!(requests.iter().all(|request| request.code != Some(406)));
    }
    assert_eq!(metadata[0], metadata[1]);
}

#[tokio::test]
async fn a_refusal_is_the_same_failure_in_both_formats() {
    let server = RealServer::shared().await;
    let user = server.user();
    let mut failures = Vec::new();
    for protobuf in [false, true] {
        let builder = Cache::builder().kind(Kind::<ConfigMap>::new());
        let builder = builder.limits(Limits::new().protobuf(protobuf).streaming_lists(false));
        let cache = builder.start(server.client(&user)).await.unwrap();
        eventually("the branch fails", || {
            branch(&cache, None).state == State::Failed
        })
        .await;
        assert_eq!(format(&cache), None);
        failures.extend(branch(&cache, None).failure);
    }
    let says_why = |message: &str| message.contains("cannot list resource");
    assert!(matches!(&failures[1], Failure::Forbidden { message, .. } if says_why(message)));
    assert_eq!(failures[0], failures[1]);
}
