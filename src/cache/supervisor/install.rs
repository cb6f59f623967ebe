//! Takes a change of the config, the server's kinds or a Namespace's labels to the informers that
//! it concerns, and to no others.

use std::sync::Arc;

use futures::{
    FutureExt,
    future::{BoxFuture, join_all},
};
use tokio::sync::OwnedMutexGuard;

use super::{
    Inputs, Supervisor,
    finding::Finding,
    namespace_watch::{NamespaceWatch, Snapshot},
};
use crate::{
    cache::kinds::planner_for,
    config::{Config, Rule},
    error::{Error, Failure, Result},
    informer::{Informer, InformerState, follow_namespace, follow_plan, ready, remove_kind},
    plan::{Inventory, Planner},
};

type Editing = OwnedMutexGuard<()>;
/// The work that one informer has to do for a change.
type Job = BoxFuture<'static, Result<(), Failure>>;

pub(super) fn could_not_change(failure: Failure) -> Error {
    let action = "change what is cached".to_owned();
    Error::Request { action, failure }
}

impl Supervisor {
    pub(in crate::cache) async fn install_first(self: &Arc<Self>) -> Result<()> {
        let (_installing, planner) = (self.installing.lock().await, self.planner());
        let namespaces = self.watch_for(&planner).await?;
        let all = vec![true; planner.kinds().count()];
        self.install(planner, namespaces, all, &[]).await
    }

    /// Switches to the config that `edit` makes of the current planner's. Returns `false`, and changes
    /// nothing, if `edit` gives `None`.
    pub(in crate::cache) async fn change(
        self: &Arc<Self>,
        edit: impl FnOnce(&Planner) -> Option<Config>,
    ) -> Result<bool> {
        let editing = self.editing.clone().lock_owned().await;
        let Some(config) = edit(&self.planner()) else {
            return Ok(false);
        };
        self.follow_config(editing, config).await.map(|()| true)
    }

    /// Adds a namespace to those that the config names, or with `None` removes it. Returns `false`
    /// if there was none to remove.
    pub(in crate::cache) async fn set_namespace(
        self: &Arc<Self>,
        name: &str,
        rule: Option<Rule>,
    ) -> Result<bool> {
        let editing = self.editing.clone().lock_owned().await;
        if rule.is_none() && !self.planner().config().names_namespace(name) {
            return Ok(false);
        }
        let alone = self
            .clone()
            .set_namespace_alone(editing, name.into(), rule.clone());
        if let Some(editing) = self
            .context
            .detach(alone)
            .await
            .map_err(could_not_change)??
        {
            let mut config = self.planner().config().clone();
            config.set_namespace(name, rule);
            self.follow_config(editing, config).await?;
        }
        Ok(true)
    }

    /// Makes the change by planning only that namespace. If it would affect others too, this does
    /// nothing, and gives the `editing` lock back so that the caller can plan the whole config.
    async fn set_namespace_alone(
        self: Arc<Self>,
        editing: Editing,
        name: Arc<str>,
        rule: Option<Rule>,
    ) -> Result<Option<Editing>> {
        // Whether a one-shot source would be shared out is checked with the whole config.
        let has_one_shot = self.context.origins.one_shot_places().next().is_some();
        if has_one_shot && self.planner().config().is_sharded() {
            return Ok(Some(editing));
        }
        let _installing = self.installing.lock().await;
        let (_plan, jobs) = {
            let mut inputs = self.inputs.lock();
            let is_decided = inputs.has_labels || inputs.namespaces.is_none();
            if !(is_decided && Arc::make_mut(&mut inputs.planner).set_namespace_alone(&name, rule))
            {
                return Ok(Some(editing));
            }
            (
                inputs.note_change(),
                inputs.jobs_for_namespace(&name, |_| true),
            )
        };
        complete(jobs).await.map(|()| None)
    }

