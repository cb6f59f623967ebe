//! The one place that sends requests. Each has deadlines, and its body comes in chunks.

use std::{ops::Range, panic::AssertUnwindSafe, time::Duration};

use bytes::Bytes;
use futures::FutureExt;
use http::{
    HeaderName, HeaderValue, StatusCode, Version,
    header::{ACCEPT, ACCEPT_ENCODING, CONNECTION, CONTENT_TYPE, ETAG, RETRY_AFTER},
};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use tokio::time::{Instant, sleep, timeout};

use crate::error::Failure;

pub(super) const JSON: &str = "application/json";
/// Enough for any `Status`.
const MAX_ERROR_BODY: usize = 64 << 10;
/// Several times the largest object that a server stores.
const MAX_ANSWER: usize = 64 << 20;
/// An answer that is longer than this may have made the buffer of an HTTP/1.1 connection grow.
pub(crate) const LONG: u64 = 64 << 10;

/// A server writes a list in pieces of a few KB, and waking for each costs half as much as all the
/// other work. So a reader that has caught up naps, and lets some gather. Over HTTP/2 that would save
/// nothing, as another task reads the socket.
const NAP: Duration = Duration::from_millis(2);
/// A reader naps only after a wait for a chunk in this range. Such a wait shows that the server is
/// the slower side, yet sends enough to fill a nap.
const STARVED: Range<Duration> = Duration::from_micros(100)..Duration::from_millis(1);
/// A nap that takes this long shows a busy runtime, where more of them would only slow the reader.
const OVERSLEPT: Duration = Duration::from_millis(8);
/// At least this many bytes are read between two naps.
const BYTES_PER_NAP: u64 = 48 << 10;

/// What becomes of an HTTP/1.1 connection after a request. HTTP/2 has no need of it, and drops the
/// header that asks for it.
///
/// Its buffer grows to 400 KB under a long answer and never shrinks. Back in the pool, it would go
/// to the next watch, and cost more than most namespaces' objects do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Connection {
    Keep,
    Close,
}

pub(super) struct Get<'a> {
    pub(super) url: String,
    pub(super) accept: &'static str,
    pub(super) is_watch: bool,
    pub(super) afterwards: Connection,
    pub(super) header: Option<(HeaderName, HeaderValue)>,
    /// The right that a 403 would show to be missing.
    pub(super) right: &'a str,
}

pub(super) struct Response {
    status: StatusCode,
    /// The response has a connection to itself, and is read straight from the socket.
    pub(super) is_http1: bool,
    retry_after: Option<u64>,
    pub(super) etag: Option<HeaderValue>,
    pub(super) is_protobuf: bool,
    body: Body,
    /// What has arrived and is not used yet.
    pub(super) chunk: Bytes,
    /// The bytes of the body so far.
    received: u64,
    /// What `received` must have passed before the next nap.
    naps_from: u64,
    /// The last chunk had to be waited for.
    starved: bool,
}

/// How long a watch may be silent.
#[derive(Clone, Copy)]
pub(crate) struct Patience {
    pub(crate) between_events: Duration,
    pub(crate) mid_event: Duration,
}

impl Patience {
    pub(crate) fn of(silence: Duration) -> Self {
        Self {
            between_events: silence,
            mid_event: silence,
        }
    }
}

/// Marks the cache's own requests, which no client should send again. The cache backs off by itself,
/// and can then say why.
#[derive(Clone, Copy)]
pub(crate) struct NoRetries;

/// An answer with a status other than success.
pub(super) struct Refusal {
    pub(super) failure: Failure,
    pub(super) body: Vec<u8>,
}

impl Get<'_> {
    /// Sends a request. `patience` also bounds the retries that a client may make by itself.
    pub(super) async fn send(
        self,
        client: &Client,
        patience: Duration,
    ) -> Result<Response, Failure> {
        self.exchange(client, patience)
            .await?
            .map_err(|refusal| refusal.failure)
    }

    /// As [`send`](Self::send), with the body of an error.
    pub(super) async fn exchange(
        self,
        client: &Client,
        patience: Duration,
    ) -> Result<Result<Response, Refusal>, Failure> {
        let mut request = http::Request::get(self.url).header(ACCEPT, self.accept);
        if self.is_watch {
            // Newer servers would gzip each event apart, and kube decodes only the first.
            request = request.header(ACCEPT_ENCODING, "identity");
        }
        if self.afterwards == Connection::Close {
            request = request.header(CONNECTION, "close");
        }
        if let Some((name, value)) = self.header {
            request = request.header(name, value);
        }
        let request = request.body(Vec::new());
        let request = request.map_err(|error| Failure::connection(error.to_string()))?;
        let response = begin(client, request, patience, self.right).await?;
        if response.status.is_success() {
            return Ok(Ok(response));
        }
        let (code, retry_after) = (response.status.as_u16(), response.retry_after);
        let body = response.whole(MAX_ERROR_BODY, patience).await;
        let body = body.unwrap_or_default();
        let failure = Failure::answer(code, &body, retry_after, self.right);
        Ok(Err(Refusal { failure, body }))
    }
}

/// A whole answer, whatever its status.
pub(crate) struct Answer {
    pub(crate) status: StatusCode,
    pub(crate) body: Vec<u8>,
    retry_after: Option<u64>,
}

