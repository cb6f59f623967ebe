//! Random objects and outside edits, with the server as the judge of every comparison.

use kube::api::Patch;
use kube_cache::apply::{Ignore, compare};
use serde_json::{Value, json};

use super::objects::{ME, Remote, install_gadgets, placed};
use super::samples::{Family, families};
use crate::support::RealServer;

const ROUNDS: usize = 100;

#[derive(Debug, Default)]
struct Tally {
    applies: usize,
    /// Those that the server found to change nothing.
    idle: usize,
    needless: Vec<String>,
    wrong: Vec<String>,
}

/// `APPLY_SEEDS=50` runs more seeds.
#[tokio::test]
async fn unchanged_is_never_wrong() {
    let server = RealServer::shared().await;
    let namespace = server.namespace("differential").await;
    let families = families(&install_gadgets(server).await);
    let seeds = std::env::var("APPLY_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let mut tally = Tally::default();
    for seed in 0..seeds {
        for family in &families {
            walk(server, &namespace, family, seed, &mut tally).await;
        }
    }
    let Tally {
        applies,
        idle,
        needless,
        wrong,
    } = tally;
    println!(
        "{applies} applies, {idle} changed nothing, {} of those were needless",
        needless.len()
    );
    assert!(idle > applies / 4 && idle < applies * 3 / 4);
    assert!(wrong.is_empty(), "wrong:\n{}", wrong.join("\n"));
    assert!(needless.is_empty(), "needless:\n{}", needless.join("\n"));
}

/// Odd seeds ignore a path.
async fn walk(server: &RealServer, namespace: &str, family: &Family, seed: u64, tally: &mut Tally) {
    let mut random = fastrand::Rng::with_seed(seed);
    let ignored = (seed % 2 == 1).then_some(family.ignored);
    let ignore = ignored.map_or_else(Ignore::new, |path| Ignore::new().path(path));
    let first = placed(family.object(&[]), namespace);
    let object = |genes: &[u8]| {
        let mut object = family.object(genes);
        for field in ["name", "namespace"] {
            object["metadata"][field] = first["metadata"][field].clone();
        }
        object
    };
    let remote = Remote::new(server, &first);
    let mut live = remote.apply(ME, &first).await.unwrap();
    let mut genes = vec![0; family.choices()];

    for round in 0..ROUNDS {
        let mutated = |random: &mut fastrand::Rng, count| {
            let mut genes = genes.clone();
            for _ in 0..count {
                let at = random.usize(..genes.len());
                genes[at] = random.u8(..);
            }
            genes
        };
        if random.u8(..4) == 0 {
            let theirs = object(&mutated(&mut random, 6));
            live = edit(&remote, theirs, &mut random).await.unwrap_or(live);
        }
        let count = [0, 1, 1, 4][random.usize(..4)];
        let tried = mutated(&mut random, count);
        let mut desired = object(&tried);
        let precondition = ["uid", "resourceVersion"][random.usize(..2)];
        match random.u8(..20) {
            0 => desired["metadata"][precondition] = "2".into(),
            1 => desired["metadata"][precondition] = live["metadata"][precondition].clone(),
            _ => {}
        }
        let comparison = compare(&desired, &live, ME, &ignore).unwrap();
        let body = if ignored.is_some() {
            comparison.body()
        } else {
            &desired
        };
        let Some(after) = valid(remote.apply(ME, body).await) else {
            if comparison.is_unchanged() {
                let case = format!("seed {seed}, round {round}\ndesired {desired}\nlive {live}");
                tally.wrong.push(format!("the server refuses, {case}"));
            }
            continue;
        };

        let case = format!(
            "seed {seed}, round {round}: {comparison:?}\ndesired {desired}\nbefore {live}\nafter {after}"
        );
        // To carry an ignored value is to own it, which is no reason to write.
        let same_values = values(&live) == values(&after);
        let idle = same_values && owned(&live) == owned(&after);
        if comparison.is_unchanged() {
            if !(idle || (same_values && ignored.is_some())) {
                tally.wrong.push(case.clone());
            }
        } else if idle {
            tally.needless.push(case.clone());
        }
        if ignored.is_some_and(|path| live.pointer(path) != after.pointer(path)) {
            tally
                .wrong
                .push(format!("an ignored value changed, {case}"));
        }
        tally.applies += 1;
        tally.idle += usize::from(idle);
        (genes, live) = (tried, after);
    }
}

/// Someone else applies, merges or removes a part of `theirs`.
async fn edit(remote: &Remote, mut theirs: Value, random: &mut fastrand::Rng) -> Option<Value> {
    let how = random.u8(..4);
    for (name, part) in theirs.as_object_mut().unwrap() {
        let is_metadata = name == "metadata";
        if let Some(part) = part.as_object_mut() {
            part.retain(|name, _| (is_metadata && name.starts_with("name")) || random.u8(..3) == 0);
            let removable = part
                .iter_mut()
                .filter(|(name, _)| !name.starts_with("name"));
            removable
                .filter(|_| how == 0)
                .for_each(|(_, value)| *value = Value::Null);
        }
    }
    let is_custom = theirs["kind"] == "Gadget";
    let patch = match how {
        1 => Patch::Apply(&theirs),
        2 if !is_custom => Patch::Strategic(&theirs),
        _ => Patch::Merge(&theirs),
    };
    remote.patch("other", None, patch).await.ok()
}

/// Some mixes of ours and theirs are not valid objects, and some preconditions do not hold.
fn valid(answer: kube::Result<Value>) -> Option<Value> {
    match answer {
        Err(kube::Error::Api(status)) if [409, 422].contains(&status.code) => None,
        answer => Some(answer.unwrap()),
    }
}

fn owned(object: &Value) -> Option<&Value> {
    let entries = object["metadata"]["managedFields"].as_array()?;
    Some(&entries.iter().find(|entry| entry["manager"] == ME)?["fieldsV1"])
}

/// The object without the server's bookkeeping.
pub fn values(object: &Value) -> Value {
    let mut object = object.clone();
    for field in ["managedFields", "resourceVersion", "generation"] {
        object["metadata"][field] = json!(null);
    }
    object
}
