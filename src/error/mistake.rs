//! What can be wrong with a configuration.

use std::fmt;

use crate::syntax::{path::PathError, period::PeriodError, selector::SelectorError};

const MAX_PRINTED: usize = 100;
/// Each mistake has its own copy of its place, so a small file could otherwise fill the memory.
const MAX_KEPT: usize = 10_000;

/// The mistakes in a configuration, up to 10,000 of them. It prints the first hundred, one to a line.
///
/// ```
/// # use kube_cache::{Config, Problem, Rule};
/// let error = Config::new().defaults(Rule::new().labels("app in web")).check().unwrap_err();
/// assert_eq!(error.mistakes()[0].place(), "defaults.labels");
/// assert!(matches!(error.mistakes()[0].problem(), Problem::Selector(_)));
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ConfigError(Vec<Mistake>);

/// One thing that is wrong with a configuration, and where.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mistake {
    pub(crate) place: String,
    pub(crate) line: Option<usize>,
    pub(crate) problem: Problem,
}

/// The cause of a [`Mistake`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Problem {
    /// A selector does not parse.
    #[error(transparent)]
    Selector(#[from] SelectorError),
    /// A path does not parse.
    #[error(transparent)]
    Path(#[from] PathError),
    /// A period does not parse.
    #[error(transparent)]
    Period(#[from] PeriodError),
    /// No namespace can have this name.
    #[error(
        "{0:?} is not a namespace name: use up to 63 lower-case letters, digits or '-', with no \
         '-' at either end"
    )]
    InvalidNamespace(String),
    /// No object can have this name.
    #[error("{0:?} is not the name of an object")]
    InvalidName(String),
    /// A list of namespaces, names or selectors is empty.
    #[error("the list is empty, which could mean all or none: fill it or leave it out")]
    EmptyList,
    /// One level both names and excludes this namespace.
    #[error("the namespace {0:?} is both named and excluded")]
    NamedAndExcluded(String),
    /// A cluster-scoped kind was given namespaces.
    #[error("the kind is cluster-scoped, so it takes no namespaces")]
    ClusterScoped,
    /// The kind was given before, under this name.
    #[error("the kind is given twice, first as {0:?}")]
    KindTwice(String),
    /// The server lacks a kind that is not optional.
    #[error("the server has no such kind: check the name, or make it optional if it comes later")]
    UnknownKind,
    /// The server has the kind, but does not let it be both listed and watched.
    #[error(
        "the server has this kind, but it cannot be listed and watched, so it cannot be cached"
    )]
    NotWatchable,
    /// A single watch would have to select by a field that only the server can evaluate.
    #[error(
        "only the server can select by the field {0:?}: give every namespace the same terms on \
         it, or turn singleWatch off"
    )]
    ServerOnlyField(String),
    /// A branch has a watch for each pair of a name and a label selector, and at most 10,000.
    #[error(
        "its names times its label selectors come to over 10,000 watches for one branch: select by \
         one label, or cache the kind on demand"
    )]
    TooManyWatches,
    /// The file cannot be read, for this reason.
    #[error("cannot be read: {0}")]
    Unreadable(String),
    /// The file is not one document of YAML or JSON in a known encoding, for this reason.
    #[error("{0}")]
    Syntax(String),
    /// The file is past a limit on its size, its nesting or what its aliases expand to.
    #[error("{0}")]
    TooLarge(String),
    /// A key has no meaning where it stands.
    #[error("unknown key {key:?}; the nearest known key is {nearest:?}")]
    #[non_exhaustive]
    UnknownKey {
        /// The key as written.
        key: String,
        /// The key that is most like it among those allowed there.
        nearest: &'static str,
    },
    /// A map has this key twice.
    #[error("duplicate key {0:?}: keep one of the two")]
    DuplicateKey(String),
    /// A map lacks this key.
    #[error("the key {0:?} is missing")]
    MissingKey(&'static str),
    /// A value is missing, or is not of the sort that its key takes.
    #[error("expected {expected}, found {found}")]
    #[non_exhaustive]
    WrongValue {
        /// What the key takes.
        expected: &'static str,
        /// What it has.
        found: String,
    },
}

impl ConfigError {
    pub(crate) fn unless_empty(mut mistakes: Vec<Mistake>) -> Result<(), Self> {
        mistakes.truncate(MAX_KEPT);
        if mistakes.is_empty() {
            Ok(())
        } else {
            Err(Self(mistakes))
        }
    }

    /// The mistakes; there is at least one.
    pub fn mistakes(&self) -> &[Mistake] {
        &self.0
    }
}

impl Mistake {
    pub(crate) fn new(place: impl fmt::Display, problem: impl Into<Problem>) -> Self {
        Self {
            place: place.to_string(),
            line: None,
            problem: problem.into(),
        }
    }

    /// Adds as many of `more` to `all` as an error has room for.
    pub(crate) fn gather(all: &mut Vec<Self>, more: impl IntoIterator<Item = Self>) {
        let room = MAX_KEPT.saturating_sub(all.len());
        all.extend(more.into_iter().take(room));
    }

    pub(crate) fn under(&self, prefix: impl fmt::Display) -> Self {
        Self {
            place: format!("{prefix}{}", self.place),
            ..self.clone()
        }
    }

    /// The setting as a config file spells it, such as `kinds.secrets.labels`, or the name of an
    /// environment variable. It is empty if the mistake is not in any one setting.
    pub fn place(&self) -> &str {
        &self.place
    }

    /// The line of the file, from 1, if the mistake was found while reading one.
    pub fn line(&self) -> Option<usize> {
        self.line
    }

    /// What is wrong.
    pub fn problem(&self) -> &Problem {
        &self.problem
    }
}

impl From<Mistake> for ConfigError {
    fn from(mistake: Mistake) -> Self {
        Self(vec![mistake])
    }
}

impl fmt::Display for Mistake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if !self.place.is_empty() {
            write!(f, "{}: ", self.place)?;
        }
        self.problem.fmt(f)
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let [mistake] = self.mistakes() {
            return mistake.fmt(f);
        }
        write!(f, "{} mistakes:", self.0.len())?;
        for mistake in self.0.iter().take(MAX_PRINTED) {
            write!(f, "\n  {mistake}")?;
        }
        if self.0.len() > MAX_PRINTED {
            write!(f, "\n  and {} more", self.0.len() - MAX_PRINTED)?;
        }
        Ok(())
    }
}

impl std::error::Error for ConfigError {}
