//! A real kube-apiserver with its etcd, on loopback.

use std::fmt::Write;
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::OnceCell;

use super::audit::{self, AuditEvent};
use super::binaries::{binaries, run};
use super::process::{Process, Scratch};
use super::{eventually_async, unique};

/// The server reads its tokens once, so users are made in advance: this many of each sort.
const USERS: usize = 1000;

/// How a server differs from a plain one.
#[derive(Clone, Debug, Default)]
pub struct Options {
    flags: Vec<String>,
    no_audit: bool,
    node_authorizer: bool,
}

impl Options {
    /// Serves everything from etcd. With etcd 3.4, streaming lists work only so.
    pub fn without_watch_cache(self) -> Self {
        self.flag("--watch-cache=false")
    }

    /// Forgets history after a second or two, so that old versions get a real 410.
    pub fn quick_compaction(self) -> Self {
        self.without_watch_cache()
            .flag("--etcd-compaction-interval=1s")
    }

    /// Writes no audit log, for benchmarks.
    pub fn without_audit(mut self) -> Self {
        self.no_audit = true;
        self
    }

    /// Gives each [node](RealServer::node) the rights of a kubelet.
    pub fn with_node_authorizer(mut self) -> Self {
        self.node_authorizer = true;
        self
    }

    /// Passes one more flag to kube-apiserver.
    pub fn flag(mut self, flag: &str) -> Self {
        self.flags.push(flag.to_owned());
        self
    }
}

/// Someone whom the server knows by a token.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
}

/// A copy of etcd's data.
pub struct EtcdSnapshot(PathBuf);

/// A running control plane. It has no kubelet and no controllers.
pub struct RealServer {
    // Dropped in this order: the processes end before their folder goes.
    api_server: Mutex<Option<Process>>,
    etcd: Mutex<Option<Process>>,
    folder: Scratch,
    options: Options,
    port: u16,
    etcd_ports: [u16; 2],
    /// Part of every token, so that others on this machine cannot guess them.
    secret: u128,
    users_taken: AtomicUsize,
}

