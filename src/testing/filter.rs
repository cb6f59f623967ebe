//! Which objects a list or a watch selects.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    Request,
    kinds::Served,
    response::Refusal,
    storage::{Object, Storage, key},
};
use crate::syntax::selector::{FieldSelector, LabelSelector, SelectorError};

pub(super) struct Filter {
    /// Empty for all namespaces.
    pub(super) namespace: String,
    /// The one name that the field selector asks for, if any.
    pub(super) name: String,
    /// The namespaces that the field selector excludes. They are kept apart, so that a thousand of
    /// them cost one look-up.
    excluded_namespaces: BTreeSet<String>,
    labels: LabelSelector,
    fields: FieldSelector,
}

impl Filter {
    pub(super) fn new(kind: &Served, request: &Request) -> Result<Self, Refusal> {
        let text = |name| request.parameter(name).unwrap_or_default();
        let refuse = |error: SelectorError| Refusal::new(400, error.to_string());
        let labels = text("labelSelector").parse().map_err(refuse)?;
        let fields: FieldSelector = text("fieldSelector").parse().map_err(refuse)?;
        if let Some(field) = fields.fields().find(|field| !kind.offers(field)) {
            let message = format!("field label not supported: {field}");
            return Err(Refusal::new(400, message));
        }

        let printed = fields.to_string();
        // A value with an escape is left to the general matching.
        let values = |prefix| {
            let terms = printed.split(',').filter(|term| !term.contains('\\'));
            terms.filter_map(move |term| term.strip_prefix(prefix))
        };
        let excluded_namespaces: BTreeSet<_> =
            values("metadata.namespace!=").map(String::from).collect();
        let exclusions = (excluded_namespaces.iter())
            .fold(FieldSelector::default(), |all, name| {
                all.with_term("metadata.namespace", false, name)
            });
        Ok(Self {
            namespace: request.namespace().to_owned(),
            name: values("metadata.name=").next().unwrap_or("").to_owned(),
            excluded_namespaces,
            labels,
            fields: fields.without(&exclusions),
        })
    }

    pub(super) fn has_selector(&self) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty() && self.excluded_namespaces.is_empty())
    }

    /// Whether the filter selects an object that is known to be in [`namespace`](Self::namespace).
    pub(super) fn selects(&self, object: &Object) -> bool {
        !self.excluded_namespaces.contains(&object.namespace)
            && self.labels.matches(&object.labels)
            && self.fields.matches_with(|field| object.field(field).into())
    }

    /// The selected objects at `version`, from the key `start` on.
    pub(super) fn scan<'a>(
        &'a self,
        storage: &'a Storage,
        kind: &Served,
        start: &str,
        version: u64,
    ) -> impl Iterator<Item = Arc<Object>> + use<'a> {
        let is_one_key = !self.name.is_empty() && (!kind.namespaced || !self.namespace.is_empty());
        let (start, most) = if is_one_key {
            (&*key(&self.namespace, &self.name), 1)
        } else {
            (start, usize::MAX)
        };
        let objects = storage.scan(kind, &self.namespace, start, version);
        objects.take(most).filter(|object| self.selects(object))
    }
}
