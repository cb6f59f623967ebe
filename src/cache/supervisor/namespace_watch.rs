//! Follows the labels of Namespaces, for configs that select by them.

use std::{
    collections::{BTreeMap, BTreeSet},
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Context, Poll},
};

use k8s_openapi::api::core::v1::Namespace;
use parking_lot::Mutex;
use tokio::task::{AbortHandle, JoinSet};

use super::{Supervisor, departure::find_deletions};
use crate::{
    cache::namespace_list::{owned, served_namespaces},
    config::{Config, Kind, Labels, Rule},
    error::Failure,
    informer::{Informer, follow_plan},
    plan::{NamespaceLabels, Planner},
    store::{Delta, Entry, Queue},
    syntax::kind::KindName,
};

/// One metadata watch of Namespaces. It ends when this is dropped.
pub(in crate::cache) struct NamespaceWatch {
    pub(in crate::cache) informer: Arc<Informer>,
    known: Arc<Mutex<Known>>,
    task: AbortHandle,
}

/// The Namespaces that the plan goes by.
struct Known {
    queue: Arc<Queue>,
    namespaces: BTreeMap<Arc<str>, Arc<Entry>>,
    has_synced: bool,
    /// Those that were deleted and still count, each with the one that has its name now, if any.
    departing: BTreeMap<Arc<str>, Option<Arc<Entry>>>,
    news: News,
}

/// What the supervisor has not acted on yet.
#[derive(Default, PartialEq)]
struct News {
    has_synced: bool,
    relabelled: BTreeSet<Arc<str>>,
    deleted: Vec<Arc<str>>,
}

/// The Namespaces at one moment.
pub(in crate::cache) struct Snapshot(Vec<Arc<Entry>>);

impl Snapshot {
    pub(in crate::cache) fn len(&self) -> usize {
        self.0.len()
    }

    pub(in crate::cache) fn labels(&self) -> NamespaceLabels {
        let labelled = |entry: &Arc<Entry>| (entry.name().to_owned(), owned(entry.labels()));
        self.0.iter().map(labelled).collect()
    }
}

impl NamespaceWatch {
    pub(in crate::cache) async fn start(supervisor: &Arc<Supervisor>) -> Result<Self, Failure> {
        // The store has an object's labels whatever is kept of its text.
        let rule = Rule::new().metadata_only().keep(["/metadata/name"]);
        let config = Config::new().kind(Kind::<Namespace>::new().rule(rule));
        let served = served_namespaces();
        let informer = Informer::new(
            &supervisor.context,
            None,
            &KindName::of::<Namespace>(),
            Some(&served),
            None,
        );
        let known = Arc::new(Mutex::new(Known {
            queue: informer.subscribe(),
            namespaces: BTreeMap::new(),
            has_synced: false,
            departing: BTreeMap::new(),
            news: News::default(),
        }));
        let task = supervisor
            .context
            .runtime
            .spawn(report(known.clone(), Arc::downgrade(supervisor)));
        let watch = Self {
            informer,
            known,
            task: task.abort_handle(),
        };
        let plan = move || Planner::new(config, &[Some(served)]).plan_kind(0, None);
        follow_plan(&watch.informer, plan, 0, None, None).await?;
        Ok(watch)
    }

    /// `None` until the Namespaces have synced.
    pub(in crate::cache) fn snapshot(&self) -> Option<Snapshot> {
        let mut known = self.known.lock();
        while let Some(delta) = known.queue.pop() {
            known.take(delta);
        }
        known
            .has_synced
            .then(|| Snapshot(known.namespaces.values().cloned().collect()))
    }

    /// `None` if there is no such Namespace.
    pub(in crate::cache) fn labels_of(&self, name: &str) -> Option<Labels> {
        Some(owned(self.known.lock().namespaces.get(name)?.labels()))
    }
}

impl Drop for NamespaceWatch {
    fn drop(&mut self) {
        self.task.abort();
        self.informer.close();
    }
}

impl Known {
    fn take(&mut self, delta: Delta) {
        let (entry, exists) = match delta {
            Delta::Added(entry) | Delta::Listed(entry) | Delta::Updated(_, entry) => (entry, true),
            Delta::Deleted(entry) | Delta::Dropped(entry) => (entry, false),
            Delta::Resync(_) => return,
            Delta::Synced => {
                (self.has_synced, self.news.has_synced) = (true, true);
                return;
            }
        };
        let name: Arc<str> = entry.name().into();
        let entry = exists.then_some(entry);
        if let Some(successor) = self.departing.get_mut(&name) {
            *successor = entry;
        } else if exists {
            self.set(name, entry);
        } else {
            self.departing.insert(name.clone(), None);
            self.news.deleted.push(name);
        }
    }

    fn set(&mut self, name: Arc<str>, entry: Option<Arc<Entry>>) {
        let old = match &entry {
            Some(entry) => self.namespaces.insert(name.clone(), entry.clone()),
            None => self.namespaces.remove(&name),
        };
        let is_same = old
            .zip(entry)
            .is_some_and(|(old, new)| old.labels().eq(new.labels()));
        if self.has_synced && !is_same {
            self.news.relabelled.insert(name);
        }
    }

    fn poll_news(&mut self, context: &Context<'_>) -> Poll<News> {
        while let Poll::Ready(Some(delta)) = self.queue.poll(context) {
            self.take(delta);
        }
        if self.news == News::default() {
            return Poll::Pending;
        }
        Poll::Ready(std::mem::take(&mut self.news))
    }
}

/// Tells the supervisor of each change.
async fn report(known: Arc<Mutex<Known>>, supervisor: Weak<Supervisor>) {
    // Tasks of their own, since this one may wait for a turn that a departure is ahead of it for.
    let mut departures = JoinSet::new();
    loop {
        let news = poll_fn(|context| {
            while let Poll::Ready(Some(Ok(name))) = departures.poll_join_next(context) {
                let mut known = known.lock();
                let successor = known.departing.remove(&name).flatten();
                known.set(name, successor);
            }
            known.lock().poll_news(context)
        });
        let news = news.await;
        let Some(supervisor) = supervisor.upgrade() else {
            return;
        };
        for name in news.deleted {
            departures.spawn(find_deletions(supervisor.selecting(), name));
        }
        if news.has_synced {
            supervisor.decide_selections().await;
        }
        for name in news.relabelled {
            supervisor.follow_labels(name).await;
            tokio::task::coop::consume_budget().await;
        }
    }
}
