//! From rules to branches, and the selectors in them.

use std::collections::BTreeMap;
use std::hint::black_box;

use criterion::{BenchmarkId, Criterion};
use k8s_openapi::api::core::v1::Pod;
use kube::core::{Expression, Selector, SelectorExt};
use kube_cache::{Cache, Kind, LabelSelector, Rule};

use crate::replay::Replay;
use crate::widget::Widget;
use crate::workload::{MANAGED, Pods};

pub fn benches(criterion: &mut Criterion) {
    plan(criterion);
    selectors(criterion);
}

fn plan(criterion: &mut Criterion) {
    let runtime = crate::runtime();
    let (client, _) = runtime.block_on(async { Replay::new(Pods::new(1), 0, false).client() });
    let mut group = criterion.benchmark_group("plan");
    for namespaces in [1, 100, 1000] {
        let config = (0..namespaces)
            .fold(Cache::builder(), |config, number| {
                config.namespace(
                    format!("team-{number}"),
                    Rule::new().and_labels(format!("shard={}", number % 8)),
                )
            })
            .defaults(Rule::new().labels(MANAGED))
            .other_namespaces(Rule::new())
            .kind(Kind::<Pod>::new().rule(Rule::new().metadata_only()))
            .kind(Kind::<Widget>::new().single_watch());
        // Discovery from memory is the fixed part of this, which the smallest size shows.
        group.bench_function(BenchmarkId::new("namespaces", namespaces), |bencher| {
            bencher.iter(|| runtime.block_on(config.plan(&client)).expect("a plan"));
        });
    }
}

fn selectors(criterion: &mut Criterion) {
    let text = "app=web,tier in (backend,worker),!canary";
    let ours: LabelSelector = text.parse().expect("a selector");
    let theirs = Selector::from_iter([
        Expression::Equal("app".into(), "web".into()),
        Expression::In("tier".into(), ["backend".into(), "worker".into()].into()),
        Expression::DoesNotExist("canary".into()),
    ]);
    let labels = [
        ("app", "web"),
        ("pod-template-hash", "8j2c7pxlf2"),
        ("team", "search"),
        ("tier", "worker"),
    ];
    let labels = BTreeMap::from(labels.map(|(key, value)| (key.to_owned(), value.to_owned())));
    assert!(ours.matches(&labels) && theirs.matches(&labels));

    let mut group = criterion.benchmark_group("selector");
    group.bench_function("parse", |bencher| {
        bencher.iter(|| black_box(text).parse::<LabelSelector>())
    });
    group.bench_function("match/kube-cache", |bencher| {
        bencher.iter(|| ours.matches(black_box(&labels)))
    });
    group.bench_function("match/kube", |bencher| {
        bencher.iter(|| theirs.matches(black_box(&labels)))
    });
}
