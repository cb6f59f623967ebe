//! Takes typed values out of nodes. It notes each mistake and goes on, to report them all at once.
//!
//! A mistake has a line and a place. The place is the path of keys that leads to the value, such as
//! `kinds.secrets.labels`.

use std::{cell::RefCell, collections::HashMap};

use super::node::{self, Node, Style, Value};
use crate::{
    error::{ConfigError, Mistake, Problem},
    syntax::selector::syntax::excerpt,
};

/// The limit for a key, which is longer than any valid label key, namespace or kind.
const MAX_KEY_BYTES: usize = 512;

/// Collects the mistakes of one document.
#[derive(Default)]
pub(super) struct Reader {
    mistakes: RefCell<Vec<Mistake>>,
    /// The line of each place, by its [`key`]. The finished config finds more mistakes, but knows
    /// only their places.
    lines: RefCell<HashMap<u64, usize>>,
}

/// A node with its place and line. When a method gives `None`, it has noted a mistake.
///
/// The argument `expected` completes the message "expected …, found …".
pub(super) struct Located<'a> {
    reader: &'a Reader,
    path: String,
    line: Option<usize>,
    pub(super) node: &'a Node,
}

impl Reader {
    pub(super) fn root<'a>(&'a self, node: &'a Node) -> Located<'a> {
        Located {
            reader: self,
            path: String::new(),
            line: node.line,
            node,
        }
    }

    /// Finds the lines of the mistakes in `more`, and adds them to the noted ones. Fails with all of
    /// them in the order of the file, if there are any.
    pub(super) fn finish(self, more: Vec<Mistake>) -> Result<(), ConfigError> {
        let (mut all, lines) = (self.mistakes.into_inner(), self.lines.into_inner());
        let line_of = |path: &str| lines.get(&key(path)).copied();
        for mut mistake in more {
            let item = match &mistake.problem {
                Problem::InvalidNamespace(name)
                | Problem::InvalidName(name)
                | Problem::NamedAndExcluded(name) => line_of(&format!("{}.{name}", mistake.place)),
                _ => None,
            };
            mistake.line = item.or_else(|| line_of(&mistake.place));
            all.push(mistake);
        }
        all.sort_by_key(Mistake::line);
        ConfigError::unless_empty(all)
    }

    fn note_line(&self, path: &str, line: Option<usize>) {
        self.lines
            .borrow_mut()
            .extend(line.map(|line| (key(path), line)));
    }
}

/// A hash, because a place can be long. It is of the lower-case place, because the config reports a
/// kind in lower case however the file spells it.
fn key(place: &str) -> u64 {
    xxhash_rust::xxh3::xxh3_64(place.to_ascii_lowercase().as_bytes())
}

impl<'a> Located<'a> {
    pub(super) fn refuse<T>(&self, problem: impl Into<Problem>) -> Option<T> {
        self.refuse_at(self.line, problem.into());
        None
    }

    fn refuse_at(&self, line: Option<usize>, problem: Problem) {
        let mistake = Mistake {
            line,
            ..Mistake::new(&self.path, problem)
        };
        Mistake::gather(&mut self.reader.mistakes.borrow_mut(), [mistake]);
    }

    pub(super) fn checked<T>(&self, result: Result<T, impl Into<Problem>>) -> Option<T> {
        result.map_or_else(|problem| self.refuse(problem), Some)
    }

    pub(super) fn expected<T>(&self, expected: &'static str) -> Option<T> {
        let found = match &self.node.value {
            Value::Nothing => "nothing".to_owned(),
            Value::Scalar(text, Style::Converted) => excerpt(text),
            Value::Scalar(text, _) => format!("{:?}", excerpt(text)),
            Value::List(_) => "a list".to_owned(),
            Value::Map(_) => "a map".to_owned(),
        };
        self.refuse(Problem::WrongValue { expected, found })
    }

    /// Reads a scalar as it was written, and refuses one whose spelling is lost.
    pub(super) fn text(&self, expected: &'static str) -> Option<&'a str> {
        match &self.node.value {
            Value::Scalar(_, Style::Converted) => self.expected("text in quotes"),
            Value::Scalar(text, _) => Some(text),
            _ => self.expected(expected),
        }
    }

    /// Reads a scalar with `parse`. This is for values such as sizes, whose spelling may be lost.
    pub(super) fn scalar<T>(
        &self,
        expected: &'static str,
        parse: impl Fn(&'a str) -> Option<T>,
    ) -> Option<T> {
        self.node
            .text()
            .and_then(parse)
            .or_else(|| self.expected(expected))
    }

    pub(super) fn boolean(&self) -> Option<bool> {
        self.scalar("true or false", node::boolean)
    }

    /// Reads a list. It goes on after a bad item, so that the mistakes of all items are noted.
    pub(super) fn list<T>(
        &self,
        expected: &'static str,
        mut read: impl FnMut(Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let Value::List(nodes) = &self.node.value else {
            return self.expected(expected);
        };
        let items = nodes.iter().enumerate().map(|(index, node)| {
            read(Self {
                reader: self.reader,
                path: format!("{}[{index}]", self.path),
                line: node.line,
                node,
            })
        });
        Vec::from_iter(items).into_iter().collect()
    }

    /// Reads a list of texts, and notes the line of each for a mistake that names it later.
    pub(super) fn texts(&self, expected: &'static str) -> Option<Vec<&'a str>> {
        self.list(expected, |item| {
            let text = item.text("text")?;
            self.reader
                .note_line(&format!("{}.{text}", self.path), item.line);
            Some(text)
        })
    }

    /// Reads a map whose keys the user chooses, such as the names of namespaces.
    pub(super) fn map(&self, expected: &'static str) -> Option<Vec<(&'a str, Self)>> {
        let Value::Map(entries) = &self.node.value else {
            return self.expected(expected);
        };
        let dot = if self.path.is_empty() { "" } else { "." };
        let places = entries.iter().filter_map(|entry| {
            // A huge key would be copied into the place of every value under it.
            if entry.key.len() > MAX_KEY_BYTES {
                let problem = format!("a key is longer than {MAX_KEY_BYTES} bytes");
                self.refuse_at(entry.line, Problem::TooLarge(problem));
                return None;
            }
            let path = format!("{}{dot}{}", self.path, entry.key);
            self.reader.note_line(&path, entry.line);
            Some((
                &*entry.key,
                Self {
                    reader: self.reader,
                    path,
                    line: entry.line,
                    node: &entry.node,
                },
            ))
        });
        Some(places.collect())
    }

    /// Reads a map with fixed keys. It gives the entries whose key is in one of the `known` lists,
    /// and notes every other key as a mistake.
    pub(super) fn record(
        &self,
        expected: &'static str,
        known: &[&[&'static str]],
    ) -> Vec<(&'a str, Self)> {
        let known = || known.iter().copied().flatten().copied();
        let mut entries = self.map(expected).unwrap_or_default();
        entries.retain(|(key, value)| {
            if known().any(|known| known == *key) {
                return true;
            }
            let likeness =
                |known: &str| strsim::jaro_winkler(&key.to_lowercase(), &known.to_lowercase());
            let nearest = known()
                .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
                .unwrap_or_default();
            let problem = if key.contains(['=', '!', ')']) && value.node.is_null() {
                let key = excerpt(key);
                Problem::Syntax(format!(
                    "unknown key {key:?}: inside {{ }}, a selector with a comma needs quotes"
                ))
            } else {
                Problem::UnknownKey {
                    key: excerpt(key),
                    nearest,
                }
            };
            self.refuse_at(value.line, problem);
            false
        });
        entries
    }
}
