//! The differential test of the applier as a whole. One object is created, patched and applied by
//! our manager in random ways. Its twin gets plain applies, with a Secret's keys in `data`. After each
//! call of the applier the two must be equal, and a restart must find nothing to do.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::discovery::Scope;
use kube_cache::Cache;
use kube_cache::apply::{Applier, Outcome, TakeOver};
use serde_json::{Value, json};

use super::differential::values;
use super::objects::{ME, Remote, install_gadgets, placed, resource_of};
use super::samples::{Family, families};
use crate::support::RealServer;

/// `APPLY_SEEDS=50` runs more seeds.
#[tokio::test]
async fn what_is_no_longer_sent_goes_however_it_was_written() {
    let server = RealServer::shared().await;
    let namespace = server.namespace("histories").await;
    let families = families(&install_gadgets(server).await);
    let seeds = std::env::var("APPLY_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    let cache = Cache::builder().start(server.admin()).await.unwrap();
    let mut applies = 0;
    for seed in 0..3 * seeds {
        for family in &families {
            applies += walk(server, &cache, &namespace, family, seed).await;
        }
    }
    println!("{applies} applies");
    assert!(applies > 3 * seeds * 9 * 2, "most objects must be valid");
}

/// Gives the number of applies that were judged.
async fn walk(
    server: &RealServer,
    cache: &Cache,
    namespace: &str,
    family: &Family,
    seed: u64,
) -> u64 {
    let mut random = fastrand::Rng::with_seed(seed);
    let [ours, twin] = [(); 2].map(|()| placed(family.object(&[]), namespace));
    let mut next = || {
        let genes: Vec<_> = (0..family.choices()).map(|_| random.u8(..)).collect();
        let mut object = family.object(&genes);
        // Finalizers are not taken over.
        object["metadata"]
            .as_object_mut()
            .unwrap()
            .remove("finalizers");
        if object["kind"] == "Gadget" && random.bool() {
            object["status"] = json!({"phase": "New"});
        }
        let named = |like: &Value| {
            let mut object = object.clone();
            for field in ["name", "namespace"] {
                object["metadata"][field] = like["metadata"][field].clone();
            }
            object
        };
        (named(&ours), with_data(named(&twin)))
    };
    let (remote, twins_remote) = (Remote::new(server, &ours), Remote::new(server, &twin));

    let restarted = || {
        Applier::dynamic(cache, &resource_of(&ours), Scope::Namespaced, ME)
            .take_over(TakeOver::Always)
    };

    let (first, twins_first) = next();
    if twins_remote.apply(ME, &twins_first).await.is_err() {
        return 0;
    }
    match seed % 3 {
        0 => remote.apply(ME, &first).await.unwrap(),
        _ => remote.create(ME, &first).await.unwrap(),
    };
    if seed % 3 == 2 {
        remote.apply(ME, &first).await.unwrap();
    }

    let mut applies = 0;
    for round in 0..4 {
        let (desired, twins_desired) = next();
        if twins_remote.apply(ME, &twins_desired).await.is_err() {
            continue;
        }
        // The first apply removes a list that it empties, and the second brings it back.
        let expected = twins_remote.apply(ME, &twins_desired).await.unwrap();
        // On an object that has no `managedFields`, the server does not record who patched it.
        if round == 2 && remote.get().await["metadata"]["managedFields"].is_array() {
            remote
                .merge(ME, json!({"metadata": {"labels": {"patched": "1"}}}))
                .await;
        }
        let before = remote.get().await;
        let case = format!("seed {seed}, round {round}\ndesired {desired}\nbefore {before}");
        let applied = restarted().apply_and_get::<Value>(&desired).await;
        let (_, after) = applied.unwrap_or_else(|error| panic!("{error}, {case}"));
        assert_eq!(after, remote.get().await, "{case}");
        assert_eq!(content(&after), content(&expected), "{case}");

        let again = restarted().apply(&desired).await.unwrap();
        assert_eq!(
            again.outcome(),
            Outcome::Unchanged,
            "{again:?}, {case}\nafter {after}"
        );
        applies += 1;
    }
    applies
}

fn with_data(mut object: Value) -> Value {
    if let Some(Value::Object(texts)) = object.as_object_mut().unwrap().remove("stringData") {
        for (key, text) in texts {
            object["data"][key] = BASE64_STANDARD.encode(text.as_str().unwrap()).into();
        }
    }
    object
}

/// The object without what the server gives to each object anew.
fn content(object: &Value) -> Value {
    let mut object = values(object);
    for field in ["name", "uid", "creationTimestamp"] {
        object["metadata"][field] = Value::Null;
    }
    if object["kind"] == "Service" {
        for field in ["clusterIP", "clusterIPs"] {
            object["spec"][field] = Value::Null;
        }
    }
    object
}
