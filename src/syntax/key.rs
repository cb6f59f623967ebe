//! The name of an object of a known kind, and the namespaces that a read goes through.

use std::sync::Arc;

use kube::Resource;
use kube::runtime::reflector::ObjectRef;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

/// `namespace/name`, in one allocation that clones share. Keys sort as the server's lists do.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Key(Arc<str>);

impl Key {
    /// The namespace of a cluster-scoped object is empty, as in its metadata.
    pub(crate) fn new(namespace: &str, name: &str) -> Self {
        Self([namespace, name].join("/").into())
    }

    /// The namespace and the name, as [`new`](Self::new) took them.
    pub(crate) fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }

    pub(crate) fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    pub(crate) fn name(&self) -> &str {
        self.parts().1
    }

    pub(crate) fn to_ref<K: Resource>(&self, dynamic_type: K::DynamicType) -> ObjectRef<K> {
        let mut reference = ObjectRef::new_with(self.name(), dynamic_type);
        reference.namespace = self.namespace().map(str::to_owned);
        reference
    }
}

impl<K: Resource> From<ObjectRef<K>> for Key {
    fn from(object: ObjectRef<K>) -> Self {
        Self::new(&object.namespace.unwrap_or_default(), &object.name)
    }
}

/// Whether an object can have this name. Any other text would name something else in a URL.
pub(crate) fn is_name(text: &str) -> bool {
    !matches!(text, "" | "." | "..") && !text.contains(['/', '%'])
}

const PATH_SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');

/// A name or a namespace as it stands in the path of a URL.
pub(crate) fn path_segment(name: &str) -> String {
    utf8_percent_encode(name, PATH_SEGMENT).to_string()
}

/// The objects of a kind that a read goes through.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Span<'a> {
    /// Those of every namespace, or all of a kind that has no namespaces.
    All,
    Namespace(&'a str),
}

impl<'a> Span<'a> {
    /// As in a URL, where a request without a namespace is for all.
    pub(crate) fn of(namespace: &'a str) -> Self {
        match namespace {
            "" => Self::All,
            name => Self::Namespace(name),
        }
    }

    /// The inverse of [`of`](Self::of).
    pub(crate) fn as_str(self) -> &'a str {
        match self {
            Self::All => "",
            Self::Namespace(name) => name,
        }
    }
}
