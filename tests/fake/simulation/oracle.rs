//! Judges what the cache shows against the server's history.

use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use kube::api::DynamicObject;
use kube::core::PartialObjectMeta;
use kube_cache::{BranchHealth, Cache, Error, Failure, Index, Reader, State};
use serde_json::Value;

use super::layout::{Filter, Layout};
use super::world::{
    Definition, HEAVY, Moment, NAMES, NAMESPACES, SLOTS, Slot, Version, World, place, slot_of,
    stamp_of,
};
use crate::support::replica::{Change, Contents, Replica, cached, contents, json_of, key_of};

/// Under several label selectors, deletes are checked together this often.
const DELETE_CHECK: Duration = Duration::from_secs(1);
/// The most that a cache holds beside the text of heavy objects: three dictionaries, of 16, 32 and
/// 32 KiB, and the light objects and Namespaces.
const OVERHEAD: usize = 90_000;

type Stamps = Vec<Option<u64>>;

fn slots(namespace: usize) -> Range<Slot> {
    namespace * NAMES.len()..(namespace + 1) * NAMES.len()
}

/// What a branch with this filter should hold of one slot at that moment.
fn expected(moment: &Moment, filter: Option<&Filter>, slot: Slot) -> Option<u64> {
    let object = moment.objects[slot].as_ref()?;
    filter?
        .selects(place(slot).1, &object.labels)
        .then_some(object.stamp)
}

fn expected_in(moment: &Moment, filter: Option<&Filter>, namespace: usize) -> Stamps {
    slots(namespace)
        .map(|slot| expected(moment, filter, slot))
        .collect()
}

/// Whether the slot last showed `stamp` under this filter, and the cache cannot have known for
/// longer than [`DELETE_CHECK`] that it has left.
fn has_just_left(world: &World, filter: &Filter, slot: Slot, stamp: u64) -> bool {
    let selected = |moment| expected(moment, Some(filter), slot);
    let last = world.history.iter().rposition(|m| selected(m).is_some());
    let Some(last) = last.filter(|last| selected(&world.history[*last]) == Some(stamp)) else {
        return false;
    };
    let Some(left) = world.history.get(last + 1) else {
        return false;
    };
    // A watch that resumes brings the deletes that it has missed.
    let mut watches = world.server.requests().into_iter().filter(|request| {
        request.verb() == "watch"
            && request.resource() != "namespaces"
            && ["", place(slot).0].contains(&request.namespace())
    });
    let resumed = watches.next_back().map_or(left.at, |watch| watch.at());
    filter.has_several_selectors() && left.at.max(resumed).elapsed() <= DELETE_CHECK
}

pub struct Oracle {
    pub reader: Reader<DynamicObject>,
    /// Lasts the whole run, so that its decoded copies have the chance to go out of date.
    decoded: Reader<Value>,
    /// Reads every event as soon as a step is over.
    prompt: Replica,
    /// Those that read late, or seldom.
    pub laggards: Vec<Replica>,
    indexes: Vec<Index>,
    /// The configs that may be in force: the last one, and those that were since the last rest.
    pub layouts: Vec<Layout>,
    /// The moment of the last rest, when the cache was seen to equal the server.
    rest: usize,
    /// For each slot, the earliest moment that agrees with all of its events.
    slot_floors: [usize; SLOTS],
    /// The same for the reads of each namespace; `None` until one has succeeded.
    read_floors: [Option<usize>; NAMESPACES.len()],
    /// A restore has happened that the cache cannot see.
    pub misled: bool,
}

impl Oracle {
    pub fn new(cache: &Cache, world: &World, layout: Layout) -> Self {
        let reader = cache.dynamic(world.kind).unwrap();
        Self {
            prompt: Replica::of(&reader),
            laggards: vec![Replica::of(&reader)],
            decoded: reader.metadata_view(),
            reader,
            indexes: Vec::new(),
            layouts: vec![layout],
            rest: 0,
            slot_floors: [0; SLOTS],
            read_floors: Default::default(),
            misled: false,
        }
    }

    pub fn layout(&self) -> &Layout {
        self.layouts.last().unwrap()
    }

    /// Adds one of two indexes that both go by the annotation `group`.
    pub fn add_index(&mut self, by_function: bool) {
        let index = if by_function {
            Index::function(|object: &PartialObjectMeta<DynamicObject>| {
                object
                    .metadata
                    .annotations
                    .as_ref()
                    .map(|all| all["group"].clone())
            })
        } else {
            Index::path("/metadata/annotations/group").unwrap()
        };
        self.reader.add_index(&index);
        self.indexes.push(index);
    }

    /// The filters that a namespace may be under, since a change of scope takes time.
    fn filters(&self, world: &World, namespace: usize) -> Vec<Option<&Filter>> {
        let was = |tenant: &bool| {
            let mut since = world.history[self.rest..].iter();
            since.any(|moment| moment.tenants[namespace] == *tenant)
        };
        let mut filters = Vec::new();
        for is_tenant in [false, true].into_iter().filter(was) {
            let each = self.layouts.iter();
            filters.extend(each.map(|layout| layout.filter(NAMESPACES[namespace], is_tenant)));
        }
        filters.dedup();
        filters
    }

