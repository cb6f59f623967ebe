//! The crate's own client, on a real server.

mod credentials;
mod odd_servers;
mod relay;

use std::time::Duration;

use futures::{StreamExt, future::join_all};
use http_body_util::BodyExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::client::Body;
use kube::{Api, Client};
use kube_cache::{Cache, Kind, Limits, http2};
use serde_json::json;

use self::relay::Relay;
use crate::support::caches::{comes_to_hold, synced};
use crate::support::objects::{config_map, write};
use crate::support::replica::cached;
use crate::support::{RealServer, eventually, unique, within};

fn in_namespaces(names: &[String]) -> kube_cache::Builder {
    let builder = Cache::builder().namespaces(names);
    builder.kind(Kind::<ConfigMap>::new())
}

/// A namespace need not exist to be watched.
fn made_up(count: usize) -> Vec<String> {
    (0..count).map(|_| unique("empty")).collect()
}

fn open_watches(server: &RealServer, relay: &Relay) -> usize {
    let requests = server.audit(&relay.user);
    requests.iter().filter(|r| r.is_open_watch()).count()
}

/// A namespace with so many ConfigMaps of 100 KB.
pub async fn filled(server: &RealServer, count: usize) -> String {
    let (namespace, admin) = (server.namespace("large").await, server.admin());
    for number in 0..count {
        let key = format!("{namespace}/x{number}");
        write(&admin, &config_map(&key, "", &"0123456789".repeat(10_000))).await;
    }
    namespace
}

#[tokio::test]
async fn watches_share_connections_up_to_the_servers_limit_and_spare_ones_close() {
    let server = RealServer::shared().await;
    let relay = Relay::start(server).await;
    let client = http2::Builder::new(relay.config.clone()).idle_timeout(Duration::from_secs(3));
    let mut names = made_up(249);
    names.insert(0, server.namespace("shared").await);
    let cache = synced(in_namespaces(&names), client.build().unwrap()).await;
    eventually("all watch", || open_watches(server, &relay) == 250).await;
    assert_eq!(relay.open(), 3);

    let key = format!("{}/x", names[0]);
    write(&server.admin(), &config_map(&key, "", "1")).await;
    comes_to_hold(&cache.reader::<ConfigMap>().unwrap(), &[key]).await;

    for name in &names[1..] {
        cache.remove_namespace(name).await.unwrap();
    }
    eventually("one connection is left", || relay.open() == 1).await;
    assert_eq!(open_watches(server, &relay), 1);
}

#[tokio::test]
async fn a_cache_of_several_kinds_needs_one_connection_and_takes_it_along() {
    let server = RealServer::shared().await;
    let relay = Relay::start(server).await;
    let kinds = ["secrets", "deployments.apps", "jobs.batch", "leases"].map(Kind::named);
    let builder = (kinds.into_iter()).fold(in_namespaces(&made_up(3)), |all, kind| all.kind(kind));
    let cache = synced(builder, http2::client(relay.config.clone()).unwrap()).await;
    eventually("all watch", || open_watches(server, &relay) == 15).await;
    assert_eq!(relay.accepted(), 1);

    drop(cache);
    let tasks = tokio::runtime::Handle::current().metrics();
    let closed = eventually("the connection closes", || relay.open() == 0);
    // Before the idle timeout could do it.
    let closed = tokio::time::timeout(Duration::from_secs(60), closed).await;
    closed.unwrap();
    drop(relay);
    eventually("all tasks end", || tasks.num_alive_tasks() == 0).await;
}

