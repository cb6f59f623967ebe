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
    /// # Details of YAML
    ///
    /// | in the file | result |
    /// | --- | --- |
    /// | a byte-order mark, UTF-16 with such a mark, CRLF, comments, `---`, anchors and aliases (`&a`, `*a`), merge keys (`<<`) | accepted |
    /// | an unquoted `1.10`, `123` or `no` as a name or label value | taken as the text that you wrote |
    /// | nothing, or `null`, after a kind or a named namespace | the same as `{}`, a rule that inherits everything |
    /// | nothing after any other key, or `null` for any other rule or a label selector | an error |
    /// | an unknown or duplicate key, a second document, an empty file | an error |
    /// | an unquoted selector that starts with `!`, or has a comma inside `{ }` | an error that says to quote it |
    ///
    /// For an unknown key, the error suggests the nearest known one.
    ///
    /// # Limits of a file
    ///
    /// A key may have at most 512 bytes, and lists and maps may nest 128 levels deep. All aliases
    /// together may expand to 16 MiB, where each key and value counts as its text plus 32 bytes.
    ///
    /// # Inside your own config or custom resource
    ///
    /// `Config` implements `Deserialize`, so it can be a field of your own config. Names and label
    /// values that look like numbers or booleans need quotes there, because the outer parser loses
    /// their spelling.
    ///
    /// A field of a custom resource also needs `Serialize` and a schema, which `Config` does not
    /// have. Hold the config as a `serde_json::Value`, tell the server to preserve its fields, and
    /// convert it when you use it. A mistake in the config then fails only that conversion, and the
    /// resource can still be read. Write `{}` after a kind or a namespace, since `kubectl apply`
    /// drops keys that have nothing after them.
    ///
    /// ```rust
    /// use kube::CustomResource;
    /// use kube_cache::{Config, ConfigError};
    /// use schemars::JsonSchema;
    /// use serde::{Deserialize, Serialize};
    ///
    /// #[derive(CustomResource, Clone, Debug, Deserialize, Serialize, JsonSchema)]
    /// #[kube(group = "example.com", version = "v1", kind = "Operator")]
    /// struct OperatorSpec {
    ///     #[schemars(extend("type" = "object", "x-kubernetes-preserve-unknown-fields" = true))]
    ///     cache: serde_json::Value,
    /// }
    ///
    /// fn cache_config(operator: &Operator) -> Result<Config, ConfigError> {
    ///     Config::try_from(&operator.spec.cache)
    /// }
    /// ```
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
