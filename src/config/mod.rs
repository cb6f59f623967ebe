//! A [`Config`] from YAML or JSON.
//!
//! Bytes become text (`encoding`), text becomes a tree that keeps lines and spellings (`yaml`,
//! `node`), and the tree becomes a config (`reader`, `schema`) or objects (`manifest`).

mod encoding;
mod manifest;
mod nested;
mod node;
mod reader;
mod schema;
mod yaml;

use std::{fs::File, io::Read, path::Path, str::FromStr};

pub use manifest::read_manifests;

use crate::plan::{Config, ConfigError, Mistake, Problem};

/// Four times what a ConfigMap holds.
const MAX_BYTES: usize = 4 << 20;

impl Config {
    /// Reads a config file; see [`from_slice`](Self::from_slice).
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let mut bytes = Vec::new();
        // The path may be a pipe or a device that never ends.
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| {
                Mistake::new(path.display(), Problem::Unreadable(error.to_string()))
            })?;
        Self::from_slice(&bytes)
    }

    /// Reads one YAML or JSON document of up to 4 MiB, in UTF-8, UTF-16 or UTF-32.
    ///
    /// The error has every mistake that can be found without a server, each with its line.
    ///
    /// ```
    /// # use kube_cache::Config;
    /// let error = Config::from_slice(b"kinds:\n  secrets: {lables: a=b}").unwrap_err();
    /// assert_eq!(
    ///     error.to_string(),
    ///     r#"line 2: kinds.secrets: unknown key "lables"; the nearest known key is "labels""#
    /// );
    /// ```
    pub fn from_slice(bytes: &[u8]) -> Result<Self, ConfigError> {
        match yaml::documents(&encoding::decode(bytes, MAX_BYTES)?)?.as_slice() {
            [document] => schema::read(document),
            [] => Err(Mistake::new("", Problem::Syntax("the config is empty".into())).into()),
            [_, second, ..] => {
                let problem =
                    Problem::Syntax("a config is one document, and a second starts here".into());
                Err(at(second.line, problem).into())
            }
        }
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::from_slice(text.as_bytes())
    }
}

fn at(line: Option<usize>, problem: Problem) -> Mistake {
    Mistake {
        line,
        ..Mistake::new("", problem)
    }
}

#[cfg(test)]
mod tests;
