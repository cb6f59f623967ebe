//! Finds kube-apiserver and etcd, and installs them if need be.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::{Context, Result, bail, ensure};

use super::envtest;

/// Chooses the server's version, as `1.31` or `1.31.4`.
pub const VERSION_VARIABLE: &str = "KUBE_CACHE_TEST_VERSION";

/// What is installed when no version is asked for.
const DEFAULT_VERSION: &str = "1.34";

/// What `.ci/build-servers` builds, since conda-forge does not have it.
pub const NEWEST_VERSION: &str = "1.37";

static FOUND: OnceLock<Result<Binaries>> = OnceLock::new();

/// The programs that make up a control plane.
#[derive(Debug)]
pub struct Binaries {
    pub api_server: PathBuf,
    pub etcd: PathBuf,
    pub kubectl: Option<PathBuf>,
    /// As `1.34.3`.
    pub version: String,
}

/// The binaries for this run. Panics, saying what to install, if there are none.
pub fn binaries() -> &'static Binaries {
    let found = FOUND.get_or_init(|| Search::from_env().run());
    found.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// Makes [`binaries`] give [`NEWEST_VERSION`], unless [`VERSION_VARIABLE`] asks for another. Call it
/// before the first server starts.
pub fn default_to_newest() -> Result<()> {
    let mut search = Search::from_env();
    search.version.get_or_insert(NEWEST_VERSION.to_owned());
    let is_first = FOUND.set(Ok(search.run()?)).is_ok();
    ensure!(is_first, "the server's version is chosen already");
    Ok(())
}

/// Where to look.
pub struct Search {
    pub version: Option<String>,
    pub assets: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    /// Installations go into this folder, and are reused from it.
    pub installs: PathBuf,
    pub envtest_index: String,
    /// A program that builds [`NEWEST_VERSION`], and prints the folder that it is in.
    pub builder: PathBuf,
}

impl Search {
    fn from_env() -> Self {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        Self {
            version: variable(VERSION_VARIABLE).map(|v| v.trim_start_matches('v').to_owned()),
            assets: variable("KUBEBUILDER_ASSETS").map(PathBuf::from),
            path: std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect(),
            installs: Path::new(env!("CARGO_TARGET_TMPDIR")).join("kubernetes"),
            envtest_index: envtest::INDEX.to_owned(),
            builder: Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/build-servers"),
        }
    }

    /// Tries each place in turn. The error says why each one failed.
    pub fn run(&self) -> Result<Binaries> {
        let places: [(&str, &dyn Fn() -> Result<Binaries>); 5] = [
            ("KUBEBUILDER_ASSETS", &|| {
                self.look_in(&[self.assets.clone().context("not set")?])
            }),
            ("PATH", &|| self.look_in(&self.path)),
            ("a build with Go", &|| self.built()),
            ("conda-forge", &|| {
                let packages = [
                    "etcd".to_owned(),
                    format!("kubernetes-server={}", self.wanted()),
                    format!("kubernetes-client={}", self.wanted()),
                ];
                let name = format!("conda-{}", self.wanted());
                self.look_in(&[self.installed_from_conda_forge(&name, &packages)?])
            }),
            ("the envtest archive", &|| {
                let name = format!("envtest-{}", self.wanted());
                self.look_in(&[self.installed(&name, |folder| {
                    envtest::install(&self.envtest_index, self.wanted(), &folder.join("bin"))
                })?])
            }),
        ];
        let mut reasons = String::new();
        for (place, look) in places {
            match look() {
                Ok(found) => return Ok(found),
                Err(error) => reasons += &format!("  {place}: {error:#}\n"),
            }
        }
        bail!(
            "these tests need kube-apiserver and etcd, and found none:\n{reasons}\
             Install micromamba, or install both programs and put their folder in \
             KUBEBUILDER_ASSETS or PATH."
        )
    }

    fn wanted(&self) -> &str {
        self.version.as_deref().unwrap_or(DEFAULT_VERSION)
    }

    fn look_in(&self, folders: &[PathBuf]) -> Result<Binaries> {
        let api_server = find(folders, "kube-apiserver").context("no kube-apiserver")?;
        let etcd = find(folders, "etcd").context("no etcd")?;
        let banner = run(Command::new(&api_server).arg("--version"))?;
        let version = banner.trim().trim_start_matches("Kubernetes v").to_owned();
        if let Some(wanted) = &self.version {
            ensure!(
                is_release_of(&version, wanted),
                "has version {version}, not {wanted}; {VERSION_VARIABLE} chooses the version"
            );
        }
        Ok(Binaries {
            api_server,
            etcd,
            kubectl: find(folders, "kubectl").or_else(|| self.kubectl_from_elsewhere()),
            version,
        })
    }

    /// Only a few tests need kubectl, and those fail without it.
    fn kubectl_from_elsewhere(&self) -> Option<PathBuf> {
        let name = format!("kubectl-{DEFAULT_VERSION}");
        let package = format!("kubernetes-client={DEFAULT_VERSION}");
        let installed = self.installed_from_conda_forge(&name, &[package]);
        find(installed.ok().as_slice(), "kubectl").or_else(|| find(&self.path, "kubectl"))
    }

    /// The build needs Go and many minutes, so it runs only if its version is asked for.
    fn built(&self) -> Result<Binaries> {
        ensure!(
            is_release_of(self.wanted(), NEWEST_VERSION),
            "only {NEWEST_VERSION} is built"
        );
        let folder = run(&mut Command::new(&self.builder))?;
        self.look_in(&[folder.trim_end().into()])
    }

    /// Runs `install` unless an earlier run, or another test binary, has completed it. Returns the
    /// folder of the programs.
    fn installed(&self, name: &str, install: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
        std::fs::create_dir_all(&self.installs)?;
        let lock = File::create(self.installs.join("lock"))?;
        lock.lock()?;
        let folder = self.installs.join(name);
        let complete = folder.join("complete");
        if !complete.exists() {
            if folder.exists() {
                std::fs::remove_dir_all(&folder)?;
            }
            install(&folder)?;
            File::create(complete)?;
        }
        Ok(folder.join("bin"))
    }

    fn installed_from_conda_forge(&self, name: &str, packages: &[String]) -> Result<PathBuf> {
        self.installed(name, |folder| {
            self.install_from_conda_forge(folder, packages)
        })
    }

    fn install_from_conda_forge(&self, folder: &Path, packages: &[String]) -> Result<()> {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| find(&self.path, name))
            .context("no micromamba, mamba or conda in PATH")?;
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--prefix"])
            .arg(folder)
            .args(["--override-channels", "--channel", "conda-forge"])
            .args(packages))?;
        Ok(())
    }
}

/// Whether `version` is `wanted`, or one of its patch releases.
pub(super) fn is_release_of(version: &str, wanted: &str) -> bool {
    let rest = version.strip_prefix(wanted);
    rest.is_some_and(|rest| !rest.starts_with(|c: char| c.is_ascii_digit()))
}

fn find(folders: &[PathBuf], program: &str) -> Option<PathBuf> {
    let mut candidates = folders.iter().map(|folder| folder.join(program));
    candidates.find(|candidate| candidate.is_file())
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
