//! The reads of one reconcile, packed into one allocation.

use crate::{
    cache::hooks::{
        Hold,
        tracking::{Until, UpdateTest},
    },
    syntax::key::Key,
};

/// The place of a kind in the [`ReadIndex`](super::read_index::ReadIndex).
pub(super) type KindId = usize;

pub(super) struct Record {
    pub(super) key: Key,
    /// The number of the reconcile that made these reads.
    pub(super) run: u64,
    bytes: Vec<u8>,
    /// Few records have any, so a pointer is all it costs.
    extras: Option<Box<Extras>>,
}

#[derive(Default)]
struct Extras {
    tests: Vec<UpdateTest>,
    /// They keep the opened kinds running that the notes are about.
    holds: Vec<Hold>,
    /// Those of an earlier reconcile, since this one may fail before it gets to its reads.
    inherited: Vec<Hold>,
}

pub(super) struct Note<'a> {
    pub(super) kind: KindId,
    /// The namespace that was read. It is empty for a read of the whole kind.
    pub(super) namespace: &'a str,
    pub(super) what: What<'a>,
}

pub(super) enum What<'a> {
    /// Any change of the object with this name counts.
    Get(&'a str),
    /// A read failed or went to the server, so the object is to run again when this condition
    /// holds.
    Wait(Until),
    Filter(Filter<'a>),
    /// Any change of an object that has the owner with this uid counts, whatever its kind. The note has
    /// the kind at which the walk began.
    OwnedBy(&'a str),
}

/// A query, or a get with a predicate. Selectors are text, which is a fraction of their parsed size.
#[derive(Default)]
pub(super) struct Filter<'a> {
    /// The name that a get asked for. It is empty for a query.
    pub(super) name: &'a str,
    pub(super) labels: &'a str,
    pub(super) fields: &'a str,
    /// For each term: the position of its extractor in the kind, whether the value must be present
    /// or absent, and the value.
    pub(super) terms: Vec<(usize, bool, &'a str)>,
    /// The anchors under which the index has this filter.
    pub(super) anchors: Vec<u64>,
    /// The place of its predicate in the record.
    pub(super) test: Option<usize>,
}

/// Bounds the predicates in one record. A task that outlives its reconcile may make a new one for
/// each read, without end.
const MAX_TESTS: usize = 1024;

const GET: usize = 0;
const WAIT: usize = 1;
const FILTER: usize = 2;
const OWNED_BY: usize = 3;
/// Added to a note's tag if its namespace is that of the record's own object. The namespace is then
/// not stored.
const AT_HOME: usize = 4;

impl Record {
    pub(super) fn new(key: Key, run: u64, earlier: Option<&mut Self>) -> Self {
        let earlier = earlier.and_then(|earlier| earlier.extras.as_mut());
        let inherited = earlier.map(|earlier| match earlier.inherited.is_empty() {
            true => std::mem::take(&mut earlier.holds),
            false => std::mem::take(&mut earlier.inherited),
        });
        let extras = |inherited| {
            Box::new(Extras {
                inherited,
                ..Extras::default()
            })
        };
        Self {
            key,
            run,
            bytes: Vec::new(),
            extras: inherited.filter(|holds| !holds.is_empty()).map(extras),
        }
    }

    pub(super) fn add_hold(&mut self, hold: Hold) {
        let holds = &mut self.extras.get_or_insert_default().holds;
        if !holds.contains(&hold) {
            holds.push(hold);
        }
    }

    fn home(&self) -> &str {
        self.key.namespace().unwrap_or_default()
    }

    /// The position of a predicate in the record, which is added if it is new. It is `None` if the
    /// record is full.
    pub(super) fn place_of(&mut self, test: &UpdateTest) -> Option<usize> {
        let tests = &mut self.extras.get_or_insert_default().tests;
        let known = tests
            .iter()
            .position(|known| UpdateTest::ptr_eq(known, test));
        known.or_else(|| {
            (tests.len() < MAX_TESTS).then(|| {
                tests.push(test.clone());
                tests.len() - 1
            })
        })
    }

    pub(super) fn test(&self, place: usize) -> Option<&UpdateTest> {
        self.extras.as_ref()?.tests.get(place)
    }

    /// Adds a note, unless `may_repeat` is set and it is there already. Says whether it did.
    pub(super) fn push(&mut self, note: &Note<'_>, may_repeat: bool) -> bool {
        let (is_at_home, start) = (note.namespace == self.home(), self.bytes.len());
        let mut out = Writer(&mut self.bytes);
        let sort = match note.what {
            What::Get(_) => GET,
            What::Wait(_) => WAIT,
            What::Filter(_) => FILTER,
            What::OwnedBy(_) => OWNED_BY,
        };
        out.number(note.kind << 3 | sort | if is_at_home { AT_HOME } else { 0 });
        if !is_at_home {
            out.text(note.namespace);
        }
        match &note.what {
            What::Get(text) | What::OwnedBy(text) => out.text(text),
            What::Wait(until) => out.number(*until as usize),
            What::Filter(filter) => out.filter(filter),
        }
        let (earlier, new) = self.bytes.split_at(start);
        let mut reader = Reader(earlier);
        while may_repeat && !reader.0.is_empty() {
            if reader.0.starts_with(new) {
                self.bytes.truncate(start);
                return false;
            }
            reader.note("");
        }
        true
    }

    pub(super) fn notes(&self) -> impl Iterator<Item = Note<'_>> {
        let mut reader = Reader(&self.bytes);
        std::iter::from_fn(move || (!reader.0.is_empty()).then(|| reader.note(self.home())))
    }

    /// Call it when the reconcile has ended.
    pub(super) fn finish(&mut self, has_succeeded: bool) {
        self.bytes.shrink_to_fit();
        if let Some(extras) = self.extras.as_mut().filter(|_| has_succeeded) {
            extras.inherited = Vec::new();
        }
        (self.extras).take_if(|own| own.tests.len() + own.holds.len() + own.inherited.len() == 0);
    }
}

struct Writer<'a>(&'a mut Vec<u8>);

