//! An ignored value stays with its element of a list, and what is not sent is reported.

use kube::api::Patch;
use kube_cache::Rule;
use kube_cache::apply::Outcome::{Patched, Unchanged};
use kube_cache::apply::{Error, Ignore};
use serde_json::{Value, json};

use super::applier::outcome;
use super::ignored::path;
use super::objects::{ME, install_gadgets, restarted};
use super::samples::usual;
use super::trial::Trial;
use crate::support::{Log, RealServer};

const WEIGHTS: &str = "/spec/rules/*/weight";

async fn gadget() -> Trial {
    let gadgets = install_gadgets(RealServer::shared().await).await;
    Trial::new(json!({"apiVersion": gadgets, "kind": "Gadget"})).await
}

/// Rules from words such as `shop:a=5`: a path, perhaps a backend, and a weight if it is not 100.
fn rules(words: &str) -> Value {
    let rule = |word: &str| {
        let (word, weight) = word.split_once('=').unwrap_or((word, "100"));
        let mut rule = json!({"weight": weight.parse::<u32>().unwrap()});
        for (field, value) in ["path", "backend"].into_iter().zip(word.split(':')) {
            rule[field] = value.into();
        }
        rule
    };
    words.split_whitespace().map(rule).collect()
}

/// The live rules, without the method that the server fills in.
async fn live_rules(trial: &Trial) -> Value {
    let mut rules = trial.remote.get().await["spec"]["rules"].take();
    for rule in rules.as_array_mut().unwrap() {
        rule.as_object_mut().unwrap().remove("method");
    }
    rules
}

#[tokio::test]
async fn an_ignored_value_stays_with_its_element_or_a_key_is_asked_for() {
    let trial = gadget().await;
    let by_path = || path(WEIGHTS).list_key("/spec/rules", "path");
    let grow_only = || Ignore::new().grow_only(WEIGHTS);
    let if_absent = || Ignore::new().if_absent(WEIGHTS);
    // `None` where the pairing is in doubt.
    for (ignore, live, desired, expected) in [
        (path(WEIGHTS), "shop=5", "admin shop", Some("admin shop=5")),
        (path(WEIGHTS), "admin=7 shop=5", "shop", Some("shop=5")),
        (
            path(WEIGHTS),
            "admin=7 shop=5",
            "shop admin",
            Some("shop=5 admin=7"),
        ),
        (path(WEIGHTS), "shop=5", "admin", Some("admin")),
        (
            path(WEIGHTS),
            "shop=5",
            "admin shop:a",
            Some("admin shop:a=5"),
        ),
        (path(WEIGHTS), "shop:a=5 shop=7", "shop shop:a", None),
        (
            path(WEIGHTS),
            "shop=5 shop=7",
            "admin shop shop",
            Some("admin shop=5 shop=7"),
        ),
        (path(WEIGHTS), "shop=5 shop=7", "shop", None),
        (path(WEIGHTS), "shop=5", "shop shop", None),
        (path(WEIGHTS), "shop:a=5", "admin:a", None),
        (path(WEIGHTS), "shop:a=5", "shop:b", None),
        (path(WEIGHTS), "shop:a", "shop:b", Some("shop:b")),
        (
            by_path(),
            "shop:a=5",
            "admin:a shop:b",
            Some("admin:a shop:b=5"),
        ),
        (by_path(), "shop:a=5", "admin:a", Some("admin:a")),
        (
            by_path(),
            "shop:a=5 shop:b=7",
            "shop:b shop:a",
            Some("shop:b=7 shop:a=5"),
        ),
        (
            path("/spec/rules/[path=shop]/weight"),
            "shop:a=5",
            "admin:a shop:b",
            Some("admin:a shop:b=5"),
        ),
        (
            path("/spec/rules/0/weight"),
            "shop:a=5",
            "shop:b",
            Some("shop:b=5"),
        ),
        (
            path("/spec/rules/0/weight"),
            "shop=5",
            "admin shop",
            Some("admin shop"),
        ),
        (
            grow_only(),
            "shop=500",
            "admin shop",
            Some("admin shop=500"),
        ),
        (if_absent(), "shop=5", "admin shop", Some("admin shop=5")),
    ] {
        let case = format!("{live} to {desired} under {ignore:?}");
        let theirs = trial.with("/spec/rules", rules(live));
        trial.remote.apply("other", &theirs).await.unwrap();
        let applier = restarted(trial.server, &trial.object).await.adopt(true);
        let applier = applier.ignore(ignore);
        let desired = trial.with("/spec/rules", rules(desired));
        match applier.apply(&desired).await {
            Err(error) => {
                assert!(
                    matches!(&error, Error::AmbiguousElement { list, .. } if list.to_string() == "/spec/rules"),
                    "{case}: {error}"
                );
                assert_eq!(expected, None, "{case}");
            }
            Ok(_) => {
                assert!(expected.is_some(), "{case}");
                assert_eq!(outcome(&applier, &desired).await, Unchanged, "{case}");
            }
        }
        assert_eq!(
            live_rules(&trial).await,
            rules(expected.unwrap_or(live)),
            "{case}"
        );
    }
}

