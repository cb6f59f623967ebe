//! Where etcd listens. It asks for no credentials, so it has no port, which every user of the
//! machine could reach. Its sockets are in the server's private folder.

use std::path::PathBuf;

use super::RealServer;

/// etcd 3.4 takes a socket's address only as `host:port`, and makes a file of that name in the
/// folder that it runs in.
const CLIENT_SOCKET: &str = "etcd-client:0";
const PEER_SOCKET: &str = "etcd-peer:0";
/// The longest path of a socket on macOS. Linux allows four bytes more.
const LONGEST_PATH: usize = 103;

impl RealServer {
    pub(super) fn etcd_socket(&self) -> PathBuf {
        self.folder.join(CLIENT_SOCKET)
    }

    /// The flags of an etcd that runs in the server's folder.
    pub(super) fn etcd_flags(&self) -> Vec<String> {
        vec![
            format!("--data-dir={}", self.folder.join("etcd").display()),
            format!("--listen-client-urls=unix://{CLIENT_SOCKET}"),
            format!("--advertise-client-urls=unix://{CLIENT_SOCKET}"),
            format!("--listen-peer-urls=unix://{PEER_SOCKET}"),
            "--unsafe-no-fsync".into(),
            // Even a single etcd waits for an election before it serves, so these make that short.
            "--heartbeat-interval=20".into(),
            "--election-timeout=200".into(),
        ]
    }

    /// The URL at which kube-apiserver finds etcd, and the folder that it must run in for that, if
    /// any. It stays in the test's folder where it can, since a user's flag may name a file there.
    pub(super) fn etcd_address(&self) -> (String, Option<PathBuf>) {
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"/:._-".contains(&byte);
        let socket = self.etcd_socket();
        match socket.to_str() {
            Some(path) if path.len() <= LONGEST_PATH && path.bytes().all(is_plain) => {
                (format!("unix://{path}"), None)
            }
            _ => (
                format!("unix://{CLIENT_SOCKET}"),
                Some(self.folder.join("")),
            ),
        }
    }
}
