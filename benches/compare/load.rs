//! Starts a real kube-apiserver and fills it with a workload.

use std::io::IsTerminal;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header};
use k8s_openapi::api::core::v1::Namespace;
use kube::api::{WatchEvent, WatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use crate::every_kind;
use crate::in_use::PODS_PER_WIDGET;
use crate::operator;
use crate::protocol::numbered_group;
use crate::support::binaries::NEWEST_VERSION;
use crate::support::{Options, RealServer, crd};
use crate::workload::{self, PER_NAMESPACE, Pods};

pub const OBJECTS_PER_KIND: usize = 3;

/// What a real server is filled with.
#[derive(Clone, Copy, Debug)]
pub enum Load {
    Pods,
    UnrelatedPods,
    ConfigMaps,
    Secrets,
    Widgets,
    PodsAndLargeWidgets,
    /// Kinds of Widgets, each in an API group of its own, with [`OBJECTS_PER_KIND`] small objects.
    Kinds,
    /// Many kinds of Widgets, and a Deployment with its Pods.
    EveryKind,
    /// Namespaces that hold one tiny ConfigMap each.
    Namespaces,
    /// Namespaces alone.
    Nothing,
    /// Secrets, with a parent and a child for some of them.
    Operator,
    /// Children, with their parents and a Secret for each parent.
    Children,
}

/// The names of the first `count` generated namespaces.
pub fn namespaces(count: usize) -> Vec<String> {
    (0..count)
        .map(|number| workload::namespace_of(number * PER_NAMESPACE))
        .collect()
}

pub async fn start(load: Load, size: usize, streaming: bool) -> Result<RealServer> {
    // Fairness would slow the loading, and turn away some of 1,000 lists at once.
    let options = Options::default()
        .without_audit()
        .flag("--enable-priority-and-fairness=false")
        .flag("--max-requests-inflight=0");
    let options = match load {
        // Large Secrets come and go there, and etcd's quota takes in their history.
        Load::Nothing => options.flag("--etcd-compaction-interval=10s"),
        _ => options,
    };
    let server = RealServer::start(options).await;
    let client = server.admin();
    if streaming {
        check_streaming(&client).await.with_context(|| {
            format!("the watch cache serves no streaming list, as it does in {NEWEST_VERSION}")
        })?;
    }
    let names = namespaces(match load {
        Load::Namespaces => size,
        Load::EveryKind => every_kind::NAMESPACES,
        _ => size.div_ceil(PER_NAMESPACE),
    });
    let named = |name| json!({"metadata": {"name": name}});
    create_all(&client, "api/v1", "namespaces", names.iter().map(named)).await?;
    let parsed = |pods: Pods| {
        pods.iter()
            .map(|pod| serde_json::from_str(&pod.json()).expect("a Pod is JSON"))
    };
    match load {
        Load::Pods => create_all(&client, "api/v1", "pods", parsed(Pods::new(size))).await?,
        Load::UnrelatedPods => {
            create_all(&client, "api/v1", "pods", parsed(Pods::unrelated(size))).await?
        }
        Load::ConfigMaps => {
            create_all(&client, "api/v1", "configmaps", workload::config_maps(size)).await?
        }
        Load::Secrets => create_all(&client, "api/v1", "secrets", workload::secrets(size)).await?,
        Load::Widgets => install(&server, "example.com", workload::widgets(size)).await?,
        Load::PodsAndLargeWidgets => {
            create_all(&client, "api/v1", "pods", parsed(Pods::new(size))).await?;
            let widgets = workload::large_widgets(size / PODS_PER_WIDGET);
            install(&server, "example.com", widgets).await?;
        }
        Load::Kinds => {
            let server = &server;
            let kinds = stream::iter(0..size).map(Ok);
            let each = |number| async move {
                install(
                    server,
                    &numbered_group(number),
                    workload::widgets(OBJECTS_PER_KIND),
                )
                .await
            };
            kinds.try_for_each_concurrent(16, each).await?;
        }
        Load::EveryKind => every_kind::load(&server, size).await?,
        Load::Nothing => {}
        Load::Operator => operator::load(&client, size, operator::READ_ONE_IN, 1).await?,
        Load::Children => operator::load_children(&client, size).await?,
        Load::Namespaces => {
            let tiny = |name| json!({"metadata": {"namespace": name, "name": "settings"}, "data": {"tenant": name}});
            create_all(&client, "api/v1", "configmaps", names.iter().map(tiny)).await?;
        }
    }
    Ok(server)
}

/// Defines Widgets in an API group, and creates these.
pub async fn install(
    server: &RealServer,
    group: &str,
    widgets: impl Iterator<Item = Value>,
) -> Result<()> {
    server.install_crd(&crd(group, "Widget", true)).await;
    let in_group = widgets.map(|mut widget| {
        widget["apiVersion"] = json!(format!("{group}/v1"));
        widget
    });
    create_all(
        &server.admin(),
        &format!("apis/{group}/v1"),
        "widgets",
        in_group,
    )
    .await
}

/// A contender that is refused a streaming list pages instead, and would be measured as streaming.
async fn check_streaming(client: &Client) -> Result<()> {
    let namespaces = Api::<Namespace>::all(client.clone());
    let events = namespaces
        .watch(&WatchParams::streaming_lists(), "")
        .await?;
    let first = std::pin::pin!(events).try_next().await?;
    ensure!(
        matches!(first, Some(WatchEvent::Added(_))),
        "it sent {first:?}"
    );
    Ok(())
}

pub async fn create_all(
    client: &Client,
    api: &str,
    plural: &str,
    objects: impl Iterator<Item = Value>,
) -> Result<()> {
    let shows_progress = std::io::stderr().is_terminal();
    stream::iter(objects.enumerate())
        .map(Ok)
        .try_for_each_concurrent(16, |(done, object)| {
            if shows_progress && done % 100 == 0 {
                eprint!("  {done} {plural}\x1b[K\r");
            }
            create(client, api, plural, object)
        })
        .await
        .with_context(|| format!("loading {plural}"))
}

/// Writes an object as its owners would, so that the server makes up its managedFields.
async fn create(client: &Client, api: &str, plural: &str, mut object: Value) -> Result<()> {
    let status = object
        .as_object_mut()
        .and_then(|object| object.remove("status"));
    let metadata = object["metadata"].as_object_mut().context("no metadata")?;
    let manager = metadata
        .get("managedFields")
        .and_then(|fields| fields[0]["manager"].as_str());
    let manager = manager.unwrap_or("bench").to_owned();
    for set_by_server in [
        "uid",
        "resourceVersion",
        "creationTimestamp",
        "managedFields",
    ] {
        metadata.remove(set_by_server);
    }
    let path = match metadata.get("namespace").and_then(Value::as_str) {
        Some(namespace) => format!("/{api}/namespaces/{namespace}/{plural}"),
        None => format!("/{api}/{plural}"),
    };
    send(
        client,
        Method::POST,
        format!("{path}?fieldManager={manager}"),
        &object,
    )
    .await?;
    if let Some(status) = status {
        object["status"] = status;
        let name = object["metadata"]["name"].as_str().context("no name")?;
        send(
            client,
            Method::PUT,
            format!("{path}/{name}/status?fieldManager=kubelet"),
            &object,
        )
        .await?;
    }
    Ok(())
}

async fn send(client: &Client, method: Method, url: String, object: &Value) -> Result<()> {
    let request = Request::builder()
        .method(method)
        .uri(url + "&fieldValidation=Ignore")
        .header(header::CONTENT_TYPE, "application/json")
        // The answer is not read, and the server writes protobuf fastest.
        .header(
            header::ACCEPT,
            "application/vnd.kubernetes.protobuf, application/json",
        )
        .body(serde_json::to_vec(object)?.into())?;
    let response = client.send(request).await?;
    let status = response.status();
    let body = response.into_body().collect_bytes().await?;
    ensure!(
        status.is_success(),
        "{status}: {}",
        String::from_utf8_lossy(&body)
    );
    Ok(())
}
