//! Relists on a user's request.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;

use super::{Informer, InformerState};
use crate::{
    error::{Error, Failure, Result},
    feed::RefreshAnswer,
};

impl Informer {
    /// Relists one namespace or all, and returns when readers see the result.
    pub(crate) async fn refresh(&self, namespace: Option<&str>) -> Result<()> {
        loop {
            let answers = join_all(self.read(|state| state.ask_to_refresh(namespace))?).await;
            if let Some(failure) = answers.iter().flatten().find_map(|done| done.clone().err()) {
                let action = format!("refresh {}", self.read(InformerState::label));
                let failure = self.read(|state| state.of_refresh(namespace, failure));
                return Err(Error::Request { action, failure });
            }
            // A feed that was replaced meanwhile gives no answer.
            if answers.iter().all(Result::is_ok) {
                return Ok(());
            }
        }
    }
}

impl InformerState {
    /// A feed that several namespaces share may answer the refresh of one with a failure of another.
    fn of_refresh(&self, namespace: Option<&str>, failure: Failure) -> Failure {
        match namespace.map(|name| &self.routing.slot(name).wanted) {
            None => failure,
            Some(Some(route)) => self.for_one(route, failure),
            Some(None) => failure.redacted(|| format!("list {}", self.label())),
        }
    }

    fn ask_to_refresh(&self, namespace: Option<&str>) -> Result<Vec<RefreshAnswer>> {
        self.check_presence()?;
        let namespace = namespace.filter(|_| self.is_namespaced());
        let routes: Vec<_> = match namespace {
            None => self
                .routing
                .slots()
                .filter_map(|(_, slot)| slot.wanted.as_ref())
                .collect(),
            Some(name) => {
                let route = self.routing.slot(name).wanted.as_ref();
                vec![route.ok_or_else(|| self.uncovered(name))?]
            }
        };
        let mut asked = BTreeSet::new();
        let routes = routes.into_iter().filter(|route| asked.insert(route.feed));
        Ok(routes
            .map(|route| self.feed(route).refresh(namespace.map(Arc::from)))
            .collect())
    }
}
