//! Seeded Kubernetes objects, shaped as kube-apiserver returns them.
//!
//! The same call always gives the same bytes. Pods are filled in from one template for each
//! workload, which is fast enough to stream a million of them without storing any.

use std::fmt::Write;
use std::ops::Range;
use std::sync::Arc;

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// How many objects each namespace holds.
pub const PER_NAMESPACE: usize = 100;
/// The random bytes in each of [`secrets`].
pub const SECRET_ENTROPY: usize = 3072;
/// The namespace that the headline case caches in full.
pub const HOME_NAMESPACE: &str = "team-00000";
/// The selector that one in twenty of [`config_maps`] match.
pub const MANAGED: &str = "managed-by=my-controller";

const WORDS: [&str; 48] = [
    "account", "audit", "auth", "batch", "billing", "broker", "cart", "catalog", "checkout",
    "config", "device", "email", "event", "export", "feed", "fraud", "gateway", "geo", "graph",
    "image", "import", "index", "invoice", "ledger", "media", "metrics", "notify", "order",
    "payment", "policy", "pricing", "profile", "query", "quota", "ranking", "report", "review",
    "route", "search", "session", "shipping", "stock", "storage", "stream", "tax", "token",
    "upload", "video",
];
const SETTINGS: [&str; 12] = [
    "URL",
    "HOST",
    "PORT",
    "TIMEOUT",
    "RETRIES",
    "POOL_SIZE",
    "ENABLED",
    "TOPIC",
    "BUCKET",
    "REGION",
    "MODE",
    "KEY",
];
const HEX: &[u8] = b"0123456789abcdef";
/// The letters of the suffixes that Kubernetes generates.
const SUFFIX: &[u8] = b"bcdfghjklmnpqrstvwxz2456789";
const BASE64: &[u8] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// The namespace of the object with this index.
pub fn namespace_of(index: usize) -> String {
    format!("team-{:05}", index / PER_NAMESPACE)
}

/// The index of the first object in a namespace, if it is one of [`namespace_of`].
pub fn first_in(namespace: &str) -> Option<usize> {
    let number: usize = namespace.strip_prefix("team-")?.parse().ok()?;
    Some(number * PER_NAMESPACE)
}

/// A set of running Pods, in the server's order.
#[derive(Clone, Copy, Debug)]
pub struct Pods {
    count: usize,
    largest_workload: usize,
    release: u64,
}

impl Pods {
    /// Pods in workloads of 1 to 25.
    pub fn new(count: usize) -> Self {
        Self {
            count,
            largest_workload: 25,
            release: 0,
        }
    }

    /// Pods that share no workload: the worst case for packing.
    pub fn unrelated(count: usize) -> Self {
        Self {
            largest_workload: 1,
            ..Self::new(count)
        }
    }

    /// The same workloads after a rollout: new images, and every Pod replaced.
    pub fn rolled_out(self) -> Self {
        Self {
            release: self.release + 1,
            ..self
        }
    }

    /// How many there are.
    pub fn count(self) -> usize {
        self.count
    }

    /// All of them.
    pub fn iter(self) -> impl Iterator<Item = Pod> + Send {
        self.starting_at(0)
    }

    /// Those from an index on, without the cost of the earlier ones.
    pub fn starting_at(self, first: usize) -> impl Iterator<Item = Pod> + Send {
        (first / PER_NAMESPACE..self.count.div_ceil(PER_NAMESPACE))
            .flat_map(move |namespace| self.in_namespace(namespace * PER_NAMESPACE))
            .filter(move |pod| (first..self.count).contains(&pod.index))
    }

