//! A conversion webhook on loopback, which refuses objects that have the label `unconvertible`.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceConversion;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::RealServer;

pub struct Webhook {
    /// What a definition says to use this webhook.
    pub conversion: CustomResourceConversion,
    refusals: Arc<AtomicUsize>,
    listener: JoinHandle<()>,
}

impl Webhook {
    pub async fn start(server: &RealServer) -> Self {
        let (chain, key) = server.tls_identity();
        let certificates = CertificateDer::pem_slice_iter(&chain).map(Result::unwrap);
        let key = PrivateKeyDer::from_pem_slice(&key).unwrap();
        // This provider is the one that kube builds, and loopback needs no post-quantum algorithms.
        #[allow(deprecated)]
        let provider = Arc::new(ring::default_provider());
        let config = ServerConfig::builder_with_provider(provider);
        let config = config
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth();
        let config = config.with_single_cert(certificates.collect(), key);
        let tls = TlsAcceptor::from(Arc::new(config.unwrap()));

        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let conversion = json!({"strategy": "Webhook", "webhook": {
            "conversionReviewVersions": ["v1"],
            "clientConfig": {"url": url, "caBundle": ByteString(chain)},
        }});
        let refusals = Arc::new(AtomicUsize::new(0));
        let counted = refusals.clone();
        let listener = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = socket.accept().await {
                connections.spawn(serve(tls.clone(), stream, counted.clone()));
            }
        });
        Self {
            conversion: serde_json::from_value(conversion).unwrap(),
            refusals,
            listener,
        }
    }

    pub fn refusals(&self) -> usize {
        self.refusals.load(Ordering::Relaxed)
    }
}

impl Drop for Webhook {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn serve(
    tls: TlsAcceptor,
    stream: TcpStream,
    refusals: Arc<AtomicUsize>,
) -> anyhow::Result<()> {
    let refusals = &refusals;
    let answer = |request: http::Request<Incoming>| async move {
        let body = request.into_body().collect().await?.to_bytes();
        let mut review: Value = serde_json::from_slice(&body)?;
        review["response"] = convert(review["request"].take(), refusals);
        let response = http::Response::builder().header("content-type", "application/json");
        anyhow::Ok(response.body(Full::new(Bytes::from(review.to_string())))?)
    };
    let stream = TokioIo::new(tls.accept(stream).await?);
    let connection = http1::Builder::new().serve_connection(stream, service_fn(answer));
    Ok(connection.await?)
}

fn convert(mut request: Value, refusals: &AtomicUsize) -> Value {
    let mut objects = request["objects"].take();
    for object in objects.as_array_mut().unwrap() {
        if object["metadata"]["labels"].get("unconvertible").is_some() {
            refusals.fetch_add(1, Ordering::Relaxed);
            let result = json!({"status": "Failure", "message": "the webhook refuses"});
            return json!({"uid": request["uid"], "result": result});
        }
        object["apiVersion"] = request["desiredAPIVersion"].clone();
    }
    json!({"uid": request["uid"], "result": {"status": "Success"}, "convertedObjects": objects})
}
