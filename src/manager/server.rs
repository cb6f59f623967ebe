//! The HTTP server for probes and metrics.

use std::{
    collections::VecDeque, convert::Infallible, future::ready, io, sync::Arc, time::Duration,
};

use http::{HeaderValue, Method, Request, Response, StatusCode, header::CONTENT_TYPE};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::{
    net::{TcpListener, TcpStream},
    task::{AbortHandle, JoinSet},
    time::{Instant, interval_at, sleep, timeout},
};

use super::{error::Error, status::Status};

const MOST_CONNECTIONS: usize = 64;
const LONGEST_HEAD: usize = 8 << 10;
const HEAD_TIMEOUT: Duration = Duration::from_secs(5);
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);
/// The wait after a connection could not be accepted, as for want of file descriptors.
const PAUSE: Duration = Duration::from_millis(250);
/// How often the series are recorded without a scrape, so that a late one has little to do.
const UPKEEP: Duration = Duration::from_secs(60);
const TEXT: HeaderValue = HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8");

#[derive(Debug)]
pub(super) enum Address {
    Text(String),
    Bound(std::net::TcpListener),
}

impl Address {
    pub(super) async fn bind(self) -> Result<TcpListener, Error> {
        let (bound, address) = match self {
            Self::Text(address) => (TcpListener::bind(&address).await, address),
            Self::Bound(listener) => (adopt(listener), "the given socket".to_owned()),
        };
        let bound = bound.and_then(|listener| Ok((listener.local_addr()?, listener)));
        let (address, listener) = bound.map_err(|source| Error::Listen { address, source })?;
        tracing::info!(%address, "listening");
        Ok(listener)
    }
}

fn adopt(listener: std::net::TcpListener) -> io::Result<TcpListener> {
    listener.set_nonblocking(true)?;
    TcpListener::from_std(listener)
}

pub(super) async fn serve(listener: TcpListener, status: Arc<Status>) {
    let (mut tasks, mut oldest_first) = (JoinSet::new(), VecDeque::<AbortHandle>::new());
    let mut upkeep = interval_at(Instant::now() + UPKEEP, UPKEEP);
    loop {
        let accepted = tokio::select! {
            biased;
            Some(_) = tasks.join_next() => continue,
            _ = upkeep.tick() => {
                status.record();
                continue;
            }
            accepted = listener.accept() => accepted,
        };
        match accepted {
            Ok((stream, _)) => {
                oldest_first.retain(|task| !task.is_finished());
                oldest_first.push_back(tasks.spawn(converse(stream, status.clone())));
                if oldest_first.len() > MOST_CONNECTIONS {
                    oldest_first.pop_front().inspect(AbortHandle::abort);
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                sleep(PAUSE).await;
            }
        }
    }
}

async fn converse(stream: TcpStream, status: Arc<Status>) {
    let service = service_fn(|request| ready(Ok::<_, Infallible>(answer(&request, &status))));
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(HEAD_TIMEOUT)
        .max_buf_size(LONGEST_HEAD)
        .keep_alive(false)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service);
    // A client's mistakes are its own.
    drop(timeout(CONNECTION_TIMEOUT, connection).await);
}

fn answer(request: &Request<Incoming>, status: &Status) -> Response<String> {
    let is_read = matches!(*request.method(), Method::GET | Method::HEAD);
    let (code, body) = match request.uri().path() {
        _ if !is_read => (StatusCode::METHOD_NOT_ALLOWED, "use GET\n".to_owned()),
        "/healthz" => (StatusCode::OK, "ok\n".to_owned()),
        "/readyz" => match status.readiness() {
            Ok(()) => (StatusCode::OK, "ok\n".to_owned()),
            Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
        },
        "/metrics" => (StatusCode::OK, status.render()),
        _ => (
            StatusCode::NOT_FOUND,
            "use /healthz, /readyz or /metrics\n".to_owned(),
        ),
    };
    let mut response = Response::new(body);
    *response.status_mut() = code;
    response.headers_mut().insert(CONTENT_TYPE, TEXT);
    response
}
