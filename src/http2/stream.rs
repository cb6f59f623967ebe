//! Sends one request on a connection, and reads its answer.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::Bytes;
use h2::{Reason, RecvStream};
use http::{
    HeaderName, Request, Response, Version,
    header::{CONNECTION, CONTENT_LENGTH, TE, TRANSFER_ENCODING},
};
use http_body::Frame;
use tokio::time::{Instant, Sleep, sleep, timeout};
use tower::BoxError;
use tracing::{Instrument, field::Empty};

use super::pool::{Reservation, Seat};

/// These speak of an HTTP/1.1 connection, and HTTP/2 forbids them.
const HOP_BY_HOP: [HeaderName; 5] = [
    CONNECTION,
    TE,
    TRANSFER_ENCODING,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
];

pub(super) enum Unanswered {
    /// The server has not acted on the request, so even a write may be sent again.
    NotTaken,
    /// The server has not acted on the request, and wants it over HTTP/1.1.
    NeedsHttp1,
    Broken(BoxError),
}

/// Makes the exchange in a span like that of kube's client, so that filters and dashboards go on working.
pub(super) async fn traced_exchange(
    reservation: Reservation,
    request: Request<Bytes>,
) -> Result<Response<Incoming>, Unanswered> {
    let span = tracing::debug_span!(
        target: "kube_client::client::builder",
        "HTTP",
        http.method = %request.method(),
        http.url = %request.uri(),
        http.status_code = Empty,
        otel.name = request.extensions().get::<&str>().copied().unwrap_or("HTTP"),
        otel.kind = "client",
        otel.status_code = Empty,
    );
    let outcome = exchange(reservation, request)
        .instrument(span.clone())
        .await;
    let code = outcome.as_ref().ok().map(|answer| answer.status().as_u16());
    span.record("http.status_code", code);
    if !matches!(code, Some(..400)) {
        span.record("otel.status_code", "ERROR");
    }
    outcome
}

async fn exchange(
    Reservation { sender, seat }: Reservation,
    request: Request<Bytes>,
) -> Result<Response<Incoming>, Unanswered> {
    let (mut head, body) = request.into_parts();
    tracing::debug!(target: "kube_client::client::builder", "requesting");
    head.version = Version::HTTP_2;
    for name in HOP_BY_HOP {
        head.headers.remove(name);
    }
    if !body.is_empty() {
        head.headers.insert(CONTENT_LENGTH, body.len().into());
    }
    let request = Request::from_parts(head, ());
    let sender = sender.ready().await;
    let (response, mut upload) = sender
        .and_then(|mut sender| sender.send_request(request, body.is_empty()))
        .map_err(|_| {
            seat.retire_connection();
            Unanswered::NotTaken
        })?;
    if !body.is_empty() {
        // If the server has already answered or refused the request, `response` says so.
        let _ = upload.send_data(body, true);
    }
    let mut wait = Wait {
        seat: &seat,
        since: Some(Instant::now()),
    };
    let response = timeout(seat.dialer.read_timeout.unwrap_or(Duration::MAX), response).await;
    wait.since.take_if(|_| response.is_ok());
    drop(wait);
    match response.map_err(|_| Unanswered::Broken(read_timed_out()))? {
        Ok(response) => {
            if matches!(response.status().as_u16(), 429 | 500..) {
                seat.doubt_server();
            }
            Ok(response.map(|stream| Incoming {
                stream,
                seat,
                silence: None,
            }))
        }
        Err(error) if error.reason() == Some(Reason::HTTP_1_1_REQUIRED) => {
            Err(Unanswered::NeedsHttp1)
        }
        // A server that is closing a connection says which requests it will still answer.
        Err(error)
            if error.is_remote()
                && (error.is_go_away() || error.reason() == Some(Reason::REFUSED_STREAM)) =>
        {
            seat.retire_connection();
            Err(Unanswered::NotTaken)
        }
        Err(error) => Err(Unanswered::Broken(seat.explain(error))),
    }
}

/// The wait for an answer to begin. If the caller gives up after a long time, later requests avoid
/// this connection.
struct Wait<'a> {
    seat: &'a Seat,
    /// `None` once the answer has come.
    since: Option<Instant>,
}

impl Drop for Wait<'_> {
    fn drop(&mut self) {
        let long = self.seat.dialer.settings.keep_alive;
        if self.since.is_some_and(|since| since.elapsed() >= long) {
            self.seat.doubt_server();
        }
    }
}

/// The body of an answer. The server may send more only as this is read.
pub(super) struct Incoming {
    stream: RecvStream,
    seat: Seat,
    /// Runs while a read waits, if the config has a timeout for that.
    silence: Option<Pin<Box<Sleep>>>,
}

impl http_body::Body for Incoming {
    type Data = Bytes;
    type Error = BoxError;

    fn poll_frame(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, BoxError>>> {
        let this = self.get_mut();
        let Poll::Ready(data) = this.stream.poll_data(context) else {
            let Some(limit) = this.seat.dialer.read_timeout else {
                return Poll::Pending;
            };
            let silence = this.silence.get_or_insert_with(|| Box::pin(sleep(limit)));
            ready!(silence.as_mut().poll(context));
            return Poll::Ready(Some(Err(read_timed_out())));
        };
        this.silence = None;
        Poll::Ready(data.map(|data| {
            // By this kind of error kube knows a watch that was cut, and ends its stream quietly.
            let cut =
                |error| io::Error::new(io::ErrorKind::UnexpectedEof, this.seat.explain(error));
            let data = data.map_err(cut)?;
            this.stream.flow_control().release_capacity(data.len())?;
            Ok(Frame::data(data))
        }))
    }
}

fn read_timed_out() -> BoxError {
    io::Error::new(io::ErrorKind::TimedOut, "the config's read timeout ran out").into()
}
