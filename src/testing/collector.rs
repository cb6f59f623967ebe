//! The garbage collector, which deletes objects whose owners are gone.

use std::{
    collections::{BTreeSet, VecDeque},
    sync::Arc,
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::{Value, json};

use super::{
    State,
    delete::{FOREGROUND, ORPHAN, Propagation, has_finalizer},
    kinds::Served,
    managed_fields::FieldManager,
    storage::{Object, Revision},
    strategy::{drop_empty, is_deleting},
};

#[derive(Default)]
pub(super) struct Collector {
    /// The writes that the collector has not looked at yet, each with the id of its kind.
    writes: VecDeque<(String, Arc<Revision>)>,
    /// The uids of removed objects, since an owner's kind may go with it.
    removed: BTreeSet<String>,
}

impl Collector {
    pub(super) fn notice(&mut self, kind: &Served, write: Arc<Revision>) {
        if write.new.is_none() {
            self.removed.insert(write.object().uid.clone());
        }
        self.writes.push_back((kind.id.clone(), write));
    }
}

#[derive(Clone)]
struct Node {
    kind: Arc<Served>,
    object: Arc<Object>,
}

enum Owner {
    Present,
    /// The owner is being deleted in the foreground, and waits for its dependents to go.
    Waiting(Node),
    Gone,
    /// The owner cannot be looked up: its kind is unknown, or it is namespaced and its dependent is
    /// not.
    Unresolvable,
}

impl State {
    /// A collector that starts looks at every object.
    pub(super) fn set_collector(&mut self, enabled: bool) {
        self.collector = enabled.then(Collector::default);
        if enabled {
            self.nodes(|_| true)
                .iter()
                .for_each(|node| self.examine(&node.kind, &node.object));
        }
    }

    pub(super) fn collect_garbage(&mut self) {
        while let Some((id, write)) = self.collector.as_mut().and_then(|c| c.writes.pop_front()) {
            match self.kinds.by_id(&id) {
                Some(kind) if write.new.is_some() => self.examine(&kind, write.object()),
                _ => self.examine_dependents(write.object()),
            }
            // The object may have been the last that an owner was waiting for.
            if let Some(old) = &write.old {
                for reference in &old.owners {
                    if let Owner::Waiting(owner) = self.owner(old, reference) {
                        self.release_if_unblocked(&owner);
                    }
                }
            }
        }
    }

    /// Does the collector's work on the object that now has this name.
    fn examine(&mut self, kind: &Arc<Served>, named: &Object) {
        let Some(node) = self.node(kind, &named.namespace, &named.name) else {
            return;
        };
        let value = node.object.to_value(kind);
        if !is_deleting(&value) {
            self.delete_if_unowned(&node, &value);
        } else if has_finalizer(&value, ORPHAN) {
            for dependent in self.dependents(&node.object) {
                self.edit_owners(&dependent, |owners| {
                    owners.retain(|owner| owner.uid != node.object.uid)
                });
            }
            self.drop_finalizer(&node, ORPHAN);
        } else if has_finalizer(&value, FOREGROUND) {
            for Node { kind, object } in self.dependents(&node.object) {
                // The dependent may be gone already, if its CustomResourceDefinition was deleted
                // earlier in this loop.
                let Some(dependent) = self.node(&kind, &object.namespace, &object.name) else {
                    continue;
                };
                let value = dependent.object.to_value(&kind);
                if !is_deleting(&value) {
                    self.delete_if_unowned(&dependent, &value);
                }
            }
            self.release_if_unblocked(&node);
        }
    }

    fn examine_dependents(&mut self, owner: &Object) {
        for dependent in self.dependents(owner) {
            self.examine(&dependent.kind, &dependent.object);
        }
    }

    fn delete_if_unowned(&mut self, node: &Node, value: &Value) {
        let (mut present, mut is_awaited) = (Vec::new(), false);
        for reference in &node.object.owners {
            match self.owner(&node.object, reference) {
                Owner::Present => present.push(reference.clone()),
                Owner::Waiting(_) => is_awaited = true,
                Owner::Gone => {}
                Owner::Unresolvable => return,
            }
        }
        if present.len() == node.object.owners.len() {
            return;
        }
        if !present.is_empty() {
            return self.edit_owners(node, |owners| *owners = present);
        }
        let dependents = if is_awaited {
            self.dependents(&node.object)
        } else {
            Vec::new()
        };
        let propagation = match dependents.is_empty() {
            true => Propagation::AsMarked,
            false => Propagation::Foreground,
        };
        // A write that is refused leaves the object as it is, which a test will see.
        let _ = self.start_deleting(&node.kind, value, propagation, false);
        // Objects that own each other would wait for each other for ever.
        if dependents.iter().any(is_waiting) {
            self.edit_owners(node, |owners| {
                let blocking = owners
                    .iter_mut()
                    .filter_map(|owner| owner.block_owner_deletion.as_mut());
                blocking.for_each(|blocks| *blocks = false);
            });
        }
    }

    fn release_if_unblocked(&mut self, owner: &Node) {
        let blocks = |to: &OwnerReference| {
            to.uid == owner.object.uid && to.block_owner_deletion == Some(true)
        };
        if self
            .nodes(|object| object.owners.iter().any(blocks))
            .is_empty()
        {
            self.drop_finalizer(owner, FOREGROUND);
        }
    }

    fn owner(&self, dependent: &Object, reference: &OwnerReference) -> Owner {
        let kind = self.kinds.find(|kind| {
            kind.resource.api_version == reference.api_version
                && kind.resource.kind == reference.kind
        });
        let was_removed = || {
            self.collector
                .iter()
                .any(|c| c.removed.contains(&reference.uid))
        };
        let kind = match kind {
            Some(kind) if kind.namespaced && dependent.namespace.is_empty() => {
                return Owner::Unresolvable;
            }
            Some(kind) => kind,
            None if was_removed() => return Owner::Gone,
            None => return Owner::Unresolvable,
        };
        let namespace = if kind.namespaced {
            &*dependent.namespace
        } else {
            ""
        };
        match self.node(&kind, namespace, &reference.name) {
            Some(node) if node.object.uid != reference.uid => Owner::Gone,
            Some(node) if is_waiting(&node) => Owner::Waiting(node),
            Some(_) => Owner::Present,
            None => Owner::Gone,
        }
    }

    fn dependents(&self, owner: &Object) -> Vec<Node> {
        self.nodes(|object| {
            object
                .owners
                .iter()
                .any(|reference| reference.uid == owner.uid)
        })
    }

    fn node(&self, kind: &Arc<Served>, namespace: &str, name: &str) -> Option<Node> {
        let (object, kind) = (self.storage.get(kind, namespace, name)?, kind.clone());
        Some(Node { kind, object })
    }

    fn nodes(&self, is_wanted: impl Fn(&Object) -> bool) -> Vec<Node> {
        let (mut nodes, mut seen) = (Vec::new(), BTreeSet::new());
        for kind in self
            .kinds
            .iter()
            .filter(|kind| seen.insert(kind.stored_as().to_owned()))
        {
            let objects = self.storage.scan(kind, "", "", self.storage.version());
            let wanted = objects.filter(|object| is_wanted(object));
            nodes.extend(wanted.map(|object| Node {
                kind: kind.clone(),
                object,
            }));
        }
        nodes
    }

    fn edit_owners(&mut self, node: &Node, edit: impl FnOnce(&mut Vec<OwnerReference>)) {
        let mut owners = node.object.owners.clone();
        edit(&mut owners);
        self.edit_metadata(node, |metadata| metadata["ownerReferences"] = json!(owners));
    }

    fn drop_finalizer(&mut self, node: &Node, name: &str) {
        self.edit_metadata(node, |metadata| {
            if let Some(Value::Array(finalizers)) = metadata.get_mut("finalizers") {
                finalizers.retain(|finalizer| finalizer != name);
            }
        });
    }

    fn edit_metadata(&mut self, Node { kind, object }: &Node, edit: impl FnOnce(&mut Value)) {
        let Some(current) = self.storage.get(kind, &object.namespace, &object.name) else {
            return;
        };
        let old = current.to_value(kind);
        let mut new = old.clone();
        edit(&mut new["metadata"]);
        drop_empty(&mut new["metadata"]);
        let manager = FieldManager {
            kind,
            name: "kube-controller-manager",
            subresource: "",
            now: &self.now(),
        };
        manager.update(Some(&old), &mut new, &Value::Null);
        let _ = self.store(kind, new, Some(&old), false);
    }
}

fn is_waiting(node: &Node) -> bool {
    let value = node.object.to_value(&node.kind);
    is_deleting(&value) && has_finalizer(&value, FOREGROUND)
}
