//! The measurements, saved in one file for each section so that a section can be run again alone.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::protocol::{Contender, Figures};
use crate::sections::{Case, SECTIONS};

#[derive(Serialize, Deserialize)]
pub struct SectionResult {
    /// The hardware and the versions.
    pub machine: Vec<String>,
    /// Whether it ran optimised, at its own size, at least three times and under no profiler.
    pub as_specified: bool,
    pub cases: Vec<CaseResult>,
}

impl SectionResult {
    pub fn save(&self, folder: &Path, section: &str) -> Result<()> {
        Ok(std::fs::write(
            folder.join(format!("{section}.json")),
            serde_json::to_vec_pretty(self)?,
        )?)
    }
}

#[derive(Serialize, Deserialize)]
pub struct CaseResult {
    pub name: String,
    pub title: String,
    pub objects: usize,
    pub real_server: bool,
    pub rounds: BTreeMap<Contender, Vec<Figures>>,
}

/// One figure over all rounds.
#[derive(Clone, Copy)]
pub struct Summary {
    pub median: f64,
    pub least: f64,
    pub most: f64,
}

impl CaseResult {
    pub fn new(case: &Case, real_server: bool) -> Self {
        let (name, title) = (case.name.into(), case.title.into());
        Self {
            name,
            title,
            objects: case.objects,
            real_server,
            rounds: BTreeMap::new(),
        }
    }

    pub fn summary(&self, contender: Contender, figure: &str) -> Option<Summary> {
        let rounds = self.rounds.get(&contender)?;
        let mut values: Vec<f64> = rounds
            .iter()
            .map(|round| round.get(figure).copied())
            .collect::<Option<_>>()?;
        values.sort_by(f64::total_cmp);
        let (least, most) = (*values.first()?, *values.last()?);
        let median = values[(values.len() - 1) / 2].midpoint(values[values.len() / 2]);
        Some(Summary {
            median,
            least,
            most,
        })
    }
}

/// The latest results of every section that has run.
pub struct Results(pub Vec<(&'static str, SectionResult)>);

impl Results {
    pub fn read(folder: &Path) -> Result<Self> {
        let mut sections = Vec::new();
        for section in SECTIONS {
            let file = folder.join(format!("{}.json", section.name));
            if file.exists() {
                let result = serde_json::from_slice(&std::fs::read(&file)?);
                sections.push((
                    section.name,
                    result.with_context(|| format!("reading {}", file.display()))?,
                ));
            }
        }
        Ok(Self(sections))
    }

    pub fn cases(&self) -> impl Iterator<Item = &CaseResult> {
        self.0.iter().flat_map(|(_, section)| &section.cases)
    }

    pub fn case(&self, name: &str) -> Option<&CaseResult> {
        self.cases().find(|case| case.name == name)
    }
}

/// Describes this machine and the programs that are compared.
pub fn machine(go_program: Option<&Path>) -> Vec<String> {
    let field = |file: &str, name: &str| {
        let text = std::fs::read_to_string(file).ok()?;
        let line = text.lines().find(|line| line.starts_with(name))?;
        Some(line.split_once(':')?.1.trim().to_owned())
    };
    let hardware = || {
        let kib: f64 = field("/proc/meminfo", "MemTotal")?
            .strip_suffix(" kB")?
            .parse()
            .ok()?;
        let model = field("/proc/cpuinfo", "model name").unwrap_or(std::env::consts::ARCH.into());
        let cores = std::thread::available_parallelism().ok()?;
        Some(format!(
            "{cores} cores of {model} with {:.0} GiB",
            kib / 1024.0 / 1024.0
        ))
    };
    let output = |command: &mut Command| String::from_utf8(command.output().ok()?.stdout).ok();
    let word_after = |text: &str, mark: &str| {
        Some(
            text.split_once(mark)?
                .1
                .split_whitespace()
                .next()?
                .to_owned(),
        )
    };
    let rust = output(Command::new("rustc").arg("-V")).and_then(|text| word_after(&text, "rustc"));
    let lock = include_str!("../../Cargo.lock").replace('"', "");
    let go = go_program
        .and_then(|program| output(Command::new("go").args(["version", "-m"]).arg(program)))
        .unwrap_or_default();
    let versions = [
        ("Rust", rust),
        (
            "kube-runtime",
            word_after(&lock, "name = kube-runtime\nversion ="),
        ),
        ("Go", word_after(&go, ": go")),
        (
            "controller-runtime",
            word_after(&go, "sigs.k8s.io/controller-runtime\tv"),
        ),
    ];
    let versions = versions
        .into_iter()
        .filter_map(|(name, version)| Some(format!("{name} {}", version?)));
    hardware().into_iter().chain(versions).collect()
}
