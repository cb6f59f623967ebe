//! Parses, prints and matches text: JSON, paths, selectors, periods, quantities, and the names of kinds
//! and objects.

pub(crate) mod json;
pub(crate) mod key;
pub(crate) mod kind;
pub(crate) mod path;
pub(crate) mod period;
pub(crate) mod quantity;
pub(crate) mod sealed;
pub(crate) mod selector;
