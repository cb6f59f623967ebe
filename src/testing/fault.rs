//! Ways for one request to go wrong.

use std::{io, pin::Pin, time::Duration};

use bytes::Bytes;
use futures::{Stream, StreamExt, stream::BoxStream};
use tokio::sync::futures::OwnedNotified;

use super::response::Refusal;

/// What happens to a request that an [interceptor](super::ApiServer::intercept) picks.
///
/// ```
/// # use kube_cache::testing::{ApiServer, Fault};
/// let overloaded = Fault::status(429).retry_after(2);
/// ApiServer::new().intercept_next(3, overloaded, |request| request.verb() == "list");
/// ```
#[derive(Debug, Clone)]
pub struct Fault(pub(super) Effect);

#[derive(Debug, Clone)]
pub(super) enum Effect {
    Refuse(Refusal),
    Unreachable,
    Hang,
    Delay(Duration),
    Lag(Duration),
    Cut(usize),
    Stall(usize),
    Split(usize),
    ExtraItem(Bytes),
}

impl Fault {
    /// Answers with this HTTP status and a `Status` body.
    pub fn status(code: u16) -> Self {
        let refusal = Refusal::new(code, format!("a test asked for status {code}"));
        Self(Effect::Refuse(refusal))
    }

    /// Answers with this HTTP status and a line of text, as a proxy or an overloaded server does.
    pub fn plain_text(code: u16) -> Self {
        Self::status(code).refusing(|refusal| refusal.plain_text = true)
    }

    /// Adds `Retry-After` to a [`status`](Self::status) or [`plain_text`](Self::plain_text).
    #[must_use]
    pub fn retry_after(self, seconds: u32) -> Self {
        self.refusing(|refusal| refusal.retry_after = Some(seconds))
    }

    /// Fails as a refused connection does.
    pub fn unreachable() -> Self {
        Self(Effect::Unreachable)
    }

    /// Never answers.
    pub fn hang() -> Self {
        Self(Effect::Hang)
    }

    /// Waits this long, then handles the request.
    pub fn delay(time: Duration) -> Self {
        Self(Effect::Delay(time))
    }

    /// Handles the request, and waits this long before each piece of the body, such as an event.
    pub fn lag(time: Duration) -> Self {
        Self(Effect::Lag(time))
    }

    /// Handles the request, and breaks the connection after this many bytes of the body.
    pub fn cut_after(bytes: usize) -> Self {
        Self(Effect::Cut(bytes))
    }

    /// Handles the request, and goes silent for good after this many bytes of the body.
    pub fn stall_after(bytes: usize) -> Self {
        Self(Effect::Stall(bytes))
    }

    /// Handles the request, and delivers the body in pieces of at most this many bytes.
    pub fn split_every(bytes: usize) -> Self {
        Self(Effect::Split(bytes.max(1)))
    }

    /// Puts these bytes into a list as its first item, whatever they are.
    pub fn extra_item(bytes: impl Into<Bytes>) -> Self {
        Self(Effect::ExtraItem(bytes.into()))
    }

    fn refusing(mut self, change: impl FnOnce(&mut Refusal)) -> Self {
        if let Effect::Refuse(refusal) = &mut self.0 {
            change(refusal);
        }
        self
    }
}

pub(super) fn reset() -> io::Error {
    io::ErrorKind::ConnectionReset.into()
}

/// Carries a body to the client, as a network would.
pub(super) struct Connection {
    pub(super) body: BoxStream<'static, Bytes>,
    pub(super) effect: Option<Effect>,
    pub(super) disconnected: Pin<Box<OwnedNotified>>,
}

impl Connection {
    pub(super) fn into_stream(self) -> impl Stream<Item = io::Result<Bytes>> {
        futures::stream::try_unfold((self, Bytes::new()), |(mut this, mut unsent)| async move {
            // A body that is always ready would never let the reader's task yield.
            tokio::task::coop::consume_budget().await;
            let piece = tokio::select! {
                biased;
                () = &mut this.disconnected => Err(reset()),
                piece = next_piece(&mut this.body, &mut this.effect, &mut unsent) => piece,
            };
            Ok(piece?.map(|piece| (piece, (this, unsent))))
        })
    }
}

async fn next_piece(
    body: &mut BoxStream<'static, Bytes>,
    effect: &mut Option<Effect>,
    unsent: &mut Bytes,
) -> io::Result<Option<Bytes>> {
    match effect {
        Some(Effect::Cut(0)) => return Err(reset()),
        Some(Effect::Stall(0)) => std::future::pending().await,
        _ => {}
    }
    if unsent.is_empty() {
        match body.next().await {
            Some(piece) => *unsent = piece,
            None => return Ok(None),
        }
    }
    let mut length = unsent.len();
    match effect {
        Some(Effect::Cut(left) | Effect::Stall(left)) => {
            length = length.min(*left);
            *left -= length;
        }
        Some(Effect::Split(most)) => length = length.min(*most),
        Some(Effect::Lag(time)) => tokio::time::sleep(*time).await,
        _ => {}
    }
    Ok(Some(unsent.split_to(length)))
}