#[tokio::test]
async fn lists_that_nobody_reads_hold_one_window_each_and_delay_nothing() {
    let server = RealServer::shared().await;
    let (large, quiet) = (filled(server, 12).await, server.namespace("quiet").await);
    let relay = Relay::start(server).await;
    let client = http2::Builder::new(relay.config.clone()).window(64 << 10);
    let client = client.build().unwrap();
    let cache = synced(in_namespaces(std::slice::from_ref(&quiet)), client.clone()).await;

    let (before, url) = (
        relay.received(),
        format!("/api/v1/namespaces/{large}/configmaps"),
    );
    let list = || client.send(http::Request::get(&url).body(Body::empty()).unwrap());
    let unread = join_all((0..10).map(|_| list())).await;
    eventually("the windows fill", || {
        relay.received() - before > 10 * 60_000
    })
    .await;
    assert_eq!(relay.accepted(), 1);

    let key = format!("{quiet}/x");
    within("a write", write(&client, &config_map(&key, "", "1"))).await;
    comes_to_hold(&cache.reader::<ConfigMap>().unwrap(), &[key]).await;
    assert_eq!(relay.accepted(), 2, "writes have their own connection");
    assert!(relay.received() - before < 10 * 70_000 + 50_000);

    for response in unread {
        let body = response.unwrap().into_body().collect().await.unwrap();
        let list: serde_json::Value = serde_json::from_slice(&body.to_bytes()).unwrap();
        assert_eq!(list["items"].as_array().unwrap().len(), 12);
    }
}

#[tokio::test]
async fn a_dead_connection_is_noticed_and_its_watches_resume() {
    let server = RealServer::shared().await;
    let relay = Relay::start(server).await;
    let mut names = made_up(59);
    names.push(server.namespace("revived").await);
    let client = http2::Builder::new(relay.config.clone()).keep_alive(Duration::from_secs(3));
    // Nothing but a ping can find it out.
    let limits = Limits::new().watch_silence(Duration::from_secs(3600));
    let builder = in_namespaces(&names).limits(limits);
    let cache = synced(builder, client.build().unwrap()).await;
    eventually("all watch", || open_watches(server, &relay) == 60).await;

    relay.silence();
    let key = format!("{}/x", names[59]);
    write(&server.admin(), &config_map(&key, "", "1")).await;
    comes_to_hold(&cache.reader::<ConfigMap>().unwrap(), &[key]).await;
    let branches = cache.health().branches;
    assert!(branches.iter().all(|branch| branch.relists == 0));
}

#[tokio::test]
async fn connections_are_cut_at_any_byte() {
    let server = RealServer::shared().await;
    let namespace = [filled(server, 3).await];
    let truth = synced(in_namespaces(&namespace), server.admin()).await;
    let truth = cached(&truth.dynamic("configmaps").unwrap()).unwrap();
    let relay = Relay::start(server).await;
    let client = http2::Builder::new(relay.config.clone()).idle_timeout(Duration::ZERO);
    let client = client.build().unwrap();
    let api = Api::<ConfigMap>::namespaced(client.clone(), &namespace[0]);
    // Through the handshakes of TLS and HTTP/2, and then in strides through the list.
    for byte in (1..5000)
        .step_by(163)
        .chain((5000..300_000).step_by(23_456))
    {
        relay.cut_new_connections_after(Some(byte));
        let list = within("a list", api.list(&Default::default())).await;
        assert!(list.is_err(), "it was cut at {byte}");
    }
    relay.cut_new_connections_after(None);
    let cache = synced(in_namespaces(&namespace), client).await;
    assert!(cached(&cache.dynamic("configmaps").unwrap()).unwrap() == truth);
}

