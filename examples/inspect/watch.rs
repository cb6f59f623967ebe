//! `watch`.

use std::{collections::HashMap, pin::pin, sync::OnceLock, time::Duration};

use futures::{FutureExt, Stream, StreamExt};
use kube::core::DynamicObject;
use kube_cache::{Cache, Event, Events, Reader, Scope, State};
use serde_json::Value;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    exit::Exit,
    output,
    replicas::{ReplicaFlags, show_role},
    setup::{Setup, settled, with_progress},
};

/// How long a signal waits for a line that is stuck in a full pipe.
const LAST_LINE: Duration = Duration::from_secs(1);
/// How long the program waits to release its Lease as it ends.
const RELEASE: Duration = Duration::from_secs(3);

/// For the handlers of signals, which start before it.
static CACHE: OnceLock<Cache> = OnceLock::new();

#[derive(clap::Args)]
pub struct Watch {
    /// As kubectl names it
    kind: String,
    /// Print only Ready and Health lines
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    replicas: ReplicaFlags,
}

impl Watch {
    pub async fn run(self, setup: &Setup) -> Result<(), Exit> {
        let outcome = self.watch(&self.replicas.add_to(setup)).await;
        leave().await;
        outcome
    }

    async fn watch(&self, setup: &Setup) -> Result<(), Exit> {
        // Before anything slow, since these would otherwise kill the process.
        let (hangups, relists) = (
            signal(SignalKind::hangup())?,
            signal(SignalKind::user_defined1())?,
        );
        for kind in [SignalKind::interrupt(), SignalKind::terminate()] {
            tokio::spawn(exit_on(signal(kind)?));
        }
        let cache = setup.start().await?;
        tokio::spawn(show_role(CACHE.get_or_init(|| cache.clone()).clone()));
        let reader = cache.dynamic(&self.kind)?;
        let events = (!self.quiet).then(|| reader.subscribe());
        tokio::spawn(reload_on(hangups, setup.clone(), cache.clone()));
        tokio::spawn(relist_on(relists, reader.clone()));
        let ready = with_progress(&cache, settled(|| reader.ready()));
        print_lines(&reader, events, cache.health_changes(), ready).await
    }
}

async fn print_lines(
    reader: &Reader<DynamicObject>,
    mut events: Option<Events<DynamicObject>>,
    mut health_changes: impl Stream + Unpin,
    ready: impl Future<Output = ()>,
) -> Result<(), Exit> {
    let (mut ready, mut is_ready, mut shown) = (pin!(ready), false, HashMap::new());
    loop {
        tokio::select! {
            Some(event) = async { events.as_mut()?.next().await } => print_event(&event)?,
            _ = health_changes.next() => print_health(reader, &mut shown)?,
            () = &mut ready, if !is_ready => {
                while let Some(event) = events.as_mut().and_then(waiting) {
                    print_event(&event)?;
                }
                print_health(reader, &mut shown)?;
                output::line(r#"{"type":"Ready"}"#)?;
                is_ready = true;
            }
        }
    }
}

fn print_event(event: &Event<DynamicObject>) -> Result<(), Exit> {
    let (kind, object) = match event {
        Event::Added(object) => ("Added", object),
        Event::Updated { new, .. } => ("Updated", new),
        Event::Deleted(object) => ("Deleted", object),
        Event::Dropped(object) => ("Dropped", object),
        Event::Resync(object) => ("Resync", object),
        _ => return Ok(()),
    };
    match output::json(object) {
        Ok(json) => output::line(
            [
                format!(r#"{{"type":"{kind}","object":"#).as_bytes(),
                &json,
                b"}",
            ]
            .concat(),
        ),
        Err(error) => {
            eprintln!("error: {error}");
            Ok(())
        }
    }
}

/// Prints the branches whose line differs from the one `shown` last.
fn print_health(
    reader: &Reader<DynamicObject>,
    shown: &mut HashMap<Scope, String>,
) -> Result<(), Exit> {
    let mut earlier = std::mem::take(shown);
    for branch in reader.health() {
        let before = earlier.remove(&branch.scope).unwrap_or_default();
        let reason = match (branch.state, &branch.failure) {
            (State::Syncing, _) => {
                shown.insert(branch.scope, before);
                continue;
            }
            (_, Some(failure)) => failure.to_string(),
            (State::Waiting, None) => format!("{} is not installed", branch.kind),
            (_, None) => "synced".to_owned(),
        };
        let (namespace, reason) = (Value::from(branch.scope.namespace()), Value::from(reason));
        let state = branch.state;
        let line = format!(
            r#"{{"type":"Health","namespace":{namespace},"state":"{state}","reason":{reason}}}"#
        );
        if line != before {
            output::line(&line)?;
        }
        shown.insert(branch.scope, line);
    }
    Ok(())
}

async fn leave() {
    if let Some(cache) = CACHE.get()
        && !matches!(
            tokio::time::timeout(RELEASE, cache.leave()).await,
            Ok(Ok(()))
        )
    {
        eprintln!("The Lease was not released, so the other replicas wait until it expires.");
    }
}

async fn exit_on(mut signal: Signal) {
    signal.recv().await;
    leave().await;
    let between_lines = tokio::task::spawn_blocking(|| {
        let _stdout = std::io::stdout().lock();
        std::process::exit(0)
    });
    let _ = tokio::time::timeout(LAST_LINE, between_lines).await;
    std::process::exit(0);
}

async fn reload_on(mut signal: Signal, setup: Setup, cache: Cache) {
    while signal.recv().await.is_some() {
        match async { cache.reconfigure(setup.config()?).await }.await {
            Ok(()) => eprintln!("The config was read again."),
            Err(error) => eprintln!("error: the config stays as it was: {error}"),
        }
    }
}

async fn relist_on(mut signal: Signal, reader: Reader<DynamicObject>) {
    while signal.recv().await.is_some() {
        match reader.refresh(None).await {
            Ok(()) => eprintln!("Relisted."),
            Err(error) => eprintln!("error: {error}"),
        }
    }
}

/// The next event, if one is waiting. `unconstrained` keeps tokio from pausing a long backlog.
fn waiting<K>(events: &mut Events<K>) -> Option<Event<K>> {
    tokio::task::unconstrained(events.next()).now_or_never()?
}
