//! Random writes, faults and changes of scope on a paused clock. A seed fixes the whole run.
//!
//! `KUBE_CACHE_SEEDS=7` replays one seed, and `KUBE_CACHE_SEEDS=0..100000` runs a range.

mod layout;
mod oracle;
mod quirks;
mod visitors;
mod weather;
mod world;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::Duration;

use fastrand::Rng;
use kube_cache::testing::{ApiServer, Fault};
use kube_cache::{Builder, Cache, Error, Failure, State};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep};

use self::layout::{Layout, random_limits};
use self::oracle::Oracle;
use self::quirks::Quirks;
use self::visitors::Visitors;
use self::world::{Definition, NAMESPACES, SLOTS, World};
use crate::rig::seconds;
use crate::support::replica::Replica;

const STEPS: usize = 60;
/// Covers a watch that lags until its time-out, then a back-off and a search for the kind.
const RECOVERY: Duration = Duration::from_secs(400);
/// Covers a back-off of each branch in turn, since one may need the room that another gives up.
const RETRY: Duration = Duration::from_secs(130);

/// What happened, for the person who has to find out why a seed fails.
#[derive(Default)]
struct Trace {
    lines: Vec<(Instant, String)>,
    server: Option<ApiServer>,
}

impl Trace {
    fn note(&mut self, line: impl Into<String>) {
        self.lines.push((Instant::now(), line.into()));
    }

    fn finish(mut self) -> String {
        if let Some(server) = &self.server {
            let requests = server.requests().into_iter();
            self.lines
                .extend(requests.map(|r| (r.at(), format!("    GET {}", r.uri()))));
        }
        self.lines.sort_by_key(|(at, _)| *at);
        let start = self.lines[0].0;
        let line =
            |(at, text): &(Instant, _)| format!("{:9.3} {text}\n", (*at - start).as_secs_f64());
        self.lines.iter().map(line).collect()
    }
}

struct Run<'a> {
    rng: Rng,
    trace: &'a mut Trace,
    world: World,
    quirks: Quirks,
    cache: Cache,
    oracle: Oracle,
    /// Whether faults may be ones that take a time-out to notice.
    silent_faults: bool,
    changes_scope: bool,
    visitors: Visitors,
    has_visitors: bool,
}

impl<'a> Run<'a> {
    async fn start(seed: u64, trace: &'a mut Trace) -> Self {
        // The cache's own jitter comes from here.
        fastrand::seed(seed);
        let mut rng = Rng::with_seed(fastrand::u64(..));
        let mut world = World::new(rng.u8(..3) == 0);
        // Half of the seeds run over protobuf, and half of those now and then have to go back to JSON.
        world.server.set_protobuf(seed % 2 == 1);
        world.has_new_fields = seed % 4 == 3;
        trace.server = Some(world.server.clone());
        let quirks = Quirks::random(&mut rng, seed.is_multiple_of(2));
        // With no limit, the oracle goes on judging reads through the longest outages.
        let staleness = [Duration::MAX, seconds(20), seconds(300)][(seed / 4 % 3) as usize];
        let layout = Layout::random(&mut rng);
        let limits = random_limits(&mut rng, &quirks, staleness);
        trace.note(format!("{layout:?}\n{limits:?}\n{quirks:?}"));
        for _ in 0..rng.usize(..20) {
            trace.note(world.write(&mut rng));
        }
        world.server.set_streaming_lists(rng.bool());
        let builder = Builder::from(layout.config(world.kind, &quirks)).limits(limits);
        let cache = builder.start(quirks.client(&world.server)).await.unwrap();
        let mut run = Self {
            oracle: Oracle::new(&cache, &world, layout),
            // A streaming list with no end is silent.
            silent_faults: rng.bool() || quirks.spoils_bookmarks.is_some(),
            changes_scope: rng.bool(),
            visitors: Visitors::default(),
            // The oracle knows what may fill the memory only for the configured kind.
            has_visitors: seed % 5 < 2 && quirks.memory_limit.is_none(),
            rng,
            trace,
            world,
            quirks,
            cache,
        };
        run.oracle.add_index(run.rng.bool());
        run.change_weather();
        run
    }

    fn change_weather(&mut self) {
        let percent = self.rng.choice([0, 10, 30, 70]).unwrap();
        self.trace.note(format!(
            "{percent}% of requests fail; silently: {}",
            self.silent_faults
        ));
        self.quirks.impose(&self.world.server);
        weather::set(
            &self.world.server,
            &mut self.rng,
            percent,
            self.silent_faults,
        );
    }

    fn write(&mut self, times: usize) {
        for _ in 0..times {
            self.trace.note(self.world.write(&mut self.rng));
        }
    }