#[tokio::test]
async fn gzip_brings_the_same_objects_in_fewer_bytes() {
    let server = RealServer::shared().await;
    let (namespace, label) = (server.namespace("gzip").await, unique("gzip"));
    let put = async |name: &str, digits: &str| {
        let (key, labels) = (format!("{namespace}/{name}"), format!("{label}=yes"));
        let object = config_map(&key, &labels, &digits.repeat(20_000));
        write(&server.admin(), &object).await;
        key
    };
    let mut keys = vec![put("a", "0123456789").await, put("b", "9876543210").await];
    let mut caches = Vec::new();
    // Across namespaces the list is streamed, if the server can.
    for (gzip, is_streamed) in [(false, false), (true, false), (true, true)] {
        let relay = Relay::start(server).await;
        let client = http2::Builder::new(relay.config.clone()).gzip(gzip);
        let builder = Cache::builder()
            .defaults(kube_cache::Rule::new().labels(label.as_str()))
            .kind(Kind::<ConfigMap>::new())
            .limits(Limits::new().streaming_lists(is_streamed));
        let cache = synced(builder, client.build().unwrap()).await;
        if !is_streamed {
            assert_eq!(relay.received() < 40_000, gzip, "{}", relay.received());
        }
        caches.push((cache, relay));
    }
    for name in ["c", "d", "e"] {
        keys.push(put(name, name).await);
        for (cache, _) in &caches {
            comes_to_hold(&cache.reader::<ConfigMap>().unwrap(), &keys).await;
        }
    }
    let held = |cache: &Cache| cached(&cache.dynamic("configmaps").unwrap()).unwrap();
    for (cache, _) in &caches {
        assert!(held(cache) == held(&caches[0].0));
        assert_eq!(cache.health().branches[0].relists, 0);
    }
}

async fn who_am_i(client: &Client) -> (http::Version, serde_json::Value) {
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let request = http::Request::post("/apis/authentication.k8s.io/v1/selfsubjectreviews")
        .header("content-type", "application/json")
        .body(review.to_string().into_bytes().into());
    let response = client.send(request.unwrap()).await.unwrap();
    let version = response.version();
    let body = response.into_body().collect_bytes().await.unwrap();
    let review: serde_json::Value = serde_json::from_slice(&body).unwrap();
    (version, review["status"]["userInfo"]["username"].clone())
}

#[tokio::test]
async fn a_credential_plugin_runs_once_and_impersonation_works() {
    let server = RealServer::shared().await;
    let (user, runs) = (server.superuser(), tempfile::NamedTempFile::new().unwrap());
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"token": user.token}});
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "sh",
        "interactiveMode": "Never",
        "args": ["-c", r#"echo run >>"$0"; echo "$1""#, runs.path(), credential.to_string()]});
    let mut config = server.config(&user);
    config.auth_info.token = None;
    config.auth_info.exec = Some(serde_json::from_value(plugin).unwrap());

    let client = http2::client(config.clone()).unwrap();
    let expected = (http::Version::HTTP_2, json!(user.name));
    assert_eq!(who_am_i(&client).await, expected);
    assert_eq!(std::fs::read_to_string(&runs).unwrap(), "run\n");

    config.auth_info.impersonate = Some("another".into());
    assert_eq!(who_am_i(&http2::client(config).unwrap()).await.1, "another");
}

#[tokio::test]
async fn the_certificate_is_checked_against_the_name_in_the_config() {
    let server = RealServer::shared().await;
    let version = async |name: &str| {
        let mut config = server.config(&server.user());
        config.tls_server_name = Some(name.into());
        http2::client(config).unwrap().apiserver_version().await
    };
    version("kubernetes.default.svc").await.unwrap();
    let error = version("example.com").await.unwrap_err().to_string();
    assert!(error.contains("certificate not valid for name"), "{error}");
}

