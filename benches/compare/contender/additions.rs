//! What one `add_namespace` costs, up to the sync of its namespace.

use anyhow::Result;
use kube_cache::Rule;
use tokio::runtime::Runtime;

use super::meter::{process_cpu, wait_until_idle};
use super::wait_until;
use crate::held::{Cached, Object};
use crate::protocol::Figures;
use crate::tenants::{self, PACE};

const BATCHES: usize = 9;
const IN_A_BATCH: usize = 30;

/// Gives the median over some batches. Each batch is removed again, untimed, so that the cache stays
/// near the `named` namespaces that it has.
pub fn time<K: Object>(runtime: &Runtime, held: &Cached<K>, named: usize) -> Result<Figures> {
    let names: Vec<_> = (named..named + IN_A_BATCH)
        .map(tenants::namespace)
        .collect();
    let mut costs = Vec::new();
    for _ in 0..BATCHES {
        let before = process_cpu();
        for name in &names {
            runtime.block_on(held.cache.add_namespace(name, Rule::new()))?;
            std::thread::sleep(PACE);
        }
        for name in &names {
            wait_until(|| held.serves(name));
        }
        wait_until_idle()?;
        costs.push((process_cpu() - before) / IN_A_BATCH as f64);
        for name in &names {
            runtime.block_on(held.cache.remove_namespace(name))?;
        }
        wait_until_idle()?;
    }
    costs.sort_by(f64::total_cmp);
    Ok([("cpu_each".into(), costs[BATCHES / 2])].into())
}
