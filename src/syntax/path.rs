//! Paths into an object.

use std::{borrow::Cow, fmt, str::FromStr};

use super::json::{self, Member};

/// The most steps that a path may have.
const MAX_STEPS: usize = 64;

/// A JSON Pointer, in which `*` stands for every key or element and `[name=web]` for the elements
/// of a list that have that key.
///
/// Inside a key, `/` is written `~1` and `~` is written `~0`.
///
/// A path may have at most 64 steps.
///
/// ```
/// # use kube_cache::Path;
/// let image: Path = "/spec/containers/[name=web]/image".parse()?;
/// let owner: Path = "/metadata/annotations/example.com~1owner".parse()?;
/// # Ok::<(), kube_cache::PathError>(())
/// ```
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Path(Vec<Step>);

crate::syntax::sealed::parsed_or_text! {
    /// What a method takes as a path: text or a [`Path`], owned or borrowed.
    IntoPath::into_path -> Path
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) enum Step {
    /// A key of an object, or the index of an element.
    Key(String),
    Any,
    Keyed {
        key: String,
        value: String,
    },
}

/// A text that is not a [`Path`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("invalid path {path:?}: {reason}")]
pub struct PathError {
    path: String,
    reason: &'static str,
}

impl Path {
    pub(crate) fn from_steps(steps: Vec<Step>) -> Self {
        Self(steps)
    }

    pub(crate) fn steps(&self) -> &[Step] {
        &self.0
    }

    pub(crate) fn is_in_metadata(&self) -> bool {
        matches!(self.0.first(), Some(Step::Key(key)) if key == "metadata")
    }

    /// The path to the uids of an object's owners.
    pub(crate) fn owner_uids() -> Self {
        let key = |key: &str| Step::Key(key.to_owned());
        Self(vec![
            key("metadata"),
            key("ownerReferences"),
            Step::Any,
            key("uid"),
        ])
    }

    /// A path of plain keys.
    pub(crate) fn of_keys<'a>(keys: impl Iterator<Item = &'a str>) -> Self {
        let keys = keys.take(MAX_STEPS);
        Self(keys.map(|key| Step::Key(key.to_owned())).collect())
    }

    pub(crate) fn of_uid() -> Self {
        Self::of_keys(["metadata", "uid"].into_iter())
    }

    /// The text of each value that the path leads to.
    pub(crate) fn find<'a>(&self, json: &'a [u8]) -> Vec<&'a [u8]> {
        let mut found = Vec::new();
        collect(&self.0, json, &mut found);
        found
    }

    /// The strings, numbers and booleans that the path leads to, as text. A list of them counts as
    /// its elements.
    pub(crate) fn values<'a>(&self, json: &'a [u8]) -> Vec<Cow<'a, str>> {
        let mut values = Vec::new();
        for value in self.find(json) {
            if value.starts_with(b"[") {
                let elements = json::children(value).map_while(Result::ok);
                values.extend(elements.filter_map(|element| json::scalar(element.value)));
            } else {
                values.extend(json::scalar(value));
            }
        }
        values
    }
}

fn collect<'a>(steps: &[Step], value: &'a [u8], found: &mut Vec<&'a [u8]>) {
    let Some((step, rest)) = steps.split_first() else {
        return found.push(value);
    };
    for (index, child) in json::children(value).map_while(Result::ok).enumerate() {
        if step.matches(index, &child) {
            collect(rest, child.value, found);
            if matches!(step, Step::Key(_)) {
                break;
            }
        }
    }
}

/// Says where an object has the value that a field selector compares.
#[derive(Clone, PartialEq)]
pub(crate) struct Field {
    /// The places to look. The first one that has a non-empty value gives the field's value.
    pub(crate) paths: Vec<Path>,
    /// The field's value if none of the paths has one.
    pub(crate) missing: &'static str,
}

impl Field {
    pub(crate) fn value(&self, json: &[u8]) -> String {
        let found = self.paths.iter().flat_map(|path| path.find(json));
        let mut values = found.filter_map(json::scalar);
        (values.find(|value| !value.is_empty())).map_or_else(|| self.missing.into(), String::from)
    }
}

impl Step {
    pub(crate) fn matches(&self, index: usize, child: &Member<'_>) -> bool {
        match (self, child.name()) {
            (Self::Any, _) => true,
            (Self::Key(key), Some(name)) => *key == name,
            (Self::Key(key), None) => key.parse() == Ok(index),
            (Self::Keyed { .. }, Some(_)) => false,
            (Self::Keyed { key, value }, None) => {
                json::member(child.value, key)
                    .and_then(json::scalar)
                    .as_deref()
                    == Some(value)
            }
        }
    }
}

impl FromStr for Path {
    type Err = PathError;

    fn from_str(path: &str) -> Result<Self, PathError> {
        parse(path).map(Self).map_err(|reason| PathError {
            path: path.chars().take(200).collect(),
            reason,
        })
    }
}

fn parse(mut rest: &str) -> Result<Vec<Step>, &'static str> {
    if !rest.starts_with('/') {
        return Err("it must start with `/`, as in /spec/replicas");
    }
    let mut steps = Vec::new();
    while !rest.is_empty() {
        if steps.len() == MAX_STEPS {
            return Err("it has more than 64 steps");
        }
        // The slash may be left out before a bracket: `containers[name=web]`.
        rest = rest.strip_prefix('/').unwrap_or(rest);
        if let Some(inside) = rest.strip_prefix('[') {
            let (keyed, after) = inside.split_once(']').ok_or("a `[` has no `]`")?;
            let (key, value) = keyed
                .split_once('=')
                .filter(|(key, _)| !key.is_empty())
                .ok_or("brackets hold a key and its value, as in [name=web]; an index has none")?;
            if !after.is_empty() && !after.starts_with('/') {
                return Err("only `/` may follow a `]`");
            }
            steps.push(Step::Keyed {
                key: unescape(key)?,
                value: unescape(value)?,
            });
            rest = after;
        } else {
            let (key, after) = rest.split_at(rest.find(['/', '[']).unwrap_or(rest.len()));
            steps.push(match key {
                "" => return Err("it has an empty step"),
                "*" => Step::Any,
                key => Step::Key(unescape(key)?),
            });
            rest = after;
        }
    }
    Ok(steps)
}

fn unescape(text: &str) -> Result<String, &'static str> {
    if text
        .split('~')
        .skip(1)
        .any(|after| !after.starts_with(['0', '1']))
    {
        return Err("`~` must be written `~0`, and `/` inside a key `~1`");
    }
    Ok(text.replace("~1", "/").replace("~0", "~"))
}

impl fmt::Display for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escape = |text: &str| text.replace('~', "~0").replace('/', "~1");
        self.0.iter().try_for_each(|step| match step {
            Step::Key(key) => write!(f, "/{}", escape(key)),
            Step::Any => f.write_str("/*"),
            Step::Keyed { key, value } => write!(f, "/[{}={}]", escape(key), escape(value)),
        })
    }
}

impl fmt::Debug for Path {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Path({self})")
    }
}
