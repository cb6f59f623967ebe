//! Field selectors: their grammar and matching.

use std::{fmt, str::FromStr};

use super::{SelectorError, canonical, check_length, write_joined};

const ESCAPED: [char; 3] = ['\\', ',', '='];

/// Terms on an object's fields, all of which must hold.
///
/// It parses what `kubectl --field-selector` takes: `f=v`, `f==v` and `f!=v`, with commas between.
/// In a value, a backslash goes before `\`, `,` and `=`. Spaces are not trimmed. The server
/// decides which fields a kind offers. The default is empty and matches everything.
///
/// ```
/// use kube_cache::FieldSelector;
///
/// let selector: FieldSelector = "status.phase!=Failed,spec.nodeName==a".parse()?;
/// assert_eq!(selector.to_string(), "spec.nodeName=a,status.phase!=Failed");
/// # Ok::<(), kube_cache::SelectorError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct FieldSelector(Vec<Term>);

crate::syntax::sealed::parsed_or_text! {
    /// What a method takes as a field selector: text or a [`FieldSelector`], owned or borrowed.
    IntoFieldSelector::into_field_selector -> FieldSelector
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct Term {
    field: String,
    equal: bool,
    value: String,
}

impl FieldSelector {
    /// Whether it has no term, and so matches everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The selector that matches what both match.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self(canonical([&self.0[..], &other.0[..]].concat()))
    }

    pub(crate) fn with_term(
        mut self,
        field: impl Into<String>,
        equal: bool,
        value: impl Into<String>,
    ) -> Self {
        let (field, value) = (field.into(), value.into());
        let term = Term {
            field,
            equal,
            value,
        };
        if let Err(at) = self.0.binary_search(&term) {
            self.0.insert(at, term);
        }
        self
    }

    /// Whether an object is selected, given a function from a field to its value as text.
    pub fn matches_with(&self, get: impl Fn(&str) -> String) -> bool {
        self.0
            .iter()
            .all(|term| (get(&term.field) == term.value) == term.equal)
    }

    /// Whether it has every term of `other`.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        other.0.iter().all(|term| self.has(term))
    }

    /// The terms that both have.
    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|term| other.has(term))
                .cloned()
                .collect(),
        )
    }

    /// Keeps only the terms on those fields for which `stays` holds.
    pub(crate) fn retain(&mut self, stays: impl Fn(&str) -> bool) {
        self.0.retain(|term| stays(&term.field));
    }

    /// The terms that `other` lacks.
    pub(crate) fn without(&self, other: &Self) -> Self {
        Self(
            self.0
                .iter()
                .filter(|term| !other.has(term))
                .cloned()
                .collect(),
        )
    }

    /// The field of each term, in order.
    pub(crate) fn fields(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|term| term.field.as_str())
    }

    /// Refuses a field that is not keys with dots between them. No object could have it.
    pub(crate) fn with_plain_fields(self) -> Result<Self, SelectorError> {
        for field in self.fields() {
            let empty_key = format!(".{field}.").find("..");
            if let Some(at) = empty_key.or_else(|| field.find(['/', '[', '*'])) {
                let expected = "a field such as spec.nodeName (`at` takes other paths)";
                return Err(SelectorError::syntax(field, at, expected));
            }
        }
        Ok(self)
    }

    /// Each term: its field, whether that must equal the value or differ from it, and the value.
    pub(crate) fn terms(&self) -> impl Iterator<Item = (&str, bool, &str)> {
        (self.0.iter()).map(|term| (&*term.field, term.equal, &*term.value))
    }

    /// Whether only one value of this field can match.
    pub(crate) fn fixes(&self, field: &str) -> bool {
        self.0.iter().any(|term| term.equal && term.field == field)
    }

    fn has(&self, term: &Term) -> bool {
        self.0.binary_search(term).is_ok()
    }
}

impl FromStr for FieldSelector {
    type Err = SelectorError;

    fn from_str(text: &str) -> Result<Self, SelectorError> {
        check_length(text.len())?;
        let mut escaped = false;
        let parts = text.split(|c| {
            let splits = c == ',' && !escaped;
            escaped = c == '\\' && !escaped;
            splits
        });
        let (mut terms, mut start) = (Vec::new(), 0);
        for part in parts {
            // The server passes over a term with neither field nor value.
            if !matches!(part, "" | "=" | "==" | "!=") {
                let fault = |(at, expected)| SelectorError::syntax(text, start + at, expected);
                terms.push(Term::parse(part).map_err(fault)?);
            }
            start += part.len() + 1;
        }
        Ok(Self(canonical(terms)))
    }
}

impl Term {
    /// Parses one term. An error has the offset of the fault, and what was expected there.
    fn parse(text: &str) -> Result<Self, (usize, &'static str)> {
        let (left, right) = text.split_once('=').ok_or((text.len(), "'=' or '!='"))?;
        let (field, equal, raw) = match left.strip_suffix('!') {
            Some(field) => (field, false, right),
            None => (left, true, right.strip_prefix('=').unwrap_or(right)),
        };
        if field.is_empty() {
            return Err((0, "a field"));
        }
        // The server does not trim, and no kind has such a field.
        if let Some(at) = field.find(char::is_whitespace) {
            return Err((at, "a field with no space in or around it"));
        }
        let mut value = String::with_capacity(raw.len());
        let mut chars = raw.char_indices();
        while let Some((at, c)) = chars.next() {
            let at = at + text.len() - raw.len();
            value.push(match c {
                '\\' => match chars.next() {
                    Some((_, c)) if ESCAPED.contains(&c) => c,
                    _ => return Err((at + 1, "'\\', ',' or '=' after a backslash")),
                },
                '=' => return Err((at, "a backslash before the '=' in a value")),
                c => c,
            });
        }
        let field = field.to_owned();
        Ok(Self {
            field,
            equal,
            value,
        })
    }
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.field, if self.equal { "=" } else { "!=" })?;
        for c in self.value.chars() {
            write!(f, "{}{c}", if ESCAPED.contains(&c) { "\\" } else { "" })?;
        }
        Ok(())
    }
}

impl fmt::Display for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_joined(f, &self.0)
    }
}

impl fmt::Debug for FieldSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "FieldSelector({:?})", self.to_string())
    }
}
