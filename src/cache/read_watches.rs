//! Opens what a read needs and the config lacks: a whole kind, or a watch for one name or selector.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::Duration,
};

use kube::core::ApiResource;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::Cache;
use crate::{
    config::{Kind, KindConfig, Purpose, Rule},
    error::Failure,
    informer::{Extent, Held, Informer, InformerState, branches, first_list},
    read::tracking::{Selection, Wanted},
    store::Sweeps,
    syntax::{
        key::Span,
        kind::{KindName, ServedKind},
    },
    transport::{Cooldown, discover},
};

/// For how long a refusal or what discovery has found holds.
const LONG: Duration = Duration::from_secs(10 * 60);
/// A kind that the server lacks is looked for again after this long, since it may be installed later.
const MISSING: Duration = Duration::from_secs(60);
/// What has failed by chance is tried again sooner, but not for every read.
const BRIEF: Duration = Duration::from_secs(2);
/// After this many refusals in a row, no watch of the kind is tried for a while.
const MOST_REFUSALS: u32 = 16;

#[derive(Default)]
struct ReadWatches {
    tries: HashMap<Wanted, Try>,
    sweeps: Sweeps,
    /// For each kind and client, its refusals in a row, and the pause that they have led to.
    refusals: HashMap<(ApiResource, usize), (u32, Cooldown)>,
}

enum Try {
    Opened(Weak<Informer>),
    Failed(Cooldown),
}

/// What discovery has said of a kind, and for how long that holds.
type Discovered = Arc<tokio::sync::Mutex<(Option<ServedKind>, Cooldown)>>;

impl ReadWatches {
    /// The watch that is open, if any. It fails if none is to be opened now.
    fn look(&self, wanted: &Wanted) -> Result<Option<Held>, ()> {
        let now = Instant::now();
        let held = |informer: Arc<Informer>| informer.hold().map(|hold| (informer, hold));
        let open = match self.tries.get(wanted) {
            Some(Try::Failed(pause)) if pause.is_on(now) => return Err(()),
            Some(Try::Opened(informer)) => informer.upgrade().and_then(held),
            _ => None,
        };
        let refusals = self.refusals.get(&asker(wanted));
        match open.is_none() && refusals.is_some_and(|(_, pause)| pause.is_on(now)) {
            true => Err(()),
            false => Ok(open),
        }
    }

    /// The watches of lists that may have the object of a get.
    fn lists_around(&self, wanted: &Wanted) -> Vec<Arc<Informer>> {
        let is_around = |list: &Wanted| {
            matches!(list.selection, Selection::Matching(..))
                && (list.namespace.is_empty() || list.namespace == wanted.namespace)
                && (list.origin, &list.kind) == (wanted.origin, &wanted.kind)
        };
        let lists = self.tries.iter().filter_map(|(list, own)| match own {
            Try::Opened(informer) if is_around(list) => informer.upgrade(),
            _ => None,
        });
        lists.collect()
    }

    fn note(&mut self, wanted: &Wanted, new: Try) {
        if self.sweeps.is_due(self.tries.len()) {
            self.tries.retain(|_, own| match own {
                Try::Opened(informer) => informer.strong_count() > 0,
                Try::Failed(pause) => pause.is_on(Instant::now()),
            });
            self.tries.shrink_to_fit();
            self.sweeps.note_done(self.tries.len());
        }
        self.tries.insert(wanted.clone(), new);
    }

    fn note_failure(&mut self, wanted: &Wanted, failure: &Failure) {
        // Many reads may have waited for one watch.
        if matches!(self.tries.get(wanted), Some(Try::Failed(pause)) if pause.is_on(Instant::now()))
        {
            return;
        }
        let is_refusal = is_refusal(failure);
        let pause = Cooldown::until(Instant::now() + if is_refusal { LONG } else { BRIEF });
        self.note(wanted, Try::Failed(pause));
        if is_refusal {
            let (count, of_kind) = self.refusals.entry(asker(wanted)).or_default();
            *count += 1;
            if count.is_multiple_of(MOST_REFUSALS) {
                *of_kind = pause;
            }
        }
    }
}

fn asker(wanted: &Wanted) -> (ApiResource, usize) {
    (wanted.kind.resource.clone(), wanted.origin)
}

fn is_refusal(failure: &Failure) -> bool {
    !failure.may_pass() && failure.code().is_some()
}

fn kind_for(wanted: &Wanted) -> KindConfig {
    let rule = match &wanted.selection {
        Selection::Name(name) => Rule::new().names([name]),
        Selection::Matching(labels, fields) => {
            Rule::new().labels(labels).fields(fields).on_demand()
        }
    };
    let kind = Kind::named(&wanted.kind.resource).optional();
    match &*wanted.namespace {
        "" => kind.rule(rule).0,
        namespace => kind.namespace(namespace, rule).0,
    }
}