impl Answer {
    /// The failure that the answer means, or `None` for a success. `right` is the one that a 403
    /// would show to be missing.
    pub(super) fn failure(&self, right: &str) -> Option<Failure> {
        let code = self.status.as_u16();
        (!self.status.is_success())
            .then(|| Failure::answer(code, &self.body, self.retry_after, right))
    }

    /// The body, unless it is an error's.
    pub(super) fn success(self, right: &str) -> Result<Vec<u8>, Failure> {
        self.failure(right).map_or(Ok(self.body), Err)
    }
}

/// Sends a request about one object. `patience` is for the start of the answer, and again for the rest.
pub(super) async fn call(
    client: &Client,
    request: http::Request<Vec<u8>>,
    patience: Duration,
) -> Result<Answer, Failure> {
    let response = begin(client, request, patience, "").await?;
    Ok(Answer {
        status: response.status,
        retry_after: response.retry_after,
        body: response.whole(MAX_ANSWER, patience).await?,
    })
}

/// Awaits a client, whose layers are a user's code. A panic's message may quote an object, so it is
/// not passed on.
async fn guarded<T>(
    patience: Duration,
    late: Failure,
    io: impl Future<Output = T>,
) -> Result<T, Failure> {
    let outcome = timeout(patience, AssertUnwindSafe(io).catch_unwind()).await;
    outcome.map_err(|_| late)?.map_err(|_| Failure::Panicked)
}

async fn begin(
    client: &Client,
    mut request: http::Request<Vec<u8>>,
    patience: Duration,
    right: &str,
) -> Result<Response, Failure> {
    request.extensions_mut().insert(NoRetries);
    let (head, body) = guarded(
        patience,
        Failure::NO_RESPONSE,
        client.send(request.map(Body::from)),
    )
    .await?
    .map_err(|error| Failure::from_kube(&error, right))?
    .into_parts();
    let retry_after = head.headers.get(RETRY_AFTER);
    Ok(Response {
        status: head.status,
        is_http1: head.version < Version::HTTP_2,
        retry_after: retry_after.and_then(|value| value.to_str().ok()?.parse().ok()),
        // The ETag is copied, since the original header would keep the connection's buffer alive.
        etag: (head.headers.get(ETAG))
            .and_then(|etag| HeaderValue::from_bytes(etag.as_bytes()).ok()),
        is_protobuf: (head.headers.get(CONTENT_TYPE))
            .is_some_and(|name| name.as_bytes().starts_with(PROTOBUF.as_bytes())),
        body,
        chunk: Bytes::new(),
        received: 0,
        naps_from: BYTES_PER_NAP,
        starved: false,
    })
}

impl Response {
    /// Waits until `chunk` is not empty; `false` at the end of the body.
    pub(super) async fn fill(
        &mut self,
        patience: Duration,
        late: Failure,
    ) -> Result<bool, Failure> {
        while self.chunk.is_empty() {
            // An empty slice would still pin the connection's buffer.
            self.chunk = Bytes::new();
            if self.starved && self.received > self.naps_from {
                let began = Instant::now();
                self.naps_from = self.received + BYTES_PER_NAP;
                sleep(NAP).await;
                if began.elapsed() >= OVERSLEPT {
                    self.naps_from = self.received + 128 * BYTES_PER_NAP;
                }
            }
            let asked = Instant::now();
            let frame = guarded(patience, late.clone(), self.body.frame()).await;
            self.starved = self.is_http1 && STARVED.contains(&asked.elapsed());
            match frame {
                Err(failure) => return Err(failure),
                Ok(None) => return Ok(false),
                Ok(Some(Err(error))) => return Err(Failure::from_kube(&error, "")),
                Ok(Some(Ok(frame))) => self.chunk = frame.into_data().unwrap_or_default(),
            }
            self.received += self.chunk.len() as u64;
        }
        Ok(true)
    }

    /// As [`fill`](Self::fill), for a watch.
    pub(super) async fn fill_event(
        &mut self,
        patience: Patience,
        is_between_events: bool,
    ) -> Result<bool, Failure> {
        let (limit, late) = match !is_between_events && patience.mid_event < patience.between_events
        {
            true => (patience.mid_event, Failure::HELD_EVENT),
            false => (patience.between_events, Failure::SILENT_WATCH),
        };
        self.fill(limit, late).await
    }

    /// After the end of a long body, gives its connection the time to reach the pool. A request
    /// that came sooner would open another, and leave this one lying there.
    pub(super) async fn hand_back(&mut self) {
        if self.was_long() {
            sleep(NAP).await;
        }
    }

    /// Whether so much has come that the connection's buffer may have grown.
    pub(super) fn was_long(&self) -> bool {
        self.is_http1 && self.received > LONG
    }

    pub(super) async fn whole(
        mut self,
        limit: usize,
        patience: Duration,
    ) -> Result<Vec<u8>, Failure> {
        let late = || Failure::timeout("the rest of a response");
        let read = async {
            let mut body = Vec::new();
            while self.fill(patience, late()).await? {
                if body.len() + self.chunk.len() > limit {
                    return Err(Failure::malformed(format!("it has over {limit} bytes")));
                }
                body.extend_from_slice(&std::mem::take(&mut self.chunk));
            }
            Ok(body)
        };
        timeout(patience, read)
            .await
            .unwrap_or_else(|_| Err(late()))
    }
}

/// The media type. That of a watch has a parameter after it.
pub(crate) const PROTOBUF: &str = "application/vnd.kubernetes.protobuf";
