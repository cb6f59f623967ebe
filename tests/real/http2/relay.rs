//! Passes TCP connections on to a real server. It counts them and their bytes, and can break them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use kube::Config;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use crate::support::{RealServer, User};

#[derive(Default)]
struct Shared {
    accepted: AtomicUsize,
    open: AtomicUsize,
    received: AtomicUsize,
    /// The first so many connections pass nothing on.
    silenced: AtomicUsize,
    /// Unless it is 0, each new connection is closed after so many bytes from the server.
    cut_after: AtomicUsize,
}

pub struct Relay {
    shared: Arc<Shared>,
    pub user: User,
    pub config: Config,
    _listener: JoinSet<()>,
}

impl Relay {
    pub async fn start(server: &RealServer) -> Self {
        let (shared, port) = (Arc::<Shared>::default(), server.port());
        let socket = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let user = server.superuser();
        let mut config = server.config(&user);
        let url = format!("https://{}", socket.local_addr().unwrap());
        config.cluster_url = url.parse().unwrap();
        let (mut listener, serving) = (JoinSet::new(), shared.clone());
        listener.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = socket.accept().await {
                let shared = serving.clone();
                connections.spawn(async move {
                    shared.open.fetch_add(1, SeqCst);
                    let _ = shared.pass_on(client, port).await;
                    shared.open.fetch_sub(1, SeqCst);
                });
            }
        });
        Self {
            shared,
            user,
            config,
            _listener: listener,
        }
    }

    pub fn accepted(&self) -> usize {
        self.shared.accepted.load(SeqCst)
    }

    pub fn open(&self) -> usize {
        self.shared.open.load(SeqCst)
    }

    /// The bytes that the server has sent.
    pub fn received(&self) -> usize {
        self.shared.received.load(SeqCst)
    }

    /// The connections so far lose all that they carry, as when a node has lost its power.
    pub fn silence(&self) {
        self.shared.silenced.store(self.accepted(), SeqCst);
    }

    pub fn cut_new_connections_after(&self, bytes: Option<usize>) {
        self.shared.cut_after.store(bytes.unwrap_or(0), SeqCst);
    }
}

impl Shared {
    async fn pass_on(&self, mut client: TcpStream, port: u16) -> std::io::Result<()> {
        let number = self.accepted.fetch_add(1, SeqCst);
        let mut left = self
            .cut_after
            .load(SeqCst)
            .wrapping_sub(1)
            .saturating_add(1);
        let mut server = TcpStream::connect(("127.0.0.1", port)).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut up, mut down) = (vec![0; 16 << 10], vec![0; 16 << 10]);
        let passes = || number >= self.silenced.load(SeqCst);
        while left > 0 {
            tokio::select! {
                read = client.read(&mut up) => match read? {
                    0 => break,
                    read if passes() => server.write_all(&up[..read]).await?,
                    _ => {}
                },
                read = server.read(&mut down), if passes() => match read?.min(left) {
                    0 => break,
                    read if passes() => {
                        left -= read;
                        self.received.fetch_add(read, SeqCst);
                        client.write_all(&down[..read]).await?;
                    }
                    _ => {}
                },
            }
        }
        Ok(())
    }
}
