//! Runs the ledger between a model of a server and a table that lags behind it.

use std::{cell::Cell, time::Duration};

use fastrand::Rng;
use tokio::time::Instant;

use super::ledger::*;
use crate::syntax::key::{Key, Span};

const OBJECTS: [(&str, &str); 4] = [("a", "x"), ("a", "y"), ("a-b", "x"), ("b", "x")];

/// The server's history is the object that each version changed. The table has a start of it.
#[derive(Default)]
struct World {
    history: Vec<usize>,
    applied: usize,
    looks: Cell<usize>,
}

impl World {
    fn version_of(&self, object: usize) -> usize {
        self.history
            .iter()
            .rposition(|o| *o == object)
            .map_or(0, |at| at + 1)
    }
}

impl Reflection for World {
    fn covers(&self, _: &str) -> bool {
        true
    }

    fn shows(&self, _: (&str, &str), expected: &Expected) -> Shown {
        self.looks.set(self.looks.get() + 1);
        match expected {
            Expected::Version { version, .. }
                if version.parse::<usize>().unwrap() <= self.applied =>
            {
                Shown::Yes
            }
            Expected::Version {
                selected_by: None, ..
            } => Shown::CannotTell,
            _ => Shown::NotYet,
        }
    }
}

fn at(version: usize, is_judged: bool) -> Status {
    Status::Expected(Expected::Version {
        version: version.to_string().into(),
        selected_by: is_judged.then_some(1),
    })
}

fn named(name: &str) -> Subject {
    Subject::Named(name.into())
}

struct Sent {
    object: usize,
    subject: Subject,
    id: NoteId,
    version: Option<usize>,
}

#[test]
fn no_read_is_told_that_the_table_shows_a_write_which_it_lacks() {
    let mut outcomes = [0; 3];
    for seed in 0..300 {
        let (mut rng, mut ledger, mut world) =
            (Rng::with_seed(seed), Ledger::default(), World::default());
        let (mut now, mut sent) = (Instant::now(), Vec::<Sent>::new());
        // For each object, the latest version of a write that has ended, or that a read has found.
        let mut due = [0; OBJECTS.len()];
        let (mut reads, mut gets) = (Vec::new(), Vec::new());
        for _ in 0..200 {
            now += Duration::from_millis(rng.u64(..200));
            let object = rng.usize(..OBJECTS.len());
            let (namespace, name) = OBJECTS[object];
            match rng.u8(..9) {
                0 => {
                    let subject = if rng.u8(..6) == 0 {
                        Subject::Unnamed
                    } else {
                        named(name)
                    };
                    let id = ledger.begin(namespace, &subject, now);
                    sent.push(Sent {
                        object,
                        subject,
                        id,
                        version: None,
                    });
                }
                1 => {
                    let unlanded = sent.iter_mut().find(|write| write.version.is_none());
                    world
                        .history
                        .push(unlanded.as_ref().map_or(object, |write| write.object));
                    unlanded
                        .into_iter()
                        .for_each(|write| write.version = Some(world.history.len()));
                }
                2 if !sent.is_empty() => {
                    let write = sent.swap_remove(rng.usize(..sent.len()));
                    let (namespace, name) = OBJECTS[write.object];
                    let status = match write.version {
                        Some(_) if rng.u8(..8) == 0 => Some(Status::UNKNOWN),
                        Some(version) => Some(at(version, rng.u8(..8) > 0)),
                        None => rng.bool().then_some(Status::OUTDATED),
                    };
                    due[write.object] = due[write.object].max(write.version.unwrap_or(0));
                    let notes = Vec::from_iter(status.map(|status| (named(name), status)));
                    ledger.conclude((namespace, &write.subject, write.id), notes, now);
                }
                3 => world.applied = rng.usize(world.applied..=world.history.len()),
                4 => {
                    let (span, name) = match rng.u8(..3) {
                        0 => (Span::All, None),
                        1 => (Span::Namespace(namespace), None),
                        _ => (Span::Namespace(namespace), Some(name)),
                    };
                    let is_read = |(ns, own): (&str, &str)| {
                        [Span::All, Span::Namespace(ns)].contains(&span)
                            && name.is_none_or(|name| name == own)
                    };
                    let needed = (0..OBJECTS.len())
                        .filter(|o| is_read(OBJECTS[*o]))
                        .map(|o| due[o])
                        .max();
                    reads.push((ledger.cursor(span, name, ledger.horizon()), needed.unwrap()));
                }
                5 => {
                    ledger.ask(Span::Namespace(namespace), Some(name));
                    gets.push((object, ledger.horizon(), world.version_of(object)));
                }
                6 if !gets.is_empty() => {
                    let (object, horizon, version) = gets.swap_remove(rng.usize(..gets.len()));
                    let key = Key::new(OBJECTS[object].0, OBJECTS[object].1);
                    ledger.found(&key, horizon, Some(at(version, true)), now);
                    due[object] = due[object].max(version);
                }
                7 => ledger.sweep(&world, now),
                _ => reads.retain_mut(|(cursor, needed)| {
                    let visibility = ledger
                        .advance(cursor, &world, now)
                        .unwrap_or(Visibility::Late);
                    outcomes[visibility as usize] += 1;
                    assert!(
                        visibility != Visibility::Shown || world.applied >= *needed,
                        "seed {seed}"
                    );
                    visibility == Visibility::Late
                }),
            }
        }
        for write in sent {
            ledger.conclude(
                (OBJECTS[write.object].0, &write.subject, write.id),
                Vec::new(),
                now,
            );
        }
        ledger.sweep(&world, now + NOTE_LIFE);
        assert_eq!(ledger.bytes(), 0, "seed {seed}");
    }
    assert!(outcomes.iter().all(|count| *count > 500), "{outcomes:?}");
}

#[test]
fn a_list_that_waits_for_many_writes_looks_at_each_about_twice() {
    let (mut ledger, mut world, now) = (Ledger::default(), World::default(), Instant::now());
    for version in 1..=2000 {
        let subject = named(&format!("{version:04}"));
        let id = ledger.begin("a", &subject, now);
        ledger.conclude(
            ("a", &subject, id),
            vec![(subject.clone(), at(version, true))],
            now,
        );
    }
    let mut cursor = ledger.cursor(Span::All, None, ledger.horizon());
    while ledger.advance(&mut cursor, &world, now).is_err() {
        world.applied += 1;
    }
    assert_eq!(
        (world.applied, world.looks.get(), ledger.bytes()),
        (2000, 4000, 0)
    );
}
