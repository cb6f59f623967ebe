//! The server, and a record of every state that it has been in.

use std::collections::BTreeMap;
use std::rc::Rc;

use fastrand::Rng;
use kube_cache::testing::{ApiServer, Snapshot};
use serde_json::{Value, json};

use crate::support::crd;
use crate::support::replica::key_of;

pub const NAMESPACES: [&str; 3] = ["n0", "n1", "n2"];
pub const NAMES: [&str; 4] = ["o0", "o1", "o2", "o3"];
pub const SLOTS: usize = NAMESPACES.len() * NAMES.len();
/// The label by which configs select namespaces.
pub const TENANT: &str = "tenant";
const WIDGETS: &str = "widgets.example.com";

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
}

pub fn stamp_of(object: &Value) -> u64 {
    let stamp = object["metadata"]["annotations"]["stamp"].as_str();
    stamp.unwrap().parse().unwrap()
}

#[derive(Clone, Default)]
pub struct Moment {
    pub objects: [Option<Rc<Version>>; SLOTS],
    pub tenants: [bool; NAMESPACES.len()],
    pub installed: bool,
}

pub struct World {
    pub server: ApiServer,
    pub kind: &'static str,
    /// Time only moves forward here: a restore adds a moment that equals an earlier one.
    pub history: Vec<Moment>,
    backup: (Snapshot, Moment),
}

impl World {
    pub fn new(custom_resource: bool) -> Self {
        let server = ApiServer::new();
        if custom_resource {
            server.put(&crd("example.com", "Widget", true));
        }
        let first = Moment {
            installed: true,
            ..Moment::default()
        };
        Self {
            kind: if custom_resource {
                WIDGETS
            } else {
                "configmaps"
            },
            history: vec![first.clone()],
            backup: (server.snapshot(), first),
            server,
        }
    }

    pub fn now(&self) -> &Moment {
        self.history.last().unwrap()
    }

    fn record(&mut self, change: impl FnOnce(&mut Moment)) {
        let mut next = self.now().clone();
        change(&mut next);
        self.history.push(next);
    }

    /// Creates, updates, relabels, deletes or replaces one object, and says what it did.
    pub fn write(&mut self, rng: &mut Rng) -> String {
        let slot = rng.usize(..SLOTS);
        let (namespace, name) = place(slot);
        let (deletes, puts) = match rng.u8(..10) {
            _ if !self.now().installed => return "nothing".into(),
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
            .map(|(key, value)| (key.into(), value.into()))
            .collect();
        let stamp = self.history.len() as u64;
        let (api_version, kind) = match self.kind {
            WIDGETS => ("example.com/v1", "Widget"),
            _ => ("v1", "ConfigMap"),
        };
        let annotations = json!({"stamp": stamp.to_string(), "group": rng.u8(..3).to_string()});
        let stored = self.server.put(&json!({
            "apiVersion": api_version,
            "kind": kind,
            "metadata": {"namespace": namespace, "name": name, "labels": labels, "annotations": annotations},
            "data": {"text": "a \"quoted\" }] and a \\"},
        }));
        let version = self.server.resource_version();
        let did = format!(
            "put {namespace}/{name} {labels:?}, stamp {stamp}, version {version}, new uid: {deletes}"
        );
        let uid = stored["metadata"]["uid"].clone();
        self.record(|moment| moment.objects[slot] = Some(Rc::new(Version { stamp, uid, labels })));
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

    pub fn toggle_definition(&mut self) {
        if self.server.remove("crd", "", WIDGETS) {
            self.record_deletes(0..SLOTS);
        } else {
            self.server.put(&crd("example.com", "Widget", true));
        }
        self.record(|moment| moment.installed ^= true);
    }

    pub fn back_up(&mut self) {
        self.backup = (self.server.snapshot(), self.now().clone());
    }

    pub fn restore(&mut self) {
        self.server.restore(&self.backup.0);
        self.history.push(self.backup.1.clone());
    }
}
