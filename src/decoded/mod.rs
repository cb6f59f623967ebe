//! Decoded objects, and how long they stay.

mod budget;
mod list;
pub(crate) mod meter;
mod view;

pub(crate) use budget::Budget;
pub(crate) use view::{Access, Unreadable, View, ViewKey, Views};
