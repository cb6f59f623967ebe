//! A [`kube::Client`] that puts many watches on a few connections.
//!
//! kube's own client speaks HTTP/1.1, where each watch needs a connection. A cache of 10 kinds in
//! 1,000 namespaces would need 10,000 of them. This client speaks HTTP/2, where an API server allows
//! 100 watches on each.
//!
//! ```no_run
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use kube_cache::{Cache, Kind};
//!
//! # async fn run() -> anyhow::Result<()> {
//! let client = kube_cache::http2::client(kube::Config::infer().await?)?;
//! let cache = Cache::builder().kind(Kind::<ConfigMap>::new()).start(client).await?;
//! # Ok(())
//! # }
//! ```
//!
//! It is a whole client, so your own reads and writes can use it too. Credentials, certificates,
//! impersonation, retries and tracing spans are as in kube. It differs from kube's client in these ways:
//!
//! - It does not repeat the cache's own requests after a 429, 503 or 504. The cache backs off by
//!   itself, and can then say why.
//! - It takes up a client certificate that has been renewed.
//! - Writes have connections of their own, so none waits behind the bytes of a list.
//! - A silent connection is tested with pings, which take the place of [`Config::write_timeout`].
//! - Answers are compressed only with [`Builder::gzip`].
//!
//! It uses kube's HTTP/1.1 client if kube is built without rustls, if the config has a proxy or an
//! `http://` address, or if the server does not offer HTTP/2. It also does for `exec`, `attach` and
//! `portforward`.
//!
//! Without rustls, a warning in the log says so. If the server or something before it does not
//! allow HTTP/2, a log line at `info` says so, and the client asks again after ten minutes. A
//! single request also goes over HTTP/1.1 once the server has declined to take it four times, or if
//! it has a very long URL and has failed.
//!
//! # What the client does
//!
//! - **When all connections have as many requests as the server allows,** it opens another, so no
//!   request waits for a watch to end.
//! - **When you write,** it uses connections that carry only writes, so a write never waits behind
//!   a list.
//! - **When an answer is not being read,** it holds at most 512 KiB of it, and all others go on.
//! - **When a connection has been silent for 5 s,** it sends a ping, and closes the connection
//!   after another 5 s of silence. The cache then brings its watches back spread out, and needs no
//!   list.
//! - **When a connection has had no request for 90 s,** it closes it.
//! - **When the server winds a connection down, or refuses a stream,** it sends the requests that
//!   the server did not take on another connection, and lets the open watches run to their end.
//! - **When a request gets 429 or a server error, or its caller drops it after more than 5 s with
//!   no answer,** it sends later requests on a new connection, which a load balancer may give to a
//!   healthier server. It does not do so for a connection that is less than 30 s old.
//! - **When a request gets 429, 503 or 504,** it retries it as kube's client does, unless
//!   `default_retry` is off. It never retries the cache's lists, watches and Leases, or an
//!   applier's writes, which back off by themselves and can then say what is wrong.
//! - **When a request gets 401, and the client certificate is in a file or comes from a plugin,**
//!   it loads the certificate again, at most once in 2 s, and repeats the request on a new
//!   connection. It also loads it again after a connection has failed, at most once in 30 s.
//! - **When a URL is over 8,000 bytes, as that of a replica with many namespaces is,** it uses
//!   connections that carry only such requests, since a proxy may answer by closing the connection.
//!
//! # Time-outs
//!
//! `connect_timeout` and `read_timeout` of the `kube::Config` hold as well. Of the time to connect,
//! the TLS and HTTP/2 handshake may take at most 10 s, since other requests wait for it. Leave
//! `read_timeout` unset, or above 90 s, since a quiet watch runs into it.

mod connection;
mod gzip;
mod pool;
mod renewal;
mod retry;
mod route;
mod stream;
mod tls;

use std::{fmt, sync::Arc, time::Duration};

use kube::{
    Client, Config,
    client::{AuthError, ConfigExt},
};
use secrecy::ExposeSecret;
use tower::{BoxError, ServiceBuilder};

use self::{connection::Settings, renewal::Renewing, retry::Retries};
use crate::error::without_plugin_output;

/// Makes a client with the default settings of a [`Builder`].
///
/// ```no_run
/// # async fn run() -> anyhow::Result<()> {
/// let client = kube_cache::http2::client(kube::Config::infer().await?)?;
/// println!("{}", client.apiserver_version().await?.git_version);
/// # Ok(())
/// # }
/// ```
///
/// # Errors
///
/// As for [`Builder::build`].
pub fn client(config: Config) -> kube::Result<Client> {
    Builder::new(config).build()
}

/// Describes a client for a network where the defaults do not fit.
///
/// ```no_run
/// # async fn run() -> anyhow::Result<()> {
/// // The server is in another region.
/// let config = kube::Config::infer().await?;
/// let client = kube_cache::http2::Builder::new(config).gzip(true).window(4 << 20).build()?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Builder {
    config: Config,
    gzip: bool,
    settings: Settings,
}

