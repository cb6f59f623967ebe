//! Turns the saved results into the report, and into the tables of the docs.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use crate::questions::TABLES;
use crate::results::Results;
use crate::{chart, table, targets};

const END: &str = "<!-- end -->";

fn trial_sections(results: &Results) -> Vec<&'static str> {
    results
        .0
        .iter()
        .filter(|(_, section)| !section.as_specified)
        .map(|(name, _)| *name)
        .collect()
}

fn machine(results: &Results) -> String {
    let mut machine: Vec<&str> = Vec::new();
    for fact in results.0.iter().flat_map(|(_, section)| &section.machine) {
        if !machine.contains(&fact.as_str()) {
            machine.push(fact);
        }
    }
    format!("Measured on {}.\n", machine.join(", "))
}

fn markdown(results: &Results) -> String {
    let mut text = format!(
        "{}\n### All figures\n\n\
         A cell has the median, half the range over the rounds, and in brackets its ratio to kube-cache.\n\n\
         {}\n### Targets\n\n{}",
        machine(results),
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

/// Replaces what stands between the mark with this name and the next end mark.
fn fill(page: &str, name: &str, text: &str) -> Result<String> {
    let mark = format!("<!-- measured: {name} -->");
    let parts = page.split_once(&mark);
    let parts = parts.and_then(|(before, rest)| Some((before, rest.split_once(END)?.1)));
    let (before, after) = parts.with_context(|| format!("docs/benchmarks.md lacks {mark}"))?;
    Ok(format!("{before}{mark}\n\n{text}\n{END}{after}"))
}

/// Fills each marked place in `docs/benchmarks.md` whose figures have all been measured.
pub fn publish(results: &Results) -> Result<()> {
    let trials = trial_sections(results).join(", ");
    ensure!(
        trials.is_empty(),
        "not published: run these sections in full first: {trials}"
    );
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs");
    let page = std::fs::read_to_string(docs.join("benchmarks.md"))?;
    let mut page = fill(&page, "machine", &machine(results))?;
    for (name, table) in TABLES {
        match table.markdown(results) {
            Ok(text) => page = fill(&page, name, &text)?,
            Err(lack) => eprintln!("The table {name} stays as it is: {lack}"),
        }
    }
    match chart::svg(results) {
        Some(svg) => std::fs::write(docs.join("benchmarks.svg"), svg)?,
        None => eprintln!("The chart stays as it is"),
    }
    Ok(std::fs::write(docs.join("benchmarks.md"), page)?)
}
