//! The shared state behind a `Cache`: the inputs of its plan, its informers and its background
//! tasks.
//!
//! This file reads that state, and [`install`](super::install) changes it.

pub(super) mod departure;
mod finding;
pub(super) mod install;
pub(super) mod namespace_watch;
pub(super) mod opened;
mod patterns;
pub(super) mod search;
pub(super) mod upkeep;

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{
            AtomicBool,
            Ordering::{Acquire, Relaxed, Release},
        },
    },
    time::Duration,
};

use parking_lot::Mutex;
use tokio::task::AbortHandle;

use self::{
    namespace_watch::{NamespaceWatch, Snapshot},
    search::Sought,
};
use super::kinds::{self, Informers};
use crate::{
    error::{BranchHealth, Result},
    feed::Context,
    health::{Health, ReplicaHealth},
    informer::{
        Extent, Informer, InformerState, branches, kind_health,
        membership::{Goal, Membership},
    },
    plan::{Plan, Planner},
    syntax::{
        key::Span,
        kind::{KindName, ServedKind},
    },
};

pub(crate) struct Supervisor {
    pub(crate) context: Arc<Context>,
    pub(crate) membership: Option<Arc<Membership>>,
    /// A lock that is held during a whole change of the config, which may wait for the server.
    pub(super) editing: Arc<tokio::sync::Mutex<()>>,
    /// A lock that is held from a change of the inputs until every informer has followed it.
    pub(super) installing: tokio::sync::Mutex<()>,
    /// This lock is never held for long, and never while a user's function runs.
    pub(super) inputs: Mutex<Inputs>,
    patterns: Arc<tokio::sync::Mutex<patterns::PatternSearch>>,
    has_served: AtomicBool,
    /// Whether there has been a moment at which no kind of a pattern was waited for.
    has_started: AtomicBool,
    awaits_setup: AtomicBool,
    /// What the features keep for each cache, by type.
    pub(super) extensions: Mutex<http::Extensions>,
}

pub(super) struct Inputs {
    pub(super) planner: Arc<Planner>,
    pub(super) informers: Informers,
    pub(super) namespaces: Option<Arc<NamespaceWatch>>,
    /// Whether the informers follow a plan that was made with the labels of Namespaces.
    pub(super) has_labels: bool,
    /// The whole plan. It is made only when someone asks for it, since the cache runs without it.
    pub(super) plan: Option<Arc<Plan>>,
    /// Counts changes, so that a plan that was made before one is not kept after it.
    pub(super) revision: u64,
    pub(super) is_closed: bool,
    /// The background tasks: the search for kinds, and the upkeep.
    tasks: Vec<AbortHandle>,
}

impl Inputs {
    fn named(&self) -> impl Iterator<Item = &Arc<Informer>> {
        let kinds = self
            .informers
            .current
            .iter()
            .take(self.planner.config().named().len());
        kinds.chain(self.namespaces.as_ref().map(|watch| &watch.informer))
    }

    fn matched(&self) -> &[Arc<Informer>] {
        let config = self.planner.config();
        &self.informers.current[config.named().len()..config.configured().len()]
    }

    fn configured(&self) -> impl Iterator<Item = &Arc<Informer>> {
        self.named().chain(self.matched())
    }

    /// The named and matched kinds that the server has, each with its informer.
    pub(super) fn served(&self) -> impl Iterator<Item = (&ServedKind, &Arc<Informer>)> {
        let kinds = self.planner.configured().zip(&self.informers.current);
        kinds.filter_map(|((_, served), informer)| Some((served?, informer)))
    }

    /// Records that the inputs have changed. Returns the outdated plan, so that the caller can free
    /// it outside the lock.
    pub(super) fn note_change(&mut self) -> Option<Arc<Plan>> {
        self.revision += 1;
        self.plan.take()
    }
}

impl Supervisor {
    /// Makes a supervisor with an informer for each kind. Nothing runs until `start`.
    pub(super) fn new(
        context: Arc<Context>,
        membership: Option<Arc<Membership>>,
        planner: Planner,
    ) -> Arc<Self> {
        let inputs = Inputs {
            informers: Informers::default().arranged_for(&planner, &context, &membership),
            planner: Arc::new(planner),
            namespaces: None,
            has_labels: false,
            plan: None,
            revision: 0,
            is_closed: false,
            tasks: Vec::new(),
        };
        let this = Arc::new(Self {
            context,
            membership,
            patterns: Arc::new(patterns::PatternSearch::new().into()),
            has_served: AtomicBool::new(false),
            has_started: AtomicBool::new(false),
            awaits_setup: AtomicBool::new(false),
            extensions: Mutex::default(),
            editing: Arc::default(),
            installing: tokio::sync::Mutex::new(()),
            inputs: Mutex::new(inputs),
        });
        let supervisor = Arc::downgrade(&this);
        this.context.has_own_branch.get_or_init(|| {
            Box::new(move |namespace| {
                let mut informers = supervisor
                    .upgrade()
                    .into_iter()
                    .flat_map(|s| s.configured());
                informers.any(|kind| kind.read(|state| state.has_own_branch(namespace)))
            })
        });
        this
    }

