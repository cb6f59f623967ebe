//! A contender's process, seen from outside.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout};

use crate::protocol::{Command, Figures, Job};

/// Only a contender that is stuck takes this long over one command.
const PATIENCE: Duration = Duration::from_secs(900);

/// Builds the Go contender into `folder`.
pub fn build_go(folder: &Path) -> Result<PathBuf> {
    let program = folder.join("controller-runtime");
    let status = std::process::Command::new("go")
        .args(["build", "-o"])
        .arg(&program)
        .current_dir(concat!(
            env!("CARGO_MANIFEST_DIR"),
            "/benches/controller-runtime"
        ))
        .status()
        .context("controller-runtime needs Go: install it, or choose others with --contender")?;
    ensure!(status.success(), "go build failed");
    Ok(program)
}

/// Builds one of the Rust contenders that are programs of their own.
pub fn build_alone(name: &str) -> Result<PathBuf> {
    let profile = if cfg!(debug_assertions) {
        "dev"
    } else {
        "bench"
    };
    let mut cargo = std::process::Command::new(env!("CARGO"));
    // Some build scripts run again if they see what cargo has set for this program.
    for (name, _) in std::env::vars_os() {
        let is_ours = |prefix| name.to_string_lossy().starts_with(prefix);
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].into_iter().any(is_ours) {
            cargo.env_remove(&name);
        }
    }
    let output = cargo
        .args(["build", "--message-format=json-render-diagnostics"])
        .args(["--profile", profile, "--bench", name])
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()?;
    ensure!(output.status.success(), "{name} did not build");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    let program = |message: serde_json::Value| Some(message["executable"].as_str()?.into());
    (messages.flatten().find_map(program)).context("cargo named no program")
}

pub struct Process {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    /// What the process held before it cached anything.
    idle: Figures,
}

impl Process {
    /// Starts `program`, as the last argument of the command `under` if there is one.
    pub async fn start(program: &Path, under: &[&str], job: &Job) -> Result<Self> {
        let mut words = under.iter().map(Path::new).chain([program]);
        let first = words.next().unwrap_or(program);
        let mut child = tokio::process::Command::new(first)
            .args(words)
            .args(["contender", &serde_json::to_string(job)?])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("starting {}", first.display()))?;
        let answers = BufReader::new(child.stdout.take().context("no output")?).lines();
        let mut process = Self {
            child,
            answers,
            idle: Figures::new(),
        };
        process.idle = process.ask(&Command::Hello).await?;
        Ok(process)
    }

    /// The contender's answer, with what the kernel says of its process.
    pub async fn ask(&mut self, command: &impl serde::Serialize) -> Result<Figures> {
        let line = serde_json::to_string(command)? + "\n";
        self.child
            .stdin
            .as_mut()
            .context("no input")?
            .write_all(line.as_bytes())
            .await?;
        let answer = tokio::time::timeout(PATIENCE, self.answers.next_line())
            .await
            .context("the contender is stuck")??;
        let mut figures: Figures = serde_json::from_str(&answer.context("the contender ended")?)?;

        // Under a profiler, the child is not the contender.
        let proc = PathBuf::from(format!(
            "/proc/{}",
            figures.remove("pid").context("no pid")?
        ));
        let status =
            std::fs::read_to_string(proc.join("status")).context("this benchmark needs Linux")?;
        for (name, field) in [
            ("rss", "VmRSS:"),
            ("peak_rss", "VmHWM:"),
            ("anonymous", "RssAnon:"),
        ] {
            let kib = status
                .lines()
                .find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
            figures.insert(
                name.into(),
                kib.context(field)?.trim().parse::<f64>()? * 1024.0,
            );
        }
        let sockets = std::fs::read_dir(proc.join("fd"))?
            .filter_map(|file| file.ok()?.path().read_link().ok())
            .filter(|target| target.to_string_lossy().starts_with("socket:"))
            .count();
        figures.insert(
            "connections".into(),
            sockets as f64 - self.idle.get("connections").unwrap_or(&0.0),
        );
        Ok(figures)
    }

    /// Lets the process end by itself, so that a profiler around it writes its file.
    pub async fn finish(mut self) -> Result<()> {
        let status = self.child.wait().await?;
        ensure!(status.success(), "the contender ended with {status}");
        Ok(())
    }
}
