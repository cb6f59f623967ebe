//! The kinds that a manager adds because its user asks for them, with no rule of their own.

use std::sync::Arc;

use kube::Resource;
use serde::de::DeserializeOwned;

use super::{Cache, kinds::position};
use crate::{
    config::{Config, Kind, KindConfig, Need},
    error::Result,
    informer::Informer,
    plan::Planner,
    syntax::kind::KindName,
};

impl Cache {
    /// Has at least so much of a kind cached, unless the config names it.
    pub(crate) async fn need<K>(&self, need: Need) -> Result<()>
    where
        K: Resource<DynamicType = ()> + DeserializeOwned + Send + Sync + 'static,
    {
        let edit = |running: &Planner| {
            let mut config = running.config().clone();
            if let Some(at) = position(running, &KindName::of::<K>()) {
                let had = config.kinds.remove(at);
                if had.is_named() && had.need.is_none_or(|had| had >= need) {
                    return None;
                }
            }
            let mut config = config.kind(Kind::<K>::new());
            let kind = config.kinds.pop()?;
            config.kinds.push(entry_for(kind, need, &config));
            Some(config)
        };
        self.supervisor().change(edit).await.map(drop)
    }

    /// Has all of a kind's metadata cached, if it was added for no more than stubs.
    pub(crate) async fn need_metadata(&self, kind: &Arc<Informer>) -> Result<()> {
        let edit = |running: &Planner| {
            let at = self.supervisor().position_of(kind)?;
            let had =
                (running.config().kinds.get(at)).filter(|had| had.need == Some(Need::Stub))?;
            let mut config = running.config().clone();
            config.kinds[at] = entry_for(had.clone(), Need::Metadata, &config);
            Some(config)
        };
        self.supervisor().change(edit).await.map(drop)
    }
}

/// `config`, with the needed kinds of the `running` one that it does not name.
pub(super) fn carried_over(mut config: Config, running: &Planner) -> Config {
    for (kind, (_, served)) in running.config().kinds.iter().zip(running.kinds()) {
        let is_it = |own: &KindConfig| kind.name.is_one_kind_with(served, (&own.name, None));
        if let Some(need) = kind.need.filter(|_| !config.kinds.iter().any(is_it)) {
            config.kinds.push(entry_for(kind.clone(), need, &config));
        }
    }
    config
}

/// A pattern that takes the kind in lends it its rules.
fn entry_for(kind: KindConfig, need: Need, config: &Config) -> KindConfig {
    let declared = (kind.rust_type.declared.as_ref()).filter(|own| !config.excludes(own));
    let lent = declared.and_then(|own| Some(config.pattern_for(&own.resource.group)?.lent_to(own)));
    let entry = lent.unwrap_or_else(|| Kind::named(kind.name.clone()).0);
    KindConfig {
        name: kind.name,
        rust_type: kind.rust_type,
        rule: match need {
            Need::Stub => entry.rule.on_demand(),
            Need::Metadata => entry.rule.metadata_only(),
            Need::Whole => entry.rule.full_objects(),
        },
        optional: false,
        is_whole: need == Need::Whole,
        need: Some(need),
        ..entry
    }
}
