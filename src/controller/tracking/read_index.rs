//! The records of all objects, and an index from a changed object to the records that it concerns.
//!
//! Each note is indexed under an *anchor*: a hash of its kind, its namespace and one thing that
//! every object in its result has, such as a name or a label. A changed object is looked up under
//! all the anchors that it has, so an event never visits the records that lack them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    hash::BuildHasher,
    sync::{Arc, Weak},
};

use foldhash::quality::RandomState;
use hashbrown::HashTable;

use super::{
    Dependency,
    record::{Filter, KindId, Note, Record, What},
};
use crate::{
    FieldSelector, LabelSelector,
    cache::hooks::{
        Extent, Extractor, Informer, InformerState,
        bodies::Keeper,
        tracking::{KIND_LIST, Read, Until, UpdateTest},
    },
    syntax::key::{Key, Span},
};

/// Of the anchors that a query could have, it gets the one that the fewest records share. They are
/// counted up to this number.
const CROWDED: usize = 16;
/// The number of a record that is [muted](ReadIndex::mute). No reconcile has it.
const MUTED: u64 = 0;

#[derive(Hash, Clone, Copy)]
pub(super) enum Anchor<'a> {
    /// The name in a plain get, which needs no further test.
    Get(&'a str),
    Wait(Until),
    /// The uid of an owner. It is the same for all kinds and namespaces.
    Owner(&'a str),
    Name(&'a str),
    Label(&'a str, &'a str),
    /// One of the values of the extractor at this place.
    Value(usize, &'a str),
    /// The extractor at this place fails on the object, and so would a query that goes by it.
    Unknown(usize),
    /// The anchor of a query that asks for no particular value. Every object has it.
    Any,
}

#[derive(Default)]
pub(super) struct ReadIndex {
    pub(super) kinds: Vec<TrackedKind>,
    /// By the address of the informer.
    ids: HashMap<usize, KindId>,
    /// The places of the kinds that have been closed or removed, which no record is about.
    vacant: Vec<KindId>,
    /// The address of each cache that has been read.
    pub(super) caches: HashSet<usize>,
    records: HashTable<Record>,
    /// An anchor, and the hash of the key of a record that has a note under it.
    index: BTreeSet<(u64, u64)>,
    /// The queries that are [paced](Self::pace), in place of their entries in `index`. A hash of
    /// the record's namespace stands between the anchor and the key's hash.
    paced: BTreeSet<(u64, u64, u64)>,
    /// How many entries of `paced` each anchor has.
    crowds: HashMap<u64, usize>,
    hasher: RandomState,
    runs: u64,
}

/// What a record waits for, and in which namespace.
pub(super) type Wait = (Until, Box<str>);

pub(super) struct TrackedKind {
    pub(super) informer: Weak<Informer>,
    /// The extractors that the recorded queries filter by, each with the number of terms that use
    /// it.
    pub(super) extractors: Vec<Option<(Extractor, usize)>>,
    /// What records wait for, each with the namespace's list stamp at the time when the first of
    /// them began to wait.
    pub(super) waits: HashMap<Wait, u64>,
    /// The namespaces that have been read, each with its [`coverage_stamp`] at the time.
    pub(super) coverage: HashMap<Box<str>, u64>,
    /// A wait that is sent here is checked at once, in case it ended just before it was noted.
    pub(super) recheck: futures::channel::mpsc::UnboundedSender<Wait>,
    /// It keeps the bodies that records name, for as long as it lives.
    pub(super) _keeper: Arc<Keeper>,
}

/// A [`Filter`] that an event may concern, in a form that can be tested outside the lock.
pub(super) struct Candidate {
    pub(super) key: Key,
    pub(super) name: String,
    pub(super) labels: String,
    pub(super) fields: String,
    pub(super) terms: Vec<(usize, bool, String)>,
    pub(super) test: Option<UpdateTest>,
}

pub(super) fn coverage_stamp(kind: &Informer, namespace: &str) -> u64 {
    kind.read(|state| {
        let extent = Extent::new(state, Span::of(namespace));
        // Nobody is told if a watch that reads have opened is refused, so they are made again.
        extent.coverage_stamp() ^ u64::from(kind.is_opened_by_reads() && extent.is_refused())
    })
}

impl TrackedKind {
    pub(super) fn note_coverage(&mut self, kind: &Informer, namespace: &str) {
        if !self.coverage.contains_key(namespace) {
            self.coverage
                .insert(namespace.into(), coverage_stamp(kind, namespace));
        }
    }

    fn acquire(&mut self, extractor: &Extractor) -> usize {
        let slots = &mut self.extractors;
        let known =
            (slots.iter()).position(|slot| slot.as_ref().is_some_and(|s| s.0 == *extractor));
        let free = || slots.iter().position(Option::is_none);
        let place = known.or_else(free).unwrap_or(slots.len());
        slots.resize(slots.len().max(place + 1), None);
        slots[place].get_or_insert_with(|| (extractor.clone(), 0)).1 += 1;
        place
    }

    fn release(&mut self, filter: &Filter<'_>) {
        for (place, ..) in &filter.terms {
            self.extractors[*place].take_if(|(_, users)| {
                *users -= 1;
                *users == 0
            });
        }
    }
}

impl ReadIndex {
    pub(super) fn kind_id(&self, informer: &Arc<Informer>) -> Option<KindId> {
        self.ids.get(&Arc::as_ptr(informer).addr()).copied()
    }

    pub(super) fn add_kind(&mut self, make: impl FnOnce(KindId) -> TrackedKind) -> KindId {
        let id = self.vacant.pop().unwrap_or(self.kinds.len());
        let kind = make(id);
        self.ids.insert(kind.informer.as_ptr().addr(), id);
        match self.kinds.get_mut(id) {
            Some(vacant) => *vacant = kind,
            None => self.kinds.push(kind),
        }
        id
    }

    pub(super) fn remove_kind(&mut self, id: KindId) {
        self.ids
            .remove(&std::mem::take(&mut self.kinds[id].informer).as_ptr().addr());
        self.vacant.push(id);
    }

    pub(super) fn anchor(&self, kind: KindId, namespace: &str, anchor: Anchor<'_>) -> u64 {
        match anchor {
            Anchor::Owner(_) => self.hasher.hash_one(anchor),
            _ => self.hasher.hash_one((kind, namespace, anchor)),
        }
    }

    fn owners(&self, anchor: u64) -> impl Iterator<Item = u64> {
        (self.index.range((anchor, 0)..=(anchor, u64::MAX))).map(|(_, owner)| *owner)
    }

    fn records_of(&self, owner: u64) -> impl Iterator<Item = &Record> {
        let is_it = move |record: &&Record| self.hasher.hash_one(&record.key) == owner;
        self.records.iter_hash(owner).filter(is_it)
    }

    /// The objects whose records have a note under this anchor.
    pub(super) fn dependents(&self, anchor: u64) -> impl Iterator<Item = Key> + use<'_> {
        let records = self.owners(anchor).flat_map(|owner| self.records_of(owner));
        records.map(|record| record.key.clone())
    }

    /// As [`dependents`](Self::dependents), for a note of [`What::OwnedBy`].
    pub(super) fn dependents_of_owner(&self, uid: &str) -> impl Iterator<Item = Key> + use<'_> {
        self.dependents(self.anchor(0, "", Anchor::Owner(uid)))
    }

    pub(super) fn dependents_of_kind_list(&self) -> impl Iterator<Item = Key> + use<'_> {
        self.dependents_of_owner(KIND_LIST)
    }

    /// Whether an object has a note under an anchor.
    pub(super) fn has(&self, key: &Key, anchor: u64) -> bool {
        self.index.contains(&(anchor, self.hasher.hash_one(key)))
    }

    pub(super) fn has_note_on(&self, kind: KindId) -> bool {
        self.records
            .iter()
            .flat_map(Record::notes)
            .any(|note| note.kind == kind)
    }

    /// The objects that have read a kind in a namespace that passes `test`. A tree reads every kind.
    pub(super) fn dependents_in(
        &self,
        kind: KindId,
        mut test: impl FnMut(&str) -> bool,
    ) -> Vec<Key> {
        let has_read = |record: &&Record| {
            let notes = record.notes().filter(|note| match note.what {
                What::OwnedBy(uid) => uid != KIND_LIST,
                _ => note.kind == kind,
            });
            notes.filter(|note| test(note.namespace)).count() > 0
        };
        let records = self.records.iter().filter(has_read);
        records.map(|record| record.key.clone()).collect()
    }

    /// The kinds and namespaces that an object has read, of those kinds that may have a stale branch.
    pub(super) fn untrusted_reads(&self, key: &Key) -> Vec<(Arc<Informer>, Box<str>)> {
        let is_untrusted = |kind: &Arc<Informer>| !kind.is_trusted() && !kind.is_opened_by_reads();
        let record = (self.records).find(self.hasher.hash_one(key), |record| record.key == *key);
        let reads = record
            .into_iter()
            .flat_map(Record::notes)
            .filter(|note| !matches!(note.what, What::OwnedBy(KIND_LIST)))
            .filter_map(|note| {
                let kind = self.kinds[note.kind]
                    .informer
                    .upgrade()
                    .filter(is_untrusted)?;
                Some(((note.kind, note.namespace), kind))
            });
        let reads = reads.collect::<BTreeMap<_, _>>().into_iter();
        (reads.map(|((_, namespace), kind)| (kind, namespace.into()))).collect()
    }

    fn home_of(&self, key: &Key) -> u64 {
        self.hasher.hash_one(key.parts().0)
    }

    /// How many queries under these anchors are paced.
    pub(super) fn crowd(&self, anchors: &HashSet<u64>) -> usize {
        anchors
            .iter()
            .filter_map(|anchor| self.crowds.get(anchor))
            .sum()
    }

    /// The filters under any of these anchors that a change in `namespace` has to visit.
    pub(super) fn candidates(&self, anchors: &HashSet<u64>, namespace: &str) -> Vec<Candidate> {
        let home = self.hasher.hash_one(namespace);
        let owners = anchors.iter().flat_map(|&anchor| {
            let near = self
                .paced
                .range((anchor, home, 0)..=(anchor, home, u64::MAX));
            let near = near
                .take_while(|_| !namespace.is_empty())
                .map(|entry| entry.2);
            self.owners(anchor).chain(near)
        });
        let owners: BTreeSet<_> = owners.collect();
        let mut found = Vec::new();
        for record in owners.into_iter().flat_map(|owner| self.records_of(owner)) {
            for note in record.notes() {
                if let What::Filter(filter) = note.what
                    && filter.anchors.iter().any(|anchor| anchors.contains(anchor))
                {
                    let terms = filter.terms.iter();
                    found.push(Candidate {
                        key: record.key.clone(),
                        name: filter.name.to_owned(),
                        labels: filter.labels.to_owned(),
                        fields: filter.fields.to_owned(),
                        terms: terms.map(|term| (term.0, term.1, term.2.into())).collect(),
                        test: filter.test.and_then(|place| record.test(place).cloned()),
                    });
                }
            }
        }
        found
    }

    /// Gives an object an empty record, and returns the number of the reconcile that may fill it.
    /// It also returns the old record, which the caller drops outside its lock, since it may hold a
    /// user's predicates.
    pub(super) fn begin(&mut self, key: &Key) -> (u64, Option<Record>) {
        let (mut old, hasher) = (self.forget(key), &self.hasher);
        self.runs += 1;
        let record = Record::new(key.clone(), self.runs, old.as_mut());
        (self.records).insert_unique(hasher.hash_one(key), record, |r| hasher.hash_one(&r.key));
        (self.runs, old)
    }

    /// Takes a record's gets and queries out of the index, or with `paces` moves its queries aside.
    fn unindex(&mut self, key: &Key, paces: bool) {
        let (owner, home) = (self.hasher.hash_one(key), self.home_of(key));
        let record = self
            .records
            .find(owner, |record| record.key == *key && record.run != MUTED);
        for note in record.into_iter().flat_map(Record::notes) {
            match note.what {
                What::Get(name) if !paces => {
                    let anchor = self.anchor(note.kind, note.namespace, Anchor::Get(name));
                    self.index.remove(&(anchor, owner));
                }
                What::OwnedBy(uid) if !paces => {
                    self.index
                        .remove(&(self.anchor(0, "", Anchor::Owner(uid)), owner));
                }
                What::Filter(filter) if !paces || filter.name.is_empty() => {
                    for anchor in filter.anchors {
                        self.index.remove(&(anchor, owner));
                        let entry = (anchor, home, owner);
                        if paces && self.paced.insert(entry) {
                            *self.crowds.entry(anchor).or_default() += 1;
                        } else if !paces && self.paced.remove(&entry) {
                            let rest = self.crowds.remove(&anchor).filter(|count| *count > 1);
                            self.crowds.extend(rest.map(|count| (anchor, count - 1)));
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// Leaves a record only to be described, since its object is about to run again.
    pub(super) fn mute(&mut self, key: &Key) {
        self.unindex(key, false);
        let owner = self.hasher.hash_one(key);
        if let Some(record) = self.records.find_mut(owner, |record| record.key == *key) {
            record.run = MUTED;
        }
    }

    /// From now on, only changes in the object's own namespace find its queries.
    pub(super) fn pace(&mut self, key: &Key) {
        self.unindex(key, true);
    }

    pub(super) fn forget(&mut self, key: &Key) -> Option<Record> {
        self.unindex(key, false);
        let owner = self.hasher.hash_one(key);
        let found = self.records.find_entry(owner, |record| record.key == *key);
        let (record, _) = found.ok()?.remove();
        for note in record.notes() {
            match &note.what {
                What::Get(_) | What::OwnedBy(_) => {}
                What::Filter(filter) => self.kinds[note.kind].release(filter),
                What::Wait(until) => {
                    let anchor = self.anchor(note.kind, note.namespace, Anchor::Wait(*until));
                    self.index.remove(&(anchor, owner));
                    if self.owners(anchor).next().is_none() {
                        (self.kinds[note.kind].waits).remove(&(*until, note.namespace.into()));
                    }
                }
            }
        }
        let (len, hasher) = (self.records.len(), &self.hasher);
        if self.records.capacity() > 64.max(8 * len) {
            self.records.shrink_to(2 * len, |r| hasher.hash_one(&r.key));
        }
        Some(record)
    }

    /// The record that reconcile number `run` may fill. It is `None` once the object has gone, or a
    /// later reconcile has begun.
    pub(super) fn record(&mut self, key: &Key, run: u64) -> Option<&mut Record> {
        let owner = self.hasher.hash_one(key);
        self.records.find_mut(owner, |record| record.run == run)
    }

    /// Adds a note that needs no test beyond its anchor.
    fn add_plain(&mut self, (key, run): (&Key, u64), note: &Note<'_>, anchor: Anchor<'_>) {
        let anchor = self.anchor(note.kind, note.namespace, anchor);
        if self.index.insert((anchor, self.hasher.hash_one(key)))
            && let Some(record) = self.record(key, run)
        {
            record.push(note, false);
        }
    }

    /// The reconcile must have a [`record`](Self::record), here and in [`add`](Self::add).
    pub(super) fn add_wait(&mut self, run: (&Key, u64), kind: KindId, wait: Wait, stamp: u64) {
        let note = Note {
            kind,
            namespace: &wait.1,
            what: What::Wait(wait.0),
        };
        self.add_plain(run, &note, Anchor::Wait(wait.0));
        let kind = &mut self.kinds[kind];
        kind.waits.entry(wait).or_insert_with_key(|wait| {
            // Sending fails only once the cache or the controller has ended.
            let _ = kind.recheck.unbounded_send(wait.clone());
            stamp
        });
    }

    pub(super) fn add_owner(
        &mut self,
        run: (&Key, u64),
        (kind, namespace): (KindId, &str),
        uid: &str,
    ) {
        let note = Note {
            kind,
            namespace,
            what: What::OwnedBy(uid),
        };
        self.add_plain(run, &note, Anchor::Owner(uid));
    }

    pub(super) fn add(
        &mut self,
        (key, run): (&Key, u64),
        (kind, namespace): (KindId, &str),
        read: Read<'_>,
        test: Option<&UpdateTest>,
    ) {
        let note = |what| Note {
            kind,
            namespace,
            what,
        };
        let texts;
        let (owner, mut filter) = (self.hasher.hash_one(key), Filter::default());
        match read {
            Read::Get(name) if test.is_none() => {
                return self.add_plain((key, run), &note(What::Get(name)), Anchor::Get(name));
            }
            Read::Get(name) => {
                filter.name = name;
                filter.anchors = vec![self.anchor(kind, namespace, Anchor::Name(name))];
            }
            Read::Query {
                labels,
                fields,
                terms,
            } => {
                let tracked = &mut self.kinds[kind];
                let terms = terms.into_iter();
                filter.terms = terms.map(|t| (tracked.acquire(t.0), t.1, t.2)).collect();
                let scope = (kind, namespace, owner);
                filter.anchors = self.best_anchors(scope, labels, fields, &filter.terms);
                texts = (labels.to_string(), fields.to_string());
                (filter.labels, filter.fields) = (&texts.0, &texts.1);
            }
        }
        let mut may_repeat = true;
        for anchor in &filter.anchors {
            may_repeat &= self.paced.contains(&(*anchor, self.home_of(key), owner))
                || !self.index.insert((*anchor, owner));
        }
        let Some(record) = self.record(key, run) else {
            return;
        };
        filter.test = test.and_then(|test| record.place_of(test));
        let note = note(What::Filter(filter));
        if !record.push(&note, may_repeat)
            && let What::Filter(filter) = &note.what
        {
            self.kinds[kind].release(filter);
        }
    }

    /// Every object that a query matches has at least one of these anchors.
    fn best_anchors(
        &self,
        (kind, namespace, owner): (KindId, &str, u64),
        labels: &LabelSelector,
        fields: &FieldSelector,
        terms: &[(usize, bool, &str)],
    ) -> Vec<u64> {
        let hash = |anchor| self.anchor(kind, namespace, anchor);
        let names = fields.terms().filter(|t| t.0 == "metadata.name" && t.1);
        let names = names.map(|(.., name)| vec![hash(Anchor::Name(name))]);
        let values = terms.iter().filter(|(_, is_wanted, _)| *is_wanted);
        let values = values.map(|(place, _, value)| {
            vec![
                hash(Anchor::Value(*place, value)),
                hash(Anchor::Unknown(*place)),
            ]
        });
        let labels = labels.equalities().map(|(key, values)| {
            (values.iter().map(|value| hash(Anchor::Label(key, value)))).collect()
        });
        let crowd = |anchors: &Vec<u64>| {
            let others = |anchor: &u64| {
                self.owners(*anchor)
                    .filter(|other| *other != owner)
                    .take(CROWDED)
                    .count()
            };
            anchors.iter().map(others).min()
        };
        let best = names.chain(values).chain(labels).min_by_key(crowd);
        best.unwrap_or_else(|| vec![hash(Anchor::Any)])
    }

    pub(super) fn describe(&self, key: &Key) -> Vec<Dependency> {
        let record = (self.records).find(self.hasher.hash_one(key), |record| record.key == *key);
        let some = |text: &str| (!text.is_empty()).then(|| text.to_owned());
        let describe = |note: Note<'_>| {
            let filter = match note.what {
                What::Wait(_) | What::OwnedBy(KIND_LIST) => return None,
                What::OwnedBy(_) => {
                    return Some(Dependency {
                        kind: "*".to_owned(),
                        namespace: some(note.namespace),
                        name: None,
                        labels: String::new(),
                        fields: String::new(),
                        has_other_filters: true,
                    });
                }
                What::Filter(filter) => filter,
                What::Get(name) => Filter {
                    name,
                    ..Filter::default()
                },
            };
            let fields: FieldSelector = filter.fields.parse().unwrap_or_default();
            let by_content = (fields.fields())
                .filter(|field| !matches!(*field, "metadata.name" | "metadata.namespace"));
            let informer = self.kinds[note.kind].informer.upgrade()?;
            Some(Dependency {
                kind: informer.read(InformerState::label),
                namespace: some(note.namespace),
                name: some(filter.name),
                labels: filter.labels.to_owned(),
                fields: filter.fields.to_owned(),
                has_other_filters: filter.terms.len() > by_content.count(),
            })
        };
        let notes = record.into_iter().flat_map(Record::notes);
        let mut all: Vec<_> = notes.filter_map(describe).collect();
        all.sort();
        all.dedup();
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_index() -> ReadIndex {
        let mut read_index = ReadIndex::default();
        read_index.kinds.push(TrackedKind {
            informer: Weak::new(),
            extractors: Vec::new(),
            waits: HashMap::new(),
            coverage: HashMap::new(),
            recheck: futures::channel::mpsc::unbounded().0,
            _keeper: Arc::new(|_, _| false),
        });
        read_index
    }

    /// Each object makes every sort of note twice, and queries by a shared label and by its own.
    fn fill(read_index: &mut ReadIndex, objects: usize) -> Vec<Key> {
        let (fields, extractor) = (FieldSelector::default(), Extractor::Label("l".into()));
        let long = "n".repeat(300);
        let fill = |index| {
            let key = Key::new("a", &format!("o{index}"));
            let labels = format!("app=shop,instance=i{index}").parse().unwrap();
            let run = (&key, read_index.begin(&key).0);
            for _ in 0..2 {
                let query = Read::Query {
                    labels: &labels,
                    fields: &fields,
                    terms: vec![(&extractor, false, "v")],
                };
                read_index.add(run, (0, "a"), query, None);
                read_index.add(run, (0, "b"), Read::Get(&long), None);
                read_index.add_wait(run, 0, (Until::Listed, "c".into()), 0);
            }
            assert_eq!(read_index.record(run.0, run.1).unwrap().notes().count(), 3);
            key
        };
        (0..objects).map(fill).collect()
    }

    #[test]
    fn a_label_that_all_queries_share_does_not_lead_to_them_all() {
        let mut read_index = read_index();
        fill(&mut read_index, 1000);
        let labels = [
            Anchor::Label("app", "shop"),
            Anchor::Label("instance", "i7"),
        ];
        let anchors = labels.map(|label| read_index.anchor(0, "a", label)).into();
        let found = read_index.candidates(&anchors, "a");
        assert!(found.len() <= 2 && found.iter().any(|c| c.key.name() == "o7"));
    }

    #[test]
    fn a_read_that_is_repeated_with_ever_new_predicates_stops_growing_its_record() {
        let (mut read_index, key) = (read_index(), Key::new("a", "o"));
        let run = (&key, read_index.begin(&key).0);
        for _ in 0..1100 {
            let test: UpdateTest = std::sync::Arc::new(|_, _| false);
            read_index.add(run, (0, "a"), Read::Get("x"), Some(&test));
        }
        assert_eq!(
            read_index.record(run.0, run.1).unwrap().notes().count(),
            1025
        );
    }

    #[test]
    fn nothing_is_left_of_records_that_were_replaced_and_forgotten() {
        let mut read_index = read_index();
        fill(&mut read_index, 1000);
        for (number, key) in fill(&mut read_index, 1000).into_iter().enumerate() {
            if number % 2 == 0 {
                read_index.pace(&key);
            }
            if number % 3 == 0 {
                read_index.mute(&key);
            }
            assert!(read_index.forget(&key).is_some());
        }
        assert!(read_index.index.is_empty() && read_index.records.capacity() <= 64);
        assert!(read_index.paced.is_empty() && read_index.crowds.is_empty());
        assert!(read_index.kinds[0].waits.is_empty());
        assert!(read_index.kinds[0].extractors.iter().all(Option::is_none));
    }
}
