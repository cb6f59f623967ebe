//! Two replicas of `examples/operator`, with exactly the CRD and the rights that it prints.

use std::{fs::File, path::PathBuf, time::Duration};

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube_cache::read_manifests;
use serde_json::{Value, from_value, json};
use tempfile::NamedTempFile;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    process::{Child, Command},
};

use crate::support::{
    AuditEvent, RealServer, User, eventually, eventually_async, example, objects::label_namespace,
    policy_rule, within,
};

/// The operator's namespace, service account and Lease.
const NAME: &str = "app-operator";
const ACCOUNT: &str = "system:serviceaccount:app-operator:app-operator";

/// The API version and the name of a kind.
type Kind = (&'static str, &'static str);
const APP: Kind = ("example.com/v1", "App");
const CONFIG_MAP: Kind = ("v1", "ConfigMap");
const DEPLOYMENT: Kind = ("apps/v1", "Deployment");
const SECRET: Kind = ("v1", "Secret");
const SERVICE: Kind = ("v1", "Service");

fn printed(command: &str) -> Vec<Value> {
    let output = example("operator")
        .args([command])
        .env_remove("POD_NAMESPACE")
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    read_manifests(&output.stdout).unwrap()
}

struct Cluster {
    server: &'static RealServer,
    /// It may only impersonate the operator's service account. The audit log goes by this user.
    user: User,
    kubeconfig: PathBuf,
}

impl Cluster {
    /// Installs the operator as the manual says. No Pod runs, since there is no kubelet.
    async fn new() -> Self {
        let server = RealServer::shared().await;
        let user = server.user();
        let kubeconfig = server.kubeconfig(&user);
        let mut config: Value =
            serde_json::from_slice(&std::fs::read(&kubeconfig).unwrap()).unwrap();
        config["users"][0]["user"]["as"] = ACCOUNT.into();
        std::fs::write(&kubeconfig, config.to_string()).unwrap();
        let cluster = Self {
            server,
            user,
            kubeconfig,
        };

        server
            .install_crd(&from_value(printed("crd").remove(0)).unwrap())
            .await;
        let shipped = read_manifests(include_bytes!("../../../examples/operator/deployment.yaml"));
        for manifest in shipped.unwrap().into_iter().chain(printed("rights")) {
            cluster.apply(manifest).await;
        }
        let impersonate = policy_rule("serviceaccounts", &["impersonate"]);
        server
            .grant(&cluster.user, Some(NAME), &[impersonate])
            .await;
        eventually_async("the printed rights count", async || {
            cluster.allows("watch", "", "namespaces").await
                && cluster
                    .allows("create", "coordination.k8s.io", "leases")
                    .await
        })
        .await;
        cluster
    }

    async fn allows(&self, verb: &str, group: &str, resource: &str) -> bool {
        let asked = json!({"namespace": NAME, "verb": verb, "group": group, "resource": resource});
        let review = from_value(json!({"spec": {"user": ACCOUNT, "resourceAttributes": asked}}));
        let reviews = Api::<SubjectAccessReview>::all(self.server.admin());
        let answer = reviews.create(&Default::default(), &review.unwrap()).await;
        answer.unwrap().status.unwrap().allowed
    }

    fn api(
        &self,
        (api_version, kind): (&str, &str),
        namespace: Option<&str>,
    ) -> Api<DynamicObject> {
        let (group, version) = api_version.split_once('/').unwrap_or(("", api_version));
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
        match namespace {
            Some(namespace) => Api::namespaced_with(self.server.admin(), namespace, &resource),
            None => Api::all_with(self.server.admin(), &resource),
        }
    }

    async fn apply(&self, object: Value) {
        let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
        let kind = (text("/apiVersion").unwrap(), text("/kind").unwrap());
        let api = self.api(kind, text("/metadata/namespace"));
        let (name, params) = (text("/metadata/name").unwrap(), PatchParams::apply("test"));
        api.patch(name, &params, &Patch::Apply(&object))
            .await
            .unwrap();
    }

    /// Applies the object `web` of a kind.
    async fn put(&self, kind: Kind, namespace: &str, mut object: Value) {
        (object["apiVersion"], object["kind"]) = (kind.0.into(), kind.1.into());
        object["metadata"] = json!({"namespace": namespace, "name": "web"});
        self.apply(object).await;
    }

