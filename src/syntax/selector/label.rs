//! Label selectors and their matching.

use std::{collections::BTreeMap, fmt};

use super::{SelectorError, canonical, syntax, write_joined};

/// Requirements on an object's labels, all of which must hold.
///
/// It parses what `kubectl --selector` takes: `k=v`, `k==v`, `k!=v`, `k in (a,b)`,
/// `k notin (a,b)`, `k`, `!k`, `k>1` and `k<1`, with commas between. It prints in a canonical
/// form. The default is empty and matches everything.
///
/// ```
/// use kube_cache::LabelSelector;
///
/// let selector: LabelSelector = "tier in (web, api), !canary".parse()?;
/// assert_eq!(selector.to_string(), "!canary,tier in (api,web)");
/// assert!(selector.matches(&[("tier".into(), "web".into())].into()));
/// # Ok::<(), kube_cache::SelectorError>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LabelSelector(Vec<Requirement>);

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Requirement {
    key: String,
    test: Test,
}

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Test {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    Absent,
    Above(i64),
    Below(i64),
}

impl LabelSelector {
    pub(super) fn new(requirements: Vec<Requirement>) -> Self {
        Self(canonical(requirements))
    }

    /// Whether it has no requirement, and so matches everything.
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The selector that matches what both match.
    pub(crate) fn and(&self, other: &Self) -> Self {
        Self::new([&self.0[..], &other.0[..]].concat())
    }

    /// Adds that a label has this value, or has not. Neither is checked, so the result is only for
    /// comparing with other selectors.
    pub(crate) fn with_label(mut self, key: &str, is_equal: bool, value: &str) -> Self {
        let test = if is_equal { Test::In } else { Test::NotIn };
        let (key, test) = (key.to_owned(), test(vec![value.to_owned()]));
        self.0.push(Requirement { key, test });
        Self::new(self.0)
    }

    /// Selects the objects that have all these labels. Like [`with_label`](Self::with_label), it checks
    /// nothing.
    pub(crate) fn of_labels<'a>(labels: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let add = |all: Self, (key, value)| all.with_label(key, true, value);
        labels.into_iter().fold(Self::default(), add)
    }

    /// Whether an object with these labels is selected.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        self.matches_with(|key| labels.get(key).map(String::as_str))
    }

    pub(crate) fn matches_with<'a>(&self, get: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|r| r.test.passes(get(&r.key)))
    }

    /// The `=` and `in` requirements, each with its sorted values.
    pub(crate) fn equalities(&self) -> impl Iterator<Item = (&str, &[String])> {
        self.0.iter().filter_map(|r| match &r.test {
            Test::In(values) => Some((r.key.as_str(), values.as_slice())),
            _ => None,
        })
    }

    /// The requirements that both have, which match at least what either matches.
    pub(crate) fn shared_with(&self, other: &Self) -> Self {
        let shared = self.0.iter().filter(|r| other.0.binary_search(r).is_ok());
        Self(shared.cloned().collect())
    }

    /// Whether `other` is certain to match all that this matches.
    pub(crate) fn implies(&self, other: &Self) -> bool {
        (other.0.iter()).all(|theirs| {
            self.tests_of(&theirs.key)
                .any(|own| own.implies(&theirs.test))
        })
    }

    /// Whether it is certain that no object matches both.
    pub(crate) fn contradicts(&self, other: &Self) -> bool {
        other.0.iter().any(|Requirement { key, test }| {
            (self.tests_of(key)).any(|own| own.rules_out(test) || test.rules_out(own))
        })
    }

    fn tests_of(&self, key: &str) -> impl Iterator<Item = &Test> {
        self.0.iter().filter(move |r| r.key == key).map(|r| &r.test)
    }

    /// Returns the selector that matches exactly what this one does not, if the grammar can express
    /// it.
    pub(crate) fn negated(&self) -> Option<Self> {
        let [Requirement { key, test }] = self.0.as_slice() else {
            return None;
        };
        let test = match test {
            Test::In(values) => Test::NotIn(values.clone()),
            Test::NotIn(values) => Test::In(values.clone()),
            Test::Exists => Test::Absent,
            Test::Absent => Test::Exists,
            // `>` and `<` both fail on a label that is missing or not a number, so neither is the
            // opposite of the other.
            Test::Above(_) | Test::Below(_) => return None,
        };
        let key = key.clone();
        Some(Self(vec![Requirement { key, test }]))
    }
}

impl Requirement {
    /// Checks the key and values, so that printing them cannot spell another selector.
    pub(super) fn new(key: &str, mut test: Test) -> Result<Self, SelectorError> {
        if !syntax::is_label_key(key) {
            let key = syntax::excerpt(key);
            return Err(SelectorError::InvalidKey { key });
        }
        if let Test::In(values) | Test::NotIn(values) = &mut test {
            // `k in ()` would not mean "none": the server reads it as the empty value.
            if values.is_empty() {
                return Err(SelectorError::requirement(key, "needs at least one value"));
            }
            if let Some(value) = values.iter().find(|value| !syntax::is_label_value(value)) {
                let (key, value) = (key.to_owned(), syntax::excerpt(value));
                return Err(SelectorError::InvalidValue { key, value });
            }
            *values = canonical(std::mem::take(values));
        }
        let key = key.to_owned();
        Ok(Self { key, test })
    }
}

impl Test {
    fn implies(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::In(values), _) => values.iter().all(|value| other.passes(Some(value))),
            (Self::Absent, _) => other.passes(None),
            (_, Self::NotIn(values)) => !values.iter().any(|value| self.passes(Some(value))),
            (_, Self::Exists) => !self.passes(None),
            _ => self == other,
        }
    }

    /// Whether `other` is certain to pass none of the values that this passes.
    fn rules_out(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::In(values), _) => !values.iter().any(|value| other.passes(Some(value))),
            (Self::Absent, _) => !other.passes(None),
            (Self::Above(low), Self::Below(high)) => low.saturating_add(1) >= *high,
            _ => false,
        }
    }

    fn passes(&self, value: Option<&str>) -> bool {
        let among = |values: &[String]| {
            value.is_some_and(|value| values.binary_search_by(|v| v.as_str().cmp(value)).is_ok())
        };
        let number = || value.and_then(|value| value.parse::<i64>().ok());
        match self {
            Self::In(values) => among(values),
            Self::NotIn(values) => !among(values),
            Self::Exists => value.is_some(),
            Self::Absent => value.is_none(),
            Self::Above(bound) => number().is_some_and(|n| n > *bound),
            Self::Below(bound) => number().is_some_and(|n| n < *bound),
        }
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = &self.key;
        match &self.test {
            Test::In(values) if values.len() == 1 => write!(f, "{key}={}", values[0]),
            Test::NotIn(values) if values.len() == 1 => write!(f, "{key}!={}", values[0]),
            Test::In(values) => write!(f, "{key} in ({})", values.join(",")),
            Test::NotIn(values) => write!(f, "{key} notin ({})", values.join(",")),
            Test::Exists => write!(f, "{key}"),
            Test::Absent => write!(f, "!{key}"),
            Test::Above(bound) => write!(f, "{key}>{bound}"),
            Test::Below(bound) => write!(f, "{key}<{bound}"),
        }
    }
}

impl fmt::Display for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write_joined(f, &self.0)
    }
}

impl fmt::Debug for LabelSelector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "LabelSelector({:?})", self.to_string())
    }
}
