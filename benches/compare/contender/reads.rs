//! Times reads, with the same loops for every contender. Each includes dropping what was read.

use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};

use super::meter::{process_cpu, thread_cpu};
use crate::heap;
use crate::held::{Held, Object};
use crate::protocol::Figures;
use crate::sections::MAPPED_WIDGETS;
use crate::widget::Widget;
use crate::workload::{PER_NAMESPACE, Pod, Pods};

/// Reads on an idle cache, in the reading thread's CPU time.
pub fn quiet<K: Object, H: Held<K>>(
    held: &H,
    widgets: &impl Held<Widget>,
    count: usize,
) -> Result<Figures> {
    let pods: Vec<_> = Pods::new(count).iter().collect();
    // First, while nothing has been read.
    let mut figures = first_gets(held, &pods)?;
    figures.insert("mapper".into(), mapper(held, widgets, &pods)?);

    let Pod { namespace, app, .. } = &pods[0];
    let selector = H::selector("app", app);
    ensure!(
        held.in_namespace(namespace).len() == PER_NAMESPACE,
        "wrong Pods in a namespace"
    );
    ensure!(
        held.matching(&selector).len() == pods.iter().filter(|pod| pod.app == *app).count(),
        "wrong Pods for a label"
    );
    figures.extend(gets(
        held,
        &pods[..PER_NAMESPACE],
        &thread_cpu,
        Duration::from_millis(100),
    )?);
    let time = |read: &dyn Fn() -> usize| repeat(&thread_cpu, Duration::from_millis(100), read).0;
    figures.insert(
        "namespace".into(),
        time(&|| black_box(held.in_namespace(black_box(namespace))).len()),
    );
    figures.insert(
        "label".into(),
        time(&|| black_box(held.matching(black_box(&selector))).len()),
    );
    let node_of = |pod: &Pod| {
        let pod: serde_json::Value = serde_json::from_str(&pod.json()).ok()?;
        Some(pod["spec"]["nodeName"].as_str()?.to_owned())
    };
    let node = node_of(&pods[0]).context("a Pod has no node")?;
    let there = pods
        .iter()
        .filter(|pod| node_of(pod).as_ref() == Some(&node));
    ensure!(
        held.on_node(&node).len() == there.count(),
        "wrong Pods on a node"
    );
    figures.insert(
        "at".into(),
        time(&|| black_box(held.on_node(black_box(&node))).len()),
    );
    Ok(figures)
}

/// Gets while other Pods are updated without pause, in wall time so that waits for locks count.
pub fn busy<K: Object>(held: &impl Held<K>, count: usize) -> Result<Figures> {
    let pods: Vec<_> = Pods::new(count).iter().take(PER_NAMESPACE).collect();
    // A thread's first wait for any parking_lot lock allocates its place in the queues.
    let lock = parking_lot::Mutex::new(());
    parking_lot::Condvar::new().wait_for(&mut lock.lock(), Duration::from_millis(1));
    let others = || process_cpu() - thread_cpu();
    let (before, began) = (others(), Instant::now());
    let figures = gets(
        held,
        &pods,
        &|| began.elapsed().as_secs_f64(),
        Duration::from_millis(400),
    )?;
    ensure!(
        others() - before > 0.03 * began.elapsed().as_secs_f64(),
        "the writer was not busy"
    );
    Ok(figures)
}

/// Each Pod's first get, turn about with a plain decode so that both meet the same noise.
fn first_gets<K: Object>(held: &impl Held<K>, pods: &[Pod]) -> Result<Figures> {
    let (mut get, mut decode) = (0.0, 0.0);
    for pods in pods.chunks(PER_NAMESPACE) {
        let texts: Vec<_> = pods.iter().map(Pod::json).collect();
        let began = thread_cpu();
        for text in &texts {
            black_box(serde_json::from_str::<K>(text)?);
        }
        let decoded = thread_cpu();
        for pod in pods {
            black_box(
                held.get(&pod.namespace, &pod.name)
                    .context("a Pod is missing")?,
            );
        }
        get += thread_cpu() - decoded;
        decode += decoded - began;
    }
    let count = pods.len() as f64;
    Ok([
        ("first_get".into(), get / count),
        ("plain_decode".into(), decode / count),
    ]
    .into())
}

/// For each event, the Pod is read (not timed) and all Widgets are searched for its app.
fn mapper<K: Object>(
    held: &impl Held<K>,
    widgets: &impl Held<Widget>,
    pods: &[Pod],
) -> Result<f64> {
    const WARM_UP: usize = 50;
    const EVENTS: usize = 500;
    let mut spent = 0.0;
    for (event, pod) in pods.iter().cycle().take(WARM_UP + EVENTS).enumerate() {
        black_box(held.get(&pod.namespace, &pod.name));
        let began = thread_cpu();
        let all = widgets.all();
        ensure!(all.len() == MAPPED_WIDGETS, "Widgets are missing");
        black_box(
            all.into_iter()
                .filter(|widget| widget.spec.app == pod.app)
                .count(),
        );
        if event >= WARM_UP {
            spent += thread_cpu() - began;
        }
    }
    Ok(spent / EVENTS as f64)
}

fn gets<K: Object, H: Held<K>>(
    held: &H,
    pods: &[Pod],
    clock: &dyn Fn() -> f64,
    span: Duration,
) -> Result<Figures> {
    let keys: Vec<_> = pods
        .iter()
        .map(|pod| H::key(&pod.namespace, &pod.name))
        .collect();
    let by_names = || {
        pods.iter()
            .filter_map(|pod| black_box(held.get(&pod.namespace, &pod.name)))
            .count()
    };
    let by_key = || {
        keys.iter()
            .filter_map(|key| black_box(held.get_by_key(key)))
            .count()
    };
    ensure!(
        by_names() == pods.len() && by_key() == pods.len(),
        "a Pod is missing"
    );
    let (time, allocations) = repeat(clock, span, &by_names);
    let figures = [
        ("get", time),
        ("get_allocations", allocations),
        ("get_prebuilt", repeat(clock, span, &by_key).0),
    ];
    Ok(figures
        .map(|(name, value)| (name.into(), value / pods.len() as f64))
        .into())
}

/// The mean time and allocations of `read`, once it is warm.
fn repeat(clock: &dyn Fn() -> f64, span: Duration, read: &dyn Fn() -> usize) -> (f64, f64) {
    const BATCH: usize = 16;
    let batch = || (0..BATCH).for_each(|_| _ = black_box(read()));
    batch();
    let (deadline, allocations, began) = (Instant::now() + span, heap::allocations(), clock());
    let mut calls = 0.0;
    while Instant::now() < deadline {
        batch();
        calls += BATCH as f64;
    }
    (
        (clock() - began) / calls,
        (heap::allocations() - allocations) as f64 / calls,
    )
}
