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
