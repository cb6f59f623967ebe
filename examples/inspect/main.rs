//! Shows what a config would cache on a real cluster, and at what cost. It connects as kubectl does.
//!
//! ```sh
//! cargo run --example inspect -- --config cache.yaml stats
//! ```

mod apply;
mod changes;
mod exit;
mod output;
mod rbac;
mod read;
mod replicas;
mod setup;
mod stats;
mod tree;
mod watch;

use std::{io::IsTerminal, process::ExitCode};

use clap::{Parser, Subcommand};
use tracing_subscriber::EnvFilter;

use self::{exit::Exit, setup::Setup};

/// Shows what a kube-cache config would cache on a cluster, and at what cost.
#[derive(Parser)]
#[command(name = "inspect")]
struct Arguments {
    #[command(flatten)]
    setup: Setup,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Each branch, its settings, and the level that each came from
    Plan,
    /// The least roles and bindings that the config needs, as YAML
    Rbac(rbac::Rbac),
    /// The cached objects, one JSON object a line
    List(read::List),
    /// One object, or null
    Get(read::Get),
    /// An object and all that it owns, at any depth
    Tree(tree::Tree),
    /// Objects and bytes by branch
    Stats,
    /// One JSON line an event. SIGHUP reads the config again, and SIGUSR1 relists
    ///
    /// It prints Ready once. As one of several replicas, it says its role on standard error.
    Watch(watch::Watch),
    /// Applies each object of a file, unless that would change nothing. It forces conflicts
    Apply(apply::Apply),
    /// The objects that changed since they were last handled, which it then marks handled
    Changes(changes::Changes),
}

#[tokio::main]
async fn main() -> ExitCode {
    let Arguments { setup, command } = Arguments::parse();
    // `apply` itself warns of unmatched rules, for the whole file rather than for each kind.
    let usual = "kube_cache=warn,kube_cache::apply::applier=error";
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| usual.into());
    let log = tracing_subscriber::fmt().with_writer(std::io::stderr);
    log.with_ansi(std::io::stderr().is_terminal())
        .with_env_filter(filter)
        .init();
    run(&setup, command)
        .await
        .map_or_else(Exit::report, |()| ExitCode::SUCCESS)
}

async fn run(setup: &Setup, command: Command) -> Result<(), Exit> {
    match command {
        Command::Plan => output::line(setup.plan().await?.to_string().trim_end()),
        Command::Rbac(rbac) => rbac.run(setup).await,
        Command::List(list) => list.run(setup).await,
        Command::Get(get) => get.run(setup).await,
        Command::Tree(tree) => tree.run(setup).await,
        Command::Stats => stats::run(setup).await,
        Command::Watch(watch) => watch.run(setup).await,
        Command::Apply(apply) => apply.run(setup).await,
        Command::Changes(changes) => changes.run(setup).await,
    }
}
