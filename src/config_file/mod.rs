//! Reads a [`Config`], or Kubernetes objects, from YAML or JSON.
//!
//! `file` turns bytes into text, from which `yaml` or `json` builds a tree of nodes (`node`). A node
//! keeps its line and its spelling, so that errors can name the line and `1.10` stays `1.10`.
//! `nested` builds the same tree from any serde format. `schema` then makes a config of the tree,
//! with the help of `reader`, or `manifest` makes objects of it.

mod file;
mod json;
mod manifest;
mod nested;
mod node;
mod reader;
mod schema;
mod yaml;

use std::{fs::File, io::Read, path::Path, str::FromStr};

use crate::{
    config::Config,
    error::{ConfigError, Mistake, Problem},
};
pub use manifest::read_manifests;

/// The size limit of a config file, which is four times what a ConfigMap can hold.
const MAX_BYTES: usize = 4 << 20;

impl Config {
    /// Reads a config from a YAML or JSON file of up to 4 MiB.
    ///
    /// # Errors
    ///
    /// Fails with [`Problem::Unreadable`] if the file cannot be read, and otherwise as
    /// [`from_slice`](Self::from_slice) does.
    ///
    /// # Examples
    ///
    /// ```no_run
    /// # async fn start(client: kube::Client) -> Result<(), Box<dyn std::error::Error>> {
    /// use kube_cache::{Builder, Config};
    ///
    /// let config = Config::from_file("/etc/my-controller/cache.yaml")?;
    /// let cache = Builder::from(config).start(client).await?;
    /// # Ok(())
    /// # }
    /// ```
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

    /// Reads one YAML or JSON document of up to 4 MiB, in UTF-8 or, with a byte-order mark, UTF-16.
    ///
    /// # Errors
    ///
    /// Fails at the first fault if the bytes are not one well-formed document within the limits of
    /// size and nesting. Otherwise the error lists the mistakes in the config that can be found
    /// without a server, each with its line.
    ///
    /// # Examples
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
        match file::documents(bytes, MAX_BYTES)?.as_slice() {
            [document] => schema::read(document),
            [] => Err(syntax(None, "the config is empty").into()),
            [_, second, ..] => {
                let cause = "a config is one document, and a second starts here";
                Err(syntax(second.line, cause).into())
            }
        }
    }
}

/// Reads YAML or JSON text, as [`Config::from_slice`] does.
impl FromStr for Config {
    type Err = ConfigError;

    fn from_str(text: &str) -> Result<Self, ConfigError> {
        Self::from_slice(text.as_bytes())
    }
}

/// Makes a mistake that has a line, but belongs to no key of the config.
fn at(line: Option<usize>, problem: Problem) -> Mistake {
    Mistake {
        line,
        ..Mistake::new("", problem)
    }
}

fn syntax(line: Option<usize>, cause: &str) -> Mistake {
    at(line, Problem::Syntax(cause.into()))
}

#[cfg(test)]
mod tests;