    pub(super) async fn start(self: &Arc<Self>) -> Result<()> {
        self.install_first().await?;
        let search = self.context.runtime.spawn(search::run(self.clone()));
        let upkeep = self.context.runtime.spawn(upkeep::run(self.clone()));
        let serving = self
            .context
            .runtime
            .spawn(self.clone().note_first_serving());
        self.inputs.lock().tasks = [search, upkeep, serving]
            .map(|task| task.abort_handle())
            .into();
        self.warn_of_oddities();
        Ok(())
    }

    fn warn_of_oddities(&self) {
        for warning in self.planner().warnings() {
            tracing::warn!("{warning}");
        }
        let mut used = HashSet::new();
        for informer in self.informers() {
            informer.read(|state| used.extend(state.origins_in_use()));
        }
        let targets = self.context.origins.targets();
        for (_, target) in targets.filter(|(number, _)| !used.contains(number)) {
            tracing::warn!(?target, "no branch uses this client or source so far");
        }
    }

    pub(super) fn close(&self) {
        if let Some(membership) = self.membership.as_ref() {
            membership.ask(Goal::LeaveNow);
        }
        let mut inputs = self.inputs.lock();
        inputs.is_closed = true;
        inputs.tasks.drain(..).for_each(|task| task.abort());
        let namespaces = inputs.namespaces.take();
        let mut informers: Vec<_> = inputs.informers.removed().collect();
        informers.extend(inputs.informers.current.iter().cloned());
        drop(inputs);
        informers.extend(namespaces.map(|watch| watch.informer.clone()));
        informers.iter().for_each(|informer| informer.close());
        self.context.health_changed.send_replace(());
    }

    pub(super) fn planner(&self) -> Arc<Planner> {
        self.inputs.lock().planner.clone()
    }

    pub(super) fn plan(&self) -> Arc<Plan> {
        let inputs = self.inputs.lock();
        if let Some(plan) = &inputs.plan {
            return plan.clone();
        }
        let (planner, revision) = (inputs.planner.clone(), inputs.revision);
        let namespaces = inputs.namespaces.clone().filter(|_| inputs.has_labels);
        drop(inputs);
        let snapshot = namespaces.and_then(|watch| watch.snapshot());
        let plan = Arc::new(planner.plan(snapshot.as_ref().map(Snapshot::labels).as_ref()));
        let mut inputs = self.inputs.lock();
        if inputs.revision == revision {
            inputs.plan = Some(plan.clone());
        }
        plan
    }

    /// Returns the informers of the named kinds, and that of Namespaces if they are watched.
    pub(super) fn named(&self) -> Vec<Arc<Informer>> {
        self.inputs.lock().named().cloned().collect()
    }

    /// As [`named`](Self::named), followed by those that patterns have matched.
    pub(super) fn configured(&self) -> Vec<Arc<Informer>> {
        self.inputs.lock().configured().cloned().collect()
    }

    /// As [`configured`](Self::configured), followed by those that were opened at run time.
    pub(crate) fn informers(&self) -> Vec<Arc<Informer>> {
        let inputs = self.inputs.lock();
        let opened = inputs
            .informers
            .current
            .iter()
            .filter(|kind| kind.users.is_some());
        inputs.configured().chain(opened).cloned().collect()
    }

    /// Returns the informers whose branches depend on the labels of Namespaces.
    pub(super) fn selecting(&self) -> Vec<Arc<Informer>> {
        let inputs = self.inputs.lock();
        let all = inputs.informers.current.iter().enumerate();
        let selecting = all.filter(|(kind, _)| inputs.planner.selects_namespaces(*kind));
        selecting.map(|(_, informer)| informer.clone()).collect()
    }

