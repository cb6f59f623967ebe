//! Adds the kinds that are opened at run time, and takes them out again when they are unused.

use std::sync::Arc;

use super::{Inputs, Supervisor, install::could_not_change};
use crate::{
    cache::kinds::informer_for,
    config::{KindConfig, Opened, Purpose},
    error::{Error, Result},
    informer::{Held, Informer, follow_plan},
    plan::Planner,
    syntax::kind::ServedKind,
};

impl Inputs {
    /// Each kind that was opened at run time, with its informer.
    pub(in crate::cache) fn opened(
        &self,
    ) -> impl Iterator<Item = (&KindConfig, Option<&ServedKind>, &Arc<Informer>)> {
        let config = self.planner.config();
        let all = config
            .kinds
            .iter()
            .zip(self.planner.kinds())
            .zip(&self.informers.current);
        let all = all.map(|((kind, (_, served)), informer)| (kind, served, informer));
        all.skip(config.configured().len())
    }

    fn find_opened(
        &self,
        kind: &KindConfig,
        served: Option<&ServedKind>,
        purpose: Purpose,
    ) -> Option<Held> {
        self.opened().find_map(|(own, own_served, informer)| {
            let is_it = own.purpose() == Some(purpose)
                && own.has_the_rules_of(kind)
                && match own_served.zip(served) {
                    Some((a, b)) => a.resource == b.resource,
                    None => own.name == kind.name,
                };
            Some((informer.clone(), is_it.then(|| informer.hold())??))
        })
    }

    fn read_watches(&self) -> usize {
        let users = self
            .opened()
            .filter_map(|(.., informer)| informer.users.as_ref());
        let for_reads = users.filter(|users| matches!(users.opened.purpose, Purpose::Read { .. }));
        for_reads.filter(|users| !users.has_expired()).count()
    }
}

impl Supervisor {
    /// Finds or starts the informer of a kind under its own rules. It does not wait for a sync. It
    /// gives `None` if that would be one watch too many for tracked reads.
    pub(crate) async fn open(
        self: &Arc<Self>,
        kind: KindConfig,
        served: Option<ServedKind>,
        purpose: Purpose,
    ) -> Result<Option<Held>> {
        let opening = self.clone().find_or_add(kind, served, purpose);
        self.context
            .detach(opening)
            .await
            .map_err(could_not_change)?
    }

    async fn find_or_add(
        self: Arc<Self>,
        mut kind: KindConfig,
        served: Option<ServedKind>,
        purpose: Purpose,
    ) -> Result<Option<Held>> {
        let _installing = self.installing.lock().await;
        let (informer, hold, position, _plan) = {
            let (mut inputs, served) = (self.inputs.lock(), served.as_ref());
            if inputs.is_closed {
                return Err(Error::Closed);
            } else if let Some(found) = inputs.find_opened(&kind, served, purpose) {
                return Ok(Some(found));
            } else if matches!(purpose, Purpose::Read { .. })
                && inputs.read_watches() >= self.context.limits.read_watches
            {
                return Ok(None);
            }
            let (plan, id) = (inputs.note_change(), inputs.revision);
            kind.opened = Some(Opened { id, purpose });
            let position = Arc::make_mut(&mut inputs.planner).open(kind.clone(), served)?;
            let informer = informer_for(&self.context, &self.membership, &kind, served);
            inputs.informers.current.push(informer.clone());
            (informer.clone(), informer.hold(), position, plan)
        };
        let planner = self.planner();
        if planner.may_select_namespaces(position) {
            self.replan(planner, Some(position)).await?;
        } else {
            let size = match purpose {
                Purpose::Read { .. } => 0,
                _ => planner.config().named_namespaces(),
            };
            let plan = move || planner.plan_kind(position, None);
            (follow_plan(&informer, plan, size, None, None).await).map_err(could_not_change)?;
        }
        Ok(hold.map(|hold| (informer, hold)))
    }

    /// Installs a planner that differs from the running one in which kinds it has, or in the one at
    /// `changed`. The caller must hold `installing`.
    async fn replan(self: &Arc<Self>, planner: Arc<Planner>, changed: Option<usize>) -> Result<()> {
        let namespaces = self.watch_for(&planner).await?;
        let changed = (0..planner.kinds().count())
            .map(|kind| Some(kind) == changed)
            .collect();
        self.install(planner, namespaces, changed, &[]).await
    }

    /// Ends the opened kinds that are no longer used, unless a change is under way.
    pub(super) async fn close_unused(self: &Arc<Self>) {
        let Ok(_installing) = self.installing.try_lock() else {
            return;
        };
        let informers = self.inputs.lock().informers.current.clone();
        let stays = |informer: &Arc<Informer>| {
            !informer
                .users
                .as_ref()
                .is_some_and(|users| users.has_expired())
        };
        let stays: Vec<_> = informers.iter().map(stays).collect();
        if stays.contains(&false) {
            let mut planner = Planner::clone(&self.planner());
            planner.retain(&stays);
            for (informer, _) in informers.iter().zip(stays).filter(|(_, stays)| !stays) {
                informer.close();
            }
            // This fails only when the cache is shutting down, so there is nobody to tell.
            drop(self.replan(Arc::new(planner), None).await);
        }
    }

    /// Has a kind cached whole from now on, since a controller needs each of its objects.
    pub(crate) async fn make_whole(self: Arc<Self>, informer: Arc<Informer>) {
        let (_installing, running) = (self.installing.lock().await, self.planner());
        let position = self.position_of(&informer);
        if let Some(position) = position.filter(|at| !running.config().kinds[*at].is_whole) {
            let mut planner = Planner::clone(&running);
            planner.make_whole(position);
            drop(self.replan(Arc::new(planner), Some(position)).await);
        }
    }
}
