//! Brings the routes of a kind in line with a plan.

use std::{collections::HashMap, sync::Arc};

use tokio::time::Instant;

use super::{
    Informer, InformerState,
    ingest_rule::{IngestRule, KindInfo},
    lock::Turn,
    masks::mask_of,
    routing::{Routing, Want},
    state::Presence,
};
use crate::{
    config::Purpose,
    error::{Detail, Failure},
    feed::FeedKey,
    plan::{Branch, KindPlan, NamespacePlan},
    store::{Edit, Entry, Exit, NamespaceObjects},
    transport::{Origin, Trouble},
};

/// Says that discovery no longer finds the kind, so its objects are gone too. The number is the
/// kind's [signs of life](crate::feed::FeedGroup::signs_of_life) before discovery was asked, and
/// the finding holds only while that is unchanged.
#[derive(Clone, Copy)]
pub(crate) struct Vanished(pub(crate) u64);

/// Finds or makes the feed's key and the rule for each branch of a plan.
struct Router<'a> {
    informer: &'a Informer,
    kind: &'a Arc<KindInfo>,
    routing: &'a Routing<IngestRule>,
    /// The rules made so far, keyed by the address of the settings that they were made from.
    rules: HashMap<usize, Vec<Arc<IngestRule>>>,
}

impl Router<'_> {
    fn want(&mut self, namespace: Option<&Arc<str>>, branch: &Branch) -> Want<IngestRule> {
        let (origins, served) = (&self.informer.context().origins, &self.kind.served);
        let own = origins.find(served, namespace.map(|name| &**name));
        let is_shared = own.is_none() && branch.watch.cluster_wide;
        let origin = if is_shared {
            origins.find(served, None)
        } else {
            own
        };
        let number = origin.map_or(0, |(number, _)| number);
        // A user's source feeds only the configured kind, since it may not be able to feed two.
        let number = match self.informer.purpose() {
            None => number,
            Some(Purpose::Read { origin }) => origin,
            Some(_) => origins.client_number(number),
        };
        let second_hand = matches!(origins.get(number), Some(Origin::Custom(_)));
        let fields = &branch.settings.filter.fields;
        let local = if second_hand {
            fields.clone()
        } else {
            fields.without(&branch.watch.fields)
        };

        // An existing rule is reused if it fits. The namespace's own is tried first, since changing
        // to another one costs a list.
        let routing = self.routing;
        let routes = || {
            let own = namespace.map(|name| routing.slot(name));
            let neighbours = namespace
                .into_iter()
                .flat_map(|name| routing.neighbours(name));
            let slots = own.into_iter().chain([routing.other()]).chain(neighbours);
            slots.flat_map(|slot| slot.routes())
        };
        let fits =
            |rule: &Arc<IngestRule>| rule.is(self.kind, &branch.settings, &local, second_hand);
        let known = self
            .rules
            .entry(Arc::as_ptr(&branch.settings).addr())
            .or_default();
        let found = routes()
            .map(|route| &route.rule)
            .chain(known.iter())
            .find(|rule| fits(rule));
        let rule = found.cloned().unwrap_or_else(|| {
            let gauge = &self.informer.gauge;
            Arc::new(IngestRule::new(
                self.kind,
                &branch.settings,
                local.clone(),
                second_hand,
                gauge,
            ))
        });
        if !known.iter().any(fits) {
            known.push(rule.clone());
        }
        let mut specs = routes().filter_map(|route| Some(&routing.key(route.feed)?.spec));
        Want {
            key: FeedKey {
                namespace: namespace.filter(|_| !is_shared).cloned(),
                spec: specs
                    .find(|spec| **spec == branch.watch)
                    .unwrap_or(&branch.watch)
                    .clone(),
                origin: number,
            },
            rule,
            periods: branch.settings.periods,
        }
    }
}

/// Brings the routes in line with a new plan. `plan` makes that during the turn, off the async
/// workers if the kind is large or `namespaces` are many. `selection` is where an undecided
/// plan waits for the labels of Namespaces.
pub(crate) async fn follow_plan(
    informer: &Arc<Informer>,
    plan: impl FnOnce() -> KindPlan + Send + 'static,
    namespaces: usize,
    selection: Option<Arc<Informer>>,
    vanished: Option<Vanished>,
) -> Result<(), Failure> {
    let turn = informer.turn().await;
    turn.run(namespaces + informer.read(size), async move |turn| {
        turn.follow(&plan(), selection, vanished).await
    })
    .await
}

