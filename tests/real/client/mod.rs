//! The cached client, held against the plain one.

mod aliases;
mod differential;
mod hidden;
mod on_demand;
mod plain_reconciler;
mod server_only;

use std::time::Duration;

use futures::StreamExt;
use http::Request;
use http_body_util::{BodyStream, StreamBody};
use kube::{Client, client::Body};

/// A client whose watches get each piece of their body late.
fn with_slow_watches(client: Client, lag: Duration) -> Client {
    let service = tower::service_fn(move |request: Request<Body>| {
        let is_watch = request.uri().query().is_some_and(|q| q.contains("watch="));
        let client = client.clone();
        let delay = move |frame| async move {
            if is_watch {
                tokio::time::sleep(lag).await;
            }
            frame
        };
        async move {
            let response = client.send(request).await?;
            Ok::<_, kube::Error>(
                response.map(|body| StreamBody::new(BodyStream::new(body).then(delay))),
            )
        }
    });
    Client::new(service, "default")
}
