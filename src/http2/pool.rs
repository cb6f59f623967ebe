//! Shares connections out among requests, within the server's limit on streams.
//!
//! A request never waits for another to end, since a watch may last for minutes. When all connections
//! are full, one more is opened. The oldest are filled first, so that spare ones fall idle and close.

use std::{
    error::Error,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use bytes::Bytes;
use h2::client::SendRequest;
use parking_lot::Mutex;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep},
};
use tower::BoxError;

use super::connection::{Dialer, End};

/// After this long, a server that did not offer HTTP/2 is asked again.
const HTTP1_FOR: Duration = Duration::from_secs(10 * 60);

/// For how many keep-alive periods a new connection is kept whatever its server answers. An API that
/// fails on all servers then costs a new connection only so often.
const TRIAL_PERIODS: u32 = 6;

type DialFailure = Option<Arc<dyn Error + Send + Sync>>;

pub(super) struct Pool {
    dialer: Arc<Dialer>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The connections that take new requests, oldest first. One that is removed from here closes
    /// when its last stream ends.
    open: Vec<(SendRequest<Bytes>, Arc<Mutex<Usage>>)>,
    /// The dial that is under way, which all that find no room wait for.
    dial: Weak<watch::Sender<DialFailure>>,
    http1_until: Option<Instant>,
}

/// How one connection is being used.
struct Usage {
    opened: Instant,
    streams: usize,
    last_used: Instant,
    takes_requests: bool,
    went_silent: bool,
}

/// The room for one stream on a connection.
pub(super) struct Reservation {
    pub(super) sender: SendRequest<Bytes>,
    pub(super) seat: Seat,
}

/// Counts as a stream of its connection until it is dropped.
pub(super) struct Seat {
    usage: Arc<Mutex<Usage>>,
    pub(super) dialer: Arc<Dialer>,
}

impl Seat {
    /// Keeps later requests off the connection.
    pub(super) fn retire_connection(&self) {
        self.usage.lock().takes_requests = false;
    }

    /// Sends later requests to a new connection, unless this one is new itself. Behind a load
    /// balancer, one server may answer pings though it has lost its storage.
    pub(super) fn doubt_server(&self) {
        let mut usage = self.usage.lock();
        if usage.opened.elapsed() >= self.dialer.settings.keep_alive * TRIAL_PERIODS {
            usage.takes_requests = false;
        }
    }

    /// The error to report for a stream. If we closed its connection for silence, h2 would say only
    /// that a pipe broke.
    pub(super) fn explain(&self, error: h2::Error) -> BoxError {
        match self.usage.lock().went_silent {
            true => "the server stopped answering pings".into(),
            false => error.into(),
        }
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        let mut usage = self.usage.lock();
        (usage.streams, usage.last_used) = (usage.streams - 1, Instant::now());
    }
}

impl Pool {
    pub(super) fn new(dialer: Arc<Dialer>) -> Arc<Self> {
        let state = Mutex::default();
        Arc::new(Self { dialer, state })
    }

    /// Finds room for one stream, and connects if there is none. It gives `None` if the server does
    /// not offer HTTP/2.
    pub(super) async fn reserve(self: &Arc<Self>) -> Result<Option<Reservation>, BoxError> {
        loop {
            let (mut dial, own_dial) = {
                let mut state = self.state.lock();
                if let Some(reservation) = self.take_room(&mut state) {
                    return Ok(Some(reservation));
                }
                if state.http1_until > Some(Instant::now()) {
                    return Ok(None);
                }
                match state.dial.upgrade() {
                    Some(dial) => (dial.subscribe(), None),
                    None => {
                        let dial = Arc::new(watch::Sender::new(None));
                        state.dial = Arc::downgrade(&dial);
                        (dial.subscribe(), Some(dial))
                    }
                }
            };
            // Whoever starts a dial gets its first stream, so each dial serves or fails someone.
            let first_stream = own_dial.map(|dial| {
                let (sender, receiver) = oneshot::channel();
                let pool = Arc::downgrade(self);
                tokio::spawn(connect(pool, self.dialer.clone(), dial, sender));
                receiver
            });
            let failure = dial.wait_for(Option::is_some).await;
            if let Some(failure) = failure.ok().and_then(|failure| failure.clone()) {
                return Err(Box::new(failure));
            }
            if let Some(first_stream) = first_stream {
                return (first_stream.await).map_err(|_| "the runtime is shutting down".into());
            }
        }
    }

