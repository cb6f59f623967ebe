//! Pairs the elements of an atomic list, which has no keys in `managedFields`, by what they hold.
//!
//! A rule that reaches into such a list carries live values over to the desired elements, so a
//! wrong pair would put a value on the wrong element. Elements are therefore paired only where
//! there is one way to do it. Any other desired element is returned with its *rivals*: the live
//! elements that it might stand for.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::{
    pair::{Match, Pair},
    place::{Effect, Place},
};
use crate::syntax::path::Step;

/// What an element holds, apart from the places that rules leave to others.
struct Content {
    /// Each scalar, by its path within the element.
    scalars: BTreeMap<String, String>,
    /// The same scalars by their paths without list indexes, which an insertion does not shift.
    loose: BTreeMap<String, BTreeSet<String>>,
    /// Its value for each key of the list, the most trusted key first.
    keys: Vec<Option<Value>>,
    /// Whether a rule ignores the whole element. If so, the live one is sent, whichever that is.
    is_ignored: bool,
}

/// Finds the live partner, or else the rivals, of each element of `wanted`.
pub(super) fn by_content(list: &Place<'_>, wanted: &[Value], live: &[Value]) -> Vec<Match> {
    let keys = keys_of(list);
    let contents = |elements: &[Value]| -> Vec<Content> {
        let content = |(index, element)| Content::of(list, &keys, index, element);
        elements.iter().enumerate().map(content).collect()
    };
    let (ours, theirs) = (contents(wanted), contents(live));
    let is_within =
        |w: usize, l: usize| ours[w].may_be(&theirs[l]) && ours[w].is_within(&theirs[l]);
    if wanted.len() == live.len() && (0..live.len()).all(|at| is_within(at, at)) {
        return (0..live.len()).map(Match::certain).collect();
    }

    let mut pairs = Pairs {
        found: vec![None; wanted.len()],
        free: (0..live.len()).collect(),
    };
    for key in 0..=keys.len() {
        pairs.add_groups(
            |w, l| ours[w].has_key_of(&theirs[l], key),
            |size, _, _| size == 1,
        );
    }
    let may_be = |w: usize, l: usize| ours[w].may_be(&theirs[l]);
    pairs.add_groups(
        |w, l| may_be(w, l) && ours[w].scalars == theirs[l].scalars,
        |_, _, _| true,
    );
    // The live element may have defaults or a field that is no longer wanted, and the desired one may
    // have a new field. Neither is the better guess, so all such candidates compete in one step.
    let is_extended =
        |w: usize, l: usize| ours[w].shares_with(&theirs[l]) && !ours[w].contradicts(&theirs[l]);
    pairs.add_groups(
        |w, l| {
            is_within(w, l)
                || (may_be(w, l) && (is_extended(w, l) || ours[w].is_shifted(&theirs[l])))
        },
        |size, w, l| is_within(w, l) || (size == 1 && is_extended(w, l)),
    );
    pairs.add_first(|w, l| may_be(w, l) && ours[w].is_ignored);
    // A rule that names an index has said that the position is what counts.
    pairs.add_first(|w, l| w == l && may_be(w, l) && names_index(list, w));

    let Pairs { found, free } = pairs;
    let rivals = |w: usize| {
        let resembles = |l: &usize| {
            let (ours, theirs) = (&ours[w], &theirs[*l]);
            ours.may_be(theirs) && (ours.overlaps(theirs) || !ours.contradicts(theirs))
        };
        free.iter().copied().filter(resembles).collect()
    };
    let matched = |(w, found): (usize, Option<usize>)| match found {
        Some(l) => Match::certain(l),
        None => Match {
            live: None,
            rivals: rivals(w),
        },
    };
    found.into_iter().enumerate().map(matched).collect()
}

/// The keys that rules give the list, each as its fields: that of `Ignore::list_key`, and then
/// those of steps such as `[path=shop]`.
fn keys_of<'a>(list: &Place<'a>) -> Vec<Vec<&'a str>> {
    let mut keys = vec![Vec::new()];
    for tail in &list.tails {
        match (tail.steps, tail.effect) {
            ([], Effect::Key(field)) => keys[0].push(field),
            ([Step::Keyed { key, .. }, ..], _) => keys.push(vec![key.as_str()]),
            _ => {}
        }
    }
    keys.retain(|fields| !fields.is_empty());
    keys
}

fn names_index(list: &Place<'_>, index: usize) -> bool {
    let mut firsts = list.tails.iter().filter_map(|tail| tail.steps.first());
    firsts.any(|step| matches!(step, Step::Key(key) if key.parse() == Ok(index)))
}

