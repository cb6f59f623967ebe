//! Parses, prints and matches text: JSON, paths, selectors, periods and the names of kinds.

pub(crate) mod json;
pub(crate) mod kind;
pub(crate) mod path;
pub(crate) mod period;
pub(crate) mod sealed;
pub(crate) mod selector;
