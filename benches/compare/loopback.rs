//! Serves a [`Feed`] over HTTP on loopback, from the benchmark's own process.

use std::convert::Infallible;

use anyhow::Result;
use futures::StreamExt;
use http::{Request, Response, header};
use http_body_util::StreamBody;
use hyper::body::{Frame, Incoming};
use hyper::server::conn::http1;
use hyper_util::rt::TokioIo;
use serde_json::json;
use tempfile::NamedTempFile;
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use crate::feed::Feed;

/// A running server, which stops when dropped.
pub struct Loopback {
    pub kubeconfig: NamedTempFile,
    _task: JoinSet<std::io::Result<()>>,
}

impl Loopback {
    pub async fn start(feed: Feed) -> Result<Self> {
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
        task.spawn(accept(listener, feed));
        Ok(Self {
            kubeconfig,
            _task: task,
        })
    }
}

async fn accept(listener: TcpListener, feed: Feed) -> std::io::Result<()> {
    let mut connections = JoinSet::new();
    loop {
        let (socket, _) = listener.accept().await?;
        socket.set_nodelay(true)?;
        let feed = feed.clone();
        let service = hyper::service::service_fn(move |request: Request<Incoming>| {
            let (status, body) = feed.respond(request.uri());
            let frames = body.map(|chunk| Ok::<_, Infallible>(Frame::data(chunk)));
            let response = Response::builder()
                .status(status)
                .header(header::CONTENT_TYPE, "application/json");
            std::future::ready(response.body(StreamBody::new(frames)))
        });
        connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
    }
}
