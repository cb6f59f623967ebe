//! What an informer's lock guards.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime},
};

use either::Either;
use tokio::task::AbortHandle;

use super::{
    Informer,
    ingest_rule::{IngestRule, KindInfo},
    membership::Membership,
    routing::{self, Routing},
};
use crate::{
    config::Share,
    feed::{Feed, FeedGroup, FeedId},
    plan::Filter,
    store::Table,
    syntax::{
        key::Span,
        kind::{KindName, ServedKind},
    },
    transport::Trouble,
};

pub(super) type Route = routing::Route<IngestRule>;
pub(super) type Slot = routing::Slot<IngestRule>;

pub(crate) struct InformerState {
    pub(super) table: Table,
    pub(super) routing: Routing<IngestRule>,
    /// Each different filter that a route has. They are gathered when first needed, and must be
    /// forgotten whenever the plan changes the routes.
    pub(super) filters: OnceLock<Vec<Filter>>,
    /// Each that a route leads to.
    pub(super) feeds: BTreeMap<FeedId, Arc<Feed>>,
    pub(super) group: Arc<FeedGroup>,
    pub(super) membership: Option<Arc<Membership>>,
    pub(super) presence: Presence,
    /// When `presence` last changed.
    pub(super) since: SystemTime,
    pub(super) name: KindName,
    /// It was opened at run time.
    pub(super) is_opened: bool,
    /// As it was last served.
    pub(super) kind: Option<Arc<KindInfo>>,
    /// As its plan says, for a controller to warn of.
    pub(super) inherits_default_labels: bool,
    /// The Namespaces that must sync before the kind's branches are all known.
    pub(super) undecided: Option<Arc<Informer>>,
    /// The Namespaces from which a sharded catch-all learns of new namespaces, if the kind has one.
    pub(super) namespaces: Option<Arc<Informer>>,
    /// What this replica holds, if the kind's namespaces are shared out.
    pub(super) share: Option<Arc<Share>>,
    pub(super) resyncs: BTreeMap<Duration, AbortHandle>,
    /// The table, or a decoded view of it, may have objects that must not be read.
    pub(super) is_untrusted: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Presence {
    /// In the config, and about to get its plan.
    Starting,
    Served,
    /// Optional, and not installed.
    Waiting,
    /// The server has it, and the config does not fit it.
    Misconfigured(Trouble),
    /// Not in the config, which has these kinds. Readers and subscribers stay, in case it comes back.
    Removed(Arc<[String]>),
    Closed,
}

impl InformerState {
    pub(super) fn new(
        name: &KindName,
        served: Option<&ServedKind>,
        group: &Arc<FeedGroup>,
        membership: Option<Arc<Membership>>,
    ) -> Self {
        Self {
            table: Table::default(),
            routing: Routing::default(),
            filters: OnceLock::new(),
            feeds: BTreeMap::new(),
            group: group.clone(),
            membership,
            presence: Presence::Starting,
            since: SystemTime::now(),
            name: name.clone(),
            is_opened: false,
            kind: served.map(KindInfo::new),
            inherits_default_labels: false,
            undecided: None,
            namespaces: None,
            share: None,
            resyncs: BTreeMap::new(),
            is_untrusted: false,
        }
    }

    pub(super) fn set_presence(&mut self, presence: Presence) {
        if std::mem::discriminant(&self.presence) != std::mem::discriminant(&presence) {
            self.since = SystemTime::now();
        }
        self.presence = presence;
    }

    pub(super) fn feed(&self, route: &Route) -> &Arc<Feed> {
        &self.feeds[&route.feed]
    }

    #[inline]
    pub(crate) fn table(&self) -> &Table {
        &self.table
    }

    /// The kind as the server last had it.
    pub(crate) fn served(&self) -> Option<&ServedKind> {
        Some(&self.kind.as_ref()?.served)
    }

    /// The kind's name in messages.
    pub(crate) fn label(&self) -> String {
        self.served()
            .map_or_else(|| self.name.to_string(), ServedKind::to_string)
    }

    pub(crate) fn is_namespaced(&self) -> bool {
        self.served().is_none_or(|served| served.namespaced)
    }

    pub(crate) fn inherits_default_labels(&self) -> bool {
        self.inherits_default_labels
    }

