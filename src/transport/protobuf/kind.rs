//! Finds the message of a kind.

use super::schema::Message;

/// A kind that the table has.
#[derive(Clone, Copy)]
pub(super) struct Kind {
    pub(super) api_version: &'static str,
    pub(super) name: &'static str,
    pub(super) message: &'static Message,
}

impl Kind {
    pub(super) const STATUS: Self = Self {
        api_version: "v1",
        name: "Status",
        message: &super::table::META_V1_STATUS,
    };

    pub(super) const LIST_METADATA: Self = Self {
        api_version: "meta.k8s.io/v1",
        name: "ListMeta",
        message: &super::table::META_V1_LIST_META,
    };

    pub(super) const METADATA: Self = Self {
        api_version: "meta.k8s.io/v1",
        name: "PartialObjectMetadata",
        message: &super::table::META_V1_PARTIAL_OBJECT_METADATA,
    };

    pub(super) fn find(api_version: &str, name: &str) -> Option<Self> {
        let mut kinds = super::table::KINDS.iter();
        let &(api_version, name, message) =
            kinds.find(|kind| kind.1 == name && kind.0 == api_version)?;
        Some(Self {
            api_version,
            name,
            message,
        })
    }
}
