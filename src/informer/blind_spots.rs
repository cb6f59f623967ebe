//! Tells where the server may have objects of a cached namespace that the table lacks.
#![cfg_attr(not(feature = "apply"), allow(dead_code))]

use std::sync::Arc;

use super::{InformerState, ingest_rule::IngestRule, routing::Slot};
use crate::syntax::selector::{FieldSelector, LabelSelector};

/// A list that has all that the table may lack of one branch.
pub(crate) struct BlindSpot {
    pub(crate) origin: usize,
    /// `None` for the catch-all, and for a cluster-scoped kind.
    pub(crate) namespace: Option<Arc<str>>,
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
}

impl InformerState {
    /// Without a namespace, it goes through all the branches of the kind.
    pub(crate) fn blind_spots(&self, namespace: Option<&str>) -> Vec<BlindSpot> {
        let spot = |(namespace, slot): (Option<&Arc<str>>, &Slot<IngestRule>)| {
            let origin = self.feed(slot.wanted.as_ref()?).key.origin;
            let labels = self.labels_of_missing(namespace.map_or("", |name| name), slot)?;
            // It does no harm to list a namespace twice, and a URL has no room for thousands.
            let is_apart = |slot: &Slot<IngestRule>| {
                slot.wanted
                    .as_ref()
                    .is_none_or(|route| self.feed(route).key.origin != origin)
            };
            let slots = self.routing.slots().take_while(|_| namespace.is_none());
            let excluded = slots.filter_map(|(name, slot)| name.filter(|_| is_apart(slot)));
            let fields = excluded.fold(FieldSelector::default(), |fields, name| {
                fields.with_term("metadata.namespace", false, &**name)
            });
            Some(BlindSpot {
                origin,
                namespace: namespace.cloned(),
                labels,
                fields,
            })
        };
        match namespace.filter(|_| self.is_namespaced()) {
            Some(name) => Vec::from_iter(spot((Some(&name.into()), self.routing.slot(name)))),
            None => self.routing.slots().filter_map(spot).collect(),
        }
    }

    /// A selector that matches each object which the slot may lack, or `None` if it lacks none.
    fn labels_of_missing(&self, namespace: &str, slot: &Slot<IngestRule>) -> Option<LabelSelector> {
        let current = slot.served.as_ref().filter(|route| {
            self.is_fresh(namespace)
                && !route.rule.provenance.second_hand
                && !self.feed(route).progress(|p| p.owes_objects(namespace))
        });
        let Some(rule) = current.map(|route| &route.rule) else {
            return Some(LabelSelector::default());
        };
        let has_all = |labels: &LabelSelector| rule.takes_all(labels, &FieldSelector::default());
        if has_all(&LabelSelector::default()) {
            return None;
        }
        let mut cached = rule
            .settings
            .filter
            .labels
            .iter()
            .filter(|own| has_all(own));
        Some(cached.find_map(LabelSelector::negated).unwrap_or_default())
    }
}
