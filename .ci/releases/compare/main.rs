//! Proves that the current library reads a release's config files and records as the release did.
//!
//! `.ci/releases/check` builds this program with both libraries, and gives it the release's sources.

// The same code asks both libraries, so the files of `probe` are compiled twice.
#![allow(clippy::duplicate_mod)]

mod cluster;
mod configs;
mod corpus;
mod records;

#[path = "probe"]
mod current {
    use kube_cache as library;
    pub mod config;
    pub mod record;
}

#[path = "probe"]
mod release {
    use released as library;
    pub mod config;
    pub mod record;
}

use anyhow::{Context, Result, ensure};

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn main() -> Result<()> {
    let sources = std::env::args_os().nth(1);
    let sources = sources.context("give the folder of the release's sources")?;
    let outcomes = [
        configs::compare(sources.as_ref()).await,
        records::compare().await,
    ];
    for error in outcomes.iter().filter_map(|outcome| outcome.as_ref().err()) {
        eprintln!("{error:#}\n");
    }
    ensure!(outcomes.iter().all(Result::is_ok), "the comparison failed");
    Ok(())
}
