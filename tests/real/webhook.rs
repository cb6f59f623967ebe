//! A webhook on loopback, with a certificate that the server can be told to trust.

use std::sync::Arc;

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use k8s_openapi::ByteString;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};
use tokio_rustls::TlsAcceptor;

use crate::support::RealServer;

/// Makes the `response` of a review from its `request`.
type Review = Arc<dyn Fn(Value) -> Value + Send + Sync>;

pub struct Listener {
    /// How the server reaches it.
    pub client_config: Value,
    task: JoinHandle<()>,
}

impl Listener {
    pub async fn start(
        server: &RealServer,
        review: impl Fn(Value) -> Value + Send + Sync + 'static,
    ) -> Self {
        let (chain, _) = server.tls_identity();
        let tls = crate::tls::acceptor(server, &[]);
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("https://{}", socket.local_addr().unwrap());
        let review: Review = Arc::new(review);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = socket.accept().await {
                connections.spawn(serve(tls.clone(), stream, review.clone()));
            }
        });
        Self {
            client_config: json!({"url": url, "caBundle": ByteString(chain)}),
            task,
        }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn serve(tls: TlsAcceptor, stream: TcpStream, respond: Review) -> anyhow::Result<()> {
    let respond = &respond;
    let answer = |request: http::Request<Incoming>| async move {
        let body = request.into_body().collect().await?.to_bytes();
        let mut review: Value = serde_json::from_slice(&body)?;
        review["response"] = respond(review["request"].take());
        let response = http::Response::builder().header("content-type", "application/json");
        anyhow::Ok(response.body(Full::new(Bytes::from(review.to_string())))?)
    };
    let stream = TokioIo::new(tls.accept(stream).await?);
    let connection = http1::Builder::new().serve_connection(stream, service_fn(answer));
    Ok(connection.await?)
}
