//! Credentials that expire.

use std::path::Path;
use std::time::{Duration, SystemTime};

use futures::future::join_all;
use kube_cache::http2;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use serde_json::json;

use super::who_am_i;
use crate::support::{Options, RealServer, eventually_async};

/// Writes a certificate, its key, and what a credential plugin would print for them.
fn issue(authority: &CertifiedIssuer<KeyPair>, folder: &Path, user: &str, seconds: u64) {
    let (mut fields, key) = (CertificateParams::default(), KeyPair::generate().unwrap());
    fields.distinguished_name.push(DnType::CommonName, user);
    fields.not_after = (SystemTime::now() + Duration::from_secs(seconds)).into();
    let (certificate, key) = (
        fields.signed_by(&key, authority).unwrap().pem(),
        key.serialize_pem(),
    );
    let credential = json!({"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential",
        "status": {"clientCertificateData": certificate, "clientKeyData": key}});
    for (name, text) in [
        ("certificate", certificate),
        ("key", key),
        ("credential", credential.to_string()),
    ] {
        std::fs::write(folder.join(name), text).unwrap();
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_taken_up_and_no_request_fails() {
    let folder = tempfile::tempdir().unwrap();
    let file = |name: &str| folder.path().join(name).display().to_string();
    let mut fields = CertificateParams::default();
    fields.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    let authority = CertifiedIssuer::self_signed(fields, KeyPair::generate().unwrap()).unwrap();
    std::fs::write(file("authority"), authority.pem()).unwrap();
    let server = RealServer::start(
        Options::default().flag(&format!("--client-ca-file={}", file("authority"))),
    )
    .await;

    let mut anonymous = server.config(&server.user());
    anonymous.auth_info.token = None;
    let (mut on_disk, mut by_plugin) = (anonymous.clone(), anonymous);
    on_disk.auth_info.client_certificate = Some(file("certificate"));
    on_disk.auth_info.client_key = Some(file("key"));
    let plugin = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "cat",
        "interactiveMode": "Never", "args": [file("credential")]});
    by_plugin.auth_info.exec = Some(serde_json::from_value(plugin).unwrap());

    issue(&authority, folder.path(), "first", 4);
    let clients = [on_disk, by_plugin].map(|config| http2::client(config).unwrap());
    issue(&authority, folder.path(), "second", 3600);
    join_all(clients.iter().map(|client| {
        eventually_async("the second certificate is in use", async || {
            let answers = join_all((0..10).map(|_| who_am_i(client))).await;
            assert!(
                answers
                    .iter()
                    .all(|(_, user)| user == "first" || user == "second"),
                "{answers:?}"
            );
            answers
                .iter()
                .all(|answer| *answer == (http::Version::HTTP_2, json!("second")))
        })
    }))
    .await;
}

#[tokio::test]
async fn each_of_many_requests_with_an_expired_token_gets_the_401() {
    let server = RealServer::shared().await;
    let mut config = server.config(&server.user());
    config.auth_info.token = Some("expired".to_owned().into());
    let client = http2::client(config).unwrap();
    for _ in 0..3 {
        for answer in join_all((0..100).map(|_| client.list_api_groups())).await {
            assert!(
                matches!(&answer, Err(kube::Error::Api(status)) if status.code == 401),
                "{answer:?}"
            );
        }
    }
}

fn config_with(server: &RealServer, user: serde_json::Value) -> kube::Config {
    let mut config = server.config(&server.user());
    config.auth_info = serde_json::from_value(user).unwrap();
    config
}

#[tokio::test]
async fn a_token_may_end_in_a_line_break_but_not_have_one_inside() {
    let server = RealServer::shared().await;
    let user = server.user();
    let with = |token: String| http2::client(config_with(server, json!({"token": token})));
    let client = with(format!("{}\n", user.token)).unwrap();
    client.list_core_api_versions().await.unwrap();
    assert!(matches!(with("a\nb".into()), Err(kube::Error::Auth(_))));
}

#[tokio::test]
async fn no_error_quotes_what_a_credential_plugin_has_printed() {
    let server = RealServer::shared().await;
    let folder = tempfile::tempdir().unwrap();
    let script = folder.path().join("plugin");
    let exec = json!({"apiVersion": "client.authentication.k8s.io/v1", "command": "/bin/sh",
        "args": [script], "interactiveMode": "Never"});
    let config = config_with(server, json!({"exec": exec}));
    let token = server.superuser().token;
    let expired =
        json!({"status": {"token": token, "expirationTimestamp": "2000-01-01T00:00:00Z"}});
    for (failing, words) in [
        ("echo hunter2; exit 1", "plugin failed"),
        (r#"echo '{"status": {"token": "hunter2"'"#, "does not parse"),
    ] {
        std::fs::write(&script, format!("echo '{expired}'")).unwrap();
        let kubes = kube::Client::try_from(config.clone()).unwrap();
        let cache = kube_cache::Cache::builder().start(kubes).await.unwrap();
        let clients = [
            http2::client(config.clone()).unwrap(),
            cache.cached_client(),
        ];

        std::fs::write(&script, failing).unwrap();
        let mut errors = vec![format!("{:?}", http2::client(config.clone()).err())];
        for client in clients {
            errors.push(format!("{:?}", client.apiserver_version().await));
        }
        errors.push(format!(
            "{:?}",
            cache.add_kind(kube_cache::Kind::named("pods")).await
        ));
        for error in errors {
            assert!(
                error.contains(words) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}