    /// How the server has had the kind since the last rest.
    pub fn definitions(&self, world: &World) -> impl Iterator<Item = Definition> {
        let since = world.history[self.rest..].iter();
        since.map(|moment| moment.definition)
    }

    fn version_changed(&self, world: &World) -> bool {
        let was =
            |version| (self.definitions(world)).any(|d| d == Definition::Namespaced { version });
        was("v1") && was("v2")
    }

    /// Whether a branch is stopped by the memory limit, which it may be only if what it should hold
    /// does not fit.
    pub fn is_rightly_full(&self, cache: &Cache, world: &World) -> bool {
        let branches = cache.health().branches;
        let Some(limit) = branches.iter().find_map(|branch| match branch.failure {
            Some(Failure::MemoryLimit(limit)) => Some(limit),
            _ => None,
        }) else {
            return false;
        };
        let truth = self.truth(world);
        let text = |object: &Value| object["data"]["text"].as_str().map(str::len);
        let heavy = truth.values().filter(|object| text(object) == Some(HEAVY));
        let bytes = OVERHEAD + heavy.count() * (HEAVY * 77 / 100);
        assert!(bytes > limit, "{bytes} bytes at most fit: {branches:#?}");
        true
    }

    /// What must hold at any time. `truthful` says that no fault has been a silent one.
    pub fn check(&mut self, cache: &Cache, world: &World, truthful: bool) {
        for change in self.prompt.catch_up() {
            if !self.misled {
                self.check_event(world, &change);
            }
        }
        let is_ready = |branch: &BranchHealth| branch.state == State::Ready;
        let all_ready = cache.health().branches.iter().all(is_ready);
        for (namespace, name) in NAMESPACES.into_iter().enumerate() {
            let claims_fresh = all_ready || self.reader.is_fresh(name);
            self.check_read(world, namespace, truthful && claims_fresh);
        }
    }

    /// Each object goes through states that the server gave it, in order. So no delete is
    /// invented, and nothing comes back from the past.
    fn check_event(&mut self, world: &World, change: &Change) {
        let (Change::Put(object) | Change::Deleted(object) | Change::Dropped(object)) = change;
        let slot = slot_of(object);
        let mut filters = self.filters(world, slot / NAMES.len());
        let shown = match change {
            Change::Put(_) => Some(stamp_of(object)),
            Change::Deleted(_) => None,
            Change::Dropped(_) => {
                assert!(
                    filters.len() > 1,
                    "{:?} dropped in an unchanged scope",
                    place(slot)
                );
                return;
            }
        };
        // Leaving the scope is no reason for a delete.
        filters.retain(Option::is_some);
        let agrees = |at: &usize| {
            let moment = &world.history[*at];
            let is_another = |there: &Rc<Version>| there.uid != object["metadata"]["uid"];
            shown.is_none() && moment.objects[slot].iter().any(is_another)
                || filters
                    .iter()
                    .any(|filter| expected(moment, *filter, slot) == shown)
        };
        let floor = self.slot_floors[slot];
        let Some(at) = (floor..world.history.len()).find(agrees) else {
            panic!(
                "{:?} became {shown:?}, which it has not been since moment {floor}",
                place(slot)
            );
        };
        self.slot_floors[slot] = at;
    }

    /// A namespace that could be read once stays readable, agrees with the events, and shows a
    /// whole state that the server was in. If health says ready, that is the state now.
    fn check_read(&mut self, world: &World, namespace: usize, claims_fresh: bool) {
        let name = NAMESPACES[namespace];
        let read = self.reader.query().namespace(name).objects();
        if let Err(Error::TooStale { branches, .. }) = &read {
            let is_stale = |branch: &BranchHealth| branch.state == State::Stale && branch.too_stale;
            assert!(!claims_fresh && branches.iter().any(is_stale), "{read:?}");
            return;
        }
        let mut replayed = self.prompt.contents.clone();
        replayed.retain(|key, _| key.0 == name);
        let held = contents(read.iter().flatten().map(json_of));
        // Subscribers keep the objects of the old version until the new one has been listed.
        let awaits_version =
            matches!(read, Err(Error::NotSynced { .. })) && self.version_changed(world);
        assert!(
            held == replayed || awaits_version,
            "reads and events differ in {name}: {read:?} against {:?}",
            Vec::from_iter(replayed.values().map(|object| &object["metadata"])),
        );

        let filters = self.filters(world, namespace);
        let was_installed = (self.definitions(world))
            .all(|definition| matches!(definition, Definition::Namespaced { .. }));
        if let Err(error) = read {
            let may_fail = self.read_floors[namespace].is_none() || filters.contains(&None);
            assert!(
                may_fail || !was_installed || awaits_version,
                "{name} is no longer served: {error}"
            );
            return;
        }
        let mut floor = self.read_floors[namespace].unwrap_or(0);
        if let ([filter], false) = (&filters[..], self.misled) {
            let stamp = |slot| held.get(&(name.into(), place(slot).1.into())).map(stamp_of);
            let shown: Stamps = slots(namespace).map(stamp).collect();
            if claims_fresh {
                let now = expected_in(world.now(), *filter, namespace);
                let settle = |(slot, shown): (Slot, &Option<u64>)| match (filter, *shown) {
                    (Some(filter), Some(stamp)) if has_just_left(world, filter, slot, stamp) => {
                        None
                    }
                    _ => *shown,
                };
                if shown != now {
                    let settled: Stamps = slots(namespace).zip(&shown).map(settle).collect();
                    assert_eq!(settled, now, "{name} is behind, and health says ready");
                }
            }
            if filter.is_some_and(Filter::takes_one_watch) {
                let agrees =
                    |at: &usize| expected_in(&world.history[*at], *filter, namespace) == shown;
                floor = (floor..world.history.len())
                    .find(agrees)
                    .unwrap_or_else(|| {
                        panic!("{name} has not been {shown:?} since moment {floor}")
                    });
            }
        }
        self.read_floors[namespace] = Some(floor);
    }

