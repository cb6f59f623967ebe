//! kube's retries of 429, 503 and 504, for all requests but the cache's own.

use http::{Request, Response};
use kube::client::{Body, retry::RetryPolicy};
use tower::{
    BoxError,
    retry::{Policy, RetryLayer},
};

use crate::transport::NoRetries;

#[derive(Clone)]
pub(super) struct Retries(RetryPolicy);

impl Retries {
    pub(super) fn layer() -> RetryLayer<Self> {
        RetryLayer::new(Self(RetryPolicy::server_retry()))
    }
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for Retries {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        result: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        self.0.retry(request, result)
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        match request.extensions().get::<NoRetries>() {
            Some(_) => None,
            None => Policy::<_, Response<B>, _>::clone_request(&mut self.0, request),
        }
    }
}
