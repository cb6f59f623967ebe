//! Relists on a user's request.

use std::{collections::BTreeSet, sync::Arc};

use futures::future::join_all;

use super::{Informer, InformerState, bodies, branches::for_one};
use crate::{
    error::{Error, Failure, Result},
    feed::RefreshAnswer,
    syntax::key::Span,
};

/// Relists one namespace or all, and returns when readers see the result.
pub(crate) async fn refresh(informer: &Informer, namespace: Option<&str>) -> Result<()> {
    // A list of metadata would not show that a version has come to stand for other content.
    bodies::forget(informer);
    loop {
        let answers = join_all(informer.read(|state| ask_to_refresh(state, namespace))?).await;
        if let Some(failure) = answers.iter().flatten().find_map(|done| done.clone().err()) {
            let action = format!("refresh {}", informer.read(InformerState::label));
            let failure = informer.read(|state| of_refresh(state, namespace, failure));
            return Err(Error::Request { action, failure });
        }
        // A feed that was replaced meanwhile gives no answer.
        if answers.iter().all(Result::is_ok) {
            return Ok(());
        }
    }
}

/// A feed that several namespaces share may answer the refresh of one with a failure of another.
fn of_refresh(state: &InformerState, namespace: Option<&str>, failure: Failure) -> Failure {
    match namespace.map(|name| &state.routing.slot(name).wanted) {
        None => failure,
        Some(Some(route)) => for_one(state, route, failure),
        Some(None) => failure.redacted(|| format!("list {}", state.label())),
    }
}

fn ask_to_refresh(state: &InformerState, namespace: Option<&str>) -> Result<Vec<RefreshAnswer>> {
    state.check_kind()?;
    let namespace = namespace.filter(|_| state.is_namespaced());
    let routes: Vec<_> = match namespace {
        None => state
            .routing
            .slots()
            .filter_map(|(_, slot)| slot.wanted.as_ref())
            .collect(),
        Some(name) => {
            let route = state.routing.slot(name).wanted.as_ref();
            if route.is_none() {
                state.check(Span::Namespace(name))?;
            }
            Vec::from_iter(route)
        }
    };
    let mut asked = BTreeSet::new();
    let routes = routes.into_iter().filter(|route| asked.insert(route.feed));
    Ok(routes
        .map(|route| state.feed(route).refresh(namespace.map(Arc::from)))
        .collect())
}
