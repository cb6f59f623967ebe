//! Keeps the informers in line with the config, the server's kinds and the labels of Namespaces.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Weak},
    time::Duration,
};

use kube::Client;
use parking_lot::{Mutex, RwLock};
use tokio::task::AbortHandle;

use super::namespace_watch::NamespaceWatch;
use crate::{
    error::{Error, Result},
    failure::Failure,
    feed::Context,
    health::Health,
    informer::{Informer, Presence},
    kind::{KindName, ServedKind},
    plan::{Config, KindPlan, Plan},
    transport::{Limits, discover},
};

/// How often the server is asked for an optional kind that it does not have.
const SEARCH_INTERVAL: Duration = Duration::from_secs(5);

pub(super) struct Supervisor {
    pub(super) context: Arc<Context>,
    pub(super) uses_env: bool,
    /// Held through a change of the config, which may wait for the server.
    changing: tokio::sync::Mutex<()>,
    /// Held while a plan is made and installed. `None` before the start and after the end.
    inputs: Mutex<Option<Inputs>>,
    /// Never held for long, and never while a user's function runs.
    installed: RwLock<Installed>,
}

/// What a plan is made from.
struct Inputs {
    config: Config,
    served: Vec<Option<ServedKind>>,
    selection: Option<NamespaceWatch>,
    search: AbortHandle,
}

struct Installed {
    plan: Arc<Plan>,
    /// One for each kind of the plan.
    informers: Vec<Arc<Informer>>,
    namespaces: Option<Arc<Informer>>,
    /// Of kinds that were removed, for as long as a reader has them.
    removed: Vec<Weak<Informer>>,
    /// Those of them that have indexes, which must be there if the kind comes back.
    _indexed: Vec<Arc<Informer>>,
}

/// Discovers the kinds that are not `known`, and makes the plan without any Namespace's labels.
pub(super) async fn plan_for(
    client: &Client,
    limits: &Limits,
    config: &Config,
    known: &[KindPlan],
) -> Result<(Vec<Option<ServedKind>>, Plan)> {
    let recall = |name: &KindName| known.iter().find(|kind| kind.name == *name)?.served.clone();
    let names = config.kind_names();
    let unknown: Vec<_> = names
        .iter()
        .filter(|name| recall(name).is_none())
        .cloned()
        .collect();
    let mut found = discover(client, limits, &unknown).await.into_iter();
    let mut served = Vec::with_capacity(names.len());
    for (index, name) in names.iter().enumerate() {
        served.push(
            match recall(name)
                .map(|kind| Ok(Some(kind)))
                .or_else(|| found.next())
                .transpose()
            {
                Ok(found) => found.flatten(),
                // An aggregated API is down. The search for the kind goes on after the start.
                Err(failure)
                    if config.is_optional(index)
                        && (failure.code() == Some(503) || failure == Failure::NO_RESPONSE) =>
                {
                    None
                }
                Err(failure) => {
                    config.check()?;
                    return Err(Error::Request {
                        action: format!("discover {name}"),
                        failure,
                    });
                }
            },
        );
    }
    let plan = Plan::new(config, &served, None)?;
    Ok((served, plan))
}

impl KindPlan {
    fn answers_to(&self, name: &KindName) -> bool {
        self.name.is_same(self.served.as_ref(), name)
    }
}

/// The kind that a name means. Like kubectl, it prefers the core group where two would do.
fn position(plan: &Plan, name: &KindName) -> Option<usize> {
    let answering = plan
        .kinds()
        .iter()
        .enumerate()
        .filter(|(_, kind)| kind.answers_to(name));
    let in_a_group = |kind: &KindPlan| {
        kind.served
            .as_ref()
            .is_none_or(|k| !k.resource.group.is_empty())
    };
    answering
        .min_by_key(|(_, kind)| (kind.name != *name, in_a_group(kind)))
        .map(|(index, _)| index)
}

/// Whether `new` needs the labels of Namespaces to decide on something that `old` has a branch for.
fn leaves_open(new: &Plan, old: &Plan) -> bool {
    let mut undecided = new.kinds().iter().filter(|kind| kind.undecided);
    undecided.any(|new| {
        let old = old.kinds().iter().filter(|old| old.answers_to(&new.name));
        let is_open = |name: Option<&Arc<str>>| {
            new.other.is_none() && name.is_none_or(|name| !new.named.contains_key(name))
        };
        old.flat_map(KindPlan::branches)
            .any(|(name, _)| is_open(name))
    })
}

fn kind_not_cached(plan: &Plan, name: &KindName) -> Error {
    let describe = |name: &KindName| match name.api_version() {
        Some(version) => format!("{name} ({version})"),
        None => name.to_string(),
    };
    let cached = plan.kinds().iter().map(|kind| match &kind.served {
        Some(served) => describe(&(&served.resource).into()),
        None => describe(&kind.name),
    });
    Error::KindNotCached {
        kind: describe(name),
        cached: cached.collect(),
    }
}

