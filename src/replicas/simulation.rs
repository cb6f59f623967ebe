//! Runs several machines against one store of Leases, under random faults.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::ResourceExt;
use tokio::time::Instant;

use super::machine::{Machine, Request, Step, Timing};
use crate::cache::hooks::Group;

const TICK: Duration = Duration::from_millis(50);
const TIMING: Timing = Timing(Duration::from_secs(6));
const NAMES: [&str; 12] = ["a", "b", "c", "d", "e", "f", "g", "h", "i", "j", "k", "l"];
/// In ticks.
const STORM: u32 = 2400;
const CALM: u32 = 800;

#[derive(Default)]
struct Server {
    leases: BTreeMap<String, Lease>,
    version: u64,
}

impl Server {
    fn answer(&mut self, request: &Request) -> Option<Vec<Lease>> {
        let (Request::Write(lease) | Request::Delete(lease)) = request else {
            return Some(self.leases.values().cloned().collect());
        };
        let (name, mut lease) = (lease.name_any(), Lease::clone(lease));
        if self.leases.get(&name).and_then(Lease::resource_version) != lease.resource_version() {
            return None;
        }
        if let Request::Delete(_) = request {
            return self.leases.remove(&name).map(|_| Vec::new());
        }
        self.version += 1;
        lease.metadata.resource_version = Some(self.version.to_string());
        lease.metadata.uid.get_or_insert(self.version.to_string());
        self.leases.insert(name, lease.clone());
        Some(vec![lease])
    }
}

/// A request on its way. It may arrive long after its sender has given up or crashed.
struct Packet {
    sender: usize,
    number: u32,
    request: Request,
    arrives: u32,
}

struct Call {
    number: u32,
    request: Request,
    sent: Instant,
    /// With the tick at which it gets back.
    answer: Option<(u32, Option<Vec<Lease>>)>,
}

struct Replica {
    machine: Machine,
    /// Its monotonic clock, which runs a little fast or slow.
    now: Instant,
    speed: f64,
    /// Its wall clock, in seconds. It jumps, and may stand still.
    wall: f64,
    wall_speed: f64,
    call: Option<Call>,
    wakes_at: Instant,
    cut_until: u32,
    paused_until: u32,
    /// The names that it may start work on, as long as its Lease is valid.
    share: [bool; NAMES.len()],
    /// For each name, the tick until which a reconcile runs.
    busy_until: [u32; NAMES.len()],
    was_settled: bool,
}

impl Replica {
    fn new(number: usize, is_sharded: bool, origin: Instant, rng: &mut Rng) -> Self {
        let group = Group {
            namespace: "system".into(),
            name: "group".into(),
            is_sharded,
            mistakes: Vec::new(),
        };
        let lease_name = match is_sharded {
            true => format!("group-{}", rng.u64(..)),
            false => group.name.clone(),
        };
        Self {
            machine: Machine::new(group, format!("replica-{number}"), lease_name, TIMING),
            now: origin,
            speed: 0.95 + rng.f64() / 10.0,
            wall: 1e9 * rng.f64(),
            wall_speed: f64::from(rng.u8(0..3)),
            call: None,
            wakes_at: origin,
            cut_until: 0,
            paused_until: 0,
            share: Default::default(),
            busy_until: Default::default(),
            was_settled: true,
        }
    }

    fn is_valid(&self) -> bool {
        (self.machine.valid_until()).is_some_and(|until| self.now < until)
    }

    /// Whether a reconcile of the name runs or could start.
    fn may_write(&self, name: usize, tick: u32) -> bool {
        self.is_valid() && (self.share[name] || tick < self.busy_until[name])
    }

    fn read_share(&mut self) {
        let share = self.machine.share();
        self.share = NAMES.map(|name| share.holds(name));
    }

    /// Does what the shell does in one tick. `false` once it has left.
    fn act(&mut self, tick: u32, mut send: impl FnMut(&Request)) -> bool {
        if !self.is_valid() {
            self.busy_until = Default::default();
        }
        let is_over = |call: &mut Call| {
            call.answer.as_ref().is_some_and(|(at, _)| *at <= tick)
                || call.sent + TIMING.request() <= self.now
        };
        if let Some(call) = self.call.take_if(is_over) {
            let answer = call.answer.filter(|(at, _)| *at <= tick);
            let leases = answer.and_then(|(_, leases)| leases);
            (self.machine).handle(&call.request, leases, call.sent, self.now);
            self.wakes_at = self.now;
        }
        if self.call.is_some() || self.now < self.wakes_at && self.was_settled {
            return true;
        }
        self.read_share();
        let mut work = self.busy_until.iter().zip(self.share);
        self.was_settled = work.all(|(until, is_held)| is_held || *until <= tick);
        let wall = Timestamp::from_millisecond((self.wall * 1e3) as i64).unwrap();
        match self.machine.next(self.now, wall, self.was_settled) {
            Step::Send(request) => {
                send(&request);
                self.read_share();
                self.call = Some(Call {
                    number: tick,
                    request,
                    sent: self.now,
                    answer: None,
                });
            }
            Step::Wait(until) | Step::BackOff(until) => self.wakes_at = until,
            Step::End { .. } => return false,
        }
        true
    }
}

/// In ticks. Most requests are quick, and some take longer than a Lease lasts.
fn latency(rng: &mut Rng, is_stormy: bool) -> u32 {
    match rng.u8(..100) {
        0 if is_stormy => rng.u32(..200),
        1..6 if is_stormy => rng.u32(..40),
        _ => rng.u32(..3),
    }
}

