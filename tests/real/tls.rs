//! TLS for a test's own listener on loopback, with the certificate of a real server.

use std::sync::Arc;

use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};

use crate::support::RealServer;

/// `protocols` are those that it offers, such as `h2`.
pub fn acceptor(server: &RealServer, protocols: &[&str]) -> TlsAcceptor {
    let (chain, key) = server.tls_identity();
    let certificates = CertificateDer::pem_slice_iter(&chain).map(Result::unwrap);
    let key = PrivateKeyDer::from_pem_slice(&key).unwrap();
    // This provider is the one that kube builds, and loopback needs no post-quantum algorithms.
    #[allow(deprecated)]
    let provider = Arc::new(ring::default_provider());
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(certificates.collect(), key)
        .unwrap();
    config.alpn_protocols = protocols
        .iter()
        .map(|name| name.as_bytes().into())
        .collect();
    TlsAcceptor::from(Arc::new(config))
}