    async fn follow_config(self: &Arc<Self>, editing: Editing, config: Config) -> Result<()> {
        let (client, limits, asked) = (&self.context.client, &self.context.limits, self.planner());
        let config = config.replacing(asked.config());
        let mut planner =
            planner_for(client, limits, &self.context.origins, config, Some(&asked)).await?;

        // Wait for the labels of Namespaces. Without them, the new plan would drop the objects of
        // namespaces that it selects again a moment later.
        let is_new = self.inputs.lock().namespaces.is_none();
        let namespaces = self.watch_for(&planner).await?;
        if let Some(NamespaceWatch { informer, .. }) = namespaces.as_deref()
            && (is_new || !informer.read(InformerState::has_synced) && self.leaves_open(&planner))
        {
            ready(&self.context, || Ok(vec![informer.clone()])).await?;
        }

        let this = self.clone();
        let install = async move {
            let (_editing, _installing) = (editing, this.installing.lock().await);
            let running = this.planner();
            // While this waited, the background search may have seen a kind come, go or change.
            let kinds = asked.named().zip(running.named());
            for ((name, was), (_, is)) in kinds.filter(|(was, is)| was != is) {
                let position = planner.named().position(|(own, _)| own == name);
                if let Some(position) = position {
                    planner = planner.with_kind(position, was, is);
                }
            }
            planner = planner.with_inventory(running.inventory());
            planner.set_share(running.config().share().clone());
            planner.inherit(&running);
            let mut changed = planner.changed_since(&running);
            // A kind that was opened may need the Namespaces too, and have started a watch meanwhile.
            let current = this.inputs.lock().namespaces.clone();
            if (namespaces.as_ref().zip(current.as_ref())).is_some_and(|(a, b)| !Arc::ptr_eq(a, b))
            {
                changed.fill(true);
            }
            let namespaces = namespaces.or(current.filter(|_| planner.watches_namespaces()));
            this.install(Arc::new(planner), namespaces, changed, &[])
                .await
        };
        self.context
            .detach(install)
            .await
            .map_err(could_not_change)?
    }

    /// Whether `planner` needs the labels of Namespaces to decide on something that is cached now.
    fn leaves_open(&self, planner: &Planner) -> bool {
        planner.kinds().enumerate().any(|(kind, (name, _))| {
            let plan = planner.plan_kind(kind, None);
            let is_open =
                |name: Option<&Arc<str>>| name.is_none_or(|name| !plan.named.contains_key(name));
            plan.undecided
                && plan.other.is_none()
                && self
                    .informer(name)
                    .is_ok_and(|informer| informer.read(|state| state.covers_any(is_open)))
        })
    }

    /// The watch of Namespaces that a config needs: the one that runs, or else a new one.
    pub(super) async fn watch_for(
        self: &Arc<Self>,
        planner: &Planner,
    ) -> Result<Option<Arc<NamespaceWatch>>> {
        let running = self.inputs.lock().namespaces.clone();
        if running.is_some() || !planner.watches_namespaces() {
            return Ok(running.filter(|_| planner.watches_namespaces()));
        }
        let watch = NamespaceWatch::start(self)
            .await
            .map_err(could_not_change)?;
        Ok(Some(Arc::new(watch)))
    }

    pub(in crate::cache) async fn follow_findings(self: &Arc<Self>, findings: Vec<Finding>) {
        let (_installing, running) = (self.installing.lock().await, self.planner());
        let mut planner = Planner::clone(&running);
        for Finding {
            informer, was, is, ..
        } in &findings
        {
            if let Some(position) = self.position_of(informer) {
                planner = planner.with_kind(position, was.as_ref(), is.as_ref());
            }
        }
        let (changed, namespaces) = (
            planner.changed_since(&running),
            self.inputs.lock().namespaces.clone(),
        );
        // This fails only when the cache is shutting down, so there is nobody to tell.
        drop(
            self.install(Arc::new(planner), namespaces, changed, &findings)
                .await,
        );
    }

    /// Caches the kinds that patterns have come to match, and drops those that the server has lost.
    pub(super) async fn follow_inventory(
        self: &Arc<Self>,
        inventory: &Arc<Inventory>,
        gone: &[Finding],
    ) {
        let (_installing, running) = (self.installing.lock().await, self.planner());
        let planner = Planner::clone(&running).with_inventory(Some(inventory));
        let changed = planner.changed_since(&running);
        // These fail only when the cache is shutting down, so there is nobody to tell.
        if let Ok(namespaces) = self.watch_for(&planner).await {
            drop(
                self.install(Arc::new(planner), namespaces, changed, gone)
                    .await,
            );
        }
        self.context.health_changed.send_replace(());
    }

    /// Caches what this replica has come to hold, and drops what it no longer does.
    pub(crate) async fn follow_share(&self, share: Arc<crate::config::Share>) {
        let _installing = self.installing.lock().await;
        let mut planner = Planner::clone(&self.planner());
        let changed = planner.set_share(share);
        let namespaces = self.inputs.lock().namespaces.clone();
        // This fails only when the cache is shutting down, so there is nobody to tell.
        drop(
            self.install(Arc::new(planner), namespaces, changed, &[])
                .await,
        );
    }

    /// Plans the kinds that select namespaces by label, once the list of Namespaces has arrived.
    pub(in crate::cache) async fn decide_selections(self: &Arc<Self>) {
        let (_installing, planner) = (self.installing.lock().await, self.planner());
        let (unchanged, namespaces) = (
            vec![false; planner.kinds().count()],
            self.inputs.lock().namespaces.clone(),
        );
        drop(self.install(planner, namespaces, unchanged, &[]).await);
    }