    async fn wait(&mut self) {
        let most = self.rng.choice([2, 2, 300, 3000, 40_000]).unwrap();
        sleep(Duration::from_millis(self.rng.u64(1..most))).await;
        // A branch stays ready for the first seconds of a relist, whose pages may be sent again.
        let is_listing = || {
            self.oracle
                .reader
                .health()
                .iter()
                .any(|branch| branch.listed > 0)
        };
        while !self.silent_faults && is_listing() {
            sleep(Duration::from_millis(20)).await;
        }
        self.oracle
            .check(&self.cache, &self.world, !self.silent_faults);
    }

    /// Does one thing, with odds in thousandths. What is left over goes to writes.
    async fn step(&mut self) {
        let server = self.world.server.clone();
        let namespace = self.rng.usize(..NAMESPACES.len());
        let (some, coin) = (self.rng.usize(1..6), self.rng.bool());
        macro_rules! one_of {
            ($($odds:pat $(if $guard:expr)? => $name:literal: $action:expr,)*) => {
                match self.rng.u16(..1000) {
                    $($odds $(if $guard)? => {
                        self.trace.note(format!("{} ({}, {coin})", $name, NAMESPACES[namespace]));
                        $action;
                    })*
                    _ => self.write(some),
                }
            };
        }
        one_of! {
            0..80 => "disconnect": server.disconnect(),
            80..100 => "end the watches": server.close_watches(),
            100..150 => "compact": server.compact(),
            150..170 => "bookmarks": server.send_bookmarks(),
            170..210 => "change the weather": self.change_weather(),
            210..230 if self.silent_faults => "pause": server.pause_watches(coin),
            230..240 => "forbid": server.forbid_namespace(NAMESPACES[namespace]),
            240..270 => "allow": server.allow_namespace(NAMESPACES[namespace]),
            270..285 => "delete the namespace": self.world.delete_namespace(namespace),
            285..310 | 536..556 if self.world.is_custom() => "redefine the kind": self.redefine(),
            310..340 => "back up": self.world.back_up(),
            340..355 => "restore": self.restore().await,
            355..360 => "restore and overtake": self.restore_unseen().await,
            360..370 => "outage": self.outage().await,
            370..380 => "rest": self.rest().await,
            380..390 => "subscribe": self.oracle.laggards.push(Replica::of(&self.oracle.reader)),
            390..420 => "read slowly": self.oracle.laggards[0].advance(some),
            420..430 => "add an index": self.oracle.add_index(coin),
            430..450 => "refresh": self.refresh(coin.then_some(NAMESPACES[namespace])),
            450..490 if self.changes_scope => "reconfigure": self.reconfigure(coin).await,
            490..520 if self.changes_scope => "relabel": self.world.toggle_tenant(namespace),
            520 => "flood": self.flood().await,
            521..536 => "lose an event": self.lose_event(),
            556..616 if self.quirks.memory_limit.is_some() => "swell": self.swell(),
            616..716 if self.has_visitors => "read on demand": self.visitors.read(&self.cache, &self.world),
            716..756 if self.has_visitors => "open or drop": self.visitors.come_or_go(&self.cache, &self.world),
        }
    }

    fn redefine(&mut self) {
        let [v1, v2] = ["v1", "v2"].map(|version| Definition::Namespaced { version });
        let all = [
            v1,
            v1,
            v2,
            v2,
            Definition::Absent,
            Definition::ClusterScoped,
        ];
        let others = all
            .into_iter()
            .filter(|new| *new != self.world.now().definition);
        let new = self.rng.choice(Vec::from_iter(others)).unwrap();
        self.trace.note(format!("{new:?}"));
        self.world.define(new);
    }

    /// Makes a write that no watch can get past, as one that a conversion webhook refuses.
    fn lose_event(&mut self) {
        self.world.server.disconnect();
        self.write(1);
        let version = self.world.server.resource_version();
        self.quirks.refuse_watches_from_before(version);
    }

    /// Makes most objects heavy. Later writes make them light again, one by one.
    fn swell(&mut self) {
        for slot in 0..SLOTS {
            let did = self.world.write_to(slot, true, &mut self.rng);
            self.trace.note(did);
        }
    }

    fn refresh(&self, namespace: Option<&'static str>) {
        let reader = self.oracle.reader.clone();
        // It may well fail under the faults. What it does to the cache is what is checked.
        tokio::spawn(async move { reader.refresh(namespace).await });
    }

    async fn reconfigure(&mut self, wholly: bool) {
        let layout = match wholly {
            true => Layout::random(&mut self.rng),
            false => self.oracle.layout().varied(&mut self.rng),
        };
        let config = layout.config(self.world.kind, &self.quirks);
        let outcome = self.cache.reconfigure(config).await;
        self.trace.note(format!(
            "{:?}: {layout:?}",
            outcome.as_ref().map_err(|e| e.to_string())
        ));
        match outcome {
            Ok(()) => self.oracle.layouts.push(layout),
            Err(Error::Config(error)) => {
                let mut definitions = self.oracle.definitions(&self.world);
                assert!(
                    definitions.any(|d| d == Definition::ClusterScoped),
                    "{error}"
                );
            }
            Err(_) => {}
        }
    }

