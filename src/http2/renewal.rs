//! Takes up a client certificate that has been renewed, on disk or by a credential plugin.
//!
//! A connection keeps the certificate that it was opened with, and a server checks that on each
//! request. So a new certificate needs a new router, with new connections.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use k8s_openapi::jiff::Timestamp;
use kube::{Config, client::Body};
use parking_lot::Mutex;
use tokio::time::Instant;
use tower::BoxError;

use super::{
    connection::Settings,
    route::{ResponseBody, Router},
};

/// The least time between two renewals after a 401.
const AFTER_REFUSAL: Duration = Duration::from_secs(2);
/// The same after a failure that may be a proxy's way to refuse a certificate, but mostly is not.
const AFTER_FAILURE: Duration = Duration::from_secs(30);

pub(super) struct Renewing {
    /// `None` if its certificate cannot change.
    config: Option<Config>,
    settings: Settings,
    router: Mutex<Arc<Router>>,
    /// When the last renewal ended. It is locked during one.
    renewed_at: tokio::sync::Mutex<Option<Instant>>,
}

impl Renewing {
    pub(super) fn new(config: Config, settings: Settings) -> kube::Result<Self> {
        let user = &config.auth_info;
        let may_change = user.client_certificate.is_some() || user.exec.is_some();
        Ok(Self {
            router: Mutex::new(Arc::new(Router::new(&config, settings)?)),
            config: may_change.then_some(config),
            settings,
            renewed_at: Default::default(),
        })
    }

    fn router(&self) -> Arc<Router> {
        self.router.lock().clone()
    }

    pub(super) fn valid_until(&self) -> Option<Timestamp> {
        self.router().valid_until()
    }

    pub(super) async fn send(
        self: &Arc<Self>,
        request: Request<Body>,
    ) -> Result<Response<ResponseBody>, BoxError> {
        let (head, body) = request.into_parts();
        let request: Request<Bytes> = Request::from_parts(head, body.collect_bytes().await?);
        let router = self.router();
        let outcome = router.send(&request).await;
        if self.config.is_none() {
            return outcome;
        }
        if (outcome.as_ref()).is_ok_and(|answer| answer.status() == StatusCode::UNAUTHORIZED) {
            drop(self.renew(&router, AFTER_REFUSAL).await);
            let renewed = self.router();
            // The server has not acted on the request, so even a write may be sent again.
            if !Arc::ptr_eq(&renewed, &router) {
                return renewed.send(&request).await;
            }
        } else if outcome.as_ref().map_or(true, is_refusal_by_proxy) {
            drop(self.renew(&router, AFTER_FAILURE));
        }
        outcome
    }

    /// Replaces `failed`, unless that has been done, or the last try was less than `pause` ago. It
    /// has a task of its own, so that a plugin never runs twice at once, however callers give up.
    fn renew(
        self: &Arc<Self>,
        failed: &Arc<Router>,
        pause: Duration,
    ) -> tokio::task::JoinHandle<()> {
        let (this, failed) = (self.clone(), failed.clone());
        tokio::spawn(async move {
            let mut renewed_at = this.renewed_at.lock().await;
            if !Arc::ptr_eq(&this.router(), &failed)
                || renewed_at.is_some_and(|at| at.elapsed() < pause)
            {
                return;
            }
            let this = this.clone();
            let load = tokio::task::spawn_blocking(move || {
                match (this.config.as_ref()).map(|config| Router::new(config, this.settings)) {
                    Some(Ok(router)) => *this.router.lock() = Arc::new(router),
                    // The error may quote what a plugin has printed.
                    _ => tracing::warn!("the client certificate could not be loaded again"),
                }
            });
            drop(load.await);
            *renewed_at = Some(Instant::now());
        })
    }
}

/// nginx answers an expired certificate with a page of its own, where others end the handshake.
fn is_refusal_by_proxy<B>(answer: &Response<B>) -> bool {
    let media_type = answer.headers().get(CONTENT_TYPE);
    answer.status() == StatusCode::BAD_REQUEST
        && media_type.is_some_and(|name| name.as_bytes().starts_with(b"text/html"))
}
