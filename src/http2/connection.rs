//! Opens one HTTP/2 connection, and keeps it going for as long as the server is there.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use bytes::Bytes;
use h2::{Ping, PingPong, client::SendRequest};
use http::Uri;
use hyper_util::client::legacy::connect::HttpConnector;
use kube::Config;
use tokio::{
    net::TcpStream,
    time::{Instant, sleep, timeout},
};
use tokio_rustls::{
    TlsConnector,
    client::TlsStream,
    rustls::{ClientConfig, pki_types::ServerName},
};
use tokio_util::io::InspectReader;
use tower::{BoxError, ServiceExt};

/// The largest window that HTTP/2 allows. Each stream's own window bounds what it holds. If the
/// connection's were tighter, a few streams that nobody reads could stop all the others.
const CONNECTION_WINDOW: u32 = (1 << 31) - 1;

/// All requests that find no room wait for one dial, so it must end even if the config sets no limit.
const LONGEST_DIAL: Duration = Duration::from_secs(30);
/// For the handshakes of TLS and HTTP/2. A load balancer may accept a connection that it cannot pass on.
const LONGEST_HANDSHAKE: Duration = Duration::from_secs(10);

#[derive(Debug, Clone, Copy)]
pub(super) struct Settings {
    pub(super) keep_alive: Duration,
    pub(super) idle_timeout: Duration,
    pub(super) window: u32,
}

type Socket = InspectReader<TlsStream<TcpStream>, Box<dyn FnMut(&[u8]) + Send>>;

pub(super) struct Dialer {
    url: Uri,
    server_name: String,
    tls: TlsConnector,
    connect_timeout: Duration,
    pub(super) read_timeout: Option<Duration>,
    pub(super) settings: Settings,
}

pub(super) struct Connection {
    /// Reads and writes the socket, for as long as it is polled.
    frames: Pin<Box<h2::client::Connection<Socket>>>,
    pings: PingPong,
    last_read: Arc<LastRead>,
    keep_alive: Duration,
}

/// The time at which the socket last brought any bytes.
struct LastRead {
    opened: Instant,
    milliseconds_later: AtomicU64,
}

impl LastRead {
    fn note(&self) {
        let milliseconds = self.opened.elapsed().as_millis() as u64;
        (self.milliseconds_later).store(milliseconds, Ordering::Relaxed);
    }

    /// Returns once the socket has been silent for `period`, counted from now at the earliest.
    async fn silent_for(&self, period: Duration) {
        let mut left = period;
        while !left.is_zero() {
            sleep(left).await;
            let read = Duration::from_millis(self.milliseconds_later.load(Ordering::Relaxed));
            left = period.saturating_sub(self.opened.elapsed().saturating_sub(read));
        }
    }
}

impl Dialer {
    pub(super) fn new(config: &Config, mut tls: ClientConfig, settings: Settings) -> Self {
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let host = config.cluster_url.host().unwrap_or_default();
        let host = host.trim_matches(['[', ']']);
        Self {
            url: config.cluster_url.clone(),
            server_name: config.tls_server_name.as_deref().unwrap_or(host).into(),
            tls: Arc::new(tls).into(),
            connect_timeout: config.connect_timeout.unwrap_or(LONGEST_DIAL),
            read_timeout: config.read_timeout,
            settings,
        }
    }

    /// Opens a connection. It gives `None` if the server does not offer HTTP/2.
    pub(super) async fn dial(&self) -> Result<Option<(SendRequest<Bytes>, Connection)>, BoxError> {
        let late = |stage: &str, limit: Duration| {
            let message = format!("{stage} took too long: over {limit:?}");
            io::Error::new(io::ErrorKind::TimedOut, message)
        };
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let dial = async {
            let socket = tcp.oneshot(self.url.clone()).await?.into_inner();
            (timeout(LONGEST_HANDSHAKE, self.handshake(socket)).await)
                .map_err(|_| late("the TLS and HTTP/2 handshake", LONGEST_HANDSHAKE))?
        };
        (timeout(self.connect_timeout, dial).await)
            .map_err(|_| late("connecting", self.connect_timeout))?
    }

    async fn handshake(
        &self,
        socket: TcpStream,
    ) -> Result<Option<(SendRequest<Bytes>, Connection)>, BoxError> {
        let name = ServerName::try_from(self.server_name.clone())?;
        let socket = self.tls.connect(name, socket).await?;
        if socket.get_ref().1.alpn_protocol() != Some(b"h2") {
            return Ok(None);
        }
        let last_read = Arc::new(LastRead {
            opened: Instant::now(),
            milliseconds_later: AtomicU64::new(0),
        });
        let noted = last_read.clone();
        let socket: Socket = InspectReader::new(socket, Box::new(move |_| noted.note()));
        let (sender, mut frames) = h2::client::Builder::new()
            .initial_window_size(self.settings.window)
            .initial_connection_window_size(CONNECTION_WINDOW)
            .enable_push(false)
            // h2 counts an event that arrives just after its watch was closed as an error. With a
            // limit, these would in the end close the connection.
            .max_local_error_reset_streams(None)
            .handshake(socket)
            .await?;
        let mut pings = frames.ping_pong().ok_or("the connection has no pings")?;
        let mut frames = Box::pin(frames);
        // The server's limit on streams arrives ahead of its first answer to a ping.
        tokio::select! {
            biased;
            ended = &mut frames => {
                ended?;
                return Err("the server closed the connection at once".into());
            }
            pong = pings.ping(Ping::opaque()) => pong?,
        };
        let connection = Connection {
            frames,
            pings,
            last_read,
            keep_alive: self.settings.keep_alive,
        };
        Ok(Some((sender, connection)))
    }
}

/// How a connection ended.
#[derive(PartialEq)]
pub(super) enum End {
    /// It was closed or it failed. Its streams get the error, if there was one.
    Closed,
    Silent,
}

impl Connection {
    pub(super) async fn run(&mut self) -> End {
        let (pings, last_read, period) = (&mut self.pings, &self.last_read, self.keep_alive);
        let dead = async {
            loop {
                last_read.silent_for(period).await;
                // On a slow link the answer to a ping may be queued behind a list, so any bytes
                // count as a sign of life.
                tokio::select! {
                    biased;
                    Ok(_) = pings.ping(Ping::opaque()) => {}
                    () = last_read.silent_for(period) => return,
                }
            }
        };
        // The socket is read first, so that a process which was paused does not blame the server.
        tokio::select! {
            biased;
            _ = &mut self.frames => End::Closed,
            () = dead => End::Silent,
        }
    }
}
