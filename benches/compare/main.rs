//! Measures kube-cache beside kube-runtime and controller-runtime. `docs/benchmarks.md` has the
//! method.
//!
//! This program is both the benchmark and, when it starts itself with `contender JOB`, each of the
//! Rust contenders.

#[path = "../../tests/support/mod.rs"]
mod support;
#[path = "../workload/mod.rs"]
mod workload;

mod cached_client;
mod chart;
mod contender;
mod every_kind;
mod feed;
mod heap;
mod held;
mod in_use;
mod load;
mod loopback;
mod operator;
mod process;
mod protocol;
mod questions;
mod queue;
mod report;
mod results;
mod run;
mod sections;
mod server;
mod shards;
mod table;
mod targets;
mod tenants;
mod unit;
mod widget;

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Parser;
use clap::builder::PossibleValuesParser;

use protocol::Contender;
use results::Results;
use run::Runner;
use sections::{SECTIONS, Section};

/// Measures kube-cache beside kube-runtime and controller-runtime
#[derive(Parser)]
#[command(bin_name = "cargo bench --bench compare --")]
struct Arguments {
    /// Runs only these sections; the saved results of the others stay in the report
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(SECTIONS.iter().map(|section| section.name)))]
    section: Vec<String>,
    /// Runs only these cases
    #[arg(long, value_delimiter = ',', value_parser = PossibleValuesParser::new(case_names()))]
    case: Vec<String>,
    /// Runs these contenders, instead of each case's usual ones
    #[arg(long, value_delimiter = ',')]
    contender: Vec<Contender>,
    /// The number of objects or namespaces, instead of each section's own
    #[arg(long, value_parser = clap::value_parser!(u32).range(200..=9_999_999))]
    size: Option<u32>,
    /// How often each contender runs each case
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// Runs each contender under this command, such as "perf record -g -o perf.data"
    #[arg(long, value_name = "COMMAND")]
    under: Option<String>,
    /// Turns the heap counter off, to see what it costs
    #[arg(long)]
    uncounted: bool,
    /// Only loads the sections' real servers, and keeps them up until interrupted
    #[arg(long, conflicts_with_all = ["attach", "report", "publish"])]
    serve: bool,
    /// Uses the servers that --serve keeps up
    #[arg(long)]
    attach: bool,
    /// Runs nothing, and reports the saved results
    #[arg(long)]
    report: bool,
    /// Also fills the tables and the chart in docs/
    #[arg(long)]
    publish: bool,
    /// Where results are saved
    #[arg(long, value_name = "FOLDER", default_value = "target/compare")]
    out: PathBuf,
    /// `cargo bench` passes this, and `cargo test --all-targets` does not
    #[arg(long, hide = true)]
    bench: bool,
}

impl Arguments {
    fn sections(&self) -> impl Iterator<Item = &'static Section> {
        SECTIONS.iter().filter(|section| {
            self.section.is_empty() || self.section.iter().any(|name| name == section.name)
        })
    }
}

fn case_names() -> impl Iterator<Item = &'static str> {
    SECTIONS
        .iter()
        .flat_map(|section| (section.cases)(1))
        .map(|case| case.name)
}

fn main() -> Result<()> {
    if let [_, mode, job] = &std::env::args().collect::<Vec<_>>()[..]
        && mode == "contender"
    {
        return contender::main(&serde_json::from_str(job)?);
    }
    let mut arguments = Arguments::parse();
    if !arguments.bench {
        eprintln!("This is a benchmark: run it with `cargo bench --bench compare`.");
        return Ok(());
    }
    std::fs::create_dir_all(&arguments.out)?;
    arguments.out = arguments.out.canonicalize()?;
    if !arguments.report {
        tokio::runtime::Runtime::new()?.block_on(async {
            // Dropping the run stops its servers and contenders.
            tokio::select! {
                outcome = measure(&arguments) => outcome,
                _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            }
        })?;
    }
    let results = Results::read(&arguments.out)?;
    report::write(&results, &arguments.out)?;
    if arguments.publish {
        report::publish(&results)?;
    }
    Ok(())
}

async fn measure(arguments: &Arguments) -> Result<()> {
    let runner = Runner::new(arguments)?;
    if arguments.serve {
        return runner.serve().await;
    }
    let mut ran = false;
    for section in arguments.sections() {
        if let Some(result) = runner.section(section).await? {
            result.save(&arguments.out, section.name)?;
            ran = true;
        }
    }
    ensure!(ran, "none of these contenders can run any of these cases");
    Ok(())
}
