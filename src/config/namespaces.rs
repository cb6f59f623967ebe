//! Lists of namespace names, as flags and environment variables give them.

use std::{collections::BTreeSet, fmt, str::FromStr};

use crate::{
    error::{ConfigError, Mistake, Problem},
    syntax::selector::syntax,
};

/// One or more namespace names, parsed from a text with commas between them.
///
/// Spaces, repeats and a trailing comma are fine. A text with no name is an error.
///
/// ```
/// # use kube_cache::{Config, Namespaces};
/// let namespaces: Namespaces = "team-b, team-a,".parse()?;
/// assert_eq!(namespaces.to_string(), "team-a,team-b");
/// let config = Config::new().narrow_to(namespaces);
/// # Ok::<(), kube_cache::ConfigError>(())
/// ```
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Namespaces(BTreeSet<String>);

pub(crate) fn check_name(name: &str) -> Result<(), Problem> {
    if syntax::is_namespace_name(name) {
        return Ok(());
    }
    Err(Problem::InvalidNamespace(syntax::excerpt(name)))
}

impl FromStr for Namespaces {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        let names = text
            .split(',')
            .map(str::trim)
            .filter(|name| !name.is_empty());
        let names: BTreeSet<String> = names.map(str::to_owned).collect();
        let invalid = names.iter().filter_map(|name| check_name(name).err());
        let problems = invalid.chain(names.is_empty().then_some(Problem::EmptyList));
        ConfigError::unless_empty(problems.map(|problem| Mistake::new("", problem)).collect())?;
        Ok(Self(names))
    }
}

impl IntoIterator for Namespaces {
    type Item = String;
    type IntoIter = std::collections::btree_set::IntoIter<String>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl fmt::Display for Namespaces {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(String::as_str)).join(","))
    }
}
