//! The library's [`RealServer`](real_server::RealServer), with users made in advance, and with
//! panics in the place of errors.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use kube::{Client, Config};
use kube_cache::real_server::{self, AuditEvent, Builder, Error, Snapshot};
use tokio::sync::OnceCell;

use super::binaries::binaries;

/// The server reads its tokens once, so users are made in advance: this many of each sort.
const USERS: usize = 1000;
const ADMIN: &str = real_server::RealServer::ADMIN;

/// How a server differs from a plain one.
#[derive(Clone, Debug)]
pub struct Options(Builder);

impl Default for Options {
    fn default() -> Self {
        Self(real_server::RealServer::builder())
    }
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
    pub fn without_audit(self) -> Self {
        Self(self.0.audit_log(false))
    }

    /// Gives each [node](RealServer::node) the rights of a kubelet.
    pub fn with_node_authorizer(self) -> Self {
        self.flag("--authorization-mode=Node,RBAC")
    }

    /// Passes one more flag to kube-apiserver.
    pub fn flag(self, flag: &str) -> Self {
        Self(self.0.flag(flag))
    }
}

/// Someone whom the server knows by a token.
#[derive(Clone, Debug)]
pub struct User {
    pub name: String,
    pub token: String,
}

/// A running control plane. It has no kubelet and no controllers.
pub struct RealServer {
    pub(super) inner: real_server::RealServer,
    users_taken: AtomicUsize,
}

/// The messages have logs in them, which `unwrap` would print on one line.
#[track_caller]
pub(super) fn or_panic<T>(result: Result<T, Error>) -> T {
    result.unwrap_or_else(|error| panic!("{error}"))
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

    /// Like [`shared`](Self::shared), but it deletes objects whose owners are gone.
    pub async fn shared_with_collector() -> &'static Self {
        static SHARED: OnceCell<RealServer> = OnceCell::const_new();
        let options = Options(Options::default().0.garbage_collection(true));
        SHARED.get_or_init(|| Self::start(options)).await
    }

    /// A server of the caller's own. It costs several seconds of CPU.
    pub async fn start(options: Options) -> Self {
        let mut builder = options.0.programs(binaries().programs.clone());
        for number in 0..USERS {
            builder = builder
                .user(format!("user-{number}"), &["tests"])
                .user(format!("superuser-{number}"), &["system:masters"])
                .user(format!("system:node:node-{number}"), &["system:nodes"]);
        }
        Self {
            inner: or_panic(builder.start().await),
            users_taken: AtomicUsize::new(0),
        }
    }

    /// Kills kube-apiserver, as a crash would. etcd keeps running.
    pub fn stop(&self) {
        self.inner.stop();
    }

    /// Kills kube-apiserver if it runs, and starts it again at the same address.
    pub async fn restart(&self) {
        or_panic(self.inner.restart().await);
    }

    /// Freezes etcd, so that kube-apiserver runs on and gets no answer from it.
    pub fn freeze_etcd(&self) {
        self.inner.pause_etcd(true);
    }

    /// Undoes [`freeze_etcd`](Self::freeze_etcd).
    pub fn thaw_etcd(&self) {
        self.inner.pause_etcd(false);
    }

    /// Copies etcd's data. Both programs are restarted for it.
    pub async fn snapshot(&self) -> Snapshot {
        or_panic(self.inner.snapshot().await)
    }

    /// Takes etcd back to `snapshot`, resource versions included, and restarts both programs.
    pub async fn restore(&self, snapshot: &Snapshot) {
        or_panic(self.inner.restore(snapshot).await);
    }

    /// The server's minor version: 34 for 1.34.3.
    pub fn minor_version(&self) -> u32 {
        let minor = self.inner.programs().version().split('.').nth(1);
        minor.and_then(|minor| minor.parse().ok()).unwrap()
    }

    /// Whether this version takes `sendInitialEvents`. 1.32 turned it on, 1.33 off, 1.34 on again.
    pub fn streams_lists(&self) -> bool {
        matches!(self.minor_version(), 32 | 34..)
    }

    /// The server's port on 127.0.0.1.
    pub fn port(&self) -> u16 {
        let url = or_panic(self.inner.config(ADMIN)).cluster_url;
        url.port_u16().unwrap()
    }

    fn take_user(&self, sort: &str) -> User {
        let number = self.users_taken.fetch_add(1, Ordering::Relaxed);
        assert!(number < USERS, "the server has run out of users");
        let name = format!("{sort}-{number}");
        let token = or_panic(self.inner.token(&name)).to_owned();
        User { name, token }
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
        self.inner.client()
    }

    /// A client that acts as `user`, and does not retry by itself.
    pub fn client(&self, user: &User) -> Client {
        Client::try_from(self.config(user)).expect("build a client")
    }

    /// The settings behind [`client`](Self::client).
    pub fn config(&self, user: &User) -> Config {
        let mut config = or_panic(self.inner.config(ADMIN));
        // A test may have changed the token.
        config.auth_info.token = Some(user.token.clone().into());
        config
    }

    /// A kubeconfig file for `user`, which lasts as long as the server.
    pub fn kubeconfig(&self, user: &User) -> PathBuf {
        or_panic(self.inner.kubeconfig(&user.name))
    }

    /// kubectl with all rights on this server.
    pub fn kubectl(&self) -> Command {
        let kubeconfig = or_panic(self.inner.kubeconfig(ADMIN));
        let mut kubectl = Command::new(or_panic(self.inner.programs().kubectl()));
        kubectl.env("KUBECACHEDIR", kubeconfig.with_file_name("kubectl-cache"));
        kubectl.env("KUBECONFIG", kubeconfig);
        kubectl
    }

    /// The requests that `user` has made. Each is logged before it is answered.
    pub fn audit(&self, user: &User) -> Vec<AuditEvent> {
        or_panic(self.inner.audit(&user.name))
    }

    /// The server's certificate chain and key as PEM. A webhook on 127.0.0.1 can use them too.
    pub fn tls_identity(&self) -> (Vec<u8>, Vec<u8>) {
        or_panic(self.inner.tls_identity())
    }
}
