//! Chooses the protocol and the pool for each request.

use std::{convert::Infallible, future::ready, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header::UPGRADE, uri::Scheme};
use http_body_util::Either;
use k8s_openapi::jiff::Timestamp;
use kube::{
    Client, Config,
    client::{
        Body, ConfigExt,
        middleware::{BaseUriLayer, ExtraHeadersLayer},
    },
};
use tower::{BoxError, ServiceBuilder, ServiceExt};

use super::{
    connection::{Dialer, Settings},
    pool::Pool,
    stream::{self, Incoming, Unanswered},
    tls::rustls_of,
};

/// A proxy answers a URL that is too long for it with 414 over HTTP/1.1, but over HTTP/2 it may close
/// the connection, under all the other watches. nginx allows 8 KiB.
const LONG_URL: usize = 8000;
/// How many times a request is tried while the server declines to take it. A server that refuses a
/// token ends the connection, so each answers only a few of a crowd.
const TRIES: usize = 4;

pub(super) type ResponseBody = Either<Incoming, Body>;

pub(super) struct Router {
    http1: Client,
    /// `None` if the config or the TLS stack rules HTTP/2 out.
    http2: Option<Http2>,
}

struct Http2 {
    base_uri: BaseUriLayer,
    headers: ExtraHeadersLayer,
    reads: Arc<Pool>,
    long_reads: Arc<Pool>,
    writes: Arc<Pool>,
}

impl Router {
    /// It may run a credential plugin, and blocks meanwhile.
    pub(super) fn new(config: &Config, settings: Settings) -> kube::Result<Self> {
        let http1 = Client::try_from(config.clone())?;
        if config.proxy_url.is_some() || config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
            return Ok(Self { http1, http2: None });
        }
        let Some(tls) = rustls_of(config)? else {
            tracing::warn!(
                "HTTP/2 needs kube's feature rustls-tls, so each watch needs a connection"
            );
            return Ok(Self { http1, http2: None });
        };
        let dialer = Arc::new(Dialer::new(config, tls, settings));
        let http2 = Some(Http2 {
            base_uri: config.base_uri_layer(),
            headers: config.extra_headers_layer()?,
            reads: Pool::new(dialer.clone()),
            long_reads: Pool::new(dialer.clone()),
            writes: Pool::new(dialer),
        });
        Ok(Self { http1, http2 })
    }

    pub(super) fn valid_until(&self) -> Option<Timestamp> {
        *self.http1.valid_until()
    }

    pub(super) async fn send(
        &self,
        request: &Request<Bytes>,
    ) -> Result<Response<ResponseBody>, BoxError> {
        if let Some(http2) = &self.http2
            && let Some(response) = http2.send(request).await?
        {
            return Ok(response.map(Either::Left));
        }
        let response = self.http1.send(request.clone().map(Body::from)).await?;
        Ok(response.map(Either::Right))
    }
}

impl Http2 {
    /// Sends a request over HTTP/2. It gives `None` if that has to be left to HTTP/1.1.
    async fn send(&self, request: &Request<Bytes>) -> Result<Option<Response<Incoming>>, BoxError> {
        let url = request.uri().path_and_query();
        let is_long = url.is_some_and(|url| url.as_str().len() > LONG_URL);
        let pool = match (request.method().is_safe(), is_long) {
            _ if request.headers().contains_key(UPGRADE) => return Ok(None),
            (true, false) => &self.reads,
            (true, true) => &self.long_reads,
            (false, false) => &self.writes,
            (false, true) => return Ok(None),
        };
        let addressed = ServiceBuilder::new()
            .layer(&self.base_uri)
            .layer(&self.headers)
            .service_fn(|request| ready(Ok::<_, Infallible>(request)))
            .oneshot(request.clone());
        let Ok(request) = addressed.await;
        for _ in 0..TRIES {
            let Some(reservation) = pool.reserve().await? else {
                break;
            };
            match stream::traced_exchange(reservation, request.clone()).await {
                Ok(response) => return Ok(Some(response)),
                Err(Unanswered::NeedsHttp1) => {
                    pool.fall_back();
                    break;
                }
                Err(Unanswered::NotTaken) => {}
                Err(Unanswered::Broken(_)) if is_long => break,
                Err(Unanswered::Broken(error)) => return Err(error),
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::http2::Builder;

    #[tokio::test]
    async fn an_address_without_a_scheme_is_refused() {
        let built = Builder::new(Config::new("127.0.0.1:1".parse().unwrap())).build();
        assert!(built.is_err_and(|error| error.to_string().contains("lacks a scheme")));
    }

    #[tokio::test]
    async fn a_proxy_or_a_plain_address_leaves_everything_to_kube() {
        let router = |url: &str, proxy: Option<&str>| {
            let mut config = Config::new(url.parse().unwrap());
            config.accept_invalid_certs = true;
            config.proxy_url = proxy.map(|proxy| proxy.parse().unwrap());
            Router::new(&config, Builder::new(config.clone()).settings)
        };
        assert!(router("https://127.0.0.1:1", None).unwrap().http2.is_some());
        assert!(router("http://127.0.0.1:1", None).unwrap().http2.is_none());
        let proxied = router("https://127.0.0.1:1", Some("http://127.0.0.1:2"));
        assert!(matches!(
            proxied,
            Err(kube::Error::ProxyProtocolDisabled { .. })
        ));
    }
}