impl Content {
    fn of(list: &Place<'_>, keys: &[Vec<&str>], index: usize, element: &Value) -> Self {
        let pair = Pair::alone(index, element);
        let place = list.element(&pair);
        let (mut scalars, mut loose) = (BTreeMap::new(), BTreeMap::<_, BTreeSet<_>>::new());
        collect(
            &place,
            element,
            ("", ""),
            &mut |(path, loose_path), text| {
                loose
                    .entry(loose_path.to_owned())
                    .or_default()
                    .insert(text.clone());
                scalars.insert(path.to_owned(), text);
            },
        );
        let value_of = |fields: &Vec<&str>| -> Option<Value> {
            let values = fields.iter().map(|field| element.get(field).cloned());
            values.collect()
        };
        // By Kubernetes' conventions a name tells the elements of a list apart, so it is the last key.
        let names = ["/name", "/metadata/name"].map(|path| scalars.get(path));
        let name = names.into_iter().flatten().find(|name| *name != r#""""#);
        let name = name.map(|name| Value::from(name.as_str()));
        Self {
            keys: keys.iter().map(value_of).chain([name]).collect(),
            scalars,
            loose,
            is_ignored: place.ends_a_path() && !place.may_grow(),
        }
    }

    /// Whether the first `count` keys are equal wherever both elements have them.
    fn agrees_on_keys(&self, other: &Self, count: usize) -> bool {
        let mut keys = self.keys.iter().zip(&other.keys).take(count);
        keys.all(|(ours, theirs)| ours.is_none() || theirs.is_none() || ours == theirs)
    }

    fn has_key_of(&self, other: &Self, key: usize) -> bool {
        self.keys[key].is_some()
            && self.keys[key] == other.keys[key]
            && self.agrees_on_keys(other, key)
    }

    fn may_be(&self, other: &Self) -> bool {
        self.is_ignored == other.is_ignored && self.agrees_on_keys(other, usize::MAX)
    }

    /// For each scalar, says whether `other` has the same value there, or `None` if it has none.
    fn likeness(&self, other: &Self) -> impl Iterator<Item = Option<bool>> {
        let scalars = self.scalars.iter();
        scalars.map(move |(path, ours)| Some(other.scalars.get(path)? == ours))
    }

    fn is_within(&self, other: &Self) -> bool {
        self.likeness(other).all(|same| same == Some(true))
    }

    fn shares_with(&self, other: &Self) -> bool {
        self.likeness(other).any(|same| same == Some(true))
    }

    fn contradicts(&self, other: &Self) -> bool {
        self.likeness(other).any(|same| same == Some(false))
    }

    /// The values of both elements, at each path without indexes where both have some.
    fn common<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = [&'a BTreeSet<String>; 2]> {
        let loose = self.loose.iter();
        loose.filter_map(|(path, ours)| Some([ours, other.loose.get(path)?]))
    }

    /// Whether they have a value in common, at whatever position of an inner list.
    fn overlaps(&self, other: &Self) -> bool {
        self.common(other).any(|[a, b]| !a.is_disjoint(b))
    }

    /// Whether they overlap, and each inner list of one holds all of the other's or is held by it.
    fn is_shifted(&self, other: &Self) -> bool {
        self.overlaps(other)
            && self
                .common(other)
                .all(|[a, b]| a.is_subset(b) || b.is_subset(a))
    }
}

/// Calls `found` for each scalar, with its path with and without list indexes.
fn collect(
    place: &Place<'_>,
    value: &Value,
    (path, loose): (&str, &str),
    found: &mut impl FnMut((&str, &str), String),
) {
    if place.ends_a_path() {
        return;
    }
    match value {
        Value::Object(map) => {
            for (name, value) in map {
                let (path, loose) = (format!("{path}/{name}"), format!("{loose}/{name}"));
                collect(&place.field(name), value, (&path, &loose), found);
            }
        }
        Value::Array(list) => {
            // An element that is left to others must not shift those behind it.
            let mut position = 0;
            for (index, element) in list.iter().enumerate() {
                let pair = Pair::alone(index, element);
                let place = place.element(&pair);
                collect(
                    &place,
                    element,
                    (&format!("{path}/{position}"), loose),
                    found,
                );
                position += usize::from(!place.ends_a_path());
            }
        }
        scalar => {
            if let Some(text) = place.schema.spelling(&place.field_path, scalar) {
                found((path, loose), text);
            }
        }
    }
}

/// The pairs that have been found so far. The `related` functions take the index of a desired
/// element and that of a live one.
struct Pairs {
    /// For each desired element, the index of its live partner.
    found: Vec<Option<usize>>,
    /// The live elements that have no partner yet.
    free: Vec<usize>,
}

impl Pairs {
    fn unpaired(&self) -> Vec<usize> {
        let all = 0..self.found.len();
        all.filter(|w| self.found[*w].is_none()).collect()
    }

    fn add(&mut self, w: usize, l: usize) {
        self.found[w] = Some(l);
        self.free.retain(|free| *free != l);
    }

    /// Gathers the elements that `related` links into groups. A group that has as many desired
    /// elements as live ones is paired in order, if `is_sure` holds for its size and each pair.
    fn add_groups(
        &mut self,
        related: impl Fn(usize, usize) -> bool,
        is_sure: impl Fn(usize, usize, usize) -> bool,
    ) {
        let (mut wanted, mut live) = (self.unpaired(), self.free.clone());
        while let Some(first) = wanted.pop() {
            let (mut ours, mut theirs, mut next) = (vec![first], Vec::new(), 0);
            while let Some(&w) = ours.get(next) {
                for l in live.extract_if(.., |l| related(w, *l)) {
                    ours.extend(wanted.extract_if(.., |w| related(*w, l)));
                    theirs.push(l);
                }
                next += 1;
            }
            ours.sort_unstable();
            theirs.sort_unstable();
            let in_order = || ours.iter().copied().zip(theirs.iter().copied());
            if ours.len() == theirs.len()
                && in_order().all(|(w, l)| related(w, l) && is_sure(ours.len(), w, l))
            {
                in_order().for_each(|(w, l)| self.add(w, l));
            }
        }
    }

    /// Gives each desired element the first free live one that is related to it.
    fn add_first(&mut self, related: impl Fn(usize, usize) -> bool) {
        for w in self.unpaired() {
            if let Some(l) = self.free.iter().copied().find(|l| related(w, *l)) {
                self.add(w, l);
            }
        }
    }
}