impl Cache {
    /// The kind with this group, version and plural, if the server has it and it can be watched.
    pub(crate) async fn watchable_kind(
        &self,
        [group, version, plural]: [&str; 3],
    ) -> Option<ServedKind> {
        let is_it = |kind: &ServedKind| {
            kind.watchable && (&*kind.resource.group, &*kind.resource.version) == (group, version)
        };
        let cached = self.informer_at((group, plural));
        let cached = cached.and_then(|kind| kind.read(|state| state.served().cloned()));
        if let Some(kind) = cached.filter(is_it) {
            return Some(kind);
        }
        let name = match group {
            "" => plural.to_owned(),
            group => [plural, version, group].join("."),
        };
        let discovered = {
            let all = self.extension::<Mutex<HashMap<String, Discovered>>>();
            let mut all = all.lock();
            if !all.contains_key(&name) {
                all.retain(|_, own| {
                    own.try_lock()
                        .map_or(true, |own| own.1.is_on(Instant::now()))
                });
            }
            all.entry(name.clone()).or_default().clone()
        };
        let mut discovered = discovered.lock().await;
        if !discovered.1.is_on(Instant::now()) {
            let sought = [(KindName::from(name), true)];
            let (kind, pause) = match discover(self.client(), self.limits(), &sought).await.pop() {
                Some(Ok(Some(kind))) => (Some(kind), LONG),
                Some(Ok(None)) => (None, MISSING),
                _ => (None, BRIEF),
            };
            *discovered = (kind, Cooldown::until(Instant::now() + pause));
        }
        discovered.0.clone().filter(is_it)
    }

    /// Caches a kind on demand under the default rules, for as long as it is read.
    pub(crate) async fn open_for_reads(&self, kind: ServedKind) -> Option<Held> {
        let config = Kind::named(&kind.resource)
            .optional()
            .rule(Rule::new().on_demand());
        let opened = self.supervisor().open(config.0, Some(kind), Purpose::Kind);
        opened.await.ok()?
    }

    /// The watch for one read, which has synced unless that takes long. It is `None` if the server
    /// does not allow it, or there are too many.
    pub(crate) async fn watch_for_read(&self, wanted: &Wanted) -> Option<Held> {
        let watches = self.extension::<Mutex<ReadWatches>>();
        // A get of what was listed needs no second watch, which could also be behind the first.
        if let Selection::Name(name) = &wanted.selection {
            let span = Span::of(&wanted.namespace);
            let has_it = |state: &_| matches!(Extent::new(state, span).get(name), Ok(Some(_)));
            let lists = watches.lock().lists_around(wanted);
            let mut lists = lists.into_iter().filter(|list| list.read(has_it));
            if let Some(held) = lists.find_map(|list| list.hold().map(|hold| (list, hold))) {
                return Some(held);
            }
        }
        let known = watches.lock().look(wanted).ok()?;
        let (informer, hold) = match known {
            Some(known) => known,
            None if !self.may_watch(wanted) => return None,
            None => {
                let (kind, origin) = (Some(wanted.kind.clone()), wanted.origin);
                let opened =
                    (self.supervisor()).open(kind_for(wanted), kind, Purpose::Read { origin });
                let held = opened.await.ok()??;
                watches
                    .lock()
                    .note(wanted, Try::Opened(Arc::downgrade(&held.0)));
                held
            }
        };
        let had_synced = informer.read(InformerState::has_synced);
        first_list(&informer, Span::of(&wanted.namespace)).await;
        let has_synced = informer.read(InformerState::has_synced);
        // The right to list does not imply that to watch.
        let mut failures = branches(&informer)
            .into_iter()
            .filter_map(|branch| branch.failure);
        let Some(failure) = failures.find(|own| !has_synced || own.code() == Some(403)) else {
            if !had_synced && has_synced {
                watches.lock().refusals.remove(&asker(wanted));
            }
            return Some((informer, hold));
        };
        watches.lock().note_failure(wanted, &failure);
        drop(hold);
        informer.close_if_unused();
        None
    }

    /// A watch across namespaces would go against `narrowTo`, and may need several clients.
    fn may_watch(&self, wanted: &Wanted) -> bool {
        let is_narrowed = || {
            self.supervisor()
                .inputs
                .lock()
                .planner
                .config()
                .narrow_to
                .is_some()
        };
        wanted.kind.has_scope_of(&wanted.namespace)
            || wanted.namespace.is_empty()
                && matches!(wanted.selection, Selection::Matching(..))
                && !(is_narrowed() || self.has_targets())
    }
}
