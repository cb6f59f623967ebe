//! Reads a manifest, which is a file of Kubernetes objects such as `kubectl apply` takes.

use serde_json::{Number, Value as Json};

use super::{
    file,
    node::{Node, Style, Value, boolean},
    syntax,
};
use crate::error::{ConfigError, Mistake};

const MAX_BYTES: usize = 64 << 20;

/// Reads the Kubernetes objects in a YAML or JSON file of up to 64 MiB, in UTF-8 or, with a byte-order mark, UTF-16.
///
/// The file may have many documents, and empty ones are skipped. A `List` gives its items. So
/// does a list of one kind, such as a server's `ConfigMapList`, and an item that names no kind or
/// API version gets the list's.
///
/// An unquoted value gets the type that kubectl gives it, so `yes` is `true` and `0644` is 420. The
/// exception is where Kubernetes allows only text: names, labels, annotations, selectors and the
/// data of ConfigMaps and Secrets are taken as written.
///
/// Anchors, aliases and merge keys work as in a [config file](crate::Config::from_slice), with the
/// same limits on nesting and on what aliases expand to.
///
/// # Errors
///
/// Fails if the file is empty, malformed, too large or too deeply nested, or if it has a duplicate
/// key or a document that is not an object or a list of objects. No error quotes a value, since the
/// file may hold a Secret. The objects are not checked against a schema.
///
/// # Examples
///
/// ```
/// let objects = kube_cache::read_manifests(b"kind: Pod\nmetadata: {labels: {version: 1.10}}")?;
/// assert_eq!(objects[0]["metadata"]["labels"]["version"], "1.10");
/// # Ok::<(), kube_cache::ConfigError>(())
/// ```
pub fn read_manifests(bytes: &[u8]) -> Result<Vec<Json>, ConfigError> {
    let mut objects = Vec::new();
    let documents = file::documents(bytes, MAX_BYTES)?;
    if documents.is_empty() {
        return Err(syntax(None, "the manifest is empty").into());
    }
    for document in documents {
        collect(&document, Type::default(), &mut objects)?;
    }
    Ok(objects)
}

/// The API version and the kind of an object. Each is empty if it is not known.
#[derive(Clone, Copy, Default)]
struct Type<'a> {
    api_version: &'a str,
    kind: &'a str,
}

impl<'a> Type<'a> {
    /// What `node` says, and where it says nothing, what the list around it says of its items.
    fn of(node: &'a Node, listed: Self) -> Self {
        let text = |key| {
            let value = node.get(key).filter(|value| !value.is_null());
            value?.text().filter(|text| !text.is_empty())
        };
        let kind = text("kind").unwrap_or(listed.kind);
        let inherited = (kind == listed.kind).then_some(listed.api_version);
        let api_version = text("apiVersion").or(inherited).unwrap_or_default();
        Self { api_version, kind }
    }

    /// The type of the items, if this is the type of a list. A plain `List` says nothing of them.
    fn of_items(self) -> Option<Self> {
        Some(match self.kind.strip_suffix("List")? {
            "" => Self::default(),
            kind => Self { kind, ..self },
        })
    }
}

/// Adds the object that `node` is, or all the objects that it lists.
fn collect(node: &Node, listed: Type<'_>, objects: &mut Vec<Json>) -> Result<(), Mistake> {
    let own = Type::of(node, listed);
    // A custom kind may end in `List` too, but then it has a name.
    let is_named = node.get("metadata").is_some_and(|metadata| {
        metadata.get("name").is_some() || metadata.get("generateName").is_some()
    });
    let items = node.get("items").zip(own.of_items()).filter(|_| !is_named);
    match (&node.value, items) {
        (Value::List(items), _) => {
            (items.iter()).try_for_each(|item| collect(item, listed, objects))
        }
        (_, Some((items, _))) if items.is_null() => Ok(()),
        (_, Some((items, listed))) => collect(items, listed, objects),
        (Value::Map(_), None) => {
            let core_kind = if own.api_version == "v1" {
                own.kind
            } else {
                ""
            };
            let mut object = convert(node, Context::Object(core_kind))?;
            for (key, text) in [("apiVersion", own.api_version), ("kind", own.kind)] {
                if !text.is_empty() && (object[key].is_null() || object[key] == "") {
                    object[key] = text.into();
                }
            }
            objects.push(object);
            Ok(())
        }
        _ => Err(syntax(
            node.line,
            "a document must be an object, with a kind and metadata",
        )),
    }
}