#[tokio::test]
async fn competing_candidates_and_shifted_inner_lists_ask_for_a_key() {
    let trial = gadget().await;
    let applier = restarted(trial.server, &trial.object).await;
    let applier = applier.ignore(path("/spec/free/rules/*/weight"));
    let with = |mut rules: Value, weight: u32| {
        for rule in rules.as_array_mut().unwrap() {
            rule["weight"] = weight.into();
        }
        trial.with("/spec/free/rules", rules)
    };
    for (live, desired) in [
        (
            json!([{"path": "shop", "host": "a"}]),
            json!([{"path": "shop"}, {"path": "shop", "host": "a", "tls": true}]),
        ),
        (
            json!([{"hosts": ["a", "b"]}]),
            json!([{"hosts": ["c", "a", "b"]}]),
        ),
        (json!([{"hosts": ["a", "b"]}]), json!([{"hosts": ["b"]}])),
        (
            json!([{"to": [{"host": "a"}]}]),
            json!([{"to": [{"host": "c"}, {"host": "a"}]}]),
        ),
        (
            json!([{"hosts": ["a", "b"]}]),
            json!([{"hosts": ["a"]}, {"hosts": ["c", "a", "b"]}]),
        ),
    ] {
        let before = trial.remote.apply("other", &with(live, 5)).await.unwrap();
        let result = applier.apply(&with(desired.clone(), 100)).await;
        assert!(
            matches!(result, Err(Error::AmbiguousElement { .. })),
            "{desired}: {result:?}"
        );
        assert_eq!(trial.remote.get().await, before);
    }
}

#[tokio::test]
async fn a_rule_that_cannot_match_yet_is_not_logged_as_a_typo() {
    let trial = gadget().await;
    let keyed = |field| Ignore::new().list_key("/spec/rules", field);
    let applier = restarted(trial.server, &trial.object).await;
    let (log, _guard) = Log::capture();
    for (ignore, words, warnings) in [
        (keyed("path").manager("other"), "", 0),
        (keyed("ptah"), "shop", 1),
    ] {
        let desired = trial.with("/spec/rules", rules(words));
        applier
            .clone()
            .ignore(ignore)
            .apply(&desired)
            .await
            .unwrap();
        assert_eq!(log.text().matches("matches nothing").count(), warnings);
    }
}