    /// Leaves requests to HTTP/1.1 for a while.
    pub(super) fn fall_back(&self) {
        tracing::info!("the API server does not allow HTTP/2, so each watch needs a connection");
        let mut state = self.state.lock();
        state.http1_until = Some(Instant::now() + HTTP1_FOR);
        state.open.clear();
    }

    fn take_room(&self, state: &mut State) -> Option<Reservation> {
        state.open.retain_mut(|(sender, usage)| {
            // It fails once the server has begun to wind the connection down, or its task is gone.
            let ready = sender.poll_ready(&mut Context::from_waker(Waker::noop()));
            usage.lock().takes_requests && matches!(ready, Poll::Ready(Ok(())))
        });
        let mut open = state.open.iter();
        let (sender, usage) =
            open.find(|(sender, usage)| usage.lock().streams < sender.current_max_send_streams())?;
        Some(self.reserve_on(sender, usage))
    }

    fn reserve_on(&self, sender: &SendRequest<Bytes>, usage: &Arc<Mutex<Usage>>) -> Reservation {
        usage.lock().streams += 1;
        Reservation {
            sender: sender.clone(),
            seat: Seat {
                usage: usage.clone(),
                dialer: self.dialer.clone(),
            },
        }
    }

    /// Removes a connection if it has been idle for long enough, and else says how long that takes.
    fn remove_if_idle(&self, usage: &Arc<Mutex<Usage>>) -> Option<Duration> {
        let (mut state, timeout) = (self.state.lock(), self.dialer.settings.idle_timeout);
        let left = match &*usage.lock() {
            usage if usage.streams > 0 => timeout,
            usage => timeout.saturating_sub(usage.last_used.elapsed()),
        };
        if left.is_zero() {
            state.open.retain(|(_, other)| !Arc::ptr_eq(usage, other));
        }
        Some(left).filter(|left| !left.is_zero())
    }
}

/// The task of one connection. It does not keep the pool alive, so it ends with the last clone of the
/// client and the last of its own streams.
async fn connect(
    pool: Weak<Pool>,
    dialer: Arc<Dialer>,
    dial: Arc<watch::Sender<DialFailure>>,
    first_stream: oneshot::Sender<Option<Reservation>>,
) {
    let dialed = tokio::select! {
        dialed = Box::pin(dialer.dial()) => dialed,
        () = dial.closed() => return,
    };
    let Some(owner) = pool.upgrade() else { return };
    let (sender, mut connection) = match dialed {
        Ok(Some(opened)) => opened,
        Ok(None) => {
            owner.fall_back();
            return drop(first_stream.send(None));
        }
        Err(error) => return drop(dial.send_replace(Some(error.into()))),
    };
    let usage = Arc::new(Mutex::new(Usage {
        opened: Instant::now(),
        streams: 0,
        last_used: Instant::now(),
        takes_requests: true,
        went_silent: false,
    }));
    drop(first_stream.send(Some(owner.reserve_on(&sender, &usage))));
    owner.state.lock().open.push((sender, usage.clone()));
    drop((owner, dial));

    let idle = async {
        while let Some(left) = pool.upgrade().and_then(|pool| pool.remove_if_idle(&usage)) {
            sleep(left).await;
        }
        std::future::pending().await
    };
    let end = tokio::select! {
        end = connection.run() => end,
        never = idle => never,
    };
    // This comes before `connection` is dropped, which fails its streams.
    usage.lock().went_silent = end == End::Silent;
    if let Some(pool) = pool.upgrade() {
        let open = &mut pool.state.lock().open;
        open.retain(|(_, other)| !Arc::ptr_eq(&usage, other));
    }
}
