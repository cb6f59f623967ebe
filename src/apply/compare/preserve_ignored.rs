//! Builds what to send: the desired object, with the live values at ignored places.

use serde_json::{Map, Value};

use super::{pair::Pair, pairing::pair, place::Place};
use crate::{Path, apply::Error, syntax::quantity::Quantity};

/// Returns the body to send, and the paths of the atomic values where it has an ignored manager's
/// value in place of the desired one.
pub(super) fn preserve_ignored(
    root: &Place<'_>,
    wanted: &Map<String, Value>,
) -> Result<(Value, Vec<Path>), Error> {
    let mut withheld = Vec::new();
    let body = fields(root, Some(wanted), &mut withheld)?;
    Ok((body.into(), withheld))
}

/// Returns what to send at `place`, if anything. `is_orphan` says that nothing is desired for its
/// parent either.
fn value(
    place: &Place<'_>,
    wanted: Option<&Value>,
    is_orphan: bool,
    withheld: &mut Vec<Path>,
) -> Result<Option<Value>, Error> {
    if !place.has_rules() {
        return Ok(wanted.cloned());
    }
    if place.is_grow_only() && is_growth(place, wanted)? {
        return Ok(wanted.cloned());
    }
    // What is left out stays as it is, unless we own it or replace the value that it is a part of.
    // And a map that we give up takes with it what nobody owns, such as keys set by `stringData`.
    let is_exposed = is_orphan && (place.others.is_empty() || place.schema.is("Secret"));
    if wanted.is_none() && place.ours.is_none() && !place.under_atomic && !is_exposed {
        return Ok(None);
    }
    if is_withheld(place, wanted) {
        withheld.push(place.field_path.path());
    }
    let is_split = place.is_merged() || place.may_grow();
    if place.is_grow_only() || (place.is_ignored() && !is_split) {
        return Ok(place.live.cloned());
    }

    let given = wanted.filter(|wanted| !wanted.is_null());
    let (built, was_empty) = match given.or(place.live) {
        Some(Value::Object(_)) => {
            let given = given.and_then(Value::as_object);
            let built = fields(place, given, withheld)?;
            (
                (!built.is_empty()).then_some(built.into()),
                given.is_none_or(Map::is_empty),
            )
        }
        Some(Value::Array(_)) => {
            let given = given.and_then(Value::as_array).map_or(&[][..], |l| l);
            let built = elements(place, given, withheld)?;
            (
                (!built.is_empty()).then_some(built.into()),
                given.is_empty(),
            )
        }
        _ if place.is_ignored() => return Ok(place.live.cloned()),
        _ => return Ok(wanted.cloned()),
    };
    // A container that only the rules have emptied is sent if that keeps an atomic value as it is.
    let kept = || match place.live {
        _ if was_empty => wanted.cloned(),
        Some(Value::Object(_)) if place.is_atomic() => Some(Map::new().into()),
        Some(Value::Array(_)) if place.is_atomic() => Some(Value::Array(Vec::new())),
        _ => None,
    };
    Ok(built.or_else(kept))
}

/// Whether an ignored manager owns an atomic list or map that differs from the desired one at a place
/// that no path ignores. Its edit cannot be told from a change of ours, which would be lost unseen.
fn is_withheld(place: &Place<'_>, wanted: Option<&Value>) -> bool {
    let has_parts = wanted.is_some_and(|wanted| wanted.is_object() || wanted.is_array());
    if !has_parts || place.is_ignored_by_path() || !place.is_theirs() {
        return false;
    }
    let by_paths_alone = place.without_ignored_managers();
    let sent = value(&by_paths_alone, wanted, false, &mut Vec::new());
    !sent.is_ok_and(|sent| {
        place
            .schema
            .stores(&place.field_path, sent.as_ref(), place.live)
    })
}

fn is_growth(place: &Place<'_>, wanted: Option<&Value>) -> Result<bool, Error> {
    let size = |value: Option<&Value>| {
        let value = value.filter(|value| !value.is_null());
        let refuse = || Error::NotAQuantity {
            path: place.field_path.path(),
        };
        value
            .map(|v| Quantity::of(v).ok_or_else(refuse))
            .transpose()
    };
    Ok(size(wanted)? > size(place.live)?)
}

fn fields(
    place: &Place<'_>,
    wanted: Option<&Map<String, Value>>,
    withheld: &mut Vec<Path>,
) -> Result<Map<String, Value>, Error> {
    let get = |name: &str| wanted.and_then(|wanted| wanted.get(name));
    let live = place.live.and_then(Value::as_object).into_iter();
    let only_live = live.flat_map(Map::keys).filter(|name| get(name).is_none());
    let mut built = Map::new();
    for name in wanted.into_iter().flat_map(Map::keys).chain(only_live) {
        if let Some(value) = value(&place.field(name), get(name), wanted.is_none(), withheld)? {
            built.insert(name.clone(), value);
        }
    }
    Ok(built)
}

fn elements(
    place: &Place<'_>,
    wanted: &[Value],
    withheld: &mut Vec<Path>,
) -> Result<Vec<Value>, Error> {
    let mut built = Vec::new();
    for pair in pair(place, wanted) {
        refuse_doubt(place, &pair)?;
        let place = place.element(&pair);
        // An element that comes or goes does so as a whole, ignored fields and all.
        let value = if pair.wanted.zip(pair.live).is_some() || place.is_ignored() {
            value(&place, pair.wanted, false, withheld)?
        } else {
            pair.wanted.cloned()
        };
        match value {
            Some(value) if pair.wanted.is_some() => built.push(value),
            Some(value) => built.insert(pair.index.min(built.len()), value),
            None => {}
        }
    }
    Ok(built)
}

/// Fails if what is sent for a desired element depends on whether it stands for one of its rivals.
fn refuse_doubt<'a>(list: &Place<'a>, pair: &Pair<'a>) -> Result<(), Error> {
    for rival in &pair.rivals {
        let guess = pair.with(rival);
        let place = list.element(&guess);
        let sent = value(&place, pair.wanted, false, &mut Vec::new())?;
        // An element that is ignored as a whole stays as it is either way.
        let is_kept = place.is_ignored() && !place.may_grow();
        if !is_kept
            && !place
                .schema
                .stores(&place.field_path, pair.wanted, sent.as_ref())
        {
            return Err(Error::AmbiguousElement {
                list: list.field_path.path(),
                index: pair.index,
            });
        }
    }
    Ok(())
}
