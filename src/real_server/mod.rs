//! A real kube-apiserver on loopback, with its etcd, for tests.
//!
//! [`RealServer`] validates, defaults and authorizes as a cluster does, and calls webhooks. It has
//! no kubelet, so no Pod runs, and no controllers except the garbage collector on request. It never
//! reads your kubeconfig.
//!
//! ```no_run
//! use kube::{Api, CustomResource, CustomResourceExt};
//! use kube_cache::real_server::RealServer;
//!
//! #[derive(CustomResource, Clone, Debug, serde::Deserialize, serde::Serialize, schemars::JsonSchema)]
//! #[kube(group = "example.com", version = "v1", kind = "Widget", namespaced)]
//! struct WidgetSpec {
//!     size: u32,
//! }
//!
//! # #[tokio::main]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let server = RealServer::start().await?;
//! server.install_crds([Widget::crd()]).await?;
//!
//! let widgets = Api::<Widget>::default_namespaced(server.client());
//! widgets.create(&Default::default(), &Widget::new("small", WidgetSpec { size: 1 })).await?;
//! # Ok(()) }
//! ```
//!
//! It needs the feature `real-server`, Linux or macOS, one of kube's TLS features, and a tokio
//! clock that is not paused. [`Search`] says where the programs come from.

mod audit;
mod builder;
mod command;
mod crds;
mod envtest;
mod error;
mod etcd;
mod faults;
mod launch;
mod process;
mod search;
mod wait;

use std::{
    collections::BTreeMap,
    fmt,
    io::{self, Write},
    path::PathBuf,
    sync::OnceLock,
};

use kube::{Client, Config};
use parking_lot::Mutex;
use serde_json::json;

pub use self::{
    audit::AuditEvent,
    builder::Builder,
    error::Error,
    faults::Snapshot,
    search::{Programs, Search},
};
use self::{launch::Running, process::Scratch};

/// A running kube-apiserver with its etcd.
///
/// The programs end and their files go when this is dropped, or when the test process ends, even
/// if it is killed. It belongs to no tokio runtime, so tests can share one in a `static`.
///
/// The API server listens on loopback. etcd's socket and all their files are in a temporary folder
/// that only you can open.
#[doc(alias("envtest", "Environment"))]
pub struct RealServer {
    // Dropped in this order: the processes end before their folder goes.
    running: Mutex<Running>,
    folder: Scratch,
    options: Builder,
    programs: Programs,
    controller_manager: Option<PathBuf>,
    port: u16,
    /// The bearer tokens, by the name of the user.
    tokens: BTreeMap<String, String>,
    /// The server's certificates, which it makes on its first start.
    root_certificates: OnceLock<Vec<Vec<u8>>>,
}

impl RealServer {
    /// The user that every server has. It has all rights, and its requests are not logged.
    pub const ADMIN: &str = "admin";

    /// Starts a plain server from the programs in `KUBEBUILDER_ASSETS` or `PATH`.
    ///
    /// # Errors
    ///
    /// As for [`Builder::start`].
    pub async fn start() -> Result<Self, Error> {
        Self::builder().start().await
    }

    /// Describes a server with other programs, users or flags.
    pub fn builder() -> Builder {
        Builder::new()
    }

    /// A new client of [`ADMIN`](Self::ADMIN), for setting a test up. Call it inside the tokio
    /// runtime that is to use it.
    pub fn client(&self) -> Client {
        let client = self
            .config(Self::ADMIN)
            .ok()
            .and_then(|config| Client::try_from(config).ok());
        client.expect("such a client was made when the server started")
    }

    /// What `kube::Client::try_from` needs to act as a [user](Builder::user). That client does not
    /// retry by itself, so a test sees each refusal.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownUser`] if the server was not started with this user.
    pub fn config(&self, user: &str) -> Result<Config, Error> {
        let url = self.url().parse().map_err(io::Error::other);
        let mut config = Config::new(url.map_err(Error::io("make the server's URL"))?);
        config.root_cert = self.root_certificates.get().cloned();
        config.auth_info.token = Some(self.token(user)?.to_owned().into());
        config.default_retry = false;
        Ok(config)
    }

    /// A new kubeconfig file of a [user](Builder::user), for kubectl or for a controller in another
    /// process. It lasts as long as the server.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownUser`], or [`Error::Io`] if it cannot be written.
    pub fn kubeconfig(&self, user: &str) -> Result<PathBuf, Error> {
        let cluster = json!({"server": self.url(), "certificate-authority": self.certificate().to_string_lossy()});
        let kubeconfig = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": "test", "user": {"token": self.token(user)?}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        let write = || {
            let file =
                tempfile::NamedTempFile::with_prefix_in("kubeconfig-", self.folder.join(""))?;
            let (mut file, path) = file.keep()?;
            write!(file, "{kubeconfig}").map(|()| path)
        };
        write().map_err(Error::io("write a kubeconfig"))
    }

    /// The bearer token of a [user](Builder::user).
    ///
    /// # Errors
    ///
    /// [`Error::UnknownUser`] if the server was not started with this user.
    pub fn token(&self, user: &str) -> Result<&str, Error> {
        let token = self.tokens.get(user).map(String::as_str);
        token.ok_or_else(|| Error::UnknownUser {
            name: user.to_owned(),
        })
    }

    /// The requests that a [user](Builder::user) has made, oldest first. Each is logged before it
    /// is answered, and its status code just after.
    ///
    /// # Errors
    ///
    /// [`Error::UnknownUser`], or [`Error::Io`] if the [log](Builder::audit_log) is off.
    pub fn audit(&self, user: &str) -> Result<Vec<AuditEvent>, Error> {
        self.token(user)?;
        audit::read(&self.folder.join("audit.log"), user).map_err(Error::io("read the audit log"))
    }

    /// The programs that it runs, and their version.
    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    /// The server's certificate chain and its key, as PEM. A webhook on 127.0.0.1 can serve with
    /// them too, and give the chain as its `caBundle`.
    ///
    /// # Errors
    ///
    /// [`Error::Io`] if they cannot be read.
    pub fn tls_identity(&self) -> Result<(Vec<u8>, Vec<u8>), Error> {
        let read =
            |file| std::fs::read(file).map_err(Error::io("read the server's certificate and key"));
        Ok((
            read(self.certificate())?,
            read(self.folder.join("certs/apiserver.key"))?,
        ))
    }

    fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    fn certificate(&self) -> PathBuf {
        self.folder.join("certs/apiserver.crt")
    }
}

impl fmt::Debug for RealServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RealServer")
            .field("url", &self.url())
            .field("version", &self.programs.version())
            .finish_non_exhaustive()
    }
}