    fn in_namespace(self, first: usize) -> Vec<Pod> {
        let mut rng = seeded(&[1, first as u64]);
        let mut apps = std::collections::BTreeSet::new();
        let mut pods = Vec::with_capacity(PER_NAMESPACE);
        while pods.len() < PER_NAMESPACE {
            let app = format!("{}-{}", word(&mut rng), word(&mut rng));
            if !apps.insert(app.clone()) {
                continue;
            }
            let replicas = rng.usize(1..=self.largest_workload);
            let seed = rng.u64(..);
            let mut release = seeded(&[seed, self.release]);
            let hash = letters(&mut release, SUFFIX, 10);
            let template: Arc<str> =
                template(&app, &hash, &mut seeded(&[seed]), &mut release).into();
            let mut names = std::collections::BTreeSet::new();
            while names.len() < replicas.min(PER_NAMESPACE - pods.len()) {
                names.insert(format!("{app}-{hash}-{}", letters(&mut release, SUFFIX, 5)));
            }
            pods.extend(names.into_iter().map(|name| Pod {
                index: 0,
                namespace: namespace_of(first),
                name,
                app: app.clone(),
                template: template.clone(),
                seed: release.u64(..),
                nodes: self.count.div_ceil(30),
            }));
        }
        pods.sort_by(|a, b| a.name.cmp(&b.name));
        for (offset, pod) in pods.iter_mut().enumerate() {
            pod.index = first + offset;
        }
        pods
    }
}

/// One Pod, not yet written out.
#[derive(Clone, Debug)]
pub struct Pod {
    /// Its place among its [`Pods`].
    pub index: usize,
    /// Its namespace.
    pub namespace: String,
    /// Its name.
    pub name: String,
    /// The value of its `app` label.
    pub app: String,
    template: Arc<str>,
    seed: u64,
    nodes: usize,
}

impl Pod {
    /// The Pod as a list holds it, without `kind` and `apiVersion`.
    pub fn json(&self) -> String {
        let mut out = String::new();
        self.write(&mut out, 0, 1000 + self.index as u64, false);
        out
    }

    /// Appends the Pod as it is after some restarts, each of which gives it new container ids and
    /// times. `typed` adds `kind` and `apiVersion`, as a watch does.
    pub fn write(&self, out: &mut String, restarts: u32, version: u64, typed: bool) {
        let mut rng = seeded(&[self.seed]);
        let mut run = seeded(&[self.seed, restarts.into()]);
        let uid = uid(&mut rng);
        let token = letters(&mut rng, SUFFIX, 5);
        let node = rng.usize(..self.nodes);
        let host = format!(
            "10.{}.{}.{}",
            node >> 14,
            (node >> 7) & 127,
            10 + (node & 127)
        );
        let node_name = format!("ip-{}.eu-west-1.compute.internal", host.replace('.', "-"));
        let ip = format!("100.{}.{}.{}", rng.u8(64..128), rng.u8(..), rng.u8(2..255));
        let born = rng.u32(..20 * 86_400);
        let up = born + restarts * 600 + run.u32(2..30);
        let (created, started, ready) = (time(born), time(up), time(up + run.u32(1..20)));

        out.push_str(if typed {
            r#"{"kind":"Pod","apiVersion":"v1","#
        } else {
            "{"
        });
        let mut pieces = self.template.split('$');
        while let Some(literal) = pieces.next() {
            out.push_str(literal);
            match pieces.next().unwrap_or_default() {
                "" => {}
                "name" => out.push_str(&self.name),
                "namespace" => out.push_str(&self.namespace),
                "uid" => out.push_str(&uid),
                "version" => out.push_str(&version.to_string()),
                "token" => out.push_str(&token),
                "node" => out.push_str(&node_name),
                "host" => out.push_str(&host),
                "ip" => out.push_str(&ip),
                "created" => out.push_str(&created),
                "started" => out.push_str(&started),
                "ready" => out.push_str(&ready),
                "restarts" => out.push_str(&restarts.to_string()),
                "container" => out.push_str(&letters(&mut run, HEX, 64)),
                hole => unreachable!("the template has no hole named {hole}"),
            }
        }
    }
}