/// Returns how often a name passed from one replica to another.
fn simulate(seed: u64, is_sharded: bool) -> usize {
    let (mut rng, origin) = (Rng::with_seed(seed), Instant::now());
    let (mut server, mut packets) = (Server::default(), Vec::<Packet>::new());
    let (mut replicas, mut started) = (BTreeMap::<usize, Replica>::new(), 0);
    let (mut last_holders, mut handovers) = ([None; NAMES.len()], 0);
    for tick in 0..STORM + CALM {
        let is_stormy = tick < STORM;
        if replicas.len() < 2 || is_stormy && replicas.len() < 5 && rng.u8(..100) == 0 {
            started += 1;
            replicas.insert(started, Replica::new(started, is_sharded, origin, &mut rng));
        }
        replicas.retain(|&sender, replica| {
            replica.now += TICK.mul_f64(replica.speed);
            replica.wall += TICK.as_secs_f64() * replica.wall_speed;
            match rng.u16(..1600) {
                _ if !is_stormy => {}
                0 => return false,
                1..3 => {
                    replica.machine.leave();
                    replica.read_share();
                    replica.wakes_at = replica.now;
                }
                3..6 => replica.cut_until = tick + rng.u32(..250),
                6 => replica.paused_until = tick + rng.u32(..250),
                7..12 => replica.wall = 1e9 * rng.f64(),
                _ => {}
            }
            if tick < replica.paused_until {
                return true;
            }
            let name = rng.usize(..NAMES.len());
            if replica.is_valid() && replica.share[name] && replica.busy_until[name] <= tick {
                replica.busy_until[name] = tick + rng.u32(..60);
            }
            let is_cut = tick < replica.cut_until;
            replica.act(tick, |request| {
                // A partition loses some requests, and only the answers to others.
                if !is_cut || rng.u8(..4) == 0 {
                    packets.push(Packet {
                        sender,
                        number: tick,
                        request: request.clone(),
                        arrives: tick + latency(&mut rng, is_stormy),
                    });
                }
            })
        });
        for packet in packets.extract_if(.., |packet| packet.arrives <= tick) {
            let answer = server.answer(&packet.request);
            let sender = replicas.get_mut(&packet.sender);
            let call = sender.and_then(|r| r.call.as_mut().filter(|_| r.cut_until <= tick));
            if let Some(call) = call.filter(|call| call.number == packet.number) {
                call.answer = Some((tick + latency(&mut rng, is_stormy), answer));
            }
        }
        for (name, last) in last_holders.iter_mut().enumerate() {
            let mut holders = replicas.iter().filter(|(_, r)| r.may_write(name, tick));
            let (first, second) = (holders.next().map(|(id, _)| *id), holders.next());
            assert!(second.is_none(), "seed {seed}: two holders at tick {tick}");
            handovers += usize::from(first.is_some() && first != *last);
            *last = first.or(*last);
        }
    }
    for (number, name) in NAMES.iter().enumerate() {
        let is_held = replicas.values().any(|r| r.is_valid() && r.share[number]);
        assert!(is_held, "seed {seed}: nobody holds {name}");
    }
    let expected = if is_sharded { replicas.len() } else { 1 };
    assert_eq!(
        server.leases.len(),
        expected,
        "seed {seed}: Leases are left"
    );
    handovers
}

#[path = "../../tests/support/seeds.rs"]
mod seeds;

#[test]
fn there_are_never_two_leaders_and_one_leads_in_the_end() {
    let seeds = seeds::seeds(0..30);
    let handovers: usize = seeds.clone().map(|seed| simulate(seed, false)).sum();
    assert!(handovers >= seeds.count() * 2 * NAMES.len());
}

#[test]
fn a_namespace_never_has_two_holders_and_has_one_in_the_end() {
    let seeds = seeds::seeds(0..30);
    let handovers: usize = seeds.clone().map(|seed| simulate(seed, true)).sum();
    assert!(handovers >= seeds.count() * 3 * NAMES.len());
}

/// Random faults seldom line up like this.
#[test]
fn a_claim_that_has_timed_out_counts_until_it_can_no_longer_be_stored() {
    let (mut rng, mut server) = (Rng::with_seed(0), Server::default());
    let mut now = Instant::now();
    let [mut old, mut new] = [0, 1].map(|n| Replica::new(n, true, now, &mut rng).machine);
    // Sends a machine's requests for half a second, and says how many names it then holds.
    let mut run = |machine: &mut Machine, loses_writes: bool| {
        for _ in 0..10 {
            now += TICK;
            if let Step::Send(request) = machine.next(now, Timestamp::UNIX_EPOCH, true) {
                let is_lost = loses_writes && !matches!(request, Request::Read);
                let answer = (!is_lost).then(|| server.answer(&request)).flatten();
                machine.handle(&request, answer, now, now);
            }
        }
        let share = machine.share();
        NAMES.iter().filter(|name| share.holds(name)).count()
    };
    assert_eq!(run(&mut old, false), NAMES.len());
    run(&mut new, false);
    let part = run(&mut old, true);
    assert!(0 < part && part < NAMES.len());
    new.leave();
    run(&mut new, false);
    run(&mut old, true);
    assert_eq!(run(&mut old, true), part);
    assert_eq!(old.holders().count(), 1);
    assert!((0..6).any(|_| run(&mut old, false) == NAMES.len()));
}
