//! Follows the program's choice of a TLS stack, which it makes through kube's features.
//!
//! Those features cannot be tested from here. But a call finds kube's `rustls_client_config` if that
//! exists, and only otherwise the one below, which needs one more reference.

#![allow(unused, reason = "one of the two methods is never called")]

use kube::{Config, client::ConfigExt};
use tokio_rustls::rustls::ClientConfig;

trait WithoutRustls {
    fn rustls_client_config(&self) -> kube::Result<Option<ClientConfig>> {
        Ok(None)
    }
}

impl WithoutRustls for &Config {}

/// `None` if kube is built without rustls.
#[allow(clippy::useless_conversion)]
pub(super) fn rustls_of(config: &Config) -> kube::Result<Option<ClientConfig>> {
    config.rustls_client_config().map(Into::into)
}
