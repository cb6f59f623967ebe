//! The server, and a record of every state that it has been in.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::LazyLock;

use fastrand::Rng;
use kube_cache::testing::{ApiServer, Snapshot};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::quirks::BOUND_LABEL;
use crate::support::crd;
use crate::support::replica::key_of;

pub const NAMESPACES: [&str; 3] = ["n0", "n1", "n2"];
pub const NAMES: [&str; 4] = ["o0", "o1", "o2", "o3"];
pub const SLOTS: usize = NAMESPACES.len() * NAMES.len();
/// The label by which configs select namespaces.
pub const TENANT: &str = "tenant";
const WIDGETS: &str = "widgets.example.com";
/// The length of a heavy object's text. A few of them outweigh all else that a cache holds.
pub const HEAVY: usize = 40_000;

/// Text that packs to about three quarters of its length.
fn noise(rng: &mut Rng) -> &'static str {
    static POOL: LazyLock<String> = LazyLock::new(|| {
        let mut rng = Rng::with_seed(0);
        (0..HEAVY * 50).map(|_| rng.alphanumeric()).collect()
    });
    &POOL[rng.usize(..POOL.len() - HEAVY)..][..HEAVY]
}

/// Numbers a namespace and a name, in the order in which the server lists them.
pub type Slot = usize;

pub fn place(slot: Slot) -> (&'static str, &'static str) {
    (NAMESPACES[slot / NAMES.len()], NAMES[slot % NAMES.len()])
}

pub fn slot_of(object: &Value) -> Slot {
    let (namespace, name) = key_of(object);
    (0..SLOTS)
        .find(|slot| place(*slot) == (&namespace, &name))
        .unwrap()
}

/// One written version of an object.
pub struct Version {
    /// No two writes share it, as they may a resource version after a restore.
    pub stamp: u64,
    pub uid: Value,
    pub labels: BTreeMap<String, String>,
    pub is_heavy: bool,
}

pub fn stamp_of(object: &Value) -> u64 {
    let stamp = object["metadata"]["annotations"]["stamp"].as_str();
    stamp.unwrap().parse().unwrap()
}

/// How the server has the kind.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Definition {
    Absent,
    Namespaced {
        version: &'static str,
    },
    /// No layout fits it, since each has rules for namespaces.
    ClusterScoped,
}

#[derive(Clone)]
pub struct Moment {
    pub at: Instant,
    pub objects: [Option<Rc<Version>>; SLOTS],
    pub tenants: [bool; NAMESPACES.len()],
    pub definition: Definition,
}

pub struct World {
    pub server: ApiServer,
    pub kind: &'static str,
    /// Time only moves forward here: a restore adds a moment that equals an earlier one.
    pub history: Vec<Moment>,
    backup: (Snapshot, Moment),
    /// Whether a few objects have a field that only a newer server would have.
    pub has_new_fields: bool,
}

impl World {
    pub fn new(custom_resource: bool) -> Self {
        let server = ApiServer::new();
        if custom_resource {
            server.put(&crd("example.com", "Widget", true));
        }
        let first = Moment {
            at: Instant::now(),
            objects: Default::default(),
            tenants: Default::default(),
            definition: Definition::Namespaced { version: "v1" },
        };
        Self {
            kind: if custom_resource {
                WIDGETS
            } else {
                "configmaps"
            },
            history: vec![first.clone()],
            backup: (server.snapshot(), first),
            has_new_fields: false,
            server,
        }
    }

    pub fn now(&self) -> &Moment {
        self.history.last().unwrap()
    }

    fn record(&mut self, change: impl FnOnce(&mut Moment)) {
        let mut next = self.now().clone();
        change(&mut next);
        next.at = Instant::now();
        self.history.push(next);
    }

    /// Creates, updates, relabels, deletes or replaces one object, and says what it did.
    pub fn write(&mut self, rng: &mut Rng) -> String {
        let slot = rng.usize(..SLOTS);
        self.write_to(slot, false, rng)
    }

