//! Chooses the kube-apiserver and etcd of this run.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, ensure};
use kube_cache::real_server::{Programs, Search};

/// Chooses the server's version, as `1.31` or `1.31.4`.
pub const VERSION_VARIABLE: &str = "KUBE_CACHE_TEST_VERSION";

/// What `.ci/build-servers` builds, since conda-forge does not have it.
pub const NEWEST_VERSION: &str = "1.37";

static FOUND: OnceLock<Result<Binaries>> = OnceLock::new();

#[derive(Debug)]
pub struct Binaries {
    pub programs: Programs,
    /// As `1.34.3`.
    pub version: String,
}

/// The binaries for this run. Panics, saying what to install, if there are none.
pub fn binaries() -> &'static Binaries {
    let found = FOUND.get_or_init(|| find(None));
    found.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// Makes [`binaries`] give [`NEWEST_VERSION`], unless [`VERSION_VARIABLE`] asks for another. Call it
/// before the first server starts.
pub fn default_to_newest() -> Result<()> {
    let is_first = FOUND.set(Ok(find(Some(NEWEST_VERSION))?)).is_ok();
    ensure!(is_first, "the server's version is chosen already");
    Ok(())
}

fn find(default_version: Option<&str>) -> Result<Binaries> {
    let asked = std::env::var(VERSION_VARIABLE)
        .ok()
        .filter(|version| !version.is_empty());
    let programs = find_or_build(
        Search::new(),
        asked.as_deref().or(default_version),
        &Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubernetes"),
        &Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/build-servers"),
    )?;
    let version = programs.version().to_owned();
    Ok(Binaries { programs, version })
}

/// `builder` builds [`NEWEST_VERSION`] and prints its folder. That needs Go and many minutes, so it
/// runs only if that version is asked for and is not at hand.
pub fn find_or_build(
    mut search: Search,
    version: Option<&str>,
    installs: &Path,
    builder: &Path,
) -> Result<Programs> {
    let mut build_failure = String::new();
    if let Some(version) = version {
        search = search.version(version);
        let minor = version.trim_start_matches('v').split('.').take(2);
        if minor.eq(NEWEST_VERSION.split('.')) && search.run().is_err() {
            match run(&mut Command::new(builder)) {
                Ok(folder) => search = search.assets(Some(PathBuf::from(folder.trim_end()))),
                Err(error) => build_failure = format!("; a build with Go: {error:#}"),
            }
        }
    }
    let found = search.install_into(installs).run();
    found.with_context(|| format!("{VERSION_VARIABLE} chooses the version{build_failure}"))
}

/// The standard output of a command that must succeed.
pub(super) fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command.output().context(format!("cannot run {program}"))?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        complaint.trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}