    /// What must hold once the faults have been over for a while.
    pub fn check_at_rest(&mut self, cache: &Cache, world: &World) {
        self.check(cache, world, false);
        let truth = self.truth(world);
        let health = cache.health().branches;
        let states: Vec<_> = health.iter().map(|branch| branch.state).collect();
        let definition = world.now().definition;
        if let Definition::Namespaced { .. } = definition {
            assert!(
                states.iter().all(|state| *state == State::Ready),
                "{health:#?}"
            );
            assert_eq!(
                cached(&self.reader).unwrap(),
                truth,
                "the cache differs from the server"
            );
            self.check_queries(&truth);
            assert!(self.prompt.synced);
        } else if definition == Definition::ClusterScoped {
            let branches = self.reader.health();
            assert!(
                matches!(&branches[..], [one] if one.state == State::Failed),
                "{health:#?}"
            );
            assert!(matches!(
                branches[0].failure,
                Some(Failure::Misconfigured(_))
            ));
            cached(&self.reader).unwrap_err();
        } else {
            assert!(states.contains(&State::Waiting), "{health:#?}");
            assert!(matches!(
                cached(&self.reader),
                Err(Error::NotInstalled { .. })
            ));
        }
        assert_eq!(self.prompt.contents, truth);

        self.layouts.drain(..self.layouts.len() - 1);
        self.rest = world.history.len() - 1;
        self.slot_floors.fill(self.rest);
        for (floor, name) in self.read_floors.iter_mut().zip(NAMESPACES) {
            *floor = self.reader.check(name).is_ok().then_some(self.rest);
        }
        self.misled = false;
    }

    /// What a fresh cache would hold.
    fn truth(&self, world: &World) -> Contents {
        if !matches!(world.now().definition, Definition::Namespaced { .. }) {
            return Contents::new();
        }
        let cut = |mut object: Value| {
            let slot = slot_of(&object);
            let is_tenant = world.now().tenants[slot / NAMES.len()];
            let filter = self.layout().filter(place(slot).0, is_tenant);
            expected(world.now(), filter, slot)?;
            if filter?.metadata_only {
                let is_kept = |key: &str| matches!(key, "apiVersion" | "kind" | "metadata");
                object.as_object_mut()?.retain(|key, _| is_kept(key));
            }
            Some(object)
        };
        contents(world.server.objects(world.kind).into_iter().filter_map(cut))
    }

    /// Each index equals a scan, and no decoded copy is out of date.
    fn check_queries(&self, truth: &Contents) {
        for (index, group) in self
            .indexes
            .iter()
            .flat_map(|i| ["0", "1", "2"].map(|g| (i, g)))
        {
            let found = self.reader.query().by(index, group).objects().unwrap();
            let in_group = |object: &&Value| object["metadata"]["annotations"]["group"] == group;
            let scanned: Vec<_> = truth.values().filter(in_group).cloned().collect();
            assert_eq!(
                found.iter().map(json_of).collect::<Vec<_>>(),
                scanned,
                "{index:?}"
            );
        }
        let decoded = &self.decoded;
        let metadata = |object: &Value| object["metadata"].clone();
        let listed: Vec<_> = decoded
            .list()
            .unwrap()
            .iter()
            .map(|o| metadata(o))
            .collect();
        assert_eq!(listed, truth.values().map(metadata).collect::<Vec<_>>());
        for object in truth.values() {
            let (namespace, name) = key_of(object);
            let got = decoded.get(namespace, &name).unwrap().unwrap();
            assert_eq!(got["metadata"], object["metadata"]);
        }
    }

    /// However late or slowly a subscriber has read, it ends where the others do.
    pub fn check_laggards(&mut self) {
        for laggard in &mut self.laggards {
            laggard.catch_up();
            assert_eq!(laggard.contents, self.prompt.contents);
        }
    }
}