/// Where in an object a node is, as far as that decides whether an unquoted value must be text.
#[derive(Clone, Copy, PartialEq)]
enum Context<'a> {
    /// The top of an object, with its kind if that is in the core group.
    Object(&'a str),
    /// The spec of a kind whose selector is a plain map of labels.
    SelectingSpec,
    Metadata,
    /// The `matchExpressions` of a selector.
    Expressions,
    /// Text, or a map or list of texts.
    Text,
    /// Inside a schema, where a key such as `matchLabels` names a property and holds no labels.
    Schema,
    Unknown,
}

impl Context<'_> {
    /// Gives the context of the value under `key`.
    fn enter(self, key: &str) -> Self {
        match (self, key) {
            (Self::Schema, _) | (_, "openAPIV3Schema") => Self::Schema,
            (Self::Text, _)
            | (Self::Object("ConfigMap" | "Secret"), "data" | "stringData" | "binaryData")
            | (Self::Object(_), "subjects" | "roleRef")
            | (Self::SelectingSpec, "selector")
            | (
                Self::Metadata,
                "name" | "generateName" | "namespace" | "labels" | "annotations"
                | "resourceVersion",
            )
            | (Self::Expressions, "key" | "values")
            | (_, "matchLabels" | "nodeSelector") => Self::Text,
            (Self::Object("Service" | "ReplicationController"), "spec") => Self::SelectingSpec,
            (_, "metadata") => Self::Metadata,
            (_, "matchExpressions") => Self::Expressions,
            _ => Self::Unknown,
        }
    }
}

fn convert(node: &Node, context: Context<'_>) -> Result<Json, Mistake> {
    Ok(match &node.value {
        _ if node.is_null() => Json::Null,
        Value::Nothing => Json::Null,
        Value::Scalar(text, Style::Plain) if context != Context::Text => {
            let infinite = || syntax(node.line, "JSON has no such number: put it in quotes");
            plain(text).ok_or_else(infinite)?
        }
        Value::Scalar(text, _) => Json::from(&**text),
        Value::List(items) => items
            .iter()
            .map(|item| convert(item, context))
            .collect::<Result<_, _>>()?,
        Value::Map(entries) => {
            let entries = entries.iter().map(|entry| {
                Ok((
                    &*entry.key,
                    convert(&entry.node, context.enter(&entry.key))?,
                ))
            });
            entries.collect::<Result<_, Mistake>>()?
        }
    })
}

/// Gives an unquoted value its type by the rules of YAML 1.1, as kubectl does. A file mode such as
/// `0644` is octal there. Gives `None` for infinity and NaN, which JSON cannot hold.
fn plain(text: &str) -> Option<Json> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
    if let Some(boolean) = boolean(text) {
        return Some(boolean.into());
    } else if matches!(
        unsigned,
        ".inf" | ".Inf" | ".INF" | ".nan" | ".NaN" | ".NAN"
    ) {
        return None;
    } else if !unsigned.starts_with(|c: char| c.is_ascii_digit() || c == '.') {
        return Some(text.into());
    }
    let digits = unsigned.replace('_', "");
    let sign: i8 = if text.starts_with('-') { -1 } else { 1 };
    let prefixes = [
        ("0x", 16),
        ("0X", 16),
        ("0o", 8),
        ("0b", 2),
        ("0", 8),
        ("", 10),
    ];
    let whole = prefixes.into_iter().find_map(|(prefix, radix)| {
        let digits = digits
            .strip_prefix(prefix)
            .filter(|digits| !digits.starts_with('+'))?;
        Number::from_i128(i128::from(u64::from_str_radix(digits, radix).ok()?) * i128::from(sign))
    });
    let number = whole.or_else(|| {
        let float = digits.parse::<f64>().ok()? * f64::from(sign);
        // The server takes `1e3` for an integer only if it is sent as one.
        let exact = float.fract() == 0.0 && float.abs() < 2_f64.powi(53);
        if exact {
            Some((float as i64).into())
        } else {
            Number::from_f64(float)
        }
    });
    Some(number.map_or_else(|| text.into(), Json::Number))
}
