//! The feature `http2` leaves the choice of a TLS stack to the program, and this one has chosen none.

use kube::{Config, Error};
use kube_cache::http2;

#[tokio::test]
async fn the_feature_does_not_turn_rustls_on() {
    let client = |url: &str| http2::client(Config::new(url.parse().unwrap()));
    assert!(matches!(
        client("https://127.0.0.1:1"),
        Err(Error::TlsRequired)
    ));
    assert!(client("http://127.0.0.1:1").is_ok());
}
