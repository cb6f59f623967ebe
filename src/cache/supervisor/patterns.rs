//! Asks the server in the background which kinds it has, for a config with patterns.

use std::{collections::HashMap, sync::Arc, time::Duration};

use tokio::time::Instant;

use super::{Supervisor, finding::Finding};
use crate::{
    cache::kinds::survey_failed,
    error::{BranchHealth, Error, Failure, Scope, State},
    feed::Rediscovery,
    informer::{Informer, Vanished, is_about_to_sync},
    plan::{Inventory, UnavailableGroup},
    syntax::kind::ServedKind,
    transport::Survey,
};

/// The least time between two surveys if nothing suggests a change, and if something does.
const INTERVAL: Duration = Duration::from_secs(20);
const SPACING: Duration = Duration::from_millis(2500);
/// A server that has just started leaves its custom resources out of discovery for a moment. So a kind
/// whose feeds have not seen it gone is dropped only once it has been missing for this long.
const GRACE: Duration = Duration::from_secs(15);
const DEFINITIONS: [(&str, &str); 2] = [
    ("apiextensions.k8s.io", "customresourcedefinitions"),
    ("apiregistration.k8s.io", "apiservices"),
];

pub(super) struct PatternSearch {
    survey: Survey,
    asked_at: Instant,
    /// How many events of CRDs and APIServices the cache had had before the last two surveys. Discovery
    /// is a little behind those, so each event leads to two.
    definitions: [u64; 2],
    /// By the name of the kind.
    missing_since: HashMap<String, Instant>,
}

/// A kind that a pattern has matched, as it was before the server was asked.
struct Running {
    informer: Arc<Informer>,
    rediscovery: Option<Rediscovery>,
    signs_of_life: u64,
}

impl PatternSearch {
    pub(super) fn new() -> Self {
        Self {
            survey: Survey::default(),
            asked_at: Instant::now(),
            definitions: [0; 2],
            missing_since: HashMap::new(),
        }
    }

    /// Asks the server if that is due, and has the cache follow the answer.
    pub(super) async fn look_if_due(&mut self, supervisor: &Arc<Supervisor>) {
        let is_suggested = supervisor.events_of_definitions() != self.definitions[0]
            || supervisor
                .matched()
                .iter()
                .any(|kind| kind.feeds.wants_rediscovery());
        if self.asked_at.elapsed() >= if is_suggested { SPACING } else { INTERVAL }
            && let Err(failure) = self.look(supervisor).await
        {
            tracing::debug!(%failure, "cannot discover the server's kinds; will try again");
            self.asked_at += failure.retry_after().unwrap_or_default().min(INTERVAL);
        }
    }

    async fn look(&mut self, supervisor: &Arc<Supervisor>) -> Result<(), Failure> {
        let Some(known) = supervisor.planner().inventory().cloned() else {
            *self = Self::new();
            return Ok(());
        };
        let definitions = supervisor.events_of_definitions();
        let running = supervisor.matched().into_iter().filter_map(|informer| {
            let name = informer.read(|state| Some(state.served()?.to_string()))?;
            let kind = Running {
                rediscovery: informer.feeds.take_rediscovery(),
                signs_of_life: informer.feeds.signs_of_life(),
                informer,
            };
            Some((name, kind))
        });
        let (running, context) = (running.collect(), &supervisor.context);
        let found = (self.survey.take(&context.client, &context.limits, false)).await;
        self.definitions = [self.definitions[1], definitions];
        self.asked_at = Instant::now();
        let (inventory, gone) = self.merge(&known, &*found?, running);
        if inventory != *known {
            supervisor
                .follow_inventory(&Arc::new(inventory), &gone)
                .await;
        }
        Ok(())
    }

