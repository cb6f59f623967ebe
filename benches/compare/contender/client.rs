//! The client of a Rust contender.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use kube::client::ConfigExt;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use tower::{BoxError, ServiceBuilder};

use crate::protocol::Job;

/// How long a brief pool keeps an idle connection. It looks as often, so it may take twice this.
pub const BRIEF_IDLE: Duration = Duration::from_millis(250);

/// Those that were sent, if the job counts them.
pub static REQUESTS: AtomicUsize = AtomicUsize::new(0);

pub async fn connect(job: &Job) -> Result<Client> {
    let client = plain(job).await?;
    if !job.counts_requests {
        return Ok(client);
    }
    let counting = tower::service_fn(move |request| {
        REQUESTS.fetch_add(1, Ordering::Relaxed);
        let client = client.clone();
        async move { client.send(request).await }
    });
    Ok(Client::new(counting, "default"))
}

async fn plain(job: &Job) -> Result<Client> {
    let kubeconfig = Kubeconfig::read_from(&job.kubeconfig)?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    config.auth_info.impersonate = job.user.clone();
    if job.contender.is_ours() && !job.http1 {
        let builder = kube_cache::http2::Builder::new(config);
        // Its connections must outlast a `Command::Drop`, which ends the cases of many kinds.
        return Ok(match job.brief_pool && !job.namespaces.is_empty() {
            true => builder.idle_timeout(BRIEF_IDLE).build()?,
            false => builder.build()?,
        });
    }
    if !job.brief_pool {
        return Ok(Client::try_from(config)?);
    }
    let pool = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(BRIEF_IDLE)
        .build(config.rustls_https_connector()?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .option_layer(config.auth_layer()?)
        .map_err(BoxError::from)
        .service(pool);
    Ok(Client::new(service, config.default_namespace))
}
