//! Replays objects to subscribers, for branches that have a resync period.

use std::{sync::Arc, time::Duration};

use super::{Informer, InformerState};

/// Keeps one task running for each period that some branch has.
pub(super) fn schedule_resyncs(state: &mut InformerState, informer: &Arc<Informer>) {
    if state
        .routing
        .resync_periods()
        .eq(state.resyncs.keys().copied())
    {
        return;
    }
    let mut running = std::mem::take(&mut state.resyncs);
    for period in state.routing.resync_periods() {
        let start = || {
            informer
                .context()
                .runtime
                .spawn(resync(informer.clone(), period))
                .abort_handle()
        };
        state
            .resyncs
            .insert(period, running.remove(&period).unwrap_or_else(start));
    }
    running.values().for_each(|task| task.abort());
}

async fn resync(informer: Arc<Informer>, period: Duration) {
    loop {
        // Up to a tenth more, so that kinds and replicas drift apart.
        tokio::time::sleep(period.saturating_add((period / 10).mul_f64(fastrand::f64()))).await;
        let turn = informer.turn().await;
        let objects = informer.read(|state| state.table.objects().len());
        let replay = turn.run(objects, async move |turn| {
            let (due, queues) = turn.informer.read(|state| {
                let all = state.table.objects().namespaces();
                let due =
                    all.filter(|(name, _)| state.routing.slot(name).periods.resync == Some(period));
                let due: Vec<_> = due.map(|(_, objects)| objects.clone()).collect();
                (due, state.table.queues())
            });
            let entries: Vec<_> = due
                .iter()
                .flat_map(|objects| objects.iter())
                .cloned()
                .collect();
            queues.iter().for_each(|queue| queue.resync(&entries));
        });
        // It fails only as the runtime shuts down.
        drop(replay.await);
    }
}
