//! A write that has landed is reported as one, whatever became of its answer.

use kube_cache::apply::Ignore;
use kube_cache::apply::Outcome::{Created, Patched, Unchanged};
use serde_json::json;

use super::applier::outcome;
use super::ignored::path;
use super::objects::{ME, install_gadgets};
use super::samples::config_map;
use super::trial::{Fate, Trial};
use crate::support::RealServer;

#[tokio::test]
async fn a_write_whose_answer_is_lost_keeps_its_outcome() {
    for ignore in [Ignore::new(), path("/data/theirs")] {
        let trial = Trial::new(config_map()).await;
        let applier = trial.faulty(|n| {
            if n % 2 == 0 {
                Fate::AnswerLost
            } else {
                Fate::Answered
            }
        });
        let applier = applier.await.ignore(ignore);
        for (value, expected, reasons) in [("1", Created, 0), ("2", Patched, 1)] {
            let desired = trial.with("/data/key", value);
            let applied = applier.apply(&desired).await.unwrap();
            assert_eq!(applied.outcome(), expected, "{applier:?}");
            assert_eq!(applied.differences().len(), reasons);
            assert_eq!(applied.written(), Some(&trial.remote.get().await));
            assert_eq!(outcome(&applier, &desired).await, Unchanged);
        }
    }
}

#[tokio::test]
async fn a_conflict_on_the_second_write_does_not_hide_the_first() {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    let spec = json!({"tags": ["a"], "replicas": 1});
    let trial = Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget", "spec": spec})).await;
    trial.remote.apply(ME, &trial.object).await.unwrap();
    let applier = trial.faulty(|n| {
        if n == 1 {
            Fate::Overtaken
        } else {
            Fate::Answered
        }
    });
    let applier = applier.await.ignore(path("/spec/size"));
    let applied = applier
        .apply(&trial.with("/spec/tags", json!([])))
        .await
        .unwrap();
    assert_eq!(applied.outcome(), Patched);
    // The first write took the element out, and the second brought the list back.
    assert_eq!(applied.differences().len(), 2, "{applied:?}");
    let live = trial.remote.get().await;
    assert_eq!(live["metadata"]["labels"]["overtaken"], "1");
    assert_eq!(live["spec"]["tags"], json!([]));
}
