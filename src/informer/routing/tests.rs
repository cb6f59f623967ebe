use fastrand::Rng;

use super::{Command::*, *};
use crate::{
    plan::WatchSpec,
    syntax::selector::{FieldSelector, LabelSelector},
};

type Rule = &'static str;
type Branch = Option<(Option<&'static str>, Arc<Rule>)>;

fn key(namespace: Option<&str>) -> FeedKey {
    let spec = WatchSpec {
        cluster_wide: namespace.is_none(),
        labels: vec![LabelSelector::default()],
        fields: FieldSelector::default(),
        names: None,
        metadata_only: false,
        lists_metadata: false,
    };
    FeedKey {
        namespace: namespace.map(Arc::from),
        spec: Arc::new(spec),
        origin: 0,
    }
}

/// A branch on the feed of one namespace, or on the cluster-wide one.
fn want(feed: Option<&str>, rule: &Arc<Rule>) -> Option<Want<Rule>> {
    Some(Want {
        key: key(feed),
        rule: rule.clone(),
        periods: Default::default(),
    })
}

fn started(routing: &mut Routing<Rule>) -> FeedId {
    let mut commands = routing.take_commands().into_iter();
    let start = commands.find_map(|command| match command {
        Start(feed, _) => Some(feed),
        _ => None,
    });
    start.expect("a feed starts")
}

fn list(routing: &mut Routing<Rule>, feed: FeedId, only: Option<&str>) -> Vec<Command> {
    let list = routing.assign(feed, only.map(Arc::from).as_ref());
    routing.listed(&list);
    routing.take_commands()
}

fn server_of(routing: &Routing<Rule>, namespace: &str) -> Option<FeedId> {
    Some(routing.slot(namespace).served.as_ref()?.feed)
}

/// A catch-all that has synced.
fn catch_all() -> (Routing<Rule>, FeedId, Arc<Rule>) {
    let (mut routing, rule) = (Routing::default(), Arc::new("rule"));
    routing.plan([].into(), want(None, &rule));
    let feed = started(&mut routing);
    assert!(routing.due(feed).all && !routing.serves_all());
    list(&mut routing, feed, None);
    assert!(routing.serves_all());
    (routing, feed, rule)
}

#[test]
fn the_old_feed_serves_until_the_new_one_has_listed_and_only_then_leaves_the_namespace_out() {
    let ((mut routing, all, rule), a) = (catch_all(), Arc::from("a"));
    routing.name(&a, want(Some("a"), &rule));
    let own = started(&mut routing);
    assert_eq!(
        (server_of(&routing, "a"), routing.slot("a").successor()),
        (Some(all), Some(own))
    );
    assert_eq!(routing.exclusions(all).count(), 0);

    let before = routing.due(all).exclusions_version;
    assert_eq!(list(&mut routing, own, None), [Wake(all), Wake(own)]);
    assert_eq!(server_of(&routing, "a"), Some(own));
    assert!(routing.exclusions(all).eq([&a]));
    assert_ne!(routing.due(all).exclusions_version, before);

    routing.unname(&a);
    assert_eq!(routing.take_commands(), [Wake(all), Wake(own)]);
    assert_eq!(
        (routing.due(all).first, routing.due(all).all),
        (Some(a), false)
    );
    assert_eq!(list(&mut routing, all, Some("a")), [Wake(all), Stop(own)]);
    assert_eq!((routing.len(), routing.unsettled().count()), (0, 0));
}

#[test]
fn a_list_that_the_old_feed_has_overtaken_takes_nothing_over() {
    let (mut routing, all, rule) = catch_all();
    routing.name(&"a".into(), want(Some("a"), &rule));
    let own = started(&mut routing);
    let slow = routing.assign(own, None);
    list(&mut routing, all, None);
    assert!(routing.accepts(&slow, "a").is_none());
    routing.listed(&slow);
    assert_eq!(
        (server_of(&routing, "a"), routing.due(own).namespaces),
        (Some(all), 1)
    );
    list(&mut routing, own, None);
    assert_eq!(server_of(&routing, "a"), Some(own));
}

#[test]
fn a_namespace_whose_rule_changes_in_mid_list_lapses_and_is_listed_again() {
    let (mut routing, all, _) = catch_all();
    let early = routing.assign(all, None);
    routing.name(&"a".into(), want(None, &Arc::new("another")));
    assert!(routing.accepts(&early, "a").is_none() && routing.accepts(&early, "b").is_some());
    routing.listed(&early);
    assert!(routing.slot("a").lapsed && !routing.slot("b").lapsed);
    list(&mut routing, all, Some("a"));
    assert!(!routing.slot("a").lapsed && routing.slot("a").is_settled());
}

#[test]
fn a_list_does_not_count_for_a_namespace_that_was_away_meanwhile() {
    let ((mut routing, all, _), a) = (catch_all(), Arc::from("a"));
    let early = routing.assign(all, None);
    routing.name(&a, None);
    routing.unname(&a);
    routing.listed(&early);
    assert_eq!(
        (server_of(&routing, "a"), routing.due(all).first),
        (None, Some(a))
    );
}

#[test]
fn a_new_api_version_replaces_every_feed_and_remembers_the_rule_until_the_list() {
    let (mut routing, old, rule) = catch_all();
    routing.suspend();
    routing.plan([].into(), want(None, &Arc::new("new")));
    let commands = routing.take_commands();
    let [Stop(stopped), Start(new, _)] = commands[..] else {
        panic!("{commands:?}")
    };
    assert_eq!((stopped, &routing.slot("a").former), (old, &Some(rule)));
    assert!(routing.is_suspended() && !routing.serves_all());
    list(&mut routing, new, None);
    assert!(!routing.is_suspended() && routing.serves_all());
}

#[test]
fn a_change_to_one_namespace_of_many_concerns_one_feed() {
    let (mut routing, rule) = (Routing::default(), Arc::new("rule"));
    let names = (0..3000).map(|n| format!("n{n}"));
    let plan = || {
        names
            .clone()
            .map(|name| (name.as_str().into(), want(Some(&name), &rule)))
            .collect()
    };
    routing.plan(plan(), None);
    assert_eq!(routing.take_commands().len(), 3000);
    routing.plan(plan(), None);
    assert_eq!(routing.take_commands(), []);
    routing.name(&"new".into(), want(Some("new"), &rule));
    let feed = started(&mut routing);
    routing.unname(&"new".into());
    assert_eq!(routing.take_commands(), [Stop(feed)]);
}

/// What the tally says is what a walk over all slots finds, and the commands keep just the feeds
/// running that have a route.
fn check(routing: &mut Routing<Rule>, running: &mut Vec<FeedId>) {
    for command in routing.take_commands() {
        match command {
            Start(feed, _) => running.push(feed),
            Stop(feed) => running.retain(|known| *known != feed),
            Wake(feed) => assert!(running.contains(&feed)),
        }
    }
    let slots = || routing.slots().map(|(_, slot)| slot);
    let routed = slots().flat_map(|slot| slot.routes().map(|route| route.feed));
    assert!(
        std::collections::BTreeSet::from_iter(routed)
            .iter()
            .eq(&*running)
    );
    assert_eq!(routing.serves_all(), !slots().any(Slot::is_unserved));
    assert_eq!(
        routing.is_suspended(),
        slots().any(|slot| slot.former.is_some())
    );
    assert_eq!(
        routing.unsettled().count(),
        slots().filter(|slot| !slot.is_settled()).count()
    );
    for feed in running {
        let due = routing.due(*feed);
        assert_eq!(due.all, routing.other.is_due(*feed));
        assert_eq!(
            due.namespaces,
            routing
                .named
                .values()
                .filter(|slot| slot.is_due(*feed))
                .count()
        );
    }
}

#[test]
fn after_any_changes_and_lists_in_any_order_the_routes_settle_as_planned() {
    const NAMES: [&str; 3] = ["a", "b", "c"];
    let rules = [Arc::new("one"), Arc::new("two")];
    for seed in 0..2000 {
        let (mut rng, mut routing) = (Rng::with_seed(seed), Routing::default());
        let (mut named, mut other) = (BTreeMap::<&str, Branch>::new(), None);
        let (mut running, mut lists) = (Vec::new(), Vec::new());
        let wanted = |branch: &Branch| branch.as_ref().and_then(|(feed, rule)| want(*feed, rule));
        for _ in 0..30 {
            let (name, rule) = (NAMES[rng.usize(..3)], rules[rng.usize(..2)].clone());
            let branch = (rng.u8(..4) > 0).then(|| (rng.bool().then_some(name), rule));
            match rng.u8(..8) {
                0 | 1 => {
                    routing.name(&name.into(), wanted(&branch));
                    named.insert(name, branch);
                }
                2 => {
                    routing.unname(&name.into());
                    named.remove(name);
                }
                3 => {
                    if rng.u8(..4) == 0 {
                        routing.suspend();
                    }
                    other = branch.map(|(_, rule)| (None, rule));
                    let all = named
                        .iter()
                        .map(|(name, branch)| ((*name).into(), wanted(branch)));
                    routing.plan(all.collect(), wanted(&other));
                }
                4 | 5 => lists.extend(rng.choice(&running).map(|feed| routing.assign(*feed, None))),
                _ if lists.is_empty() => {}
                _ => routing.listed(&lists.swap_remove(rng.usize(..lists.len()))),
            }
            check(&mut routing, &mut running);
        }
        for _ in 0..2 {
            for feed in running.clone() {
                let due = routing.due(feed);
                if due.all || due.namespaces > 0 {
                    routing.listed(&routing.assign(feed, None));
                }
                check(&mut routing, &mut running);
            }
        }
        assert_eq!(
            (routing.len(), routing.unsettled().count()),
            (named.len(), 0),
            "seed {seed}"
        );
        for name in NAMES {
            let served = routing.slot(name).served.as_ref();
            let served = served.map(|route| {
                (
                    routing.key(route.feed).unwrap().namespace.as_deref(),
                    route.rule.clone(),
                )
            });
            assert_eq!(served, *named.get(name).unwrap_or(&other), "seed {seed}");
        }
    }
}
