//! Finds the owners of an object among the primary kind.

use std::{
    collections::VecDeque,
    sync::{Arc, Weak},
};

use kube::core::ApiResource;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::{
    Trigger,
    error::Problem,
    related::{News, RelatedChange, Relation, follow},
    signal::{Signal, Signals},
};
use crate::{
    Object, Result,
    cache::hooks::{Entry, Informer, InformerState, MetaField},
    syntax::{json, key::Key},
};

struct Owners(Primary);

pub(super) fn signals<C: Send + Sync + 'static>(
    mut children: Trigger<C>,
    primary: Primary,
) -> Signals {
    children.also_pass(MetaField::OwnerReferences);
    follow(children, Owners(primary))
}

impl Owners {
    /// An owner may be named in any version of its kind.
    fn of<C>(&self, child: &Object<C>) -> Result<Vec<Key>> {
        let Primary { resource, informer } = &self.0;
        // Kubernetes lets no namespaced object own a cluster-scoped one.
        let is_namespaced = |kind: Arc<Informer>| kind.read(InformerState::is_namespaced);
        if child.namespace().is_none() && informer.upgrade().is_none_or(is_namespaced) {
            return Ok(Vec::new());
        }
        let references = child.owner_references()?;
        let owner = |reference: json::Member<'_>| {
            let text = |name| json::text(json::member(reference.value, name)?);
            let api_version = text("apiVersion")?;
            let group = api_version.split_once('/').map_or("", |(group, _)| group);
            let name = text("name")?;
            (group == resource.group && text("kind")? == resource.kind)
                .then(|| Key::new(child.namespace().unwrap_or_default(), &name))
        };
        Ok(json::children(&references)
            .map_while(Result::ok)
            .filter_map(owner)
            .collect())
    }
}

impl<C> Relation<C> for Owners {
    fn fingerprint(version: &Arc<Entry>) -> Option<u64> {
        let references = version.owner_references().ok()?;
        let namespace = xxh3_64(version.namespace().as_bytes());
        (!references.is_empty()).then(|| xxh3_64_with_seed(&references, namespace))
    }

    fn relate(&mut self, change: RelatedChange<C>, signals: &mut VecDeque<Signal>) {
        // An old version that cannot be read was reported when it was new.
        let mut owners = change
            .old
            .and_then(|old| self.of(&old).ok())
            .unwrap_or_default();
        match self.of(&change.latest) {
            Ok(latest) => owners.extend(latest),
            Err(error) => signals.push_back(Signal::Report(Problem::Cache(error))),
        }
        owners.dedup();
        signals.extend(Signal::related(owners, &change.latest, change.news));
    }

    fn relate_skipped(&mut self, version: Object<C>, signals: &mut VecDeque<Signal>) {
        let owners = self.of(&version).unwrap_or_default();
        signals.extend(Signal::related(owners, &version, News::Changed));
    }
}

/// The kind that a controller reconciles.
#[derive(Clone)]
pub(super) struct Primary {
    pub(super) resource: Arc<ApiResource>,
    pub(super) informer: Weak<Informer>,
}
