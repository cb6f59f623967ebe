//! nginx on loopback, in front of a real server or of a test's proxy.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

use crate::support::{RealServer, User, eventually};

/// Runs nginx, and reloads it for each line of input. When that ends, so does nginx. Its workers would
/// outlive a KILL.
const WATCHDOG: &str = r#""$@" -g "user $(id -un) $(id -gn); error_log error.log;" </dev/null & child=$!
while read -r _; do kill -s HUP "$child"; done
kill -s TERM "$child"; wait "$child""#;

static PROGRAM: LazyLock<PathBuf> = LazyLock::new(|| {
    let installed = Path::new(env!("CARGO_TARGET_TMPDIR")).join("nginx");
    let candidates = [
        "nginx".into(),
        "/usr/sbin/nginx".into(),
        installed.join("sbin/nginx"),
    ];
    let works = |program: &&PathBuf| Command::new(program).arg("-v").output().is_ok();
    if !candidates.iter().any(|program| works(&program)) {
        let mut install = Command::new("micromamba");
        install.args([
            "create",
            "--yes",
            "--quiet",
            "--override-channels",
            "--channel",
            "conda-forge",
        ]);
        let _ = install
            .arg("--prefix")
            .arg(&installed)
            .arg("nginx")
            .status();
    }
    let found = candidates.iter().find(works);
    found.expect("install nginx, or micromamba").clone()
});

pub struct Nginx {
    watchdog: Child,
    port: u16,
    folder: TempDir,
}

impl Nginx {
    /// It has `server`'s certificate, and passes requests on to `upstream` under these `directives`.
    pub async fn start(server: &RealServer, upstream: &str, directives: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = |name: &str| folder.path().join(name);
        let (chain, key) = server.tls_identity();
        std::fs::write(path("chain.pem"), chain).unwrap();
        std::fs::write(path("key.pem"), key).unwrap();
        // Below the ports of real servers, and of outgoing connections.
        let mut ports = std::iter::repeat_with(|| fastrand::u16(2000..10_000));
        let port = ports
            .find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok())
            .unwrap();
        let upstream = upstream.trim_end_matches('/');
        let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|name| format!("{name}_temp_path {name};"))
            .concat();
        let config = format!(
            "daemon off; pid nginx.pid; lock_file nginx.lock; worker_shutdown_timeout 1s; events {{}}
            http {{
                access_log off; proxy_max_temp_file_size 0; {temporary}
                server {{
                    listen 127.0.0.1:{port} ssl http2;
                    ssl_certificate chain.pem; ssl_certificate_key key.pem;
                    location / {{ proxy_pass {upstream}; {directives} }}
                }}
            }}"
        );
        std::fs::write(path("nginx.conf"), config).unwrap();
        let program = tokio::task::spawn_blocking(|| &*PROGRAM).await.unwrap();
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", WATCHDOG, "sh"])
            .arg(program)
            .stdin(Stdio::piped());
        command
            .arg("-p")
            .arg(folder.path())
            .arg("-e")
            .arg(path("error.log"));
        command.args(["-c", "nginx.conf"]).stderr(Stdio::null());
        let watchdog = command.spawn().unwrap();
        let nginx = Self {
            watchdog,
            port,
            folder,
        };
        // It writes this file once it listens.
        eventually("nginx listens", || {
            nginx.folder.path().join("nginx.pid").exists()
        })
        .await;
        nginx
    }

    pub async fn before(server: &RealServer, directives: &str) -> Self {
        Self::start(
            server,
            &format!("https://127.0.0.1:{}", server.port()),
            directives,
        )
        .await
    }

    pub fn config(&self, server: &RealServer, user: &User) -> kube::Config {
        let mut config = server.config(user);
        config.cluster_url = format!("https://127.0.0.1:{}", self.port).parse().unwrap();
        config
    }

    /// New workers take over, and the old ones drop their connections a second later.
    pub fn reload(&self) {
        writeln!(self.watchdog.stdin.as_ref().unwrap()).unwrap();
    }
}

impl Drop for Nginx {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.watchdog.wait();
        if std::thread::panicking() {
            let log = std::fs::read_to_string(self.folder.path().join("error.log"));
            eprintln!("nginx's log:\n{}", log.unwrap_or_default());
        }
    }
}