    /// Returns the kinds for the background search to ask about: those that the server lacks or the
    /// config does not fit, and those whose feeds suspect a change. Core kinds never change.
    pub(super) fn sought(&self) -> Vec<Sought> {
        let Inputs {
            planner, informers, ..
        } = &*self.inputs.lock();
        let all = planner.kinds().zip(&informers.current).enumerate();
        let all = all.filter(|(kind, _)| planner.config().kinds[*kind].pattern.is_none());
        let sought = all.filter_map(|(kind, ((name, served), informer))| {
            let rediscovery = informer.feeds.take_rediscovery();
            let is_core = served.is_some_and(|served| served.resource.group.is_empty());
            (!is_core && (rediscovery.is_some() || !planner.is_cached(kind))).then(|| Sought {
                name: name.clone(),
                served: served.cloned(),
                is_optional: planner.config().is_optional(kind),
                informer: informer.clone(),
                rediscovery,
            })
        });
        sought.collect()
    }

    /// Whether the config has this kind or this pattern by name.
    pub(super) fn names(&self, name: &KindName) -> bool {
        let planner = &self.inputs.lock().planner;
        let config = planner.config();
        config.patterns.iter().any(|pattern| pattern.name == *name)
            || kinds::position(planner, name).is_some_and(|at| config.kinds[at].is_named())
    }

    pub(super) fn position_of(&self, informer: &Arc<Informer>) -> Option<usize> {
        let is_it = |own: &Arc<Informer>| Arc::ptr_eq(own, informer);
        self.inputs.lock().informers.current.iter().position(is_it)
    }

    pub(super) fn informer(&self, name: &KindName) -> Result<Arc<Informer>> {
        let Inputs {
            planner, informers, ..
        } = &*self.inputs.lock();
        let kind =
            kinds::position(planner, name).ok_or_else(|| kinds::not_cached(planner, name))?;
        Ok(informers.current[kind].clone())
    }

    pub(super) fn kind_labels(&self) -> Vec<String> {
        self.configured()
            .iter()
            .map(|informer| informer.read(InformerState::label))
            .collect()
    }

    fn replica_health(&self, branches: &[BranchHealth]) -> Option<ReplicaHealth> {
        let (membership, planner) = (self.membership.as_ref()?, self.planner());
        let config = planner.config();
        let held = config.is_sharded().then(|| {
            let names = branches
                .iter()
                .filter(|b| !b.opened)
                .filter_map(|b| b.scope.namespace());
            let names: HashSet<_> = names.collect();
            names
                .iter()
                .filter(|name| config.share().holds(name))
                .count()
        });
        Some(membership.health(held))
    }

    /// While more kinds are to come, the cache is not ready, and lets other replicas lead.
    pub(crate) fn set_awaits_setup(&self, awaits: bool) {
        self.awaits_setup.store(awaits, Release);
        self.context.health_changed.send_replace(());
    }

    pub(crate) fn health(&self) -> Health {
        // This comes first, so that `false` goes with all the kinds.
        let awaits_setup = self.awaits_setup.load(Acquire);
        let informers = self.informers();
        let is_starting = !self.has_started.load(Relaxed) && self.awaits_matched();
        self.has_started.fetch_or(!is_starting, Relaxed);
        let mut branches: Vec<_> = informers.iter().flat_map(|kind| branches(kind)).collect();
        branches.extend(self.unavailable_groups());
        branches.sort_by_key(|branch| (branch.opened, branch.matched));
        let health = Health {
            has_served: self.has_served.load(Relaxed),
            is_starting,
            awaits_setup,
            replica: self.replica_health(&branches),
            branches,
            kinds: informers
                .iter()
                .map(|informer| kind_health(informer))
                .collect(),
            decoded_bytes: self.context.budget.used(),
        };
        self.has_served.fetch_or(health.is_serving(), Relaxed);
        health
    }

    /// Sees to it that the first moment of [serving](Health::is_serving) is noted, though nobody asks.
    async fn note_first_serving(self: Arc<Self>) {
        /// It keeps the work small while a thousand branches sync or fail in turn.
        const PAUSE: Duration = Duration::from_millis(50);
        let mut changes = self.context.health_changed.subscribe();
        let is_listing = |state: &InformerState| Extent::new(state, Span::All).is_listing();
        loop {
            let kinds = self.configured();
            let is_due = !self.named().iter().any(|kind| kind.read(is_listing))
                && (self.has_started.load(Relaxed) || !self.awaits_matched());
            if is_due && self.health().is_serving() {
                return;
            }
            if kinds
                .iter()
                .map(|kind| kind.read(InformerState::slots))
                .sum::<usize>()
                .max(kinds.len())
                > 16
            {
                tokio::time::sleep(PAUSE).await;
            }
            // The context holds the sender, so the channel is never closed.
            drop(changes.changed().await);
        }
    }
}
