//! Finds kube-apiserver and etcd, and installs them if need be.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};

use super::envtest;

/// Chooses the server's version, as `1.31` or `1.31.4`.
pub const VERSION_VARIABLE: &str = "KUBE_CACHE_TEST_VERSION";

/// What is installed when no version is asked for.
const DEFAULT_VERSION: &str = "1.34";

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
    static FOUND: LazyLock<Result<Binaries>> = LazyLock::new(|| Search::from_env().run());
    FOUND.as_ref().unwrap_or_else(|error| panic!("{error:#}"))
}

/// Where to look.
pub struct Search {
    pub version: Option<String>,
    pub assets: Option<PathBuf>,
    pub path: Vec<PathBuf>,
    /// Installations go into this folder, and are reused from it.
    pub installs: PathBuf,
    pub envtest_index: String,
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
        }
    }

    /// Tries each place in turn. The error says why each one failed.
    pub fn run(&self) -> Result<Binaries> {
        let places: [(&str, &dyn Fn() -> Result<Binaries>); 4] = [
            ("KUBEBUILDER_ASSETS", &|| {
                self.look_in(&[self.assets.clone().context("not set")?])
            }),
            ("PATH", &|| self.look_in(&self.path)),
            ("conda-forge", &|| {
                self.installed("conda", |folder| self.install_from_conda_forge(folder))
            }),
            ("the envtest archive", &|| {
                self.installed("envtest", |folder| {
                    envtest::install(&self.envtest_index, self.wanted(), &folder.join("bin"))
                })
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
                "has version {version}, but {VERSION_VARIABLE} asks for {wanted}"
            );
        }
        Ok(Binaries {
            api_server,
            etcd,
            kubectl: find(folders, "kubectl"),
            version,
        })
    }

    /// Runs `install` unless an earlier run, or another test binary, has completed it.
    fn installed(&self, origin: &str, install: impl Fn(&Path) -> Result<()>) -> Result<Binaries> {
        std::fs::create_dir_all(&self.installs)?;
        let lock = File::create(self.installs.join("lock"))?;
        lock.lock()?;
        let folder = self.installs.join(format!("{origin}-{}", self.wanted()));
        let complete = folder.join("complete");
        if !complete.exists() {
            if folder.exists() {
                std::fs::remove_dir_all(&folder)?;
            }
            install(&folder)?;
            File::create(complete)?;
        }
        self.look_in(&[folder.join("bin")])
    }

    fn install_from_conda_forge(&self, folder: &Path) -> Result<()> {
        let installer = ["micromamba", "mamba", "conda"]
            .into_iter()
            .find_map(|name| find(&self.path, name))
            .context("no micromamba, mamba or conda in PATH")?;
        run(Command::new(installer)
            .args(["create", "--yes", "--quiet", "--prefix"])
            .arg(folder)
            .args(["--override-channels", "--channel", "conda-forge", "etcd"])
            .arg(format!("kubernetes-server={}", self.wanted()))
            .arg(format!("kubernetes-client={}", self.wanted())))?;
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