    /// As [`write`](Self::write), with the object and its weight chosen.
    pub fn write_to(&mut self, slot: Slot, is_heavy: bool, rng: &mut Rng) -> String {
        let (namespace, name) = place(slot);
        let Definition::Namespaced { version } = self.now().definition else {
            return "nothing".into();
        };
        let (deletes, puts) = match rng.u8(..10) {
            0..2 => (true, false),
            2 => (true, true),
            _ => (false, true),
        };
        if deletes && self.server.remove(self.kind, namespace, name) {
            self.record(|moment| moment.objects[slot] = None);
        }
        if !puts {
            return format!("delete {namespace}/{name}");
        }
        let tier = rng
            .choice([None, Some(("tier", "a")), Some(("tier", "b"))])
            .unwrap();
        let labels = tier.into_iter().chain(rng.bool().then_some(("app", "x")));
        let labels = labels
            .chain([BOUND_LABEL])
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let stamp = self.history.len() as u64;
        let (api_version, kind) = match self.kind {
            WIDGETS => (format!("example.com/{version}"), "Widget"),
            _ => (version.to_owned(), "ConfigMap"),
        };
        let text = match is_heavy {
            true => noise(rng),
            false => "a \"quoted\" }] and a \\",
        };
        let annotations = json!({"stamp": stamp.to_string(), "group": rng.u8(..3).to_string()});
        let mut object = json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations},
            "data": {"text": text},
        });
        if self.has_new_fields && stamp.is_multiple_of(23) {
            object["addedLater"] = stamp.into();
        }
        let stored = self.server.put(&object);
        let version = self.server.resource_version();
        let did = format!(
            "put {namespace}/{name} {labels:?}, stamp {stamp}, version {version}, new uid: {deletes}, heavy: {is_heavy}"
        );
        let uid = stored["metadata"]["uid"].clone();
        let written = Version {
            stamp,
            uid,
            labels,
            is_heavy,
        };
        self.record(|moment| moment.objects[slot] = Some(Rc::new(written)));
        did
    }

    fn record_deletes(&mut self, slots: std::ops::Range<Slot>) {
        for slot in slots {
            self.record(|moment| moment.objects[slot] = None);
        }
    }

    pub fn toggle_tenant(&mut self, namespace: usize) {
        self.record(|moment| moment.tenants[namespace] ^= true);
        let labels = self.now().tenants[namespace].then(|| json!({TENANT: "yes"}));
        let metadata = json!({"name": NAMESPACES[namespace], "labels": labels});
        self.server
            .put(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
    }

    /// The next write there creates it again.
    pub fn delete_namespace(&mut self, namespace: usize) {
        self.server.remove("namespaces", "", NAMESPACES[namespace]);
        self.record_deletes(namespace * NAMES.len()..(namespace + 1) * NAMES.len());
        self.record(|moment| moment.tenants[namespace] = false);
    }

    pub fn is_custom(&self) -> bool {
        self.kind == WIDGETS
    }

    /// A change of version keeps the objects. Any other change deletes the old definition first.
    pub fn define(&mut self, new: Definition) {
        let is_namespaced = |definition| matches!(definition, Definition::Namespaced { .. });
        let keeps_objects = is_namespaced(self.now().definition) && is_namespaced(new);
        if !keeps_objects && self.server.remove("crd", "", WIDGETS) {
            self.record_deletes(0..SLOTS);
            self.record(|moment| moment.definition = Definition::Absent);
        }
        let mut definition = crd("example.com", "Widget", is_namespaced(new));
        match new {
            Definition::Absent => {}
            Definition::Namespaced { version } => {
                definition.spec.versions[0].name = version.to_owned();
                self.server.put(&definition);
            }
            Definition::ClusterScoped => {
                self.server.put(&definition);
                // Only an object shows the scope to a cluster-wide watch. Every filter selects this.
                let labels = json!({"tier": "a", BOUND_LABEL.0: BOUND_LABEL.1});
                self.server.put(&json!({
                    "apiVersion": "example.com/v1",
                    "kind": "Widget",
                    "metadata": {"name": "o1", "labels": labels},
                }));
            }
        }
        self.record(|moment| moment.definition = new);
    }

    pub fn back_up(&mut self) {
        self.backup = (self.server.snapshot(), self.now().clone());
    }

    pub fn restore(&mut self) {
        self.server.restore(&self.backup.0);
        let backup = self.backup.1.clone();
        self.record(|moment| *moment = backup);
    }
}