    /// The object `web` of a kind, or null.
    async fn get(&self, kind: Kind, namespace: &str) -> Value {
        json!(
            self.api(kind, Some(namespace))
                .get_opt("web")
                .await
                .unwrap()
        )
    }

    async fn until(&self, kind: Kind, namespace: &str, what: &str, holds: impl Fn(&Value) -> bool) {
        eventually_async(what, async || holds(&self.get(kind, namespace).await)).await;
    }

    /// Waits until the replicas have sent `count` more requests for their Lease. They send about one
    /// a second, so time passes for them however slow the machine is.
    async fn idle_for(&self, count: usize) {
        let sent = || self.audit(|event| event.resource == "leases").len();
        let goal = sent() + count;
        within("the replicas go on with their Lease", async {
            while sent() < goal {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        })
        .await;
    }

    fn audit(&self, keep: impl Fn(&AuditEvent) -> bool) -> Vec<String> {
        let events = self.server.audit(&self.user).into_iter().filter(keep);
        events
            .map(|event| format!("{} {}", event.verb, event.uri))
            .collect()
    }

    /// Every request but the watches and those for Leases. A cache that has had no news of a kind
    /// for 90 s checks the server with a list of one item. That is left out too, since a slow
    /// machine may take that long.
    fn work(&self) -> Vec<String> {
        self.audit(|event| {
            let is_check = event.verb == "list" && event.parameter("limit").as_deref() == Some("1");
            event.verb != "watch" && event.resource != "leases" && !is_check
        })
    }
}

struct Replica {
    process: Child,
    log: NamedTempFile,
    address: String,
}

impl Replica {
    async fn start(cluster: &Cluster) -> Self {
        let log = NamedTempFile::new().unwrap();
        let process = Command::from(example("operator"))
            .args(["run", "--namespace", NAME, "--listen", "127.0.0.1:0"])
            .env("KUBECONFIG", &cluster.kubeconfig)
            .env("RUST_LOG", "debug,operator=trace,kube=trace")
            .stderr(File::create(&log).unwrap())
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        let mut replica = Self {
            process,
            log,
            address: String::new(),
        };
        eventually("the operator listens", || {
            let log = replica.log();
            let rest = log
                .split_once("listening address=")
                .map_or("", |(_, rest)| rest);
            rest.split_once('\n')
                .map(|(address, _)| replica.address = address.into())
                .is_some()
        })
        .await;
        replica.comes_to_say("/readyz", "HTTP/1.0 200").await;
        replica
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap()).into_owned()
    }

    async fn get(&self, path: &str) -> String {
        let (request, mut answer) = (format!("GET {path} HTTP/1.0\r\n\r\n"), String::new());
        let exchange = async {
            let mut stream = TcpStream::connect(&self.address).await?;
            stream.write_all(request.as_bytes()).await?;
            stream.read_to_string(&mut answer).await
        };
        if let Err(error) = exchange.await {
            panic!("{error}, after this log:\n{}", self.log());
        }
        answer
    }

    async fn comes_to_say(&self, path: &str, words: &str) {
        eventually_async(words, async || self.get(path).await.contains(words)).await;
    }

    /// Waits until it leads, and has reconciled each of so many Apps once.
    async fn takes_over(&self, apps: usize) {
        self.comes_to_say("/metrics", "kube_cache_manager_leader 1\n")
            .await;
        self.comes_to_say("/metrics", &format!(",result=\"success\"}} {apps}\n"))
            .await;
    }