impl Supervisor {
    /// With an informer for each kind of the plan, and nothing running.
    pub(super) fn new(context: Arc<Context>, plan: Plan, uses_env: bool) -> Arc<Self> {
        let informers = plan
            .kinds()
            .iter()
            .map(|kind| Informer::new(&context, kind))
            .collect();
        let installed = Installed {
            plan: Arc::new(plan),
            informers,
            namespaces: None,
            removed: Vec::new(),
            _indexed: Vec::new(),
        };
        Arc::new(Self {
            context,
            uses_env,
            changing: tokio::sync::Mutex::new(()),
            inputs: Mutex::new(None),
            installed: RwLock::new(installed),
        })
    }

    pub(super) fn start(
        self: &Arc<Self>,
        config: Config,
        served: Vec<Option<ServedKind>>,
    ) -> Result<()> {
        let mut inputs = self.inputs.lock();
        let selection = config
            .selects_namespaces()
            .then(|| NamespaceWatch::start(self))
            .transpose()?;
        let search = self
            .context
            .runtime
            .spawn(self.clone().search())
            .abort_handle();
        let inputs = inputs.insert(Inputs {
            config,
            served,
            selection,
            search,
        });
        self.install(inputs, Plan::new(&inputs.config, &inputs.served, None)?);
        self.warn_of_oddities();
        Ok(())
    }

    fn warn_of_oddities(&self) {
        for warning in self.plan().warnings() {
            tracing::warn!("{warning}");
        }
        let mut used = HashSet::new();
        self.informers()
            .iter()
            .for_each(|informer| used.extend(informer.state.read().origins_in_use()));
        for (_, target) in self
            .context
            .origins
            .targets()
            .filter(|(number, _)| !used.contains(number))
        {
            tracing::warn!(?target, "no branch uses this client or source so far");
        }
    }

    pub(super) fn close(&self) {
        if let Some(inputs) = self.inputs.lock().take() {
            inputs.search.abort();
        }
        let removed: Vec<_> = self
            .installed
            .read()
            .removed
            .iter()
            .filter_map(Weak::upgrade)
            .collect();
        self.informers()
            .iter()
            .chain(&removed)
            .for_each(|informer| informer.empty(Presence::Closed));
        self.context.health_changed.send_replace(());
    }

    pub(super) fn plan(&self) -> Arc<Plan> {
        self.installed.read().plan.clone()
    }

    /// Those of the plan's kinds, and that of the Namespaces which selections go by.
    pub(super) fn informers(&self) -> Vec<Arc<Informer>> {
        let installed = self.installed.read();
        installed
            .informers
            .iter()
            .chain(&installed.namespaces)
            .cloned()
            .collect()
    }

    pub(super) fn position(&self, name: &KindName) -> Option<usize> {
        position(&self.installed.read().plan, name)
    }

    pub(super) fn informer(&self, name: &KindName) -> Result<Arc<Informer>> {
        let Installed {
            plan, informers, ..
        } = &*self.installed.read();
        position(plan, name)
            .map(|index| informers[index].clone())
            .ok_or_else(|| kind_not_cached(plan, name))
    }

    pub(super) fn kind_labels(&self) -> Vec<String> {
        self.informers()
            .iter()
            .map(|informer| informer.state.read().label())
            .collect()
    }

    pub(super) fn health(&self) -> Health {
        let informers = self.informers();
        Health {
            branches: informers
                .iter()
                .flat_map(|informer| informer.branches())
                .collect(),
            kinds: informers
                .iter()
                .map(|informer| informer.kind_health())
                .collect(),
            decoded_bytes: self.context.budget.used(),
        }
    }

    /// Follows the config that `edit` makes of the current one; `false` if it makes none.
    pub(super) async fn change(
        self: &Arc<Self>,
        edit: impl FnOnce(Config) -> Option<Config>,
    ) -> Result<bool> {
        let _changing = self.changing.lock().await;
        let (config, namespaces) = self.with_inputs(|inputs| {
            let namespaces = inputs
                .selection
                .as_ref()
                .map(|known| known.informer.clone());
            Ok((inputs.config.clone(), namespaces))
        })?;
        let Some(config) = edit(config) else {
            return Ok(false);
        };
        let Context { client, limits, .. } = &*self.context;
        let (served, plan) = plan_for(client, limits, &config, self.plan().kinds()).await?;

        // Without the labels, the plan would take out of scope what it is about to select again.
        let mut selection = None;
        let awaited = match namespaces {
            None if config.selects_namespaces() => Some(
                selection
                    .insert(NamespaceWatch::start(self)?)
                    .informer
                    .clone(),
            ),
            Some(informer)
                if !informer.state.read().is_complete() && leaves_open(&plan, &self.plan()) =>
            {
                Some(informer)
            }
            _ => None,
        };
        if let Some(informer) = awaited {
            crate::informer::ready(&self.context, || Ok(vec![informer.clone()])).await?;
        }
        self.with_inputs(|inputs| {
            let plan = match selection.as_ref().or(inputs.selection.as_ref()) {
                Some(selection) => Plan::new(&config, &served, selection.labels().as_ref())?,
                None => plan,
            };
            inputs.selection = selection
                .or(inputs.selection.take())
                .filter(|_| config.selects_namespaces());
            (inputs.config, inputs.served) = (config, served);
            self.install(inputs, plan);
            Ok(true)
        })
    }

