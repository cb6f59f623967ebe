//! Which seeds a random test runs.

use std::ops::Range;

/// `KUBE_CACHE_SEEDS=7` replays one seed, and `KUBE_CACHE_SEEDS=0..100000` runs a range.
pub fn seeds(default: Range<u64>) -> Range<u64> {
    let Ok(text) = std::env::var("KUBE_CACHE_SEEDS") else {
        return default;
    };
    let number = |text: &str| text.parse().expect("KUBE_CACHE_SEEDS is like 7 or 0..1000");
    let seeds = match text.split_once("..") {
        Some((start, end)) => number(start)..number(end),
        None => number(&text)..number(&text) + 1,
    };
    assert!(!seeds.is_empty(), "KUBE_CACHE_SEEDS is an empty range");
    seeds
}