    /// Sends a signal, and gives the exit code.
    async fn end_with(&mut self, signal: &str) -> Option<i32> {
        let id = self.process.id().unwrap().to_string();
        let mut kill = Command::new("/bin/sh");
        kill.args(["-c", r#"kill -s "$0" "$1""#, signal, &id]);
        assert!(kill.status().await.unwrap().success());
        within("the operator ends", self.process.wait())
            .await
            .unwrap()
            .code()
    }
}

#[tokio::test]
async fn two_replicas_send_only_watches_and_leases_when_idle_and_after_a_failover() {
    let cluster = Cluster::new().await;
    let server = cluster.server;
    assert!(!cluster.allows("update", "", "secrets").await);
    let (shop, blog) = (
        server.namespace("shop").await,
        server.namespace("blog").await,
    );
    let outsider = server.namespace("outsider").await;
    let spec = json!({"spec": {"image": "web:1", "port": 80, "configMap": "web"}});
    for namespace in [&shop, &blog, &outsider] {
        cluster.put(APP, namespace, spec.clone()).await;
    }
    let admit = async |namespace| {
        label_namespace(
            &server.admin(),
            namespace,
            "example.com/tenant",
            Some("true"),
        )
        .await;
    };
    let says = async |namespace, message: &str| {
        cluster
            .until(APP, namespace, message, |app| {
                app["status"]["message"] == message
            })
            .await;
    };

    admit(&shop).await;
    let mut first = Replica::start(&cluster).await;
    admit(&blog).await;
    let mut secrets = Vec::new();
    for tenant in [&shop, &blog] {
        says(tenant, "waiting for the ConfigMap web").await;
        cluster
            .put(CONFIG_MAP, tenant, json!({"data": {"COLOUR": "blue"}}))
            .await;
        says(tenant, "rolling out").await;
        secrets.push(cluster.get(SECRET, tenant).await);
    }
    assert_ne!(secrets[0]["data"], secrets[1]["data"]);
    let status = json!({"status": {
        "observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
    }});
    let deployments = cluster.api(DEPLOYMENT, Some(&shop));
    deployments
        .patch_status("web", &Default::default(), &Patch::Merge(status))
        .await
        .unwrap();
    says(&shop, "1 of 1 Pods are available").await;

    let mut second = Replica::start(&cluster).await;
    assert!(second.get("/healthz").await.starts_with("HTTP/1.0 200"));
    assert!(
        second
            .get("/metrics")
            .await
            .contains("kube_cache_manager_leader 0\n")
    );
    let work = cluster.work();
    cluster.idle_for(8).await;
    assert_eq!(cluster.work()[work.len()..], [""; 0], "while idle");

    assert_eq!(first.end_with("KILL").await, None);
    second.takes_over(2).await;
    assert_eq!(cluster.work()[work.len()..], [""; 0], "after a crash");

    let mut third = Replica::start(&cluster).await;
    let work = cluster.work();
    let leases = cluster.api(("coordination.k8s.io/v1", "Lease"), Some(NAME));
    let holder = async || leases.get(NAME).await.unwrap().data["spec"]["holderIdentity"].clone();
    let leader = holder().await;
    assert_eq!(second.end_with("TERM").await, Some(0));
    assert_ne!(holder().await, leader, "it released the Lease");
    third.takes_over(2).await;
    assert_eq!(cluster.work()[work.len()..], [""; 0], "after a stop");

    // The new leader follows the ConfigMap, removes what is no longer wanted, and cleans up.
    cluster
        .put(CONFIG_MAP, &shop, json!({"data": {"COLOUR": "red"}}))
        .await;
    says(&shop, "rolling out").await;
    assert!(cluster.get(SERVICE, &shop).await.is_object());
    cluster
        .put(APP, &shop, json!({"spec": {"image": "web:1"}}))
        .await;
    cluster
        .until(SERVICE, &shop, "the Service goes", Value::is_null)
        .await;
    let apps = cluster.api(APP, Some(&blog));
    apps.delete("web", &Default::default()).await.unwrap();
    cluster
        .until(APP, &blog, "the App goes", Value::is_null)
        .await;
    for kind in [DEPLOYMENT, SERVICE, SECRET] {
        assert_eq!(cluster.get(kind, &blog).await, Value::Null);
    }
    assert_eq!(third.end_with("TERM").await, Some(0));

    assert_eq!(cluster.get(SECRET, &shop).await, secrets[0]);
    let patches = cluster.audit(|event| event.resource == "secrets" && event.verb == "patch");
    assert_eq!(patches.len(), 2, "{patches:?}");
    assert_eq!(cluster.audit(|event| event.code == Some(403)), [""; 0]);
    assert_eq!(cluster.audit(|event| event.namespace == outsider), [""; 0]);
    assert_eq!(
        cluster.audit(|event| event.resource == "configmaps" && event.verb == "get"),
        [""; 0]
    );
    for log in [first.log(), second.log(), third.log()] {
        assert!(log.contains("reconciled"));
        for secret in &secrets {
            let stored = secret["data"]["PASSWORD"].as_str().unwrap();
            let plain = String::from_utf8(BASE64_STANDARD.decode(stored).unwrap()).unwrap();
            assert!(!log.contains(stored) && !log.contains(&plain));
        }
    }
}