    /// Whether a kind of a config is this informer's, in whatever version.
    pub(crate) fn is_for(&self, name: &KindName, served: Option<&ServedKind>) -> bool {
        self.name.is_one_kind_with(self.served(), (name, served))
    }

    pub(super) fn is_closed(&self) -> bool {
        matches!(self.presence, Presence::Closed)
    }

    /// Whether this replica holds only a share of the kind's namespaces.
    pub(crate) fn is_shared_out(&self) -> bool {
        self.share.is_some()
    }

    /// Whether the replica lacks some or all of the namespaces that fall to it.
    pub(super) fn awaits_share(&self) -> bool {
        self.share.as_ref().is_some_and(|share| !share.is_whole())
    }

    /// The only namespaces that a cluster-wide feed needs, if they are a share; else none.
    pub(super) fn share_of(&self, feed: FeedId) -> Vec<Arc<str>> {
        let is_cluster_wide = self
            .routing
            .key(feed)
            .is_some_and(|k| k.namespace.is_none());
        let takes_all = self.routing.other().route_of(feed).is_some();
        if !(self.is_shared_out() && is_cluster_wide) || takes_all {
            return Vec::new();
        }
        let slots = self.routing.slots();
        let routed = slots.filter(|(_, slot)| slot.route_of(feed).is_some());
        routed.filter_map(|(name, _)| name.cloned()).collect()
    }

    /// Whether every namespace in scope is known, and has synced.
    pub(crate) fn has_synced(&self) -> bool {
        matches!(self.presence, Presence::Served)
            && self.undecided.is_none()
            && !self.awaits_share()
            && self.routing.serves_all()
    }

    /// Whether some namespace is in scope for which `is_among` holds. `None` stands for all that
    /// have no branch of their own.
    pub(crate) fn covers_any(&self, is_among: impl Fn(Option<&Arc<str>>) -> bool) -> bool {
        let mut slots = self.routing.slots();
        slots.any(|(name, slot)| slot.planned && slot.wanted.is_some() && is_among(name))
    }

    pub(crate) fn origins_in_use(&self) -> impl Iterator<Item = usize> {
        self.feeds.values().map(|feed| feed.key.origin)
    }

    pub(crate) fn has_own_branch(&self, namespace: &str) -> bool {
        let (name, slot) = self.routing.find(namespace);
        // A namespace of a sharded catch-all has a slot too.
        let is_apart = |route| !self.is_shared_out() || self.feed(route).key.namespace.is_some();
        name.is_some() && slot.planned && slot.wanted.as_ref().is_some_and(is_apart)
    }

    /// The namespaces that the plan treats unlike all others.
    pub(crate) fn named_namespaces(&self) -> impl Iterator<Item = &str> {
        self.routing.slots().filter_map(|(name, _)| Some(&**name?))
    }

    /// The namespace whose slot serves all of the span, which is empty for a cluster-scoped kind.
    /// `None` if the span goes through every slot.
    #[inline]
    pub(super) fn one_namespace<'a>(&self, span: Span<'a>) -> Option<&'a str> {
        match span {
            _ if !self.is_namespaced() => Some(""),
            Span::Namespace(name) => Some(name),
            Span::All => None,
        }
    }

    /// The slots in scope that a read of the span goes by.
    pub(super) fn slots_in(&self, span: Span<'_>) -> impl Iterator<Item = &Slot> + use<'_> {
        let slots = match self.one_namespace(span) {
            None => Either::Left(self.routing.slots().map(|(_, slot)| slot)),
            Some(name) => Either::Right(std::iter::once(self.routing.slot(name))),
        };
        slots.filter(|slot| slot.wanted.is_some())
    }

    /// Whether no feed that is in touch with its server brings the slot's objects.
    pub(super) fn is_stale(&self, slot: &Slot) -> bool {
        let is_troubled = |route| self.feed(route).status(|status| status.trouble.is_some());
        slot.lapsed || slot.served.as_ref().is_none_or(is_troubled)
    }

    /// The feed that serves a namespace, and the one that is about to.
    pub(super) fn feeds_of(&self, namespace: &str) -> impl Iterator<Item = &Arc<Feed>> {
        let slot = self.routing.slot(namespace);
        let served = slot.served.as_ref().map(|route| route.feed);
        (served.into_iter().chain(slot.successor())).map(|id| &self.feeds[&id])
    }

    pub(crate) fn slots(&self) -> usize {
        self.routing.len()
    }
}
