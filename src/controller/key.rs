//! The name of an object of a known kind.

use std::sync::Arc;

use kube::Resource;

use super::ObjectRef;
use crate::read::Object;

/// A key is `namespace/name`, in one allocation that clones share. The namespace may be empty.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct Key(Arc<str>);

impl Key {
    pub(super) fn new(namespace: Option<&str>, name: &str) -> Self {
        Self([namespace.unwrap_or_default(), name].join("/").into())
    }

    pub(super) fn of<K>(object: &Object<K>) -> Self {
        Self::new(object.namespace(), object.name())
    }

    fn parts(&self) -> (&str, &str) {
        self.0.split_once('/').unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> Option<&str> {
        Some(self.parts().0).filter(|namespace| !namespace.is_empty())
    }

    pub(super) fn name(&self) -> &str {
        self.parts().1
    }

    pub(super) fn to_ref<K: Resource>(&self, dynamic_type: K::DynamicType) -> ObjectRef<K> {
        let mut reference = ObjectRef::new_with(self.name(), dynamic_type);
        reference.namespace = self.namespace().map(str::to_owned);
        reference
    }
}

impl<K: Resource> From<ObjectRef<K>> for Key {
    fn from(object: ObjectRef<K>) -> Self {
        Self::new(object.namespace.as_deref(), &object.name)
    }
}
