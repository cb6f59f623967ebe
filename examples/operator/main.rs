//! A whole operator. It runs each `App` in its tenants' namespaces as a Deployment, with a Service
//! and a generated password. `docs/operator.md` walks through it and says how to ship it.
//!
//! ```sh
//! cargo run --example operator -- crd | kubectl apply -f -
//! cargo run --example operator -- run --namespace default
//! ```

mod app;
mod children;
mod metrics;
mod probes;
mod reconcile;
mod setup;
#[cfg(test)]
mod tests;

use std::{io::Write, net::SocketAddr};

use anyhow::Context;
use clap::Parser;
use kube::CustomResourceExt;
use serde::Serialize;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use tracing::info;
use tracing_subscriber::EnvFilter;

/// The name of the field manager, the Lease, the service account and the roles.
const NAME: &str = "app-operator";

/// Runs the Apps in every namespace that has the label example.com/tenant=true.
#[derive(Parser)]
enum Command {
    /// Print the CustomResourceDefinition of App
    Crd,
    /// Print the roles and bindings that the service account app-operator needs
    Rights(Home),
    /// Run the operator, connecting as kubectl does
    Run {
        #[command(flatten)]
        home: Home,
        /// Where to serve /healthz, /readyz and /metrics
        #[arg(long, default_value = "127.0.0.1:8080")]
        listen: SocketAddr,
    },
}

#[derive(clap::Args)]
struct Home {
    /// The operator's own namespace, which has its Lease and its service account
    #[arg(long, env = "POD_NAMESPACE", default_value = NAME)]
    namespace: String,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    match Command::parse() {
        Command::Crd => print(&app::App::crd()),
        Command::Rights(home) => {
            let manifests = setup::rights(&home.namespace)?.manifests();
            manifests.iter().try_for_each(print)
        }
        Command::Run { home, listen } => run(&home.namespace, listen).await,
    }
}

fn print(manifest: &impl Serialize) -> anyhow::Result<()> {
    let yaml = serde_saphyr::to_string(manifest)?;
    Ok(writeln!(std::io::stdout(), "---\n{}", yaml.trim_end())?)
}

async fn run(home: &str, listen: SocketAddr) -> anyhow::Result<()> {
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into()))
        .with_ansi(false)
        .with_writer(std::io::stderr)
        .init();
    let listener = TcpListener::bind(listen).await;
    let listener = listener.with_context(|| format!("cannot listen on {listen}"))?;
    info!(address = %listener.local_addr()?, "listening");

    // A container's first process ignores SIGTERM until it listens for it, and a start can be slow.
    let mut terminate = signal(SignalKind::terminate())?;
    let client = kube_cache::http2::client(kube::Config::infer().await?)?;
    let cache = tokio::select! {
        cache = setup::cache(home).start(client) => cache?,
        _ = terminate.recv() => return Ok(()),
    };
    let controller = setup::controller(&cache)?
        .graceful_shutdown_on(async move { terminate.recv().await.unwrap_or_default() })
        .shutdown_on_signal();
    tokio::spawn(probes::serve(listener, cache.clone(), controller.handle()));
    reconcile::run(controller, &cache).await?;

    // This releases the Lease, so that the standby need not wait for it to expire.
    Ok(cache.leave().await?)
}
