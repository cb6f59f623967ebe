//! Lists of all objects on several threads, each of which has an arena of its own in glibc.

use std::hint::black_box;
use std::sync::Barrier;

use anyhow::Result;
use kube_cache::Reader;
use parking_lot::Mutex;

use crate::held::Object;

const WORKERS: usize = 8;

/// All workers live until the last list has ended, as those of a runtime do.
pub fn list<K: Object>(reader: &Reader<K>, lists: usize, at_once: bool) -> Result<()> {
    let (turn, end) = (Mutex::new(()), Barrier::new(WORKERS));
    let work = |worker: usize| {
        let listed = (worker..lists).step_by(WORKERS).try_for_each(|_| {
            let _turn = (!at_once).then(|| turn.lock());
            reader.list().map(|all| drop(black_box(all)))
        });
        end.wait();
        listed
    };
    std::thread::scope(|scope| {
        let workers = Vec::from_iter((0..WORKERS).map(|worker| scope.spawn(move || work(worker))));
        let mut ends = workers.into_iter().map(|worker| worker.join());
        Ok(ends.try_for_each(|listed| listed.expect("a list does not panic"))?)
    })
}
