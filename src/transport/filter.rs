//! What one list or watch asks the server to filter by.

use std::sync::Arc;

use super::ShardSelector;
use crate::{
    plan::WatchSpec,
    syntax::selector::{FieldSelector, LabelSelector},
};

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct ListFilter {
    pub(crate) labels: LabelSelector,
    pub(crate) fields: FieldSelector,
    pub(crate) shard: ShardSelector,
}

impl ListFilter {
    /// One for each watch of `spec`, leaving out some namespaces.
    ///
    /// Every request for a branch's objects starts from these, since an authorizer may grant a right
    /// only together with a selector.
    pub(crate) fn all_of(spec: &WatchSpec, excluded: &[Arc<str>]) -> Vec<Self> {
        let exclude = |fields: FieldSelector, namespace: &Arc<str>| {
            fields.with_term("metadata.namespace", false, &**namespace)
        };
        let fields = excluded.iter().fold(spec.fields.clone(), exclude);
        let Some(names) = &spec.names else {
            return Self::each_selector(spec, &fields).collect();
        };
        let each = names.iter().map(|name| by_name(&fields, name));
        each.flat_map(|fields| Self::each_selector(spec, &fields).collect::<Vec<_>>())
            .collect()
    }

    /// As [`all_of`](Self::all_of), for one name.
    pub(crate) fn all_named(spec: &WatchSpec, name: &str) -> Vec<Self> {
        Self::each_selector(spec, &by_name(&spec.fields, name)).collect()
    }

    pub(crate) fn named(name: &str) -> Self {
        Self {
            fields: by_name(&FieldSelector::default(), name),
            ..Self::default()
        }
    }

    fn each_selector(spec: &WatchSpec, fields: &FieldSelector) -> impl Iterator<Item = Self> {
        spec.labels.iter().map(|labels| Self {
            labels: labels.clone(),
            fields: fields.clone(),
            shard: ShardSelector::default(),
        })
    }

    pub(super) fn has_selectors(&self) -> bool {
        !(self.labels.is_empty() && self.fields.is_empty())
    }

    /// Narrows it to one name and, if asked to, one namespace. Hardly any kind allows that name.
    pub(super) fn of_one_key(&self, needs_namespace: bool) -> Self {
        let mut filter = self.clone();
        if !filter.is_by_name() {
            filter.fields = by_name(&filter.fields, "-");
        }
        if needs_namespace && !filter.fields.fixes("metadata.namespace") {
            filter.fields =
                (filter.fields).with_term("metadata.namespace", true, "kube-cache-probe");
        }
        filter
    }

    pub(super) fn is_by_name(&self) -> bool {
        self.fields.fixes("metadata.name")
    }
}

fn by_name(fields: &FieldSelector, name: &str) -> FieldSelector {
    fields.clone().with_term("metadata.name", true, name)
}
