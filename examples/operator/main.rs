//! A whole operator. It runs each `App` in its tenants' namespaces as a Deployment, with a Service
//! and a generated password. `docs/operator.md` walks through it and says how to ship it.

mod app;
mod children;
mod reconcile;
mod setup;
#[cfg(test)]
mod tests;

use std::io::Write;

use clap::Parser;
use kube::CustomResourceExt;
use kube_cache::manager::Manager;
use tracing_subscriber::EnvFilter;

/// The name of the field manager, the Lease, the service account and the roles.
const NAME: &str = "app-operator";

/// Runs the Apps in every namespace that has the label example.com/tenant=true.
#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// The operator's own namespace, which has its Lease and its service account
    #[arg(long, global = true, env = "POD_NAMESPACE", default_value = NAME)]
    namespace: String,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Print the CustomResourceDefinition of App
    Crd,
    /// Print the roles and bindings that the service account app-operator needs
    Rights,
    /// Run the operator, connecting as kubectl does
    Run {
        /// Where to serve /healthz, /readyz and /metrics
        #[arg(long, default_value = "127.0.0.1:8080")]
        listen: String,
    },
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| "info".into());
    let log = tracing_subscriber::fmt().with_env_filter(filter);
    log.with_ansi(false).with_writer(std::io::stderr).init();

    let Arguments { command, namespace } = Arguments::parse();
    match command {
        Command::Crd => print(&app::App::crd()),
        Command::Rights => (setup::rights(&namespace)?.manifests().iter()).try_for_each(print),
        Command::Run { listen } => {
            let manager = Manager::new(setup::cache(&namespace)).listen(listen);
            let run = manager.run(async |setup| {
                reconcile::add(setup::controller(setup.cache())?, setup);
                Ok(())
            });
            Ok(run.await?)
        }
    }
}

fn print(manifest: &impl serde::Serialize) -> anyhow::Result<()> {
    let yaml = serde_saphyr::to_string(manifest)?;
    Ok(writeln!(std::io::stdout(), "---\n{}", yaml.trim_end())?)
}
