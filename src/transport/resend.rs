//! Sends a request about one object that may safely be repeated, such as an apply.

use std::sync::atomic::{AtomicBool, Ordering};

use kube::Client;
use memchr::memmem;
use parking_lot::Mutex;

use super::{
    http::{Answer, call},
    persist,
};
use crate::{config::Limits, error::Failure};

/// The server answers 500 with these words when the fault is in the request, so that the same
/// request would only fail again.
const BAD_REQUESTS: [&str; 3] = [
    "failed to create typed patch object",
    "request is too large",
    "message larger than max",
];

/// Sends `request` within the response timeout of `limits`, and again while it fails in a way that
/// may pass. If the last try has an answer, that is the result, whatever its status.
///
/// `in_doubt` is set if a try failed in a way that does not show whether the server carried it out.
pub(crate) async fn send_with_retries(
    client: &Client,
    request: &http::Request<Vec<u8>>,
    limits: &Limits,
    in_doubt: &AtomicBool,
) -> Result<Answer, Failure> {
    let last_refusal = Mutex::new(None);
    let attempt = || async {
        let outcome = call(client, request.clone(), limits.response_timeout).await;
        let failure = match &outcome {
            Ok(answer) if blames_request(answer.status, &answer.body) => None,
            Ok(answer) => answer.failure(""),
            Err(failure) => Some(failure.clone()),
        };
        // A 410 is not retried here. Only a list can get past one, by starting anew.
        let Some(failure) = failure.filter(|f| f.may_pass() && f.code() != Some(410)) else {
            return Ok(outcome);
        };
        if failure.leaves_doubt() {
            in_doubt.store(true, Ordering::Relaxed);
        }
        *last_refusal.lock() = outcome.ok();
        Err(failure)
    };
    let outcome = persist(attempt).await;
    outcome.unwrap_or_else(|failure| last_refusal.into_inner().ok_or(failure))
}

/// Whether a server error means that the request was wrong, and so was not carried out.
pub(crate) fn blames_request(status: http::StatusCode, body: &[u8]) -> bool {
    let says = |words: &&str| memmem::find(body, words.as_bytes()).is_some();
    status.is_server_error() && BAD_REQUESTS.iter().any(says)
}
