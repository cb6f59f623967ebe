//! Serves a [`Feed`], or another [`Responder`], over HTTP on loopback, from the benchmark's own process.

use anyhow::Result;
use bytes::Bytes;
use futures::StreamExt;
use futures::future::BoxFuture;
use http::{Request, Response, header};
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use kube::client::Body;
use kube_cache::testing::ApiServer;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tower::BoxError;

use crate::feed::Feed;

pub type Answer = BoxFuture<'static, Result<Response<UnsyncBoxBody<Bytes, BoxError>>, BoxError>>;

/// Answers the requests of all connections.
pub trait Responder: Fn(Request<()>) -> Answer + Clone + Send + 'static {}

impl<F: Fn(Request<()>) -> Answer + Clone + Send + 'static> Responder for F {}

pub fn from_feed(feed: Feed) -> impl Responder {
    move |request: Request<()>| -> Answer {
        let (status, body) = feed.respond(request.uri());
        let frames = body.map(|chunk| Ok(Frame::data(chunk)));
        let response = Response::builder()
            .status(status)
            .header(header::CONTENT_TYPE, "application/json")
            .body(StreamBody::new(frames).boxed_unsync());
        Box::pin(std::future::ready(response.map_err(Into::into)))
    }
}

/// Answers requests without a body, which are all that a cache sends.
pub fn from_server(server: &ApiServer) -> impl Responder + use<> {
    let client = server.client();
    move |request: Request<()>| -> Answer {
        let client = client.clone();
        Box::pin(async move {
            let response = client.send(request.map(|()| Body::empty())).await?;
            Ok(response.map(|body| body.map_err(Into::into).boxed_unsync()))
        })
    }
}

/// A running server, which stops when dropped.
pub struct Loopback {
    pub kubeconfig: NamedTempFile,
    _task: JoinSet<std::io::Result<()>>,
}

impl Loopback {
    pub async fn start(respond: impl Responder) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let kubeconfig = NamedTempFile::new()?;
        let settings = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "feed", "cluster": {"server": format!("http://{}", listener.local_addr()?)}}],
            "contexts": [{"name": "feed", "context": {"cluster": "feed"}}],
            "current-context": "feed",
        });
        std::fs::write(&kubeconfig, settings.to_string())?;
        let mut task = JoinSet::new();
        task.spawn(accept(listener, respond));
        Ok(Self {
            kubeconfig,
            _task: task,
        })
    }
}

async fn accept(listener: TcpListener, respond: impl Responder) -> std::io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let respond = respond.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            respond(request.map(drop))
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
