//! Which kinds a config has on a server, and which informer serves each.

use std::sync::{Arc, Weak};

use kube::Client;

use crate::{
    config::{Config, KindConfig, Limits},
    error::{Error, Failure, Result},
    feed::Context,
    informer::{Informer, membership::Membership},
    plan::Planner,
    syntax::kind::{KindName, ServedKind},
    transport::{Origins, Survey, discover},
};

/// Asks the server about the kinds of `config`, and checks the config against the answers. Kinds
/// that the `running` planner knows are not asked for again.
pub(super) async fn planner_for(
    client: &Client,
    limits: &Limits,
    origins: &Origins,
    config: Config,
    running: Option<&Planner>,
) -> Result<Planner> {
    let recall = |name: &KindName, is_optional: bool| {
        let (_, served) = running?.kinds().find(|(known, _)| *known == name)?;
        // A missing optional kind need not be asked for either: the background search does that.
        (served.is_some() || is_optional).then(|| served.cloned())
    };
    let names = config.kind_names().into_iter().enumerate();
    let names: Vec<_> = names
        .map(|(index, name)| (name, config.is_optional(index)))
        .collect();
    let mut unknown = names.clone();
    unknown.retain(|(name, is_optional)| recall(name, *is_optional).is_none());
    let mut answers = discover(client, limits, &unknown).await.into_iter();

    let mut served = Vec::with_capacity(names.len());
    for (name, is_optional) in &names {
        let answer = recall(name, *is_optional)
            .map(Ok)
            .or_else(|| answers.next());
        served.push(match answer.unwrap_or(Ok(None)) {
            Ok(found) => found,
            // The aggregated API that serves this optional kind is down. The cache starts without
            // the kind, and the background search keeps looking for it.
            Err(failure)
                if *is_optional
                    && (failure.code() == Some(503) || failure == Failure::NO_RESPONSE) =>
            {
                None
            }
            Err(failure) => {
                config.check()?;
                let action = format!("discover {name}");
                return Err(Error::Request { action, failure });
            }
        });
    }
    let mut inventory = running.and_then(Planner::inventory).cloned();
    let planner = Planner::new(config, &served);
    planner.check(running)?;
    if inventory.is_none() && !planner.config().patterns.is_empty() {
        let found = Survey::default().take(client, limits, true).await;
        inventory = Some(found.map_err(survey_failed)?);
    }
    let planner = planner.with_inventory(inventory.as_ref());
    for place in origins.one_shot_places() {
        planner.check_source(place, |kind| {
            (origins.find(kind, place)).is_some_and(|(_, origin)| origin.is_one_shot())
        })?;
    }
    Ok(planner)
}

pub(super) fn survey_failed(failure: Failure) -> Error {
    let action = "discover the server's kinds".to_owned();
    Error::Request { action, failure }
}

pub(super) fn informer_for(
    context: &Arc<Context>,
    membership: &Option<Arc<Membership>>,
    kind: &KindConfig,
    served: Option<&ServedKind>,
) -> Arc<Informer> {
    let informer = Informer::new(context, membership.clone(), &kind.name, served, kind.opened);
    kind.rust_type.prefer.inspect(|prefer| prefer(&informer));
    informer
}

/// The informers of a cache.
#[derive(Default)]
pub(super) struct Informers {
    /// One for each kind of the planner, in its order.
    pub(super) current: Vec<Arc<Informer>>,
    /// The informers of kinds that were removed. Each lives for as long as a reader holds it.
    removed: Vec<Weak<Informer>>,
    /// Keeps alive the removed informers that have a user's index, since that index must still be
    /// there if the kind is added again.
    _indexed: Vec<Arc<Informer>>,
}

impl Informers {
    /// Returns the informers for another config. A kind keeps the informer that it has or once had,
    /// so that its readers keep working.
    pub(super) fn arranged_for(
        &self,
        planner: &Planner,
        context: &Arc<Context>,
        membership: &Option<Arc<Membership>>,
    ) -> Self {
        let mut spare: Vec<_> = self.current.iter().cloned().chain(self.removed()).collect();
        let mut take = |((name, served), kind): ((&KindName, Option<&ServedKind>), &KindConfig)| {
            let known = spare.iter().position(|informer| {
                informer.users.as_ref().map(|users| users.opened) == kind.opened
                    && informer.read(|state| kind.opened.is_some() || state.is_for(name, served))
            });
            let new = || informer_for(context, membership, kind, served);
            let informer = known.map_or_else(new, |at| spare.remove(at));
            informer.feeds.matched.set(kind.pattern.is_some());
            informer
        };
        let current = planner
            .kinds()
            .zip(&planner.config().kinds)
            .map(&mut take)
            .collect();
        spare.retain(|informer| informer.users.is_none());
        let removed = spare.iter().map(Arc::downgrade).collect();
        spare.retain(|informer| informer.read(|state| state.table().has_added_index()));
        Self {
            current,
            removed,
            _indexed: spare,
        }
    }

    pub(super) fn removed(&self) -> impl Iterator<Item = Arc<Informer>> {
        self.removed.iter().filter_map(Weak::upgrade)
    }
}

/// Returns the position in the config of the kind with this name. If two kinds have the name, it
/// prefers one that is named to one that a pattern has matched, and then the one in the core group,
/// as kubectl does.
pub(super) fn position(planner: &Planner, name: &KindName) -> Option<usize> {
    let answering = planner
        .configured()
        .enumerate()
        .filter(|(_, (own, served))| own.is_same(*served, name));
    let named = planner.config().named().len();
    let rank = |(at, (own, served)): &(usize, (&KindName, Option<&ServedKind>))| {
        (
            *own != name,
            *at >= named,
            served.is_none_or(|kind| !kind.resource.group.is_empty()),
        )
    };
    answering.min_by_key(rank).map(|(index, _)| index)
}

pub(super) fn not_cached(planner: &Planner, name: &KindName) -> Error {
    let describe = |name: &KindName| match name.api_version() {
        Some(version) => format!("{name} ({version})"),
        None => name.to_string(),
    };
    let cached = planner.configured().map(|(name, served)| match served {
        Some(served) => describe(&(&served.resource).into()),
        None => describe(name),
    });
    Error::KindNotCached {
        kind: describe(name),
        cached: cached.collect(),
    }
}