/// Follows the plan for one namespace, at a cost that does not depend on the others.
pub(crate) async fn follow_namespace(
    informer: &Arc<Informer>,
    namespace: Arc<str>,
    plan: NamespacePlan,
) -> Result<(), Failure> {
    let turn = informer.turn().await;
    let leaving = informer.read(|state| {
        let is_covered = match plan {
            NamespacePlan::Own(_) => true,
            NamespacePlan::Excluded => false,
            NamespacePlan::LikeOthers => state.routing.other().wanted.is_some(),
        };
        state
            .table
            .objects()
            .namespace(&namespace)
            .filter(|_| !is_covered)
            .cloned()
    });
    let size = leaving
        .as_ref()
        .map_or(0, |leaving| leaving.totals().objects);
    turn.run(size, async move |turn| {
        turn.follow_namespace(&namespace, &plan, leaving).await
    })
    .await
}

/// Takes everything out of scope, as the config no longer has the kind. `instead` names the
/// kinds that it does have.
pub(crate) async fn remove_kind(
    informer: &Arc<Informer>,
    instead: Arc<[String]>,
    vanished: Option<Vanished>,
) -> Result<(), Failure> {
    let turn = informer.turn().await;
    let exit = exit_of(informer, vanished);
    let presence = Presence::Removed(instead);
    let clear =
        async move |turn: Turn| turn.clear(exit, |state| state.set_presence(presence)).await;
    turn.run(informer.read(size), clear).await?;
    // No tick comes to a kind that was removed.
    informer.sweep_deleted(0);
    Ok(())
}

fn exit_of(informer: &Informer, vanished: Option<Vanished>) -> Exit {
    match vanished {
        Some(Vanished(signs)) if signs == informer.feeds.signs_of_life() => Exit::Deleted(None),
        _ => Exit::Dropped,
    }
}

fn size(state: &InformerState) -> usize {
    state.table.objects().len() + state.routing.len()
}

impl Turn {
    async fn follow(
        &self,
        plan: &KindPlan,
        selection: Option<Arc<Informer>>,
        vanished: Option<Vanished>,
    ) {
        let informer = &self.informer;
        let (known, mut routing) =
            informer.read(|state| (state.kind.clone(), state.routing.clone()));
        informer.masks.retire_all(&routing);
        let exit = exit_of(informer, vanished);
        let same_scope = |kind: &Arc<KindInfo>| {
            plan.served
                .as_ref()
                .is_some_and(|served| served.namespaced == kind.served.namespaced)
        };
        let kept = known.clone().filter(same_scope);
        let kind = plan.served.as_ref().map(|served| {
            let same = kept
                .clone()
                .filter(|kind| kind.served.resource == served.resource);
            same.unwrap_or_else(|| KindInfo::new(served))
        });
        let note_kind = |state: &mut InformerState| {
            state.name = plan.name.clone();
            state.kind = kind.clone().or(known.clone());
            state.inherits_default_labels = plan.inherits_default_labels;
        };
        let (Some(kind), None) = (&kind, &plan.misfit) else {
            let misfit = plan
                .misfit
                .clone()
                .map(Detail::new)
                .map(Failure::Misconfigured);
            let trouble = misfit.map(|failure| Trouble::after(None, failure, Instant::now()));
            let presence = trouble.map_or(Presence::Waiting, Presence::Misconfigured);
            let also = |state: &mut InformerState| {
                note_kind(state);
                state.set_presence(presence);
            };
            return self.clear(exit, also).await;
        };

        if kept.is_none() {
            // The kind is new, or has changed between namespaced and cluster-scoped, so no old
            // object can stay.
            routing.plan([].into(), None);
        }
        if !kept.as_ref().is_some_and(|kept| Arc::ptr_eq(kept, kind)) {
            routing.suspend();
        }
        let mut router = Router {
            informer,
            kind,
            routing: &routing,
            rules: HashMap::new(),
        };
        let other = plan.other.as_ref().map(|branch| router.want(None, branch));
        let named = plan.named.iter().map(|(name, branch)| {
            (
                name.clone(),
                branch
                    .as_ref()
                    .map(|branch| router.want(Some(name), branch)),
            )
        });
        let named = named.collect();
        routing.plan(named, other);
        let exit = if kept.is_none() { exit } else { Exit::Dropped };
        let also = |state: &mut InformerState| {
            note_kind(state);
            state.set_presence(Presence::Served);
            state.namespaces = selection.clone().filter(|_| plan.splits_catch_all);
            state.undecided = selection.filter(|_| plan.undecided);
            state.share = plan.share.clone();
        };
        self.reroute(routing, exit, also).await;
    }