    /// What was `found`, with the running kinds that it lacks but that may still be there. It also gives
    /// those that are certain to be gone.
    fn merge(
        &mut self,
        known: &Inventory,
        found: &Inventory,
        mut running: HashMap<String, Running>,
    ) -> (Inventory, Vec<Finding>) {
        let (mut inventory, mut gone) = (found.clone(), Vec::new());
        for group in &mut inventory.unavailable {
            let earlier = known
                .unavailable
                .iter()
                .find(|own| own.group == group.group);
            group.since = earlier.map_or(group.since, |earlier| earlier.since);
        }
        for kind in &found.kinds {
            running.remove(&kind.to_string());
        }
        let missing_since = std::mem::take(&mut self.missing_since);
        let mut stay = Vec::new();
        for (at, kind) in known.kinds.iter().enumerate() {
            let name = kind.to_string();
            let Some(own) = running.remove(&name) else {
                continue;
            };
            let since = missing_since
                .get(&name)
                .copied()
                .unwrap_or_else(Instant::now);
            if (found.unavailable.iter()).any(|own| own.group == kind.resource.group) {
                stay.push((at, kind));
            } else if let Some(finding) = own.vanished(kind) {
                gone.push(finding);
            } else if since.elapsed() < GRACE {
                stay.push((at, kind));
                self.missing_since.insert(name, since);
            }
        }
        for (at, kind) in stay {
            (inventory.kinds).insert(at.min(inventory.kinds.len()), kind.clone());
        }
        (inventory, gone)
    }
}

impl Running {
    /// It is `None` unless a feed has seen the kind gone, and none has seen it since.
    fn vanished(self, kind: &ServedKind) -> Option<Finding> {
        let is_gone = self.rediscovery == Some(Rediscovery::Gone)
            && self.informer.feeds.signs_of_life() == self.signs_of_life;
        is_gone.then(|| Finding {
            informer: self.informer,
            was: Some(kind.clone()),
            is: None,
            vanished: Some(Vanished(self.signs_of_life)),
        })
    }
}

impl Supervisor {
    /// Asks the server now which kinds it has, if the config has a pattern.
    pub(in crate::cache) async fn look_for_kinds(self: &Arc<Self>) -> Result<(), Error> {
        if self.planner().inventory().is_none() {
            return Ok(());
        }
        // A caller that gives up must not leave the informers half changed.
        let (this, mut search) = (self.clone(), self.patterns.clone().lock_owned().await);
        let look = async move { search.look(&this).await };
        let looked = self.context.detach(look).await.map_err(|_| Error::Closed)?;
        looked.map_err(survey_failed)
    }

    /// The informers of the kinds that patterns have matched.
    fn matched(&self) -> Vec<Arc<Informer>> {
        self.inputs.lock().matched().to_vec()
    }

    fn events_of_definitions(&self) -> u64 {
        let inputs = self.inputs.lock();
        let of_definitions = (inputs.served()).filter(|(kind, _)| {
            DEFINITIONS.contains(&(&kind.resource.group, &kind.resource.plural))
        });
        of_definitions
            .map(|(_, informer)| informer.feeds.events())
            .sum()
    }

    /// Whether a kind that a pattern has matched is still worth waiting for.
    pub(in crate::cache) fn awaits_matched(&self) -> bool {
        self.matched()
            .iter()
            .rev()
            .any(|kind| kind.read(is_about_to_sync))
    }

    /// A failed branch for each API group that a pattern takes in, and whose kinds are not known.
    pub(in crate::cache) fn unavailable_groups(&self) -> Vec<BranchHealth> {
        let planner = self.planner();
        let groups = planner.inventory().into_iter();
        let branch = |UnavailableGroup {
                          group,
                          failure,
                          since,
                      }: &_| BranchHealth {
            failure: Some(failure.clone()),
            matched: true,
            ..BranchHealth::empty(
                format!("*.{group}"),
                Scope::Undecided,
                State::Failed,
                *since,
            )
        };
        groups
            .flat_map(|all| all.unavailable_to(planner.config()))
            .map(branch)
            .collect()
    }
}
