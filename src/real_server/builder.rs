//! Describes a server, and lays out its files.

use std::{
    collections::BTreeMap,
    fmt::Write,
    hash::{BuildHasher, RandomState},
    io,
    net::TcpListener,
    path::PathBuf,
};

use super::{Error, Programs, RealServer, Search, audit, process::Scratch};

/// Describes a [`RealServer`]: its programs, users and flags.
///
/// ```no_run
/// use kube_cache::real_server::{RealServer, Search};
///
/// # async fn test() -> Result<(), kube_cache::real_server::Error> {
/// let server = RealServer::builder()
///     .programs(Search::new().install_into("target/kubernetes").run()?)
///     .user("my-controller", &[])
///     .garbage_collection(true)
///     .start()
///     .await?;
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    programs: Option<Programs>,
    /// The users by name, each with its groups.
    users: BTreeMap<String, Vec<String>>,
    pub(super) flags: Vec<String>,
    pub(super) audit_log: bool,
    garbage_collection: bool,
}

impl Builder {
    pub(super) fn new() -> Self {
        Self {
            programs: None,
            users: BTreeMap::new(),
            flags: Vec::new(),
            audit_log: true,
            garbage_collection: false,
        }
    }

    /// The programs to run. Default: those that [`Search::new`] finds.
    pub fn programs(mut self, programs: Programs) -> Self {
        self.programs = Some(programs);
        self
    }

    /// Adds a user, for [`RealServer::config`] and [`RealServer::audit`].
    ///
    /// It has the rights that roles give it, so at first none. In the group `system:masters` it has
    /// all. A user named `system:serviceaccount:NAMESPACE:NAME` counts as that service account.
    pub fn user(mut self, name: impl Into<String>, groups: &[&str]) -> Self {
        self.users.insert(
            name.into(),
            groups.iter().copied().map(String::from).collect(),
        );
        self
    }

    /// Passes a flag such as `--watch-cache=false` to kube-apiserver. It replaces a flag of that
    /// name which the server would get otherwise. Give a file by its absolute path, since the
    /// server may run in another folder than the test.
    pub fn flag(mut self, flag: impl Into<String>) -> Self {
        self.flags.push(flag.into());
        self
    }

    /// Whether the server logs requests, for [`RealServer::audit`]. Default: `true`.
    pub fn audit_log(mut self, enabled: bool) -> Self {
        self.audit_log = enabled;
        self
    }

    /// Whether an object is deleted once its owners are gone. Default: `false`.
    ///
    /// This runs kube-controller-manager with no other controller, which conda-forge has and the
    /// envtest archives do not. It takes up to 30 seconds to notice a new custom resource.
    pub fn garbage_collection(mut self, enabled: bool) -> Self {
        self.garbage_collection = enabled;
        self
    }

    /// Starts the server, and waits until it is ready. That takes a few seconds.
    ///
    /// # Errors
    ///
    /// [`Error::NotFound`] if a program is missing, and [`Error::Exited`] if one does not start.
    pub async fn start(mut self) -> Result<RealServer, Error> {
        let (programs, collects) = (self.programs.take(), self.garbage_collection);
        let found = tokio::task::spawn_blocking(move || {
            let programs = programs.map_or_else(|| Search::new().run(), Ok)?;
            let controller_manager = collects
                .then(|| programs.controller_manager())
                .transpose()?;
            Ok::<_, Error>((programs, controller_manager))
        });
        let found = found.await.map_err(io::Error::other);
        let (programs, controller_manager) = found.map_err(Error::io("search for programs"))??;

        // Another process may take a port between our choosing it and the server's binding it.
        let mut tries_left = 3;
        loop {
            let server = self.prepare(&programs, controller_manager.clone());
            let server = server.map_err(Error::io("prepare the server's folder and port"))?;
            match server.launch().await {
                Err(Error::Exited { log, .. })
                    if tries_left > 0 && log.contains("already in use") =>
                {
                    tries_left -= 1
                }
                launched => return launched.map(|()| server),
            }
        }
    }

    fn prepare(
        &self,
        programs: &Programs,
        controller_manager: Option<PathBuf>,
    ) -> io::Result<RealServer> {
        let users = self
            .clone()
            .user(RealServer::ADMIN, &["system:masters"])
            .users;
        // `RandomState` is seeded by the system, so others on this machine cannot guess a token.
        let secret = RandomState::new();
        let (mut tokens, mut table) = (BTreeMap::new(), String::new());
        for (name, groups) in users {
            let token = format!(
                "{:016x}{:016x}",
                secret.hash_one((0, &name)),
                secret.hash_one((1, &name))
            );
            let quoted = |cell: &str| format!("\"{}\"", cell.replace('"', "\"\""));
            let groups = (!groups.is_empty()).then(|| format!(",{}", quoted(&groups.join(","))));
            let _ = writeln!(
                table,
                "{token},{0},{0}{1}",
                quoted(&name),
                groups.unwrap_or_default()
            );
            tokens.insert(name, token);
        }
        let folder = Scratch::new()?;
        std::fs::write(folder.join("tokens.csv"), table)?;
        std::fs::write(folder.join("audit-policy.json"), audit::POLICY)?;
        Ok(RealServer {
            running: Default::default(),
            folder,
            options: self.clone(),
            programs: programs.clone(),
            controller_manager,
            port: free_port()?,
            tokens,
            root_certificates: Default::default(),
        })
    }
}

/// A port below the range that outgoing connections draw from, so it is still free on a restart.
fn free_port() -> io::Result<u16> {
    let ports = std::iter::repeat_with(|| fastrand::u16(10_000..32_000));
    let free = ports
        .take(1000)
        .find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok());
    free.ok_or_else(|| io::ErrorKind::AddrInUse.into())
}
