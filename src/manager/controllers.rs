//! The tasks of the running controllers.

use std::{collections::HashMap, fmt::Display, pin::pin};

use futures::{Stream, StreamExt};
use kube::Resource;
use tokio::{
    sync::watch,
    task::{Id, JoinSet},
};

use super::error::Error;
use crate::controller::{Action, ObjectRef};

#[derive(Default)]
pub(super) struct Controllers {
    tasks: JoinSet<()>,
    names: HashMap<Id, String>,
    stop: watch::Sender<bool>,
}

impl Controllers {
    /// A name that no controller has yet.
    pub(super) fn name_for(&self, plural: &str) -> String {
        let (mut name, mut number) = (plural.to_owned(), 1);
        while self.names.values().any(|taken| *taken == name) {
            number += 1;
            name = format!("{plural}-{number}");
        }
        name
    }

    /// Completes when the controllers are to drain.
    pub(super) fn stopping(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.wait_for(|stop| *stop).await) }
    }

    /// Runs a controller, and logs its results.
    pub(super) fn spawn<K: Resource, E: Display>(
        &mut self,
        name: String,
        results: impl Stream<Item = Result<(ObjectRef<K>, Action), E>> + Send + 'static,
    ) {
        let controller = name.clone();
        let task = self.tasks.spawn(async move {
            let mut results = pin!(results);
            while let Some(result) = results.next().await {
                match result {
                    Ok((object, _)) => {
                        let (namespace, name) = (object.namespace, object.name);
                        tracing::debug!(controller, namespace, name, "reconciled");
                    }
                    Err(error) => tracing::warn!(controller, "{error}"),
                }
            }
        });
        self.names.insert(task.id(), name);
    }

    /// It never returns if there are no controllers.
    pub(super) async fn first_to_end(&mut self) -> Error {
        let id = match self.tasks.join_next_with_id().await {
            Some(Ok((id, ()))) => id,
            Some(Err(panic)) => panic.id(),
            None => std::future::pending().await,
        };
        let controller = self.names.remove(&id).unwrap_or_default();
        Error::Ended { controller }
    }

    pub(super) async fn drain(&mut self) {
        self.stop.send_replace(true);
        while self.tasks.join_next().await.is_some() {}
    }

    pub(super) async fn abort(&mut self) {
        self.tasks.shutdown().await;
    }
}
