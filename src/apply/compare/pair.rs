//! A desired element of a list, with the live one that it stands for.

use serde_json::Value;

/// An element of the desired list, of the live one, or of both.
#[derive(Clone)]
pub(super) struct Pair<'a> {
    /// The element's position in the desired list if it is there, and else in the live one.
    pub(super) index: usize,
    pub(super) wanted: Option<&'a Value>,
    pub(super) live: Option<&'a Value>,
    pub(super) live_index: Option<usize>,
    /// The live elements that the desired one may or may not stand for.
    pub(super) rivals: Vec<&'a Value>,
    /// Its name in `managedFields`.
    pub(super) id: Option<&'a str>,
    pub(super) key_field: Option<String>,
}

/// What was found for one desired element, as indexes into the live list.
#[derive(Default)]
pub(super) struct Match {
    pub(super) live: Option<usize>,
    pub(super) rivals: Vec<usize>,
}

impl Match {
    pub(super) fn certain(live: usize) -> Self {
        Self {
            live: Some(live),
            rivals: Vec::new(),
        }
    }
}

impl<'a> Pair<'a> {
    /// An element paired with itself, to see which rules reach it.
    pub(super) fn alone(index: usize, element: &'a Value) -> Self {
        Self {
            index,
            wanted: Some(element),
            live: Some(element),
            live_index: None,
            rivals: Vec::new(),
            id: None,
            key_field: None,
        }
    }

    /// The pair as it would be if the desired element stood for `live`.
    pub(super) fn with(&self, live: &'a Value) -> Self {
        let mut pair = self.clone();
        pair.live = Some(live);
        pair
    }

    /// The field by which a path names the element.
    pub(super) fn label(&self) -> Option<(&str, &Value)> {
        let field = self.key_field.as_deref()?;
        Some((field, self.wanted.or(self.live)?.get(field)?))
    }
}
