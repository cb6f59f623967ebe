//! Every config that the release reads must mean the same to the current library.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use kube::Client;

use crate::corpus::{PLACES, files};
use crate::{cluster, current, release};

/// What a library makes of a config, in terms that both libraries have.
pub struct Meaning {
    /// `None` if the config leaves it to the default.
    pub decoded_budget: Option<usize>,
    /// Every branch with all its settings. `None` if the config does not fit the cluster.
    pub plan: Option<String>,
    /// What a cache with this config holds, with one object on each line.
    pub held: Vec<String>,
}

impl Meaning {
    fn lines(&self) -> Vec<String> {
        let plan = self.plan.as_deref().unwrap_or("there is no plan");
        let mut lines = vec![format!("decodedBudget: {:?}", self.decoded_budget)];
        lines.extend(plan.lines().map(String::from));
        lines.extend(self.held.iter().cloned());
        lines.push("nothing more".into());
        lines
    }
}

pub async fn compare(sources: &Path) -> Result<()> {
    let client = cluster::populated().client();
    let mut seen = BTreeSet::new();
    let mut budgets = 0;
    for (folder, extension, extract) in PLACES {
        let (mut configs, mut objects) = (0, 0);
        for file in files(&sources.join(folder), extension)? {
            for text in extract(&std::fs::read_to_string(&file)?) {
                // The release decides which of the texts are configs.
                if !release::config::is_one(&text) || !seen.insert(text.clone()) {
                    continue;
                }
                let meaning = compare_one(&text, &client)
                    .await
                    .with_context(|| format!("this config from {}:\n{text}", file.display()))?;
                configs += 1;
                objects += meaning.held.len();
                budgets += usize::from(meaning.decoded_budget.is_some());
            }
        }
        ensure!(objects > 0, "no config from {folder} caches anything");
        println!("{configs} configs from {folder} mean the same, and cache {objects} objects");
    }
    ensure!(budgets > 0, "no config shows its decodedBudget");
    Ok(())
}

async fn compare_one(text: &str, client: &Client) -> Result<Meaning> {
    let then = release::config::meaning(text, client).await?;
    let now = current::config::meaning(text, client).await?;
    for (then, now) in then.lines().into_iter().zip(now.lines()) {
        if then != now {
            bail!("the release has\n  {then}\nwhere the current library has\n  {now}");
        }
    }
    let forms_now = current::config::equal_forms(text);
    for form in release::config::equal_forms(text) {
        ensure!(forms_now.contains(&form), "it is no longer the same {form}");
    }
    Ok(then)
}
