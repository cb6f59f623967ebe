//! Turns the saved results into the report, and puts that into the docs.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::results::Results;
use crate::{chart, table, targets};

const BEGIN: &str = "<!-- begin: written by `cargo bench --bench compare -- --publish` -->\n";
const END: &str = "<!-- end -->";

fn trial_sections(results: &Results) -> Vec<&'static str> {
    results
        .0
        .iter()
        .filter(|(_, section)| !section.as_specified)
        .map(|(name, _)| *name)
        .collect()
}

fn markdown(results: &Results) -> String {
    let mut machine: Vec<&str> = Vec::new();
    for fact in results.0.iter().flat_map(|(_, section)| &section.machine) {
        if !machine.contains(&fact.as_str()) {
            machine.push(fact);
        }
    }
    let mut text = format!(
        "Measured on {}.\n\n### All figures\n\n\
         A cell has the median, half the range over the rounds, and in brackets its ratio to kube-cache.\n\n\
         {}\n### Targets\n\n{}",
        machine.join(", "),
        table::figures(results),
        targets::table(results),
    );
    let trials = trial_sections(results).join(", ");
    if !trials.is_empty() {
        text += &format!(
            "\nOnly trials (another size, under three rounds, unoptimised or profiled): {trials}.\n"
        );
    }
    text
}

/// Prints the report, and writes it and the chart into `folder`.
pub fn write(results: &Results, folder: &Path) -> Result<()> {
    ensure!(
        !results.0.is_empty(),
        "there are no results in {}",
        folder.display()
    );
    let text = markdown(results);
    println!("{text}");
    std::fs::write(folder.join("report.md"), text)?;
    if let Some(svg) = chart::svg(results) {
        std::fs::write(folder.join("chart.svg"), svg)?;
    }
    eprintln!(
        "The report, the chart and each round's figures are in {}",
        folder.display()
    );
    Ok(())
}

/// Fills the marked place in `docs/benchmarks.md`.
pub fn publish(results: &Results) -> Result<()> {
    let trials = trial_sections(results).join(", ");
    ensure!(
        trials.is_empty(),
        "not published: run these sections in full first: {trials}"
    );
    ensure!(
        targets::all_measured(results),
        "not published: some targets have not been run"
    );
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = std::fs::read_to_string(docs.join("benchmarks.md"))?;
    let (before, rest) = page
        .split_once(BEGIN)
        .context("docs/benchmarks.md lacks its begin mark")?;
    let (_, after) = rest
        .split_once(END)
        .context("docs/benchmarks.md lacks its end mark")?;
    std::fs::write(
        docs.join("benchmarks.svg"),
        chart::svg(results).context("no chart")?,
    )?;
    let chart = "![Heap, peak RSS and CPU of each contender](benchmarks.svg)";
    let page = format!(
        "{before}{BEGIN}\n{chart}\n\n{}\n{END}{after}",
        markdown(results)
    );
    Ok(std::fs::write(docs.join("benchmarks.md"), page)?)
}
