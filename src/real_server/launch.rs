//! Starts the programs of a server, each once the one before it is ready.

use std::{io, net::TcpStream, path::Path};

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Api, Client, ResourceExt};

use super::{Error, RealServer, process::Process, wait};

/// The server's processes. They are dropped in this order, so that each ends before the one that it
/// depends on.
#[derive(Default)]
pub(super) struct Running {
    pub(super) controller_manager: Option<Process>,
    pub(super) api_server: Option<Process>,
    pub(super) etcd: Option<Process>,
}

impl RealServer {
    /// Starts whichever programs are not running.
    pub(super) async fn launch(&self) -> Result<(), Error> {
        let socket = self.etcd_socket();
        if self.running.lock().etcd.is_none() && socket.exists() {
            // An etcd that was killed has left it behind.
            std::fs::remove_file(&socket).map_err(Error::io("remove etcd's socket"))?;
        }
        self.spawn(
            |all| &mut all.etcd,
            self.programs.etcd(),
            &self.etcd_flags(),
            Some(&self.folder.join("")),
        )?;
        self.wait_until("etcd listens", || async { Ok(socket.exists()) })
            .await?;
        let (etcd_url, folder) = self.etcd_address();
        self.spawn(
            |all| &mut all.api_server,
            self.programs.api_server(),
            &self.api_server_flags(&etcd_url),
            folder.as_deref(),
        )?;
        self.wait_until("kube-apiserver is ready", || self.is_ready())
            .await?;
        match &self.controller_manager {
            Some(program) => self.launch_collector(program).await,
            None => Ok(()),
        }
    }

    fn spawn(
        &self,
        slot: fn(&mut Running) -> &mut Option<Process>,
        program: &Path,
        flags: &[String],
        folder: Option<&Path>,
    ) -> Result<(), Error> {
        let mut running = self.running.lock();
        if let slot @ None = slot(&mut running) {
            let log = self.folder.join(&format!(
                "{}.log",
                program.file_name().unwrap_or_default().display()
            ));
            *slot = Some(
                Process::spawn(program, flags, folder, &log)
                    .map_err(Error::io("start a program"))?,
            );
        }
        Ok(())
    }

    async fn wait_until<F>(&self, awaited: &str, holds: impl Fn() -> F) -> Result<(), Error>
    where
        F: Future<Output = Result<bool, Error>>,
    {
        wait::until(awaited, || async {
            self.check_running()?;
            holds().await
        })
        .await?;
        // Check again: if our program could not bind its port, the answer came from another
        // process.
        self.check_running()
    }

    fn check_running(&self) -> Result<(), Error> {
        let running = &mut *self.running.lock();
        for (program, process) in [
            ("etcd", &mut running.etcd),
            ("kube-apiserver", &mut running.api_server),
            ("kube-controller-manager", &mut running.controller_manager),
        ] {
            if let Some(ended) = process.take_if(Process::has_ended) {
                let log = ended.last_words();
                return Err(Error::Exited { program, log });
            }
        }
        Ok(())
    }

    async fn is_ready(&self) -> Result<bool, Error> {
        // The server writes its certificate before it listens.
        if !listens(self.port) {
            return Ok(false);
        }
        if self.root_certificates.get().is_none() {
            let Ok(chain) = std::fs::read(self.certificate()) else {
                return Ok(false);
            };
            let chain = pem::parse_many(chain).map_err(io::Error::other);
            let chain = chain.map_err(Error::io("read the server's certificate"))?;
            (self.root_certificates)
                .get_or_init(|| chain.into_iter().map(pem::Pem::into_contents).collect());
        }
        let client = Client::try_from(self.config(Self::ADMIN)?).map_err(Error::client)?;
        for path in ["/readyz", "/api/v1/namespaces/default"] {
            let mut request = http::Request::new(Vec::new());
            *request.uri_mut() = http::Uri::from_static(path);
            if client.request_text(request).await.is_err() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Starts the garbage collector, and waits until it has deleted an object whose owner does not
    /// exist, which shows that it works.
    async fn launch_collector(&self, program: &Path) -> Result<(), Error> {
        let flags = [
            format!("--kubeconfig={}", self.kubeconfig(Self::ADMIN)?.display()),
            "--controllers=garbagecollector".into(),
            "--leader-elect=false".into(),
            "--secure-port=0".into(),
        ];
        self.spawn(|all| &mut all.controller_manager, program, &flags, None)?;

        let mut garbage = ConfigMap::default();
        garbage.metadata.generate_name = Some("garbage-".into());
        garbage.owner_references_mut().push(OwnerReference {
            api_version: "v1".into(),
            kind: "ConfigMap".into(),
            name: "nobody".into(),
            uid: "nobody".into(),
            ..Default::default()
        });
        let config_maps = Api::<ConfigMap>::default_namespaced(self.client());
        let garbage = config_maps.create(&Default::default(), &garbage).await;
        let name = garbage.map_err(Error::client)?.name_any();
        self.wait_until("garbage is collected", || async {
            Ok(config_maps
                .get_opt(&name)
                .await
                .map_err(Error::client)?
                .is_none())
        })
        .await
    }

    fn api_server_flags(&self, etcd_url: &str) -> Vec<String> {
        let file = |flag: &str, name: &str| format!("{flag}={}", self.folder.join(name).display());
        let mut flags = vec![
            format!("--etcd-servers={etcd_url}"),
            format!("--secure-port={}", self.port),
            file("--cert-dir", "certs"),
            file("--token-auth-file", "tokens.csv"),
            // Any key will do for service accounts, and the server makes its TLS key before it
            // reads these flags.
            file("--service-account-key-file", "certs/apiserver.key"),
            file("--service-account-signing-key-file", "certs/apiserver.key"),
            "--bind-address=127.0.0.1".into(),
            "--advertise-address=127.0.0.1".into(),
            "--endpoint-reconciler-type=none".into(),
            "--service-account-issuer=https://localhost".into(),
            "--service-cluster-ip-range=10.0.0.0/16".into(),
            "--authorization-mode=RBAC".into(),
            // This plugin refuses a Pod whose service account is missing, and no controller runs to
            // create one.
            "--disable-admission-plugins=ServiceAccount".into(),
        ];
        if self.options.audit_log {
            flags.push(file("--audit-policy-file", "audit-policy.json"));
            flags.push(file("--audit-log-path", "audit.log"));
            flags.push("--audit-log-maxsize=100000".into());
        }
        let given = &self.options.flags;
        flags.retain(|own| {
            given
                .iter()
                .all(|flag| flag.split('=').next() != own.split('=').next())
        });
        flags.extend(given.iter().cloned());
        flags
    }
}

fn listens(port: u16) -> bool {
    TcpStream::connect(("127.0.0.1", port)).is_ok()
}
