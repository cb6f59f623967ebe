//! Has a kind that is on demand cached whole, once a controller needs each of its objects.

use std::{cell::Cell, sync::Arc};

use tokio::task::JoinHandle;

use crate::{
    Cache,
    cache::hooks::{Informer, InformerState},
};

#[derive(Default)]
pub(super) struct WholeObjects(Cell<Option<JoinHandle<()>>>);

impl WholeObjects {
    /// The list that follows makes an event for each object.
    pub(super) fn ask_for(&self, kind: &Arc<Informer>) {
        let under_way = self.0.take().filter(|task| !task.is_finished());
        self.0.set(under_way.or_else(|| {
            let cache = Cache::of(kind)?;
            tracing::info!(
                kind = kind.read(InformerState::label),
                "a controller reconciles or maps each object of this kind, so it is cached whole, and not on demand"
            );
            let change = cache.supervisor().clone().make_whole(kind.clone());
            Some(cache.runtime().spawn(change))
        }));
    }
}