impl Writer<'_> {
    /// Writes a number with seven bits to a byte, the lowest first.
    fn number(&mut self, mut number: usize) {
        while number >= 0x80 {
            self.0.push(number as u8 | 0x80);
            number >>= 7;
        }
        self.0.push(number as u8);
    }

    fn text(&mut self, text: &str) {
        self.number(text.len());
        self.0.extend_from_slice(text.as_bytes());
    }

    fn filter(&mut self, filter: &Filter<'_>) {
        for text in [filter.name, filter.labels, filter.fields] {
            self.text(text);
        }
        self.number(filter.terms.len());
        for (extractor, is_wanted, value) in &filter.terms {
            self.number(extractor << 1 | usize::from(*is_wanted));
            self.text(value);
        }
        self.number(filter.anchors.len());
        (self.0).extend(
            filter
                .anchors
                .iter()
                .flat_map(|anchor| anchor.to_le_bytes()),
        );
        self.number(filter.test.map_or(0, |place| place + 1));
    }
}

/// Reads packed notes back. It trusts its input, which only a [`Writer`] makes.
struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(len);
        taken
    }

    fn number(&mut self) -> usize {
        let len = self.0.iter().take_while(|byte| **byte >= 0x80).count() + 1;
        let bytes = self.take(len).iter().rev();
        bytes.fold(0, |number, byte| number << 7 | usize::from(byte & 0x7f))
    }

    fn text(&mut self) -> &'a str {
        let len = self.number();
        std::str::from_utf8(self.take(len)).unwrap_or_default()
    }

    fn note(&mut self, home: &'a str) -> Note<'a> {
        let head = self.number();
        Note {
            kind: head >> 3,
            namespace: if head & AT_HOME == 0 {
                self.text()
            } else {
                home
            },
            what: match head & 3 {
                GET => What::Get(self.text()),
                WAIT => What::Wait([Until::Readable, Until::InTouch, Until::Listed][self.number()]),
                OWNED_BY => What::OwnedBy(self.text()),
                _ => What::Filter(self.filter()),
            },
        }
    }

    fn filter(&mut self) -> Filter<'a> {
        let (name, labels, fields) = (self.text(), self.text(), self.text());
        let terms = (0..self.number()).map(|_| {
            let head = self.number();
            (head >> 1, head & 1 == 1, self.text())
        });
        let terms = terms.collect();
        let len = self.number() * size_of::<u64>();
        let anchors = self.take(len).as_chunks().0.iter();
        Filter {
            name,
            labels,
            fields,
            terms,
            anchors: anchors.map(|bytes| u64::from_le_bytes(*bytes)).collect(),
            test: self.number().checked_sub(1),
        }
    }
}
