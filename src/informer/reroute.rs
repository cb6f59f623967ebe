//! Brings the routes of a kind in line with a plan.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::RwLockUpgradableReadGuard;

use super::{Informer, InformerState, KindInfo, Presence, ingest_rule::IngestRule};
use crate::{
    feed::{Feed, FeedKey},
    plan::{Branch, KindPlan, Settings},
    routing::{Route, Routes, Slot},
    store::{Delta, Edit, Exit},
    transport::Origin,
};

/// Finds or makes the route for each branch of a plan.
struct Router<'a> {
    informer: &'a Arc<Informer>,
    kind: Arc<KindInfo>,
    feeds: HashMap<FeedKey, Arc<Feed>>,
    /// The rules so far, by the settings that they were asked for with.
    rules: HashMap<*const Settings, Vec<Arc<IngestRule>>>,
}

impl Router<'_> {
    /// Keeps a route or a rule of the `earlier` places where it can, since a new one means a list.
    fn route(
        &mut self,
        namespace: Option<&Arc<str>>,
        branch: &Branch,
        earlier: [&Slot; 2],
    ) -> Route {
        let context = &self.informer.context;
        let own = context
            .origins
            .find(&self.kind.served, namespace.map(|name| &**name));
        let shared = own.is_none() && branch.watch.cluster_wide;
        let origin = if shared {
            context.origins.find(&self.kind.served, None)
        } else {
            own
        };
        let key = FeedKey {
            namespace: namespace.filter(|_| !shared).cloned(),
            spec: branch.watch.clone(),
            origin: origin.map_or(0, |(number, _)| number),
        };
        let feed = self.feeds.entry(key).or_insert_with_key(|key| {
            let origin = origin.map_or_else(
                || Origin::Client(context.client.clone()),
                |(_, o)| o.clone(),
            );
            Feed::start(self.informer, key.clone(), &self.kind, origin)
        });

        let fields = &branch.settings.filter.fields;
        let second_hand = !feed.is_ordered();
        let local = if second_hand {
            fields.clone()
        } else {
            fields.without(&branch.watch.fields)
        };
        let fits = |rule: &Arc<IngestRule>| rule.is(&branch.settings, &local, second_hand);
        let known = self.rules.entry(Arc::as_ptr(&branch.settings)).or_default();
        let earlier = earlier
            .into_iter()
            .flat_map(|place| place.wanted.iter().chain(&place.served));
        let mut candidates = earlier.map(|route| &route.rule).chain(known.iter());
        let found = candidates.find(|rule| fits(rule)).cloned();
        let rule = found.unwrap_or_else(|| {
            Arc::new(IngestRule::new(
                &self.kind,
                &branch.settings,
                local.clone(),
                second_hand,
                &self.informer.gauge,
            ))
        });
        if !known.iter().any(fits) {
            known.push(rule.clone());
        }
        Route {
            feed: feed.clone(),
            rule,
        }
    }

    fn place(
        &mut self,
        namespace: Option<&Arc<str>>,
        branch: Option<&Branch>,
        old: &Routes,
    ) -> Slot {
        let earlier = namespace.map_or(&old.other, |namespace| old.place(namespace));
        let wanted = branch.map(|branch| self.route(namespace, branch, [earlier, &old.other]));
        earlier.wanting(
            wanted,
            branch.and_then(|branch| branch.settings.resync),
            true,
            old.plan + 1,
        )
    }

    fn routes(&mut self, plan: &KindPlan, old: &Routes) -> Routes {
        let mut routes = Routes {
            other: self.place(None, plan.other.as_ref(), old),
            plan: old.plan + 1,
            ..Routes::default()
        };
        for (namespace, branch) in &plan.named {
            routes.named.insert(
                namespace.clone(),
                self.place(Some(namespace), branch.as_ref(), old),
            );
        }
        let Slot { wanted, resync, .. } = &routes.other;
        for (namespace, place) in &old.named {
            let passing = || place.wanting(wanted.clone(), *resync, false, routes.plan);
            routes
                .named
                .entry(namespace.clone())
                .or_insert_with(passing);
        }
        routes.prune();
        routes.unserved = routes
            .all()
            .filter(|(_, place)| place.is_unserved())
            .count();
        routes
    }
}

impl Slot {
    /// The place under a new plan. It is served as before, unless it has left the scope.
    fn wanting(
        &self,
        wanted: Option<Route>,
        resync: Option<Duration>,
        planned: bool,
        plan: u64,
    ) -> Self {
        let both = self.wanted.as_ref().zip(wanted.as_ref());
        let same_feed = both.is_some_and(|(old, new)| old.is_of(&new.feed));
        let earlier = if wanted.is_some() {
            self.clone()
        } else {
            Self::default()
        };
        Self {
            wanted,
            wanted_since: if same_feed { self.wanted_since } else { plan },
            resync,
            planned,
            ..earlier
        }
    }
}

