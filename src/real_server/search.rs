//! Finds kube-apiserver and etcd, and installs them if it may.

use std::{
    fs::File,
    path::{Path, PathBuf},
    process::Command,
};

use super::{
    Error,
    command::{Attempt, is_release_of, run},
    envtest,
};

/// What is installed when no version is asked for.
const DEFAULT_VERSION: &str = "1.34";
/// The file that marks the end of an install.
const COMPLETE: &str = "complete";

type Place<'a, T> = (&'a str, &'a dyn Fn() -> Attempt<T>);

/// Where to look for kube-apiserver and etcd. The first of these that has both is taken:
///
/// 1. the [folder](Self::assets) in `KUBEBUILDER_ASSETS`, which `setup-envtest` prints;
/// 2. the [folders](Self::path) in `PATH`;
/// 3. conda-forge, if `micromamba`, `mamba` or `conda` is in `PATH`;
/// 4. controller-tools' envtest archive, fetched with `curl` and checked against its SHA-512.
///
/// The last two download programs, so they are tried only after [`install_into`](Self::install_into).
///
/// ```no_run
/// use kube_cache::real_server::Search;
///
/// let programs = Search::new().version("1.33").install_into("target/kubernetes").run()?;
/// println!("found {}", programs.version());
/// # Ok::<(), kube_cache::real_server::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Search {
    version: Option<String>,
    assets: Option<PathBuf>,
    path: Vec<PathBuf>,
    installs: Option<PathBuf>,
    envtest_index: String,
}

/// The programs that a [`Search`] has found.
#[derive(Clone, Debug)]
pub struct Programs {
    api_server: PathBuf,
    etcd: PathBuf,
    version: String,
    search: Search,
}

impl Search {
    /// A search in `KUBEBUILDER_ASSETS` and `PATH`, for any version.
    pub fn new() -> Self {
        let variable = |name| std::env::var_os(name).filter(|value| !value.is_empty());
        Self {
            version: None,
            assets: variable("KUBEBUILDER_ASSETS").map(PathBuf::from),
            path: variable("PATH")
                .iter()
                .flat_map(std::env::split_paths)
                .collect(),
            installs: None,
            envtest_index: envtest::INDEX.to_owned(),
        }
    }

    /// Takes only this version, as `1.31` or `1.31.4`. Default: any that is found, and 1.34 if it
    /// has to be installed.
    pub fn version(mut self, version: &str) -> Self {
        self.version = Some(version.trim_start_matches('v').to_owned());
        self
    }

    /// The folder to look in first, or none. Default: the one in `KUBEBUILDER_ASSETS`.
    pub fn assets(mut self, folder: Option<PathBuf>) -> Self {
        self.assets = folder;
        self
    }

    /// The folders to look in next, for conda too. Default: those in `PATH`.
    pub fn path(mut self, folders: impl IntoIterator<Item: Into<PathBuf>>) -> Self {
        self.path = folders.into_iter().map(Into::into).collect();
        self
    }

    /// Downloads what is not found into this folder, where later searches find it. Test processes
    /// can share the folder. Default: nothing is downloaded.
    pub fn install_into(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        // The path is made absolute, since conda would take a bare name for that of an environment.
        self.installs = Some(std::path::absolute(&folder).unwrap_or(folder));
        self
    }

    /// The URL of `envtest-releases.yaml`, for a mirror. Default: controller-tools' own.
    pub fn envtest_index(mut self, url: impl Into<String>) -> Self {
        self.envtest_index = url.into();
        self
    }

    /// Tries each place in turn. It blocks, for minutes if it has to download.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], which says why each place failed.
    pub fn run(&self) -> Result<Programs, Error> {
        let wanted = self.version.as_deref().unwrap_or(DEFAULT_VERSION);
        let archive = format!("envtest-{wanted}");
        first_of(
            "kube-apiserver and etcd",
            &[
                ("KUBEBUILDER_ASSETS", &|| {
                    let folder = self.assets.as_ref().ok_or("not set")?;
                    let found = self.look_in(std::slice::from_ref(folder));
                    found.map_err(|why| format!("{}: {why}", folder.display()).into())
                }),
                ("PATH", &|| self.look_in(&self.path)),
                ("conda-forge", &|| {
                    let is_there =
                        |installs: &PathBuf| installs.join(&archive).join(COMPLETE).exists();
                    if self.installs.as_ref().is_some_and(is_there) {
                        return Err("the envtest archive is installed already".into());
                    }
                    self.look_in(&[self.control_plane_from_conda_forge(wanted)?])
                }),
                ("the envtest archive", &|| {
                    let install = |folder: &Path, _: &File| {
                        envtest::install(&self.envtest_index, wanted, &folder.join("bin"))
                    };
                    self.look_in(&[self.installed(&archive, install)?])
                }),
            ],
        )
    }