/// The backends are shared, so only the path tells the rules apart.
#[tokio::test]
async fn no_value_lands_on_the_wrong_element_under_random_edits() {
    let trial = gadget().await;
    let (mut written, mut refused) = (0, 0);
    for seed in 0..4 {
        let mut random = fastrand::Rng::with_seed(seed);
        let has_key = seed % 2 == 1;
        let mut applier = restarted(trial.server, &trial.object)
            .await
            .adopt(true)
            .ignore(path(WEIGHTS));
        if has_key {
            applier = applier.ignore(Ignore::new().list_key("/spec/rules", "path"));
        }
        let mut paths = ["a", "b", "c", "d"];
        let mut some_rules = |weight: &dyn Fn(&str) -> u32| -> Vec<Value> {
            random.shuffle(&mut paths);
            let some = paths[..random.usize(1..=4)].iter();
            some.map(|path| json!({"path": path, "backend": format!("{}", random.u8(..8) / 7), "weight": weight(path)}))
                .collect()
        };
        let their_weight = |path: &str| u32::from(path.as_bytes()[0] - b'a');
        for round in 0..30 {
            let (theirs, ours) = (some_rules(&their_weight), some_rules(&|_| 100));
            trial
                .remote
                .apply("other", &trial.with("/spec/rules", theirs.clone()))
                .await
                .unwrap();
            let result = applier
                .apply(&trial.with("/spec/rules", ours.clone()))
                .await;
            let case = format!("seed {seed}, round {round}: {theirs:?} to {ours:?}: {result:?}");
            let mut expected = ours;
            for rule in &mut expected {
                let old = theirs.iter().find(|old| old["path"] == rule["path"]);
                rule["weight"] = old.unwrap_or(rule)["weight"].clone();
            }
            match result {
                Ok(_) => written += 1,
                Err(Error::AmbiguousElement { .. }) if !has_key => {
                    (refused, expected) = (refused + 1, theirs);
                }
                Err(_) => panic!("{case}"),
            }
            assert_eq!(live_rules(&trial).await, json!(expected), "{case}");
        }
    }
    assert!(written > 70 && refused > 0, "{written} and {refused}");
}

#[tokio::test]
async fn a_key_that_is_left_to_its_default_takes_no_value_from_another_element() {
    let trial = gadget().await;
    let grpc = json!({"port": 80, "scheme": "grpc", "to": "theirs"});
    trial
        .remote
        .apply("other", &trial.with("/spec/routes", json!([grpc])))
        .await
        .unwrap();
    let applier = restarted(trial.server, &trial.object)
        .await
        .ignore(path("/spec/routes/*/to"));
    let mut desired = trial.with("/spec/routes", json!([{"port": 80, "to": "ours"}]));
    let error = applier.apply(&desired).await.unwrap_err();
    assert!(
        matches!(error, Error::AmbiguousElement { index: 0, .. }),
        "{error}"
    );

    desired["spec"]["routes"][0]["scheme"] = "http".into();
    assert_eq!(outcome(&applier, &desired).await, Patched);
    let routes = trial.remote.get().await["spec"]["routes"].take();
    assert_eq!(routes, json!([grpc, desired["spec"]["routes"][0]]));
}

#[tokio::test]
async fn a_change_to_an_atomic_value_of_an_ignored_manager_is_reported() {
    for (place, field, theirs) in [
        ("/spec/template/spec/tolerations", "/0/effect", "NoSchedule"),
        ("/spec/template/spec/nodeSelector", "/zone", "a"),
    ] {
        let mut trial = Trial::new(usual("Deployment")).await;
        trial.object = trial.with("/spec/template/spec/nodeSelector/key", "k");
        trial.remote.apply(ME, &trial.object).await.unwrap();
        let edit = json!([{"op": "add", "path": format!("{place}{field}"), "value": theirs}]);
        let edit = Patch::<&Value>::Json(serde_json::from_value(edit).unwrap());
        trial.remote.patch("other", None, edit).await.unwrap();
        let (_, applier) = trial.applier(Rule::new()).await;
        let by_manager = applier.clone().ignore(Ignore::new().manager("other"));
        let their_part = path(&format!("{place}{field}"));

        // With their part named, all that is ours is known to be there.
        let named = by_manager.clone().ignore(their_part.clone());
        assert_eq!(named.apply(&trial.object).await.unwrap().withheld(), []);

        let our_field = format!("{place}{}/key", field.rsplit_once('/').unwrap().0);
        let changed = trial.with(&our_field, "changed");
        let (log, _guard) = Log::capture();
        for _ in 0..2 {
            let applied = by_manager.apply(&changed).await.unwrap();
            assert_eq!(applied.outcome(), Unchanged);
            assert_eq!(applied.withheld(), [place.parse().unwrap()]);
        }
        assert_eq!(
            log.text().matches(&format!("{place} was not sent")).count(),
            1
        );

        assert_eq!(
            outcome(&applier.ignore(their_part), &changed).await,
            Patched
        );
        let live = trial.remote.get().await;
        assert_eq!(live.pointer(&our_field).unwrap(), "changed");
        assert_eq!(live.pointer(&format!("{place}{field}")).unwrap(), theirs);
    }
}