impl Informer {
    /// `namespaces` is where an undecided plan waits for the labels of Namespaces.
    pub(crate) fn follow(self: &Arc<Self>, plan: &KindPlan, namespaces: Option<&Arc<Informer>>) {
        let same_kind = {
            let mut state = self.state.write();
            state.name = plan.name.clone();
            state.inherits_default_labels = plan.inherits_default_labels;
            let known = state
                .kind
                .as_ref()
                .map(|kind| (&kind.served.resource, kind.served.namespaced));
            known
                == plan
                    .served
                    .as_ref()
                    .map(|kind| (&kind.resource, kind.namespaced))
        };
        let Some(served) = &plan.served else {
            // The objects of a kind that the server has lost are gone with it.
            return self.clear(Presence::Waiting, || Exit::Deleted(None));
        };
        if !same_kind {
            self.empty(Presence::Waiting);
        }

        let state = self.state.upgradable_read();
        let kind = state.kind.clone().filter(|_| same_kind);
        let kind = kind.unwrap_or_else(|| Arc::new(KindInfo::new(served)));
        let mut router = Router {
            informer: self,
            kind,
            feeds: state.feeds.clone(),
            rules: HashMap::new(),
        };
        let routes = router.routes(plan, &state.routes);
        let Router { kind, feeds, .. } = router;
        self.reroute(
            state,
            routes,
            || Exit::Dropped,
            |state| {
                state.set_presence(Presence::Served);
                (state.kind, state.feeds) = (Some(kind), feeds);
                state.undecided = namespaces.filter(|_| plan.undecided).cloned();
            },
        );
    }

    /// Takes everything out of scope.
    pub(crate) fn empty(self: &Arc<Self>, presence: Presence) {
        self.clear(presence, || Exit::Dropped);
    }

    fn clear(self: &Arc<Self>, presence: Presence, exit: fn() -> Exit) {
        let state = self.state.upgradable_read();
        if state.presence == presence {
            return;
        }
        if presence == Presence::Closed {
            state.table.close_queues();
        }
        self.reroute(state, Routes::default(), exit, |state| {
            state.set_presence(presence);
            state.undecided = None;
        });
    }

    fn reroute(
        self: &Arc<Self>,
        state: RwLockUpgradableReadGuard<'_, InformerState>,
        routes: Routes,
        exit: impl Fn() -> Exit,
        also: impl FnOnce(&mut InformerState),
    ) {
        let objects = state.table.objects();
        let left = objects
            .namespaces()
            .filter(|(name, _)| routes.place(name).served.is_none());
        let left = left.flat_map(|(name, _)| objects.in_namespace(name));
        let edits = left
            .map(|old| Edit::Remove {
                old: old.clone(),
                exit: exit(),
            })
            .collect();
        self.write(state, edits, |state| {
            also(state);
            let old = std::mem::replace(&mut state.routes, routes);
            state.feeds.retain(|key, feed| {
                let used = state.routes.uses(feed);
                let wanted = |routes: &Routes| {
                    key.namespace
                        .as_ref()
                        .map(|name| routes.place(name).wanted.clone())
                };
                if !used {
                    feed.retire(self);
                } else if key.namespace.is_none() || wanted(&old) != wanted(&state.routes) {
                    feed.wake.notify_one();
                }
                used
            });
            state.feeds.shrink_to_fit();
            self.schedule_resyncs(state);
            self.views.coverage_changed();
            state.announce_if_complete();
        });
        self.changed.notify_waiters();
        self.context.health_changed.send_replace(());
    }

    fn schedule_resyncs(self: &Arc<Self>, state: &mut InformerState) {
        let periods: HashSet<_> = state
            .routes
            .all()
            .filter_map(|(_, place)| place.resync)
            .collect();
        let ended = state
            .resyncs
            .extract_if(|period, _| !periods.contains(period));
        ended.for_each(|(_, task)| task.abort());
        for period in periods {
            let start = || {
                self.context
                    .runtime
                    .spawn(self.clone().resync(period))
                    .abort_handle()
            };
            state.resyncs.entry(period).or_insert_with(start);
        }
    }

    /// Replays to subscribers, again and again, the objects whose branch has this period.
    async fn resync(self: Arc<Self>, period: Duration) {
        loop {
            // Up to a tenth more, so that kinds and replicas drift apart.
            tokio::time::sleep(period.saturating_add((period / 10).mul_f64(fastrand::f64()))).await;
            let objects = self.state.read().table.objects().len();
            self.exclusively(objects, move |informer| {
                let state = informer.state.read();
                let objects = state.table.objects();
                let due = objects
                    .namespaces()
                    .filter(|(name, _)| state.routes.place(name).resync == Some(period));
                let due = due.flat_map(|(name, _)| objects.in_namespace(name));
                state
                    .table
                    .publish(&due.cloned().map(Delta::Resync).collect::<Vec<_>>());
            })
            .await;
        }
    }
}

impl InformerState {
    fn set_presence(&mut self, presence: Presence) {
        if std::mem::replace(&mut self.presence, presence) != presence {
            self.since = SystemTime::now();
        }
    }

    pub(crate) fn announce_if_complete(&self) {
        if self.is_complete() {
            self.table.mark_synced();
        }
    }
}
