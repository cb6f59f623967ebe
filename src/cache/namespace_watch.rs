//! Follows the labels of Namespaces, for configs that select by them.

use std::{
    collections::BTreeMap,
    future::poll_fn,
    sync::{Arc, Weak},
    task::{Context, Poll, Waker},
    time::Duration,
};

use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, core::ApiResource};
use tokio::task::AbortHandle;

use super::supervisor::Supervisor;
use crate::{
    error::Result,
    failure::Failure,
    informer::{Informer, Presence},
    kind::ServedKind,
    plan::{Config, Kind, Plan, Rule},
    store::{Delta, Header, Queue},
    transport::{Endpoint, Limits, ListFilter},
};

/// After a new plan, further changes are collected for this long.
const BATCH: Duration = Duration::from_millis(50);

type Labels = BTreeMap<String, BTreeMap<String, String>>;

/// One metadata watch of Namespaces. It ends when this is dropped.
pub(super) struct NamespaceWatch {
    pub(super) informer: Arc<Informer>,
    task: AbortHandle,
}

fn owned<'a>(labels: impl Iterator<Item = (&'a str, &'a str)>) -> BTreeMap<String, String> {
    labels
        .map(|(key, value)| (key.to_owned(), value.to_owned()))
        .collect()
}

impl NamespaceWatch {
    pub(super) fn start(supervisor: &Arc<Supervisor>) -> Result<Self> {
        // The store has an object's labels whatever is kept of its text.
        let rule = Rule::new().metadata_only().keep(["/metadata/name"]);
        let config = Config::new().kind(Kind::<Namespace>::new().rule(rule));
        let resource = ApiResource::erase::<Namespace>(&());
        let served = ServedKind {
            resource,
            namespaced: false,
            aliases: Vec::new(),
        };
        let plan = Plan::new(&config, &[Some(served)], None)?;
        let informer = Informer::new(&supervisor.context, &plan.kinds()[0]);
        let follow = replan_on_change(informer.subscribe(), Arc::downgrade(supervisor));
        informer.follow(&plan.kinds()[0], None);
        Ok(Self {
            informer,
            task: supervisor.context.runtime.spawn(follow).abort_handle(),
        })
    }

    /// `None` until the Namespaces have synced.
    pub(super) fn labels(&self) -> Option<Labels> {
        let state = self.informer.state.read();
        let all = state
            .table
            .objects()
            .iter()
            .map(|entry| (entry.name().to_owned(), owned(entry.labels())));
        state.is_complete().then(|| all.collect())
    }
}

impl Drop for NamespaceWatch {
    fn drop(&mut self) {
        self.task.abort();
        self.informer.empty(Presence::Closed);
    }
}

async fn replan_on_change(queue: Arc<Queue>, supervisor: Weak<Supervisor>) {
    let matters =
        |change| !matches!(change, Delta::Updated(old, new) if old.labels().eq(new.labels()));
    while let Some(change) = poll_fn(|context| queue.poll(context)).await {
        let mut changed = matters(change);
        while let Poll::Ready(Some(change)) = queue.poll(&Context::from_waker(Waker::noop())) {
            changed |= matters(change);
        }
        if changed {
            supervisor
                .upgrade()
                .inspect(|supervisor| supervisor.replan(None));
            tokio::time::sleep(BATCH).await;
        }
    }
}

/// The labels of all Namespaces, from one list.
pub(super) async fn list_once(client: &Client, limits: &Limits) -> Result<Labels, Failure> {
    let resource = ApiResource::erase::<Namespace>(&());
    let endpoint = Endpoint::new(client, &Arc::new(limits.clone()), &resource, None, true);
    let (everything, mut labels) = (ListFilter::default(), Labels::new());
    let mut list = endpoint.list(&everything, None, true);
    while let Some(raw) = list.next().await? {
        labels.extend(Header::read(&raw.json).map(|header| {
            let pairs = header.labels.iter().map(|(key, value)| (&**key, &**value));
            (header.name.to_string(), owned(pairs))
        }));
    }
    Ok(labels)
}