    async fn clear(&self, exit: Exit, also: impl FnOnce(&mut InformerState)) {
        let mut routing = self.informer.read(|state| state.routing.clone());
        routing.plan([].into(), None);
        let also = |state: &mut InformerState| {
            (state.undecided, state.namespaces, state.share) = (None, None, None);
            also(state);
        };
        self.reroute(routing, exit, also).await;
    }

    /// Swaps in new routes, and removes the objects that they have no place for.
    async fn reroute(
        &self,
        routing: Routing<IngestRule>,
        exit: Exit,
        also: impl FnOnce(&mut InformerState),
    ) {
        let objects = self.informer.read(|state| state.table.objects().clone());
        let leaving = objects.namespaces().filter(|(name, _)| {
            let slot = routing.slot(name);
            slot.served.is_none() && slot.former.is_none()
        });
        let edits = leaving
            .flat_map(|(_, objects)| removals(objects, &exit))
            .collect();
        drop(objects);
        let also = |state: &mut InformerState| {
            also(state);
            std::mem::replace(&mut state.routing, routing)
        };
        self.commit_routes(edits, also).await;
    }

    async fn follow_namespace(
        &self,
        namespace: &Arc<str>,
        plan: &NamespacePlan,
        leaving: Option<Arc<NamespaceObjects>>,
    ) {
        let informer = &self.informer;
        let change = informer.read(|state| {
            let (routing, kind) = (&state.routing, state.kind.as_ref()?);
            let mut router = Router {
                informer,
                kind,
                routing,
                rules: HashMap::new(),
            };
            let named = match plan {
                NamespacePlan::Own(branch) => Some(Some(router.want(Some(namespace), branch))),
                NamespacePlan::Excluded => Some(None),
                NamespacePlan::LikeOthers => None,
            };
            (!routing.is_as_planned(namespace, named.as_ref())).then_some(named)
        });
        let Some(named) = change else {
            return;
        };
        let mask = informer.read(|state| mask_of(state.routing.slot(namespace)));
        (informer.masks).retire(Some(namespace.clone()), mask.map(Arc::new));
        let edits = leaving
            .iter()
            .flat_map(|objects| removals(objects, &Exit::Dropped))
            .collect();
        drop(leaving);
        let also = |state: &mut InformerState| {
            state.inherits_default_labels |=
                matches!(plan, NamespacePlan::Own(own) if own.inherits_default_labels);
            // Its rule may be the last owner of a user's function, which is not to be dropped under the lock.
            let earlier = state.routing.slot(namespace).clone();
            match named {
                Some(want) => state.routing.name(namespace, want),
                None => state.routing.unname(namespace),
            }
            earlier
        };
        self.commit_routes(edits, also).await;
    }

    async fn commit_routes<T>(&self, edits: Vec<Edit>, also: impl FnOnce(&mut InformerState) -> T) {
        // The ready-made lists are dropped here, so that they are freed outside the lock. That is
        // repeated under the lock, in case one was made meanwhile.
        self.informer.views.forget_lists();
        let also = |state: &mut InformerState| {
            self.informer.views.forget_lists();
            state.filters.take();
            also(state)
        };
        self.commit(edits, also).await;
        self.informer.announce_change();
    }
}

fn removals(objects: &NamespaceObjects, exit: &Exit) -> impl Iterator<Item = Edit> {
    objects.iter().map(|old| Edit::Remove {
        old: old.clone(),
        exit: exit.clone(),
    })
}

/// Removes objects that the server is known to have deleted, though no feed has said so.
pub(crate) async fn remove_deleted(
    informer: &Arc<Informer>,
    gone: Vec<Arc<Entry>>,
) -> Result<(), Failure> {
    let remove = async move |turn: Turn, gone: Vec<Arc<Entry>>| {
        let edits = gone.iter().filter_map(|gone| {
            let (namespace, name) = (gone.namespace(), gone.name());
            let old = turn.informer.read(|state| {
                for feed in state.feeds_of(namespace) {
                    feed.progress(|progress| {
                        progress.floors.note_deleted(namespace, name, gone.uid())
                    });
                }
                state.table.objects().get(namespace, name).cloned()
            });
            let old = old.filter(|old| old.uid() == gone.uid())?;
            Some(Edit::Remove {
                old,
                exit: Exit::Deleted(None),
            })
        });
        turn.commit(edits.collect(), |_| {}).await;
        turn.informer.feeds.wakeups.wake_all();
    };
    informer
        .turn()
        .await
        .run(gone.len(), move |turn| remove(turn, gone))
        .await
}
