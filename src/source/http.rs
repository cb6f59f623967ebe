//! One GET with deadlines, and its body in chunks.

use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, ACCEPT_ENCODING, RETRY_AFTER};
use http_body_util::BodyExt;
use kube::{Client, client::Body};
use tokio::time::timeout;

use super::Failure;

pub(super) const JSON: &str = "application/json";
/// Enough for any `Status`.
const MAX_ERROR_BODY: usize = 64 << 10;

pub(super) struct Get<'a> {
    pub(super) url: String,
    pub(super) accept: &'static str,
    pub(super) is_watch: bool,
    /// The right that a 403 would show to be missing.
    pub(super) right: &'a str,
}

pub(super) struct Response {
    body: Body,
    /// What has arrived and is not used yet.
    pub(super) chunk: Bytes,
}

/// An answer with a status other than success.
pub(super) struct Refusal {
    pub(super) failure: Failure,
    pub(super) body: Vec<u8>,
}

impl Get<'_> {
    /// `patience` also bounds the retries that a client may make by itself.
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
        let request = request.body(Body::from(Bytes::new()));
        let request = request.map_err(|error| Failure::Connection(error.to_string()))?;
        let (head, body) = timeout(patience, client.send(request))
            .await
            .map_err(|_| Failure::NO_RESPONSE)?
            .map_err(|error| Failure::from_kube(&error, self.right))?
            .into_parts();
        let response = Response {
            body,
            chunk: Bytes::new(),
        };
        if head.status.is_success() {
            return Ok(Ok(response));
        }
        let retry_after = head
            .headers
            .get(RETRY_AFTER)
            .and_then(|v| v.to_str().ok()?.parse().ok());
        let body = response
            .whole(MAX_ERROR_BODY, patience)
            .await
            .unwrap_or_default();
        let failure = Failure::answer(head.status.as_u16(), &body, retry_after, self.right);
        Ok(Err(Refusal { failure, body }))
    }
}

impl Response {
    /// Waits until `chunk` is not empty; `false` at the end of the body.
    pub(super) async fn fill(
        &mut self,
        patience: Duration,
        awaited: &'static str,
    ) -> Result<bool, Failure> {
        while self.chunk.is_empty() {
            // An empty slice would still pin the connection's buffer.
            self.chunk = Bytes::new();
            match timeout(patience, self.body.frame()).await {
                Err(_) => return Err(Failure::Timeout(awaited)),
                Ok(None) => return Ok(false),
                Ok(Some(Err(error))) => return Err(Failure::from_kube(&error, "")),
                Ok(Some(Ok(frame))) => self.chunk = frame.into_data().unwrap_or_default(),
            }
        }
        Ok(true)
    }

    pub(super) async fn whole(
        mut self,
        limit: usize,
        patience: Duration,
    ) -> Result<Vec<u8>, Failure> {
        const AWAITED: &str = "the rest of a response";
        let read = async {
            let mut body = Vec::new();
            while self.fill(patience, AWAITED).await? {
                if body.len() + self.chunk.len() > limit {
                    return Err(Failure::Malformed(format!("it has over {limit} bytes")));
                }
                body.extend_from_slice(&std::mem::take(&mut self.chunk));
            }
            Ok(body)
        };
        timeout(patience, read)
            .await
            .unwrap_or(Err(Failure::Timeout(AWAITED)))
    }
}
