//! When a controller is to stop.

use std::time::Duration;

use futures::{
    FutureExt, Stream, StreamExt,
    channel::oneshot,
    future::{self, BoxFuture},
    stream,
};

#[derive(Default)]
pub(super) struct Shutdown {
    pub(super) graceful: Vec<BoxFuture<'static, ()>>,
    pub(super) forceful: Vec<BoxFuture<'static, ()>>,
}

impl Shutdown {
    pub(super) fn on_signal(&mut self) {
        let (first, got_first) = oneshot::channel::<()>();
        self.graceful.push(got_first.map(drop).boxed());
        let second = async move {
            let mut signals = match signals() {
                Ok(signals) => signals,
                Err(error) => {
                    tracing::error!(%error, "cannot listen for signals");
                    return future::pending().await;
                }
            };
            signals.next().await;
            tracing::info!("shutting down; a second signal aborts the running reconciles");
            drop(first);
            signals.next().await;
        };
        self.forceful.push(second.boxed());
    }
}

#[cfg(unix)]
pub(crate) fn signals() -> std::io::Result<impl Stream<Item = ()> + Unpin> {
    use tokio::signal::unix::{SignalKind, signal};
    let listen = |kind| {
        signal(kind).map(|mut signal| stream::poll_fn(move |context| signal.poll_recv(context)))
    };
    Ok(stream::select(
        listen(SignalKind::interrupt())?,
        listen(SignalKind::terminate())?,
    ))
}

#[cfg(windows)]
pub(crate) fn signals() -> std::io::Result<impl Stream<Item = ()> + Unpin> {
    let mut signal = tokio::signal::windows::ctrl_c()?;
    Ok(stream::poll_fn(move |context| signal.poll_recv(context)))
}

/// Completes with the first of the triggers, and never if there are none.
pub(super) fn first_of(mut triggers: Vec<BoxFuture<'static, ()>>) -> BoxFuture<'static, ()> {
    triggers.push(future::pending().boxed());
    future::select_all(triggers).map(drop).boxed()
}

/// Completes with `forceful`, or once `limit` has passed from now.
pub(super) fn at_the_latest(
    forceful: BoxFuture<'static, ()>,
    limit: Duration,
) -> BoxFuture<'static, ()> {
    let late = tokio::time::sleep(limit).map(move |()| {
        tracing::warn!(
            ?limit,
            "aborting the reconciles that have outlasted the drain time-out"
        );
    });
    first_of(vec![forceful, late.boxed()])
}
