//! Decoded objects, and how long they stay.

mod budget;
mod list;
mod meter;
mod view;

pub(crate) use budget::Budget;
pub(crate) use view::{Access, View, ViewKey, Views};
