//! The way from an object's root to a place in it.

use serde_json::Value;

use crate::{Path, syntax::path::Step};

/// A path from the object's root. Each step borrows the one before it from the stack, so that a
/// walk allocates only for the paths that it reports.
#[derive(Clone, Copy)]
pub(super) struct FieldPath<'a>(Option<(&'a FieldPath<'a>, Hop<'a>)>);

#[derive(Clone, Copy)]
pub(super) enum Hop<'a> {
    Field(&'a str),
    /// An index, and the element's key if it has one.
    Element(usize, Option<(&'a str, &'a Value)>),
}

impl<'a> FieldPath<'a> {
    pub(super) const ROOT: Self = Self(None);

    pub(super) fn then(&'a self, turn: Hop<'a>) -> Self {
        Self(Some((self, turn)))
    }

    /// Returns the steps, from the last to the first.
    fn turns(&self) -> impl Iterator<Item = Hop<'a>> {
        std::iter::successors(self.0, |(before, _)| before.0).map(|(_, turn)| turn)
    }

    /// The name of the field that lies `up` steps before the end.
    pub(super) fn name(&self, up: usize) -> Option<&'a str> {
        match self.turns().nth(up)? {
            Hop::Field(name) => Some(name),
            Hop::Element(..) => None,
        }
    }

    pub(super) fn passes(&self, field: &str) -> bool {
        self.turns()
            .any(|turn| matches!(turn, Hop::Field(name) if name == field))
    }

    /// Whether the path ends as `pattern` does. In the pattern, `#` is any element, `*` is any
    /// field, and a leading `/` is the root.
    pub(super) fn ends_with(&self, pattern: &str) -> bool {
        let mut turns = self.turns();
        pattern.rsplit('/').all(|part| match turns.next() {
            None => part.is_empty(),
            Some(Hop::Element(..)) => part == "#",
            Some(Hop::Field(name)) => part == "*" || (part == name && !["", "#"].contains(&part)),
        })
    }

    pub(super) fn path(&self) -> Path {
        let step = |turn| match turn {
            Hop::Field(name) => Step::Key(name.to_owned()),
            Hop::Element(index, None) => Step::Key(index.to_string()),
            Hop::Element(_, Some((key, value))) => Step::Keyed {
                key: key.to_owned(),
                value: value.as_str().map_or_else(|| value.to_string(), From::from),
            },
        };
        let mut steps: Vec<_> = self.turns().map(step).collect();
        steps.reverse();
        Path::from_steps(steps)
    }
}