/// A workload's Pod after its opening brace, with a `$hole$` wherever replicas differ. It is text,
/// since the server's order of keys is not alphabetical. `rng` decides what a rollout keeps, and
/// `release` what it changes.
fn template(app: &str, hash: &str, rng: &mut Rng, release: &mut Rng) -> String {
    let version = format!("{}.{}.{}", rng.u8(0..5), release.u8(..40), release.u8(..12));
    let mut labels = json!({"app": app, "pod-template-hash": hash, "team": word(rng)});
    if rng.bool() {
        labels["app.kubernetes.io/version"] = json!(version);
        labels["app.kubernetes.io/part-of"] = json!(word(rng));
    }
    if rng.bool() {
        labels["tier"] = json!(pick(rng, &["web", "backend", "worker"]));
    }
    let mut annotations = json!({"prometheus.io/scrape": rng.bool().to_string()});
    if rng.bool() {
        annotations["checksum/config"] = json!(letters(release, HEX, 64));
    }
    let owners = format!(
        r#"[{{"apiVersion":"apps/v1","kind":"ReplicaSet","name":"{app}-{hash}","uid":"{}","controller":true,"blockOwnerDeletion":true}}]"#,
        uid(release)
    );

    let (mut volumes, mut mounts) = (String::new(), String::new());
    for (name, source) in [
        (
            "config",
            format!(r#""configMap":{{"name":"{app}-config","defaultMode":420}}"#),
        ),
        (
            "tls",
            format!(r#""secret":{{"secretName":"{app}-tls","defaultMode":420}}"#),
        ),
        ("scratch", r#""emptyDir":{}"#.to_owned()),
    ] {
        if rng.bool() {
            write!(volumes, r#"{{"name":"{name}",{source}}},"#).unwrap();
            write!(
                mounts,
                r#"{{"name":"{name}","mountPath":"/etc/{}/{name}"}},"#,
                word(rng)
            )
            .unwrap();
        }
    }
    volumes.push_str(r#"{"name":"kube-api-access-$token$","projected":{"sources":[{"serviceAccountToken":{"expirationSeconds":3607,"path":"token"}},{"configMap":{"name":"kube-root-ca.crt","items":[{"key":"ca.crt","path":"ca.crt"}]}},{"downwardAPI":{"items":[{"path":"namespace","fieldRef":{"apiVersion":"v1","fieldPath":"metadata.namespace"}}]}}],"defaultMode":420}}"#);
    let token = r#"{"name":"kube-api-access-$token$","readOnly":true,"mountPath":"/var/run/secrets/kubernetes.io/serviceaccount"}"#;
    mounts.push_str(token);

    let image = format!("registry.example.com/{}/{app}", word(rng));
    let (mut containers, mut statuses) =
        container(app, &image, &version, &mounts, 18, rng, release);
    if rng.u8(..3) == 0 {
        let name = pick(rng, &["proxy", "logs", "agent"]);
        let image = format!("registry.example.com/platform/{name}");
        let (spec, status) = container(
            name,
            &image,
            "1.8.2",
            token,
            3,
            rng,
            &mut seeded(&[name.len() as u64]),
        );
        write!(containers, ",{spec}").unwrap();
        write!(statuses, ",{status}").unwrap();
    }
    let tolerations = ["not-ready", "unreachable"]
        .map(|taint| format!(r#"{{"key":"node.kubernetes.io/{taint}","operator":"Exists","effect":"NoExecute","tolerationSeconds":300}}"#))
        .join(",");
    let spec = format!(
        r#"{{"volumes":[{volumes}],"containers":[{containers}],"restartPolicy":"Always","terminationGracePeriodSeconds":{},"dnsPolicy":"ClusterFirst","serviceAccountName":"{app}","serviceAccount":"{app}","nodeName":"$node$","securityContext":{{}},"schedulerName":"default-scheduler","tolerations":[{tolerations}],"priority":0,"enableServiceLinks":true,"preemptionPolicy":"PreemptLowerPriority"}}"#,
        pick(rng, &["30", "30", "60", "120"])
    );
    let conditions = [
        ("PodReadyToStartContainers", "started"),
        ("Initialized", "created"),
        ("Ready", "ready"),
        ("ContainersReady", "ready"),
        ("PodScheduled", "created"),
    ]
    .map(|(kind, at)| format!(r#"{{"type":"{kind}","status":"True","lastProbeTime":null,"lastTransitionTime":"${at}$"}}"#))
    .join(",");
    let status = format!(
        r#"{{"phase":"Running","conditions":[{conditions}],"hostIP":"$host$","hostIPs":[{{"ip":"$host$"}}],"podIP":"$ip$","podIPs":[{{"ip":"$ip$"}}],"startTime":"$created$","containerStatuses":[{statuses}],"qosClass":"Burstable"}}"#
    );

    let parse = |text: &str| serde_json::from_str::<Value>(text).expect("the template is JSON");
    let mut created =
        json!({"metadata": {"annotations": annotations, "generateName": "", "labels": labels}});
    created["metadata"]["ownerReferences"] = parse(&owners);
    created["spec"] = parse(&spec);
    let mut reported = json!({});
    reported["status"] = parse(&status);
    let (created, reported) = (owned_fields(&created), owned_fields(&reported));
    let status = status.replace(r#""restartCount":0"#, r#""restartCount":$restarts$"#);
    format!(
        r#""metadata":{{"name":"$name$","generateName":"{app}-{hash}-","namespace":"$namespace$","uid":"$uid$","resourceVersion":"$version$","generation":1,"creationTimestamp":"$created$","labels":{labels},"annotations":{annotations},"ownerReferences":{owners},"managedFields":[{{"manager":"kube-controller-manager","operation":"Update","apiVersion":"v1","time":"$created$","fieldsType":"FieldsV1","fieldsV1":{created}}},{{"manager":"kubelet","operation":"Update","apiVersion":"v1","time":"$ready$","fieldsType":"FieldsV1","fieldsV1":{reported},"subresource":"status"}}]}},"spec":{spec},"status":{status}}}"#
    )
}

/// A container's spec and its status.
fn container(
    name: &str,
    image: &str,
    tag: &str,
    mounts: &str,
    most_env: usize,
    rng: &mut Rng,
    release: &mut Rng,
) -> (String, String) {
    let mut env = std::collections::BTreeMap::new();
    for _ in 0..rng.usize(2..=most_env) {
        let (name, value) = setting(rng);
        let source = match rng.u8(..8) {
            0 => format!(
                r#""valueFrom":{{"secretKeyRef":{{"name":"{}-credentials","key":"{}"}}}}"#,
                word(rng),
                word(rng)
            ),
            _ => format!(r#""value":"{value}""#),
        };
        env.insert(name.clone(), format!(r#"{{"name":"{name}",{source}}}"#));
    }
    let env = env.into_values().collect::<Vec<_>>().join(",");
    let port = rng.u16(3000..9999);
    let mut probes = String::new();
    for probe in ["livenessProbe", "readinessProbe"] {
        if rng.u8(..5) < 2 {
            write!(
                probes,
                r#""{probe}":{{"httpGet":{{"path":"{}","port":{port},"scheme":"HTTP"}},"timeoutSeconds":{},"periodSeconds":10,"successThreshold":1,"failureThreshold":3}},"#,
                pick(rng, &["/healthz", "/ready", "/status"]),
                rng.u8(1..6)
            )
            .unwrap();
        }
    }
    let (cpu, memory) = (50 * rng.u16(1..20), 64 * rng.u16(1..8));
    let spec = format!(
        r#"{{"name":"{name}","image":"{image}:{tag}","ports":[{{"name":"http","containerPort":{port},"protocol":"TCP"}}],"env":[{env}],"resources":{{"limits":{{"memory":"{}Mi"}},"requests":{{"cpu":"{cpu}m","memory":"{memory}Mi"}}}},"volumeMounts":[{mounts}],{probes}"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File","imagePullPolicy":"IfNotPresent"}}"#,
        2 * memory
    );
    let status = format!(
        r#"{{"name":"{name}","state":{{"running":{{"startedAt":"$started$"}}}},"lastState":{{}},"ready":true,"restartCount":0,"image":"{image}:{tag}","imageID":"{image}@sha256:{}","containerID":"containerd://$container$","started":true}}"#,
        letters(release, HEX, 64)
    );
    (spec, status)
}

/// The `fieldsV1` that the server records for whoever wrote all of `object`.
fn owned_fields(object: &Value) -> String {
    fn members(out: &mut String, value: &Value, field: &str, depth: usize) {
        // The server neither splits these nor counts them as the writer's.
        const ATOMIC: [&str; 2] = ["secretKeyRef", "ownerReferences"];
        const UNOWNED: [&str; 4] = ["priority", "preemptionPolicy", "qosClass", "metadata"];
        let keys: &[&str] = match field {
            "containers" | "env" | "volumes" => &["name"],
            "volumeMounts" => &["mountPath"],
            "ports" => &["containerPort", "protocol"],
            "ownerReferences" => &["uid"],
            "conditions" => &["type"],
            "podIPs" => &["ip"],
            _ => &[],
        };
        let mut children: Vec<(String, &str, &Value)> = match value {
            Value::Object(map) if !ATOMIC.contains(&field) => map
                .iter()
                .filter(|(key, _)| depth == 0 || !UNOWNED.contains(&key.as_str()))
                .map(|(key, child)| (format!("f:{key}"), key.as_str(), child))
                .collect(),
            Value::Array(items) if !keys.is_empty() => items
                .iter()
                .map(|item| {
                    let key: Vec<_> = keys
                        .iter()
                        .map(|key| format!(r#""{key}":{}"#, item[key]))
                        .collect();
                    (
                        format!("k:{{{}}}", key.join(",")).replace('"', "\\\""),
                        field,
                        item,
                    )
                })
                .collect(),
            _ => Vec::new(),
        };
        children.sort_by(|a, b| a.0.cmp(&b.0));
        out.push('{');
        if depth > 1 && !children.is_empty() && !(field == "containers" && value.is_array()) {
            out.push_str(r#"".":{},"#);
        }
        for (at, (key, field, child)) in children.iter().enumerate() {
            out.extend([if at == 0 { "\"" } else { ",\"" }, key, "\":"]);
            members(out, child, field, depth + 1);
        }
        out.push('}');
    }
    let mut out = String::new();
    members(&mut out, object, "", 0);
    out
}

/// ConfigMaps of 1 to 4 files of settings. One in twenty matches [`MANAGED`].
pub fn config_maps(count: usize) -> impl Iterator<Item = Value> + Send {
    objects(count, "v1", "ConfigMap", |index, rng| {
        let files: Map<_, _> = (0..rng.usize(1..=4))
            .map(|_| {
                let lines: Vec<_> = (0..rng.usize(3..40))
                    .map(|_| setting(rng))
                    .map(|(k, v)| format!("{k}={v}\n"))
                    .collect();
                (format!("{}.env", word(rng)), json!(lines.concat()))
            })
            .collect();
        let mut object = json!({"data": files});
        if index % 20 == 0 {
            let (key, value) = MANAGED.split_once('=').expect("an equality");
            object["metadata"]["labels"][key] = json!(value);
        }
        object
    })
}

/// How many of `count` ConfigMaps are in [`HOME_NAMESPACE`] or match [`MANAGED`].
pub fn headline_count(count: usize) -> usize {
    (0..count)
        .filter(|index| *index < PER_NAMESPACE || index % 20 == 0)
        .count()
}

/// Secrets that hold [`SECRET_ENTROPY`] random bytes each.
pub fn secrets(count: usize) -> impl Iterator<Item = Value> + Send {
    objects(
        count,
        "v1",
        "Secret",
        |_, rng| json!({"type": "Opaque", "data": {"key": letters(rng, BASE64, SECRET_ENTROPY / 3 * 4)}}),
    )
}

/// The `data` of a Secret of this many random bytes.
pub fn secret_data(bytes: usize) -> Value {
    json!({"key": letters(&mut seeded(&[3]), BASE64, bytes / 3 * 4)})
}

/// Custom resources of kind `Widget` in `example.com/v1`.
pub fn widgets(count: usize) -> impl Iterator<Item = Value> + Send {
    widgets_with_routes(count, 1..4)
}

/// [`widgets`] with 50 routes each.
pub fn large_widgets(count: usize) -> impl Iterator<Item = Value> + Send {
    widgets_with_routes(count, 50..51)
}

fn widgets_with_routes(count: usize, routes: Range<usize>) -> impl Iterator<Item = Value> + Send {
    objects(count, "example.com/v1", "Widget", move |_, rng| {
        let settings: Map<_, _> = (0..rng.usize(2..8))
            .map(|_| setting(rng))
            .map(|(k, v)| (k, json!(v)))
            .collect();
        let routes: Vec<_> = (0..rng.usize(routes.clone()))
            .map(|_| json!({"host": format!("{}.example.com", word(rng)), "port": rng.u16(3000..9999)}))
            .collect();
        json!({"spec": {
            "app": format!("{}-{}", word(rng), word(rng)),
            "image": format!("registry.example.com/{}/{}:1.{}", word(rng), word(rng), rng.u8(..40)),
            "replicas": rng.u8(1..10),
            "routes": routes,
            "settings": settings,
        }})
    })
}

/// Gives each body the metadata of a stored object.
fn objects(
    count: usize,
    api_version: &'static str,
    kind: &'static str,
    body: impl Fn(usize, &mut Rng) -> Value + Send,
) -> impl Iterator<Item = Value> + Send {
    (0..count).map(move |index| {
        let rng = &mut seeded(&[2, index as u64]);
        let mut object = body(index, rng);
        let app = format!("{}-{}", word(rng), word(rng));
        object["metadata"]["labels"]["app"] = json!(app);
        let fields: Value = serde_json::from_str(&owned_fields(&object)).expect("fieldsV1 is JSON");
        let created = time(rng.u32(..20 * 86_400));
        object["apiVersion"] = json!(api_version);
        object["kind"] = json!(kind);
        let metadata = &mut object["metadata"];
        metadata["name"] = json!(format!("{app}-{}", index % PER_NAMESPACE));
        metadata["namespace"] = json!(namespace_of(index));
        metadata["uid"] = json!(uid(rng));
        metadata["resourceVersion"] = json!((1000 + index).to_string());
        metadata["creationTimestamp"] = json!(created);
        metadata["managedFields"] = json!([{
            "manager": "helm", "operation": "Update", "apiVersion": api_version, "time": created,
            "fieldsType": "FieldsV1", "fieldsV1": fields,
        }]);
        object
    })
}

/// A name and value as found in environments and settings files.
fn setting(rng: &mut Rng) -> (String, String) {
    let suffix = pick(rng, &SETTINGS);
    let name = format!("{}_{suffix}", word(rng).to_uppercase());
    let value = match suffix {
        "URL" => format!(
            "https://{}.{}.svc:{}/v{}",
            word(rng),
            word(rng),
            rng.u16(3000..9999),
            rng.u8(1..4)
        ),
        "HOST" => format!("{}-{}.internal.example.com", word(rng), rng.u8(..)),
        "ENABLED" => rng.bool().to_string(),
        "KEY" => letters(rng, HEX, 24),
        "TOPIC" | "BUCKET" | "REGION" | "MODE" => format!("{}-{}", word(rng), word(rng)),
        _ => rng.u16(1..9999).to_string(),
    };
    (name, value)
}

fn seeded(parts: &[u64]) -> Rng {
    Rng::with_seed(
        parts
            .iter()
            .fold(0, |seed, part| Rng::with_seed(seed ^ part).u64(..)),
    )
}

fn pick(rng: &mut Rng, choices: &[&'static str]) -> &'static str {
    choices[rng.usize(..choices.len())]
}

fn word(rng: &mut Rng) -> &'static str {
    pick(rng, &WORDS)
}

fn letters(rng: &mut Rng, alphabet: &[u8], length: usize) -> String {
    (0..length)
        .map(|_| char::from(alphabet[rng.usize(..alphabet.len())]))
        .collect()
}

fn uid(rng: &mut Rng) -> String {
    let hex = letters(rng, HEX, 30);
    let variant = pick(rng, &["8", "9", "a", "b"]);
    format!(
        "{}-{}-4{}-{variant}{}-{}",
        &hex[..8],
        &hex[8..12],
        &hex[12..15],
        &hex[15..18],
        &hex[18..]
    )
}

/// A time this many seconds into one month.
fn time(seconds: u32) -> String {
    let (day, hour) = (1 + seconds / 86_400 % 31, seconds / 3600 % 24);
    format!(
        "2026-03-{day:02}T{hour:02}:{:02}:{:02}Z",
        seconds / 60 % 60,
        seconds % 60
    )
}