#[tokio::test]
async fn inspect_syncs_more_watches_than_it_may_open_files() {
    let server = RealServer::shared().await;
    let mut names = made_up(149);
    names.push(server.namespace("files").await);
    let key = format!("{}/x", names[149]);
    write(&server.admin(), &config_map(&key, "", "1")).await;
    let config = tempfile::NamedTempFile::new().unwrap();
    let text = json!({"namespaces": names, "kinds": {"configmaps": {}, "secrets": {}}});
    std::fs::write(&config, text.to_string()).unwrap();

    let inspect = crate::support::example("inspect");
    let mut limited = tokio::process::Command::new("/bin/sh");
    limited.env_clear().kill_on_drop(true);
    limited.env("KUBECONFIG", server.kubeconfig(&server.superuser()));
    limited.args(["-c", r#"ulimit -n 32 && exec "$@""#, "sh"]);
    limited.arg(inspect.get_program()).arg("--config");
    limited.arg(config.path());
    limited.args(["--timeout", "80s", "list", "configmaps"]);
    let output = within("inspect", limited.output()).await.unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8(output.stdout).unwrap().lines().count(), 1);
}

#[tokio::test]
async fn a_watch_that_is_cut_ends_as_with_kubes_client() {
    let server = RealServer::shared().await;
    let namespace = filled(server, 3).await;
    let relay = Relay::start(server).await;
    relay.cut_new_connections_after(Some(150_000));
    let mut outcomes = Vec::new();
    for client in [
        Client::try_from(relay.config.clone()),
        http2::client(relay.config.clone()),
    ] {
        let api = Api::<ConfigMap>::namespaced(client.unwrap(), &namespace);
        let watch = api.watch(&Default::default(), "").await.unwrap();
        let events = within(
            "the watch ends",
            watch.map(|event| event.is_ok()).collect::<Vec<_>>(),
        );
        outcomes.push(events.await);
    }
    // kube 5 ends quietly, and kube 4.2 with an error.
    assert!(matches!(outcomes[0][..], [true] | [true, false]));
    assert_eq!(outcomes[0], outcomes[1]);
}

#[tokio::test]
async fn a_long_url_goes_over_http2_and_a_proxy_that_refuses_it_cuts_no_other_request() {
    let server = RealServer::shared().await;
    let long = |client: Client| async move {
        let url = format!(
            "/api/v1/configmaps?labelSelector={}",
            ["label"; 4000].join("%2C")
        );
        let answer = client
            .send(http::Request::get(url).body(Body::empty()).unwrap())
            .await
            .unwrap();
        (answer.version(), answer.status().as_u16())
    };
    let direct = http2::client(server.config(&server.superuser())).unwrap();
    assert_eq!(long(direct).await, (http::Version::HTTP_2, 200));

    let (nginx, user) = (
        crate::nginx::Nginx::before(server, "proxy_buffering off;").await,
        server.superuser(),
    );
    let client = http2::client(nginx.config(server, &user)).unwrap();
    let namespace = server.namespace("long").await;
    let api = Api::<ConfigMap>::namespaced(client.clone(), &namespace);
    let mut watch = api.watch(&Default::default(), "").await.unwrap().boxed();
    assert_eq!(long(client).await.1, 414);
    write(
        &server.admin(),
        &config_map(&format!("{namespace}/x"), "", "1"),
    )
    .await;
    within("an event", watch.next()).await.unwrap().unwrap();
}

#[tokio::test]
async fn a_request_has_the_span_that_kubes_client_gives_it() {
    let server = RealServer::shared().await;
    let mut spans = Vec::new();
    let config = server.config(&server.superuser());
    for client in [Client::try_from(config.clone()), http2::client(config)] {
        let file = tempfile::NamedTempFile::new().unwrap();
        let logger =
            tracing_subscriber::fmt().with_env_filter("kube_client::client::builder=debug");
        let logger = logger.with_span_events(tracing_subscriber::fmt::format::FmtSpan::CLOSE);
        let _logging = tracing::subscriber::set_default(
            logger
                .without_time()
                .with_ansi(false)
                .with_writer(file.reopen().unwrap())
                .finish(),
        );
        assert!(
            Api::<ConfigMap>::default_namespaced(client.unwrap())
                .get("absent")
                .await
                .is_err()
        );
        let log = std::fs::read_to_string(&file).unwrap();
        spans.push(
            log.lines()
                .find(|line| line.contains("close") && line.contains("404"))
                .unwrap()
                .split("}:")
                .next()
                .unwrap()
                .to_owned(),
        );
    }
    assert_eq!(spans[0], spans[1]);
}
