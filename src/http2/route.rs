//! Chooses the protocol and the pool for each request.

use std::{convert::Infallible, future::ready, sync::Arc};

use bytes::Bytes;
use http::{Request, Response, header::UPGRADE, uri::Scheme};
use http_body_util::Either;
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
};

/// A proxy answers a URL that is too long for it with 414 over HTTP/1.1, but over HTTP/2 it may close
/// the connection, under all the other watches. nginx allows 8 KiB.
const LONGEST_URL: usize = 8000;
/// How many times a request is tried while the server declines to take it.
const TRIES: usize = 4;

pub(super) type ResponseBody = Either<Incoming, Body>;

pub(super) struct Router {
    http1: Client,
    /// `None` if the config rules HTTP/2 out.
    http2: Option<Http2>,
}

struct Http2 {
    base_uri: BaseUriLayer,
    headers: ExtraHeadersLayer,
    reads: Arc<Pool>,
    writes: Arc<Pool>,
}

impl Router {
    pub(super) fn new(config: &Config, http1: Client, settings: Settings) -> kube::Result<Self> {
        if config.proxy_url.is_some() || config.cluster_url.scheme() != Some(&Scheme::HTTPS) {
            return Ok(Self { http1, http2: None });
        }
        let dialer = Arc::new(Dialer::new(config, settings)?);
        let http2 = Some(Http2 {
            base_uri: config.base_uri_layer(),
            headers: config.extra_headers_layer()?,
            reads: Pool::new(dialer.clone()),
            writes: Pool::new(dialer),
        });
        Ok(Self { http1, http2 })
    }

    pub(super) async fn send(
        &self,
        request: Request<Body>,
    ) -> Result<Response<ResponseBody>, BoxError> {
        let url = request.uri().path_and_query();
        let needs_http1 = request.headers().contains_key(UPGRADE)
            || url.is_some_and(|url| url.as_str().len() > LONGEST_URL);
        let request = match &self.http2 {
            Some(http2) if !needs_http1 => {
                let (head, body) = request.into_parts();
                let request = Request::from_parts(head, body.collect_bytes().await?);
                if let Some(response) = http2.send(&request).await? {
                    return Ok(response.map(Either::Left));
                }
                request.map(Body::from)
            }
            _ => request,
        };
        Ok(self.http1.send(request).await?.map(Either::Right))
    }
}

impl Http2 {
    /// Sends a request over HTTP/2. It gives `None` if that has to be left to HTTP/1.1.
    async fn send(&self, request: &Request<Bytes>) -> Result<Option<Response<Incoming>>, BoxError> {
        let pool = match request.method().is_safe() {
            true => &self.reads,
            false => &self.writes,
        };
        let addressed = ServiceBuilder::new()
            .layer(&self.base_uri)
            .layer(&self.headers)
            .service_fn(|request| ready(Ok::<_, Infallible>(request)))
            .oneshot(request.clone());
        let Ok(request) = addressed.await;
        let mut tries = 0;
        while let Some(reservation) = pool.reserve().await? {
            tries += 1;
            match stream::exchange(reservation, request.clone()).await {
                Ok(response) => return Ok(Some(response)),
                Err(Unanswered::NeedsHttp1) => {
                    pool.fall_back();
                    break;
                }
                Err(Unanswered::NotTaken(_)) if tries < TRIES => {}
                Err(Unanswered::NotTaken(error) | Unanswered::Broken(error)) => return Err(error),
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
        let speaks_http2 = |url: &str, proxy: Option<&str>| {
            let mut config = Config::new(url.parse().unwrap());
            config.accept_invalid_certs = true;
            let http1 = Client::try_from(config.clone()).unwrap();
            config.proxy_url = proxy.map(|proxy| proxy.parse().unwrap());
            let settings = Builder::new(config.clone()).settings;
            let router = Router::new(&config, http1, settings).unwrap();
            router.http2.is_some()
        };
        assert!(speaks_http2("https://127.0.0.1:1", None));
        assert!(!speaks_http2("http://127.0.0.1:1", None));
        assert!(!speaks_http2(
            "https://127.0.0.1:1",
            Some("http://127.0.0.1:2")
        ));
    }
}
