//! Clients whose traffic is changed on its way, for what no `Fault` can show.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{AsyncBufReadExt, StreamExt, TryStreamExt, future};
use http::{HeaderValue, Request, Uri, header};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use kube::Client;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};

pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

/// Passes the body of each answer through `change`.
pub fn changing_bodies(
    upstream: Client,
    change: impl Fn(Uri, Pieces) -> Pieces + Send + Sync + 'static,
) -> Client {
    let change = Arc::new(change);
    let relay = move |request: Request<kube::client::Body>| {
        let (upstream, change) = (upstream.clone(), change.clone());
        async move {
            let uri = request.uri().clone();
            let response = upstream.send(request).await?;
            Ok::<_, kube::Error>(response.map(|body| {
                let pieces = body.into_data_stream().map_err(io::Error::other);
                StreamBody::new(change(uri, pieces.boxed()).map_ok(Frame::data))
            }))
        }
    };
    Client::new(tower::service_fn(relay), "default")
}

/// Lets `edit` change each JSON answer, and each event of a watch. What it makes null is left out.
pub fn editing(upstream: Client, edit: impl Fn(&mut Value) + Send + Sync + 'static) -> Client {
    let edit = Arc::new(edit);
    changing_bodies(upstream, move |_, pieces| {
        let edit = edit.clone();
        let edited = move |line: String| {
            let Ok(mut document) = serde_json::from_str::<Value>(&line) else {
                return future::ok(Some(line.into()));
            };
            edit(&mut document);
            future::ok((!document.is_null()).then(|| format!("{document}\n").into()))
        };
        let lines = pieces.into_async_read().lines();
        lines.try_filter_map(edited).boxed()
    })
}

/// Breaks each connection on which nothing has come for `limit`, as a load balancer does.
pub fn cutting_idle(upstream: Client, limit: Duration) -> Client {
    cutting(upstream, move |_| Instant::now() + limit)
}

/// Breaks each answer off once it has lasted for `limit`, as some proxies do.
pub fn cutting_after(upstream: Client, limit: Duration) -> Client {
    cutting(upstream, move |began| began + limit)
}

/// `deadline` says by when the next piece must come, given when its answer began.
fn cutting(
    upstream: Client,
    deadline: impl Fn(Instant) -> Instant + Copy + Send + Sync + 'static,
) -> Client {
    changing_bodies(upstream, move |_, pieces| {
        let began = Instant::now();
        let next = move |mut pieces: Pieces| async move {
            match timeout_at(deadline(began), pieces.try_next()).await {
                Ok(piece) => Ok(piece?.map(|piece| (piece, pieces))),
                Err(_) => Err(io::ErrorKind::ConnectionReset.into()),
            }
        };
        futures::stream::try_unfold(pieces, next).boxed()
    })
}

/// Passes an answer on in blocks of 4 KiB, and the rest at its end. Its head comes with the first.
pub fn buffering(upstream: Client) -> Client {
    let relay = move |request: Request<kube::client::Body>| {
        let upstream = upstream.clone();
        async move {
            let (head, body) = upstream.send(request).await?.into_parts();
            let bytes = body
                .into_data_stream()
                .map_ok(|piece| futures::stream::iter(piece).map(Ok::<_, kube::Error>));
            let blocks = bytes
                .try_flatten()
                .try_chunks(4 << 10)
                .map_err(|error| error.1);
            let mut blocks = blocks
                .map_ok(|block| Frame::data(Bytes::from(block)))
                .boxed()
                .fuse();
            let first = futures::stream::iter(blocks.next().await);
            Ok::<_, kube::Error>(http::Response::from_parts(
                head,
                StreamBody::new(first.chain(blocks)),
            ))
        }
    };
    Client::new(tower::service_fn(relay), "default")
}

/// Makes the server answer discovery as one does that has no aggregated form.
pub fn without_aggregated_discovery(upstream: Client) -> Client {
    let relay = move |mut request: Request<kube::client::Body>| {
        if matches!(request.uri().path(), "/api" | "/apis") {
            let plain = HeaderValue::from_static("application/json");
            request.headers_mut().insert(header::ACCEPT, plain);
        }
        let upstream = upstream.clone();
        async move { upstream.send(request).await }
    };
    Client::new(tower::service_fn(relay), "default")
}

/// Has every answer claim to have come over HTTP/2.
pub fn as_http2(upstream: Client) -> Client {
    let relay = move |request: Request<kube::client::Body>| {
        let upstream = upstream.clone();
        async move {
            let mut response = upstream.send(request).await?;
            *response.version_mut() = http::Version::HTTP_2;
            Ok::<_, kube::Error>(response)
        }
    };
    Client::new(tower::service_fn(relay), "default")
}