    fn look_in(&self, folders: &[PathBuf]) -> Attempt<Programs> {
        let (api_server, etcd) = (find(folders, "kube-apiserver")?, find(folders, "etcd")?);
        let banner = run(Command::new(&api_server).arg("--version"))?;
        let version = banner.trim().trim_start_matches("Kubernetes v").to_owned();
        match &self.version {
            Some(wanted) if !is_release_of(&version, wanted) => {
                Err(format!("has version {version}, not {wanted}").into())
            }
            _ => Ok(Programs {
                api_server,
                etcd,
                version,
                search: self.clone(),
            }),
        }
    }

    /// Runs `install` unless an earlier run, or another process, has completed it. Returns the
    /// folder of the programs.
    fn installed(
        &self,
        name: &str,
        install: impl Fn(&Path, &File) -> Attempt<()>,
    ) -> Attempt<PathBuf> {
        let installs = self
            .installs
            .as_ref()
            .ok_or("there is no folder to install into")?;
        if name.contains('/') {
            return Err("the version is not like 1.31 or 1.31.4".into());
        }
        std::fs::create_dir_all(installs)?;
        let lock = File::create(installs.join("lock"))?;
        lock.lock()?;
        let folder = installs.join(name);
        let complete = folder.join(COMPLETE);
        if !complete.exists() {
            if folder.exists() {
                std::fs::remove_dir_all(&folder)?;
            }
            install(&folder, &lock)?;
            File::create(complete)?;
        }
        Ok(folder.join("bin"))
    }

    fn control_plane_from_conda_forge(&self, version: &str) -> Attempt<PathBuf> {
        let packages = [
            "etcd".to_owned(),
            format!("kubernetes-server={version}"),
            format!("kubernetes-client={version}"),
        ];
        self.installed_from_conda_forge(&format!("conda-{version}"), &packages)
    }

    fn installed_from_conda_forge(&self, name: &str, packages: &[String]) -> Attempt<PathBuf> {
        self.installed(name, |folder, lock| {
            let mut installers = ["micromamba", "mamba", "conda"].into_iter();
            let installer = installers.find_map(|name| find(&self.path, name).ok());
            run(
                Command::new(installer.ok_or("no micromamba, mamba or conda in PATH")?)
                    // The installer gets the lock file as its input, so that it still holds the
                    // lock if this process is killed.
                    .stdin(lock.try_clone()?)
                    .args(["create", "--yes", "--quiet", "--prefix"])
                    .arg(folder)
                    .args(["--override-channels", "--channel", "conda-forge"])
                    .args(packages),
            )?;
            Ok(())
        })
    }
}

impl Default for Search {
    fn default() -> Self {
        Self::new()
    }
}

impl Programs {
    /// The version of kube-apiserver, as `1.34.3`.
    pub fn version(&self) -> &str {
        &self.version
    }

    /// Where kube-apiserver is.
    pub fn api_server(&self) -> &Path {
        &self.api_server
    }

    /// Where etcd is.
    pub fn etcd(&self) -> &Path {
        &self.etcd
    }

    /// Where kubectl is: beside kube-apiserver, else from conda-forge if the search may install,
    /// else in `PATH`.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`], which says why each place failed.
    pub fn kubectl(&self) -> Result<PathBuf, Error> {
        self.companion("kubectl", || {
            let package = format!("kubernetes-client={DEFAULT_VERSION}");
            self.search
                .installed_from_conda_forge(&format!("kubectl-{DEFAULT_VERSION}"), &[package])
        })
    }

    pub(super) fn controller_manager(&self) -> Result<PathBuf, Error> {
        self.companion("kube-controller-manager", || {
            self.search.control_plane_from_conda_forge(DEFAULT_VERSION)
        })
    }

    /// Finds a program that is only a client of the server, and so need not have the server's
    /// version.
    fn companion(
        &self,
        program: &'static str,
        install: impl Fn() -> Attempt<PathBuf>,
    ) -> Result<PathBuf, Error> {
        first_of(
            program,
            &[
                ("beside kube-apiserver", &|| {
                    find(&[self.api_server.with_file_name("")], program)
                }),
                ("conda-forge", &|| find(&[install()?], program)),
                ("PATH", &|| find(&self.search.path, program)),
            ],
        )
    }
}

fn first_of<T>(program: &'static str, places: &[Place<'_, T>]) -> Result<T, Error> {
    let mut reasons = String::new();
    for (place, look) in places {
        match look() {
            Ok(found) => return Ok(found),
            Err(error) => reasons += &format!("  {place}: {error}\n"),
        }
    }
    Err(Error::NotFound { program, reasons })
}

fn find(folders: &[PathBuf], program: &str) -> Attempt<PathBuf> {
    let mut candidates = folders.iter().map(|folder| folder.join(program));
    let found = candidates.find(|candidate| candidate.is_file());
    Ok(std::path::absolute(
        found.ok_or_else(|| format!("no {program}"))?,
    )?)
}