impl Builder {
    /// Starts from the address and the credentials in `config`.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            gzip: false,
            settings: Settings {
                keep_alive: Duration::from_secs(5),
                idle_timeout: Duration::from_secs(90),
                window: 512 << 10,
            },
        }
    }

    /// Whether to ask the server to compress its answers. A list of Pods shrinks to about a tenth,
    /// but both sides spend more CPU, so it pays only on a slow or metered link. Default: `false`.
    ///
    /// The server compresses lists above 128 KiB, and from 1.37 streaming lists.
    pub fn gzip(mut self, enabled: bool) -> Self {
        self.gzip = enabled;
        self
    }

    /// How long a connection may be silent before it is sent a ping. If it stays silent for as long
    /// again, it is closed and its requests fail. At least 10 ms. Default: 5 s.
    ///
    /// Raise it if the network may pause for longer. Pings cannot be turned off. The 30 s for which
    /// a connection is kept in use after a failed request are six of these periods.
    pub fn keep_alive(mut self, silence: Duration) -> Self {
        self.settings.keep_alive = within_reason(silence);
        self
    }

    /// How long a connection stays open with no request on it. At least 10 ms. Default: 90 s.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.settings.idle_timeout = within_reason(timeout);
        self
    }

    /// How many bytes of one answer the server may send ahead of its reader. That bounds the memory
    /// of an answer that is not being read. It is also the most that an answer gets in one round trip,
    /// so the default gives about 10 MB/s to a list from 50 ms away. From 64 KiB to 16 MiB.
    /// Default: 512 KiB.
    pub fn window(mut self, bytes: usize) -> Self {
        self.settings.window = bytes.clamp(64 << 10, 16 << 20) as u32;
        self
    }

    /// Makes the client, which connects when it is first used.
    ///
    /// # Errors
    ///
    /// Those of `kube::Client::try_from`: a certificate or a key cannot be loaded, a credential plugin
    /// fails, or the config has a proxy and kube's feature for it is off. It also fails if the server's
    /// address lacks a scheme such as `https://`, or the token has a control character. No error of the
    /// client quotes what a credential plugin has printed.
    ///
    /// # Panics
    ///
    /// Outside a tokio runtime, as every `kube::Client` does.
    pub fn build(self) -> kube::Result<Client> {
        (self.assemble())
            .map_err(|error| without_plugin_output(&error).map_or(error, kube::Error::Auth))
    }

    fn assemble(self) -> kube::Result<Client> {
        let mut config = self.config;
        if let Some(token) = &mut config.auth_info.token {
            // A YAML block ends in a line break, and kube panics on a token that is no header's value.
            *token = token.expose_secret().trim().into();
            let checked = http::HeaderValue::from_str(token.expose_secret());
            checked.map_err(|error| kube::Error::Auth(AuthError::InvalidBearerToken(error)))?;
        }
        if config.cluster_url.scheme().is_none() {
            let mistake = "the server's address lacks a scheme, such as https://";
            return Err(kube::Error::Service(mistake.into()));
        }
        let retries = std::mem::take(&mut config.default_retry).then(Retries::layer);
        // kube's decoder stops after the first event of a compressed watch.
        config.disable_compression = true;
        let authorization = config.auth_layer()?;
        if authorization.is_some() {
            leave_only_certificates(&mut config);
        }
        let namespace = config.default_namespace.clone();
        let router = Arc::new(Renewing::new(config, self.settings)?);
        let valid_until = router.valid_until();
        let gzip = self.gzip;
        let service = ServiceBuilder::new()
            .map_err(|error: BoxError| without_plugin_output(&*error).map_or(error, BoxError::from))
            .option_layer(retries)
            .map_err(BoxError::from)
            .option_layer(authorization)
            .map_err(BoxError::from)
            .service_fn(move |request| {
                let router = router.clone();
                async move { gzip::around(gzip, request, |request| router.send(request)).await }
            });
        Ok(Client::new(service, namespace).with_valid_until(valid_until))
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("gzip", &self.gzip)
            .field("settings", &self.settings)
            .finish_non_exhaustive()
    }
}

/// Clamps a period, so that it is long enough not to spin and short enough to add to an `Instant`.
fn within_reason(period: Duration) -> Duration {
    period.clamp(Duration::from_millis(10), Duration::from_secs(1 << 30))
}

/// Removes all credentials but certificates, since one layer sets the `Authorization` header for
/// both protocols. Left in the config, a credential plugin would be run four more times, and its
/// token renewed twice over.
fn leave_only_certificates(config: &mut Config) {
    let user = &mut config.auth_info;
    (user.exec, user.auth_provider) = (None, None);
    (user.token, user.token_file) = (None, None);
    (user.username, user.password) = (None, None);
}
