//! `stats`.

use kube_cache::{BranchHealth, State};

use crate::{
    exit::Exit,
    output,
    setup::{Setup, settled},
};

pub async fn run(setup: &Setup) -> Result<(), Exit> {
    let cache = setup.start().await?;
    setup.wait(&cache, settled(|| cache.ready())).await;
    let branches = cache.health().branches;

    let mut rows = vec![["KIND", "SCOPE", "STATE", "OBJECTS", "HELD", "AS JSON"].map(String::from)];
    for branch in &branches {
        let names = [
            branch.kind.clone(),
            branch.scope.to_string(),
            branch.state.to_string(),
        ];
        rows.push(row(names, std::slice::from_ref(branch)));
    }
    rows.push(row(["total", "", ""].map(String::from), &branches));
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let [a, b, c, d, e, f] = std::array::from_fn(width);
    for [kind, scope, state, objects, held, json] in &rows {
        output::line(format!(
            "{kind:a$}  {scope:b$}  {state:c$}  {objects:>d$}  {held:>e$}  {json:>f$}"
        ))?;
    }

    let unsynced = branches
        .iter()
        .filter(|b| matches!(b.state, State::Syncing | State::Failed));
    let unsynced: String = unsynced.map(|branch| format!("\n  {branch}")).collect();
    if unsynced.is_empty() {
        return Ok(());
    }
    Err(Exit::NoAnswer(format!(
        "the total lacks branches that have not synced:{unsynced}"
    )))
}

fn row([kind, scope, state]: [String; 3], branches: &[BranchHealth]) -> [String; 6] {
    let sum = |of: fn(&BranchHealth) -> usize| branches.iter().map(of).sum::<usize>();
    let objects = sum(|branch| branch.objects).to_string();
    [
        kind,
        scope,
        state,
        objects,
        size(sum(|b| b.bytes)),
        size(sum(|b| b.json_bytes)),
    ]
}

fn size(bytes: usize) -> String {
    match bytes {
        ..10_000 => format!("{bytes} B"),
        10_000..1_000_000 => format!("{:.1} KB", bytes as f64 / 1e3),
        _ => format!("{:.1} MB", bytes as f64 / 1e6),
    }
}