impl RealServer {
    /// The one server of this test binary. Tests keep apart by namespaces and users of their own.
    pub async fn shared() -> &'static Self {
        static SHARED: OnceCell<RealServer> = OnceCell::const_new();
        let options = Options::default().with_node_authorizer();
        SHARED.get_or_init(|| Self::start(options)).await
    }

    /// Like [`shared`](Self::shared), but it has streaming lists and forgets history quickly.
    pub async fn shared_uncached() -> &'static Self {
        static SHARED: OnceCell<RealServer> = OnceCell::const_new();
        let options = Options::default().quick_compaction();
        SHARED.get_or_init(|| Self::start(options)).await
    }

    /// A server of the caller's own. It costs several seconds of CPU.
    pub async fn start(options: Options) -> Self {
        // Another process may take a port between our choosing it and the server's binding it.
        let mut tries_left = 3;
        loop {
            let server = Self::prepare(options.clone());
            match server.launch().await {
                Ok(()) => return server,
                Err(log) if tries_left > 0 && log.contains("already in use") => tries_left -= 1,
                Err(log) => panic!("the control plane did not start:\n{log}"),
            }
        }
    }

    fn prepare(options: Options) -> Self {
        let server = Self {
            api_server: Mutex::new(None),
            etcd: Mutex::new(None),
            folder: Scratch::new(),
            options,
            port: free_port(),
            etcd_ports: [free_port(), free_port()],
            secret: fastrand::u128(..),
            users_taken: AtomicUsize::new(0),
        };
        let mut tokens = String::new();
        let mut add = |name: String, group: &str| {
            let User { name, token } = server.named(name);
            writeln!(tokens, "{token},{name},{name},{group}").unwrap();
        };
        add("admin".into(), "system:masters");
        for number in 0..USERS {
            add(format!("user-{number}"), "tests");
            add(format!("superuser-{number}"), "system:masters");
            add(format!("system:node:node-{number}"), "system:nodes");
        }
        std::fs::write(server.folder.join("tokens.csv"), tokens).unwrap();
        std::fs::write(server.folder.join("audit-policy.json"), audit::POLICY).unwrap();
        server
    }

    /// Starts whichever of the two is not running. The error is the log of one that ended.
    async fn launch(&self) -> Result<(), String> {
        self.etcd.lock().get_or_insert_with(|| self.spawn_etcd());
        let listens = async || TcpStream::connect(("127.0.0.1", self.etcd_ports[0])).is_ok();
        self.wait_for("etcd listens", listens).await?;
        let spawn = || self.spawn_api_server();
        self.api_server.lock().get_or_insert_with(spawn);
        self.wait_for("kube-apiserver is ready", async || self.is_ready().await)
            .await
    }

    async fn wait_for(&self, what: &str, ready: impl AsyncFn() -> bool) -> Result<(), String> {
        let last_words = || {
            [&self.etcd, &self.api_server].into_iter().find_map(|slot| {
                let mut slot = slot.lock();
                let process = slot.as_mut()?;
                process.has_ended().then(|| process.last_words())
            })
        };
        eventually_async(what, async || last_words().is_some() || ready().await).await;
        last_words().map_or(Ok(()), Err)
    }

    async fn is_ready(&self) -> bool {
        // The server writes its certificate before it listens.
        if TcpStream::connect(("127.0.0.1", self.port)).is_err() {
            return false;
        }
        let client = self.admin();
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            let request = http::Request::get(path).body(Vec::new()).unwrap();
            if client.request_text(request).await.is_err() {
                return false;
            }
        }
        true
    }

    fn spawn_etcd(&self) -> Process {
        let [client, peer] = self.etcd_ports;
        let flags = [
            format!("--data-dir={}", self.folder.join("etcd").display()),
            format!("--listen-client-urls=http://127.0.0.1:{client}"),
            format!("--advertise-client-urls=http://127.0.0.1:{client}"),
            format!("--listen-peer-urls=http://127.0.0.1:{peer}"),
            "--unsafe-no-fsync".into(),
            // A lone member still waits out an election before it serves.
            "--heartbeat-interval=20".into(),
            "--election-timeout=200".into(),
        ];
        Process::spawn(&binaries().etcd, &flags, &self.folder.join("etcd.log"))
    }

    fn spawn_api_server(&self) -> Process {
        let file = |flag: &str, name: &str| format!("{flag}={}", self.folder.join(name).display());
        let mut flags = vec![
            format!("--etcd-servers=http://127.0.0.1:{}", self.etcd_ports[0]),
            format!("--secure-port={}", self.port),
            file("--cert-dir", "certs"),
            file("--token-auth-file", "tokens.csv"),
            // Any key will do, and the server makes this one before it reads these flags.
            file("--service-account-key-file", "certs/apiserver.key"),
            file("--service-account-signing-key-file", "certs/apiserver.key"),
        ];
        flags.extend(
            [
                "--bind-address=127.0.0.1",
                "--advertise-address=127.0.0.1",
                "--endpoint-reconciler-type=none",
                "--service-account-issuer=https://localhost",
                "--service-cluster-ip-range=10.0.0.0/16",
                if self.options.node_authorizer {
                    "--authorization-mode=Node,RBAC"
                } else {
                    "--authorization-mode=RBAC"
                },
                "--disable-admission-plugins=ServiceAccount",
            ]
            .map(String::from),
        );
        if !self.options.no_audit {
            flags.push(file("--audit-policy-file", "audit-policy.json"));
            flags.push(file("--audit-log-path", "audit.log"));
            flags.push("--audit-log-maxsize=100000".into());
        }
        flags.extend(self.options.flags.iter().cloned());
        let log = self.folder.join("kube-apiserver.log");
        Process::spawn(&binaries().api_server, &flags, &log)
    }

    /// Kills kube-apiserver, as a crash would. etcd keeps running.
    pub fn stop(&self) {
        self.api_server.lock().take();
    }

    /// Kills kube-apiserver if it runs, and starts it again at the same address.
    pub async fn restart(&self) {
        self.stop();
        if let Err(log) = self.launch().await {
            panic!("the control plane did not start again:\n{log}");
        }
    }

    /// Freezes etcd, so that kube-apiserver runs on and gets no answer from it.
    pub fn freeze_etcd(&self) {
        self.etcd.lock().as_mut().expect("etcd runs").signal("STOP");
    }

    /// Undoes [`freeze_etcd`](Self::freeze_etcd).
    pub fn thaw_etcd(&self) {
        self.etcd.lock().as_mut().expect("etcd runs").signal("CONT");
    }

    /// Copies etcd's data. Both programs are restarted for it.
    pub async fn snapshot(&self) -> EtcdSnapshot {
        let copy = self.folder.join(&unique("snapshot"));
        self.copy_at_rest(&self.folder.join("etcd"), &copy).await;
        EtcdSnapshot(copy)
    }

    /// Takes etcd back to `snapshot`, resource versions included, and restarts both programs.
    pub async fn restore(&self, snapshot: &EtcdSnapshot) {
        self.copy_at_rest(&snapshot.0, &self.folder.join("etcd"))
            .await;
    }

    async fn copy_at_rest(&self, from: &Path, to: &Path) {
        self.stop();
        let etcd = self.etcd.lock().take().expect("etcd runs");
        etcd.terminate().await;
        if to.exists() {
            std::fs::remove_dir_all(to).unwrap();
        }
        run(Command::new("cp").arg("-Rp").args([from, to])).unwrap();
        self.restart().await;
    }

    /// The server's minor version: 34 for 1.34.3.
    pub fn minor_version(&self) -> u32 {
        let minor = binaries().version.split('.').nth(1);
        minor.and_then(|minor| minor.parse().ok()).unwrap()
    }

    /// Whether this version takes `sendInitialEvents`. 1.32 turned it on, 1.33 off, 1.34 on again.
    pub fn streams_lists(&self) -> bool {
        matches!(self.minor_version(), 32 | 34..)
    }

    /// The server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        self.port
    }

    fn named(&self, name: String) -> User {
        let token = format!("{name}-{:x}", self.secret);
        User { name, token }
    }

    fn take_user(&self, sort: &str) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS, "the server has run out of users");
        self.named(format!("{sort}-{number}"))
    }

    /// A user that nobody else has, with no rights yet.
    pub fn user(&self) -> User {
        self.take_user("user")
    }

    /// A user that nobody else has, with all rights.
    pub fn superuser(&self) -> User {
        self.take_user("superuser")
    }

    /// The name of a node that nobody else has, and the user that its kubelet would be.
    pub fn node(&self) -> (String, User) {
        let user = self.take_user("system:node:node");
        (user.name.replace("system:node:", ""), user)
    }

    /// A client with all rights, for set-up. Its requests are not audited.
    pub fn admin(&self) -> Client {
        self.client(&self.named("admin".into()))
    }

    /// A client that acts as `user`, and does not retry by itself.
    pub fn client(&self, user: &User) -> Client {
        Client::try_from(self.config(user)).expect("build a client")
    }

    /// The settings behind [`client`](Self::client).
    pub fn config(&self, user: &User) -> Config {
        let mut config = Config::new(self.url().parse().unwrap());
        let certificates = std::fs::read(self.certificate()).expect("read the certificate");
        let certificates = pem::parse_many(certificates).expect("the certificate is PEM");
        config.root_cert = Some(certificates.iter().map(|c| c.contents().into()).collect());
        config.auth_info.token = Some(user.token.clone().into());
        config.default_retry = false;
        config
    }

    /// A kubeconfig file for `user`, which lasts as long as the server.
    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        let cluster = json!({"server": self.url(), "certificate-authority": self.certificate()});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": user.token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let file = self.folder.join(&unique("kubeconfig"));
        std::fs::write(&file, kubeconfig.to_string()).unwrap();
        file
    }

    /// kubectl with all rights on this server.
    pub fn kubectl(&self) -> Command {
        let program = binaries().kubectl.as_ref();
        let mut kubectl = Command::new(program.expect("install kubectl beside kube-apiserver"));
        kubectl.env("KUBECONFIG", self.kubeconfig(&self.named("admin".into())));
        kubectl.env("KUBECACHEDIR", self.folder.join("kubectl-cache"));
        kubectl
    }

    /// The requests that `user` has made. Each is logged before it is answered.
    pub fn audit(&self, user: &User) -> Vec<AuditEvent> {
        audit::read(&self.folder.join("audit.log"), &user.name)
    }

    /// The server's certificate chain and key as PEM. A webhook on 127.0.0.1 can use them too.
    pub fn tls_identity(&self) -> (Vec<u8>, Vec<u8>) {
        let read = |file| std::fs::read(file).expect("read the certificate and its key");
        let key = self.folder.join("certs/apiserver.key");
        (read(self.certificate()), read(key))
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    fn certificate(&self) -> PathBuf {
        self.folder.join("certs/apiserver.crt")
    }
}

/// A port below the range that outgoing connections draw from, so it is still free on a restart.
fn free_port() -> u16 {
    std::iter::repeat_with(|| fastrand::u16(10_000..32_000))
        .take(1000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok())
        .expect("a free port on loopback")
}