    /// Plans one namespace again, after its Namespace object was created, deleted or relabelled.
    pub(in crate::cache) async fn follow_labels(&self, name: Arc<str>) {
        let _installing = self.installing.lock().await;
        let (_plan, jobs) = {
            let mut inputs = self.inputs.lock();
            let selects = |kind| inputs.has_labels && inputs.planner.selects_namespaces(kind);
            let jobs = inputs.jobs_for_namespace(&name, selects);
            (inputs.note_change(), jobs)
        };
        drop(complete(jobs).await);
    }

    /// Replaces the planner and the watch of Namespaces, and returns a future that brings the
    /// informers in line. `changed` says for each kind whether it needs a new plan. The caller must
    /// hold `installing` until the future has ended.
    pub(super) fn install(
        &self,
        planner: Arc<Planner>,
        namespaces: Option<Arc<NamespaceWatch>>,
        changed: Vec<bool>,
        findings: &[Finding],
    ) -> BoxFuture<'static, Result<()>> {
        let snapshot = namespaces
            .as_ref()
            .and_then(|watch| watch.snapshot())
            .map(Arc::new);
        let size =
            planner.config().named_namespaces() + snapshot.as_ref().map_or(0, |all| all.len());
        let mut inputs = self.inputs.lock();
        if inputs.is_closed {
            return async { Err(Error::Closed) }.boxed();
        }
        let informers = inputs
            .informers
            .arranged_for(&planner, &self.context, &self.membership);
        let got_labels = snapshot.is_some() && !inputs.has_labels;
        let vanished = |informer: &Arc<Informer>| {
            let mut findings = findings.iter();
            findings
                .find(|own| Arc::ptr_eq(&own.informer, informer))?
                .vanished
        };
        let mut jobs = Vec::<Job>::new();
        for (kind, (informer, _)) in informers.current.iter().zip(planner.kinds()).enumerate() {
            let selects = planner.selects_namespaces(kind);
            if !(changed[kind] || selects && got_labels) {
                continue;
            }
            informer.expect_plan();
            let (planner, snapshot) = (planner.clone(), snapshot.clone().filter(|_| selects));
            let plan =
                move || planner.plan_kind(kind, snapshot.as_deref().map(Snapshot::labels).as_ref());
            let (informer, selection) = (
                informer.clone(),
                namespaces.as_ref().map(|watch| watch.informer.clone()),
            );
            let vanished = vanished(&informer);
            jobs.push(
                async move { follow_plan(&informer, plan, size, selection, vanished).await }
                    .boxed(),
            );
        }
        let instead: Arc<[String]> = planner
            .configured()
            .map(|(name, _)| name.to_string())
            .collect();
        for informer in informers.removed() {
            let (instead, vanished) = (instead.clone(), vanished(&informer));
            jobs.push(async move { remove_kind(&informer, instead, vanished).await }.boxed());
        }

        let budget = planner.config().budget();
        inputs.has_labels = snapshot.is_some();
        let earlier = (
            std::mem::replace(&mut inputs.planner, planner),
            std::mem::replace(&mut inputs.informers, informers),
            std::mem::replace(&mut inputs.namespaces, namespaces),
            inputs.note_change(),
        );
        drop(inputs);
        self.context.budget.configure(budget);
        self.context.keep_to_limits();
        // Keep the old inputs until the jobs are done. An informer may still be waiting for the old
        // watch of Namespaces, which ends when it is dropped.
        complete(jobs).inspect(move |_| drop(earlier)).boxed()
    }
}

/// Runs the jobs side by side, so that a kind with a long commit holds up no other.
async fn complete(jobs: Vec<Job>) -> Result<()> {
    let outcomes = join_all(jobs).await.into_iter();
    outcomes
        .collect::<Result<(), _>>()
        .map_err(could_not_change)
}

impl Inputs {
    fn jobs_for_namespace(&self, name: &Arc<str>, concerns: impl Fn(usize) -> bool) -> Vec<Job> {
        let labels = self
            .namespaces
            .as_ref()
            .and_then(|watch| watch.labels_of(name));
        let informers = self.informers.current.iter().enumerate();
        let jobs = informers
            .filter(|(kind, _)| concerns(*kind))
            .filter_map(|(kind, informer)| {
                let plan = self.planner.plan_namespace(kind, name, labels.as_ref())?;
                let (informer, name) = (informer.clone(), name.clone());
                Some(async move { follow_namespace(&informer, name, plan).await }.boxed())
            });
        jobs.collect()
    }
}