    /// Enough events that the queues of the subscribers that are behind begin to merge.
    async fn flood(&mut self) {
        for _ in 0..100 {
            self.write(20);
            sleep(Duration::from_millis(1)).await;
        }
    }

    async fn outage(&mut self) {
        let server = self.world.server.clone();
        server.clear_interceptors();
        server.intercept(|_| Some(Fault::unreachable()));
        server.disconnect();
        sleep(Duration::from_millis(1)).await;
        // A list tries its page again for a few seconds.
        for branch in (self.cache.health().branches.into_iter()).filter(|branch| branch.listed == 0)
        {
            assert_ne!(branch.state, State::Ready, "{branch}, with the server gone");
        }
        self.write(5);
        self.wait().await;
        self.change_weather();
    }

    fn rewind(&mut self) {
        self.world.restore();
        self.quirks.refuse_watches_from_before(0);
    }

    /// Nothing is written until the cache has noticed, since that could hide the restore.
    async fn restore(&mut self) {
        self.rewind();
        self.wait().await;
        self.rest().await;
    }

    /// The server passes the cache's version before the cache is back. Only a refresh mends that.
    async fn restore_unseen(&mut self) {
        self.oracle.check(&self.cache, &self.world, false);
        self.oracle.misled = true;
        self.rewind();
        self.write(40);
        self.heal().await;
        match self.cache.refresh().await {
            // A branch that is full goes on trying to list.
            Ok(())
            | Err(Error::Request {
                failure: Failure::MemoryLimit(_),
                ..
            }) => {}
            Err(error) => assert_eq!(
                self.world.now().definition,
                Definition::ClusterScoped,
                "{error}"
            ),
        }
        self.rest().await;
    }

    async fn heal(&mut self) {
        let server = &self.world.server;
        self.quirks.impose(server);
        server.pause_watches(false);
        NAMESPACES
            .iter()
            .for_each(|name| server.allow_namespace(name));
        sleep(RECOVERY).await;
    }

    async fn rest(&mut self) {
        self.heal().await;
        while self.oracle.is_rightly_full(&self.cache, &self.world) {
            self.oracle.check(&self.cache, &self.world, false);
            self.lighten();
            sleep(RETRY).await;
        }
        self.oracle.check_at_rest(&self.cache, &self.world);
        self.visitors.check_at_rest(&self.world).await;
        self.trace.note("at rest, and equal");
        self.change_weather();
    }

    /// Deletes or shrinks every second heavy object.
    fn lighten(&mut self) {
        let objects = self.world.now().objects.clone();
        let heavy = (0..SLOTS).filter(|slot| objects[*slot].iter().any(|object| object.is_heavy));
        for slot in heavy.step_by(2) {
            let did = self.world.write_to(slot, false, &mut self.rng);
            self.trace.note(did);
        }
    }

    async fn finish(mut self) {
        self.rest().await;
        self.oracle.check_laggards();
        drop(self.cache);
        sleep(Duration::from_millis(1)).await;
        assert_eq!(
            self.world.server.open_watches(),
            0,
            "after the cache was dropped"
        );
    }
}

/// Whether the seed passes, and what happened in it.
fn simulate(seed: u64) -> (bool, Trace) {
    let mut trace = Trace::default();
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let runtime = runtime.enable_time().start_paused(true).build().unwrap();
    let run = async {
        let mut run = Run::start(seed, &mut trace).await;
        for _ in 0..STEPS {
            run.step().await;
            run.wait().await;
        }
        run.finish().await;
    };
    let run = async {
        tokio::time::timeout(RECOVERY * 1000, run)
            .await
            .expect("a step hangs")
    };
    let passed = catch_unwind(AssertUnwindSafe(|| runtime.block_on(run))).is_ok();
    (passed, trace)
}

#[test]
fn the_cache_stays_true_under_random_faults() {
    let seeds = crate::support::seeds(0..200);
    let is_replay = seeds.end - seeds.start == 1;
    let (seeds, failed) = (Mutex::new(seeds), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().next().filter(|_| failed.lock().len() < 10);
    let work = || {
        while let Some(seed) = next_seed() {
            let (passed, trace) = simulate(seed);
            if is_replay {
                println!("{}", trace.finish());
            }
            if !passed {
                println!("that was seed {seed}");
                failed.lock().push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            scope.spawn(work);
        }
    });
    let failed = failed.into_inner();
    assert!(
        failed.is_empty(),
        "replay with KUBE_CACHE_SEEDS= one of {failed:?}"
    );
}

#[test]
fn a_seed_replays_request_for_request() {
    for seed in 0..10 {
        assert_eq!(
            simulate(seed).1.finish(),
            simulate(seed).1.finish(),
            "seed {seed}"
        );
    }
}