    fn with_inputs<T>(&self, action: impl FnOnce(&mut Inputs) -> Result<T>) -> Result<T> {
        action(self.inputs.lock().as_mut().ok_or(Error::Closed)?)
    }

    /// Plans anew, with the same config, after a change in the cluster.
    pub(super) fn replan(&self, served: Option<Vec<Option<ServedKind>>>) {
        let replanned = self.with_inputs(|inputs| {
            let labels = inputs.selection.as_ref().and_then(NamespaceWatch::labels);
            let served = served.unwrap_or_else(|| inputs.served.clone());
            let plan = Plan::new(&inputs.config, &served, labels.as_ref())?;
            inputs.served = served;
            self.install(inputs, plan);
            Ok(())
        });
        if let Err(Error::Config(error)) = replanned {
            tracing::error!(%error, "the config does not fit a kind that was installed");
        }
    }

    fn install(&self, inputs: &Inputs, plan: Plan) {
        let mut spare: Vec<_> = {
            let Installed {
                informers, removed, ..
            } = &*self.installed.read();
            let removed = removed.iter().filter_map(Weak::upgrade);
            informers.iter().cloned().chain(removed).collect()
        };
        let namespaces = inputs
            .selection
            .as_ref()
            .map(|selection| selection.informer.clone());
        let mut informers = Vec::with_capacity(plan.kinds().len());
        for kind in plan.kinds() {
            let known = spare
                .iter()
                .position(|informer| informer.state.read().is_for(kind));
            let informer =
                known.map_or_else(|| Informer::new(&self.context, kind), |at| spare.remove(at));
            informer.follow(kind, namespaces.as_ref());
            informers.push(informer);
        }
        spare
            .iter()
            .for_each(|informer| informer.empty(Presence::Removed));
        self.context.budget.set_limit(inputs.config.budget());
        let labels: Arc<[String]> = plan
            .kinds()
            .iter()
            .map(|kind| kind.name.to_string())
            .collect();
        spare
            .iter()
            .for_each(|informer| informer.state.write().cached_instead = labels.clone());
        let removed = spare.iter().map(Arc::downgrade).collect();
        spare.retain(|informer| informer.state.read().table.has_added_index());
        *self.installed.write() = Installed {
            plan: Arc::new(plan),
            informers,
            namespaces,
            removed,
            _indexed: spare,
        };
        self.context.health_changed.send_replace(());
    }

    /// Looks for optional kinds that are missing, and for what became of kinds that answer 404.
    async fn search(self: Arc<Self>) {
        let Context {
            client,
            limits,
            kind_missing,
            ..
        } = &*self.context;
        loop {
            let interval = SEARCH_INTERVAL.mul_f64(1.0 + fastrand::f64() / 4.0);
            let _ = tokio::time::timeout(interval, kind_missing.notified()).await;
            let (plan, informers) = (self.plan(), self.informers());
            let kinds = plan.kinds().iter().zip(&informers);
            let sought = kinds.filter(|(kind, informer)| {
                kind.served.is_none() || informer.state.read().may_be_gone()
            });
            let lists = |informer: &Informer| {
                let relists = informer.kind_health().relists;
                (relists, informer.state.read().is_complete())
            };
            let (names, before): (Vec<_>, Vec<_>) = sought
                .map(|(kind, informer)| (kind.name.clone(), (informer, lists(informer))))
                .unzip();
            let answers = discover(client, limits, &names).await;

            let _changing = self.changing.lock().await;
            // A list that has succeeded meanwhile is newer than the answer: the kind is back.
            let found: HashMap<_, _> = names
                .iter()
                .zip(answers)
                .zip(before)
                .filter_map(|(found, (informer, before))| {
                    (lists(informer) == before).then_some(found)
                })
                .collect();
            let plan = self.plan();
            let now = plan.kinds().iter().map(|kind| match found.get(&kind.name) {
                // A kind that is not optional keeps its last state, unless it has a new version.
                Some(Ok(found)) if found.is_some() || kind.optional => found.clone(),
                _ => kind.served.clone(),
            });
            let served: Vec<_> = now.collect();
            if !served
                .iter()
                .eq(plan.kinds().iter().map(|kind| &kind.served))
            {
                self.replan(Some(served));
            }
        }
    }
}
