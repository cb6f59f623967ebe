//! The HTTP server for the kubelet's probes and for Prometheus.

use std::{future::ready, time::Duration};

use http::{Response, StatusCode, header::CONTENT_TYPE};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use kube_cache::{Cache, controller::Handle};
use tokio::net::TcpListener;
use tracing::warn;

use crate::{app::App, metrics};

pub async fn serve(listener: TcpListener, cache: Cache, controller: Handle<App>) {
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => TokioIo::new(stream),
            Err(error) => {
                warn!(%error, "cannot accept a connection");
                tokio::time::sleep(Duration::from_secs(1)).await;
                continue;
            }
        };
        let (cache, controller) = (cache.clone(), controller.clone());
        let service =
            service_fn(move |request| ready(answer(request.uri().path(), &cache, &controller)));
        // With a timer, hyper closes a connection on which no request arrives.
        let mut http = http1::Builder::new();
        tokio::spawn(
            http.timer(TokioTimer::new())
                .serve_connection(stream, service),
        );
    }
}

pub fn answer(
    path: &str,
    cache: &Cache,
    controller: &Handle<App>,
) -> anyhow::Result<Response<String>> {
    let response = Response::builder();
    let status = match path {
        // A restart mends no watch, and the cache retries by itself, so liveness ignores the cache.
        "/healthz" => StatusCode::OK,
        // Unlike `is_ready`, this stays true when one tenant's namespace cannot be read.
        "/readyz" if cache.health().is_serving() => StatusCode::OK,
        "/readyz" => StatusCode::SERVICE_UNAVAILABLE,
        "/metrics" => {
            let text = metrics::render(&cache.health(), &controller.stats())?;
            return Ok(response
                .header(CONTENT_TYPE, metrics::CONTENT_TYPE)
                .body(text)?);
        }
        _ => StatusCode::NOT_FOUND,
    };
    Ok(response.status(status).body(format!("{status}\n"))?)
}
